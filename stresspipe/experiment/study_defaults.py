"""Study-dependent config defaults: inclusion rules, forecast window lengths, and the model without sensors."""

import copy
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import pandas as pd

from stresspipe.data.collection import StudyCollection
from stresspipe.data.spec import DataSpec
from stresspipe.errors import UserError
from stresspipe.experiment.compose import TASK_GROUPS, compose_raw_config
from stresspipe.experiment.overrides import parse_override_group

NO_SENSORS_NOTE = (
    "The study has no sensors, so experiment=best was run: it reads earlier responses, and the default pipeline "
    "would read only time features. Add experiment=baseline1 for the default pipeline."
)
_MAX_HISTORY_DAYS, _MAX_HORIZON_DAYS = 21, 7
_MIN_HISTORY_DAYS = 2
_WINDOW_LENGTH_KEYS, _WINDOW_LENGTH_NAMES = ("history_days", "horizon_days"), ("full", "shorter", "shortest")
# The rules that select responses apply to any pipeline.
_PIPELINE_GROUPS = ("experiment", *(group for group in TASK_GROUPS if group != "preprocessing"))
_FITTING_ACTIONS = ("evaluate", "fit", "backtest")


def apply_dataset_rules(raw_config: dict[str, Any], specs: Sequence[DataSpec]) -> None:
    """Replace `auto` inclusion rules and named window lengths in `raw_config`, in place, with the values in `specs`.

    Hydra cannot interpolate these values, because it does not read a user's study.yaml.
    """
    if isinstance(preprocessing := raw_config.get("preprocessing"), dict):
        for key, default in {"expiry_minutes": None, "min_reports": "auto"}.items():
            if preprocessing.get(key) == "auto":
                values = {getattr(spec.inclusion, key) for spec in specs}
                if len(values) > 1:
                    raise UserError(f"The studies differ in data.inclusion.{key}. Set preprocessing.{key} for all.")
                preprocessing[key] = values.pop() or default
    for key in _WINDOW_LENGTH_KEYS:
        first_lengths, *other_lengths = (getattr(spec.daily, key) for spec in specs)
        if first_lengths and all(lengths == first_lengths for lengths in other_lengths):
            _replace_named_lengths(raw_config, {key: first_lengths})


def resolve_window_lengths(raw_config: dict[str, Any], studies: StudyCollection | None) -> dict[str, Any]:
    """Replace the remaining named window lengths (`full`, `shorter`, `shortest`) with numbers of days.

    The lengths fit within the median participant's record. If `studies` is None, they are those of a long study.
    Return a modified copy, or `raw_config` itself if it has no named length.
    """
    features = raw_config.get("features")
    if not (
        isinstance(features, dict) and any(features.get(key) in _WINDOW_LENGTH_NAMES for key in _WINDOW_LENGTH_KEYS)
    ):
        return raw_config
    record_days = _compute_median_record_days(studies) if studies else _MAX_HISTORY_DAYS + _MAX_HORIZON_DAYS
    horizon_days = max(min(record_days // 4, _MAX_HORIZON_DAYS), 1)
    history_days = min(record_days - horizon_days, _MAX_HISTORY_DAYS)
    history_lengths = [max(history_days * thirds // 3, _MIN_HISTORY_DAYS) for thirds in (3, 2, 1)]
    raw_config = raw_config | {"features": dict(features)}
    _replace_named_lengths(
        raw_config, {"history_days": history_lengths, "horizon_days": [horizon_days] * len(_WINDOW_LENGTH_NAMES)}
    )
    return raw_config


def select_default_experiment(
    raw_config: dict[str, Any], overrides: Sequence[str], has_sensors_or_spans: bool
) -> dict[str, Any]:
    """Switch to `experiment=best` if the default detection pipeline would read only time features.

    Return a modified copy, or `raw_config` itself if the default applies or the user chose a pipeline.
    """
    is_overridden = any(parse_override_group(override) in (*_PIPELINE_GROUPS, "repeat") for override in overrides)
    if (
        has_sensors_or_spans
        or is_overridden
        or raw_config["task"] != "detect"
        or raw_config["action"] not in _FITTING_ACTIONS
    ):
        return raw_config
    target_override = f"target={raw_config['target']}"
    # An option from --config-dir may have changed the pipeline without an override of these groups.
    if any(raw_config.get(group) != default for group, default in _compose_pipeline(target_override).items()):
        return raw_config
    best_pipeline = _compose_pipeline(target_override, "experiment=best")
    return raw_config | {group: copy.deepcopy(value) for group, value in best_pipeline.items() if value is not None}


@cache
def _compose_pipeline(*overrides: str) -> dict[str, Any]:
    """Compose the built-in config for `overrides`, and return its pipeline groups."""
    raw_config = compose_raw_config(overrides)
    return {group: raw_config.get(group) for group in _PIPELINE_GROUPS}


def _replace_named_lengths(raw_config: dict[str, Any], lengths_by_key: Mapping[str, Sequence[int]]) -> None:
    """Replace each named length, in place. `lengths_by_key` has day counts in the order of `_WINDOW_LENGTH_NAMES`."""
    features = raw_config.get("features")
    for key, lengths in lengths_by_key.items():
        if isinstance(features, dict) and features.get(key) in _WINDOW_LENGTH_NAMES:
            features[key] = lengths[_WINDOW_LENGTH_NAMES.index(features[key])]


def _compute_median_record_days(studies: StudyCollection) -> int:
    """Compute the median number of days from a participant's first response to their last, inclusive."""
    record_days = []
    for study in studies.studies:
        day_numbers = pd.Series(study.calendar.compute_day_numbers(study.reports))
        days = day_numbers.groupby(study.reports["participant"].to_numpy())
        record_days += list(days.max() - days.min() + 1)
    return int(pd.Series(record_days).median()) if record_days else 0
