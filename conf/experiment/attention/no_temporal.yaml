# @package _global_
# Ablation: without temporal attention.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
model: {temporal_attention: false}
experiment:
  baseline: methods/chaos_lstm
  published:
    tesserae_2: {accuracy: 0.7158, precision: 0.7075, recall: 0.7067, f1_macro: 0.7002}
    tesserae_3: {accuracy: 0.6316, precision: 0.4561, recall: 0.4588, f1_macro: 0.4409}
