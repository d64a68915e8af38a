"""The base classes of the prediction targets of detection and forecasting."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stresspipe.data.scale import Scale
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import NotApplicable
from stresspipe.factor import Factor, fitted_field
from stresspipe.models.baselines import ResponseBaseline
from stresspipe.models.calibration import Calibration, DecisionRule
from stresspipe.models.training import InnerCrossValidation
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.forecast_windows import Windows
from stresspipe.steps.features.label_features import add_window_features
from stresspipe.steps.features.label_statistics import MAX_EARLIER_DAYS
from stresspipe.steps.features.table import FeatureTable
from stresspipe.steps.preprocessing import DailyLevels, Preprocessing
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.protocols import Forecaster, Sampler

# Columns of predictions.parquet, by name.
Outputs = dict[str, Any]
# The key of the evaluated model among a run's forecasters. All other keys name baselines.
MODEL = "model"


class Target(Factor, ABC):
    """Base class of prediction targets, which encode responses for a model and decode its predictions.

    Attributes
    ----------
    is_classification : bool
        Whether the target is a class rather than a level. Set by each subclass.
    predicts_probability : bool
        Whether the score is the probability of high (`y_prob`), which AUC and alerts require. Any other score is in
        the units of the response scale.
    """

    is_classification: ClassVar[bool]
    predicts_probability: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def resolve_model(cls, model: object) -> object:
        """Return `model`, or its variant for this target. Raise UserError if neither can predict the target."""

    @classmethod
    def prepare_study(cls, study: Study) -> Study:
        """Return `study` with its responses on the scale that this target requires."""
        return study

    @classmethod
    def prepare_scale(cls, scale: Scale) -> Scale:
        """Return the scale that `prepare_study` gives to a study with `scale`."""
        return scale

    @classmethod
    def convert_to_study_units(cls, predictions: pd.DataFrame, common_scale: Scale, study_scale: Scale) -> pd.DataFrame:
        """Convert a study's `predictions` from `common_scale` back to `study_scale`. Both scales are prepared."""
        return predictions

    @classmethod
    @abstractmethod
    def compute_extra_metrics(cls, predictions: pd.DataFrame, baselines: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
        """Compute the metrics that the `Scoring` does not cover, from the predictions of all folds."""

    @abstractmethod
    def describe_target(self, response_spec: ResponseSpec) -> str:
        """Describe the target in one sentence, in the response values of the study."""

    @abstractmethod
    def describe_mapped_target(self, response_spec: ResponseSpec, model_scale: Scale) -> str:
        """Describe the target as `describe_target` does, for a study that was mapped onto `model_scale`."""

    @abstractmethod
    def describe_fit(self) -> list[Statement]:
        """Describe how the model's output became the predictions: the calibration, decision rule or interval."""

    def format_class_labels(self, response_spec: ResponseSpec) -> list[str]:
        """Format a forecast's classes in ascending order, as in "high (4 or 5)". Other targets give an empty list."""
        return []


class DetectionTarget(Target):
    """Base class of detection targets, which have one value per EMA response.

    Attributes
    ----------
    imputation_metric : str
        The metric by which a backtest scores the responses that it imputes. Set by each subclass.
    threshold_ : float or None
        The level above which a response is high. None means each participant's own threshold.
    episode_hours_ : float or None
        The length of the window whose highest response is the target, or None if the target is one response.
    """

    imputation_metric: ClassVar[str]
    # What one distinct value of `y` is called in messages.
    _label_noun: ClassVar[str]

    threshold_: float | None = fitted_field()
    episode_hours_: float | None = field(default=None, init=False)

    @classmethod
    def check_resampling(cls, resampling: Sampler) -> None:
        """Raise NotApplicable if `resampling` has no effect on this target."""

    @classmethod
    def check_steps(cls, preprocessing: Preprocessing, features: Features) -> None:
        """Raise NotApplicable if a parameter of `preprocessing` or `features` has no meaning for this target."""

    @classmethod
    def build_series(cls, study: Study, preprocessing: Preprocessing) -> Study:
        """Return `study` with the series that this target predicts in `reports`. A second call changes nothing."""
        return study

    def define(self, response_spec: ResponseSpec, preprocessing: Preprocessing, training: pd.DataFrame) -> Self:
        """Fit the label threshold on the `training` rows."""
        self.threshold_ = preprocessing.fit_threshold(training, response_spec.scale)
        self.episode_hours_ = preprocessing.episode_hours
        return self

    def add_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the columns `threshold` and `y`, the encoded target, to `rows`."""
        rows = rows.assign(threshold=rows["person_mean"] if self.threshold_ is None else self.threshold_)
        return rows.assign(y=self._encode_responses(rows))

    def add_label_features(self, table: FeatureTable, rows: pd.DataFrame) -> FeatureTable:
        """Add the features of earlier responses that the definition of the label calls for, given labelled `rows`."""
        return add_window_features(table, rows) if self.episode_hours_ else table

    def describe_label_features(self) -> list[Statement]:
        """Describe what `add_label_features` adds."""
        text = (
            t"Further predictors were the participant's responses per day, and their mean number of responses in "
            t"windows at the same time on up to {MAX_EARLIER_DAYS:earlier day}."
        )
        return [Statement(Topic.FEATURES, text, "predictors")] if self.episode_hours_ else []

    def compute_training_levels(self, rows: pd.DataFrame) -> np.ndarray:
        """Compute the `levels` that a model's `fit` may request for the labelled `rows`."""
        return rows["level"].to_numpy()

    def check_training_labels(self, y: np.ndarray) -> None:
        """Raise NotApplicable if the encoded training target `y` has fewer than two distinct values."""
        if not np.ptp(y):
            raise NotApplicable(f"the training rows contain only one {self._label_noun}")

    @abstractmethod
    def make_baselines(self) -> dict[str, ResponseBaseline]:
        """Make the unfitted baselines of this target, by name."""

    @abstractmethod
    def fit_uncertainty(self, inner_cv: InnerCrossValidation, calibration: Calibration) -> None:
        """Fit the probability calibration or the prediction interval on the out-of-fold predictions of `inner_cv`."""

    @abstractmethod
    def get_ground_truth(self, rows: pd.DataFrame) -> Outputs:
        """Return `y_true` of the labelled `rows`, with any other column that the metrics need."""

    @abstractmethod
    def build_outputs(self, raw_predictions: np.ndarray) -> Outputs:
        """Convert a model's `raw_predictions`, with a score column and a label column, to output columns."""

    def adjust_outputs(self, outputs: Outputs, rows: pd.DataFrame) -> Outputs:
        """Adjust the model's `outputs` by the lag statistics in `rows`."""
        return outputs

    def describe_adjustment(self) -> list[Statement]:
        """Describe what `adjust_outputs` does."""
        return []

    @abstractmethod
    def convert_scores(self, scores: np.ndarray) -> np.ndarray:
        """Convert a model's raw `scores` to calibrated probabilities, or to the units of the response scale."""

    @abstractmethod
    def predict_baseline(self, baseline: ResponseBaseline, rows: pd.DataFrame) -> Outputs:
        """Predict `rows` with a fitted `baseline`, and return its output columns."""

    def count_classes(self, rows: pd.DataFrame) -> dict[str, int]:
        """Count the labelled `rows` of each class. The result is empty for regression."""
        return {}

    def compute_centred_threshold(self, response_spec: ResponseSpec) -> float | None:
        """Compute the label threshold on the centred scale of the Gaussian process, or None for regression."""
        return None

    @abstractmethod
    def decode_centred_responses(self, centred: np.ndarray, response_spec: ResponseSpec) -> np.ndarray:
        """Convert responses on the centred scale of the Gaussian process to values of `y_true`."""

    @abstractmethod
    def _encode_responses(self, rows: pd.DataFrame) -> pd.Series:
        """Compute `y` from the columns `level` and `threshold`."""


class ForecastTarget(Target):
    """Base class of forecast targets. Each output column has the shape (window_count, horizon), flattened by window.

    Attributes
    ----------
    daily_value_ : str
        The statistic that aggregates a day's responses.
    class_of_level_ : ndarray of shape (top_level + 1,)
        The lookup table from level to class.
    """

    daily_value_: str = fitted_field()
    class_of_level_: np.ndarray = fitted_field()

    def define(self, study: Study, daily_levels: DailyLevels) -> Self:
        """Define the target from the scale of `study` and the parameters of `daily_levels`. Nothing is estimated."""
        self.daily_value_, self.class_of_level_ = daily_levels.daily_value, daily_levels.build_class_lookup(study)
        return self

    def encode_levels(self, levels: np.ndarray) -> np.ndarray:
        """Encode a daily series for the forecasters. A missing day stays `MISSING_LEVEL`."""
        return levels

    @abstractmethod
    def make_baselines(self) -> dict[str, Forecaster]:
        """Make the unfitted baselines of this target, by name."""

    @abstractmethod
    def fit_uncertainty(
        self,
        forecasters: Mapping[str, Forecaster],
        training: Windows,
        decision_rule: DecisionRule,
        inner_cv: InnerCrossValidation,
    ) -> None:
        """Fit the decision rules or the prediction interval of the fitted `forecasters`."""

    def fit_decision_rules(
        self, forecasters: Mapping[str, Forecaster], training: Windows, decision_rule: DecisionRule
    ) -> None:
        """Fit a copy of `decision_rule` for each of `forecasters` that has probabilities, if the target has classes."""

    @abstractmethod
    def get_ground_truth(self, windows: Windows) -> Outputs:
        """Return `y_true` for the future of `windows`, with any other column that the metrics need."""

    @abstractmethod
    def predict_outputs(self, name: str, forecaster: Forecaster, windows: Windows, horizon: int) -> Outputs:
        """Forecast `horizon` days from `windows`, and return the output columns. `name` is `MODEL` or a baseline's."""

    def predict_and_score(self, name: str, forecaster: Forecaster, windows: Windows) -> Outputs:
        """Forecast the future of `windows`, and add the per-day scores that the output columns do not determine."""
        # The forecaster receives no targets, so they cannot leak.
        return self.predict_outputs(name, forecaster, windows.until(0), windows.future.shape[1])

    def get_fold_details(self) -> dict[str, Any]:
        """Return the fitted values to record in the table of folds."""
        return {}

    def get_run_details(self) -> dict[str, Any]:
        """Return the entries of metrics.json that define the target."""
        return {}

    def count_classes(self, windows: Windows) -> dict[str, int]:
        """Count the future days of `windows` in each class. The result is empty for regression."""
        return {}
