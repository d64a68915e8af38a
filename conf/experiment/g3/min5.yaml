# @package _global_
# A feature window of 5 minutes.
features: {window_minutes: 5}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.606, f1_positive: 0.313, f1_macro: 0.501, auc: 0.518, precision: 0.523, recall: 0.521}
    deepstress: {accuracy: 0.707, f1_positive: 0.139, f1_macro: 0.476, auc: 0.525, precision: 0.515, recall: 0.515}
