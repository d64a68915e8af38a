# @package _global_
# Decision tree instead of XGBoost.
defaults:
  - override /model: decision_tree
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.550, f1_positive: 0.346, f1_macro: 0.483, auc: 0.499, precision: 0.504, recall: 0.499}
    deepstress: {accuracy: 0.597, f1_positive: 0.231, f1_macro: 0.474, auc: 0.503, precision: 0.508, recall: 0.503}
