# @package _global_
# Simulated missingness: inputs are masked to 10% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
features: {missing_share: 0.1}
experiment:
  baseline: methods/chaos_lstm
  published:
    tesserae_2: {accuracy: 0.7364, precision: 0.7231, recall: 0.7086, f1_macro: 0.7109}
    tesserae_3: {accuracy: 0.6706, precision: 0.4588, recall: 0.4689, f1_macro: 0.4583}
