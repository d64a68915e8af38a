# @package _global_
# Baseline 3 for first90: the same test rows, without training on the test participants' other rows.
defaults:
  - override /split: partial_loso
split: {share: 0.9, use_share: false}
