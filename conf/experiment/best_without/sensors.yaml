# @package _global_
# Ablation: earlier responses and time features only. The Gaussian process has no location or activity kernel.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: stack
features:
  sensors: false
  extra:
    - {_target_: stresspipe.steps.features.blocks.TimeOfWeek}
    - {_target_: stresspipe.steps.features.autoregressive.ResponseHistory, use_sensors: false}
model: {trees: 60}
experiment:
  baseline: best
