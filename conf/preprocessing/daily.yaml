# Daily aggregation of the EMA responses, and its discretisation into classes, for forecasting.
_target_: stresspipe.steps.preprocessing.DailyLevels
classes: 2
daily_value: mean
threshold: scale_middle
