# @package _global_
# LSTM on the time-delay embedding, with dimension attention and temporal attention.
defaults:
  - override /task: forecast
  - override /model: chaos_lstm
experiment:
  baseline: methods/persistence
  published:
    tesserae_2: {accuracy: 0.7441, precision: 0.7310, recall: 0.7122, f1_macro: 0.7159}
    tesserae_3: {accuracy: 0.6923, precision: 0.4620, recall: 0.4628, f1_macro: 0.4554}
    studentlife_2: {accuracy: 0.8174, precision: 0.6386, recall: 0.6047, f1_macro: 0.5735}
    studentlife_3: {accuracy: 0.4442, precision: 0.4252, recall: 0.4435, f1_macro: 0.4159}
