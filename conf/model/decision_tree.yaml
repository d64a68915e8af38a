# Decision tree (CART).
_target_: stresspipe.models.trees.DecisionTree
max_depth: null
min_samples_leaf: 1
