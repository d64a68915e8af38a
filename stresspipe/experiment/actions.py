"""The function for each value of `action`. It takes the validated config and the data, and returns output files."""

import json
from pathlib import Path

from stresspipe.data.collection import StudyCollection
from stresspipe.experiment.config import Config
from stresspipe.inference.alert_fitting import build_threshold_files, fit_alert_policy
from stresspipe.inference.backtest import Backtest
from stresspipe.inference.backtest_methods import describe_backtest
from stresspipe.inference.options import InferenceOptions
from stresspipe.inference.prediction import predict_study
from stresspipe.inference.prompt_decisions import fit_prompt_rates
from stresspipe.inference.validation import validate_model
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.runner import cross_validate, fit_on_all_samples
from stresspipe.serialization.final_model import build_final_model_files
from stresspipe.serialization.model_file import SavedModel, check_serializable
from stresspipe.serialization.provenance import Provenance
from stresspipe.tasks.base import Task
from stresspipe.tasks.inspection import inspect_study
from stresspipe.tasks.multi_study import build_collection_samples, build_collection_series
from stresspipe.utils.methods import METHODS_FILE, append_statements
from stresspipe.utils.outputs import Files, serialize_json
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import clone_with_seed


def run_evaluation(config: Config, studies: StudyCollection, execution_context: ExecutionContext) -> Files:
    """Cross-validate the pipeline on `studies`, or fetch the output files of an identical run from the cache."""
    experiment = (config.pipeline, config.split, config.evaluation, config.seed)
    cache_key = execution_context.cache.make_key("evaluate", studies.cache_key, studies.cautions, *experiment)
    return execution_context.cache.get_or_compute(
        cache_key, lambda: cross_validate(studies, *experiment, execution_context).to_files()
    )


def run_inspection(config: Config, studies: StudyCollection, execution_context: ExecutionContext) -> Files:
    """Compute response counts, sensor coverage and data warnings, and export the feature table if applicable."""
    return inspect_study(studies, config.pipeline, execution_context)


def run_fit(config: Config, studies: StudyCollection, execution_context: ExecutionContext) -> Files:
    """Cross-validate the pipeline, refit it on all rows, and return the evaluation's files with the saved model."""
    check_serializable(config.pipeline)
    files = run_evaluation(config, studies, execution_context)
    model = fit_model(studies, config.pipeline, config.seed, execution_context, config.alerts)
    files = files | build_threshold_files(model, studies.studies[0], config.alerts)
    return files | model.to_files() | build_final_model_files(model, files)


def run_prediction(config: Config, studies: StudyCollection, execution_context: ExecutionContext) -> Files:
    """Load the model in `config.saved`, and predict on the study with the configured alert and prompt policies."""
    model = SavedModel.load(Path(str(config.saved)).expanduser())
    options = InferenceOptions(config.predict, config.alerts, config.questions, config.device)
    return predict_study(model, studies.single_study, options, execution_context).to_files()


def run_validation(config: Config, studies: StudyCollection, execution_context: ExecutionContext) -> Files:
    """Load the model in `config.saved`, and evaluate it on the labelled study without refitting."""
    model = SavedModel.load(Path(str(config.saved)).expanduser())
    result = validate_model(
        model, studies.single_study, config.evaluation, execution_context, config.validate.min_reports, config.device
    )
    result.metrics["model"] = type(model.task.model).__name__
    return result.to_files()


def run_backtest(config: Config, studies: StudyCollection, execution_context: ExecutionContext) -> Files:
    """Cross-validate the pipeline, replay the policies on its test folds, and add their scores to metrics.json."""
    backtest = Backtest(config.pipeline, config.split, config.evaluation, config.seed, config.alerts, config.questions)
    study = studies.single_study
    backtest.check_study(study)
    files = run_evaluation(config, studies, execution_context)
    with execution_context.time_step("backtest"):
        policy_metrics, policy_files = backtest.run(study, execution_context)
    policy_files[METHODS_FILE] = append_statements(files[METHODS_FILE], describe_backtest(policy_metrics))
    return files | policy_files | {"metrics.json": serialize_json(json.loads(files["metrics.json"]) | policy_metrics)}


def fit_model(
    studies: StudyCollection,
    task: Task,
    seed: int,
    execution_context: ExecutionContext,
    alert_policy: AlertPolicy | None = None,
) -> SavedModel:
    """Fit `task` on all rows of `studies`, with its provenance, the prompt policy and any `alert_policy`."""
    studies = build_collection_series(studies, task)
    samples = build_collection_samples(studies, task, execution_context)
    fitted_task = fit_on_all_samples(samples, task, seed, execution_context)
    provenance = Provenance.from_training_data(studies, task, samples)
    provenance.record_daily_windows(fitted_task)
    provenance.prompt_rates = fit_prompt_rates(fitted_task, samples)
    model = SavedModel(fitted_task, provenance)
    if alert_policy:
        with execution_context.time_step("alerts"):
            fit_alert_policy(model, clone_with_seed(task, seed), studies, samples, alert_policy, execution_context)
    return model
