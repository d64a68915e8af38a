"""The ranking of participants by their prediction for one day, and the age of each participant's prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.calendar import Calendar
from stresspipe.data.row_times import parse_row_times
from stresspipe.inference.status import MAX_INPUT_AGE_HOURS, STATUS_NO_INPUT, STATUS_OK, STATUS_STALE
from stresspipe.sensors.streams import HOUR

# The values of `status` in participants.parquet, besides those of predictions.parquet.
STATUS_ENDED = "forecast ended"
STATUS_NOT_STARTED = "forecast starts later"
STATUS_OLD_RESPONSES = "responses older than the horizon"
STATUS_OTHER_DAY = "no prediction on that day"
STATUS_NO_HISTORY = "no response on an earlier day"
STATUS_NO_MODEL = "no personal model"


@dataclass(frozen=True)
class Ranking:
    """The participants in the order of their predictions.

    Attributes
    ----------
    participants : DataFrame
        The content of participants.parquet, with unranked participants last. `rank` and `score` are missing unless
        `status` is "ok". `row` is the position in predictions.parquet of the ranked prediction, or else of the most
        relevant one. With timestamps, `response_age_days` and `prediction_age_days` count the local days since the
        last response, and since the last day that the prediction covers.
    summary : dict
        The entry `ranking` of prediction.json. `column` is the source of `score`. With timestamps, ages count from the
        time `as_of`, which is on the date `today`, and the ranking is for the date `day`, which was `days_ago`.
    """

    participants: pd.DataFrame
    summary: dict[str, Any]


def rank_participants(
    predictions: pd.DataFrame,
    responses: pd.DataFrame,
    summary: dict[str, Any],
    calendar: Calendar,
    timestamp: int,
    reads_only_responses: bool = False,
) -> Ranking:
    """Rank the participants from the highest predicted probability of high, or predicted level, to the lowest.

    Day numbers count from each participant's first day. Without timestamps there is therefore no common day, and each
    participant is ranked by their first forecast day or their latest detection.

    Parameters
    ----------
    predictions, responses : DataFrame
        The content of predictions.parquet and answers.parquet.
    summary : dict
        The content of prediction.json.
    calendar : Calendar
    timestamp : int
        The time from which ages count, in Unix milliseconds.
    reads_only_responses : bool, default False
        Whether the model reads responses and no sensor, so that a detection is as old as the response before it.

    Returns
    -------
    Ranking
    """
    column, is_forecast = _select_score_column(predictions), summary["task"] == "forecast"
    statuses = predictions.get("status", np.where(predictions["y_pred"].isna(), STATUS_NO_INPUT, STATUS_OK))
    rows = predictions[["participant"]].assign(
        row=np.arange(len(predictions)), score=predictions[column].astype(float), status=statuses
    )
    ranking_summary: dict[str, Any] = {"column": column}
    if not calendar.has_timestamps:
        participants = _select_preferred_rows(rows, [rows["score"].notna()], is_forecast)
    else:
        today = int(_compute_days(replace(calendar, participant_timezones={}), pd.Index([""]), timestamp)[0])
        responses = _add_day_numbers(responses, calendar)
        if is_forecast:
            rows["day"] = predictions["date"].to_numpy("datetime64[D]").astype(np.int64)
            day = _select_forecast_day(rows, today)
            participants = _select_forecasts(rows, responses, day, today)
        else:
            rows[["time", "day"]] = _add_day_numbers(predictions, calendar)[["time", "day"]]
            day = today if summary["at"] else _select_detection_day(rows, today)
            participants = _select_detections(rows, None if summary["at"] else day)
            if reads_only_responses:
                participants = _mark_stale_detections(participants, responses)
        participants = _add_ages(participants, responses, calendar, timestamp)
        ranking_summary |= {
            "as_of": pd.Timestamp(timestamp, unit="ms", tz=calendar.timezone).isoformat(timespec="seconds"),
            "today": str(np.datetime64(today, "D")),
            "day": str(np.datetime64(day, "D")),
            "days_ago": today - day,
        }
    if "alert" in predictions:
        participants["alert_count"] = predictions.groupby("participant")["alert"].sum()
    scale_values = list(summary["scale"].values())
    is_reversed = summary["target"] == "level" and scale_values[0] > scale_values[-1]
    participants["score"] = participants["score"].where(participants["status"] == STATUS_OK)
    participants.insert(0, "rank", participants["score"].rank(method="min", ascending=is_reversed).astype("Int64"))
    participants = participants.astype({"row": "Int64"}).sort_values("rank", kind="stable")
    return Ranking(participants.reset_index(), ranking_summary)


def _select_score_column(predictions: pd.DataFrame) -> str:
    """Select the column with the probability of the highest class, or `y_pred` if there is none."""
    return str([*predictions.filter(regex=r"^(y_prob|probability_\d)$").columns[::-1], "y_pred"][0])


def _compute_days(calendar: Calendar, participant_ids: pd.Index, timestamp: int) -> np.ndarray:
    """Compute each participant's local study day at `timestamp`."""
    return calendar.compute_day_numbers(pd.DataFrame({"participant": participant_ids, "time": timestamp}))


def _add_day_numbers(table: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Tabulate the `participant`, the `time` in Unix milliseconds and the local study `day` of an output table."""
    rows = parse_row_times(table)
    return rows.assign(day=calendar.compute_day_numbers(rows))


def _select_preferred_rows(rows: pd.DataFrame, masks: list[pd.Series], prefers_first: bool) -> pd.DataFrame:
    """Select each participant's first or last row in the first of `masks` that has one, or else in all their rows."""
    step = 1 if prefers_first else -1
    candidates = pd.concat([subset[::step] for subset in (*(rows[mask] for mask in masks), rows)])
    return candidates.drop_duplicates("participant").set_index("participant").sort_index()


def _select_forecast_day(rows: pd.DataFrame, today: int) -> int:
    """Select today, or tomorrow if more participants have a forecast for it because they have responded today.

    If neither has a forecast, select the first day of the most recent one.
    """
    today_count, tomorrow_count = ((rows["day"] == day).sum() for day in (today, today + 1))
    if today_count or tomorrow_count:
        return today + int(tomorrow_count > today_count)
    return int(rows.groupby("participant")["day"].min().max())


def _select_forecasts(rows: pd.DataFrame, responses: pd.DataFrame, day: int, today: int) -> pd.DataFrame:
    """Select each participant's forecast for `day`, or else their first that is not past, and set its status.

    With `predict.at`, everyone has a forecast, however old their responses. It is not ranked if it lies further from
    the last response than the horizon, which is when a forecast without `predict.at` would have ended.
    """
    days = rows.groupby("participant")["day"].agg(["min", "max", "size"])
    is_input = responses["day"].to_numpy() < days["min"].reindex(responses["participant"]).to_numpy()
    last_input_days = responses[is_input].groupby("participant")["day"].max().reindex(days.index)
    conditions = [days["max"] < day, days["min"] > day, day - last_input_days > days["size"]]
    status = np.select(conditions, [STATUS_ENDED, STATUS_NOT_STARTED, STATUS_OLD_RESPONSES], STATUS_OK)
    selected_rows = _select_preferred_rows(rows, [rows["day"] == day, rows["day"] >= today], prefers_first=True)
    return selected_rows.assign(status=pd.Series(status, days.index), day=days["max"])


def _select_detection_day(rows: pd.DataFrame, today: int) -> int:
    """Select the last day with a prediction, ignoring days after `today` if there are others."""
    is_scored = rows["score"].notna()
    candidates = (rows["day"][is_scored & (rows["day"] <= today)], rows["day"][is_scored], rows["day"])
    return int(next(days for days in candidates if len(days)).max())


def _select_detections(rows: pd.DataFrame, day: int | None) -> pd.DataFrame:
    """Select each participant's last prediction on `day`, or else their last one. None stands for any day."""
    is_scored = rows["score"].notna()
    is_on_day = pd.Series(True, rows.index) if day is None else rows["day"] == day
    rows = rows.assign(status=rows["status"].mask(is_scored & ~is_on_day, STATUS_OTHER_DAY))
    return _select_preferred_rows(rows, [is_scored & is_on_day, is_scored], prefers_first=False)


def _mark_stale_detections(participants: pd.DataFrame, responses: pd.DataFrame) -> pd.DataFrame:
    """Set the status of the predictions that are over `MAX_INPUT_AGE_HOURS` later than the preceding response."""
    is_input = responses["time"].to_numpy() < participants["time"].reindex(responses["participant"]).to_numpy()
    last_input_times = responses[is_input].groupby("participant")["time"].max().reindex(participants.index)
    is_stale = participants["time"] - last_input_times > MAX_INPUT_AGE_HOURS * HOUR
    statuses = participants["status"]
    return participants.assign(status=statuses.mask(is_stale & (statuses == STATUS_OK), STATUS_STALE))


def _add_ages(participants: pd.DataFrame, responses: pd.DataFrame, calendar: Calendar, timestamp: int) -> pd.DataFrame:
    """Replace `day` by the ages at `timestamp`, and add the participants who have responses but no prediction."""
    last_response_days = responses.groupby("participant")["day"].max()
    participants = participants.reindex(participants.index.union(last_response_days.index))
    current_days = pd.Series(_compute_days(calendar, participants.index, timestamp), participants.index)
    return participants[["score", "status", "row"]].assign(
        status=participants["status"].fillna(STATUS_NO_HISTORY),
        response_age_days=(current_days - last_response_days).astype("Int64"),
        prediction_age_days=(current_days - participants["day"]).astype("Int64"),
    )
