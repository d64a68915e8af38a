"""Lazy access to one sensor's tables, one participant at a time."""

import copy
import pickle
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from stresspipe.data.calendar import Calendar
from stresspipe.data.rows import read_rows
from stresspipe.data.sensor_rows import (
    OVERLAPPING,
    RowChunk,
    SensorRowReader,
    concatenate_chunks,
    fill_recording_gaps,
    make_empty_frame,
)
from stresspipe.data.sources import SensorSource, Source
from stresspipe.data.spec import DataSpec
from stresspipe.data.survey import MAX_CATEGORY_COUNT
from stresspipe.errors import UserError
from stresspipe.io.files import Table, TablesByParticipant
from stresspipe.io.timezones import MISSING_TIMESTAMP
from stresspipe.sensors.base import Recording
from stresspipe.sensors.generic import ContinuousSensor, StateSensor
from stresspipe.utils.parallel import ExecutionContext

_MAX_SPOOL_MEMORY_BYTES = 200 * 2**20
_MAX_CACHED_ROW_COUNT = 500_000
# Reading a short recording is mostly a fixed cost, so the first ones stay cached, up to a total row count.
_MAX_SHORT_ROW_COUNT, _MAX_RETAINED_ROW_COUNT = 20_000, 2_500_000
# Participants are read in parallel threads, and only the first thread may read the multi-participant tables.
_SPOOL_LOCK = threading.Lock()


@dataclass
class SensorTables:
    """One sensor's tables, which are read on demand.

    Attributes
    ----------
    name : str
    source : SensorSource
    spec : DataSpec
    calendar : Calendar
    study_participant_ids : list of str
        The participants in the response tables.
    tables, lookups : dict
        The data tables and the lookup tables, by the participant id in their path. Multi-participant tables are under
        the key None.
    digests : dict
        The content digest of each table.
    spec_key : str
        The cache key of the study's specification.
    execution_context : ExecutionContext
    fallback : SensorTables, optional
        A coarser source of the same quantity in an export, which fills this one's gaps.
    cutoff : int, optional
        If set, only the rows that were available before this time, in Unix milliseconds, are returned.
    unread_quantities : set of str
        The quantities that the file reader has skipped in the tables read so far.
    """

    name: str
    source: SensorSource
    spec: DataSpec
    calendar: Calendar
    study_participant_ids: list[str]
    tables: TablesByParticipant
    lookups: TablesByParticipant
    digests: dict[Table, tuple[str, str | None]]
    spec_key: str
    execution_context: ExecutionContext
    fallback: SensorTables | None = None
    cutoff: int | None = None

    def __post_init__(self) -> None:
        self.unread_quantities: set[str] = set()
        self._spool: _PartitionSpool | None = None
        self._dropped_on_spool: Counter[str] = Counter()
        self._recording_cache: dict[str, tuple[Recording, Counter[str]]] = {}
        self._short_recordings: dict[str, tuple[Recording, Counter[str]]] = {}
        self._retained_row_count = 0

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_spool": None, "_recording_cache": {}, "_short_recordings": {}, "_retained_row_count": 0}

    def read(self, participant: str) -> tuple[Recording, Counter[str]]:
        """Read the participant's recording, with gaps filled from `fallback`, and the dropped row count by rule."""
        cached = self._short_recordings.get(participant) or self._recording_cache.get(participant)
        recording, dropped = cached or self._read_primary_recording(participant)
        has_capacity = self._retained_row_count < _MAX_RETAINED_ROW_COUNT
        if not cached and has_capacity and len(recording.times) < _MAX_SHORT_ROW_COUNT:
            self._short_recordings[participant] = recording, dropped.copy()
            self._retained_row_count += len(recording.times)
        # Scoring one participant reads their recording several times in succession, so the latest is cached.
        is_cacheable = len(recording.times) < _MAX_CACHED_ROW_COUNT
        self._recording_cache = {participant: (recording, dropped.copy())} if is_cacheable else {}
        if self.fallback is not None:
            fallback_recording, fallback_dropped = self.fallback.read(participant)
            total_count = len(recording.times) + len(fallback_recording.times)
            recording = fill_recording_gaps(recording, fallback_recording, self.source.sensor.needs())
            dropped = dropped + fallback_dropped + Counter({OVERLAPPING: total_count - len(recording.times)})
        if self.cutoff is not None:
            row_count = np.searchsorted(recording.times, self.cutoff)
            recording = replace(recording, times=recording.times[:row_count], table=recording.table[:row_count])
        return recording, dropped

    def truncate(self, cutoff: int) -> Self:
        """Return a view of the rows that were available before `cutoff`, in Unix milliseconds.

        The view shares the rows that have been read, and keeps the `categories` if they have been computed.
        """
        view = self._copy_without_derived_values()
        view.cutoff, view._spool, view._recording_cache = cutoff, self._spool, self._recording_cache
        return view

    def compute_cache_key(self, participant: str) -> str:
        """Compute a key that changes whenever the participant's recording could."""
        groups = [by_id.get(key, []) for by_id in (self.tables, self.lookups) for key in (None, participant)]
        digests = [self.digests[table] for group in groups for table in group]
        return repr((self._source_key, digests, self.fallback and self.fallback.compute_cache_key(participant)))

    def copy_with_source(self, source: SensorSource, categories: list[str] | None) -> Self:
        """Return a copy that reads the same tables under `source`, and with another study's state `categories`."""
        tables = self._copy_without_derived_values()
        tables.source, tables.categories = source, categories
        return tables

    @property
    def ids_in_paths(self) -> list[str]:
        """The participant ids in the file paths, which are known without reading a table."""
        return [*filter(None, self.tables), *(self.fallback.ids_in_paths if self.fallback else [])]

    @cached_property
    def participant_ids(self) -> set[str]:
        """The ids of all participants with rows of this sensor or its fallback, including those without responses."""
        row_ids = self._fetch_cached("ids", lambda: self._load_spool().participant_ids) if None in self.tables else []
        return {*self.ids_in_paths, *row_ids, *(self.fallback.participant_ids if self.fallback else ())}

    @cached_property
    def categories(self) -> list[str] | None:
        """The `MAX_CATEGORY_COUNT` most frequent of `all_categories`, sorted by name."""
        return None if self.all_categories is None else sorted(self.all_categories[:MAX_CATEGORY_COUNT])

    @cached_property
    def all_categories(self) -> list[str] | None:
        """The categories by descending frequency. None unless this is a state sensor without `values` or `labels`."""
        sensor = self.source.sensor
        if not isinstance(sensor, StateSensor) or sensor.values or sensor.labels:
            return None

        def count_categories(recording: Recording) -> Counter[str]:
            codes, names = recording.factorize(sensor.column)
            counts = np.bincount(codes[codes >= 0], minlength=len(names))
            return Counter(dict(zip(names, counts, strict=True)))

        counts = self._fetch_cached("categories", lambda: sum(self._map_recordings(count_categories), Counter[str]()))
        return sorted(counts, key=lambda name: (-counts[name], name))

    @cached_property
    def outlier_count(self) -> int | None:
        """The count of values that `outlier_mads` drops, or None if that key is not set."""
        sensor = self.source.sensor
        if not (isinstance(sensor, ContinuousSensor) and sensor.outlier_mads):
            return None

        def count_outliers(recording: Recording) -> int:
            return sum(stream.outlier_count for stream in sensor.build_continuous_streams(recording).values())

        return self._fetch_cached("outliers", lambda: sum(self._map_recordings(count_outliers)))

    def _read_primary_recording(self, participant: str) -> tuple[Recording, Counter[str]]:
        """Read the participant's rows of `tables`, ignoring `fallback` and `cutoff`."""
        reader, dropped = self._row_reader, Counter[str]()
        chunks: list[RowChunk] = [
            frame for frame, _ in reader.read_chunks(self.tables.get(participant, []), participant, dropped)
        ]
        if None in self.tables:
            chunks += self._load_spool().read_partition(participant)
            # The rows dropped from multi-participant tables are counted once, under the first participant.
            dropped.update(self._dropped_on_spool if self.study_participant_ids[:1] == [participant] else {})
        if chunks:
            frame, period_ms, dropped_on_assembly = reader.assemble_rows(concatenate_chunks(chunks), participant)
            dropped += dropped_on_assembly
        else:
            frame, period_ms = make_empty_frame(reader.columns), 0
        times, timezone = frame[reader.columns.instants[0]].to_numpy(), self.calendar.get_timezone(participant)
        return Recording(times, frame, timezone, self._read_lookup(participant), period_ms), dropped

    @property
    def _row_reader(self) -> SensorRowReader:
        return SensorRowReader(self.name, self.source, self.spec, self.calendar, self.unread_quantities)

    def _copy_without_derived_values(self) -> Self:
        """Copy without the rows that have been read and the cached properties that depend on `source` or `cutoff`."""
        tables = copy.copy(self)
        for name in ("outlier_count", "_source_key"):
            vars(tables).pop(name, None)
        return tables

    @cached_property
    def _source_key(self) -> str:
        """The cache key of everything that determines the recordings, except the tables and the fallback."""
        cache = self.execution_context.cache
        return cache.make_key(self.name, self.spec_key, self.source, self.calendar.timezone, self.cutoff)

    @property
    def _content_key(self) -> str:
        """A key that changes whenever any participant's recording could."""
        fallback_key = self.fallback and self.fallback._content_key
        return repr((self._source_key, [*self.tables, *self.digests.values()], fallback_key))

    def _map_recordings[T](self, function: Callable[[Recording], T]) -> list[T]:
        """Apply `function` to the recording of each participant in the study, in parallel threads."""
        label = f"Scanning {self.name}"
        return self.execution_context.run_in_threads(
            lambda participant: function(self.read(participant)[0]), self.study_participant_ids, label
        )

    def _fetch_cached[T](self, result_name: str, compute: Callable[[], T]) -> T:
        """Return the result of `compute` through the disk cache, keyed by `result_name` and `_content_key`."""
        cache = self.execution_context.cache
        return cache.get_or_compute(cache.make_key(result_name, self._content_key, self.study_participant_ids), compute)

    def _load_spool(self) -> _PartitionSpool:
        """Return the rows of the multi-participant tables, partitioned by participant. The first call reads them."""
        with _SPOOL_LOCK:
            if self._spool is None:
                spool, self._dropped_on_spool = _PartitionSpool(), Counter()
                reader = self._row_reader
                for frame, participant_ids in reader.read_chunks(self.tables[None], None, self._dropped_on_spool):
                    if (pd.isna(participant_ids) & (frame[reader.columns.instants[0]] != MISSING_TIMESTAMP)).any():
                        raise UserError(f"{self.tables[None][0]} has rows with a time but no '{reader.id_column}'.")
                    spool.append_rows(frame, participant_ids)
                self._spool = spool
        return self._spool

    def _read_lookup(self, participant: str) -> pd.DataFrame | None:
        """Read the participant's lookup tables, or else the shared ones. Return None if the sensor has no lookup."""
        if not self.lookups:
            return None
        columns = self.source.sensor.get_lookup_columns()
        tables = self.lookups.get(participant, self.lookups.get(None, []))
        frames = [rows.frame for table in tables for rows in read_rows(table, Source(), columns)]
        return concatenate_chunks(frames) if frames else make_empty_frame(columns)


class _PartitionSpool:
    """Rows partitioned by participant, in a temporary file that spills to disk above `_MAX_SPOOL_MEMORY_BYTES`."""

    def __init__(self) -> None:
        # The file is anonymous, so it is deleted however the process exits.
        self._file = tempfile.SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        self._byte_offsets: dict[str, list[int]] = defaultdict(list)
        self._lock = threading.Lock()

    def __del__(self) -> None:
        self._file.close()

    @property
    def participant_ids(self) -> list[str]:
        return list(self._byte_offsets)

    def append_rows(self, frame: pd.DataFrame, participant_ids: pd.Series) -> None:
        """Append each row of `frame` to the partition of its id in `participant_ids`."""
        columns = {name: column.array for name, column in frame.items()}
        for participant, row_indices in frame.groupby(participant_ids, observed=True).indices.items():
            self._byte_offsets[participant].append(self._file.tell())
            chunk = {name: _take_column_rows(column, row_indices) for name, column in columns.items()}
            pickle.dump(chunk, self._file, protocol=5)

    def read_partition(self, participant: str) -> list[RowChunk]:
        """Read the participant's chunks in the order in which they were appended. This method is thread-safe."""
        chunks = []
        with self._lock:
            for byte_offset in self._byte_offsets.get(participant, []):
                self._file.seek(byte_offset)
                chunks.append(pickle.load(self._file))
        return chunks


def _take_column_rows(column: pd.api.extensions.ExtensionArray, row_indices: np.ndarray) -> np.ndarray | pd.Categorical:
    """Select rows of `column` and drop unused categories, whose cost would be quadratic in the participant count."""
    if not isinstance(column, pd.Categorical):
        return np.asarray(column)[row_indices]
    codes = column.codes[row_indices]
    used_codes = np.unique(codes[codes >= 0])
    return pd.Categorical.from_codes(
        np.where(codes < 0, -1, np.searchsorted(used_codes, codes)), column.categories[used_codes]
    )
