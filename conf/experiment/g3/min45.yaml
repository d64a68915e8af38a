# @package _global_
# A feature window of 45 minutes.
features: {window_minutes: 45}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.597, f1_positive: 0.305, f1_macro: 0.499, auc: 0.535, precision: 0.529, recall: 0.520}
    deepstress: {accuracy: 0.690, f1_positive: 0.125, f1_macro: 0.463, auc: 0.527, precision: 0.506, recall: 0.503}
