import numpy as np
import pandas as pd

from stresspipe.sensors.generic import ContinuousSensor, CounterSensor, EventSensor, IntervalSensor
from tests.sensors.helpers import list_records, make_recording


def compute_reference_zscores(values):
    return ((values - values.expanding().mean()) / values.expanding().std()).fillna(0)


def test_continuous_sensor_applies_valid_range_to_axes_and_magnitude():
    sensor = ContinuousSensor(columns=["x", "y"], magnitude=True, valid=(0, 10))
    streams = sensor.streams(make_recording([1, 2], x=[3, 30], y=[4, 1]))
    assert list_records(streams["magnitude"]) == [(1, 5)]
    assert list_records(streams["y"]) == [(1, 4), (2, 1)]


def test_standardise_gives_expanding_zscores_and_keeps_level_shift():
    values = pd.Series(np.random.default_rng(0).normal(70, 5, 1000) + 40 * (np.arange(1000) > 800))
    stream = ContinuousSensor(columns=["bpm"], standardise=True).streams(make_recording(range(1000), bpm=values))["bpm"]
    np.testing.assert_allclose(stream.values, compute_reference_zscores(values), atol=1e-9)


def test_outlier_rule_uses_earlier_median_and_counts_outliers():
    values, warm_up_count = np.random.default_rng(0).normal(70, 5, 1000), 512
    deviations = abs(values - np.median(values[:warm_up_count]))
    is_inlier = (np.arange(1000) < warm_up_count) | (deviations < 3 * np.median(deviations[:warm_up_count]))
    inliers = pd.Series(values)[is_inlier]
    sensor = ContinuousSensor(columns=["bpm"], standardise=True, outlier_mads=3)
    stream = sensor.streams(make_recording(range(1000), bpm=values))["bpm"]
    assert list(stream.times // 1000) == list(inliers.index)
    assert stream.outlier_count == 1000 - len(inliers) > 0
    np.testing.assert_allclose(stream.values, compute_reference_zscores(inliers), atol=1e-9)


def test_counter_drops_increments_across_resets_and_gaps():
    recording = make_recording([0, 1, 2, 3, 9000, 9001], steps=[10, 14, 0, 2, 900, 903])
    assert list_records(CounterSensor(columns=["steps"]).streams(recording)["steps"]) == [(1, 4), (3, 2), (9001, 3)]


def test_event_with_duration_is_available_at_its_end():
    sensor = EventSensor(duration="ms", duration_unit_seconds=0.001, column="direction", labels={"1": "in", "2": "out"})
    streams = sensor.streams(make_recording([0, 10, 20], ms=[60_000, 5000, 0], direction=["1", "2.0", "2"]))
    assert list_records(streams["duration"]) == [(15, 5), (60, 60)]
    assert list_records(streams["out"]) == [(15, 1), (60, 0)]


def test_overlapping_intervals_count_once():
    recording = make_recording([0, 50, 200, 300], end=[100_000, 120_000, 260_000, 300_000])
    assert list_records(IntervalSensor(end="end").streams(recording)[""]) == [(100, 100), (120, 20), (260, 60)]
