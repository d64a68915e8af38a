# @package _global_
# Baseline 3 for group_first50: the same test rows, without training on the test participants' other rows.
defaults:
  - override /split: partial_group_kfold
split: {use_share: false}
