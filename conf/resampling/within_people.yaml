# Within-participant class balancing: an equal number of rows for each participant and class.
_target_: stresspipe.steps.resampling.WithinPeople
