# @package _global_
# The score by lead time, of experiment=best unless the command has an experiment or a model.
# The short leads resolve ten prompts a day, and the long ones a daily diary.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      preprocessing.lead_hours: 0, 1, 2, 4, 8, 24, 48, 96, 168
