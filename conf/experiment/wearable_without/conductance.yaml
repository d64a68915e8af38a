# @package _global_
# Ablation: without the electrodermal activity (EDA) features.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {sensors: false, physiology: [pulse, temperature, movement], absolute_physiology: false}
model: {trees: 40, thinning: 4}
experiment:
  baseline: best_wearable
