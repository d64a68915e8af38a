# No resampling.
_target_: stresspipe.steps.resampling.NoResampling
