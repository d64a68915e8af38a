# @package _global_
# Ablation: without the features for deviation from the participant's routine.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {window_minutes: [15, 120, 360, 1440]}
model: {between: 0, trees: 40, thinning: 4}
experiment:
  baseline: best_sensor_only
