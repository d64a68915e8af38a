# @package _global_
# Excludes participants whose ratio of majority to minority class exceeds 4.
preprocessing: {max_class_ratio: 4}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.568, f1_positive: 0.402, f1_macro: 0.512, auc: 0.533, precision: 0.528, recall: 0.529}
    deepstress: {accuracy: 0.521, f1_positive: 0.284, f1_macro: 0.455, auc: 0.554, precision: 0.520, recall: 0.522}
