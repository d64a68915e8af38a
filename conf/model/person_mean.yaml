# Baseline: expanding mean of the participant's earlier responses.
_target_: stresspipe.models.baselines.ExpandingMeanBaseline
