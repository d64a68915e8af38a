"""Statistics of earlier responses that predict an episode or expanding-mean label by its definition alone.

The maximum of a window rises with the variance of the responses and with their number. Whether a response exceeds the
participant's mean depends on where that mean lies in their distribution. Neither needs any dynamics in the responses.
"""

import numpy as np
import pandas as pd

from stresspipe.data.calendar import Calendar
from stresspipe.data.row_times import get_input_times
from stresspipe.data.study import Study
from stresspipe.sensors.streams import DAY, HOUR
from stresspipe.steps.horizon import select_latest_values

CUTPOINT_COUNT = 10
EXPANDING_VARIANCE = "expanding_variance"
# The resolution of the responses: that of the study's own scale, or any smaller change between earlier responses.
LEVEL_STEP = "level_step"
# The fraction of the earlier responses above each of `compute_cutpoint_grid`.
EXCEEDANCE_FRACTIONS = [f"exceedance_fraction_{index}" for index in range(CUTPOINT_COUNT)]
# Of the non-empty windows at the same time of day on up to `MAX_EARLIER_DAYS` earlier days: how many there were, and
# their mean number of responses.
EARLIER_WINDOW_COUNT, EARLIER_WINDOW_SIZE = "earlier_window_count", "earlier_window_size"
MAX_EARLIER_DAYS = 14
LOCAL_TIME, LOG_DAILY_RESPONSE_RATE = "local_time", "log_daily_response_rate"
LOG_RATE_STATISTICS = [LOG_DAILY_RESPONSE_RATE, "log_last_day_response_count", "log_gap_hours", "log_study_days"]
LABEL_STATISTICS = (
    EXPANDING_VARIANCE,
    LEVEL_STEP,
    *EXCEEDANCE_FRACTIONS,
    EARLIER_WINDOW_COUNT,
    EARLIER_WINDOW_SIZE,
    LOCAL_TIME,
    *LOG_RATE_STATISTICS,
)
# Every timestamp, in milliseconds, is less than half of this in magnitude.
_PARTICIPANT_STRIDE_MS = 2**44
_LEVEL_DECIMALS = 6


def add_label_statistics(rows: pd.DataFrame, history: pd.DataFrame, study: Study, episode_ms: int) -> pd.DataFrame:
    """Add the `LABEL_STATISTICS` of the responses in `history` before each row's input time.

    `history` is sorted by participant and time. Those of the response schedule are added only if `episode_ms` is set.
    """
    levels = history["level"].to_numpy(float)
    is_above = levels[:, None] > compute_cutpoint_grid(study.scale.top_level)
    terms = pd.DataFrame(np.column_stack([levels, levels**2, is_above]), history.index).groupby(history["participant"])
    means = terms.cumsum().to_numpy() / (terms.cumcount().to_numpy()[:, None] + 1)
    statistics = pd.DataFrame(means[:, 2:], history.index, EXCEEDANCE_FRACTIONS)
    statistics[EXPANDING_VARIANCE] = np.maximum(means[:, 1] - means[:, 0] ** 2, 0)
    changes = history["level"].astype(float).groupby(history["participant"]).diff().abs()
    level_steps = changes.where(changes.between(10**-_LEVEL_DECIMALS, study.level_step), study.level_step)
    statistics[LEVEL_STEP] = level_steps.groupby(history["participant"]).cummin()
    rows = rows.join(select_latest_values(statistics, history, rows).fillna({LEVEL_STEP: study.level_step}))
    if not episode_ms:
        return rows
    return rows.assign(**_compute_schedule_statistics(rows, history, study.calendar, episode_ms))


def compute_cutpoint_grid(top_level: int) -> np.ndarray:
    """Compute the centres of `CUTPOINT_COUNT` equal intervals of the levels from 1 to `top_level`."""
    return 1 + (top_level - 1) * (np.arange(CUTPOINT_COUNT) + 0.5) / CUTPOINT_COUNT


def interpolate_exceedance(fractions: np.ndarray, cutpoints: np.ndarray, top_level: int) -> np.ndarray:
    """Interpolate each row of `fractions`, of shape (rows, `CUTPOINT_COUNT`), at that row's entry of `cutpoints`."""
    positions = np.interp(cutpoints, compute_cutpoint_grid(top_level), np.arange(CUTPOINT_COUNT))
    weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(CUTPOINT_COUNT)), 0)
    return np.asarray((fractions * weights).sum(axis=1))


def compute_cutpoints(thresholds: np.ndarray, level_steps: np.ndarray) -> np.ndarray:
    """Move each threshold to the midpoint of the two adjacent levels that it separates, which changes no label.

    On a 5-point scale, thresholds of 3.0 and 3.9 define the same label, and both have the cutpoint 3.5.
    """
    return np.asarray(1 + level_steps * (np.floor((thresholds - 1) / level_steps + 10**-_LEVEL_DECIMALS) + 0.5))


def _compute_schedule_statistics(
    rows: pd.DataFrame, history: pd.DataFrame, calendar: Calendar, episode_ms: int
) -> dict[str, np.ndarray]:
    """Compute the predictors of the number of responses in each row's window. Those that need a response may be NaN."""
    # One sorted key orders the responses by participant and time.
    participant_codes, participant_ids = pd.factorize(history["participant"])
    response_keys = participant_codes * _PARTICIPANT_STRIDE_MS + history["time"].to_numpy(np.int64)
    row_offsets = pd.Index(participant_ids).get_indexer(pd.Index(rows["participant"])) * _PARTICIPANT_STRIDE_MS
    window_keys, input_keys = (
        row_offsets + times.to_numpy(np.int64) for times in (rows["time"], get_input_times(rows))
    )
    first_indices = np.searchsorted(response_keys, row_offsets - _PARTICIPANT_STRIDE_MS // 2)
    end_indices = np.searchsorted(response_keys, input_keys)
    first_keys, last_keys = (
        np.where(end_indices > first_indices, np.append(response_keys, 0)[indices] - row_offsets, np.nan)
        for indices in (first_indices, end_indices - 1)
    )
    # The latest window that ends by the input time starts this many days before the row's own.
    min_lag_days = -((input_keys - window_keys - episode_ms) // DAY)
    window_counts, response_counts = np.zeros((2, len(rows)))
    for extra_days in range(MAX_EARLIER_DAYS):
        start_keys = window_keys - (min_lag_days + extra_days) * DAY
        sizes = np.searchsorted(response_keys, start_keys + episode_ms) - np.searchsorted(response_keys, start_keys)
        sizes *= start_keys - row_offsets >= first_keys
        window_counts += sizes > 0
        response_counts += sizes
    study_days = (input_keys - row_offsets - first_keys) / DAY
    rate_statistics = (
        np.log1p((end_indices - first_indices) / (study_days + 1)),
        np.log1p(end_indices - np.searchsorted(response_keys, input_keys - DAY)),
        np.log1p((input_keys - row_offsets - last_keys) / HOUR),
        np.log1p(study_days),
    )
    return {
        EARLIER_WINDOW_COUNT: window_counts,
        EARLIER_WINDOW_SIZE: response_counts / np.where(window_counts > 0, window_counts, np.nan),
        LOCAL_TIME: calendar.to_local_times(rows),
        **dict(zip(LOG_RATE_STATISTICS, rate_statistics, strict=True)),
    }
