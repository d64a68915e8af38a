# No scaling: mean imputation only.
defaults: [standardise, _self_]
normalise: none
