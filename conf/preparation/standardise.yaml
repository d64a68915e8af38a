# Standardisation (z-scores) and mean imputation, both fitted on the training rows.
_target_: stresspipe.steps.preparation.Preparation
normalise: training
impute: mean
