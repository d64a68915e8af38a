"""Validation of the overrides that Hydra would accept although they have no effect.

These are keys that the action or the pipeline does not read, and misspelt keys under `data`, where Hydra accepts any.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from stresspipe.data.collection import SHARED_CONFIG_KEY
from stresspipe.data.spec import DataSpec, resolve_data_config
from stresspipe.errors import UserError, suggest_closest
from stresspipe.experiment.compose import TASK_GROUPS, compose_raw_config
from stresspipe.experiment.config import MACHINE_SPECIFIC_KEYS, Config
from stresspipe.experiment.overrides import parse_override_group, parse_override_key
from stresspipe.factor import Factor, get_annotations, get_factor_params
from stresspipe.inference.alert_fitting import supports_alerts
from stresspipe.tasks.detection import Detection
from stresspipe.utils.instantiation import get_config_directories
from stresspipe.utils.protocols import HasDevice, get_signature_parameters, list_components

_EXPERIMENT_GROUPS = ("task", "target", "experiment", "table", "split", "evaluation", *TASK_GROUPS)
_FEATURE_TABLE_GROUPS = ("task", "target", "experiment", "table", "preprocessing", "features")
_UNUSED_KEYS_BY_ACTION = {
    "predict": dict.fromkeys((*_EXPERIMENT_GROUPS, "data.daily"), "the saved model determines it"),
    "validate": {
        "preprocessing.min_reports": "this action uses validate.min_reports",
        **dict.fromkeys(("evaluation.seeds", "seed"), "no model is fitted"),
        **{key: "the saved model determines it" for key in _EXPERIMENT_GROUPS if key != "evaluation"},
    },
    "report": dict.fromkeys(
        (*_EXPERIMENT_GROUPS, "data", "sensors", "predict", "repeat", "seed", "device"),
        "this action only rebuilds the report of a finished run",
    ),
    "inspect": {key: "no model is fitted" for key in _EXPERIMENT_GROUPS if key not in _FEATURE_TABLE_GROUPS},
}
# Keys that only these actions read.
_ACTIONS_BY_KEY = {
    "validate": ("validate",),
    **{f"questions.{key}": ("predict",) for key in ("receptivity_model", "min_receptivity")},
    "questions": ("predict", "backtest"),
    "alerts.log": ("predict",),
    "alerts.outcome_hours": ("backtest",),
    **{f"alerts.{key}": ("predict", "backtest") for key in ("threshold", "require_evidence", "probability", "seed")},
    "alerts": ("predict", "backtest", "fit"),
}
# `format` is replaced by its preset's keys before a DataSpec is built.
_EXTRA_DATA_KEYS = ("format", "_target_")
_MULTI_STUDY_KEYS = ("name", "path", SHARED_CONFIG_KEY)
_DATA_LOCATION_KEYS = ("data.path", "data.description")
# These groups map user-defined names to data sources. The definition of a source has one of the listed keys.
_SOURCE_DEFINITION_KEYS = {"sensors": {"kind", "_target_"}, "exports": {"format"}, "survey": {"files"}}


def check_overrides_for_action(action: str, overrides: Collection[str]) -> None:
    """Raise UserError for an override that `action` does not read."""
    reasons_by_key = {
        key: f"it applies to action={' or '.join(actions)}"
        for key, actions in _ACTIONS_BY_KEY.items()
        if action not in actions
    }
    if action == "compare":
        unread_groups = set(map(parse_override_group, overrides)) - {"action", "saved", *MACHINE_SPECIFIC_KEYS}
        reasons_by_key = dict.fromkeys(unread_groups, "this action only reads the predictions of finished runs")
    _reject_unused_overrides(overrides, reasons_by_key | _UNUSED_KEYS_BY_ACTION.get(action, {}), f"action={action}")


def check_overrides_for_config(config: Config, overrides: Iterable[str]) -> None:
    """Raise UserError for an override that has no effect, given the rest of `config`.

    Call it only for a single job. In a sweep, an override may be intended for the other jobs.
    """
    if config.saved:
        _reject_unused_overrides(overrides, _find_unused_alert_keys(config), "this run")
        return
    task = config.pipeline
    reasons_by_key = _find_unused_detection_keys(task, config) if isinstance(task, Detection) else {}
    reasons_by_key |= _find_unused_alert_keys(config)
    if not task.reads_sensors and config.action != "inspect":
        reasons_by_key["sensors"] = "the model reads no sensor data"
    if not task.target_type.is_classification:
        reasons_by_key |= dict.fromkeys(_list_classification_keys(config), f"target={task.target} has no classes")
    if config.device == "cuda" and not any(isinstance(component, HasDevice) for component in list_components(task)):
        reasons_by_key["device"] = "only the LSTMs use a GPU"
    _reject_unused_overrides(overrides, reasons_by_key, "this run")


def reject_decision_log(config: Config, context: str) -> None:
    """Raise UserError if `config` would append to a decision log. `context` names the kind of run, as in "a sweep"."""
    if config.alerts.log is not None:
        raise UserError(f"alerts.log records real decisions, so {context} cannot use it. Run action=predict directly.")


def check_data_overrides(raw_config: dict[str, Any], overrides: Sequence[str]) -> None:
    """Raise UserError, with a suggestion, for a misspelt key or source name.

    Building the DataSpec would miss one whose value is null, and would first report a missing `data.path`.
    """
    data, keys = raw_config.get("data"), list(map(parse_override_key, overrides))
    if not isinstance(data, dict) or "repeat" in keys or not any(key.startswith("data.") for key in keys):
        return
    if SHARED_CONFIG_KEY in data:
        per_study_keys = [f"{SHARED_CONFIG_KEY}.{name}" for name in get_signature_parameters(DataSpec)]
        _check_key_names(data, [*_MULTI_STUDY_KEYS, *per_study_keys], "data")
        _check_schema_keys(data[SHARED_CONFIG_KEY], DataSpec, f"data.{SHARED_CONFIG_KEY}")
        return
    _check_schema_keys(data, DataSpec, "data")
    for group, definition_keys in _SOURCE_DEFINITION_KEYS.items():
        sources = data.get(group)
        if not isinstance(sources, dict) or not any(f"{key}.".startswith(f"data.{group}.") for key in keys):
            continue
        if modified_names := [
            name for name, source in sources.items() if not _is_source_definition(source, definition_keys)
        ]:
            advice = f"A new source needs its `{max(definition_keys)}` key."
            _check_key_names(modified_names, _list_declared_sources(overrides, group), f"data.{group}", advice)


def _find_unused_alert_keys(config: Config) -> dict[str, str]:
    reasons_by_key = {} if config.alerts.threshold is None else {"alerts.spend": "alerts.threshold is set"}
    if config.alerts.probability == 1:
        reasons_by_key["alerts.seed"] = "alerts.probability is 1"
    if isinstance(config.pipeline, Detection) and config.pipeline.preprocessing.episode_hours:
        reasons_by_key["alerts.outcome_hours"] = "an alert is scored over preprocessing.episode_hours"
    if config.action == "fit" and not (supports_alerts(config.pipeline) and len(config.specs) == 1):
        return {"alerts": "alert thresholds are fitted for task=detect and target=high, on one study"}
    if config.action == "predict" and not config.predict.at:
        reasons_by_key["alerts.every_minutes"] = "without predict.at, every scored row is a decision point"
    if config.alerts.per_day or config.action != "predict":
        return reasons_by_key
    return {"alerts": "alerts.per_day is not set"}


def _find_unused_detection_keys(task: Detection, config: Config) -> dict[str, str]:
    reasons_by_key = {"data.daily": "it applies to task=forecast"}
    if not task.reads_features:
        feature_steps = ("preparation", "selection", "resampling", "personalization")
        reasons_by_key |= dict.fromkeys(feature_steps, "a baseline model reads no features")
    if task.is_self_calibrated:
        reasons_by_key["calibration"] = "this model has built-in calibration"
    if not task.features.sensors:
        params = get_factor_params(task.features)
        sensor_keys = ("current", "window_minutes", "today", "yesterday")
        enabled_keys = [f"features.{key}" for key in sensor_keys if params[key] not in (False, None, "none")]
        reasons_by_key |= dict.fromkeys(enabled_keys, "features.sensors is false")
    if not task.features.physiology:
        reasons_by_key["features.absolute_physiology"] = "features.physiology is false"
    has_prompt_times = task.target == "receptivity" or any(spec.columns.prompt for spec in config.specs)
    if task.preprocessing.expiry_minutes and not has_prompt_times:
        reasons_by_key["preprocessing.expiry_minutes"] = "the responses have no prompt time (data.columns.prompt)"
    return reasons_by_key


def _list_classification_keys(config: Config) -> list[str]:
    """List the keys that the regression task of `config` would read only if it were a classification task."""
    task = config.pipeline
    keys = ["alerts", "calibration", "decision", "preprocessing.classes", "data.daily.class_starts"]
    if not (isinstance(task, Detection) and (task.features.last_label or task.preprocessing.max_class_ratio)):
        keys.append("preprocessing.threshold")
    # `config.model` is the configured classifier, and `task.model` is its regressor variant.
    if isinstance(config.model, Factor) and isinstance(task.model, Factor):
        keys += [
            f"model.{name}" for name in get_factor_params(config.model).keys() - get_factor_params(task.model).keys()
        ]
    return keys


def _reject_unused_overrides(overrides: Iterable[str], reasons_by_key: dict[str, str], scope: str) -> None:
    """Raise UserError for the first override whose key, or a parent of it, is in `reasons_by_key`."""
    for key in map(parse_override_key, overrides):
        for unused_key, reason in reasons_by_key.items():
            if key == unused_key or key.startswith(f"{unused_key}."):
                raise UserError(f"{key} has no effect on {scope}: {reason}. Remove the override.")


def _check_schema_keys(values: object, schema: type, prefix: str) -> None:
    """Check, recursively, that the keys of `values` are parameters of `schema`. `prefix` is their config path."""
    if not isinstance(values, dict):
        return
    _check_key_names(
        values, [*get_signature_parameters(schema), *(_EXTRA_DATA_KEYS if schema is DataSpec else ())], prefix
    )
    for name, annotation in get_annotations(schema).items():
        if isinstance(annotation, type) and issubclass(annotation, Factor):
            _check_schema_keys(values.get(name), annotation, f"{prefix}.{name}")


def _check_key_names(names: Collection[str], valid_names: Collection[str], prefix: str, advice: str = "") -> None:
    """Raise UserError, with the closest valid key and `advice`, for a name that is not in `valid_names`."""
    for name in names:
        if name not in valid_names:
            valid_keys = [f"{prefix}.{valid_name}" for valid_name in valid_names]
            suggestion = suggest_closest(f"{prefix}.{name}", valid_keys)
            raise UserError(" ".join(filter(None, (f"Unknown key '{prefix}.{name}'.", suggestion, advice))))


def _is_source_definition(source: object, definition_keys: set[str]) -> bool:
    return isinstance(source, dict) and bool(source.keys() & definition_keys)


def _list_declared_sources(overrides: Sequence[str], group: str) -> list[str]:
    """List the names under `data.GROUP` that the preset or the study.yaml has without the overrides."""
    # A key of another group may need an option that only the jobs of a sweep choose.
    base_overrides = [
        override
        for override in overrides
        if "." not in parse_override_key(override) or parse_override_key(override) in _DATA_LOCATION_KEYS
    ]
    declared_sources = resolve_data_config(compose_raw_config(base_overrides, get_config_directories())["data"]).get(
        group
    )
    return list(declared_sources) if isinstance(declared_sources, dict) else []
