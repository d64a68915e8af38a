"""Raw wearable signals: causal filtering, movement intensity and non-wear detection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

import numpy as np
lazy from scipy import signal

from stresspipe.sensors.streams import MINUTE, SECOND
from stresspipe.utils.jit import compile_kernel

SignalName = Literal["pulse_wave", "beats", "heart_rate", "conductance", "temperature", "acceleration"]
_MAX_FILTER_GAP_MS = 2 * SECOND
# Either threshold is enough to show skin contact: dry skin conducts little, and a cold wrist is at room temperature.
_MIN_WORN_MICROSIEMENS, _MIN_WORN_CELSIUS = 0.03, 30
_MAX_READING_AGE_MS = 2 * MINUTE


@dataclass(frozen=True)
class Signal:
    """Samples of a physiological signal.

    Parameters
    ----------
    times : ndarray of shape (sample_count,)
        Sorted Unix milliseconds.
    values : ndarray of shape (sample_count,), or (sample_count, axis_count) for acceleration
    rate_hz : float, default 1
        The nominal sampling rate.
    """

    times: np.ndarray
    values: np.ndarray
    rate_hz: float = 1

    def select(self, mask: np.ndarray) -> Self:
        """Return the samples where the boolean `mask` is true."""
        return self if mask.all() else replace(self, times=self.times[mask], values=self.values[mask])

    def iter_filtered_segments(self, cutoff_hz: float | tuple[float, float]) -> Iterator[Self]:
        """Yield each contiguous segment after a forward Butterworth filter of order 2, started in its steady state.

        One `cutoff_hz` gives a low-pass filter, and a pair gives a band-pass filter.
        """
        filter_type = "bandpass" if isinstance(cutoff_hz, tuple) else "lowpass"
        cutoffs = np.minimum(cutoff_hz, 0.45 * self.rate_hz)
        sections = signal.butter(2, cutoffs, filter_type, fs=self.rate_hz, output="sos")
        steady_state = signal.sosfilt_zi(sections)
        max_gap = max(_MAX_FILTER_GAP_MS, 2 * SECOND / self.rate_hz)
        restart_indices = np.flatnonzero(np.diff(self.times) > max_gap) + 1
        for start, stop in pairwise([0, *restart_indices, len(self.times)] if len(self.times) else []):
            values, _ = signal.sosfilt(sections, self.values[start:stop], zi=steady_state * self.values[start])
            yield replace(self, times=self.times[start:stop], values=values)


def compute_movement_intensity(acceleration: Signal) -> Signal:
    """Compute the movement intensity in each second, which does not depend on the device's orientation.

    Parameters
    ----------
    acceleration : Signal
        Values of shape (sample_count, axis_count), in g.

    Returns
    -------
    Signal
        The root of the summed variances of the axes, in g, at the last millisecond of each second.
    """
    seconds, stds = _compute_std_per_second(acceleration.times, acceleration.values)
    return Signal((seconds + 1) * SECOND - 1, stds)


def mask_worn(times: np.ndarray, eda: Signal | None, temperature: Signal | None) -> np.ndarray:
    """Mask the `times` at which the wristband is worn, by the latest `eda` (µS) and `temperature` (°C) up to each.

    Without a recent reading of either, the wristband is assumed to be worn.
    """
    has_contact, has_reading = np.zeros((2, len(times)), dtype=bool)
    for channel, threshold in ((eda, _MIN_WORN_MICROSIEMENS), (temperature, _MIN_WORN_CELSIUS)):
        if channel is not None and len(channel.times):
            last_indices = np.searchsorted(channel.times, times, side="right") - 1
            is_recent = (last_indices >= 0) & (times - channel.times[last_indices] <= _MAX_READING_AGE_MS)
            has_contact |= is_recent & (channel.values[last_indices] >= threshold)
            has_reading |= is_recent
    return has_contact | ~has_reading


@compile_kernel()
def _compute_std_per_second(times: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each Unix second that has at least two samples, and the root of its summed variances of `axes`."""
    seconds, stds = np.empty(len(times) // 2, np.int64), np.empty(len(times) // 2)
    count = start = 0
    for stop in range(1, len(times) + 1):
        if stop == len(times) or times[stop] // SECOND != times[start] // SECOND:
            if stop - start > 1:
                variance = 0.0
                for axis in range(axes.shape[1]):
                    variance += axes[start:stop, axis].var()
                seconds[count], stds[count] = times[start] // SECOND, np.sqrt(variance)
                count += 1
            start = stop
    return seconds[:count].copy(), stds[:count].copy()
