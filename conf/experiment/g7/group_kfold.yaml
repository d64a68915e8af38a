# @package _global_
# Group 5-fold cross-validation over participants.
defaults:
  - override /split: group_kfold
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.598, f1_positive: 0.349, f1_macro: 0.528, auc: 0.562, precision: 0.539, recall: 0.532}
    deepstress: {accuracy: 0.704, f1_positive: 0.140, f1_macro: 0.480, auc: 0.503, precision: 0.489, recall: 0.494}
