# @package _global_
# Simulated missingness: inputs are masked to 12% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
features: {missing_share: 0.12}
experiment:
  baseline: methods/chaos_lstm
  published:
    tesserae_2: {accuracy: 0.7218, precision: 0.7045, recall: 0.6971, f1_macro: 0.6982}
    tesserae_3: {accuracy: 0.6951, precision: 0.4643, recall: 0.4683, f1_macro: 0.4643}
