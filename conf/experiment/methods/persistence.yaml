# @package _global_
# Baseline: persistence, which repeats the last observed class.
defaults:
  - override /task: forecast
  - override /model: persistence
