# @package _global_
# Ablation: without the other EMA items.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: stack
features: {routine: true, extra: [{_target_: stresspipe.steps.features.autoregressive.ResponseHistory, use_items: false}]}
model: {trees: 60}
experiment:
  baseline: best
