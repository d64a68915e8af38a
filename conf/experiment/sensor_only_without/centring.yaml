# @package _global_
# Ablation: without within-participant centring.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {routine: true, window_minutes: [15, 120, 360, 1440]}
model: {within: 0, trees: 40, thinning: 4}
experiment:
  baseline: best_sensor_only
