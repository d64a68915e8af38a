"""Locating the header and the first data row among the leading rows of a text file or worksheet.

For a table without timestamps, the preamble may give a start time and an epoch length or sampling rate.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stresspipe.io.headers import (
    ALL_COLUMNS,
    FIRST_COLUMN,
    count_matching_columns,
    has_required_columns,
    is_data_cell,
    is_label_cell,
    locate_columns,
)
from stresspipe.sensors.base import Columns
from stresspipe.sensors.streams import MINUTE, SECOND

MAX_PREAMBLE_ROWS = 2000
# A header is usually within this many rows, and as many rows below it are sampled.
SAMPLE_ROW_COUNT = 50
_MAX_LABEL_ROWS = 3
_MAX_ROW_NAME_LENGTH = 8
_QUALTRICS_TIMEZONE = re.compile(r"""timeZone\W+([\w/+-]+)""")
type Row = Sequence[object]

_KEY_END = r"(?: ?\([^)]*\))?[ :=]*"
_START = r"\b(?:(?:recording|measurement|data) )?(?:start|started|begin)"
_START_DATE = re.compile(rf"{_START}(?:[ _]?(?:date ?time|date|time|at))?{_KEY_END}(\d+[./-]\w+[./-]\d+.*)", re.I)
_START_TIME_OF_DAY = re.compile(rf"{_START}[ _]?time{_KEY_END}(\d\d?:\d\d.*)", re.I)
_EPOCH = r"\b(?:epoch(?:[ _]?(?:period|length|size|duration))?|(?:sample|sampling)[ _]?(?:interval|period)|interval)"
_EPOCH_AS_HMS = re.compile(rf"{_EPOCH}{_KEY_END}(\d+):(\d\d):(\d\d(?:\.\d+)?)", re.I)
_EPOCH_WITH_UNIT = re.compile(rf"{_EPOCH}(?: ?\((\w+)\))?[ :=]*(\d+(?:\.\d+)?) ?([a-z]*)", re.I)
_SAMPLING_RATE = re.compile(r"(\d+(?:\.\d+)?) ?Hz\b|\(Hz\)[ :=]*(\d+(?:\.\d+)?)", re.I)
_DATE_FORMAT = re.compile(r"date format[ :=]*([dMy]+)[./-]([dMy]+)[./-]([dMy]+)")
_MILLISECONDS_BY_UNIT = {
    "ms": 1,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), SECOND),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), MINUTE),
}

# ActiLife writes no header by default. These are its columns by the preamble's mode, or else by their count.
_AXES = ("axis1", "axis2", "axis3")
_ACTIGRAPH_COLUMNS_BY_MODE = {
    12: _AXES,
    13: (*_AXES, "steps"),
    61: (*_AXES, "steps", "lux", "incline_off", "incline_standing", "incline_sitting", "incline_lying"),
}
_ACTIGRAPH_MODE_BY_COLUMN_COUNT = {len(names): mode for mode, names in _ACTIGRAPH_COLUMNS_BY_MODE.items()}


@dataclass(frozen=True)
class Sampling:
    """A regular time grid: sample `i` begins `i * interval_ms` after `start`, which is a date and time as text."""

    start: str
    interval_ms: float

    def compute_elapsed_ms(self, first_index: int, is_sample: np.ndarray) -> np.ndarray:
        """Compute each row's milliseconds since `start`, where the first sample has the index `first_index`.

        Rows outside the mask `is_sample` do not advance the time.
        """
        return np.rint((first_index + np.cumsum(is_sample) - 1) * self.interval_ms).astype(np.int64)


@dataclass(frozen=True)
class TableStart:
    """Where a table starts: the `index` of its header row, or of its first data row if `names` replace a header.

    `sampling` is set if the preamble gives a start time and a sampling interval.
    """

    index: int
    names: tuple[str, ...] = ()
    sampling: Sampling | None = None


@dataclass(frozen=True)
class Header:
    """A parsed header: the requested columns' indices, in data rows of `column_count` cells.

    `row_count` is the number of header and label rows above the data. `timezone` is the one that Qualtrics declares.
    `sampled_time_column` names the requested time column if the table has none, so that its preamble supplies it.
    """

    column_indices: dict[str, int]
    column_count: int
    row_count: int
    timezone: str | None = None
    sampled_time_column: str | None = None


def find_table_start(rows: Sequence[Row], requested: Columns, names: Sequence[str] = ()) -> TableStart:
    """Find the header among `rows`. `names` are the column names of a table that has none."""
    index = _guess_header_index(rows) if requested is ALL_COLUMNS else _find_header_index(rows, requested)
    if not names and requested is not ALL_COLUMNS and has_required_columns(rows[index], requested):
        return TableStart(index)
    body_index = next((index for index, row in enumerate(rows) if _is_data_row(row)), 0)
    preamble = [" ".join(_list_filled_cells(row)) for row in rows[:body_index]]
    if sampling := _parse_sampling(preamble):
        cells_above = _list_filled_cells(rows[body_index - 1])
        column_count = max(len(_list_filled_cells(row)) for row in rows[body_index : body_index + SAMPLE_ROW_COUNT])
        if not names and len(cells_above) >= column_count and not re.search(r"\d:\d|[:=]|^-+$", " ".join(cells_above)):
            return TableStart(body_index - 1, sampling=sampling)
        if not (names := names or _get_default_column_names(preamble, column_count)):
            raise ValueError(f"it has no header row. Name its {column_count} columns with `column_names`.")
        return TableStart(body_index, tuple(names), sampling)
    if names:
        indices = (index for index, row in enumerate(rows) if len(row) >= len(names) and any(map(is_data_cell, row)))
        return TableStart(next(indices, 0), tuple(names))
    return TableStart(index - (index > 0 and _is_split_header(rows[index - 1], rows[index], requested)))


def parse_header(rows: Sequence[Sequence[str]], start: TableStart, requested: Columns) -> Header:
    """Locate the requested columns, given the rows from `start` on. Raise `MissingColumnError` if one is absent."""
    if not start.sampling:
        return _parse_header_rows(rows, start, requested)
    time_column = "time" if requested is ALL_COLUMNS else next(iter(requested.instants), "")
    if requested is not ALL_COLUMNS:
        requested = replace(requested, optional=(*requested.optional, time_column))
    header = _parse_header_rows(rows, start, requested)
    if not time_column or count_matching_columns(list(header.column_indices), Columns(texts=(time_column,))):
        return header
    # The first column distinguishes a sample with a missing value from an empty row.
    column_indices = header.column_indices if requested is ALL_COLUMNS else {FIRST_COLUMN: 0} | header.column_indices
    return replace(header, column_indices=column_indices, sampled_time_column=time_column)


def _parse_header_rows(rows: Sequence[Sequence[str]], start: TableStart, requested: Columns) -> Header:
    if start.names:
        return Header(locate_columns(start.names, requested), max(len(start.names), len(rows[0])), row_count=0)
    label_rows = rows[1 : 1 + _count_label_rows(rows, requested)]
    timezone_match = _QUALTRICS_TIMEZONE.search(" ".join(label_rows[-1])) if label_rows else None
    column_indices = locate_columns(rows[0], requested, label_rows[0] if label_rows else ())
    index_offset = int(_has_row_names(rows[0], rows[1 + len(label_rows) :]))
    return Header(
        column_indices={name: column_index + index_offset for name, column_index in column_indices.items()},
        column_count=max(map(len, (rows[0], *label_rows))) + index_offset,
        row_count=1 + len(label_rows),
        timezone=timezone_match[1] if timezone_match else None,
    )


def _find_header_index(rows: Sequence[Row], requested: Columns) -> int:
    """Return the index of the first row that names the most requested columns."""
    best_index, best_score, is_complete = 0, (-1, False), False
    for index, row in enumerate(rows):
        if (score := (count_matching_columns(row, requested), len(_list_filled_cells(row)) > 1)) > best_score:
            best_index, best_score, is_complete = index, score, has_required_columns(row, requested)
        # A title may name a single required column, and so does not end the search.
        if is_complete and (len(requested.required) > 1 or index >= SAMPLE_ROW_COUNT):
            break
    return best_index


def _is_split_header(upper: Row, lower: Row, requested: Columns) -> bool:
    """Return whether `upper` holds further requested column names, and is not a `key,value` line of a preamble."""
    if count_matching_columns([*upper, *lower], requested) == count_matching_columns(lower, requested):
        return False
    cells_below = [
        below for above, below in zip(upper, lower, strict=False) if count_matching_columns([above], requested)
    ]
    is_upper_full = len(_list_filled_cells(upper)) >= len(_list_filled_cells(lower))
    return not _list_filled_cells(cells_below) or (is_upper_full and not count_matching_columns(cells_below, requested))


def _guess_header_index(rows: Sequence[Row]) -> int:
    """Guess the header's row index when no column is requested by name.

    This is the first row with over half as many filled cells as the fullest, unless a larger table follows a blank row.
    """
    filled_counts = [len(_list_filled_cells(row)) for row in rows[:SAMPLE_ROW_COUNT]]
    first_index = next((index for index, count in enumerate(filled_counts) if count > max(filled_counts) / 2), 0)
    for index in reversed(range(first_index + 1, len(rows) - 1)):
        if any(str(cell).strip(' "') for cell in rows[index - 1]):
            continue
        cells = _list_filled_cells(rows[index])
        has_data_below = any(is_data_cell(cell) for row in rows[index + 1 : index + 3] for cell in row)
        is_header = len(cells) > 1 and all(map(is_label_cell, cells)) and has_data_below
        is_main_table = len(cells) > max(filled_counts[:index]) or index < len(rows) / 2
        if is_header and is_main_table and rows[index] not in rows[:index]:
            return index
    return first_index


def _count_label_rows(rows: Sequence[Sequence[str]], requested: Columns) -> int:
    """Count the rows under the header that hold question texts, units or Qualtrics ids and no data."""
    candidates = rows[1 : 1 + _MAX_LABEL_ROWS]
    for count, row in enumerate(candidates, 1):
        if row and re.match(r"""\{\W+ImportId""", row[0]):
            return count
    candidate_count = next(
        (index for index, row in enumerate(candidates) if any(map(is_data_cell, row))), len(candidates)
    )
    if not candidate_count:
        return 0
    required = Columns(texts=requested.required)
    if count_matching_columns([*rows[0], *rows[1]], required) > count_matching_columns(rows[0], required):
        return 1
    body, typed_columns = rows[1 + candidate_count :], Columns(texts=(*requested.numbers, *requested.instants))

    def has_only_data(column_index: int) -> bool:
        cells = [row[column_index] for row in body if column_index < len(row)]
        return any(map(is_data_cell, cells)) and not any(map(is_label_cell, cells))

    for count in range(candidate_count, 0, -1):
        column_indices = [
            column_index
            for column_index, cell in enumerate(rows[count])
            if is_label_cell(cell) and has_only_data(column_index)
        ]
        if len(column_indices) > 1 or count_matching_columns(
            [rows[0][column_index] for column_index in column_indices if column_index < len(rows[0])], typed_columns
        ):
            return count
    return 0


def _has_row_names(header: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Return whether each row begins with a row name that has no header, as R's `write.table` writes them."""
    body = [row for row in body if _list_filled_cells(row)]
    if not body or any(len(row) != len(header) + 1 for row in body) or not any(row[-1].strip() for row in body):
        return False
    names = {row[0].strip() for row in body}
    pattern = r"(?:\d+|NA)(?:\.\d+)?"
    return len(names) == len(body) and all(
        len(name) <= _MAX_ROW_NAME_LENGTH and re.fullmatch(pattern, name) for name in names
    )


def _list_filled_cells(row: Row) -> list[str]:
    return [text for cell in row if (text := str(cell).strip(' \t"'))]


def _is_data_row(row: Row) -> bool:
    return not any(is_label_cell(str(cell).strip('"')) for cell in row) and any(map(is_data_cell, row))


def _parse_sampling(preamble: Sequence[str]) -> Sampling | None:
    """Parse the start time and sampling interval from the lines above a table. Return None unless they state both."""
    text = "\n".join(preamble)
    date, interval_ms = _START_DATE.search(text), _parse_sampling_interval(text)
    if not (date and interval_ms):
        return None
    start = date[1].strip()
    if ":" not in start:
        if not (time_of_day := _START_TIME_OF_DAY.search(text)):
            return None
        start = f"{start} {time_of_day[1].strip()}"
    return Sampling(_convert_to_iso(start, text), interval_ms)


def _get_default_column_names(preamble: Sequence[str], column_count: int) -> tuple[str, ...]:
    """Return the vendor's column names for a headerless table, or () unless the preamble identifies ActiGraph."""
    text = "\n".join(preamble)
    if "actigraph" not in text.casefold():
        return ()
    mode = re.search(r"\bMode = (\d+)", text)
    names = _ACTIGRAPH_COLUMNS_BY_MODE.get(
        int(mode[1]) if mode else _ACTIGRAPH_MODE_BY_COLUMN_COUNT.get(column_count, 0), ()
    )
    return names if len(names) <= column_count else ()


def _parse_sampling_interval(text: str) -> float:
    """Parse the epoch length in milliseconds, or return 0. Raw recordings state an epoch of 0 and a sampling rate."""
    interval_ms = 0.0
    if hms := _EPOCH_AS_HMS.search(text):
        interval_ms = (int(hms[1]) * 60 + int(hms[2])) * MINUTE + float(hms[3]) * SECOND
    elif length := _EPOCH_WITH_UNIT.search(text):
        # An epoch without a unit must not fall back to the device's raw sampling rate.
        return float(length[2]) * _MILLISECONDS_BY_UNIT.get((length[1] or length[3]).lower(), 0)
    if not interval_ms and (rate := _SAMPLING_RATE.search(text)) and (hertz := float(rate[1] or rate[2])):
        return SECOND / hertz
    return interval_ms


def _convert_to_iso(start: str, preamble: str) -> str:
    """Reorder the date in `start` as ISO 8601 if the preamble states its format. A single date is often ambiguous."""
    order, numbers = _DATE_FORMAT.search(preamble), re.match(r"(\d+)[./-](\d+)[./-](\d+)(.*)", start)
    if not (order and numbers):
        return start
    parts = {token[0]: int(number) for token, number in zip(order.groups(), numbers.groups(), strict=False)}
    if len(parts) < 3:
        return start
    return f"{parts['y'] + 2000 * (parts['y'] < 100)}-{parts['M']:02d}-{parts['d']:02d}{numbers[4]}"
