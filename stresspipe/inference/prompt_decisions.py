"""Live decisions of the prompt policy: whether to send each participant an EMA prompt now, and why."""

from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from stresspipe.data.row_times import parse_row_times
from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.inference.options import InferenceOptions
from stresspipe.inference.prompt_backtest import find_no_sampling_reason
from stresspipe.inference.status import MAX_INPUT_AGE_HOURS, STATUS_STALE
from stresspipe.models.gaussian_process.features import HistoryCollection
from stresspipe.policies.alerts import QUIET, REASONS
from stresspipe.policies.prompts import MAX_RESPONSE_GAP_DAYS, PromptRates
from stresspipe.policies.windows import compute_evidence_mask, localize_points
from stresspipe.serialization.model_file import SavedModel
from stresspipe.tasks.base import PredictionSchedule, Samples, Task, TaskPredictions
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.detection_samples import DetectionSamples
from stresspipe.utils.parallel import ExecutionContext

# The values of `ask_reason`, besides `STATUS_STALE` and the quiet hours.
_UNRECEPTIVE, _RECEPTIVE = "unlikely to be answered", "likely enough to be answered"
_UNKNOWN_RECEPTIVITY = "receptivity unknown"
_NO_RECENT_RESPONSE = f"no response in the last {MAX_RESPONSE_GAP_DAYS} days"
_UNCERTAIN, _CERTAIN = "uncertainty reaches the threshold", "uncertainty below the threshold"
_WITHHOLDING_REASONS = (STATUS_STALE, REASONS[QUIET], _UNRECEPTIVE, _CERTAIN)


def validate_prompt_policy(model: SavedModel, options: InferenceOptions) -> None:
    """Raise UserError if `model` does not support the prompt parameters of `options`."""
    policy, task = options.prompt_policy, model.task
    if policy.share and isinstance(task, Detection) and (reason := find_no_sampling_reason(task)):
        raise UserError(f"questions.share does not apply to this model. {reason}")
    if policy.share and not (model.provenance.prompt_rates and options.predict.at):
        raise UserError(
            "questions.share needs predict.at, and a detection model that reads earlier responses, "
            "such as experiment=best."
        )
    if policy.receptivity_model and not (isinstance(task, Detection) and options.predict.at):
        raise UserError("questions.receptivity_model needs predict.at, and a detection model in saved.")


def add_prompt_decisions(
    table: pd.DataFrame,
    predictions: TaskPredictions,
    model: SavedModel,
    study: Study,
    options: InferenceOptions,
    execution_context: ExecutionContext,
) -> pd.DataFrame:
    """Add `receptivity`, `ask` and `ask_reason` to `table`, as far as `options` request them.

    `table` has each participant's row at `predict.at`, and `study` is not yet aligned with `model`. A participant
    without any history is prompted, as only a response gives them one.
    """
    policy = options.prompt_policy
    masks_by_reason = {STATUS_STALE: table.filter(regex="^hours_since_").min(axis=1) > MAX_INPUT_AGE_HOURS}
    if policy.share or policy.min_receptivity:
        masks_by_reason[REASONS[QUIET]] = _mask_quiet_hours(table, model, study, options)
    if policy.receptivity_model:
        table = table.assign(receptivity=_predict_receptivity(table, study, options, execution_context))
    if policy.min_receptivity:
        masks_by_reason[_UNRECEPTIVE] = table["receptivity"] < policy.min_receptivity
    if policy.share:
        rates = cast(PromptRates, model.provenance.prompt_rates)
        uncertainties = _compute_uncertainties(table, predictions, model, study, options, execution_context)
        masks_by_reason[_NO_RECENT_RESPONSE] = np.isinf(uncertainties)
        masks_by_reason[_UNCERTAIN], default_reason = uncertainties >= rates.select_threshold(policy.share), _CERTAIN
    elif policy.min_receptivity:
        masks_by_reason[_UNKNOWN_RECEPTIVITY], default_reason = table["receptivity"].isna(), _RECEPTIVE
    else:
        return table
    reasons = np.select(list(masks_by_reason.values()), list(masks_by_reason), default_reason)
    return table.assign(ask=~np.isin(reasons, _WITHHOLDING_REASONS), ask_reason=reasons)


def fit_prompt_rates(task: Task, samples: Samples) -> PromptRates | None:
    """Estimate the fraction of prompts that each uncertainty threshold would send to the training participants.

    Return None unless `task` is a fitted detection task with a Gaussian process, whose model is not a baseline and
    whose target supports uncertainty sampling.
    """
    if not (isinstance(task, Detection) and isinstance(samples, DetectionSamples) and samples.inputs.histories):
        return None
    if not task.reads_features or not task.gaussian_process_ or find_no_sampling_reason(task):
        return None
    histories = samples.inputs.histories.select_rows(np.arange(len(samples.rows)))
    label_threshold = task.target_.compute_centred_threshold(samples.response_spec)
    return PromptRates(label_threshold=label_threshold).fit(task.gaussian_process_, histories)


def _mask_quiet_hours(table: pd.DataFrame, model: SavedModel, study: Study, options: InferenceOptions) -> np.ndarray:
    """Mark the rows in the alert policy's quiet hours, except at an hour when the training study was prompted."""
    window = options.alert_policy.build_window(None, 0, 0)
    minutes = localize_points(parse_row_times(table), study.calendar)["minute"]
    return np.asarray((window.is_quiet & ~compute_evidence_mask(model.provenance.evidence_hours, 0))[minutes])


def _compute_uncertainties(
    table: pd.DataFrame,
    predictions: TaskPredictions,
    model: SavedModel,
    study: Study,
    options: InferenceOptions,
    execution_context: ExecutionContext,
) -> np.ndarray:
    """Compute the uncertainty of the response to a prompt at the time of each row of `table`."""
    task, histories, rates = cast(Detection, model.task), predictions.histories, model.provenance.prompt_rates
    block = task.features.get_gaussian_process_block()
    assert rates and histories and block and task.gaussian_process_
    if task.preprocessing.lead_hours:
        # The model's own queries are for the target time, but a prompt is answered now.
        history = task.select_live_history(model.provenance.align_study(study, task, options.predict.map_scale)[0])
        histories = HistoryCollection.from_study(history, parse_row_times(table), block, execution_context)
    compute_uncertainty = partial(rates.compute_current_uncertainty, task.gaussian_process_)
    return np.array(execution_context.run_in_threads(compute_uncertainty, histories.histories, "Selecting prompts"))


def _predict_receptivity(
    table: pd.DataFrame, study: Study, options: InferenceOptions, execution_context: ExecutionContext
) -> pd.Series:
    """Predict the probability that a prompt at the time of `table` is answered. It is NaN for a row without inputs."""
    directory = Path(str(options.prompt_policy.receptivity_model)).expanduser()
    model = SavedModel.load(directory).prepare_for(study, "cpu")
    task = model.task
    if not (isinstance(task, Detection) and task.target == "receptivity"):
        raise UserError(
            f"questions.receptivity_model: the model in {directory} has target={task.target}. "
            "Expected target=receptivity."
        )
    if task.preprocessing.lead_hours:
        raise UserError(
            f"questions.receptivity_model: the model in {directory} predicts a later prompt "
            f"(preprocessing.lead_hours={task.preprocessing.lead_hours:g}), but the decision is to send one now."
        )
    series = model.provenance.align_study(task.build_series(study), task)[0]
    schedule = PredictionSchedule(at=int(table["time"].array.as_unit("ms").asi8[0]))
    predictions = task.predict(series, execution_context, schedule)
    rows = predictions.table.assign(y_prob=predictions.table["y_prob"].where(predictions.has_input))
    return table["participant"].map(rows.groupby("participant")["y_prob"].last(skipna=False))
