# @package _global_
# Adds statistics over the previous day's six 3-hour epochs.
preprocessing: {drop_first_day: true}
features: {yesterday: epochs}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.610, f1_positive: 0.307, f1_macro: 0.502, auc: 0.560, precision: 0.538, recall: 0.528}
    deepstress: {accuracy: 0.724, f1_positive: 0.129, f1_macro: 0.477, auc: 0.542, precision: 0.524, recall: 0.511}
