# @package _global_
# Simulated missingness: inputs are masked to 12% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: lstm
features: {missing_share: 0.12}
experiment:
  baseline: methods/lstm
  published:
    tesserae_2: {accuracy: 0.6853, precision: 0.6629, recall: 0.6720, f1_macro: 0.6679}
    tesserae_3: {accuracy: 0.6423, precision: 0.4312, recall: 0.4209, f1_macro: 0.4250}
