"""Format presets for survey apps and device exports, which expand to keys of study.yaml."""

from functools import cache
from importlib import resources
from typing import Any

import pandas as pd
import yaml

from stresspipe.errors import UserError, suggest_closest

_SINGLE_FILE_SUFFIXES = (".xml", ".csv", ".avro", ".json", ".gz")
_EXPORT_LEVEL_KEYS = ("format", "files", "sensors")


def list_format_names(preset_type: str) -> list[str]:
    """List the names of the presets of `preset_type`, which is "apps" or "exports"."""
    directory = resources.files("stresspipe.io.formats") / preset_type
    return sorted(path.name.removesuffix(".yaml") for path in directory.iterdir())


def apply_app_preset(config: dict[str, Any], key_prefix: str) -> dict[str, Any]:
    """Merge `config` over the app preset that its `format` names. `key_prefix` is its config path, for errors."""
    if not config.get("format"):
        return config
    preset = _load_preset("apps", config["format"], f"{key_prefix}.format")
    user_config = {key: value for key, value in config.items() if key != "format"}
    columns = user_config.get("columns") or {}
    if not isinstance(columns, dict):
        return user_config
    superseded_keys = {"time"} if columns.keys() & {"day", "start"} else set()
    preset_columns = {key: name for key, name in preset.get("columns", {}).items() if key not in superseded_keys}
    return preset | user_config | {"columns": preset_columns | columns}


def expand_export_preset(name: str, export: object) -> dict[str, dict[str, Any]]:
    """Expand the entry `name` of `data.exports` to sensor configs, keyed as `name.quantity`.

    A quantity's alternative files form a chain of fallback sources, each under the key `otherwise` of the previous.
    """
    key_prefix = f"data.exports.{name}"
    if not isinstance(export, dict) or "format" not in export:
        raise UserError(f"{key_prefix} needs a format: one of {', '.join(list_format_names('exports'))}.")
    preset = _load_preset("exports", export["format"], f"{key_prefix}.format")
    sensor_overrides = export.get("sensors") or {}
    if unknown_names := set(sensor_overrides) - preset["sensors"].keys():
        raise UserError(
            f"{key_prefix}.sensors has no '{min(unknown_names)}'. "
            f"{suggest_closest(min(unknown_names), preset['sensors'])}"
        )
    shared_overrides = {key: value for key, value in export.items() if key not in _EXPORT_LEVEL_KEYS}
    roots = _to_pattern_list(export.get("files") or "")
    sensors = {}
    for quantity, alternatives in preset["sensors"].items():
        if sensor_overrides.get(quantity, {}) is None:
            continue
        source: dict[str, Any] | None = None
        for alternative in reversed(alternatives):
            sensor = preset.get("shared", {}) | _apply_quantity_defaults(alternative) | shared_overrides
            sensor["files"] = [
                pattern for root in roots for pattern in _restrict_patterns(root, _to_pattern_list(sensor["files"]))
            ]
            sensor |= sensor_overrides.get(quantity, {})
            source = sensor | {"otherwise": source, "export": name} if sensor["files"] else source
        if source:
            sensors[f"{name}.{quantity}"] = source
    if not sensors:
        raise UserError(f"{key_prefix}.files is {export.get('files')!r}. Expected the export's directory or zip.")
    return sensors


def list_export_patterns(export: dict[str, Any]) -> list[str]:
    """List patterns that match every file under the directories that an entry of `exports` names."""
    return [
        pattern for root in _to_pattern_list(export.get("files") or "") for pattern in _restrict_patterns(root, ["*"])
    ]


def load_protocol_intervals(name: str) -> pd.DataFrame:
    """Load the bundled condition intervals of the lab study `name`.

    Its download has no labels that align with its recordings.
    """
    with (resources.files("stresspipe.io.formats") / "protocols" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def _apply_quantity_defaults(sensor: dict[str, Any]) -> dict[str, Any]:
    """Replace the key `quantity` by that quantity's defaults in quantities.yaml."""
    defaults = _load_preset_file("quantities.yaml")[sensor["quantity"]] if "quantity" in sensor else {}
    return defaults | {key: value for key, value in sensor.items() if key != "quantity"}


def _restrict_patterns(root: str, patterns: list[str]) -> list[str]:
    """Restrict `patterns` to `root`, a directory or zip that holds the files at any depth.

    For a format with a single file type, `root` may also be the file itself.
    """
    if root.lower().endswith(_SINGLE_FILE_SUFFIXES):
        extension = root.lower().removesuffix(".gz").rpartition(".")[2]
        return [root] if patterns == [f"*.{extension}"] else []
    directory = root[: -len(".zip")] if root.lower().endswith(".zip") else root.strip("/").removeprefix(".")
    return [f"{directory}/**/{pattern}".lstrip("/") for pattern in patterns]


def _to_pattern_list(patterns: Any) -> list[str]:
    return list(map(str, patterns)) if isinstance(patterns, list) else [str(patterns)]


def _load_preset(preset_type: str, name: object, key: str) -> dict[str, Any]:
    """Load the preset `name`, the config value of `key`. Case and dashes are ignored, and spaces match underscores."""
    normalized_name = str(name).casefold().replace("-", "").replace(" ", "_")
    if normalized_name not in list_format_names(preset_type):
        raise UserError(
            f"{key}: unknown format '{name}'. {suggest_closest(normalized_name, list_format_names(preset_type))}"
        )
    return _load_preset_file(f"{preset_type}/{normalized_name}.yaml")


@cache
def _load_preset_file(path: str) -> dict[str, Any]:
    return dict(yaml.safe_load((resources.files("stresspipe.io.formats") / path).read_bytes()))
