# Time-series (forward-chaining) cross-validation within each participant.
_target_: stresspipe.steps.split.TimeSeriesKFold
folds: 5
