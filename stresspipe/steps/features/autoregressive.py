"""Autoregressive features: lags and running statistics of a participant's earlier EMA responses.

`ResponseHistory` extracts them as a feature block. The naive baselines read a fixed set, the `LAG_STATISTICS`.
"""

from typing import ClassVar

import numpy as np
import pandas as pd

from stresspipe.data.calendar import decode_days_and_beeps
from stresspipe.data.response_rows import SPAN_COLUMN
from stresspipe.data.study import Participant
from stresspipe.sensors.streams import HOUR
from stresspipe.steps.features.blocks import Block
from stresspipe.steps.features.table import Feature, FeatureColumns, FeatureGroup
from stresspipe.steps.features.window_statistics import take_or_nan
from stresspipe.utils.statistics import compute_ewma

# Half-lives and window lengths, in responses.
MEAN_HALF_LIFE = 3
STD_HALF_LIFE = 8
HIGH_FRACTION_HALF_LIFE = 10
EXTREMES_WINDOW = 6
PREVIOUS_LEVEL = "previous_level"
# The fraction of the earlier responses that equal the previous one.
PREVIOUS_LEVEL_FRACTION = "previous_level_fraction"
RESPONSE_COUNT = "response_count"
EXPANDING_MEAN = "mean_so_far"
# Half-lives by column name. Their unit is responses, so that one grid suits both a daily diary and ten prompts a day.
EWMA_HALF_LIVES = {f"fading_mean_{half_life:g}": half_life for half_life in (0.5, 1, 2, 3, 5, 8, 16, 32)}
LAG_STATISTICS = (PREVIOUS_LEVEL, PREVIOUS_LEVEL_FRACTION, RESPONSE_COUNT, EXPANDING_MEAN, *EWMA_HALF_LIVES)


class ResponseHistory(Block):
    """Lags and running statistics of the participant's earlier responses, and of the prompt's other items.

    Parameters
    ----------
    use_filter : bool, default True
        Whether each fold adds the outputs of a `ResponseGaussianProcess`, fitted on its training participants.
    use_sensors : bool, default True
        Whether that Gaussian process has kernel components for location and activity.
    use_items : bool, default True
        Whether to read the prompt's other items.
    """

    reads_answers: ClassVar[bool] = True

    use_filter: bool = True
    use_sensors: bool = True
    use_items: bool = True

    @property
    def reads_sensors(self) -> bool:
        return self.use_filter and self.use_sensors

    def extract(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        response_times = person.reports["time"].to_numpy()
        responses = person.study.scale.normalize_levels(person.reports["level"].to_numpy())
        last_indices = np.searchsorted(response_times, times) - 1
        statistics = _compute_response_statistics(responses, last_indices)
        columns = {Feature.from_responses(name): values for name, values in statistics.items()}
        recency = _compute_recency_features(
            times, take_or_nan(response_times, last_indices), person.study.calendar.has_timestamps
        )
        columns |= {Feature.from_responses(name): values for name, values in recency.items()}
        return columns | (_compute_item_features(person.items, last_indices + 1) if self.use_items else {})


def compute_lag_statistics_before(responses: pd.DataFrame) -> pd.DataFrame:
    """Compute the `LAG_STATISTICS` of the responses strictly before each row. A participant's first row gets NaN.

    All rows of one span count as a single response.
    """
    if SPAN_COLUMN not in responses:
        return compute_lag_statistics_after(responses).groupby(responses["participant"]).shift()
    is_span_start = ~responses.duplicated(["participant", SPAN_COLUMN])
    span_statistics = compute_lag_statistics_before(responses[is_span_start].drop(columns=SPAN_COLUMN))
    return span_statistics.iloc[is_span_start.cumsum() - 1].set_axis(responses.index)


def compute_lag_statistics_after(responses: pd.DataFrame) -> pd.DataFrame:
    """Compute the `LAG_STATISTICS` up to and including each row of `responses`, sorted by participant and time."""
    levels = responses.groupby("participant")["level"]
    response_counts = levels.cumcount() + 1
    statistics = {
        PREVIOUS_LEVEL: responses["level"],
        PREVIOUS_LEVEL_FRACTION: (responses.groupby(["participant", "level"]).cumcount() + 1) / response_counts,
        RESPONSE_COUNT: response_counts,
        EXPANDING_MEAN: levels.cumsum() / response_counts,
    }
    # Unlike `compute_ewma`, pandas keeps the mean of equal responses exact, so it never crosses a label threshold.
    for name, half_life in EWMA_HALF_LIVES.items():
        statistics[name] = levels.ewm(halflife=half_life).mean().to_numpy()
    return pd.DataFrame(statistics, dtype=float)


def get_weighted_means(rows: pd.DataFrame, half_life: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's weighted mean of the earlier responses, with its total weight.

    Parameters
    ----------
    rows : DataFrame
        Has the columns in `LAG_STATISTICS`.
    half_life : float or None
        The half-life of the EWMA, in responses, from `EWMA_HALF_LIVES`. None selects the expanding mean.

    Returns
    -------
    means, total_weights : ndarray of shape (row_count,)
    """
    response_counts = np.nan_to_num(rows[RESPONSE_COUNT].to_numpy())
    if half_life is None:
        return rows[EXPANDING_MEAN].to_numpy(), response_counts
    decay = 0.5 ** (1 / half_life)
    return rows[f"fading_mean_{half_life:g}"].to_numpy(), (1 - decay**response_counts) / (1 - decay)


def _compute_recency_features(times: np.ndarray, last_times: np.ndarray, has_timestamps: bool) -> dict[str, np.ndarray]:
    """Compute the time since the responses at `last_times`: in log hours or, without timestamps, in days and beeps."""
    if has_timestamps:
        return {"log_hours_since_last": np.log1p((times - last_times) / HOUR)}
    (day, beep), (last_day, last_beep) = decode_days_and_beeps(times), decode_days_and_beeps(last_times)
    return {"days_since_last": day - last_day, "beeps_since_last": np.where(day == last_day, beep - last_beep, np.nan)}


def _compute_response_statistics(responses: np.ndarray, last_indices: np.ndarray) -> dict[str, np.ndarray]:
    """Compute lags and expanding, exponentially weighted and rolling statistics of the centred `responses`.

    Output row `i` uses the responses up to and including `last_indices[i]`, which is -1 if there is none.
    """
    lags = take_or_nan(responses, (last_indices - np.arange(EXTREMES_WINDOW)[:, None]).clip(-1).ravel())
    lags, series = lags.reshape(EXTREMES_WINDOW, -1), pd.Series(responses)
    expanding = series.expanding()
    return {
        "last": lags[0],
        "second_last": lags[1],
        "third_last": lags[2],
        "mean": take_or_nan(expanding.mean().to_numpy(), last_indices),
        "median": take_or_nan(expanding.median().to_numpy(), last_indices),
        "recent_mean": compute_ewma(responses, MEAN_HALF_LIFE)[last_indices + 1],
        "recent_max": np.fmax.reduce(lags),
        "recent_min": np.fmin.reduce(lags),
        "recent_spread": take_or_nan(series.ewm(halflife=STD_HALF_LIFE).std().to_numpy(), last_indices),
        "recent_high_share": compute_ewma(responses > 0, HIGH_FRACTION_HALF_LIFE)[last_indices + 1],
    }


def _compute_item_features(items: pd.DataFrame, earlier_counts: np.ndarray) -> FeatureColumns:
    """Compute each item's EWMA, and the deviations of its EWMA and last value from its expanding mean.

    Output row `i` uses the first `earlier_counts[i]` rows of `items`. A skipped item keeps its last observed value.
    """
    matrix = np.ascontiguousarray(items.to_numpy(float))
    ewma, expanding_mean = (compute_ewma(matrix, half_life)[earlier_counts] for half_life in (MEAN_HALF_LIFE, np.inf))
    padded_matrix = np.vstack([np.full(matrix.shape[1], np.nan), matrix])
    observed_indices = np.maximum.accumulate(~np.isnan(padded_matrix) * np.arange(len(padded_matrix))[:, None])
    last_values = np.take_along_axis(padded_matrix, observed_indices[earlier_counts], axis=0)
    statistics: dict[tuple[str, FeatureGroup], np.ndarray] = {
        ("recent_mean", "item_level"): ewma,
        ("last_against_usual", "item_change"): last_values - expanding_mean,
        ("recent_against_usual", "item_change"): ewma - expanding_mean,
    }
    return {
        Feature("answers", f"items.{item}", name, group=group): values[:, item_index]
        for item_index, item in enumerate(items.columns.tolist())
        for (name, group), values in statistics.items()
    }
