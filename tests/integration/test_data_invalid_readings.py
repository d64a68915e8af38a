"""From sensor tables to streams: dropouts and other invalid readings are not treated as measurements."""

import pandas as pd
import pytest

import stresspipe as api
from stresspipe import Study, UserError
from stresspipe.steps.features.extraction import Features
from tests.support.helpers import make_diary

RESPONSES = pd.DataFrame({"participant": ["ann"], "time": "2024-03-14 10:00", "stress": 2})


def build_streams(cells, **config):
    """Build the streams of a sensor `x` from `cells`, by column name. By default there is one row per minute."""
    table = pd.DataFrame(cells).assign(participant="ann")
    if "time" not in table:
        table["time"] = pd.date_range("2024-03-14 09:00", periods=len(table), freq="min")
    return Study.from_frames(RESPONSES, timezone="UTC", sensors={"x": {"table": table, **config}}).person("ann").streams


@pytest.mark.parametrize("config", [{"kind": "heart_rate"}, {"kind": "level", "statistics": "heartbeat"}])
def test_heart_rate_outside_physiological_range_is_dropped(config):
    assert list(build_streams({"v": [60, 0, 80, 255, -1]}, columns=["v"], **config)["x.v"].values) == [60, 80]


@pytest.mark.parametrize("kind", ["level", "event", "features"])
@pytest.mark.parametrize("config", [{"missing": [-9, 999, "off"]}, {"missing": ["OFF"], "valid": [0, 100]}])
def test_missing_codes_and_values_outside_valid_range_are_dropped(kind, config):
    streams = build_streams({"v": ["5", "-9.0", "999", "Off", "7"]}, kind=kind, columns=["v"], **config)
    assert list(streams["x.v"].values) == [5, 7]


def test_missing_code_is_not_a_category():
    streams = build_streams({"v": ["sit", "-99", "run"]}, kind="state", column="v", missing=[-99])
    assert streams["x"].categories == ("run", "sit")


@pytest.mark.parametrize("dropout", [[-1], [0], [0, 0]])
def test_counter_dropout_is_not_a_reset(dropout):
    assert build_streams({"v": [5000, *dropout, 5030]}, kind="counter", columns=["v"])["x.v"].values.sum() == 30


def test_interleaved_counters_raise_unless_filtered():
    table = {"v": [5000, 200, 5030, 230, 5060, 260], "source": ["phone", "watch"] * 3}
    with pytest.raises(UserError, match=r"interleaved.*`where`"):
        build_streams(table, kind="counter", columns=["v"])
    assert build_streams(table, kind="counter", columns=["v"], where={"source": "watch"})["x.v"].values.sum() == 60


def test_gps_fix_at_origin_or_out_of_range_is_dropped():
    fixes = {"latitude": [51.5, 0, 999, 51.5], "longitude": [-0.1, 0, 999, -0.1], "accuracy": [10, 0, 5, 10]}
    assert build_streams(fixes, kind="gps")["x.distance"].values.sum() == 0


def test_adjacent_sleep_stages_form_one_episode():
    edges = pd.Timestamp("2024-03-13 23:00") + pd.to_timedelta([0, 2, 3, 6, 8], "h")
    stages = pd.DataFrame({"participant": "ann", "time": edges[:-1], "end": edges[1:]})
    sensors = {"bed": {"table": stages, "kind": "interval", "end": "end"}}
    study = Study.from_frames(RESPONSES, timezone="UTC", sensors=sensors, sleep="bed")
    assert list(Features(sleep=True).extract(study, study.reports)["sleep#hours#last_night"]) == [8]


@pytest.mark.parametrize("category", ["GAME_PUZZLE", "Puzzle", "Video Players & Editors"])
def test_app_usage_accepts_numeric_events_and_store_categories(category):
    streams = build_streams({"packageName": "a", "type": [1, 7, 2], "category": category}, kind="apps")
    assert list(streams["x.entertainment_seconds"].values) == [120]


@pytest.mark.parametrize("config", [{"kind": "level", "columns": ["v"]}, {"kind": "state", "column": "v"}])
@pytest.mark.parametrize("gap_config", [{"max_gap_minutes": 120}, {"max_gap_hours": 2}])
def test_max_gap_accepts_minutes_or_hours(config, gap_config):
    assert [stream.max_gap for stream in build_streams({"v": [1]}, **config, **gap_config).values()] == [7_200_000]


@pytest.mark.parametrize(
    ("offset_days", "config", "message"),
    [(400, {}, "no rows near the prediction times"), (0, {"valid": [50, 60]}, "is usable")],
)
def test_evaluation_raises_if_sensor_has_no_usable_rows(offset_days, config, message):
    responses = make_diary()
    table = responses.assign(time=responses["time"] - pd.Timedelta(days=offset_days, minutes=1))
    study = Study.from_frames(
        responses, sensors={"x": {"table": table, "kind": "level", "columns": ["stress"], **config}}
    )
    with pytest.raises(UserError, match=message):
        api.run("paths.cache=null", "jobs=1", study=study)
