# @package _global_
# The recommended physiological detector. It reads no label of the test participant, and no time features.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: blend
features: {sensors: false, physiology: true, absolute_physiology: false}
model: {trees: 40, thinning: 4}
experiment:
  baseline: baseline1
