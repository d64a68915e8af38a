# Lasso selection, with the mean absolute coefficient as the threshold.
defaults: [lasso, _self_]
threshold: mean
