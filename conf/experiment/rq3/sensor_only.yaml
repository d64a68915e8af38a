# @package _global_
# Zhang et al., Section 5.2.1. Their DeepStress value is that of g10/svm.
preprocessing: {drop_first_day: true}
features: {yesterday: whole}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.630, f1_positive: 0.317, f1_macro: 0.514, auc: 0.580, precision: 0.536, recall: 0.539}
    deepstress: {auc: 0.563}
