# Logistic regression, or ridge regression for target=level.
_target_: stresspipe.models.classical.Logistic
C: 1
