# @package _global_
# The dataset's shorter history window and forecast horizon.
defaults:
  - override /task: forecast
  - override /model: lstm
features: {history_days: shorter, horizon_days: shorter}
experiment:
  baseline: methods/lstm
  published:
    tesserae_2: {accuracy: 0.6451, precision: 0.6954, recall: 0.7055, f1_macro: 0.6905}
    tesserae_3: {accuracy: 0.6688, precision: 0.4527, recall: 0.4488, f1_macro: 0.4389}
