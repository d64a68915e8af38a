# @package _global_
# k-nearest neighbours in the reconstructed phase space (Li et al., equation 16).
defaults:
  - override /task: forecast
  - override /model: chaos_knn
experiment:
  baseline: methods/persistence
  published:
    tesserae_2: {accuracy: 0.6469, precision: 0.6169, recall: 0.6169, f1_macro: 0.6167}
    tesserae_3: {accuracy: 0.6085, precision: 0.4386, recall: 0.4217, f1_macro: 0.4211}
    studentlife_2: {accuracy: 0.7935, precision: 0.4795, recall: 0.5247, f1_macro: 0.5049}
    studentlife_3: {accuracy: 0.3932, precision: 0.3156, recall: 0.3360, f1_macro: 0.2803}
