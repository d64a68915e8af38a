# @package _global_
# The baseline pipeline without each participant's first day, which has no previous-day features.
preprocessing: {drop_first_day: true}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.620, f1_positive: 0.302, f1_macro: 0.502, auc: 0.556, precision: 0.536, recall: 0.528}
    deepstress: {accuracy: 0.700, f1_positive: 0.128, f1_macro: 0.468, auc: 0.523, precision: 0.513, recall: 0.506}
