"""The shared statistics, against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from stresspipe.utils.statistics import compute_ewma, compute_ewma_weights, compute_weighted_mean, solve_ridge


def test_ewma_matches_pandas():
    values = np.random.default_rng(0).normal(size=(50, 2))
    values[[0, 7, 8], 1] = np.nan
    expected = pd.DataFrame(values).ewm(halflife=3).mean()
    np.testing.assert_allclose(compute_ewma(values, 3)[1:], expected)
    np.testing.assert_allclose(compute_ewma(values[:, 1], 3)[1:], expected[1])


@pytest.mark.parametrize("prior_count", [0, 2])
@pytest.mark.parametrize("half_life", [0.5, 3, np.inf])
def test_weighted_window_mean_equals_last_ewma(half_life, prior_count):
    windows = np.random.default_rng(0).integers(0, 4, (20, 9))
    windows[0] = 0
    actual = compute_weighted_mean(windows, compute_ewma_weights(windows > 0, half_life), prior_count)
    expected = compute_ewma(np.where(windows > 0, windows, np.nan).T, half_life, prior_count)[-1]
    np.testing.assert_allclose(actual, expected)


def test_ridge_solver_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    np.testing.assert_allclose(solve_ridge(X.T @ X, X.T @ y, 5), Ridge(5, fit_intercept=False).fit(X, y).coef_)
