# @package _global_
# Sensor features and the previous label.
features: {last_label: true}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.626, f1_positive: 0.343, f1_macro: 0.525, auc: 0.568, precision: 0.545, recall: 0.536}
    deepstress: {accuracy: 0.752, f1_positive: 0.254, f1_macro: 0.546, auc: 0.616, precision: 0.590, recall: 0.568}
