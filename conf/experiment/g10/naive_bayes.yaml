# @package _global_
# Naive Bayes instead of XGBoost.
defaults:
  - override /model: naive_bayes
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.504, f1_positive: 0.415, f1_macro: 0.466, auc: 0.524, precision: 0.521, recall: 0.524}
    deepstress: {accuracy: 0.356, f1_positive: 0.321, f1_macro: 0.323, auc: 0.518, precision: 0.509, recall: 0.500}
