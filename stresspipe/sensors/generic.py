"""Sensors that are configured by their columns: continuous, state, event, counter, interval and precomputed."""

import re
from dataclasses import field, replace
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from annotated_types import Interval, MinLen

from stresspipe.errors import UserError
from stresspipe.factor import Positive
from stresspipe.sensors.base import NO_END, OUT_OF_RANGE, UNMATCHED, Columns, Recording, Sensor, normalize_text
from stresspipe.sensors.local_time import get_time_at_local_hour
from stresspipe.sensors.signal import Signal, SignalName
from stresspipe.sensors.sleep import OnsetHours, merge_spans
from stresspipe.sensors.streams import (
    HOUR,
    MINUTE,
    SECOND,
    STATISTIC_SETS,
    ContinuousStream,
    Event,
    SleepRule,
    StateStream,
    Stream,
)
from stresspipe.utils.statistics import compute_expanding_zscores

_StepSeconds = Annotated[float, Interval(ge=0, le=3600)]
_ColumnNames = Annotated[list[str], MinLen(1)]
_MIN_STEP_MS = 100
_OUTLIER_WARM_UP_SAMPLES = 512
# Heart-rate monitors send this sentinel, as well as 0 and -1, when they have lost the pulse.
_NO_PULSE_SENTINEL = 255
# More dropouts than this fraction of a counter's changes indicate two interleaved counters.
_MAX_DROPOUT_FRACTION = 0.1
_MS_PER_UNIT = {"seconds": SECOND, "minutes": MINUTE, "hours": HOUR}
# A median fraction of time asleep outside these bounds indicates a wrong `asleep_unit`.
_MIN_ASLEEP_FRACTION, _MAX_ASLEEP_FRACTION = 1 / 30, 5


class ContinuousSensor(Sensor):
    """Continuous quantities (`kind: level`), with one stream per column.

    Parameters
    ----------
    columns : list of str
        The numeric columns.
    step_seconds : float, default 10
        The spacing of the interpolation grid, which is at least 0.1. With 0, windows use the records.
    max_gap_minutes : float, default 30
        After a longer gap, features are missing.
    valid : (float, float), optional
        The inclusive range of valid readings. Other values are dropped.
    magnitude : bool, default False
        Whether to add a stream of the columns' Euclidean norm.
    standardise : bool, default False
        Whether to convert values to expanding z-scores within the participant, as suits physiological signals.
    outlier_mads : float, optional
        Drop values this many median absolute deviations from the participant's earlier median. Stress itself can
        move a signal that far.
    statistics : {"basic", "heartbeat", "intervals", "conductance"}, default "basic"
        The set of window statistics.
    blank_is_zero : bool, default False
        Whether a missing value means 0.
    """

    columns: _ColumnNames
    step_seconds: _StepSeconds = 10
    max_gap_minutes: Positive = 30
    valid: tuple[float, float] | None = None
    magnitude: bool = False
    standardise: bool = False
    outlier_mads: Positive | None = None
    statistics: Literal["basic", "heartbeat", "intervals", "conductance"] = "basic"
    blank_is_zero: bool = False

    def needs(self) -> Columns:
        return Columns(numbers=tuple(self.columns))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        return dict(self.build_continuous_streams(recording))

    def build_continuous_streams(self, recording: Recording) -> dict[str, ContinuousStream]:
        """Build the result of `streams`, typed as continuous streams."""
        values_by_name = {column: recording.numbers(column) for column in self.columns}
        if self.blank_is_zero:
            values_by_name = {name: np.nan_to_num(values) for name, values in values_by_name.items()}
        if self.magnitude:
            values_by_name["magnitude"] = np.sqrt(sum(values * values for values in values_by_name.values()))
        return {name: self._build_stream(recording.times, values) for name, values in values_by_name.items()}

    def mask_unusable_rows(self, recording: Recording) -> dict[str, np.ndarray]:
        if self.blank_is_zero:
            return {}
        has_reading = np.any([self._mask_valid_values(recording.numbers(column)) for column in self.columns], axis=0)
        return super().mask_unusable_rows(recording) | {OUT_OF_RANGE: ~has_reading}

    def extract_signal(self, recording: Recording) -> Signal:
        """Extract the first column or, with `magnitude`, all columns as the axes of one signal."""
        if self.magnitude:
            axes = recording.table[self.columns].to_numpy(np.float32)
            return Signal(recording.times, axes).select(np.all(self._mask_valid_values(axes), axis=1))
        values = recording.numbers(self.columns[0])
        return Signal(recording.times, values).select(self._mask_valid_values(values))

    def _mask_valid_values(self, values: np.ndarray) -> np.ndarray:
        """Mask the values within `valid` or, without it, those that are finite and not a heart-rate sentinel."""
        if self.valid:
            return (values >= self.valid[0]) & (values <= self.valid[1])
        is_sentinel = (values <= 0) | (values == _NO_PULSE_SENTINEL) if self.statistics == "heartbeat" else False
        return np.isfinite(values) & np.logical_not(is_sentinel)

    def _build_stream(self, times: np.ndarray, values: np.ndarray) -> ContinuousStream:
        """Build one stream: drop invalid values and outliers, and then standardise."""
        mask = self._mask_valid_values(values)
        if not mask.all():
            times, values = times[mask], values[mask]
        valid_count = len(times)
        if self.outlier_mads:
            mask = _mask_inliers(values, self.outlier_mads)
            times, values = times[mask], values[mask]
        if self.standardise:
            values = _standardise_causally(values)
        step = max(round(self.step_seconds * SECOND), _MIN_STEP_MS) if self.step_seconds else 0
        max_gap = round(self.max_gap_minutes * MINUTE)
        return ContinuousStream(times, values, step, max_gap, STATISTIC_SETS[self.statistics], valid_count - len(times))


class HeartRate(ContinuousSensor):
    """Heart rate in beats per minute (`kind: heart_rate`).

    Parameters
    ----------
    valid : (float, float), default (25, 250)
        The physiological range, which excludes monitors' sentinels for no reading. The other parameters are those of
        `ContinuousSensor`.
    """

    default_signal: ClassVar[SignalName] = "heart_rate"

    valid: tuple[float, float] | None = (25, 250)


class StateSensor(Sensor):
    """A categorical state (`kind: state`).

    Parameters
    ----------
    column : str
        The column of states.
    values : list of str, optional
        The categories that get features. By default the reader chooses the most frequent.
    labels : dict of str to str, optional
        In place of `values`, the category of each code in the file. Rows with any other code are skipped.
    max_gap_hours : float, default 12
        The maximum time for which a state holds.
    """

    column: str
    values: list[str] | None = None
    labels: dict[str, str] | None = None
    max_gap_hours: Positive = 12

    def needs(self) -> Columns:
        return Columns(texts=(self.column,))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        codes, categories = self._encode_states(recording)
        is_known = codes >= 0
        return {
            "": StateStream(recording.times[is_known], codes[is_known], categories, round(self.max_gap_hours * HOUR))
        }

    def mask_unusable_rows(self, recording: Recording) -> dict[str, np.ndarray]:
        codes, categories = self._encode_states(recording)
        # A state outside `values` ends the previous one, and so is usable unless no row is within them.
        has_named_state = not categories or ((codes >= 0) & (codes < len(categories))).any()
        return super().mask_unusable_rows(recording) | {UNMATCHED: (codes < 0) | (not has_named_state)}

    def _encode_states(self, recording: Recording) -> tuple[np.ndarray, tuple[str, ...]]:
        """Return each row's state code, with -1 for a row to skip, and the categories that get features."""
        if self.labels:
            return _encode_labels(recording, self.column, self.labels)
        categories = tuple(dict.fromkeys(map(normalize_text, self.values or [])))
        all_states = dict.fromkeys([*categories, *recording.factorize(self.column)[1]])
        return recording.map_to_codes(self.column, {state: code for code, state in enumerate(all_states)}), categories


class EventSensor(Sensor):
    """Discrete events (`kind: event`), one per row.

    Parameters
    ----------
    columns : list of str, optional
        The columns of amounts, with one stream each. With no amount or duration, events are only counted.
    duration : str, optional
        The column of durations. An event with a duration becomes available at its end.
    duration_unit_seconds : float, default 1
        The unit of `duration`, in seconds.
    column : str, optional
        The column of event codes.
    labels : dict of str to str, optional
        The category of each code in `column`. Each category is also counted separately.
    max_gap_hours : float, default 72
        After a longer gap, logging is assumed to be off, and features are missing.
    """

    columns: list[str] = field(default_factory=list)
    duration: str | None = None
    duration_unit_seconds: Positive = 1
    column: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    max_gap_hours: Positive = 72

    def needs(self) -> Columns:
        numbers = (*self.columns, *([self.duration] if self.duration else []))
        return Columns(numbers=numbers, texts=(self.column,) if self.column else ())

    def streams(self, recording: Recording) -> dict[str, Stream]:
        times, max_gap = recording.times, round(self.max_gap_hours * HOUR)
        amounts_by_name = {column: recording.numbers(column) for column in self.columns}
        row_indices: np.ndarray | slice = slice(None)
        if self.duration:
            seconds = amounts_by_name["duration"] = recording.numbers(self.duration) * self.duration_unit_seconds
            times = times + np.nan_to_num(seconds * SECOND).astype(np.int64)
            order = np.argsort(times, kind="stable")
            row_indices = order[seconds[order] > 0]
        times = times[row_indices]
        streams: dict[str, Stream] = {}
        for name, amounts in amounts_by_name.items():
            is_finite = np.isfinite(amounts[row_indices])
            streams[name] = Event(times[is_finite], amounts[row_indices][is_finite], max_gap)
        if not amounts_by_name:
            streams[""] = Event(times, np.ones(len(times)), max_gap, ("count",))
        if self.column:
            codes, categories = _encode_labels(recording, self.column, self.labels)
            # Any event shows that logging is on, so each category keeps all times and sums an indicator.
            for code, name in enumerate(categories):
                streams[name] = Event(times, (codes[row_indices] == code).astype(np.float64), max_gap, ("sum",))
        return streams


class CounterSensor(Sensor):
    """Cumulative counters (`kind: counter`), such as a device's lifetime step count. Each increment is an event.

    Parameters
    ----------
    columns : list of str
        The columns of running totals. Negative values are dropped.
    max_gap_minutes : float, default 30
        After a longer gap, features are missing. The increment across such a gap is dropped.
    """

    columns: _ColumnNames
    max_gap_minutes: Positive = 30

    def needs(self) -> Columns:
        return Columns(numbers=tuple(self.columns))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        max_gap = round(self.max_gap_minutes * MINUTE)
        streams: dict[str, Stream] = {}
        for column in self.columns:
            is_reading = recording.numbers(column) >= 0
            times, totals = recording.times[is_reading], recording.numbers(column)[is_reading]
            increments = _compute_increments(times, totals, max_gap, column)
            # An increment across a gap cannot be timed, and a negative one is a reset.
            is_valid = (increments >= 0) & (np.diff(times) <= max_gap + recording.max_step_ms)
            streams[column] = Event(times[1:][is_valid], increments[is_valid], max_gap)
        return streams


class IntervalSensor(Sensor):
    """Spans from each row's time to its end (`kind: interval`). Overlaps count once. A span is available at its end.

    Parameters
    ----------
    end : str
        The column of end times.
    asleep : str, optional
        The column of time asleep within each span, which then replaces the span's duration.
    asleep_unit : {"seconds", "minutes", "hours"}, default "minutes"
        The unit of `asleep`.
    max_awakening_hours : float, default 3
        If this sensor is the study's `sleep`, spans up to this far apart form one sleep period.
    onset_hours : (float, float), optional
        If this sensor is the study's `sleep`, the local hours between which the main sleep period must begin.
    max_gap_hours : float, default 72
        After a longer gap, logging is assumed to be off, and features are missing.
    """

    end: str
    asleep: str | None = None
    asleep_unit: Literal["seconds", "minutes", "hours"] = "minutes"
    max_awakening_hours: Annotated[float, Interval(ge=0, le=12)] = 3
    onset_hours: OnsetHours | None = None
    max_gap_hours: Positive = 72

    def needs(self) -> Columns:
        return Columns(numbers=(self.asleep,) if self.asleep else (), instants=(self.end,))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        ends = recording.table[self.end].to_numpy()
        order = np.argsort(ends, kind="stable")
        order = order[ends[order] > recording.times[order]]
        starts, ends = recording.times[order], ends[order]
        segment_starts, added_ms = merge_spans(starts, ends)
        if self.asleep:
            added_ms = np.rint(
                added_ms * self._compute_asleep_fractions(recording.numbers(self.asleep)[order], ends - starts)
            )
        is_new, max_gap = added_ms > 0, round(self.max_gap_hours * HOUR)
        rule = SleepRule(round(self.max_awakening_hours * HOUR), onset_hours=self.onset_hours)
        spans = Event(
            ends[is_new], added_ms[is_new] / SECOND, max_gap, segment_starts=segment_starts[is_new], sleep_rule=rule
        )
        return {"": spans}

    def mask_unusable_rows(self, recording: Recording) -> dict[str, np.ndarray]:
        return {NO_END: recording.table[self.end].to_numpy() <= recording.times}

    def _compute_asleep_fractions(self, asleep_totals: np.ndarray, durations_ms: np.ndarray) -> np.ndarray:
        """Compute the fraction of each span that was spent asleep. A span without a total counts in full."""
        fractions = asleep_totals * _MS_PER_UNIT[self.asleep_unit] / durations_ms
        positive = fractions[fractions > 0]
        if len(positive) and not _MIN_ASLEEP_FRACTION <= (median := np.median(positive)) <= _MAX_ASLEEP_FRACTION:
            raise UserError(
                f"With asleep_unit={self.asleep_unit}, the column '{self.asleep}' is a median of {median:.0%} of its "
                f"span. Set the sensor's asleep_unit to one of {', '.join(_MS_PER_UNIT)}."
            )
        return np.where(fractions >= 0, np.minimum(fractions, 1), 1)


class PrecomputedFeatures(Sensor):
    """Precomputed features (`kind: features`). Each column gives one feature: its latest available value, unchanged.

    Parameters
    ----------
    columns : list of str
        Case-insensitive patterns of the columns to use, in which `*` matches any text.
    without : list of str, optional
        Patterns of the columns to exclude.
    ends_at_hour : dict of str to float, optional
        For daily rows, the local hour at which the columns that match each pattern become available. Other columns
        become available when the day ends.
    max_gap_hours : float, default 1
        The maximum time for which a value holds.
    """

    columns: _ColumnNames
    without: list[str] = field(default_factory=list)
    ends_at_hour: dict[str, Annotated[float, Interval(gt=0, le=24)]] = field(default_factory=dict)
    max_gap_hours: Positive = 1

    def resolve_columns(self, header: list[str]) -> Self | None:
        """Return a copy whose `columns` are the names in `header` that the patterns select, or None if none are."""
        selected = [
            name for name in header if _matches_pattern(name, self.columns) and not _matches_pattern(name, self.without)
        ]
        return replace(self, columns=selected) if selected else None

    def needs(self) -> Columns:
        return Columns(numbers=tuple(self.columns), optional=tuple(self.columns))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        ends_by_pattern = {
            pattern: get_time_at_local_hour(recording.times, recording.timezone, hour) - 1
            for pattern, hour in self.ends_at_hour.items()
        }
        max_gap = round(self.max_gap_hours * HOUR)
        streams: dict[str, Stream] = {}
        for column in self.columns:
            matching_ends = (ends for pattern, ends in ends_by_pattern.items() if _matches_pattern(column, [pattern]))
            times = next(matching_ends, recording.times)
            values = recording.numbers(column)
            is_finite = np.isfinite(values)
            streams[column] = ContinuousStream(times[is_finite], values[is_finite], 0, max_gap, statistics=())
        return streams


def _mask_inliers(values: np.ndarray, max_mads: float) -> np.ndarray:
    """Mask the `values` within `max_mads` unscaled MADs of the earlier median: the outlier rule of Zhang et al.

    The median and the median absolute deviation (MAD) are recomputed whenever the number of samples has doubled.
    """
    is_inlier = np.ones(len(values), dtype=bool)
    count = _OUTLIER_WARM_UP_SAMPLES
    while count < len(values):
        median = np.median(values[:count])
        mad = np.median(np.abs(values[:count] - median))
        if mad > 0:
            is_inlier[count : 2 * count] = np.abs(values[count : 2 * count] - median) < max_mads * mad
        count *= 2
    return is_inlier


def _standardise_causally(values: np.ndarray) -> np.ndarray:
    """Standardise each of `values` against those up to and including it. The z-score is 0 while they are constant."""
    # Subtracting the first value avoids cancellation in the variance.
    shifted = values - values[:1]
    zscores, _ = compute_expanding_zscores(shifted, shifted, np.arange(1, len(values) + 1))
    return np.where(np.isnan(zscores), 0, zscores)


def _compute_increments(times: np.ndarray, totals: np.ndarray, max_gap: int, column: str) -> np.ndarray:
    """Difference `totals`, and correct for dropouts.

    A dropout is a fall whose next change, within `max_gap` milliseconds, restores the total. That change counts from
    the total before the fall. Frequent dropouts to a nonzero total raise a UserError that names `column`.
    """
    increments = np.diff(totals)
    change_indices = np.flatnonzero(increments)
    falls, rises = change_indices[:-1], change_indices[1:]
    is_dropout = (
        (increments[falls] < 0) & (totals[rises + 1] >= totals[falls]) & (times[rises + 1] - times[falls] <= max_gap)
    )
    falls, rises = falls[is_dropout], rises[is_dropout]
    nonzero_dropout_count = np.count_nonzero(totals[falls + 1])
    if nonzero_dropout_count > max(1, _MAX_DROPOUT_FRACTION * len(change_indices)):
        low, high = totals[falls[0] + 1], totals[falls[0]]
        raise UserError(
            f"The running totals of '{column}' are interleaved, as from two devices: {high:g}, {low:g}, "
            f"{totals[rises[0] + 1]:g}. Select one source with the sensor's `where`, such as {{source: watch}}."
        )
    increments[rises] = totals[rises + 1] - totals[falls]
    return increments


def _encode_labels(recording: Recording, column: str, labels: dict[str, str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each row's category code, with -1 if `labels` lacks its text, and the distinct categories of `labels`."""
    categories = tuple(dict.fromkeys(labels.values()))
    codes_by_text = {text: categories.index(category) for text, category in labels.items()}
    return recording.map_to_codes(column, codes_by_text), categories


def _matches_pattern(name: str, patterns: list[str]) -> bool:
    """Return whether `name` matches any of `patterns`, ignoring case. Only `*` is a wildcard."""
    return any(re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), name, re.IGNORECASE) for pattern in patterns)
