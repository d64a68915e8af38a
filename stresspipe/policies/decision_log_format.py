"""The CSV format of a decision log: a header, then one line per participant and decision point.

The format makes two kinds of damage detectable:

- A partial line, left by an interrupted write. A line starts with a timestamp and ends with a one-character field, so
  it is complete if and only if it has all its fields.
- A rewrite by a spreadsheet, which turns the id 007 into 7. It also drops the trailing zeros of `alert_probability`.
"""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from stresspipe.errors import UserError
from stresspipe.sensors.streams import MINUTE
from stresspipe.utils.outputs import serialize_csv, unescape_formula

_TIMESTAMP_TYPE = pa.timestamp("ms", "UTC")
# The type of each column, and the description of its values in errors.
_COLUMNS = {
    "time": (_TIMESTAMP_TYPE, "an ISO 8601 time with a UTC offset"),
    "participant": (pa.dictionary(pa.int32(), pa.string()), "UTF-8 text"),
    "decision_point": (pa.int64(), "an integer"),
    "decision_time": (_TIMESTAMP_TYPE, "an ISO 8601 time with a UTC offset"),
    "date": (pa.date32(), "a date as YYYY-MM-DD"),
    "y_prob": (pa.float64(), "a number"),
    "threshold": (pa.float64(), "a number"),
    "reason": (pa.dictionary(pa.int32(), pa.string()), "UTF-8 text"),
    "available": (pa.bool_(), "0 or 1"),
    "alert_probability": (pa.string(), "a number"),
    "alert": (pa.bool_(), "0 or 1"),
}
COLUMN_NAMES = tuple(_COLUMNS)
HEADER = ",".join(COLUMN_NAMES).encode()
_MIN_PROBABILITY_DECIMALS = 6
_CHUNK_BYTES = 2**24
_MAX_EXCERPT_LENGTH = 150
_TIMESTAMP_TEMPLATE = b"0000-00-00T00:00:00"


def serialize_decisions(decisions: pd.DataFrame) -> bytes:
    """Serialize the `decisions` of `DecisionLog.append`, with their `decision_point`, as lines without a header."""
    if (has_line_break := decisions["participant"].str.contains("[\r\n]")).any():
        participant = decisions["participant"][has_line_break].iloc[0]
        raise UserError(f"The participant id {participant!r} contains a line break, which alerts.log cannot store.")
    offsets = decisions["utc_offset_ms"]
    table = decisions.astype({"available": int, "alert": int}).assign(
        time=list(map(_format_local_time, decisions["time"], offsets, strict=True)),
        decision_time=list(map(_format_local_time, decisions["decision_time"], offsets, strict=True)),
        date=decisions["day"].to_numpy().astype("datetime64[D]").astype(str),
        alert_probability=[
            np.format_float_positional(probability, min_digits=_MIN_PROBABILITY_DECIMALS)
            for probability in decisions["alert_probability"].astype(float)
        ],
    )
    return serialize_csv(table[list(COLUMN_NAMES)]).partition(b"\n")[2]


class DecisionLogReader:
    """Parses and validates a decision log in chunks, so that memory does not grow with the file.

    Parameters
    ----------
    file : binary file
        The log, open for buffered reading at offset 0.
    path : Path
        Its path, for errors.

    Attributes
    ----------
    row_counts : dict of str to int
        The number of rows read, by participant.
    valid_size : int
        The number of bytes read, without a partial last line.
    """

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self._line_number = 1
        self.row_counts: dict[str, int] = {}
        self.valid_size = 0

    def read_chunks(self, column_names: list[str]) -> Iterator[pa.Table]:
        """Yield one or more tables with `column_names`, in file order. Raise UserError if the log is invalid.

        `column_names` must include `participant`, `decision_point` and `alert_probability`, which is returned as text.
        """
        self._read_header()
        while True:
            content = self._file.read(_CHUNK_BYTES) + self._file.readline()
            is_last_chunk = len(content) < _CHUNK_BYTES or not content.endswith(b"\n")
            if is_last_chunk:
                content = _strip_partial_line(content)
            yield self._parse_chunk(content, column_names)
            self.valid_size += len(content)
            if is_last_chunk:
                return

    def _read_header(self) -> None:
        """Consume the header, or a prefix of it that is the whole file."""
        line = self._file.readline(2 * len(HEADER))
        if line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n") == HEADER:
            self.valid_size, self._line_number = len(line), 2
        elif not HEADER.startswith(line.rstrip(b"\0")) or self._file.read(1):
            if b"decision_point" in line.replace(b"\0", b"").lower():
                raise self._make_error(1, f"the header is {_format_excerpt(line)}. Expected {HEADER.decode()}")
            raise UserError(
                f"{self._path} is not a decision log: its first line is {_format_excerpt(line)}. "
                f"Expected the header {HEADER.decode()}. The file was not modified."
            )

    def _parse_chunk(self, content: bytes, column_names: list[str]) -> pa.Table:
        table = _parse_lines(content, column_names)
        if table is None:
            raise self._make_parse_error(content.splitlines(keepends=True), column_names)
        probabilities = table["alert_probability"]
        is_reformatted = compute.binary_length(probabilities).to_numpy() < len("0.") + _MIN_PROBABILITY_DECIMALS
        if is_reformatted.any():
            row_index = int(is_reformatted.argmax())
            raise self._make_error(
                self._line_number + row_index,
                f"alert_probability is '{probabilities[row_index]}', but was written with at least "
                f"{_MIN_PROBABILITY_DECIMALS} decimals, so participant ids and times may have been reformatted too",
            )
        encoded = table["participant"].combine_chunks()
        participant_ids = [unescape_formula(text) for text in encoded.dictionary.to_pylist()]
        self._count_rows(participant_ids, encoded.indices.to_numpy(), table["decision_point"].to_numpy())
        self._line_number += len(table)
        participants = pa.DictionaryArray.from_arrays(encoded.indices, pa.array(participant_ids, pa.string()))
        return table.set_column(column_names.index("participant"), "participant", participants)

    def _count_rows(self, participant_ids: list[str], codes: np.ndarray, decision_points: np.ndarray) -> None:
        """Update `row_counts`. Raise UserError unless `decision_points` continue each participant's sequence."""
        earlier_counts = np.array([self.row_counts.get(participant, 0) for participant in participant_ids], np.int64)
        expected = earlier_counts[codes] + pd.Series(codes).groupby(codes).cumcount().to_numpy() + 1
        if (is_unexpected := decision_points != expected).any():
            row_index = int(is_unexpected.argmax())
            raise self._make_error(
                self._line_number + row_index,
                f"decision_point is {decision_points[row_index]} for participant "
                f"{participant_ids[codes[row_index]]!r}. Expected {expected[row_index]}, so rows were deleted, "
                "duplicated or reordered",
            )
        row_counts = earlier_counts + np.bincount(codes, minlength=len(participant_ids))
        self.row_counts.update(zip(participant_ids, row_counts.tolist(), strict=True))

    def _make_parse_error(self, lines: list[bytes], column_names: list[str]) -> UserError:
        """Create the error for the first of `lines` that cannot be parsed, which is found by binary search."""
        index = bisect_left(
            range(len(lines)), True, key=lambda end: _parse_lines(b"".join(lines[: end + 1]), column_names) is None
        )
        line = lines[index]
        fields = _split_fields(line.rstrip(b"\r\n"))
        problem = f"{_format_excerpt(line)} is not a row of {len(COLUMN_NAMES)} comma-separated fields"
        invalid_names = [name for name in column_names if _parse_lines(line, [name]) is None]
        if invalid_names and len(fields) == len(COLUMN_NAMES):
            name = invalid_names[0]
            problem = f"{name} is {_format_excerpt(fields[COLUMN_NAMES.index(name)])}. Expected {_COLUMNS[name][1]}"
        return self._make_error(self._line_number + index, problem)

    def _make_error(self, line_number: int, problem: str) -> UserError:
        return UserError(
            f"The decision log {self._path} was changed by another program, such as a spreadsheet. "
            f"Line {line_number}: {problem}. The file was not modified. Restore it from a backup, or rename it to "
            "start a new log, whose budgets and cooldowns ignore the earlier alerts."
        )


def _parse_lines(content: bytes, column_names: list[str]) -> pa.Table | None:
    """Parse `column_names` from the lines in `content`. Return None if a line is invalid or lacks a required value."""
    schema = pa.schema({name: _COLUMNS[name][0] for name in column_names})
    if not content:
        return schema.empty_table()
    options = csv.ConvertOptions(
        column_types=schema, include_columns=column_names, null_values=[""], true_values=["1"], false_values=["0"]
    )
    try:
        table = csv.read_csv(pa.py_buffer(content), csv.ReadOptions(column_names=COLUMN_NAMES), None, options)
    except pa.ArrowInvalid:
        return None
    return None if any(table[name].null_count for name in {*column_names} - {"y_prob", "threshold"}) else table


def _strip_partial_line(content: bytes) -> bytes:
    """Remove an unterminated last line that is a proper prefix of a row, and the NUL bytes that a power loss leaves."""
    content = content.rstrip(b"\0")
    line_start = content.rfind(b"\n") + 1
    line = content[line_start:]
    starts_with_timestamp = _TIMESTAMP_TEMPLATE.startswith(re.sub(rb"\d", b"0", line[: len(_TIMESTAMP_TEMPLATE)]))
    is_complete = any(_split_fields(line)[len(COLUMN_NAMES) - 1 :])
    return content[:line_start] if starts_with_timestamp and not is_complete else content


def _split_fields(line: bytes) -> list[bytes]:
    """Split a CSV `line`, which may end inside a quoted field, without decoding or unquoting it."""
    return re.findall(rb'(?:^|,)((?:"[^"]*"?|[^",])*)', line)


def _format_local_time(timestamp_ms: int, utc_offset_ms: int) -> str:
    time = datetime.fromtimestamp(timestamp_ms / 1000, timezone(timedelta(minutes=round(utc_offset_ms / MINUTE))))
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds")


def _format_excerpt(content: bytes) -> str:
    text = content.decode(errors="replace").rstrip("\r\n")
    return repr(text if len(text) <= _MAX_EXCERPT_LENGTH else f"{text[:_MAX_EXCERPT_LENGTH]}...")
