"""The alert threshold, on the decision points that the policy will have."""

import numpy as np
import pandas as pd
import pytest

from stresspipe.policies.alerts import AlertPolicy
from stresspipe.policies.thresholds import AlertRates, AlertReference
from stresspipe.sensors.streams import DAY, MINUTE

STEP_MS = 30 * MINUTE
FIRST_DAY = 19_800


def make_points(seed, step_minutes=30):
    """Make 20 days of decision points for 100 participants. Their scores change every half hour."""
    times = FIRST_DAY * DAY + np.arange(0, 20 * DAY, step_minutes * MINUTE)
    scores = np.random.default_rng(seed).random((100, 20 * 48))[:, times % (FIRST_DAY * DAY) // STEP_MS]
    points = pd.DataFrame({"participant": np.arange(100).repeat(len(times)), "time": np.tile(times, 100)})
    points = points.assign(day=points["time"] // DAY, minute=points["time"] % DAY // MINUTE, score=scores.ravel())
    return points.assign(has_prompt=points["minute"] % 240 == 0)


@pytest.fixture(scope="module")
def reference():
    return AlertReference(step_ms=STEP_MS).fit(make_points(0))


@pytest.mark.parametrize("step_minutes", [10, 30, 45, 120, None])
@pytest.mark.parametrize(
    "params", [{"per_day": 2}, {"per_day": 5, "spend": 0.8, "cooldown_hours": 3, "quiet_from": "17"}]
)
def test_threshold_gives_target_rate_for_unseen_participants(reference, step_minutes, params):
    policy, points = AlertPolicy(**params), make_points(1, step_minutes or 240)
    window = policy.build_window(None, 0, 0)
    threshold = reference.select_threshold(policy, window, step_minutes and step_minutes * MINUTE)
    replay = policy.prepare_replay(window.annotate_points(points))
    alert_count, max_count = (replay.count_alerts(points["score"], value, policy.per_day) for value in (threshold, 0))
    assert alert_count / max_count == pytest.approx(policy.spend, abs=0.04)


def test_reference_reveals_neither_dates_nor_participant_order(reference):
    points = make_points(0)
    # The same local times, 100 days later and an hour ahead of UTC in the third week, under other ids.
    is_summer = points["day"] >= FIRST_DAY + 14
    moved = points.assign(
        participant=99 - points["participant"],
        time=points["time"] + 100 * DAY - is_summer * 60 * MINUTE,
        day=points["day"] + 100,
    )
    actual = AlertReference(step_ms=STEP_MS).fit(moved.sort_values(["participant", "time"], ignore_index=True))
    for name in ("utc_offset_ms_", "quantiles_"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(reference, name))
    assert set(actual.timestamps_) == set(reference.timestamps_) == set(range(0, 7 * DAY, STEP_MS))
    assert (np.diff(pd.Series(actual.score_ranks_).groupby(actual.week_codes_).mean()) >= 0).all()


def test_no_threshold_without_an_open_decision_point(reference):
    policy = AlertPolicy(per_day=1)
    assert reference.select_threshold(policy, policy.build_window([13], 0, 0), None) is None


def test_format_3_rates_give_the_stored_threshold():
    rates = AlertRates(budgets=[1, 2])
    rates.thresholds_, rates.rates_ = np.array([0.1, 0.4, 0.7]), np.array([[0, 0, 0], [1.8, 1, 0.2]])
    assert [rates.select_threshold(AlertPolicy(per_day=budget), None, None) for budget in (1, 2)] == [None, 0.4]
