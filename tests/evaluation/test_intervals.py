"""Jackknife confidence intervals: their formula, and their coverage without any signal."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import interval_coverage
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.evaluation.metrics import compute_detection_scores
from stresspipe.utils.parallel import ExecutionContext
from tests.evaluation.helpers import make_heterogeneous_predictions, make_predictions


def compute_auc_interval(predictions, **params):
    return Evaluation(**params).summarise(compute_detection_scores, predictions)["intervals"]["auc"]


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_interval_is_a_t_interval_with_doubled_variance(confidence):
    predictions, aucs = make_heterogeneous_predictions(3)
    expected = stats.t.interval(confidence, 11, aucs.mean(), np.sqrt(2) * stats.sem(aucs))
    assert compute_auc_interval(predictions, confidence=confidence) == pytest.approx(expected)


def test_grouped_jackknife_approximates_the_delete_one_jackknife():
    predictions = make_predictions(3, participant_count=200)
    grouped_width, full_width = (np.ptp(compute_auc_interval(predictions, resamples=count)) for count in (50, 200))
    assert grouped_width != full_width
    assert grouped_width == pytest.approx(full_width, rel=0.3)


def test_interval_of_a_linear_model_on_noise_covers_chance():
    rng, is_missed = np.random.default_rng(0), []
    participant_codes = np.repeat(np.arange(12), 40)
    for _ in range(200):
        X, y = rng.normal(size=(12, 40, 5)), rng.integers(2, size=(12, 40))
        covariances = np.einsum("prf,pr->pf", X, y - 0.5)
        # Each participant is scored with the coefficients of all the others.
        scores = np.einsum("prf,pf->pr", X, covariances.sum(axis=0) - covariances).ravel()
        predictions = pd.DataFrame({"participant": participant_codes, "y_true": y.ravel(), "y_prob": scores})
        low, high = compute_auc_interval(predictions.assign(fold=participant_codes, y_pred=0))
        is_missed.append(not low <= 0.5 <= high)
    assert np.mean(is_missed) <= 0.08


def test_type_one_error_rate_is_bounded_on_noise_studies():
    rates = interval_coverage.compute_error_rates(7, (8,), ExecutionContext(jobs=1), tuple(interval_coverage.TASKS))
    assert (rates.mean() <= 0.08).all()
