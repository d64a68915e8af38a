# Leave-one-subject-out (LOSO) cross-validation.
_target_: stresspipe.steps.split.LeaveOneSubjectOut
