# @package _global_
# Simulated missingness: inputs are masked to 12% missing, or by the paper's increment where over 7.6% already are.
defaults:
  - override /task: forecast
  - override /model: chaos_knn
features: {missing_share: 0.12}
experiment:
  baseline: methods/chaos_knn
  published:
    tesserae_2: {accuracy: 0.5978, precision: 0.5681, recall: 0.5639, f1_macro: 0.5619}
    tesserae_3: {accuracy: 0.5586, precision: 0.4055, recall: 0.4005, f1_macro: 0.4110}
