"""The physiology features of signals whose true values are known."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.steps.features.extraction import Features
from tests.sensors.helpers import make_signal
from tests.support.synthetic_signals import START, generate_beat_times, generate_ppg

DURATION_SECONDS = 300


def describe_sensor(values, rate_hz, **keys):
    """Describe a sensor whose column `value` is sampled at `rate_hz` from `START`."""
    times = START * 1000 + make_signal(values, rate_hz).times
    return {"table": pd.DataFrame({"participant": "a", "time": times, "value": values}), **keys}


def describe_temperature_sensor(values, rate_hz):
    return describe_sensor(values, rate_hz, kind="level", columns=["value"], signal="temperature")


def extract_features(response_seconds, groups=True, **sensors):
    """Extract the physiology features at `response_seconds` after `START`. A single time gives a Series."""
    responses = pd.DataFrame({"participant": "a", "time": START + np.atleast_1d(response_seconds), "stress": 1})
    study = Study.from_frames(responses, timezone="UTC", sensors=sensors)
    return Features(sensors=False, physiology=groups).extract(study, study.reports).squeeze(axis=0)


def test_time_domain_hrv_matches_true_intervals():
    rng = np.random.default_rng(0)
    true_seconds = generate_beat_times(lambda _: rng.normal(0.8, 0.03), DURATION_SECONDS)
    ppg = describe_sensor(generate_ppg(true_seconds, DURATION_SECONDS), 64, kind="pulse_wave", column="value")
    features = extract_features(290, ppg=ppg)
    intervals_ms = 1000 * np.diff(true_seconds[(true_seconds > 109) & (true_seconds < 289.5)])
    expected_rmssd = np.sqrt(np.mean(np.diff(intervals_ms) ** 2))
    assert features["pulse#beat_rate#last_180s"] == pytest.approx(60_000 / np.median(intervals_ms), rel=0.005)
    assert np.expm1(features["pulse#sdnn#last_180s"]) == pytest.approx(intervals_ms.std(), rel=0.05)
    assert np.expm1(features["pulse#rmssd#last_180s"]) == pytest.approx(expected_rmssd, rel=0.05)


def test_scl_and_temperature_slope_match_true_values():
    features = extract_features(
        200,
        eda=describe_sensor(np.full(4 * DURATION_SECONDS, 500.0), 4, kind="eda", column="value", unit="kiloohm"),
        skin=describe_temperature_sensor(32 + np.arange(DURATION_SECONDS) / 600, 1),
    )
    assert features["conductance#level#last_60s"] == pytest.approx(np.log(2.01))
    assert 0.05 * np.sinh(features["temperature#slope#last_60s"]) == pytest.approx(0.1, rel=0.01)


def test_features_are_missing_during_non_wear():
    is_worn = np.arange(4 * 900) < 4 * 400
    features = extract_features(
        [390, 890],
        eda=describe_sensor(np.where(is_worn, 2, 0.001), 4, kind="eda", column="value"),
        skin=describe_temperature_sensor(np.where(is_worn, 33, 22), 4),
    )
    assert list(features["band#worn#last_15s"]) == [1, 0]
    assert list(features["conductance#level#last_60s"].notna()) == [True, False]


def test_relative_features_match_rolling_baselines():
    heart_rates = np.random.default_rng(0).normal(70, 8, 4000)
    features = extract_features(3505, heart=describe_sensor(heart_rates, 1, kind="heart_rate", columns=["value"]))
    current = heart_rates[3490:3505].mean()
    history = np.array([heart_rates[max(end - 15, 0) : end].mean() for end in range(10, 3505, 10)])
    expected = {
        "": current,
        "_z": (current - history.mean()) / history.std(ddof=1),
        "_vs_high": current - np.quantile(history, 0.9),
        "_vs_30min": current - history[-180:].mean(),
        "_vs_peak": current - history[-60:].max(),
    }
    actual = {suffix: features[f"pulse#rate{suffix}#last_15s"] for suffix in expected}
    assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("groups", "is_expected"), [(["pulse"], False), (["pulse", "temperature"], True)])
def test_absolute_temperature_requires_temperature_group(groups, is_expected):
    features = extract_features(
        200,
        groups,
        heart=describe_sensor(np.full(DURATION_SECONDS, 70), 1, kind="heart_rate", columns=["value"]),
        skin=describe_temperature_sensor(np.full(DURATION_SECONDS, 33), 1),
    )
    assert ("band#celsius#last_15s" in features) == is_expected
    assert features["band#worn#last_15s"] == 1
