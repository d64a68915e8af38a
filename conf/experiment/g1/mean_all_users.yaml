# @package _global_
# Label threshold at the mean response of the training participants.
preprocessing: {threshold: training_mean}
experiment:
  baseline: baseline1
  published:
    kemophone: {accuracy: 0.534, f1_positive: 0.500, f1_macro: 0.485, auc: 0.539, precision: 0.527, recall: 0.528}
    deepstress: {accuracy: 0.555, f1_positive: 0.296, f1_macro: 0.476, auc: 0.540, precision: 0.532, recall: 0.523}
