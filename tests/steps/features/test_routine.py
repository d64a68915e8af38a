import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.sensors.streams import HOUR, StateStream
from stresspipe.steps.features import routine
from stresspipe.steps.features.extraction import Features

START_TIME = pd.Timestamp("2024-03-04")


def extract_hourly_zscores(hourly_values, response_hours):
    """Extract the z-score of the last hour's mean, from one reading in the middle of each hour."""
    times = START_TIME + pd.to_timedelta(np.arange(len(hourly_values)) + 0.5, "h")
    readings = pd.DataFrame({"participant": "a", "time": times, "value": hourly_values})
    sensor = {"kind": "level", "table": readings, "columns": ["value"], "step_seconds": 0, "period": "none"}
    response_times = START_TIME + pd.to_timedelta(response_hours, "h")
    responses = pd.DataFrame({"participant": "a", "time": response_times, "stress": 1})
    study = Study.from_frames(responses, timezone="UTC", sensors={"light": sensor})
    features = Features(sensors=False, routine=True).extract(study, study.reports)
    return features["light.value#hour_against_usual#routine"].tolist()


def test_window_zscore_requires_three_earlier_windows():
    values = np.random.default_rng(0).normal(50, 5, 30)
    expected = [np.nan, *((values[count] - values[:count].mean()) / values[:count].std() for count in (3, 20))]
    assert extract_hourly_zscores(values, [3, 4, 21]) == pytest.approx(expected, rel=1e-5, nan_ok=True)


def test_window_zscore_is_clipped_and_missing_for_constant_history():
    assert extract_hourly_zscores([1, 2, 1, 2, 100], [5]) == [3]
    assert np.isnan(extract_hourly_zscores([1, 1, 1, 1, 100], [5])).all()


def test_mobility_features_match_reference_after_relocation():
    # Two days at home, then 50 km away. The fixes fall between the 15-minute resampling times.
    times = np.arange(49) * HOUR + 1
    points = np.where(np.arange(49)[:, None] < 48, 6e6, [6e6, 6e6 + 3e4, 6e6 + 4e4])
    stream = StateStream(times, np.zeros(49, int), (), 6 * HOUR, points)
    query_times = np.array([0, 480, 481, 600]) * HOUR // 10
    actual = pd.DataFrame(routine._compute_mobility_features(stream, points, query_times, "UTC"))
    assert list(actual.notna().all(axis=1)) == [False, True, True, False]
    assert actual.loc[1, "far_from_past"] == 0
    assert actual.loc[1, "past_within_40m"] == pytest.approx(np.log(191 / 192 + 0.003), abs=1e-5)
    assert actual.loc[2, "far_from_last_2h"] == pytest.approx(np.log(1001) * 8 / 9, abs=1e-5)
    assert actual.loc[2, "far_from_office_hours"] == pytest.approx(np.log(1001) * 72 / 73, abs=1e-5)
    assert actual.loc[2, "past_within_15000m"] == pytest.approx(np.log(np.exp(-50 / 15) * 192 / 193 + 0.003), abs=1e-5)
    empty_stream = StateStream(times[:0], times[:0], (), HOUR, points[:0])
    assert list(routine._compute_mobility_features(empty_stream, points[:0], times, "UTC")) == list(actual)
