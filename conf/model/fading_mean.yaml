# Baseline: exponentially weighted moving average (EWMA) of the participant's earlier responses.
_target_: stresspipe.models.baselines.EwmaBaseline
