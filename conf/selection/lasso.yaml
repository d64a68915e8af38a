# Lasso selection: keep the features whose L1-penalised coefficient reaches `threshold` in magnitude.
_target_: stresspipe.steps.selection.Lasso
C: 1
threshold: 0.005
