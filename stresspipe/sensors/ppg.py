"""Cardiac signals: from a photoplethysmogram (PPG) or a device's intervals to inter-beat intervals and their spectrum.

Peaks are detected by Elgendi's two moving averages. The spectrum for heart rate variability (HRV) is computed from the
unevenly spaced beats, so that no gap is interpolated.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np
from annotated_types import Interval

from stresspipe.factor import Positive
from stresspipe.sensors.base import Columns, Recording, Sensor
from stresspipe.sensors.signal import Signal, SignalName
from stresspipe.sensors.streams import MINUTE, SECOND, STATISTIC_SETS, ContinuousStream, Stream
from stresspipe.utils.jit import compile_kernel

_PPG_BAND_HZ = (0.5, 8.0)
_PEAK_WINDOW_SECONDS, _BEAT_WINDOW_SECONDS = 0.111, 0.667
# The detection threshold is offset by this fraction of the signal's power, an EWMA with this time constant.
_THRESHOLD_OFFSET, _POWER_EWMA_SECONDS = 0.02, 10
_TEMPLATE_HALF_WIDTH_SECONDS = 0.3
_MIN_IBI_MS, _MAX_IBI_MS = 300, 2000
# A valid interval joins two beats of similar shape, and differs little from the previous interval.
_MIN_BEAT_QUALITY, _MAX_RELATIVE_IBI_CHANGE = 0.9, 0.25
# The tolerance between the length of a device's interval and the difference of its timestamps.
_MAX_TIMING_ERROR_MS = 50
_LF_BAND_HZ, _HF_BAND_HZ = (0.04, 0.15), (0.15, 0.4)
_MIN_COVERED_FRACTION = 0.4
# Rows have packet timestamps if more than this fraction follow the previous row sooner than their interval allows.
_MIN_EARLY_FRACTION = 0.02
_MAX_PACKET_JITTER_MS = 250
_MAX_INTERVAL_MS = 3 * SECOND


class PpgSensor(Sensor):
    """A photoplethysmogram (`kind: pulse_wave`). Its streams are the valid inter-beat intervals and the beat quality.

    Parameters
    ----------
    column : str
        The column of blood volume pulse (BVP), in any unit.
    rate_hz : float, default 64
        The sampling rate.
    max_gap_minutes : float, default 5
        After a longer gap, features are missing.
    """

    default_signal: ClassVar[SignalName] = "pulse_wave"

    column: str
    rate_hz: Annotated[float, Interval(ge=20, le=5000)] = 64
    max_gap_minutes: Positive = 5

    def needs(self) -> Columns:
        return Columns(numbers=(self.column,))

    def extract_signal(self, recording: Recording) -> Signal:
        values = recording.numbers(self.column)
        return Signal(recording.times, values, self.rate_hz).select(np.isfinite(values))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        peaks, max_gap = PpgPeaks.from_signal(self.extract_signal(recording)), round(self.max_gap_minutes * MINUTE)
        ibi = peaks.compute_intervals()
        return {
            "ms": ContinuousStream(ibi.available_at, ibi.intervals_ms, 0, max_gap, STATISTIC_SETS["intervals"]),
            "quality": ContinuousStream(peaks.available_at, peaks.quality, 0, max_gap, ("mean",)),
        }


@dataclass(frozen=True)
class PpgPeaks:
    """All systolic peaks of a photoplethysmogram (PPG).

    Attributes
    ----------
    available_at : ndarray of shape (peak_count,)
        The Unix milliseconds at which each peak was detected.
    upstroke_times : ndarray of shape (peak_count,)
        The Unix milliseconds of each pulse's maximum slope.
    quality : ndarray of shape (peak_count,)
        The correlation of each pulse's waveform with the previous one's, from 0 to 1.
    amplitudes : ndarray of shape (peak_count,)
        The height of each peak above the preceding trough, in the signal's unit.
    """

    available_at: np.ndarray
    upstroke_times: np.ndarray
    quality: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def from_signal(cls, ppg: Signal) -> Self:
        """Band-pass filter `ppg`, and detect the peaks in each contiguous segment."""
        chunks = [np.empty((4, 0))]
        for segment in ppg.iter_filtered_segments(_PPG_BAND_HZ):
            detected_at, positions, quality, amplitudes = _find_ppg_peaks(segment.values, float(ppg.rate_hz))
            indices = positions.astype(np.int64)
            upstroke_times = segment.times[indices] + (positions - indices) * SECOND / ppg.rate_hz
            chunks.append(np.array([segment.times[detected_at.astype(np.int64)], upstroke_times, quality, amplitudes]))
        detected_at, upstroke_times, quality, amplitudes = np.concatenate(chunks, axis=1)
        return cls(detected_at.astype(np.int64), upstroke_times, quality, amplitudes)

    def select(self, mask: np.ndarray) -> Self:
        """Return the peaks where the boolean `mask` is true."""
        return type(self)(*(values[mask] for values in vars(self).values()))

    def compute_intervals(self) -> InterBeatIntervals:
        """Compute the inter-beat intervals, and reject those of implausible length or change, or of low quality."""
        intervals = np.diff(self.upstroke_times, prepend=-np.inf)
        previous = np.append(np.inf, intervals[:-1])[: len(intervals)]
        is_valid = (intervals >= _MIN_IBI_MS) & (intervals <= _MAX_IBI_MS) & (self.quality >= _MIN_BEAT_QUALITY)
        is_valid[is_valid] = np.abs(previous[is_valid] / intervals[is_valid] - 1) <= _MAX_RELATIVE_IBI_CHANGE
        indices = np.flatnonzero(is_valid)
        is_consecutive = np.diff(indices, prepend=-2) == 1
        return InterBeatIntervals(
            self.available_at[indices], self.upstroke_times[indices], intervals[indices], is_consecutive
        )


@dataclass(frozen=True)
class InterBeatIntervals:
    """Valid inter-beat intervals (IBI).

    Attributes
    ----------
    available_at : ndarray of shape (interval_count,)
        The Unix milliseconds at which each interval became available.
    beat_times : ndarray of shape (interval_count,)
        The Unix milliseconds of the beat that ends each interval.
    intervals_ms : ndarray of shape (interval_count,)
        The interval lengths.
    is_consecutive : ndarray of shape (interval_count,)
        Whether each interval begins where the previous one ends, with no missed beat between them.
    """

    available_at: np.ndarray
    beat_times: np.ndarray
    intervals_ms: np.ndarray
    is_consecutive: np.ndarray

    @classmethod
    def from_device_intervals(cls, intervals: Signal) -> Self:
        """Build from a device's `intervals` in milliseconds, each timestamped at either its start or its end."""
        times, intervals_ms = intervals.times, intervals.values
        steps = np.diff(times, prepend=times[:1])
        timing_errors = np.minimum(np.abs(steps - intervals_ms), np.abs(steps - np.roll(intervals_ms, 1)))
        return cls(times, times.astype(float), intervals_ms, timing_errors <= _MAX_TIMING_ERROR_MS)

    def compute_successive_differences(self) -> Signal:
        """Compute the successive differences of the intervals, in milliseconds, except across a missed beat."""
        differences = np.diff(self.intervals_ms, prepend=self.intervals_ms[:1])
        return Signal(self.available_at, differences).select(self.is_consecutive)


def locate_beats(intervals: Signal) -> InterBeatIntervals:
    """Estimate the beat times of a device's `intervals` in milliseconds, timestamped per beat or per packet."""
    times, intervals_ms = intervals.times, intervals.values
    if not has_packet_times(times, intervals_ms):
        return InterBeatIntervals.from_device_intervals(intervals)
    packet_times, packet_indices = np.unique(times, return_inverse=True)
    elapsed = np.cumsum(intervals_ms)
    last_indices = np.searchsorted(times, packet_times, side="right") - 1
    # A packet's time, minus the cumulative intervals, is an upper bound on the start of the first interval.
    origin_bounds = packet_times - elapsed[last_indices]
    # A packet is sent within one interval of its last beat, or at the next whole second.
    max_delays = np.maximum(intervals_ms[last_indices], SECOND) + _MAX_PACKET_JITTER_MS
    is_restart, origin = np.zeros(len(packet_times), dtype=bool), -np.inf
    for index, (bound, max_delay) in enumerate(zip(origin_bounds.tolist(), max_delays.tolist(), strict=True)):
        # A longer delay shows that beats are missing before this packet.
        is_restart[index] = bound - origin > max_delay
        origin = bound if is_restart[index] else min(origin, bound)
    # Each run of beats keeps one origin, so that its beats are spaced exactly by their intervals.
    origins = origin_bounds[is_restart][np.cumsum(is_restart) - 1]
    is_first = np.diff(packet_indices, prepend=-1) > 0
    return InterBeatIntervals(
        times, origins[packet_indices] + elapsed, intervals_ms, ~(is_first & is_restart[packet_indices])
    )


def has_packet_times(times: np.ndarray, intervals_ms: np.ndarray) -> bool:
    """Return whether rows follow each other sooner than their intervals allow, as rows of one packet do.

    A row that equals the previous one is ignored, because it may be a duplicate.

    Parameters
    ----------
    times : ndarray of shape (row_count,)
        Sorted Unix milliseconds.
    intervals_ms : ndarray of shape (row_count,)
        Inter-beat intervals.
    """
    steps, min_steps = np.diff(times), np.minimum(intervals_ms[1:], intervals_ms[:-1])
    is_duplicate = (steps == 0) & (intervals_ms[1:] == intervals_ms[:-1])
    is_early = (steps < min_steps - _MAX_TIMING_ERROR_MS) & (min_steps < _MAX_INTERVAL_MS) & ~is_duplicate
    return bool(is_early.sum() > _MIN_EARLY_FRACTION * len(steps))


def compute_band_powers(
    ibi: InterBeatIntervals, window_ends: np.ndarray, window_seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the low-frequency (LF) and high-frequency (HF) power of inter-beat intervals in trailing windows.

    Parameters
    ----------
    ibi : InterBeatIntervals
    window_ends : ndarray of shape (window_count,)
        Unix milliseconds, exclusive.
    window_seconds : float
        The length of each window.

    Returns
    -------
    lf_power, hf_power : ndarray of shape (window_count,)
        Power in ms². NaN where the intervals cover less than `_MIN_COVERED_FRACTION` of the window.
    """
    start_indices = np.searchsorted(ibi.available_at, window_ends - window_seconds * SECOND)
    stop_indices = np.searchsorted(ibi.available_at, window_ends)
    lf_power, hf_power = _integrate_periodograms(
        ibi.beat_times / SECOND, ibi.intervals_ms.astype(np.float64), start_indices, stop_indices, float(window_seconds)
    )
    return lf_power, hf_power


@compile_kernel(error_model="numpy")
def _find_ppg_peaks(ppg: np.ndarray, rate_hz: float) -> np.ndarray:
    """Detect the systolic peaks of a filtered `ppg` in one causal pass.

    Returns an array of shape (4, peak_count): the index of the last sample read to detect the peak, the fractional
    index of its upstroke, its quality and its amplitude.
    """
    peak_radius = max(round(_PEAK_WINDOW_SECONDS * rate_hz / 2), 1)
    beat_radius = round(_BEAT_WINDOW_SECONDS * rate_hz / 2)
    template_radius, min_distance = round(_TEMPLATE_HALF_WIDTH_SECONDS * rate_hz), _MIN_IBI_MS / SECOND * rate_hz
    peaks = np.empty((4, int(len(ppg) / min_distance) + 1))
    peak_sum = beat_sum = power = 0.0
    count, block_start, last_peak = 0, -1, -len(ppg)
    for index in range(len(ppg)):
        # Both moving averages are centred half a beat window in the past, so that neither reads ahead.
        centre = index - beat_radius
        peak_sum += _square_clipped(ppg, centre + peak_radius) - _square_clipped(ppg, centre - peak_radius - 1)
        beat_sum += _square_clipped(ppg, index) - _square_clipped(ppg, centre - beat_radius - 1)
        power += (_square_clipped(ppg, index) - power) / (_POWER_EWMA_SECONDS * rate_hz)
        is_in_block = peak_sum / (2 * peak_radius + 1) > beat_sum / (2 * beat_radius + 1) + _THRESHOLD_OFFSET * power
        if is_in_block and block_start < 0 and centre > 2 * template_radius:
            block_start = centre
        elif not is_in_block and block_start >= 0:
            peak = block_start + int(np.argmax(ppg[block_start:centre]))
            amplitude = ppg[peak] - ppg[peak - template_radius : peak + 1].min()
            if centre - block_start >= 2 * peak_radius and peak - last_peak >= min_distance and amplitude > 0:
                peaks[0, count] = index
                peaks[1, count] = peak - template_radius + _locate_max_slope(ppg[peak - template_radius : peak + 2])
                peaks[2, count] = (
                    _compute_template_correlation(ppg, peaks[1, count], peaks[1, count - 1], template_radius)
                    if count
                    else 0
                )
                peaks[3, count] = amplitude
                count, last_peak = count + 1, peak
            block_start = -1
    return peaks[:, :count]


@compile_kernel(inline="always")
def _square_clipped(ppg: np.ndarray, index: int) -> float:
    """Square the positive part of `ppg[index]`. A negative `index` gives 0."""
    return float(max(ppg[index], 0.0) ** 2) if index >= 0 else 0.0


@compile_kernel(error_model="numpy")
def _locate_max_slope(ppg: np.ndarray) -> float:
    """Locate the maximum slope as a fractional index, by parabolic interpolation.

    It times a beat more precisely than the rounded peak does.
    """
    slopes = ppg[1:] - ppg[:-1]
    index = 1 + int(np.argmax(slopes[1:-1]))
    left, centre, right = slopes[index - 1], slopes[index], slopes[index + 1]
    curvature = left - 2 * centre + right
    return index + 0.5 + (min(max(float(left - right) / (2 * curvature), -0.5), 0.5) if curvature < 0 else 0.0)


@compile_kernel(inline="always")
def _interpolate_sample(ppg: np.ndarray, position: float) -> float:
    """Interpolate `ppg` linearly at the fractional index `position`."""
    index = int(position)
    return float(ppg[index] + (position - index) * (ppg[index + 1] - ppg[index]))


@compile_kernel(error_model="numpy")
def _compute_template_correlation(ppg: np.ndarray, position_a: float, position_b: float, radius: int) -> float:
    """Compute the Pearson correlation of `ppg` within `radius` samples of two positions, clipped at 0."""
    sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0.0
    for offset in range(-radius, radius + 1):
        a, b = _interpolate_sample(ppg, position_a + offset), _interpolate_sample(ppg, position_b + offset)
        sum_a, sum_b = sum_a + a, sum_b + b
        sum_aa, sum_bb, sum_ab = sum_aa + a * a, sum_bb + b * b, sum_ab + a * b
    size = 2 * radius + 1
    squared_scale = (sum_aa - sum_a**2 / size) * (sum_bb - sum_b**2 / size)
    return max(float((sum_ab - sum_a * sum_b / size) / np.sqrt(squared_scale)), 0.0) if squared_scale > 0 else 0.0


@compile_kernel(error_model="numpy", fastmath={"contract"})
def _integrate_periodograms(
    beat_seconds: np.ndarray,
    intervals_ms: np.ndarray,
    start_indices: np.ndarray,
    stop_indices: np.ndarray,
    window_seconds: float,
) -> np.ndarray:
    """Sum each window's periodogram over the LF and HF bands, to an array of shape (2, window_count).

    The periodogram is taken at the window's Fourier frequencies, with each interval weighted by its duration.
    """
    powers = np.full((2, len(start_indices)), np.nan)
    coefficients = np.empty(int(_HF_BAND_HZ[1] * window_seconds) + 1, np.complex128)
    frequencies = np.arange(len(coefficients)) / window_seconds
    is_lf = (frequencies >= _LF_BAND_HZ[0]) & (frequencies < _LF_BAND_HZ[1])
    is_hf = frequencies >= _HF_BAND_HZ[0]
    phasors = np.exp(-2j * np.pi * (beat_seconds % window_seconds) / window_seconds)
    for window in range(len(start_indices)):
        window_intervals = intervals_ms[start_indices[window] : stop_indices[window]]
        covered_ms = window_intervals.sum()
        if covered_ms < _MIN_COVERED_FRACTION * window_seconds * SECOND:
            continue
        weighted_mean = (window_intervals * window_intervals).sum() / covered_ms
        coefficients[:] = 0
        for beat in range(start_indices[window], stop_indices[window]):
            term = complex((intervals_ms[beat] - weighted_mean) * intervals_ms[beat], 0)
            for harmonic in range(len(coefficients)):
                coefficients[harmonic] += term
                term *= phasors[beat]
        # A one-sided spectrum, scaled so that its sum over all frequencies is the variance.
        spectrum = 2 * (coefficients.real**2 + coefficients.imag**2) / (covered_ms * window_seconds * SECOND)
        powers[0, window], powers[1, window] = spectrum[is_lf].sum(), spectrum[is_hf].sum()
    return powers
