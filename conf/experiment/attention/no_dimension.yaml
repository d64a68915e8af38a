# @package _global_
# Ablation: without dimension attention.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
model: {dimension_attention: false}
experiment:
  baseline: methods/chaos_lstm
  published:
    tesserae_2: {accuracy: 0.7219, precision: 0.7084, recall: 0.7052, f1_macro: 0.7090}
    tesserae_3: {accuracy: 0.6498, precision: 0.4536, recall: 0.4448, f1_macro: 0.4349}
