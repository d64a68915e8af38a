"""Helpers that compose configs, cross-validate and run the command line in tests."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from stresspipe.data.study import Study
from stresspipe.experiment.compose import compose_raw_config
from stresspipe.experiment.config import build_config
from stresspipe.runner import cross_validate
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext

ROOT = Path(__file__).parents[2]
SMALL_DEMO = ("data.synthetic.people=5", "data.synthetic.days=35")
_DATA_PATH_PREFIX = "data.path="
# conftest.py replaces this with a disk cache for the whole test session.
SHARED_CACHE = Cache()


@dataclass
class CommandResult:
    """The stdout and stderr of a command, with access to the files of its output directory."""

    out: str
    err: str

    @property
    def output_directory(self):
        return Path(self.out.rsplit("Saved in ", 1)[1].strip())

    def read_json(self, name="metrics"):
        return json.loads((self.output_directory / f"{name}.json").read_text())

    def read_parquet(self, name="predictions"):
        return pd.read_parquet(self.output_directory / f"{name}.parquet")

    @property
    def table(self):
        return pd.read_csv(self.output_directory / "table.csv", keep_default_na=False, na_values=[""])


@cache
def _compose_cached(*overrides):
    return compose_raw_config(overrides)


def configure(*overrides):
    """Build a config. Composition is cached without an absolute `data.path`, in which most calls differ."""
    paths = [
        override.removeprefix(_DATA_PATH_PREFIX)
        for override in overrides
        if str(override).startswith(_DATA_PATH_PREFIX + "/")
    ]
    raw_config = _compose_cached(
        *(
            _DATA_PATH_PREFIX + "later" if override.startswith(_DATA_PATH_PREFIX + "/") else override
            for override in map(str, overrides)
        )
    )
    return build_config(raw_config | {"data": raw_config["data"] | {"path": paths[-1]}} if paths else raw_config)[0]


def open_study(*overrides):
    return Study(configure(*overrides).data, ExecutionContext(jobs=1))


def evaluate(*overrides, study=None, execution_context=None):
    """Cross-validate. A `study` that is passed in bypasses the shared cache, because the test may have modified it."""
    config = configure("evaluation.resamples=20", *overrides)
    execution_context = execution_context or ExecutionContext(Cache() if study else SHARED_CACHE, jobs=1)
    study = study or Study(config.data, execution_context)
    return cross_validate(study, config.pipeline, config.split, config.evaluation, config.seed, execution_context)


def list_options(group):
    group_directory = ROOT / "conf" / group
    return sorted(
        path.relative_to(group_directory).with_suffix("").as_posix() for path in group_directory.rglob("*.yaml")
    )


def launch_command(working_directory, *arguments, **popen_options):
    """Start the command line in a subprocess. With `jobs=2` it uses worker processes for any workload."""
    program = [
        "import matplotlib.figure, stresspipe.cli, stresspipe.utils.parallel",
        "matplotlib.figure.Figure.savefig = lambda *arguments, **options: None",
        "stresspipe.utils.parallel.WORKER_STARTUP_SECONDS = 0",
        "stresspipe.cli.main()",
    ]
    command = [sys.executable, "-P", "-c", "; ".join(program), *map(str, arguments), "paths.cache=cache"]
    user_environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=working_directory, env=user_environment, **pipes, **popen_options)


def wait_for_command(process):
    outcome = CommandResult(*process.communicate(timeout=300))
    assert process.returncode == 0, outcome.err
    return outcome


def make_diary(participant_ids=("a", "b", "c"), days=40, seed=0):
    """Generate one response per participant and day, at random UTC times that span a daylight saving transition."""
    rng, row_count = np.random.default_rng(seed), len(participant_ids) * days
    minutes = np.tile(np.arange(days) * 1440, len(participant_ids)) + rng.integers(480, 1200, row_count)
    time = pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(minutes, "min")
    return pd.DataFrame(
        {"participant": np.repeat(participant_ids, days), "time": time, "stress": rng.integers(1, 6, row_count)}
    )
