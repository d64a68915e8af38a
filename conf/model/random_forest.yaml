# Random forest.
_target_: stresspipe.models.trees.RandomForest
n_estimators: 100
max_depth: null
min_samples_leaf: 1
