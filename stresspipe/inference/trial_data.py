"""The long-format data of a micro-randomised trial: a decision log's rows, with their proximal outcomes."""

import pandas as pd

from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable, UserError
from stresspipe.inference.outcomes import match_responses
from stresspipe.sensors.streams import HOUR, MINUTE

_LEADING_COLUMNS = ["participant", "id", "decision_point"]


def group_by_participant(decisions: pd.DataFrame) -> pd.DataFrame:
    """Sort the logged `decisions` by participant and time, and number the participants from 1 in the column `id`.

    Generalised estimating equations in R take each run of equal ids as a cluster, and `read.csv` reads 007 as 7.
    """
    table = decisions.sort_values(["participant", "decision_point"], ignore_index=True)
    table["id"] = pd.factorize(table["participant"])[0] + 1
    return table[[*_LEADING_COLUMNS, *table.columns.drop(_LEADING_COLUMNS)]]


def add_proximal_outcomes(decisions: pd.DataFrame, study: Study, outcome_hours: float) -> pd.DataFrame:
    """Add the `outcome` and `outcome_time` of the first response within `outcome_hours` of each decision.

    All times are converted to the study's time zone.
    """
    if not study.calendar.has_timestamps or (len(study.reports) and study.has_only_dates):
        raise NotApplicable("The responses of study have no time of day, so none can be matched with a decision.")
    if len(decisions) and not decisions["participant"].isin(study.people).any():
        raise UserError(
            f"No participant of the decision log, such as '{decisions['participant'].iloc[0]}', is in study."
        )
    # The logged time is floored, so a response within that minute may precede the alert.
    starts = decisions[["participant"]].assign(time=decisions["time"].array.as_unit("ms").asi8 + MINUTE)
    row_indices, response_indices = match_responses(
        study.reports, starts, round(outcome_hours * HOUR) - MINUTE, first_only=True
    )
    responses = study.reports.iloc[response_indices].set_axis(decisions.index[row_indices])
    return decisions.assign(
        time=decisions["time"].dt.tz_convert(study.zone),
        decision_time=decisions["decision_time"].dt.tz_convert(study.zone),
        outcome=pd.Series(study.scale.convert_to_units(responses["level"].to_numpy()), responses.index),
        outcome_time=study.calendar.format_row_keys(responses)["time"],
    )
