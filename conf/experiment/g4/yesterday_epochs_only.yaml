# @package _global_
# Only statistics over the previous day's six 3-hour epochs.
preprocessing: {drop_first_day: true}
features: {current: false, window_minutes: null, yesterday: epochs}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.547, f1_positive: 0.289, f1_macro: 0.453, auc: 0.500, precision: 0.475, recall: 0.499}
