# Partial personalization: LOSO that also trains on a fraction of the test participant's rows.
_target_: stresspipe.steps.split.PartialPersonalization
people: {_target_: stresspipe.steps.split.LeaveOneSubjectOut}
share: 0.5
pick: first
use_share: true
