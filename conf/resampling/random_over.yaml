# Random oversampling of the minority class.
_target_: stresspipe.steps.resampling.RandomResampling
direction: over
