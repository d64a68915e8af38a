# @package _global_
# Ablation: ridge regression without boosted trees.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {routine: true, window_minutes: [15, 120, 360, 1440]}
model: {between: 0}
experiment:
  baseline: best_sensor_only
