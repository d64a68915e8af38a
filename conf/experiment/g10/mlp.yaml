# @package _global_
# Multilayer perceptron instead of XGBoost.
defaults:
  - override /model: mlp
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.593, f1_positive: 0.323, f1_macro: 0.503, auc: 0.548, precision: 0.532, recall: 0.529}
    deepstress: {accuracy: 0.650, f1_positive: 0.194, f1_macro: 0.479, auc: 0.546, precision: 0.517, recall: 0.519}
