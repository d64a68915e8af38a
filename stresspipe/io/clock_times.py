"""Timestamps that are split over two columns: a date, and a time of day as text or as a number.

The times of day may roll over midnight while the date column stays the same.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from stresspipe.io.columns import RawTable, find_first_true, is_numeric, to_numbers, to_text
from stresspipe.io.headers import MIDNIGHT_PATTERN
from stresspipe.io.timestamp_parsing import MILLISECONDS_BY_EPOCH_UNIT
from stresspipe.io.timezones import MISSING_TIMESTAMP, TimestampOptions
from stresspipe.sensors.local_time import from_local_time, to_local_time
from stresspipe.sensors.streams import DAY, HOUR, MINUTE, SECOND

_MIN_ROLLOVER_STEP_MS = 12 * HOUR
_MAX_TIME_AFTER_ROLLOVER_MS = 6 * HOUR
_TIME_OF_DAY_ONLY = r"^\d\d?([:.h]\d\d([:.]\d\d([.,]\d+)?)?| ?[AaPp][Mm]|h)($|[^\d./])"
_MIDNIGHT_SUFFIX = rf"(?i){MIDNIGHT_PATTERN}( ?Z| UTC| ?[+-]\d\d:?\d\d)?$"
# Spreadsheets, R and SPSS store a time of day as a timestamp on their epoch date.
_TIME_OF_DAY_ON_EPOCH_DATE = r"^(1899-12-3[01]|1900-01-01|1970-01-01|1582-10-14)[ T]([\d:.]+)(Z| UTC)?$"
_MAX_HOUR = 30
_MIN_DISTINCT_MINUTE_COUNT = 10
# The formats of a numeric time of day: a count of one unit since midnight, or hours and minutes in one number.
_MILLISECONDS_BY_FORMAT = {"%H": HOUR, "%M": MINUTE, "%S": SECOND, "day": DAY}
_HOUR_MINUTE_FORMATS = ("%H%M", "%H.%M")


@dataclass(frozen=True)
class JoinedTimes:
    """A table whose time column has been completed with dates.

    Attributes
    ----------
    table : RawTable
    options : TimestampOptions
        The options with which to parse the completed column.
    local_shifts_ms : ndarray of shape (row_count,) or None
        Milliseconds to add to each parsed local time.
    is_date_joined : ndarray of bool of shape (row_count,) or None
        Mask of the rows that took their date from the date column.
    """

    table: RawTable
    options: TimestampOptions
    local_shifts_ms: np.ndarray | None = None
    is_date_joined: np.ndarray | None = None


def join_date(table: RawTable, date_column: str, time_column: str, options: TimestampOptions) -> JoinedTimes:
    """Prepend the date in `date_column` to each cell of `time_column` that holds only a time of day."""
    if (
        table.columns[date_column].null_count == len(table.columns[date_column])
        or options.format in MILLISECONDS_BY_EPOCH_UNIT
    ):
        return JoinedTimes(table, options)
    if _has_numeric_times_of_day(table, time_column):
        return _join_numeric_times_of_day(table, date_column, time_column, options)
    if is_numeric(table.columns[time_column]):
        return JoinedTimes(table, options)
    original = to_text(table, time_column)
    encoded = original.combine_chunks().dictionary_encode()
    texts = compute.replace_substring_regex(encoded.dictionary, _TIME_OF_DAY_ON_EPOCH_DATE, r"\2")
    is_time_of_day = compute.match_substring_regex(texts, _TIME_OF_DAY_ONLY)
    texts = compute.replace_substring_regex(texts, r"^(\d\d?)h$", r"\1:00")
    texts, day_counts = _wrap_late_hours(texts, is_time_of_day)
    dates, times_of_day = _strip_midnight(to_text(table, date_column)), texts.take(encoded.indices)
    lacks_date = compute.and_(is_time_of_day.take(encoded.indices), dates.is_valid()).fill_null(False)
    joined = compute.if_else(lacks_date, compute.binary_join_element_wise(dates, times_of_day, " "), original)
    shifts_ms = np.asarray(day_counts.take(encoded.indices).fill_null(0)) * DAY
    return JoinedTimes(table.replace_column(time_column, joined), options, shifts_ms, np.asarray(lacks_date))


def fill_time_of_day(
    joined: JoinedTimes, time_column: str, date_column: str | None, time_of_day_ms: int
) -> JoinedTimes:
    """Assign `time_of_day_ms`, in milliseconds after midnight, to the rows that have only a date.

    The date is that in `time_column`, or else that in `date_column`.
    """
    table = joined.table
    text = compute.coalesce(to_text(table, time_column), to_text(table, date_column or time_column))
    dates = _strip_midnight(text)
    is_date_only = ~np.asarray(
        compute.match_substring_regex(dates, r":|\d[Th]\d|\d{9}|\d [\d.]+\.\d\d$").fill_null(True)
    )
    is_date_only &= True if joined.is_date_joined is None else ~joined.is_date_joined
    if not is_date_only.all() and (is_date_only & np.asarray(compute.equal(text, dates).fill_null(False))).any():
        # Beside bare dates, an explicit midnight is a real time of day.
        is_date_only &= np.asarray(compute.equal(text, dates).fill_null(False))
    shifts_ms = np.where(is_date_only, time_of_day_ms, 0 if joined.local_shifts_ms is None else joined.local_shifts_ms)
    completed = compute.if_else(pa.chunked_array([is_date_only]), dates, text)
    return replace(joined, table=table.replace_column(time_column, completed), local_shifts_ms=shifts_ms)


def count_midnights(local_times: np.ndarray) -> np.ndarray:
    """Count the midnights that each of one participant's rows has passed since its written date began.

    A rollover is a step back from the evening to the early morning under one date. Only the row order reveals it, so
    the counts are 0 unless they make all rows chronological. `local_times` are in milliseconds, in file order.
    """
    counts = np.zeros(len(local_times), dtype=np.int64)
    has_time = local_times != MISSING_TIMESTAMP
    times = local_times[has_time]
    days, times_of_day = np.divmod(times, DAY)
    is_same_date = np.diff(days, prepend=-1) == 0
    is_rollover = (
        is_same_date
        & (np.diff(times, prepend=0) < -_MIN_ROLLOVER_STEP_MS)
        & (times_of_day < _MAX_TIME_AFTER_ROLLOVER_MS)
    )
    if not is_rollover.any():
        return counts
    cumulative_counts = np.cumsum(is_rollover)
    rollover_counts = cumulative_counts - np.maximum.accumulate(np.where(is_same_date, 0, cumulative_counts))
    # The clock steps back by an hour at the end of daylight saving time.
    if (np.diff(times + rollover_counts * DAY) >= -HOUR).all():
        counts[has_time] = rollover_counts
    return counts


def add_local_days(timestamps: np.ndarray, day_counts: np.ndarray, timezone: str, later: bool) -> np.ndarray:
    """Add `day_counts` calendar days in `timezone` to `timestamps`, in Unix milliseconds.

    A result in the repeated hour at the end of daylight saving time takes its second occurrence if `later`.
    """
    mask = (day_counts != 0) & (timestamps != MISSING_TIMESTAMP)
    if not mask.any():
        return timestamps
    shifted = timestamps.copy()
    shifted[mask] = from_local_time(to_local_time(timestamps[mask], timezone) + day_counts[mask] * DAY, timezone, later)
    return shifted


def find_conflicting_date(local_starts: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> str | None:
    """Find the written date of an interval that overlaps one of another date by over an hour. Return None if none does.

    `starts` and `ends` are in Unix milliseconds, and `local_starts` are the starts as naive local times.
    """
    indices = np.flatnonzero((local_starts != MISSING_TIMESTAMP) & (ends > starts))
    indices = indices[np.argsort(starts[indices], kind="stable")]
    dates = local_starts[indices] // DAY
    is_conflict = (starts[indices][1:] < ends[indices][:-1] - HOUR) & (dates[1:] != dates[:-1])
    return str(dates[is_conflict.argmax()].astype("datetime64[D]")) if is_conflict.any() else None


def _strip_midnight(dates: pa.ChunkedArray) -> pa.ChunkedArray:
    encoded = dates.combine_chunks().dictionary_encode()
    return pa.chunked_array(
        [compute.replace_substring_regex(encoded.dictionary, _MIDNIGHT_SUFFIX, "").take(encoded.indices)]
    )


def _wrap_late_hours(texts: pa.Array, is_time_of_day: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Subtract 24 hours from times of day from 24:00 on. Also return the day count to add back to each, 0 or 1."""
    is_late = compute.and_(is_time_of_day, compute.match_substring_regex(texts, r"^(2[4-9]|30)\D"))
    late_texts = [f"{int(text[:2]) - 24:02d}{text[2:]}" for text in texts.filter(is_late).to_pylist()]
    return compute.replace_with_mask(texts, is_late, pa.array(late_texts, texts.type)), is_late.cast(pa.int64())


def _has_numeric_times_of_day(table: RawTable, name: str) -> bool:
    """Return whether the column holds numbers too small for Unix timestamps, other than H.MM strings such as 9.30."""
    column = table.columns[name]
    if is_numeric(column):
        return bool(column.null_count < len(column) and compute.max(column).as_py() <= DAY / SECOND)
    texts = to_text(table, name).drop_null().unique()

    def match_all(pattern: str) -> bool:
        return bool(compute.all(compute.match_substring_regex(texts, pattern)).as_py())

    return match_all(r"^\d{1,5}([.,]\d+)?$") and not match_all(r"^\d\d?\.[0-5]\d$")


def _join_numeric_times_of_day(
    table: RawTable, date_column: str, time_column: str, options: TimestampOptions
) -> JoinedTimes:
    """Replace the numbers in `time_column` by their dates, and convert the numbers to shifts from midnight."""
    date_format, time_format = re.split(r"[ T]?(?=%[HMS]|$)", options.format or "", maxsplit=1)
    numbers = to_numbers(table, time_column)
    has_time = numbers >= 0
    # A format such as %H:%M describes text, and so gives no unit for a number.
    if time_format not in (*_MILLISECONDS_BY_FORMAT, *_HOUR_MINUTE_FORMATS):
        time_format = _infer_time_of_day_format(numbers[has_time])
    if time_format in _HOUR_MINUTE_FORMATS:
        hours, minutes = np.divmod(np.rint(numbers * (100 if "." in time_format else 1)), 100)
        shifts_ms = np.where(minutes < 60, hours * HOUR + minutes * MINUTE, np.inf)
    elif time_format is None:
        problem = (
            f"is a time of day in an ambiguous unit. Set {options.format_key} to '%H' for decimal hours, '%H.%M', "
            "'%H%M', or '%M' or '%S' for the time since midnight."
        )
        raise table.make_cell_error(time_column, np.argmax((numbers % 1 > 0) | (numbers > _MAX_HOUR)), problem)
    else:
        shifts_ms = np.rint(numbers * _MILLISECONDS_BY_FORMAT[time_format] / SECOND) * SECOND
    if (is_invalid := shifts_ms > _MAX_HOUR * HOUR).any():
        raise table.make_cell_error(
            time_column, is_invalid.argmax(), f"is not a time of day in the format '{time_format}'."
        )
    dates = _strip_midnight(to_text(table, date_column))
    if (index := find_first_true(compute.and_(dates.is_null(), pa.chunked_array([has_time])))) is not None:
        raise table.make_cell_error(time_column, index, f"has no '{date_column}' beside it.")
    table = table.replace_column(time_column, compute.if_else(pa.chunked_array([has_time]), dates, None))
    shifts_ms = np.where(has_time, shifts_ms, 0).astype(np.int64)
    return JoinedTimes(table, replace(options, format=date_format or None), shifts_ms, has_time)


def _infer_time_of_day_format(numbers: np.ndarray) -> str | None:
    """Infer the format of numeric times of day. Return None if they fit several formats, as 9.3 and 930 do.

    The format "day" means a fraction of a day, as spreadsheets store it.
    """
    hundredths = np.round(numbers % 1 * 100, 6)
    if not len(numbers) or (0 < numbers.max() < 1):
        return "day"
    if numbers.max() > _MAX_HOUR:
        is_hhmm = not hundredths.any() and (numbers % 100 < 60).all() and DAY / MINUTE < numbers.max() <= 2400
        return "%H%M" if is_hhmm else None
    if not (hundredths % 25).any() or hundredths.max() >= 60 or (hundredths % 1).any():
        return "%H"
    return "%H.%M" if len(np.unique(hundredths)) >= _MIN_DISTINCT_MINUTE_COUNT else None
