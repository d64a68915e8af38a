# @package _global_
defaults:
  - override /model: centroid
data:
  sensors:
    racing:
      _target_: my_factors.RacingHeart
      files: "{participant}/wristband.csv"
      column: heart_rate
