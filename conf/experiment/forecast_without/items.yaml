# @package _global_
# Ablation: without the other EMA items.
defaults:
  - override /task: forecast
  - override /model: daily_stack
model: {items: false}
experiment:
  baseline: best_forecast
