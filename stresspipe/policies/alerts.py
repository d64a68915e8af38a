"""The JITAI alert policy, which fitting, backtesting and live prediction share.

Each decision depends only on the participant's current decision point and earlier alerts.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from annotated_types import Interval

from stresspipe.errors import UserError
from stresspipe.factor import Factor, Fraction
from stresspipe.policies.windows import (
    MINUTES_PER_DAY,
    AlertWindow,
    compute_evidence_mask,
    format_hour_ranges,
    format_minute,
)
from stresspipe.sensors.streams import HOUR, MINUTE
from stresspipe.utils.jit import compile_kernel
from stresspipe.utils.plurals import format_noun

MAX_ALERTS_PER_DAY = 24
_TABULATED_BUDGETS = (1, 2, 3, 4, 6, 8)
# The values of the `reason` column, by decision code. The rules apply in this order.
REASONS = (
    "quiet hours",
    "no training responses at this hour",
    "no prediction",
    "below threshold",
    "daily budget spent",
    "cooldown",
    "budget reserved for later today",
    "randomised to no alert",
    "threshold reached",
)
QUIET, NO_EVIDENCE, NO_SCORE, BELOW_THRESHOLD, BUDGET_SPENT, COOLDOWN, PACED, WITHHELD, ALERT = range(len(REASONS))
# Guards the pacing against the rounding of `day_fraction`.
_PACING_TOLERANCE = 1e-9


class AlertPolicy(Factor):
    """The decision rule that turns predicted probabilities into alerts.

    Parameters
    ----------
    per_day : int, optional
        The budget: the maximum number of alerts per participant and local day.
    spend : float, default 0.5
        The target alert rate, as a fraction of the maximum rate that the other rules allow. The threshold is chosen to
        reach it at the training participants' decision points, without randomisation.
    threshold : float, optional
        A fixed threshold on the probability of a high response, which overrides `spend`.
    cooldown_hours : float, default 1
        The minimum time between two alerts.
    quiet_from, quiet_until : str, default "22:00" and "08:00"
        The local times between which no alert is sent. Equal values disable the quiet hours.
    every_minutes : float, default 30
        The interval between decision points, which is how often a live round should be run.
    pacing : bool, default True
        Whether the budget is released in equal steps over the hours at which alerts are allowed.
    require_evidence : bool, default True
        Whether alerts are limited to the hours of day at which the model had training responses.
    probability : float, default 1
        The probability of an alert at a decision point that passes all other rules, for a micro-randomised trial.
    seed : int, default 0
        The seed of that randomisation.
    log : str, optional
        With `predict.at`: the path of the decision log, from which earlier alerts are counted.
    outcome_hours : float, default 3
        In a backtest, an alert is scored against the next response if that follows within this time.
    """

    per_day: Annotated[int, Interval(ge=1, le=MAX_ALERTS_PER_DAY)] | None = None
    spend: Fraction = 0.5
    threshold: Annotated[float, Interval(ge=0, le=1)] | None = None
    cooldown_hours: Annotated[float, Interval(ge=0, le=24 * 14)] = 1
    quiet_from: str = "22:00"
    quiet_until: str = "08:00"
    every_minutes: Annotated[float, Interval(ge=1, le=24 * 60)] = 30
    pacing: bool = True
    require_evidence: bool = True
    probability: Annotated[float, Interval(gt=0, le=1)] = 1
    seed: int = 0
    log: str | None = None
    outcome_hours: Annotated[float, Interval(gt=0, le=24 * 7)] = 3

    def __post_init__(self) -> None:
        self._quiet_start = _parse_minute_of_day(self.quiet_from, "quiet_from")
        quiet_end = _parse_minute_of_day(self.quiet_until, "quiet_until")
        self._quiet_minute_count = (quiet_end - self._quiet_start) % MINUTES_PER_DAY
        if not self.require_evidence and self.threshold is None:
            raise UserError(
                "alerts.require_evidence=false requires alerts.threshold, because a threshold is fitted only at the "
                "hours with training responses."
            )

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Self:
        """Rebuild the policy from the `alerts` entry of metrics.json or prediction.json."""
        # The runs of formats 1 to 3 had no pacing, and store no such key.
        params = {"pacing": False, **summary}
        return cls(**{name: params[name] for name in cls().get_params() if name in params})

    @property
    def step_ms(self) -> int:
        return round(self.every_minutes * MINUTE)

    @property
    def cooldown_ms(self) -> int:
        return round(self.cooldown_hours * HOUR)

    def get_changed_rules(self) -> dict[str, Any]:
        """Return the parameters that determine a budget's threshold, where they differ from the defaults."""
        names = ("spend", "cooldown_hours", "quiet_from", "quiet_until", "every_minutes", "pacing")
        return {name: getattr(self, name) for name in names if getattr(self, name) != getattr(AlertPolicy(), name)}

    def list_budgets(self) -> list[int]:
        """List the budgets that a fit or a backtest tabulates, which include `per_day`."""
        return sorted({self.per_day or 1, *_TABULATED_BUDGETS})

    def describe_limits(self) -> str:
        """Describe the daily budget and each other limit that is enabled, as a noun phrase."""
        assert self.per_day
        limits = [f"at most {self.per_day} {format_noun('alert', self.per_day)} per participant and day"]
        if self.cooldown_hours:
            limits.append(f"at least {self.cooldown_hours:g} {format_noun('hour', self.cooldown_hours)} apart")
        if self._quiet_minute_count:
            start, end = map(format_minute, (self._quiet_start, self._quiet_start + self._quiet_minute_count))
            limits.append(f"with none from {start} to {end} local time")
        return ", ".join(limits)

    def describe_timing(self, summary: Mapping[str, Any]) -> str:
        """Describe the other enabled rules in a sentence, or return "". `summary` is as for `from_summary`."""
        clauses = []
        if hour_ranges := format_hour_ranges(summary.get("evidence_hours") or []):
            subject = "the predicted time" if summary["lead_hours"] else "the local time"
            clauses.append(
                f"allowed only if {subject} was in an hour with training responses ({', '.join(hour_ranges)})"
            )
        if self.pacing and self.per_day != 1:
            clauses.append("paced by releasing the daily limit in equal steps over the allowed hours")
        if self.probability < 1:
            clauses.append(f"randomised with probability {self.probability:g} wherever the rules allowed one")
        return f"Alerts were {'; and '.join(clauses)}." if clauses else ""

    def build_window(self, evidence_hours: list[int] | None, lead_ms: int, day_start_ms: int) -> AlertWindow:
        """Build the window of a model with `evidence_hours` that predicts `lead_ms` ahead."""
        return AlertWindow(
            is_quiet=(np.arange(MINUTES_PER_DAY) - self._quiet_start) % MINUTES_PER_DAY < self._quiet_minute_count,
            has_evidence=compute_evidence_mask(evidence_hours if self.require_evidence else None, lead_ms),
            day_start_minute=day_start_ms // MINUTE,
        )

    def has_independent_days(self, window: AlertWindow) -> bool:
        """Return whether every cooldown ends overnight, even on a night that daylight saving time shortens."""
        return not self.cooldown_ms or self.cooldown_ms <= window.overnight_gap_ms - HOUR

    def draw_withheld_mask(self, participant_ids: pd.Series, decision_times: pd.Series) -> np.ndarray:
        """Randomise each decision point, and mark those that must get no alert.

        The draw is a hash of `seed`, the participant id and the time in Unix milliseconds, so it does not depend on the
        other participants, nor on which runs took place.
        """
        if self.probability == 1:
            return np.zeros(len(decision_times), dtype=bool)
        keys = zip(participant_ids.tolist(), decision_times.tolist(), strict=True)
        digests = b"".join(hashlib.sha256(f"{self.seed}:{key[0]}:{key[1]}".encode()).digest()[:4] for key in keys)
        return np.frombuffer(digests, ">u4") >= self.probability * 2**32

    def prepare_replay(self, points: pd.DataFrame) -> AlertReplay:
        """Prepare the decisions at `points`, which are sorted by participant and time.

        `points` has the columns of `AlertWindow.annotate_points`. It may also have the masks `is_withheld`, from
        `draw_withheld_mask`, and `is_logged`, of the rows that stand for alerts that were already sent.
        """
        masks = points.reindex(columns=["is_withheld", "is_logged"], fill_value=False).astype(bool)
        initial_codes = np.select(
            [masks["is_logged"], points["is_quiet"], ~points["has_evidence"]], [ALERT, QUIET, NO_EVIDENCE], NO_SCORE
        )
        return AlertReplay(
            initial_codes=initial_codes.astype(np.int8),
            participant_codes=pd.factorize(points["participant"])[0],
            timestamps=points["time"].to_numpy(np.int64, copy=True),
            days=points["day"].to_numpy(np.int64, copy=True),
            day_fractions=points["day_fraction"].to_numpy(copy=True) if self.pacing else np.ones(len(points)),
            is_withheld=masks["is_withheld"].to_numpy(copy=True),
            cooldown_ms=self.cooldown_ms,
        )


@dataclass(frozen=True)
class AlertReplay:
    """A policy's rules at a sequence of decision points. Each array has one value per point.

    Attributes
    ----------
    initial_codes : ndarray of int8
        `NO_SCORE` where the decision depends on the score, and otherwise the decision code.
    participant_codes, timestamps, days : ndarray of int
        The timestamps are Unix milliseconds, and the days are local.
    day_fractions : ndarray of float
        The progress of the day, from 0 to 1, by which the budget is paced.
    is_withheld : ndarray of bool
        Whether the randomisation allows no alert.
    cooldown_ms : int
    """

    initial_codes: np.ndarray
    participant_codes: np.ndarray
    timestamps: np.ndarray
    days: np.ndarray
    day_fractions: np.ndarray
    is_withheld: np.ndarray
    cooldown_ms: int

    def decide(self, scores: np.ndarray, threshold: float, per_day: int) -> np.ndarray:
        """Return the index into `REASONS` of each decision. A point whose score is NaN gets no alert."""
        return _apply_alert_rules(np.array(scores, dtype=float), float(threshold), per_day, *vars(self).values())

    def count_alerts(self, scores: np.ndarray, threshold: float, per_day: int) -> int:
        """Count the alerts of `decide`."""
        return int(np.count_nonzero(self.decide(scores, threshold, per_day) == ALERT))


@compile_kernel()
def _apply_alert_rules(
    scores: np.ndarray,
    threshold: float,
    per_day: int,
    initial_codes: np.ndarray,
    participant_codes: np.ndarray,
    timestamps: np.ndarray,
    days: np.ndarray,
    day_fractions: np.ndarray,
    is_withheld: np.ndarray,
    cooldown_ms: int,
) -> np.ndarray:
    """Compute the decision codes in chronological order. `AlertReplay` describes the arrays."""
    codes, last_index, budget_day, daily_count = initial_codes.copy(), -1, 0, 0
    for index in range(len(codes)):
        has_earlier_alert = last_index >= 0 and participant_codes[index] == participant_codes[last_index]
        # Travel to the west can turn the date back, which must not renew the budget.
        sent_count = daily_count if has_earlier_alert and days[index] <= budget_day else 0
        if codes[index] == NO_SCORE and not np.isnan(scores[index]):
            if scores[index] < threshold:
                codes[index] = BELOW_THRESHOLD
            elif sent_count >= per_day:
                codes[index] = BUDGET_SPENT
            elif has_earlier_alert and timestamps[index] - timestamps[last_index] < cooldown_ms:
                codes[index] = COOLDOWN
            elif sent_count > day_fractions[index] * per_day + _PACING_TOLERANCE:
                codes[index] = PACED
            else:
                codes[index] = WITHHELD if is_withheld[index] else ALERT
        if codes[index] == ALERT:
            budget_day = budget_day if sent_count else days[index]
            last_index, daily_count = index, sent_count + 1
    return codes


def _parse_minute_of_day(text: str, key: str) -> int:
    """Parse HH or HH:MM into minutes since midnight. `key` names the config key in the error."""
    if not (match := re.fullmatch(r"([01]?\d|2[0-4])(?::([0-5]\d))?", text.strip())):
        raise UserError(f"alerts.{key} is '{text}'. Expected a time of day, such as 22:00.")
    return int(match[1]) * 60 + int(match[2] or 0)
