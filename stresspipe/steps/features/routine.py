"""The routine block: the current state, location and sensor values relative to the participant's sensor history."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stresspipe.data.study import Participant
from stresspipe.sensors.local_time import (
    WEEKDAYS,
    Timezone,
    get_weekday,
    mask_office_hours,
    mask_weekend,
    to_local_time,
)
from stresspipe.sensors.streams import DAY, HOUR, MINUTE, ContinuousStream, Event, StateStream
from stresspipe.steps.features.blocks import Block
from stresspipe.steps.features.table import Feature, FeatureColumns
from stresspipe.steps.features.window_statistics import (
    compute_expiry_times,
    compute_window_statistics,
    find_latest_indices,
    find_previous_times,
    is_precomputed,
    take_or_nan,
)
from stresspipe.utils.jit import compile_kernel
from stresspipe.utils.statistics import compute_expanding_zscores

_NamedArrays = dict[str, np.ndarray]
_WEEK = len(WEEKDAYS) * DAY
_NIGHT_END_MS = 7 * HOUR
_STATE_STEP_MS = 5 * MINUTE
_TIME_BIN_MS, _TIME_BINS_PER_DAY = 3 * HOUR, 8
# Fractions are smoothed with an hour of pseudo-samples, of which so many are in office hours, at night and at weekends.
_PRIOR_SAMPLES, _PRIOR_OFFICE_SAMPLES, _PRIOR_NIGHT_SAMPLES, _PRIOR_WEEKEND_SAMPLES = 12, 3, 1, 3
_PRIOR_WEEKS = 0.5
# The history is limited to four weeks of positions, so that the cost is linear in the length of the recording.
_POSITION_STEP_MS = 15 * MINUTE
_MAX_POSITION_COUNT = 4 * _WEEK // _POSITION_STEP_MS
_RECENT_WINDOWS_MS = {"last_30min": 30 * MINUTE, "last_2h": 2 * HOUR, "last_8h": 8 * HOUR, "last_day": DAY}
# So many of the latest positions cover every recent window.
_RECENT_POSITION_COUNT = 42 * HOUR // _POSITION_STEP_MS
_BANDWIDTHS_M = (40, 200, 1500, 15_000)
_DISTANCE_SCALE_M = 50
_MAX_SCALED_DISTANCE = 30
_DENSITY_OFFSET = 0.003
_MOBILITY_BATCH_SIZE = 32
_ZSCORE_WINDOWS_MS = {"hour": HOUR, "6_hours": 6 * HOUR, "day": DAY}
_MIN_EARLIER_WINDOWS, _MIN_WINDOW_STD, _MAX_WINDOW_ZSCORE = 3, 1e-6, 3


class Routine(Block):
    """Each stream relative to the participant's history, from sensors only.

    State streams give occupancy features, GPS gives mobility features, and other streams give expanding z-scores.

    Parameters
    ----------
    use_clock : bool, default True
        Whether to add the time of day and of week, as sines and cosines.
    """

    use_clock: bool = True

    @property
    def lookback_days(self) -> float:
        return np.inf

    def extract_clock(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        uses_time = self.use_clock and person.study.calendar.has_timestamps and not person.study.has_spans
        time_features = _encode_cyclical_time(to_local_time(times, person.zone)) if uses_time else {}
        return {Feature.from_time(name, "routine"): values for name, values in time_features.items()}

    def extract(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        timezone, columns = person.zone, self.extract_clock(person, times)
        for name, stream in person.streams.items():
            if isinstance(stream, StateStream):
                features = _compute_occupancy_features(stream, times, timezone)
                if stream.points is not None:
                    features |= _compute_mobility_features(stream, stream.points, times, timezone)
            else:
                features = {} if is_precomputed(stream) else _compute_window_zscores(stream, times)
            for statistic, values in features.items():
                columns[Feature.from_stream(name, stream, statistic, "routine")] = values
        return columns


def get_current_state_codes(stream: StateStream, times: np.ndarray) -> np.ndarray:
    """Return the state code that holds just before each of `times`, in Unix milliseconds, or -1 if it is unknown."""
    return np.nan_to_num(take_or_nan(stream.codes, find_latest_indices(stream, times)), nan=-1).astype(np.int64)


def _encode_cyclical_time(local_times: np.ndarray) -> _NamedArrays:
    """Encode `local_times` as two daily harmonics, their interactions with the weekend, and one weekly harmonic."""
    day_phase, is_weekend = 2 * np.pi * (local_times % DAY) / DAY, mask_weekend(local_times)
    features = {"is_weekend": is_weekend}
    for harmonic in (1, 2):
        for name, values in (("sin", np.sin(harmonic * day_phase)), ("cos", np.cos(harmonic * day_phase))):
            features[f"{name}{harmonic}"] = values
            features[f"weekend_{name}{harmonic}"] = values * is_weekend
    # The next day's demands affect an evening, so the week also has a continuous phase.
    week_phase = 2 * np.pi * (get_weekday(local_times) + local_times % DAY / DAY) / len(WEEKDAYS)
    return features | {"week_sin": np.sin(week_phase), "week_cos": np.cos(week_phase)}


def _resample_states(stream: StateStream, step_ms: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every multiple of `step_ms` at which a record of `stream` holds, and the index of that record."""
    start_steps, stop_steps = stream.times // step_ms + 1, compute_expiry_times(stream) // step_ms + 1
    sample_counts = stop_steps - start_steps
    record_indices = np.repeat(np.arange(len(sample_counts)), sample_counts)
    record_offsets = np.cumsum(sample_counts) - sample_counts
    steps_within_record = np.arange(len(record_indices)) - record_offsets[record_indices]
    return (start_steps[record_indices] + steps_within_record) * step_ms, record_indices


def _mask_office_and_night(local_times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the `local_times` in weekday office hours, and of those at night."""
    return mask_office_hours(local_times), local_times % DAY < _NIGHT_END_MS


def _compute_occupancy_features(stream: StateStream, times: np.ndarray, timezone: Timezone) -> _NamedArrays:
    """Compute how much of the participant's history, and which hours of it, was spent in the current state or place."""
    grid_times, record_indices = _resample_states(stream, _STATE_STEP_MS)
    grid_codes, current_codes = stream.codes[record_indices], get_current_state_codes(stream, times)
    local_times, earlier_counts = to_local_time(grid_times, timezone), np.searchsorted(grid_times, times)

    def count_earlier(
        mask: np.ndarray, grid_groups: np.ndarray = grid_codes, current_groups: np.ndarray = current_codes
    ) -> np.ndarray:
        """Count, for each time, the earlier grid samples in `mask` that are in its group: by default, its state."""
        return _count_earlier_samples(mask, grid_groups, earlier_counts, current_groups)

    all_samples, is_arrival = np.ones(len(grid_times), dtype=bool), np.diff(grid_codes, prepend=-1) != 0
    is_office, is_night = _mask_office_and_night(local_times)
    is_weekend = mask_weekend(local_times)
    state_counts, visit_counts = count_earlier(all_samples), count_earlier(is_arrival)
    grid_bins, current_bins = local_times % DAY // _TIME_BIN_MS, to_local_time(times, timezone) % DAY // _TIME_BIN_MS
    state_bin_counts = count_earlier(
        all_samples, grid_codes * _TIME_BINS_PER_DAY + grid_bins, current_codes * _TIME_BINS_PER_DAY + current_bins
    )
    is_same_state = take_or_nan(grid_codes, earlier_counts - 1) == current_codes
    dwell_minutes = np.where(is_same_state, (times - find_previous_times(grid_times[is_arrival], times)) / MINUTE, 0)
    office_counts, state_office_counts = np.searchsorted(grid_times[is_office], times), count_earlier(is_office)
    features = {
        "share_of_past": state_counts / (earlier_counts + _PRIOR_SAMPLES),
        "share_of_office_hours": state_office_counts / (office_counts + _PRIOR_SAMPLES),
        "office_hours_here": (state_office_counts + _PRIOR_OFFICE_SAMPLES) / (state_counts + _PRIOR_SAMPLES),
        "nights_here": (count_earlier(is_night) + _PRIOR_NIGHT_SAMPLES) / (state_counts + _PRIOR_SAMPLES),
        "weekends_here": (count_earlier(is_weekend) + _PRIOR_WEEKEND_SAMPLES) / (state_counts + _PRIOR_SAMPLES),
        "usual_at_this_hour": state_bin_counts / (count_earlier(all_samples, grid_bins, current_bins) + _PRIOR_SAMPLES),
        "log_visits_a_week": np.log1p(visit_counts / (earlier_counts * _STATE_STEP_MS / _WEEK + _PRIOR_WEEKS)),
        "log_usual_stay": np.log1p(state_counts / (visit_counts + 1)),
        "log_minutes_here": np.log1p(dwell_minutes),
    }
    return {name: np.where(current_codes >= 0, values, np.nan) for name, values in features.items()}


@compile_kernel()
def _count_earlier_samples(
    mask: np.ndarray, groups: np.ndarray, earlier_counts: np.ndarray, query_groups: np.ndarray
) -> np.ndarray:
    """Count, among each query's first `earlier_counts` samples, those in `mask` whose group is the query's.

    `earlier_counts` is sorted. A query whose group is negative gets 0.
    """
    group_count = 1
    for group in query_groups:
        group_count = max(group_count, group + 1)
    totals, counts, sample = np.zeros(group_count, np.int64), np.zeros(len(query_groups), np.int64), 0
    for query in range(len(query_groups)):
        while sample < earlier_counts[query]:
            if mask[sample] and 0 <= groups[sample] < group_count:
                totals[groups[sample]] += 1
            sample += 1
        if query_groups[query] >= 0:
            counts[query] = totals[query_groups[query]]
    return counts


def _compute_mobility_features(
    stream: StateStream, points: np.ndarray, times: np.ndarray, timezone: Timezone
) -> _NamedArrays:
    """Compute the mean log distance to earlier positions, and their log kernel density at the current position.

    Unlike a place code, these distinguish a journey from a new place nearby. `points` has shape (record_count, 3).
    """
    grid_times, record_indices = _resample_states(stream, _POSITION_STEP_MS)
    is_office, is_night = _mask_office_and_night(to_local_time(grid_times, timezone))
    earlier_counts, current_indices = np.searchsorted(grid_times, times), find_latest_indices(stream, times)
    trajectory = [_build_lag_view(axis, _MAX_POSITION_COUNT) for axis in points[record_indices].T]
    earlier_times = _build_lag_view(grid_times, _RECENT_POSITION_COUNT)
    earlier_masks = {
        name: _build_lag_view(mask.astype(np.float32), _MAX_POSITION_COUNT)
        for name, mask in (("past", np.ones(len(grid_times))), ("office_hours", is_office), ("nights", is_night))
    }
    features: _NamedArrays = defaultdict(lambda: np.full(len(times), np.nan))
    valid_indices = np.flatnonzero((current_indices >= 0) & (earlier_counts > 0))
    for batch in np.array_split(valid_indices, len(valid_indices) // _MOBILITY_BATCH_SIZE + 1):
        counts = earlier_counts[batch]
        squared_distances = sum(
            (trajectory[axis][counts] - points[current_indices[batch], axis, None]).astype(np.float32) ** 2
            for axis in range(3)
        )
        distances_m, ages_ms = np.sqrt(squared_distances), times[batch, None] - earlier_times[counts]
        period_masks = {name: _RowMask.from_indicators(masks[counts]) for name, masks in earlier_masks.items()}
        is_valid = period_masks["past"].indicators[:, :_RECENT_POSITION_COUNT]
        recent_masks = {
            name: _RowMask.from_indicators(is_valid * (ages_ms < window_ms))
            for name, window_ms in _RECENT_WINDOWS_MS.items()
        }
        log_distances = np.log1p(distances_m / _DISTANCE_SCALE_M)
        for name, mask in (period_masks | recent_masks).items():
            features[f"far_from_{name}"][batch] = mask.compute_means(log_distances)
        for bandwidth in _BANDWIDTHS_M:
            weights = np.exp(-np.minimum(distances_m / bandwidth, _MAX_SCALED_DISTANCE))
            log_densities = {
                name: np.log(mask.compute_means(weights) + _DENSITY_OFFSET) for name, mask in period_masks.items()
            }
            for name, log_density in log_densities.items():
                features[f"{name}_within_{bandwidth}m"][batch] = (
                    log_density if name == "past" else log_density - log_densities["past"]
                )
    return dict(features)


def _build_lag_view(values: np.ndarray, width: int) -> np.ndarray:
    """View `values` as a matrix whose row n has the `width` values before index n, latest first, padded with 0."""
    return sliding_window_view(np.append(values[::-1], np.zeros(width, values.dtype)), width)[::-1]


class _RowMask(NamedTuple):
    """A mask of the leading columns of a matrix, as float32 `indicators`, with their `counts` in each row."""

    indicators: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_indicators(cls, indicators: np.ndarray) -> Self:
        return cls(indicators, indicators.sum(axis=1).astype(float))

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Compute each row's mean of `values` within the mask, shrunk by one pseudo-observation of 0."""
        return (values[:, : self.indicators.shape[1]] * self.indicators).sum(axis=1) / (self.counts + 1)


def _compute_window_zscores(stream: ContinuousStream | Event, times: np.ndarray) -> _NamedArrays:
    """Compute each trailing window's sum, mean or count as a z-score among the earlier windows of its length."""
    statistic = next(name for name in ("sum", "mean", "count") if name in stream.statistics)
    stream, features = replace(stream, statistics=(statistic,)), {}
    for name, window_ms in _ZSCORE_WINDOWS_MS.items():
        floored_times = stream.times // window_ms * window_ms
        starts = floored_times[np.diff(floored_times, prepend=floored_times[:1] - 1) > 0]
        matrix = compute_window_statistics(
            stream, np.append(starts, times - window_ms), np.append(starts + window_ms, times)
        )[1]
        values = matrix[:, 0]
        history, current = np.split(values if statistic == "mean" else np.arcsinh(values), [len(starts)])
        is_finite = np.isfinite(history)
        earlier_counts = np.searchsorted(starts[is_finite] + window_ms, times)
        zscores, _ = compute_expanding_zscores(
            current, history[is_finite], earlier_counts, ddof=0, min_std=_MIN_WINDOW_STD
        )
        zscores[earlier_counts < _MIN_EARLIER_WINDOWS] = np.nan
        features[f"{name}_against_usual"] = np.clip(zscores, -_MAX_WINDOW_ZSCORE, _MAX_WINDOW_ZSCORE)
    return features
