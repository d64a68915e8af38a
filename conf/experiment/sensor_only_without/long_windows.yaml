# @package _global_
# Ablation: only the 15-minute window.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {routine: true}
model: {between: 0, trees: 40, thinning: 4}
experiment:
  baseline: best_sensor_only
