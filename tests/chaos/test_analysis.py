import numpy as np
import pytest
from scipy.integrate import solve_ivp

from stresspipe import chaos

BURN_IN_LENGTH = 100


def iterate_logistic_map(length):
    series = [0.123]
    for _ in range(length + BURN_IN_LENGTH):
        series.append(4 * series[-1] * (1 - series[-1]))
    return np.array(series[-length:])


def iterate_henon_map(length):
    series = [0.1, 0.1]
    for _ in range(length + BURN_IN_LENGTH):
        series.append(1 - 1.4 * series[-1] ** 2 + 0.3 * series[-2])
    return np.array(series[-length:])


@pytest.mark.parametrize(
    ("iterate_map", "expected_dimension", "expected_exponent"),
    [(iterate_logistic_map, 1, 0.693), (iterate_henon_map, 2, 0.419)],
)
def test_analyse_recovers_dimension_and_exponent_of_map(iterate_map, expected_dimension, expected_exponent):
    dynamics = chaos.analyse(iterate_map(3000), delay=1)
    assert (dynamics.dimension, dynamics.lyapunov) == (expected_dimension, pytest.approx(expected_exponent, rel=0.1))
    assert dynamics.reason is None


def test_analyse_recovers_embedding_and_exponent_of_lorenz_system():
    def compute_derivatives(_, state):
        x, y, z = state
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    time_step = 0.01
    times = np.arange(20, 220, time_step)
    solution = solve_ivp(compute_derivatives, (0, 220), [1, 1, 1], t_eval=times, rtol=1e-8, atol=1e-8, method="DOP853")
    dynamics = chaos.analyse(solution.y[0], steps=250, skip=50, theiler=100)
    assert 14 <= dynamics.delay <= 20
    assert (dynamics.dimension, dynamics.lyapunov / time_step) == (3, pytest.approx(0.906, rel=0.1))


def test_analyse_gives_reason_and_no_positive_exponent_for_degenerate_series():
    degenerate_series = [[], [1, 2, 3], [3] * 40, [0] * 40, [3] * 39 + [4], [1, 2] * 20]
    for dynamics in chaos.analyse_many(degenerate_series):
        assert dynamics.reason
        assert dynamics.lyapunov is None or -np.inf < dynamics.lyapunov <= 0
    with pytest.raises(ValueError, match="finite"):
        chaos.analyse([np.nan] * 40)


def test_analyse_many_equals_analyse_of_each_row():
    batch = np.random.default_rng(0).integers(6, size=(9, 56))
    assert chaos.analyse_many(batch) == [chaos.analyse(row) for row in batch]


def test_surrogate_test_rejects_chaos_and_has_nominal_type_one_error():
    assert chaos.surrogate_test(iterate_logistic_map(300), 1, 2).p <= 0.05
    responses = np.random.default_rng(0).integers(1, 6, (300, 50))
    is_rejected = [chaos.surrogate_test(series, 1, 3, 39, seed).p <= 0.05 for seed, series in enumerate(responses)]
    assert 0.02 <= np.mean(is_rejected) <= 0.09


def test_surrogate_test_ignores_periodic_missing_days():
    responses = np.random.default_rng(1).integers(3, 6, (40, 42)) * (np.arange(42) % 7 < 5)
    assert chaos.surrogate_test(responses, 1, 3).p <= 0.05 < chaos.surrogate_test(responses, 1, 3, unknown=0).p


@pytest.mark.parametrize("surrogate_count", [0, -1])
def test_surrogate_test_without_surrogates_raises(surrogate_count):
    with pytest.raises(ValueError, match=f"surrogates must be at least 1, but got {surrogate_count}"):
        chaos.surrogate_test(iterate_logistic_map(50), 1, 2, surrogates=surrogate_count)
