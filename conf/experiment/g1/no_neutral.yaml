# @package _global_
# Excludes neutral responses, at the midpoint of the scale.
preprocessing: {drop_neutral: true}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.551, f1_positive: 0.408, f1_macro: 0.497, auc: 0.543, precision: 0.552, recall: 0.544}
    deepstress: {accuracy: 0.649, f1_positive: 0.160, f1_macro: 0.461, auc: 0.511, precision: 0.518, recall: 0.507}
