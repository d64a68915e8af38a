# @package _global_
# Ablation: only the skin temperature features.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {sensors: false, physiology: [temperature], absolute_physiology: false}
model: {trees: 40, thinning: 4}
experiment:
  baseline: best_wearable
