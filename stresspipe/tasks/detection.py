"""Detection: predicting a participant's current EMA response, with the eight-step pipeline of Zhang et al."""

import copy
from collections.abc import Callable
from dataclasses import field, replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from stresspipe.data.calendar import Calendar
from stresspipe.data.collection import StudyCollection
from stresspipe.data.exclusions import WINDOW_UNIT
from stresspipe.data.prompt_series import check_has_both_outcomes
from stresspipe.data.row_times import get_input_times
from stresspipe.data.scale import Scale
from stresspipe.data.spec import DataSpec
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import NotApplicable, UserError
from stresspipe.evaluation.comparison import MODEL_PREDICTOR
from stresspipe.factor import fitted_field
from stresspipe.models.baselines import ResponseBaseline
from stresspipe.models.blend import Blend
from stresspipe.models.calibration import Calibration, HeldOutCalibration, NoCalibration
from stresspipe.models.coefficients import COEFFICIENTS_TABLE
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess
from stresspipe.models.personalization import Generalised, Personalization, SimilarUser, describe_training
from stresspipe.models.protocols import DistributionRegressor
from stresspipe.models.stack import Stack
from stresspipe.models.training import SCORE_COLUMN, InnerCrossValidation, Learner, TrainingSet
from stresspipe.steps.alignment import PastAlignment
from stresspipe.steps.base import convert_to_matrix, transform_table
from stresspipe.steps.features.blocks import Block, Sleep
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.physiology import Physiology
from stresspipe.steps.features.table import FeatureTable
from stresspipe.steps.horizon import WINDOW_RESPONSE_COUNT
from stresspipe.steps.preparation import Preparation
from stresspipe.steps.preprocessing import (
    DATA_DEPENDENT_THRESHOLDS,
    EXPANDING_MEAN_THRESHOLD,
    PERSON_MEAN,
    SCALE_MIDDLE,
    Preprocessing,
)
from stresspipe.steps.resampling import NoResampling
from stresspipe.steps.selection import describe_selector
from stresspipe.steps.split import remove_unavailable_rows
from stresspipe.tasks.attribution import compute_detection_attributions
from stresspipe.tasks.base import (
    FoldResult,
    PredictionSchedule,
    Task,
    TaskPredictions,
    order_columns,
)
from stresspipe.tasks.descriptives import build_timeline, summarize_responses, tabulate_detector_diagnostics
from stresspipe.tasks.detection_samples import DetectionSamples
from stresspipe.tasks.input_checks import check_training_sensors, compute_required_history_days
from stresspipe.tasks.inputs import (
    FeatureLayout,
    ModelInputs,
    PredictionInputs,
    get_posterior_levels,
)
from stresspipe.tasks.permutation import (
    build_permutations,
    select_permuted_records,
    tabulate_scores,
)
from stresspipe.tasks.row_keys import format_decision_keys, format_target_keys
from stresspipe.tasks.sample_methods import describe_exclusion_criteria, describe_horizon, describe_threshold
from stresspipe.tasks.schedule import build_prediction_times, get_prompt_times
from stresspipe.tasks.targets import DETECTION_TARGETS
from stresspipe.tasks.targets.base import DetectionTarget, Outputs
from stresspipe.tasks.targets.regression import LevelDetectionTarget
from stresspipe.utils.cache import Cache
from stresspipe.utils.methods import Statement, Topic, describe_component
from stresspipe.utils.outputs import Files, serialize_parquet
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import Estimator, Sampler, Transformer, collect_notes
from stresspipe.utils.statistics import compute_mean_and_scale


class Detection(Task[DetectionSamples]):
    """Pipeline that predicts each EMA response from the data available before it.

    Parameters
    ----------
    model : classifier, regressor or baseline
        A built-in classifier is replaced by its regressor variant if `target` is "level".
    target : {"high", "level", "receptivity"}, default "high"
        Whether to classify responses as high, to regress their level, or to classify prompts as answered.
    preprocessing : Preprocessing
        The exclusion rules and the label threshold.
    features : Features
        Feature extraction.
    preparation : transformer
        Scaling and imputation.
    selection : transformer
        Feature selection.
    resampling : sampler
        Over- or undersampling of the training rows. It must be `NoResampling` if `target` is "level".
    personalization : Personalization
        Whether participants share one model, or have a model per cluster or per participant.
    calibration : Calibration, default HeldOutCalibration()
        Calibration of the probability of high. The prediction interval of a level is always fitted on held-out rows.
    random_state : int, optional
        The seed of the validation split.

    Attributes
    ----------
    target_ : target
        The fitted label threshold, with the calibration or the prediction interval.
    gaussian_process_ : ResponseGaussianProcess or None
        The model of earlier responses, if a feature block uses one.
    layout_ : FeatureLayout
        The feature columns before preparation and selection.
    selected_features_ : list of str
        The columns that the model reads.
    reference_values_ : ndarray of shape (n_selected_features,)
        The training mean of each selected column, which is the reference point of attributions.
    feature_scales_ : ndarray of shape (n_selected_features,) or None
        The training standard deviation of each. None for a baseline, and in a saved model of formats 1 to 3.
    baselines_ : dict
        The fitted baselines, by name.
    """

    name: ClassVar[str] = "detect"

    preprocessing: Preprocessing
    features: Features
    preparation: Transformer
    selection: Transformer
    resampling: Sampler
    personalization: Personalization
    calibration: Calibration = field(default_factory=HeldOutCalibration)
    random_state: int | None = None

    target_: DetectionTarget = fitted_field()
    gaussian_process_: ResponseGaussianProcess | None = fitted_field()
    layout_: FeatureLayout = fitted_field()
    selected_features_: list[str] = fitted_field()
    reference_values_: np.ndarray = fitted_field()
    feature_scales_: np.ndarray | None = field(default=None, init=False)
    baselines_: dict[str, ResponseBaseline] = fitted_field()
    # True only in saved models of formats 1 to 3, whose features read the responses that preprocessing drops.
    reads_dropped_responses_: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.model = cast(Estimator | ResponseBaseline, self.target_type.resolve_model(self.model))
        self.target_type.check_resampling(self.resampling)
        self.target_type.check_steps(self.preprocessing, self.features)
        if self.features.context and self.preprocessing.horizon:
            raise UserError(
                "features.context=true reads the record of the response to predict, so it cannot be combined with "
                "preprocessing.lead_hours or preprocessing.episode_hours."
            )

    # Fitting

    def fit(
        self, samples: DetectionSamples, train_indices: np.ndarray, cache: Cache, *, model_only: bool = False
    ) -> Self:
        """Fit the steps of the pipeline, in order. The runner applies steps 5 (split) and 8 (evaluation)."""
        unfitted = copy.deepcopy(self)
        # Step 1, preprocessing: the label threshold. `make_samples` has applied the exclusion rules.
        self.target_ = self.fit_target(samples.response_spec, samples.rows.iloc[train_indices])
        rows = self.target_.add_labels(samples.rows).iloc[train_indices]
        y = rows["y"].to_numpy()
        self.target_.check_training_labels(y)
        if isinstance(self.model, ResponseBaseline):
            self.model.fit_responses(rows, y, samples.response_spec.scale.top_level)
        else:
            # Step 2, feature extraction.
            table = self._fit_features(samples.inputs, train_indices, cache)
            # Step 3, preparation: scaling and imputation.
            X = self._fit_preparation(table.values, y, train_indices)
            # Step 4, feature selection. Models with the same earlier steps share its result.
            input_key = (samples.cache_key, self.target, train_indices, unfitted.preparation)
            X = self._fit_selection(X, y, cache, input_key)
            # Steps 6 and 7, resampling and training.
            self._resample_and_train(X, y, table, samples, train_indices)
        if not model_only:
            self.fit_baselines(samples, train_indices)
            if not self._predicts_distributions:
                fit_and_predict = partial(unfitted._fit_predict_held_out, samples, cache)
                inner_cv = self.make_inner_cv(samples, train_indices, fit_and_predict)
                self.target_.fit_uncertainty(inner_cv, self._make_calibration())
        return self

    def fit_target(self, response_spec: ResponseSpec, train_rows: pd.DataFrame) -> DetectionTarget:
        """Return a new target whose label threshold is fitted on `train_rows`. The task itself is unchanged."""
        if train_rows.empty:
            params = {name: getattr(self.preprocessing, name) for name in ("lead_hours", "episode_hours")}
            gap = " plus ".join(f"preprocessing.{name}={hours:g}" for name, hours in params.items() if hours)
            reason = f" after the gap before the test rows ({gap})" if gap else ""
            raise NotApplicable(f"no training rows remain{reason}")
        return self.target_type().define(response_spec, self.preprocessing, train_rows)

    def _fit_features(self, inputs: ModelInputs, train_indices: np.ndarray, cache: Cache) -> FeatureTable:
        """Fit the Gaussian process, and return the features of all rows."""
        histories = inputs.histories
        self.gaussian_process_ = histories.fit_gaussian_process(train_indices, cache) if histories else None
        table = self._build_features(inputs)
        self.layout_ = FeatureLayout.from_table(table, train_indices)
        return table

    def _fit_preparation(self, X: pd.DataFrame, y: np.ndarray, train_indices: np.ndarray) -> pd.DataFrame:
        """Fit the preparation on the training rows of `X`, and return those rows prepared."""
        self.preparation.fit(X.iloc[train_indices], y)
        return self._apply_preparation(X, train_indices, is_training=True)

    def _fit_selection(self, X: pd.DataFrame, y: np.ndarray, cache: Cache, input_key: object) -> pd.DataFrame:
        """Fit the selection, and return the selected columns of `X`. `input_key` identifies `X` and `y`."""

        def fit_selector() -> Transformer:
            # A user's `fit` need not return `self`.
            self.selection.fit(X, y)
            return self.selection

        self.selection = cache.get_or_compute(cache.make_key("selection", input_key, self.selection), fit_selector)
        X = transform_table(self.selection, X)
        self.selected_features_ = list(X.columns)
        self.reference_values_, self.feature_scales_ = compute_mean_and_scale(convert_to_matrix(X))
        return X

    def _resample_and_train(
        self, X: pd.DataFrame, y: np.ndarray, table: FeatureTable, samples: DetectionSamples, train_indices: np.ndarray
    ) -> None:
        """Resample and fit a copy of the model for each group of participants that `personalization` forms."""
        rows = self.target_.add_labels(samples.rows.iloc[train_indices])
        levels = pd.Series(self.target_.compute_training_levels(rows), X.index)
        posterior_levels = get_posterior_levels(table, self.gaussian_process_, samples.response_spec.scale)
        window_sizes = rows[WINDOW_RESPONSE_COUNT].set_axis(X.index) if self.preprocessing.episode_ms else None
        training_set = TrainingSet(X, y, levels, table.get_features(X.columns), posterior_levels, window_sizes)
        learner = Learner(
            resampling=self.resampling,
            model=cast(Estimator, copy.deepcopy(self.model)),
            is_classifier=self.target_.is_classification,
            random_state=self.random_state,
        )
        self.personalization.fit(learner, training_set, samples.participant_descriptors.iloc[train_indices])

    def fit_baselines(self, samples: DetectionSamples, train_indices: np.ndarray) -> None:
        rows = self.target_.add_labels(samples.rows).iloc[train_indices]
        self.baselines_ = {
            name: baseline.fit_responses(rows, rows["y"].to_numpy(), samples.response_spec.scale.top_level)
            for name, baseline in self.target_.make_baselines().items()
            if baseline.is_applicable(rows)
        }

    def make_inner_cv(
        self, samples: DetectionSamples, train_indices: np.ndarray, fit_and_predict: Callable[[np.ndarray], np.ndarray]
    ) -> InnerCrossValidation:
        """Make an inner cross-validation, which calls `fit_and_predict` with each split's training rows."""

        def refit(fit_indices: np.ndarray) -> np.ndarray:
            held_out_indices = np.setdiff1d(train_indices, fit_indices)
            return fit_and_predict(remove_unavailable_rows(samples.rows, fit_indices, held_out_indices))

        y = self.target_.add_labels(samples.rows)["y"].to_numpy()
        is_personalized = not self.personalization.supports_unseen_participants
        return InnerCrossValidation(refit, samples.rows["participant"], y, train_indices, is_personalized)

    def _make_calibration(self) -> Calibration:
        return NoCalibration() if self.is_self_calibrated else copy.copy(self.calibration)

    def describe_fit(self) -> list[Statement]:
        if self.reads_features:
            statements = [*self._describe_model_inputs(), *describe_training(self.personalization)]
        else:
            statements = describe_component(self.model, Topic.MODEL, "model")
        statements += describe_component(self.target_, Topic.MODEL, "target")
        return statements + (self.target_.describe_adjustment() if self.reads_answers else [])

    def _describe_model_inputs(self) -> list[Statement]:
        """Describe steps 2 to 4."""
        leaky_predictors = self.features.list_leaky_predictors()
        if self.features.last_label and self.preprocessing.threshold == PERSON_MEAN:
            leaky_predictors.append("the threshold of the previous label")
        has_numeric_features = not all(self.layout_.binary_mask)
        if self._scales_per_participant and has_numeric_features:
            leaky_predictors.append("the within-participant standardisation")
        statements = self.layout_.describe_columns(self.gaussian_process_, leaky_predictors)
        statements += self.target_.describe_label_features() if self.reads_answers else []
        statements += self.features.describe_user_blocks()
        # The built-in preparations leave binary features unchanged.
        if has_numeric_features or type(self.preparation) not in (Preparation, PastAlignment):
            statements += describe_component(self.preparation, Topic.PREPARATION, "preparation method")
        return statements + describe_selector(self.selection)

    # Prediction

    def evaluate_rows(self, samples: DetectionSamples, row_indices: np.ndarray) -> FoldResult:
        target = self.target_
        rows = target.add_labels(samples.rows).iloc[row_indices]
        outputs = self._predict_outputs(samples.inputs, samples.participant_descriptors, row_indices)
        table = format_target_keys(rows, samples.calendar).assign(**target.get_ground_truth(rows), **outputs)
        baseline_outputs = {
            name: target.predict_baseline(baseline, rows)
            for name, baseline in self.baselines_.items()
            if baseline.is_applicable(rows)
        }
        result = FoldResult(order_columns(table), baseline_outputs, notes=collect_notes(self))
        if self.reads_features:
            result.notes += self.layout_.describe_missing_features(self._build_features(samples.inputs).values)
            result.details["features"] = len(self.selected_features_)
            result.tables = tabulate_detector_diagnostics(self.personalization, self.selected_features_)
        if (coefficients := self.tabulate_coefficients(samples.response_spec.scale)) is not None:
            result.tables[COEFFICIENTS_TABLE] = coefficients
        return result

    def tabulate_coefficients(self, scale: Scale) -> pd.DataFrame | None:
        if self.feature_scales_ is None:
            return None
        return self.personalization.tabulate_coefficients(
            self.selected_features_, self.reference_values_, self.feature_scales_, scale
        )

    def predict(
        self, study: Study, execution_context: ExecutionContext, schedule: PredictionSchedule, explain: bool = False
    ) -> TaskPredictions:
        study = self._prepare_study(study)
        horizon, calendar = self.preprocessing.horizon, study.calendar
        if self.reads_earlier_rows and schedule.at is not None and schedule.earlier_times is None:
            prompts = horizon.build_prompt_rows(get_prompt_times(study), study).query("time < @schedule.at")
            schedule = replace(schedule, earlier_times=prompts[["participant"]].assign(time=get_input_times(prompts)))
        times = build_prediction_times(study, schedule)
        if schedule.every_minutes or schedule.at is not None:
            inputs = self.build_inputs(study, times, execution_context)
            keys = format_decision_keys(inputs.inputs.rows, calendar)
        else:
            inputs = self._build_row_inputs(study, horizon.build_prompt_rows(times, study), execution_context)
            keys = format_target_keys(inputs.inputs.rows, calendar)
        if (histories := inputs.inputs.histories) and self.reads_features and self.gaussian_process_:
            # The collection keeps these features, which are computed here so that they use every core.
            histories.compute_features(self.gaussian_process_, execution_context)
        return self._predict_rows(inputs, keys, explain)

    def select_live_history(self, study: Study) -> Study:
        """Restrict `study` to the responses that a prediction for new data may read."""
        return study if self.reads_dropped_responses_ else self._live_preprocessing.select_history_study(study)

    def build_inputs(self, study: Study, times: pd.DataFrame, execution_context: ExecutionContext) -> PredictionInputs:
        """Compute the inputs from the records before each of the decision `times`. The task need not be fitted.

        `study` is the result of the target's `prepare_study`. `times` is sorted by `participant` and `time`. The
        target of each row lies the lead time after its decision time.
        """
        rows = self.preprocessing.horizon.build_decision_rows(times, study)
        return self._build_row_inputs(study, rows, execution_context)

    def _build_row_inputs(
        self, study: Study, rows: pd.DataFrame, execution_context: ExecutionContext
    ) -> PredictionInputs:
        rows, history = self._live_preprocessing.add_lag_statistics(rows, study), self.select_live_history(study)
        table = self.features.extract_table(history, rows, execution_context)
        inputs = ModelInputs.from_study(history, rows, table, self.features, execution_context)
        return PredictionInputs(inputs, self.personalization.compute_descriptors(inputs.table.values, study))

    def predict_uncalibrated(self, prediction_inputs: PredictionInputs) -> np.ndarray:
        """Predict the score of each row, which a task that was fitted with `model_only` can do too."""
        inputs, descriptors = prediction_inputs.inputs, prediction_inputs.participant_descriptors
        return self._predict_raw(inputs, descriptors, np.arange(len(inputs.rows)))[:, SCORE_COLUMN]

    def predict_inputs(
        self, prediction_inputs: PredictionInputs, calendar: Calendar, explain: bool = False
    ) -> TaskPredictions:
        """Predict each row of the result of `build_inputs`, with attributions if `explain`."""
        keys = format_decision_keys(prediction_inputs.inputs.rows, calendar)
        return self._predict_rows(prediction_inputs, keys, explain)

    def _predict_rows(self, prediction_inputs: PredictionInputs, keys: pd.DataFrame, explain: bool) -> TaskPredictions:
        """Predict every row, and put the columns of `keys` before the outputs."""
        inputs, descriptors = prediction_inputs.inputs, prediction_inputs.participant_descriptors
        row_indices = np.arange(len(inputs.rows))
        outputs = self._predict_outputs(inputs, descriptors, row_indices)
        predictions = TaskPredictions(
            table=keys.assign(**outputs),
            has_input=self.compute_input_mask(inputs),
            has_sensor_data=inputs.compute_sensor_masks(),
            histories=inputs.histories,
        )
        if not self.reads_features:
            return predictions
        notes = self.layout_.describe_missing_features(self._build_features(inputs).values)
        predictions = replace(predictions, notes=notes)
        if not explain:
            return predictions
        X = self._transform_inputs(inputs, row_indices)
        attributions = compute_detection_attributions(
            self.personalization, self.target_, X, descriptors, self.reference_values_, self.layout_
        )
        return replace(predictions, explanations=attributions)

    def compute_input_mask(self, inputs: ModelInputs) -> np.ndarray:
        """Mark the rows that have any input that the fitted model reads."""
        if self.reads_answers and self.preprocessing.threshold == EXPANDING_MEAN_THRESHOLD:
            return inputs.has_earlier_response
        if self.reads_features:
            return inputs.compute_input_mask(self.layout_)
        return inputs.has_earlier_response | (not self.reads_answers)

    def predict_permuted(self, samples: DetectionSamples, row_indices: np.ndarray) -> pd.DataFrame | None:
        if not (samples.permutations and len(row_indices)):
            return None
        inputs, source_indices = select_permuted_records(samples.permutations, samples.rows["participant"], row_indices)
        rows = self.target_.add_labels(inputs.rows)
        baselines = {name: baseline for name, baseline in self.baselines_.items() if baseline.reads_answers}
        scores = {name: baseline.predict_responses(rows)[:, SCORE_COLUMN] for name, baseline in baselines.items()}
        # The clock alone predicts an episode, through the number of responses in its window.
        if self.reads_answers or self.preprocessing.episode_hours:
            descriptors = samples.participant_descriptors.iloc[source_indices]
            scores[MODEL_PREDICTOR] = self._predict_raw(inputs, descriptors, np.arange(len(rows)))[:, SCORE_COLUMN]
        return tabulate_scores(scores, rows["y"].to_numpy(), source_indices, len(samples.permutations))

    def _predict_outputs(self, inputs: ModelInputs, descriptors: pd.DataFrame, row_indices: np.ndarray) -> Outputs:
        """Predict the output columns, such as `y_prob` and `y_pred`, for `row_indices`."""
        if self._predicts_distributions:
            model = cast(DistributionRegressor, self.personalization.learners_[0].model)
            distribution = model.predict_distribution(self._transform_inputs(inputs, row_indices))
            outputs = cast(LevelDetectionTarget, self.target_).build_distribution_outputs(distribution)
        else:
            outputs = self.target_.build_outputs(self._predict_raw(inputs, descriptors, row_indices))
        return self.target_.adjust_outputs(outputs, inputs.rows.iloc[row_indices]) if self.reads_answers else outputs

    def _predict_scores(self, samples: DetectionSamples, row_indices: np.ndarray) -> np.ndarray:
        return self._predict_raw(samples.inputs, samples.participant_descriptors, row_indices)[:, SCORE_COLUMN]

    def _predict_raw(self, inputs: ModelInputs, descriptors: pd.DataFrame, row_indices: np.ndarray) -> np.ndarray:
        """Predict the uncalibrated score and the label of each row, as an array of shape (len(row_indices), 2)."""
        if isinstance(self.model, ResponseBaseline):
            return self.model.predict_responses(self.target_.add_labels(inputs.rows).iloc[row_indices])
        return self.personalization.predict(self._transform_inputs(inputs, row_indices), descriptors.iloc[row_indices])

    def _transform_inputs(self, inputs: ModelInputs, row_indices: np.ndarray) -> pd.DataFrame:
        """Apply the fitted steps 2 to 4, and return the model's input for `row_indices`."""
        X = self.layout_.align_columns(self._build_features(inputs).values)
        return transform_table(self.selection, self._apply_preparation(X, row_indices))

    def _build_features(self, inputs: ModelInputs) -> FeatureTable:
        rows = self.target_.add_labels(inputs.rows)
        table = inputs.build_fold_features(rows["threshold"], self.gaussian_process_)
        return self.target_.add_label_features(table, rows) if self.reads_answers else table

    def _apply_preparation(self, X: pd.DataFrame, row_indices: np.ndarray, is_training: bool = False) -> pd.DataFrame:
        # Zhang et al. standardise each participant on all of their rows, from both the training and the test set.
        if self._scales_per_participant or (isinstance(self.preparation, PastAlignment) and not is_training):
            return transform_table(self.preparation, X).iloc[row_indices]
        return transform_table(self.preparation, X.iloc[row_indices])

    # Samples

    def make_samples(self, study: Study, execution_context: ExecutionContext) -> DetectionSamples:
        steps = (self.preprocessing, self.features, self.personalization)
        return DetectionSamples.from_study(self._prepare_study(study), *steps, execution_context)

    def get_row_unit(self, response_unit: str) -> str:
        return WINDOW_UNIT if self.preprocessing.episode_ms else response_unit

    def get_target_params(self) -> dict[str, Any]:
        return {name: getattr(self.preprocessing, name) for name in ("lead_hours", "episode_hours", "threshold")}

    def _describe_labels(self, studies: StudyCollection, samples: DetectionSamples) -> list[Statement]:
        horizon = describe_horizon(studies, self.preprocessing, self.target_type.is_classification)
        return self._describe_outcome(studies, samples) + horizon

    def _describe_outcome(self, studies: StudyCollection, samples: DetectionSamples) -> list[Statement]:
        if self.target_type.is_classification:
            fitted_level = self.target_.threshold_ if "target_" in vars(self) else None
            return [describe_threshold(studies, samples.response_spec, self.preprocessing, fitted_level)]
        return [Statement(Topic.DATA, t"The outcome was the value on that scale, treated as continuous.", "outcome")]

    def _describe_exclusion_criteria(self, studies: StudyCollection, samples: DetectionSamples) -> list[Statement]:
        return describe_exclusion_criteria(studies, self.preprocessing, samples.dropped)

    def add_permutations(
        self, study: Study, samples: DetectionSamples, execution_context: ExecutionContext
    ) -> DetectionSamples:
        if study.has_spans or not self.target_type.predicts_probability:
            return samples
        history = self.preprocessing.select_history_study(study)
        permutations = build_permutations(history, samples.inputs, self.preprocessing, self.features, execution_context)
        return replace(samples, permutations=permutations)

    def pool_samples(self, samples_by_study: dict[str, DetectionSamples]) -> DetectionSamples:
        return DetectionSamples.pool_studies(samples_by_study)

    def check_spec(self, spec: DataSpec) -> None:
        self.preprocessing.get_fixed_threshold(spec.response_scale)

    def check_samples(self, study: Study, samples: DetectionSamples) -> None:
        check_has_both_outcomes(study)
        if self.reads_sensors:
            check_training_sensors(study, samples.rows, samples.inputs.compute_sensor_masks())

    def compute_sensor_coverage(self, samples: DetectionSamples) -> dict[str, float]:
        return samples.inputs.compute_sensor_coverage()

    def compute_sensor_masks(self, samples: DetectionSamples) -> dict[str, np.ndarray]:
        return samples.inputs.compute_sensor_masks() if self.reads_sensors else {}

    def list_fitted_sensors(self) -> list[str]:
        reads_by_name = "layout_" in vars(self) and not self.reads_only_physiology
        return list(dict.fromkeys(filter(None, self.layout_.sensors))) if reads_by_name else []

    def compute_required_history_days(self, study: Study, samples: DetectionSamples) -> float:
        reads_full_history = self.reads_answers or self.reads_earlier_rows
        return compute_required_history_days(study, samples.rows, self._build_blocks(), reads_full_history)

    def summarize_samples(
        self, study: Study, execution_context: ExecutionContext
    ) -> tuple[dict[str, Any], pd.DataFrame]:
        samples = self.make_samples(study, execution_context)
        target = self.fit_target(samples.response_spec, samples.rows)
        summary, table = summarize_responses(samples, samples.inputs, target)
        return summary | ({"sample_unit": WINDOW_UNIT} if self.preprocessing.episode_ms else {}), table

    def build_figure_files(self, study: Study, predictions: pd.DataFrame, execution_context: ExecutionContext) -> Files:
        if not study.has_spans:
            return {}
        return {"timeline.parquet": serialize_parquet(build_timeline(study, predictions, execution_context))}

    def build_series(self, study: Study) -> Study:
        return self.target_type.build_series(study, self.preprocessing)

    def _prepare_study(self, study: Study) -> Study:
        study = self.build_series(study)
        if study.has_spans and self.reads_answers:
            raise NotApplicable(
                "With data.spans, features of earlier responses would leak the span's label. "
                "Try experiment=best_wearable."
            )
        return self.target_type.prepare_study(study)

    # Properties of the configuration

    @property
    def target_type(self) -> type[DetectionTarget]:
        return DETECTION_TARGETS[self.target]

    @property
    def has_scale_specific_threshold(self) -> bool:
        return self.preprocessing.threshold not in (SCALE_MIDDLE, *DATA_DEPENDENT_THRESHOLDS)

    @property
    def reads_features(self) -> bool:
        """Whether the model reads the output of steps 2 to 4. A baseline reads only lagged response statistics."""
        return not isinstance(self.model, ResponseBaseline)

    @property
    def reads_answers(self) -> bool:
        return self.features.reads_answers if self.reads_features else cast(ResponseBaseline, self.model).reads_answers

    @property
    def reads_sensors(self) -> bool:
        return self.reads_features and self.features.reads_sensors

    @property
    def reads_only_physiology(self) -> bool:
        blocks = [block for block in self._build_blocks() if block.reads_sensors]
        return self.reads_sensors and all(isinstance(block, Physiology) for block in blocks)

    @property
    def reads_sleep(self) -> bool:
        return self.reads_sensors and any(isinstance(block, Sleep) for block in self._build_blocks())

    @property
    def reads_survey(self) -> bool:
        clusters_by_survey = isinstance(self.personalization, SimilarUser) and self.personalization.by != "sensors"
        return self.features.survey or clusters_by_survey

    @property
    def is_self_calibrated(self) -> bool:
        """Whether the model calibrates itself on held-out participants, and no other step invalidates that."""
        is_unmodified = isinstance(self.resampling, NoResampling) and type(self.personalization) is Generalised
        return is_unmodified and isinstance(self.model, Blend | Stack | DistributionRegressor)

    @property
    def _live_preprocessing(self) -> Preprocessing:
        """The exclusion rules for single responses. Those for whole participants or days apply only in training."""
        return replace(
            self.preprocessing, min_reports=1, max_class_ratio=None, first_reports=None, drop_first_day=False
        )

    @property
    def _predicts_distributions(self) -> bool:
        return self.is_self_calibrated and isinstance(self.model, DistributionRegressor)

    @property
    def reads_earlier_rows(self) -> bool:
        """Whether a row's score depends on which other rows are predicted with it."""
        return (
            self._scales_per_participant
            or isinstance(self.preparation, PastAlignment)
            or isinstance(self.personalization, SimilarUser)
        )

    @property
    def _scales_per_participant(self) -> bool:
        return isinstance(self.preparation, Preparation) and self.preparation.normalise == "per_person"

    def _build_blocks(self) -> list[Block]:
        """Build the per-participant feature blocks that the model reads."""
        blocks = self.features.build_blocks() if self.reads_features else []
        return [block for block in blocks if isinstance(block, Block)]
