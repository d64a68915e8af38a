"""The metrics of classifiers, regressors and decision policies.

A scorer takes a weight for each participant, so that one call gives a score and its jackknife replicates. `weights` has
the shape (replicate_count, participant_count), with the participants in sorted order. Each score has the shape
(replicate_count,).
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stresspipe.evaluation.intervals import Scorer

FORECAST_METRICS = ("accuracy", "f1_macro", "precision", "recall")
DETECTION_METRICS = ("accuracy", "f1_positive", "f1_macro", "auc", "precision", "recall")
FOLD_MEAN_SUFFIX = "_folds"
_MAX_AUC_BATCH_CELLS = 2_000_000
_THRESHOLD_QUANTILES = np.linspace(0.02, 0.98, 49)
# The column of the participant's expanding mean before each response. It is NaN at their first response.
EXPANDING_MEAN_COLUMN = "mean_so_far"
# A smaller sum of squared deviations is the rounding error of a constant series.
_MIN_SUM_OF_SQUARES = 1e-14


def compute_detection_scores(predictions: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the `DETECTION_METRICS` as means over folds, the within-participant AUC and the Brier score."""
    y_true, y_prob, y_pred = (predictions[name].to_numpy() for name in ("y_true", "y_prob", "y_pred"))

    def score_fold(rows: np.ndarray, participant_codes: np.ndarray, fold_weights: np.ndarray) -> dict[str, np.ndarray]:
        by_participant = compute_confusion_matrices(y_true[rows], y_pred[rows], participant_codes, 2)
        scores = compute_classification_metrics(np.tensordot(fold_weights, by_participant, 1))
        return scores | {"auc": _compute_weighted_auc(y_true[rows], y_prob[rows], participant_codes, fold_weights)}

    fold_means = _average_over_folds(predictions, weights, score_fold, DETECTION_METRICS)
    return fold_means | compute_within_participant_auc(predictions, weights) | compute_brier_score(predictions, weights)


def compute_within_participant_auc(predictions: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the weighted mean of the participants' AUCs."""
    return {"auc_within": _compute_weighted_mean(compute_auc_by_participant(predictions).to_numpy(), weights)}


def compute_brier_score(predictions: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the Brier score, pooled over rows."""
    squared_errors = (predictions["y_prob"].to_numpy(float) - predictions["y_true"].to_numpy(float)) ** 2
    return {"brier": _compute_pooled_mean(squared_errors, get_participant_codes(predictions), weights)}


def compute_forecast_scores(predictions: pd.DataFrame, weights: np.ndarray, class_count: int) -> dict[str, np.ndarray]:
    """Compute the `FORECAST_METRICS`, both pooled over the observed targets and as means over folds, and the RPS."""
    y_true, y_pred = predictions["y_true"].to_numpy(), predictions["y_pred"].to_numpy()

    def score_fold(rows: np.ndarray, participant_codes: np.ndarray, fold_weights: np.ndarray) -> dict[str, np.ndarray]:
        by_participant = compute_confusion_matrices(y_true[rows], y_pred[rows], participant_codes, class_count)
        return compute_classification_metrics(np.tensordot(fold_weights, by_participant, 1))

    means = _average_over_folds(predictions, weights, score_fold, FORECAST_METRICS)
    return (
        compute_pooled_scores(predictions, weights, class_count)
        | {name + FOLD_MEAN_SUFFIX: mean for name, mean in means.items()}
        | compute_ranked_probability_score(predictions, weights)
    )


def compute_pooled_scores(predictions: pd.DataFrame, weights: np.ndarray, class_count: int) -> dict[str, np.ndarray]:
    """Compute the `FORECAST_METRICS` from the confusion matrix pooled over all rows."""
    by_participant = compute_confusion_matrices(
        predictions["y_true"], predictions["y_pred"], get_participant_codes(predictions), class_count
    )
    scores = compute_classification_metrics(np.tensordot(weights, by_participant, 1))
    return {name: scores[name] for name in FORECAST_METRICS}


def compute_ranked_probability_score(predictions: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Pool the per-row ranked probability scores in the column `rps`."""
    return {
        "rps": _compute_pooled_mean(predictions["rps"].to_numpy(float), get_participant_codes(predictions), weights)
    }


def compute_regression_scores(predictions: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the skill score, MAE and RMSE pooled over rows, and the mean within-participant correlation."""
    participant_codes = get_participant_codes(predictions)
    y_true, y_pred = predictions["y_true"].to_numpy(), predictions["y_pred"].to_numpy()
    return compute_skill_score(predictions, weights) | {
        "mae": _compute_pooled_mean(np.abs(y_pred - y_true), participant_codes, weights),
        "rmse": np.sqrt(_compute_pooled_mean((y_pred - y_true) ** 2, participant_codes, weights)),
        "r_within": _compute_weighted_mean(
            _compute_correlation_by_participant(y_true, y_pred, participant_codes), weights
        ),
    }


def compute_skill_score(predictions: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the skill score, 1 - MSE / MSE of the expanding mean, over the rows that have an earlier response."""
    model_errors, baseline_errors = _sum_squared_errors_by_participant(predictions)
    return {"skill": 1 - divide_or_nan(weights @ model_errors, weights @ baseline_errors)}


def compute_alert_scores(counts: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the PPV (`hit_rate`), the sensitivity (`caught`), the fraction of alerts `scored`, and alerts per day.

    `counts` has a row for each participant, with the numerator and the denominator of each.
    """
    ratios = {
        "hit_rate": ("hit_count", "scored_count"),
        "caught": ("caught_count", "high_count"),
        "scored": ("scored_count", "alert_count"),
        "alerts_per_day": ("alert_count", "day_count"),
    }
    return {
        metric: divide_or_nan(
            *compute_weighted_sums(counts, weights, *(counts[name].to_numpy(float) for name in names))
        )
        for metric, names in ratios.items()
    }


def create_prompt_scorer(metric: str) -> Scorer:
    """Create the scorer of a prompting policy. `metric` is "accuracy" or "rmse".

    The scorer returns the fraction of prompts sent (`asked`), `metric` of the reconstructed record, in which a sent
    prompt has no error, and `metric` of the predictions at all prompts.
    """

    def compute_scores(prompts: pd.DataFrame, weights: np.ndarray) -> dict[str, np.ndarray]:
        squared_errors = (prompts["y_true"] - prompts["y_pred"]).to_numpy() ** 2
        is_sent = prompts["asked"].to_numpy(float)
        prompt_count, *sums = compute_weighted_sums(
            prompts, weights, np.ones(len(squared_errors)), is_sent, squared_errors * (1 - is_sent), squared_errors
        )
        sent_fraction, record_mse, prediction_mse = (divide_or_nan(total, prompt_count) for total in sums)
        convert_mse = np.sqrt if metric == "rmse" else lambda error_rate: 1 - error_rate
        return {
            "asked": sent_fraction,
            metric: convert_mse(record_mse),
            f"{metric}_of_predictions": convert_mse(prediction_mse),
        }

    return compute_scores


def compute_confusion_matrices(
    y_true: ArrayLike, y_pred: ArrayLike, group_codes: np.ndarray, class_count: int, min_group_count: int = 0
) -> np.ndarray:
    """Compute a confusion matrix for each group.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (row_count,)
        Classes from 0 to `class_count - 1`.
    group_codes : ndarray of shape (row_count,)
        Integer codes from 0.
    class_count : int
    min_group_count : int, default 0
        Pad the result with empty matrices up to this many groups.

    Returns
    -------
    ndarray of shape (group_count, class_count, class_count)
        Counts by group, true class and predicted class.
    """
    cell_codes = (group_codes * class_count + np.asarray(y_true, np.int64)) * class_count + np.asarray(y_pred, np.int64)
    group_count = max(min_group_count, int(group_codes.max(initial=0)) + 1)
    counts = np.bincount(cell_codes, minlength=group_count * class_count**2)
    return counts.reshape(group_count, class_count, class_count).astype(float)


def compute_classification_metrics(confusion_matrices: np.ndarray) -> dict[str, np.ndarray]:
    """Compute accuracy, F1, and macro precision and recall from confusion matrices.

    Macro averages cover every class, including an absent one, and 0/0 is 0.

    Parameters
    ----------
    confusion_matrices : ndarray of shape (..., class_count, class_count)
        Counts by true class and predicted class. The last class is the positive one.

    Returns
    -------
    dict of str to ndarray of shape (...)
    """
    true_positives = np.diagonal(confusion_matrices, axis1=-2, axis2=-1)
    true_counts, predicted_counts = confusion_matrices.sum(axis=-1), confusion_matrices.sum(axis=-2)
    f1 = 2 * true_positives / np.maximum(true_counts + predicted_counts, 1)
    return {
        "accuracy": true_positives.sum(axis=-1) / np.maximum(true_counts.sum(axis=-1), 1),
        "f1_positive": f1[..., -1],
        "f1_macro": f1.mean(axis=-1),
        "precision": (true_positives / np.maximum(predicted_counts, 1)).mean(axis=-1),
        "recall": (true_positives / np.maximum(true_counts, 1)).mean(axis=-1),
    }


def compute_auc_by_group(y_true: ArrayLike, y_score: ArrayLike, groups: ArrayLike) -> pd.Series:
    """Compute the ROC AUC within each group.

    Parameters
    ----------
    y_true, y_score, groups : array-like of shape (row_count,)
        The binary label, the score and the group id of each row.

    Returns
    -------
    Series
        Indexed by the sorted group ids. NaN for a group with only one class.
    """
    group_codes, group_ids = pd.factorize(np.asarray(groups), sort=True)
    concordant_counts, pair_counts = _count_concordant_pairs(y_true, y_score, group_codes)
    return pd.Series(divide_or_nan(concordant_counts, pair_counts), group_ids)


def compute_auc_by_participant(predictions: pd.DataFrame) -> pd.Series:
    """Compute each participant's AUC over the pairs of their rows that one fold scored. NaN if there is no such pair.

    Across folds, one row's label may have trained the model that scored the other row, which would bias the AUC.
    """
    participant_codes, participant_ids = pd.factorize(predictions["participant"], sort=True)
    fold_codes, folds = pd.factorize(predictions["fold"])
    cell_codes, cells = pd.factorize(participant_codes * len(folds) + fold_codes)
    by_cell = _count_concordant_pairs(predictions["y_true"], predictions["y_prob"], cell_codes)
    concordant_counts, pair_counts = (np.bincount(cells // len(folds), counts) for counts in by_cell)
    return pd.Series(divide_or_nan(concordant_counts, pair_counts), participant_ids)


def compute_mean_auc(y_true: ArrayLike, y_score: ArrayLike, groups: ArrayLike) -> float:
    """Average the within-group ROC AUC over the groups that have both classes. Arguments have one value per row."""
    return float(compute_auc_by_group(y_true, y_score, groups).mean())


def select_best_threshold(y_true: np.ndarray, y_score: np.ndarray, participant_codes: np.ndarray) -> float:
    """Select the decision threshold that maximises the mean of the participants' macro F1.

    Parameters
    ----------
    y_true : ndarray of shape (row_count,)
        Integer labels, 0 or 1.
    y_score : ndarray of shape (row_count,)
    participant_codes : ndarray of shape (row_count,)
        Integer codes from 0.

    Returns
    -------
    float
        A quantile of `y_score`. Scores above it are predicted high.
    """
    thresholds = np.quantile(y_score, _THRESHOLD_QUANTILES)
    counts = np.zeros((len(thresholds) + 1, participant_codes.max() + 1, 2))
    np.add.at(counts, (np.searchsorted(thresholds, y_score), participant_codes, y_true), 1)
    predicted_low_counts = counts.cumsum(axis=0)[:-1]
    confusion_matrices = np.stack([predicted_low_counts, counts.sum(axis=0) - predicted_low_counts], axis=-1)
    return float(thresholds[compute_classification_metrics(confusion_matrices)["f1_macro"].mean(axis=1).argmax()])


def _sum_squared_errors_by_participant(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Sum each participant's squared errors over their rows that have an earlier response.

    Returns
    -------
    model_errors, baseline_errors : ndarray of shape (participant_count,)
        The sums for `y_pred` and for the expanding mean, in the order of the sorted participant ids.
    """
    participant_codes = get_participant_codes(predictions)
    has_earlier = predictions[EXPANDING_MEAN_COLUMN].notna().to_numpy()

    def sum_squared_errors(column: str) -> np.ndarray:
        errors = predictions[column].to_numpy() - predictions["y_true"].to_numpy()
        return np.bincount(participant_codes, np.where(has_earlier, errors**2, 0))

    return sum_squared_errors("y_pred"), sum_squared_errors(EXPANDING_MEAN_COLUMN)


def _count_concordant_pairs(
    y_true: ArrayLike, y_score: ArrayLike, group_codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count each group's concordant positive-negative pairs, with ties as half, and all its positive-negative pairs."""
    is_positive, group_count = np.asarray(y_true, bool), group_codes.max(initial=-1) + 1
    # One integer key sorts the rows by group, and within a group by score.
    group_offsets = np.arange(group_count + 1) * len(is_positive)
    sort_keys = group_offsets[group_codes] + np.unique(np.asarray(y_score), return_inverse=True)[1]
    negative_keys = np.sort(sort_keys[~is_positive])
    negative_offsets = np.searchsorted(negative_keys, group_offsets)
    left_ranks, right_ranks = (
        np.searchsorted(negative_keys, sort_keys[is_positive], side) for side in ("left", "right")
    )
    concordant_counts = (left_ranks + right_ranks) / 2 - negative_offsets[group_codes[is_positive]]
    pair_counts = np.bincount(group_codes[is_positive], minlength=group_count) * np.diff(negative_offsets)
    return np.bincount(group_codes[is_positive], concordant_counts, group_count), pair_counts


def _compute_pooled_mean(values: np.ndarray, participant_codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the mean of the per-row `values`, for each row of participant `weights`."""
    return divide_or_nan(weights @ np.bincount(participant_codes, values), weights @ np.bincount(participant_codes))


def get_participant_codes(predictions: pd.DataFrame) -> np.ndarray:
    """Encode each row's participant as its index among the sorted ids, which is its column in `weights`."""
    participant_codes: np.ndarray = pd.factorize(predictions["participant"], sort=True)[0]
    return participant_codes


def _average_over_folds(
    predictions: pd.DataFrame,
    weights: np.ndarray,
    score_fold: Callable[[np.ndarray, np.ndarray, np.ndarray], dict[str, np.ndarray]],
    metric_names: tuple[str, ...],
) -> dict[str, np.ndarray]:
    """Average each metric over the folds, weighting a fold by the mean weight of its participants.

    `score_fold` takes a fold's row indices, their participant codes within the fold, and those participants' weights.
    """
    participant_codes, fold_ids = get_participant_codes(predictions), predictions["fold"].to_numpy()
    fold_weights, fold_scores = [], []
    for row_indices in (np.flatnonzero(fold_ids == fold_id) for fold_id in np.unique(fold_ids)):
        columns, local_codes = np.unique(participant_codes[row_indices], return_inverse=True)
        fold_weights.append(weights[:, columns].mean(axis=1))
        # The scores of a fold with one participant do not depend on the weights.
        scores = score_fold(row_indices, local_codes, weights[:, columns] if len(columns) > 1 else np.ones((1, 1)))
        fold_scores.append(np.broadcast_to([scores[name] for name in metric_names], (len(metric_names), len(weights))))
    by_metric = np.stack(fold_scores, axis=-1)
    return {
        name: _compute_weighted_mean(values, np.column_stack(fold_weights))
        for name, values in zip(metric_names, by_metric, strict=True)
    }


def _compute_weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average `values` over the last axis, ignoring NaN, for each row of `weights`."""
    return divide_or_nan((np.nan_to_num(values) * weights).sum(axis=1), (np.isfinite(values) * weights).sum(axis=1))


def _compute_weighted_auc(
    y_true: np.ndarray, y_score: np.ndarray, participant_codes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Compute the ROC AUC over all rows for each row of `weights`, in batches that bound the memory use."""
    negative_indices = np.flatnonzero(y_true == 0)
    negative_indices = negative_indices[y_score[negative_indices].argsort()]
    positive_indices = np.flatnonzero(y_true == 1)
    left_ranks, right_ranks = (
        np.searchsorted(y_score[negative_indices], y_score[positive_indices], side) for side in ("left", "right")
    )
    aucs = []
    for batch in np.array_split(weights, min(len(weights) * len(y_score) // _MAX_AUC_BATCH_CELLS + 1, len(weights))):
        cumulative_weights = np.pad(batch[:, participant_codes[negative_indices]].cumsum(axis=1), ((0, 0), (1, 0)))
        concordant_weights = (cumulative_weights[:, left_ranks] + cumulative_weights[:, right_ranks]) / 2
        positive_weights = batch[:, participant_codes[positive_indices]]
        mean_concordant_weights = _compute_weighted_mean(concordant_weights, positive_weights)
        aucs.append(divide_or_nan(mean_concordant_weights, cumulative_weights[:, -1]))
    return np.concatenate(aucs)


def _compute_correlation_by_participant(
    y_true: np.ndarray, y_pred: np.ndarray, participant_codes: np.ndarray
) -> np.ndarray:
    """Compute each participant's Pearson correlation between `y_true` and `y_pred`.

    Parameters
    ----------
    y_true, y_pred : ndarray of shape (row_count,)
    participant_codes : ndarray of shape (row_count,)
        Integer codes from 0.

    Returns
    -------
    ndarray of shape (participant_count,)
        NaN where `y_true` is constant, and 0 where only `y_pred` is.
    """
    row_counts = np.bincount(participant_codes)
    y_true, y_pred = (
        values - (np.bincount(participant_codes, values) / row_counts)[participant_codes] for values in (y_true, y_pred)
    )
    true_squares, pred_squares = np.bincount(participant_codes, y_true**2), np.bincount(participant_codes, y_pred**2)
    correlations = divide_or_nan(np.bincount(participant_codes, y_true * y_pred), np.sqrt(true_squares * pred_squares))
    return np.select(
        [true_squares < _MIN_SUM_OF_SQUARES, pred_squares < _MIN_SUM_OF_SQUARES], [np.nan, 0], correlations
    )


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, with NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def compute_weighted_sums(rows: pd.DataFrame, weights: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """Sum each of `columns`, which are aligned with `rows`, for each row of participant `weights`."""
    participant_codes = get_participant_codes(rows)
    return [weights @ np.bincount(participant_codes, column) for column in columns]
