# @package _global_
# The baseline pipeline of Zhang et al., Figure 3.
experiment:
  published:
    kemophone: {accuracy: 0.600, f1_positive: 0.294, f1_macro: 0.494, auc: 0.518, precision: 0.521, recall: 0.517}
    deepstress: {accuracy: 0.704, f1_positive: 0.124, f1_macro: 0.468, auc: 0.522, precision: 0.518, recall: 0.506}
