"""The overview of `action=predict`: all participants, ranked by their prediction for one day."""

import pandas as pd

from stresspipe.inference.page_paths import PAGES_DIRECTORY, create_page_paths
from stresspipe.inference.ranking import STATUS_ENDED, STATUS_NOT_STARTED, STATUS_OLD_RESPONSES, STATUS_OTHER_DAY
from stresspipe.inference.status import STATUS_OK, STATUS_SHORT_HISTORY, STATUS_STALE
from stresspipe.report.prediction.output import INTERVAL_TITLE, PredictionOutput, Row, format_date, format_row_time
from stresspipe.report.sections import Section, format_count

_MAX_TERMINAL_PARTICIPANTS = 40
_MAX_NAMED_PARTICIPANTS = 3


def describe_ranking(output: PredictionOutput) -> str:
    """Name the day of the ranking, and the participants at its top."""
    leaders = output.participants.dropna(subset="rank").head(_MAX_NAMED_PARTICIPANTS)
    if leaders.empty:
        has_short_history = output.participants["status"].eq(STATUS_SHORT_HISTORY).any()
        requirement = "enough history and a current prediction" if has_short_history else "a current prediction"
        return f"No participant has {requirement} for {_describe_day(output)}."
    if not (output.has_probabilities or output.predicts_level):
        return f"Participants are ranked by their predicted class for {_describe_day(output)}."
    names = ", ".join(f"{row.participant} ({output.format_score(row.score)})" for row in leaders.itertuples())
    return f"Highest {output.quantity} for {_describe_day(output)}: {names}.{_describe_level_scale(output)}"


def list_staleness_warnings(output: PredictionOutput) -> list[str]:
    """Return a warning if the ranking is for a past day, or else an empty list."""
    if (days_ago := output.ranking.get("days_ago", 0)) <= 0:
        return []
    reason = "no forecast reaches today" if output.is_forecast else "there is no prediction for today"
    return [
        f"Stale: {reason}. The ranking is for {format_date(output.ranking['day'])}, "
        f"{format_count(days_ago, 'day')} before this run. Add newer data, or choose a day with predict.at."
    ]


def build_ranking_sections(output: PredictionOutput) -> list[Section]:
    """Build the table with one row and link per participant, and for a forecast the table of the following days."""
    participants, page_ids = output.participants, list(output.predictions["participant"].unique())
    paths = dict(zip(page_ids, create_page_paths(page_ids), strict=True))
    links = pd.Series([paths.get(participant, "") for participant in participants["participant"]])
    table = _build_ranking_table(output)
    paragraphs = [output.describe_age_origin()]
    if "Why not ranked" in table:
        paragraphs.insert(
            0, "Participants without a current prediction or enough history come last, and are not ranked."
        )
    if "Predicted at" in table:
        paragraphs.insert(0, "Each participant is ranked by their last prediction on that day.")
    footnote = (
        f"Each participant's page in {PAGES_DIRECTORY}/ contains only their own data. "
        "This overview contains data of all participants."
    )
    last_title, date_title, _ = _get_record_titles(output)
    section = Section(
        f"Ranking for {_describe_day(output)}",
        [" ".join(paragraphs)],
        table,
        in_terminal=len(participants) <= _MAX_TERMINAL_PARTICIPANTS,
        row_links=list(links),
        footnotes=[footnote],
        secondary_columns=["Horizon (days)", "Predicted at", date_title, "Nearest option", last_title],
        is_sortable=True,
    )
    if not output.is_forecast or (days_table := _build_days_table(output)).shape[1] <= 2:
        return [section]
    days_section = Section(
        "Forecast by day",
        [
            f"{_get_score_title(output)} of the ranked participants, from the day of the ranking to the end of each "
            f"forecast.{_describe_level_scale(output)}"
        ],
        days_table,
        in_terminal=False,
        row_links=list(links[: len(days_table)]),
        is_sortable=True,
    )
    return [section, days_section]


def _describe_day(output: PredictionOutput) -> str:
    """Name the day or the time that the ranking is for."""
    if not output.has_dates:
        return "each participant's next day" if output.is_forecast else "each participant's last scored prompt"
    if output.summary["at"] and not output.is_forecast:
        return format_row_time({"time": pd.Timestamp(output.summary["at"])})
    return format_date(output.ranking["day"])


def _describe_level_scale(output: PredictionOutput) -> str:
    """Explain the numbers of a predicted level in a sentence with a leading space, or return "" if they are plain."""
    if not output.predicts_level or (output.has_numeric_scale and not output.has_descending_scale):
        return ""
    (lowest_option, lowest), *_, (highest_option, highest) = output.summary["scale"].items()
    if output.has_descending_scale:
        return f" On this scale, {highest:g} is the highest level and {lowest:g} the lowest."
    return f" Levels run from {lowest:g} ({lowest_option}) to {highest:g} ({highest_option})."


def _get_score_title(output: PredictionOutput) -> str:
    if output.has_probabilities:
        return "Probability of answering" if output.predicts_receptivity else "Probability of high"
    return "Predicted level" if output.predicts_level else "Predicted class"


def _get_record_titles(output: PredictionOutput) -> tuple[str, str, str]:
    """Return the column titles of a participant's last record, its date and its age."""
    noun = output.record_noun
    return f"Last {noun}", "Sent on" if output.predicts_receptivity else "Given on", f"{noun.capitalize()} age (days)"


def _build_ranking_table(output: PredictionOutput) -> pd.DataFrame:
    """Tabulate the participants in the order of their ranks, without the columns that would be empty."""
    predictions, rows = output.predictions, []
    main_rows = predictions.iloc[output.participants["row"].dropna().astype(int)].to_dict("records")
    main_rows_by_participant = {row["participant"]: row for row in main_rows}
    last_rows = predictions.drop_duplicates("participant", keep="last").to_dict("records")
    last_rows_by_participant = {row["participant"]: row for row in last_rows}
    last_title, date_title, age_title = _get_record_titles(output)
    for record in output.participants.to_dict("records"):
        participant, cells = record["participant"], {}
        main_row = main_rows_by_participant.get(participant, {})
        if record["status"] == STATUS_OK:
            cells = {"Rank": f"{record['rank']:,}"} | _format_prediction_cells(output, record["score"], main_row)
        if pd.notna(alert_count := record.get("alert_count")):
            decision = _format_decision(bool(alert_count), None if alert_count else main_row.get("reason"))
            cells |= {"Alert now": decision} if output.summary["at"] else {"Alerts": f"{alert_count:,.0f}"}
        if "ask_reason" in main_row:
            cells["Prompt now"] = _format_decision(main_row["ask"], main_row["ask_reason"])
        if response := output.last_responses.get(participant):
            cells |= {
                last_title: output.format_response(response["answer"]),
                date_title: f"{response['time']:%Y-%m-%d}" if output.has_dates else f"day {response['day']}",
                age_title: f"{record['response_age_days']:,}" if output.has_dates else "",
            }
        if record["status"] != STATUS_OK:
            last_row = last_rows_by_participant.get(participant, {})
            cells["Why not ranked"] = _describe_status(record["status"], main_row, last_row)
        rows.append({"Participant": participant} | cells)
    table = pd.DataFrame(rows).fillna("")
    return table.loc[:, table.ne("").any()]


def _format_decision(is_sent: bool, reason: str | None) -> str:
    return ("yes" if is_sent else "no") + (f": {reason}" if reason else "")


def _format_prediction_cells(output: PredictionOutput, score: float, row: Row) -> dict[str, str]:
    """Format the ranked prediction `row`, whose value is `score`, by column title."""
    cells = {_get_score_title(output): output.format_score(score)}
    if output.predicts_level:
        cells["Nearest option"] = "" if output.has_numeric_scale else output.format_response(score)
        cells[INTERVAL_TITLE] = output.format_interval(row)
    if not output.has_dates:
        cells["For"] = format_row_time(row)
    elif output.is_forecast and not output.summary["at"]:
        cells["Horizon (days)"] = str(row["horizon"])
    elif not output.summary["at"]:
        cells["Predicted at"] = f"{row['time']:%H:%M}".replace("00:00", "")
    return cells


def _describe_status(status: str, main_row: Row, last_row: Row) -> str:
    """Explain a `status` other than "ok", from the participant's main and last prediction."""
    if status == STATUS_ENDED:
        return f"Stale: the forecast ended on {format_row_time(last_row)}"
    if status == STATUS_NOT_STARTED:
        return f"The forecast starts on {format_row_time(main_row)}"
    if status == STATUS_OLD_RESPONSES:
        return f"Stale: no response in the {format_count(last_row['horizon'], 'day')} before that day"
    if status == STATUS_OTHER_DAY:
        return f"Stale: the last prediction is for {format_row_time(main_row, with_time_of_day=False)}"
    return f"Stale: {status}" if status == STATUS_STALE else status.capitalize()


def _build_days_table(output: PredictionOutput) -> pd.DataFrame:
    """Tabulate the score of each ranked participant on each day, from the ranked day on."""
    participant_ids, forecasts = output.participants.dropna(subset="rank")["participant"], output.predictions
    forecasts = forecasts[forecasts["participant"].isin(participant_ids)]
    if output.has_dates:
        forecasts = forecasts[forecasts["date"] >= pd.Timestamp(output.ranking["day"])]
    cells = forecasts.assign(cell=forecasts[output.ranking["column"]].map(output.format_score))
    table = cells.pivot(index="participant", columns="date" if output.has_dates else "horizon", values="cell")
    table.columns = [f"{day:%a %d %b}" if output.has_dates else f"Day +{day}" for day in table]
    return table.reindex(participant_ids).fillna("").reset_index(names="Participant")
