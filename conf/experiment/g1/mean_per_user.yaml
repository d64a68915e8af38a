# @package _global_
# Label threshold at each participant's mean response.
preprocessing: {threshold: person_mean}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.529, f1_positive: 0.458, f1_macro: 0.503, auc: 0.524, precision: 0.524, recall: 0.525}
    deepstress: {accuracy: 0.530, f1_positive: 0.352, f1_macro: 0.485, auc: 0.533, precision: 0.521, recall: 0.514}
