# @package _global_
# Zhang et al.'s advice for long records: sensors and the previous label, also trained on the participant's past.
defaults:
  - override /split: time_series_kfold
features: {last_label: true}
experiment:
  baseline: g2/sensor_last_label
