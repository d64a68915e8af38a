# @package _global_
# Forecasting: predict the daily stress of the next days from a history window.
defaults:
  - override /preprocessing: daily
  - override /features: daily
  - override /preparation: null
  - override /selection: null
  - override /split: group_kfold
  - override /resampling: null
  - override /model: chaos_lstm
  - override /personalization: null
  - override /calibration: null
  - override /embedding: estimated
  - override /decision: balanced
task: forecast
