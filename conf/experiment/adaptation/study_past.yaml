# @package _global_
# Domain adaptation: expanding z-scores within each study.
defaults:
  - override /preparation: study_past
experiment:
  baseline: baseline1
