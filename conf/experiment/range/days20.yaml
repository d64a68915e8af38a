# @package _global_
# The predictable range from 20 days of history.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {history_days: 20}
