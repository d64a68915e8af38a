"""The study specification, `DataSpec`, and its construction from the `data` config, a study.yaml or DataFrames."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import numpy as np
import pandas as pd
import yaml
from annotated_types import Ge, Interval, Len, MinLen
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from stresspipe.data.scale import Scale, coerce_to_floats
from stresspipe.data.sources import Source, SurveySource, build_sensor_source
from stresspipe.errors import MissingDescriptionError, UserError
from stresspipe.factor import Count, Factor, NonNegative, Positive, get_factor_params
from stresspipe.io.files import FrameCollection
from stresspipe.io.formats.presets import apply_app_preset, expand_export_preset
from stresspipe.io.headers import split_aliases
from stresspipe.io.timezones import TimestampOptions, check_timezone
from stresspipe.sensors.streams import DAY, HOUR, MINUTE
from stresspipe.utils.instantiation import instantiate, protect_directories

_RESPONSE_TABLE, _SURVEY_TABLE = "reports", "survey"
_FILE_ONLY_KEYS = {"files", "path", "description", "ignore", "reader", "exports", "encoding", "synthetic"}


class ResponseColumns(Factor):
    """The column names of the response tables. A name may list aliases, as in `a|b`.

    Parameters
    ----------
    participant : str, default "participant"
        The participant id.
    time : str, default "time"
        The timestamp of the response.
    stress : str or list of str, default "stress"
        The response to predict: one item, or several to average, with `-` before a reverse-scored one.
    date : str, optional
        The date, if `time` has only a time of day. With `beep` and no `day`, it is used as `day`.
    prompt : str, optional
        The time at which the prompt was sent.
    day, beep : str, optional
        The day number or date, and the prompt number within the day. They replace `time`.
    start, end : str, optional
        The bounds of a labelled time span. They replace `time`.
    form : str, optional
        The questionnaire's name. Rows of a questionnaire that never has the response are not unanswered prompts.
    items : list of str
        Other numeric EMA items, which are available to features from the next prompt on.
    context : list of str
        Categorical items, which are available to features at the same prompt.
    """

    participant: str = "participant"
    time: str = "time"
    stress: str | Annotated[list[str], MinLen(1)] = "stress"
    date: str | None = None
    prompt: str | None = None
    day: str | None = None
    beep: str | None = None
    start: str | None = None
    end: str | None = None
    form: str | None = None
    items: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.beep and self.date and not self.day:
            self.day, self.date = self.date, None
        if isinstance(self.stress, list) and len(self.response_signs) < len(self.stress):
            raise UserError(f"data.columns.stress lists an item twice: {self.stress}.")
        if conflicts := {*self.response_signs, *self.items} & {*self.time_columns, self.prompt}:
            raise UserError(f"data.columns: '{min(conflicts)}' is a time column, so it cannot be a response or item.")
        if self.beep and not self.day:
            raise UserError("data.columns.beep needs data.columns.day: the column of day numbers or of dates.")
        if (self.day or self.start) and self.time != "time":
            key = "day" if self.day else "start"
            raise UserError(f"data.columns.{key} replaces data.columns.time, which is '{self.time}'. Set only one.")
        if self.day and (self.date or self.prompt):
            raise UserError("data.columns.day replaces the timestamp, so `date` and `prompt` have no effect.")
        if bool(self.start) != bool(self.end):
            raise UserError("Labelled spans need both data.columns.start and data.columns.end.")
        if self.start and (self.day or self.prompt):
            raise UserError("data.columns.start replaces the timestamp, so `day` and `prompt` have no effect.")

    @property
    def time_columns(self) -> tuple[str, ...]:
        """The columns that locate a prompt in time: `day` and `beep`, `start` and `end`, or `time`."""
        return tuple(filter(None, (self.day, self.beep, self.start, self.end))) or (self.time,)

    @property
    def response_signs(self) -> dict[str, int]:
        """The columns whose mean is the response, each with 1, or with -1 if it is reverse-scored."""
        if isinstance(self.stress, str):
            return {self.stress: 1}
        return {item.removeprefix("-").strip(): -1 if item.startswith("-") else 1 for item in self.stress}

    @property
    def default_construct(self) -> str:
        """The response's name in outputs, unless `data.construct` is set."""
        names = [
            get_primary_alias(name) + (" (reversed)" if sign < 0 else "") for name, sign in self.response_signs.items()
        ]
        return names[0] if len(names) == 1 else f"the mean of {', '.join(names[:-1])} and {names[-1]}"

    @property
    def item_names(self) -> list[str]:
        """The columns of `Study.items`: the components of a multi-item response, and then `items`."""
        components = list(self.response_signs) if len(self.response_signs) > 1 else []
        return list(dict.fromkeys([*components, *self.items]))


class DailyOptions(Factor):
    """The `data.daily` config: the participants, days and windows that forecasting uses.

    Parameters
    ----------
    history_days, horizon_days : list of three int, optional
        The `full`, `shorter` and `shortest` lengths. By default they are chosen from the study.
    stride_days : int, "auto" or None, default "auto"
        The days between two windows, which must then lie within the participant's record. None gives each participant
        one window. "auto" scores every day after the first, with windows that may extend past the record.
    first_days : int, optional
        Use only this many days from the start of each participant's record.
    last_date : str, optional
        Use no day after this date.
    min_answered_days : int, default 1
        The minimum count of days with a response that a participant needs.
    min_answered_share : float, default 0
        The fraction of a window's days with a response must exceed this. 0 keeps every window.
    class_starts : (int, int), optional
        The response levels, from 1, at which the second and third class begin. Two classes merge the upper two.
    """

    history_days: Annotated[list[Count], Len(3, 3)] | None = None
    horizon_days: Annotated[list[Count], Len(3, 3)] | None = None
    stride_days: Count | Literal["auto"] | None = "auto"
    first_days: Count | None = None
    last_date: str | None = None
    min_answered_days: Count = 1
    min_answered_share: Annotated[float, Interval(ge=0, lt=1)] = 0
    class_starts: tuple[Count, Count] | None = None


class InclusionCriteria(Factor):
    """The `data.inclusion` config: the values of the `preprocessing` keys of the same names when those are `auto`.

    Parameters
    ----------
    expiry_minutes : float, optional
        Responses submitted later than this after their prompt are excluded.
    min_reports : int, optional
        Participants with fewer responses are excluded.
    """

    expiry_minutes: Positive | None = None
    min_reports: Count | None = None


class SpanSampling(Factor):
    """The `data.spans` config: the prediction times within each labelled span.

    Parameters
    ----------
    every_seconds : float, default 10
        The sampling interval.
    skip_seconds : float, default 60
        The time from the start of a span to its first sample. 0 means one sampling interval.
    """

    every_seconds: Annotated[float, Ge(1)] = 10
    skip_seconds: NonNegative = 60


class DataSpec(Source):
    """The specification of one study. The parameters inherited from `Source` describe the response files.

    Parameters
    ----------
    name : str, default "study"
        The study's name, which is also its directory under `outputs/`.
    path : str, optional
        The data directory or file.
    description : str, optional
        The name of the specification file in `path`. `describe` merges that file's keys.
    synthetic : dict, optional
        The parameters of the synthetic demo study, which is generated if `path` is not set.
    construct : str, optional
        What the response measures. By default it is the response column's name.
    timezone : str, optional
        The time zone of local days and hours, and of naive timestamps.
    timezones : dict
        The time zone by participant id, for participants outside `timezone`.
    files_timezone : str, optional
        The time zone of the responses' naive timestamps if it is not the participants', as on a server.
    day_ends_at : str, optional
        The local time, before noon, at which a day ends, such as "04:00". By default it is midnight.
    completed_at : str, optional
        The earliest local time at which responses with only a date were submitted, such as "21:00".
    scale : str or list of str, default "1..5"
        The response codes from lowest to highest, or a range, which also accepts decimals.
    ignore : list of str
        Glob patterns of directories and files that are never opened.
    unanswered : list of str
        The codes of an unanswered prompt. They take precedence over `scale`.
    columns : ResponseColumns
    spans : SpanSampling
    protocol : {"wesad", "stress_predict"}, optional
        Use that dataset's built-in labelled spans in place of `files`.
    other_forms : bool, default False
        Whether rows with neither a time nor a response belong to other questionnaires, and are not unanswered prompts.
    average_simultaneous : bool, default False
        Whether different responses with one timestamp are averaged however often they occur.
    repeats_within_seconds : float, optional
        Submissions up to this far apart belong to one prompt. The default is 120, or less with dense prompts.
    inclusion : InclusionCriteria
    sensors : dict
        The config of each sensor. The constructor adds the exports' sensors, and converts each to a `SensorSource`.
    exports : dict
        The config of each device or app export.
    survey : dict
        The config of each baseline survey. The constructor converts each to a `SurveySource`.
    sensor_time : str, optional
        The default timestamp column of sensors. By default it is `columns.time`.
    sleep : str, optional
        The stream from which sleep features are computed.
    daily : DailyOptions

    Attributes
    ----------
    response_scale : Scale
        The parsed `scale`.
    day_end_ms : int
        `day_ends_at` in milliseconds after midnight.
    completion_time_ms : int or None
        `completed_at` in milliseconds after the midnight that starts the response's date. A time before `day_ends_at`
        falls on the next calendar day.
    """

    name: str = "study"
    path: str | None = None
    description: str | None = None
    synthetic: dict[str, float] | None = None
    construct: str | None = None
    timezone: str | None = None
    timezones: dict[str, str] = field(default_factory=dict)
    files_timezone: str | None = None
    day_ends_at: str | None = None
    completed_at: str | None = None
    scale: str | list[str] = "1..5"
    ignore: list[str] = field(default_factory=list)
    unanswered: list[str] = field(default_factory=list)
    columns: ResponseColumns = field(default_factory=ResponseColumns)
    spans: SpanSampling = field(default_factory=SpanSampling)
    protocol: Literal["wesad", "stress_predict"] | None = None
    other_forms: bool = False
    average_simultaneous: bool = False
    repeats_within_seconds: NonNegative | None = None
    inclusion: InclusionCriteria = field(default_factory=InclusionCriteria)
    sensors: dict[str, Any] = field(default_factory=dict)
    exports: dict[str, Any] = field(default_factory=dict)
    survey: dict[str, Any] = field(default_factory=dict)
    sensor_time: str | None = None
    sleep: str | None = None
    daily: DailyOptions = field(default_factory=DailyOptions)

    def __post_init__(self) -> None:
        exports = [expand_export_preset(name, export) for name, export in self.exports.items() if export]
        sensor_configs = {name: sensor for sensors in (*exports, self.sensors) for name, sensor in sensors.items()}
        self.sensors = {name: build_sensor_source(name, config) for name, config in sensor_configs.items() if config}
        self.survey = {
            name: instantiate(config, f"data.survey.{name}", SurveySource)
            for name, config in self.survey.items()
            if config
        }
        self.check_file_options("data")
        for name, survey in self.survey.items():
            survey.check_file_options(f"data.survey.{name}")
        self.response_scale = Scale.parse(self.scale)
        self.day_end_ms = _parse_time_of_day(self.day_ends_at, "day_ends_at", max_hour=11) or 0
        self.completion_time_ms = _parse_time_of_day(self.completed_at, "completed_at", max_hour=23)
        if self.completion_time_ms is not None and self.completion_time_ms < self.day_end_ms:
            self.completion_time_ms += DAY
        timezones = {"timezone": self.timezone, "files_timezone": self.files_timezone}
        timezones |= {f"timezones.{participant}": timezone for participant, timezone in self.timezones.items()}
        timezones |= {f"sensors.{name}.timezone": source.timezone for name, source in self.sensors.items()}
        for key, timezone in timezones.items():
            check_timezone(timezone, f"data.{key}")
        self._check_conflicts()

    def _check_conflicts(self) -> None:
        """Raise UserError for keys that contradict each other, or that another key leaves without effect."""
        if not self.columns.start and get_factor_params(self.spans) != get_factor_params(SpanSampling()):
            raise UserError("data.spans has no effect without data.columns.start and data.columns.end.")
        if self.columns.day and (self.sensors or self.day_end_ms):
            raise UserError(
                "With data.columns.day there are no timestamps, which data.sensors and data.day_ends_at need."
            )
        for key in ("completed_at", "files_timezone", "timezone_column", "clock_offset_hours"):
            if self.columns.day and getattr(self, key):
                raise UserError(
                    f"data.{key} has no effect with data.columns.day, which has no timestamps. Set only one."
                )
        if self.completed_at and (self.columns.start or self.files_timezone):
            key = "columns.start" if self.columns.start else "files_timezone"
            raise UserError(f"data.completed_at is the local time of a dated response, and conflicts with data.{key}.")
        for name, sensor in self.sensors.items():
            if sensor.date_marks and not (sensor.date or self.columns.date):
                raise UserError(f"data.sensors.{name}.date_marks has no effect without a `date` column.")
        sources: dict[str, Source] = {
            "files_timezone": self,
            **{f"sensors.{name}.timezone": source for name, source in self.sensors.items()},
        }
        for key, source in sources.items():
            if (timezone := source.timestamp_timezone) and source.local_times and source.timezone_column:
                raise UserError(
                    f"data.{key} says that the times are in {timezone}, and `local_times` that they are in the "
                    f"time zone of the column '{source.timezone_column}'. Set only one."
                )

    @property
    def timestamp_timezone(self) -> str | None:
        return self.files_timezone

    @property
    def numeric_unanswered_codes(self) -> np.ndarray:
        """The `unanswered` codes that are numbers."""
        numbers = coerce_to_floats(self.unanswered)
        return numbers[~np.isnan(numbers)]

    def get_timestamp_options(self, sensor_name: str | None = None, source: Source | None = None) -> TimestampOptions:
        """Return the timestamp parsing options of a sensor's `source`, or by default those of the responses."""
        source = source or self
        source_timezone = source.timestamp_timezone
        return TimestampOptions(
            key_prefix=f"data.sensors.{sensor_name}" if sensor_name else "data",
            timezone=source_timezone or self.timezone,
            is_timezone_explicit=bool(source_timezone),
            participant_timezones={} if source_timezone else self.timezones,
            study_timezone=self.timezone,
            missing_codes=(*source.get_missing_codes(), *([] if sensor_name else self.unanswered)),
            format=source.time_format,
            offset_hours=source.clock_offset_hours,
            local_times=source.local_times,
            is_response_source=sensor_name is None,
        )


def describe(config: dict[str, Any]) -> DataSpec:
    """Build and validate a study's specification.

    Parameters
    ----------
    config : dict
        The keys of the `data` config, such as `{"path": "my_study", "description": "study.yaml"}`. They override those
        in the file that `description` names.

    Returns
    -------
    DataSpec

    Raises
    ------
    UserError
        If the file is missing or invalid, or a key is invalid.
    """
    resolved = resolve_data_config(config)
    with protect_directories([config.get("path"), resolved.get("path")]):
        spec: DataSpec = instantiate(resolved, "data", DataSpec)
    return spec


def resolve_data_config(config: dict[str, Any]) -> dict[str, Any]:
    """Merge `config` over the study.yaml that it names, if any, and apply the `format` preset. Null keys are unset."""
    config = _drop_null_keys(config)
    if not config.get("synthetic") and not config.get("path"):
        raise UserError(f"data={config.get('name', 'study')} needs data.path: the location of the data.")
    if "description" not in config:
        return apply_app_preset(config, "data")
    root = Path(str(config["path"])).expanduser()
    if not root.exists():
        raise UserError(f"data.path: {root} does not exist.")
    file = root if root.suffix.lower() in (".yaml", ".yml") else root / config["description"]
    if not file.is_file():
        file = min((path for path in file.parent.glob("*") if path.name.lower() == file.name.lower()), default=file)
    if not file.is_file():
        advice = "For a first draft, run action=inspect on its directory." if file != root else "See docs/own-data.md."
        raise MissingDescriptionError(f"{file} does not exist. It describes your study. {advice}", root)
    try:
        file_config = yaml.load(file.read_bytes(), _StringLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(file_config, dict):
        raise UserError(
            f"{file} must hold keys and values: see docs/own-data.md. Without it, action=inspect drafts one."
        )
    del config["description"]
    config["path"] = str(file.parent / Path(str(file_config.get("path") or "")).expanduser())
    try:
        merged = OmegaConf.merge({"name": "study"}, _drop_null_keys(file_config), config)
    except (OmegaConfBaseException, TypeError) as error:
        raise UserError(f"{file} cannot be merged with the `data` overrides: {str(error).splitlines()[0]}") from error
    return apply_app_preset(cast(dict[str, Any], OmegaConf.to_container(merged)), "data")


def build_spec_from_frames(
    responses: pd.DataFrame | None,
    sensors: Mapping[str, Mapping[str, Any]],
    survey: pd.DataFrame | None,
    config: dict[str, Any],
) -> tuple[DataSpec, FrameCollection]:
    """Build the specification and the named tables of `Study.from_frames`, which are then parsed exactly as files are.

    `config` has the other keys of a study.yaml.
    """
    if file_keys := _FILE_ONLY_KEYS & config.keys():
        raise UserError(f"{min(file_keys)} has no effect on a study of DataFrames. Remove it.")
    config = apply_app_preset(config, "data")
    columns = instantiate(config.get("columns", {}), "data.columns", ResponseColumns)
    config = config | {"files": _RESPONSE_TABLE, "scale": _normalize_scale(config["scale"]), "sensors": {}}
    frames = {}
    if responses is not None:
        frames[_RESPONSE_TABLE] = _copy_input_frame(responses, _RESPONSE_TABLE)
        config["timezone"] = config["timezone"] or _get_column_timezone(frames[_RESPONSE_TABLE].get(columns.time))
    if config["timezone"] is not None:
        config["timezone"] = str(config["timezone"])
    for name, sensor in sensors.items():
        if not isinstance(sensor, Mapping) or "table" not in sensor:
            raise UserError(f"sensors['{name}'] must be a dict with the sensor's `kind` and its `table`.")
        table_name = f"sensor {name}"
        frames[table_name] = _copy_input_frame(sensor["table"], table_name)
        config["sensors"][name] = {key: sensor[key] for key in sensor if key != "table"} | {"files": table_name}
    if survey is not None:
        frames[_SURVEY_TABLE] = _copy_input_frame(survey, _SURVEY_TABLE)
        config["survey"] = {_SURVEY_TABLE: _infer_survey_config(frames[_SURVEY_TABLE], columns.participant)}
    return instantiate(config, "data", DataSpec), FrameCollection(frames)


def get_primary_alias(name: str) -> str:
    """Return the first alias of a column name such as `a|b`."""
    return split_aliases(name)[0]


class _StringLoader(yaml.SafeLoader):
    """A YAML loader that keeps `on`, `no`, `007` and dates as strings. Each key's annotation converts it later."""


_StringLoader.yaml_implicit_resolvers = {
    first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def _drop_null_keys(config: dict[str, Any]) -> dict[str, Any]:
    """Drop the keys whose value is None, also in the nested configs. For `stride_days`, None is a valid value."""
    return {
        key: _drop_null_keys(value)
        if key in ("columns", "daily", "spans", "inclusion") and isinstance(value, dict)
        else value
        for key, value in config.items()
        if value is not None or key == "stride_days"
    }


def _parse_time_of_day(text: str | None, key: str, max_hour: int) -> int | None:
    """Parse the value of `data.KEY` to milliseconds after midnight."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d\d?)(?::([0-5]\d)(?::00)?)?", text.strip())
    if not match or int(match[1]) > max_hour:
        raise UserError(f"data.{key} is '{text}'. Expected a time of day from 00:00 to {max_hour}:59.")
    return int(match[1]) * HOUR + int(match[2] or 0) * MINUTE


def _normalize_scale(scale: object) -> str | list[str]:
    """Convert a range or another iterable of response codes to a value of `data.scale`."""
    if not isinstance(scale, Iterable):
        raise UserError(f"scale is {scale!r}. Expected the response codes from lowest to highest, such as range(1, 6).")
    if isinstance(scale, range) and len(scale) and abs(scale.step) == 1:
        return f"{scale[0]}..{scale[-1]}"
    return scale if isinstance(scale, str) else list(map(str, scale))


def _copy_input_frame(frame: object, name: str) -> pd.DataFrame:
    """Copy `frame` with its named index levels as columns, so that the caller's later edits do not affect the study."""
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"The table '{name}' must be a pandas DataFrame, not a {type(frame).__name__}.")
    index_names = [level for level in frame.index.names if level is not None and level not in frame.columns]
    table = frame.reset_index(index_names) if index_names else frame
    return table.reset_index(drop=True).rename(columns=str).copy()


def _get_column_timezone(times: object) -> str | None:
    """Return the IANA time zone of a datetime column, or None. UTC is a storage format, and implies no location."""
    if not (isinstance(times, pd.Series) and isinstance(times.dtype, pd.DatetimeTZDtype)):
        return None
    timezone = str(times.dtype.tz)
    return timezone if "/" in timezone and not timezone.startswith("tzfile") else None


def _infer_survey_config(survey: pd.DataFrame, id_column: str) -> dict[str, Any]:
    """List the numeric columns of `survey` under `columns`, and the others under `categories`."""
    items = survey.drop(columns=id_column, errors="ignore")
    numeric_columns = list(items.select_dtypes("number"))
    return {
        "files": _SURVEY_TABLE,
        "columns": numeric_columns,
        "categories": [name for name in items if name not in numeric_columns],
    }
