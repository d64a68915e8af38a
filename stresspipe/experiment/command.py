"""The arguments of a command or a Python call, and the job or sweep that they define.

The numerical libraries are imported only after composition, so that the error for a misspelt key is fast.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

from stresspipe.errors import UserError
from stresspipe.experiment.compose import SweepGrid, check_config_directories, compose_raw_config, expand_sweep
from stresspipe.experiment.overrides import (
    enclose_in_list,
    normalize_override,
    parse_override_group,
    parse_override_key,
    quote_text,
)
lazy from stresspipe.data.collection import StudyCollection
lazy from stresspipe.experiment.job import Job
lazy from stresspipe.experiment.sweep import Sweep
lazy from stresspipe.experiment.validation import check_overrides_for_action
lazy from stresspipe.utils.instantiation import add_config_directories

MULTIRUN_FLAGS = ("-m", "--multirun")
_COMPARE_OVERRIDE = "action=compare"
_SENSOR_ABLATION_OVERRIDE, _LEAD_TIME_OVERRIDE = "table=sensors", "table=lead_time"
# Only a launcher plugin reads the other keys of `hydra`.
_LOCAL_HYDRA_PREFIXES = ("hydra.mode=", "hydra.searchpath=", "hydra.sweeper.params", "hydra/launcher=basic")


class Command:
    """Validated arguments. Creating it makes the modules in `config_directories` importable.

    Parameters
    ----------
    arguments : sequence of str
        Hydra overrides, and optionally `-m`.
    config_directories : sequence of str or Path
        Directories of custom config options.
    study : Study or list of Study, optional
        In-memory data, used instead of the `data` group.
    """

    def __init__(
        self, arguments: Sequence[str], config_directories: Sequence[str | Path] = (), study: object = None
    ) -> None:
        self.is_multirun = any(argument in MULTIRUN_FLAGS for argument in arguments)
        if _COMPARE_OVERRIDE in arguments:
            arguments = [enclose_in_list(argument, "saved") for argument in arguments]
        overrides = [normalize_override(argument) for argument in arguments if argument not in MULTIRUN_FLAGS]
        self.overrides = [override for override in overrides if parse_override_group(override) != "hydra"]
        self.hydra_overrides = [override for override in overrides if parse_override_group(override) == "hydra"]
        self.studies = None if study is None else StudyCollection.from_data(study)
        data_keys = [parse_override_key(override) for override in overrides if parse_override_group(override) == "data"]
        if self.studies and data_keys:
            raise UserError(f"{data_keys[0]} has no effect when study= is passed. Set it when you create the Study.")
        self.config_directories = [Path(directory).expanduser().absolute() for directory in config_directories]
        if self.config_directories:
            check_config_directories(self.config_directories)
            add_config_directories(self.config_directories)

    def compose(self) -> Job | Sweep:
        """Compose the config of every job. A list of values, a `table` or `-m` makes a sweep."""
        overrides = self.overrides
        if _COMPARE_OVERRIDE in overrides:
            self._check_comparison()
        if _LEAD_TIME_OVERRIDE in overrides and not {"experiment", "model"} & set(map(parse_override_key, overrides)):
            # The table cannot set this itself: its parameters of the model would be applied to the user's `model`.
            overrides = ["experiment=best", *overrides]
        grid = self._expand_sweep(overrides)
        self._check_launcher(grid)
        if grid is None:
            return self.compose_job(overrides)
        if _SENSOR_ABLATION_OVERRIDE in overrides and "sensors" not in map(parse_override_key, overrides):
            overrides = _insert_sensor_ablations(overrides, self.compose_job(grid.overrides_by_job[0]))
            grid = self._expand_sweep(overrides) or grid
        jobs = list(map(self.compose_job, grid.overrides_by_job))
        command_line = self._format_command_line(["-m", *overrides, *self.hydra_overrides])
        return Sweep(jobs, grid, self.config_directories, command_line)

    def compose_job(self, overrides: list[str]) -> Job:
        """Compose one job from `overrides`. With in-memory data, its config has no `data` group."""
        data_overrides = ["~data"] if self.studies else []
        raw_config = compose_raw_config([*overrides, *data_overrides, *self.hydra_overrides], self.config_directories)
        if self.studies and raw_config.pop("data", None):
            raise UserError("This experiment sets keys of `data`, which have no effect when study= is passed.")
        return Job(overrides, raw_config, self.studies, self._format_command_line(overrides))

    def _format_command_line(self, arguments: list[str]) -> str:
        """Format the shell command that runs `arguments`, or the Python call if the data is in memory."""
        if self.studies:
            keywords = [f"config_dir={str(directory)!r}" for directory in self.config_directories]
            return f"stresspipe.run({', '.join([*map(repr, arguments), 'study=...', *keywords])})"
        flags = [flag for directory in self.config_directories for flag in ("--config-dir", str(directory))]
        return shlex.join(["stresspipe", *flags, *arguments])

    def _check_comparison(self) -> None:
        """Raise UserError for an argument that `action=compare` does not read, before it can define a sweep."""
        if positionals := [override for override in self.overrides if "=" not in override and override[:1] != "~"]:
            raise UserError(
                f"'{positionals[0]}' is not an override. List the directories in one quoted argument: "
                "action=compare 'saved=[A,B]'"
            )
        check_overrides_for_action("compare", self.overrides)

    def _expand_sweep(self, overrides: list[str]) -> SweepGrid | None:
        grid = expand_sweep([*overrides, *self.hydra_overrides], self.config_directories, self.is_multirun)
        if grid and not grid.overrides_by_job:
            raise UserError("The sweep matched no experiment.")
        return grid

    def _check_launcher(self, grid: SweepGrid | None) -> None:
        """Raise UserError for a launcher with in-memory data, or for an override that needs a launcher without one."""
        if grid and grid.launcher_overrides is not None:
            if self.studies:
                raise UserError("hydra/launcher cannot send study= to other processes. Use data= and data.path.")
            return
        for override in self.hydra_overrides:
            if not override.lstrip("+").startswith(_LOCAL_HYDRA_PREFIXES):
                raise UserError(
                    f"{parse_override_key(override)} has no effect on this run: it applies to a sweep with a launcher, "
                    "as in -m hydra/launcher=submitit_slurm."
                )


def _insert_sensor_ablations(overrides: list[str], job: Job) -> list[str]:
    """Insert the sweep `sensors=...` after `table=sensors`. It is built from the sensors in the data of `job`."""
    config, _ = job.validate()
    studies = job.studies or config.read_data(config.create_execution_context())
    if not studies.sensor_names:
        raise UserError("table=sensors needs a study with sensors.")
    index = overrides.index(_SENSOR_ABLATION_OVERRIDE) + 1
    ablation_override = "sensors=" + ",".join(map(quote_text, studies.list_sensor_choices()))
    return [*overrides[:index], ablation_override, *overrides[index:]]
