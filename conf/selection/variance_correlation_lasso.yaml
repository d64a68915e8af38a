# Variance threshold, correlation filter, then lasso selection.
_target_: stresspipe.steps.selection.Chain
steps:
  - {_target_: stresspipe.steps.selection.Variance, threshold: 1.0e-7}
  - {_target_: stresspipe.steps.selection.Correlation, threshold: 0.8}
  - {_target_: stresspipe.steps.selection.Lasso, C: 1, threshold: 0.005}
