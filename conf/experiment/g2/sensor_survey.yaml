# @package _global_
# Sensor features and the participant survey.
features: {survey: true}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.599, f1_positive: 0.303, f1_macro: 0.492, auc: 0.533, precision: 0.512, recall: 0.508}
    deepstress: {accuracy: 0.668, f1_positive: 0.146, f1_macro: 0.460, auc: 0.554, precision: 0.515, recall: 0.530}
