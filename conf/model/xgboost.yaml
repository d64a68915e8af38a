# Gradient-boosted trees (XGBoost) with early stopping.
_target_: stresspipe.models.boosting.XGBoost
n_estimators: 100
max_depth: 6
learning_rate: 0.3
min_child_weight: 1
subsample: 1
colsample_bytree: 1
colsample_bylevel: 1
gamma: 0
reg_lambda: 1
reg_alpha: 0
num_parallel_tree: 1
max_bin: 64
early_stopping_rounds: 10
validation_share: 0.2
validation_by: rows
