# @package _global_
# The predictable range, estimated from a history window of 25 days.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {history_days: 25}
experiment:
  published:
    tesserae_2: {range_days: 12}
    tesserae_3: {range_days: 12}
