"""Reading the requested columns of a table in any supported file format, or of a DataFrame.

A table in wide format, with a column for each day or participant, is reshaped to long format.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from stresspipe.errors import UserError
from stresspipe.io.columns import RawTable, find_first_true, to_text
from stresspipe.io.delimited import read_delimited
from stresspipe.io.files import DataFile, Dialect, NamedFrame, Reader, StreamingReader, Table, wrap_read_errors
from stresspipe.io.headers import ALL_COLUMNS, MissingColumnError, list_aliases, normalize_aliases, normalize_header
from stresspipe.io.structured import READER_BY_SUFFIX, WORKBOOK_SUFFIXES, read_frame, read_workbook
from stresspipe.sensors.base import Columns, normalize_text

_COLUMN_PLACEHOLDER_NAME = "column"
_PLACEHOLDER = r"\{(\w+)\}"
# One file of a device may serve several sensors, which one thread reads consecutively.
_reader_cache = threading.local()


def read_table(origin: Table, requested: Columns, dialect: Dialect) -> Iterator[RawTable]:
    """Read the `requested` columns of a table, in chunks of rows if it is large.

    Parameters
    ----------
    origin : Table
        The file or DataFrame.
    requested : Columns
        The columns to read. An absent optional column is filled with nulls.
    dialect : Dialect
        The source's parsing options.

    Yields
    ------
    RawTable
        Consecutive rows. An empty file yields nothing.

    Raises
    ------
    UserError
        If the file is corrupt, or as `MissingColumnError` if it lacks a required column.
    """
    read_chunks = _read_wide_chunks if dialect.wide else _read_chunks
    try:
        with wrap_read_errors(origin):
            for chunk in read_chunks(origin, requested, dialect):
                yield _complete_chunk(chunk, requested, dialect)
    except MissingColumnError as error:
        raise MissingColumnError(f"{origin} {error}") from None


def read_header(origin: Table, dialect: Dialect) -> list[str]:
    """Read a table's column names. Return [] if it is empty."""
    first_chunk = next(read_table(origin, ALL_COLUMNS, dialect), None)
    return list(first_chunk.columns) if first_chunk else []


def check_wide_template(template: str, key: str) -> None:
    """Raise UserError unless `template`, the config value of `key`, has distinct placeholders besides `{column}`."""
    names = re.findall(_PLACEHOLDER, template)
    if (
        not set(names) - {_COLUMN_PLACEHOLDER_NAME}
        or len(set(names)) < len(names)
        or not all(map(str.isidentifier, names))
    ):
        raise UserError(
            f"{key} is '{template}'. Expected a header template with distinct placeholders, "
            "such as 'D{day}_{column}'."
        )


def merge_aliases(
    table: RawTable, names: Iterable[str], exclusive_names: Collection[str], missing_codes: list[str]
) -> RawTable:
    """Fill each `a|b` column in `names` from its first alias that is neither null nor in `missing_codes`.

    For a name in `exclusive_names`, two different values in one row are an error.
    """
    for name in names:
        columns = {
            alias: _nullify_missing_codes(to_text(table, alias), missing_codes) for alias in list_aliases([name])
        }
        columns = {alias: column for alias, column in columns.items() if column.null_count < len(column)}
        if not columns:
            continue
        merged = compute.coalesce(*columns.values())
        for alias, column in columns.items() if name in exclusive_names else ():
            if (index := find_first_true(compute.not_equal(column, merged))) is not None:
                problem = (
                    f"differs from another column of '{name}' in the same row. Name one column. "
                    "If a row holds several responses, give each a row of its own with data.wide."
                )
                raise table.make_cell_error(alias, index, problem)
        # An unchanged column keeps its original type.
        table = table if merged.equals(to_text(table, name)) else table.replace_column(name, merged)
    return table


def _read_chunks(origin: Table, requested: Columns, dialect: Dialect) -> Iterator[RawTable]:
    """Dispatch to the source's own reader if it has one, and otherwise by file suffix."""
    if dialect.column_names and (isinstance(origin, NamedFrame) or dialect.reader or origin.suffix in READER_BY_SUFFIX):
        raise UserError(f"{origin} has its own column names, so `column_names` has no effect. Use `headers`.")
    if isinstance(origin, NamedFrame):
        yield from read_frame(origin, origin.frame, requested, first_row_number=0)
    elif origin.is_empty:
        return
    elif dialect.reader:
        yield from read_frame(origin, _read_with_reader(dialect.reader, origin), requested, first_row_number=1)
    elif origin.suffix in WORKBOOK_SUFFIXES:
        with origin.open(in_memory=True) as file:
            yield from read_workbook(origin, file, requested, dialect)
    elif origin.suffix in READER_BY_SUFFIX:
        with origin.open(in_memory=origin.suffix not in (".parquet", ".pq")) as file:
            yield from READER_BY_SUFFIX[origin.suffix](origin, file, requested)
    else:
        with origin.open() as file:
            yield from read_delimited(origin, file, requested, dialect)


def _read_with_reader(reader: Reader, origin: DataFile) -> pd.DataFrame:
    """Read a file with `reader`, reusing this thread's previous result if the file and reader are unchanged."""
    key = (origin.identity, type(reader), repr(vars(reader)))
    if vars(_reader_cache).get("key") != key:
        vars(_reader_cache).clear()
        with origin.open(in_memory=not isinstance(reader, StreamingReader)) as file:
            _reader_cache.frame = reader.read(origin.name, file)
        _reader_cache.key = key
    return _reader_cache.frame


def _complete_chunk(chunk: RawTable, requested: Columns, dialect: Dialect) -> RawTable:
    """Add a null column for each absent optional column, and apply the source's `decimal_mark`."""
    row_count = len(next(iter(chunk.columns.values()), []))
    null_column = pa.chunked_array([pa.nulls(row_count, pa.string())])
    chunk = replace(chunk, columns=dict.fromkeys(requested.optional, null_column) | chunk.columns)
    if not dialect.decimal_mark:
        return chunk
    return replace(chunk, decimal_mark=dialect.decimal_mark, dot_is_thousands_mark=dialect.dot_is_thousands_mark)


def _read_wide_chunks(origin: Table, requested: Columns, dialect: Dialect) -> Iterator[RawTable]:
    """Read a wide-format table, and reshape each chunk to long format."""
    for chunk in _read_chunks(origin, ALL_COLUMNS, dialect):
        frame = pd.DataFrame({name: column.to_pandas().astype(object) for name, column in chunk.columns.items()})
        long_frame = _reshape_to_long(frame, str(dialect.wide), requested)
        for long_table in read_frame(origin, long_frame, requested, first_row_number=None):
            yield replace(chunk, columns=long_table.columns, first_row_number=None)


def _reshape_to_long(frame: pd.DataFrame, template: str, requested: Columns) -> pd.DataFrame:
    """Reshape `frame` to long format, melting the columns whose headers match `template`.

    Each placeholder becomes a column, except `{column}`, which names the column that receives the values. Without
    `{column}`, the values go to the one required column that is otherwise missing.
    """
    pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+?)", re.escape(template))
    requested_names = {alias for name in requested.names for alias in normalize_aliases(name)}
    groups: dict[tuple[tuple[str, str], ...], dict[str | None, str]] = defaultdict(dict)
    for header in frame.columns:
        if normalize_header(header) not in requested_names and (
            match := re.fullmatch(pattern, header.strip(), re.IGNORECASE)
        ):
            placeholder_values = match.groupdict()
            value_name = placeholder_values.pop(_COLUMN_PLACEHOLDER_NAME, None)
            groups[tuple(placeholder_values.items())][value_name] = header
    if not groups:
        raise ValueError(f"none of its headers matches `wide`, which is '{template}'.")
    id_columns = frame.drop(columns=[header for group in groups.values() for header in group.values()])
    available_names = {normalize_header(name) for name in (*id_columns.columns, *re.findall(_PLACEHOLDER, template))}
    missing_names = [name for name in requested.required if not available_names & normalize_aliases(name)]
    if f"{{{_COLUMN_PLACEHOLDER_NAME}}}" not in template and len(missing_names) != 1:
        raise ValueError(
            f"`wide` is '{template}', without {{column}}, so its values must supply exactly one missing column. "
            f"Missing columns: {', '.join(missing_names) or 'none'}."
        )
    return pd.concat(
        [
            id_columns.assign(
                **dict(placeholder_values),
                **{name or missing_names[0]: frame[header] for name, header in group.items()},
            )
            for placeholder_values, group in groups.items()
        ],
        ignore_index=True,
    )


def _nullify_missing_codes(text: pa.ChunkedArray, missing_codes: list[str]) -> pa.ChunkedArray:
    normalized_codes = set(map(normalize_text, missing_codes))
    missing = (
        [value for value in text.unique().to_pylist() if normalize_text(value) in normalized_codes]
        if missing_codes
        else []
    )
    return compute.if_else(compute.is_in(text, pa.array(missing, text.type)), None, text)
