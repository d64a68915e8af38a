# @package _global_
# Similar-user models: one for each cluster of participants.
defaults:
  - override /personalization: similar_user
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.520, f1_positive: 0.339, f1_macro: 0.457, auc: 0.514, precision: 0.502, recall: 0.500}
    deepstress: {accuracy: 0.604, f1_positive: 0.181, f1_macro: 0.445, auc: 0.505, precision: 0.501, recall: 0.498}
