"""`action=compare`: a paired comparison of finished runs, from their stored predictions.

Its output directory has the layout of a sweep. Each numbered subdirectory has copies of one run's result files, so
the report can be rebuilt after that run is moved or deleted.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from stresspipe.errors import UserError
from stresspipe.experiment.compose import TASK_GROUPS
from stresspipe.experiment.config import MACHINE_SPECIFIC_KEYS
from stresspipe.experiment.overrides import parse_override_group
from stresspipe.report.index import maintain_index
from stresspipe.report.sections import Section
from stresspipe.report.sweep.jobs import DIFFERENCES_FILE, list_job_directories
from stresspipe.report.sweep.page import TABLE_ACTIONS, write_sweep_report
from stresspipe.serialization.migrations.runs import upgrade_repeated_config
from stresspipe.utils.outputs import (
    MANIFEST_FILE,
    Files,
    create_manifest,
    create_output_directory,
    is_output_directory,
    read_manifest,
    require_result,
    sanitize_file_name,
    serialize_json,
    write_files,
    write_manifest,
)

_USAGE = "stresspipe action=compare 'saved=[REFERENCE_DIR,OTHER_DIR]'"
_EVALUATING_ACTIONS = ("evaluate", "fit", "backtest", "validate")
_REQUIRED_FILES = (MANIFEST_FILE, "config.yaml", "metrics.json", "predictions.parquet", "folds.parquet")
_OPTIONAL_FILES = ("dynamics.json",)
# These keys locate files or describe a sweep. The data fingerprint stands for `data.path`.
_IGNORED_KEYS = (
    *MACHINE_SPECIFIC_KEYS,
    *("data.path", "data.description", "repeat", "table", "predict", "experiment.baseline", "experiment.published"),
)
# The saved model determines these in a validation, whose config has only their defaults.
_PIPELINE_KEYS = (*TASK_GROUPS, "task", "target", "split", "seed", "experiment")
_POLICY_KEYS = ("alerts", "questions")
_UNLABELLED_GROUPS = (*MACHINE_SPECIFIC_KEYS, "action", "data", "experiment", "repeat", "saved", "table")
# The values at which an option has no effect.
_NEUTRAL_VALUES = (False, 0, "none", "all")
_MAX_VARIANT_LENGTH = 40


@dataclass(frozen=True)
class _Run:
    """A finished evaluation: its absolute directory, its manifest, its migrated config and the files to copy."""

    directory: Path
    manifest: dict[str, Any]
    config: dict[str, Any]
    files: Files

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read a run. Raise UserError unless it finished and has test predictions."""
        manifest = read_manifest(directory)
        if manifest["action"] in TABLE_ACTIONS:
            example = min(list_job_directories(directory), default=directory / "000_NAME")
            raise UserError(f"{directory} contains several runs. Compare its subdirectories, such as {example}.")
        require_result(directory, manifest)
        if manifest["action"] not in _EVALUATING_ACTIONS:
            raise UserError(
                f"{directory} is the output of action={manifest['action']}, which has no test scores to compare. "
                f"Expected action={' or '.join(_EVALUATING_ACTIONS)}."
            )
        if missing_names := [name for name in _REQUIRED_FILES if not (directory / name).is_file()]:
            raise UserError(f"{directory} cannot be compared: it has no {missing_names[0]}.")
        paths = (directory / name for name in (*_REQUIRED_FILES, *_OPTIONAL_FILES))
        files = {path.name: path.read_bytes() for path in paths if path.is_file()}
        try:
            config = dict(yaml.safe_load(files["config.yaml"]))
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise UserError(f"{directory / 'config.yaml'} is corrupt.") from error
        upgrade_repeated_config(config, directory)
        return cls(Path(os.path.normpath(directory.absolute())), manifest, config, files)

    def flatten_config(self, ignored_keys: Sequence[str]) -> dict[str, Any]:
        """Return the values that the run's action read, by dotted key, except those under `ignored_keys`."""
        unread_keys = _PIPELINE_KEYS if self.manifest["action"] == "validate" else ("validate",)
        return dict(_flatten_mapping(self.config, {*ignored_keys, *unread_keys}))

    def collect_provenance(self) -> dict[str, Any]:
        """Return the data fingerprint and the versions of the code, the output format and each package, by label."""
        return {
            "Data fingerprint": self.manifest["data_fingerprint"],
            "Code version": self.manifest["code_version"],
            "Output format": self.manifest["format_version"],
            **self.manifest["packages"],
        }


def compare_runs(raw_config: dict[str, Any], overrides: list[str], command_line: str) -> tuple[list[Section], Path]:
    """Compare the runs in `raw_config["saved"]` with the first, and return the report and its new output directory.

    Raise UserError if a run is invalid. No directory is then left behind.
    """
    directories = _parse_directories(raw_config["saved"])
    output_root = Path(str(raw_config["paths"]["outputs"])).expanduser()
    for directory in directories:
        if output_root.resolve().is_relative_to(directory.resolve()) and (directory / MANIFEST_FILE).exists():
            raise UserError(f"paths.outputs is inside the compared run {directory}. Set it to another directory.")
    try:
        runs = [_Run.from_directory(directory) for directory in directories]
        return _write_comparison(runs, output_root, overrides, command_line)
    except (KeyError, ValueError) as error:
        names = " or ".join(map(str, directories))
        raise UserError(f"A file in {names} is incomplete or corrupt: {error}") from error


def reject_comparison_copy(directory: Path) -> None:
    """Raise UserError if `directory` is a comparison's copy of a run, which lacks the files that a report needs."""
    parent = directory.resolve().parent
    if (parent / DIFFERENCES_FILE).is_file() and (parent / MANIFEST_FILE).is_file():
        raise UserError(
            f"{directory} is a comparison's partial copy of a run, and has no report of its own. "
            f"Set saved to the original run, or to the comparison {parent}."
        )


def _write_comparison(
    runs: list[_Run], output_root: Path, overrides: list[str], command_line: str
) -> tuple[list[Section], Path]:
    """Create the output directory, copy the result files of `runs` into it, and write its report."""
    dataset_names, names = {run.manifest["data"] for run in runs}, _format_run_names(runs)
    differences = {
        "config": _find_config_differences(runs),
        "provenance": _find_differences([run.collect_provenance() for run in runs]),
    }
    directory = create_output_directory(
        output_root, dataset_names.pop() if len(dataset_names) == 1 else "several", "compare"
    )
    records = [
        {"name": name, "path": str(run.directory), "relative_path": _get_relative_path(run.directory, directory)}
        for name, run in zip(names, runs, strict=True)
    ]
    manifest = create_manifest(action="compare", command=command_line, overrides=overrides, runs=records)
    with maintain_index(directory):
        try:
            for index, (name, run) in enumerate(zip(names, runs, strict=True)):
                write_files(directory / sanitize_file_name(f"{index:03d}_{name}"), run.files)
            write_files(directory, {DIFFERENCES_FILE: serialize_json(differences)})
            write_manifest(directory, manifest | {"status": "ok"})
            return write_sweep_report(directory), directory
        except BaseException:
            shutil.rmtree(directory)
            raise


def _parse_directories(saved: object) -> list[Path]:
    """Convert the value of `saved` to two or more distinct directories.

    Hydra splits an unquoted path at its commas, which the directory of a sweep's job often has. An item that is no
    directory is therefore joined with the following items, if that gives one.
    """
    items = [str(item) for item in saved] if isinstance(saved, list) else [str(saved)] if saved else []
    directories: list[Path] = []
    while items:
        candidates = [Path(",".join(items[:count])).expanduser() for count in range(1, len(items) + 1)]
        index = next((index for index, path in enumerate(candidates) if os.path.isdir(path)), None)  # noqa: PTH112
        if index is None:
            raise UserError(f"saved lists {candidates[0]}, which is not a directory. Expected: {_USAGE}")
        if any(candidates[index].samefile(directory) for directory in directories):
            raise UserError(f"saved lists {candidates[index]} twice. Expected a different run for each item.")
        directories.append(candidates[index])
        items = items[index + 1 :]
    if len(directories) < 2:
        raise UserError(f"action=compare needs two or more directories, but saved has {len(directories)}: {_USAGE}")
    return directories


def _format_run_names(runs: list[_Run]) -> list[str]:
    """Name each run by the end of its path that tells the runs apart, and by its own overrides if they are short."""
    shared_overrides = set.intersection(*(set(run.manifest["overrides"]) for run in runs))
    has_several_studies, names = len({run.manifest["data"] for run in runs}) > 1, []
    for run in runs:
        parts, is_versioned = run.directory.parts, is_output_directory(run.directory.name, run.files)
        other_parts = [other.directory.parts for other in runs if other is not run]
        # A version number needs the run's name, and the study's name too if the studies differ.
        length = (3 if has_several_studies else 2) if is_versioned else 1
        while any(parts[-length:] == other[-length:] for other in other_parts):
            length += 1
        variant = " ".join(
            override
            for override in run.manifest["overrides"]
            if override not in shared_overrides and parse_override_group(override) not in _UNLABELLED_GROUPS
        )
        name = "/".join(parts[-length:])
        names.append(f"{name} ({variant})" if is_versioned and 0 < len(variant) <= _MAX_VARIANT_LENGTH else name)
    return names


def _get_relative_path(path: Path, start: Path) -> str:
    """Return `path` relative to `start` with forward slashes, or "" if they are on different drives."""
    return Path(os.path.relpath(path, start)).as_posix() if path.drive == start.drive else ""


def _flatten_mapping(node: Mapping[Any, Any], ignored_keys: set[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each leaf of `node` with its dotted key. A `_target_` is yielded under the key of its parent."""
    for name, value in node.items():
        if (key := f"{prefix}{name}") in ignored_keys:
            continue
        if isinstance(value, dict):
            yield from _flatten_mapping(value, ignored_keys, f"{key}.")
        elif name == "_target_":
            yield prefix.removesuffix("."), value.rpartition(".")[2] if value.startswith("stresspipe.") else value
        else:
            # YAML also has dates, which JSON lacks.
            yield key, json.loads(json.dumps(value, default=str))


def _find_config_differences(runs: list[_Run]) -> dict[str, list[Any]]:
    """Find the config keys that differ, except options that an earlier format lacks and the other runs leave off."""
    have_policies = all(run.manifest["action"] in ("fit", "backtest") for run in runs)
    ignored_keys = _IGNORED_KEYS if have_policies else (*_IGNORED_KEYS, *_POLICY_KEYS)
    differences = _find_differences([run.flatten_config(ignored_keys) for run in runs])
    latest_version = max(run.manifest["format_version"] for run in runs)
    is_older = [run.manifest["format_version"] < latest_version for run in runs]

    def is_unused_new_option(values: list[Any]) -> bool:
        known_values = [value for value, older in zip(values, is_older, strict=True) if not older or value is not None]
        return any(all(repr(value) == repr(neutral) for value in known_values) for neutral in _NEUTRAL_VALUES)

    return {key: values for key, values in differences.items() if not is_unused_new_option(values)}


def _find_differences(values_by_run: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return each run's value of every key that differs between the runs. An absent key has the value None."""
    keys = dict.fromkeys(key for values in values_by_run for key in values)
    columns = {key: [values.get(key) for values in values_by_run] for key in sorted(keys, key=str.casefold)}
    return {key: values for key, values in columns.items() if any(value != values[0] for value in values)}
