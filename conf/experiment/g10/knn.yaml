# @package _global_
# k-nearest neighbours instead of XGBoost.
defaults:
  - override /model: knn
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.453, f1_positive: 0.459, f1_macro: 0.425, auc: 0.535, precision: 0.518, recall: 0.515}
    deepstress: {accuracy: 0.458, f1_positive: 0.297, f1_macro: 0.416, auc: 0.523, precision: 0.513, recall: 0.519}
