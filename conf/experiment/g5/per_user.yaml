# @package _global_
# Features are standardised within each participant.
defaults:
  - override /preparation: per_person
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.544, f1_positive: 0.336, f1_macro: 0.480, auc: 0.536, precision: 0.530, recall: 0.523}
    deepstress: {accuracy: 0.432, f1_positive: 0.317, f1_macro: 0.373, auc: 0.530, precision: 0.533, recall: 0.513}
