# @package _global_
# Logistic regression instead of XGBoost.
defaults:
  - override /model: logistic
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.569, f1_positive: 0.327, f1_macro: 0.483, auc: 0.508, precision: 0.510, recall: 0.510}
    deepstress: {accuracy: 0.663, f1_positive: 0.196, f1_macro: 0.484, auc: 0.548, precision: 0.523, recall: 0.522}
