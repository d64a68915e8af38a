# @package _global_
# The participant survey as the only features.
features: {sensors: false, survey: true}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.575, f1_positive: 0.281, f1_macro: 0.353, auc: 0.500, precision: 0.288, recall: 0.500}
    deepstress: {accuracy: 0.456, f1_positive: 0.113, f1_macro: 0.279, auc: 0.500, precision: 0.228, recall: 0.500}
