"""The AWARE preset gives the same streams for the tables of the Android and iOS clients."""

import shutil

import pandas as pd
import pytest

from stresspipe.data.sources import get_sensor_params
from tests.io.helpers import read_export_streams
from tests.support import synthetic_exports
from tests.support.helpers import ROOT, open_study
from tests.support.synthetic_exports import to_unix_ms

START = pd.Timestamp("2025-09-16 06:00:07Z").value // 10**6
IOS_ACTIVITY = "plugin_ios_activity_recognition"


def read_streams(directory, participant="d41", **tables):
    """Write each table, a header and rows, with timestamps 100 seconds apart. Return the streams of `participant`."""
    for name, (header, *rows) in tables.items():
        lines = [
            f"timestamp,device_id,{header}",
            *(f"{START + 100_000 * index},{row}" for index, row in enumerate(rows)),
        ]
        (directory / f"{name}.csv").write_text("\n".join(lines) + "\n")
    (directory / "diary.csv").write_text("participant,time,stress\nd41,2025-09-16 12:00,2\nd52,2025-09-16 12:00,4\n")
    (directory / "study.yaml").write_text("timezone: UTC\nfiles: diary.csv\nexports: {phone: {format: aware}}")
    return open_study("data=study", f"data.path={directory}").person(participant).streams


def list_states(stream):
    return [stream.categories[code] for code in stream.codes]


@pytest.mark.parametrize(
    ("quote", "separator"), [('\\"', ","), ('""', ","), ('""', ", "), ("'", ", "), ("", ","), ('\\"', " , ")]
)
def test_ios_activity_lists_map_to_android_categories(tmp_path, quote, separator):
    lists = [[], ["walking"], ["stationary", "automotive"], ["unknown"], ["cycling", "stationary"], ["stationary"]]
    cells = [separator.join(f"{quote}{name}{quote}" for name in names) for names in lists]
    tables = {
        IOS_ACTIVITY: ["activities,confidence", 'd41,"",0', *(f'd41,"[{cell}]",2' for cell in cells)],
        "plugin_google_activity_recognition": [
            "activity_name,activities",
            "d52,on_foot,",
            "d52,tilting,",
            "d52,still,",
        ],
    }
    states = read_streams(tmp_path, **tables)["phone.activity"]
    assert list_states(states) == ["walking", "in_vehicle", "on_bicycle", "still"]
    assert list((states.times - START) // 100_000) == [2, 3, 5, 6]
    assert list_states(read_streams(tmp_path, "d52")["phone.activity"]) == ["walking", "still"]


@pytest.mark.parametrize(("header", "cell"), [("", ""), (",trace", ",")], ids=["absent", "blank"])
def test_calls_are_parsed_without_trace_column(tmp_path, header, cell):
    android = ["d52,1,45", "d52,3,0", "d52,2,70"]
    ios = ["d41,1,0", "d41,2,100", "d41,4,100", "d41,1,0", "d41,4,100", "d41,3,0", "d41,2,100", "d41,4,99"]
    calls = [f"call_type,call_duration{header}", *(row + cell for row in android + ios)]
    for participant, seconds in (("d52", [45, 70]), ("d41", [100, 99])):
        streams = read_streams(tmp_path, participant, calls=calls)
        assert list(streams["phone.calls.duration"].values) == seconds
        assert list(streams["phone.calls.incoming"].values) == [1, 0]


def test_zero_coordinates_are_not_a_gps_fix(tmp_path):
    rows = ["d41,48.2,16.37,12", "d41,0.0,0.0,0.0", "d41,48.201,16.37,12"]
    streams = read_streams(tmp_path, locations=["double_latitude,double_longitude,accuracy", *rows])
    assert list(streams["phone.location.distance"].values) == pytest.approx([111.2], abs=0.1)


@pytest.mark.parametrize("codes", [(3, 2, 5), (4, 2, 5), (1, 2, 3)], ids=["android", "ios", "early_ios"])
def test_battery_status_codes_agree_across_clients(tmp_path, codes):
    rows = [f"d41,{code},{level}" for code, level in zip(codes, (-100, 64, 100), strict=True)]
    streams = read_streams(tmp_path, battery=["battery_status,battery_level", *rows])
    assert list_states(streams["phone.charger"]) == ["not_charging", "charging", "not_charging"]
    assert list(streams["phone.battery.percent"].values) == [64, 100]


def test_example_counts_zero_likert_rating_as_unanswered(tmp_path):
    directory = shutil.copytree(ROOT / "examples" / "aware", tmp_path / "study")
    rows = [
        f"{START + index * 10**7},d41,stress,{START + index * 10**7 + 9000},{stars}"
        for index, stars in enumerate((4.0, 0.0, 1.0))
    ]
    header = "timestamp,device_id,esm_trigger,double_esm_user_answer_timestamp,esm_user_answer"
    (directory / "esms.csv").write_text("\n".join([header, *rows, ""]))
    study = open_study("data=study", f"data.path={directory}")
    assert (list(study.reports["level"]), study.dropped["unanswered prompts"]) == ([4, 1], 1)


def test_activity_sensor_has_kind_that_saved_models_store(tmp_path):
    read_streams(tmp_path, **{IOS_ACTIVITY: ["activities", "d41,[walking]"]})
    source = open_study("data=study", f"data.path={tmp_path}").sensors["phone.activity"].source
    assert get_sensor_params(source)["kind"] == "state"


@pytest.mark.parametrize("platform", ["android", "ios"])
def test_android_and_ios_give_equal_screen_and_call_streams(platform, tmp_path):
    streams = read_export_streams(tmp_path, synthetic_exports.write_aware, platform=platform)
    assert set(streams["it.screen.on"].values) == {600}
    assert list(streams["it.calls.duration"].values) == [100] * 48
    assert streams["it.calls.duration"].times[0] == to_unix_ms([synthetic_exports.START])[0] + 55 * 60_000 + 109_000
    assert (streams["it.calls.incoming"].values.sum(), streams["it.calls.outgoing"].values.sum()) == (48, 0)
