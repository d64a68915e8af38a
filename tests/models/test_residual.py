"""Grouped Bayesian ridge regression, against scikit-learn's ridge and against known weights."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from stresspipe.models import residual


def test_prior_penalty_gives_ridge_weights_and_leave_one_out_predictions(monkeypatch):
    monkeypatch.setattr(residual, "_EVIDENCE_ITERATION_COUNT", 0)
    monkeypatch.setattr(residual, "_PRIOR_PENALTY", 5)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    weights, y_pred = residual._GroupedBayesianRidge.from_design(X, np.arange(4)).fit(y)
    np.testing.assert_allclose(weights, Ridge(5, fit_intercept=False).fit(X, y).coef_)
    assert y_pred[0] == pytest.approx(Ridge(5, fit_intercept=False).fit(X[1:], y[1:]).predict(X[:1])[0])


def test_ridge_shrinks_only_uninformative_penalty_group():
    rng = np.random.default_rng(0)
    X, penalty_groups = rng.normal(size=(600, 42)), (np.arange(42) > 1).astype(int)
    y = X[:, 0] - X[:, 1] + rng.normal(size=600)
    weights, _ = residual._GroupedBayesianRidge.from_design(X, penalty_groups).fit(y)
    np.testing.assert_allclose(weights[:2], [1, -1], atol=0.12)
    assert np.abs(weights[2:]).max() < 0.03


def test_design_effect_cancels_the_repetition_of_rows():
    rng = np.random.default_rng(0)
    X, penalty_groups = rng.normal(size=(200, 12)), np.arange(12) // 3
    y = 0.3 * X[:, 0] + rng.normal(size=200)
    expected_weights, _ = residual._GroupedBayesianRidge.from_design(X, penalty_groups).fit(y)
    ridge = residual._GroupedBayesianRidge.from_design(X.repeat(8, axis=0), penalty_groups, design_effect=8)
    np.testing.assert_allclose(ridge.fit(y.repeat(8))[0], expected_weights)
