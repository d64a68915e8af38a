# SMOTE for nominal and continuous features (SMOTE-NC), implemented on a dense matrix.
_target_: stresspipe.steps.resampling.SmoteNC
neighbours: 5
