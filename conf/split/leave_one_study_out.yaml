# Leave-one-study-out cross-validation.
_target_: stresspipe.steps.split.LeaveOneStudyOut
