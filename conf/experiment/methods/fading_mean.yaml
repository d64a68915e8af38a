# @package _global_
# Baseline: exponentially weighted moving average (EWMA) of the history.
defaults:
  - override /task: forecast
  - override /model: fading_mean
experiment:
  baseline: methods/persistence
