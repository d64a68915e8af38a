"""Row filtering and type conversion of raw tables, shared by responses, sensors and surveys.

Time columns are parsed together with their date column, their time zone column and their source's options.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from stresspipe.data.scale import coerce_to_floats
from stresspipe.data.sources import SensorSource, Source
from stresspipe.errors import UserError, suggest_closest
from stresspipe.io.clock_times import JoinedTimes, add_local_days, count_midnights, fill_time_of_day, join_date
from stresspipe.io.columns import (
    DURATION_COLUMN,
    RawTable,
    expand_lists,
    is_list_column,
    is_numeric,
    mask_filled_rows,
    may_hold_text,
    to_categorical,
    to_numbers,
    to_text,
)
from stresspipe.io.files import Table
from stresspipe.io.headers import (
    MISSING_CATEGORIES,
    MISSING_VALUE_MARKERS,
    MissingColumnError,
    normalize_aliases,
    normalize_header,
    split_aliases,
)
from stresspipe.io.tables import read_table
from stresspipe.io.timestamps import ParsedTimes, RowTimezones, parse_times
from stresspipe.io.timezones import (
    MISSING_TIMESTAMP,
    TimestampOptions,
    TimezoneDesignator,
    check_timezone,
    parse_timezone_cell,
)
from stresspipe.sensors.base import Columns, normalize_text
from stresspipe.sensors.streams import DAY

# Matches time_utc, "UTC time" and startTimeGMT, but not "time (UTC+1)".
_UTC_HEADER_PATTERN = re.compile(r"(?:(?<![A-Za-z])(?i:utc|gmt)|(?<=[a-z])(?:UTC|GMT|Utc|Gmt))(?![a-z]| ?[+-] ?\d)")
# The rules under which dropped rows are counted in outputs.
DUPLICATES, TRUNCATED = "exact duplicates", "truncated at the end of a file"
NOT_SELECTED, EXCLUDED = "not selected by `where`", "excluded by `unless`"
INVALID_VALUES = "invalid values"


@dataclass(frozen=True)
class TimeColumnSpec:
    """The options and related columns that are needed to parse a table's time columns.

    Attributes
    ----------
    options : TimestampOptions
    date_column : str, optional
        The column that supplies the date of cells with only a time of day.
    participant, id_column : str, optional
        The participant id of all rows, or else the column with each row's id.
    end_column, prompt_column : str, optional
        The time columns whose values follow and precede those of the first time column, possibly across midnight.
    date_marks : {"start", "end", "evening"}, optional
        What `date_column` refers to in the row of an interval.
    default_time_of_day_ms : int, optional
        The time of day, in milliseconds after midnight, of rows that have only a date.
    """

    options: TimestampOptions
    date_column: str | None = None
    participant: str | None = None
    id_column: str | None = None
    end_column: str | None = None
    prompt_column: str | None = None
    date_marks: Literal["start", "end", "evening"] | None = None
    default_time_of_day_ms: int | None = None


@dataclass
class TypedRows:
    """One chunk of a table, after row filtering and type conversion.

    Attributes
    ----------
    table : RawTable
        The chunk's unconverted cells.
    frame : DataFrame
        The selected rows, indexed by position in `table`, so that a later error can name the row.
    utc_offsets, is_naive : ndarray, optional
        For the first time column, each row's UTC offset, and whether it was parsed in the source's time zone because
        it states none.
    local_times : ndarray, optional
        The first time column as naive local times. Set only if its dates come from a separate date column.
    dropped : Counter
        The dropped row count by rule.
    """

    table: RawTable
    frame: pd.DataFrame
    utc_offsets: np.ndarray | None = None
    is_naive: np.ndarray | None = None
    local_times: np.ndarray | None = None
    dropped: Counter[str] = field(default_factory=Counter)


def read_rows(
    origin: Table,
    source: Source,
    requested: Columns,
    time_spec: TimeColumnSpec | None = None,
    *,
    id_column: str | None = None,
    preprocess: Callable[[RawTable], RawTable] | None = None,
) -> Iterator[TypedRows]:
    """Yield, in chunks, the typed rows of a table that pass the source's `where` and `unless` filters.

    Parameters
    ----------
    origin : Table
        The file or DataFrame to read.
    source : Source
        The parsing options and row filters.
    requested : Columns
        The columns to convert.
    time_spec : TimeColumnSpec, optional
        Required if `requested` has time columns.
    id_column : str, optional
        The participant id column, in which no text is a missing-value code. `time_spec.id_column` takes precedence.
    preprocess : callable, optional
        Applied to each raw chunk before its cells are converted.
    """
    _check_missing_code_columns(origin, source, requested)
    optional = (*source.unless, *([time_spec.date_column] if time_spec and time_spec.date_column else []))
    timezone_columns = (source.timezone_column,) if source.timezone_column and requested.instants else ()
    all_columns = requested + Columns(texts=(*source.where, *timezone_columns, *optional), optional=optional)
    try:
        for table in _read_expanded_chunks(origin, source, all_columns):
            yield _convert_chunk(
                preprocess(table) if preprocess else table,
                source,
                requested,
                time_spec,
                time_spec.id_column if time_spec else id_column,
            )
    except MissingColumnError:
        if not source.skip_files_without_columns:
            raise


def roll_over_midnight(
    timestamps: dict[str, np.ndarray], local_times: np.ndarray, timezone: str, prefer_later: bool
) -> dict[str, np.ndarray]:
    """Move one participant's rows whose time of day has passed midnight under an unchanged date to the next day.

    Parameters
    ----------
    timestamps : dict of str to ndarray of shape (row_count,)
        The time columns in Unix milliseconds, in file order.
    local_times : ndarray of shape (row_count,)
        The rows' `TypedRows.local_times`.
    timezone : str
        The time zone of the dates.
    prefer_later : bool
        Whether a time in the repeated hour at the end of daylight saving time takes its second occurrence.
    """
    day_counts = count_midnights(local_times)
    return {name: add_local_days(column, day_counts, timezone, prefer_later) for name, column in timestamps.items()}


def _check_missing_code_columns(origin: Table, source: Source, requested: Columns) -> None:
    """Raise UserError if `missing` names a column that is not read. An export is exempt: its sensors share the key."""
    if not isinstance(source.missing, dict) or (isinstance(source, SensorSource) and source.export):
        return
    names = (*requested.numbers, *requested.texts)
    if unknown := source.missing.keys() - set(names):
        raise UserError(
            f"{origin}: `missing` names '{min(unknown)}', which is not read. {suggest_closest(min(unknown), names)}"
        )


def _read_expanded_chunks(origin: Table, source: Source, columns: Columns) -> Iterator[RawTable]:
    """Yield the raw chunks of a table, with a sensor's list-valued cells expanded to one row per element."""
    for index, table in enumerate(_read_renamed_chunks(origin, source, columns)):
        if (
            not index
            and isinstance(source, SensorSource)
            and any(is_list_column(table.columns[name]) for name in columns.numbers)
        ):
            for chunk in _read_renamed_chunks(
                origin, source, columns + Columns(texts=(DURATION_COLUMN,), optional=(DURATION_COLUMN,))
            ):
                yield expand_lists(chunk, columns.numbers, columns.instants[0], source.may_have_packets)
            return
        yield table


def _read_renamed_chunks(origin: Table, source: Source, columns: Columns) -> Iterator[RawTable]:
    """Yield the raw chunks of a table, with `source.headers` mapped back to the names in `columns`."""
    for chunk in read_table(origin, source.map_to_headers(columns), source.dialect):
        yield replace(chunk, columns={name: chunk.columns[source.headers.get(name, name)] for name in columns.names})


def _convert_chunk(
    table: RawTable, source: Source, requested: Columns, time_spec: TimeColumnSpec | None, id_column: str | None
) -> TypedRows:
    """Filter the rows of `table`, and parse the `requested` columns as categories, numbers and timestamps."""
    is_record = ~_mask_repeated_headers(table, source, requested)
    is_selected = _mask_matching_rows(table, source.where, match_any=False)
    is_excluded = is_record & is_selected & _mask_matching_rows(table, source.unless, match_any=True)
    is_kept = is_record & is_selected & ~is_excluded
    dropped = Counter({TRUNCATED: table.truncated_row_count, EXCLUDED: int(is_excluded.sum())})
    if not is_kept.all():
        dropped[NOT_SELECTED] = int(mask_filled_rows(table, is_record & ~is_selected).sum())
        # Dropped rows may not parse. Nulling their cells, rather than removing them, preserves the row numbers.
        parsed_names = (*requested.numbers, *requested.instants)
        masked_columns = {name: compute.if_else(pa.array(is_kept), table.columns[name], None) for name in parsed_names}
        table = replace(table, columns=table.columns | masked_columns)

    columns: dict[str, np.ndarray | pd.Categorical] = {}
    for name in requested.texts:
        columns[name] = (
            to_categorical(table, name) if name == id_column else _parse_category_column(table, name, source)
        )
    for name in requested.numbers:
        codes = source.get_missing_codes(name)
        table = table.replace_column(name, _nullify_missing_codes(table, name, codes)) if codes else table
        numbers = to_numbers(table, name)
        is_invalid = _mask_invalid_values(numbers, source, name)
        columns[name] = np.where(is_invalid, np.nan, numbers) if is_invalid.any() else numbers
        dropped[INVALID_VALUES] += int(is_invalid.sum())
    time_metadata: tuple[np.ndarray | None, ...] = (None, None, None)
    if time_spec and requested.instants:
        times = _parse_time_columns(table, source, requested.instants, time_spec, is_kept)
        table, columns = times.table, columns | times.timestamps
        primary = times.primary
        time_metadata = (primary.offsets, primary.is_naive, primary.local_times if times.uses_date_column else None)
    frame = pd.DataFrame(columns, copy=False)
    utc_offsets, is_naive, local_times = (None if array is None else array[is_kept] for array in time_metadata)
    return TypedRows(table, frame if is_kept.all() else frame[is_kept], utc_offsets, is_naive, local_times, +dropped)


def _parse_category_column(table: RawTable, name: str, source: Source) -> pd.Categorical:
    """Parse a text column as categories. The source's `missing` codes and markers such as R's NA become missing."""
    labels, codes = to_categorical(table, name), set(map(normalize_text, source.get_missing_codes(name)))
    missing = [label for label in labels.categories if normalize_text(label) in codes] if codes else []
    if table.has_ambiguous_na:
        missing = [*{*missing, *set(MISSING_CATEGORIES).intersection(labels.categories.tolist())}]
    return labels.remove_categories(missing) if missing else labels


def _nullify_missing_codes(table: RawTable, name: str, codes: list[str]) -> pa.ChunkedArray:
    """Replace the missing-value `codes` in a text column with null, so that the column can be parsed as numbers."""
    column = table.columns[name]
    if is_numeric(column):
        return column
    text = to_text(table, name)
    return compute.if_else(
        compute.is_in(compute.utf8_lower(text), pa.array(list(map(normalize_text, codes)))), None, text
    )


def _mask_invalid_values(numbers: np.ndarray, source: Source, name: str) -> np.ndarray:
    """Return a mask of the `numbers` that are `missing` codes of the column `name`, or outside its `valid` range."""
    codes = source.get_missing_codes(name)
    is_invalid = np.isin(numbers, coerce_to_floats(codes)) if codes else np.zeros(len(numbers), dtype=bool)
    if valid_range := source.valid.get(name) if isinstance(source.valid, dict) else source.valid:
        is_invalid |= (numbers < valid_range[0]) | (numbers > valid_range[1])
    return is_invalid


def _mask_repeated_headers(table: RawTable, source: Source, requested: Columns) -> np.ndarray:
    """Return a mask of the rows that repeat the header, as in concatenated files."""
    name = next(iter((*requested.instants, *requested.numbers)), None)
    if name and may_hold_text(table.columns[name]):
        text = to_text(table, name)
        # For speed, only the few cells that begin with a letter are compared in Python.
        cells = text.filter(compute.ascii_is_alpha(compute.utf8_slice_codeunits(text, 0, 1))).unique().to_pylist()
        headers = normalize_aliases(source.headers.get(name, name))
        if header_cells := [cell for cell in cells if normalize_header(cell) in headers]:
            return np.asarray(compute.is_in(text, pa.array(header_cells)))
    return np.zeros(len(next(iter(table.columns.values()))), dtype=bool)


def _mask_matching_rows(table: RawTable, filters: dict[str, str | list[str]], match_any: bool) -> np.ndarray:
    """Return a mask of the rows that match all `filters` (column name to values), or any of them if `match_any`."""
    mask = np.full(len(next(iter(table.columns.values()))), not match_any)
    for name, values in filters.items():
        labels = to_categorical(table, name)
        normalized_values = set(map(normalize_text, [values] if isinstance(values, str) else values))
        is_match = labels.isin([label for label in labels.categories if normalize_text(label) in normalized_values])
        mask = mask | is_match if match_any else mask & is_match
    return mask


@dataclass(frozen=True)
class _ParsedTimeColumns:
    """The parsed time columns of one chunk.

    Attributes
    ----------
    table : RawTable
        The chunk, with the date joined to the text of each time cell.
    timestamps : dict
        Each time column in Unix milliseconds.
    primary : tuple of ndarray
        The full parse result of the first time column, with its UTC offsets and local times.
    uses_date_column : bool
        Whether any cell of the first time column took its date from the date column.
    """

    table: RawTable
    timestamps: dict[str, np.ndarray]
    primary: ParsedTimes
    uses_date_column: bool


def _parse_time_columns(
    table: RawTable, source: Source, names: tuple[str, ...], time_spec: TimeColumnSpec, row_mask: np.ndarray
) -> _ParsedTimeColumns:
    """Parse the time columns `names` of the rows in `row_mask`."""
    timezones = _resolve_row_timezones(table, source, time_spec, row_mask)
    joined = {name: _join_date_and_time(table, name, source, time_spec, is_primary=name == names[0]) for name in names}

    def parse_column(name: str, day_counts: np.ndarray | int = 0) -> ParsedTimes:
        offsets = joined[name].local_shifts_ms
        if np.any(day_counts):
            offsets = np.add(day_counts * DAY, 0 if offsets is None else offsets)
        return parse_times(joined[name].table, name, joined[name].options, timezones, offsets)

    times = {name: parse_column(name) for name in names}
    for name, day_counts in _count_day_shifts(times, joined, time_spec).items():
        times[name] = parse_column(name, day_counts) if day_counts.any() else times[name]
    timestamps = {name: column.timestamps for name, column in times.items()}
    if table.elapsed_ms is not None:
        timestamps[names[0]] = np.where(
            timestamps[names[0]] == MISSING_TIMESTAMP, MISSING_TIMESTAMP, timestamps[names[0]] + table.elapsed_ms
        )
    columns = {name: joined[name].table.columns[name] for name in names}
    is_undated = joined[names[0]].is_date_joined
    return _ParsedTimeColumns(
        replace(table, columns=table.columns | columns), timestamps, times[names[0]], bool(np.any(is_undated))
    )


def _join_date_and_time(
    table: RawTable, name: str, source: Source, time_spec: TimeColumnSpec, is_primary: bool
) -> JoinedTimes:
    """Complete the cells of the column `name` from the date column and, if `is_primary`, the default time of day."""
    options = _resolve_default_timezone(table, source.headers.get(name, name), time_spec)
    date_column = time_spec.date_column
    joined = join_date(table, date_column, name, options) if date_column else JoinedTimes(table, options)
    if is_primary and time_spec.default_time_of_day_ms is not None:
        return fill_time_of_day(joined, name, date_column, time_spec.default_time_of_day_ms)
    return joined


def _count_day_shifts(
    times: dict[str, ParsedTimes], joined: dict[str, JoinedTimes], time_spec: TimeColumnSpec
) -> dict[str, np.ndarray]:
    """Count the days to add to each time column in the rows where midnight separates it from the row's date."""
    start_column = next(iter(times))
    other_column = time_spec.end_column or time_spec.prompt_column
    if other_column is None or (is_undated := joined[other_column].is_date_joined) is None:
        return {}
    start_times, other_times = times[start_column].local_times, times[other_column].local_times
    if start_times is None or other_times is None:
        return {}
    has_both = is_undated & (start_times != MISSING_TIMESTAMP) & (other_times != MISSING_TIMESTAMP)
    if time_spec.prompt_column:
        return {other_column: -(has_both & (other_times > start_times + DAY // 2)).astype(np.int64)}
    crosses_midnight = (has_both & (other_times < start_times)).astype(np.int64)
    start_shifts = {"end": -crosses_midnight, "evening": (has_both & (start_times % DAY < DAY // 2)).astype(np.int64)}
    start_shift = start_shifts.get(str(time_spec.date_marks), np.zeros_like(crosses_midnight))
    return {start_column: start_shift, other_column: start_shift + crosses_midnight}


def _resolve_default_timezone(table: RawTable, header: str, time_spec: TimeColumnSpec) -> TimestampOptions:
    """Return `time_spec.options` with the time zone of naive timestamps resolved.

    In order of precedence, it is the source's, the file's, UTC if `header` names it, the participant's or the study's.
    """
    options = time_spec.options
    if options.is_timezone_explicit:
        return options
    if table.timezone:
        check_timezone(table.timezone, str(table.origin))
        return replace(options, timezone=table.timezone, is_timezone_explicit=True)
    if all(map(_UTC_HEADER_PATTERN.search, split_aliases(header))) and not (
        options.local_times or options.offset_hours
    ):
        return replace(options, timezone="UTC", is_timezone_explicit=True)
    return replace(options, timezone=options.participant_timezones.get(time_spec.participant or "", options.timezone))


def _resolve_row_timezones(
    table: RawTable, source: Source, time_spec: TimeColumnSpec, row_mask: np.ndarray
) -> RowTimezones | None:
    """Parse each row's time zone from the source's `timezone_column`, or else look it up by participant id."""
    if column := source.timezone_column:
        cells = to_categorical(table, column)
        codes = np.where(row_mask, cells.codes, -1)
        designators = [parse_timezone_cell(text) for text in cells.categories]
        for code, text in enumerate(cells.categories):
            if (
                designators[code] is None
                and normalize_text(text) not in MISSING_VALUE_MARKERS
                and (codes == code).any()
            ):
                problem = (
                    "is not a time zone. Expected a name such as Europe/Oslo, or a UTC offset such as +02:00 or in "
                    "seconds."
                )
                raise table.make_cell_error(column, np.argmax(codes == code), problem)
            if designators[code] is None or normalize_text(text) in MISSING_VALUE_MARKERS:
                codes[codes == code] = -1
        return RowTimezones(codes, [designator or TimezoneDesignator(offset=0) for designator in designators])
    timezone_by_participant = time_spec.options.participant_timezones
    if table.timezone or not (timezone_by_participant and time_spec.id_column):
        return None
    timezones = pd.Series(to_categorical(table, time_spec.id_column)).astype("str").map(timezone_by_participant)
    codes, names = pd.factorize(timezones)
    return RowTimezones(codes, [TimezoneDesignator(timezone=name) for name in names])
