# @package _global_
# Partial personalization: also trains on a random 50% of the test participant's responses.
defaults:
  - override /split: partial_loso
split: {pick: random}
experiment:
  baseline: g8/random50_unused
  published:
    kemophone: {accuracy: 0.632, f1_positive: 0.319, f1_macro: 0.510, auc: 0.552, precision: 0.549, recall: 0.528}
    deepstress: {accuracy: 0.789, f1_positive: 0.277, f1_macro: 0.565, auc: 0.636, precision: 0.596, recall: 0.565}
