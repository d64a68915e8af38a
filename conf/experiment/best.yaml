# @package _global_
# The recommended detector: a Gaussian process on the participant's earlier responses, plus sensor features.
defaults:
  - override /selection: none
  - override /resampling: none
  - override /model: stack
features: {answers: true, routine: true}
model: {trees: 60}
experiment:
  baseline: g2/last_label_only
  published:  # Zhang et al.'s best for unseen participants.
    deepstress: {auc: 0.640}
    kemophone: {auc: 0.631}
