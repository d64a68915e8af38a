# @package _global_
# Zhang et al., Section 5.2.2. Their DeepStress value is that of g2/sensor_last_label.
defaults:
  - override /selection: variance_correlation_lasso
preprocessing: {drop_first_day: true, drop_neutral: true, max_class_ratio: 4}
features: {last_label: true}
model: {validation_share: 0.1}
experiment:
  baseline: baseline2
  published:
    kemophone: {accuracy: 0.621, f1_positive: 0.584, f1_macro: 0.587, auc: 0.631, precision: 0.598, recall: 0.604}
    deepstress: {auc: 0.616}
