"""Local hours and study days, from the files to the features: travel, day boundaries, and day and beep numbers."""

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe import Study, UserError
from stresspipe.steps.features.extraction import Features
from tests.support.helpers import configure, evaluate, make_diary, open_study

TRIP = ["2024-03-28T10:00+01:00", "2024-03-29T19:00-07:00", "2024-03-30T08:00-07:00", "2024-04-01T10:00+02:00"]
TRIP_HOURS = [10, 19, 8, 10]
TRIP_TIMEZONES = ["Europe/Oslo", "America/Los_Angeles", "America/Los_Angeles", "Europe/Oslo"]
TRIP_SECONDS = [3600, -25200, -25200, 7200]
TRIP_UTC = pd.to_datetime(TRIP, utc=True)
TRIP_EPOCHS = TRIP_UTC.as_unit("s").asi8


def compute_local_hours(study):
    features = Features(window_minutes=None, routine=True).extract(study, study.reports)
    return list((np.arctan2(features["time#sin1#routine"], features["time#cos1#routine"]) / np.pi * 12 % 24).round())


@pytest.mark.parametrize(
    ("columns", "config"),
    [
        ({"time": TRIP}, {}),
        ({"time": TRIP}, {"timezone": None}),
        ({"time": [text[:16] for text in TRIP], "tz": TRIP_TIMEZONES}, {"timezone_column": "tz"}),
        ({"time": TRIP_UTC, "tz": [text[16:] for text in TRIP]}, {"timezone_column": "tz"}),
        ({"time": TRIP_EPOCHS + TRIP_SECONDS, "tz": TRIP_SECONDS}, {"timezone_column": "tz", "local_times": True}),
    ],
)
def test_local_hours_and_days_follow_response_timezones(columns, config):
    rows = pd.DataFrame({"participant": "a", "stress": [1, 2, 3, 4], **columns})
    study = Study.from_frames(rows, **{"timezone": "Europe/Oslo"} | config)
    assert list(pd.to_datetime(study.reports["time"], unit="ms", utc=True)) == list(TRIP_UTC)
    assert compute_local_hours(study) == TRIP_HOURS
    assert list(configure("task=forecast").preprocessing.aggregate_responses(study)["a"].levels) == [1, 2, 3, 0, 4]


@pytest.mark.parametrize("server_timezone", ["UTC", "+01:00", "America/New_York"])
def test_server_offsets_do_not_change_local_hours(server_timezone):
    times = pd.date_range("2024-01-01 10:00", periods=20, freq="7D", tz="Europe/Oslo")
    rows = pd.DataFrame({"participant": "a", "time": times.tz_convert(server_timezone).astype(str), "stress": 1})
    assert set(compute_local_hours(Study.from_frames(rows, timezone="Europe/Oslo"))) == {10}


def test_later_travel_changes_no_earlier_feature():
    times = pd.date_range("2024-03-01 10:00", periods=60, freq="11h", tz="Europe/Oslo")
    room_rows = pd.DataFrame(
        {"participant": "a", "time": times - pd.Timedelta("5min"), "room": np.resize(list("xyz"), 60)}
    )

    def extract_features(later_timezone):
        time_texts = [*times[:40].astype(str), *times[40:].tz_convert(later_timezone).astype(str)]
        rows = pd.DataFrame({"participant": "a", "time": time_texts, "stress": 1})
        sensors = {"room": {"kind": "state", "table": room_rows, "column": "room"}}
        study = Study.from_frames(rows, timezone="Europe/Oslo", sensors=sensors)
        return Features(today="epochs", routine=True).extract(study, study.reports)

    without_travel, with_travel = extract_features("Europe/Oslo"), extract_features("Asia/Tokyo")
    pd.testing.assert_frame_equal(with_travel[:40], without_travel[:40])
    assert not with_travel[40:].equals(without_travel[40:])


def test_participant_and_source_timezones_override_study_timezone():
    rows = pd.DataFrame({"participant": ["a", "b"], "time": "2024-04-14 10:00", "stress": 1})
    local_rows = rows.assign(time="09:55", date="2024-04-14", v=[1, 2])
    utc_rows = rows.assign(time=["2024-04-14 07:55", "2024-04-14 00:55"], v=[3, 4])
    sensors = {
        "local": {"kind": "level", "table": local_rows, "columns": ["v"], "date": "date"},
        "utc": {"kind": "level", "table": utc_rows, "columns": ["v"], "timezone": "UTC"},
    }
    study = Study.from_frames(rows, timezone="Europe/Oslo", timezones={"b": "Asia/Tokyo"}, sensors=sensors)
    assert compute_local_hours(study) == [10, 10]
    actual = Features().extract(study, study.reports)
    assert actual[["local.v#value#now", "utc.v#value#now"]].to_numpy().tolist() == [[1, 3], [2, 4]]
    assert compute_local_hours(Study.from_frames(rows, timezone="Europe/Oslo", files_timezone="UTC")) == [12, 12]
    with pytest.raises(UserError, match="names 'B', who has no responses"):
        Study.from_frames(rows, timezone="Europe/Oslo", timezones={"B": "Asia/Tokyo"})


@pytest.mark.parametrize(("offset", "expected"), [("-07:00", "2024-03-20 19:00Z"), ("+09:00", "2024-03-20 11:00Z")])
def test_naive_sensor_time_during_travel_takes_later_timestamp(offset, expected):
    times = [*(f"2024-03-1{day}T10:00+01:00" for day in range(4)), f"2024-03-18T10:00{offset}"]
    table = pd.DataFrame({"participant": "a", "time": ["2024-03-11 12:00", "2024-03-20 12:00"], "v": 1})
    study = Study.from_frames(
        pd.DataFrame({"participant": "a", "time": times, "stress": 1}),
        timezone="Europe/Oslo",
        sensors={"x": {"table": table, "kind": "level", "columns": ["v"]}},
    )
    availability_times = pd.to_datetime(study.person("a").streams["x.v"].times, unit="ms", utc=True)
    assert list(availability_times) == [pd.Timestamp("2024-03-11 11:00Z"), pd.Timestamp(expected)]


def test_day_ends_at_assigns_night_responses_to_previous_day():
    times = ["2024-03-11 22:00", "2024-03-13 00:20", "2024-03-13 22:00", "2024-03-14 04:00"]
    rows = pd.DataFrame({"participant": "a", "time": times, "stress": [1, 5, 1, 2]})
    coffee = {"kind": "event", "table": rows.assign(time=["2024-03-11 09:00", *["2024-03-12 09:00"] * 3]).head(2)}
    study = Study.from_frames(rows, timezone="Europe/Oslo", day_ends_at="04:00", sensors={"coffee": coffee})
    assert list(configure("task=forecast").preprocessing.aggregate_responses(study)["a"].levels) == [1, 5, 1, 2]
    assert Features(today="whole").extract(study, study.reports)["coffee#count#today_06-24h"][1] == 1
    with pytest.raises(UserError, match="only dates"):
        Study.from_frames(rows.assign(time=[time[:10] for time in times]), day_ends_at="4")


@pytest.fixture
def numbered_responses():
    index = pd.MultiIndex.from_product([list("abcde"), range(1, 31), (1, 2, 10)], names=["participant", "d", "b"])
    latent_stress = pd.Series(np.random.default_rng(0).normal(size=len(index))).ewm(halflife=4).mean()
    return index.to_frame(index=False).assign(stress=(3 + 4 * latent_stress).clip(1, 5).round())


def test_day_and_beep_numbers_keep_order_without_time_features(numbered_responses, shared_cache):
    study = Study.from_frames(numbered_responses.sample(frac=1, random_state=0), columns={"day": "d", "beep": "b"})
    table = api.features("experiment=best", f"paths.cache={shared_cache}", study=study)
    assert list(table.index) == list(numbered_responses[["participant", "d", "b"]].itertuples(index=False, name=None))
    assert not [name for name in table if "time" in name or "hour" in name]
    assert list(table["answers#last"][1:90] + 3) == list(numbered_responses["stress"][:89])
    assert list(table["answers#beeps_since_last"][:4].fillna(0)) == [0, 1, 8, 0]
    forecast = evaluate("task=forecast", "model=persistence", "target=level", study=study).predictions
    daily_means = numbered_responses.groupby(["participant", "d"])["stress"].mean()
    expected = daily_means[list(zip(forecast["participant"], forecast["origin"] + forecast["horizon"], strict=True))]
    np.testing.assert_allclose(forecast["y_true"], expected)


@pytest.mark.parametrize("experiment", ["best", "best_forecast"])
def test_every_action_supports_day_and_beep_numbers(stresspipe, numbered_responses, experiment):
    numbered_responses.to_csv("d.csv", index=False)
    make_diary().to_csv("timed.csv", index=False)
    data_overrides = ("data=diary", "data.path=d.csv", "data.columns.day=d", "data.columns.beep=b")
    model_directory = stresspipe("action=fit", f"experiment={experiment}", *data_overrides).output_directory
    actual = stresspipe("action=predict", f"saved={model_directory}", *data_overrides).read_parquet()
    assert set(actual["day"]) == set(range(1, 31) if experiment == "best" else range(31, 38))
    assert "no timestamps" in stresspipe("action=inspect", f"experiment={experiment}", *data_overrides).out
    assert stresspipe("-m", f"experiment={experiment}", "seed=0,1", *data_overrides).table["paired_rows"][1] > 0
    stderr = stresspipe(
        "action=predict", f"saved={model_directory}", "data=diary", "data.path=timed.csv", fails=True
    ).err
    assert "data.columns.day" in stderr


def test_real_diaries_keep_row_count_and_mean_response(real_data):
    directories = sorted(path.parent for path in real_data.glob("diaries/*/study.yaml"))
    assert directories
    for directory in directories:
        study, rows = open_study("data=study", f"data.path={directory}"), pd.read_csv(directory / "reports.csv")
        assert len(study.reports) + study.dropped.total() == len(rows)
        assert study.scale.convert_to_units(study.reports["level"]).mean() == pytest.approx(
            rows["stress"].mean(), rel=0.01
        )
