"""The weighted metrics, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score, roc_auc_score

from stresspipe.evaluation.intervals import compute_point_estimates
from stresspipe.evaluation.metrics import compute_auc_by_participant, compute_detection_scores, select_best_threshold
from stresspipe.evaluation.scoring import CLASS_FORECAST_SCORINGS
from tests.evaluation.helpers import make_predictions


def compute_reference_class_scores(rows, class_count=2):
    options = {"average": "macro", "zero_division": 0, "labels": range(class_count)}
    return {
        "accuracy": accuracy_score(rows.y_true, rows.y_pred),
        "f1_macro": f1_score(rows.y_true, rows.y_pred, **options),
        "precision": precision_score(rows.y_true, rows.y_pred, **options),
        "recall": recall_score(rows.y_true, rows.y_pred, **options),
    }


def compute_reference_detection_scores(table):
    def compute_auc(rows):
        return roc_auc_score(rows.y_true, rows.y_prob) if rows.y_true.nunique() == 2 else np.nan

    def compute_auc_within_folds(rows):
        cells = [(compute_auc(cell), cell.y_true.sum() * (1 - cell.y_true).sum()) for _, cell in rows.groupby("fold")]
        aucs, pair_counts = np.nan_to_num(cells).T
        return np.average(aucs, weights=pair_counts) if pair_counts.any() else np.nan

    fold_scores = [
        compute_reference_class_scores(rows)
        | {"auc": compute_auc(rows), "f1_positive": f1_score(rows.y_true, rows.y_pred, zero_division=0)}
        for _, rows in table.groupby("fold")
    ]
    return dict(pd.DataFrame(fold_scores).mean()) | {
        "auc_within": np.nanmean([compute_auc_within_folds(rows) for _, rows in table.groupby("participant")]),
        "brier": ((table.y_prob - table.y_true) ** 2).mean(),
    }


@pytest.mark.parametrize("fold_by", ["participant", "time"])
def test_detection_scores_match_scikit_learn(fold_by):
    table = make_predictions(1, fold_by=fold_by)
    actual = compute_point_estimates(compute_detection_scores, table)
    assert actual == pytest.approx(compute_reference_detection_scores(table))


@pytest.mark.parametrize("fold_by", ["participant", "time"])
def test_integer_weight_equals_replicating_the_participant(fold_by):
    table, weights = make_predictions(2, fold_by=fold_by), np.array([1, 0, 3, 1, 0, 2, 1, 0])
    replicated = pd.concat(
        table[table.participant == participant].assign(participant=f"{participant}-{copy_index}")
        for participant, weight in enumerate(weights)
        for copy_index in range(weight)
    )
    if fold_by == "participant":
        replicated = replicated.assign(fold=replicated.participant)
    actual = {name: values[0] for name, values in compute_detection_scores(table, weights[None].astype(float)).items()}
    assert actual == pytest.approx(compute_reference_detection_scores(replicated))


def test_forecast_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"participant": rng.integers(5, size=99), "y_true": rng.integers(3, size=99)})
    table = table.assign(fold=table.participant % 3, y_pred=rng.integers(2, size=99), rps=rng.random(99))
    fold_scores = pd.DataFrame([compute_reference_class_scores(rows, 3) for _, rows in table.groupby("fold")])
    expected = compute_reference_class_scores(table, 3) | dict(fold_scores.mean().add_suffix("_folds"))
    actual = compute_point_estimates(CLASS_FORECAST_SCORINGS[3].scorer, table)
    assert actual == pytest.approx(expected | {"rps": table.rps.mean()})


def test_within_participant_auc_ignores_pairs_across_folds():
    """Each fold's score is the mean label of the other fold, as a personal model would learn."""
    table = pd.DataFrame({"participant": "a", "fold": np.repeat([0, 1], 4), "y_true": [1, 1, 1, 0, 1, 0, 0, 0]})
    assert compute_auc_by_participant(table.assign(y_prob=np.repeat([0.25, 0.75], 4))).tolist() == [0.5]


def test_best_threshold_matches_an_exhaustive_search():
    table = make_predictions(8, participant_count=3)

    def compute_mean_f1(threshold):
        options = {"average": "macro", "labels": [0, 1], "zero_division": 0}
        groups = table.groupby("participant")
        return np.mean([f1_score(rows.y_true, rows.y_prob > threshold, **options) for _, rows in groups])

    actual = select_best_threshold(table.y_true.to_numpy(), table.y_prob.to_numpy(), table.participant.to_numpy())
    assert compute_mean_f1(actual) == pytest.approx(max(map(compute_mean_f1, table.y_prob.unique())))
