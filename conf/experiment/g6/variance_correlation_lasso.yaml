# @package _global_
# Feature selection: variance threshold, correlation filter, then lasso.
defaults:
  - override /selection: variance_correlation_lasso
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.602, f1_positive: 0.318, f1_macro: 0.503, auc: 0.539, precision: 0.524, recall: 0.518}
    deepstress: {accuracy: 0.697, f1_positive: 0.135, f1_macro: 0.470, auc: 0.536, precision: 0.514, recall: 0.508}
