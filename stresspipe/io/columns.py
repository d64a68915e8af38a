"""A table's columns as stored in its file, and their conversion to numbers, text or categories."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from stresspipe.errors import UserError
from stresspipe.io.files import Table
from stresspipe.io.headers import FIRST_COLUMN, MISSING_VALUE_MARKERS, is_label_cell
from stresspipe.io.layout import Sampling
from stresspipe.sensors.streams import SECOND

_MAX_QUOTED_CELL_LENGTH = 60
_MAX_OPTION_CODE = 30
_QUARTER_FRACTION_DIGITS = {"5", "25", "75"}
_NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# The column of each value's duration in seconds, as Withings names it.
DURATION_COLUMN = "duration"
_LIST_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class RawTable:
    """A chunk of consecutive rows of a table, with the metadata needed to convert its cells and to report errors.

    Attributes
    ----------
    origin : Table
        The file or DataFrame that the rows come from.
    columns : dict of str to pyarrow.ChunkedArray
        The columns, under their requested names.
    first_row_number : int or None
        The first row's number as the user sees it, or None if the rows were reshaped.
    dot_is_thousands_mark : bool or None
        Whether the dot in a number such as 1.234 separates thousands. None if that is unknown.
    timezone : str or None
        The time zone of the timestamps, if the file declares one.
    truncated_row_count : int
        The number of rows dropped because the file ends within them.
    has_ambiguous_na : bool
        Whether a string such as NA may be a missing value, because the file has no other way to write one.
    decimal_mark : str or None
        The source's `decimal_mark`, if it is set.
    source_row_indices : ndarray of shape (row_count,) or None
        For each row, the index of the file's row that it was expanded from.
    elapsed_ms, durations_ms : ndarray of shape (row_count,) or None
        For each row, the milliseconds from its written timestamp to its start, and from its start to its end.
    unread_quantities : tuple of str
        The quantities in the file that its reader does not support.
    """

    origin: Table
    columns: dict[str, pa.ChunkedArray]
    first_row_number: int | None
    dot_is_thousands_mark: bool | None = False
    timezone: str | None = None
    truncated_row_count: int = 0
    has_ambiguous_na: bool = False
    decimal_mark: str | None = None
    source_row_indices: np.ndarray | None = None
    elapsed_ms: np.ndarray | None = None
    durations_ms: np.ndarray | None = None
    unread_quantities: tuple[str, ...] = ()

    def make_cell_error(self, column: str, row_index: Any, problem: str) -> UserError:
        """Create an error that names the file, column, row number and value of a cell, followed by `problem`."""
        value = str(self.columns[column][int(row_index)].as_py())[:_MAX_QUOTED_CELL_LENGTH]
        source_index = int(row_index if self.source_row_indices is None else self.source_row_indices[row_index])
        row_label = "" if self.first_row_number is None else f", row {self.first_row_number + source_index}"
        return UserError(f"{self.origin}, column '{column}'{row_label}: '{value}' {problem}")

    def replace_column(self, name: str, column: pa.ChunkedArray) -> RawTable:
        """Return a copy in which the column `name` is replaced or added."""
        return replace(self, columns=self.columns | {name: column})

    def add_sampled_times(self, name: str, sampling: Sampling, first_index: int) -> tuple[RawTable, int]:
        """Add the time column `name` from `sampling`, and return the new table and its sample count.

        Empty rows and rows of totals are not samples. `first_index` is the number of samples in earlier chunks.
        """
        is_sample = np.any([_mask_filled_cells(column) for column in self.columns.values()], axis=0)
        if (first_cells := self.columns.get(FIRST_COLUMN)) is not None and pa.types.is_string(first_cells.type):
            labels = [cell for cell in first_cells.drop_null().unique().to_pylist() if is_label_cell(cell)]
            is_sample &= ~np.asarray(compute.is_in(first_cells, pa.array(labels, pa.string())))
        starts = compute.if_else(pa.chunked_array([is_sample]), sampling.start, None)
        table = replace(
            self.replace_column(name, starts),
            elapsed_ms=sampling.compute_elapsed_ms(first_index, is_sample),
            durations_ms=np.broadcast_to(round(sampling.interval_ms), len(is_sample)),
        )
        return table, int(is_sample.sum())


def to_text(table: RawTable, name: str) -> pa.ChunkedArray:
    """Convert the column `name` to trimmed strings, with null for each of `MISSING_VALUE_MARKERS`."""
    text = compute.utf8_trim_whitespace(_cast_to_string(table, name))
    # Timestamp strings are all longer than any marker, which saves three passes over them.
    if (compute.min(compute.binary_length(text)).as_py() or 0) > max(map(len, MISSING_VALUE_MARKERS)):
        return text
    return compute.if_else(compute.is_in(compute.utf8_lower(text), pa.array(MISSING_VALUE_MARKERS)), None, text)


def to_numbers(table: RawTable, name: str) -> np.ndarray:
    """Convert the column `name` to a float array, with NaN for missing and infinite values.

    Raises UserError for a cell that is not a number, or whose decimal mark is ambiguous.
    """
    column = table.columns[name]
    if not (is_numeric(column) or pa.types.is_boolean(column.type)):
        column = _normalize_number_text(table, name)
    numbers = column.cast(pa.float64(), safe=False).to_numpy()
    is_infinite = np.isinf(numbers)
    return np.where(is_infinite, np.nan, numbers) if is_infinite.any() else numbers


def to_categorical(table: RawTable, name: str) -> pd.Categorical:
    """Convert the column `name` to a Categorical with sorted, trimmed labels. Only an empty cell is missing."""
    column = table.columns[name]
    if not pa.types.is_dictionary(column.type):
        column = _cast_to_string(table, name).dictionary_encode()
    encoded = column.unify_dictionaries().combine_chunks()
    labels = [None if text is None else _normalize_label(text) for text in encoded.dictionary.to_pylist()]
    codes, categories = pd.factorize(np.array(labels, dtype=object), sort=True)
    row_codes = np.append(codes, -1)[encoded.indices.fill_null(-1).to_numpy()]
    return pd.Categorical.from_codes(row_codes, pd.Index(categories, dtype=object), validate=False)


def format_cell(cell: object) -> str:
    """Format a cell of any type as text: an integral float without a decimal point, and a duration as HH:MM:SS."""
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02d}:{minutes % 60:02d}:{seconds:02d}"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def build_text_column(cells: list[Any]) -> pa.ChunkedArray:
    """Convert cells of any type to a string column, in which None is null."""
    return pa.chunked_array([pa.array([None if cell is None else format_cell(cell) for cell in cells], pa.string())])


def convert_series_to_arrow(column: pd.Series) -> pa.ChunkedArray:
    """Convert a pandas column to Arrow. Objects and durations become strings, and a period becomes its start time."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pa.array(column.array.codes, mask=column.array.codes < 0)
        labels = build_text_column(column.array.categories.tolist()).combine_chunks()
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, labels)])
    if column.dtype.kind == "m" or column.dtype == object:
        # Objects may mix numbers, strings and time zones. Durations must not be mistaken for Unix timestamps.
        return build_text_column(column.astype(object).where(column.notna(), None).tolist())
    return pa.table({"cells": column})["cells"]


def check_decimal_commas(table: RawTable, cells: pd.Series) -> None:
    """Raise UserError if the categorical column `cells` may hold code lists that would parse as numbers.

    A number with a decimal comma and the option codes of a multi-select item are both written as 4,3.
    """
    pairs = {text: match for text in cells.array.categories if (match := re.fullmatch(r"(-?\d+),(\d+)", text))}
    if not pairs or table.decimal_mark == ",":
        return
    has_pair = cells.isin(list(pairs))
    digit_pairs = [pairs[text].groups() for text in cells[has_pair].unique()]
    if not digit_pairs or (
        table.decimal_mark is None and _has_decimal_commas(digit_pairs, table.dot_is_thousands_mark)
    ):
        return
    problem = (
        "may be the codes of a multi-select item, or a number with a thousands mark. Put such an item in "
        "data.columns.context, or give each option a column. If it has a decimal comma, set decimal_mark to ','."
    )
    raise table.make_cell_error(str(cells.name), has_pair.idxmax(), problem)


def is_numeric(column: pa.ChunkedArray) -> bool:
    """Return whether `column` has an integer or floating-point type."""
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def may_hold_text(column: pa.ChunkedArray) -> bool:
    """Return whether `column` has neither a numeric nor a temporal type."""
    return not (is_numeric(column) or pa.types.is_temporal(column.type))


def mask_filled_rows(table: RawTable, candidate_mask: np.ndarray) -> np.ndarray:
    """Return a mask of the rows in `candidate_mask` that have a value in any column of `table`."""
    is_empty = candidate_mask.copy()
    for name, column in table.columns.items():
        if not is_empty.any():
            break
        is_empty &= np.asarray((to_text(table, name) if may_hold_text(column) else column).is_null())
    return candidate_mask & ~is_empty


def find_first_true(mask: pa.ChunkedArray) -> int | None:
    """Find the index of the first True in `mask`, or None."""
    index = compute.index(mask, True).as_py()
    return None if index < 0 else int(index)


def is_list_column(column: pa.ChunkedArray) -> bool:
    """Return whether a column has a list type, or begins with texts in square brackets that hold digits."""
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return True
    if not (
        pa.types.is_string(column.type) or pa.types.is_large_string(column.type) or pa.types.is_dictionary(column.type)
    ):
        return False
    sample = column[:_LIST_SAMPLE_SIZE].cast(pa.string())
    return find_first_true(compute.match_substring_regex(sample, r"^\s*\[[^\]]*\d.*\]\s*$")) is not None


def expand_lists(
    table: RawTable, value_columns: tuple[str, ...], time_column: str, has_implicit_times: bool
) -> RawTable:
    """Expand the lists in `value_columns`, such as `[80,90]`, to rows, and repeat each row's other cells.

    The values are timed by a list in `time_column`, or by a list of durations that start at the row's timestamp.
    Inter-beat intervals need neither, which `has_implicit_times` indicates.
    """
    names = [name for name in (*value_columns, time_column, DURATION_COLUMN) if is_list_column(table.columns[name])]
    lists = {name: _split_list_cells(table, name) for name in names}
    lengths = np.max([compute.list_value_length(cells).to_numpy() for cells in lists.values()], axis=0)
    for name, cells in lists.items():
        if (is_too_short := compute.list_value_length(cells).to_numpy() != lengths).any():
            raise table.make_cell_error(
                name, is_too_short.argmax(), "has fewer values than the other lists in its row."
            )
    source_row_indices = np.repeat(np.arange(len(lengths)), lengths)
    columns = {
        name: compute.list_flatten(lists[name]) if name in lists else column.take(source_row_indices)
        for name, column in table.columns.items()
    }
    expanded = replace(table, columns=columns, source_row_indices=source_row_indices, dot_is_thousands_mark=False)
    if time_column in lists or has_implicit_times:
        return expanded
    if DURATION_COLUMN not in lists:
        if (lengths > 1).any():
            problem = (
                "holds several values, and no list of their times or of their "
                f"'{DURATION_COLUMN}' in seconds is beside it."
            )
            raise table.make_cell_error(names[0], (lengths > 1).argmax(), problem)
        return expanded
    durations_ms = np.rint(np.nan_to_num(to_numbers(expanded, DURATION_COLUMN)) * SECOND).astype(np.int64)
    cumulative_ms = np.cumsum(durations_ms) - durations_ms
    return replace(
        expanded,
        elapsed_ms=cumulative_ms - cumulative_ms[np.cumsum(lengths) - lengths][source_row_indices],
        durations_ms=durations_ms,
    )


def _mask_filled_cells(column: pa.ChunkedArray) -> np.ndarray:
    """Return a mask of the cells that are neither null nor an empty string."""
    if pa.types.is_string(column.type) or pa.types.is_dictionary(column.type):
        return np.asarray(compute.not_equal(column.cast(pa.string()), "").fill_null(False))
    return np.asarray(column.is_valid())


def _has_decimal_commas(pairs: list[tuple[str, ...]], dot_is_thousands_mark: bool | None) -> bool:
    """Return whether the digits before and after the commas can be neither option codes nor groups of thousands."""
    if not dot_is_thousands_mark and all(len(fraction) == 3 and int(integer_part) for integer_part, fraction in pairs):
        return False
    return {fraction for _, fraction in pairs} <= _QUARTER_FRACTION_DIGITS or any(
        integer_part == fraction
        or fraction[0] == "0"
        or integer_part[0] == "-"
        or max(int(integer_part), int(fraction)) > _MAX_OPTION_CODE
        for integer_part, fraction in pairs
    )


def _normalize_label(text: object) -> str | None:
    """Normalize a label to NFC, and strip whitespace and the extra quotes that m-Path adds. Return None if empty."""
    label = unicodedata.normalize("NFC", str(text)).strip()
    return (label[1:-1] if len(label) > 1 and label[0] == label[-1] == '"' else label) or None


def _cast_to_string(table: RawTable, name: str) -> pa.ChunkedArray:
    column = table.columns[name]
    if pa.types.is_floating(column.type):
        # An id column with a missing value is stored as floats, which would be formatted as 1.2345678e+11.
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise table.make_cell_error(name, 0, "is in a column whose type is neither text nor numeric.") from None


def _normalize_number_text(table: RawTable, name: str) -> pa.ChunkedArray:
    """Rewrite the column `name` as numeric strings with a decimal point and no thousands separators.

    The role of dots and commas follows from the table's settings, or else from the column's unambiguous cells.
    """

    def match_cells(pattern: str) -> pa.ChunkedArray:
        return compute.match_substring_regex(text, pattern, ignore_case=True)

    text = compute.replace_substring(to_text(table, name), "\N{MINUS SIGN}", "-")
    text = compute.replace_substring_regex(text, r"(\d)[ '\x{a0}\x{202f}\x{2019}](\d{3})", r"\1\2")
    text = compute.if_else(match_cells(r"^[+-]?inf(inity)?$"), None, text)
    comma_index, decimal_comma_index = find_first_true(match_cells(",")), None
    if comma_index is not None:
        is_comma_grouped = match_cells(r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")
        decimal_comma_index = find_first_true(compute.and_not(match_cells(","), is_comma_grouped))
    # A decimal comma anywhere in the column contradicts a decimal point that was inferred from the first rows.
    may_have_grouping_dots = table.dot_is_thousands_mark is not False or (
        table.decimal_mark is None and decimal_comma_index is not None
    )
    is_dot_grouped = match_cells(r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$")
    are_all_dots_grouping = find_first_true(compute.and_not(match_cells(r"\.[^,]*$"), is_dot_grouped)) is None
    if may_have_grouping_dots and are_all_dots_grouping and (dot_index := find_first_true(is_dot_grouped)) is not None:
        if not table.dot_is_thousands_mark:
            raise table.make_cell_error(
                name, dot_index, "could hold a decimal point or a thousands mark. Set `decimal_mark`."
            )
        text = compute.replace_substring(text, ".", "")
    if comma_index is not None:
        if table.decimal_mark == "." and decimal_comma_index is not None:
            raise table.make_cell_error(name, decimal_comma_index, "is not a number with the decimal_mark '.'.")
        if table.dot_is_thousands_mark or decimal_comma_index is not None:
            text = compute.if_else(match_cells(","), compute.replace_substring(text, ".", ""), text)
            text = compute.replace_substring(text, ",", ".")
        elif table.decimal_mark or find_first_true(match_cells(r"\.|,.*,")) is not None:
            text = compute.replace_substring(text, ",", "")
        else:
            problem = "could hold a decimal comma or a thousands mark. Set `decimal_mark`."
            raise table.make_cell_error(name, comma_index, problem)
    if (invalid_index := find_first_true(compute.invert(match_cells(_NUMBER_PATTERN)))) is not None:
        raise table.make_cell_error(name, invalid_index, "is not a number.")
    return text


def _split_list_cells(table: RawTable, name: str) -> pa.ChunkedArray:
    """Split each cell into a list of at least one string. An empty cell or list gives one empty string."""
    column = table.columns[name]
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        text = compute.binary_join(column.cast(pa.list_(pa.string())), ",")
    else:
        text = compute.utf8_trim(to_text(table, name), "[] \n")
    # NumPy prints its arrays without commas.
    separator = (
        r"""["' ]*[,;]["'\s]*"""
        if find_first_true(compute.match_substring_regex(text, "[,;:]")) is not None
        else r"\s+"
    )
    return compute.split_pattern_regex(compute.utf8_trim(text.fill_null(""), "\"'"), separator)
