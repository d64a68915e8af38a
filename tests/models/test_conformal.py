"""The conformal prediction interval of `target=level`."""

import numpy as np
import pandas as pd

from stresspipe.models.conformal import ConformalInterval
from stresspipe.models.training import InnerCrossValidation


def test_interval_matches_the_quantiles_of_skewed_errors_at_each_horizon():
    rng, participant_ids = np.random.default_rng(0), pd.Series(np.arange(20_000) // 1000)
    error_scales = np.array([1, 2, 2])
    errors = (rng.exponential(size=(20_000, 3)) - 1) * error_scales
    inner_cv = InnerCrossValidation(
        lambda train_indices: np.full(errors.shape, 50.0), participant_ids, 50 + errors, np.arange(19_000)
    )
    low, high = ConformalInterval(top_level=101).fit(inner_cv).compute_bounds(np.full((1, 3), 50.0))
    np.testing.assert_allclose(low[0] - 50, (-np.log(0.9) - 1) * error_scales, rtol=0.02)
    np.testing.assert_allclose(high[0] - 50, (-np.log(0.1) - 1) * error_scales, rtol=0.05)


def test_interval_spans_the_scale_with_too_few_responses():
    inner_cv = InnerCrossValidation(
        lambda train_indices: np.full((4, 1), 3.0), pd.Series([0, 0, 1, 1]), np.c_[[1.0, 2, 3, 4]], np.arange(4)
    )
    interval = ConformalInterval(top_level=5).fit(inner_cv)
    assert np.ravel(interval.compute_bounds(np.array([[3.0]]))).tolist() == [1, 5]
    assert "whole scale" in interval.notes_[0]
