"""Peer methods that predict the next response from a study's time-ordered rows of `participant`, `y` and `fold`."""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

# Maps the rows, their other EMA items and the training mask to a prediction for every row.
Peer = Callable[[pd.DataFrame, pd.DataFrame, np.ndarray], np.ndarray]
CHRONOS_MODEL = "amazon/chronos-2"
_MAX_CONTEXT_LENGTH = 512


def cross_validate_peer(peer: Peer, rows: pd.DataFrame, items: pd.DataFrame) -> np.ndarray:
    y_pred = np.zeros(len(rows))
    for fold in rows["fold"].unique():
        is_test = (rows["fold"] == fold).to_numpy()
        y_pred[is_test] = peer(rows, items, ~is_test)[is_test]
    return y_pred


def predict_multilevel_ar1(rows: pd.DataFrame, items: pd.DataFrame, is_train: np.ndarray) -> np.ndarray:
    """Fit statsmodels' mixed model, and estimate each test participant's random intercept from earlier responses."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    previous = rows.groupby("participant")["y"].shift()
    X, is_usable = np.column_stack([np.ones(len(rows)), previous]), is_train & previous.notna().to_numpy()
    with warnings.catch_warnings(action="ignore"):
        fitted = MixedLM(rows["y"][is_usable].to_numpy(), X[is_usable], rows["participant"][is_usable].to_numpy()).fit()
    (constant, ar_coefficient), training_mean = fitted.fe_params, rows["y"][is_train].mean()
    # The first response has no lag, so it informs the intercept through the stationary mean.
    residuals = (rows["y"] - constant - ar_coefficient * previous).fillna(
        (rows["y"] - training_mean) * (1 - ar_coefficient)
    )
    random_intercepts = _compute_expanding_intercepts(
        residuals, rows["participant"], fitted.scale / np.asarray(fitted.cov_re).item()
    )
    return np.asarray((constant + ar_coefficient * previous + random_intercepts).fillna(training_mean))


def predict_xgboost_on_lags(rows: pd.DataFrame, items: pd.DataFrame, is_train: np.ndarray) -> np.ndarray:
    from xgboost import XGBRegressor

    X, offset = _build_lag_features(rows, items, is_train)
    booster = XGBRegressor(
        n_estimators=150, learning_rate=0.03, max_depth=3, min_child_weight=30, subsample=0.6, colsample_bytree=0.3
    )
    return offset + booster.fit(X[is_train], (rows["y"] - offset)[is_train]).predict(X)


def predict_gpboost_on_lags(rows: pd.DataFrame, items: pd.DataFrame, is_train: np.ndarray) -> np.ndarray:
    """Fit boosted trees on the lag features, with a random intercept for each participant."""
    import gpboost

    X, offset = _build_lag_features(rows, items, is_train)
    random_effects, residuals = gpboost.GPModel(group_data=rows["participant"][is_train].to_numpy()), rows["y"] - offset
    params = {"learning_rate": 0.03, "max_depth": 3, "min_data_in_leaf": 30, "feature_fraction": 0.3, "verbose": -1}
    booster = gpboost.train(
        params, gpboost.Dataset(X[is_train], residuals[is_train]), gp_model=random_effects, num_boost_round=150
    )
    fixed = offset + booster.predict(X, ignore_gp_model=True)
    noise_variance, intercept_variance = np.asarray(random_effects.get_cov_pars())[0]
    return (
        fixed
        + _compute_expanding_intercepts(
            rows["y"] - fixed, rows["participant"], noise_variance / intercept_variance
        ).to_numpy()
    )


@cache
def load_chronos():
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained(CHRONOS_MODEL)


def forecast_chronos_quantiles(contexts: list[np.ndarray], steps: int) -> np.ndarray:
    """Forecast the model's `quantiles`, with shape (context, quantile, step). Contexts are batched by length."""
    order = np.argsort([len(context) for context in contexts])
    inputs = [contexts[index][-_MAX_CONTEXT_LENGTH:].astype(np.float32) for index in order]
    forecasts = load_chronos().predict(inputs, prediction_length=steps, batch_size=64)
    return np.concatenate([forecast.numpy() for forecast in forecasts])[order.argsort()]


def _compute_expanding_intercepts(residuals: pd.Series, participant_ids: pd.Series, variance_ratio: float) -> pd.Series:
    earlier = residuals.groupby(participant_ids)
    return (earlier.cumsum() - residuals) / (earlier.cumcount() + variance_ratio)


def _build_lag_features(rows: pd.DataFrame, items: pd.DataFrame, is_train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Build lags, EWMAs, time gaps, time-of-day terms and the other items' earlier values, and an EWMA offset.

    Trees are far more accurate on the residual from that offset than on the response itself.
    """
    participant_ids, training_mean, hours = rows["participant"], rows["y"][is_train].mean(), rows["hours"]
    earlier, count = (
        items.assign(response=rows["y"]).groupby(participant_ids).shift(),
        hours.groupby(participant_ids).cumcount().to_numpy(),
    )
    short, middle, long = (
        earlier.groupby(participant_ids).ewm(halflife=half_life).mean().to_numpy() for half_life in (1, 6, 1000)
    )
    offset = training_mean + np.nan_to_num(middle[:, -1] - training_mean) * count / (count + 1)
    lags = [rows.groupby("participant")["y"].shift(lag) - offset for lag in (1, 2, 3)]
    time_features = [hours.groupby(participant_ids).diff(), hours % 24, hours // 24 % 7, count]
    return np.column_stack([offset, *lags, middle, short - long, middle - long, *time_features]), offset
