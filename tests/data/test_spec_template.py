"""The study.yaml that action=inspect drafts for a directory that has none."""

import json

import pandas as pd
import pytest
import yaml

from stresspipe.data.spec_template import _NO_RESPONSES_NOTE, draft_description
from tests.io.helpers import open_written_export
from tests.support import synthetic_exports
from tests.support.helpers import make_diary, open_study
from tests.support.study_files import write_files

DAYS = [f"2025-06-{day:02d}" for day in range(2, 14)]


def make_table(header, template, values=(1, 2, 4, 5)):
    """Make a CSV with one row per day. `template` may use {day} and {value}."""
    rows = [template.format(day=day, value=values[index % len(values)]) for index, day in enumerate(DAYS)]
    return "\n".join([header, *rows, ""])


def write_and_draft(directory, files):
    write_files(directory, files)
    return draft_description(directory)


def open_draft(directory, files):
    """Save the unedited draft as study.yaml. Return its parsed config and the study that it describes."""
    text = write_and_draft(directory, files)
    (directory / "study.yaml").write_text(text, encoding="utf-8")
    return yaml.safe_load(text), open_study("data=study", f"data.path={directory}")


DIARY = make_table("participant,time,stress", "kim,{day} 12:00,{value}")


@pytest.mark.parametrize("write", synthetic_exports.WRITERS)
def test_each_export_format_is_detected(write, tmp_path):
    expected = [name.removeprefix("it.") for name in open_written_export(tmp_path, write).sensors]
    (tmp_path / "study.yaml").unlink()
    _, study = open_draft(tmp_path, {})
    assert [name.partition(".")[2] for name in study.sensors] == expected
    assert any(len(stream.times) for stream in study.person("ann").streams.values())


def test_printed_draft_runs_and_marks_inferred_values(stresspipe, tmp_path):
    responses = make_diary().rename(columns={"participant": "Subject ID", "time": "filledIn", "stress": "Stressed?"})
    responses["filledIn"] = responses["filledIn"].dt.tz_convert("America/New_York")
    write_files(tmp_path / "s", {"export.csv": responses.to_csv(), "old/export.zip": "corrupt"})
    text = stresspipe("action=inspect", "data=study", "data.path=s", "data.ignore=[old]").out
    columns = {"participant": "Subject ID", "time": "filledIn", "stress": "Stressed?"}
    guesses = {"timezone": "America/New_York", "files": "export.csv", "scale": "1..5"}
    assert yaml.safe_load(text) == guesses | {"ignore": ["old"], "columns": columns}
    marked_keys = {line.split(":")[0].strip() for line in text.splitlines() if "  # GUESS: " in line}
    assert marked_keys == {*guesses, *columns}
    (tmp_path / "s" / "study.yaml").write_text(text)
    assert len(stresspipe("action=inspect", "data=study", "data.path=s").read_parquet("features")) == 120


@pytest.mark.parametrize(
    ("header", "template", "expected"),
    [
        ("id,when,rating", "kim,{day} 09:30,{value}", {"participant": "id", "time": "when", "stress": "rating"}),
        ("pid,Date,Clock,Tense", "7,{day},09:30,{value}", {"date": "Date", "time": "Clock", "stress": "Tense"}),
        ("who,sent,done,worry", "kim,{day} 09:00,{day} 09:04,{value}", {"participant": "who", "prompt": "sent"}),
        ("user,date,avg_stress,stress", "kim,{day},4{value},{value}", {"time": "date", "stress": "stress"}),
        ("user,date,STRESS_SCORE,mood", "kim,{day},7{value},{value}", {"stress": "mood"}),
        ("user,date,Stress this day", "kim,{day},{value}", {"stress": "Stress this day"}),
    ],
)
def test_columns_are_inferred_from_names_and_values(tmp_path, header, template, expected):
    config, study = open_draft(tmp_path, {"table.csv": make_table(header, template)})
    assert expected.items() <= config["columns"].items()
    assert list(study.reports["level"]) == [1, 2, 4, 5] * 3


@pytest.mark.parametrize(
    ("values", "scale", "response_count"),
    [
        ((2, 3), "1..5", 12),
        ((0, 9, -99), "0..10", 8),
        ((3, 88.5, 40), "0..100", 12),
        ((1, 7, 99, "skipped"), "1..7", 6),
        (("Very much", "Not at all", "Slightly"), ["Not at all", "Slightly", "Very much"], 12),
        (("2 - some", "10 - most", "1 - none"), ["1 - none", "2 - some", "10 - most"], 12),
    ],
)
def test_scale_is_inferred_from_values(tmp_path, values, scale, response_count):
    config, study = open_draft(tmp_path, {"d.csv": make_table("id,time,stress", "kim,{day} 12:00,{value}", values)})
    assert (config["scale"], len(study.reports)) == (scale, response_count)


@pytest.mark.parametrize(
    ("suffix", "timezone"), [("+05:30", "Asia/Kolkata"), (" PDT", "America/Los_Angeles"), ("Z", "UTC")]
)
def test_timezone_is_inferred_from_timestamps(tmp_path, suffix, timezone):
    table = make_table("id,time,stress", "kim,{day} 12:00:00" + suffix + ",{value}")
    assert open_draft(tmp_path, {"d.csv": table})[1].calendar.timezone == timezone


@pytest.mark.parametrize("path", ["{}/ema.csv", "ema/{}_ema.csv", "{0}/ema_{0}.csv"])
def test_participant_ids_are_inferred_from_paths(tmp_path, path):
    table = make_table("time,stress", "{day} 12:00,{value}")
    config, study = open_draft(tmp_path, {path.format(name): table for name in ("kim", "lee")})
    assert (config["files"], study.people) == (path.format("{participant}"), ["kim", "lee"])


def test_stress_item_is_selected_in_long_table(tmp_path):
    rows = make_table("id,time,question,answer", "kim,{day} 12:00,happy,3\nkim,{day} 12:00,nervous,{value}")
    assert list(open_draft(tmp_path, {"d.csv": rows})[1].reports["level"]) == [1, 2, 4, 5] * 3


def test_generic_tables_are_proposed_as_sensors(tmp_path):
    def make_minute_table(header, template):
        return make_table(header, "\n".join(template.replace("MM", f"{minute}") for minute in range(40, 45)))

    files = {
        "diary.csv": DIARY,
        "watch/kim_pulse_2025-06.csv": make_minute_table("stamp,bpm", "{day} 11:MM,7{value}"),
        "watch/nobody_pulse_2025-06.csv": make_minute_table("stamp,bpm", "{day} 11:MM,7{value}"),
        "kim/steps_2025.csv": make_minute_table("ts,steps", "{day} 11:MM,{value}"),
        "kim/track.csv": make_minute_table("ts,lat,lng", "{day} 11:MM,59.{value},10.7"),
        "rooms.csv": make_table("who,at,room", "kim,{day} 10:00,r{value}"),
        "nights.csv": make_table("id,start,end", "kim,{day} 00:30,{day} 07:00"),
        "kim/invalid.csv": make_table("time,lux", "{day} 10:00,{value}") + "2025-13-45 10:00,3\n",
        "intake.csv": "id,age\nkim,30\n",
    }
    config, study = open_draft(tmp_path, files)
    assert {sensor["files"]: sensor["kind"] for sensor in config["sensors"].values()} == {
        "watch/{participant}_pulse_2025-06.csv": "heart_rate",
        "{participant}/steps_2025.csv": "event",
        "{participant}/track.csv": "gps",
        "rooms.csv": "state",
        "nights.csv": "interval",
    }
    assert {name.partition(".")[0] for name in study.person("kim").streams} == config["sensors"].keys()
    text = (tmp_path / "study.yaml").read_text()
    assert "# Disabled: " in text and "# invalid: {kind: " in text and "does not use (1): intake.csv" in text


MINUTES = pd.date_range("2025-06-02 08:00", periods=40, freq="3min")
DEVICE_SCORES = {
    "kim/Stress Score.csv": make_table("DATE,UPDATED_AT,STRESS_SCORE", "{day},{day}T09:00:00,7{value}"),
    "kim/stress.csv": make_table("DATE,STRESS,CALCULATION_FAILED", "{day},7{value},false"),
    "kim/daily.csv": make_table("date,averageStressLevel,maxStressLevel", "{day},3{value},9{value}"),
    "kim/oura/days.csv": make_table("date,stress", "{day},6{value}"),
    "kim/samples.csv": pd.DataFrame({"time": MINUTES, "stress": [1, 2, 3, 2] * 10}).to_csv(index=False),
    "kim.json": json.dumps([{"time": f"{day} 10:00", "stressLevel": 40 + index} for index, day in enumerate(DAYS)]),
}


@pytest.mark.parametrize("path", DEVICE_SCORES)
def test_device_stress_score_is_never_the_response(tmp_path, path):
    text = write_and_draft(tmp_path, {path: DEVICE_SCORES[path]})
    assert _NO_RESPONSES_NOTE in text
    assert "columns" not in yaml.safe_load(text)
    config, study = open_draft(tmp_path, {"z.csv": DIARY.replace("stress", "mood")})
    assert (config["files"], config["columns"]["stress"], len(study.sensors)) == ("z.csv", "mood", 1)


def test_invalid_draft_includes_its_error(tmp_path):
    text = write_and_draft(tmp_path, {"d.csv": "id,time,stress\nkim,01/02/2025 10:00,2\nkim,02/03/2025 10:00,4\n"})
    assert "needs an edit before it runs" in text
    assert "time_format" in text


def test_line_separator_in_column_name_adds_no_key(tmp_path):
    name = "stress\u2028name: x #"
    config, _ = open_draft(tmp_path, {"d.csv": make_table(f"id,time,{name}", "kim,{day} 12:00,{value}")})
    assert config["columns"]["stress"] == name
    assert "name" not in config


def test_workbook_is_detected_as_response_table(tmp_path):
    pd.DataFrame({"id": "kim", "date": DAYS, "tension": [1, 2, 4, 5] * 3}).to_excel(tmp_path / "d.xlsx", index=False)
    assert list(open_draft(tmp_path, {})[1].reports["level"]) == [1, 2, 4, 5] * 3
