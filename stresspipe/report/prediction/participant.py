"""The content of each participant's page from `action=predict`. A page contains no other participant's data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from stresspipe.data.calendar import get_row_key_columns
from stresspipe.data.row_times import TARGET_TIME_COLUMN
from stresspipe.inference.prediction import EXPLANATIONS_FILE, MEAN_EXPLANATIONS_FILE
from stresspipe.inference.ranking import STATUS_OLD_RESPONSES
from stresspipe.inference.status import STATUS_OK, STATUS_SHORT_HISTORY, STATUS_STALE
from stresspipe.report.charts import Axis, LineChart, Series
from stresspipe.report.prediction.output import (
    INTERVAL_TITLE,
    PredictionOutput,
    Row,
    format_age_days,
    format_row_time,
)
from stresspipe.report.prediction.redaction import redact_commands
from stresspipe.report.sections import format_count
from stresspipe.steps.features.labels import format_attribution_group
from stresspipe.tasks.attribution import REFERENCE_SCORE_COLUMN, SCORE_COLUMN
from stresspipe.utils.outputs import Files, parse_parquet
from stresspipe.utils.terms import apply_target_terms

_ONE_DAY = pd.Timedelta(days=1)
_MAX_PLOTTED_BEEPS_PER_DAY = 24
_MAX_TICK_COUNT = 7
_MAX_MARKER_COUNT, _MAX_CHART_DAYS = 400, 90
_PROBABILITY_AXIS = Axis(limits=(0, 1), ticks={0: "0%", 0.5: "50%", 1: "100%"})


@dataclass(frozen=True)
class ParticipantPage:
    """The view model of templates/person.html, which reads its attributes by name.

    Attributes
    ----------
    output : PredictionOutput
        The whole run, of which the page shows only the definitions.
    record : mapping
        The participant's row of participants.parquet.
    command : str
        The run's command, without the ids of other participants.
    predictions, responses : DataFrame
        The participant's rows of predictions.parquet, under their index there, and of answers.parquet.
    explanations, mean_explanations : DataFrame
        Their rows of explanations.parquet and mean_explanations.parquet, which may be none.
    """

    output: PredictionOutput
    record: Row
    command: str
    predictions: pd.DataFrame
    responses: pd.DataFrame
    explanations: pd.DataFrame
    mean_explanations: pd.DataFrame

    @classmethod
    def iter_from_files(cls, manifest: dict[str, Any], files: Files) -> Iterator[Self]:
        """Yield one page per participant in predictions.parquet, or none for a format without answers.parquet."""
        if not (output := PredictionOutput.from_files(manifest, files)):
            return
        tables = [output.predictions, output.responses] + [
            parse_parquet(files[name]) if name in files else pd.DataFrame(columns=["participant"])
            for name in (EXPLANATIONS_FILE, MEAN_EXPLANATIONS_FILE)
        ]
        indexed_tables = [(table, table.groupby("participant").indices) for table in tables]
        commands = redact_commands(manifest, list(output.participants["participant"]))
        for record in output.participants.dropna(subset="row").to_dict("records"):
            participant = record["participant"]
            subsets = (table.take(indices.get(participant, [])) for table, indices in indexed_tables)
            yield cls(output, record, commands[participant], *subsets)

    @property
    def participant(self) -> str:
        return str(self.record["participant"])

    @cached_property
    def predicted_rows(self) -> pd.DataFrame:
        """The rows of `predictions` whose `y_pred` is not missing."""
        return self.predictions[self.predictions["y_pred"].notna()]

    @cached_property
    def main_row(self) -> Row:
        """The row that the overview ranks, or else the most relevant one."""
        return dict(self.predictions.loc[self.record["row"]].to_dict())

    @property
    def is_past(self) -> bool:
        """Whether every day that has a prediction is over."""
        return not self.predicted_rows.empty and bool(self.record.get("prediction_age_days", 0) > 0)

    @property
    def main_prediction(self) -> str:
        """The time and the prediction of `main_row`, or the reason why it has none."""
        if pd.isna(self.main_row["y_pred"]):
            return f"No prediction: {self.record['status']}"
        time = format_row_time(self.main_row)
        if TARGET_TIME_COLUMN in self.main_row:
            time = f"{format_row_time({'time': self.main_row[TARGET_TIME_COLUMN]})}, as predicted on {time}"
        return f"{time[0].upper()}{time[1:]}: {self._format_prediction(self.main_row)}"

    @property
    def last_response(self) -> str:
        """The most recent response, with its time and its age."""
        if not (row := self.output.last_responses.get(self.participant)):
            return "none"
        age = f" ({format_age_days(self.record['response_age_days'])})" if self.output.has_dates else ""
        return f"{self.output.format_response(row['answer'])}, on {format_row_time(row)}{age}"

    @property
    def warnings(self) -> list[str]:
        """The reasons why the prediction is not current or not reliable, if there is one."""
        status, warnings = self.record["status"], []
        if self.is_past:
            age = format_count(self.record["prediction_age_days"], "day")
            reason = f"this forecast ended {age} ago" if self.output.is_forecast else f"this prediction is {age} old"
            warnings.append(f"Stale: {reason}.")
        if status == STATUS_OLD_RESPONSES:
            period = format_count(len(self.predictions), "day")
            warnings.append(f"Stale: this forecast rests on old responses, as there is none in the {period} before it.")
        elif status == STATUS_STALE:
            warnings.append("Stale: all inputs of this prediction were over a week old.")
        elif pd.notna(self.main_row["y_pred"]) and (row_status := self.main_row.get("status", STATUS_OK)) != STATUS_OK:
            warnings.append(f"This prediction is not eligible for an alert: {row_status}.")
        elif pd.notna(self.main_row["y_pred"]) and status == STATUS_SHORT_HISTORY:
            warnings.append(f"This prediction rests on {status}: the model reads further back.")
        return warnings

    @property
    def alerts(self) -> str:
        """Whether an alert is due at `predict.at`, or else the number of alerts. Empty without an alert policy."""
        if (alert_count := self.record.get("alert_count")) is None:
            return ""
        if self.output.summary["at"]:
            reason = f": {self.main_row['reason']}" if "reason" in self.main_row else ""
            return (
                "An alert is due." if alert_count else f"No alert is due{reason}."
            ) + self._describe_earlier_decision()
        return f"Alerts over the whole record: {alert_count:,.0f}."

    def _describe_earlier_decision(self) -> str:
        """State the time and the probability of the decision, if it precedes the prediction."""
        row = self.main_row
        if row.get("decision_time", row["time"]) == row["time"] or pd.isna(row["decision_y_prob"]):
            return ""
        return (
            f" This was decided at {row['decision_time']:%H:%M}, when the probability was {row['decision_y_prob']:.0%}."
        )

    @property
    def prompt(self) -> str:
        """Whether a prompt is due at `predict.at`, and why. Empty without a prompt policy."""
        row = self.main_row
        return f"{'A' if row['ask'] else 'No'} prompt is due: {row['ask_reason']}." if "ask_reason" in row else ""

    @property
    def input_ages(self) -> dict[str, str]:
        """The formatted age of each input at `predict.at`, by its title. Only a detection at that time has them."""
        return {
            f"{self.output.record_noun.capitalize()}s" if name == "answer" else f"{name} sensor": _format_age(hours)
            for column, hours in self.main_row.items()
            if (name := column.removeprefix("hours_since_")) != column
        }

    @property
    def forecast_days(self) -> list[dict[str, Any]]:
        """One entry per forecast day, with its `cells` and its class `probabilities` by title. Empty for detection."""
        output = self.output
        today = pd.Timestamp(output.ranking["today"]) if output.has_dates else None
        return [
            {
                "title": format_row_time(row),
                "is_past": not self.is_past and today is not None and row["date"] < today,
                "cells": (
                    {"Forecast": output.format_level(row["y_pred"]), INTERVAL_TITLE: output.format_interval(row)}
                    if output.predicts_level
                    else {"Forecast": output.format_class(row["y_pred"])}
                ),
                "probabilities": {
                    output.format_class(int(column[-1])).capitalize(): probability
                    for column, probability in row.items()
                    if column.startswith("probability_")
                },
            }
            for row in (self.predicted_rows.to_dict("records") if output.is_forecast else [])
        ]

    @property
    def response_chart(self) -> LineChart | None:
        """The chart of the responses and, for `target=level`, of their predictions."""
        options = list(self.output.summary["scale"].items())
        indices = range(len(options)) if len(options) <= _MAX_TICK_COUNT else (0, len(options) // 2, -1)
        ticks = {options[index][1]: options[index][0] for index in indices}
        tables = {self.output.record_noun.capitalize(): self.responses.assign(y=self.responses["answer"])}
        if self.output.predicts_level:
            predictions = self.predicted_rows.assign(y=self.predicted_rows["y_pred"])
            tables = {f"Prediction, with its {INTERVAL_TITLE}": predictions} | tables
        return _build_chart(tables, Axis(limits=(options[0][1], options[-1][1]), ticks=ticks))

    @property
    def probability_chart(self) -> LineChart | None:
        """The chart of a detector's probabilities, or None if there are fewer than two."""
        if "y_prob" not in self.predictions or len(self.predicted_rows) < 2:
            return None
        return _build_chart({"": self.predicted_rows.assign(y=self.predicted_rows["y_prob"])}, _PROBABILITY_AXIS)

    @property
    def attribution_caveat(self) -> str:
        """What the attributions mean, and whose data they come from as far as the model can tell."""
        caveat = "These are associations that the model learned, not causes."
        if self.output.summary.get("is_personal"):
            return "These are associations that a personal model learned from this participant's data, not causes."
        if self.record.get("is_in_training_study"):
            return f"{caveat} The study on which it was developed included this participant."
        return caveat

    @property
    def attributions(self) -> list[dict[str, Any]]:
        """The attribution of the main prediction, then the mean attribution if there are several predictions."""
        if self.explanations.empty:
            return []
        row = self.explanations.iloc[self.predicted_rows.index.get_loc(self.record["row"])]
        title = format_row_time(self.main_row)
        attributions = [self._format_attribution(title, row.drop(get_row_key_columns(self.explanations)))]
        if len(self.explanations) > 1 and len(self.mean_explanations):
            title = f"On average over all {len(self.explanations):,} predictions"
            attributions.append(self._format_attribution(title, self.mean_explanations.iloc[0].drop("participant")))
        return attributions

    def _format_attribution(self, title: str, row: pd.Series) -> dict[str, Any]:
        """Format the reference value, the contributions by descending magnitude, and their sum, the prediction."""
        contributions = row.drop([SCORE_COLUMN, REFERENCE_SCORE_COLUMN]).sort_values(key=abs, ascending=False)
        if "y_prob" in self.predictions:
            unit, contribution_unit, multiplier, decimals = "%", " points", 100, 1
        else:
            unit, contribution_unit, multiplier, decimals = "", "", 1, self.output.level_decimals
        max_magnitude = contributions.abs().max() or 1
        return {
            "title": title,
            "reference": f"{multiplier * row[REFERENCE_SCORE_COLUMN]:.{decimals}f}{unit}",
            "prediction": f"{multiplier * row[SCORE_COLUMN]:.{decimals}f}{unit}",
            "contributions": [
                {
                    "name": apply_target_terms(format_attribution_group(name), self.output.summary["target"]),
                    "text": f"{multiplier * value:+z.{decimals}f}{contribution_unit}",
                    "fraction": round(value / max_magnitude, 3),
                }
                for name, value in contributions.items()
            ],
        }

    def _format_prediction(self, row: Row) -> str:
        """Format a row's probability of high, its predicted response with the interval, or its predicted class."""
        output = self.output
        if output.has_probabilities:
            return f"{output.format_score(row[output.ranking['column']])} {output.quantity}"
        if output.predicts_level:
            prefix = f"{output.quantity}, " if output.summary.get("episode_hours") else ""
            return (
                f"{prefix}about {output.format_level(row['y_pred'])} ({INTERVAL_TITLE}: {output.format_interval(row)})"
            )
        return f"the forecast is {output.format_class(row['y_pred'])}"


def _build_chart(tables_by_label: dict[str, pd.DataFrame], y_axis: Axis) -> LineChart | None:
    """Chart the most recent rows of tables with a column `y`, or return None if all are empty.

    A table with a prediction interval gets hollow markers and error bars.
    """
    tables = {
        label: table.assign(x=_to_fractional_days(table)) for label, table in tables_by_label.items() if len(table)
    }
    if not tables:
        return None
    last_day, series, end_rows = max(table["x"].max() for table in tables.values()), [], []
    for label, table in tables.items():
        if len(rows := table[table["x"] > last_day - _MAX_CHART_DAYS].tail(_MAX_MARKER_COUNT)):
            interval = (rows["y_low"], rows["y_high"]) if "y_low" in rows else None
            series.append(Series(rows["x"], rows["y"], label, None, "hollow" if interval else "filled", interval))
            end_rows += rows.iloc[[0, -1]].to_dict("records")
    first_row, last_row = (select(end_rows, key=lambda row: row["x"]) for select in (min, max))
    ticks = {row["x"]: format_row_time(row, with_time_of_day=False) for row in (first_row, last_row)}
    return LineChart(series, Axis(ticks=ticks), y_axis)


def _to_fractional_days(table: pd.DataFrame) -> pd.Series:
    """Convert each row's local time to days since a fixed origin. A row without a time of day is put at noon."""
    if "date" in table:
        return (table["date"] - pd.Timestamp(0)) / _ONE_DAY + 0.5
    if "time" in table:
        return (table["time"].dt.tz_localize(None) - pd.Timestamp(0)) / _ONE_DAY
    return table["day"] + (np.minimum(table["beep"] / _MAX_PLOTTED_BEEPS_PER_DAY, 1) if "beep" in table else 0.5)


def _format_age(hours: float) -> str:
    """Format the age of an input in minutes, hours or days. NaN means that the input has no record yet."""
    if np.isnan(hours):
        return "none yet"
    if hours < 1:
        return f"{hours * 60:.0f} min old"
    return f"{hours:.0f} h old" if hours < 48 else f"{hours / 24:,.0f} days old"
