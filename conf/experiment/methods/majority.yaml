# @package _global_
# Baseline: the majority class of the training data.
defaults:
  - override /task: forecast
  - override /model: majority
experiment:
  baseline: methods/persistence
