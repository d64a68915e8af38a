"""The output files of `action=predict`, and the formatting that its overview and its participants' pages share.

Each row has a `date` (a forecast), a `time`, or a `day` number with an optional `beep` number.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from stresspipe.data.calendar import Calendar
from stresspipe.data.row_times import TARGET_TIME_COLUMN
from stresspipe.inference.prediction import PARTICIPANTS_FILE, RESPONSES_FILE
from stresspipe.inference.ranking import rank_participants
from stresspipe.models.distribution import INTERVAL_COVERAGE
from stresspipe.report.outcome import format_hours
from stresspipe.report.sections import format_count, format_percent, list_synthetic_model_warnings
from stresspipe.serialization.migrations.runs import read_summary
from stresspipe.utils.outputs import Files, parse_parquet
from stresspipe.utils.terms import RECEPTIVITY

type Row = Mapping[str, Any]
INTERVAL_TITLE = f"{format_percent(INTERVAL_COVERAGE)} prediction interval"
_MAX_SHORT_SCALE_LENGTH = 30


@dataclass(frozen=True)
class PredictionOutput:
    """The content of prediction.json, predictions.parquet, answers.parquet and participants.parquet."""

    summary: dict[str, Any]
    predictions: pd.DataFrame
    responses: pd.DataFrame
    participants: pd.DataFrame

    @classmethod
    def from_files(cls, manifest: dict[str, Any], files: Files) -> Self | None:
        """Parse `files`, or return None for an output format without answers.parquet.

        Format 3 has no ranking, which is then made as of `predict.at` or the start of the run.
        """
        if RESPONSES_FILE not in files:
            return None
        summary = read_summary(manifest, files["prediction.json"])
        summary["model_warnings"] = list_synthetic_model_warnings(manifest, summary)
        predictions, responses = parse_parquet(files["predictions.parquet"]), parse_parquet(files[RESPONSES_FILE])
        if PARTICIPANTS_FILE in files:
            return cls(summary, predictions, responses, parse_parquet(files[PARTICIPANTS_FILE]))
        has_timestamps = "time" in responses
        calendar = Calendar(str(responses["time"].dt.tz) if has_timestamps else "UTC", has_timestamps=has_timestamps)
        timestamp = pd.Timestamp(summary["at"] or manifest["started"]).as_unit("ns").value // 10**6
        ranking = rank_participants(predictions, responses, summary, calendar, timestamp)
        return cls(summary | {"ranking": ranking.summary}, predictions, responses, ranking.participants)

    @property
    def ranking(self) -> dict[str, Any]:
        """The entry `ranking` of prediction.json, which `Ranking.summary` describes."""
        return dict(self.summary["ranking"])

    @property
    def is_forecast(self) -> bool:
        return bool(self.summary["task"] == "forecast")

    @property
    def predicts_level(self) -> bool:
        return bool(self.summary["target"] == "level")

    @property
    def predicts_receptivity(self) -> bool:
        return bool(self.summary["target"] == RECEPTIVITY)

    @property
    def record_noun(self) -> str:
        """The noun for one row of `responses`."""
        return "prompt" if self.predicts_receptivity else "response"

    @property
    def quantity(self) -> str:
        """What a detector's score is, as in "probability of a high response"."""
        if self.predicts_receptivity:
            return "probability of answering a prompt"
        episode_hours = self.summary.get("episode_hours")
        window = f" within {format_hours(episode_hours)}" if episode_hours else ""
        if self.has_probabilities:
            return f"probability of a high response{window}"
        return f"predicted peak level{window}" if window else "predicted level"

    @property
    def has_probabilities(self) -> bool:
        """Whether each prediction has the probability of the positive class, in the ranking's `column`."""
        return bool(self.ranking["column"] != "y_pred")

    @property
    def has_dates(self) -> bool:
        """Whether the study has timestamps, and not only day and beep numbers."""
        return "as_of" in self.ranking

    @cached_property
    def has_numeric_scale(self) -> bool:
        return all(option == f"{value:g}" for option, value in self.summary["scale"].items())

    @property
    def has_descending_scale(self) -> bool:
        """Whether the highest level has the lowest number."""
        values = list(self.summary["scale"].values())
        return bool(values[0] > values[-1])

    @property
    def level_decimals(self) -> int:
        """The number of decimals of a predicted response."""
        return 1 if len(self.summary["scale"]) > _MAX_SHORT_SCALE_LENGTH else 2

    @cached_property
    def last_responses(self) -> dict[str, Row]:
        """The most recent row of `responses`, by participant."""
        rows = self.responses.drop_duplicates("participant", keep="last").to_dict("records")
        return {row["participant"]: row for row in rows}

    def describe_age_origin(self) -> str:
        """State the time from which ages count, or that they are unknown."""
        if not self.has_dates:
            records = f"{self.record_noun}s and predictions"
            return f"The study has day numbers instead of dates, so the age of {records} is unknown."
        time = pd.Timestamp(self.ranking["as_of"])
        origin = "the time of the prediction" if self.summary["at"] else "the time of the run"
        return f"Ages count from {origin}, {format_date(time)}, {time:%H:%M} {time.tzname()}."

    def describe_lead(self) -> str:
        """State which time a prediction with a lead time is for, in a sentence with a leading space, or return ""."""
        if not (lead_hours := self.summary.get("lead_hours")):
            return ""
        lead = format_hours(lead_hours)
        if TARGET_TIME_COLUMN in self.predictions:
            return f" Each prediction is for {lead} after the time at which it is made."
        return f" Each prediction uses only data from at least {lead} before its time."

    def format_response(self, value: float) -> str:
        """Format `value` as a number if the scale is numeric, and otherwise as the nearest response option."""
        if self.has_numeric_scale:
            return f"{round(value, self.level_decimals - 1):zg}"
        scale = self.summary["scale"]
        return str(list(scale)[np.abs(np.array(list(scale.values())) - value).argmin()])

    def format_level(self, value: float) -> str:
        """Format a predicted level as `format_response` does, but with a fixed number of decimals."""
        return f"{value:z.{self.level_decimals - 1}f}" if self.has_numeric_scale else self.format_response(value)

    def format_interval(self, row: Row) -> str:
        """Format the prediction interval of a predicted level."""
        return " to ".join(dict.fromkeys(self.format_level(row[bound]) for bound in ("y_low", "y_high")))

    def format_class(self, class_index: float) -> str:
        """Format the name of a class, whose stored label also lists its responses, as in "high (4 or 5)"."""
        labels = self.summary["classes"]
        return str(labels[int(class_index)]).partition(" (")[0] if labels else f"class {int(class_index)}"

    def format_score(self, score: float) -> str:
        """Format a value of the ranking's `column`: a probability, a level or a class."""
        if self.has_probabilities:
            return f"{score:.0%}"
        return f"{score:z.{self.level_decimals}f}" if self.predicts_level else self.format_class(score)


def format_date(date: pd.Timestamp | str) -> str:
    """Format a date as in "Tue 09 Apr 2019"."""
    return f"{pd.Timestamp(date):%a %d %b %Y}"


def format_row_time(row: Row, with_time_of_day: bool = True) -> str:
    """Format a row's date or day number.

    `with_time_of_day` appends its beep number or clock time, except midnight, which stands for a date without a time.
    """
    if "date" in row:
        return format_date(row["date"])
    if "time" in row:
        clock_time = f"{row['time']:%H:%M}"
        return format_date(row["time"]) + (f", {clock_time}" if with_time_of_day and clock_time != "00:00" else "")
    return f"day {row['day']}" + (f", beep {row['beep']}" if with_time_of_day and "beep" in row else "")


def format_age_days(day_count: int) -> str:
    """Format an age in local days, as in "3 days old". A negative age means that a record is dated in the future."""
    if day_count < 0:
        return f"dated {format_count(-day_count, 'day')} in the future"
    return f"{format_count(day_count, 'day')} old" if day_count else "under a day old"
