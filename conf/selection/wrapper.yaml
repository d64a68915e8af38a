# Wrapper method: recursive feature elimination (RFE) with a linear model.
_target_: stresspipe.steps.selection.RecursiveElimination
keep: 0.5
step: 0.1
