"""Window statistics and current values of the three stream types, independent of any sensor."""

from collections.abc import Mapping

import numpy as np

from stresspipe.sensors.streams import SECOND, ContinuousStream, Event, StateStream, Stream
from stresspipe.steps.features import window_kernels
from stresspipe.steps.features.table import Feature, FeatureColumns


def compute_window_features(
    streams: Mapping[str, Stream], windows: Mapping[str, tuple[np.ndarray, np.ndarray]]
) -> FeatureColumns:
    """Compute every statistic of every stream in each named window.

    `windows` maps a name to `(starts, ends)`, with one pair of Unix milliseconds per row. Duplicate windows are
    computed once. Precomputed features are skipped.
    """
    bounds = np.concatenate([np.column_stack(window) for window in windows.values()])
    bounds[bounds[:, 0] >= bounds[:, 1]] = 0
    unique_bounds, inverse_indices = np.unique(bounds, axis=0, return_inverse=True)
    starts, ends = np.ascontiguousarray(unique_bounds.T)
    columns: FeatureColumns = {}
    for name, stream in streams.items():
        if is_precomputed(stream):
            continue
        statistics, matrix = compute_window_statistics(stream, starts, ends)
        by_statistic = matrix.T.astype(np.float32)[:, inverse_indices.reshape(len(windows), -1)]
        for statistic, by_window in zip(statistics, by_statistic, strict=True):
            for window, values in zip(windows, by_window, strict=True):
                columns[Feature.from_stream(name, stream, statistic, window)] = values
    return columns


def compute_current_features(streams: Mapping[str, Stream], times: np.ndarray) -> FeatureColumns:
    """Compute each stream's latest value, and the seconds since its last event or each state, at `times`."""
    columns: FeatureColumns = {}
    for name, stream in streams.items():
        if isinstance(stream, StateStream):
            features = _compute_current_state_features(stream, times)
        else:
            features = _compute_current_value_features(stream, times)
        columns |= {
            Feature.from_stream(name, stream, statistic, "now"): values for statistic, values in features.items()
        }
    return columns


def compute_window_statistics(stream: Stream, starts: np.ndarray, ends: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Compute the statistics of one stream in each window `[start, end)`.

    Parameters
    ----------
    stream : Stream
    starts, ends : ndarray of shape (window_count,)
        Unix milliseconds.

    Returns
    -------
    names : list of str
        The names of the statistics.
    values : ndarray of shape (window_count, len(names))
        NaN where a window has no data.
    """
    times = _as_read_only(stream.times, np.int64)
    starts, ends = _as_read_only(starts, np.int64), _as_read_only(ends, np.int64)
    if isinstance(stream, StateStream):
        codes = _as_read_only(stream.codes, np.int64)
        matrix = window_kernels.summarize_state_windows(
            times, codes, len(stream.categories), stream.max_gap, starts, ends
        )
        names = [*window_kernels.STATE_STATISTICS, *(f"share={category}" for category in stream.categories)]
        kept_indices = [i for i, name in enumerate(names) if name != "distinct" or not stream.categories]
        return [names[i] for i in kept_indices], matrix[:, kept_indices]
    step = stream.step if isinstance(stream, ContinuousStream) else 0
    is_requested = np.isin(window_kernels.NUMERIC_STATISTICS, stream.statistics)
    if "p20" in stream.statistics or "p80" in stream.statistics:
        is_requested[[window_kernels.MEDIAN, window_kernels.P20]] = True
    matrix = window_kernels.summarize_numeric_windows(
        times, _as_read_only(stream.values, np.float64), step, stream.max_gap, starts, ends, is_requested
    )
    kept_indices = [window_kernels.NUMERIC_STATISTICS.index(name) for name in stream.statistics]
    return list(stream.statistics), matrix[:, kept_indices]


def is_precomputed(stream: Stream) -> bool:
    """Return whether `stream` is a precomputed feature: a continuous stream with no window statistics."""
    return isinstance(stream, ContinuousStream) and not stream.statistics


def find_latest_indices(stream: Stream, times: np.ndarray) -> np.ndarray:
    """Find the last record of `stream` strictly before each of `times`.

    Parameters
    ----------
    stream : Stream
    times : ndarray of shape (n,)
        Unix milliseconds.

    Returns
    -------
    ndarray of shape (n,)
        Record indices, or -1 where there is no record within `stream.max_gap`.
    """
    indices = np.searchsorted(stream.times, times) - 1
    return np.where(times - take_or_nan(stream.times, indices) <= stream.max_gap, indices, -1)


def take_or_nan(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `values[indices]` as floats, with NaN where an index is -1. Both arrays are one-dimensional."""
    if not len(values):
        return np.full(len(indices), np.nan)
    return np.where(indices >= 0, values[indices], np.nan)


def find_previous_times(event_times: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Find the last of `event_times` strictly before each of `times`.

    Parameters
    ----------
    event_times : ndarray of shape (event_count,)
        Sorted Unix milliseconds.
    times : ndarray of shape (n,)
        Unix milliseconds.

    Returns
    -------
    ndarray of shape (n,)
        Unix milliseconds as floats, or NaN where there is no earlier event.
    """
    return take_or_nan(event_times, np.searchsorted(event_times, times) - 1)


def compute_expiry_times(stream: StateStream) -> np.ndarray:
    """Compute the time at which each record stops holding: at the next record, or after `stream.max_gap`."""
    next_times = np.append(stream.times[1:], np.iinfo(np.int64).max)[: len(stream.times)]
    return np.minimum(next_times, stream.times + stream.max_gap)


def _compute_current_value_features(stream: ContinuousStream | Event, times: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the latest value and, for events, the seconds since the last one with a nonzero amount."""
    indices, features = find_latest_indices(stream, times), {}
    if "mean" in stream.statistics or is_precomputed(stream):
        features["value"] = take_or_nan(stream.values, indices)
    if isinstance(stream, Event):
        seconds_since = (times - find_previous_times(stream.times[stream.values != 0], times)) / SECOND
        features["seconds_since"] = np.where(indices >= 0, seconds_since, np.nan)
    return features


def _compute_current_state_features(stream: StateStream, times: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the seconds since the state changed and, per category, an indicator and the seconds since it held."""
    indices = find_latest_indices(stream, times)
    is_after_gap = np.diff(stream.times, prepend=0) > stream.max_gap
    change_times = stream.times[is_after_gap | (np.diff(stream.codes, prepend=-2) != 0)]
    seconds_since_change = (times - find_previous_times(change_times, times)) / SECOND
    features = {"seconds_since_change": np.where(indices >= 0, seconds_since_change, np.nan)}
    expiry_times = compute_expiry_times(stream)
    for code, category in enumerate(stream.categories):
        mask = stream.codes == code
        last_ends = take_or_nan(expiry_times[mask], np.searchsorted(stream.times[mask], times) - 1)
        features[f"is={category}"] = take_or_nan(stream.codes, indices) == code
        seconds_since = np.maximum(times - last_ends, 0) / SECOND
        features[f"seconds_since={category}"] = np.where(indices >= 0, seconds_since, np.nan)
    return features


def _as_read_only(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return a contiguous, read-only view of `array` as `dtype`, so that numba compiles each kernel only once."""
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
