"""Parsing a time column in any supported format into Unix milliseconds and UTC offsets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from stresspipe.errors import UserError
from stresspipe.io.columns import RawTable, find_first_true, is_numeric, to_text
from stresspipe.io.headers import MIDNIGHT_PATTERN, MISSING_TIME_PATTERN
from stresspipe.io.timestamp_parsing import (
    is_epoch_column,
    parse_date_and_time,
    parse_epoch_column,
    parse_local_times,
    parse_strict_iso,
    split_timezone_suffixes,
)
from stresspipe.io.timezones import (
    MAX_TIMESTAMP_MS,
    MIN_TIMESTAMP_MS,
    MISSING_TIMESTAMP,
    QUARTER_HOUR,
    TimestampOptions,
    TimezoneDesignator,
    get_year,
    parse_timezone_designator,
    resolve_abbreviation,
)
from stresspipe.sensors.local_time import from_local_time, to_local_time
from stresspipe.sensors.streams import DAY, HOUR

HAS_TIME_OF_DAY, AT_MIDNIGHT, DATE_ONLY = range(3)
_TIME_OF_DAY_PATTERN = r":|\dT\d|\d{9}|[ _]\d\d?[._h]\d\d([._]\d\d)?$|\d[eE]\+?\d|\d ?[AaPp][Mm]\b"


class RowTimezones(NamedTuple):
    """Dictionary-encoded time zones: `codes` holds each row's index into `designators`, or -1 if it has none."""

    codes: np.ndarray
    designators: list[TimezoneDesignator]


class ParsedTimes(NamedTuple):
    """The result of parsing a time column. Each array has the shape (row_count,).

    Attributes
    ----------
    timestamps : ndarray of int64
        Unix milliseconds, or `MISSING_TIMESTAMP`.
    offsets : ndarray of float or None
        UTC offsets in milliseconds, NaN where a row gives none.
    is_naive : ndarray of bool or None
        Mask of the rows without a time zone of their own, which were localized in the source's.
    local_times : ndarray of int64 or None
        The naive local times in milliseconds, if the column holds local times.
    """

    timestamps: np.ndarray
    offsets: np.ndarray | None = None
    is_naive: np.ndarray | None = None
    local_times: np.ndarray | None = None


def parse_times(
    table: RawTable,
    name: str,
    options: TimestampOptions,
    row_timezones: RowTimezones | None = None,
    local_shifts_ms: np.ndarray | None = None,
) -> ParsedTimes:
    """Parse a time column. Placeholders such as "0000-00-00" and the source's missing-value codes become missing.

    Parameters
    ----------
    table : RawTable
    name : str
        The column to parse.
    options : TimestampOptions
    row_timezones : RowTimezones, optional
        Each row's time zone, from another column or the participant. A designator in the timestamp itself takes
        precedence, and so does `options.timezone` if `options.is_timezone_explicit`.
    local_shifts_ms : ndarray of shape (row_count,), optional
        Milliseconds to add to each local time before it is localized.

    Returns
    -------
    ParsedTimes
    """
    try:
        return _parse_time_column(table, name, options, row_timezones, local_shifts_ms)
    except UserError:
        # No placeholder parses as a valid timestamp, so the search for them is needed only after a failure.
        text = to_text(table, name)
        is_placeholder = compute.or_(
            compute.match_substring_regex(text, MISSING_TIME_PATTERN),
            compute.is_in(
                compute.utf8_lower(text), pa.array([code.lower() for code in options.missing_codes], text.type)
            ),
        )
        if find_first_true(is_placeholder) is None:
            raise
    table = table.replace_column(name, compute.if_else(is_placeholder, None, table.columns[name]))
    return _parse_time_column(table, name, options, row_timezones, local_shifts_ms)


def classify_resolutions(
    table: RawTable, name: str, row_indices: pd.Index, timestamps: np.ndarray, timezone: str
) -> np.ndarray:
    """Classify the resolution of each timestamp, in order to recognize daily summaries.

    Parameters
    ----------
    table : RawTable
    name : str
        The time column.
    row_indices : Index of shape (row_count,)
        The rows of `table` to classify.
    timestamps : ndarray of shape (row_count,)
        Their parsed values, in Unix milliseconds.
    timezone : str

    Returns
    -------
    ndarray of int8 of shape (row_count,)
        `DATE_ONLY`, `AT_MIDNIGHT` (as written, in `timezone` or in UTC), or else `HAS_TIME_OF_DAY`.
    """
    resolutions = np.full(len(timestamps), HAS_TIME_OF_DAY, dtype=np.int8)
    # Midnight falls on a UTC quarter hour in every time zone, which rules out most rows.
    candidate_indices = np.flatnonzero(
        (timestamps // QUARTER_HOUR * QUARTER_HOUR == timestamps) & (timestamps != MISSING_TIMESTAMP)
    )
    if not len(candidate_indices):
        return resolutions
    candidates = timestamps[candidate_indices]
    is_midnight = (to_local_time(candidates, timezone) % DAY == 0) | (candidates % DAY == 0)
    cells = table.columns[name].take(row_indices[candidate_indices].to_numpy())
    # Formatting a timestamp is slow, and participants who are sampled on the clock share their values.
    distinct_cells = cells.unique()
    cell_indices = compute.index_in(cells, distinct_cells).to_numpy()
    text = to_text(replace(table, columns={name: pa.chunked_array([distinct_cells])}), name)
    is_date_only = ~compute.match_substring_regex(text, _TIME_OF_DAY_PATTERN).to_numpy()[cell_indices]
    if not is_numeric(table.columns[name]):
        is_midnight |= compute.match_substring_regex(text, rf"{MIDNIGHT_PATTERN}([^\d:.]|$)").to_numpy()[cell_indices]
    resolutions[candidate_indices] = np.select([is_date_only, is_midnight], [DATE_ONLY, AT_MIDNIGHT], HAS_TIME_OF_DAY)
    return resolutions


def _parse_time_column(
    table: RawTable,
    name: str,
    options: TimestampOptions,
    row_timezones: RowTimezones | None,
    local_shifts_ms: np.ndarray | None,
) -> ParsedTimes:
    column, inline_timezones = table.columns[name], None
    if pa.types.is_timestamp(column.type) and column.type.tz:
        utc_milliseconds = column.cast(pa.timestamp("ms", "UTC"), safe=False).cast(pa.int64())
        parsed, is_local = utc_milliseconds.fill_null(MISSING_TIMESTAMP).to_numpy(), options.local_times
    elif is_epoch_column(table, name, options):
        parsed, is_local = parse_epoch_column(table, name, options), options.local_times
    else:
        parsed, is_local, inline_timezones = _parse_text_timestamps(
            table, name, options, needs_local_times=local_shifts_ms is not None
        )
    _check_timestamp_range(table, name, parsed, options)
    times = ParsedTimes(parsed)
    if is_local:
        local_times = (
            parsed
            if local_shifts_ms is None
            else np.where(parsed == MISSING_TIMESTAMP, MISSING_TIMESTAMP, parsed + local_shifts_ms)
        )
        times = _localize_times(
            table, name, local_times, options, inline_timezones, None if options.is_timezone_explicit else row_timezones
        )
    if options.offset_hours:
        shifted = times.timestamps + round(options.offset_hours * HOUR)
        times = times._replace(timestamps=np.where(times.timestamps == MISSING_TIMESTAMP, MISSING_TIMESTAMP, shifted))
    if not options.is_response_source:
        return times._replace(offsets=None, is_naive=None if options.is_timezone_explicit else times.is_naive)
    if row_timezones is None:
        return times
    return times._replace(offsets=_compute_utc_offsets(row_timezones, times.timestamps, options))


def _parse_text_timestamps(
    table: RawTable, name: str, options: TimestampOptions, needs_local_times: bool
) -> tuple[np.ndarray, bool, RowTimezones | None]:
    """Parse text to milliseconds. Also return whether those are local times, and the designators within the text."""
    text = to_text(table, name)
    if options.format is None:
        needs_local_times |= options.is_response_source or options.local_times
        if not needs_local_times and (timestamps := parse_strict_iso(text, with_offsets=True)) is not None:
            return timestamps, False, None
        local_times = parse_strict_iso(text, with_offsets=False)
        if local_times is None:
            local_times = parse_date_and_time(table, name, text, options)
        if local_times is not None:
            return local_times, True, None
    local_text, timezone_text = split_timezone_suffixes(text, options)
    inline_timezones = _parse_inline_timezones(table, name, timezone_text)
    local_times = None if options.format else parse_strict_iso(local_text, with_offsets=False)
    if local_times is None and not options.format:
        local_times = parse_date_and_time(table, name, local_text, options)
    if local_times is None:
        local_times = parse_local_times(table, name, local_text, options)
    if (is_unparsed := text.is_valid().to_numpy() & (local_times == MISSING_TIMESTAMP)).any():
        problem = f"is not a date and time. Set {options.format_key} to its format, such as '%d/%m/%Y %H:%M'."
        raise table.make_cell_error(name, is_unparsed.argmax(), problem)
    return local_times, True, None if options.local_times else inline_timezones


def _parse_inline_timezones(table: RawTable, name: str, timezone_text: pa.ChunkedArray) -> RowTimezones:
    codes, texts = pd.factorize(timezone_text.to_pandas().replace("", None))
    designators = []
    for code, text in enumerate(texts):
        if (designator := parse_timezone_designator(text)) is None:
            raise table.make_cell_error(
                name, np.argmax(codes == code), f"ends in '{text.strip()}', which is not a time zone or UTC offset."
            )
        designators.append(designator)
    return RowTimezones(codes, designators)


def _localize_times(
    table: RawTable,
    name: str,
    local_times: np.ndarray,
    options: TimestampOptions,
    inline_timezones: RowTimezones | None,
    row_timezones: RowTimezones | None,
) -> ParsedTimes:
    """Convert local times under each row's first available time zone: inline, per row, or else the source's."""
    is_pending = local_times != MISSING_TIMESTAMP
    timestamps, offsets = local_times.copy(), np.full(len(local_times), np.nan)
    for timezones in filter(None, (inline_timezones, row_timezones)):
        converted = _apply_timezones(timezones, local_times, is_pending, options, row_timezones)
        for code, designator in enumerate(timezones.designators):
            indices = np.flatnonzero(is_pending & (timezones.codes == code))
            timestamps[indices] = converted[indices]
            if (is_unresolved := timestamps[indices] == MISSING_TIMESTAMP).any():
                problem = _describe_unresolved_abbreviation(designator, options)
                raise table.make_cell_error(name, indices[is_unresolved.argmax()], problem)
            offsets[indices] = local_times[indices] - timestamps[indices] if designator.is_local else np.nan
            is_pending[indices] = False
    if options.timezone is None and (needs_timezone := is_pending & (local_times % DAY != 0)).any():
        raise table.make_cell_error(
            name, needs_timezone.argmax(), "has no UTC offset. Set data.timezone, such as Europe/Oslo."
        )
    timestamps[is_pending] = from_local_time(
        local_times[is_pending], options.timezone or "UTC", prefer_later=not options.is_response_source
    )
    return ParsedTimes(timestamps, offsets, is_pending, local_times)


def _apply_timezones(
    timezones: RowTimezones,
    local_times: np.ndarray,
    mask: np.ndarray,
    options: TimestampOptions,
    home_timezones: RowTimezones | None,
) -> np.ndarray:
    """Convert the local times in `mask` under `timezones`, with `MISSING_TIMESTAMP` for an unresolved abbreviation.

    An abbreviation is resolved against the row's entry in `home_timezones`, then the source's and study's time zones.
    """
    timestamps = np.full(len(local_times), MISSING_TIMESTAMP)
    abbreviation_groups = []
    for designator_code, designator in enumerate(timezones.designators):
        indices = np.flatnonzero(mask & (timezones.codes == designator_code))
        if designator.offset is not None:
            timestamps[indices] = local_times[indices] - designator.offset
        elif designator.timezone:
            timestamps[indices] = from_local_time(
                local_times[indices], designator.timezone, prefer_later=not options.is_response_source
            )
        else:
            home_codes = home_timezones.codes[indices] if home_timezones else np.full(len(indices), -1)
            for home_code in np.unique(home_codes):
                home_timezone = (
                    home_timezones.designators[home_code].timezone if home_timezones and home_code >= 0 else None
                )
                abbreviation_groups.append(
                    (str(designator.abbreviation), indices[home_codes == home_code], home_timezone)
                )
    # If the known time zones resolve some rows, the rest are due to travel. If they resolve none, they are wrong.
    for allow_other_timezones in (False, True):
        for abbreviation, indices, home_timezone in abbreviation_groups:
            known_timezones = filter(None, (home_timezone, options.timezone, options.study_timezone))
            timestamps[indices] = resolve_abbreviation(
                abbreviation, local_times[indices], known_timezones, allow_other_timezones
            )
        if not abbreviation_groups or (timestamps == MISSING_TIMESTAMP).all():
            break
    return timestamps


def _describe_unresolved_abbreviation(designator: TimezoneDesignator, options: TimestampOptions) -> str:
    key = "data.files_timezone" if options.is_response_source else f"{options.key_prefix}.timezone"
    reason = f"is not in use in {options.timezone} at that time" if options.timezone else "is ambiguous"
    return (
        f"has the time zone {designator.abbreviation}, which {reason}. "
        f"Set {key} to the time zone that it was written in, or the participant's entry in data.timezones."
    )


def _compute_utc_offsets(timezones: RowTimezones, timestamps: np.ndarray, options: TimestampOptions) -> np.ndarray:
    """Compute the UTC offset in milliseconds of each timestamp in its row's time zone, or NaN if it has none."""
    offsets = np.full(len(timestamps), np.nan)
    for code, designator in enumerate(timezones.designators):
        mask = (timezones.codes == code) & (timestamps != MISSING_TIMESTAMP)
        if designator.offset is not None:
            offsets[mask] = designator.offset
        elif timezone := designator.timezone or options.study_timezone or options.timezone:
            offsets[mask] = to_local_time(timestamps[mask], timezone) - timestamps[mask]
    return offsets


def _check_timestamp_range(table: RawTable, name: str, timestamps: np.ndarray, options: TimestampOptions) -> None:
    """Raise UserError if one of `timestamps` is outside the years 1990 to 2099."""
    if not len(timestamps) or (timestamps.min() >= MIN_TIMESTAMP_MS and timestamps.max() < MAX_TIMESTAMP_MS):
        return
    is_out_of_range = (timestamps != MISSING_TIMESTAMP) & (
        (timestamps < MIN_TIMESTAMP_MS) | (timestamps >= MAX_TIMESTAMP_MS)
    )
    if is_out_of_range.any():
        year = get_year(timestamps[is_out_of_range.argmax()])
        problem = f"falls in the year {year}, outside 1990-2099. If its unit is wrong, set {options.format_key}."
        if year == 1970:
            problem += " Save a spreadsheet's day numbers as dates."
            if options.is_response_source:
                problem += " For study day numbers, set data.columns.day in place of the time."
        raise table.make_cell_error(name, is_out_of_range.argmax(), problem)
