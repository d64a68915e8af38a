"""Source specifications: the files and parsing options of a study's responses, sensors and surveys."""

import codecs
from collections.abc import Collection
from dataclasses import field
from typing import Annotated, Any, Literal

from annotated_types import Interval

from stresspipe.data.availability import Period
from stresspipe.errors import UserError, suggest_closest
from stresspipe.factor import Factor, Positive, get_factor_params
from stresspipe.io.files import Dialect, Reader
from stresspipe.io.tables import check_wide_template
from stresspipe.sensors.base import Columns, Sensor
from stresspipe.sensors.signal import SignalName
from stresspipe.utils.instantiation import instantiate, resolve_target
from stresspipe.utils.protocols import get_signature_parameters

ValidRange = tuple[float, float]
# The keys of the maximum gap, each with the count of its units in one hour.
_UNITS_PER_HOUR = {"max_gap_minutes": 60, "max_gap_hours": 1}
SENSOR_KINDS = {
    "level": "generic.ContinuousSensor",
    "heart_rate": "generic.HeartRate",
    "features": "generic.PrecomputedFeatures",
    "state": "generic.StateSensor",
    "event": "generic.EventSensor",
    "counter": "generic.CounterSensor",
    "interval": "generic.IntervalSensor",
    "gps": "location.Location",
    "screen": "phone.Screen",
    "apps": "phone.AppUsage",
    "connectivity": "phone.Connectivity",
    "eda": "eda.EdaSensor",
    "pulse_wave": "ppg.PpgSensor",
    "wifi": "phone.WifiScans",
    "installed_apps": "phone.InstalledApps",
    "aware_screen": "phone.AwareScreen",
    "aware_calls": "phone.AwareCalls",
}
COLUMN_PLACEHOLDER = "a column"
_KIND_BY_CLASS_PATH = {f"stresspipe.sensors.{class_path}": kind for kind, class_path in SENSOR_KINDS.items()}
# AwareActivity only accepts more aliases of the same labels, and saved models record it as a state sensor.
_KIND_BY_CLASS_PATH["stresspipe.sensors.phone.AwareActivity"] = "state"


class Source(Factor):
    """A set of files with one layout, and the options for parsing them.

    Parameters
    ----------
    files : str or list of str
        Glob patterns. `{participant}` captures the participant id from the path; without it, a column has the id.
    reader : Reader, optional
        A custom reader that converts each file to a DataFrame.
    encoding : str, optional
        The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    decimal_mark : {".", ","}, optional
        Needed only if the numbers are ambiguous.
    column_names : list of str
        The column names of files without a header row.
    wide : str, optional
        The header template of a wide-format table.
    headers : dict
        Maps a configured column name to its header in the files.
    where, unless : dict
        Row filters, from column name to values. A row is kept if it matches all of `where` and none of `unless`.
    missing : list of str or dict, optional
        Missing-value codes, for all columns or by column.
    valid : (float, float) or dict, optional
        The inclusive range outside which a number is missing, for all columns or by column.
    time_format : str, optional
        An epoch unit (`s`, `ms`, `us`, `ns`) or a strptime format. Needed only if the timestamps are ambiguous.
    timezone_column : str, optional
        The column with each row's time zone or UTC offset.
    local_times : bool, default False
        Whether the timestamps are in local time although they are epoch numbers or are marked as UTC.
    clock_offset_hours : float, default 0
        A correction that is added to every timestamp.
    skip_files_without_columns : bool, default False
        Whether a file that lacks the required columns is treated as empty.
    """

    files: str | list[str] = ""
    reader: Reader | None = None
    encoding: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    column_names: list[str] = field(default_factory=list)
    wide: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    where: dict[str, str | list[str]] = field(default_factory=dict)
    unless: dict[str, str | list[str]] = field(default_factory=dict)
    missing: list[str] | dict[str, list[str]] | None = None
    valid: ValidRange | dict[str, ValidRange] | None = None
    time_format: str | None = None
    timezone_column: str | None = None
    local_times: bool = False
    clock_offset_hours: Annotated[float, Interval(ge=-48, le=48)] = 0
    skip_files_without_columns: bool = False

    def check_file_options(self, config_path: str) -> None:
        """Raise UserError if `wide` or `encoding` is invalid. `config_path` is the source's key, for the message."""
        if self.wide:
            check_wide_template(self.wide, f"{config_path}.wide")
        try:
            "".encode(self.encoding or "utf-8")
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise UserError(
                f"{config_path}.encoding is '{self.encoding}'. Expected a text encoding such as cp1250 or cp949."
            ) from None

    @property
    def timestamp_timezone(self) -> str | None:
        """The time zone of naive timestamps, if the source sets one. Otherwise they are in the participant's."""
        return None

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.reader, self.encoding, self.wide, tuple(self.column_names), self.decimal_mark)

    def get_missing_codes(self, column: str | None = None) -> list[str]:
        """Return the `missing` codes of `column`, or those that apply to every column."""
        return self.missing.get(column or "", []) if isinstance(self.missing, dict) else self.missing or []

    def map_to_headers(self, columns: Columns) -> Columns:
        """Map the configured names in `columns` to the files' `headers`."""
        return Columns(*(tuple(self.headers.get(name, name) for name in names) for names in vars(columns).values()))

    @property
    def patterns(self) -> list[str]:
        return [self.files] if isinstance(self.files, str) else self.files


class SensorSource(Source):
    """The files of one sensor. It also has the parameters of `Source`.

    Parameters
    ----------
    sensor : Sensor
        Converts the rows to streams.
    period : str, optional
        The duration that each row aggregates from its timestamp on, such as "15min", "day" or "none". By default it is
        inferred from the timestamps.
    time, date, participant : str, optional
        The timestamp, date and participant id columns. By default they are named as in the study's specification.
    date_marks : {"start", "end", "evening"}, optional
        Whether an interval's date is that of its start, of its end, or of the evening before a start after midnight.
    timezone : str, optional
        The time zone of naive timestamps in these files.
    lookup : str, optional
        The glob pattern of the sensor's lookup table.
    told_apart_by : str, optional
        An additional key column: rows that differ in it are not duplicates.
    source_column : str, optional
        The column of device names. A row is dropped if another device has already covered part of its time span.
    start_column : str, optional
        The column with the start of each row's time span, for `source_column`.
    signal : str, optional
        The physiological signal that the sensor records.
    export : str, optional
        The name of the export that defines this source. It is set by the export.
    otherwise : Source, optional
        The fallback source: a coarser version of the same quantity. It is set by the export.
    """

    sensor: Sensor
    period: str | None = None
    time: str | None = None
    date: str | None = None
    date_marks: Literal["start", "end", "evening"] | None = None
    timezone: str | None = None
    participant: str | None = None
    lookup: str | None = None
    told_apart_by: str | None = None
    source_column: str | None = None
    start_column: str | None = None
    signal: SignalName | None = None
    export: str | None = None
    otherwise: Source | None = None
    # True only for a saved model of formats 1 to 3. Regular rows with a time of day are then instantaneous, inter-beat
    # intervals are not grouped in packets, and of two devices' equal spans the smaller amount is kept.
    reads_as_format_3_: bool = field(default=False, init=False)

    @property
    def timestamp_timezone(self) -> str | None:
        return self.timezone

    @property
    def physiological_signal(self) -> SignalName | None:
        """The physiological signal that the sensor records: `signal`, or else the default of its class."""
        return self.signal or self.sensor.default_signal

    @property
    def may_have_packets(self) -> bool:
        """Whether the rows are inter-beat intervals, which may carry the timestamp of their packet."""
        has_ibis = self.physiological_signal == "beats" or getattr(self.sensor, "statistics", None) == "intervals"
        return has_ibis and not self.reads_as_format_3_


class SurveySource(Source):
    """The files of one baseline survey. It also has the parameters of `Source`.

    Parameters
    ----------
    participant : str, optional
        The participant id column. By default it is named as in the response tables.
    columns : list of str
        The numeric columns.
    categories : list of str
        The categorical columns, which are one-hot encoded.
    answers : dict
        The points of each response label of the scale items.
    scales : dict
        For each sum score, the numbers in its items' headers. A negative number marks a reverse-scored item.
    """

    participant: str | None = None
    columns: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    answers: dict[str, float] = field(default_factory=dict)
    scales: dict[str, list[int]] = field(default_factory=dict)


def build_sensor_source(name: str, config: Any) -> SensorSource:
    """Build a sensor source from the keys of `data.sensors.NAME`, which mix file options and sensor parameters."""
    config_path = f"data.sensors.{name}"
    if isinstance(config, SensorSource):
        return config
    if not isinstance(config, dict) or not config.keys() & {"kind", "_target_"}:
        raise UserError(f"{config_path} needs a kind: one of {', '.join(SENSOR_KINDS)}.")
    if "_target_" not in config:
        if (kind := str(config["kind"])) not in SENSOR_KINDS:
            raise UserError(f"{config_path}.kind: unknown kind '{kind}'. {suggest_closest(kind, SENSOR_KINDS)}")
        config = {key: config[key] for key in config if key != "kind"} | {
            "_target_": f"stresspipe.sensors.{SENSOR_KINDS[kind]}"
        }
    if not config.get("files"):
        raise UserError(f"{config_path}.files is required.")
    sensor_keys = get_signature_parameters(resolve_target(config["_target_"], config_path, [Sensor])).keys()
    config = _convert_max_gap_unit(config, sensor_keys, config_path)
    source_keys = get_signature_parameters(SensorSource).keys() - {"sensor"} - (sensor_keys & {"valid"})
    sensor = instantiate(
        {key: config[key] for key in config if key not in source_keys}, config_path, Sensor, extra_keys=source_keys
    )
    source_config = {key: config[key] for key in source_keys & config.keys()} | {"sensor": sensor}
    source_config["otherwise"] = build_sensor_source(name, config["otherwise"]) if config.get("otherwise") else None
    source: SensorSource = instantiate(source_config, config_path, SensorSource)
    source.check_file_options(config_path)
    if source.date_marks and len(sensor.needs().instants) != 1:
        raise UserError(f"{config_path}.date_marks has no effect unless the sensor's kind is interval.")
    if source.start_column and not source.source_column:
        raise UserError(f"{config_path}.start_column has no effect without source_column.")
    if source.period is not None:
        Period.parse(source.period, f"{config_path}.period")
    return source


def get_sensor_params(source: SensorSource) -> dict[str, Any]:
    """Return the `kind` and the parameters that must be equal for two sensors' features to be comparable.

    Column names and the lookup file's path may differ between studies, so they are replaced with placeholders.
    """
    sensor, column_names = source.sensor, source.sensor.needs().names
    class_path = f"{type(sensor).__module__}.{type(sensor).__qualname__}"
    params = {
        key: COLUMN_PLACEHOLDER if isinstance(value, str) and value in column_names else value
        for key, value in get_factor_params(sensor).items()
    }
    valid_range = {} if "valid" in params else {"valid": source.valid}
    lookup = "a file" if source.lookup else None
    # The periods of an export's sensors depend on which of its file formats is present.
    period = {} if source.export else {"period": source.period}
    return {"kind": _KIND_BY_CLASS_PATH.get(class_path, class_path), **params, **period, "lookup": lookup} | valid_range


def _convert_max_gap_unit(config: dict[str, Any], sensor_keys: Collection[str], config_path: str) -> dict[str, Any]:
    """Convert `max_gap_minutes` or `max_gap_hours` to the unit of the sensor's parameter. The last key set is used."""
    input_keys = [key for key in config if key in _UNITS_PER_HOUR]
    native_keys = [key for key in _UNITS_PER_HOUR if key in sensor_keys]
    if not (input_keys and native_keys):
        return config
    max_gap = instantiate({"length": config[input_keys[-1]]}, f"{config_path}.{input_keys[-1]}", _MaxGap).length
    other_params = {key: value for key, value in config.items() if key not in _UNITS_PER_HOUR}
    return other_params | {native_keys[0]: max_gap * _UNITS_PER_HOUR[native_keys[0]] / _UNITS_PER_HOUR[input_keys[-1]]}


class _MaxGap(Factor):
    """The schema that validates a maximum gap before its unit is converted."""

    length: Positive
