# @package _global_
defaults:
  - override /task: forecast
evaluation: {seeds: 3}
table:
  include: [methods, range, history, missing, attention]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      preprocessing.classes: 2, 3
      experiment: >-
        methods/persistence, methods/own_mode, methods/majority, methods/person_mean, methods/fading_mean,
        methods/chaos_knn, methods/lstm,
        methods/chaos_lstm, range/days20, range/days25, range/days30, range/days35, range/days40,
        history/chaos_knn_shorter, history/chaos_knn_shortest, history/lstm_shorter,
        history/lstm_shortest, history/chaos_lstm_shorter, history/chaos_lstm_shortest,
        missing/chaos_knn_10, missing/chaos_knn_12, missing/chaos_knn_14, missing/lstm_10,
        missing/lstm_12, missing/lstm_14, missing/chaos_lstm_10, missing/chaos_lstm_12,
        missing/chaos_lstm_14, attention/no_dimension, attention/no_temporal, attention/neither
