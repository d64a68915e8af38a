# Shuffled k-fold cross-validation over rows. This leaks test data, and the result is marked optimistic.
_target_: stresspipe.steps.split.KFold
folds: 5
