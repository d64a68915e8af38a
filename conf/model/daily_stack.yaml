# Gaussian process on the daily series, with a residual regressor per horizon bucket and an ordinal output.
_target_: stresspipe.models.forecasters.daily_stack.DailyStack
sensors: true
items: true
weekdays: true
trees: 0
half_lives: [0.1, 1.5, 4, 10, 1000]
coverage: 0.9
