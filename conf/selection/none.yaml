# No feature selection.
_target_: stresspipe.steps.selection.Chain
steps: []
