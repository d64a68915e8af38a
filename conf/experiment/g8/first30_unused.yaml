# @package _global_
# Baseline 3 for first30: the same test rows, without training on the test participants' other rows.
defaults:
  - override /split: partial_loso
split: {share: 0.3, use_share: false}
