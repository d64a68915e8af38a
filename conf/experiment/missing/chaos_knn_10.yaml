# @package _global_
# Simulated missingness: inputs are masked to 10% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {missing_share: 0.1}
experiment:
  baseline: methods/chaos_knn
  published:
    tesserae_2: {accuracy: 0.6282, precision: 0.6046, recall: 0.6031, f1_macro: 0.6033}
    tesserae_3: {accuracy: 0.5728, precision: 0.4049, recall: 0.4194, f1_macro: 0.4114}
