"""Recognizing header cells, as opposed to data and missing-value markers, and matching them to requested columns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from stresspipe.errors import UserError, suggest_closest
from stresspipe.sensors.base import Columns

# Missing in a column of numbers, times or responses. Compared in lower case.
MISSING_VALUE_MARKERS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", ".", r"\n")
# Missing in a column of categories, where "none" and "-" may be valid.
MISSING_CATEGORIES = ("NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
# Midnight as the time of day after a date, on the 24-hour or 12-hour clock.
MIDNIGHT_PATTERN = r"(?i:[ T](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?AM))"
_MIDNIGHT = rf"(?:{MIDNIGHT_PATTERN}(?:[^\d:.].*)?)?"
_OFFSET_FROM_MIDNIGHT = r"(?:[ T]\d\d?:(?:00|30|45)(?::00(?:\.0+)?)?(?:[^\d:.].*)?)?"
_MISSING_TIME_PATTERNS = (
    r"0+(?:\.0+)?|0+[./-]0+[./-]0+(?:\D.*)?|-\d+|#+",  # MySQL's zero date, numeric codes, Excel's overflow
    r"(?:0001-01-01|0?1[./]0?1[./]0001|9999-12-31|(?:31[./]12|12/31)[./]9999)(?:\D.*)?",  # .NET, SQL
    rf"(?:1899-12-3[01]|(?:3[01][./]12|12/3[01])[./]1899|1900-01-0[01]|0?[01][./]0?[01][./]1900){_MIDNIGHT}",  # Excel
    rf"(?:1582-10-14|1753-01-01|1904-01-01|1960-01-01){_MIDNIGHT}",  # SPSS, SQL Server, Excel for Mac, Stata
    rf"(?:1970-01-01|0?1[./]0?1[./]1970|1969-12-31|(?:31[./]12|12/31)[./]1969){_OFFSET_FROM_MIDNIGHT}",  # Unix
    r"\[?(?:not[ _](?:completed|answered|started|submitted)|no[ _](?:response|answer)|unanswered|incomplete"
    r"|expired|missed|missing|skipped|dismissed|cancell?ed|blocked|undefined|invalid date|#value!|#null!)\]?",
)
# The placeholders that databases, spreadsheets and survey apps write for a missing timestamp.
MISSING_TIME_PATTERN = rf"(?i)^(?:{'|'.join(_MISSING_TIME_PATTERNS)})$"
_DATA_CELL = re.compile(r"""[\s"']*[-+]?\.?\d[\d\s.,:/TZeE+-]*(?:[AaPp][Mm])?[\s"']*""")

# Requests every column, under its name in the header.
ALL_COLUMNS = Columns()
FIRST_COLUMN = "<first column>"
# What pandas, R and readr call a column of row numbers.
_ROW_NUMBER_HEADERS = ("", "Unnamed: 0", "X", "...1")
_MAX_LISTED_NAME_COUNT, _MAX_LISTED_NAME_LENGTH = 30, 40


class MissingColumnError(UserError):
    """A table lacks a required column."""


def locate_columns(header: Sequence[str], requested: Columns, second_row: Sequence[str] = ()) -> dict[str, int]:
    """Find the index of each requested column in `header`, or else in `second_row`.

    An exact match takes precedence over a normalized one. Raises `MissingColumnError` if a required column is absent,
    and ValueError if a name matches several columns.
    """
    indices_by_name: dict[str, list[int]] = {}
    indices_by_normalized_name: dict[str, list[int]] = {}
    for index, cell in enumerate(header):
        indices_by_name.setdefault(cell, []).append(index)
        indices_by_normalized_name.setdefault(normalize_header(cell), []).append(index)
    header_names = set(indices_by_normalized_name)
    for index, cell in enumerate(map(normalize_header, second_row)):
        if cell not in header_names:
            indices_by_normalized_name.setdefault(cell, []).append(index)

    def find_candidates(alias: str) -> list[int]:
        if alias == FIRST_COLUMN:
            return [next((index for index, cell in enumerate(header) if cell.strip() not in _ROW_NUMBER_HEADERS), 0)]
        return (
            indices_by_name.get(alias)
            or _find_numbered_item(header, alias)
            or indices_by_normalized_name.get(normalize_header(alias), [])
        )

    column_indices = {}
    for name in filter(None, header) if requested is ALL_COLUMNS else requested.names:
        matching_indices = next(filter(None, map(find_candidates, (name, *split_aliases(name)))), [])
        if len(matching_indices) > 1:
            raise ValueError(f"it has {len(matching_indices)} columns named '{name}'.")
        if matching_indices:
            column_indices[name] = matching_indices[0]
        elif name not in requested.optional:
            names = [cell.strip()[:_MAX_LISTED_NAME_LENGTH] for cell in (*header, *second_row) if cell.strip()]
            listed_names = names[:_MAX_LISTED_NAME_COUNT]
            advice = _suggest_column_fix(name, listed_names)
            raise MissingColumnError(f"has no column '{name}'. Its columns are: {', '.join(listed_names)}. {advice}")
    return column_indices


def select_table(headers: Mapping[str, Sequence[object]], requested: Columns, plural_noun: str) -> str:
    """Return the name of the one table, among several in a file, whose header has the most requested columns."""
    counts = {name: count_matching_columns(header, requested) for name, header in headers.items()}
    best = [name for name, count in counts.items() if count == max(counts.values())]
    if len(best) > 1 and requested.names and has_required_columns(headers[best[0]], requested):
        raise ValueError(
            f"several of its {plural_noun} have the columns: '{best[0]}' and '{best[1]}'. "
            "Keep one, or save each as its own file."
        )
    return best[0]


def count_matching_columns(row: Sequence[object], requested: Columns) -> int:
    """Count the requested columns whose name, or one of whose aliases, occurs in `row`."""
    cells = set(normalize_header("\0".join(map(str, row))).split("\0"))
    return sum(not cells.isdisjoint(aliases) for aliases in _list_normalized_aliases(requested.names))


def has_required_columns(row: Sequence[object], requested: Columns) -> bool:
    """Return whether `row` names every required column that is requested by name."""
    named = select_named_columns(requested)
    return count_matching_columns(row, named) == len(named.names)


def may_have_required_columns(text: str, requested: Columns) -> bool:
    """Return whether the name of every required column occurs anywhere in `text`."""
    text = normalize_header(text)
    aliases_by_column = _list_normalized_aliases(select_named_columns(requested).names)
    return all(any(alias in text for alias in aliases) for aliases in aliases_by_column)


@lru_cache
def select_named_columns(requested: Columns) -> Columns:
    """Select the required columns that are requested by name, and not by position or item number."""
    return Columns(texts=tuple(name for name in requested.required if not re.fullmatch(rf"{FIRST_COLUMN}|#\d+", name)))


def normalize_header(name: object) -> str:
    """Normalize a column name, so that names that differ only in case, spacing, dashes or quotes are equal."""
    return re.sub(r"""[\s_"'\ufeff-]+""", "", str(name)).casefold()


def is_data_cell(cell: object) -> bool:
    """Return whether a cell holds a number, or a date or time in digits."""
    return bool(_DATA_CELL.fullmatch(str(cell)))


def is_label_cell(cell: object) -> bool:
    """Return whether a cell holds text that is neither data nor a missing-value marker."""
    text = str(cell).strip()
    return not (is_data_cell(text) or text.lower() in MISSING_VALUE_MARKERS or re.match(MISSING_TIME_PATTERN, text))


def split_aliases(name: str) -> list[str]:
    """Split a column name of the form `a|b` into its aliases. Any other name is its own only alias."""
    return name.split("|")


def list_aliases(names: Iterable[str]) -> tuple[str, ...]:
    """List the aliases of those `names` that have several."""
    return tuple(alias for aliases in map(split_aliases, names) if len(aliases) > 1 for alias in aliases)


def normalize_aliases(name: str) -> set[str]:
    """Return the normalized headers that match `name`: `a|b` matches itself, `a` or `b`."""
    return set(map(normalize_header, (name, *split_aliases(name))))


@lru_cache
def _list_normalized_aliases(names: tuple[str, ...]) -> list[set[str]]:
    return list(map(normalize_aliases, names))


def _suggest_column_fix(name: str, header: list[str]) -> str:
    """Suggest the setting that `header` appears to need, or else its column name that is closest to `name`."""
    if header and re.fullmatch(r"\d{10}\.0+", header[0]):
        return "If it is from an Empatica E4, describe its directory under `exports`, with the format empatica_e4."
    if header and all(map(is_data_cell, header)):
        return "If it has no header row, name its columns with `column_names`."
    if "question id" in header:
        return "If it is from Beiwe, set `format` to beiwe."
    template_counts = Counter(
        re.sub(r"\d+", "{day}", cell, count=1) for cell in header if name.casefold() in cell.casefold()
    )
    for template, count in template_counts.most_common(1):
        if count > 1 and template.count("{") == 1:
            template = re.sub(re.escape(name), "{column}", template, count=1, flags=re.IGNORECASE)
            return f"""If it has a column for each day, set `wide` to "'{template}'"."""
    return suggest_closest(name, header)


def _find_numbered_item(header: Sequence[str], name: str) -> list[int]:
    """Find the indices of the columns that match an item number: `#3` matches a header that contains "3."."""
    if not re.fullmatch(r"#\d+", name):
        return []
    return [index for index, cell in enumerate(header) if re.search(rf"(?<![\d.]){name[1:]}\.", cell)]
