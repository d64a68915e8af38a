"""The Python API: functions that take the command line's overrides, and `Result`, an output directory.

The `experiment` package is imported lazily, because `load` does not need Hydra.
"""

import io
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from stresspipe.data.calendar import get_row_key_columns
from stresspipe.data.collection import require_study
from stresspipe.data.spec import DataSpec
from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.factor import convert_value, get_annotations
from stresspipe.inference.options import InferenceOptions, PredictParams
from stresspipe.inference.prediction import PredictionResult, predict_study
from stresspipe.inference.trial_data import add_proximal_outcomes, group_by_participant
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.policies.decision_log import read_decision_log
from stresspipe.policies.prompts import PromptPolicy
from stresspipe.report.index import is_output_root
from stresspipe.report.rendering.pages import render_html_fragment
from stresspipe.report.rendering.terminal import render_text
from stresspipe.report.run import build_run_sections
from stresspipe.report.sections import Section
from stresspipe.report.sweep.page import TABLE_ACTIONS, build_sweep_report
from stresspipe.serialization.migrations.runs import read_metrics
from stresspipe.serialization.model_file import SavedModel
from stresspipe.utils.instantiation import instantiate
from stresspipe.utils.outputs import (
    INDEX_FILE,
    MANIFEST_FILE,
    MODEL_STRUCTURE_FILE,
    read_files,
    read_manifest,
    require_result,
)
from stresspipe.utils.parallel import ExecutionContext
lazy from stresspipe.experiment.command import MULTIRUN_FLAGS, Command
lazy from stresspipe.experiment.config import Config, build_config
lazy from stresspipe.experiment.job import Job
lazy from stresspipe.experiment.overrides import parse_override_group, parse_override_key
lazy from stresspipe.experiment.study_defaults import resolve_window_lengths
lazy from stresspipe.experiment.validation import check_overrides_for_action, check_overrides_for_config

_READ_STUDY_GROUPS = ("data", "paths", "jobs", "cache_gb")
_DEFAULT_OUTCOME_HOURS = AlertPolicy().outcome_hours


def run(*overrides: str, study: Study | Sequence[Study] | None = None, config_dir: str | Path | None = None) -> Result:
    """Run a job or a sweep, as the command line does with the same overrides.

    Parameters
    ----------
    *overrides : str
        Hydra overrides, such as "experiment=best", "target=level" or "action=fit". `table=NAME`, or a list of values
        as in "model=svm,knn", runs a sweep. "action=compare" with "saved=[A,B]" compares finished runs.
    study : Study or list of Study, optional
        In-memory data, used instead of `data=`. A list is equivalent to `data=studies`.
    config_dir : str or Path, optional
        Directory of custom config options, as for `--config-dir`.

    Returns
    -------
    Result
        The output directory of the job or sweep.

    Raises
    ------
    UserError
        If the overrides or the data are invalid, or a job fails. The subclass `NotApplicable` means that the data
        cannot support the experiment.

    Examples
    --------
    >>> result = run("model=logistic", "target=level", study=study)  # doctest: +SKIP
    >>> result.metrics["skill"], result.predictions.head()  # doctest: +SKIP
    """
    return Result(_create_command(overrides, study, config_dir).compose().run())


def features(*overrides: str, study: Study | None = None, config_dir: str | Path | None = None) -> pd.DataFrame:
    """Compute the feature table that `action=inspect` exports, without creating an output directory.

    Parameters
    ----------
    *overrides : str
        Hydra overrides, as for `run`. Those of `features`, `preprocessing`, `target`, `task` and `experiment` apply.
    study : Study, optional
        In-memory data, used instead of `data=`.
    config_dir : str or Path, optional
        Directory of custom config options.

    Returns
    -------
    DataFrame
        Indexed by `participant` and `time`, or `day` and `beep`. `y` is the target. Every other column is a feature,
        computed from data before the row's prediction time.

    Examples
    --------
    >>> table = features("features.answers=true", study=study)  # doctest: +SKIP
    >>> X, y = table.drop(columns="y"), table["y"]  # doctest: +SKIP
    """
    command = _create_command(overrides, study, config_dir)
    check_overrides_for_action("inspect", command.overrides)
    config, raw_config = _validate_single_job(command)
    _require_single_spec(config)
    check_overrides_for_config(config, command.overrides)
    execution_context = config.create_execution_context()
    studies = (command.studies or config.read_data(execution_context)).select_sensors(config.sensors)
    if (resolved_config := resolve_window_lengths(raw_config, studies)) is not raw_config:
        config, _ = build_config(resolved_config, command.studies)
    _, table = config.pipeline.summarize_samples(studies.single_study, execution_context)
    execution_context.cache.trim()
    return table.set_index(get_row_key_columns(table))


def read_study(*overrides: str, config_dir: str | Path | None = None) -> Study:
    """Read a study from its files.

    Parameters
    ----------
    *overrides : str
        Hydra overrides of `data`, `paths`, `jobs` or `cache_gb`. The default dataset is the synthetic demo.
    config_dir : str or Path, optional
        Directory of custom config options.

    Returns
    -------
    Study
        It may have no EMA responses if it has sensor data, which a saved model can score.

    Examples
    --------
    >>> study = read_study("data=study", "data.path=my_study")  # doctest: +SKIP
    """
    command = _create_command(overrides, None, config_dir)
    for override in command.overrides:
        if parse_override_group(override) not in _READ_STUDY_GROUPS:
            raise UserError(
                f"{parse_override_key(override)} has no effect on read_study, which accepts "
                f"{', '.join(_READ_STUDY_GROUPS)}. Pass it to run."
            )
    config, _ = _validate_single_job(command)
    spec, execution_context = _require_single_spec(config), config.create_execution_context()
    study = Study(spec, execution_context, require_responses=False)
    # For an empty study, the second read raises the error that explains why there are no responses.
    return study if study.sensors or len(study.reports) else Study(spec, execution_context)


def read_decisions(
    log: str | Path, study: Study | None = None, outcome_hours: float = _DEFAULT_OUTCOME_HOURS
) -> pd.DataFrame:
    """Read a decision log in the long format of a micro-randomised trial, as the R package MRTAnalysis requires.

    Parameters
    ----------
    log : str or Path
        The file of `alerts.log`. It is neither locked nor modified.
    study : Study, optional
        The responses from which to take each decision's proximal outcome.
    outcome_hours : float, default 3
        The outcome is the participant's first response after the minute of the decision, and within this time.

    Returns
    -------
    DataFrame
        The log's rows, sorted by participant and time, with times in UTC. `id` numbers the participants from 1.
        With `study`, times are in its time zone, and there are two more columns, which are missing if no response
        followed: `outcome`, in the units of the response scale, and `outcome_time`.

    Raises
    ------
    UserError
        If `log` is not a valid decision log, or `study` has none of its participants or no times of day.

    Examples
    --------
    >>> read_decisions("decisions.csv", study).to_csv("trial.csv", index=False)  # doctest: +SKIP
    """
    outcome_hours = convert_value(get_annotations(AlertPolicy)["outcome_hours"], outcome_hours, "outcome_hours")
    if study is None and outcome_hours != _DEFAULT_OUTCOME_HOURS:
        raise UserError(f"outcome_hours={outcome_hours:g} has no effect without study.")
    decisions = group_by_participant(read_decision_log(log))
    return decisions if study is None else add_proximal_outcomes(decisions, require_study(study), outcome_hours)


def load(folder: str | Path) -> Result:
    """Open an output directory, or a directory that has only the two files of a saved model.

    Parameters
    ----------
    folder : str or Path
        The directory. Any release of stresspipe may have written it.

    Returns
    -------
    Result

    Raises
    ------
    UserError
        If the directory has no finished run, or its model is corrupt.

    Examples
    --------
    >>> load("outputs/demo/fit_best/v001").predict(study)  # doctest: +SKIP
    """
    result = Result(Path(folder).expanduser())
    has_model = (result.folder / MODEL_STRUCTURE_FILE).exists()
    if has_model:
        # Load the model eagerly, so that a corrupt file raises here.
        _ = result._model
    if not has_model or (result.folder / MANIFEST_FILE).exists():
        require_result(result.folder, result.manifest)
    return result


class Result:
    """The output directory of a run or a sweep. A notebook or a terminal displays it as its report's tables.

    Each attribute is read from its file on first access.

    Parameters
    ----------
    folder : Path
        The output directory, such as outputs/demo/baseline/v001.

    Attributes
    ----------
    folder : Path
        Absolute path of the output directory.
    manifest : dict
        The run's status and provenance: its overrides, code version and data fingerprint.
    metrics : dict
        The scores, their confidence `intervals`, and the scores of the naive `baselines`.
    predictions : DataFrame
        One row per prediction.
    folds : DataFrame
        One row per cross-validation fold.
    table : DataFrame
        One row per job of a sweep, or per run of `action=compare`.
    features : DataFrame
        The feature table. Only `action=inspect` writes it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return read_manifest(self.folder)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        self._read_file("metrics.json", "Only action=evaluate and action=fit have metrics; a sweep has a table.")
        return read_metrics(self.manifest, read_files(self.folder))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        file = self._read_file("predictions.parquet", "A sweep's predictions are in its job directories.")
        return pd.read_parquet(file)

    @cached_property
    def folds(self) -> pd.DataFrame:
        return pd.read_parquet(self._read_file("folds.parquet", "Only action=evaluate and action=fit have folds."))

    @cached_property
    def features(self) -> pd.DataFrame:
        return pd.read_parquet(self._read_file("features.parquet", "Use stresspipe.features, or action=inspect."))

    @cached_property
    def table(self) -> pd.DataFrame:
        file = self._read_file("table.csv", "Only a sweep has a table, as does action=compare.")
        return pd.read_csv(file, keep_default_na=False, na_values=[""])

    def predict(
        self,
        study: Study,
        *,
        alerts: Mapping[str, Any] | None = None,
        questions: Mapping[str, Any] | None = None,
        **params: Any,
    ) -> pd.DataFrame:
        """Apply the model that `action=fit` saved in this directory, as `action=predict` does.

        Parameters
        ----------
        study : Study
            The data to score. Its response scale and sensor settings must match the model's.
        alerts : dict, optional
            Config keys of the JITAI alert policy, such as `{"per_day": 2, "log": Path("decisions.csv")}`.
        questions : dict, optional
            Config keys of the adaptive EMA prompting policy, such as `{"share": 0.5}`.
        **params
            Config keys of `predict`: `every_minutes` scores a regular time grid; `at`, which is "now" or a timestamp,
            gives one row per participant; `min_history_days`; and `map_scale`.

        Returns
        -------
        DataFrame
            The contents of predictions.parquet. The score is missing at a prediction time without usable inputs.

        Raises
        ------
        UserError
            If the directory has no model, or `study` was read with other settings than the training data.

        Warns
        -----
        UserWarning
            For each note that the command line would print, such as a sensor that `study` lacks.
        """
        return self._apply_model(study, params | {"explain": False}, alerts, questions).table

    def explain(self, study: Study, **params: Any) -> pd.DataFrame:
        """Attribute each score of `predict` to the sensors and other feature groups.

        The attributions are associations, not causal effects.

        Parameters
        ----------
        study : Study
            The data to score.
        **params
            Config keys of `predict`, as for the method `predict`.

        Returns
        -------
        DataFrame
            The contents of explanations.parquet. The reference value `typical` and the contributions in the columns
            after it sum to `score`.
        """
        explanations = self._apply_model(study, params | {"explain": True}).explanations
        if explanations is None:
            raise UserError("This model reads only earlier responses, so its scores have no feature attributions.")
        return explanations

    def _apply_model(
        self, study: Study, params: dict[str, Any], alerts: object = None, questions: object = None
    ) -> PredictionResult:
        """Validate the options, apply the saved model to `study`, and emit each note as a warning."""
        require_study(study)
        if isinstance(params.get("at"), datetime):
            params["at"] = params["at"].isoformat()
        if isinstance(alerts, Mapping) and isinstance(alerts.get("log"), os.PathLike):
            alerts = {**alerts, "log": os.fspath(alerts["log"])}
        options = InferenceOptions(
            instantiate(params, "predict", PredictParams),
            instantiate(alerts or {}, "alerts", AlertPolicy),
            instantiate(questions or {}, "questions", PromptPolicy),
        )
        if alerts and not options.alert_policy.per_day:
            raise UserError(f"alerts={alerts} has no effect without the key per_day.")
        unused_keys = {"outcome_hours", *(["seed"] if options.alert_policy.probability == 1 else [])}
        if isinstance(alerts, Mapping) and (keys := unused_keys & alerts.keys()):
            raise UserError(
                f"alerts.{min(keys)} has no effect: outcome_hours is for a backtest, and seed needs probability."
            )
        prediction = predict_study(self._model, study, options, ExecutionContext(progress=True))
        for note in prediction.summary["notes"]:
            warnings.warn(note, stacklevel=3)
        return prediction

    def __repr__(self) -> str:
        return f"{render_text(self._report_sections)}\n\nSaved in {self.folder}"

    def _repr_html_(self) -> str:
        return render_html_fragment(self._report_sections, f"Saved in {self.folder}")

    @cached_property
    def _model(self) -> SavedModel:
        return SavedModel.load(self.folder)

    @cached_property
    def _report_sections(self) -> list[Section]:
        """The report of the run or sweep, or a short summary of an output root or of a saved model alone."""
        if is_output_root(self.folder):
            return [Section("Index of runs", [f"{self.folder / INDEX_FILE} lists the runs in this directory."])]
        if not (self.folder / MANIFEST_FILE).exists():
            labels = json.loads((self.folder / MODEL_STRUCTURE_FILE).read_bytes()).get("labels")
            return [Section(f"A saved model for task={self._model.task.name}", [labels] if labels else [])]
        if self.manifest["action"] in TABLE_ACTIONS:
            return build_sweep_report(self.folder).sections
        return build_run_sections(self.manifest, read_files(self.folder))

    def _read_file(self, file_name: str, advice: str) -> io.BytesIO:
        """Read an output file into memory. If it is missing, raise a UserError that ends with `advice`."""
        if not (self.folder / file_name).is_file():
            raise UserError(f"{self.folder} has no {file_name}. {advice}")
        return io.BytesIO((self.folder / file_name).read_bytes())


def _create_command(arguments: Sequence[str], study: object, config_dir: str | Path | None) -> Command:
    """Create the command of an API call. Raise UserError for an argument that is not an override or `-m`."""
    for argument in arguments:
        if not isinstance(argument, str):
            raise UserError(
                f"An override must be a string such as 'model=svm', not a {type(argument).__name__}. "
                "Pass a Study as study=..."
            )
        if argument.startswith("-") and argument not in MULTIRUN_FLAGS:
            raise UserError(f"{argument} is a command-line flag. Pass a directory of config options as config_dir=...")
    return Command(arguments, [config_dir] if config_dir else [], study)


def _validate_single_job(command: Command) -> tuple[Config, dict[str, Any]]:
    """Return the typed and the raw config of `command`. Raise UserError if it defines a sweep."""
    job = command.compose()
    if not isinstance(job, Job):
        raise UserError("This function takes one value for each key, but the overrides define a sweep. Use run.")
    return job.validate()


def _require_single_spec(config: Config) -> DataSpec:
    """Return `config.data`, or raise UserError if it describes several studies."""
    if not isinstance(config.data, DataSpec):
        raise UserError("This function takes one study, but got data=studies. Call it with data=study for each.")
    return config.data
