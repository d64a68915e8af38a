"""Prediction with a saved model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.calendar import get_row_key_columns
from stresspipe.data.overlap import find_shared_participants
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import UserError
from stresspipe.inference.alert_decisions import LiveAlerts
from stresspipe.inference.decisions import (
    add_history_status,
    apply_decision_policies,
    list_output_columns,
    make_prediction_schedule,
    validate_history_option,
)
from stresspipe.inference.options import InferenceOptions
from stresspipe.inference.page_paths import create_page_paths
from stresspipe.inference.prompt_decisions import add_prompt_decisions, validate_prompt_policy
from stresspipe.inference.ranking import STATUS_NO_MODEL, Ranking, rank_participants
from stresspipe.serialization.model_file import SavedModel
from stresspipe.tasks.attribution import REFERENCE_SCORE_COLUMN, SCORE_COLUMN
from stresspipe.tasks.base import PredictionSchedule, Task, TaskPredictions
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.input_checks import check_sensor_coverage
from stresspipe.utils.outputs import Files, serialize_csv, serialize_json, serialize_parquet
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import collect_notes

RESPONSES_FILE, PARTICIPANTS_FILE = "answers.parquet", "participants.parquet"
EXPLANATIONS_FILE, MEAN_EXPLANATIONS_FILE = "explanations.parquet", "mean_explanations.parquet"


@dataclass(frozen=True)
class PredictionResult:
    """The result of applying a saved model to a study.

    Attributes
    ----------
    table : DataFrame
        The content of predictions.parquet.
    summary : dict
        The content of prediction.json, apart from the ranking.
    explanations : DataFrame or None
        The attributions of the rows that have a prediction.
    responses : DataFrame
        All responses before the prediction time, for the participant pages of the report.
    build_ranking : callable
        Ranks the participants, which only the output files need. Its table has `is_in_training_study` and `page` too.
    """

    table: pd.DataFrame
    summary: dict[str, Any]
    explanations: pd.DataFrame | None
    responses: pd.DataFrame
    build_ranking: Callable[[], Ranking]

    def to_files(self) -> Files:
        """Serialize the result as the files of an output directory, with each participant's mean attributions."""
        ranking = self.build_ranking()
        tables = {
            "predictions.parquet": self.table,
            RESPONSES_FILE: self.responses,
            PARTICIPANTS_FILE: ranking.participants,
        }
        if (explanations := self.explanations) is not None:
            attributions = explanations.drop(columns=get_row_key_columns(explanations))
            means = attributions.groupby(explanations["participant"]).mean().reset_index()
            tables |= {EXPLANATIONS_FILE: explanations, MEAN_EXPLANATIONS_FILE: means}
        files = {
            "predictions.csv": serialize_csv(self.table),
            "participants.csv": serialize_csv(ranking.participants),
            "prediction.json": serialize_json(self.summary | {"ranking": ranking.summary}),
        }
        return files | {name: serialize_parquet(table) for name, table in tables.items()}


def predict_study(
    model: SavedModel, study: Study, options: InferenceOptions, execution_context: ExecutionContext
) -> PredictionResult:
    """Apply a saved `model` to `study`, with the prediction times and decision policies of `options`.

    Raises UserError if the study is incompatible with the training data, or the model does not support `options`.
    """
    model, rules = model.prepare_for(study, options.device), model.provenance.format_rules
    study = rules.restore_parsing(rules.restore_repeats(study))
    provenance, task, response_study = model.provenance, model.task, study
    study = input_study = task.build_series(study)
    validate_history_option(model, options)
    validate_prompt_policy(model, options)
    study, notes = provenance.align_study(study, task, options.predict.map_scale)
    has_custom_times = isinstance(task, Detection) and (options.predict.every_minutes or options.predict.at)
    if has_custom_times and rules.defers_dated_responses:
        study = study.move_dated_responses_to_day_end()
    alerts = LiveAlerts.from_model(model, study, options) if options.alert_policy.per_day else None
    schedule = make_prediction_schedule(study, options, alerts)
    with execution_context.time_step("predict"):
        predictions = task.predict(study, execution_context, schedule, options.predict.explain)
    table = predictions.table
    unscored_counts = {"of participants with no personal model": _count_unscored_rows(table)}
    if rules.checks_inputs:
        notes += check_sensor_coverage(study, predictions, provenance.sensor_coverage, schedule.at is not None)
        table = _mask_rows_without_inputs(predictions, notes, schedule)
    if len(input_study.reports) and study.scale.codes != input_study.scale.codes:
        table, predictions = _restore_input_units(table, predictions, task, study, input_study)
    response_spec = provenance.response_spec or ResponseSpec.from_study(study)
    has_training_scale = response_spec.scale.top_level == provenance.level_count
    class_labels = task.target_.format_class_labels(response_spec) if has_training_scale else []
    summary: dict[str, Any] = {
        "task": task.name,
        "target": task.target,
        "construct": response_spec.construct,
        "classes": class_labels,
        **task.get_target_params(),
    }
    if isinstance(task, Detection):

        def add_prompts(rows: pd.DataFrame) -> pd.DataFrame:
            return add_prompt_decisions(rows, predictions, model, response_study, options, execution_context)

        table, decision_summary = apply_decision_policies(
            table, predictions, model, study, options, schedule.at, alerts, add_prompts
        )
        notes += decision_summary.pop("notes")
        summary |= decision_summary
    elif rules.checks_inputs:
        table = _annotate_forecasts(table, study, class_labels, schedule.at)
    short_history_count = summary.pop("too_short", 0)
    unscored_counts |= {
        "with too little history": short_history_count,
        "with no usable input": _count_unscored_rows(table) - short_history_count - sum(unscored_counts.values()),
    }
    scale = input_study.scale if len(input_study.reports) else provenance.scale
    summary |= {
        "at": None if schedule.at is None else pd.Timestamp(schedule.at, unit="ms", tz=study.zone).isoformat(),
        "scale": dict(zip(scale.codes, scale.level_values, strict=True)),
        "synthetic": study.synthetic or provenance.synthetic,
        "is_personal": isinstance(task, Detection) and not task.personalization.supports_unseen_participants,
        "rows": len(table),
        "people": table["participant"].nunique(),
        "unscored": {reason: max(count, 0) for reason, count in unscored_counts.items()},
        "labels": [task.describe_target(response_spec, input_study)] if has_training_scale else [],
        "dropped": study.outlier_counts if task.reads_sensors else {},
        "notes": collect_notes(task) + predictions.notes + notes + study.cautions,
    }
    explanations = _select_scored_explanations(predictions.explanations, table)
    table, responses = table.reset_index(drop=True), _tabulate_responses(input_study, schedule.at)

    def build_ranking() -> Ranking:
        timestamp = int(datetime.now(UTC).timestamp() * 1000) if schedule.at is None else schedule.at
        reads_only_responses = task.reads_answers and not predictions.has_sensor_data
        ranked_table = add_history_status(table, predictions, model, study)
        ranking = rank_participants(ranked_table, responses, summary, study.calendar, timestamp, reads_only_responses)
        participants = _annotate_participants(ranking.participants, predictions, model, input_study)
        return replace(ranking, participants=participants)

    return PredictionResult(table, summary, explanations, responses, build_ranking)


def _annotate_participants(
    participants: pd.DataFrame, predictions: TaskPredictions, model: SavedModel, study: Study
) -> pd.DataFrame:
    """Set the status of the participants without a personal model, and add `is_in_training_study` and `page`.

    The former is true or missing, never false: the model may have been fitted on responses that `study` omits.
    """
    participant_ids, signature = participants["participant"], model.provenance.signature
    shared_ids = [] if signature is None else find_shared_participants(study, signature)
    is_shared, table = participant_ids.isin(shared_ids).astype("boolean"), predictions.table
    lacks_model = participant_ids.isin(table["participant"][table["y_pred"].isna()])
    page_ids = participant_ids[participants["row"].notna()]
    return participants.assign(
        status=participants["status"].mask(lacks_model, STATUS_NO_MODEL),
        is_in_training_study=is_shared.where(is_shared),
        page=pd.Series(create_page_paths(list(page_ids)), page_ids.index, dtype="str"),
    )


def _annotate_forecasts(
    forecasts: pd.DataFrame, study: Study, class_labels: list[str], timestamp: int | None
) -> pd.DataFrame:
    """Add the columns `forecast`, with the predicted class label, and `days_since_answer`.

    The days are counted up to `timestamp`, in Unix milliseconds. If it is None, they are counted up to the last day on
    which any participant responded.
    """
    response_days = pd.Series(study.calendar.compute_day_numbers(study.reports), study.reports.index)
    if timestamp is None:
        current_days = pd.Series(response_days.max(), response_days.index)
        is_available = response_days <= current_days
    else:
        current_days = study.calendar.compute_day_numbers(study.reports.assign(time=timestamp))
        is_available = response_days < current_days
    elapsed_days = (current_days - response_days)[is_available].groupby(study.reports["participant"]).min()
    label_column = {"forecast": np.array(class_labels)[forecasts["y_pred"]]} if class_labels else {}
    # Day numbers count from each participant's first day, so they are not comparable between participants.
    age_column = (
        {"days_since_answer": forecasts["participant"].map(elapsed_days)} if study.calendar.has_timestamps else {}
    )
    return forecasts.assign(**label_column, **age_column)


def _tabulate_responses(study: Study, end_timestamp: int | None) -> pd.DataFrame:
    """Tabulate the responses before `end_timestamp`, or all of them, with the column `answer` in the scale's units."""
    responses = study.reports if end_timestamp is None else study.reports[study.reports["time"] < end_timestamp]
    responses = responses.assign(time=responses["time"] - study.outcome_delay_ms)
    return study.calendar.format_row_keys(responses).assign(
        answer=study.scale.convert_to_units(responses["level"].to_numpy())
    )


def _mask_rows_without_inputs(
    predictions: TaskPredictions, notes: list[str], schedule: PredictionSchedule
) -> pd.DataFrame:
    """Set the outputs of rows without inputs to missing. Without `predict.at`, raise UserError if that is every row."""
    table = predictions.table
    if predictions.has_input.all():
        return table
    if not predictions.has_input.any() and schedule.at is None:
        causes = " ".join([*predictions.notes, *notes])
        raise UserError(
            f"No prediction time has any input that the model reads, so none can be scored. {causes}".strip()
        )
    output_columns = list_output_columns(table)
    return table.assign(**{name: table[name].where(predictions.has_input) for name in output_columns})


def _restore_input_units(
    table: pd.DataFrame, predictions: TaskPredictions, task: Task, aligned_study: Study, input_study: Study
) -> tuple[pd.DataFrame, TaskPredictions]:
    """Map the predictions, and any attributions in response units, from the model's scale to that of `input_study`."""
    target, attributions = task.target_type, predictions.explanations
    model_scale, input_scale = target.prepare_scale(aligned_study.scale), target.prepare_scale(input_study.scale)
    if attributions is not None and not target.predicts_probability:
        scale_factor = (input_scale.level_values[-1] - input_scale.level_values[0]) / (
            model_scale.level_values[-1] - model_scale.level_values[0]
        )
        attributions = attributions * scale_factor
        attributions[[SCORE_COLUMN, REFERENCE_SCORE_COLUMN]] += (
            input_scale.level_values[0] - scale_factor * model_scale.level_values[0]
        )
    table = target.convert_to_study_units(table, model_scale, input_scale)
    return table, replace(predictions, explanations=attributions)


def _select_scored_explanations(explanations: pd.DataFrame | None, table: pd.DataFrame) -> pd.DataFrame | None:
    """Join `explanations` to the identifier columns of the rows in `table` that have a prediction."""
    if explanations is None:
        return None
    scored_rows = table[table["y_pred"].notna()]
    return scored_rows[get_row_key_columns(table)].join(explanations).reset_index(drop=True)


def _count_unscored_rows(table: pd.DataFrame) -> int:
    return int(table["y_pred"].isna().sum())
