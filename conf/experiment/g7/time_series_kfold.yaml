# @package _global_
# Time-series 5-fold cross-validation within each participant.
defaults:
  - override /split: time_series_kfold
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.615, f1_positive: 0.389, f1_macro: 0.553, auc: 0.588, precision: 0.558, recall: 0.553}
    deepstress: {accuracy: 0.727, f1_positive: 0.289, f1_macro: 0.559, auc: 0.636, precision: 0.589, recall: 0.565}
