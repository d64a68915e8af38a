# @package _global_
# Ablation: predicts the most probable class, without correction for class priors.
defaults:
  - override /task: forecast
  - override /model: daily_stack
  - override /decision: likeliest
experiment:
  baseline: best_forecast
