# @package _global_
# Simulated missingness: inputs are masked to 10% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: lstm
features: {missing_share: 0.1}
experiment:
  baseline: methods/lstm
  published:
    tesserae_2: {accuracy: 0.7090, precision: 0.7008, recall: 0.7009, f1_macro: 0.6922}
    tesserae_3: {accuracy: 0.6515, precision: 0.4302, recall: 0.4327, f1_macro: 0.4204}
