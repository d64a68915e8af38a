# Random undersampling of the majority class.
_target_: stresspipe.steps.resampling.RandomResampling
direction: under
