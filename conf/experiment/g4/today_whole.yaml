# @package _global_
# Adds statistics over the current day as one window.
preprocessing: {drop_first_day: true}
features: {today: whole}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.616, f1_positive: 0.302, f1_macro: 0.502, auc: 0.543, precision: 0.526, recall: 0.523}
    deepstress: {accuracy: 0.688, f1_positive: 0.171, f1_macro: 0.483, auc: 0.544, precision: 0.526, recall: 0.520}
