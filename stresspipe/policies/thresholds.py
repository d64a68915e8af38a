"""The alert threshold, which is chosen by replaying the policy at the training participants' decision points."""

from bisect import bisect_left
from typing import Self

import numpy as np
import pandas as pd

from stresspipe.factor import Factor, fitted_field
from stresspipe.policies.alerts import AlertPolicy, AlertReplay
from stresspipe.policies.windows import AlertWindow
from stresspipe.sensors.streams import DAY, MINUTE

_THRESHOLD_QUANTILES = np.linspace(0, 1, 201)
_DAYS_PER_WEEK = 7


class AlertReference(Factor):
    """Out-of-fold scores at the training participants' decision points, as unlinked weeks without ids or dates.

    A saved model stores them, so that the threshold can be chosen for whichever limits it is later used with.

    Parameters
    ----------
    step_ms : int
        The interval between the decision points.

    Attributes
    ----------
    quantiles_ : ndarray of shape (quantile_count,)
        The distinct quantiles of the scores, in ascending order.
    score_ranks_ : ndarray of uint8, of shape (point_count,)
        The index of the highest quantile that each score reaches.
    week_codes_ : ndarray of shape (point_count,)
        The week of one participant's record that each point is in. Weeks are ordered by their mean score.
    timestamps_, days_ : ndarray of shape (point_count,)
        The local time minus `utc_offset_ms_`, and the local day. Both count from the week's first day.
    utc_offset_ms_ : int
        The most frequent offset, modulo a day. Each point's own would date it by daylight saving time.
    has_prompt_ : ndarray of bool, of shape (point_count,)
        Whether a prompt fell between the point and the next.
    """

    step_ms: int

    quantiles_: np.ndarray = fitted_field()
    score_ranks_: np.ndarray = fitted_field()
    week_codes_: np.ndarray = fitted_field()
    timestamps_: np.ndarray = fitted_field()
    days_: np.ndarray = fitted_field()
    utc_offset_ms_: int = fitted_field()
    has_prompt_: np.ndarray = fitted_field()

    def fit(self, points: pd.DataFrame) -> Self:
        """Store `points`, which have the columns of `localize_points`, `has_prompt` and a finite `score`."""
        offsets = (points["minute"] - points["time"] // MINUTE) * MINUTE % DAY
        self.utc_offset_ms_ = int(offsets.mode().iloc[0])
        times = points["time"] + (offsets - self.utc_offset_ms_ + DAY // 2) % DAY - DAY // 2
        self.quantiles_ = compute_threshold_candidates(points["score"].to_numpy())
        ranks = np.searchsorted(self.quantiles_, points["score"], side="right") - 1
        week_numbers = (points["day"] - points.groupby("participant")["day"].transform("min")) // _DAYS_PER_WEEK
        weeks = points.assign(time=times, rank=ranks).groupby([points["participant"], week_numbers])
        order = np.lexsort((weeks.ngroup(), weeks["rank"].transform("mean")))
        self.score_ranks_, self.has_prompt_ = ranks.astype(np.uint8)[order], points["has_prompt"].to_numpy()[order]
        self.week_codes_ = pd.factorize(weeks.ngroup().to_numpy()[order])[0].astype(np.int32)
        self.timestamps_ = (times - weeks["time"].transform("min") // DAY * DAY).to_numpy()[order]
        self.days_ = (points["day"] - weeks["day"].transform("min")).to_numpy(np.int8)[order]
        return self

    def select_threshold(self, policy: AlertPolicy, window: AlertWindow, step_ms: int | None) -> float | None:
        """Select the threshold that gives `policy.spend` of the possible alerts, or None if none are possible.

        The decision points are the multiples of `step_ms`, or the prompts if that is None.
        """
        assert policy.per_day
        points = self._build_points(step_ms)
        replay, scores = policy.prepare_replay(window.annotate_points(points)), points["score"].to_numpy()
        max_count = replay.count_alerts(scores, -np.inf, policy.per_day)
        target_count = policy.spend * max_count
        return match_alert_count(replay, scores, self.quantiles_, policy.per_day, target_count) if max_count else None

    def _build_points(self, step_ms: int | None) -> pd.DataFrame:
        """Build the decision points at the multiples of `step_ms`, or at the prompts if that is None.

        They have the columns of `localize_points`, and the `score` of the latest stored point.
        """
        columns = {"participant": self.week_codes_, "time": self.timestamps_, "day": self.days_}
        points = pd.DataFrame(columns).assign(score=self.quantiles_[self.score_ranks_])
        if step_ms is None:
            points = points[self.has_prompt_]
        elif step_ms != self.step_ms:
            first_offsets = -self.timestamps_ % step_ms
            points = points.loc[points.index.repeat(-((first_offsets - self.step_ms) // step_ms))]
            points["time"] += first_offsets[points.index] + points.groupby(level=0).cumcount().to_numpy() * step_ms
        return points.assign(minute=(points["time"] + self.utc_offset_ms_) % DAY // MINUTE)


class AlertRates(Factor):
    """The alert rates at the training responses, which a saved model of format 3 has in place of an `AlertReference`.

    Parameters
    ----------
    budgets : list of int
        The tabulated values of `alerts.per_day`.

    Attributes
    ----------
    thresholds_ : ndarray of shape (threshold_count,)
        In ascending order.
    rates_ : ndarray of shape (budget_count, threshold_count)
        Alerts per participant and day.
    """

    budgets: list[int]

    thresholds_: np.ndarray = fitted_field()
    rates_: np.ndarray = fitted_field()

    def select_threshold(self, policy: AlertPolicy, window: AlertWindow, step_ms: int | None) -> float | None:
        """Select a threshold as `AlertReference` does, but for the limits and decision points of the training run."""
        assert policy.per_day
        rates = self.rates_[self.budgets.index(policy.per_day)]
        return float(self.thresholds_[np.abs(rates - policy.spend * rates[0]).argmin()]) if rates[0] else None


def compute_threshold_candidates(scores: np.ndarray) -> np.ndarray:
    """Compute the distinct quantiles of the finite `scores`, in ascending order. Without any, return infinity."""
    finite_scores = scores[np.isfinite(scores)]
    return np.unique(
        np.quantile(finite_scores if len(finite_scores) else [np.inf], _THRESHOLD_QUANTILES, method="lower")
    )


def match_alert_count(
    replay: AlertReplay, scores: np.ndarray, candidates: np.ndarray, per_day: int, alert_count: float
) -> float:
    """Select, among the ascending thresholds `candidates`, the one whose alerts are closest to `alert_count`."""

    def compute_shortfall(threshold: float) -> float:
        return alert_count - replay.count_alerts(scores, threshold, per_day)

    index = bisect_left(candidates, 0.0, key=compute_shortfall)
    return float(min(candidates[max(index - 1, 0) : index + 1], key=lambda value: abs(compute_shortfall(value))))
