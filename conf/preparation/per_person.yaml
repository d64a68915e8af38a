# Z-scores from each participant's whole record. This leaks test data, and the result is marked optimistic.
defaults: [standardise, _self_]
normalise: per_person
