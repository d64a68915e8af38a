# Forecast windows over the daily series: a history as input, and a horizon as target.
_target_: stresspipe.steps.features.forecast_windows.DailyWindows
# A number of days, or one of the study's three named lengths: full, shorter, shortest.
history_days: full
horizon_days: full
missing_share: null
