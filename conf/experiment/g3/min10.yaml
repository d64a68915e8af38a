# @package _global_
# A feature window of 10 minutes.
features: {window_minutes: 10}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.611, f1_positive: 0.334, f1_macro: 0.516, auc: 0.542, precision: 0.539, recall: 0.535}
    deepstress: {accuracy: 0.699, f1_positive: 0.135, f1_macro: 0.472, auc: 0.527, precision: 0.517, recall: 0.518}
