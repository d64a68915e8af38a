# @package _global_
# Domain adaptation: expanding z-scores within each participant.
defaults:
  - override /preparation: own_past
experiment:
  baseline: baseline1
