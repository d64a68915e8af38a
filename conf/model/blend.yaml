# Ridge regression plus optional boosted trees, trained on the ordinal response, with within-participant centring.
_target_: stresspipe.models.blend.Blend
ordinal: true
between: 1
within: 1
trees: 0
thinning: 1
