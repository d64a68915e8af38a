# @package _global_
# The dataset's shortest history window and forecast horizon.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
features: {history_days: shortest, horizon_days: shortest}
experiment:
  baseline: methods/chaos_lstm
  published:
    tesserae_2: {accuracy: 0.7195, precision: 0.7017, recall: 0.6972, f1_macro: 0.6983}
    tesserae_3: {accuracy: 0.6774, precision: 0.4458, recall: 0.4617, f1_macro: 0.4501}
