# @package _global_
# Baseline: the participant's expanding mean.
defaults:
  - override /task: forecast
  - override /model: person_mean
experiment:
  baseline: methods/persistence
