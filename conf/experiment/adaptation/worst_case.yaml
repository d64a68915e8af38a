# @package _global_
# Group DRO: the training participants with the highest error are upweighted.
defaults:
  - override /personalization: worst_case
experiment:
  baseline: baseline1
