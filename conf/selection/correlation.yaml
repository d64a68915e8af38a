# Filter method: of features that correlate above `threshold`, keep the one most correlated with the target.
_target_: stresspipe.steps.selection.Correlation
threshold: 0.8
