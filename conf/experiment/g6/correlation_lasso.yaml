# @package _global_
# Feature selection: correlation filter, then lasso.
defaults:
  - override /selection: correlation_lasso
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.597, f1_positive: 0.307, f1_macro: 0.496, auc: 0.525, precision: 0.519, recall: 0.512}
    deepstress: {accuracy: 0.695, f1_positive: 0.134, f1_macro: 0.469, auc: 0.535, precision: 0.512, recall: 0.506}
