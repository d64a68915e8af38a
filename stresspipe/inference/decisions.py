"""The decision columns of a detector's predictions: their status, the age of their inputs, alerts and prompts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.calendar import ROW_KEY_COLUMNS
from stresspipe.data.row_times import INPUT_TIME_COLUMN, TARGET_TIME_COLUMN, get_input_times, parse_row_times
from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.inference.alert_decisions import LiveAlerts
from stresspipe.inference.options import InferenceOptions
from stresspipe.inference.status import (
    STATUS_NO_INPUT,
    STATUS_OK,
    STATUS_SHORT_HISTORY,
    compute_status,
    summarize_recency,
)
from stresspipe.sensors.streams import DAY
from stresspipe.serialization.model_file import SavedModel
from stresspipe.tasks.base import PredictionSchedule, TaskPredictions
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.input_checks import InputRecency


def validate_history_option(model: SavedModel, options: InferenceOptions) -> None:
    """Raise UserError if `predict.min_history_days` is set, but no decision would depend on it."""
    makes_decisions = isinstance(model.task, Detection) and (options.predict.at or options.alert_policy.per_day)
    if options.predict.min_history_days is not None and not makes_decisions:
        raise UserError(
            "predict.min_history_days has no effect here. It applies to a detection model, with predict.at or "
            "alerts.per_day."
        )


def make_prediction_schedule(study: Study, options: InferenceOptions, alerts: LiveAlerts | None) -> PredictionSchedule:
    """Determine the prediction times that `options` request, with the earlier ones that `alerts` depend on."""
    timestamp = options.predict.parse_timestamp(study.zone)
    earlier_times = alerts.build_earlier_times(timestamp) if alerts and timestamp is not None else None
    return PredictionSchedule(options.predict.every_minutes, timestamp, earlier_times)


def apply_decision_policies(
    table: pd.DataFrame,
    predictions: TaskPredictions,
    model: SavedModel,
    study: Study,
    options: InferenceOptions,
    timestamp: int | None,
    alerts: LiveAlerts | None,
    add_prompt_decisions: Callable[[pd.DataFrame], pd.DataFrame],
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Add the status, alert and prompt columns that `options` request to the prediction `table`.

    `timestamp` is that of `predict.at`, in Unix milliseconds.

    Returns
    -------
    table : DataFrame
        The rows to output, under their original index. With `predict.at`, only the rows at that time remain.
    summary : dict
        Entries for prediction.json.
    """
    if not study.calendar.has_timestamps:
        return table, {"notes": []}
    rows, min_history_days = _get_decision_times(table), options.predict.min_history_days
    min_history_days = model.provenance.required_history_days if min_history_days is None else min_history_days
    if timestamp is None and not alerts:
        return table, {"notes": _describe_short_histories(rows, min_history_days)}
    recency = InputRecency.from_study(study, rows, model.task.reads_answers, list(predictions.has_sensor_data))
    status = compute_status(summarize_recency(recency), table["y_pred"].notna().to_numpy(), min_history_days)
    summary: dict[str, Any] = {"notes": [], "min_history_days": min_history_days}
    if timestamp is not None:
        is_current, is_withheld = rows["time"] == timestamp, status == STATUS_SHORT_HISTORY
        summary["too_short"] = int(is_withheld[is_current].sum())
        table = table.assign(**{name: table[name].mask(is_withheld) for name in list_output_columns(table)})
        history_days = np.where(np.isfinite(recency.history_days), recency.history_days, np.nan)
        output = table.assign(status=status, days_of_history=history_days).join(recency.hours_since)[is_current]
        # These come first, so that their errors cannot follow an alert that is already in the log.
        output = add_prompt_decisions(output)
    else:
        output = table.assign(status=status)
    if not alerts:
        return output, summary
    rows = rows.assign(y_prob=table["y_prob"], status=status)
    decisions = alerts.decide_record(rows) if timestamp is None else alerts.decide_period(rows, timestamp)
    return output.join(decisions), summary | {"alerts": alerts.summarize(), "notes": alerts.list_notes(decisions)}


def add_history_status(
    table: pd.DataFrame, predictions: TaskPredictions, model: SavedModel, study: Study
) -> pd.DataFrame:
    """Add a `status` that marks too little history, for the ranking of detections that no policy gave a status."""
    if "status" in table or not (isinstance(model.task, Detection) and study.calendar.has_timestamps):
        return table
    rows = _get_decision_times(table)
    recency = InputRecency.from_study(study, rows, model.task.reads_answers, list(predictions.has_sensor_data))
    conditions = [table["y_pred"].isna(), recency.history_days < model.provenance.required_history_days]
    return table.assign(status=np.select(conditions, [STATUS_NO_INPUT, STATUS_SHORT_HISTORY], STATUS_OK))


def list_output_columns(table: pd.DataFrame) -> list[str]:
    """List the columns of a task's predictions that come from the model, rather than identify the row."""
    return list(table.columns.difference([*ROW_KEY_COLUMNS, INPUT_TIME_COLUMN, TARGET_TIME_COLUMN]))


def _get_decision_times(table: pd.DataFrame) -> pd.DataFrame:
    """Return each prediction's `participant`, and the `time` at which its inputs end, in Unix milliseconds."""
    return parse_row_times(table, str(get_input_times(table).name))


def _describe_short_histories(rows: pd.DataFrame, min_history_days: float) -> list[str]:
    """Return a note on the participants whose prediction times span less than `min_history_days`, if there are any."""
    times = rows.groupby("participant")["time"]
    is_short = (times.max() - times.min()) / DAY < min_history_days
    if not is_short.any():
        return []
    return [
        f"For {is_short.sum():,} of {len(is_short):,} participants, such as '{is_short.idxmax()}', the data covers "
        f"under {min_history_days:.2g} days, but the model reads further back. Include any earlier files of theirs."
    ]
