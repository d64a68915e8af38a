# Partial personalization: group k-fold that also trains on a fraction of each test participant's rows.
_target_: stresspipe.steps.split.PartialPersonalization
people: {_target_: stresspipe.steps.split.GroupKFold, folds: 5}
share: 0.5
pick: first
use_share: true
