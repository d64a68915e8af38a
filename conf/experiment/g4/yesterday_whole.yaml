# @package _global_
# Adds statistics over the previous day as one window.
preprocessing: {drop_first_day: true}
features: {yesterday: whole}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.630, f1_positive: 0.317, f1_macro: 0.514, auc: 0.580, precision: 0.536, recall: 0.539}
    deepstress: {accuracy: 0.710, f1_positive: 0.141, f1_macro: 0.479, auc: 0.527, precision: 0.525, recall: 0.509}
