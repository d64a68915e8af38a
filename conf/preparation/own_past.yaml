# Unsupervised domain adaptation: expanding z-scores within each participant.
_target_: stresspipe.steps.alignment.PastAlignment
within: person
prior_rows: 10
