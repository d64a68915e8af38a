# @package _global_
# The strongest naive baseline for detection: an exponentially weighted moving average (EWMA).
defaults:
  - override /model: fading_mean
features: {sensors: false, last_label: true}
experiment:
  baseline: g2/last_label_only
