# @package _global_
# Ablation: without sensor features.
defaults:
  - override /task: forecast
  - override /model: daily_stack
model: {sensors: false}
experiment:
  baseline: best_forecast
