"""The alert backtest: its decisions are those of live use, and its scores follow from them."""

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe import UserError
from tests.support.synthetic_diaries import generate_responses, make_study

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BEST = ("experiment=best", "model.trees=0")
DECISION_COLUMNS = ["participant", "time", "status", "alert", "alert_probability", "reason"]


def generate_jittered_responses(participant_count, days, seed=0):
    """Generate responses in the hours from 10:00, 14:00 and 18:00, a fifth of them missing, around a clock change."""
    table = generate_responses(participant_count, days, prompts_per_day=3, seed=seed)
    rng = np.random.default_rng(seed)
    table["time"] += pd.Timedelta(days=84) + pd.to_timedelta(rng.integers(0, 60, len(table)), "min")
    return table[rng.random(len(table)) > 0.2].reset_index(drop=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("alerts")
    options = (f"paths.outputs={directory}", f"paths.cache={directory}", "jobs=1")
    return lambda table, *overrides: api.run(*overrides, *options, study=make_study(table))


@pytest.fixture(scope="module")
def responses():
    return generate_jittered_responses(12, 14)


def read_decisions(backtest):
    return pd.read_parquet(backtest.folder / "alerts.parquet")


def assert_live_equals_backtest(run, responses, overrides, split, alerts):
    """Fit without the participants of the backtest's first fold, and compare their decisions on a grid and live."""
    policy = [f"alerts.{key}={value}" for key, value in alerts.items()]
    expected = read_decisions(run(responses, "action=backtest", *overrides, *split, *policy)).query("fold == 0")
    is_held_out = responses["participant"].isin(expected["participant"])
    model = run(responses[~is_held_out], "action=fit", *overrides, "split=group_kfold", "split.folds=2")
    held_out = responses[is_held_out]
    actual = model.predict(make_study(held_out), every_minutes=30, alerts=alerts)
    pd.testing.assert_frame_equal(actual[DECISION_COLUMNS], expected[DECISION_COLUMNS].reset_index(drop=True))
    np.testing.assert_allclose(actual["y_prob"], expected["y_prob"], atol=1e-5)
    assert actual["alert"].sum() >= 3
    assert "below threshold" in set(actual["reason"])
    # A live round has only the earlier responses.
    is_candidate = actual["reason"].isin(["threshold reached", "budget reserved for later today", "cooldown"])
    for _, row in actual[is_candidate].groupby("reason").tail(2).iterrows():
        earlier = held_out[held_out["time"] < row["time"].tz_localize(None)]
        live = model.predict(make_study(earlier), at=row["time"], alerts=alerts).set_index("participant")
        assert live.loc[row["participant"], "reason"] == row["reason"]


@pytest.mark.parametrize(
    ("overrides", "alerts"),
    [
        (BEST, {"per_day": 2}),
        ((*BEST, "preprocessing.lead_hours=2"), {"per_day": 3, "probability": 0.5, "cooldown_hours": 20}),
        ((*BEST, "preprocessing.episode_hours=24", "preprocessing.threshold=expanding_mean"), {"per_day": 2}),
        (("model=logistic", "features.answers=true", "preparation=own_past", "selection=none"), {"per_day": 2}),
    ],
)
def test_live_decisions_equal_backtest_for_held_out_participants(run, responses, overrides, alerts):
    assert_live_equals_backtest(run, responses, overrides, ["split=group_kfold", "split.folds=3"], alerts)


def test_live_decisions_equal_backtest_when_loso_folds_share_fits(run):
    assert_live_equals_backtest(run, generate_jittered_responses(17, 8, seed=1), BEST, [], {"per_day": 2, "spend": 0.7})


@pytest.mark.parametrize(("lead_hours", "episode_hours"), [(0, None), (2, None), (0, 12)])
def test_scores_match_reference_computation(run, responses, lead_hours, episode_hours):
    horizon = (f"preprocessing.lead_hours={lead_hours}", f"preprocessing.episode_hours={episode_hours or 'null'}")
    backtest = run(responses, "action=backtest", *BEST, "split=group_kfold", "split.folds=3", *horizon)
    decisions, policies = read_decisions(backtest), backtest.metrics["alerts"]["policies"]
    responses = responses.assign(time=responses["time"].dt.tz_localize("Europe/Oslo"), is_high=responses["stress"] > 4)
    lead, window = pd.Timedelta(hours=lead_hours), pd.Timedelta(hours=episode_hours or 3)
    first_times = responses["participant"].map(decisions.groupby("participant")["time"].min())
    high_count = (responses["is_high"] & (responses["time"] >= first_times + lead)).sum()
    day_count = decisions.groupby(["participant", decisions["time"].dt.date]).ngroups
    assert policies.keys() == {"model", "random_times", "fixed_times", "fading_mean"}
    for name, scores in policies.items():
        alerts, labels, caught_indices = decisions[decisions["alert" if name == "model" else name]], [], set()
        for alert in alerts.itertuples():
            is_in_window = responses["time"].between(alert.time + lead, alert.time + lead + window, inclusive="left")
            matched = responses[is_in_window & (responses["participant"] == alert.participant)]
            matched = matched if episode_hours else matched.head(1)
            labels += [matched["is_high"].any()] if len(matched) else []
            caught_indices |= set(matched.index[matched["is_high"]])
        expected = {
            "hit_rate": np.mean(labels),
            "scored": len(labels) / len(alerts),
            "caught": len(caught_indices) / high_count,
            "alerts_per_day": len(alerts) / day_count,
        }
        assert {metric: scores[metric] for metric in expected} == pytest.approx(expected)
        assert alerts["y_true"].dropna().tolist() == labels
        assert set((alerts["time"] + lead).dt.hour) <= {10, 14, 18}
        assert alerts.groupby(["participant", alerts["time"].dt.date]).size().max() <= 2
    budgets = pd.read_csv(backtest.folder / "alert_budgets.csv").set_index("per_day")
    assert list(budgets.index) == [1, 2, 3, 4, 6, 8]
    assert budgets.loc[2, "fading_mean_hit_rate"] == pytest.approx(policies["fading_mean"]["hit_rate"])


def test_split_in_time_ignores_later_responses(run, responses):
    overrides = ("action=backtest", *BEST, "split=time_series_kfold", "split.folds=2", "preprocessing.lead_hours=4")
    expected = read_decisions(run(responses, *overrides))
    is_last_block = responses.groupby("participant")["time"].rank(pct=True) > 0.7
    actual = read_decisions(run(responses.assign(stress=responses["stress"].mask(is_last_block, 7)), *overrides))
    cutoffs = responses[is_last_block].groupby("participant")["time"].min().dt.tz_localize("Europe/Oslo")
    is_earlier = expected["time"] <= expected["participant"].map(cutoffs)
    columns = [*DECISION_COLUMNS, "y_prob", "fading_mean", "random_times", "fixed_times"]
    pd.testing.assert_frame_equal(actual.loc[is_earlier, columns], expected.loc[is_earlier, columns])
    assert expected.loc[is_earlier, "alert"].any()
    assert not actual["alert"].equals(expected["alert"])


def test_responses_with_only_dates_score_that_days_alerts(run):
    table = generate_responses(8, 30, prompts_per_day=1)
    table["time"] = table["time"].dt.normalize()
    decisions = read_decisions(run(table, "action=backtest", "model=fading_mean", "split=group_kfold", "split.folds=2"))
    alerts = decisions[decisions["alert"]]
    alerts = alerts.assign(time=alerts["time"].dt.tz_localize(None).dt.normalize()).merge(table)
    assert len(alerts) > 50
    assert list(alerts["y_true"]) == list(alerts["stress"] > 4)


def test_fit_reports_the_thresholds_of_live_use(run, responses):
    model = run(responses, "action=fit", "model=fading_mean", "alerts.cooldown_hours=5")
    thresholds = pd.read_csv(model.folder / "alert_thresholds.csv").set_index("per_day")["threshold"]
    decisions = model.predict(make_study(responses), every_minutes=30, alerts={"per_day": 3, "cooldown_hours": 5})
    is_below = decisions["reason"] == "below threshold"
    assert decisions.loc[is_below, "y_prob"].max() < thresholds[3] <= decisions.loc[decisions["alert"], "y_prob"].min()
    with pytest.warns(UserWarning, match="fitted with alerts.cooldown_hours=5"):
        model.predict(make_study(responses), alerts={"per_day": 3})
    assert "weeks of the training participants" in (model.folder / "model_card.md").read_text()
    with pytest.raises(UserError, match="multiples of 1440 minutes in UTC, and in Europe/Oslo"):
        model.predict(make_study(responses), every_minutes=1440, alerts={"per_day": 2, "threshold": 0})
    with pytest.raises(UserError, match="No alert is possible: the quiet hours cover"):
        model.predict(make_study(responses), alerts={"per_day": 2, "quiet_from": "09:00", "quiet_until": "20:00"})


def test_backtest_skips_a_fold_whose_training_set_the_gap_empties(run, responses):
    target = ("preprocessing.episode_hours=72", "preprocessing.lead_hours=4", "preprocessing.threshold=expanding_mean")
    backtest = run(responses, "action=backtest", *BEST, *target, "split=time_series_kfold", "split.folds=3")
    assert set(read_decisions(backtest)["fold"]) == {1, 2}
