# @package _global_
# The dataset's shorter history window and forecast horizon.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
features: {history_days: shorter, horizon_days: shorter}
experiment:
  baseline: methods/chaos_lstm
  published:
    tesserae_2: {accuracy: 0.7221, precision: 0.7081, recall: 0.7002, f1_macro: 0.7018}
    tesserae_3: {accuracy: 0.6822, precision: 0.4696, recall: 0.4553, f1_macro: 0.4503}
