# @package _global_
# Ablation: only the cardiac (heart rate, PPG and HRV) features.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {sensors: false, physiology: [pulse], absolute_physiology: false}
model: {trees: 40, thinning: 4}
experiment:
  baseline: best_wearable
