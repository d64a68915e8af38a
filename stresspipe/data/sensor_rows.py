"""Reading of one sensor's tables into one participant's rows, deduplicated and sorted by availability time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from stresspipe.data.availability import Period, delay_aggregate_rows, delay_naive_travel_times, delay_regular_rows
from stresspipe.data.calendar import Calendar
from stresspipe.data.rows import DUPLICATES, TimeColumnSpec, TypedRows, read_rows, roll_over_midnight
from stresspipe.data.sources import SensorSource
from stresspipe.data.spec import DataSpec
from stresspipe.errors import UserError
from stresspipe.io.clock_times import find_conflicting_date
from stresspipe.io.files import Table
from stresspipe.io.timestamps import HAS_TIME_OF_DAY, classify_resolutions
from stresspipe.io.timezones import MISSING_TIMESTAMP
from stresspipe.sensors.base import Columns, Recording
from stresspipe.sensors.local_time import TimezoneHistory
from stresspipe.sensors.ppg import has_packet_times
from stresspipe.sensors.streams import DAY, HOUR, MINUTE

UNTIMED, OVERLAPPING = "no timestamp", "covered by another source"
# Some rows of a table. With thousands of small chunks, dicts of arrays are much faster than DataFrames.
type RowChunk = pd.DataFrame | dict[str, np.ndarray | pd.Categorical]
# IBIs that sum to more than this multiple of the time between their packets have been written twice.
_MIN_DUPLICATION_RATIO = 1.5
# Metadata columns, whose names cannot collide with a file's.
_RESOLUTION, _IS_NAIVE, _DEVICE, _START = "<resolution>", "<is naive>", "<device>", "<start>"
_DURATION, _LOCAL_TIME = "<duration>", "<local time>"


@dataclass(frozen=True)
class SensorRowReader:
    """Reads one sensor in two stages: `read_chunks` for each table, then `assemble_rows` for each participant.

    `unread_quantities` is updated with the quantities that the file reader skips.
    """

    name: str
    source: SensorSource
    spec: DataSpec
    calendar: Calendar
    unread_quantities: set[str]

    @cached_property
    def columns(self) -> Columns:
        return list_sensor_columns(self.source, self.spec)

    @property
    def id_column(self) -> str:
        return self.source.participant or self.spec.columns.participant

    def read_chunks(
        self, tables: list[Table], participant: str | None, dropped: Counter[str]
    ) -> Iterator[tuple[pd.DataFrame, pd.Series | None]]:
        """Yield typed rows with metadata columns, and their ids if `participant` is None. Update `dropped` in place."""
        source, id_column = self.source, None if participant else self.id_column
        device_columns = (source.source_column,) if source.source_column else ()
        requested = self.columns + Columns(
            texts=(*device_columns, *([id_column] if id_column else [])),
            instants=(source.start_column,) if source.start_column else (),
            # Older files of an export may lack the device column.
            optional=device_columns if source.export else (),
        )
        time_spec = TimeColumnSpec(
            options=self.spec.get_timestamp_options(self.name, source),
            date_column=source.date or self.spec.columns.date,
            participant=participant,
            id_column=id_column,
            end_column=self._availability_column if self._is_interval else None,
            date_marks=source.date_marks,
        )
        for rows in (chunk for table in tables for chunk in read_rows(table, source, requested, time_spec)):
            dropped.update(rows.dropped)
            self.unread_quantities.update(rows.table.unread_quantities)
            frame = rows.frame
            columns = {name: frame[name] for name in self.columns.names} | self._build_metadata(rows, participant)
            yield pd.DataFrame(columns, frame.index, copy=False), frame[id_column] if id_column else None

    def assemble_rows(self, frame: pd.DataFrame, participant: str) -> tuple[pd.DataFrame, int, Counter[str]]:
        """Move one participant's rows to their availability times, and deduplicate and sort them.

        Return the rows, their aggregation period in milliseconds (0 if none), and the dropped row count by rule.
        """
        if _LOCAL_TIME in frame and not self.source.date_marks:
            frame = self._correct_dates(frame, participant)
        times, period_ms = self._compute_availability(frame, participant)
        table = pd.DataFrame({name: times.get(name, frame[name].array) for name in self.columns.names}, copy=False)
        time_column, dropped = self.columns.instants[0], Counter[str]()
        if _DEVICE in frame:
            is_overlapping = self._mask_device_overlaps(frame, times[self._availability_column], period_ms)
            table, dropped[OVERLAPPING] = table[~is_overlapping], int(is_overlapping.sum())
        packets = (
            _sort_ibi_packets(table, time_column, self.columns.numbers[0]) if self.source.may_have_packets else None
        )
        table, dropped_on_sort = packets or _sort_unique_rows(table, time_column)
        return table, period_ms, dropped + dropped_on_sort

    def _build_metadata(self, rows: TypedRows, participant: str | None) -> dict[str, object]:
        """Build the metadata columns that `assemble_rows` needs once the raw cells are discarded."""
        frame, table = rows.frame, rows.table
        metadata: dict[str, object] = {_IS_NAIVE: False if rows.is_naive is None else rows.is_naive}
        if table.durations_ms is not None:
            metadata |= {_RESOLUTION: np.int8(HAS_TIME_OF_DAY), _DURATION: table.durations_ms[frame.index]}
        else:
            times, offset_ms = frame[self._availability_column].to_numpy(), self._clock_offset_ms
            raw_times = (
                np.where(times == MISSING_TIMESTAMP, MISSING_TIMESTAMP, times - offset_ms) if offset_ms else times
            )
            resolutions = classify_resolutions(
                table, self._availability_column, frame.index, raw_times, self._get_timezone(participant)
            )
            # A date with a separate hour number has no time of day in its text, but is not a daily aggregate.
            metadata[_RESOLUTION] = (
                resolutions
                if rows.local_times is None
                else np.where(rows.local_times % DAY, HAS_TIME_OF_DAY, resolutions)
            )
        if rows.local_times is not None:
            metadata[_LOCAL_TIME] = rows.local_times
        names = {_DEVICE: self.source.source_column, _START: self.source.start_column}
        return metadata | {key: frame[name] for key, name in names.items() if name}

    def _correct_dates(self, frame: pd.DataFrame, participant: str) -> pd.DataFrame:
        """Apply `roll_over_midnight`. Raise UserError if an interval then overlaps one of the next date."""
        local_times = frame[_LOCAL_TIME].to_numpy()
        times = {name: frame[name].to_numpy() for name in self.columns.instants}
        times = roll_over_midnight(times, local_times, self._get_timezone(participant), prefer_later=True)
        starts, ends = times[self.columns.instants[0]], times[self._availability_column]
        if self._is_interval and (date := find_conflicting_date(local_times, starts, ends)):
            raise UserError(
                f"The sensor '{self.name}' has an interval of '{participant}' from {date} that passes midnight and "
                f"overlaps one of the next date. Set data.sensors.{self.name}.date_marks to what the date is: "
                "end (the day of waking), evening (the evening before a start after midnight), or start."
            )
        return frame.assign(**times)

    @property
    def _is_interval(self) -> bool:
        return len(self.columns.instants) > 1

    @property
    def _availability_column(self) -> str:
        """The time column from which a row is available: its timestamp, or for an interval its end."""
        return self.columns.instants[-1]

    @property
    def _clock_offset_ms(self) -> int:
        return round(self.source.clock_offset_hours * HOUR)

    def _get_timezone(self, participant: str | None) -> str:
        """Return the time zone of the dates in these files: the source's, the participant's or the study's."""
        return self.source.timezone or self.spec.timezones.get(participant or "", self.calendar.timezone)

    def _compute_availability(self, frame: pd.DataFrame, participant: str) -> tuple[dict[str, np.ndarray], int]:
        """Return each time column, with aggregates moved to the end of their period, and the period in milliseconds."""
        home_timezone, timezone_history = self._get_timezone(participant), self.calendar.get_timezone(participant)
        period = None if self.source.period is None else Period.parse(self.source.period, "period")
        times = {name: frame[name].to_numpy() for name in self.columns.instants}
        timestamps = times[self._availability_column]
        available_at, period_ms = delay_aggregate_rows(
            timestamps, frame[_RESOLUTION].to_numpy(), period, home_timezone, self._clock_offset_ms
        )
        if period is None and _DURATION in frame:
            durations = np.maximum(frame[_DURATION].to_numpy(), 0)
            available_at = np.where(
                timestamps == MISSING_TIMESTAMP, MISSING_TIMESTAMP, np.maximum(available_at, timestamps + durations - 1)
            )
            period_ms = int(np.median(durations)) if len(durations) else 0
        # No period is inferred for an interval, whose end column is already its availability time.
        elif period is None and not (self._is_interval or self.source.reads_as_format_3_):
            period_ends, inferred_period_ms = delay_regular_rows(timestamps, self._clock_offset_ms, home_timezone)
            if inferred_period_ms > period_ms:
                available_at, period_ms = np.maximum(available_at, period_ends), inferred_period_ms
        times[self._availability_column] = available_at
        if isinstance(timezone_history, TimezoneHistory) and not self.source.timezone:
            is_naive = frame[_IS_NAIVE].to_numpy()
            times = {
                name: delay_naive_travel_times(column, is_naive, home_timezone, timezone_history)
                for name, column in times.items()
            }
        return times, period_ms

    def _mask_device_overlaps(self, frame: pd.DataFrame, ends: np.ndarray, period_ms: int) -> np.ndarray:
        """Return a mask of the rows whose time span another device has already covered.

        Of rows with equal spans, the largest amount is kept, because a device that is not worn undercounts.
        """
        if _START in frame or self._is_interval:
            starts = frame.get(_START, frame[self.columns.instants[0]]).to_numpy()
        elif not period_ms and frame[_DEVICE].nunique() > 1:
            raise UserError(
                f"data.sensors.{self.name}.source_column needs the time that each row covers. "
                "Set the sensor's `period` or `start_column`."
            )
        else:
            starts = np.where(ends == MISSING_TIMESTAMP, MISSING_TIMESTAMP, ends - period_ms)
        amounts = frame[self.columns.numbers[0]].to_numpy() if self.columns.numbers else np.zeros(len(frame))
        is_usable = (starts != MISSING_TIMESTAMP) & (ends != MISSING_TIMESTAMP) & ~np.isnan(amounts)
        ranks = amounts if self.source.reads_as_format_3_ else -amounts
        is_overlapping = np.zeros(len(frame), dtype=bool)
        columns = (starts, ends, frame[_DEVICE].array.codes, ranks)
        is_overlapping[is_usable] = _mask_overlapping_rows(*(column[is_usable] for column in columns))
        return is_overlapping


def list_sensor_columns(source: SensorSource, spec: DataSpec) -> Columns:
    """List the columns that a sensor reads. Rows that are equal in all of them are duplicates."""
    time_column = source.time or spec.sensor_time or spec.columns.time
    key_columns = Columns(texts=(source.told_apart_by,) if source.told_apart_by else ())
    return Columns(instants=(time_column,)) + source.sensor.needs() + key_columns


def make_empty_frame(columns: Columns) -> pd.DataFrame:
    """Make a DataFrame with no rows and the names and dtypes of `columns`."""
    texts = {name: pd.Categorical([], pd.Index([], dtype=object)) for name in columns.texts}
    numbers = {name: np.empty(0) for name in columns.numbers}
    return pd.DataFrame(texts | numbers | {name: np.empty(0, np.int64) for name in columns.instants})


def concatenate_chunks(chunks: Sequence[RowChunk]) -> pd.DataFrame:
    """Concatenate the rows of `chunks`. An integer column that a chunk lacks is filled with `MISSING_TIMESTAMP`."""

    def concatenate_column(name: str) -> np.ndarray | pd.Categorical:
        arrays = [
            chunk[name] if name in chunk else np.full(len(chunk[next(iter(chunk))]), MISSING_TIMESTAMP)
            for chunk in chunks
        ]
        if isinstance(arrays[0].dtype, pd.CategoricalDtype):
            return union_categoricals(arrays, sort_categories=True)
        return np.concatenate(arrays)

    names = dict.fromkeys(name for chunk in chunks for name in chunk)
    return pd.DataFrame(
        chunks[0] if len(chunks) == 1 else {name: concatenate_column(name) for name in names}, copy=False
    )


def fill_recording_gaps(recording: Recording, fallback: Recording, columns: Columns) -> Recording:
    """Add the rows of `fallback` that have no row of `recording` in the preceding hour, so no time is counted twice."""
    window_ends = np.searchsorted(recording.times, fallback.times, "right")
    window_starts = np.searchsorted(recording.times, fallback.times - HOUR)
    is_in_gap = window_ends == window_starts
    times = np.append(recording.times, fallback.times[is_in_gap])
    table = concatenate_chunks(
        [recording.table[list(columns.names)], fallback.table.loc[is_in_gap, list(columns.names)]]
    )
    order = np.argsort(times, kind="stable")
    return replace(
        recording, times=times[order], table=table.take(order), period=max(recording.period, fallback.period)
    )


def _sort_unique_rows(frame: pd.DataFrame, time_column: str) -> tuple[pd.DataFrame, Counter[str]]:
    """Sort the rows by time, and drop duplicate and untimed rows. Return them and the dropped row count by rule.

    Ties are sorted by content, so that the result does not depend on the order in the file.
    """
    times = frame[time_column].to_numpy()
    if not len(times) or (times[0] != MISSING_TIMESTAMP and (times[1:] > times[:-1]).all()):
        return frame, Counter()
    order = np.argsort(times, kind="stable")
    order = order[times[order] != MISSING_TIMESTAMP]
    is_tie = times[order][1:] == times[order][:-1]
    tie_indices = np.flatnonzero(np.append(is_tie, False) | np.append(False, is_tie)) if len(order) else order
    keys = [_make_sort_key(frame[name])[order[tie_indices]] for name in frame if name != time_column]
    keys.append(times[order[tie_indices]])
    tie_order = np.lexsort(keys)
    order[tie_indices] = order[tie_indices][tie_order]
    is_duplicate = np.all([key[tie_order][1:] == key[tie_order][:-1] for key in keys], axis=0)
    dropped = _count_untimed_rows(frame, time_column) + Counter({DUPLICATES: int(is_duplicate.sum())})
    return frame.take(np.delete(order, tie_indices[1:][is_duplicate])), dropped


def _make_sort_key(column: pd.Series) -> np.ndarray:
    """Convert `column` to numbers in which missing values sort first and compare equal."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes
    return np.nan_to_num(column.to_numpy(), nan=-np.inf)


def _count_untimed_rows(frame: pd.DataFrame, time_column: str) -> Counter[str]:
    """Count the rows that have a value but no timestamp. A row with neither is an empty line."""
    if not (is_untimed := frame[time_column].to_numpy() == MISSING_TIMESTAMP).any():
        return Counter()
    columns = (frame[name].array[is_untimed] for name in frame if name != time_column)
    has_values = [
        np.asarray(column) != MISSING_TIMESTAMP if column.dtype.kind == "i" else ~column.isna() for column in columns
    ]
    return Counter({UNTIMED: int(np.any(has_values, axis=0).sum())})


def _sort_ibi_packets(
    frame: pd.DataFrame, time_column: str, ibi_column: str
) -> tuple[pd.DataFrame, Counter[str]] | None:
    """Sort the rows by packet timestamp, keeping the order within each packet, and drop duplicate packets.

    Two equal IBIs in one packet are two beats. Each row's timestamp becomes the last millisecond before its packet's,
    because a packet covers the time before it. Return the rows and the dropped row count by rule, or None if the
    timestamps are not those of packets.
    """
    rows = frame[frame[time_column] != MISSING_TIMESTAMP]
    time_steps = np.diff(rows[time_column].to_numpy())
    if np.count_nonzero(time_steps < 0) > np.count_nonzero(time_steps > 0):
        rows = rows[::-1]
    times, ibis = rows[time_column].to_numpy(), rows[ibi_column].to_numpy()
    order = np.argsort(times, kind="stable")
    if not has_packet_times(times[order], ibis[order]):
        return None
    row_indices = np.arange(len(times))
    beat_indices = row_indices - np.maximum.accumulate(np.where(np.diff(times, prepend=0) != 0, row_indices, 0))
    keys = pd.DataFrame({"time": times, "interval": ibis, "position": beat_indices})
    is_duplicate = keys.duplicated().to_numpy()
    packet_gaps = np.diff(np.unique(times))
    if np.nansum(ibis[~is_duplicate]) > _MIN_DUPLICATION_RATIO * packet_gaps[packet_gaps <= MINUTE].sum() > 0:
        is_duplicate = keys.duplicated(["time", "interval"]).to_numpy()
    sorted_rows = rows.take(order[~is_duplicate[order]])
    dropped = _count_untimed_rows(frame, time_column) + Counter({DUPLICATES: int(is_duplicate.sum())})
    return sorted_rows.assign(**{time_column: sorted_rows[time_column] - 1}), dropped


def _mask_overlapping_rows(
    starts: np.ndarray, ends: np.ndarray, device_codes: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Return a mask of the rows that start within the last kept row of another device.

    Rows are processed in the order of `ends`, so no row's outcome depends on a later row. Of rows with equal spans,
    the one with the lowest of `ranks` is kept.
    """
    is_overlapping = np.zeros(len(starts), dtype=bool)
    if not len(device_codes) or (device_codes == device_codes[0]).all():
        return is_overlapping
    order = np.lexsort((device_codes, ranks, starts, ends))
    overlapping_indices, last_end, last_device = [], 0, None
    for index, start, end, device in zip(
        order.tolist(), starts[order].tolist(), ends[order].tolist(), device_codes[order].tolist(), strict=True
    ):
        if device != last_device and start < last_end:
            overlapping_indices.append(index)
        else:
            last_end, last_device = end, device
    is_overlapping[overlapping_indices] = True
    return is_overlapping
