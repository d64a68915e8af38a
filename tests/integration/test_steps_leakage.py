"""Label leakage through period summaries, repeated submissions, excluded responses and labels from the future."""

import copy

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.data.row_times import get_input_times
from stresspipe.sensors.streams import DAY, HOUR, MINUTE, SECOND
from stresspipe.steps import split
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import configure, evaluate, make_diary
from tests.support.synthetic_diaries import generate_responses, make_study

START_TIME = pd.Timestamp("2024-03-01")
KEYS_BY_SENSOR_KIND = {
    "level": {"columns": ["value"]},
    "heart_rate": {"columns": ["value"]},
    "event": {"columns": ["value"]},
    "counter": {"columns": ["value"]},
    "features": {"columns": ["value"]},
    "state": {"column": "value"},
    "gps": {},
}


def read_availability_delays(times, kind="event", timezone="UTC", **keys):
    """Return the milliseconds from each row's timestamp until it is available."""
    times = pd.DatetimeIndex(times)
    table = pd.DataFrame({"participant": "a", "time": times, "value": 60, "latitude": 50.0, "longitude": 10.0})
    sensor = {"kind": kind, "table": table, **KEYS_BY_SENSOR_KIND[kind], **keys}
    study = Study.from_frames(make_diary(["a"], 3), timezone=timezone, sensors={"sensor": sensor})
    return study.sensors["sensor"].read("a")[0].times - times.tz_localize(timezone).as_unit("ms").asi8


@pytest.mark.parametrize("kind", KEYS_BY_SENSOR_KIND)
def test_hourly_rows_are_available_at_end_of_hour(kind):
    times = pd.date_range(START_TIME, periods=50, freq="h")
    assert set(read_availability_delays(times, kind)) == {HOUR - 1}
    assert set(read_availability_delays(times, kind, period="none")) == {0}


@pytest.mark.parametrize(
    ("frequency", "offset", "expected_period"),
    [
        ("30s", "0s", 30 * SECOND),
        ("min", "0s", MINUTE),
        ("15min", "0s", 15 * MINUTE),
        ("h", "30min", HOUR),
        ("6h", "0s", 6 * HOUR),
        ("D", "4h", DAY),
        ("7D", "0s", 7 * DAY),
    ],
)
@pytest.mark.parametrize("timezone", ["UTC", "Asia/Kathmandu"])
def test_period_is_inferred_from_row_spacing(frequency, offset, expected_period, timezone):
    times = pd.date_range(START_TIME + pd.Timedelta(offset), periods=20, freq=frequency)
    assert set(read_availability_delays(times, timezone=timezone)) == {expected_period - 1}


def test_calendar_periods_follow_month_length_and_daylight_saving():
    monthly_delays = read_availability_delays(pd.date_range(START_TIME, periods=4, freq="MS"))
    assert monthly_delays[:2].tolist() == [31 * DAY - 1, 30 * DAY - 1]
    weekly_delays = read_availability_delays(pd.date_range(START_TIME, periods=8, freq="7D"), timezone="Europe/Oslo")
    assert set(weekly_delays) == {7 * DAY - 1, 7 * DAY - HOUR - 1}


def test_period_is_inferred_despite_missing_rows_and_rate_change():
    hourly = pd.date_range(START_TIME, periods=500, freq="h")
    assert read_availability_delays(hourly[np.random.default_rng(0).random(500) < 0.2]).min() == HOUR - 1
    assert set(read_availability_delays(hourly[np.arange(10) ** 2])) == {HOUR - 1}
    minutely = pd.date_range(START_TIME - pd.Timedelta(days=2), periods=2000, freq="min")
    assert read_availability_delays(minutely.append(hourly)).tolist() == [MINUTE - 1] * 2000 + [HOUR - 1] * 500


def test_irregular_and_unaligned_rows_are_instantaneous():
    elapsed_seconds = np.random.default_rng(0).exponential(3000, 300).cumsum()
    irregular_times = (START_TIME + pd.to_timedelta(elapsed_seconds, "s")).floor("min").unique()
    assert set(read_availability_delays(irregular_times)) == {0}
    unaligned_times = pd.date_range(START_TIME + pd.Timedelta("59min 59s"), periods=50, freq="h")
    assert set(read_availability_delays(unaligned_times)) == {0}


def test_hourly_totals_do_not_leak_label():
    responses = make_diary(list("abcdef"), 60)
    hours = pd.date_range(START_TIME, periods=61 * 24, freq="h", tz="UTC")
    totals = pd.MultiIndex.from_product([list("abcdef"), hours], names=["participant", "time"]).to_frame(index=False)
    totals = totals.merge(responses.assign(time=responses["time"].dt.floor("h")), how="left")
    totals["steps"] = 100 * totals["stress"].fillna(3) + np.random.default_rng(0).normal(0, 10, len(totals))

    def compute_auc(**keys):
        sensors = {"steps": {"kind": "event", "table": totals, "columns": ["steps"], **keys}}
        study = Study.from_frames(responses, timezone="UTC", sensors=sensors)
        return evaluate("model=logistic", "split=group_kfold", study=study).metrics["auc"]

    assert compute_auc(period="none") > 0.9
    assert compute_auc() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("experiment", ["best", "best_forecast"])
def test_repeated_submissions_do_not_change_predictions(experiment):
    responses = make_diary(list("abcdef"), 20)
    repeats = responses.sample(50, random_state=0)
    repeats["time"] += pd.to_timedelta(np.linspace(1, 110, 50).round(), "s")
    expected, actual = (
        evaluate(f"experiment={experiment}", "split=group_kfold", study=Study.from_frames(table, timezone="UTC"))
        for table in (responses, pd.concat([responses, repeats]))
    )
    pd.testing.assert_frame_equal(actual.predictions, expected.predictions)
    assert actual.metrics["dropped"]["repeated submissions"] == 50


@pytest.mark.parametrize("rule", ["preprocessing.expiry_minutes=10", "preprocessing.drop_neutral=true"])
def test_excluded_responses_reach_neither_model_nor_baselines(rule):
    responses = make_diary(list("abcde"), 40)
    is_late = np.random.default_rng(0).random(len(responses)) < 0.4
    responses["prompted"] = responses["time"] - pd.to_timedelta(np.where(is_late, 30, 1), "min")
    is_excluded = is_late if "expiry" in rule else responses["stress"] == 3
    overrides = ("experiment=best", "target=level", "split=group_kfold", "preprocessing.expiry_minutes=null", rule)
    actual, expected = (
        evaluate(*overrides, study=Study.from_frames(rows, timezone="UTC", columns={"prompt": "prompted"})).predictions
        for rows in (responses, responses[~is_excluded])
    )
    pd.testing.assert_frame_equal(actual, expected)


def predict_with_altered_future(*overrides):
    """Predict each participant's first test row of a split in time, and again with other responses from then on."""
    config = configure("experiment=best", "model.trees=0", "split=time_series_kfold", "split.folds=2", *overrides)
    responses, predictions = generate_responses(6, 24), []
    for is_altered in (False, True):
        samples = config.pipeline.make_samples(make_study(responses, timezone="UTC"), ExecutionContext(jobs=1))
        fold = split.generate_folds(config.split, samples.rows, samples.strata)[-1]
        first_test_rows = samples.rows.iloc[fold.test].groupby("participant").head(1)
        task = copy.deepcopy(config.pipeline).fit(samples, fold.train, Cache())
        result = task.evaluate_rows(samples, first_test_rows.index.to_numpy())
        table = result.predictions.filter(regex="^y_(prob|pred|low|high)$")
        predictions.append(
            pd.concat([table.reset_index(drop=True), *map(pd.DataFrame, result.baselines.values())], axis=1)
        )
        if not is_altered:
            [cutoff] = get_input_times(first_test_rows).unique()
            is_future = responses["time"] >= pd.Timestamp(cutoff, unit="ms")
            responses.loc[is_future, ["stress", "tense"]] = 8 - responses.loc[is_future, ["stress", "tense"]]
    return predictions


@pytest.mark.parametrize(
    "overrides",
    [
        "preprocessing.lead_hours=48 preprocessing.threshold=training_mean",
        "preprocessing.episode_hours=48 preprocessing.threshold=training_mean",
        "preprocessing.lead_hours=24 preprocessing.episode_hours=48 preprocessing.threshold=expanding_mean",
        "preprocessing.lead_hours=24 preprocessing.episode_hours=48 target=level",
    ],
)
def test_fit_of_a_split_in_time_reads_no_response_from_the_first_input_time_on(overrides):
    pd.testing.assert_frame_equal(*predict_with_altered_future(*overrides.split()), check_exact=True)


@pytest.mark.parametrize("override", ["preprocessing.lead_hours=48", "preprocessing.episode_hours=48"])
def test_altered_future_reveals_a_split_without_a_gap(override, monkeypatch):
    monkeypatch.setattr(split, "_is_available_before_test", lambda rows, is_test: np.ones(len(rows), dtype=bool))
    expected, actual = predict_with_altered_future(override, "target=level")
    assert not expected.equals(actual)
