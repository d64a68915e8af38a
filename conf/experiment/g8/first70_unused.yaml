# @package _global_
# Baseline 3 for first70: the same test rows, without training on the test participants' other rows.
defaults:
  - override /split: partial_loso
split: {share: 0.7, use_share: false}
