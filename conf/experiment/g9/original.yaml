# @package _global_
# No resampling.
defaults:
  - override /resampling: none
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.602, f1_positive: 0.217, f1_macro: 0.463, auc: 0.511, precision: 0.517, recall: 0.502}
    deepstress: {accuracy: 0.741, f1_positive: 0.062, f1_macro: 0.451, auc: 0.529, precision: 0.481, recall: 0.501}
