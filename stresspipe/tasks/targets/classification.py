"""`target=high`: binary classification of each EMA response, or of each future day into two or three classes."""

import copy
from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stresspipe.data.scale import (
    CLASS_NAMES,
    Scale,
    describe_classes,
    describe_threshold,
    format_codes_by_class,
    round_levels,
)
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import NotApplicable, UserError
from stresspipe.evaluation.scoring import BRIER
from stresspipe.factor import fitted_field
from stresspipe.models.adjusted_baseline import AdjustedMeanBaseline
from stresspipe.models.baselines import (
    ConstantBaseline,
    ElapsedTimeBaseline,
    EwmaBaseline,
    ExpandingMeanBaseline,
    LastLabelBaseline,
    LastResponseBaseline,
    ParticipantModeBaseline,
    PersistenceBaseline,
    ResponseBaseline,
    ShrunkMeanBaseline,
)
from stresspipe.models.calibration import Calibration, DecisionRule, compute_calibration_slope
from stresspipe.models.protocols import ClassForecaster, ProbabilisticForecaster, SetForecaster
from stresspipe.models.training import LABEL_COLUMN, SCORE_COLUMN, InnerCrossValidation
from stresspipe.steps.features.forecast_windows import Windows
from stresspipe.steps.features.label_features import ThresholdEncoder
from stresspipe.steps.features.table import FeatureTable
from stresspipe.steps.preprocessing import EXPANDING_MEAN_THRESHOLD, DailyLevels, Preprocessing
from stresspipe.tasks.targets.base import MODEL, DetectionTarget, ForecastTarget, Outputs
from stresspipe.utils.methods import Statement, Topic, describe_component
from stresspipe.utils.protocols import Forecaster, is_classifier_like, is_regressor_like

_RPS = "rps"
_MAX_DECISION_RULE_WINDOWS = 2000


class BinaryDetectionTarget(DetectionTarget):
    """Whether each response is above the label threshold.

    Attributes
    ----------
    calibration_ : calibrator
        The fitted map from the model's scores to probabilities.
    threshold_encoder_ : ThresholdEncoder or None
        Set only if the threshold is the participant's expanding mean.
    """

    is_classification: ClassVar[bool] = True
    predicts_probability: ClassVar[bool] = True
    imputation_metric: ClassVar[str] = "accuracy"
    _label_noun: ClassVar[str] = "class"

    calibration_: Calibration = fitted_field()
    threshold_encoder_: ThresholdEncoder | None = field(default=None, init=False)

    @classmethod
    def resolve_model(cls, model: object) -> object:
        if is_classifier_like(model) or (isinstance(model, ResponseBaseline) and model.is_classifier):
            return model
        if is_regressor_like(model) or isinstance(model, ResponseBaseline):
            hint = "It is a regressor: add target=level."
        else:
            hint = "Add task=forecast." if isinstance(model, Forecaster) else "It needs fit and predict_proba."
        raise UserError(f"The model {type(model).__name__} cannot classify responses for target=high. {hint}")

    @classmethod
    def compute_extra_metrics(cls, predictions: pd.DataFrame, baselines: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
        """Compute the prevalence, the numbers of folds and participants with an AUC, and calibration statistics."""

        def count_groups_with_both_classes(column: str) -> int:
            return int((predictions.groupby(column)["y_true"].nunique() == 2).sum())

        return {
            "high_share": predictions["y_true"].mean(),
            "folds_with_auc": count_groups_with_both_classes("fold"),
            "people_with_auc": count_groups_with_both_classes("participant"),
            "brier_constant": BRIER.compute_score(baselines["majority"]),
            "mean_probability": predictions["y_prob"].mean(),
            "calibration_slope": compute_calibration_slope(
                predictions["y_prob"].to_numpy(), predictions["y_true"].to_numpy()
            ),
        }

    def define(self, response_spec: ResponseSpec, preprocessing: Preprocessing, training: pd.DataFrame) -> Self:
        if preprocessing.threshold == EXPANDING_MEAN_THRESHOLD:
            self.threshold_encoder_ = ThresholdEncoder(scale=response_spec.scale)
        return super().define(response_spec, preprocessing, training)

    def add_label_features(self, table: FeatureTable, rows: pd.DataFrame) -> FeatureTable:
        table = super().add_label_features(table, rows)
        return self.threshold_encoder_.add_features(table, rows) if self.threshold_encoder_ else table

    def describe_label_features(self) -> list[Statement]:
        statements = super().describe_label_features()
        return statements + (self.threshold_encoder_.describe_fit() if self.threshold_encoder_ else [])

    def compute_training_levels(self, rows: pd.DataFrame) -> np.ndarray:
        if self.threshold_encoder_:
            return self.threshold_encoder_.centre_levels(rows)
        return super().compute_training_levels(rows)

    def describe_target(self, response_spec: ResponseSpec) -> str:
        scale = response_spec.scale
        if self.threshold_encoder_:
            side = "above" if scale.level_values[0] < scale.level_values[-1] else "below"
            description = f"high is any value {side} the mean of the participant's earlier responses"
        elif self.threshold_ is None:
            description = "high is any value above the participant's mean"
        elif response_spec.has_integer_levels:
            description = describe_classes(scale, np.arange(1, scale.top_level + 1) > self.threshold_, 2)
        else:
            description = describe_threshold(scale, self.threshold_)
        if self.episode_hours_:
            description += f"; a window of {self.episode_hours_:g} h is high if any response in it is"
        return f"For {response_spec.construct or 'the outcome'}, {description}."

    def describe_mapped_target(self, response_spec: ResponseSpec, model_scale: Scale) -> str:
        target = copy.copy(self)
        if self.threshold_ is not None:
            target.threshold_ = model_scale.map_level(self.threshold_, response_spec.scale)
        return target.describe_target(response_spec)

    def describe_fit(self) -> list[Statement]:
        return describe_component(self.calibration_, Topic.MODEL, "calibration method")

    def make_baselines(self) -> dict[str, ResponseBaseline]:
        return {
            "majority": ConstantBaseline(),
            "last_label": LastLabelBaseline(),
            "last_answer": LastResponseBaseline(),
            "person_mean": ExpandingMeanBaseline(),
            "fading_mean": EwmaBaseline(),
            "shrunk_mean": ShrunkMeanBaseline(),
            "adjusted_mean": AdjustedMeanBaseline(),
            "timetable": ElapsedTimeBaseline(),
        }

    def fit_uncertainty(self, inner_cv: InnerCrossValidation, calibration: Calibration) -> None:
        self.calibration_ = calibration.fit(inner_cv)

    def get_ground_truth(self, rows: pd.DataFrame) -> Outputs:
        return {"y_true": rows["y"].to_numpy()}

    def build_outputs(self, raw_predictions: np.ndarray) -> Outputs:
        return {
            "y_prob": self.convert_scores(raw_predictions[:, SCORE_COLUMN]),
            "y_pred": pd.array(raw_predictions[:, LABEL_COLUMN], "Int64"),
        }

    def convert_scores(self, scores: np.ndarray) -> np.ndarray:
        return self.calibration_.calibrate_scores(scores)

    def predict_baseline(self, baseline: ResponseBaseline, rows: pd.DataFrame) -> Outputs:
        predictions = baseline.predict_calibrated(rows)
        return {"y_prob": predictions[:, SCORE_COLUMN], "y_pred": predictions[:, LABEL_COLUMN]}

    def count_classes(self, rows: pd.DataFrame) -> dict[str, int]:
        return {"low": int((rows["y"] == 0).sum()), "high": int(rows["y"].sum())}

    def compute_centred_threshold(self, response_spec: ResponseSpec) -> float:
        """Compute the centred label threshold. For integer responses, it lies midway between two levels.

        Raises NotApplicable if each participant has their own threshold.
        """
        if self.threshold_encoder_:
            raise NotApplicable(
                f"preprocessing.threshold={EXPANDING_MEAN_THRESHOLD} changes with every response, but a prompt policy "
                "needs a fixed threshold. Set another threshold."
            )
        if self.threshold_ is None:
            raise NotApplicable(
                "preprocessing.threshold=person_mean depends on future responses, which a policy cannot read. "
                "Set another threshold."
            )
        cutpoint = np.floor(self.threshold_) + 0.5 if response_spec.has_integer_levels else np.array(self.threshold_)
        return float(response_spec.scale.normalize_levels(cutpoint))

    def decode_centred_responses(self, centred: np.ndarray, response_spec: ResponseSpec) -> np.ndarray:
        return (centred > self.compute_centred_threshold(response_spec)).astype(float)

    def _encode_responses(self, rows: pd.DataFrame) -> pd.Series:
        return (rows["level"] > rows["threshold"]).astype(np.int64)


class ClassForecastTarget(ForecastTarget):
    """The class of each future day's aggregated response.

    Attributes
    ----------
    exact_threshold_ : float or None
        The level above which an unrounded day is high. None if the responses are whole levels, or if
        `data.daily.class_starts` defines the classes.
    decision_rules_ : dict of str to DecisionRule
        The fitted rule of each forecaster that predicts probabilities.
    """

    is_classification: ClassVar[bool] = True

    exact_threshold_: float | None = fitted_field()
    decision_rules_: dict[str, DecisionRule] = fitted_field()

    @classmethod
    def resolve_model(cls, model: object) -> object:
        if isinstance(model, ResponseBaseline) and not model.is_classifier:
            raise UserError("model.is_classifier=false requires target=level, but got target=high.")
        if isinstance(model, ClassForecaster | ProbabilisticForecaster):
            return model
        hint = "It needs forecast or probabilities." if isinstance(model, Forecaster) else "It is for task=detect."
        raise UserError(f"The model {type(model).__name__} cannot forecast. {hint}")

    @classmethod
    def compute_extra_metrics(cls, predictions: pd.DataFrame, baselines: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
        """Compute the ranked probability score by baseline and by day, and the coverage and size of prediction sets."""
        tables = {MODEL: predictions, **baselines}
        metrics = {
            f"{_RPS}_of_baselines": {name: table[_RPS].mean() for name, table in baselines.items()},
            f"{_RPS}_by_day": {name: dict(table.groupby("horizon")[_RPS].mean()) for name, table in tables.items()},
        }
        set_columns = [name for name in map(_format_set_column, range(max(CLASS_NAMES))) if name in predictions]
        if not set_columns:
            return metrics
        prediction_sets, y_true = predictions[set_columns].to_numpy(), predictions["y_true"].to_numpy()
        is_covered = prediction_sets[np.arange(len(prediction_sets)), y_true]
        return metrics | {
            "set_coverage": is_covered.mean(),
            "set_size": prediction_sets.sum(axis=1).mean(),
            "set_coverage_by_class": dict(pd.Series(is_covered).groupby(y_true).mean()),
        }

    @property
    def class_count(self) -> int:
        return int(self.class_of_level_.max()) + 1

    def define(self, study: Study, daily_levels: DailyLevels) -> Self:
        self.exact_threshold_ = (
            None if ResponseSpec.from_study(study).has_integer_levels else daily_levels.get_threshold_level(study)
        )
        return super().define(study, daily_levels)

    def encode_levels(self, levels: np.ndarray) -> np.ndarray:
        """Round `levels` to integers, keeping each day on its side of `exact_threshold_` if that is set."""
        rounded = round_levels(levels)
        if self.exact_threshold_ is None:
            return rounded
        high_start, is_high = int(self.exact_threshold_) + 1, levels > self.exact_threshold_
        return np.where(is_high, np.maximum(rounded, high_start), np.minimum(rounded, high_start - 1))

    def describe_target(self, response_spec: ResponseSpec) -> str:
        statistic, class_count = self.daily_value_.replace("max", "highest"), self.class_count
        description = describe_classes(response_spec.scale, self.class_of_level_[1:], class_count)
        if self.exact_threshold_ is not None:
            threshold_description = describe_threshold(response_spec.scale, self.exact_threshold_)
            lower_classes = description.partition("; ")[2]
            description = (
                threshold_description
                if class_count == 2
                else f"{threshold_description.partition('; ')[0]}; of the rest, rounded, {lower_classes}"
            )
        elif statistic == "mean" or not response_spec.has_integer_levels:
            statistic = f"rounded {statistic}"
        return f"By a day's {statistic} response{response_spec.construct_suffix}, {description}."

    def describe_mapped_target(self, response_spec: ResponseSpec, model_scale: Scale) -> str:
        statistic = self.daily_value_.replace("max", "highest")
        classes = "; ".join(" is ".join(pair) for pair in self.define_mapped_classes(response_spec.scale, model_scale))
        return f"By a day's {statistic} response{response_spec.construct_suffix}, {classes}."

    def define_mapped_classes(self, scale: Scale, model_scale: Scale) -> list[tuple[str, str]]:
        """Pair each class's name with its range on a `scale` that was mapped onto `model_scale`, from the highest."""
        side = "above" if scale.level_values[0] < scale.level_values[-1] else "below"
        unit, names = "" if scale.is_numeric else "scale position ", CLASS_NAMES[self.class_count]
        definitions: list[tuple[str, str]] = []
        for label in range(self.class_count - 1, 0, -1):
            # `encode_levels` rounds halves up, so a class starts half a level below its lowest level.
            exact_level = None if definitions else self.exact_threshold_
            level = exact_level or float(np.argmax(self.class_of_level_[1:] >= label)) + 0.5
            value = f"{unit}{float(scale.convert_to_units(np.array(model_scale.map_level(level, scale)))):g}"
            condition = f"{side} {value}" if exact_level else f"{value} or {side}"
            definitions.append((names[label], f"otherwise {condition}" if definitions else condition))
        return [*definitions, (names[0], "the rest")]

    def describe_fit(self) -> list[Statement]:
        if MODEL not in self.decision_rules_:
            return []
        statements = describe_component(self.decision_rules_[MODEL], Topic.MODEL, "decision rule")
        if len(self.decision_rules_) > 1:
            text = t"The same rule was applied separately to each baseline that gave probabilities."
            statements.append(Statement(Topic.MODEL, text))
        return statements

    def format_class_labels(self, response_spec: ResponseSpec) -> list[str]:
        response_lists = format_codes_by_class(response_spec.scale, self.class_of_level_[1:], self.class_count)
        class_names = CLASS_NAMES[self.class_count]
        return [f"{name} ({responses})" for name, responses in zip(class_names, response_lists, strict=True)]

    def make_baselines(self) -> dict[str, Forecaster]:
        return {
            "majority": ConstantBaseline(),
            "persistence": PersistenceBaseline(),
            "own_mode": ParticipantModeBaseline(),
            "person_mean": ExpandingMeanBaseline(),
            "fading_mean": EwmaBaseline(),
            "shrunk_mean": ShrunkMeanBaseline(),
        }

    def fit_uncertainty(
        self,
        forecasters: Mapping[str, Forecaster],
        training: Windows,
        decision_rule: DecisionRule,
        inner_cv: InnerCrossValidation,
    ) -> None:
        """Fit `decision_rule` separately to the probabilities of the model and of each baseline that has them."""
        self.decision_rules_ = {}
        self.fit_decision_rules(forecasters, training, decision_rule)

    def fit_decision_rules(
        self, forecasters: Mapping[str, Forecaster], training: Windows, decision_rule: DecisionRule
    ) -> None:
        labelled_indices = np.flatnonzero(training.future.any(axis=1))
        subsample = training.take(labelled_indices[:: len(labelled_indices) // _MAX_DECISION_RULE_WINDOWS + 1])
        y_true, horizon = subsample.classes_of(subsample.future), subsample.future.shape[1]
        self.decision_rules_ |= {
            name: copy.copy(decision_rule).fit(forecaster.probabilities(subsample.until(0), horizon), y_true)
            for name, forecaster in forecasters.items()
            if isinstance(forecaster, ProbabilisticForecaster)
        }

    def get_ground_truth(self, windows: Windows) -> Outputs:
        return {"y_true": windows.classes_of(windows.future).ravel()}

    def predict_outputs(self, name: str, forecaster: Forecaster, windows: Windows, horizon: int) -> Outputs:
        return self._build_outputs(name, forecaster, windows, _forecast_probabilities(forecaster, windows, horizon))

    def predict_and_score(self, name: str, forecaster: Forecaster, windows: Windows) -> Outputs:
        """Forecast the future of `windows`, and add each day's ranked probability score and any class probabilities."""
        inputs, classes = windows.until(0), np.arange(windows.classes)
        probabilities = _forecast_probabilities(forecaster, inputs, windows.future.shape[1])
        cdf_errors = probabilities.cumsum(axis=-1) - (windows.classes_of(windows.future)[..., None] <= classes)
        ranked_probability_scores = (cdf_errors[..., :-1] ** 2).mean(axis=-1).ravel()
        outputs = self._build_outputs(name, forecaster, inputs, probabilities)
        if isinstance(forecaster, ProbabilisticForecaster):
            outputs |= _build_probability_outputs(probabilities)
        return outputs | {_RPS: ranked_probability_scores}

    def get_fold_details(self) -> dict[str, Any]:
        return {"balance": self.decision_rules_[MODEL].balance_} if MODEL in self.decision_rules_ else {}

    def get_run_details(self) -> dict[str, Any]:
        return {"classes": self.class_count}

    def count_classes(self, windows: Windows) -> dict[str, int]:
        y_true = windows.classes_of(windows.future)
        return {f"class {label}": int((y_true == label).sum()) for label in range(windows.classes)}

    def _build_outputs(self, name: str, forecaster: Forecaster, windows: Windows, probabilities: np.ndarray) -> Outputs:
        """Build `y_pred`, and for a forecaster with prediction sets the probability and set columns.

        A prediction set always contains the predicted class.
        """
        if not isinstance(forecaster, ProbabilisticForecaster):
            return {"y_pred": probabilities.argmax(axis=-1).ravel()}
        y_pred = self.decision_rules_[name].predict_classes(probabilities)
        outputs = {"y_pred": y_pred.ravel()}
        if isinstance(forecaster, SetForecaster):
            classes = range(windows.classes)
            is_in_set = forecaster.predict_set(windows, probabilities) | (y_pred[..., None] == classes)
            outputs |= _build_probability_outputs(probabilities)
            outputs |= {_format_set_column(label): is_in_set[..., label].ravel() for label in classes}
        return outputs


def _forecast_probabilities(forecaster: Forecaster, windows: Windows, horizon: int) -> np.ndarray:
    """Forecast probabilities of shape (window_count, horizon, class_count), one-hot if only classes are predicted."""
    if isinstance(forecaster, ProbabilisticForecaster):
        return forecaster.probabilities(windows, horizon)
    assert isinstance(forecaster, ClassForecaster)
    one_hot = forecaster.forecast(windows, horizon)[..., None] == np.arange(windows.classes)
    if not one_hot.any(axis=-1).all():
        raise UserError(f"{type(forecaster).__name__}.forecast must return classes from 0 to {windows.classes - 1}.")
    return one_hot


def _build_probability_outputs(probabilities: np.ndarray) -> Outputs:
    """Build one column per class from `probabilities` of shape (window_count, horizon, class_count)."""
    return {f"probability_{label}": probabilities[..., label].ravel() for label in range(probabilities.shape[-1])}


def _format_set_column(label: int) -> str:
    """Return the name of the column that tells whether class `label` is in the prediction set."""
    return f"in_set_{label}"
