# Unsupervised domain adaptation: expanding z-scores within each study.
defaults: [own_past, _self_]
within: study
