# @package _global_
# The recommended forecaster. The published values are the best of Li et al.
defaults:
  - override /task: forecast
  - override /model: daily_stack
experiment:
  baseline: methods/persistence
  published:
    studentlife_2: {accuracy: 0.8174, f1_macro: 0.5735}
    studentlife_3: {accuracy: 0.4442, f1_macro: 0.4159}
    tesserae_2: {accuracy: 0.7441, f1_macro: 0.7159}
    tesserae_3: {accuracy: 0.6923, f1_macro: 0.4554}
