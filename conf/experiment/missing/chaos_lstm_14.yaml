# @package _global_
# Simulated missingness: inputs are masked to 14% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
features: {missing_share: 0.14}
experiment:
  baseline: methods/chaos_lstm
  published:
    tesserae_2: {accuracy: 0.7303, precision: 0.7181, recall: 0.6958, f1_macro: 0.6990}
    tesserae_3: {accuracy: 0.6438, precision: 0.4906, recall: 0.4672, f1_macro: 0.4525}
