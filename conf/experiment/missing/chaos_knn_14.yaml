# @package _global_
# Simulated missingness: inputs are masked to 14% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {missing_share: 0.14}
experiment:
  baseline: methods/chaos_knn
  published:
    tesserae_2: {accuracy: 0.5702, precision: 0.5374, recall: 0.5307, f1_macro: 0.5311}
    tesserae_3: {accuracy: 0.5343, precision: 0.3937, recall: 0.3947, f1_macro: 0.3936}
