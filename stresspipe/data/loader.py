"""Matching of a study's sources to files or DataFrames, and loading of the components of a `Study` from them.

No later step depends on where the tables are. A data file that no source would read is an error or is reported.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from stresspipe.data.calendar import Calendar, find_modal_timezone, infer_timezone_histories
from stresspipe.data.responses import ResponseData, read_responses
from stresspipe.data.sensor_rows import list_sensor_columns
from stresspipe.data.sensor_tables import SensorTables
from stresspipe.data.sources import SensorSource, Source
from stresspipe.data.spec import DataSpec
from stresspipe.data.survey import list_survey_columns, read_surveys
from stresspipe.errors import UserError, suggest_closest
from stresspipe.factor import get_factor_params
from stresspipe.io.discovery import DataDirectory
from stresspipe.io.files import DataFile, FrameCollection, NamedFrame, Table, TablesByParticipant, list_tables
from stresspipe.io.formats.presets import list_export_patterns, load_protocol_intervals
from stresspipe.io.headers import normalize_header
from stresspipe.io.tables import read_header, read_table
from stresspipe.sensors.base import Columns
from stresspipe.sensors.generic import PrecomputedFeatures
from stresspipe.sensors.streams import DAY, HOUR
from stresspipe.synthetic import MARKER_FILE_NAME
from stresspipe.synthetic.demo import get_demo_directory
from stresspipe.utils.cache import hash_repr
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.versions import compute_plugin_versions

_WARNING_BY_PROTOCOL = {
    "wesad": "WESAD's spans were aligned to the wristband's clock after the fact, and may be up to 20 s late."
}
_DOCUMENT_SUFFIXES = (".txt", ".md", ".pdf", ".html", ".yaml", ".yml", ".png", ".jpg", ".jpeg")
# Matches dates and sequence numbers, but not the 2 of SpO2.
_NUMBER_PATTERN = r"(?<![^\W_])\(?\d[\d:.T]*\)?(?![^\W_])"


@dataclass
class StudyLoader:
    """Finds the tables that `spec` describes in `root`, and loads the components of a `Study` from them."""

    spec: DataSpec
    root: DataDirectory | FrameCollection
    execution_context: ExecutionContext

    @property
    def is_synthetic(self) -> bool:
        return bool(self.spec.synthetic or self.root.find_tables([MARKER_FILE_NAME]))

    @cached_property
    def spec_key(self) -> str:
        """The cache key of the specification and its plugins' code. It omits `path`, so a moved study keeps its key."""
        sensors = [source.sensor for source in self.spec.sensors.values()]
        readers = [source.reader for source, _ in self._source_columns if source.reader]
        code_version = compute_plugin_versions(type(plugin).__module__ for plugin in (*sensors, *readers))
        return self.execution_context.cache.make_key(get_factor_params(self.spec) | {"path": None}, code_version)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of every table's content."""
        digests = [
            [(participant, [self._table_digests[table] for table in tables]) for participant, tables in group.items()]
            for group in self._table_groups
        ]
        return hash_repr(digests)

    def load_responses(self, required: bool) -> ResponseData:
        """Load the responses through the cache. If `required`, raise UserError when there are none."""
        spec, tables, cache = self.spec, self._response_tables, self.execution_context.cache
        if required and not tables:
            raise UserError(f"data.path: no file under {self.root} matches '{spec.patterns[0]}'.")
        identities = [(participant, table.identity) for participant, group in tables.items() for table in group]
        responses = cache.get_or_compute(
            cache.make_key("reports", self.spec_key, repr(identities)), lambda: read_responses(spec, tables)
        )
        if required and responses.frame.empty:
            column = next(iter(spec.columns.response_signs))
            raise UserError(f"{list_tables(tables)[0]} has no response in the column '{column}'.")
        return responses

    def build_calendar(self, responses: ResponseData) -> Calendar:
        """Build the calendar from the configured time zones and the UTC offsets of `responses`."""
        spec = self.spec
        if spec.columns.day:
            return Calendar("UTC", has_timestamps=False)
        if responses.participant_ids and (unknown_ids := spec.timezones.keys() - set(responses.participant_ids)):
            unknown_id = min(unknown_ids)
            raise UserError(
                f"data.timezones names '{unknown_id}', who has no responses. "
                f"{suggest_closest(unknown_id, responses.participant_ids)}"
            )
        timezone = spec.timezone or find_modal_timezone(responses.utc_offsets["offset"]) or "UTC"
        are_offsets_reliable = bool(spec.timezone_column) or not spec.timezone
        calendar = Calendar(
            timezone,
            infer_timezone_histories(responses.utc_offsets, timezone, spec.timezones, are_offsets_reliable),
            spec.day_end_ms,
        )
        if spec.day_end_ms and len(responses.frame) and not (calendar.to_local_times(responses.frame) % DAY).any():
            raise UserError(
                f"data.day_ends_at={spec.day_ends_at} has no effect on responses that have only dates. Remove it."
            )
        if spec.completion_time_ms is not None and len(responses.frame):
            expected_time = spec.completion_time_ms + round(spec.clock_offset_hours * HOUR)
            if ((calendar.to_local_times(responses.frame) - expected_time) % DAY).all():
                raise UserError(
                    f"data.completed_at={spec.completed_at} has no effect, as no response is written as only a date. "
                    "Remove it, or save the dates without a time."
                )
        return calendar

    def open_sensors(self, calendar: Calendar, participant_ids: list[str]) -> dict[str, SensorTables]:
        """Create the lazily read `SensorTables`, with its fallbacks, of each sensor that has a table."""
        if isinstance(self.root, DataDirectory):
            _check_unmatched_files(self.root, self._source_columns)
        sensors: dict[str, SensorTables] = {}
        for name, resolved_sources in self._sensor_sources.items():
            for source, tables, lookups in reversed(resolved_sources):
                digests = {table: self._table_digests[table] for table in (*list_tables(tables), *list_tables(lookups))}
                sensors[name] = SensorTables(
                    name,
                    source,
                    self.spec,
                    calendar,
                    participant_ids,
                    tables,
                    lookups,
                    digests,
                    self.spec_key,
                    self.execution_context,
                    fallback=sensors.get(name),
                )
        return sensors

    def load_survey(self, participant_ids: list[str]) -> pd.DataFrame:
        """Load all surveys as one table, and check their ids against `participant_ids`."""
        return read_surveys(self.spec, self._survey_tables, participant_ids)

    def list_unread_files(self) -> dict[str, set[str]]:
        """List the file types in each export that no source reads. Documents and images are ignored."""
        if not isinstance(self.root, DataDirectory):
            return {}
        read_tables = {table for group in self._table_groups for table in list_tables(group)}
        unread: dict[str, set[str]] = {}
        for name, export in self.spec.exports.items():
            with suppress(UserError):
                files_by_participant = self.root.find_tables(list_export_patterns(export)) if export else {}
                unread[name] = {
                    _infer_file_type(file.name, participant)
                    for participant, files in files_by_participant.items()
                    for file in files
                    if file not in read_tables and file.suffix and file.suffix not in _DOCUMENT_SUFFIXES
                }
        return unread

    def list_warnings(self) -> list[str]:
        """List a warning for each sensor, export and survey that matches no file, and that of the built-in protocol."""
        missing = {name: source for name, source in self.spec.sensors.items() if name not in self._sensor_sources}
        # No export has every quantity, so an export is missing only if none of its sensors has a file.
        present_exports = {self.spec.sensors[name].export for name in self._sensor_sources}
        missing = {
            source.export or name: source
            for name, source in missing.items()
            if not source.export or source.export not in present_exports
        }
        missing |= {name: self.spec.survey[name] for name, tables in self._survey_tables.items() if not tables}
        warnings = [
            f"No file matches '{source.patterns[0]}', so '{name}' is left out." for name, source in missing.items()
        ]
        if self.spec.protocol in _WARNING_BY_PROTOCOL:
            warnings.append(_WARNING_BY_PROTOCOL[self.spec.protocol])
        return warnings

    @cached_property
    def _response_tables(self) -> TablesByParticipant:
        """The response files or, with `data.protocol`, its labelled spans of the participants with sensor data."""
        if not self.spec.protocol:
            return self._find_tables(self.spec.patterns)
        recorded_ids = {
            participant
            for resolved_sources in self._sensor_sources.values()
            for resolved in resolved_sources
            for participant in resolved.tables
        }
        spans = load_protocol_intervals(self.spec.protocol)
        if not spans["participant"].isin(recorded_ids).any():
            raise UserError(f"data.path: {self.root} holds no recording of {self.spec.protocol}'s participants.")
        return {None: [NamedFrame(self.spec.protocol, spans[spans["participant"].isin(recorded_ids)])]}

    @cached_property
    def _survey_tables(self) -> dict[str, TablesByParticipant]:
        return {name: self._find_tables(source.patterns) for name, source in self.spec.survey.items()}

    @cached_property
    def _sensor_sources(self) -> dict[str, list[_ResolvedSource]]:
        """Each sensor's sources that have a table, the primary source before its fallbacks."""
        by_sensor = {name: list(self._resolve_sources(name, source)) for name, source in self.spec.sensors.items()}
        return {name: resolved_sources for name, resolved_sources in by_sensor.items() if resolved_sources}

    def _resolve_sources(self, name: str, source: SensorSource) -> Iterator[_ResolvedSource]:
        """Yield `source` and then its fallbacks, skipping those that match no table."""
        lookups = self._find_tables([source.lookup]) if source.lookup else {}
        if source.lookup and not lookups:
            raise UserError(f"data.sensors.{name}.lookup: no file under {self.root} matches '{source.lookup}'.")
        tables = self._find_tables(source.patterns)
        if tables and isinstance(source.sensor, PrecomputedFeatures):
            # A fallback of precomputed features has other columns, so it cannot fill gaps.
            if sensor := self._select_feature_columns(name, source, source.sensor, tables):
                yield _ResolvedSource(replace(source, sensor=sensor), tables, lookups)
                return
            if not source.otherwise:
                raise UserError(f"data.sensors.{name}.columns matches no column of {list_tables(tables)[0]}.")
        elif tables:
            yield _ResolvedSource(source, tables, lookups)
        if source.otherwise:
            yield from self._resolve_sources(name, source.otherwise)

    @property
    def _table_groups(self) -> list[TablesByParticipant]:
        """The tables of the responses, of each survey, and of each sensor source and its lookup."""
        sources = [resolved for resolved_sources in self._sensor_sources.values() for resolved in resolved_sources]
        sensor_groups = [group for resolved in sources for group in (resolved.tables, resolved.lookups)]
        return [self._response_tables, *self._survey_tables.values(), *sensor_groups]

    def _select_feature_columns(
        self, name: str, source: SensorSource, sensor: PrecomputedFeatures, tables: TablesByParticipant
    ) -> PrecomputedFeatures | None:
        """Resolve the column patterns of precomputed features against the headers. Return None if none matches."""

        def read_headers() -> list[str]:
            return list(
                dict.fromkeys(header for table in list_tables(tables) for header in read_header(table, source.dialect))
            )

        cache, identities = self.execution_context.cache, repr([table.identity for table in list_tables(tables)])
        headers = cache.get_or_compute(cache.make_key("headers", self.spec_key, name, source, identities), read_headers)
        key_columns = (
            *list_sensor_columns(source, self.spec).instants,
            source.participant or self.spec.columns.participant,
        )
        return sensor.resolve_columns(
            [header for header in headers if normalize_header(header) not in map(normalize_header, key_columns)]
        )

    def _find_tables(self, patterns: list[str]) -> TablesByParticipant:
        return {participant: list(tables) for participant, tables in self.root.find_tables(patterns).items()}

    @cached_property
    def _table_digests(self) -> dict[Table, tuple[str, str | None]]:
        tables = list(dict.fromkeys(table for group in self._table_groups for table in list_tables(group)))
        execution_context = self.execution_context
        key = execution_context.cache.make_key("digests", repr([table.identity for table in tables]))
        digests = execution_context.cache.get_or_compute(
            key, lambda: execution_context.run_in_threads(_compute_table_digest, tables, "Reading files")
        )
        return dict(zip(tables, digests, strict=True))

    @property
    def _source_columns(self) -> list[tuple[Source, Columns]]:
        """Every configured source, with the columns that identify its tables."""
        spec = self.spec
        response_columns = Columns(texts=(*spec.columns.time_columns, *spec.columns.response_signs))
        sources: list[tuple[Source, Columns]] = [] if spec.protocol else [(spec, response_columns)]
        for source in spec.sensors.values():
            while source:
                sources.append((source, list_sensor_columns(source, spec)))
                source = source.otherwise
        return sources + [(source, list_survey_columns(source)) for source in spec.survey.values()]


def open_data_directory(spec: DataSpec) -> DataDirectory:
    """Open the directory `spec.path`, or without a path the synthetic demo study that `spec.synthetic` configures."""
    if spec.synthetic and not spec.path:
        return DataDirectory(get_demo_directory(spec.synthetic), spec.ignore)
    return DataDirectory(Path(spec.path or "").expanduser(), spec.ignore)


class _ResolvedSource(NamedTuple):
    """A sensor's primary or fallback source, with the data tables and lookup tables that its patterns match."""

    source: SensorSource
    tables: TablesByParticipant
    lookups: TablesByParticipant


def _compute_table_digest(table: Table) -> tuple[str, str | None]:
    return table.compute_digest()


def _infer_file_type(file_name: str, participant: str | None) -> str:
    """Strip the suffix, participant id and numbers from `file_name`. Return the suffix if nothing else remains."""
    stem = file_name.removesuffix(".gz").rpartition(".")[0]
    if participant:
        stem = re.sub(rf"(?<![^\W_]){re.escape(participant)}(?![^\W_])", "", stem)
    return re.sub(_NUMBER_PATTERN, "", stem).strip(" _-+") or file_name.rpartition(".")[2]


def _check_unmatched_files(directory: DataDirectory, sources: Iterable[tuple[Source, Columns]]) -> None:
    """Raise UserError for a file that matches a source's pattern only at a greater depth than the files that are read.

    Such a file is allowed if another source reads it, if it lacks the source's columns, or if it is an exact copy.
    """
    matches = [(source, columns, list_tables(directory.find_tables(source.patterns))) for source, columns in sources]
    matched_files = {file for _, _, files in matches for file in files}
    for source, columns, files in matches:
        is_copy = _make_copy_predicate(files)
        for pattern in filter(None, source.patterns):
            for file in directory.find_at_any_depth(pattern):
                if file not in matched_files and not is_copy(file) and _has_source_columns(file, source, columns):
                    raise UserError(
                        f"{file} is nested deeper than the files that '{pattern}' matches, and would not be read. "
                        "Move it beside them, add its pattern to `files`, or list its directory in data.ignore."
                    )


def _make_copy_predicate(files: list[DataFile]) -> Callable[[DataFile], bool]:
    """Make a predicate for a file with the name and content of one of `files`, each of which is hashed at most once."""
    files_by_name = defaultdict(list)
    for file in files:
        files_by_name[file.name].append(file)

    @cache
    def compute_digests(name: str) -> set[bytes]:
        return set(map(_compute_content_digest, files_by_name[name]))

    return lambda file: file.name in files_by_name and _compute_content_digest(file) in compute_digests(file.name)


def _compute_content_digest(file: DataFile) -> bytes:
    with file.open() as stream:
        return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]


def _has_source_columns(file: DataFile, source: Source, columns: Columns) -> bool:
    with suppress(UserError):
        return not columns.names or any(read_table(file, source.map_to_headers(columns), source.dialect))
    return False
