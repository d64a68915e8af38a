import numpy as np
import pytest

from stresspipe.sensors.streams import ContinuousStream, Event, StateStream
from stresspipe.steps.features.window_kernels import NUMERIC_STATISTICS
from stresspipe.steps.features.window_statistics import compute_current_features, compute_window_statistics
from tests.support.reference_windows import compute_numeric_statistics, compute_state_statistics


def draw_irregular_times(rng, count, unit_ms):
    """Draw `count` sorted times, with occasional gaps of 200 units."""
    return np.cumsum(rng.choice([1, 3, 7, 200], count, p=[0.4, 0.3, 0.28, 0.02]) * unit_ms) + 10**6


def draw_windows(rng, times):
    """Draw the starts and ends of 30 windows on whole seconds, which may lie outside the range of `times`."""
    starts = rng.integers(times[0] // 1000 - 300, times[-1] // 1000 + 300, 30) * 1000
    return starts, starts + rng.choice([2, 10, 120, 2000], 30) * 1000


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("step_ms", [0, 250, 5000])
@pytest.mark.parametrize("has_ties", [False, True])
def test_continuous_statistics_match_pandas(seed, step_ms, has_ties):
    rng = np.random.default_rng(seed)
    times = draw_irregular_times(rng, 900, 997)
    values = rng.choice([0.0, 0, 0, 0, 10, 100], 900) if has_ties else rng.gamma(2, 3, 900) + 1000
    stream = ContinuousStream(times, values, step_ms, 60_000, NUMERIC_STATISTICS)
    starts, ends = draw_windows(rng, times)
    expected = [compute_numeric_statistics(stream, *window) for window in zip(starts, ends, strict=True)]
    np.testing.assert_allclose(compute_window_statistics(stream, starts, ends)[1], expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("categories", [(), ("a", "b")])
def test_state_statistics_match_pandas(seed, categories):
    rng = np.random.default_rng(seed)
    stream = StateStream(draw_irregular_times(rng, 400, 1000), rng.integers(4, size=400), categories, 60_000)
    starts, ends = draw_windows(rng, stream.times)
    expected = [compute_state_statistics(stream, *window) for window in zip(starts, ends, strict=True)]
    np.testing.assert_allclose(compute_window_statistics(stream, starts, ends)[1], expected, atol=1e-12)


def test_empty_window_has_zero_count_only_within_max_gap():
    stream = Event(np.array([1000, 2000]), np.array([30.0, 50.0]), 10_000, ("count", "sum", "mean"))
    starts, ends = np.array([0, 1000, 3000, 50_000]), np.array([1000, 2001, 4000, 51_000])
    expected = [[np.nan] * 3, [2, 80, 40], [0, 0, np.nan], [np.nan] * 3]
    np.testing.assert_array_equal(compute_window_statistics(stream, starts, ends)[1], expected)


def test_current_features_use_latest_earlier_record_within_max_gap():
    streams = {
        "heart": ContinuousStream(np.array([1000, 5000]), np.array([60.0, 70.0]), 1000, 10_000),
        "activity": StateStream(np.array([1000, 3000, 4000]), np.array([0, 1, 1]), ("still", "walk"), 10_000),
    }
    columns = compute_current_features(streams, np.array([1000, 5000, 9000, 60_000]))
    actual = {feature.name: values for feature, values in columns.items()}
    np.testing.assert_array_equal(actual["heart#value#now"], [np.nan, 60, 70, np.nan])
    np.testing.assert_array_equal(actual["activity#is=walk#now"], [False, True, True, False])
    np.testing.assert_array_equal(actual["activity#seconds_since=still#now"], [np.nan, 2, 6, np.nan])
    np.testing.assert_array_equal(actual["activity#seconds_since=walk#now"], [np.nan, 0, 0, np.nan])
    np.testing.assert_array_equal(actual["activity#seconds_since_change#now"], [np.nan, 2, 6, np.nan])
