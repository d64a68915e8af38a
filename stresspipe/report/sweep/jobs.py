"""The jobs of a sweep or of a comparison, read from its numbered subdirectories."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from stresspipe.data.calendar import get_row_key_columns
from stresspipe.data.collection import format_sensor_choice
from stresspipe.errors import UserError
from stresspipe.evaluation.meta_analysis import pool_study_predictions
from stresspipe.evaluation.scoring import PairedMetric, Scoring, get_run_scoring
from stresspipe.report.estimates import get_row_count_title
from stresspipe.report.outcome import Outcome
from stresspipe.serialization.migrations.runs import read_metrics
from stresspipe.utils.outputs import MANIFEST_FILE, REPORT_FILE, read_files, read_manifest

DIFFERENCES_FILE = "differences.json"
LEAKAGE_MARK = " †"
# A job's index and label, as `sanitize_file_name` returns them.
_JOB_DIRECTORY_PATTERN = re.compile(r"\d+(_[\w=,+.-]*)?")
_SENSORS_OVERRIDE_PREFIX = "sensors="
_STUDY_OVERRIDE_PREFIXES = ("data=", "data.path=")


@dataclass(eq=False)
class Job:
    """One run of a sweep or of a comparison.

    Attributes
    ----------
    directory : Path
    manifest : dict
    swept_overrides : list of str
        Its Hydra overrides, without those that all jobs share.
    report_url : str
        The URL of its own report, relative to the parent of `directory`. Empty if it has none.
    run_name : str
        Its name in a comparison. Empty in a sweep.
    run_settings : list of str
        In a comparison, its data fingerprint and `key=value` for each config key that differs between the runs.
    """

    directory: Path
    manifest: dict[str, Any]
    swept_overrides: list[str]
    report_url: str = ""
    run_name: str = ""
    run_settings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The job's experiment, or its variant if it has no experiment."""
        return str(self.run_name or self.manifest["experiment"] or self.variant_label or "baseline")

    @property
    def label(self) -> str:
        """The job's name, with its variant in parentheses if it has both an experiment and a variant."""
        has_variant = self.variant and self.manifest["experiment"] and not self.run_name
        return f"{self.name} ({self.variant_label})" if has_variant else self.name

    @property
    def marked_label(self) -> str:
        """`label`, with a dagger if the job has data leakage."""
        return self.label + (LEAKAGE_MARK if self.metrics.get("optimistic") else "")

    @property
    def variant(self) -> str:
        """The swept overrides other than the experiment, such as `seed=1`, joined by commas."""
        return ",".join(override for override in self.swept_overrides if not override.startswith("experiment="))

    @property
    def variant_label(self) -> str:
        """`variant` for display: a sensor selection is described, and a data path is cut to its last component."""
        overrides = (override for override in self.swept_overrides if not override.startswith("experiment="))
        return ",".join(map(self._format_override, overrides))

    @property
    def lead_hours(self) -> float:
        """The lead time. Without scores, it is the job's override, or NaN if that is absent or is not a number."""
        if self.metrics:
            return Outcome.from_metrics(self.metrics).lead_hours
        try:
            return float(next(filter(_is_lead_setting, self.manifest["overrides"]), "").partition("=")[2])
        except ValueError:
            return math.nan

    @property
    def settings_without_lead(self) -> tuple[str, ...]:
        """The settings that tell the job from the others, except its lead time."""
        return tuple(filterfalse(_is_lead_setting, self.run_settings or self.swept_overrides))

    @property
    def label_without_lead(self) -> str:
        """The swept overrides other than the lead time, joined for display."""
        overrides = filterfalse(_is_lead_setting, self.swept_overrides)
        return ", ".join(self._format_override(override).removeprefix("experiment=") for override in overrides)

    @property
    def sensor_choice(self) -> str:
        """The swept value of `sensors`, or "" if that key is not swept."""
        overrides = (override for override in self.swept_overrides if override.startswith(_SENSORS_OVERRIDE_PREFIX))
        return next(overrides, "").removeprefix(_SENSORS_OVERRIDE_PREFIX).strip("'").replace("\\", "")

    @property
    def study_overrides(self) -> tuple[str, ...]:
        """The swept overrides that select the study."""
        return tuple(override for override in self.swept_overrides if override.startswith(_STUDY_OVERRIDE_PREFIXES))

    @property
    def method_label(self) -> str:
        """The swept overrides other than `study_overrides`, joined for display."""
        return ", ".join(
            override.removeprefix("experiment=")
            for override in self.swept_overrides
            if override not in self.study_overrides
        )

    @property
    def status(self) -> str:
        """One of "ok", "n/a" and "failed". An unfinished job counts as failed."""
        return self.manifest["status"] if self.manifest["status"] in ("ok", "n/a") else "failed"

    @property
    def is_synthetic(self) -> bool | None:
        """Whether the job's data is synthetic, or None if it was not read."""
        is_synthetic = self.manifest.get("synthetic", self.metrics.get("synthetic"))
        return None if is_synthetic is None else bool(is_synthetic)

    @property
    def failure_reason(self) -> str | None:
        """The reason why `status` is not "ok"."""
        return self.manifest["error"] or (None if self.status == "ok" else "The job did not finish.")

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json, or an empty dict if the job did not succeed or has no scores."""
        has_metrics = self.status == "ok" and (self.directory / "metrics.json").exists()
        return read_metrics(self.manifest, read_files(self.directory)) if has_metrics else {}

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The table of predictions.parquet, with participant ids that are unique across studies."""
        return pool_study_predictions(pd.read_parquet(self.directory / "predictions.parquet"))

    @cached_property
    def test_rows(self) -> pd.DataFrame:
        """`predictions`, indexed by its key columns. A row that several folds tested occurs once."""
        keys = get_row_key_columns(self.predictions)
        return self.predictions.drop_duplicates(keys).set_index(keys)

    @property
    def scoring(self) -> Scoring:
        return get_run_scoring(self.metrics)

    @property
    def outcome_name(self) -> str:
        """The name of the job's task and target, which differs between any two scorings or kinds of label."""
        if self.metrics["task"] == "detect":
            return Outcome.from_metrics(self.metrics).name
        return "level forecast" if self.metrics["target"] == "level" else f"{self.metrics['classes']}-class forecast"

    def has_rows_of(self, other: Job) -> bool:
        """Return whether this job tested every row that `other` tested."""
        index, other_index = self.test_rows.index, other.test_rows.index
        return index.names == other_index.names and bool((index.get_indexer(other_index) >= 0).all())

    def compute_score(self, metric: PairedMetric, other: Job) -> float:
        """Compute `metric` of this job's predictions on the rows that `other` tested too.

        The denominator of a skill score is that of `other`, as in `compute_paired_difference(other, self)`.
        """
        row_indices = self.test_rows.index.get_indexer(other.test_rows.index)
        shared_rows = self.test_rows.iloc[row_indices[row_indices >= 0]]
        predicted_columns = {name: shared_rows[name].to_numpy() for name in (metric.column, "fold")}
        return metric.compute_score(other.test_rows[row_indices >= 0].assign(**predicted_columns).reset_index())

    def _format_override(self, override: str) -> str:
        if override.startswith(_SENSORS_OVERRIDE_PREFIX):
            return format_sensor_choice(self.sensor_choice)
        return Path(override.partition("=")[2].strip("'")).name if override.startswith("data.path=") else override


def list_job_directories(directory: Path) -> list[Path]:
    """List the subdirectories of `directory` that have a job's name and a manifest, in numerical order."""
    paths = (path.parent for path in directory.glob(f"[0-9]*/{MANIFEST_FILE}"))
    job_directories = (path for path in paths if _JOB_DIRECTORY_PATTERN.fullmatch(path.name))
    return sorted(job_directories, key=lambda path: int(path.name.split("_")[0]))


def read_jobs(directory: Path, manifest: dict[str, Any]) -> list[Job]:
    """Read the job of each numbered subdirectory of `directory`, in numerical order. `manifest` is its own."""
    job_directories = list_job_directories(directory)
    if not job_directories:
        raise UserError(f"The directory {directory} has no job: expected numbered subdirectories.")
    jobs = [Job(job_directory, read_manifest(job_directory), []) for job_directory in job_directories]
    shared_overrides = set.intersection(*(set(job.manifest["overrides"]) for job in jobs))
    for job in jobs:
        job.swept_overrides = [override for override in job.manifest["overrides"] if override not in shared_overrides]
    if manifest["action"] == "compare":
        config_differences = json.loads((directory / DIFFERENCES_FILE).read_bytes())["config"]
        for index, (job, run) in enumerate(zip(jobs, manifest["runs"], strict=True)):
            job.run_name = run["name"]
            job.run_settings = [f"{key}={values[index]}" for key, values in config_differences.items()]
            job.run_settings.append(job.manifest["data_fingerprint"])
            job.report_url = _find_report_url(directory, run["relative_path"], job.manifest)
    else:
        for job in jobs:
            job.report_url = _find_report_url(directory, job.directory.name, job.manifest)
    return jobs


def group_jobs[Key](jobs: Iterable[Job], get_key: Callable[[Job], Key]) -> dict[Key, list[Job]]:
    """Group the jobs that have metrics by `get_key`, in order of first occurrence."""
    groups: dict[Key, list[Job]] = {}
    for job in jobs:
        if job.metrics:
            groups.setdefault(get_key(job), []).append(job)
    return groups


def format_row_unit(jobs: Iterable[Job]) -> str:
    """Return the plural noun for the test rows of `jobs`, such as "responses"."""
    return " or ".join(dict.fromkeys(get_row_count_title(job.metrics).lower() for job in jobs))


def select_breakdown_metric(job: Job, jobs: list[Job]) -> PairedMetric:
    """Select the metric on which subsets of the rows of `job` are scored when it is shown beside `jobs`."""
    return job.scoring.select_breakdown_metric(
        any(other.metrics["reads_responses"] for other in jobs if other.scoring == job.scoring)
    )


def _is_lead_setting(setting: str) -> bool:
    return setting.lstrip("+").startswith("preprocessing.lead_hours=")


def _find_report_url(directory: Path, relative_path: str, run_manifest: dict[str, Any]) -> str:
    """Return the URL of the report at `relative_path`, or "" if it is missing or now belongs to another run."""
    # A browser resolves ".." without following symbolic links.
    run_directory = Path(os.path.normpath(directory.absolute() / relative_path))
    with suppress(UserError, OSError):
        if (run_directory / REPORT_FILE).is_file() and read_manifest(run_directory) == run_manifest:
            return quote(f"{relative_path}/{REPORT_FILE}")
    return ""
