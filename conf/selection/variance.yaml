# Filter method: variance threshold.
_target_: stresspipe.steps.selection.Variance
threshold: 1.0e-7
