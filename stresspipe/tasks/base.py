"""The `Task` interface, and the containers for its samples and predictions."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stresspipe.data.calendar import ROW_KEY_COLUMNS, Calendar
from stresspipe.data.collection import StudyCollection
from stresspipe.data.row_times import INPUT_TIME_COLUMN
from stresspipe.data.scale import Scale
from stresspipe.data.spec import DataSpec
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.evaluation.scoring import Scoring, get_scoring
from stresspipe.factor import Factor, fitted_field
from stresspipe.models.baselines import ResponseBaseline
from stresspipe.models.gaussian_process.features import HistoryCollection
from stresspipe.tasks.prompt_methods import describe_prompt_outcomes
from stresspipe.tasks.sample_methods import describe_exclusions, describe_responses, describe_sensors
from stresspipe.tasks.targets import TargetName
from stresspipe.tasks.targets.base import Outputs, Target
from stresspipe.utils.cache import Cache
from stresspipe.utils.methods import Statement
from stresspipe.utils.outputs import Files
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import Estimator, Forecaster

# Each baseline's predictions by its name, with the same rows and columns as the model's.
BaselinePredictions = Mapping[str, pd.DataFrame]
_COLUMN_ORDER = (*ROW_KEY_COLUMNS, INPUT_TIME_COLUMN, "fold", "y_true", "y_prob", "y_pred", "y_low", "y_high")


@dataclass(frozen=True)
class PredictionSchedule:
    """A schedule of prediction times. The default is every prompt, with or without a response.

    Attributes
    ----------
    every_minutes : float, optional
        The step of a regular grid that covers each participant's records.
    at : int, optional
        The last prediction time, in Unix milliseconds.
    earlier_times : DataFrame, optional
        With `at`: the `participant` and `time` of further predictions.
    """

    every_minutes: float | None = None
    at: int | None = None
    earlier_times: pd.DataFrame | None = None


@dataclass(frozen=True)
class Samples:
    """The rows that a task is cross-validated on.

    Attributes
    ----------
    rows : DataFrame
        One row per sample, sorted by its columns `participant` and `time`.
    strata : ndarray of shape (n_samples,)
        Class labels for stratified splitters.
    dropped : dict of str to int
        The number of records that each exclusion rule removed.
    cache_key : str
        A hash that identifies the content.
    response_spec : ResponseSpec
        The response scale, items and construct.
    calendar : Calendar
        Converts `time` to local time, or to day and beep numbers.
    dropped_in_sampling : dict of str to int
        The subset of `dropped` that is due to the task's rules rather than to loading the study.
    excluded_ids : dict of str to list of str
        The participants whom each rule of `dropped_in_sampling` left without a sample.
    """

    rows: pd.DataFrame
    strata: np.ndarray
    dropped: dict[str, int]
    cache_key: str
    response_spec: ResponseSpec
    calendar: Calendar
    dropped_in_sampling: dict[str, int]
    excluded_ids: dict[str, list[str]]


@dataclass
class FoldResult:
    """The predictions of one fitted task for a subset of the samples.

    Attributes
    ----------
    predictions : DataFrame
        Indexed by the position of each prediction's row in `Samples.rows`.
    baselines : dict
        For each baseline, the output columns that replace the model's in `predictions`.
    details : dict
        Additional columns for the fold's row in folds.parquet.
    tables : dict of str to DataFrame
        Diagnostic tables, such as feature importances, by file stem.
    notes : list of str
        Warnings from fitting and prediction.
    permuted_predictions : DataFrame, optional
        The output of `Task.predict_permuted`.
    statements : list of Statement
        The output of `Task.describe_fit`.
    """

    predictions: pd.DataFrame
    baselines: dict[str, Outputs]
    details: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    permuted_predictions: pd.DataFrame | None = None
    statements: list[Statement] = field(default_factory=list)

    def select_rows(self, row_mask: np.ndarray) -> Self:
        """Select the model's and the baselines' predictions where `row_mask` is true."""
        baselines = {
            name: {column: values[row_mask] for column, values in outputs.items()}
            for name, outputs in self.baselines.items()
        }
        return replace(self, predictions=self.predictions[row_mask], baselines=baselines)


@dataclass(frozen=True)
class TaskPredictions:
    """The predictions of a fitted task for new data, with the availability of their inputs.

    Attributes
    ----------
    table : DataFrame
        One row per prediction.
    has_input : ndarray of bool, shape (len(table),)
        Whether the row has any input that the model reads.
    has_sensor_data : dict of str to ndarray of bool
        For each sensor, whether a row has any non-missing feature of it. The rows are those of `input_rows` if that
        is set, and otherwise those of `table`.
    notes : list of str
        Warnings about the new data.
    input_rows : DataFrame, optional
        The participants and times at which the inputs were read, if they differ from those of `table`.
    explanations : DataFrame, optional
        The attributions of each row's score.
    histories : optional
        The participants' response histories, if the task fits a Gaussian process to them.
    """

    table: pd.DataFrame
    has_input: np.ndarray
    has_sensor_data: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    input_rows: pd.DataFrame | None = None
    explanations: pd.DataFrame | None = None
    histories: HistoryCollection | None = None


class Task[SamplesT: Samples](Factor, ABC):
    """Base class of a pipeline from a study to predictions.

    As in scikit-learn's `Pipeline`, the steps are fitted in place.

    Parameters
    ----------
    model : estimator, baseline or forecaster
    target : {"high", "level", "receptivity"}, default "high"
        Whether to classify responses as high, to regress their level, or to classify prompts as answered.
    """

    name: ClassVar[str]

    model: Estimator | ResponseBaseline | Forecaster
    target: TargetName = "high"

    target_: Target = fitted_field()

    @property
    @abstractmethod
    def target_type(self) -> type[Target]:
        """The class that implements `target` for this task."""

    @property
    def scoring(self) -> Scoring:
        """The metrics for this task and target."""
        return get_scoring(self.name, self.target)

    @property
    def reads_sensors(self) -> bool:
        """Whether predictions depend on sensor data."""
        return False

    @property
    def reads_only_physiology(self) -> bool:
        """Whether sensors are matched by physiological signal, so their names and other parameters are irrelevant."""
        return False

    @property
    def reads_sleep(self) -> bool:
        """Whether predictions depend on the sleep stream that `data.sleep` names."""
        return False

    @property
    def reads_survey(self) -> bool:
        """Whether predictions depend on the participant survey."""
        return False

    @property
    @abstractmethod
    def has_scale_specific_threshold(self) -> bool:
        """Whether `preprocessing.threshold` is a response value, which is valid on only one scale."""

    @property
    def reads_answers(self) -> bool:
        """Whether predictions depend on the participant's earlier responses."""
        return True

    def get_row_unit(self, response_unit: str) -> str:
        """Return the noun for one sample of a study whose `reports` are counted in `response_unit`."""
        return response_unit

    def get_target_params(self) -> dict[str, Any]:
        """Return the parameters that define the target, as keys of metrics.json and inspection.json."""
        return {}

    def compute_required_history_days(self, study: Study, samples: SamplesT) -> float:
        """Compute how many days of data a participant needs for predictions comparable to those in training."""
        return 0

    def describe_unused_inputs(self, study: Study) -> list[str]:
        """Return notes on the parts of `study` that the task ignores, although a user may expect it to read them."""
        return []

    def compute_sensor_coverage(self, samples: SamplesT) -> dict[str, float]:
        """Compute, for each sensor, the fraction of `samples` that have a non-missing feature of it."""
        return {}

    def compute_sensor_masks(self, samples: SamplesT) -> dict[str, np.ndarray]:
        """Mark, for each sensor that the model reads, the `samples` that have a non-missing feature of it."""
        return {}

    def list_fitted_sensors(self) -> list[str]:
        """List the sensors that a fitted task reads by name. The list of an unfitted task is empty."""
        return []

    def build_series(self, study: Study) -> Study:
        """Return `study` with the series that the task predicts in `reports`: its responses, or its prompts."""
        return study

    def check_samples(self, study: Study, samples: SamplesT) -> None:
        """Raise UserError if a fault in the data would invalidate the results."""
        return

    def check_spec(self, spec: DataSpec) -> None:
        """Raise UserError if a parameter is incompatible with the study that `spec` describes."""
        return

    @abstractmethod
    def make_samples(self, study: Study, execution_context: ExecutionContext) -> SamplesT:
        """Apply the exclusion rules to `study`, and extract the features that do not depend on a fold."""

    def add_permutations(self, study: Study, samples: SamplesT, execution_context: ExecutionContext) -> SamplesT:
        """Add copies of the samples with responses permuted within participants, if a metric needs a null value."""
        return samples

    def predict_permuted(self, samples: SamplesT, row_indices: np.ndarray) -> pd.DataFrame | None:
        """Predict `row_indices` of each permuted copy, in the form that `add_null_aucs` reads, by sample row."""
        return None

    @abstractmethod
    def pool_samples(self, samples_by_study: dict[str, SamplesT]) -> SamplesT:
        """Concatenate `rows` and the task-specific fields of several studies' samples, which share one scale."""

    @abstractmethod
    def fit(self, samples: SamplesT, train_indices: np.ndarray, cache: Cache, *, model_only: bool = False) -> Self:
        """Fit every step and the baselines on the training rows only.

        Parameters
        ----------
        samples : Samples
            The output of `make_samples`.
        train_indices : ndarray of int, shape (n_train,)
            The positions of the training rows in `samples.rows`.
        cache : Cache
            Shares intermediate fits between folds and runs.
        model_only : bool, default False
            Whether to skip the baselines, the calibration and the prediction interval, as an inner fold does.

        Returns
        -------
        self

        Raises
        ------
        NotApplicable
            If the model cannot be fitted on these rows.
        """

    @abstractmethod
    def fit_baselines(self, samples: SamplesT, train_indices: np.ndarray) -> None:
        """Fit the baselines of an already fitted task on the rows `train_indices`."""

    def describe_target(self, response_spec: ResponseSpec, study: Study | None = None) -> str:
        """Describe what the fitted task predicts on the scale of `response_spec`, or on that of `study` if given."""
        if (
            study is None
            or study.reports.empty
            or self.target_type.prepare_scale(study.scale).codes == response_spec.scale.codes
        ):
            return self.target_.describe_target(response_spec)
        return self.target_.describe_mapped_target(ResponseSpec.from_study(study), response_spec.scale)

    def describe_fit(self) -> list[Statement]:
        """Describe what each fitted step did, from the state that a saved model also has."""
        return []

    def tabulate_coefficients(self, scale: Scale) -> pd.DataFrame | None:
        """Tabulate the linear part of the model, which was fitted on the response `scale`. None if it has none."""
        return None

    def describe_samples(self, studies: StudyCollection, samples: SamplesT) -> list[Statement]:
        """Describe how `samples` were made from `studies`: the response, its labels, the exclusions and the sensors."""
        sensor_names = [name for name, has_data in self.compute_sensor_masks(samples).items() if has_data.any()]
        if studies.studies[0].prompt_series:
            outcome = describe_prompt_outcomes(studies)
        else:
            outcome = [*describe_responses(studies), *self._describe_labels(studies, samples)]
        return [
            *outcome,
            *describe_exclusions(studies.list_exclusions(samples.dropped, samples.excluded_ids)),
            *self._describe_exclusion_criteria(studies, samples),
            *(describe_sensors(studies, sensor_names) if self.reads_sensors else []),
        ]

    @abstractmethod
    def _describe_labels(self, studies: StudyCollection, samples: SamplesT) -> list[Statement]:
        """Describe how the responses became the targets of `samples`."""

    def _describe_exclusion_criteria(self, studies: StudyCollection, samples: SamplesT) -> list[Statement]:
        """Define the terms in the task's exclusion counts."""
        return []

    @abstractmethod
    def evaluate_rows(self, samples: SamplesT, row_indices: np.ndarray) -> FoldResult:
        """Predict the rows `row_indices` with the fitted model and baselines, and attach the true labels."""

    def compute_extra_metrics(
        self,
        samples: SamplesT,
        predictions: pd.DataFrame,
        baselines: BaselinePredictions,
        evaluation: Evaluation,
        execution_context: ExecutionContext,
    ) -> tuple[dict[str, Any], Files]:
        """Compute the task-specific metrics and output files from the predictions of all folds."""
        return self.target_type.compute_extra_metrics(predictions, baselines), {}

    def describe_extra_metrics(self, metrics: dict[str, Any], files: Files) -> list[Statement]:
        """Describe the analyses of `compute_extra_metrics`, from a run's `metrics` and `files`."""
        return []

    def build_figure_files(self, study: Study, predictions: pd.DataFrame, execution_context: ExecutionContext) -> Files:
        """Build the output files that only the report's figures read."""
        return {}

    @abstractmethod
    def summarize_samples(
        self, study: Study, execution_context: ExecutionContext
    ) -> tuple[dict[str, Any], pd.DataFrame]:
        """Return summary counts and a table of the samples, for `action=inspect`."""

    @abstractmethod
    def predict(
        self, study: Study, execution_context: ExecutionContext, schedule: PredictionSchedule, explain: bool = False
    ) -> TaskPredictions:
        """Apply the fitted task to a new `study` at the times of `schedule`, with attributions if `explain`."""

    @abstractmethod
    def _predict_scores(self, samples: SamplesT, row_indices: np.ndarray) -> np.ndarray:
        """Predict the fitted model's uncalibrated scores or levels, with `row_indices` along the first axis."""

    def _fit_predict_held_out(self, samples: SamplesT, cache: Cache, train_indices: np.ndarray) -> np.ndarray:
        """Fit a copy of this unfitted task on `train_indices`, and score all other rows. Training rows get NaN."""

        def compute_scores() -> np.ndarray:
            task = copy.deepcopy(self).fit(samples, train_indices, cache, model_only=True)
            held_out_indices = np.setdiff1d(np.arange(len(samples.rows)), train_indices)
            held_out_scores = task._predict_scores(samples, held_out_indices)
            scores = np.full((len(samples.rows), *held_out_scores.shape[1:]), np.nan)
            scores[held_out_indices] = held_out_scores
            return scores

        cache_key = cache.make_key("held-out scores", samples.cache_key, self, train_indices)
        return cache.get_or_compute(cache_key, compute_scores)


def order_columns(predictions: pd.DataFrame) -> pd.DataFrame:
    """Move the identifier, label and prediction columns to the front, in their standard order."""
    leading_columns = [name for name in _COLUMN_ORDER if name in predictions]
    return predictions[list(dict.fromkeys([*leading_columns, *predictions]))]
