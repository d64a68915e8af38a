"""Scoring at one decision point, and backtests of the alert and prompt policies."""

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe import UserError
from stresspipe.sensors.streams import HOUR
from tests.support import synthetic_diaries
from tests.support.helpers import SMALL_DEMO, open_study

DECISION_TIME = pd.Timestamp("2024-04-03 14:30", tz="Europe/Berlin")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def study():
    return open_study(*SMALL_DEMO)


@pytest.fixture(scope="module")
def model(small_best):
    return api.load(small_best)


@pytest.fixture(scope="module")
def backtest(tmp_path_factory):
    directory = tmp_path_factory.mktemp("backtest")
    diary_study = synthetic_diaries.make_study(synthetic_diaries.generate_responses(15, 40, prompts_per_day=3))
    overrides = ("alerts.per_day=2", f"paths.outputs={directory}", f"paths.cache={directory}", "jobs=1")
    return api.run("action=backtest", *synthetic_diaries.BEST, *overrides, study=diary_study)


def open_truncated_study(source_directory, target_directory, start, stop):
    """Copy the demo's records from `start` until before `stop`, and open the copy."""
    for path in source_directory.glob("*/*.csv"):
        table = pd.read_csv(path)
        (target_directory / path.parent.name).mkdir(parents=True, exist_ok=True)
        is_kept = table["time"].between(start.value // 10**6, stop.value // 10**6, inclusive="left")
        table[is_kept].to_csv(target_directory / path.parent.name / path.name, index=False)
    return open_study(f"data.path={target_directory}", "data.survey={}", "~data.survey.intake")


def test_single_decision_point_matches_replay(model, study):
    replay = model.predict(study, every_minutes=30, alerts={"per_day": 2})
    alert_times = replay.loc[replay["alert"], "time"]
    assert alert_times.dt.hour.between(8, 21).all()
    for time in (DECISION_TIME, alert_times.iloc[-1], alert_times.iloc[len(alert_times) // 2]):
        actual = model.predict(study, at=time, alerts={"per_day": 2})
        assert list(actual["participant"]) == study.people
        expected = replay[replay["time"] == time].set_index("participant")
        actual = actual.set_index("participant").loc[expected.index]
        np.testing.assert_allclose(actual["y_prob"], expected["y_prob"], atol=1e-5)
        assert list(actual["alert"]) == list(expected["alert"])
        alert_counts = replay[replay["time"].between(time.normalize(), time)].groupby("participant")["alert"].sum()
        assert list(actual["alerts_today"]) == list(alert_counts[actual.index])


def test_decisions_ignore_future_records(model, study, demo_files, tmp_path):
    params = {"at": DECISION_TIME, "alerts": {"per_day": 2}, "questions": {"share": 0.5}}
    truncated = open_truncated_study(demo_files, tmp_path, pd.Timestamp(0), DECISION_TIME)
    pd.testing.assert_frame_equal(model.predict(truncated, **params), model.predict(study, **params), atol=1e-5)


def test_insufficient_history_gives_status_and_no_score(model, demo_files, tmp_path):
    truncated = open_truncated_study(demo_files, tmp_path, DECISION_TIME.normalize(), DECISION_TIME)
    decisions = model.predict(truncated, at=DECISION_TIME, alerts={"per_day": 2})
    assert set(decisions["status"]) == {"too little history"}
    assert decisions["y_prob"].isna().all()
    assert not decisions["alert"].any()


def test_decision_reports_age_of_each_input(model, study, demo_files):
    decision = model.predict(study, at="2024-04-03T12:30Z").set_index("participant").loc["S01"]
    for input_name, file_stem in {"answer": "reports", "location": "gps"}.items():
        times = pd.read_csv(demo_files / "S01" / f"{file_stem}.csv").dropna()["time"]
        ages_hours = (DECISION_TIME.value // 10**6 - times) / HOUR
        assert decision[f"hours_since_{input_name}"] == pytest.approx(ages_hours[ages_hours > 0].min())
    assert decision["status"] == "ok"
    assert set(model.predict(study, at="now")["status"]) == {"inputs over a week old"}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"at": "03/04/2024"}, "a time such as"),
        ({"at": "2024-03-31T02:30"}, "add its offset"),
        ({"at": "now", "every_minutes": 5}, "mutually exclusive"),
        ({"alerts": {"per_day": 2, "quiet_from": "late"}}, "a time of day"),
        ({"alerts": {"cooldown_hours": 2}}, "without the key per_day"),
        ({"alerts": {"per_day": 2, "seed": 1}}, "seed has no effect"),
        ({"questions": {"share": 0.5}}, "needs predict.at"),
    ],
)
def test_invalid_request_raises_user_error(model, study, params, message):
    with pytest.raises(UserError, match=message):
        model.predict(study, **params)


def test_model_outperforms_random_times_at_the_same_rate(backtest):
    rows, policies = pd.read_parquet(backtest.folder / "alerts.parquet"), backtest.metrics["alerts"]["policies"]
    for metrics in policies.values():
        assert metrics["alerts_per_day"] == pytest.approx(policies["model"]["alerts_per_day"], rel=0.25)
    assert policies["random_times"]["hit_rate"] == pytest.approx(rows["y_true"].mean(), abs=0.07)
    assert policies["random_times"]["lead"]["interval"][0] > 0


def test_uncertainty_sampling_outperforms_random_thinning(backtest):
    policies = backtest.metrics["questions"]["policies"]
    assert policies["least_sure"]["asked"] == pytest.approx(0.5, abs=0.1)
    assert policies["random_thinning"]["asked"] == pytest.approx(policies["least_sure"]["asked"], abs=0.04)
    assert policies["least_sure"]["accuracy"] > policies["random_thinning"]["accuracy"]


def test_decision_between_grid_points_reports_its_own_time_and_probability(model, study):
    on_grid, later = (
        model.predict(study, at=DECISION_TIME + pd.Timedelta(minutes=delay), alerts={"per_day": 2}) for delay in (0, 29)
    )
    assert set(later["decision_time"]) == {DECISION_TIME}
    assert list(later["reason"]) == list(on_grid["reason"])
    np.testing.assert_allclose(later["decision_y_prob"], on_grid["y_prob"], atol=1e-5)
    assert not np.allclose(later["y_prob"], on_grid["y_prob"], atol=1e-5)


def test_no_prompt_is_sent_at_night(model, study):
    night, day = (
        model.predict(study, at=f"2024-04-03T{time}", questions={"share": 0.9}) for time in ("03:00", "14:30")
    )
    assert set(night["ask_reason"]) == {"quiet hours"}
    assert (night["ask"].any(), day["ask"].any()) == (False, True)
