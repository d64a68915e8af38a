"""Peak detection and HRV on signals with known beats, and inter-beat intervals that have packet timestamps."""

import numpy as np
import pandas as pd
import pytest

from stresspipe.sensors.ppg import InterBeatIntervals, PpgPeaks, compute_band_powers, locate_beats
from stresspipe.sensors.signal import Signal
from stresspipe.steps.features.extraction import Features
from tests.sensors.helpers import make_signal
from tests.support.helpers import open_study
from tests.support.study_files import open_sensor
from tests.support.synthetic_signals import generate_beat_times, generate_ppg

DURATION_SECONDS = 300
RESPONSE_TIME = pd.Timestamp("2025-06-03 10:00Z").as_unit("ms").value // 10**6
IBI_SENSOR_KEYS = {"columns": ["ms"], "statistics": "intervals", "step_seconds": 0, "signal": "beats"}
FILE_LAYOUTS = {
    "ascending": lambda rows: rows,
    "descending": lambda rows: rows[::-1],
    "duplicated": lambda rows: pd.concat([rows, rows]),
    "lists": lambda rows: rows.groupby("time")["ms"].agg(lambda values: str(values.tolist())).reset_index(),
}


def detect_intervals(ppg, rate_hz=64):
    return PpgPeaks.from_signal(make_signal(ppg, rate_hz)).compute_intervals()


def simulate_intervals(mean_interval_ms):
    """Simulate intervals that end just after the response. They are quantised, so that some neighbours are equal."""
    intervals = mean_interval_ms + 8 * np.random.default_rng(0).integers(-6, 7, 900)
    return pd.DataFrame({"time": RESPONSE_TIME + 20_001 - intervals.sum() + np.cumsum(intervals), "ms": intervals})


def assign_packet_times(intervals):
    """Round each timestamp up to a whole second."""
    return intervals.assign(time=-(-intervals["time"] // 1000) * 1000)


def open_ibi_study(directory, rows):
    return open_sensor(directory, rows.to_csv(index=False), **IBI_SENSOR_KEYS)


def extract_pulse_features(directory, rows):
    study = open_ibi_study(directory, rows)
    return Features(physiology=True).extract(study, study.reports).filter(like="pulse#")


@pytest.mark.parametrize("rate_hz", [25, 64, 500])
@pytest.mark.parametrize(("seed", "mean_interval_seconds"), list(enumerate([0.45, 0.6, 0.9, 1.3])))
def test_peak_detection_recovers_intervals_despite_baseline_wander(rate_hz, seed, mean_interval_seconds):
    rng = np.random.default_rng(seed)
    true_seconds = generate_beat_times(lambda _: mean_interval_seconds * rng.uniform(0.95, 1.05), 120)
    ppg = generate_ppg(true_seconds, 120, rate_hz) * rng.uniform(1e-4, 1e4)
    ibi = detect_intervals(ppg + ppg.max() * np.sin(np.arange(len(ppg)) / rate_hz), rate_hz)
    nearest_indices = np.abs(ibi.beat_times[:, None] - 1000 * true_seconds).argmin(axis=1)
    assert len(set(nearest_indices)) >= 0.95 * (len(true_seconds) - 3)
    expected_ms = 1000 * (true_seconds[nearest_indices] - true_seconds[nearest_indices - 1])
    assert np.abs(ibi.intervals_ms - expected_ms).mean() < 4
    assert (ibi.available_at > ibi.beat_times).all()


def test_white_noise_has_low_quality_and_few_valid_intervals():
    peaks = PpgPeaks.from_signal(make_signal(np.random.default_rng(0).normal(size=64 * DURATION_SECONDS), 64))
    assert peaks.quality.mean() < 0.5
    assert len(peaks.compute_intervals().available_at) < 0.01 * len(peaks.available_at)


@pytest.mark.parametrize("sample_count", [0, 1, 30, 64])
def test_short_constant_ppg_has_no_intervals(sample_count):
    assert not len(detect_intervals(np.ones(sample_count)).available_at)


def test_successive_differences_skip_missed_beats():
    true_seconds = np.delete(generate_beat_times(lambda seconds: 0.7 if seconds < 30 else 0.8, 60), [41, 42, 43])
    ppg_ibi = detect_intervals(generate_ppg(true_seconds, 60))
    assert np.ptp(ppg_ibi.intervals_ms) == pytest.approx(100, abs=10)
    assert np.abs(ppg_ibi.compute_successive_differences().values).max() < 15

    device_ibi = InterBeatIntervals.from_device_intervals(
        Signal(np.array([700, 1410, 4000, 4890]), np.array([700.0, 710, 900, 890]))
    )
    assert list(device_ibi.compute_successive_differences().values) == [10, -10]


@pytest.mark.parametrize(("frequency_hz", "band_index"), [(0.1, 0), (0.25, 1)])
@pytest.mark.parametrize("observed_fraction", [1, 0.85])
def test_band_power_equals_variance_of_sinusoidal_modulation(frequency_hz, band_index, observed_fraction):
    def compute_interval(seconds):
        return 0.8 + 0.04 * np.sin(2 * np.pi * frequency_hz * seconds)

    true_ms = generate_beat_times(compute_interval, DURATION_SECONDS) * 1000
    is_observed = (true_ms[1:] % 90_000) <= observed_fraction * 90_000
    times = true_ms[1:][is_observed]
    ibi = InterBeatIntervals(times, times, np.diff(true_ms)[is_observed], np.ones(len(times), dtype=bool))
    powers = np.ravel(compute_band_powers(ibi, np.array([290_000]), 180))
    assert powers[band_index] == pytest.approx(40**2 / 2, rel=0.1)
    assert powers[1 - band_index] < 0.05 * powers[band_index]


def test_detected_intervals_agree_with_e4_on_wesad(real_data):
    from benchmarks.wristband_checks import compare_ibis_with_e4

    agreement = compare_ibis_with_e4(open_study("data=wesad", f"data.path={real_data}/wesad").person("S10"))
    assert agreement["fraction within 50 ms"] > 0.95
    assert agreement["fraction of the E4's intervals kept"] > 0.7


@pytest.mark.parametrize("layout", FILE_LAYOUTS)
@pytest.mark.parametrize("mean_interval_ms", [520, 800, 1150])
def test_packet_times_give_same_features_as_beat_times(tmp_path, mean_interval_ms, layout):
    intervals = simulate_intervals(mean_interval_ms)
    expected = extract_pulse_features(tmp_path, intervals)
    assert expected.filter(like="rmssd").notna().all(axis=None)
    actual = extract_pulse_features(tmp_path, FILE_LAYOUTS[layout](assign_packet_times(intervals)))
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)


def test_features_ignore_future_packets(tmp_path):
    packets = assign_packet_times(simulate_intervals(800))
    expected = extract_pulse_features(tmp_path, packets[packets["time"] <= RESPONSE_TIME])
    pd.testing.assert_frame_equal(extract_pulse_features(tmp_path, packets), expected)


def test_interval_after_lost_packets_is_not_consecutive(tmp_path):
    study = open_ibi_study(tmp_path, assign_packet_times(simulate_intervals(800)).drop(index=range(400, 405)))
    ibi = locate_beats(study.person("kim").read_signal("beats")[1])
    assert np.flatnonzero(~ibi.is_consecutive).tolist() == [0, 400]


def test_duplicate_rows_with_beat_times_are_dropped(tmp_path):
    intervals = simulate_intervals(800)
    recording, dropped = open_ibi_study(tmp_path, intervals.loc[intervals.index.repeat(2)]).sensors["x"].read("kim")
    assert (recording.times.tolist(), dropped["exact duplicates"]) == (intervals["time"].tolist(), len(intervals))
