"""`target=level`: regression of the response, with a prediction interval, in the units of the response scale."""

import copy
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stresspipe.data.scale import Scale, describe_units
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import NotApplicable, UserError
from stresspipe.evaluation.metrics import EXPANDING_MEAN_COLUMN
from stresspipe.factor import Factor, fitted_field, get_factor_params
from stresspipe.models.adjusted_baseline import AdjustedMeanBaseline
from stresspipe.models.baselines import (
    ConstantBaseline,
    ElapsedTimeBaseline,
    EwmaBaseline,
    ExpandingMeanBaseline,
    LastResponseBaseline,
    PersistenceBaseline,
    ResponseBaseline,
    ShrunkMeanBaseline,
    compute_window_excess,
    find_last_observed_levels,
)
from stresspipe.models.calibration import Calibration, DecisionRule
from stresspipe.models.conformal import ConformalInterval
from stresspipe.models.distribution import INTERVAL_COVERAGE, Distribution
from stresspipe.models.protocols import DistributionForecaster, LevelForecaster
from stresspipe.models.training import SCORE_COLUMN, InnerCrossValidation
from stresspipe.steps.features import autoregressive
from stresspipe.steps.features.forecast_windows import MISSING_LEVEL, Windows, repeat_over_horizon
from stresspipe.steps.preprocessing import DailyLevels, Preprocessing
from stresspipe.steps.resampling import NoResampling
from stresspipe.tasks.targets.base import MODEL, DetectionTarget, ForecastTarget, Outputs, Target
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.protocols import Forecaster, Sampler, get_signature_parameters, is_regressor_like

# Each column of the predictive CDF is named by this prefix and a value in the units of the response scale.
CDF_COLUMN_PREFIX = "below_"
# On a scale with more levels, the CDF is evaluated at each tenth of the range.
_MAX_CDF_LEVELS = 11
# A response must be unchanged by the round trip to another scale.
_ROUND_TRIP_DECIMALS = 6


class _LevelTarget(Target):
    """Base class of the regression targets.

    Attributes
    ----------
    scale_ : Scale
        The prepared response scale.
    interval_ : ConformalInterval
        Not set for a forecaster that predicts its own distribution.
    """

    is_classification: ClassVar[bool] = False

    scale_: Scale = fitted_field()
    interval_: ConformalInterval = fitted_field()
    # False only in a saved model of format 3.
    covers_constant_responses_: bool = field(default=True, init=False)

    @classmethod
    def prepare_study(cls, study: Study) -> Study:
        """Make the levels linear in the response values, so that means are correct on a scale like 0, 1, 2, 5, 10."""
        linear_scale, units = cls.prepare_scale(study.scale), study.scale.level_values
        if linear_scale is study.scale:
            return study
        responses = study.scale.convert_to_units(study.reports["level"].to_numpy())
        fractions = (responses - units[0]) / (units[-1] - units[0])
        return study.copy_with(scale=linear_scale, reports=study.reports.assign(level=1 + fractions * (len(units) - 1)))

    @classmethod
    def prepare_scale(cls, scale: Scale) -> Scale:
        """Return `scale` if it is evenly spaced, and otherwise an evenly spaced scale of the same range and length."""
        units = scale.level_values
        if np.allclose(np.diff(units, 2), 0):
            return scale
        return Scale(codes=[f"{code:.12g}" for code in np.linspace(units[0], units[-1], len(units))])

    @classmethod
    def convert_to_study_units(cls, predictions: pd.DataFrame, common_scale: Scale, study_scale: Scale) -> pd.DataFrame:
        """Convert `predictions` to `study_scale`, and drop the CDF columns, which are tied to `common_scale`."""
        if common_scale.codes == study_scale.codes:
            return predictions
        first_value, last_value = common_scale.level_values[[0, -1]]
        responses = predictions.filter(["y_true", "y_pred", "y_low", "y_high", EXPANDING_MEAN_COLUMN])
        levels = 1 + (responses - first_value) * (study_scale.top_level - 1) / (last_value - first_value)
        table = predictions.assign(
            **{
                name: study_scale.convert_to_units(values).round(_ROUND_TRIP_DECIMALS)
                for name, values in levels.items()
            }
        )
        bounds = table[["y_low", "y_high"]]
        table = table.assign(y_low=bounds.min(axis=1), y_high=bounds.max(axis=1))
        return table.drop(columns=[name for name in table if name.startswith(CDF_COLUMN_PREFIX)])

    @classmethod
    def compute_extra_metrics(cls, predictions: pd.DataFrame, baselines: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
        """Compute the coverage and mean width of the prediction intervals, and the mean error."""
        is_covered = predictions["y_true"].between(predictions["y_low"], predictions["y_high"])
        widths = predictions["y_high"] - predictions["y_low"]
        return {
            "interval_nominal": INTERVAL_COVERAGE,
            "interval_coverage": is_covered.mean(),
            "interval_width": widths.mean(),
            "bias": (predictions["y_pred"] - predictions["y_true"]).mean(),
        }

    def describe_mapped_target(self, response_spec: ResponseSpec, model_scale: Scale) -> str:
        target = copy.copy(self)
        target.scale_ = self.prepare_scale(response_spec.scale)
        return target.describe_target(response_spec)

    def build_distribution_outputs(self, distribution: Distribution) -> Outputs:
        """Return the mean, the interval, and the CDF between adjacent levels or at each tenth of a long scale."""
        top_level = self.scale_.top_level
        levels = (
            np.arange(1, top_level)
            if top_level <= _MAX_CDF_LEVELS
            else np.round(1 + (top_level - 1) * np.arange(10) / 10)
        )
        cutpoints, cdf = self._convert_to_units(levels + 0.5), distribution.evaluate_cdf(levels + 0.5)
        if self.scale_.level_values[0] > self.scale_.level_values[-1]:
            cutpoints, cdf = cutpoints[::-1], 1 - cdf[:, ::-1]
        cdf_columns = {
            f"{CDF_COLUMN_PREFIX}{cutpoint:g}": column for cutpoint, column in zip(cutpoints, cdf.T, strict=True)
        }
        return self._build_interval_outputs(distribution.mean, distribution.compute_interval()) | cdf_columns

    def describe_fit(self) -> list[Statement]:
        clipping = Statement(Topic.MODEL, t"Predictions were limited to the range of the scale.", "model output")
        return [clipping, *(self.interval_.describe_fit() if hasattr(self, "interval_") else [])]

    def _describe_extension(self, value: str, history: str) -> list[Statement]:
        """Describe `_extend_to_constant_responses`, for the last `value` of the `history`."""
        text = (
            t"An interval was extended to include the participant's last {value} if that value made up at least "
            t"{INTERVAL_COVERAGE:.0%} of {history}."
        )
        return [Statement(Topic.MODEL, text, "model output")] if self.covers_constant_responses_ else []

    def _extend_to_constant_responses(
        self, outputs: Outputs, last_levels: np.ndarray, fractions: np.ndarray
    ) -> Outputs:
        """Extend each interval to the participant's last response, if its frequency reaches `INTERVAL_COVERAGE`.

        Intervals are fitted on other participants, and can exclude the only response that a participant ever gives.
        """
        if not self.covers_constant_responses_:
            return outputs
        constant_values = np.where(fractions.ravel() >= INTERVAL_COVERAGE, self._convert_to_units(last_levels), np.nan)
        low, high = np.fmin(outputs["y_low"], constant_values), np.fmax(outputs["y_high"], constant_values)
        is_scored = np.isfinite(outputs["y_pred"])
        return outputs | {"y_low": np.where(is_scored, low, np.nan), "y_high": np.where(is_scored, high, np.nan)}

    def _fit_interval(self, inner_cv: InnerCrossValidation) -> None:
        self.interval_ = ConformalInterval(top_level=self.scale_.top_level).fit(inner_cv)

    def _build_conformal_outputs(self, levels: np.ndarray) -> Outputs:
        """Build the output columns of the predicted `levels`, of shape (row_count, horizon), with `interval_`."""
        return self._build_interval_outputs(levels, self.interval_.compute_bounds(levels))

    def _build_interval_outputs(self, levels: np.ndarray, level_bounds: tuple[np.ndarray, np.ndarray]) -> Outputs:
        """Convert `levels` and `level_bounds` to output columns. A descending scale swaps the bounds."""
        bounds = [self._convert_to_units(bound) for bound in level_bounds]
        return {"y_pred": self._convert_to_units(levels), "y_low": np.minimum(*bounds), "y_high": np.maximum(*bounds)}

    def _convert_to_units(self, levels: np.ndarray) -> np.ndarray:
        """Flatten `levels`, and convert them to the units of the response scale."""
        return self.scale_.convert_to_units(levels.ravel())

    def _describe_units_and_interval(self) -> str:
        return f"{describe_units(self.scale_)}, with an {INTERVAL_COVERAGE:.0%} prediction interval"


class LevelDetectionTarget(_LevelTarget, DetectionTarget):
    """The value of each response, or the highest in each episode window.

    Attributes
    ----------
    window_excess_ : float
        The mean amount by which an episode's maximum exceeds a response in training, or 0. The reference of the skill
        score adds it to the expanding mean, which would otherwise be so biased that a constant had skill.
    """

    imputation_metric: ClassVar[str] = "rmse"
    _label_noun: ClassVar[str] = "response value"

    window_excess_: float = field(default=0.0, init=False)

    @classmethod
    def resolve_model(cls, model: object) -> object:
        regressor = _make_regressor_variant(model)
        if is_regressor_like(regressor) or (isinstance(regressor, ResponseBaseline) and not regressor.is_classifier):
            return regressor
        if isinstance(model, Forecaster):
            raise UserError(f"The model {type(model).__name__} is a forecaster. Add task=forecast.")
        raise _create_classifier_only_error(model)

    @classmethod
    def check_resampling(cls, resampling: Sampler) -> None:
        if not isinstance(resampling, NoResampling):
            raise NotApplicable("resampling has no effect on target=level, which has no classes to balance.")

    def define(self, response_spec: ResponseSpec, preprocessing: Preprocessing, training: pd.DataFrame) -> Self:
        self.scale_, self.window_excess_ = response_spec.scale, compute_window_excess(training)
        return super().define(response_spec, preprocessing, training)

    def describe_target(self, response_spec: ResponseSpec) -> str:
        outcome = response_spec.construct or "the outcome"
        if self.episode_hours_:
            extreme = "highest" if self.scale_.level_values[0] < self.scale_.level_values[-1] else "lowest"
            outcome = f"the {extreme} response{response_spec.construct_suffix} in a window of {self.episode_hours_:g} h"
        return f"The target is {outcome}, {self._describe_units_and_interval()}."

    def make_baselines(self) -> dict[str, ResponseBaseline]:
        return {
            "training_mean": ConstantBaseline(is_classifier=False),
            "last_answer": LastResponseBaseline(is_classifier=False),
            "person_mean": ExpandingMeanBaseline(is_classifier=False),
            "fading_mean": EwmaBaseline(is_classifier=False),
            "shrunk_mean": ShrunkMeanBaseline(is_classifier=False),
            "adjusted_mean": AdjustedMeanBaseline(is_classifier=False),
            "timetable": ElapsedTimeBaseline(is_classifier=False),
        }

    def fit_uncertainty(self, inner_cv: InnerCrossValidation, calibration: Calibration) -> None:
        self._fit_interval(inner_cv.add_horizon_axis())

    def get_ground_truth(self, rows: pd.DataFrame) -> Outputs:
        expanding_means = rows[autoregressive.EXPANDING_MEAN].to_numpy() + self.window_excess_
        return {
            "y_true": self._convert_to_units(rows["y"].to_numpy()),
            EXPANDING_MEAN_COLUMN: self._convert_to_units(expanding_means),
        }

    def build_outputs(self, raw_predictions: np.ndarray) -> Outputs:
        return self._build_conformal_outputs(raw_predictions[:, [SCORE_COLUMN]])

    def adjust_outputs(self, outputs: Outputs, rows: pd.DataFrame) -> Outputs:
        last_levels, fractions = (
            rows[[autoregressive.PREVIOUS_LEVEL, autoregressive.PREVIOUS_LEVEL_FRACTION]].to_numpy().T
        )
        return self._extend_to_constant_responses(outputs, last_levels, fractions)

    def describe_adjustment(self) -> list[Statement]:
        return self._describe_extension("response", "their earlier responses")

    def convert_scores(self, scores: np.ndarray) -> np.ndarray:
        return self._convert_to_units(scores)

    def predict_baseline(self, baseline: ResponseBaseline, rows: pd.DataFrame) -> Outputs:
        return {"y_pred": self._convert_to_units(baseline.predict_responses(rows)[:, SCORE_COLUMN])}

    def decode_centred_responses(self, centred: np.ndarray, response_spec: ResponseSpec) -> np.ndarray:
        return self._convert_to_units(self.scale_.denormalize_levels(centred))

    def _encode_responses(self, rows: pd.DataFrame) -> pd.Series:
        return rows["level"]


class LevelForecastTarget(_LevelTarget, ForecastTarget):
    """The value of each future day's aggregated response."""

    @classmethod
    def resolve_model(cls, model: object) -> object:
        if not isinstance(model, Forecaster):
            raise UserError(f"The model {type(model).__name__} cannot forecast. It is for task=detect.")
        if not isinstance(regressor := _make_regressor_variant(model), LevelForecaster):
            raise _create_classifier_only_error(model)
        return regressor

    def define(self, study: Study, daily_levels: DailyLevels) -> Self:
        self.scale_ = study.scale
        return super().define(study, daily_levels)

    def describe_target(self, response_spec: ResponseSpec) -> str:
        statistic = self.daily_value_.replace("max", "highest")
        return (
            f"The target is each day's {statistic} response{response_spec.construct_suffix}, "
            f"{self._describe_units_and_interval()}."
        )

    def describe_fit(self) -> list[Statement]:
        return [*super().describe_fit(), *self._describe_extension("daily value", "the days in the history window")]

    def make_baselines(self) -> dict[str, Forecaster]:
        return {
            "training_mean": ConstantBaseline(is_classifier=False),
            "persistence": PersistenceBaseline(is_classifier=False),
            "person_mean": ExpandingMeanBaseline(is_classifier=False),
            "fading_mean": EwmaBaseline(is_classifier=False),
            "shrunk_mean": ShrunkMeanBaseline(is_classifier=False),
        }

    def fit_uncertainty(
        self,
        forecasters: Mapping[str, Forecaster],
        training: Windows,
        decision_rule: DecisionRule,
        inner_cv: InnerCrossValidation,
    ) -> None:
        if not isinstance(forecasters[MODEL], DistributionForecaster):
            self._fit_interval(inner_cv)

    def get_ground_truth(self, windows: Windows) -> Outputs:
        expanding_means = repeat_over_horizon(windows.mean_so_far(), windows.future.shape[1])
        return {
            "y_true": self._convert_to_units(windows.known_future()),
            EXPANDING_MEAN_COLUMN: self._convert_to_units(expanding_means),
        }

    def predict_outputs(self, name: str, forecaster: Forecaster, windows: Windows, horizon: int) -> Outputs:
        assert isinstance(forecaster, LevelForecaster)
        if name != MODEL:
            return {"y_pred": self._convert_to_units(forecaster.levels(windows, horizon))}
        if isinstance(forecaster, DistributionForecaster):
            outputs = self.build_distribution_outputs(forecaster.forecast_distribution(windows, horizon))
        else:
            outputs = self._build_conformal_outputs(forecaster.levels(windows, horizon))
        last_levels, is_observed = find_last_observed_levels(windows.history), windows.history != MISSING_LEVEL
        equal_counts = (is_observed & (windows.history == last_levels[:, None])).sum(axis=1)
        fractions = equal_counts / np.maximum(is_observed.sum(axis=1), 1)
        return self._extend_to_constant_responses(
            outputs, repeat_over_horizon(last_levels, horizon), repeat_over_horizon(fractions, horizon)
        )


def _make_regressor_variant(model: object) -> object:
    """Build the regressor variant of `model` from the parameters that both take. Return `model` if it has none.

    A classifier names its variant in `regressor_class`. That is not inherited, as a subclass's changes would be lost.
    """
    if isinstance(model, ResponseBaseline) and model.is_classifier and model.supports_regression:
        return replace(model, is_classifier=False)
    if not (isinstance(model, Factor) and (regressor_class := vars(type(model)).get("regressor_class"))):
        return model
    parameters = get_signature_parameters(regressor_class)
    return regressor_class(**{name: value for name, value in get_factor_params(model).items() if name in parameters})


def _create_classifier_only_error(model: object) -> NotApplicable:
    return NotApplicable(
        f"The model {type(model).__name__} is a classifier, and cannot predict target=level. "
        "Use target=high, or a regressor."
    )
