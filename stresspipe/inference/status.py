"""The status of a detector's prediction: whether its inputs are fit to act on."""

import numpy as np
import pandas as pd

from stresspipe.tasks.input_checks import InputRecency

# The values of the `status` column.
STATUS_OK = "ok"
STATUS_SHORT_HISTORY = "too little history"
STATUS_NO_INPUT = "no usable input"
STATUS_STALE = "inputs over a week old"
MAX_INPUT_AGE_HOURS = 7 * 24
_STATUSES = np.array([STATUS_OK, STATUS_SHORT_HISTORY, STATUS_NO_INPUT, STATUS_STALE], dtype=object)


def summarize_recency(recency: InputRecency) -> pd.DataFrame:
    """Reduce `recency` to the columns that `compute_status` reads: `history_days` and `is_stale`."""
    is_stale = recency.hours_since.min(axis=1) > MAX_INPUT_AGE_HOURS
    return pd.DataFrame({"history_days": recency.history_days, "is_stale": is_stale})


def compute_status(recency: pd.DataFrame, is_scored: np.ndarray, min_history_days: float) -> np.ndarray:
    """Compute the status of each row of `recency`, which has the columns of `summarize_recency`."""
    conditions = [recency["history_days"] < min_history_days, ~is_scored, recency["is_stale"]]
    return _STATUSES[np.select(conditions, range(1, len(_STATUSES)))]
