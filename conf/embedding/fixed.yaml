# Time-delay embedding with a fixed delay and dimension.
defaults: [estimated, _self_]
delay: 1
dimension: 3
