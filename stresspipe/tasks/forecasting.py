"""Forecasting: predicting a participant's daily responses over a horizon from their daily series (Li et al.)."""

import copy
import json
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from stresspipe.data.calendar import Calendar
from stresspipe.data.collection import StudyCollection, concatenate_study_rows, group_rows_by_study
from stresspipe.data.exclusions import WINDOW_UNIT
from stresspipe.data.scale import Scale
from stresspipe.data.spec import DataSpec
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import NotApplicable, UserError
from stresspipe.evaluation.comparison import compute_skill_horizon
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.evaluation.scoring import Scoring, get_scoring
from stresspipe.factor import fitted_field
from stresspipe.models.calibration import DecisionRule
from stresspipe.models.coefficients import COEFFICIENTS_TABLE
from stresspipe.models.forecasters.daily_stack import DailyStack, DailyStackRegressor
from stresspipe.models.protocols import (
    FeatureBasedForecaster,
    LevelForecaster,
)
from stresspipe.models.training import InnerCrossValidation
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.forecast_windows import (
    MAX_AUTO_HORIZON_DAYS,
    MISSING_LEVEL,
    DailyWindows,
    DelayEmbedding,
    Windows,
    WindowSampling,
)
from stresspipe.steps.preprocessing import SCALE_MIDDLE, DailyLevels, DailySeries, parse_threshold
from stresspipe.tasks.attribution import (
    compute_forecast_attributions,
)
from stresspipe.tasks.base import (
    BaselinePredictions,
    FoldResult,
    PredictionSchedule,
    Samples,
    Task,
    TaskPredictions,
    order_columns,
)
from stresspipe.tasks.day_inputs import DayFeatures, DayInputs, align_to_last_complete_day
from stresspipe.tasks.descriptives import (
    count_unscored_days,
    summarize_windows,
    tabulate_forecaster_diagnostics,
)
from stresspipe.tasks.dynamics import analyse_cohort_dynamics, describe_cohort_dynamics, estimate_predictable_days
from stresspipe.tasks.forecast_methods import describe_daily_outcome, describe_windows
from stresspipe.tasks.horizon_scores import compare_by_day, compute_scores_by_day, describe_horizon_tests
from stresspipe.tasks.input_checks import check_training_sensors
from stresspipe.tasks.targets import FORECAST_TARGETS
from stresspipe.tasks.targets.base import MODEL, ForecastTarget, Outputs
from stresspipe.utils.cache import Cache
from stresspipe.utils.methods import Statement, Topic, describe_component
from stresspipe.utils.outputs import Files, serialize_json
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import Forecaster, collect_notes, compute_requested_metadata, get_signature_parameters

_UNSCORED_DAYS_KEY = "days that no fold scored"


@dataclass(frozen=True)
class ForecastSamples(Samples):
    """Forecasting samples, with one row per window. `rows["time"]` is the window's origin, in days since 1970.

    Attributes
    ----------
    windows : Windows
        The history and the future of each sample.
    target : target
        The mapping from daily levels to the values that are forecast.
    window_samplings : list of WindowSampling
        How the windows of each study were sampled, in the order of the studies.
    day_inputs : DayInputs, optional
        The daily features, if the forecaster reads any.
    """

    windows: Windows
    target: ForecastTarget
    window_samplings: list[WindowSampling]
    day_inputs: DayInputs | None = None


class Forecasting(Task[ForecastSamples]):
    """Pipeline that forecasts the days after each window's origin.

    Parameters
    ----------
    model : forecaster
        A built-in forecaster is replaced by its regressor variant if `target` is "level".
    target : {"high", "level"}, default "high"
        Whether to forecast each day's class or its level.
    preprocessing : DailyLevels
        The daily aggregation of responses, and the class thresholds.
    features : DailyWindows
        The lengths of the history and the horizon.
    embedding : DelayEmbedding
        The delay embedding, for the chaos analysis and the forecasters that use it.
    decision : DecisionRule, default DecisionRule()
        The rule that converts class probabilities to a class.

    Attributes
    ----------
    target_ : target
        The class thresholds, with the fitted decision rules or prediction intervals.
    horizon_ : int
        The number of days that are forecast.
    has_embedding_ : bool
        Whether `embedding` was fitted.
    baselines_ : dict
        The fitted baselines, by name.
    study_baselines_ : dict
        With several training studies, the baselines fitted on each. They replace `baselines_` for that study.
    day_features_ : DayFeatures
        The fitted feature transformation. It is set only if the forecaster reads features.
    """

    name: ClassVar[str] = "forecast"

    preprocessing: DailyLevels
    features: DailyWindows
    embedding: DelayEmbedding
    decision: DecisionRule = field(default_factory=DecisionRule)

    target_: ForecastTarget = fitted_field()
    horizon_: int = fitted_field()
    has_embedding_: bool = fitted_field()
    baselines_: dict[str, Forecaster] = fitted_field()
    study_baselines_: dict[str, dict[str, Forecaster]] = field(default_factory=dict, init=False)
    day_features_: DayFeatures = fitted_field()

    def __post_init__(self) -> None:
        if self.target not in FORECAST_TARGETS:
            raise NotApplicable(
                f"target={self.target} requires task=detect. To predict a later prompt, set preprocessing.lead_hours."
            )
        self.model: Forecaster = cast(Forecaster, self.target_type.resolve_model(self.model))
        if isinstance(self.model, FeatureBasedForecaster) and self.features.missing_share:
            raise NotApplicable(
                f"features.missing_share={self.features.missing_share} masks days within windows, but this model reads "
                "each participant's full record. Try model=pool."
            )

    # Fitting

    def fit(
        self, samples: ForecastSamples, train_indices: np.ndarray, cache: Cache, *, model_only: bool = False
    ) -> Self:
        """Fit the steps of the pipeline, in order. The runner applies steps 5 (split) and 8 (evaluation)."""
        unfitted = copy.deepcopy(self)
        # Step 1, preprocessing: `make_samples` has aggregated the days and defined their classes.
        self.target_ = copy.copy(samples.target)
        # Step 2, features: the windows, and the daily features if the model reads any. They include step 3.
        train_windows = self._fit_window_params(samples.windows.take(train_indices))
        metadata = compute_requested_metadata(self.model.fit_windows, embedding=lambda: self.embedding)
        if samples.day_inputs:
            self.day_features_, windows = DayFeatures(), samples.windows.until(self.horizon_)
            record = self.day_features_.fit_record(
                samples.day_inputs, windows, train_indices, samples.response_spec.scale, cache
            )
            metadata |= compute_requested_metadata(self.model.fit_windows, record=lambda: record)
            train_windows = self._attach_inputs(train_windows, samples.day_inputs)
        # Step 7, training.
        self.model.fit_windows(train_windows, **metadata)
        if not model_only:
            self._fit_baseline_forecasters(train_windows, samples.rows.iloc[train_indices])
            unfitted.features.horizon_days = self.horizon_
            inner_cv = unfitted._make_inner_cv(samples, self.horizon_, train_indices, cache)
            self.target_.fit_uncertainty({MODEL: self.model, **self.baselines_}, train_windows, self.decision, inner_cv)
        return self

    def _fit_window_params(self, train_windows: Windows) -> Windows:
        """Fit the simulated missingness, the embedding and the horizon, and return the windows as they define them."""
        # The chaos analysis would mistake the padding before a participant's first day for dynamics.
        full_indices = train_windows.find_full_histories()
        train_windows = self.features.fit_mask_probability(train_windows).mask_inputs(train_windows)
        horizon, self.has_embedding_ = self.features.horizon_days, self._uses_chaos_analysis
        if self.has_embedding_:
            self.embedding.fit(train_windows.history[full_indices])
        self.horizon_ = self._estimate_horizon(train_windows.take(full_indices)) if horizon == "auto" else horizon
        train_windows = train_windows.until(self.horizon_)
        if (train_windows.future == MISSING_LEVEL).all():
            raise NotApplicable("the training windows contain no observed target")
        return train_windows

    def _estimate_horizon(self, train_windows: Windows) -> int:
        """Return the Lyapunov time of the training windows in whole days, clipped to the supported range."""
        range_days = estimate_predictable_days(train_windows.history, self.embedding)
        if range_days is None:
            raise NotApplicable(
                "the training participants' Lyapunov exponent is missing or not positive, so there is no "
                "predictable range for features.horizon_days=auto. Set it to a number"
            )
        if range_days > MAX_AUTO_HORIZON_DAYS:
            self.notes_ = [f"The predictable range was capped at {MAX_AUTO_HORIZON_DAYS} days."]
        return int(np.clip(round(range_days), 1, MAX_AUTO_HORIZON_DAYS))

    def fit_baselines(self, samples: ForecastSamples, train_indices: np.ndarray) -> None:
        train_windows = self._prepare_windows(samples, train_indices)
        self._fit_baseline_forecasters(train_windows, samples.rows.iloc[train_indices])
        self.target_.fit_decision_rules(self.baselines_, train_windows, self.decision)

    def _fit_baseline_forecasters(self, train_windows: Windows, train_rows: pd.DataFrame) -> None:
        """Fit the baselines on all windows, and on each pooled study's: a model can infer the study from a history."""

        def fit_on_windows(windows: Windows) -> dict[str, Forecaster]:
            baselines = self.target_.make_baselines()
            for baseline in baselines.values():
                baseline.fit_windows(windows)
            return baselines

        indices_by_study = group_rows_by_study(train_rows)
        self.baselines_ = fit_on_windows(train_windows)
        self.study_baselines_ = {
            study: fit_on_windows(train_windows.take(window_indices))
            for study, window_indices in indices_by_study.items()
            if len(indices_by_study) > 1 and train_windows.future[window_indices].any()
        }

    def _make_inner_cv(
        self, samples: ForecastSamples, horizon: int, train_indices: np.ndarray, cache: Cache
    ) -> InnerCrossValidation:
        refit, y = partial(self._fit_predict_held_out, samples, cache), samples.windows.until(horizon).known_future()
        return InnerCrossValidation(refit, samples.rows["participant"], y, train_indices)

    # Description

    def _describe_labels(self, studies: StudyCollection, samples: ForecastSamples) -> list[Statement]:
        return [
            *describe_daily_outcome(studies, samples.target, samples.response_spec),
            *describe_windows(self.features, dict(zip(studies.members, samples.window_samplings, strict=True))),
        ]

    def describe_fit(self) -> list[Statement]:
        statements = describe_component(self.features, Topic.PREPARATION, "window extraction")
        if self.has_embedding_:
            statements += describe_component(self.embedding, Topic.FEATURES, "delay embedding")
        if self.features.horizon_days == "auto":
            template = (
                t"The horizon was {self.horizon_:day}: the Lyapunov time of the embedded training windows [@li], which "
                t"is the reciprocal of their median largest Lyapunov exponent [@rosenstein], rounded and limited to "
                t"between 1 and {MAX_AUTO_HORIZON_DAYS:day}."
            )
            statements.append(Statement(Topic.FEATURES, template, "outcome"))
        if "day_features_" in vars(self):
            statements += describe_component(self.day_features_, Topic.FEATURES, "feature extraction")
        return [
            *statements,
            *describe_component(self.model, Topic.MODEL, "model"),
            *describe_component(self.target_, Topic.MODEL, "model output"),
        ]

    def describe_extra_metrics(self, metrics: dict[str, Any], files: Files) -> list[Statement]:
        statements = describe_horizon_tests(metrics)
        if self._uses_chaos_analysis:
            statements += describe_cohort_dynamics(json.loads(files["dynamics.json"]))
        return statements

    def tabulate_coefficients(self, scale: Scale) -> pd.DataFrame | None:
        if not isinstance(self.model, DailyStack | DailyStackRegressor):
            return None
        return self.model.tabulate_coefficients(self.day_features_.layout_.names, scale)

    # Prediction

    def evaluate_rows(self, samples: ForecastSamples, row_indices: np.ndarray) -> FoldResult:
        target, windows = self.target_, self._prepare_windows(samples, row_indices)
        table = (
            _tabulate_forecast_days(windows, self.horizon_, samples.calendar)
            .assign(**target.get_ground_truth(windows), **target.predict_and_score(MODEL, self.model, windows))
            .set_axis(np.repeat(row_indices, self.horizon_))
        )
        baseline_outputs = self._predict_baselines(windows, samples.rows.iloc[row_indices])
        details = {"horizon_days": self.horizon_, **target.get_fold_details()}
        if self.has_embedding_:
            details |= {"delay": self.embedding.delay_, "dimension": self.embedding.dimension_}
        diagnostics = tabulate_forecaster_diagnostics(self.model, windows.until(0))
        if (coefficients := self.tabulate_coefficients(samples.response_spec.scale)) is not None:
            diagnostics[COEFFICIENTS_TABLE] = coefficients
        result = FoldResult(order_columns(table), baseline_outputs, details, diagnostics, collect_notes(self))
        return result.select_rows(windows.future.ravel() != MISSING_LEVEL)

    def predict(
        self, study: Study, execution_context: ExecutionContext, schedule: PredictionSchedule, explain: bool = False
    ) -> TaskPredictions:
        if schedule.every_minutes:
            raise UserError(
                f"predict.every_minutes={schedule.every_minutes:g} applies only to detection. "
                "A forecast covers each participant's next days."
            )
        study = self.target_type.prepare_study(study)
        series = self.preprocessing.aggregate_responses(study, self.target_.encode_levels)
        if schedule.at is not None:
            series = align_to_last_complete_day(series, study.calendar, schedule.at)
        if not series:
            raise UserError("There is no history to forecast from: the data has no responses on an earlier day.")
        windows = self.features.extract_latest_windows(series, self.target_.class_of_level_)
        day_inputs = self._build_day_inputs(study, series, windows, execution_context)
        windows = self._attach_inputs(windows, day_inputs)
        outputs = self.target_.predict_outputs(MODEL, self.model, windows, self.horizon_)
        table = _tabulate_forecast_days(windows, self.horizon_, study.calendar).assign(**outputs)
        if study.calendar.has_timestamps:
            table["date"] = table["origin"] + table["horizon"] * pd.Timedelta(days=1)
        else:
            table["day"] = table["origin"] + table["horizon"]
        predictions = TaskPredictions(
            order_columns(table), has_input=np.ones(len(table), dtype=bool), notes=self.describe_unused_inputs(study)
        )
        if not day_inputs:
            return predictions
        attributions, layout = None, self.day_features_.layout_
        if explain:
            attributions = compute_forecast_attributions(self.model, windows, self.horizon_, layout, study.scale)
        return replace(
            predictions,
            has_sensor_data=day_inputs.inputs.compute_sensor_masks(),
            input_rows=study.calendar.format_row_keys(day_inputs.inputs.rows),
            notes=self.day_features_.describe_missing_features(day_inputs),
            explanations=attributions,
        )

    def compute_extra_metrics(
        self,
        samples: ForecastSamples,
        predictions: pd.DataFrame,
        baselines: BaselinePredictions,
        evaluation: Evaluation,
        execution_context: ExecutionContext,
    ) -> tuple[dict[str, Any], Files]:
        scoring, metrics = self.scoring, samples.target.get_run_details()
        metric = scoring.conventional_metric
        metrics[f"{metric.name}_by_day"] = compute_scores_by_day(predictions, baselines, metric)
        metrics |= samples.target.compute_extra_metrics(predictions, baselines)
        proper_scores = metrics[f"{scoring.proper_metric.name}_by_day"]
        metrics["lead_by_day"] = compare_by_day(
            predictions, baselines, proper_scores, scoring.proper_metric, evaluation.confidence
        )
        metrics["uses_chaos_analysis"] = self._uses_chaos_analysis
        metrics["dropped"] = samples.dropped | {_UNSCORED_DAYS_KEY: count_unscored_days(samples.windows, predictions)}
        range_days = compute_skill_horizon(
            predictions, baselines.values(), scoring.proper_metric, evaluation.confidence
        )
        dynamics = analyse_cohort_dynamics(samples.windows, self.embedding, execution_context.cache)
        return metrics, {"dynamics.json": serialize_json(dynamics | {"measured_range_days": range_days})}

    def _predict_baselines(self, windows: Windows, rows: pd.DataFrame) -> dict[str, Outputs]:
        """Forecast each window with the baselines of its study, or with the shared ones if the study has none."""
        score_windows = self.target_.predict_and_score
        outputs = {name: score_windows(name, baseline, windows) for name, baseline in self.baselines_.items()}
        for study, window_indices in group_rows_by_study(rows).items():
            day_indices = (window_indices[:, None] * self.horizon_ + np.arange(self.horizon_)).ravel()
            for name, baseline in self.study_baselines_.get(study, {}).items():
                for column, values in score_windows(name, baseline, windows.take(window_indices)).items():
                    outputs[name][column][day_indices] = values
        return outputs

    def _predict_scores(self, samples: ForecastSamples, row_indices: np.ndarray) -> np.ndarray:
        # Only a prediction interval reads out-of-fold forecasts, so the target is a level.
        assert isinstance(self.model, LevelForecaster)
        return self.model.levels(self._prepare_windows(samples, row_indices).until(0), self.horizon_)

    def _prepare_windows(self, samples: ForecastSamples, row_indices: np.ndarray) -> Windows:
        """Select windows, apply the simulated missingness and the fitted horizon, and attach their features."""
        windows = self.features.mask_inputs(samples.windows.take(row_indices)).until(self.horizon_)
        return self._attach_inputs(windows, samples.day_inputs)

    def _attach_inputs(self, windows: Windows, day_inputs: DayInputs | None) -> Windows:
        if not day_inputs:
            return windows
        return replace(windows, inputs=self.day_features_.build_matrix(day_inputs, day_inputs.locate_windows(windows)))

    # Samples

    def get_row_unit(self, response_unit: str) -> str:
        return WINDOW_UNIT

    def make_samples(self, study: Study, execution_context: ExecutionContext) -> ForecastSamples:
        if study.has_spans:
            raise NotApplicable(
                "task=forecast reads earlier responses, which with data.spans would leak the span's label."
            )
        study = self.target_type.prepare_study(study)
        # A fitted task keeps the classes that it was fitted for.
        target = self.target_ if "target_" in vars(self) else self.target_type().define(study, self.preprocessing)
        series = self.preprocessing.aggregate_responses(study, target.encode_levels)
        sampling = self.features.resolve_sampling(series, study.spec.daily)
        windows, dropped, excluded_ids = self.features.extract_windows(series, sampling, target.class_of_level_)
        targets_end = windows.origin + windows.future.shape[1]
        return ForecastSamples(
            rows=pd.DataFrame({"participant": windows.participant, "time": windows.origin, "targets_end": targets_end}),
            strata=windows.classes_of(windows.future[:, 0]),
            dropped=dict(study.dropped) | dropped,
            dropped_in_sampling=dropped,
            excluded_ids=excluded_ids,
            cache_key=execution_context.cache.make_key(
                study.cache_key, self.target, self.preprocessing, self.features, self._model_features
            ),
            response_spec=ResponseSpec.from_study(study),
            calendar=study.calendar,
            windows=windows,
            target=target,
            window_samplings=[sampling],
            day_inputs=self._build_day_inputs(study, series, windows, execution_context),
        )

    def pool_samples(self, samples_by_study: dict[str, ForecastSamples]) -> ForecastSamples:
        first, *others = samples_by_study.values()
        if any(not np.array_equal(first.windows.class_of_level, other.windows.class_of_level) for other in others):
            raise UserError(
                "The studies' data.daily.class_starts differ, so their classes are not comparable. Set the same value."
            )
        rows = concatenate_study_rows({name: samples.rows for name, samples in samples_by_study.items()})
        windows = Windows.concatenate([samples.windows for samples in samples_by_study.values()])
        day_inputs = {name: samples.day_inputs for name, samples in samples_by_study.items() if samples.day_inputs}
        windows = replace(windows, participant=rows["participant"].to_numpy(object))
        return replace(
            first,
            rows=rows,
            windows=windows,
            window_samplings=[
                sampling for samples in samples_by_study.values() for sampling in samples.window_samplings
            ],
            day_inputs=DayInputs.pool_studies(day_inputs) if day_inputs else None,
        )

    def check_spec(self, spec: DataSpec) -> None:
        parse_threshold(self.preprocessing.threshold, spec.response_scale)

    def describe_unused_inputs(self, study: Study) -> list[str]:
        unused_inputs = []
        if study.sensors:
            unused_inputs.append("sensors")
        if study.spec.columns.items:
            unused_inputs.append("other items")
        if self._model_features or not unused_inputs:
            return []
        return [
            f"This forecaster reads only the responses, not the study's {' or '.join(unused_inputs)}. "
            "experiment=best_forecast reads them."
        ]

    def compute_sensor_coverage(self, samples: ForecastSamples) -> dict[str, float]:
        return samples.day_inputs.inputs.compute_sensor_coverage() if samples.day_inputs else {}

    def compute_sensor_masks(self, samples: ForecastSamples) -> dict[str, np.ndarray]:
        if not samples.day_inputs:
            return {}
        row_indices = samples.day_inputs.locate_windows(samples.windows)
        return {name: mask[row_indices] for name, mask in samples.day_inputs.inputs.compute_sensor_masks().items()}

    def list_fitted_sensors(self) -> list[str]:
        sensors = self.day_features_.layout_.sensors if "day_features_" in vars(self) else []
        return list(dict.fromkeys(filter(None, sensors)))

    def check_samples(self, study: Study, samples: ForecastSamples) -> None:
        if samples.day_inputs:
            inputs = samples.day_inputs.inputs
            check_training_sensors(study, inputs.rows, inputs.compute_sensor_masks())

    def summarize_samples(
        self, study: Study, execution_context: ExecutionContext
    ) -> tuple[dict[str, Any], pd.DataFrame]:
        samples = self.make_samples(study, execution_context)
        return summarize_windows(samples, samples.windows, samples.target)

    def _build_day_inputs(
        self, study: Study, series: dict[str, DailySeries], windows: Windows, execution_context: ExecutionContext
    ) -> DayInputs | None:
        features = self._model_features
        if not features:
            return None
        return DayInputs.from_study(study, self.preprocessing, series, windows, features, execution_context)

    # Properties of the configuration

    @property
    def target_type(self) -> type[ForecastTarget]:
        return FORECAST_TARGETS[self.target]

    @property
    def scoring(self) -> Scoring:
        return get_scoring(self.name, self.target, self.preprocessing.classes)

    @property
    def reads_sensors(self) -> bool:
        return self._model_features is not None and self._model_features.reads_sensors

    @property
    def has_scale_specific_threshold(self) -> bool:
        return self.preprocessing.threshold != SCALE_MIDDLE

    @property
    def _uses_chaos_analysis(self) -> bool:
        """Whether the model reads the delay embedding, or the horizon is the Lyapunov time."""
        return self.features.horizon_days == "auto" or "embedding" in get_signature_parameters(self.model.fit_windows)

    @property
    def _model_features(self) -> Features | None:
        return self.model.make_feature_extractor() if isinstance(self.model, FeatureBasedForecaster) else None


def _tabulate_forecast_days(windows: Windows, horizon: int, calendar: Calendar) -> pd.DataFrame:
    """Build the identifier columns, with one row per window and day ahead."""
    columns = {
        "participant": np.repeat(windows.participant, horizon),
        "origin": calendar.format_days(np.repeat(windows.origin, horizon)),
        "horizon": np.tile(np.arange(1, horizon + 1), len(windows.origin)),
    }
    return pd.DataFrame(columns)
