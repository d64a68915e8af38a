"""Reading delimited text files, such as CSV and TSV, in chunks, so that no file has to fit in memory.

This module infers the encoding, the header and the separator. Arrow parses the rows.
"""

import codecs
import csv as stdlib_csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, Self

import charset_normalizer
import numpy as np
import pyarrow as pa
from pyarrow import csv

from stresspipe.io.columns import RawTable
from stresspipe.io.files import Dialect, Table
from stresspipe.io.headers import (
    ALL_COLUMNS,
    count_matching_columns,
    has_required_columns,
    may_have_required_columns,
    select_named_columns,
)
from stresspipe.io.layout import (
    MAX_PREAMBLE_ROWS,
    SAMPLE_ROW_COUNT,
    Sampling,
    TableStart,
    find_table_start,
    parse_header,
)
from stresspipe.sensors.base import Columns

_CHUNK_BYTES = _MAX_ROW_BYTES = 32 * 2**20
# A spreadsheet may pad a sheet to its 1,048,576 rows.
_MAX_BLANK_LINE_COUNT = 2_000_000
_BLANK_RUN_BYTES = 2**16
_BLANK_RUN = re.compile(rb'[\s,;|"]++')
_DETECTED_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_NUL_SEARCH_BYTES = 64

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 2**20
_BLOCK_BYTES = 4 * 2**20
_CATEGORICAL_TYPE = pa.dictionary(pa.int32(), pa.string())
_LINE = re.compile(rb"[^\r\n]+(?:\r\n|\r|\n|\Z)|\r\n|\r|\n")
_ANY_SEPARATOR = re.compile(f"[{_SEPARATORS}]")


def read_delimited(origin: Table, file: IO[bytes], requested: Columns, dialect: Dialect) -> Iterator[RawTable]:
    """Read the `requested` columns of a delimited text file, one chunk at a time."""
    layout, first_row_number, sample_count = None, 0, 0
    for chunk in _iterate_utf8_chunks(file, dialect.encoding):
        if layout is None:
            if (layout := _CsvLayout.from_head(chunk[:_HEAD_BYTES], requested, dialect)) is None:
                return
            chunk, first_row_number = chunk[layout.body_offset :], layout.first_row_number
        chunk, truncated_row_count = _drop_truncated_row(chunk, layout)
        table = _parse_chunk(chunk, layout, first_row_number)
        columns = {name: table[str(index)] for name, index in layout.column_indices.items()}
        raw_table = RawTable(
            origin,
            columns,
            first_row_number,
            layout.dot_is_thousands_mark,
            layout.timezone,
            truncated_row_count,
            not layout.quotes_only_text,
        )
        if layout.sampling and layout.sampled_time_column:
            raw_table, chunk_sample_count = raw_table.add_sampled_times(
                layout.sampled_time_column, layout.sampling, sample_count
            )
            sample_count += chunk_sample_count
        yield raw_table
        first_row_number += len(table)


def infer_separator(line: str, requested: Columns, is_header: bool = True) -> str:
    """Infer the separator under which a table's first `line` has the most `requested` columns, then the most cells."""
    candidates = [candidate for candidate in _SEPARATORS if candidate in line or candidate == ","]
    cells_by_separator = {candidate: _parse_records([line], candidate)[0][0] for candidate in candidates}
    # R's write.table separates by spaces.
    if " " in line and not _ANY_SEPARATOR.search(line) and (len(requested.required) > 1 or '" "' in line):
        cells = _parse_records([line], " ")[0][0]
        if not is_header or has_required_columns(cells, requested):
            cells_by_separator[" "] = cells
    scores = {
        separator: (count_matching_columns(cells, requested), len(cells))
        for separator, cells in cells_by_separator.items()
    }
    return max(scores, key=scores.__getitem__)


def _iterate_utf8_chunks(file: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    """Yield the content of `file` as UTF-8 chunks. Only the last chunk may end within a row.

    If `encoding` is None, it is detected from the first block that is not ASCII.
    """
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    remainder, blank_line_count = b"", 0
    block = file.read(_CHUNK_BYTES)
    while block:
        next_block = file.read(_CHUNK_BYTES) if len(block) == _CHUNK_BYTES else b""
        if decoder is None and not _is_ascii(block):
            decoder = codecs.getincrementaldecoder(_detect_encoding(block, is_last_block=not next_block))()
        chunk = remainder + (decoder.decode(block).encode() if decoder else block)
        _check_first_row_length(chunk)
        end = _find_last_row_end(chunk) if next_block else len(chunk)
        blank_line_count += _count_lines_in_blank_runs(chunk, end)
        if blank_line_count > _MAX_BLANK_LINE_COUNT:
            raise ValueError(f"it is over the limit of {_MAX_BLANK_LINE_COUNT:,} blank lines.")
        if end:
            yield chunk[:end]
        remainder, block = chunk[end:], next_block


def _is_ascii(block: bytes) -> bool:
    """Return whether `block` is ASCII. English text in UTF-16 has no high byte either, but a NUL beside each letter."""
    return block.isascii() and b"\0" not in block[:_NUL_SEARCH_BYTES].rstrip(b"\0")


def _detect_encoding(block: bytes, is_last_block: bool) -> str:
    # The sample ends at a line break, on an even offset, so that no character is split in any encoding.
    sample = block if is_last_block else block[: (block.rfind(b"\n") + 1) // 2 * 2]
    candidates = charset_normalizer.from_bytes(
        sample, cp_isolation=_DETECTED_ENCODINGS, preemptive_behaviour=False, threshold=0.6
    )
    # Text in another encoding is almost never valid UTF-8, however rare its characters are.
    best = next((match for match in candidates if match.encoding == "utf_8"), candidates.best())
    if best is None:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252. If it is text, set `encoding`.")
    return str(best.encoding)


def _check_first_row_length(chunk: bytes) -> None:
    """Raise ValueError if the first row is over the limit. Any later row lies within one block."""
    if len(chunk) > _MAX_ROW_BYTES and all(chunk.find(end, 0, _MAX_ROW_BYTES + 1) < 0 for end in (b"\n", b"\r")):
        raise ValueError(f"it has a row over the limit of {_MAX_ROW_BYTES // 2**20} MB.")


def _count_lines_in_blank_runs(chunk: bytes, end: int) -> int:
    """Count the lines in long blank runs before byte `end`. Parsed as rows, they would far outgrow their bytes."""
    runs = (
        _BLANK_RUN.fullmatch(chunk, offset, offset + _BLANK_RUN_BYTES) for offset in range(0, end, _BLANK_RUN_BYTES)
    )
    return sum(run[0].count(b"\n") or run[0].count(b"\r") for run in runs if run)


def _find_last_row_end(chunk: bytes) -> int:
    """Find the byte offset after the last complete row. A line break within quotes does not end a row."""
    last_line_end = line_feed if (line_feed := chunk.rfind(b"\n")) >= 0 else chunk.rfind(b"\r")
    if last_line_end < 0 or b'"' not in chunk:
        return last_line_end + 1
    end, quote_count = last_line_end, chunk.count(b'"', 0, last_line_end)
    while quote_count % 2 and (previous_line_end := chunk.rfind(b"\n", 0, chunk.rfind(b'"', 0, end))) > len(chunk) // 2:
        quote_count -= chunk.count(b'"', previous_line_end, end)
        end = previous_line_end
    return (last_line_end if quote_count % 2 else end) + 1


@dataclass(frozen=True)
class _CsvLayout:
    """The structure of a delimited file, as inferred from its first bytes.

    `column_indices` locates the requested columns. The data begin at byte `body_offset`, in row `first_row_number`.
    With `quotes_only_text`, the file quotes every string and no number, as R does, so an unquoted NA is missing.
    """

    separator: str
    column_count: int
    column_indices: dict[str, int]
    categorical_indices: set[int]
    body_offset: int
    first_row_number: int
    has_backslash_escapes: bool
    quotes_only_text: bool
    dot_is_thousands_mark: bool | None
    timezone: str | None
    sampling: Sampling | None
    sampled_time_column: str | None

    @classmethod
    def from_head(cls, head: bytes, requested: Columns, dialect: Dialect) -> Self | None:
        """Infer the layout from a file's first bytes. Return None if they are blank."""
        if not head.strip(b" \r\n\0\xef\xbb\xbf" + _SEPARATORS.encode()):
            return None
        start, separator, offset = _locate_table(head, requested, dialect.column_names)
        lines = _read_leading_lines(head, offset)
        if len(head) == _HEAD_BYTES == offset + len(lines[0]):
            raise ValueError(f"its header is over the limit of {_HEAD_BYTES // 2**20} MB.")
        texts = list(map(_decode_line, lines))
        records, line_counts = _parse_records(texts, separator)
        header = parse_header(records, start, requested)
        body_index = line_counts[header.row_count]
        sample = "\n".join(texts[body_index:])
        first_line = next(filter(None, texts[body_index:]), "")
        dot_is_thousands_mark = dialect.dot_is_thousands_mark
        if dot_is_thousands_mark is None:
            dot_is_thousands_mark = _infer_dot_is_thousands_mark(sample, separator)
        # MySQL, and so AWARE, escapes a quote within a cell with a backslash.
        escaped_quote = re.search(rf'(?:^|[{separator}])"[^"\n]*\\"[^{separator}\n]', sample, re.MULTILINE)
        return cls(
            separator=separator,
            column_count=header.column_count,
            column_indices=header.column_indices,
            categorical_indices={
                header.column_indices[name] for name in requested.texts if name in header.column_indices
            },
            body_offset=offset + sum(map(len, lines[:body_index])),
            first_row_number=start.index + header.row_count + 1,
            has_backslash_escapes=bool(escaped_quote),
            quotes_only_text=_has_only_text_quoted(texts[0], first_line, separator),
            dot_is_thousands_mark=dot_is_thousands_mark,
            timezone=header.timezone,
            sampling=start.sampling,
            sampled_time_column=header.sampled_time_column,
        )


def _locate_table(head: bytes, requested: Columns, column_names: tuple[str, ...]) -> tuple[TableStart, str, int]:
    """Find where the table starts, its separator, and the byte offset of that start."""
    # Most files have their header on the first line, and nearly all others among the first few.
    line_counts = [SAMPLE_ROW_COUNT, MAX_PREAMBLE_ROWS]
    if len(select_named_columns(requested).names) > 1 and not column_names:
        line_counts.insert(0, 1)
    for line_count in line_counts:
        lines = [line[0] for line in islice(_LINE.finditer(head), line_count)]
        if line_count == MAX_PREAMBLE_ROWS and not (
            column_names or may_have_required_columns(_decode_line(b"".join(lines)), requested)
        ):
            break
        texts = list(map(_decode_line, lines))
        rows = list(map(_ANY_SEPARATOR.split, texts))
        if requested is not ALL_COLUMNS and any(has_required_columns(row, requested) for row in rows):
            break
    start = find_table_start(rows, requested, column_names)
    separator = infer_separator(texts[start.index], requested, is_header=not start.names)
    return start, separator, sum(map(len, lines[: start.index]))


def _read_leading_lines(head: bytes, offset: int) -> list[bytes]:
    """Read the lines of the first records from byte `offset` on. A row of question texts may span hundreds."""
    lines, record_count, quote_count = [], 0, 0
    for line in islice(_LINE.finditer(head, offset), MAX_PREAMBLE_ROWS):
        lines.append(line[0])
        quote_count += line[0].count(b'"')
        if (record_count := record_count + 1 - quote_count % 2) == SAMPLE_ROW_COUNT:
            break
    return lines


def _decode_line(line: bytes) -> str:
    return line.decode(errors="ignore").strip("\r\n\0\ufeff")


def _parse_records(lines: Iterable[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Parse at least one record, and count the lines before each. A quoted cell may span lines."""
    reader = stdlib_csv.reader((f"{line}\n" for line in lines), delimiter=separator)
    records, line_counts = [], [0]
    with suppress(stdlib_csv.Error):
        for record in reader:
            records.append(record)
            line_counts.append(reader.line_num)
    return (records, line_counts) if records else ([[]], [0, 1])


def _has_only_text_quoted(header: str, row: str, separator: str) -> bool:
    """Return whether the header is quoted and `row` has both quoted and unquoted cells."""
    return header.startswith('"') and '"' in row and bool(re.sub(r'"[^"]*"', "", row).strip(separator))


def _drop_truncated_row(chunk: bytes, layout: _CsvLayout) -> tuple[bytes, int]:
    """Drop the last row if it is truncated. Also return the number of rows dropped, 0 or 1.

    A logger that crashes leaves a partial row, or NUL bytes in place of its last rows.
    """
    if not chunk or chunk.endswith((b"\n", b"\r")):
        return chunk, 0
    last_row_offset = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
    last_row = chunk[last_row_offset:]
    is_incomplete = last_row.count(layout.separator.encode()) < max(layout.column_indices.values(), default=0)
    is_truncated = chunk.endswith(b"\0") or (is_incomplete and b'"' not in last_row and last_row.strip())
    return (chunk[:last_row_offset], 1) if is_truncated else (chunk, 0)


def _parse_chunk(chunk: bytes, layout: _CsvLayout, first_row_number: int) -> pa.Table:
    _check_quotes_closed(chunk, layout)
    try:
        return _read_csv_columns(
            chunk, layout, layout.column_count, dict.fromkeys(layout.categorical_indices, _CATEGORICAL_TYPE)
        )
    except pa.ArrowInvalid:
        return _parse_ragged_chunk(chunk, layout, first_row_number)


def _parse_ragged_chunk(chunk: bytes, layout: _CsvLayout, first_row_number: int) -> pa.Table:
    """Parse a chunk whose rows differ in their number of cells.

    Arrow requires a fixed column count, so each other count is parsed separately, and the row order is then restored.
    """
    rows_by_column_count: dict[int, dict[int, str]] = defaultdict(dict)

    def defer_row(row: csv.InvalidRow) -> str:
        rows_by_column_count[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def read_as_text(content: bytes, column_count: int, invalid_row_handler: object = None) -> pa.Table:
        extra_types = dict.fromkeys(range(layout.column_count, column_count), pa.string())
        column_types = dict.fromkeys(layout.column_indices.values(), pa.string()) | extra_types
        return _read_csv_columns(content, layout, column_count, column_types, invalid_row_handler)

    tables = [read_as_text(chunk, layout.column_count, defer_row)]
    deferred_indices: list[int] = []
    for column_count, rows in rows_by_column_count.items():
        table = read_as_text("".join(f"{text}\n" for text in rows.values()).encode(), column_count)
        for column_index in range(layout.column_count, column_count):
            if overlong_indices := [
                row_index
                for row_index, cell in zip(rows, table[str(column_index)].to_pylist(), strict=True)
                if (cell or "").strip()
            ]:
                row_number = first_row_number + overlong_indices[0]
                raise ValueError(
                    f"row {row_number} has {column_count} cells, but the header has {layout.column_count}."
                )
        tables.append(table.select(tables[0].column_names))
        deferred_indices += rows
    row_count = sum(map(len, tables))
    source_indices = np.append(np.setdiff1d(np.arange(row_count), deferred_indices), deferred_indices)
    return pa.concat_tables(tables).take(np.argsort(source_indices))


def _read_csv_columns(
    content: bytes,
    layout: _CsvLayout,
    column_count: int,
    column_types: dict[int, pa.DataType],
    invalid_row_handler: object = None,
) -> pa.Table:
    """Parse the requested columns and any others in `column_types`. Each is named by its column index."""
    names = list(map(str, sorted({*layout.column_indices.values(), *column_types})))
    if not content:
        return pa.table({name: pa.array([], pa.string()) for name in names})
    # Arrow passes row numbers to the handler only when it is single-threaded.
    use_threads = invalid_row_handler is None and len(content) > _BLOCK_BYTES
    block_size = _BLOCK_BYTES if use_threads else max(_BLOCK_BYTES, len(content) + 1)
    return csv.read_csv(
        pa.BufferReader(content),
        csv.ReadOptions(
            column_names=list(map(str, range(column_count))), use_threads=use_threads, block_size=block_size
        ),
        csv.ParseOptions(
            delimiter=layout.separator,
            escape_char="\\" if layout.has_backslash_escapes else False,
            ignore_empty_lines=False,
            newlines_in_values=b'"' in content,
            invalid_row_handler=invalid_row_handler,
        ),
        csv.ConvertOptions(
            include_columns=names,
            include_missing_columns=True,
            column_types={str(index): data_type for index, data_type in column_types.items()},
            null_values=["", "NA"],
            strings_can_be_null=layout.quotes_only_text,
            quoted_strings_can_be_null=not layout.quotes_only_text,
            decimal_point="." if layout.dot_is_thousands_mark is False else ",",
            timestamp_parsers=["%Q"],  # Matches nothing: timestamps are parsed later.
        ),
    )


def _check_quotes_closed(chunk: bytes, layout: _CsvLayout) -> None:
    """Raise ValueError for an unterminated quoted cell, which Arrow would extend to the end of the file."""
    if layout.has_backslash_escapes or b'"' not in chunk or chunk.count(b'"') % 2 == 0:
        return
    if re.search(rb'(?:^|[\r\n%s])"(?:[^"]++|"")*+\Z' % layout.separator.encode(), chunk):
        raise ValueError(f"a cell's opening quote is never closed, or not within {_MAX_ROW_BYTES // 2**20} MB.")


def _infer_dot_is_thousands_mark(sample: str, separator: str) -> bool | None:
    """Infer whether a dot separates thousands, from the cells of `sample` that can only be decimal fractions.

    Without such cells, return None for a semicolon `separator`, which suggests decimal commas but does not prove them.
    """
    cells = [cell.strip(' "\r') for cell in re.split(f"[{separator}\n]", sample)] if separator != "," else []
    for mark in ",.":
        if any(re.fullmatch(rf"-?(0\{mark}\d+|\d+\{mark}(\d\d?|\d{{4,}})|\d{{4,}}\{mark}\d+)", cell) for cell in cells):
            return mark == ","
    return None if separator == ";" else False
