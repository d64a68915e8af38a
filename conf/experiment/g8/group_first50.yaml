# @package _global_
# Partial personalization: group 5-fold that also trains on the first 50% of each test participant's responses.
defaults:
  - override /split: partial_group_kfold
experiment:
  baseline: g8/group_first50_unused
  published:
    deepstress: {auc: 0.676}
