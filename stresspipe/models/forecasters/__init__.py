"""Forecasters of the next days' responses. Each is fitted by `fit_windows`.

- `daily_stack`: a stacked regression for each horizon bucket (`experiment=best_forecast`).
- `mixture`: mixtures of the participant's EWMAs (`model=pool`).
- `chaos_knn` and `lstm`: the models of Li et al. `lstm_network` has the torch code.
"""
