"""Drafting a study's sensor sources: `exports` for known vendor formats, and `sensors` for other timestamped tables."""

import re
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import pandas as pd

from stresspipe.data.spec_template.document import DraftField
from stresspipe.data.spec_template.response_scale import MAX_STRESS_RANK, rank_response_columns
from stresspipe.data.spec_template.samples import (
    PARTICIPANT_PLACEHOLDER,
    ParticipantMarker,
    TableProfile,
    group_files_by_name,
    has_token,
    mask_numbers,
    merge_paths_to_pattern,
    read_table_sample,
)
from stresspipe.errors import UserError
from stresspipe.io.discovery import DataDirectory, FileEntry
from stresspipe.io.formats.presets import expand_export_preset, list_format_names
from stresspipe.io.headers import normalize_aliases, normalize_header

# Patterns for the first bytes of the formats whose file names are too generic to identify them.
_FILE_SIGNATURES = {
    "empatica_e4": rb"\W*\d{4}",
    "apple_health": rb"(?s:.*)HealthData",
    "rapids": rb".*(local_segment|[a-z]\w*:[a-z]\w*:\w)",
}
_SIGNATURE_BYTES, _MAX_PROBED_GROUP_COUNT = 4096, 50
_FORMATS_WITH_ID_COLUMN = ("aware", "rapids")

_HEART_RATE_TOKENS = r"hr|bpm|heart|heartrate|pulse|beatsperminute"
_AMOUNT_TOKENS = r"steps?|counts?|calories|kcal|distance|cups"
_COORDINATE_TOKENS = {"latitude": "lat|latitude", "longitude": "lon|lng|long|longitude"}
_MISSING_SCORE_CODES = (-1, -2)
_END_TOKENS = r"end|stop|wake|until"
_MAX_CONTINUOUS_GAP_MINUTES, _MAX_STATE_COUNT, _MAX_COLUMN_COUNT = 60, 20, 20
# A daily value is carried forward until the next one is 12 hours late.
_MAX_DAILY_GAP_HOURS = 36


def find_exports(directory: DataDirectory) -> dict[str, list[FileEntry]]:
    """Map each export format in `directory` to its files, identified by their names and headers."""
    exports: dict[str, list[FileEntry]] = {}
    for format_name in list_format_names("exports"):
        for sensor in _list_format_sensors(format_name):
            for pattern in sensor["files"]:
                entries = directory.find_entries(pattern)
                groups = group_files_by_name(entries)[:_MAX_PROBED_GROUP_COUNT]
                if matching_entries := [
                    entry for group in groups if _matches_format(group, format_name, sensor) for entry in group
                ]:
                    exports[format_name] = list(dict.fromkeys([*exports.get(format_name, []), *matching_entries]))
    return exports


def propose_export(format_name: str, entries: list[FileEntry], marker: ParticipantMarker) -> DraftField:
    """Propose an `exports` field. Its `files` matches each participant's directory, or that of the shared tables."""
    paths = [marker.mark_path(entry.relative_path) for entry in entries]
    roots = [match[0] for path in paths if (match := re.match(rf".*?{PARTICIPANT_PLACEHOLDER}[^/]*", path))]
    if roots:
        # A wildcard also matches the directories of later dates.
        roots = [re.sub(r"\d{4}-\d\d-\d\d", "*", root) for root in roots]
        depths = {root.count("/") for root in roots}
        patterns = [
            merge_paths_to_pattern([root for root in roots if root.count("/") == depth]) for depth in sorted(depths)
        ]
    elif format_name in _FORMATS_WITH_ID_COLUMN:
        patterns = [Counter(entry.prefix for entry in entries).most_common(1)[0][0].rstrip("/") or "."]
    else:
        directories = [entry.prefix.split("/")[:-1] for entry in entries]
        depth = next((index for index, names in enumerate(zip(*directories, strict=False)) if len(set(names)) > 1), 0)
        patterns = ["/".join([*directories[0][:depth], PARTICIPANT_PLACEHOLDER])]
    value = {"format": format_name, "files": patterns[0] if len(patterns) == 1 else patterns}
    return DraftField(format_name, value, f"from files such as {entries[0].name}", "exports")


def group_tables_by_pattern(tables: list[FileEntry], marker: ParticipantMarker) -> dict[str, list[FileEntry]]:
    """Group the files by the pattern that matches them. Patterns with a participant come first."""
    groups: dict[tuple[bool, int, str], dict[FileEntry, str]] = defaultdict(dict)
    for entry in tables:
        path = marker.mark_path(entry.relative_path)
        key = mask_numbers(path if PARTICIPANT_PLACEHOLDER in path else entry.name)
        groups[PARTICIPANT_PLACEHOLDER not in path, path.count("/"), key][entry] = path
    return {merge_paths_to_pattern(list(groups[key].values())): list(groups[key]) for key in sorted(groups)}


def propose_sensors(pattern: str, profile: TableProfile, participant_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    """Propose sensor definitions, by sensor name, for the table whose files match `pattern`.

    Return {} for a questionnaire, or for a table without dates or participant ids.
    """
    participant_column = (
        None if PARTICIPANT_PLACEHOLDER in pattern else profile.guess_participant_column(participant_ids)
    )
    is_questionnaire = any(
        rank <= MAX_STRESS_RANK for rank, _ in rank_response_columns(profile, pattern, is_from_app=False)
    )
    if not profile.date_columns or is_questionnaire or not (participant_column or PARTICIPANT_PLACEHOLDER in pattern):
        return {}
    shared_keys = {"files": pattern} | ({"participant": participant_column} if participant_column else {})
    shared_keys |= {"timezone_column": profile.timezone_column} if profile.timezone_column else {}
    sensors = list(
        _infer_sensors(profile, pattern, [name for name in profile.measurement_columns if name != participant_column])
    )
    components = (
        re.sub(r"\..*", "", name).replace(PARTICIPANT_PLACEHOLDER, "") for name in reversed(pattern.split("/"))
    )
    sensor_name = next(filter(None, ("_".join(re.findall(r"[^\W_]+", text.lower())) for text in components)), "sensor")
    return {
        f"{sensor_name}_{sensor['kind']}" if index else sensor_name: {"kind": sensor["kind"]} | shared_keys | sensor
        for index, sensor in enumerate(sensors)
    }


def _list_format_sensors(format_name: str) -> Iterator[dict[str, Any]]:
    """Yield each sensor of the format's preset, followed by its fallback sources (`otherwise`)."""
    for sensor in expand_export_preset(format_name, {"format": format_name, "files": "."}).values():
        source: dict[str, Any] | None = sensor
        while source:
            yield source
            source = source["otherwise"]


def _matches_format(entries: list[FileEntry], format_name: str, sensor: dict[str, Any]) -> bool:
    """Return whether `entries` have the format's file signature, or else the columns that `sensor` requires."""
    if format_name in _FILE_SIGNATURES:
        with (
            suppress(UserError, OSError, EOFError, zlib.error, zipfile.BadZipFile),
            entries[0].to_file().open() as file,
        ):
            return bool(re.match(_FILE_SIGNATURES[format_name], file.read(_SIGNATURE_BYTES)))
        return False
    if "reader" in sensor:
        return True
    header = set(map(normalize_header, read_table_sample(entries).columns))
    column_names = (sensor.get("time"), sensor.get("participant"), *sensor.get("headers", {}).values())
    required_columns = [sensor.get("headers", {}).get(column, column) for column in column_names if column]
    return all(header & normalize_aliases(column) for column in required_columns)


def _infer_sensors(profile: TableProfile, pattern: str, measurement_columns: list[str]) -> Iterator[dict[str, Any]]:
    """Yield the `kind` and column keys of each sensor that the table's columns suggest."""
    time_columns = profile.timestamp_columns or profile.time_of_day_columns or profile.date_columns
    end_column = next((name for name in time_columns[1:] if has_token(name, _END_TOKENS)), None)
    time_keys = {"date": profile.date_columns[0]} if time_columns is profile.time_of_day_columns else {}
    time_keys["time"] = end_column or (
        time_columns[-1] if time_keys else _find_latest_time_column(profile, time_columns)
    )
    time_keys |= {"timezone": "UTC"} if has_token(time_keys["time"], "utc|gmt") else {}
    if end_column:
        yield {"kind": "interval", **time_keys, "time": time_columns[0], "end": end_column}
    numeric_columns = [name for name in measurement_columns if name in profile.numeric_values]
    coordinate_columns = {
        key: name for key, tokens in _COORDINATE_TOKENS.items() for name in numeric_columns if has_token(name, tokens)
    }
    if coordinate_columns.keys() == _COORDINATE_TOKENS.keys():
        yield {"kind": "gps", **time_keys, **coordinate_columns}
    elif numeric_columns:
        gap_minutes = 0 if "date" in time_keys else profile.compute_median_gap_minutes(time_keys["time"])
        is_sparse = time_columns is profile.date_columns or gap_minutes > _MAX_CONTINUOUS_GAP_MINUTES
        file_name = pattern.rpartition("/")[2]
        for sensor in _infer_numeric_sensors(profile, numeric_columns, file_name, is_sparse, bool(end_column)):
            yield time_keys | sensor
    elif not end_column:
        state_columns = [name for name in measurement_columns if profile.frame[name].nunique() <= _MAX_STATE_COUNT]
        if state_columns:
            yield {"kind": "state", **time_keys, "column": state_columns[0]}
        else:
            yield {"kind": "event", **time_keys}


def _infer_numeric_sensors(
    profile: TableProfile, names: list[str], file_name: str, is_sparse: bool, has_end: bool
) -> Iterator[dict[str, Any]]:
    """Yield one sensor for each inferred `kind` among the numeric columns `names`."""
    duration_column = None if has_end else next((name for name in names if has_token(name, "duration")), None)
    names = [name for name in names if name != duration_column][:_MAX_COLUMN_COUNT]
    if duration_column:
        # The timestamp is probably the event's start, and its other values become available only at its end.
        yield {"kind": "event", "duration": duration_column, "columns": names}
        return
    columns_by_kind = defaultdict(list)
    for name in names:
        columns_by_kind[_guess_sensor_kind(name if len(names) > 1 else f"{name} {file_name}", is_sparse)].append(name)
    for kind, columns in columns_by_kind.items():
        sensor: dict[str, Any] = {"kind": kind, "columns": columns}
        if kind == "features":
            sensor["max_gap_hours"] = _MAX_DAILY_GAP_HOURS
        if all(
            has_token(name, "stress") and profile.numeric_values[name].min() in _MISSING_SCORE_CODES for name in columns
        ):
            sensor["missing"] = list(_MISSING_SCORE_CODES)
        yield sensor


def _find_latest_time_column(profile: TableProfile, names: list[str]) -> str:
    """Find the time column that is most often the latest in its row, which avoids leakage of future values."""
    if len(names) == 1:
        return names[0]
    times = pd.DataFrame({name: profile.parse_times(name).astype("datetime64[ms]") for name in names}).dropna()
    return str(times.idxmax(axis=1).mode()[0]) if len(times) else names[0]


def _guess_sensor_kind(name: str, is_sparse: bool) -> str:
    """Guess the sensor `kind` of a numeric column from its `name` and from whether it is sparsely sampled."""
    if has_token(name, _AMOUNT_TOKENS):
        return "event"
    if is_sparse:
        return "features"
    return "heart_rate" if has_token(name, _HEART_RATE_TOKENS) and not has_token(name, "ms|variability") else "level"
