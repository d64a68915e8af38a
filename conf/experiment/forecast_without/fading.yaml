# @package _global_
# Ablation: without EWMAs, the mixture has only the majority, persistence and modal-class baselines.
defaults:
  - override /task: forecast
  - override /model: daily_stack
model: {half_lives: [0.1, 1000]}
experiment:
  baseline: best_forecast
