# Baseline: shrinkage estimator, the participant's expanding mean or EWMA shrunk toward the training mean.
_target_: stresspipe.models.baselines.ShrunkMeanBaseline
