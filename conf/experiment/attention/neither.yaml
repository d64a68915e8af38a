# @package _global_
# Ablation: without dimension attention or temporal attention.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
model: {dimension_attention: false, temporal_attention: false}
experiment:
  baseline: methods/chaos_lstm
  published:
    tesserae_2: {accuracy: 0.7114, precision: 0.6963, recall: 0.6962, f1_macro: 0.6920}
    tesserae_3: {accuracy: 0.6136, precision: 0.4189, recall: 0.4134, f1_macro: 0.3943}
