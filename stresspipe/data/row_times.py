"""The time columns of a task's rows.

`time` is the time of the target. The inputs end at `input_time`, and the label is available from `targets_end` on.
Rows have the first only with a lead time, and the second only if their target is a period.
"""

import numpy as np
import pandas as pd

INPUT_TIME_COLUMN, TARGETS_END_COLUMN = "input_time", "targets_end"
# The time of the target in an output table whose `time` is the decision time.
TARGET_TIME_COLUMN = "target_time"


def get_input_times(rows: pd.DataFrame) -> pd.Series:
    """Return the time from which each row's inputs exclude every record."""
    return rows[INPUT_TIME_COLUMN if INPUT_TIME_COLUMN in rows else "time"]


def parse_row_times(table: pd.DataFrame, column: str = "time") -> pd.DataFrame:
    """Return the `participant` of each row of an output `table`, with its `column` as `time` in Unix milliseconds."""
    return table[["participant"]].assign(time=table[column].array.as_unit("ms").asi8)


def search_times(sorted_times: pd.DataFrame, times: pd.DataFrame) -> np.ndarray:
    """Find the index at which each of `times` would be inserted in `sorted_times`, before any equal row.

    It is -1 for a participant who has no row in `sorted_times`.
    """
    indices, timestamps = np.full(len(times), -1), times["time"].to_numpy()
    sorted_indices, sorted_timestamps = sorted_times.groupby("participant").indices, sorted_times["time"].to_numpy()
    for participant, rows in times.groupby("participant").indices.items():
        if (candidates := sorted_indices.get(participant)) is not None:
            indices[rows] = candidates[0] + np.searchsorted(sorted_timestamps[candidates], timestamps[rows])
    return indices


def find_latest_rows(sorted_times: pd.DataFrame, times: pd.DataFrame) -> np.ndarray:
    """Find the index in `sorted_times` of the participant's last row up to each of `times`, or -1 if there is none."""
    stops, starts = (search_times(sorted_times, times.assign(time=time)) for time in (times["time"] + 1, -np.inf))
    return np.where(stops > starts, stops - 1, -1)
