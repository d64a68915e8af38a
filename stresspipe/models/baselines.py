"""Naive baselines, which read no sensor data. A useful model must outperform them.

| Baseline                 | Detection | Forecasting | Regression |
|--------------------------|-----------|-------------|------------|
| ConstantBaseline         | yes       | yes         | yes        |
| LastResponseBaseline     | yes       |             | yes        |
| LastLabelBaseline        | yes       |             |            |
| PersistenceBaseline      | yes       | yes         | yes        |
| ExpandingMeanBaseline    | yes       | yes         | yes        |
| EwmaBaseline             | yes       | yes         | yes        |
| ShrunkMeanBaseline       | yes       | yes         | yes        |
| AdjustedMeanBaseline     | yes       |             | yes        |
| ElapsedTimeBaseline      | spans     |             | yes        |
| ParticipantModeBaseline  |           | yes         |            |

Detection calls the methods of `ResponseBaseline`. Forecasting calls `fit_windows` and the other documented methods of
any forecaster. `is_classifier=False` turns a baseline into its regressor variant.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import field, replace
from functools import partial
from string.templatelib import Template
from typing import ClassVar, Self

import numpy as np
import pandas as pd
lazy from scipy.special import softmax
lazy from sklearn.linear_model import LogisticRegression

from stresspipe.data.collection import group_rows_by_study
from stresspipe.data.response_rows import ELAPSED_COLUMN, SPAN_COLUMN
from stresspipe.data.scale import UNKNOWN_CLASS
from stresspipe.evaluation.metrics import select_best_threshold
from stresspipe.factor import Factor, fitted_field
from stresspipe.models.base import compute_target_mean, sigmoid
from stresspipe.models.calibration import fit_platt_scaling
from stresspipe.models.training import SCORE_COLUMN
from stresspipe.steps.features.autoregressive import EWMA_HALF_LIVES, PREVIOUS_LEVEL, get_weighted_means
from stresspipe.steps.features.forecast_windows import MISSING_LEVEL, Windows, repeat_over_horizon
from stresspipe.steps.horizon import OPENING_LEVEL
from stresspipe.utils.methods import Statement, Topic, merge_statements
from stresspipe.utils.statistics import compute_ewma_weights, compute_weighted_mean

# From a half-life, or None for the expanding mean, to each row's mean of earlier responses and its total weight.
# The mean is NaN and the weight 0 in a row without earlier responses.
type _MeanFunction = Callable[[float | None], tuple[np.ndarray, np.ndarray]]
# In responses. The largest value stands for the training mean alone.
_PRIOR_WEIGHTS = np.array([0.01, 0.25, 0.5, 1, 2, 4, 8, 16, 64, 1e9])
_MAX_SHRINKAGE_ROWS = 20_000
_SCORE_DECIMALS = 10
_CANDIDATE_HALF_LIVES_DAYS = (0.5, 1, 2, 3, 5, 8, 13, 21, 34)
_TIME_BIN_COUNT = 100


class ResponseBaseline(Factor, ABC):
    """Base class of the detection baselines, which read each row's `threshold` and lagged response statistics.

    Parameters
    ----------
    is_classifier : bool, default True
        Whether the target is a class rather than a level. A task sets it from its `target`.

    Attributes
    ----------
    reads_answers : bool
        Whether predictions depend on the participant's earlier responses.
    supports_regression : bool
        Whether the baseline is available for `target=level`.
    training_mean_ : float
        The mean training response, which stands in where there is no earlier response.
    window_excess_ : float
        The mean amount by which an episode's maximum exceeds a response, or 0. It is added to a predicted level.
    prevalence_ : float
        The fraction of high training responses.
    top_level_ : int
        The highest level of the response scale.
    platt_coefficients_ : tuple of float
        The slope and intercept that map a score to the log odds of high.
    study_baselines_ : dict of str to ResponseBaseline
        With several training studies, a copy fitted on each study whose target varies. A model can tell the studies
        apart, so a baseline must too. The other attributes are fitted on all studies, and serve any other study.
    """

    reads_answers: ClassVar[bool] = True
    supports_regression: ClassVar[bool] = True
    _has_calibrated_scores: ClassVar[bool] = False

    is_classifier: bool = True

    training_mean_: float = fitted_field()
    window_excess_: float = field(default=0.0, init=False)
    prevalence_: float = fitted_field()
    top_level_: int = fitted_field()
    platt_coefficients_: tuple[float, float] = fitted_field()
    study_baselines_: dict[str, Self] = field(default_factory=dict, init=False)

    def is_applicable(self, rows: pd.DataFrame) -> bool:
        """Return whether the baseline is valid for `rows`. Within a labelled span, earlier responses leak the label."""
        return not (self.reads_answers and SPAN_COLUMN in rows)

    def fit_responses(self, rows: pd.DataFrame, y: np.ndarray, top_level: int) -> Self:
        """Fit the baseline for detection.

        Parameters
        ----------
        rows : DataFrame
            The training responses, with `participant`, `level`, `threshold` and the lagged response statistics.
        y : ndarray of shape (rows,)
            Binary labels, or response levels.
        top_level : int
            The highest level of the response scale.
        """
        self.training_mean_, self.top_level_ = float(get_response_levels(rows).mean()), top_level
        self.window_excess_ = compute_window_excess(rows)
        if self.is_classifier:
            self.prevalence_ = float(np.mean(y))
        self._fit_rows(rows, y if self.is_classifier else y - self.window_excess_)
        if self.is_classifier and not self._has_calibrated_scores:
            self.platt_coefficients_ = fit_platt_scaling(self._classify_rows(rows)[0], y)[:2]
        indices_by_study = group_rows_by_study(rows)
        self.study_baselines_ = {
            study: replace(self).fit_responses(rows.iloc[row_indices], y[row_indices], top_level)
            for study, row_indices in indices_by_study.items()
            if len(indices_by_study) > 1 and np.ptp(y[row_indices])
        }
        return self

    def predict_responses(self, rows: pd.DataFrame) -> np.ndarray:
        """Predict an array of shape (rows, 2), with the `SCORE_COLUMN` and the `LABEL_COLUMN`."""
        return self._predict_by_study(rows, ResponseBaseline._predict_uncalibrated)

    def predict_calibrated(self, rows: pd.DataFrame) -> np.ndarray:
        """Predict as `predict_responses` does, with a classifier's scores converted to probabilities of high."""
        return self._predict_by_study(rows, ResponseBaseline._predict_platt_scaled)

    def describe_fit(self) -> list[Statement]:
        """Describe the baseline as the evaluated model."""
        if not self.study_baselines_:
            return self._describe_single_fit()
        text = t"It was fitted separately in each training study, and on all of them for any other study."
        fits: list[ResponseBaseline] = [self, *self.study_baselines_.values()]
        return merge_statements([fit._describe_single_fit(text) for fit in fits], "fit")

    def _describe_single_fit(self, *sentences: Template) -> list[Statement]:
        texts = self._describe_rule()
        if self.window_excess_ and not self.is_classifier:
            texts.append(t"The mean excess of a training window's maximum over a single response was added.")
        return _build_baseline_statements(*texts, *sentences)

    def _predict_by_study(
        self, rows: pd.DataFrame, predict: Callable[[ResponseBaseline, pd.DataFrame], np.ndarray]
    ) -> np.ndarray:
        """Apply `predict` to each row with its study's fit, or with the shared fit if the study has none."""
        predictions = predict(self, rows)
        for study, row_indices in group_rows_by_study(rows).items():
            if study in self.study_baselines_:
                predictions[row_indices] = predict(self.study_baselines_[study], rows.iloc[row_indices])
        return predictions

    def _predict_uncalibrated(self, rows: pd.DataFrame) -> np.ndarray:
        if self.is_classifier:
            return np.column_stack(self._classify_rows(rows))
        levels = self._predict_row_levels(rows) + self.window_excess_
        return np.column_stack([levels, levels])

    def _predict_platt_scaled(self, rows: pd.DataFrame) -> np.ndarray:
        predictions = self._predict_uncalibrated(rows)
        if self.is_classifier and not self._has_calibrated_scores:
            slope, intercept = self.platt_coefficients_
            predictions[:, SCORE_COLUMN] = sigmoid(slope * predictions[:, SCORE_COLUMN] + intercept)
        return predictions

    @property
    def _is_detector(self) -> bool:
        """Whether the baseline was fitted by `fit_responses` rather than `fit_windows`."""
        return hasattr(self, "top_level_")

    @abstractmethod
    def _describe_rule(self) -> list[Template]:
        """Return a noun phrase for the prediction, and then any further sentences."""

    def _fit_rows(self, rows: pd.DataFrame, y: np.ndarray) -> None:
        """Fit the attributes that a subclass adds, by default none. Levels in `y` exclude `window_excess_`."""
        return

    @abstractmethod
    def _classify_rows(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Predict each row's score from 0 to 1, and whether it is high."""

    @abstractmethod
    def _predict_row_levels(self, rows: pd.DataFrame) -> np.ndarray:
        """Predict each row's level, less `window_excess_`."""


class ConstantBaseline(ResponseBaseline):
    """The majority class of the training data, with the prevalence of high as the score, or else the training mean."""

    reads_answers: ClassVar[bool] = False
    _has_calibrated_scores: ClassVar[bool] = True

    majority_class_: int = fitted_field()

    def fit_windows(self, windows: Windows) -> Self:
        _fit_daily_constant(self, windows)
        return self

    def forecast(self, windows: Windows, horizon: int) -> np.ndarray:
        return np.full((len(windows.origin), horizon), self.majority_class_)

    def levels(self, windows: Windows, horizon: int) -> np.ndarray:
        return np.full((len(windows.origin), horizon), self.training_mean_)

    def _describe_rule(self) -> list[Template]:
        if not self.is_classifier:
            return [t"the mean outcome in the training set"]
        score = ", with the training prevalence as its score" if self._is_detector else ""
        return [t"the majority class of the training set{score}"]

    def _classify_rows(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        scores = np.full(len(rows), self.prevalence_)
        return scores, scores > 0.5

    def _predict_row_levels(self, rows: pd.DataFrame) -> np.ndarray:
        return np.full(len(rows), self.training_mean_)


class LastResponseBaseline(ResponseBaseline):
    """The participant's previous response (`last_answer`): last observation carried forward.

    The score is its level rescaled to [0, 1]. Without a previous response, the score is 0.5 and the label is low.
    """

    def _describe_rule(self) -> list[Template]:
        if not self.is_classifier:
            return [t"the participant's previous response, or the training mean if there was none"]
        return [
            t"the class of the participant's previous response, with that response as its score",
            t"Without a previous response, the class was low and the score was the middle of the scale.",
        ]

    def _classify_rows(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        scores = ((rows[PREVIOUS_LEVEL] - 1) / (self.top_level_ - 1)).fillna(0.5)
        return scores.to_numpy(), (rows[PREVIOUS_LEVEL] > rows["threshold"]).to_numpy(float)

    def _predict_row_levels(self, rows: pd.DataFrame) -> np.ndarray:
        return np.nan_to_num(rows[PREVIOUS_LEVEL].to_numpy(), nan=self.training_mean_)


class LastLabelBaseline(LastResponseBaseline):
    """The label of the participant's previous response, which is also the score."""

    supports_regression: ClassVar[bool] = False

    def _describe_rule(self) -> list[Template]:
        return [t"the class of the participant's previous response, or low if there was none"]

    def _classify_rows(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        _, labels = super()._classify_rows(rows)
        return labels, labels


class PersistenceBaseline(LastResponseBaseline):
    """The persistence forecast: the last observed day, or the `ConstantBaseline` if the history has none."""

    majority_class_: int = fitted_field()

    def fit_windows(self, windows: Windows) -> Self:
        _fit_daily_constant(self, windows)
        return self

    def forecast(self, windows: Windows, horizon: int) -> np.ndarray:
        classes = windows.classes_of(find_last_observed_levels(windows.history))
        return repeat_over_horizon(np.where(classes == UNKNOWN_CLASS, self.majority_class_, classes), horizon)

    def levels(self, windows: Windows, horizon: int) -> np.ndarray:
        levels = find_last_observed_levels(windows.history)
        return repeat_over_horizon(np.where(levels == MISSING_LEVEL, self.training_mean_, levels), horizon)

    def _describe_rule(self) -> list[Template]:
        if self._is_detector:
            return super()._describe_rule()
        value, fallback = ("class", "majority class") if self.is_classifier else ("value", "mean")
        return [
            t"persistence of the {value} of the last observed day in the history window, or the {fallback} of the "
            t"training set if there was none"
        ]


class ExpandingMeanBaseline(ResponseBaseline):
    """The expanding mean of the participant's earlier responses or days (`person_mean`).

    Attributes
    ----------
    score_threshold_ : float
        In detection, the score above which high is predicted. It has the best macro F1 on the training participants.
    multinomial_weights_ : ndarray of shape (2, class_count)
        In forecasting, the multinomial regression from the mean to the class probabilities.
    """

    score_threshold_: float = fitted_field()
    multinomial_weights_: np.ndarray = fitted_field()

    def fit_windows(self, windows: Windows) -> Self:
        self.training_mean_ = compute_target_mean(windows)
        if self.is_classifier:
            class_counts = _count_classes(windows, windows.future)
            self.multinomial_weights_ = _fit_multinomial(self._make_design_matrix(windows), class_counts)
        return self

    def probabilities(self, windows: Windows, horizon: int) -> np.ndarray:
        logits = self._make_design_matrix(windows) @ self.multinomial_weights_
        return repeat_over_horizon(softmax(logits, axis=1), horizon)

    def levels(self, windows: Windows, horizon: int) -> np.ndarray:
        return repeat_over_horizon(self._predict_window_levels(windows), horizon)

    def _describe_rule(self) -> list[Template]:
        texts = [self._describe_mean()]
        if self.is_classifier and self._is_detector:
            texts.append(
                t"An observation was classified as high if that mean exceeded a threshold, which maximised the "
                t"training participants' mean macro F1."
            )
        elif self.is_classifier:
            texts.append(t"A multinomial logistic regression on that mean gave the class probabilities.")
        return texts

    def _describe_mean(self) -> Template:
        return t"{self._describe_average(None)}, or the training mean if there were none"

    def _describe_average(self, half_life: float | None) -> Template:
        """Name the EWMA with `half_life`, or the expanding mean if that is None."""
        if half_life is None:
            values = "earlier responses" if self._is_detector else "daily values up to the origin"
            return t"the mean of the participant's {values}"
        values, unit = (
            ("earlier responses", "response") if self._is_detector else ("daily values in the history window", "day")
        )
        return (
            t"an exponentially weighted moving average, with a half-life of {half_life:{unit}}, "
            t"of the participant's {values}"
        )

    def _select_means(self, compute_means: _MeanFunction) -> np.ndarray:
        """Compute this baseline's kind of mean for each row or window, or NaN if it has no earlier response."""
        return compute_means(None)[0]

    def _fit_rows(self, rows: pd.DataFrame, y: np.ndarray) -> None:
        if self.is_classifier:
            self._fit_score_threshold(rows, y)

    def _fit_score_threshold(self, rows: pd.DataFrame, y: np.ndarray) -> None:
        participant_codes = pd.factorize(rows["participant"])[0]
        self.score_threshold_ = select_best_threshold(y, self._compute_scores(rows), participant_codes)

    def _classify_rows(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        scores = self._compute_scores(rows)
        return scores, scores > self.score_threshold_

    def _compute_scores(self, rows: pd.DataFrame) -> np.ndarray:
        return self._scale_levels(self._predict_row_levels(rows), rows)

    def _predict_row_levels(self, rows: pd.DataFrame) -> np.ndarray:
        return np.nan_to_num(self._select_means(partial(get_weighted_means, rows)), nan=self.training_mean_)

    def _predict_window_levels(self, windows: Windows) -> np.ndarray:
        return np.nan_to_num(self._select_means(partial(_compute_daily_means, windows)), nan=self.training_mean_)

    def _scale_levels(self, levels: np.ndarray, rows: pd.DataFrame) -> np.ndarray:
        """Map `levels` to scores from 0 to 1, with 0.5 at each row's threshold."""
        # New data has no threshold of the participant's own before their first response.
        scores: np.ndarray = 0.5 + np.nan_to_num(levels - rows["threshold"].to_numpy()) / (self.top_level_ - 1) / 2
        # Rounded, so that equal means tie whatever order they were summed in.
        return scores.round(_SCORE_DECIMALS)

    def _make_design_matrix(self, windows: Windows) -> np.ndarray:
        """Make a column of ones, and one of the deviations from the training mean in quarters of the scale's range."""
        deviations = (self._predict_window_levels(windows) - self.training_mean_) / ((windows.top_level - 1) / 4)
        return np.column_stack([np.ones(len(deviations)), deviations])


class EwmaBaseline(ExpandingMeanBaseline):
    """The exponentially weighted moving average (EWMA) of the participant's earlier responses or days (`fading_mean`).

    Attributes
    ----------
    half_life_ : float
        In responses for detection, and in days for forecasting. It has the lowest squared error in training. For
        binary detection, that is the Brier score after linear calibration.
    """

    half_life_: float = fitted_field()

    def fit_windows(self, windows: Windows) -> Self:
        def compute_loss(half_life: float) -> float:
            errors = _compute_daily_means(windows, half_life)[0][:, None] - windows.future
            return float(np.nansum(errors[windows.future != MISSING_LEVEL] ** 2))

        self.half_life_ = min(_CANDIDATE_HALF_LIVES_DAYS, key=compute_loss)
        return super().fit_windows(windows)

    def _describe_rule(self) -> list[Template]:
        mean, *classification = super()._describe_rule()
        return [mean, t"The half-life minimised the squared error in the training set.", *classification]

    def _describe_mean(self) -> Template:
        return t"{self._describe_average(self.half_life_)}, or the training mean if there were none"

    def _select_means(self, compute_means: _MeanFunction) -> np.ndarray:
        return compute_means(self.half_life_)[0]

    def _fit_rows(self, rows: pd.DataFrame, y: np.ndarray) -> None:
        def compute_loss(column: str) -> float:
            means = rows[column].to_numpy()
            if not self.is_classifier:
                return float(np.nansum((means - y) ** 2))
            # The Brier score after linear calibration falls as the correlation of the scores with `y` rises.
            scores = self._scale_levels(np.nan_to_num(means, nan=self.training_mean_), rows)
            return -float(scores @ (y - self.prevalence_) / (scores.std() or 1))

        self.half_life_ = EWMA_HALF_LIVES[min(EWMA_HALF_LIVES, key=compute_loss)]
        super()._fit_rows(rows, y)


class MeanShrinkage(Factor):
    """An expanding mean or EWMA of earlier responses, shrunk toward the training mean.

    If participants differ only in their means, the shrunk expanding mean is the best linear unbiased predictor of the
    next response.

    Attributes
    ----------
    half_life_ : float or None
        The half-life of the EWMA, or None for the expanding mean.
    prior_mean_, prior_weight_ : float
        The training mean, and the number of responses that it counts as.
    """

    half_life_: float | None = fitted_field()
    prior_mean_: float = fitted_field()
    prior_weight_: float = fitted_field()

    def fit(self, compute_means: _MeanFunction, half_lives: Iterable[float], targets: np.ndarray) -> Self:
        """Select the half-life and the prior weight with the lowest squared error.

        `targets` has shape (rows, horizon), with NaN where unknown.
        """
        self.prior_mean_ = float(np.nanmean(targets))
        sample = slice(None, None, len(targets) // _MAX_SHRINKAGE_ROWS + 1)
        deviations = targets[sample] - self.prior_mean_
        target_counts, target_sums = np.isfinite(deviations).sum(axis=1), np.nansum(deviations, axis=1)
        candidates, losses = [None, *half_lives], []
        for half_life in candidates:
            means, weights = (values[sample] for values in compute_means(half_life))
            predicted = self._shrink_deviations(means, weights, _PRIOR_WEIGHTS[:, None])
            # The squared error, less a term that is equal for all candidates.
            losses.append(predicted**2 @ target_counts - 2 * predicted @ target_sums)
        candidate_index, weight_index = divmod(int(np.argmin(losses)), len(_PRIOR_WEIGHTS))
        self.half_life_, self.prior_weight_ = candidates[candidate_index], float(_PRIOR_WEIGHTS[weight_index])
        return self

    def predict(self, compute_means: _MeanFunction) -> np.ndarray:
        """Predict the shrunk mean of each row that `compute_means` covers."""
        return self.prior_mean_ + self._shrink_deviations(*compute_means(self.half_life_), self.prior_weight_)

    def _shrink_deviations(
        self, means: np.ndarray, weights: np.ndarray, prior_weight: float | np.ndarray
    ) -> np.ndarray:
        """Shrink each mean's deviation from the prior mean by weight / (weight + `prior_weight`)."""
        return np.nan_to_num(means - self.prior_mean_) * weights / (weights + prior_weight)


class ShrunkMeanBaseline(ExpandingMeanBaseline):
    """The `MeanShrinkage` of the participant's earlier responses or days (`shrunk_mean`)."""

    shrinkage_: MeanShrinkage = fitted_field()

    def fit_windows(self, windows: Windows) -> Self:
        compute_means = partial(_compute_daily_means, windows)
        self.shrinkage_ = MeanShrinkage().fit(compute_means, _CANDIDATE_HALF_LIVES_DAYS, windows.known_future())
        return super().fit_windows(windows)

    def _describe_rule(self) -> list[Template]:
        mean, *classification = super()._describe_rule()
        selection = t"The type of mean and the amount of shrinkage minimised the squared error in the training set."
        return [mean, selection, *classification]

    def _describe_mean(self) -> Template:
        weight, unit = self.shrinkage_.prior_weight_, "response" if self._is_detector else "day"
        if weight == _PRIOR_WEIGHTS[-1]:
            return t"the participant's mean, shrunk almost entirely to the training mean"
        average = self._describe_average(self.shrinkage_.half_life_)
        return t"{average}, shrunk toward the training mean with the weight of {weight:{unit}}"

    def _select_means(self, compute_means: _MeanFunction) -> np.ndarray:
        return self.shrinkage_.predict(compute_means)

    def _fit_rows(self, rows: pd.DataFrame, y: np.ndarray) -> None:
        self.shrinkage_ = fit_response_shrinkage(rows)
        super()._fit_rows(rows, y)


class ElapsedTimeBaseline(ResponseBaseline):
    """The mean training target at the same elapsed time since the participant's first span (`timetable`).

    The participants of a laboratory study do its tasks in much the same order, so the time alone predicts the label.

    Attributes
    ----------
    bin_edges_ : ndarray of shape (bins - 1,)
        The inner edges of up to 100 quantile bins of elapsed time.
    bin_means_ : ndarray of shape (bins,)
        The mean training target in each bin.
    """

    reads_answers: ClassVar[bool] = False
    _has_calibrated_scores: ClassVar[bool] = True

    bin_edges_: np.ndarray = fitted_field()
    bin_means_: np.ndarray = fitted_field()

    def is_applicable(self, rows: pd.DataFrame) -> bool:
        return SPAN_COLUMN in rows

    def _describe_rule(self) -> list[Template]:
        return [
            t"the mean training outcome at the same time since the start of the participant's first labelled period, "
            t"in {len(self.bin_means_):quantile bin}"
        ]

    def _fit_rows(self, rows: pd.DataFrame, y: np.ndarray) -> None:
        elapsed = rows[ELAPSED_COLUMN].to_numpy()
        bin_starts = np.unique(np.quantile(elapsed, np.arange(_TIME_BIN_COUNT) / _TIME_BIN_COUNT, method="lower"))
        self.bin_edges_ = bin_starts[1:]
        bin_indices = np.digitize(elapsed, self.bin_edges_)
        self.bin_means_ = np.bincount(bin_indices, y) / np.bincount(bin_indices)

    def _classify_rows(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        scores = self._predict_row_levels(rows)
        return scores, scores > 0.5

    def _predict_row_levels(self, rows: pd.DataFrame) -> np.ndarray:
        return self.bin_means_[np.digitize(rows[ELAPSED_COLUMN], self.bin_edges_)]


class ParticipantModeBaseline(Factor):
    """A forecaster of the class frequencies in the participant's history, which favour their mode (`own_mode`).

    A history without an observed day gets the majority class of the training days.
    """

    majority_class_: int = fitted_field()

    def fit_windows(self, windows: Windows) -> Self:
        self.majority_class_ = _find_majority_class(windows)
        return self

    def probabilities(self, windows: Windows, horizon: int) -> np.ndarray:
        class_counts = _count_classes(windows, windows.history)
        class_counts[~class_counts.any(axis=1), self.majority_class_] = 1
        return repeat_over_horizon(class_counts / class_counts.sum(axis=1, keepdims=True), horizon)

    def describe_fit(self) -> list[Statement]:
        return _build_baseline_statements(
            t"the class frequencies in the history window, or the majority class of the training set if no day in it "
            t"was observed"
        )


def fit_response_shrinkage(rows: pd.DataFrame) -> MeanShrinkage:
    """Fit a `MeanShrinkage` that predicts `level`, less the window excess, from the lag statistics of `rows`."""
    targets = rows[["level"]].to_numpy() - compute_window_excess(rows)
    return MeanShrinkage().fit(partial(get_weighted_means, rows), EWMA_HALF_LIVES.values(), targets)


def get_response_levels(rows: pd.DataFrame) -> np.ndarray:
    """Return one response of each labelled row: its target, or the response that opens its episode window."""
    return rows[OPENING_LEVEL if OPENING_LEVEL in rows else "level"].to_numpy()


def compute_window_excess(rows: pd.DataFrame) -> float:
    """Compute the mean amount by which the target exceeds a single response. It is 0 without episode windows."""
    return float(np.mean(rows["level"].to_numpy() - get_response_levels(rows)))


def find_last_observed_levels(history: np.ndarray) -> np.ndarray:
    """Find the last observed level in each row of `history`, or `MISSING_LEVEL` if every day is missing."""
    latest_first = history[:, ::-1]
    return latest_first[np.arange(len(history)), (latest_first != MISSING_LEVEL).argmax(axis=1)]


def _build_baseline_statements(prediction: Template, *sentences: Template) -> list[Statement]:
    """State that the model was the baseline that the noun phrase `prediction` names, followed by `sentences`."""
    texts = [t"The model was a naive baseline: {prediction}.", *sentences]
    return [Statement(Topic.MODEL, text, "model") for text in texts]


def _compute_daily_means(windows: Windows, half_life: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Compute each window's EWMA, or expanding mean if `half_life` is None, and its total weight."""
    if half_life is None:
        return windows.mean_so_far(), windows.count_known_days()
    weights = compute_ewma_weights(windows.history != MISSING_LEVEL, half_life)
    return compute_weighted_mean(windows.history, weights), weights.sum(axis=1)


def _count_classes(windows: Windows, levels: np.ndarray) -> np.ndarray:
    """Count the days of each class in `levels`, the history or the future. The shape is (windows, classes)."""
    return (windows.classes_of(levels)[..., None] == np.arange(windows.classes)).sum(axis=1)


def _fit_daily_constant(baseline: ConstantBaseline | PersistenceBaseline, windows: Windows) -> None:
    """Set the constant forecast of `baseline`: the majority class of a classifier, or else the training mean."""
    if baseline.is_classifier:
        baseline.majority_class_ = _find_majority_class(windows)
    else:
        baseline.training_mean_ = compute_target_mean(windows)


def _find_majority_class(windows: Windows) -> int:
    """Find the most frequent class of the observed days. A day in several overlapping windows counts once."""
    classes = windows.classes_of(np.column_stack([windows.history, windows.future]))
    is_observed, days = classes != UNKNOWN_CLASS, windows.origin[:, None] + np.arange(classes.shape[1])
    participant_days = pd.factorize(windows.participant)[0][:, None] * (days.max() + 1) + days
    unique_indices = np.unique(participant_days[is_observed], return_index=True)[1]
    return int(np.bincount(classes[is_observed][unique_indices], minlength=1).argmax())


def _fit_multinomial(design: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """Fit a multinomial regression to `class_counts` of shape (rows, classes). Return weights of shape (2, classes)."""
    class_count = class_counts.shape[1]
    # A pseudo-count of each class at the training mean keeps a class that is absent from training in the model.
    design, class_counts = np.vstack([design, [1, 0]]), np.vstack([class_counts, np.ones(class_count)])
    row_indices, labels = np.nonzero(class_counts)
    model = LogisticRegression(solver="newton-cholesky").fit(
        design[row_indices, 1:], labels, class_counts[row_indices, labels]
    )
    weights = np.vstack([model.intercept_, model.coef_[:, 0]])
    return np.pad(weights, ((0, 0), (class_count - weights.shape[1], 0)))
