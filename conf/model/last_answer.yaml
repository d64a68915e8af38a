# Baseline: last observation carried forward (LOCF), with the previous response as the score.
_target_: stresspipe.models.baselines.LastResponseBaseline
