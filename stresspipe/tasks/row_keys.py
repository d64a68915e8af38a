"""The columns that identify a detector's rows in an output table."""

import pandas as pd

from stresspipe.data.calendar import Calendar
from stresspipe.data.row_times import INPUT_TIME_COLUMN, TARGET_TIME_COLUMN


def format_target_keys(rows: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Format `rows` with the time of the target as `time` and, with a lead time, with `input_time`."""
    keys = calendar.format_row_keys(rows)
    if INPUT_TIME_COLUMN in rows:
        keys[INPUT_TIME_COLUMN] = calendar.format_row_keys(rows.assign(time=rows[INPUT_TIME_COLUMN]))["time"]
    return keys


def format_decision_keys(rows: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Format `rows` with the end of the inputs as `time` and, with a lead time, with `target_time`."""
    keys = format_target_keys(rows, calendar)
    if INPUT_TIME_COLUMN not in keys:
        return keys
    keys = keys.rename(columns={"time": TARGET_TIME_COLUMN, INPUT_TIME_COLUMN: "time"})
    return keys[["participant", "time", TARGET_TIME_COLUMN]]
