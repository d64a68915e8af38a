# @package _global_
# The recommended sensor-only detector. It reads no response of the test participant.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {routine: true, window_minutes: [15, 120, 360, 1440]}
model: {between: 0, trees: 40, thinning: 4}
experiment:
  baseline: baseline1
  published:  # Zhang et al.'s best from sensors alone.
    deepstress: {auc: 0.563}
    kemophone: {auc: 0.580}
