# @package _global_
# Adds the previous night's sleep features.
preprocessing: {drop_first_day: true}
features: {sleep: true}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.607, f1_positive: 0.288, f1_macro: 0.492, auc: 0.561, precision: 0.516, recall: 0.521}
