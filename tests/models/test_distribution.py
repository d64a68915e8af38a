"""Piecewise-linear predictive distributions."""

import numpy as np

from stresspipe.models.distribution import Distribution


def test_interval_matches_quantiles_of_uniform_distribution():
    uniform = Distribution(np.array([5.0]), np.array([0.0, 4, 10]), np.array([[0, 0.4, 1]]), np.array([0.1]))
    np.testing.assert_allclose(uniform.compute_interval(), [[1], [9]])
