# @package _global_
# Partial personalization: also trains on the first 70% of the test participant's responses.
defaults:
  - override /split: partial_loso
split: {share: 0.7}
experiment:
  baseline: g8/first70_unused
  published:
    kemophone: {accuracy: 0.609, f1_positive: 0.268, f1_macro: 0.469, auc: 0.557, precision: 0.506, recall: 0.517}
    deepstress: {accuracy: 0.737, f1_positive: 0.155, f1_macro: 0.511, auc: 0.539, precision: 0.551, recall: 0.523}
