# @package _global_
# Multi-task learning: shared trees, plus further trees for each cluster of participants.
defaults:
  - override /personalization: multi_task
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.562, f1_positive: 0.335, f1_macro: 0.467, auc: 0.541, precision: 0.498, recall: 0.514}
    deepstress: {accuracy: 0.625, f1_positive: 0.201, f1_macro: 0.461, auc: 0.483, precision: 0.495, recall: 0.493}
