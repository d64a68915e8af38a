# @package _global_
# XGBoost, tuned inside each training fold over the search space of Zhang et al., Table 12.
defaults:
  - override /model: xgboost_tuned
experiment:
  baseline: baseline1
  published:
    kemophone: {auc: 0.569}
    deepstress: {auc: 0.537}
