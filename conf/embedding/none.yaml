# No time-delay embedding: the scalar series.
defaults: [estimated, _self_]
delay: 1
dimension: 1
