# Embedded method: keep the features whose gain in boosted trees is above the mean.
_target_: stresspipe.steps.selection.TreeImportance
trees: 50
