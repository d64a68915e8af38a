"""Proximal outcomes: the responses that follow a decision point."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stresspipe.data.row_times import find_latest_rows, search_times
from stresspipe.steps.horizon import Horizon


@dataclass(frozen=True)
class AlertOutcomes:
    """The outcome of each decision point, by which any alert there is scored.

    Attributes
    ----------
    points : DataFrame
        The decision points, with `participant` and `day`.
    labels : Series of Int64
        Whether a matched response was high. It is missing if no response was matched.
    responses : DataFrame
        The `participant` of each response that follows some decision point, and whether it `is_high`.
    point_indices, response_indices : ndarray of shape (match_count,)
        The positions in `points` and `responses` of each matched pair.
    """

    points: pd.DataFrame
    labels: pd.Series
    responses: pd.DataFrame
    point_indices: np.ndarray
    response_indices: np.ndarray

    @classmethod
    def from_responses(cls, points: pd.DataFrame, responses: pd.DataFrame, horizon: Horizon, window_ms: int) -> Self:
        """Match `points` with the first of `responses` in the window after the lead time, or for episodes with all.

        `points` has the columns of `localize_points`, and the `label_threshold` above which a response is high.
        """
        starts, thresholds = (
            points.assign(time=points["time"] + horizon.lead_ms),
            points["label_threshold"],
        )
        latest_indices = find_latest_rows(starts, responses)
        responses = responses.assign(is_high=responses["level"] > thresholds.to_numpy()[latest_indices])
        responses = responses[latest_indices >= 0]
        point_indices, response_indices = match_responses(
            responses, starts, window_ms, first_only=not horizon.episode_ms
        )
        levels = responses["level"].iloc[response_indices].groupby(point_indices).max().reindex(points.index)
        labels = (levels > thresholds).astype("Int64").mask(levels.isna() | thresholds.isna())
        return cls(points, labels, responses, point_indices, response_indices)

    @property
    def high_fraction(self) -> float:
        return float(self.responses["is_high"].mean())

    def count_by_participant(self, is_alert: np.ndarray) -> pd.DataFrame:
        """Count each participant's days, alerts and high responses, as `compute_alert_scores` reads them."""
        is_covered = np.zeros(len(self.responses), dtype=bool)
        is_covered[self.response_indices[is_alert[self.point_indices]]] = True
        point_masks = {
            "day_count": ~self.points.duplicated(["participant", "day"]),
            "alert_count": is_alert,
            "scored_count": is_alert & self.labels.notna(),
            "hit_count": is_alert & self.labels.fillna(0).astype(bool),
        }
        response_masks = {
            "high_count": self.responses["is_high"],
            "caught_count": self.responses["is_high"] & is_covered,
        }
        point_counts = pd.DataFrame(point_masks).groupby(self.points["participant"]).sum()
        response_counts = pd.DataFrame(response_masks).groupby(self.responses["participant"]).sum()
        return point_counts.join(response_counts).fillna(0).reset_index()


def match_responses(
    responses: pd.DataFrame, starts: pd.DataFrame, window_ms: int, *, first_only: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Match each of `starts` with the participant's responses from that time until before `window_ms` later.

    Parameters
    ----------
    responses, starts : DataFrame
        The columns `participant` and `time`, in Unix milliseconds. `responses` is sorted by both.
    window_ms : int
    first_only : bool
        Whether to match only the first response of each window.

    Returns
    -------
    start_indices, response_indices : ndarray of shape (match_count,)
        The positions of each matched pair. A window without a response has none.
    """
    first_indices = search_times(responses, starts)
    counts = search_times(responses, starts.assign(time=starts["time"] + window_ms)) - first_indices
    counts = counts.clip(0, 1 if first_only else None)
    response_indices = np.arange(counts.sum()) + np.repeat(first_indices + counts - counts.cumsum(), counts)
    return np.repeat(np.arange(len(starts)), counts), response_indices
