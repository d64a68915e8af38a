# @package _global_
# Adds statistics over the current day's six 3-hour epochs.
preprocessing: {drop_first_day: true}
features: {today: epochs}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.621, f1_positive: 0.303, f1_macro: 0.504, auc: 0.559, precision: 0.551, recall: 0.525}
    deepstress: {accuracy: 0.710, f1_positive: 0.132, f1_macro: 0.474, auc: 0.535, precision: 0.513, recall: 0.513}
