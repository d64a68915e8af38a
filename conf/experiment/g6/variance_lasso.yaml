# @package _global_
# Feature selection: variance threshold, then lasso.
defaults:
  - override /selection: variance_lasso
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.593, f1_positive: 0.295, f1_macro: 0.489, auc: 0.532, precision: 0.521, recall: 0.515}
    deepstress: {accuracy: 0.708, f1_positive: 0.140, f1_macro: 0.477, auc: 0.539, precision: 0.519, recall: 0.522}
