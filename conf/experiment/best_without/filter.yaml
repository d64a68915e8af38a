# @package _global_
# Ablation: summary statistics of earlier responses, without the Gaussian process.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: stack
features: {routine: true, extra: [{_target_: stresspipe.steps.features.autoregressive.ResponseHistory, use_filter: false}]}
model: {trees: 60}
experiment:
  baseline: best
