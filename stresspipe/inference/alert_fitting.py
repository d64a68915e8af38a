"""Fitting the alert policy: the hours with evidence, and out-of-fold scores at the training decision points."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from stresspipe.data.collection import StudyCollection
from stresspipe.data.row_times import find_latest_rows, get_input_times
from stresspipe.data.study import Study
from stresspipe.inference.status import STATUS_OK, compute_status, summarize_recency
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.policies.thresholds import AlertReference
from stresspipe.policies.windows import compute_evidence_mask, count_rows_by_hour, find_evidence_hours, localize_points
from stresspipe.sensors.streams import DAY
from stresspipe.serialization.model_file import SavedModel
from stresspipe.serialization.provenance import Provenance
from stresspipe.tasks.base import Samples, Task
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.detection_samples import DetectionSamples
from stresspipe.tasks.input_checks import InputRecency
from stresspipe.tasks.inputs import PredictionInputs
from stresspipe.tasks.schedule import build_time_grid, find_record_ranges, get_prompt_times
from stresspipe.utils.cache import Cache
from stresspipe.utils.outputs import Files, serialize_csv
from stresspipe.utils.parallel import ExecutionContext

# A larger study's threshold is fitted on a random sample of its participant-weeks.
_MAX_REFERENCE_POINT_COUNT = 60_000
_WEEK_MS = 7 * DAY


@dataclass(frozen=True)
class DecisionGrid:
    """Decision points with the inputs that a live prediction would have. It does not depend on a fit.

    Attributes
    ----------
    points : DataFrame
        The columns of `localize_points` and `summarize_recency`, and `has_prompt`.
    inputs : PredictionInputs
    """

    points: pd.DataFrame
    inputs: PredictionInputs

    @classmethod
    def from_times(
        cls, task: Detection, study: Study, times: pd.DataFrame, step_ms: int, execution_context: ExecutionContext
    ) -> Self:
        """Compute the inputs at `times`, which are sorted multiples of `step_ms`. `study` is from `read_as_live`."""
        inputs = task.build_inputs(study, times, execution_context)
        recency = InputRecency.from_study(study, times, task.reads_answers, list(inputs.inputs.compute_sensor_masks()))
        prompts = get_prompt_times(study)
        has_prompt = mask_times(times, prompts.assign(time=prompts["time"] // step_ms * step_ms))
        points = localize_points(times, study.calendar).join(summarize_recency(recency))
        return cls(points.assign(has_prompt=has_prompt), inputs)

    def select_rows(self, row_mask: np.ndarray) -> Self:
        """Select the decision points in `row_mask`."""
        return type(self)(self.points[row_mask], self.inputs.select_rows(row_mask))


def supports_alerts(task: Task) -> bool:
    """Return whether `task` predicts the probability of a high response."""
    return isinstance(task, Detection) and task.target == "high"


def read_as_live(study: Study, task: Task, provenance: Provenance) -> Study:
    """Return the training `study` as `action=predict` reads it on a grid."""
    return provenance.align_study(study, task)[0].move_dated_responses_to_day_end()


def fit_alert_policy(
    model: SavedModel,
    unfitted_task: Task,
    studies: StudyCollection,
    samples: Samples,
    policy: AlertPolicy,
    execution_context: ExecutionContext,
) -> None:
    """Set `evidence_hours` and the alert fields in the provenance of `model`, which is fitted on all `samples`.

    A model of several studies gets no reference, because their scores and decision points are not comparable.
    """
    task, provenance = model.task, model.provenance
    timed_studies = [study for study in studies.studies if study.calendar.has_timestamps]
    if not (isinstance(task, Detection) and timed_studies):
        return
    counts_by_study = (
        [count_rows_by_hour(study.reports, study.calendar) for study in timed_studies]
        if studies.is_pooled
        else [count_rows_by_hour(samples.rows, samples.calendar)]
    )
    provenance.evidence_hours = sorted(set().union(*map(find_evidence_hours, counts_by_study)))
    if studies.is_pooled or not supports_alerts(task):
        return
    assert isinstance(unfitted_task, Detection) and isinstance(samples, DetectionSamples)
    study, train_indices = read_as_live(studies.single_study, task, provenance), np.arange(len(samples.rows))
    ranges = find_record_ranges(study, policy.step_ms)
    times = select_reference_times(task, samples, train_indices, ranges, provenance.evidence_hours, policy.step_ms)
    if times.empty:
        return
    grid = DecisionGrid.from_times(task, study, times, policy.step_ms, execution_context)
    arguments = (task, unfitted_task, samples, train_indices, grid, provenance.required_history_days)
    [scores] = execution_context.run_in_processes(
        predict_reference_scores, [(*arguments, execution_context.cache)], "Fitting alert thresholds"
    )
    if len(points := grid.points.assign(score=scores)[np.isfinite(scores)]):
        provenance.alert_reference = AlertReference(step_ms=policy.step_ms).fit(points)
        provenance.alert_params = policy.get_changed_rules()


def build_threshold_files(model: SavedModel, study: Study, policy: AlertPolicy) -> Files:
    """Build alert_thresholds.csv: the threshold that `action=predict` will use with `policy`, for each budget."""
    task, provenance = model.task, model.provenance
    if not (isinstance(task, Detection) and (reference := provenance.alert_reference)):
        return {}
    window = policy.build_window(
        provenance.evidence_hours, task.preprocessing.horizon.lead_ms, study.calendar.day_end_ms
    )
    rows = [
        (budget, reference.select_threshold(replace(policy, per_day=budget), window, policy.step_ms))
        for budget in policy.list_budgets()
    ]
    return {"alert_thresholds.csv": serialize_csv(pd.DataFrame(rows, columns=["per_day", "threshold"]))}


def select_reference_times(
    task: Detection,
    samples: DetectionSamples,
    train_indices: np.ndarray,
    ranges: pd.DataFrame,
    evidence_hours: list[int],
    step_ms: int,
) -> pd.DataFrame:
    """Select the decision points with evidence that belong to the training rows. `ranges` has each record's extent."""
    has_evidence = compute_evidence_mask(evidence_hours, task.preprocessing.horizon.lead_ms)
    ranges = ranges[ranges["participant"].isin(samples.rows["participant"].iloc[train_indices])]
    weeks = ranges.loc[ranges.index.repeat(-((ranges["start"] - ranges["end"]) // _WEEK_MS))]
    starts = weeks["start"].to_numpy() + weeks.groupby(level=0).cumcount().to_numpy() * _WEEK_MS
    weeks = weeks.assign(start=starts, end=np.minimum(starts + _WEEK_MS, weeks["end"]))
    max_week_count = int(_MAX_REFERENCE_POINT_COUNT * step_ms / (_WEEK_MS * has_evidence.mean()))
    sampled_indices = np.sort(np.random.default_rng(0).permutation(len(weeks))[:max_week_count])
    times = build_time_grid(weeks.iloc[sampled_indices], step_ms)
    times = times[has_evidence[localize_points(times, samples.calendar)["minute"]]]
    return times[np.isin(assign_to_samples(samples, times), train_indices)].reset_index(drop=True)


def assign_to_samples(samples: DetectionSamples, times: pd.DataFrame) -> np.ndarray:
    """Assign each decision point to the sample whose fold it shares, and return that sample's index, or -1 for none.

    It is the participant's last sample whose inputs end by then, or else their first. So a split in time never tests
    a decision point that precedes a training label.
    """
    input_times, is_first = get_input_times(samples.rows), ~samples.rows["participant"].duplicated()
    return find_latest_rows(samples.rows[["participant"]].assign(time=input_times.mask(is_first, -(2**53))), times)


def predict_reference_scores(
    task: Detection,
    unfitted_task: Detection,
    samples: DetectionSamples,
    train_indices: np.ndarray,
    grid: DecisionGrid,
    min_history_days: float,
    cache: Cache,
) -> np.ndarray:
    """Predict the probability of high at the training decision points `grid`, by inner cross-validation.

    The fitted `task` would be overconfident on its own participants, so it only calibrates the scores. The result is
    NaN at a point that no inner fold predicts, or whose status would allow no alert.
    """
    scores, sample_indices = np.full(len(grid.points), np.nan), assign_to_samples(samples, grid.points)

    def fit_and_predict(fit_indices: np.ndarray) -> np.ndarray:
        inner_task = copy.deepcopy(unfitted_task).fit(samples, fit_indices, cache, model_only=True)
        if (is_held_out := ~np.isin(sample_indices, fit_indices)).any():
            scores[is_held_out] = inner_task.predict_uncalibrated(grid.inputs.select_rows(is_held_out))
        return np.zeros(len(samples.rows))

    task.make_inner_cv(samples, train_indices, fit_and_predict).predict_out_of_fold()
    is_scored = task.compute_input_mask(grid.inputs.inputs) & np.isfinite(scores)
    is_eligible = compute_status(grid.points, is_scored, min_history_days) == STATUS_OK
    return np.where(is_eligible, task.target_.convert_scores(scores), np.nan)


def mask_times(times: pd.DataFrame, selected_times: pd.DataFrame) -> np.ndarray:
    """Mark the rows of `times` whose `participant` and `time` occur in `selected_times`."""
    index, selected_index = (
        pd.MultiIndex.from_frame(table[["participant", "time"]]) for table in (times, selected_times)
    )
    return index.isin(selected_index)
