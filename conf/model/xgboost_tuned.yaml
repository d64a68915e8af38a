# XGBoost with a hyperparameter search (Optuna) inside each training fold.
_target_: stresspipe.models.tuning.TunedXGBoost
trials: 10
max_trees: 500
validation_share: 0.2
