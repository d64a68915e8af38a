# @package _global_
# Ablation: without the weekday of the target day.
defaults:
  - override /task: forecast
  - override /model: daily_stack
model: {weekdays: false}
experiment:
  baseline: best_forecast
