"""Electrodermal activity (EDA): its sensor, and its skin conductance level (SCL) and responses (SCR).

All scalings and filters are causal.
"""

from typing import ClassVar, Literal

import numpy as np
lazy from scipy import ndimage, signal

from stresspipe.factor import Positive
from stresspipe.sensors.base import Columns, Recording, Sensor
from stresspipe.sensors.signal import Signal, SignalName
from stresspipe.sensors.streams import MINUTE, STATISTIC_SETS, ContinuousStream, Stream
from stresspipe.utils.jit import compile_kernel

_SCL_CUTOFF_HZ = 1.0
_MIN_SCR_MICROSIEMENS = 0.02
# A faster rise is a motion artefact of the wristband.
_MIN_SCR_RISE_SECONDS = 0.75
_MIN_EDA_MICROSIEMENS, _MAX_EDA_MICROSIEMENS = 0.01, 100
_MEDIAN_FILTER_SAMPLES = 11
_TONIC_CUTOFF_HZ = 0.05
_EDA_STEP_MS = 500


class EdaSensor(Sensor):
    """Electrodermal activity (`kind: eda`), scaled to its expanding range, with its tonic and phasic components.

    Parameters
    ----------
    column : str
        The column of readings.
    unit : {"microsiemens", "kiloohm"}, default "microsiemens"
        Whether the readings are conductance or resistance.
    rate_hz : float, default 4
        The sampling rate.
    max_gap_minutes : float, default 1
        After a longer gap, features are missing and the filters restart.
    """

    default_signal: ClassVar[SignalName] = "conductance"

    column: str
    unit: Literal["kiloohm", "microsiemens"] = "microsiemens"
    rate_hz: Positive = 4
    max_gap_minutes: Positive = 1

    def needs(self) -> Columns:
        return Columns(numbers=(self.column,))

    def extract_signal(self, recording: Recording) -> Signal:
        """Extract the conductance in microsiemens. Zeros are kept, because they indicate non-wear."""
        values = self._read_microsiemens(recording)
        return Signal(recording.times, values, self.rate_hz).select((values >= 0) & (values <= _MAX_EDA_MICROSIEMENS))

    def _read_microsiemens(self, recording: Recording) -> np.ndarray:
        values = recording.numbers(self.column)
        return _divide_or_zero(np.full(len(values), 1000.0), values) if self.unit == "kiloohm" else values

    def streams(self, recording: Recording) -> dict[str, Stream]:
        values = self._read_microsiemens(recording)
        is_valid = (values >= _MIN_EDA_MICROSIEMENS) & (values <= _MAX_EDA_MICROSIEMENS)
        times, max_gap = recording.times[is_valid], round(self.max_gap_minutes * MINUTE)
        components = self._decompose(values[is_valid], np.flatnonzero(np.diff(times) > max_gap) + 1)
        return {
            suffix: ContinuousStream(times, component, _EDA_STEP_MS, max_gap, STATISTIC_SETS["conductance"])
            for suffix, component in zip(("", "tonic", "phasic"), components, strict=True)
        }

    def _decompose(self, values: np.ndarray, restart_indices: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the smoothed and scaled `values`, and their tonic (low-pass) and phasic (high-pass) components."""
        if not len(values):
            return values, values, values
        trailing_origin = _MEDIAN_FILTER_SAMPLES // 2
        smoothed = np.concatenate(
            [
                ndimage.median_filter(segment, _MEDIAN_FILTER_SAMPLES, origin=trailing_origin, mode="nearest")
                for segment in np.split(values, restart_indices)
            ]
        )
        expanding_min = np.minimum.accumulate(smoothed)
        scaled = _divide_or_zero(smoothed - expanding_min, np.maximum.accumulate(smoothed) - expanding_min)

        def apply_butterworth(filter_type: str) -> np.ndarray:
            sections = signal.butter(2, _TONIC_CUTOFF_HZ, filter_type, fs=self.rate_hz, output="sos")
            steady_state = signal.sosfilt_zi(sections)
            segments = np.split(scaled, restart_indices)
            return np.concatenate([signal.sosfilt(sections, x, zi=steady_state * x[0])[0] for x in segments])

        return scaled, apply_butterworth("lowpass"), apply_butterworth("highpass")


def decompose_eda(eda: Signal) -> tuple[Signal, Signal]:
    """Low-pass filter an EDA signal, and detect its skin conductance responses.

    Parameters
    ----------
    eda : Signal
        Conductance in microsiemens.

    Returns
    -------
    scl : Signal
        The smoothed conductance in microsiemens, at the times of `eda`.
    scr : Signal
        The trough-to-peak amplitude of each response in microsiemens, at the first sample after its peak.
    """
    segments = list(eda.iter_filtered_segments(_SCL_CUTOFF_HZ))
    if not segments:
        return eda, eda
    min_rise_samples = _MIN_SCR_RISE_SECONDS * eda.rate_hz
    amplitudes = np.concatenate([_find_scr_amplitudes(segment.values, min_rise_samples) for segment in segments])
    scl = Signal(eda.times, np.concatenate([segment.values for segment in segments]), eda.rate_hz)
    return scl, Signal(eda.times, amplitudes).select(amplitudes > 0)


@compile_kernel()
def _find_scr_amplitudes(scl: np.ndarray, min_rise_samples: float) -> np.ndarray:
    """Return each response's amplitude at the first sample after its peak, and 0 at all other samples."""
    amplitudes, trough_index = np.zeros(len(scl)), 0
    for index in range(1, len(scl)):
        if scl[index] <= scl[index - 1]:
            amplitude = scl[index - 1] - scl[trough_index]
            if amplitude >= _MIN_SCR_MICROSIEMENS and index - 1 - trough_index >= min_rise_samples:
                amplitudes[index] = amplitude
            trough_index = index
    return amplitudes


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, with 0 where `denominator` is not positive."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)
