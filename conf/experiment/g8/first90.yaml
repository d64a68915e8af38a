# @package _global_
# Partial personalization: also trains on the first 90% of the test participant's responses.
defaults:
  - override /split: partial_loso
split: {share: 0.9}
experiment:
  baseline: g8/first90_unused
  published:
    kemophone: {accuracy: 0.619, f1_positive: 0.257, f1_macro: 0.510, auc: 0.576, precision: 0.529, recall: 0.539}
    deepstress: {accuracy: 0.769, f1_positive: 0.203, f1_macro: 0.535, auc: 0.579, precision: 0.552, recall: 0.545}
