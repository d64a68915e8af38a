# @package _global_
# The dataset's shortest history window and forecast horizon.
defaults:
  - override /task: forecast
  - override /model: lstm
features: {history_days: shortest, horizon_days: shortest}
experiment:
  baseline: methods/lstm
  published:
    tesserae_2: {accuracy: 0.6971, precision: 0.7005, recall: 0.6966, f1_macro: 0.6833}
    tesserae_3: {accuracy: 0.6519, precision: 0.4448, recall: 0.4409, f1_macro: 0.4313}
