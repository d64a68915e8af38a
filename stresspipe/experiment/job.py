"""One job: validate its config, run its action, and write its output files and manifest."""

import json
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from stresspipe.data.collection import StudyCollection
from stresspipe.errors import NotApplicable, UserError, format_error
from stresspipe.experiment.actions import (
    run_backtest,
    run_evaluation,
    run_fit,
    run_inspection,
    run_prediction,
    run_validation,
)
from stresspipe.experiment.compare import compare_runs, reject_comparison_copy
from stresspipe.experiment.config import SAVED_LIST_MESSAGE, Config, build_config, load_config_to_repeat
from stresspipe.experiment.study_defaults import NO_SENSORS_NOTE, resolve_window_lengths, select_default_experiment
from stresspipe.experiment.validation import (
    check_data_overrides,
    check_overrides_for_action,
    check_overrides_for_config,
    reject_decision_log,
)
from stresspipe.report.index import is_output_root, maintain_index, refresh_existing_index, write_index
from stresspipe.report.primary_result import get_primary_result
from stresspipe.report.run import SectionLoader, write_run_report
from stresspipe.report.sections import Section
from stresspipe.report.sweep.jobs import list_job_directories
from stresspipe.report.sweep.page import TABLE_ACTIONS, write_sweep_report
from stresspipe.tasks.forecasting import Forecasting
from stresspipe.utils.cache import Cache
from stresspipe.utils.instantiation import protect_directories
from stresspipe.utils.interrupts import unwrap_interrupts
from stresspipe.utils.outputs import (
    MANIFEST_FILE,
    REPORT_FILE,
    Files,
    create_manifest,
    create_output_directory,
    read_files,
    read_manifest,
    require_result,
    serialize_json,
    write_files,
    write_manifest,
)
from stresspipe.utils.parallel import ExecutionContext

# Receives the sections of a report, and the output directory that it describes.
ReportCallback = Callable[[list[Section], Path], None]
INTERRUPTED_MESSAGE = "Interrupted."
_ACTIONS = {
    "evaluate": run_evaluation,
    "inspect": run_inspection,
    "fit": run_fit,
    "predict": run_prediction,
    "validate": run_validation,
    "backtest": run_backtest,
}


@dataclass(frozen=True)
class Job:
    """One composed config.

    Attributes
    ----------
    overrides : list of str
        The Hydra overrides from which `raw_config` was composed.
    raw_config : dict
    studies : StudyCollection, optional
        In-memory data, used instead of the `data` group.
    command_line : str
        The command that runs this job alone.
    """

    overrides: list[str]
    raw_config: dict[str, Any]
    studies: StudyCollection | None = None
    command_line: str = ""

    def validate(self) -> tuple[Config, dict[str, Any]]:
        """Check the overrides, and return the typed config and the completed raw config of `build_config`."""
        check_overrides_for_action(str(self.raw_config.get("action")), self.overrides)
        check_data_overrides(self.raw_config, self.overrides)
        return build_config(self.raw_config, self.studies)

    def run(self, on_report: ReportCallback | None = None) -> Path:
        """Run the job outside a sweep, pass its report to `on_report`, and return its output directory.

        Raises UserError if the job fails, or if the config is invalid. In the latter case no directory is created.
        """
        if self.raw_config["action"] == "report" and self.raw_config["saved"]:
            return self._run_report_action(on_report)
        if self.raw_config["action"] == "compare":
            return self._run_compare_action(on_report)
        job = self
        if repeated_directory := self.raw_config.get("repeat"):
            job = replace(self, raw_config=load_config_to_repeat(self.raw_config, self.overrides))
        with protect_directories([repeated_directory]):
            config, raw_config = job.validate()
        if repeated_directory:
            reject_decision_log(config, "repeat")
        output_directory = job._create_output_directory(config, raw_config)
        with maintain_index(output_directory), job._record_status(output_directory) as manifest:
            load_sections = job._execute(config, raw_config, output_directory, manifest, with_figure_files=True)
        if manifest["status"] != "ok":
            raise (NotApplicable if manifest["status"] == "n/a" else UserError)(manifest["error"])
        if on_report:
            on_report(load_sections(), output_directory)
        return output_directory

    def run_in_sweep(self, output_directory: Path) -> dict[str, Any]:
        """Run the job in `output_directory`, and return its manifest, which records any error.

        Its report has no figure files, which would take longer to draw than a small job takes to run.
        """
        with self._record_status(output_directory) as manifest:
            config, raw_config = self.validate()
            reject_decision_log(config, "a sweep")
            if config.action not in _ACTIONS:
                raise UserError(f"action={config.action} cannot be part of a sweep.")
            self._execute(config, raw_config, output_directory, manifest, with_figure_files=False)
        return manifest

    def _run_report_action(self, on_report: ReportCallback | None) -> Path:
        """Rebuild the report or the index in the directory `saved`. Only this action creates no output directory."""
        check_overrides_for_action("report", [*self.overrides, "data"] if self.studies else self.overrides)
        if isinstance(self.raw_config["saved"], list):
            raise UserError(SAVED_LIST_MESSAGE)
        output_directory = Path(str(self.raw_config["saved"])).expanduser()
        if is_output_root(output_directory):
            sections = write_index(output_directory)
        else:
            sections = rebuild_report(output_directory)
            refresh_existing_index(output_directory)
        if on_report:
            on_report(sections, output_directory)
        return output_directory

    def _run_compare_action(self, on_report: ReportCallback | None) -> Path:
        """Compare the finished runs in the directories `saved`. This reads no data and needs no typed config."""
        check_overrides_for_action("compare", [*self.overrides, "data"] if self.studies else self.overrides)
        sections, output_directory = compare_runs(self.raw_config, self.overrides, self.command_line)
        if on_report:
            on_report(sections, output_directory)
        return output_directory

    def _create_output_directory(self, config: Config, raw_config: dict[str, Any]) -> Path:
        """Check that the pipeline reads every override, and create outputs/DATA/NAME/vNNN."""
        # No data is read yet. `_execute` handles a declared sensor that has no file.
        has_inputs = any(spec.sensors or spec.columns.start for spec in config.specs)
        if (selected_config := select_default_experiment(raw_config, self.overrides, has_inputs)) is not raw_config:
            config, _ = build_config(selected_config, self.studies)
        check_overrides_for_config(config, self.overrides)
        output_root = Path(config.paths.outputs).expanduser()
        return create_output_directory(output_root, config.data.name, _format_run_name(config))

    @contextmanager
    def _record_status(self, output_directory: Path) -> Iterator[dict[str, Any]]:
        """Write the manifest before and after the block. An error is recorded in it; only an interrupt is re-raised."""
        experiment = self.raw_config.get("experiment") or {}
        manifest = create_manifest(
            action=self.raw_config.get("action"),
            experiment=experiment.get("name"),
            baseline=experiment.get("baseline"),
            command=self.command_line,
            overrides=self.overrides,
        )
        write_manifest(output_directory, manifest)
        try:
            with unwrap_interrupts():
                yield manifest
            manifest["status"] = "ok"
        except NotApplicable as error:
            manifest |= {"status": "n/a", "error": str(error)}
        except Exception as error:
            manifest |= {"status": "failed", "error": format_error(error)}
            if not isinstance(error, UserError | OSError):
                manifest["traceback"] = traceback.format_exc()
                frame = traceback.extract_tb(error.__traceback__)[-1]
                location = f"{Path(frame.filename).name}, line {frame.lineno}"
                manifest["error"] += f" (at {location}; the traceback is in {output_directory / MANIFEST_FILE})"
        except BaseException:
            manifest |= {"status": "failed", "error": INTERRUPTED_MESSAGE}
            raise
        finally:
            write_manifest(output_directory, manifest)

    def _execute(
        self,
        config: Config,
        raw_config: dict[str, Any],
        output_directory: Path,
        manifest: dict[str, Any],
        with_figure_files: bool,
    ) -> SectionLoader:
        """Read the data, resolve its defaults, run the action, and write its files and report."""
        write_files(output_directory, _serialize_config(raw_config))
        execution_context = config.create_execution_context()
        # The job is described first, as reading may fail.
        manifest |= _describe_job(config) | {"seconds": execution_context.seconds_by_step}
        with execution_context.time_step("data"):
            studies = self.studies or config.read_data(execution_context)
        has_inputs = any(study.sensors or study.has_spans for study in studies.studies)
        selected_config = select_default_experiment(raw_config, self.overrides, has_inputs)
        if (resolved_config := resolve_window_lengths(selected_config, studies)) is not raw_config:
            config, resolved_config = build_config(resolved_config, self.studies)
        files = _serialize_config(resolved_config)
        write_files(output_directory, files)
        files |= _run_action(config, studies, execution_context, manifest)
        if selected_config is not raw_config:
            metrics = json.loads(files["metrics.json"])
            files["metrics.json"] = serialize_json(metrics | {"notes": [NO_SENSORS_NOTE, *metrics["notes"]]})
            manifest["experiment"] = config.experiment.name
        write_files(output_directory, files)
        with execution_context.time_step("report"):
            if "metrics.json" in files:
                manifest["primary_result"] = get_primary_result(json.loads(files["metrics.json"]))
            cache = execution_context.cache
            load_sections = write_run_report(
                manifest, files, output_directory, cache, with_figure_files=with_figure_files
            )
        execution_context.cache.trim()
        return load_sections


def rebuild_report(output_directory: Path) -> list[Section]:
    """Rewrite the tables, figures and report of a run or a sweep from its other files. Return the report's sections."""
    manifest = read_manifest(output_directory)
    require_result(output_directory, manifest)
    reject_comparison_copy(output_directory)
    try:
        if manifest["action"] == "sweep":
            _write_missing_job_reports(output_directory)
        if manifest["action"] in TABLE_ACTIONS:
            sections = write_sweep_report(output_directory)
        else:
            files = read_files(output_directory)
            sections = write_run_report(manifest, files, output_directory, Cache(), with_figure_files=True)()
    except FileNotFoundError as error:
        raise UserError(f"A file in {output_directory} is missing: {error.filename or error}") from error
    except (KeyError, ValueError) as error:
        raise UserError(f"A file in {output_directory} is missing or corrupt: {error}") from error
    return sections


def _write_missing_job_reports(sweep_directory: Path) -> None:
    """Write the report of each successful job that has none, as in a sweep of formats 1 to 3."""
    for directory in list_job_directories(sweep_directory):
        if not (directory / REPORT_FILE).exists() and (manifest := read_manifest(directory))["status"] == "ok":
            write_run_report(manifest, read_files(directory), directory, Cache(), with_figure_files=False)


def _format_run_name(config: Config) -> str:
    """Format the NAME in the output path outputs/DATA/NAME/vNNN."""
    experiment = config.experiment.name or ("baseline" if config.task == "detect" else "forecast")
    return {"evaluate": experiment, "fit": f"fit_{experiment}", "backtest": f"backtest_{experiment}"}.get(
        config.action, config.action
    )


def _serialize_config(raw_config: dict[str, Any]) -> Files:
    return {"config.yaml": yaml.safe_dump(raw_config, sort_keys=False, allow_unicode=True).encode()}


def _describe_job(config: Config) -> dict[str, Any]:
    """Return the manifest entries that depend only on `config`."""
    return {
        "task": config.task,
        "target": config.target,
        "data": config.data.name,
        "model": type(config.pipeline.model).__name__,
        "seed": config.seed,
        "published": _get_published_scores(config),
    }


def _run_action(
    config: Config, studies: StudyCollection, execution_context: ExecutionContext, manifest: dict[str, Any]
) -> Files:
    """Run `config.action` on `studies`, update `manifest` in place, and return the output files."""
    manifest |= _describe_job(config)
    if config.action != "predict" and any(study.reports.empty for study in studies.studies):
        raise UserError(f"action={config.action} needs EMA responses, but the study has none.")
    studies = studies.select_sensors(config.sensors)
    manifest |= {"data_fingerprint": studies.fingerprint, "synthetic": studies.synthetic}
    files = _ACTIONS[config.action](config, studies, execution_context)
    if config.action == "validate":
        # The saved model determines these, not the config.
        metrics = json.loads(files["metrics.json"])
        manifest |= {key: metrics[key] for key in ("task", "target", "model")}
    manifest["reused_folds"] = execution_context.reused_fold_count
    return files


def _get_published_scores(config: Config) -> dict[str, float]:
    """Return the paper's scores for this experiment and dataset. Neither paper has any for regression."""
    task, dataset_key = config.pipeline, config.data.name
    if isinstance(task, Forecasting):
        dataset_key += f"_{task.preprocessing.classes}"
    return config.experiment.published.get(dataset_key, {}) if task.target_type.is_classification else {}
