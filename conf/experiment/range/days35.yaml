# @package _global_
# The predictable range, estimated from a history window of 35 days.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {history_days: 35}
experiment:
  published:
    tesserae_2: {range_days: 19}
    tesserae_3: {range_days: 19}
