"""The alert policy, against a reference implementation of its rules."""

import hashlib

import numpy as np
import pandas as pd
import pytest

from stresspipe import UserError
from stresspipe.policies.alerts import REASONS, AlertPolicy
from stresspipe.sensors.streams import DAY, HOUR, MINUTE

EVIDENCE_HOURS = [*range(6, 13), *range(15, 24)]


def make_scored_points(seed, point_count=900):
    """Make the decision points of three participants, with a uniform random score that is sometimes missing."""
    rng = np.random.default_rng(seed)
    times = np.tile(np.cumsum(rng.integers(1, 120, point_count // 3)) * MINUTE, 3)
    points = pd.DataFrame({"participant": np.repeat(["a", "b", "c"], point_count // 3), "time": times})
    scores = np.where(rng.random(point_count) < 0.05, np.nan, rng.random(point_count))
    return points.assign(
        day=times // DAY, minute=times % DAY // MINUTE, is_withheld=rng.random(point_count) < 0.2
    ), scores


def list_reference_reasons(points, scores, threshold, policy, quiet_hours):
    """Return each decision's reason, by checking the decision point against all earlier alerts."""
    open_minutes = [minute for minute in range(1440) if minute // 60 in set(EVIDENCE_HOURS) - set(quiet_hours)]
    reasons, alerts = [], []
    for point, score in zip(points.itertuples(), scores, strict=True):
        earlier = [alert for alert in alerts if alert.participant == point.participant]
        sent_count = sum(alert.day == point.day for alert in earlier)
        elapsed_count = sum(minute < point.minute for minute in open_minutes)
        rules = {
            "quiet hours": point.minute // 60 in quiet_hours,
            "no training responses at this hour": point.minute // 60 not in EVIDENCE_HOURS,
            "no prediction": np.isnan(score),
            "below threshold": score < threshold,
            "daily budget spent": sent_count >= policy.per_day,
            "cooldown": any(point.time - alert.time < policy.cooldown_hours * HOUR for alert in earlier),
            "budget reserved for later today": policy.pacing
            and sent_count * len(open_minutes) > elapsed_count * policy.per_day,
            "randomised to no alert": point.is_withheld,
            "threshold reached": True,
        }
        reasons.append(next(reason for reason, is_applicable in rules.items() if is_applicable))
        alerts += [point] * (reasons[-1] == "threshold reached")
    return reasons


@pytest.mark.parametrize(
    ("quiet_from", "quiet_until", "quiet_hours"),
    [("22:00", "08:00", [22, 23, *range(8)]), ("9", "17:00", range(9, 17)), ("00:00", "24:00", [])],
)
@pytest.mark.parametrize(
    ("per_day", "cooldown_hours", "pacing"), [(1, 30, True), (2, 0, True), (3, 1, False), (4, 3, True), (7, 1, True)]
)
def test_decisions_match_reference_rules(quiet_from, quiet_until, quiet_hours, per_day, cooldown_hours, pacing):
    points, scores = make_scored_points(per_day)
    policy = AlertPolicy(
        per_day=per_day, cooldown_hours=cooldown_hours, quiet_from=quiet_from, quiet_until=quiet_until, pacing=pacing
    )
    replay = policy.prepare_replay(policy.build_window(EVIDENCE_HOURS, 0, 0).annotate_points(points))
    actual = [REASONS[code] for code in replay.decide(scores, 0.3, per_day)]
    assert actual == list_reference_reasons(points, scores, 0.3, policy, quiet_hours)
    assert actual.count("threshold reached") > 10


def test_travel_across_midnight_does_not_renew_budget():
    policy = AlertPolicy(cooldown_hours=0, quiet_until="22:00", pacing=False)
    points = pd.DataFrame({"participant": "a", "time": np.arange(5) * HOUR, "day": [1, 0, 1, 1, 2], "minute": 0})
    replay = policy.prepare_replay(policy.build_window(None, 0, 0).annotate_points(points))
    is_alert = [REASONS[code] == "threshold reached" for code in replay.decide(np.ones(5), 0, 2)]
    assert is_alert == [True, True, False, False, True]


def test_randomisation_follows_documented_hash():
    participant_ids, times = pd.Series(["007", "é"] * 1000), pd.Series(np.arange(2000) * HOUR)
    is_withheld = AlertPolicy(probability=0.3, seed=5).draw_withheld_mask(participant_ids, times)
    digests = [
        hashlib.sha256(f"5:{key}:{time}".encode()).hexdigest() for key, time in zip(participant_ids, times, strict=True)
    ]
    assert list(is_withheld) == [int(digest[:8], 16) / 16**8 >= 0.3 for digest in digests]
    assert is_withheld.mean() == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(
    ("params", "day_start_hour", "expected"),
    [
        ({"cooldown_hours": 9}, 0, True),
        ({"cooldown_hours": 9.5}, 0, False),
        ({"quiet_from": "02:00", "quiet_until": "12:00"}, 0, False),
        ({"quiet_from": "02:00", "quiet_until": "12:00"}, 4, True),
        ({"quiet_until": "22:00", "cooldown_hours": 0}, 0, True),
    ],
)
def test_days_are_independent_only_if_cooldown_ends_across_day_boundary(params, day_start_hour, expected):
    policy = AlertPolicy(**params)
    assert policy.has_independent_days(policy.build_window(None, 0, day_start_hour * HOUR)) == expected


def test_alerts_at_any_hour_require_fixed_threshold():
    with pytest.raises(UserError, match=r"requires alerts\.threshold"):
        AlertPolicy(require_evidence=False)
    assert AlertPolicy(require_evidence=False, threshold=0.5).build_window([12], 0, 0).is_open.sum() == 14 * 60
