# @package _global_
# Ablation: only the mixture of EWMA forecasters (model=pool).
defaults:
  - override /task: forecast
  - override /model: pool
experiment:
  baseline: best_forecast
