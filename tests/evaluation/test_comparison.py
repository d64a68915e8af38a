"""Paired significance tests, Holm's correction and the skill horizon."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss

from stresspipe.evaluation.comparison import apply_holm_correction, compute_paired_difference, compute_skill_horizon
from stresspipe.evaluation.scoring import AUC_WITHIN, BRIER, RPS
from tests.evaluation.helpers import make_heterogeneous_predictions, make_predictions


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_auc_test_is_a_paired_t_test_with_doubled_variance(confidence):
    (model, model_aucs), (reference, reference_aucs) = map(make_heterogeneous_predictions, (3, 4))
    differences = model_aucs - reference_aucs
    actual = compute_paired_difference(model, reference, AUC_WITHIN, confidence)
    expected = stats.t.interval(confidence, 11, differences.mean(), np.sqrt(2) * stats.sem(differences))
    assert (actual.low, actual.high) == pytest.approx(expected)
    t_statistic = stats.ttest_1samp(differences, 0).statistic / np.sqrt(2)
    assert actual.p == pytest.approx(2 * stats.t.sf(abs(t_statistic), 11))


def test_brier_test_is_a_paired_t_test_on_records_of_equal_length():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"participant": np.arange(600) // 30, "time": np.arange(600), "fold": 0})
    table["y_true"] = rng.integers(2, size=600)
    model, reference = (table.assign(y_prob=signal * table["y_true"] + 0.7 * rng.random(600)) for signal in (0.25, 0.2))
    losses = [
        [brier_score_loss(rows["y_true"], rows["y_prob"]) for _, rows in side.groupby("participant")]
        for side in (reference, model)
    ]
    expected, actual = stats.ttest_rel(*losses), compute_paired_difference(model, reference, BRIER)
    assert actual.value == pytest.approx(np.mean(losses[0]) - np.mean(losses[1]))
    assert actual.p == pytest.approx(expected.pvalue)
    assert (actual.low, actual.high) == pytest.approx(expected.confidence_interval())


def test_participant_with_one_class_adds_no_degree_of_freedom():
    assert compute_paired_difference(make_predictions(4, 0.3), make_predictions(5, 0.2), AUC_WITHIN).people == 7


def test_pairing_requires_nested_rows_with_equal_labels():
    table = make_predictions(6)
    assert compute_paired_difference(table, table.iloc[::2], AUC_WITHIN).rows == 120
    assert compute_paired_difference(table.iloc[1:], table.iloc[:-1], AUC_WITHIN) is None
    assert compute_paired_difference(table, table.assign(y_true=1 - table.y_true), AUC_WITHIN) is None


def test_holm_correction_is_monotonic_and_ignores_nan():
    actual = apply_holm_correction(np.array([0.01, np.nan, 0.04, 0.03, 0.5]))
    np.testing.assert_allclose(actual, [0.04, np.nan, 0.09, 0.09, 0.5])


def test_skill_horizon_ends_before_the_first_day_without_a_significant_gain():
    rng = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product([range(20), range(10), range(1, 5)], names=["participant", "origin", "horizon"])
    table = keys.to_frame(index=False).assign(y_true=rng.integers(2, size=800), y_baseline=rng.integers(2, size=800))
    # On day 3 the model is better for only one participant.
    is_correct = (table.horizon != 3) | (table.participant == 0)
    table["y_pred"] = table.y_true.where(is_correct, table.y_baseline)
    model, baseline = (table.assign(fold=0, rps=table[name] != table.y_true) for name in ("y_pred", "y_baseline"))
    assert compute_skill_horizon(model, [baseline], RPS, 0.95) == 2
