# @package _global_
# Random oversampling of the minority class.
defaults:
  - override /resampling: random_over
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.580, f1_positive: 0.290, f1_macro: 0.484, auc: 0.527, precision: 0.512, recall: 0.511}
    deepstress: {accuracy: 0.680, f1_positive: 0.168, f1_macro: 0.479, auc: 0.533, precision: 0.533, recall: 0.522}
