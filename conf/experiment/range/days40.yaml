# @package _global_
# The predictable range, estimated from a history window of 40 days.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {history_days: 40}
