# @package _global_
# Shuffled 5-fold cross-validation over rows.
defaults:
  - override /split: kfold
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.650, f1_positive: 0.462, f1_macro: 0.601, auc: 0.650, precision: 0.607, recall: 0.599}
    deepstress: {accuracy: 0.803, f1_positive: 0.471, f1_macro: 0.675, auc: 0.764, precision: 0.713, recall: 0.657}
