"""The fits of an alert backtest.

Each fold fits a model as `action=fit` would on the fold's training data, and scores the held-out decision points as
`action=predict` would.
"""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable
from stresspipe.inference.alert_fitting import (
    DecisionGrid,
    assign_to_samples,
    mask_times,
    predict_reference_scores,
    select_reference_times,
)
from stresspipe.inference.status import compute_status
from stresspipe.policies.windows import count_rows_by_hour, find_evidence_hours
from stresspipe.steps.split import Fold
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.detection_samples import DetectionSamples
from stresspipe.tasks.schedule import build_time_grid, find_record_ranges
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext

EWMA_POLICY = "fading_mean"


@dataclass(frozen=True)
class FoldScores:
    """What one fold's fits contribute to a backtest. It does not depend on the policy's limits.

    Attributes
    ----------
    points : DataFrame
        The held-out decision points, with `y_prob`, `status`, `label_threshold` and the EWMA's probability.
    evidence_hours : list of int
    training_points : DataFrame
        The eligible training decision points, with the model's out-of-fold `score` and the EWMA's probability.
    """

    points: pd.DataFrame
    evidence_hours: list[int]
    training_points: pd.DataFrame


def score_folds(
    task: Detection,
    study: Study,
    samples: DetectionSamples,
    folds: list[Fold],
    step_ms: int,
    execution_context: ExecutionContext,
) -> dict[int, FoldScores]:
    """Compute or fetch the scores of each fold that has a decision point and can be fitted."""
    ranges = find_record_ranges(study, step_ms)
    ranges = ranges[ranges["participant"].isin(samples.rows["participant"])]
    with execution_context.cache.ensure_directory() as cache:
        keys = {
            number: cache.make_key("alert fold", samples.cache_key, study.cache_key, task, step_ms, *fold)
            for number, fold in enumerate(folds)
        }
        results = {number: cache.get(key) for number, key in keys.items()}
        if pending_numbers := [number for number, result in results.items() if result is None]:
            grid = DecisionGrid.from_times(task, study, build_time_grid(ranges, step_ms), step_ms, execution_context)
            calls = []
            for number in pending_numbers:
                participant_ids = samples.rows["participant"]
                rows = samples.rows[participant_ids.isin(participant_ids.iloc[folds[number].train])]
                min_history_days = task.compute_required_history_days(study, replace(samples, rows=rows))
                calls.append((task, samples, folds[number], grid, ranges, step_ms, min_history_days, cache))
            new_results = execution_context.run_in_processes(_score_fold, calls, "Replaying alerts")
            results |= {
                number: cache.put(keys[number], result)
                for number, result in zip(pending_numbers, new_results, strict=True)
            }
    if not (scores := {number: result for number, result in results.items() if isinstance(result, FoldScores)}):
        raise NotApplicable(next(iter(results.values())))
    return scores


def _score_fold(
    unfitted_task: Detection,
    samples: DetectionSamples,
    fold: Fold,
    grid: DecisionGrid,
    ranges: pd.DataFrame,
    step_ms: int,
    min_history_days: float,
    cache: Cache,
) -> FoldScores | str:
    """Fit on the training participants of `fold` alone, and score the decision points. Return the reason on failure."""
    is_test = np.isin(assign_to_samples(samples, grid.points), fold.test)
    if not is_test.any():
        return "no held-out response has a decision point"
    participant_ids = samples.rows["participant"]
    has_training_rows = participant_ids.isin(participant_ids.iloc[fold.train]).to_numpy()
    samples, train_indices = samples.select_participants(has_training_rows), has_training_rows.cumsum()[fold.train] - 1
    try:
        task = copy.deepcopy(unfitted_task).fit(samples, train_indices, cache)
    except NotApplicable as error:
        return str(error)
    evidence_hours = find_evidence_hours(count_rows_by_hour(samples.rows.iloc[train_indices], samples.calendar))
    times = select_reference_times(task, samples, train_indices, ranges, evidence_hours, step_ms)
    training_points = pd.DataFrame()
    if len(times):
        training = grid.select_rows(mask_times(grid.points, times))
        scores = predict_reference_scores(
            task, unfitted_task, samples, train_indices, training, min_history_days, cache
        )
        training_points = training.points.assign(score=scores, **{EWMA_POLICY: _predict_ewma(task, training)})
        training_points = training_points[np.isfinite(scores)]
    # Whole records are scored, because some steps read a participant's earlier rows.
    has_test_points = grid.points["participant"].isin(grid.points["participant"][is_test]).to_numpy()
    test = grid.select_rows(has_test_points)
    predictions = task.predict_inputs(test.inputs, samples.calendar)
    is_scored = predictions.has_input & predictions.table["y_pred"].notna().to_numpy()
    points = test.points.assign(
        y_prob=np.where(is_scored, predictions.table["y_prob"], np.nan),
        status=compute_status(test.points, is_scored, min_history_days),
        label_threshold=task.target_.add_labels(test.inputs.inputs.rows)["threshold"].to_numpy(),
        **{EWMA_POLICY: _predict_ewma(task, test)},
    )
    return FoldScores(points[is_test[has_test_points]], evidence_hours, training_points)


def _predict_ewma(task: Detection, grid: DecisionGrid) -> np.ndarray:
    """Predict the probability of high at each decision point with the fitted task's EWMA baseline, or else 0."""
    rows = task.target_.add_labels(grid.inputs.inputs.rows)
    return np.nan_to_num(task.target_.predict_baseline(task.baselines_[EWMA_POLICY], rows)["y_prob"])
