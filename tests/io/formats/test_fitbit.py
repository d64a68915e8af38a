"""Fitbit files of a Google Takeout, in the JSON layout, the CSV layout or both."""

import json

import pandas as pd
import pytest

from stresspipe import UserError
from stresspipe.serialization.migrations.compatibility import restore_format_3_sensors
from stresspipe.steps.features.extraction import Features
from tests.support.helpers import open_study

TIMEZONE = "Asia/Tokyo"
CSV_FILES = {
    "heart_rate_2025-09-02.csv": "timestamp,beats per minute,data source\n2025-09-02T01:10:04Z,66.0,Sense 2\n",
    "steps_2025-09-01.csv": "timestamp,steps,data source\n2025-09-02T01:10:00Z,37,Sense 2\n",
    "calories_2025-09-01.csv": "timestamp,calories,data source\n2025-09-02T01:10:00Z,2.5,Sense 2\n",
    "daily_resting_heart_rate.csv": "timestamp,beats per minute,data source\n2025-09-01T00:00:00Z,54.5,Fitbit App\n",
    "heart_rate_variability_2025-09-01.csv": (
        "timestamp,root mean square of successive differences milliseconds,standard deviation milliseconds,"
        "data source\n2025-09-01T18:00:00Z,33.0,48.0,Sense 2\n"
    ),
    "UserSleeps_2025-09-01.csv": (
        "sleep_id,minutes_asleep,start_utc_offset,sleep_start,end_utc_offset,sleep_end\n"
        "8,390,+09:00,2025-09-01 13:30:00+0000,+09:00,2025-09-01 21:00:00+0000\n"
    ),
}
SLEEP_LOG = {"logId": 8, "startTime": "2025-09-01T22:30:00.000", "endTime": "2025-09-02T06:00:00.000"}
JSON_RECORDS = {
    "heart_rate": [{"dateTime": "09/02/25 01:10:04", "value": {"bpm": 66, "confidence": 3}}],
    "steps": [{"dateTime": "09/02/25 01:10:00", "value": "37"}],
    "calories": [{"dateTime": "09/02/25 10:10:00", "value": "2.5"}],
    "resting_heart_rate": [
        {"dateTime": "09/01/25 00:00:00", "value": {"date": "09/01/25", "value": 54.5}},
        {"dateTime": "09/02/25 00:00:00", "value": {"date": None, "value": 0.0}},
    ],
    "sleep": [SLEEP_LOG | {"minutesAsleep": 390}],
}
HRV_DETAILS = {"Heart Rate Variability Details - 2025-09-02.csv": "timestamp,rmssd\n2025-09-02T03:00:00,33.0\n"}
DATED_JSON_FILES = {f"{name}-2025-09-01.json": json.dumps(rows) for name, rows in JSON_RECORDS.items()} | HRV_DETAILS
UNDATED_JSON_FILES = {f"{name}.json": json.dumps(rows) for name, rows in JSON_RECORDS.items()} | HRV_DETAILS
UNREAD_FILES = dict.fromkeys(
    (
        *("calories_in_heart_rate_zone_2025-09-01.csv", "time_in_heart_rate_zone_2025-09-01.csv"),
        *("daily_heart_rate_variability.csv", "UserSleepStages_2025-09-01.csv", "heart_rate_readme.txt"),
    ),
    "timestamp,other\n2025-09-02T01:10:00Z,1\n",
)


def open_takeout(directory, files):
    (takeout := directory / "kim" / "Takeout").mkdir(parents=True)
    for name, text in files.items():
        (takeout / name).write_text(text)
    (directory / "diary.csv").write_text("participant,time,stress\nkim,2025-09-02 12:00,3\n")
    export = "{watch: {format: fitbit, files: '{participant}'}}"
    (directory / "study.yaml").write_text(
        f"timezone: {TIMEZONE}\nfiles: diary.csv\nexports: {export}\nsleep: watch.sleep"
    )
    return open_study("data=study", f"data.path={directory}")


def list_records(study):
    """Return each stream's values with their local availability times, rounded up to the second."""
    return {
        name: [
            (pd.Timestamp(time, unit="ms", tz="UTC").ceil("s").tz_convert(TIMEZONE).strftime("%d %H:%M:%S"), value)
            for time, value in zip(stream.times, stream.values, strict=True)
        ]
        for name, stream in study.person("kim").streams.items()
    }


def extract_sleep(study):
    return Features(sensors=False, sleep=True).extract(study, study.reports).to_numpy()[0].tolist()


def make_sleep_stages(*stages):
    """Build stage records from (start time on 2 September, level, minutes) tuples."""
    return [
        {"dateTime": f"2025-09-02T{start}:00.000", "level": level, "seconds": minutes * 60}
        for start, level, minutes in stages
    ]


@pytest.mark.parametrize(
    "files",
    [CSV_FILES, DATED_JSON_FILES, UNDATED_JSON_FILES, CSV_FILES | DATED_JSON_FILES],
    ids=["csv", "json", "undated json", "both"],
)
def test_every_layout_gives_each_record_once(files, tmp_path):
    assert list_records(open_takeout(tmp_path, files | UNREAD_FILES)) == {
        "watch.heart_rate.bpm": [("02 10:10:04", 66)],
        "watch.steps.count": [("02 10:11:00", 37)],
        "watch.energy.kcal": [("02 10:11:00", 2.5)],
        "watch.sleep": [("02 06:00:00", 390 * 60)],
        "watch.resting_heart_rate.bpm": [("02 00:00:00", 54.5)],
        "watch.rmssd.ms": [("02 03:05:00", 33)],
    }


@pytest.mark.parametrize(("column", "stream"), [("steps", "watch.steps.count"), ("calories", "watch.energy.kcal")])
def test_overlapping_devices_count_once(column, stream, tmp_path):
    rows = [f"2025-09-02T01:0{minute}:00Z,20,Sense 2" for minute in range(6)]
    rows += [f"2025-09-02T01:0{minute}:21.500Z,17,MobileTrack" for minute in range(6)]
    rows += [f"2025-09-02T01:0{minute}:00Z,20,Fit Health Connect" for minute in range(3)]
    rows += ["2025-09-02T02:30:10Z,9,MobileTrack"]
    text = "\n".join([f"timestamp,{column},data source", *rows, ""])
    study = open_takeout(tmp_path, {f"{column}_2025-09-01.csv": text})
    assert study.person("kim").streams[stream].values.sum() == 129


STAGES = {
    "data": make_sleep_stages(
        ("00:00", "wake", 30), ("00:30", "light", 180), ("03:30", "wake", 24), ("03:54", "rem", 126)
    ),
    "shortData": make_sleep_stages(("01:00", "wake", 3), ("03:29", "wake", 2), ("05:00", "wake", 2)),
}
CLASSIC = {
    "data": make_sleep_stages(
        ("00:00", "awake", 30), ("00:30", "asleep", 120), ("02:30", "restless", 30), ("03:00", "asleep", 180)
    )
}


@pytest.mark.parametrize("total", [{}, {"minutesAsleep": 300}], ids=["without total", "with total"])
@pytest.mark.parametrize("levels", [STAGES, CLASSIC], ids=["stages", "classic"])
def test_sleep_excludes_time_awake(levels, total, tmp_path):
    log = SLEEP_LOG | {"startTime": "2025-09-02T00:00:00.000", "levels": levels} | total
    study = open_takeout(tmp_path, {"sleep-2025-09-01.json": json.dumps([log])})
    assert extract_sleep(study) == [5, 3.5]
    assert list_records(study) == {"watch.sleep": [("02 06:00:00", 5 * 3600)]}


def test_log_in_two_monthly_files_counts_once(tmp_path):
    nap = {"startTime": "2025-09-02T10:30:00.000", "endTime": "2025-09-02T11:45:00.000", "minutesAsleep": 70}
    night = JSON_RECORDS["sleep"]
    files = {"sleep-2025-08-03.json": json.dumps(night), "sleep-2025-09-02.json": json.dumps([nap, *night])}
    assert extract_sleep(open_takeout(tmp_path, files)) == [6.5, 1.5]


@pytest.mark.parametrize("content", [{"logs": 1}, [1], [{"startTime": "x"}], [SLEEP_LOG | {"levels": {"data": [{}]}}]])
def test_malformed_sleep_file_raises_with_its_name(content, tmp_path):
    with pytest.raises(UserError, match=r"sleep-2025-09-01\.json cannot be read: .*sleep log"):
        list_records(open_takeout(tmp_path, {"sleep-2025-09-01.json": json.dumps(content)}))


def test_format_3_sensors_keep_their_files_and_sleep_duration(tmp_path):
    steps = CSV_FILES["steps_2025-09-01.csv"] + "2025-09-02T01:10:30Z,30,MobileTrack\n"
    sleep = json.dumps(JSON_RECORDS["sleep"])
    files = CSV_FILES | {"steps_2025-09-01.csv": steps, "sleep-2025-09-01.json": sleep, "calories.json": "[]"}
    study = restore_format_3_sensors(open_takeout(tmp_path, files))
    assert list_records(study) == {
        "watch.heart_rate.bpm": [("02 10:10:04", 66)],
        "watch.steps.count": [("02 10:11:00", 37), ("02 10:11:30", 30)],
        "watch.sleep": [("02 06:00:00", 7.5 * 3600)],
    }
    assert extract_sleep(study) == [7.5, 1.5]
