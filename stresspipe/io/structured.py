"""Readers of the table formats other than delimited text: workbooks, Parquet, Feather, JSON, R, SPSS and Stata."""

import bz2
import gzip
import io
import json
import lzma
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyreadstat
lazy import rdata
lazy from pyarrow import feather, parquet
lazy from python_calamine import CalamineError, CalamineWorkbook

from stresspipe.io.columns import RawTable, build_text_column, convert_series_to_arrow, format_cell
from stresspipe.io.files import DataFile, Dialect, Table, check_uncompressed_size
from stresspipe.io.headers import ALL_COLUMNS, has_required_columns, locate_columns, select_table
from stresspipe.io.layout import MAX_PREAMBLE_ROWS, SAMPLE_ROW_COUNT, find_table_start, parse_header
from stresspipe.sensors.base import Columns

_MAX_JSON_DEPTH = 8
type _Record = dict[str, Any]

_OPENER_BY_MAGIC: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DECOMPRESSION_BLOCK_BYTES = 2**24
# R compresses a file once, and a user may compress it again.
_MAX_COMPRESSION_LAYER_COUNT = 2
_MAX_R_LIST_DEPTH = 4

_MAX_PARQUET_ROW_COUNT = 2 * 10**9
_PARQUET_BATCH_SIZE = 2_000_000

# These Google Takeout files have UTC timestamps, but do not declare a time zone.
_FITBIT_UTC_FILE_NAME = r"(heart_rate|steps|distance)-\d{4}-\d\d-\d\d\.json"

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_MAX_CELL_COUNT = 10**8
# An xlsx sheet declares its last cell near the start of its XML.
_SHEET_DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d+)"')
_DIMENSION_SEARCH_BYTES = 4096
_COLUMN_LETTER_COUNT = 26


def read_frame(
    origin: Table, frame: pd.DataFrame, requested: Columns, first_row_number: int | None
) -> Iterator[RawTable]:
    """Select the `requested` columns of `frame`. Yield nothing if it has no columns."""
    if len(frame.columns):
        column_indices = locate_columns(list(map(str, frame.columns)), requested)
        columns = {name: convert_series_to_arrow(frame.iloc[:, index]) for name, index in column_indices.items()}
        yield RawTable(
            origin, columns, first_row_number, unread_quantities=tuple(frame.attrs.get("unread_quantities", ()))
        )


def read_workbook(origin: Table, file: IO[bytes], requested: Columns, dialect: Dialect) -> Iterator[RawTable]:
    """Read the one sheet whose header has the most `requested` columns."""
    content = file.read()
    _check_workbook_size(origin, io.BytesIO(content))
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in workbook.sheet_names
        }
    except CalamineError as error:
        raise ValueError(str(error)) from error
    sheets = {name: rows for name, rows in sheets.items() if rows}
    if not sheets:
        return
    starts = {
        name: find_table_start(rows[:MAX_PREAMBLE_ROWS], requested, dialect.column_names)
        for name, rows in sheets.items()
    }
    headers = {name: start.names or sheets[name][start.index] for name, start in starts.items()}
    name = select_table(headers, requested, "sheets")
    start, rows = starts[name], sheets[name][starts[name].index :]
    header = parse_header([list(map(format_cell, row)) for row in rows[:SAMPLE_ROW_COUNT]], start, requested)
    body = rows[header.row_count :]
    columns = {name: build_text_column([row[index] for row in body]) for name, index in header.column_indices.items()}
    table = RawTable(
        origin, columns, start.index + header.row_count + 1, timezone=header.timezone, has_ambiguous_na=True
    )
    if start.sampling and header.sampled_time_column:
        table, _ = table.add_sampled_times(header.sampled_time_column, start.sampling, 0)
    yield table


def _check_workbook_size(origin: Table, file: IO[bytes]) -> None:
    """Check the uncompressed size of a workbook, and the cell range of each sheet, against their limits.

    A sheet is loaded as a dense rectangle, so a single distant cell can exhaust the memory.
    """
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        check_uncompressed_size(origin, sum(member.file_size for member in archive.infolist()), in_memory=True)
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as sheet:
                last_cell = _SHEET_DIMENSION.search(sheet.read(_DIMENSION_SEARCH_BYTES))
            if last_cell and _parse_column_letters(last_cell[1]) * int(last_cell[2]) > _MAX_CELL_COUNT:
                cell = (last_cell[1] + last_cell[2]).decode()
                raise ValueError(
                    f"a sheet extends to {cell}, over the limit of {_MAX_CELL_COUNT:,} cells. Save it as CSV."
                )


def _parse_column_letters(letters: bytes) -> int:
    """Convert a column's letters to its 1-based number: A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = number * _COLUMN_LETTER_COUNT + letter - ord("A") + 1
    return number


def _read_parquet(origin: Table, file: IO[bytes], requested: Columns) -> Iterator[RawTable]:
    """Read the `requested` columns of a Parquet file, in batches of rows."""
    parquet_file = parquet.ParquetFile(file)
    if parquet_file.metadata.num_rows > _MAX_PARQUET_ROW_COUNT:
        raise ValueError(
            f"it has {parquet_file.metadata.num_rows:,} rows, over the limit of {_MAX_PARQUET_ROW_COUNT:,}."
        )
    header = parquet_file.schema_arrow.names
    stored_names = {name: header[index] for name, index in locate_columns(header, requested).items()}
    # Spark's INT96 timestamps are in UTC, but the type has no time zone field.
    int96_names = {column.path for column in parquet_file.schema if column.physical_type == "INT96"}
    first_row_number = 1
    for batch in parquet_file.iter_batches(_PARQUET_BATCH_SIZE, columns=sorted(set(stored_names.values()))):
        batch.validate(full=True)
        columns = {}
        for name, stored_name in stored_names.items():
            column = pa.chunked_array([batch[stored_name]])
            columns[name] = column.cast(pa.timestamp("ns", "UTC")) if stored_name in int96_names else column
        yield RawTable(origin, columns, first_row_number)
        first_row_number += len(batch)


def _read_feather(origin: Table, file: IO[bytes], requested: Columns) -> Iterator[RawTable]:
    """Read the `requested` columns of a Feather (Arrow IPC) file."""
    table = feather.read_table(pa.BufferReader(file.read()))
    table.validate(full=True)
    yield RawTable(
        origin, {name: table[index] for name, index in locate_columns(table.column_names, requested).items()}, 1
    )


def _read_json(origin: Table, file: IO[bytes], requested: Columns) -> Iterator[RawTable]:
    """Read the table of a JSON document that has the most `requested` columns."""
    timezone = "UTC" if isinstance(origin, DataFile) and re.fullmatch(_FITBIT_UTC_FILE_NAME, origin.name) else None
    tables = read_frame(origin, _extract_json_table(json.load(file), requested), requested, first_row_number=1)
    return (replace(table, timezone=timezone) for table in tables)


def _read_json_lines(origin: Table, file: IO[bytes], requested: Columns) -> Iterator[RawTable]:
    """Read the `requested` columns of a JSON Lines file."""
    records = [json.loads(line) for line in file if line.strip()]
    return read_frame(origin, _extract_json_table(records, requested), requested, first_row_number=1)


def _extract_json_table(document: object, requested: Columns) -> pd.DataFrame:
    """Return the table of `document` that has the most requested columns.

    Lists at the same path within different records form one table, whose rows inherit the scalar fields above them.
    """
    if isinstance(document, list):
        if not all(isinstance(record, dict) for record in document):
            raise ValueError("expected a list of records.")
        top_level_table = _flatten_records(document, _MAX_JSON_DEPTH)
        if top_level_table.empty or requested is ALL_COLUMNS or has_required_columns(list(top_level_table), requested):
            return top_level_table
    records: dict[str, list[_Record]] = defaultdict(list)
    _collect_records(document, "", {}, records, _MAX_JSON_DEPTH)
    if not records:
        raise ValueError("expected a list of records, and found none.")
    tables = {path or "the top-level list": _flatten_records(rows, _MAX_JSON_DEPTH) for path, rows in records.items()}
    if requested is ALL_COLUMNS:
        return max(tables.values(), key=len)
    return tables[select_table({path: list(table) for path, table in tables.items()}, requested, "lists of records")]


def _collect_records(
    node: object, path: str, inherited: _Record, records: dict[str, list[_Record]], depth: int
) -> None:
    """Append the records of every list under `node` to `records`, by their path."""
    if depth < 0:
        return
    if isinstance(node, list):
        for record in (item for item in node if isinstance(item, dict)):
            records[path].append(inherited | record)
            _collect_records(record, path, inherited, records, depth - 1)
    elif isinstance(node, dict):
        lists = {key: value for key, value in node.items() if isinstance(value, list) and value}
        inherited = inherited | {key: value for key, value in node.items() if not isinstance(value, list | dict)}
        for key, value in node.items():
            if key in lists and isinstance(value[0], list):
                names = _find_column_names(key, lists)
                value = [dict(zip(names, row, strict=False)) for row in value if isinstance(row, list)]
            if isinstance(value, list | dict):
                _collect_records(value, f"{path}.{key}".lstrip("."), inherited, records, depth - 1)
        columns = {key: value for key, value in lists.items() if not isinstance(value[0], list | dict)}
        if len(columns) > 1 and len(set(map(len, columns.values()))) == 1:
            rows = zip(*columns.values(), strict=True)
            records[f"{path}.*".lstrip(".")] += [inherited | dict(zip(columns, row, strict=True)) for row in rows]


def _find_column_names(key: str, siblings: dict[str, list[Any]]) -> list[str]:
    """Name the cells of the rows under `key` by the sibling list of as many names or descriptors, or else by index.

    Of several such siblings, the one whose key is most similar to `key` applies.
    """
    column_count = len(siblings[key][0])
    candidates = {
        sibling: _parse_descriptors(items) for sibling, items in siblings.items() if len(items) == column_count
    }
    candidates = {sibling: names for sibling, names in candidates.items() if names}
    if not candidates:
        return list(map(str, range(column_count)))
    return candidates[
        max(candidates, key=lambda sibling: (sibling == "columns", SequenceMatcher(a=key, b=sibling).ratio()))
    ]


def _parse_descriptors(items: list[Any]) -> list[str]:
    """Parse a list of names, or of objects with one name and one index each. Return [] for any other list."""
    if all(isinstance(item, str) for item in items):
        return items
    pairs = [
        sorted(item.values(), key=lambda value: isinstance(value, str)) for item in items if isinstance(item, dict)
    ]
    if len(pairs) < len(items) or any([type(value) for value in pair] != [int, str] for pair in pairs):
        return []
    return [name for _, name in sorted(pairs)]


def _flatten_records(records: list[Any], depth: int) -> pd.DataFrame:
    """Convert records to a table in which a nested value is a column such as `value.bpm`."""
    frame = pd.DataFrame([record if isinstance(record, dict) else {} for record in records], dtype=object)
    nested_names = [name for name, column in frame.items() if depth and any(isinstance(cell, dict) for cell in column)]
    nested_frames = [_flatten_records(frame[name].tolist(), depth - 1).add_prefix(f"{name}.") for name in nested_names]
    return pd.concat([frame, *nested_frames], axis=1)


def _read_r_data(origin: Table, file: IO[bytes], requested: Columns) -> Iterator[RawTable]:
    """Read the data frame of an RDS or RData file that has the most `requested` columns."""
    frames = _parse_r_data_frames(_decompress_r_data(origin, file.read()))
    name = select_table({name: list(frame) for name, frame in frames.items()}, requested, "data frames")
    return read_frame(origin, frames[name], requested, first_row_number=1)


def _decompress_r_data(origin: Table, content: bytes) -> bytes:
    """Decompress within limits on size and nesting, which the rdata library does not enforce."""
    layer_count = 0
    while opener := next((opener for magic, opener in _OPENER_BY_MAGIC.items() if content.startswith(magic)), None):
        layer_count += 1
        if layer_count > _MAX_COMPRESSION_LAYER_COUNT:
            raise ValueError(
                f"it is over the limit of {_MAX_COMPRESSION_LAYER_COUNT} compression layers. Decompress it first."
            )
        buffer = io.BytesIO()
        try:
            with opener(io.BytesIO(content)) as stream:
                while buffer.write(stream.read(_DECOMPRESSION_BLOCK_BYTES)):
                    check_uncompressed_size(origin, buffer.tell(), in_memory=True)
        except lzma.LZMAError as error:
            raise ValueError(str(error)) from error
        content = buffer.getvalue()
    return content


def _parse_r_data_frames(content: bytes) -> dict[str, pd.DataFrame]:
    """Parse every data frame in uncompressed `content`, by its name or its path within a list. No R code is run."""
    constructors = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    constructors |= {"POSIXct": _convert_posixct, "Date": _convert_dates, "hms": _convert_times_of_day}
    try:
        # The library warns of each class that it does not know, such as a tibble's, and uses the base class.
        with warnings.catch_warnings(action="ignore"):
            parsed = rdata.parser.parse_data(content)
            root = rdata.conversion.convert(parsed, constructors)
    except (LookupError, TypeError, AttributeError, AssertionError, OverflowError, MemoryError, RuntimeError) as error:
        raise ValueError(f"it is not a complete RDS or RData file ({error!r}).") from error
    if not (frames := dict(_iterate_data_frames(root, "", _MAX_R_LIST_DEPTH))):
        raise ValueError("it contains no data frame.")
    return frames


def _iterate_data_frames(node: object, path: str, depth: int) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield (path, frame) for each data frame within `depth` levels of nested lists. Paths are joined by `$`."""
    if isinstance(node, pd.DataFrame):
        yield path, node
    elif depth and isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node, 1):
            yield from _iterate_data_frames(child, f"{path}${key}".lstrip("$"), depth - 1)


def _convert_to_floats(values: np.ndarray) -> np.ndarray:
    floats = np.ma.filled(values.astype(float), np.nan)
    return np.where(np.isfinite(floats), floats, np.nan)


def _convert_posixct(seconds: np.ndarray, attributes: Mapping[str, Any]) -> pd.api.extensions.ExtensionArray:
    return pd.to_datetime(np.rint(_convert_to_floats(seconds) * 1000), unit="ms", utc=True).array


def _convert_dates(days: np.ndarray, attributes: Mapping[str, Any]) -> pd.api.extensions.ExtensionArray:
    return pd.to_datetime(np.floor(_convert_to_floats(days)), unit="D").strftime("%Y-%m-%d").array


def _convert_times_of_day(seconds: np.ndarray, attributes: Mapping[str, Any]) -> pd.api.extensions.ExtensionArray:
    return pd.to_datetime(_convert_to_floats(seconds), unit="s").strftime("%H:%M:%S").array


def _read_spss(origin: Table, file: IO[bytes], requested: Columns) -> Iterator[RawTable]:
    """Read an SPSS file's codes, without their value labels. User-defined missing values become null."""
    try:
        frame, _ = pyreadstat.read_sav(io.BytesIO(file.read()))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(str(error)) from error
    return read_frame(origin, frame, requested, first_row_number=1)


def _read_stata(origin: Table, file: IO[bytes], requested: Columns) -> Iterator[RawTable]:
    """Read a Stata file's codes, without their value labels."""
    try:
        frame = pd.read_stata(io.BytesIO(file.read()), convert_categoricals=False)
    except (LookupError, AttributeError, TypeError, OverflowError) as error:
        raise ValueError(f"it is not a complete Stata file ({error!r}).") from error
    return read_frame(origin, frame, requested, first_row_number=1)


READER_BY_SUFFIX: dict[str, Callable[[Table, IO[bytes], Columns], Iterator[RawTable]]] = {
    **dict.fromkeys((".feather", ".arrow", ".ftr"), _read_feather),
    **dict.fromkeys((".rds", ".rdata", ".rda"), _read_r_data),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson"), _read_json_lines),
    **dict.fromkeys((".sav", ".zsav"), _read_spss),
    ".json": _read_json,
    ".dta": _read_stata,
}
