# @package _global_
# Baseline 3 for stratified50: the same test rows, without training on the test participants' other rows.
defaults:
  - override /split: partial_loso
split: {pick: stratified, use_share: false}
