# Baseline: persistence (naive) forecast, which repeats the last observed day.
_target_: stresspipe.models.baselines.PersistenceBaseline
