# @package _global_
table:
  include: [baselines, g1, g2, g3, g4, g5, g6, g7, g8, g9, g10, rq3, rq4]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: >-
        baseline1, baseline2, baseline3, g1/no_neutral, g1/no_extreme_users, g1/mean_all_users,
        g1/mean_per_user, g2/sensor_survey, g2/sensor_last_label, g2/survey_only,
        g2/last_label_only, g3/min5, g3/min10, g3/min30, g3/min45, g4/sleep, g4/today_epochs,
        g4/yesterday_epochs, g4/today_whole, g4/yesterday_whole, g4/today_epochs_only,
        g4/yesterday_epochs_only, g5/per_user, g6/variance_lasso, g6/correlation_lasso,
        g6/variance_correlation_lasso, g7/group_kfold, g7/time_series_kfold, g7/kfold,
        g8/first10_unused, g8/first30_unused, g8/first70_unused, g8/first90_unused,
        g8/random50_unused, g8/stratified50_unused, g8/group_first50_unused, g8/first50,
        g8/group_first50, g8/random50, g8/stratified50, g8/first10, g8/first30, g8/first70,
        g8/first90, g9/random_over, g9/random_under, g9/original, g10/multi_task, g10/similar_user,
        g10/random_forest, g10/svm, g10/logistic, g10/knn, g10/decision_tree, g10/naive_bayes,
        g10/mlp, rq3/sensor_only, rq3/sensor_esm, rq4/tuned
