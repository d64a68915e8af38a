# @package _global_
# Only statistics over the current day's six 3-hour epochs.
preprocessing: {drop_first_day: true}
features: {current: false, window_minutes: null, today: epochs}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.604, f1_positive: 0.340, f1_macro: 0.511, auc: 0.542, precision: 0.538, recall: 0.532}
