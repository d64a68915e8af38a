# @package _global_
# Support vector machine instead of XGBoost.
defaults:
  - override /model: svm
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.606, f1_positive: 0.307, f1_macro: 0.500, auc: 0.542, precision: 0.539, recall: 0.519}
    deepstress: {accuracy: 0.689, f1_positive: 0.154, f1_macro: 0.475, auc: 0.563, precision: 0.527, recall: 0.528}
