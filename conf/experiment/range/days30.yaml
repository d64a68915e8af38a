# @package _global_
# The predictable range, estimated from a history window of 30 days.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {history_days: 30}
experiment:
  published:
    tesserae_2: {range_days: 17}
    tesserae_3: {range_days: 17}
    studentlife_2: {range_days: 10}
    studentlife_3: {range_days: 10}
