# Group k-fold cross-validation, with participants as the groups.
_target_: stresspipe.steps.split.GroupKFold
folds: 5
