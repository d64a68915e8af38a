"""Profiling a sample of a directory's tables: their file patterns, column types and time zones."""

import re
import zoneinfo
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from stresspipe.data.scale import coerce_to_floats
from stresspipe.errors import UserError
from stresspipe.io.columns import to_text
from stresspipe.io.discovery import FileEntry
from stresspipe.io.files import Dialect
from stresspipe.io.headers import ALL_COLUMNS
from stresspipe.io.structured import READER_BY_SUFFIX, WORKBOOK_SUFFIXES
from stresspipe.io.tables import read_table
from stresspipe.io.timezones import TimezoneDesignator, parse_timezone_cell, parse_timezone_designator

PARTICIPANT_PLACEHOLDER = "{participant}"
_MAX_SAMPLE_ROW_COUNT, _MAX_SAMPLE_FILE_COUNT = 5000, 3
_BLOCK_ROW_COUNT = 20
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *READER_BY_SUFFIX, *WORKBOOK_SUFFIXES)
_NUMBER_OR_DATE = re.compile(r"\d(?:[\d_:.T +-]*\d)?")
_MIN_MATCHING_FRACTION = 0.6
_MAX_ROW_COUNT_WITHOUT_REPEATS = 10
_DATE_PATTERN = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? .*\d{4}|\d{8}T\d"
)
_TIME_OF_DAY_PATTERN = r"\d\d?:\d\d"
_EPOCH_PATTERN = r"1\d{9}(?:\d{3}){0,3}(?:\.\d+)?|1\.\d+e\+(?:0?9|12|15|18)"
_TIME_TOKENS = r"\w*(time|date|stamp)\w*|ts|t|epoch|unix|utc|start|end|at|when|sent|answered|submitted|created"
_PARTICIPANT_TOKENS = (
    r"(participant|subject|subj|person|user|player|patient|respondent|student|proband|vp)(id|no|nr)?|p?pid|uid",
    r"id|(record|device|connection)id|externalreference|code|name|pp|ppn",
)
_METADATA_TOKENS = r"id|index|row|unnamed|label|target|class|condition|zone|offset|version|instance|day|beep"

# Ties between time zones that match equally well are broken in this order.
_COMMON_TIMEZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Europe/Moscow", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "America/Mexico_City", "America/Sao_Paulo", "Asia/Shanghai"),
    *("Asia/Tokyo", "Asia/Kolkata", "Australia/Sydney", "Pacific/Auckland"),
)
_MAX_OBSERVATION_COUNT = 200


@dataclass
class TableProfile:
    """The inferred column types of `frame`, a table whose cells are strings."""

    frame: pd.DataFrame

    @cached_property
    def date_columns(self) -> list[str]:
        """The columns with a date, with or without a time of day."""
        epoch_columns = [
            name for name in self._find_matching_columns(f"(?:{_EPOCH_PATTERN})$") if has_token(name, _TIME_TOKENS)
        ]
        names = {*epoch_columns, *self._find_matching_columns(rf"(?:[A-Za-z]{{3,9}},? )?(?:{_DATE_PATTERN})")}
        return [name for name in self.frame if name in names and not has_token(name, r"birth\w*|dob")]

    @cached_property
    def timestamp_columns(self) -> list[str]:
        """The columns with both a date and a time of day."""
        return [
            name
            for name in self._find_matching_columns(rf".*(?:{_TIME_OF_DAY_PATTERN}|T\d{{4}})|(?:{_EPOCH_PATTERN})$")
            if name in self.date_columns
        ]

    @cached_property
    def time_of_day_columns(self) -> list[str]:
        """The columns with only a time of day."""
        return self._find_matching_columns(_TIME_OF_DAY_PATTERN) or [
            name for name in self.numeric_values if name.casefold() == "hour"
        ]

    @cached_property
    def timezone_column(self) -> str | None:
        """The first column whose name and values indicate time zones or UTC offsets, if any."""
        for name in (name for name in self.frame if has_token(name, r"\w*(zone|offset)|tz")):
            values = self.frame[name].dropna().unique()
            if len(values) and not has_token(name, "heart|hr|sleep") and all(map(parse_timezone_cell, values)):
                return name
        return None

    @cached_property
    def numeric_values(self) -> dict[str, np.ndarray]:
        """The distinct values of each numeric column that is not a date, by column name."""
        # A cell that contains a list is reduced to its first element.
        cells_by_column = {
            name: self.frame[name].dropna().str.replace(r"^\[([^,\]]*).*", r"\1", regex=True) for name in self.frame
        }
        values_by_column = {name: coerce_to_floats(list(cells.unique())) for name, cells in cells_by_column.items()}
        return {
            name: values
            for name, values in values_by_column.items()
            if len(values) and np.isfinite(values).all() and name not in self.date_columns
        }

    @cached_property
    def measurement_columns(self) -> list[str]:
        """The non-empty columns that are not times, time zones, ids or labels."""
        tokens = "|".join((_METADATA_TOKENS, _PARTICIPANT_TOKENS[0], "time|timestamp|utc"))
        time_columns = {*self.date_columns, *self.time_of_day_columns, self.timezone_column}
        return [
            name
            for name in self.frame
            if name not in time_columns and not has_token(name, tokens) and self.frame[name].count()
        ]

    def guess_participant_column(self, known_ids: Collection[str] = ()) -> str | None:
        """Guess the participant column: one with `known_ids`, or else one with a typical name and repeated values."""
        matching_names = (name for tokens in _PARTICIPANT_TOKENS for name in self.frame if has_token(name, tokens))
        names = sorted(matching_names, key=lambda name: not _is_participant_name(name))
        if known_ids:
            names += [name for name in self.frame if name not in self.numeric_values]
            return next((name for name in names if self.frame[name].isin(known_ids).any()), None)
        names = [name for name in names if self.frame[name].count() and name not in self.date_columns]
        names_with_repeats = [name for name in names if self.frame[name].dropna().duplicated().any()]
        # In a longer table, a column without repeated values is a row id.
        return next(
            iter(names_with_repeats or (names if len(self.frame) <= _MAX_ROW_COUNT_WITHOUT_REPEATS else ())), None
        )

    def parse_times(self, name: str) -> pd.Series:
        """Parse column `name` to naive datetimes. The result is approximate, and is only for comparisons."""
        values = self.frame[name]
        if (numbers := pd.to_numeric(values, errors="coerce")).notna().any():
            numbers = numbers.where(numbers >= 1e9)
            return pd.to_datetime(numbers / 1000 ** ((np.log10(numbers) - 9) // 3), unit="s", errors="coerce")
        local_times = values.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:[+-]\d[\d:]*|Z|[A-Z]{3,5}\b).*$", r"\1", regex=True)
        return pd.to_datetime(local_times, errors="coerce", format="mixed", utc=True).dt.tz_localize(None)

    def compute_median_gap_minutes(self, name: str) -> float:
        """Compute the median interval between a participant's consecutive distinct times, or NaN if there is none."""
        participant_column = self.guess_participant_column()
        times = self.parse_times(name)
        differences = times.groupby(self.frame[participant_column]).diff() if participant_column else times.diff()
        gaps = differences.dt.total_seconds().abs() / 60
        return float(gaps[gaps > 0].median())

    def _find_matching_columns(self, pattern: str) -> list[str]:
        """Find the columns in which more than `_MIN_MATCHING_FRACTION` of the first values match `pattern`."""
        samples = {name: self.frame[name].dropna().head(200) for name in self.frame}
        return [
            name
            for name, column in samples.items()
            if len(column) and column.str.match(pattern).mean() > _MIN_MATCHING_FRACTION
        ]


class ParticipantMarker:
    """Replaces known participant ids in paths with the placeholder `{participant}`."""

    def __init__(self, participant_ids: Iterable[str]) -> None:
        self._participant_ids = set(filter(None, participant_ids))
        alternatives = "|".join(map(re.escape, sorted(self._participant_ids, key=len, reverse=True))) or "(?!)"
        # A date is matched first, so that an id such as 10 is not found within it.
        self._id_pattern = re.compile(rf"\d{{4}}-\d\d-\d\d|(?<![^\W_])({alternatives})(?![^\W_])")

    def mark_path(self, path: str) -> str:
        """Replace the participant id in `path`. An id that is a whole path component takes precedence."""
        components = path.split("/")
        for index, component in enumerate(components):
            if component in self._participant_ids:
                remainder = (self._mark_token(name, component) for name in components[index + 1 :])
                return "/".join([*components[:index], PARTICIPANT_PLACEHOLDER, *remainder])
        participant = next((match[1] for match in self._id_pattern.finditer(path) if match[1]), None)
        return self._mark_token(path, participant) if participant else path

    def _mark_token(self, text: str, participant: str) -> str:
        return self._id_pattern.sub(
            lambda match: PARTICIPANT_PLACEHOLDER if match[1] == participant else match[0], text
        )


def is_table_file(entry: FileEntry) -> bool:
    """Return whether `entry` has the suffix of a supported table format, and is not a README or licence."""
    name = entry.name.lower().removesuffix(".gz")
    return name.endswith(_TABLE_SUFFIXES) and not name.startswith(("readme", "licen"))


def read_table_sample(entries: Sequence[FileEntry], all_rows: bool = False) -> pd.DataFrame:
    """Read a sample of rows from the first `_MAX_SAMPLE_FILE_COUNT` files, with every column as strings.

    If `all_rows`, read every row of every file instead. Unreadable files and columns are skipped.
    """
    frames = []
    for entry in entries if all_rows else entries[:_MAX_SAMPLE_FILE_COUNT]:
        with suppress(UserError, OSError):
            for chunk in read_table(entry.to_file(), ALL_COLUMNS, Dialect()):
                columns = {}
                for name in chunk.columns:
                    with suppress(UserError):
                        columns[name] = to_text(chunk, name)
                table = pa.table(columns)
                frames.append((table if all_rows else _sample_row_blocks(table)).to_pandas())
                if not all_rows:
                    break
    return pd.concat(frames, ignore_index=True).astype("str") if frames else pd.DataFrame()


def group_files_by_name(entries: Iterable[FileEntry]) -> list[list[FileEntry]]:
    """Group the files of equal depth whose names differ only in numbers. The shallowest groups come first."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.prefix.count("/"), mask_numbers(entry.name)].append(entry)
    return [groups[key] for key in sorted(groups)]


def mask_numbers(text: str) -> str:
    """Replace each number or date in `text` with the wildcard `*`."""
    return _NUMBER_OR_DATE.sub("*", text)


def merge_paths_to_pattern(paths: Sequence[str]) -> str:
    """Merge `paths` of equal depth into one glob pattern, with `*` where they differ."""
    components = []
    for names in map(set, zip(*(path.split("/") for path in paths), strict=True)):
        names = names if len(names) == 1 else set(map(mask_numbers, names))
        components.append(names.pop() if len(names) == 1 else "*")
    return "/".join(components)


def infer_participant_pattern(paths: Sequence[str]) -> str:
    """Infer a file pattern for `paths`, taking the first path component that differs as the participant id."""
    split_paths = [path.split("/") for path in paths]
    depth = next((index for index, names in enumerate(zip(*split_paths, strict=True)) if len(set(names)) > 1), None)
    if depth is None:
        *directories, name = split_paths[0]
        return (
            "/".join([*directories[:-1], PARTICIPANT_PLACEHOLDER, name])
            if directories
            else re.sub(r"^[^._]*", PARTICIPANT_PLACEHOLDER, name)
        )
    participant_ids = {components[depth] for components in split_paths}
    if depth == len(split_paths[0]) - 1:
        # Strip the prefix and suffix tokens that all file names share, and any date.
        tokenized_names = [re.split(r"([_.\s-])", name) for name in participant_ids]
        prefix_length = _count_common_prefix_tokens(tokenized_names)
        suffix_length = _count_common_prefix_tokens([tokens[prefix_length:][::-1] for tokens in tokenized_names])
        participant_ids = {"".join(tokens[prefix_length : len(tokens) - suffix_length]) for tokens in tokenized_names}
        participant_ids = {re.sub(r"[_\s-]?\d{4}-?\d\d-?\d\d[_\s-]?", "", name) or name for name in participant_ids}
    return merge_paths_to_pattern(list(map(ParticipantMarker(participant_ids).mark_path, paths)))


def has_token(name: str, tokens: str) -> bool:
    """Return whether the regular expression `tokens` matches a token of `name`, or all its tokens joined."""
    name_tokens = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return any(re.fullmatch(tokens, token) for token in (*name_tokens, "".join(name_tokens)))


def guess_timezone(profiles: Iterable[TableProfile]) -> tuple[str, str]:
    """Guess the time zone from the first table that indicates one. Return its IANA name and the reason."""
    for profile in profiles:
        observations = list(_sample_designators(profile))
        if timezone_counts := Counter(designator.timezone for _, designator in observations if designator.timezone):
            return str(timezone_counts.most_common(1)[0][0]), "the most frequent time zone in the files"
        if timezone := _find_best_timezone(observations):
            return timezone, "one of the time zones that match the UTC offsets in the files. Set the participants' own"
    return "UTC", (
        "no file states a local UTC offset. Set the participants' time zone, such as Europe/Oslo: "
        "otherwise local times are misaligned with any UTC or epoch timestamps"
    )


def guess_participant_timezones(profile: TableProfile, study_timezone: str) -> dict[str, str]:
    """Guess a time zone for each participant whose times have an abbreviation that `study_timezone` does not use."""
    participant_column, timezones = profile.guess_participant_column(), {}
    if participant_column and any(designator.abbreviation for _, designator in _sample_designators(profile)):
        for participant, rows in profile.frame.groupby(participant_column):
            observations = list(_sample_designators(TableProfile(rows)))
            if _count_timezone_matches(study_timezone, observations):
                continue
            if timezone := _find_best_timezone(observations):
                timezones[str(participant)] = timezone
    return timezones


def _sample_row_blocks(table: pa.Table) -> pa.Table:
    """Select evenly spaced blocks of consecutive rows, which preserves the median sampling interval."""
    step = len(table) // _MAX_SAMPLE_ROW_COUNT + 1
    return table.filter(np.arange(len(table)) // _BLOCK_ROW_COUNT % step == 0)


def _count_common_prefix_tokens(tokenized_names: list[list[str]]) -> int:
    """Count the leading tokens that all names share. If none differs, leave one token of the shortest name."""
    mismatch_indices = (
        index for index, tokens in enumerate(zip(*tokenized_names, strict=False)) if len(set(tokens)) > 1
    )
    return next(mismatch_indices, min(map(len, tokenized_names)) - 1)


def _is_participant_name(name: str) -> bool:
    """Return whether the whole of `name` denotes a participant id, unlike `participant_age` or `response_id`."""
    return bool(re.fullmatch("|".join(_PARTICIPANT_TOKENS), re.sub(r"[\W_]", "", name.casefold())))


def _find_best_timezone(observations: list[tuple[datetime, TimezoneDesignator]]) -> str | None:
    """Find the IANA time zone that matches the most `observations`, or None if it matches none."""
    if not observations:
        return None
    regional_timezones = sorted(name for name in zoneinfo.available_timezones() if "/" in name)
    timezone = max(
        (*_COMMON_TIMEZONES, *regional_timezones), key=lambda name: _count_timezone_matches(name, observations)
    )
    return timezone if _count_timezone_matches(timezone, observations) else None


def _sample_designators(profile: TableProfile) -> Iterator[tuple[datetime, TimezoneDesignator]]:
    """Yield a sample of the table's naive times, each with its time zone designator.

    A column whose UTC offsets are all zero is skipped: it is in server time, not local time.
    """
    sample = TableProfile(profile.frame.iloc[:: len(profile.frame) // _MAX_OBSERVATION_COUNT + 1])
    for name in profile.date_columns:
        if profile.timezone_column:
            designators = sample.frame[profile.timezone_column].dropna().map(parse_timezone_cell).dropna()
        else:
            suffixes = sample.frame[name].str.extract(r":\d\d(?:\.\d+)?(?: ?[AP]M)?+\s*([^\d:.].*)$")[0]
            designators = suffixes.dropna().map(parse_timezone_designator).dropna()
        if any(designator.offset != 0 for designator in designators):
            for time, designator in zip(sample.parse_times(name)[designators.index], designators, strict=True):
                if pd.notna(time):
                    yield time.to_pydatetime(warn=False), designator


def _count_timezone_matches(timezone: str, observations: list[tuple[datetime, TimezoneDesignator]]) -> int:
    """Count the `observations` whose UTC offset or abbreviation is that of `timezone` at that time."""
    match_count = 0
    for time, designator in observations:
        local_time = time.replace(tzinfo=zoneinfo.ZoneInfo(timezone))
        if designator.offset is None:
            match_count += local_time.tzname() == designator.abbreviation
        else:
            match_count += local_time.utcoffset() == timedelta(milliseconds=designator.offset)
    return match_count
