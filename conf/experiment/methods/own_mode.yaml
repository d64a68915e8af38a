# @package _global_
# Baseline: the class frequencies in the participant's history.
defaults:
  - override /task: forecast
  - override /model: own_mode
experiment:
  baseline: methods/persistence
