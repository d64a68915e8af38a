# @package _global_
# Partial personalization: also trains on the first 50% of the test participant's responses.
defaults:
  - override /split: partial_loso
split: {share: 0.5}
experiment:
  baseline: baseline3
  published:
    kemophone: {accuracy: 0.599, f1_positive: 0.255, f1_macro: 0.466, auc: 0.534, precision: 0.504, recall: 0.509}
    deepstress: {accuracy: 0.715, f1_positive: 0.179, f1_macro: 0.492, auc: 0.573, precision: 0.524, recall: 0.517}
