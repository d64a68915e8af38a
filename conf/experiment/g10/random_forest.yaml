# @package _global_
# Random forest instead of XGBoost.
defaults:
  - override /model: random_forest
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.631, f1_positive: 0.242, f1_macro: 0.487, auc: 0.535, precision: 0.539, recall: 0.524}
    deepstress: {accuracy: 0.727, f1_positive: 0.103, f1_macro: 0.467, auc: 0.529, precision: 0.500, recall: 0.505}
