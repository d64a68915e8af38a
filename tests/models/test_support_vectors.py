"""The working-set SVM solver, against scikit-learn's solution on all rows."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from stresspipe.models import support_vectors

ROW_COUNT, WORKING_SET_ROWS, GAMMA = 1200, 300, 0.1


@pytest.fixture(autouse=True)
def _small_working_set(monkeypatch):
    monkeypatch.setattr(support_vectors, "_WORKING_SET_ROWS", WORKING_SET_ROWS)


def make_dataset(signal=1.0, threshold=0.0, distinct_count=ROW_COUNT):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(distinct_count, 6)).astype(np.float32)[np.arange(ROW_COUNT) % distinct_count]
    return X, (signal * (X[:, 0] + X[:, 1] * X[:, 2]) + rng.normal(size=ROW_COUNT) > threshold).astype(int)


@pytest.mark.parametrize("C", [0.1, 1, 10])
@pytest.mark.parametrize(
    "dataset_params",
    [{}, {"signal": 0}, {"signal": 30}, {"threshold": 2.5}, {"distinct_count": 150}],
    ids=["noisy", "no_signal", "separable", "imbalanced", "duplicate_rows"],
)
def test_working_set_solution_matches_full_solution(dataset_params, C):
    X, y = make_dataset(**dataset_params)
    solution = support_vectors._solve_near_margin(X, y, C, GAMMA)
    actual = rbf_kernel(X, gamma=GAMMA) @ solution.weights + solution.intercept
    np.testing.assert_allclose(actual, SVC(C=C, gamma=GAMMA, tol=1e-5).fit(X, y).decision_function(X), atol=0.01)


@pytest.mark.parametrize("max_rounds", [0, 15], ids=["fallback", "converged"])
def test_classifier_matches_scikit_learn(max_rounds, monkeypatch):
    monkeypatch.setattr(support_vectors, "_MAX_SOLVER_ROUNDS", max_rounds)
    X, y = make_dataset()
    actual = support_vectors.SupportVectors().fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    np.testing.assert_allclose(actual, expit(SVC().fit(X[:1000], y[:1000]).decision_function(X[1000:])), atol=2e-3)
