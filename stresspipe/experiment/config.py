"""The typed config. Building it validates every key and value before any data is read."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from annotated_types import Interval

from stresspipe.data.collection import ALL_SENSORS, SHARED_CONFIG_KEY, StudyCollection, StudyCollectionSpec
from stresspipe.data.spec import DataSpec, resolve_data_config
from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.experiment.compose import TASK_GROUPS
from stresspipe.experiment.study_defaults import apply_dataset_rules, resolve_window_lengths
from stresspipe.factor import Count, Factor, Positive, get_factor_params
from stresspipe.inference.options import PredictParams
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.policies.prompts import PromptPolicy
from stresspipe.serialization.migrations.renames import CLASS_PATHS
from stresspipe.serialization.migrations.runs import upgrade_repeated_config
from stresspipe.tasks.base import Task
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.forecasting import Forecasting
from stresspipe.tasks.targets import TargetName
from stresspipe.utils.cache import Cache, find_default_directory
from stresspipe.utils.instantiation import collect_target_paths, instantiate, protect_directories
from stresspipe.utils.parallel import ExecutionContext, count_available_cores
from stresspipe.utils.protocols import Splitter, get_signature_parameters
from stresspipe.utils.versions import compute_plugin_versions

_TASK_CLASSES = {task.name: task for task in (Detection, Forecasting)}
_SAVED_RUN_ACTIONS = ("predict", "validate", "report")
_SINGLE_STUDY_ACTIONS = ("inspect", "predict", "validate", "backtest")
# In a stored config, this key of `data` marks a study that was passed in memory to the Python API.
_FROM_PYTHON_KEY = "from_python"
_REPEAT_OVERRIDE_PREFIXES = ("repeat=", "data.path=", "paths.", "jobs=", "cache_gb=")
MACHINE_SPECIFIC_KEYS = ("paths", "jobs", "cache_gb")
SAVED_LIST_MESSAGE = "saved is a list, which only action=compare accepts. Add action=compare, or give one directory."


class PathsConfig(Factor):
    """The config keys under `paths`.

    Parameters
    ----------
    outputs : str, default "outputs"
        Root directory, under which each run creates its output directory.
    cache : str, optional
        Cache directory. By default, it is in the user's cache directory.
    """

    outputs: str = "outputs"
    cache: str | None = None


class ExperimentConfig(Factor):
    """The config keys under `experiment`, which describe one row of a results table.

    Parameters
    ----------
    name : str, optional
        Name of the row and of its output directory. By default, the selected `experiment` option.
    baseline : str, optional
        Name of the experiment with which a sweep compares this one.
    published : dict of str to dict of str to float
        Published scores, by dataset and metric. For forecasting, the dataset's key ends in the class count, as in
        `studentlife_2`.
    """

    name: str | None = None
    baseline: str | None = None
    published: dict[str, dict[str, float]] = field(default_factory=dict)


class ValidateConfig(Factor):
    """The config keys under `validate`, for the external validation of a saved model.

    Parameters
    ----------
    min_reports : int, default 1
        Participants with fewer responses are excluded.
    """

    min_reports: Count = 1


class Config(Factor):
    """The validated config of one job. Its parameters are the top-level config keys.

    Parameters
    ----------
    action : {"evaluate", "inspect", "fit", "predict", "validate", "backtest", "report", "compare"}
    task : {"detect", "forecast"}
        Whether to predict each EMA response, or the daily values of the next days.
    target : {"high", "level", "receptivity"}
        Classification of high stress, regression on the response, or classification of prompts as answered.
    data : DataSpec or StudyCollectionSpec
        Specification of one study, or of several.
    split : splitter
        Cross-validation splitter.
    evaluation : Evaluation
        Confidence level, jackknife size and number of seeds.
    experiment : ExperimentConfig
    table : dict
        Name and goals of the sweep that the job belongs to.
    predict : PredictParams
        Options of `action=predict`.
    sensors : str, default "all"
        Sensors to read: "all", "none", "only:NAME" or "without:NAME".
    alerts : AlertPolicy
        JITAI alert policy.
    questions : PromptPolicy
        Adaptive EMA prompting policy.
    validate : ValidateConfig
    paths : PathsConfig
    seed : int
        Random seed.
    jobs : int or None
        Maximum number of CPU cores. None or -1 uses all available cores.
    device : {"cpu", "cuda", "auto"}
        Device on which the LSTMs train.
    cache_gb : float
        Maximum size of the cache, in gigabytes.
    saved : str, list of str or None
        Output directory that `action=predict`, `validate` or `report` reads, or those that `action=compare` reads.
    repeat : str or None
        Output directory whose config is run again.
    preprocessing, features, preparation, selection, resampling, model, personalization, calibration : object
        The pipeline's steps. A step that does not apply to `task` must be None.
    embedding, decision : object
        The delay embedding and the class decision rule of `task=forecast`.

    Attributes
    ----------
    pipeline : Task
        The unfitted task, built from the steps.
    plugins : tuple of str
        Versions of the third-party and user code that the config's `_target_` keys import, for the cache keys.
    """

    action: Literal["evaluate", "inspect", "fit", "predict", "validate", "backtest", "report", "compare"]
    task: Literal["detect", "forecast"]
    target: TargetName
    data: DataSpec | StudyCollectionSpec
    split: Splitter
    evaluation: Evaluation
    experiment: ExperimentConfig
    table: dict[str, Any]
    predict: PredictParams
    sensors: str = ALL_SENSORS
    alerts: AlertPolicy = field(default_factory=AlertPolicy)
    questions: PromptPolicy = field(default_factory=PromptPolicy)
    validate: ValidateConfig = field(default_factory=ValidateConfig)
    paths: PathsConfig
    seed: Annotated[int, Interval(ge=0, lt=2**31)]
    jobs: Annotated[int, Interval(ge=1, le=1024)] | Literal[-1] | None
    device: Literal["cpu", "cuda", "auto"]
    cache_gb: Positive
    saved: str | list[str] | None
    repeat: str | None
    # The task validates these, because their required interfaces depend on it.
    preprocessing: object = None
    features: object = None
    preparation: object = None
    selection: object = None
    resampling: object = None
    model: object = None
    personalization: object = None
    calibration: object = None
    embedding: object = None
    decision: object = None

    def __post_init__(self) -> None:
        if self.action == "compare":
            raise UserError("action=compare cannot be part of a sweep: it takes all its runs as 'saved=[A,B]'.")
        if isinstance(self.saved, list):
            raise UserError(SAVED_LIST_MESSAGE)
        if self.action in _SAVED_RUN_ACTIONS and not self.saved:
            raise UserError(f"action={self.action} needs saved=DIR: the output directory of an earlier run.")
        if self.saved and self.action not in _SAVED_RUN_ACTIONS:
            raise UserError(f"saved has no effect on action={self.action}. To use that model, add action=predict.")
        changed_keys = [
            key for key, value in get_factor_params(self.predict).items() if value != getattr(PredictParams(), key)
        ]
        if changed_keys and self.action != "predict":
            raise UserError(
                f"predict.{changed_keys[0]} has no effect on action={self.action}. It applies to action=predict."
            )
        if isinstance(self.data, StudyCollectionSpec) and self.action in _SINGLE_STUDY_ACTIONS:
            raise UserError(
                f"action={self.action} takes one study, but got data=studies. "
                "To run it on each study, use -m data=study data.path=A,B."
            )
        task_class = _TASK_CLASSES[self.task]
        steps = {group: step for group in TASK_GROUPS if (step := getattr(self, group)) is not None}
        if unsupported_groups := steps.keys() - get_signature_parameters(task_class).keys():
            raise UserError(f"{min(unsupported_groups)} does not apply to task={self.task}.")
        self.pipeline: Task = instantiate(steps | {"target": self.target}, "", task_class)
        for spec in [] if self.saved else self.specs:
            self.pipeline.check_spec(spec)
        self.plugins: tuple[str, ...] = ()

    @property
    def specs(self) -> list[DataSpec]:
        """The specification of each study in `data`."""
        return self.data.members if isinstance(self.data, StudyCollectionSpec) else [self.data]

    def read_data(self, execution_context: ExecutionContext) -> StudyCollection:
        """Read the study or studies in `data`. Only `action=predict` accepts a study without responses."""
        if isinstance(self.data, StudyCollectionSpec):
            return self.data.read(execution_context)
        return StudyCollection.from_data(
            Study(self.data, execution_context, require_responses=self.action != "predict")
        )

    def create_execution_context(self) -> ExecutionContext:
        """Create the job's execution context from `paths.cache`, `cache_gb` and `jobs`."""
        cache_directory = (
            Path(self.paths.cache).expanduser().absolute() if self.paths.cache else find_default_directory()
        )
        core_count = count_available_cores()
        worker_count = core_count if self.jobs in (None, -1) else min(self.jobs or core_count, core_count)
        return ExecutionContext(
            Cache(cache_directory, int(self.cache_gb * 1e9), self.plugins), worker_count, progress=True
        )


def build_config(raw_config: dict[str, Any], studies: StudyCollection | None = None) -> tuple[Config, dict[str, Any]]:
    """Validate a raw config and instantiate its components.

    Parameters
    ----------
    raw_config : dict
        The composed config. It is not modified.
    studies : StudyCollection, optional
        In-memory data, used instead of the `data` group.

    Returns
    -------
    config : Config
    raw_config : dict
        A completed copy, from which the run can be repeated in any working directory. Window lengths that depend on
        the responses stay as names until `resolve_window_lengths` is called with the data.
    """
    raw_config = copy.deepcopy(raw_config)
    protected_directories = _list_data_and_output_paths(raw_config)
    spec: DataSpec | StudyCollectionSpec
    if studies:
        raw_config["data"] = {"name": studies.name, _FROM_PYTHON_KEY: True}
        specs = [study.spec for study in studies.studies]
        spec = StudyCollectionSpec(studies.name, specs) if studies.is_pooled else specs[0]
    else:
        data_config = raw_config["data"] = _complete_data_config(raw_config.get("data"))
        with (
            protect_directories([*protected_directories, *_list_data_and_output_paths(raw_config)]),
            _explain_moved_classes(),
        ):
            spec = (
                StudyCollectionSpec.from_config(data_config)
                if SHARED_CONFIG_KEY in data_config
                else instantiate(data_config, "data", DataSpec)
            )
    specs = spec.members if isinstance(spec, StudyCollectionSpec) else [spec]
    apply_dataset_rules(raw_config, specs)
    with protect_directories([*protected_directories, *(member.path for member in specs)]), _explain_moved_classes():
        config: Config = instantiate(resolve_window_lengths(raw_config, None) | {"data": spec}, "", Config)
    config.plugins = tuple(compute_plugin_versions(collect_target_paths(raw_config)))
    return config, raw_config


def load_config_to_repeat(raw_config: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """Load the raw config stored in the directory `raw_config["repeat"]`, migrated to the current format.

    `paths`, `jobs`, `cache_gb` and any `data.path` are taken from `raw_config`, as they are specific to the machine.
    Raise UserError if `overrides` set any other key.
    """
    for override in overrides:
        if not override.startswith(_REPEAT_OVERRIDE_PREFIXES):
            raise UserError(
                f"repeat runs a config unchanged, so it cannot take {override}. "
                "Only data.path, paths.*, jobs and cache_gb can be overridden."
            )
    config_path = Path(str(raw_config["repeat"])).expanduser() / "config.yaml"
    try:
        stored_config = dict(yaml.safe_load(config_path.read_bytes()))
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise UserError(
            f"repeat: {config_path} is missing or corrupt. For a sweep, rerun the command in its manifest.json."
        ) from error
    upgrade_repeated_config(stored_config, config_path.parent)
    if data_path := raw_config.get("data", {}).get("path"):
        stored_config["data"]["path"] = data_path
    return stored_config | {key: raw_config[key] for key in MACHINE_SPECIFIC_KEYS}


@contextmanager
def _explain_moved_classes() -> Iterator[None]:
    """Append the current path to the import error of a `_target_` that was valid in an earlier release."""
    try:
        yield
    except UserError as error:
        for old_path, new_path in CLASS_PATHS.items():
            if f"cannot import 'stresspipe.{old_path}'" in str(error):
                raise UserError(f"{error} The class has moved: use 'stresspipe.{new_path}'.") from error
        raise


def _complete_data_config(data_config: object) -> dict[str, Any]:
    """Merge a single study's `data` group with its study.yaml and format preset, and make `data.path` absolute."""
    if not isinstance(data_config, dict):
        raise UserError(f"data must be a mapping of keys to values, not {data_config!r}.")
    if data_config.get(_FROM_PYTHON_KEY):
        raise UserError("This run's study was created in Python. Repeat it there: run('repeat=DIR', study=study).")
    if SHARED_CONFIG_KEY not in data_config:
        data_config = resolve_data_config(data_config)
    return data_config | {"path": _make_absolute(data_config["path"])} if data_config.get("path") else data_config


def _make_absolute(path: object) -> object:
    """Convert a path, or each path in a list, to an absolute path string."""
    return list(map(_make_absolute, path)) if isinstance(path, list) else str(Path(str(path)).expanduser().absolute())


def _list_data_and_output_paths(raw_config: dict[str, Any]) -> list[object]:
    """List the values of `data.path`, `paths.outputs` and `saved`. An unset one is None."""
    data, paths = (value if isinstance(value := raw_config.get(key), dict) else {} for key in ("data", "paths"))
    data_paths = data["path"] if isinstance(data.get("path"), list) else [data.get("path")]
    return [*data_paths, paths.get("outputs"), raw_config.get("saved")]
