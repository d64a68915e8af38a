"""The provenance of a model's training data, by which new data is either read consistently or rejected."""

import json
from dataclasses import field
from typing import Any, Self

import numpy as np
import xxhash

from stresspipe.data.collection import StudyCollection, rescale_study
from stresspipe.data.overlap import compute_signature
from stresspipe.data.scale import Scale
from stresspipe.data.sensor_tables import SensorTables
from stresspipe.data.sources import COLUMN_PLACEHOLDER, Source, get_sensor_params
from stresspipe.data.study import ResponseSpec, Study, Vocabulary
from stresspipe.errors import UserError
from stresspipe.factor import Factor
from stresspipe.policies.prompts import PromptRates
from stresspipe.policies.thresholds import AlertRates, AlertReference
from stresspipe.sensors.streams import MINUTE
from stresspipe.serialization.migrations.compatibility import FormatRules
from stresspipe.tasks.base import Samples, Task
from stresspipe.utils.outputs import FORMAT_VERSION

# The stored time zone of a model that was fitted on several studies.
_MULTI_STUDY_TIMEZONE = "each study's own zone"
_FEATURE_KEY_PREFIXES = ("sensors.", "survey.")
_CALENDAR_KEYS = ("columns.day", "day_ends_at")


class Provenance(Factor):
    """A description of a model's training data. It contains no participant id.

    Parameters
    ----------
    response_spec : ResponseSpec or None
        The response scale, items and construct. None if a migrated model does not store them.
    level_count : int
        The number of levels on the response scale.
    synthetic : bool
        Whether the training data is synthetic.
    vocabulary : dict of str to list of str
        The categories of each state sensor.
    timezone : str, optional
        The time zone of the local-time features.
    is_timezone_explicit : bool, default False
        Whether the user set `data.timezone`.
    sensors : list of str
        The sensors that the model reads, in order.
    feature_params : dict
        The parameters that define the model's features, by their config keys under `data`. New data must match them.
    cleaning_params : dict
        The parameters that clean one study's files, by their config keys under `data`. New data may differ in them.
    sensor_coverage : dict of str to float
        For each sensor, the fraction of training rows that have data from it.
    sensor_defaults : dict
        The values of unset sensor parameters, which only a migration sets. See `FormatRules`.
    fingerprints : list of str
        A hash of the data of each training study.
    signature : ndarray, optional
        Digests of some runs of the training responses, by which external validation detects shared participants.
    format_version : int
        The format that the model was saved in.
    required_history_days : float
        The length of history that the model needs for a participant.
    evidence_hours : list of int, optional
        The local hours of day that had enough training responses for an alert. None allows every hour.
    alert_reference : AlertReference, optional
        The scores at the training decision points, from which the alert threshold is chosen.
    alert_params : dict
        The keys under `alerts` that the fit changed from their defaults.
    alert_rates : AlertRates, optional
        What a model of format 3 has instead.
    prompt_rates : PromptRates, optional
        The rates at which the training participants would have been prompted, by threshold.
    participant_count, sample_count : int, optional
        The size of the training set. None in formats 1 to 3.
    sample_unit : str
        What `sample_count` counts, in the singular: "response", "prompt", "time point", "window" or "daily window".
    """

    response_spec: ResponseSpec | None
    level_count: int
    synthetic: bool
    vocabulary: Vocabulary
    timezone: str | None = None
    is_timezone_explicit: bool = False
    sensors: list[str] = field(default_factory=list)
    feature_params: dict[str, Any] = field(default_factory=dict)
    cleaning_params: dict[str, Any] = field(default_factory=dict)
    sensor_coverage: dict[str, float] = field(default_factory=dict)
    sensor_defaults: dict[str, Any] = field(default_factory=dict)
    fingerprints: list[str] = field(default_factory=list)
    signature: np.ndarray | None = None
    format_version: int = FORMAT_VERSION
    required_history_days: float = 0
    evidence_hours: list[int] | None = None
    alert_reference: AlertReference | None = None
    alert_params: dict[str, Any] = field(default_factory=dict)
    alert_rates: AlertRates | None = None
    prompt_rates: PromptRates | None = None
    participant_count: int | None = None
    sample_count: int | None = None
    sample_unit: str = ""

    @classmethod
    def from_training_data(cls, studies: StudyCollection, task: Task, samples: Samples) -> Self:
        """Record the provenance of a `task` that is fitted on the `samples` of one or several studies."""
        members = [cls._from_study(study, task, samples) for study in studies.studies]
        if not studies.is_pooled:
            return members[0]
        feature_params: dict[str, Any] = {}
        vocabulary: Vocabulary = {}
        for member in members:
            feature_params |= {
                key: value for key, value in member.feature_params.items() if key.startswith(_FEATURE_KEY_PREFIXES)
            }
            vocabulary |= {
                name: sorted({*categories, *vocabulary.get(name, [])}) for name, categories in member.vocabulary.items()
            }
        signatures = [member.signature for member in members if member.signature is not None]
        return cls(
            response_spec=samples.response_spec,
            level_count=samples.response_spec.scale.top_level,
            synthetic=studies.synthetic,
            vocabulary=vocabulary,
            timezone=_MULTI_STUDY_TIMEZONE,
            sensors=list(dict.fromkeys(name for member in members for name in member.sensors)),
            feature_params=feature_params,
            sensor_coverage=members[0].sensor_coverage,
            required_history_days=max(member.required_history_days for member in members),
            fingerprints=[member.fingerprints[0] for member in members],
            signature=np.unique(np.concatenate(signatures)),
            participant_count=members[0].participant_count,
            sample_count=members[0].sample_count,
            sample_unit=members[0].sample_unit,
        )

    @classmethod
    def _from_study(cls, study: Study, task: Task, samples: Samples) -> Self:
        sensor_names = list(study.sensors) if task.reads_sensors else []
        return cls(
            response_spec=ResponseSpec.from_study(study),
            level_count=study.scale.top_level,
            synthetic=study.synthetic,
            vocabulary=study.vocabulary if sensor_names else {},
            timezone=study.zone,
            is_timezone_explicit=bool(study.spec.timezone),
            sensors=sensor_names,
            feature_params=_collect_feature_params(study, sensor_names, task),
            cleaning_params=_collect_cleaning_params(study, sensor_names),
            sensor_coverage=task.compute_sensor_coverage(samples),
            required_history_days=task.compute_required_history_days(study, samples),
            fingerprints=[study.fingerprint],
            signature=compute_signature(study),
            participant_count=samples.rows["participant"].nunique(),
            sample_count=len(samples.rows),
            sample_unit=task.get_row_unit(study.response_unit),
        )

    def record_daily_windows(self, fitted_task: Task) -> None:
        """Replace the count of evaluation windows if `fitted_task` was trained on a window for every usable day."""
        if day_features := vars(fitted_task).get("day_features_"):
            self.sample_count, self.sample_unit = day_features.window_count_, "daily window"

    @property
    def format_rules(self) -> FormatRules:
        """The behaviour that depends on the format that the model was saved in."""
        return FormatRules(self.format_version, self.sensor_defaults)

    @property
    def scale(self) -> Scale:
        """The training data's response scale. Without `response_spec`, it is the integers from 1 to `level_count`."""
        return self.response_spec.scale if self.response_spec else Scale.parse(f"1..{self.level_count}")

    def align_study(self, study: Study, task: Task, is_external: bool = False) -> tuple[Study, list[str]]:
        """Check `study` against the training data, and convert it to the model's scale and sensors.

        Parameters
        ----------
        study : Study
            The new data.
        task : Task
            The fitted task.
        is_external : bool, default False
            Whether `study` may have another response scale and calendar. That is always allowed for a model that was
            fitted on several studies.

        Returns
        -------
        study : Study
            The study as the model must read it.
        notes : list of str
            Warnings about the differences that are tolerated.

        Raises
        ------
        UserError
            If a difference would change the meaning of the responses or the features.
        """
        is_external = is_external or self.timezone == _MULTI_STUDY_TIMEZONE
        notes = self._check_response_spec(study, is_external)
        rules = self.format_rules
        study, format_notes = rules.restore_sensors(study, task)
        notes += format_notes
        if is_external and len(study.reports):
            target = task.target_type
            study = rescale_study(target.prepare_study(study), target.prepare_scale(self.scale))
        if task.reads_only_physiology:
            sensors = {name: tables for name, tables in study.sensors.items() if tables.source.physiological_signal}
            return study.copy_with(sensors=sensors, scale=self._resolve_scale(study)), notes
        sensor_names = rules.select_sensor_names(self.sensors, study, task)
        if rules.checks_inputs:
            notes += self._check_data_params(study, sensor_names, task, is_external)
            notes += self._check_timezone(study, is_external)
        if self.sensors and (unused_names := [name for name in study.sensors if name not in sensor_names]):
            notes.append(f"The model was trained without {', '.join(unused_names)}, which it does not read.")
        sensors = {name: self._align_sensor(study.sensors[name]) for name in sensor_names}
        return study.copy_with(sensors=sensors, scale=self._resolve_scale(study)), notes

    def _resolve_scale(self, study: Study) -> Scale:
        """Return the study's scale, or the model's if the study has no responses and so only a default scale."""
        return self.response_spec.scale if self.response_spec and study.reports.empty else study.scale

    def _check_response_spec(self, study: Study, is_external: bool) -> list[str]:
        """Raise UserError if the scale or an item's direction differs from training. Return notes on other changes."""
        if study.reports.empty:
            return []
        if is_external and study.scale.codes != self.scale.codes:
            note = f"This study's scale ({study.scale}) was mapped onto the model's ({self.scale}), end to end."
            return [note, *self._compare_constructs(study)]
        if study.scale.top_level != self.level_count:
            raise UserError(
                f"The model was trained on a scale of {self.level_count} levels, "
                f"but data.scale has {study.scale.top_level}. If that is intended, add predict.map_scale=true."
            )
        if self.response_spec is None:
            return []
        training_spec, input_spec = self.response_spec, ResponseSpec.from_study(study)
        if training_spec.scale.codes != input_spec.scale.codes:
            raise UserError(
                f"From lowest to highest, the model's responses are {training_spec.scale}, "
                f"but data.scale has {input_spec.scale}. Set the same scale."
            )
        reversed_items = [
            name for name, sign in training_spec.item_signs.items() if input_spec.item_signs.get(name, sign) != sign
        ]
        if reversed_items:
            raise UserError(
                f"The item '{reversed_items[0]}' is reversed in only one of the model and data.columns.stress."
            )
        return self._compare_constructs(study)

    def _compare_constructs(self, study: Study) -> list[str]:
        """Return a note if `study` measures another construct than the training data."""
        if self.response_spec and self.response_spec.construct.casefold() not in ("", study.construct.casefold()):
            return [
                f"The model was trained on responses about {self.response_spec.construct}, "
                f"but these are about {study.construct}."
            ]
        return []

    def _check_timezone(self, study: Study, is_external: bool) -> list[str]:
        """Raise UserError if only one of the model and `study` uses local time. Return a note if the zones differ."""
        lacks_timestamps = not study.calendar.has_timestamps or self.feature_params.get("columns.day")
        if self.timezone in (study.zone, _MULTI_STUDY_TIMEZONE) or (is_external and lacks_timestamps):
            return []
        if self.is_timezone_explicit and not (study.spec.timezone or study.spec.timezone_column):
            raise UserError(
                f"The model was trained on local time in {self.timezone}, but this data has no time zone. "
                "Set data.timezone to that of its participants."
            )
        if self.timezone == "UTC" and not self.is_timezone_explicit:
            raise UserError(
                f"The model was trained on UTC, as its data had no time zone, but this data is in {study.zone}. "
                "Set data.timezone=UTC, or refit the model with a time zone."
            )
        return [f"The model was trained on local time in {self.timezone}. This data is read in {study.zone}."]

    def _check_data_params(self, study: Study, sensor_names: list[str], task: Task, is_external: bool) -> list[str]:
        """Raise UserError if a feature parameter differs from training. Return notes on the tolerated differences."""
        notes = []
        for key, value in _collect_feature_params(study, sensor_names, task).items():
            training_value = self.feature_params.get(key, value)
            if self.format_rules.is_equivalent_param(key, training_value, value):
                continue
            if not (is_external and key in _CALENDAR_KEYS):
                raise UserError(
                    f"The model was trained with data.{key}={_format_param(training_value)}, "
                    f"but this data has {_format_param(value)}, which changes the meaning of its features. "
                    "Set the same value, or refit the model."
                )
            notes.append(_describe_calendar_difference(key, training_value, value))
        cleaning_params = _collect_cleaning_params(study, sensor_names)
        differing_keys = [
            key for key, value in cleaning_params.items() if self.cleaning_params.get(key, value) != value
        ]
        return notes + [f"data.{key} differs from its value in training." for key in differing_keys]

    def _align_sensor(self, tables: SensorTables) -> SensorTables:
        """Apply the training vocabulary and `sensor_defaults` to a sensor of the new data."""
        source = self.format_rules.apply_sensor_defaults(tables.source)
        return tables.copy_with_source(source, self.vocabulary.get(tables.name))


def _collect_feature_params(study: Study, sensor_names: list[str], task: Task) -> dict[str, Any]:
    """Collect the parameters that define the task's features, as JSON values by their config keys under `data`."""
    spec = study.spec
    params: dict[str, object] = {
        "columns.day": None if study.calendar.has_timestamps else COLUMN_PLACEHOLDER,
        "day_ends_at": "{:02d}:{:02d}".format(*divmod(study.calendar.day_end_ms // MINUTE, 60)),
    }
    for name in sensor_names:
        params |= {
            f"sensors.{name}.{key}": value for key, value in get_sensor_params(study.sensors[name].source).items()
        }
    if task.reads_sleep:
        params["sleep"] = spec.sleep
    for name, survey in spec.survey.items() if task.reads_survey else ():
        params |= {f"survey.{name}.answers": survey.answers, f"survey.{name}.scales": survey.scales}
    return dict(json.loads(json.dumps(params, default=repr)))


def _collect_cleaning_params(study: Study, sensor_names: list[str]) -> dict[str, Any]:
    """Collect the data-cleaning parameters by their config keys. `where` may list participant ids, so it is hashed."""
    sources: dict[str, Source] = {f"sensors.{name}.": study.sensors[name].source for name in sensor_names}
    params = {f"{prefix}where": _hash_param(source.where) for prefix, source in sources.items()}
    params |= {f"{prefix}missing": _hash_param(source.missing) for prefix, source in sources.items()}
    sources[""], params["completed_at"] = study.spec, _hash_param(study.spec.completion_time_ms)
    return params | {f"{prefix}clock_offset_hours": source.clock_offset_hours for prefix, source in sources.items()}


def _describe_calendar_difference(key: str, training_value: object, value: object) -> str:
    """Describe how `value` of the `key` in `_CALENDAR_KEYS` differs from its `training_value`."""
    if key == "day_ends_at":
        return f"A day ended at {training_value} in the training data, but ends at {value} in this data."
    training_times, times = ("day numbers" if column else "timestamps" for column in (training_value, value))
    return f"The model was trained on data with {training_times}, but this data has {times}."


def _format_param(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _hash_param(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())
