# @package _global_
# Partial personalization: also trains on the first 10% of the test participant's responses.
defaults:
  - override /split: partial_loso
split: {share: 0.1}
experiment:
  baseline: g8/first10_unused
  published:
    kemophone: {accuracy: 0.609, f1_positive: 0.324, f1_macro: 0.508, auc: 0.558, precision: 0.534, recall: 0.524}
    deepstress: {accuracy: 0.696, f1_positive: 0.158, f1_macro: 0.480, auc: 0.552, precision: 0.527, recall: 0.528}
