# Baseline: the majority class of the training data, or the training mean for target=level.
_target_: stresspipe.models.baselines.ConstantBaseline
