"""The baseline of episode and expanding-mean labels, which predicts all that their definitions make predictable."""

from string.templatelib import Template
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from stresspipe.factor import Factor, fitted_field
from stresspipe.models.base import clip_z_scores, fit_logistic, logit, sigmoid
from stresspipe.models.baselines import ShrunkMeanBaseline, fit_response_shrinkage, get_response_levels
from stresspipe.sensors.local_time import WEEKDAYS, get_weekday
from stresspipe.sensors.streams import DAY, HOUR
from stresspipe.steps.features import label_statistics as statistics
from stresspipe.steps.features.autoregressive import RESPONSE_COUNT
from stresspipe.steps.horizon import WINDOW_RESPONSE_COUNT
from stresspipe.utils.statistics import compute_mean_and_scale, solve_ridge

# The number of responses that the training distribution counts as. Several let the regression select the shrinkage.
_DISTRIBUTION_PRIOR_WEIGHTS = (2, 16, 1e9)
_VARIANCE_PRIOR_WEIGHT = 4
# The number of earlier windows that the clock's prediction of a window's size counts as.
_CLOCK_PRIOR_WEIGHT = 2
_MIN_PROBABILITY = 0.005
# The L2 penalties of the label's regression, and of the two stages of the window size's.
_LABEL_PENALTY, _CLOCK_PENALTY, _PARTICIPANT_PENALTY = 12, 1, 4
_HOURS_PER_DAY = DAY // HOUR


class WindowSizeRegressor(Factor):
    """Ridge regression of the log number of responses in an episode window: on the clock, then on the participant.

    Attributes
    ----------
    mean_log_size_ : float
    clock_weights_ : ndarray
        The weights of the time of day and the weekday.
    rate_means_ : ndarray
        The training means of `LOG_RATE_STATISTICS`.
    participant_weights_ : ndarray
        The weights of the participant's earlier windows and response rates, on the clock's residuals.
    """

    mean_log_size_: float = fitted_field()
    clock_weights_: np.ndarray = fitted_field()
    rate_means_: np.ndarray = fitted_field()
    participant_weights_: np.ndarray = fitted_field()

    def fit(self, rows: pd.DataFrame) -> Self:
        """Fit on labelled `rows`, which have the `LABEL_STATISTICS`."""
        log_sizes = np.log(rows[WINDOW_RESPONSE_COUNT].to_numpy(float))
        self.mean_log_size_ = float(log_sizes.mean())
        self.rate_means_ = rows[statistics.LOG_RATE_STATISTICS].mean().fillna(0).to_numpy()
        clock = _encode_clock(rows)
        self.clock_weights_ = _fit_ridge(clock, log_sizes - self.mean_log_size_, _CLOCK_PENALTY)
        offsets = self.mean_log_size_ + clock @ self.clock_weights_
        participant = self._encode_participant(rows, offsets)
        self.participant_weights_ = _fit_ridge(participant, log_sizes - offsets, _PARTICIPANT_PENALTY)
        return self

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        """Predict the size of each row's window, given that it has a response."""
        offsets = self.mean_log_size_ + _encode_clock(rows) @ self.clock_weights_
        return np.exp(np.maximum(offsets + self._encode_participant(rows, offsets) @ self.participant_weights_, 0))

    def _encode_participant(self, rows: pd.DataFrame, offsets: np.ndarray) -> np.ndarray:
        window_counts = rows[statistics.EARLIER_WINDOW_COUNT].to_numpy()
        deviations = np.log(rows[statistics.EARLIER_WINDOW_SIZE].to_numpy()) - offsets
        shrunk_deviations = deviations * window_counts / (window_counts + _CLOCK_PRIOR_WEIGHT)
        rates = rows[statistics.LOG_RATE_STATISTICS].to_numpy() - self.rate_means_
        return np.nan_to_num(np.column_stack([shrunk_deviations, rates]))


class AdjustedMeanBaseline(ShrunkMeanBaseline):
    """The shrunken mean, adjusted by regression for the definition of the label (`adjusted_mean`).

    If a participant's responses are independent with distribution F, the maximum of n of them is below c with
    probability F(c) ** n. The regression reads that prediction, with F shrunk from the participant's earlier responses
    toward the training responses, n the predicted window size, and c the row's threshold. It also reads the shrunken
    mean and standard deviation. The clock enters only through n, so a daily rhythm in the responses is left to a model.

    Attributes
    ----------
    window_size_ : WindowSizeRegressor or None
        None if the target is one response.
    exceedance_fractions_ : ndarray of shape (cutpoints,)
        The fraction of the training responses above each level of `compute_cutpoint_grid`.
    variance_ : float
        The variance of the training responses.
    input_means_, input_scales_ : ndarray of shape (inputs,)
    weights_ : ndarray of shape (inputs + 1,)
        The coefficients of the logistic or linear regression, with the intercept last.
    """

    _has_calibrated_scores: ClassVar[bool] = True

    window_size_: WindowSizeRegressor | None = fitted_field()
    exceedance_fractions_: np.ndarray = fitted_field()
    variance_: float = fitted_field()
    input_means_: np.ndarray = fitted_field()
    input_scales_: np.ndarray = fitted_field()
    weights_: np.ndarray = fitted_field()

    def is_applicable(self, rows: pd.DataFrame) -> bool:
        return statistics.EXPANDING_VARIANCE in rows

    def _describe_rule(self) -> list[Template]:
        return [t"a regression on the distribution of the participant's earlier responses"]

    def _fit_rows(self, rows: pd.DataFrame, y: np.ndarray) -> None:
        responses = get_response_levels(rows)
        self.shrinkage_ = fit_response_shrinkage(rows)
        self.window_size_ = WindowSizeRegressor().fit(rows) if WINDOW_RESPONSE_COUNT in rows else None
        self.exceedance_fractions_ = (responses[:, None] > statistics.compute_cutpoint_grid(self.top_level_)).mean(0)
        self.variance_ = float(responses.var()) or 1.0
        inputs = self._build_inputs(rows)
        self.input_means_, self.input_scales_ = compute_mean_and_scale(inputs)
        z_scores = self._standardise_inputs(inputs)
        # Overlapping windows share their responses, so a label counts as a fraction of an independent row.
        penalty = _LABEL_PENALTY * (float(rows[WINDOW_RESPONSE_COUNT].mean()) if self.window_size_ else 1)
        if self.is_classifier:
            self.weights_ = fit_logistic(z_scores, y, C=1 / penalty)
            self._fit_score_threshold(rows, y)
        else:
            self.weights_ = np.append(_fit_ridge(z_scores, y - y.mean(), penalty), y.mean())

    def _compute_scores(self, rows: pd.DataFrame) -> np.ndarray:
        return sigmoid(self._predict_linear(rows))

    def _predict_row_levels(self, rows: pd.DataFrame) -> np.ndarray:
        return self._predict_linear(rows)

    def _predict_linear(self, rows: pd.DataFrame) -> np.ndarray:
        return np.asarray(self._standardise_inputs(self._build_inputs(rows)) @ self.weights_[:-1] + self.weights_[-1])

    def _standardise_inputs(self, inputs: np.ndarray) -> np.ndarray:
        return clip_z_scores((inputs - self.input_means_) / self.input_scales_)

    def _build_inputs(self, rows: pd.DataFrame) -> np.ndarray:
        """Build the regression inputs, of shape (rows, inputs)."""
        response_counts = np.nan_to_num(rows[RESPONSE_COUNT].to_numpy())

        def shrink_statistic(values: np.ndarray, prior: float | np.ndarray, prior_weight: float) -> np.ndarray:
            weights = response_counts / (response_counts + prior_weight)
            return np.asarray(prior + (weights * np.nan_to_num(values - prior).T).T)

        sizes = self.window_size_.predict(rows) if self.window_size_ else np.ones(len(rows))
        means = super()._predict_row_levels(rows)
        variances = rows[statistics.EXPANDING_VARIANCE].to_numpy()
        stds = np.sqrt(shrink_statistic(variances, self.variance_, _VARIANCE_PRIOR_WEIGHT))
        fractions = rows[statistics.EXCEEDANCE_FRACTIONS].to_numpy()
        # The probability that the maximum of the window exceeds each level of the grid.
        exceedances = [
            1 - (1 - shrink_statistic(fractions, self.exceedance_fractions_, weight)) ** sizes[:, None]
            for weight in _DISTRIBUTION_PRIOR_WEIGHTS
        ]
        if self.is_classifier:
            # New data has no threshold before a participant's first response.
            thresholds = np.nan_to_num(rows["threshold"].to_numpy(), nan=self.training_mean_)
            cutpoints = statistics.compute_cutpoints(thresholds, rows[statistics.LEVEL_STEP].to_numpy())
            probabilities = (
                statistics.interpolate_exceedance(exceedance, cutpoints, self.top_level_) for exceedance in exceedances
            )
            predictions = [logit(values.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)) for values in probabilities]
            predictions.append((means - cutpoints) / stds)
        else:
            predictions = [exceedance.mean(axis=1) for exceedance in exceedances]
        log_sizes = np.log(sizes)
        interactions = [log_sizes * (means - self.training_mean_), log_sizes * (stds - np.sqrt(self.variance_))]
        return np.column_stack([*predictions, means, stds, log_sizes, *interactions])


def _encode_clock(rows: pd.DataFrame) -> np.ndarray:
    """Encode the start of each window as a linear spline with a knot at each hour, and as a line on each weekday."""
    local_times = rows[statistics.LOCAL_TIME].to_numpy(np.int64)
    hours = (local_times % DAY / HOUR)[:, None]
    spline = np.maximum(1 - np.abs(hours - np.arange(_HOURS_PER_DAY + 1)), 0)
    is_weekday = get_weekday(local_times)[:, None] == np.arange(len(WEEKDAYS))
    return np.hstack([spline, is_weekday, is_weekday * (hours / _HOURS_PER_DAY - 0.5)])


def _fit_ridge(design: np.ndarray, target: np.ndarray, penalty: float) -> np.ndarray:
    """Fit a ridge regression without an intercept, and return its weights."""
    return solve_ridge(design.T @ design, design.T @ target, penalty)
