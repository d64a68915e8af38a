# @package _global_
# The dataset's shorter history window and forecast horizon.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {history_days: shorter, horizon_days: shorter}
experiment:
  baseline: methods/chaos_knn
  published:
    tesserae_2: {accuracy: 0.6439, precision: 0.6205, recall: 0.6226, f1_macro: 0.6143}
    tesserae_3: {accuracy: 0.6063, precision: 0.4427, recall: 0.4203, f1_macro: 0.4124}
