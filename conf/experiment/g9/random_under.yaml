# @package _global_
# Random undersampling of the majority class.
defaults:
  - override /resampling: random_under
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.540, f1_positive: 0.410, f1_macro: 0.491, auc: 0.530, precision: 0.523, recall: 0.521}
    deepstress: {accuracy: 0.533, f1_positive: 0.223, f1_macro: 0.433, auc: 0.507, precision: 0.505, recall: 0.493}
