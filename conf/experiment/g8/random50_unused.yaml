# @package _global_
# Baseline 3 for random50: the same test rows, without training on the test participants' other rows.
defaults:
  - override /split: partial_loso
split: {pick: random, use_share: false}
