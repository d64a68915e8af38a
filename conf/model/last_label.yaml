# Baseline: last observation carried forward (LOCF) of the binary label.
_target_: stresspipe.models.baselines.LastLabelBaseline
