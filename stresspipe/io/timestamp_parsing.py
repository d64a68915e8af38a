"""Parsing the cells of a time column, Unix timestamps or text, to milliseconds.

Text is split into its local time and its time zone designator, so that `timestamps` applies the time zone once.
"""

import re
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from stresspipe.errors import UserError
from stresspipe.io.columns import RawTable, find_first_true, is_numeric, to_numbers, to_text
from stresspipe.io.timezones import (
    MAX_TIMESTAMP_MS,
    MIN_TIMESTAMP_MS,
    MISSING_TIMESTAMP,
    QUARTER_HOUR,
    TimestampOptions,
)
from stresspipe.sensors.streams import MINUTE, SECOND

MILLISECONDS_BY_EPOCH_UNIT = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
_FORMAT_SAMPLE_SIZE = 200
_DATE_DIGITS = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_HOUR_DIGITS = r"([01]\d|2[0-3])"
# A spreadsheet displays a large number with six significant digits, as 1.71041E+12, and exports it so.
_SPREADSHEET_RESOLUTION_MS = 10_000 * SECOND
_MAX_ROUNDED_FRACTION = 0.25
_MIN_ROUNDED_INTEGER_COUNT = 5
_MAX_CASTABLE_MS = 2.0**62

_FRACTION = r"(?:[.,]\d+)?"
_MERIDIEM = r"(?: ?[AaPp]\.?[Mm]\b\.?)?"
_TIME_OF_DAY = (
    rf"(?:\d\d?:\d\d(?::\d\d{_FRACTION})?{_MERIDIEM}"
    rf"|\dT\d\d(?:\d\d){{1,2}}{_FRACTION}|\b\d\d? ?[AaPp][Mm]\b)"
)
_TRAILING_YEAR = r"(?P<year>(?: (?:19|20)\d\d)?)$"
_TIMEZONE_AFTER_TIME = rf"^(?P<local_time>.*?{_TIME_OF_DAY})(?P<timezone>.*?){_TRAILING_YEAR}"
_FINAL_OFFSET = rf"^(?P<local_time>.*?)(?P<timezone> ?Z| ?[+-]\d\d:?\d\d){_TRAILING_YEAR}"
_NUMERIC_DATE = r"^(?P<first>\d\d?)[./-] ?(?P<second>\d\d?)[./-] ?(?P<year>\d{4}|\d\d)\b,?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_SEPARATOR = r"[ ,./-]*"
# pandas' mixed-format parser would fill a missing part from today's date, and guess at any other order or word.
_COMPLETE_DATE = (
    rf"(?i)^(?:\d{{4}}[./-] ?\d\d?[./-] ?\d\d?\.?|\d{{8}}|\d{{4}}{_SEPARATOR}{_MONTH}{_SEPARATOR}{_DAY}"
    rf"|(?:{_DAY}{_SEPARATOR}{_MONTH}|{_MONTH}{_SEPARATOR}{_DAY}[ ,./-]){_SEPARATOR}(?:\d{{4}}|\d\d))"
    rf"(?:[T ,]+(?:\d\d?(?::\d\d){{1,2}}{_FRACTION}{_MERIDIEM}|\d\d? ?[ap]m|\d\d(?:\d\d){{0,2}}{_FRACTION}))?$"
)
_DATE_END = r"\d{4}|\d[./-](?:\d\d?|[A-Za-z]{3})[./-]\d\d?"
_PLAIN_DATE = rf"(?i)^(?:[\d ,./-]|\b{_MONTH}\b|\d{_MONTH}\d)+$"
_PLAIN_TIME_OF_DAY = (
    r"(?i)^(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?: (?P<meridiem>[AP])M)?$"
)
_TIME_FORMAT_SUFFIXES = (":%M", ":%S", "%f", "%p")
# Substitutions that rewrite other formats of a local time as one that the patterns above match.
_NORMALIZATIONS = (
    (r"[\x{a0}\x{202f}\s]+", " "),
    (rf"(?i)^{_WEEKDAY}\.?,? ", ""),
    (r"(?i) at ", " "),
    (r"^(\d{8})_?(\d{4}|\d{6})$", r"\1T\2"),
    (rf"({_DATE_END})(,? |T|_)(\d\d?)[.h_](\d\d)[._](\d\d)\b", r"\1 \3:\4:\5"),
    (rf"({_DATE_END})(,? |T|_)(\d\d?)[.h_](\d\d)\b", r"\1 \3:\4"),
    (rf"^(\d\d?:\d\d(?::\d\d)?{_MERIDIEM}),? (.*\d\d)$", r"\2 \1"),
)


def is_epoch_column(table: RawTable, name: str, options: TimestampOptions) -> bool:
    """Return whether the column `name` holds Unix timestamps, as opposed to text or compact dates such as 20240314."""
    if options.format:
        return options.format in MILLISECONDS_BY_EPOCH_UNIT
    column = table.columns[name]
    head = (column.drop_null() if column.null_count else column)[:_FORMAT_SAMPLE_SIZE]
    # The first cell is usually decisive, which saves the regex searches below in a study of many small files.
    example = str(head[0]) if len(head) else ""
    if re.search(r"\d:\d\d", example) or (is_numeric(column) and not re.match(_DATE_DIGITS, example)):
        return is_numeric(column)
    sample = to_text(replace(table, columns={name: head}), name).drop_null()

    def compute_match_fraction(pattern: str) -> float:
        return float(compute.match_substring_regex(sample, pattern).to_numpy().mean()) if len(sample) else 0

    if compute_match_fraction(rf"^{_DATE_DIGITS}({_HOUR_DIGITS}([0-5]\d){{1,2}})?$") == 1:
        return False
    if compute_match_fraction(rf"^{_DATE_DIGITS}{_HOUR_DIGITS}$") == 1:
        problem = f"could be a date and an hour, or Unix seconds. Set {options.format_key} to '%Y%m%d%H' or to s."
        raise table.make_cell_error(name, compute.index(column.is_valid(), True).as_py(), problem)
    numeric_fraction = compute_match_fraction(r"^[\d ,.]{11,}$|^[\d.,]+[eE][+-]?\d+$|^\d+$")
    return (
        is_numeric(column) or numeric_fraction - compute_match_fraction(r"^[\d ,.]*\d\. ?\d\d?\. ?\d[\d ,.]*$") >= 0.5
    )


def parse_epoch_column(table: RawTable, name: str, options: TimestampOptions) -> np.ndarray:
    """Convert the column `name` to Unix milliseconds, with `MISSING_TIMESTAMP` for a missing value or 0.

    The unit is `options.format`, or else is inferred from the magnitude of the values.
    """
    column = table.columns[name]
    is_integer = pa.types.is_integer(column.type)
    numbers = column.to_numpy() if is_integer and not column.null_count else to_numbers(table, name)
    unit_ms = MILLISECONDS_BY_EPOCH_UNIT[options.format or _infer_epoch_unit(numbers)]
    if unit_ms == 1 and numbers.dtype == np.int64 and numbers.all():
        timestamps = numbers
    else:
        scaled = np.clip(np.rint(numbers * unit_ms), -_MAX_CASTABLE_MS, _MAX_CASTABLE_MS)
        # Loggers write 0 for a missing timestamp.
        timestamps = np.where(np.isnan(scaled) | (numbers == 0), MISSING_TIMESTAMP, scaled).astype(np.int64)
    _check_epoch_precision(table, name, timestamps, is_integer)
    return timestamps


def parse_strict_iso(text: pa.ChunkedArray, with_offsets: bool) -> np.ndarray | None:
    """Parse ISO 8601 text to milliseconds. This is the fast path for by far the most common format.

    Return None unless every value is valid, and all have a UTC offset or all lack one, as `with_offsets` specifies.
    """
    timezone = "UTC" if with_offsets else None
    try:
        # A failing cast is slow, so a few rows are tried first.
        _, timestamps = (rows.cast(pa.timestamp("ns", timezone)) for rows in (text[:100], text))
    except pa.ArrowInvalid:
        return None
    return np.asarray(
        timestamps.cast(pa.timestamp("ms", timezone), safe=False).cast(pa.int64()).fill_null(MISSING_TIMESTAMP)
    )


def parse_date_and_time(
    table: RawTable, name: str, text: pa.ChunkedArray, options: TimestampOptions
) -> np.ndarray | None:
    """Parse "date time" text to local milliseconds. Return None unless every value has that simple form.

    Each distinct date and time of day is parsed once, because a long column has few of them.
    """
    example = next(iter(text.drop_null()[:1].to_pylist()), "")
    has_meridiem = example.upper().endswith((" AM", " PM"))
    parts = compute.split_pattern(text, " ", max_splits=1 + has_meridiem, reverse=True)
    if compute.min(compute.list_value_length(parts)).as_py() != 2 + has_meridiem:
        return None
    dates = compute.list_element(parts, 0).combine_chunks().dictionary_encode()
    time_texts = (
        compute.binary_join(compute.list_slice(parts, 1), " ") if has_meridiem else compute.list_element(parts, 1)
    )
    time_texts = time_texts.combine_chunks().dictionary_encode()
    if not compute.all(compute.match_substring_regex(dates.dictionary, _PLAIN_DATE)).as_py():
        return None
    # Errors are left to the row-wise parser, which can report the row number.
    with suppress(UserError):
        midnights = parse_local_times(
            table, name, pa.chunked_array([compute.utf8_rtrim(dates.dictionary, ",")]), options
        )
        if (
            MISSING_TIMESTAMP not in midnights
            and (times_of_day := _parse_times_of_day(time_texts.dictionary)) is not None
        ):
            local_times = compute.add(
                pa.array(midnights).take(dates.indices), pa.array(times_of_day).take(time_texts.indices)
            )
            return np.asarray(local_times.fill_null(MISSING_TIMESTAMP))
    return None


def split_timezone_suffixes(
    text: pa.ChunkedArray, options: TimestampOptions
) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Split each timestamp into the text of its local time and the remainder, which is a time zone or empty."""
    if (
        options.format
        and not re.search(r"%[zZ]|(Z|UTC|GMT)$", options.format)
        and not options.format.endswith(_TIME_FORMAT_SUFFIXES)
    ):
        return text, pa.chunked_array([pa.repeat("", len(text))])
    if not options.format:
        # ISO 8601 with offsets needs no search, which takes ten times as long.
        local_text, timezone_text = compute.utf8_slice_codeunits(text, 0, -6), compute.utf8_slice_codeunits(text, -6)
        has_offsets = compute.all(compute.match_substring_regex(timezone_text.unique(), r"^[+-]\d\d:\d\d$")).as_py()
        if has_offsets and parse_strict_iso(local_text, with_offsets=False) is not None:
            return local_text, timezone_text.fill_null("")
        for pattern, replacement in _NORMALIZATIONS:
            text = compute.replace_substring_regex(text, pattern, replacement)
    parts = compute.extract_regex(text, _FINAL_OFFSET if "%z" in (options.format or "") else _TIMEZONE_AFTER_TIME)
    local_text, timezone_text, year = (compute.struct_field(parts, name) for name in ("local_time", "timezone", "year"))
    local_text_with_year = compute.binary_join_element_wise(local_text, year, pa.scalar("", local_text.type))
    return compute.coalesce(local_text_with_year, text), timezone_text.fill_null("")


def parse_local_times(table: RawTable, name: str, text: pa.ChunkedArray, options: TimestampOptions) -> np.ndarray:
    """Parse text without a time zone to local milliseconds, with `MISSING_TIMESTAMP` where parsing fails."""
    if options.format:
        return _parse_with_format(text, _strip_timezone_directives(options.format, options.format_key), options)
    # Java and Unix put the year last.
    text = compute.replace_substring_regex(text, rf"^(.*?) ({_TIME_OF_DAY}) (\d{{4}})$", r"\1 \3 \2")
    text = _reorder_numeric_dates(table, name, text, options)
    is_incomplete = compute.invert(compute.match_substring_regex(text, _COMPLETE_DATE))
    if (invalid_index := find_first_true(is_incomplete)) is not None:
        date_key = f"{options.key_prefix}.columns.date" if options.is_response_source else f"{options.key_prefix}.date"
        problem = (
            f"is not a complete date and time. If the date has its own column, set {date_key}. "
            f"Otherwise set {options.format_key} to its format, such as '%d/%m/%Y %H:%M'."
        )
        raise table.make_cell_error(name, invalid_index, problem)
    local_times = _parse_with_format(text, "ISO8601", options)
    if (is_unparsed := (local_times == MISSING_TIMESTAMP) & text.is_valid().to_numpy()).any():
        _check_months(table, name, text)
        local_times[is_unparsed] = _parse_with_format(text.filter(pa.array(is_unparsed)), "mixed", options)
    return local_times


def _infer_epoch_unit(numbers: np.ndarray) -> str:
    """Infer the unit under which the median of the positive `numbers` falls in the range of valid timestamps."""
    sample = _sample_evenly(numbers)
    median = np.median(sample[sample > 0]) if (sample > 0).any() else MIN_TIMESTAMP_MS
    plausible_units = [
        unit
        for unit, unit_ms in MILLISECONDS_BY_EPOCH_UNIT.items()
        if MIN_TIMESTAMP_MS <= median * unit_ms < MAX_TIMESTAMP_MS
    ]
    return plausible_units[0] if plausible_units else "s" if median < MIN_TIMESTAMP_MS else "ms"


def _check_epoch_precision(table: RawTable, name: str, timestamps: np.ndarray, is_integer: bool) -> None:
    """Raise UserError if the timestamps lost precision to float32 or to a spreadsheet's scientific notation."""
    sample = _sample_evenly(timestamps)
    sample = sample[sample >= MIN_TIMESTAMP_MS]
    if len(sample) and table.columns[name].type == pa.float32():
        problem = "is in single precision, which rounds a timestamp by minutes. Save it as integers."
        raise table.make_cell_error(name, np.argmax(timestamps >= MIN_TIMESTAMP_MS), problem)
    # Midnights and full hours are legitimately round numbers.
    rounded = sample[(sample % _SPREADSHEET_RESOLUTION_MS == 0) & (sample % QUARTER_HOUR != 0)]
    has_many_rounded = len(rounded) > _MAX_ROUNDED_FRACTION * len(sample)
    if has_many_rounded and (not is_integer or len(np.unique(rounded)) >= _MIN_ROUNDED_INTEGER_COUNT):
        problem = (
            "was rounded to 10,000 s, as a spreadsheet does when it shows 1.71041E+12. "
            "The exact timestamps are lost: use the original export."
        )
        raise table.make_cell_error(name, np.argmax(timestamps == rounded[0]), problem)


def _sample_evenly(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // (5 * _FORMAT_SAMPLE_SIZE) + 1]


def _parse_times_of_day(text: pa.Array) -> np.ndarray | None:
    """Parse times of day to milliseconds after midnight. Return None unless all are valid and of the simple form."""
    fields = compute.extract_regex(text, _PLAIN_TIME_OF_DAY)
    if fields.null_count:
        return None
    hours, minutes, seconds = (
        np.asarray(compute.utf8_lpad(fields.field(part), 1, "0").cast(pa.float64()))
        for part in ("hour", "minute", "second")
    )
    meridiem = np.asarray(compute.utf8_upper(fields.field("meridiem")))
    if (hours > np.where(meridiem == "", 23, 12)).any():
        return None
    hours = np.where(meridiem == "", hours, hours % 12 + 12 * (meridiem == "P"))
    # Finer fractions are truncated, as in every other format.
    return np.asarray(np.floor((hours * 60 + minutes) * MINUTE + np.round(seconds * SECOND, 6)), dtype=np.int64)


def _strip_timezone_directives(time_format: str, key: str) -> str:
    """Remove the time zone from `time_format`. Raise UserError if it has only one of %I and %p."""
    if ("%p" in time_format) != ("%I" in time_format):
        raise UserError(f"{key} is '{time_format}', which confuses AM and PM. Use %I with %p, or %H without it.")
    return re.sub(r" ?%[zZ]| ?(?<!%)(Z|UTC|GMT)$", "", time_format).strip()


def _check_months(table: RawTable, name: str, text: pa.ChunkedArray) -> None:
    """Raise UserError for a month over 12. pandas would swap day and month in 2024-14-03."""
    is_invalid = compute.match_substring_regex(text, r"^\d{4}([./-] ?(1[3-9]|[2-9]\d)[./-]|(1[3-9]|[2-9]\d))")
    if (invalid_index := find_first_true(is_invalid)) is not None:
        raise table.make_cell_error(name, invalid_index, "has a month over 12.")


def _reorder_numeric_dates(
    table: RawTable, name: str, text: pa.ChunkedArray, options: TimestampOptions
) -> pa.ChunkedArray:
    """Rewrite dates such as 31/12/2023 with the year first, inferring the order of day and month from the column."""
    numbers = compute.extract_regex(text, _NUMERIC_DATE)
    if numbers.null_count == len(numbers):
        return text
    first_numbers, second_numbers = (
        compute.struct_field(numbers, part).cast(pa.int64()) for part in ("first", "second")
    )
    day_first_index = find_first_true(compute.greater(first_numbers, 12))
    month_first_index = find_first_true(compute.greater(second_numbers, 12))
    ambiguous_index = find_first_true(compute.not_equal(first_numbers, second_numbers))
    if day_first_index is not None and month_first_index is not None:
        problem = "has day and month in the opposite order to an earlier row."
        raise table.make_cell_error(name, max(day_first_index, month_first_index), problem)
    years = compute.struct_field(numbers, "year").drop_null().unique().to_pylist()
    may_be_year_first = max(map(len, years)) == 2 and len(years) > len(first_numbers.drop_null().unique())
    if ambiguous_index is not None and (may_be_year_first or (day_first_index is None and month_first_index is None)):
        problem = (
            "has an ambiguous order of day, month and year. "
            f"""Set the format, such as "{options.format_key}='%d/%m/%Y %H:%M'"."""
        )
        raise table.make_cell_error(name, ambiguous_index, problem)
    text = compute.replace_substring_regex(text, _NUMERIC_DATE, r"\3-\1-\2" if day_first_index is None else r"\3-\2-\1")
    return compute.replace_substring_regex(text, r"^(\d\d)-(\d)", r"20\1-\2")


def _parse_with_format(text: pa.ChunkedArray, time_format: str, options: TimestampOptions) -> np.ndarray:
    """Parse `text` with a pandas `time_format` to milliseconds, with `MISSING_TIMESTAMP` where parsing fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(text.to_pandas(), format=time_format, errors="coerce")
    except ValueError as error:
        raise UserError(
            f"{options.format_key} is '{options.format or time_format}'. "
            f"Expected s, ms, us, ns or a strptime format: {error}"
        ) from error
    return np.array(parsed.dt.as_unit("ms")).view(np.int64)
