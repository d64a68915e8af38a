# @package _global_
# Partial personalization: also trains on a stratified 50% of the test participant's responses.
defaults:
  - override /split: partial_loso
split: {pick: stratified}
experiment:
  baseline: g8/stratified50_unused
  published:
    deepstress: {accuracy: 0.782, f1_positive: 0.256, f1_macro: 0.553, auc: 0.634, precision: 0.573, recall: 0.556}
