"""How a saved model of formats 1 to 3 is stored, and how it reads new data so that its predictions are unchanged."""

import copy
import re
from dataclasses import dataclass, replace
from typing import Any

from stresspipe.data.sensor_tables import SensorTables
from stresspipe.data.sources import SensorSource
from stresspipe.data.study import Study
from stresspipe.io.files import TablesByParticipant
from stresspipe.io.formats.fitbit import FitbitSleep
from stresspipe.sensors.generic import ContinuousSensor, IntervalSensor
from stresspipe.sensors.phone import Screen
from stresspipe.tasks.base import Task

# In formats 1 to 3, sleep is the longest contiguous span that begins between these local hours.
_FORMAT_3_ONSET_HOURS = (21, 7)
_FITBIT_FILES_SINCE_FORMAT_4 = re.compile(
    r"((resting_)?heart_rate|steps|calories|sleep)\.json"
    r"|(UserSleeps|daily_resting_heart_rate|calories_2|heart_rate_variability_2).*\.csv",
    re.IGNORECASE,
)
_FORMAT_3_SLEEP_NOTE = (
    "This model reads sleep as in its training: the longest contiguous span that began from 21:00 to 07:00. "
    "Refit it to use the time asleep in the main sleep period."
)
_FORMAT_2_PROVENANCE_NOTE = (
    "This model has an earlier format, which stores no time zone or sensor parameters. Those of this data are not "
    "checked, and rows with no input are scored too. Refit the model to enable these checks."
)
_FORMAT_1_SENSORS_NOTE = (
    "It reads sensors as in its training: a date means the start of its day, and standardising drops outliers."
)


@dataclass(frozen=True)
class FormatRules:
    """The behaviour of a saved model that depends on its format. For the current format, no method changes anything.

    Attributes
    ----------
    version : int
        The format that the model was saved in.
    sensor_defaults : dict
        The values of unset sensor parameters. It is empty except for a detection model of format 1.
    """

    version: int
    sensor_defaults: dict[str, Any]

    @property
    def checks_inputs(self) -> bool:
        """Whether the model stores the time zone, parameters and sensor coverage that new data is checked against."""
        return self.version >= 3

    @property
    def has_calibrated_baselines(self) -> bool:
        """Whether the baselines that were saved with the model can be scored in an external validation."""
        return self.version >= 4

    @property
    def records_decision_points(self) -> bool:
        """Whether the model stores the hours with evidence and the scores at its training decision points."""
        return self.version >= 4

    @property
    def defers_dated_responses(self) -> bool:
        """Whether a response without a time of day becomes available at the end of its day, not at its start."""
        return not self.sensor_defaults

    def restore_repeats(self, study: Study) -> Study:
        """Return the study with its repeated submissions, which formats 1 to 3 read as separate responses."""
        return study.restore_repeats() if self.version < 4 else study

    def restore_parsing(self, study: Study) -> Study:
        """Return the study with its sensor rows and items parsed as by the release that saved the model."""
        if self.version >= 4:
            return study
        sensors = {}
        for name, tables in study.sensors.items():
            source = copy.copy(tables.source)
            source.reads_as_format_3_ = True
            sensors[name] = tables.copy_with_source(source, tables.categories)
        return study.copy_with(
            sensors=sensors, items=study.items.mask(study.items.isin(study.spec.numeric_unanswered_codes))
        )

    def restore_sensors(self, study: Study, task: Task) -> tuple[Study, list[str]]:
        """Return the study with the sensors that the model's release read, and a note on each rule that applies."""
        if self.version >= 4:
            return study, []
        study, notes = restore_format_3_sensors(study), []
        if task.reads_sleep:
            notes.append(_FORMAT_3_SLEEP_NOTE)
        if not self.checks_inputs:
            notes.append(_FORMAT_2_PROVENANCE_NOTE)
        if self.sensor_defaults and study.sensors:
            notes.append(_FORMAT_1_SENSORS_NOTE)
        return study, notes

    def select_sensor_names(self, stored_names: list[str], study: Study, task: Task) -> list[str]:
        """Select the sensors of `study` that the model reads. Formats 1 and 2 store none, and detection reads all."""
        if self.checks_inputs:
            return [name for name in stored_names if name in study.sensors]
        return list(study.sensors) if task.name == "detect" else []

    def apply_sensor_defaults(self, source: SensorSource) -> SensorSource:
        """Return `source` with `sensor_defaults` in place of its unset parameters."""
        if not self.sensor_defaults:
            return source
        source = copy.deepcopy(source)
        source.period = source.period or self.sensor_defaults["period"]
        if isinstance(source.sensor, ContinuousSensor) and source.sensor.standardise:
            source.sensor.outlier_mads = source.sensor.outlier_mads or self.sensor_defaults["outlier_mads"]
        return source

    def is_equivalent_param(self, key: str, training_value: object, value: object) -> bool:
        """Return whether `value` of the data parameter `key` has the meaning that `training_value` had in training."""
        # In formats 1 to 3, rows with a time of day are instants unless a period is set.
        is_old_default = self.version < 4 and key.endswith(".period") and (training_value, value) == (None, "none")
        return is_old_default or training_value == value


def has_checksum(version: int) -> bool:
    """Return whether a model.json of format `version` has a checksum."""
    return version >= 3


def upgrade_factor_layout(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a factor of model.json in the current layout. Formats 1 and 2 store its class name in place of a tag."""
    if "tag" in stored:
        return stored
    return {"tag": stored["factor"], "settings": stored["settings"]["dict"], "state": stored["fitted"]["dict"]}


def restore_format_3_sensors(study: Study) -> Study:
    """Return the study with the sleep rule and the Fitbit files of formats 1 to 3."""
    export_formats = {name: str(export["format"]).casefold() for name, export in study.spec.exports.items() if export}
    sensors = {
        name: _restore_format_3_sensor(tables, is_fitbit=export_formats.get(tables.source.export or "") == "fitbit")
        for name, tables in study.sensors.items()
    }
    return study.copy_with(sensors={name: tables for name, tables in sensors.items() if tables})


def _restore_format_3_sensor(tables: SensorTables, is_fitbit: bool) -> SensorTables | None:
    """Return the sensor with its parameters of formats 1 to 3, or None if those formats read none of its files."""
    if not (is_fitbit or isinstance(tables.source.sensor, IntervalSensor | Screen)):
        return tables
    source, files = copy.copy(tables.source), tables.tables
    fallback = tables.fallback and _restore_format_3_sensor(tables.fallback, is_fitbit)
    if isinstance(source.sensor, IntervalSensor):
        source.sensor = replace(source.sensor, asleep=None, max_awakening_hours=0, onset_hours=_FORMAT_3_ONSET_HOURS)
    elif isinstance(source.sensor, Screen):
        source.sensor = replace(source.sensor, onset_hours=_FORMAT_3_ONSET_HOURS)
    if is_fitbit:
        source.source_column, files = None, _drop_format_4_fitbit_files(files)
        source.reader = None if isinstance(source.reader, FitbitSleep) else source.reader
    return replace(tables, source=source, tables=files, fallback=fallback) if files else fallback


def _drop_format_4_fitbit_files(files: TablesByParticipant) -> TablesByParticipant:
    """Drop the files that only format 4 reads, and any participant who then has none."""
    remaining_files = {
        participant: [table for table in tables if not _FITBIT_FILES_SINCE_FORMAT_4.match(table.name)]
        for participant, tables in files.items()
    }
    return {participant: tables for participant, tables in remaining_files.items() if tables}
