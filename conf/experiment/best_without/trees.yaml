# @package _global_
# Ablation: ridge regression without boosted trees.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: stack
features: {answers: true, routine: true}
experiment:
  baseline: best
