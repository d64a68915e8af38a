"""`Study` and `Participant`: EMA responses, the baseline survey, and sensor data that is read on demand."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from stresspipe.data.availability import ONE_DAY, is_daily
from stresspipe.data.exclusions import PROMPT_UNIT, get_response_unit
from stresspipe.data.loader import StudyLoader, open_data_directory
from stresspipe.data.participant_ids import check_source_ids
from stresspipe.data.responses import REPEATED_SUBMISSIONS
from stresspipe.data.scale import Scale
from stresspipe.data.spec import DataSpec, build_spec_from_frames
from stresspipe.errors import UserError
from stresspipe.factor import Factor
from stresspipe.io.files import FrameCollection, hash_frame
from stresspipe.sensors.base import Recording
from stresspipe.sensors.local_time import Timezone
from stresspipe.sensors.signal import Signal, SignalName
from stresspipe.sensors.streams import DAY, Stream
from stresspipe.utils.cache import hash_repr
from stresspipe.utils.parallel import ExecutionContext

# For each state sensor, the categories that get features.
Vocabulary = dict[str, list[str]]


@dataclass(frozen=True)
class PromptSeries:
    """How the prompts of a study became a binary series.

    Attributes
    ----------
    expiry_ms : int
        A prompt is answered if its response came within this time, after which its outcome is available. The `time`
        of a row of `Study.reports` is therefore this long after its prompt. It is 0 with day and beep numbers.
    late_count : int
        The number of prompts that count as unanswered because their response came later.
    has_latencies : bool
        Whether any response has a later time than its prompt.
    """

    expiry_ms: int
    late_count: int
    has_latencies: bool


class Study:
    """One study's data, with its response scale, time zone and sensor categories.

    Create one with `Study.from_frames` or `stresspipe.read_study`.

    Parameters
    ----------
    spec : DataSpec
        The study's specification, from `stresspipe.data.spec.describe`.
    execution_context : ExecutionContext, optional
        The cache and the parallelism for reading. By default nothing is cached.
    frames : FrameCollection, optional
        In-memory tables to read in place of the files under `spec.path`.
    require_responses : bool, default True
        Whether a study without any response is an error.

    Attributes
    ----------
    name, construct : str
        The study's name, and the construct that its responses measure, such as "anxiety".
    scale : Scale
        The response scale.
    level_step : float
        The difference in `level` between adjacent response codes. It is 1 unless the study was mapped onto `scale`.
    calendar : Calendar
        Local days and hours: the study's time zone, and those of participants who were elsewhere.
    people : list of str
        The sorted ids of all prompted participants.
    reports : DataFrame
        One row per EMA response, sorted by `participant` and `time` (Unix milliseconds). `level` is the response's
        ordinal position on the scale, from 1.
    items, context : DataFrame
        The other numeric items and the categorical context items, by name, with the rows of `reports`.
    unanswered : DataFrame
        The `participant` and `time` of each unanswered prompt.
    unanswered_counts : dict
        Each participant's count of unanswered prompts, including those without a time.
    prompt_log : DataFrame or None
        For each row of the questionnaire, the `participant` and the times at which it was `sent` and `answered`, in
        Unix milliseconds or NaN. None if no column has the prompt times.
    prompt_series : PromptSeries or None
        Set if `reports` has the outcome of each prompt in place of the responses, as `target=receptivity` reads it.
    sensors : dict
        Each sensor's tables, which are read one participant at a time.
    withheld_sensors : list of str
        The sensors that the study has, but that `select_sensors` removed from `sensors`.
    dropped : dict
        The count of response rows that each loading rule dropped.
    repeat_window : float
        Submissions up to this many milliseconds apart belong to one prompt.
    cautions : list of str
        Warnings about how the study was loaded.
    synthetic : bool
        Whether the data was generated.
    fingerprint : str
        A digest of the content of all input tables.
    """

    def __init__(
        self,
        spec: DataSpec,
        execution_context: ExecutionContext | None = None,
        *,
        frames: FrameCollection | None = None,
        require_responses: bool = True,
    ) -> None:
        if not isinstance(spec, DataSpec):
            raise UserError("Use Study.from_frames for DataFrames, and stresspipe.read_study for files.")
        self._loader = loader = StudyLoader(
            spec, frames or open_data_directory(spec), execution_context or ExecutionContext()
        )
        responses = loader.load_responses(required=require_responses)
        self.spec, self.name, self.synthetic = spec, spec.name, loader.is_synthetic
        self.scale, self.construct = spec.response_scale, spec.construct or spec.columns.default_construct
        self.level_step = 1.0
        self.calendar = loader.build_calendar(responses)
        # The copy stores the items as one block, from which a participant's rows are selected faster.
        self.reports, self.items, self.context = responses.frame, responses.items.copy(), responses.context
        self.people, self.unanswered, self.dropped = responses.participant_ids, responses.unanswered, responses.dropped
        self.unanswered_counts, self.repeat_window = responses.unanswered_counts, responses.repeat_window_ms
        self.prompt_log = responses.prompt_log
        self.prompt_series: PromptSeries | None = None
        self.sensors = loader.open_sensors(self.calendar, self.people)
        self.withheld_sensors: list[str] = []
        self.fingerprint = loader.fingerprint
        self.cautions = loader.list_warnings() + self._list_warnings()
        check_source_ids(
            self.people, {f"sensor '{name}'": sensor.ids_in_paths for name, sensor in self.sensors.items()}
        )

    @classmethod
    def from_frames(
        cls,
        reports: pd.DataFrame | None,
        *,
        scale: range | str | Sequence[object] = range(1, 6),
        timezone: str | None = None,
        sensors: Mapping[str, Mapping[str, Any]] | None = None,
        survey: pd.DataFrame | None = None,
        **config: Any,
    ) -> Self:
        """Build a study from DataFrames, which are validated and parsed exactly as files are.

        Parameters
        ----------
        reports : DataFrame or None
            One row per EMA prompt, with `participant`, `time` and `stress`, or the names given in `columns`.
            For prediction with a saved model, the prompts may be unanswered, or with `sensors` it may be None.
        scale : range, str or list, default range(1, 6)
            The response codes from lowest to highest. A range, such as `range(0, 101)` or "0..100", accepts decimals.
        timezone : str, optional
            An IANA name such as "Europe/Oslo". By default it is the time zone of the `time` column.
        sensors : dict, optional
            For each name, a dict of the sensor's `table` and its keys as in a study.yaml. The table has the rows of
            all participants. By default its participant and time columns are named as in `reports`.
        survey : DataFrame, optional
            One row per participant. Numeric columns are used unchanged, and other columns are one-hot encoded.
        **config
            Further keys of a study.yaml, such as `name`, `construct`, `columns`, `unanswered` or `daily`.

        Returns
        -------
        Study

        Raises
        ------
        UserError
            If a table or a key is invalid. The message names the table, column and row.

        Examples
        --------
        >>> reports = pd.DataFrame({"id": ["ann", "bo"], "time": ["2024-05-01", "2024-05-02"], "worry": [2, 4.5]})
        >>> Study.from_frames(reports, columns={"participant": "id", "stress": "worry"})
        <Study 'study': 2 responses on worry (1, 2, 3, 4, 5) by 2 participants, in UTC; no sensors>
        """
        config = config | {"scale": scale, "timezone": timezone}
        spec, frames = build_spec_from_frames(reports, sensors or {}, survey, config)
        return cls(spec, frames=frames, require_responses=False)

    def __repr__(self) -> str:
        summary = (
            f"{len(self.reports):,} responses on {self.construct} ({self.scale}) by {len(self.people):,} participants"
        )
        time_basis = f"in {self.zone}" if self.calendar.has_timestamps else "by day and beep"
        return f"<Study '{self.name}': {summary}, {time_basis}; {', '.join(self.sensors) or 'no sensors'}>"

    @property
    def zone(self) -> str:
        """The study's time zone."""
        return self.calendar.timezone

    @property
    def has_spans(self) -> bool:
        """Whether the rows of `reports` are prediction times sampled within labelled spans."""
        return bool(self.spec.columns.start)

    @property
    def response_unit(self) -> str:
        """The noun for one row of `reports`."""
        return PROMPT_UNIT if self.prompt_series else get_response_unit(self.has_spans)

    @property
    def outcome_delay_ms(self) -> int:
        """How long after the time of its target each row of `reports` is available: the expiry in a prompt series."""
        return self.prompt_series.expiry_ms if self.prompt_series else 0

    @property
    def cache_key(self) -> str:
        """A digest that changes whenever a result could, including after an in-memory edit of `reports`."""
        tables = (self.reports, self.items, self.context, self.unanswered, self.prompt_log)
        digests = [hash_frame(table) for table in tables if table is not None]
        scale = (self.scale.codes, self.level_step)
        metadata = (scale, self.construct, self.calendar, list(self.sensors), self.synthetic)
        return hash_repr((self._loader.spec_key, self.fingerprint, metadata, digests, self.prompt_series))

    @cached_property
    def survey(self) -> pd.DataFrame:
        """The baseline survey, with numeric columns and boolean one-hot columns, indexed by participant."""
        return self._loader.load_survey(self.people)

    @property
    def vocabulary(self) -> Vocabulary:
        """The most frequent categories of each state sensor that has neither `values` nor `labels`."""
        return {name: sensor.categories for name, sensor in self.sensors.items() if sensor.categories is not None}

    @property
    def outlier_counts(self) -> dict[str, int]:
        """The count of values that `outlier_mads` dropped, under "outliers of NAME" for each sensor that sets it."""
        counts = {name: sensor.outlier_count for name, sensor in self.sensors.items()}
        return {f"outliers of {name}": count for name, count in counts.items() if count is not None}

    def list_unread_quantities(self) -> dict[str, list[str]]:
        """List each export's file types that no sensor reads, and the skipped record types of the files read so far."""
        unread = self._loader.list_unread_files()
        for tables in self.sensors.values():
            if tables.source.export and tables.unread_quantities:
                unread[tables.source.export] = unread.get(tables.source.export, set()) | tables.unread_quantities
        return {name: sorted(quantities, key=str.casefold) for name, quantities in unread.items() if quantities}

    def get_participants(self, participant_ids: Sequence[str]) -> list[Participant]:
        """Return the `Participant` of each id. The ids in the sensor tables are validated here, cached or not."""
        check_source_ids(
            self.people, {f"sensor '{name}'": sensor.participant_ids for name, sensor in self.sensors.items()}
        )
        row_indices, vocabulary = self.reports.groupby("participant").indices, self.vocabulary

        def select_reports(indices: np.ndarray | None) -> pd.DataFrame:
            if indices is None:
                return self.reports.iloc[:0]
            # A slice is ten times as fast, and only an in-memory edit of `reports` can interleave participants.
            is_contiguous = indices[-1] - indices[0] == len(indices) - 1
            return self.reports.iloc[slice(indices[0], indices[-1] + 1) if is_contiguous else indices]

        return [
            Participant(self, participant, select_reports(row_indices.get(participant)), vocabulary)
            for participant in participant_ids
        ]

    def person(self, participant: str) -> Participant:
        """Return the responses and sensor streams of the participant with the id `participant`."""
        return self.get_participants([participant])[0]

    def copy_with(self, **attributes: Any) -> Self:
        """Return a shallow copy with `attributes` replaced. Raise TypeError for a name that is not an attribute."""
        if unknown_names := sorted(attributes.keys() - vars(self).keys()):
            raise TypeError(f"copy_with got {unknown_names}, which are not attributes of a Study.")
        study = copy.copy(self)
        for name, value in attributes.items():
            setattr(study, name, value)
        return study

    def select_responses(self, index: pd.Index) -> Self:
        """Return the study with only the responses whose row labels are in `index`."""
        if len(index) == len(self.reports):
            return self
        tables = {"reports": self.reports, "items": self.items, "context": self.context}
        return self.copy_with(**{name: table.loc[index] for name, table in tables.items()})

    def restore_repeats(self) -> Self:
        """Return the study with the repeated submissions that the default `repeats_within_seconds` removes."""
        if self.spec.repeats_within_seconds is not None:
            return self
        if not self.dropped.get(REPEATED_SUBMISSIONS):
            return self.copy_with(repeat_window=0)
        spec = copy.copy(self.spec).set_params(repeats_within_seconds=0)
        responses = replace(self._loader, spec=spec).load_responses(required=False)
        tables = {"reports": responses.frame, "items": responses.items, "context": responses.context}
        return self.copy_with(**tables, dropped=responses.dropped, repeat_window=0)

    @property
    def has_only_dates(self) -> bool:
        """Whether the responses have dates and no time of day."""
        return is_daily(self.reports["time"].to_numpy(), self.calendar.to_local_times(self.reports) % DAY == 0)

    def move_dated_responses_to_day_end(self) -> Self:
        """Return the study with date-only responses moved to the last millisecond of their day.

        Such a response may have been submitted at any hour, so no prediction within that day may use it.
        """
        if not self.has_only_dates:
            return self
        timezones = self.reports["participant"].map(self.spec.timezones).astype("str").fillna(self.zone)
        day_end_times = (
            self.reports["time"]
            .groupby(timezones)
            .transform(lambda times: ONE_DAY.compute_available_at(times.to_numpy(), times.name))
        )
        return self.copy_with(reports=self.reports.assign(time=day_end_times))

    def _list_warnings(self) -> list[str]:
        """List warnings about time zones, partly answered responses and ambiguous codes."""
        warnings = []
        if self.calendar.has_timestamps and not self.spec.timezone and (self.reports["time"] % DAY).any():
            time_basis = "the UTC offsets in the data" if self.calendar.participant_timezones else self.zone
            warnings.append(f"data.timezone is not set, so days and hours follow {time_basis}.")
        elif traveller_ids := self.calendar.participant_timezones.keys() - self.spec.timezones.keys():
            warnings.append(
                f"{len(traveller_ids):,} of the participants responded from outside {self.zone}. "
                "Their local time is used."
            )
        response_items = self.items.reindex(columns=list(self.spec.columns.response_signs))
        if response_items.shape[1] > 1 and (incomplete_count := response_items.isna().any(axis=1).sum()):
            warnings.append(f"{incomplete_count:,} responses lack an item, and are the mean of the others.")
        codes = self.spec.numeric_unanswered_codes
        if names := [name for name in self.items if len(codes) and self.items[name].isin(codes).any()]:
            warnings.append(
                f"A code of data.unanswered is a plausible value of {', '.join(names)}, and was kept there. "
                "If it marks a missing value in every item, list it in data.missing."
            )
        return warnings


@dataclass
class Participant:
    """One participant's responses and sensor streams.

    Attributes
    ----------
    study : Study
    participant : str
        The participant id.
    reports : DataFrame
        The participant's rows of `study.reports`.
    vocabulary : dict
        The categories that get features, for each state sensor that does not list them.
    """

    study: Study
    participant: str
    reports: pd.DataFrame
    vocabulary: Vocabulary

    @property
    def sensor_cache_key(self) -> list[object]:
        """The components of a cache key that changes whenever the participant's streams or local times could."""
        sensor_keys = [sensor.compute_cache_key(self.participant) for sensor in self.study.sensors.values()]
        time_params = (
            self.zone,
            self.study.calendar.day_end_ms,
            self.study.calendar.has_timestamps,
            self.study.has_spans,
        )
        return [self.participant, repr(time_params), self.study.spec.sleep, sensor_keys, self.vocabulary]

    @property
    def zone(self) -> Timezone:
        """The participant's time zone, or their time zone history if they travelled."""
        return self.study.calendar.get_timezone(self.participant)

    @property
    def items(self) -> pd.DataFrame:
        """The participant's rows of `study.items`."""
        return self.study.items.reindex(self.reports.index)

    @property
    def response_cache_key(self) -> list[object]:
        """The components of a cache key that changes whenever the participant's responses, items or scale do."""
        tables = (self.reports[["time", "level"]], self.items)
        return [self.study.scale.top_level, list(self.items), *(table.to_numpy(float) for table in tables)]

    @cached_property
    def streams(self) -> dict[str, Stream]:
        """The streams of all sensors, by name. They are read on first access, and kept until `clear_stream_cache`."""
        streams: dict[str, Stream] = {}
        for name, tables in self.study.sensors.items():
            streams |= self.build_streams(name, tables.read(self.participant)[0])
        return streams

    def read_signal(self, name: SignalName) -> tuple[str, Signal] | None:
        """Read the physiological signal `name` from the first sensor that records it.

        Return the sensor's name and the participant's signal, or None if no sensor of the study records it.
        """
        for sensor_name, tables in self.study.sensors.items():
            if tables.source.physiological_signal == name:
                return sensor_name, tables.source.sensor.extract_signal(tables.read(self.participant)[0])
        return None

    def clear_stream_cache(self) -> None:
        """Release the memory of the cached `streams`."""
        vars(self).pop("streams", None)

    def build_streams(self, name: str, recording: Recording) -> dict[str, Stream]:
        """Build the streams of the sensor `name` from `recording`, keyed by `name` or `name.suffix`."""
        sensor = self.study.sensors[name].source.sensor
        if name in self.vocabulary:
            sensor = copy.copy(sensor).set_params(values=self.vocabulary[name])
        streams = {}
        for suffix, stream in sensor.streams(recording).items():
            # An aggregate is valid until the next one is due, and `max_gap` counts from then.
            max_gap = stream.max_gap + recording.max_step_ms
            streams[f"{name}.{suffix}" if suffix else name] = replace(stream, max_gap=max_gap, sensor=name)
        return streams


class ResponseSpec(Factor):
    """The scale, construct and items of the EMA response that is predicted.

    Parameters
    ----------
    scale : Scale
    construct : str
        What the response measures, such as "anxiety".
    item_signs : dict
        The columns whose mean is the response, each with 1, or with -1 if it is reverse-scored.
    has_integer_levels : bool
        Whether every response level in the study is an integer.
    """

    scale: Scale
    construct: str
    item_signs: dict[str, int]
    has_integer_levels: bool

    @classmethod
    def from_study(cls, study: Study) -> Self:
        """Build the response specification of `study`."""
        has_integer_levels = bool((study.reports["level"] % 1 == 0).all())
        item_signs = study.spec.columns.response_signs
        return cls(
            scale=study.scale, construct=study.construct, item_signs=item_signs, has_integer_levels=has_integer_levels
        )

    @property
    def construct_suffix(self) -> str:
        """The text " on CONSTRUCT", to follow "responses" in a sentence. Empty if there is no construct."""
        return f" on {self.construct}" if self.construct else ""
