"""The compiled kernel and posterior, against their formulas in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from stresspipe.models.gaussian_process import regressor
from stresspipe.models.gaussian_process.cholesky import factorize_in_place
from stresspipe.models.gaussian_process.covariances import Kernel
from stresspipe.models.gaussian_process.kernels import (
    GROUP_BY_COMPONENT,
    KERNEL_GROUPS,
    LENGTH_SCALES,
    Covariates,
    ParticipantHistory,
)
from stresspipe.sensors.streams import HOUR

TIME_COUNT = 90


def make_covariates(has_location=True, state_count=2):
    """Draw irregular times, with positions and states of which a fifth are missing."""
    rng = np.random.default_rng(0)
    times = (np.cumsum(rng.exponential(5, TIME_COUNT)) * HOUR).astype(np.int64) + 1_700_000_000_000
    missing_values = np.where(rng.random((TIME_COUNT, 1)) < 0.2, np.nan, 0)
    return replace(
        Covariates.from_states([], times, "UTC"),
        coordinates=4e6 + rng.normal(0, 80, (TIME_COUNT, 3)) + (missing_values if has_location else np.nan),
        categories=rng.integers(3, size=(TIME_COUNT, state_count)) + missing_values,
        log_minutes_in_state=rng.uniform(0, 6, (TIME_COUNT, state_count)) + missing_values,
    )


def compute_reference_components(covariates):
    lags = np.abs(covariates.local_hours[:, None] - covariates.local_hours)
    metres = cdist(covariates.coordinates, covariates.coordinates)

    def compute_decay(distances, name):
        return np.nan_to_num(np.exp(-distances / LENGTH_SCALES[name]))

    def compute_periodic(period, name):
        chords = period / np.pi * np.sin(np.pi * lags / period)
        return np.exp(-(chords**2) / (2 * LENGTH_SCALES[name] ** 2))

    nearby, like_hour = compute_decay(metres, "nearby"), compute_periodic(24, "like_hour")
    yield from ((name, compute_decay(lags, name)) for name in ("minutes", "hours", "day", "days", "weeks"))
    yield "same_hour", compute_periodic(24, "same_hour")
    yield "hour_lately", like_hour * compute_decay(lags, "lately")
    yield "part_of_week", compute_periodic(168, "part_of_week")
    yield "weekend", covariates.is_weekend[:, None] == covariates.is_weekend
    if np.isfinite(metres).any():
        yield "hours_nearby", nearby * compute_decay(lags, "hours")
        yield "town", compute_decay(metres, "town")
        yield "nearby", nearby
        yield "nearby_at_hour", nearby * like_hour
        yield "nearby_lately", nearby * compute_decay(lags, "lately")
        yield "nearby_at_hour_of_week", nearby * compute_periodic(168, "hour_of_week")
        yield "spot_at_hour", compute_decay(metres, "spot") * like_hour
    for categories, log_minutes in zip(covariates.categories.T, covariates.log_minutes_in_state.T, strict=True):
        yield "condition", categories[:, None] == categories
        yield "time_in_condition", compute_decay(np.abs(log_minutes[:, None] - log_minutes), "log_held")


@pytest.mark.parametrize(("has_location", "state_count"), [(False, 0), (False, 1), (True, 0), (True, 2)])
def test_components_match_their_formulas(has_location, state_count):
    covariates = make_covariates(has_location, state_count)
    names, expected = zip(*compute_reference_components(covariates), strict=True)
    kernel = Kernel.from_covariates(covariates, LENGTH_SCALES)
    assert kernel.component_names == list(names)
    np.testing.assert_allclose(kernel.compute_matrices(np.eye(len(names))), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("response_count", [19, 20, 21, 60])
def test_mixture_posterior_matches_a_direct_solve_in_every_lookback_window(response_count, monkeypatch):
    monkeypatch.setattr(regressor, "_BLOCK_RESPONSE_COUNT", 5)
    monkeypatch.setattr(regressor, "_LOOKBACK_RESPONSE_COUNT", 10)
    rng, covariates, model = np.random.default_rng(1), make_covariates(), regressor.ResponseGaussianProcess().fit([])
    model.variance_multipliers_ = rng.uniform(0.3, 3, (3, len(KERNEL_GROUPS)))
    response_indices = np.sort(rng.choice(TIME_COUNT - 1, response_count, replace=False))
    responses = rng.normal(size=response_count)
    by_group = np.zeros((len(KERNEL_GROUPS), TIME_COUNT, TIME_COUNT))
    for name, component in compute_reference_components(covariates):
        by_group[KERNEL_GROUPS.index(GROUP_BY_COMPONENT[name])] += model.variances_[name] * component

    def compute_expected(query_index):
        count = np.searchsorted(response_indices, query_index)
        window = slice(max(count // 5 * 5 - 10, 0), count)
        indices, y, log_likelihoods, outputs = response_indices[window], responses[window], [], []
        for multipliers in model.variance_multipliers_:
            groups, trait = multipliers[:, None, None] * by_group, model.variances_["trait"]
            covariance = groups.sum(axis=0)[np.ix_(indices, indices)] + trait
            covariance += model.variances_["noise"] * np.eye(len(y))
            weights = np.linalg.solve(covariance, y)
            contributions, sum_of_squares = groups[:, query_index, indices] @ weights, y @ weights + 0.5
            mean = contributions.sum() + trait * weights.sum()
            outputs.append([mean, np.sqrt(sum_of_squares / (len(y) + 4)), *contributions])
            log_likelihoods.append(-(np.linalg.slogdet(covariance)[1] + (len(y) + 4) * np.log(sum_of_squares)) / 2)
        return softmax(np.array(log_likelihoods) / 2) @ outputs

    expected = np.array([compute_expected(index) for index in range(TIME_COUNT)])
    for query_indices in (np.arange(TIME_COUNT), np.array([TIME_COUNT - 1])):
        actual = model.predict_posterior(ParticipantHistory(covariates, response_indices, responses, query_indices))
        np.testing.assert_allclose(actual.queries, expected[query_indices], rtol=0, atol=6e-5)
        np.testing.assert_allclose(actual.response_means, expected[response_indices, 0], rtol=0, atol=6e-5)


def test_factorisation_rejects_an_indefinite_matrix():
    with pytest.raises(np.linalg.LinAlgError, match="order 2"):
        factorize_in_place(np.array([[[1.0, 2], [2, 1]]]))
