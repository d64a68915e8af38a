"""Cross-validation of a task (steps 5 and 8): split the samples, and fit and test each fold."""

import numpy as np

from stresspipe.aggregation import (
    CrossValidationResult,
    FoldOutcome,
    FoldResults,
    compute_fold_scores,
    select_predicted_rows,
)
from stresspipe.data.collection import StudyCollection
from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.steps.split import Fold, describe_split, find_split_leakage, generate_folds
from stresspipe.tasks.base import Samples, Task
from stresspipe.tasks.multi_study import build_collection_samples, build_collection_series
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import HasDevice, Splitter, clone_with_seed

# Training scores are computed on an evenly spaced subsample of at most this size.
_MAX_SCORED_TRAIN_ROW_COUNT = 2000
# The folds of a study up to this size may finish sooner than worker processes can start.
_MAX_SMALL_STUDY_ROW_COUNT = 5000


def cross_validate(
    study: Study | StudyCollection,
    task: Task,
    split: Splitter,
    evaluation: Evaluation,
    seed: int = 0,
    execution_context: ExecutionContext | None = None,
) -> CrossValidationResult:
    """Fit a task on each fold of a study, and score it and the baselines on the test rows.

    Parameters
    ----------
    study : Study or StudyCollection
        One study, or several to pool.
    task : Detection or Forecasting
        The pipeline. It is copied for each fold, and stays unfitted.
    split : splitter
        A built-in or scikit-learn splitter. If it takes `groups`, it receives the participant ids.
    evaluation : Evaluation
        The confidence level, the resampling of the intervals, and the number of seeds.
    seed : int, default 0
        The seed of every `random_state` that is None.
    execution_context : ExecutionContext, optional
        The cache and the number of workers. By default, nothing is cached and all cores are used.

    Returns
    -------
    CrossValidationResult
        The metrics, the test predictions and the per-fold scores.
    """
    studies = build_collection_series(StudyCollection.from_data(study), task)
    execution_context = execution_context or ExecutionContext()
    with execution_context.time_step("features"):
        samples = build_collection_samples(studies, task, execution_context, with_permutations=True)
    folds = generate_folds(clone_with_seed(split, seed), samples.rows, samples.strata)
    seeds = range(seed, seed + evaluation.seeds)
    with execution_context.time_step("folds"), execution_context.cache.ensure_directory() as cache:
        fits = [(clone_with_seed(task, repeat_seed), fold) for repeat_seed in seeds for fold in folds]
        outcomes = _run_folds(samples, fits, execution_context, cache)
    outcomes_by_seed = [outcomes[index * len(folds) : (index + 1) * len(folds)] for index in range(len(seeds))]
    with execution_context.time_step("evaluation"):
        leakage_reasons = find_split_leakage(split, samples.rows, folds)
        design = describe_split(split, samples.rows, folds)
        results = FoldResults(studies, task, samples, folds, outcomes_by_seed, leakage_reasons, design)
        return results.aggregate(evaluation, execution_context)


def fit_on_all_samples(samples: Samples, task: Task, seed: int, execution_context: ExecutionContext) -> Task:
    """Fit a seeded copy of `task` on all rows of `samples`, and return it."""
    arguments = (clone_with_seed(task, seed), samples, np.arange(len(samples.rows)), execution_context.cache)
    with execution_context.time_step("fit"):
        return execution_context.run_in_processes(type(task).fit, [arguments], "Fitting")[0]


def _run_folds(
    samples: Samples, fits: list[tuple[Task, Fold]], execution_context: ExecutionContext, cache: Cache
) -> list[FoldOutcome]:
    """Return the outcome of each of `fits`, and run those that are not cached.

    The cache key omits the test rows, so splits with the same training rows share one fit.
    """
    cache_keys = [cache.make_key("fold", samples.cache_key, task, fold.train) for task, fold in fits]
    outcomes = {key: cache.get(key) for key in cache_keys}
    pending_calls = {
        key: (key, task, samples, fold.train, cache)
        for key, (task, fold) in zip(cache_keys, fits, strict=True)
        if outcomes[key] is None
    }
    execution_context.reused_fold_count += len(cache_keys) - len(pending_calls)
    trains_networks = any(isinstance(task.model, HasDevice) for task, _ in fits)
    start_serially = len(samples.rows) <= _MAX_SMALL_STUDY_ROW_COUNT and not trains_networks
    new_outcomes = execution_context.run_in_processes(
        _run_fold, list(pending_calls.values()), "Fitting folds", start_serially
    )
    outcomes |= zip(pending_calls, new_outcomes, strict=True)
    return [outcomes[key] for key in cache_keys]


def _run_fold(cache_key: str, task: Task, samples: Samples, train_indices: np.ndarray, cache: Cache) -> FoldOutcome:
    """Fit `task` on `train_indices`, predict all other rows, score a subsample of the training rows, and cache that."""
    held_out_indices = np.setdiff1d(np.arange(len(samples.rows)), train_indices)
    subsample_indices = train_indices[:: len(train_indices) // _MAX_SCORED_TRAIN_ROW_COUNT + 1]
    try:
        fitted_task = task.fit(samples, train_indices, cache)
    except NotApplicable as error:
        return cache.put(cache_key, str(error))
    result = fitted_task.evaluate_rows(samples, np.union1d(subsample_indices, held_out_indices))
    result.permuted_predictions = fitted_task.predict_permuted(samples, held_out_indices)
    result.statements = fitted_task.describe_fit()
    result.details["labels"] = fitted_task.describe_target(samples.response_spec)
    result.details |= compute_fold_scores("train", task, select_predicted_rows(result, subsample_indices).predictions)
    return cache.put(cache_key, result.select_rows(result.predictions.index.isin(held_out_indices)))
