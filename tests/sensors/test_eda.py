import numpy as np
import pandas as pd
import pytest
from scipy import signal

from stresspipe.sensors.eda import EdaSensor, decompose_eda
from tests.sensors.helpers import make_recording, make_signal
from tests.support.synthetic_signals import generate_eda


def test_eda_streams_match_pandas_and_scipy():
    resistance = np.append(np.random.default_rng(0).uniform(500, 900, 400), 0)
    recording = make_recording(np.arange(401) / 5, resistance=resistance)
    streams = EdaSensor(column="resistance", unit="kiloohm", rate_hz=5).streams(recording)
    smoothed = pd.Series(np.pad(1000 / resistance[:-1], (10, 0), "edge")).rolling(11).median()[10:]
    scaled = ((smoothed - smoothed.cummin()) / (smoothed.cummax() - smoothed.cummin())).fillna(0)
    np.testing.assert_allclose(streams[""].values, scaled)
    for component, filter_type in (("tonic", "low"), ("phasic", "high")):
        expected = signal.lfilter(*signal.butter(2, 0.05, filter_type, fs=5), scaled)
        np.testing.assert_allclose(streams[component].values, expected, atol=1e-9)


def test_decompose_eda_detects_scrs_above_minimum_amplitude():
    _, scr = decompose_eda(make_signal(generate_eda([20, 80, 140, 200], [0.5, 0.1, 0.01, 1.2], 300), 4))
    assert scr.values == pytest.approx([0.5, 0.1, 1.2], rel=0.05)
    assert scr.times / 1000 == pytest.approx([22.4, 82.4, 202.4], abs=0.4)
