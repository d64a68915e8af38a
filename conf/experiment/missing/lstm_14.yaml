# @package _global_
# Simulated missingness: inputs are masked to 14% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: lstm
features: {missing_share: 0.14}
experiment:
  baseline: methods/lstm
  published:
    tesserae_2: {accuracy: 0.6778, precision: 0.6559, recall: 0.6625, f1_macro: 0.6544}
    tesserae_3: {accuracy: 0.6103, precision: 0.4227, recall: 0.4140, f1_macro: 0.4162}
