"""The interface to Hydra: config composition, sweep expansion and launchers, with one-line error messages.

A raw config is a composed config as nested dicts and lists, before `build_config` validates it. This module imports no
numerical library, so that a misspelt key is reported quickly.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import resources
from itertools import batched, product
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_module
from hydra._internal.callbacks import Callbacks
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from stresspipe.errors import UserError, suggest_closest, suggest_value
from stresspipe.experiment.overrides import parse_override_group, quote_text, unescape_keys

TASK_GROUPS = (
    "preprocessing",
    "features",
    "preparation",
    "selection",
    "resampling",
    "model",
    "personalization",
    "calibration",
    "embedding",
    "decision",
)
CONFIG_MODULE, CONFIG_NAME, HYDRA_VERSION = "stresspipe.conf", "config", "1.3"
# An option of these groups may define a sweep or select a launcher.
_SWEEP_DEFINING_GROUPS = ("table", "experiment")
_MAX_LISTED_OPTION_COUNT = 25


# With struct mode off, Hydra accepts any key under `data` without a `+`. `check_data_overrides` validates those keys.
ConfigStore.instance().store("open_data", OmegaConf.create({}, flags={"struct": False}), package="data")


@dataclass(frozen=True)
class SweepGrid:
    """The expansion of a sweep's overrides.

    Attributes
    ----------
    overrides_by_job : list of list of str
        The overrides of each job, in Hydra's order, without those of `hydra`.
    shared_overrides : list of str
        Those that have one value.
    swept_keys : set of str
        The keys and groups that have a list of values.
    launcher_overrides : list of str or None
        The overrides that configure a launcher plugin. None if the jobs run in this process.
    """

    overrides_by_job: list[list[str]]
    shared_overrides: list[str]
    swept_keys: set[str]
    launcher_overrides: list[str] | None


def list_search_path(config_directories: Sequence[Path] = ()) -> list[Path]:
    """List the directories in which Hydra searches for an option: the built-in one, then `config_directories`."""
    return [get_packaged_config_directory(), *config_directories]


def get_packaged_config_directory() -> Path:
    """Return the directory of the built-in config groups."""
    return Path(str(resources.files(CONFIG_MODULE)))


def check_config_directories(config_directories: Sequence[Path]) -> None:
    """Raise UserError if one of the user's directories is missing, or a built-in option shadows one of its files."""
    for directory in config_directories:
        if not directory.is_dir():
            raise UserError(f"The config directory {directory} does not exist.")
        for path in directory.rglob("*.yaml"):
            if (get_packaged_config_directory() / path.relative_to(directory)).exists():
                raise UserError(f"{path} has the name of a built-in option, which would be used instead. Rename it.")


def compose_raw_config(overrides: Sequence[str], config_directories: Sequence[Path] = ()) -> dict[str, Any]:
    """Compose the raw config of one job from `overrides`."""
    with _initialize_hydra(config_directories):
        return resolve_config(_compose_config(overrides))


def resolve_config(config: DictConfig) -> dict[str, Any]:
    """Convert `config` to a raw config: resolve its interpolations, unescape its keys, and drop the `hydra` node."""
    job_config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return dict(unescape_keys(OmegaConf.to_container(job_config, resolve=True, throw_on_missing=True)))


def expand_sweep(
    overrides: Sequence[str], config_directories: Sequence[Path] = (), is_multirun: bool = False
) -> SweepGrid | None:
    """Expand `overrides`, and the sweep of their `table` or `experiment`, as Hydra's basic sweeper does.

    Return None if they define no sweep. With `is_multirun`, a single job is a sweep too.
    """
    with _initialize_hydra(config_directories):
        parser = OverridesParser.create(GlobalHydra.instance().config_loader())
        user_overrides = parser.parse_overrides(list(overrides))
        has_value_lists = any(override.is_sweep_override() for override in user_overrides)
        base_overrides = _select_base_overrides(user_overrides)
        # No built-in experiment defines a sweep, so most single jobs need no composition here.
        has_only_experiment = set(map(parse_override_group, base_overrides)) <= {"experiment"}
        is_sweep = is_multirun or has_value_lists
        if not is_sweep and (not base_overrides or (has_only_experiment and not config_directories)):
            return None
        hydra_config = _compose_config(base_overrides).hydra
        if not hydra_config.sweeper._target_.endswith(".BasicSweeper"):
            raise UserError(f"hydra/sweeper must be basic, but is {hydra_config.sweeper._target_}.")
        sweeper_params = hydra_config.sweeper.params or {}
        if not (is_sweep or sweeper_params or hydra_config.mode == RunMode.MULTIRUN):
            return None
        config_overrides = parser.parse_overrides([f"{key}={value}" for key, value in sweeper_params.items()])
        overrides_by_key = {override.get_key_element(): override for override in (*config_overrides, *user_overrides)}
        job_overrides = [override for override in overrides_by_key.values() if not override.is_hydra_override()]
        return SweepGrid(
            [list(job) for job in product(*map(_expand_override, job_overrides))],
            [str(override.input_line) for override in job_overrides if not override.is_sweep_override()],
            {override.key_or_group for override in job_overrides if override.is_sweep_override()},
            None if hydra_config.launcher._target_.endswith(".BasicLauncher") else base_overrides,
        )


def launch_jobs(
    run_job: Callable[[int], None],
    job_count: int,
    launcher_overrides: Sequence[str],
    sweep_directory: Path,
    config_directories: Sequence[Path],
) -> None:
    """Call `run_job` with each job index through a launcher plugin, such as Submitit's, and wait for all jobs.

    `run_job` must be picklable. The launcher writes its logs under `sweep_directory`.
    """
    with _initialize_hydra(config_directories):
        config = _compose_config([f"hydra.sweep.dir={quote_text(str(sweep_directory))}", *launcher_overrides])
        if core_count := config.hydra.launcher.get("cpus_per_task"):
            # Some releases of Slurm do not forward this to srun, which may then confine a job to one core.
            os.environ["SRUN_CPUS_PER_TASK"] = str(core_count)
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(context, partial(_call_with_job_index, run_job), config)
        for job_indices in batched(range(job_count), config.hydra.sweeper.max_batch_size or job_count, strict=False):
            for result in launcher.launch([list(config.hydra.overrides.task)] * len(job_indices), job_indices[0]):
                # This property raises the job's exception, if any.
                _ = result.return_value


def format_hydra_error(message: str, config_directories: Sequence[Path]) -> str:
    """Rewrite Hydra's error `message` as one line. Suggestions come from the YAML files on the search path."""
    config_files = [
        (path.relative_to(directory).with_suffix("").as_posix(), path)
        for directory in list_search_path(config_directories)
        for path in directory.rglob("*.yaml")
    ]
    if option_match := re.search(r"Could not (?:find|load) '([^/']+)/([^']+)'", message):
        group, option = option_match.groups()
        options = sorted(name.removeprefix(f"{group}/") for name, _ in config_files if name.startswith(f"{group}/"))
        if options:
            listing = f" The options are: {', '.join(options)}." if len(options) <= _MAX_LISTED_OPTION_COUNT else ""
            suggestion = suggest_value(group, option, options)
            hint = "" if config_directories else " A custom option needs --config-dir DIR."
            return f"Unknown option '{option}' for {group}. {suggestion}{listing}{hint}"
    if key_match := re.search(r"Could not override '([^']+)'", message):
        return _describe_unknown_key(key_match.group(1), config_files)
    if "Missing mandatory value" in message and "hydra.sweep.dir" in message:
        return "A sweep takes no flags other than -m and --config-dir."
    return " ".join(message.split("Config search path")[0].split())


def _describe_unknown_key(key: str, config_files: list[tuple[str, Path]]) -> str:
    """Name the options that have `key`, or suggest the closest key. `config_files` has each option's name and path."""
    names_by_key: dict[str, list[str]] = {}
    for name, path in sorted(config_files):
        if not name.startswith(("experiment/", "table/")):
            for known_key in _read_config_keys(name, path):
                names_by_key.setdefault(known_key, []).append(name)
    if key not in names_by_key:
        return f"Unknown key '{key}'. {suggest_closest(key, names_by_key)}"
    options = ", ".join(name.replace("/", "=", 1) for name in names_by_key[key])
    if options == "preprocessing=reports":
        options += ", which only task=detect reads"
    return (
        f"'{key}' is not a key of the chosen {key.partition('.')[0]} option, but is one of {options}. "
        f"To set a parameter that a custom option's file omits, write +{key}=VALUE."
    )


@contextmanager
def _initialize_hydra(config_directories: Sequence[Path]) -> Iterator[None]:
    """Initialize Hydra for the packaged configs and `config_directories`, and convert its errors to UserError.

    Hydra's global state is restored on exit, because the caller may itself be a Hydra application.
    """
    outer_hydra, outer_config = GlobalHydra.instance().hydra, HydraConfig.instance().cfg
    GlobalHydra.instance().clear()
    try:
        with initialize_config_module(CONFIG_MODULE, version_base=HYDRA_VERSION):
            if config_directories:
                _extend_search_path(config_directories)
            yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(format_hydra_error(str(error), config_directories)) from None
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = outer_hydra, outer_config


def _extend_search_path(config_directories: Sequence[Path]) -> None:
    """Add the directories as `--config-dir` does. `glob()` would miss the options in a `hydra.searchpath`."""
    loader: Any = GlobalHydra.instance().config_loader()
    search_path = loader.get_search_path()
    for directory in config_directories:
        search_path.prepend("command-line", f"file://{directory.absolute()}", SearchPathQuery(provider="schema"))
    loader.repository.initialize_sources(search_path)


def _compose_config(overrides: Sequence[str]) -> DictConfig:
    """Compose a config with its `hydra` node, and make that available to `${hydra:...}` interpolations."""
    config = compose(CONFIG_NAME, list(overrides), return_hydra_config=True)
    HydraConfig.instance().set_config(config)
    return config


def _select_base_overrides(overrides: Sequence[Override]) -> list[str]:
    """Select the overrides that determine the `hydra` node, which all jobs of a sweep share."""
    base_overrides = []
    for override in overrides:
        if not (override.is_hydra_override() or override.key_or_group in _SWEEP_DEFINING_GROUPS):
            continue
        if not override.is_sweep_override():
            base_overrides.append(str(override.input_line))
        elif override.key_or_group != "experiment":
            raise UserError(f"{override.key_or_group} takes one value, but got {override.input_line}.")
    return base_overrides


def _expand_override(override: Override) -> list[str]:
    """List one `key=value` string for each value of `override`."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _call_with_job_index(run_job: Callable[[int], None], config: DictConfig) -> None:
    """Call `run_job` as a launcher's task function. It has its job's config already, and needs no `config`."""
    run_job(int(HydraConfig.get().job.num))


def _read_config_keys(config_name: str, path: Path) -> Iterator[str]:
    """Yield the group of `config_name`, such as `model` for `model/svm`, then each dotted key that its file sets."""
    text = path.read_text(encoding="utf-8")
    group = config_name.partition("/")[0] if "/" in config_name else ""
    yield group
    content = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    yield from _flatten_keys(content, "" if "@package _global_" in text or not group else f"{group}.")


def _flatten_keys(node: Any, prefix: str) -> Iterator[str]:
    """Yield the dotted path of every key under `node`, except Hydra's `defaults` and `hydra`."""
    for key, value in node.items() if isinstance(node, dict) else ():
        if key not in ("defaults", "hydra"):
            yield f"{prefix}{key}"
            yield from _flatten_keys(value, f"{prefix}{key}.")
