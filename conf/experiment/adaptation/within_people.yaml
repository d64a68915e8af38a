# @package _global_
# Within-participant class balancing: equal training rows for each participant and class.
defaults:
  - override /resampling: within_people
experiment:
  baseline: baseline1
