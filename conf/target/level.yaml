# @package _global_
# Regression on the response, with an 80% prediction interval.
defaults:
  - override /resampling: none
target: level
