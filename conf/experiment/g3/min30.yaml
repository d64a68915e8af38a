# @package _global_
# A feature window of 30 minutes.
features: {window_minutes: 30}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.603, f1_positive: 0.321, f1_macro: 0.506, auc: 0.546, precision: 0.529, recall: 0.527}
    deepstress: {accuracy: 0.699, f1_positive: 0.131, f1_macro: 0.470, auc: 0.530, precision: 0.515, recall: 0.515}
