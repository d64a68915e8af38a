# @package _global_
# LSTM with temporal attention.
defaults:
  - override /task: forecast
  - override /model: lstm
experiment:
  baseline: methods/persistence
  published:
    tesserae_2: {accuracy: 0.7213, precision: 0.7125, recall: 0.7012, f1_macro: 0.6988}
    tesserae_3: {accuracy: 0.6711, precision: 0.4557, recall: 0.4431, f1_macro: 0.4315}
    studentlife_2: {accuracy: 0.8062, precision: 0.6120, recall: 0.5600, f1_macro: 0.5312}
    studentlife_3: {accuracy: 0.4147, precision: 0.3907, recall: 0.4197, f1_macro: 0.3650}
