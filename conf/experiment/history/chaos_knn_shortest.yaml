# @package _global_
# The dataset's shortest history window and forecast horizon.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {history_days: shortest, horizon_days: shortest}
experiment:
  baseline: methods/chaos_knn
  published:
    tesserae_2: {accuracy: 0.6293, precision: 0.6063, recall: 0.6120, f1_macro: 0.6045}
    tesserae_3: {accuracy: 0.5908, precision: 0.4051, recall: 0.4040, f1_macro: 0.3925}
