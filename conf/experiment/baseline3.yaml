# @package _global_
# The baseline pipeline, tested on the last half of each participant's responses. The first half is unused.
defaults:
  - override /split: partial_loso
split: {use_share: false}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.604, f1_positive: 0.281, f1_macro: 0.485, auc: 0.511, precision: 0.506, recall: 0.511}
    deepstress: {accuracy: 0.710, f1_positive: 0.125, f1_macro: 0.470, auc: 0.524, precision: 0.511, recall: 0.509}
