# @package _global_
# Partial personalization: also trains on the first 30% of the test participant's responses.
defaults:
  - override /split: partial_loso
split: {share: 0.3}
experiment:
  baseline: g8/first30_unused
  published:
    kemophone: {accuracy: 0.628, f1_positive: 0.317, f1_macro: 0.512, auc: 0.570, precision: 0.532, recall: 0.533}
    deepstress: {accuracy: 0.701, f1_positive: 0.158, f1_macro: 0.479, auc: 0.540, precision: 0.525, recall: 0.526}
