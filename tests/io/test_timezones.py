"""Time zones that come from a column, a header, an abbreviation or the participant's config."""

import pytest

from stresspipe import UserError
from tests.support.study_files import format_times, list_responses, list_sensor_rows, open_diary, open_sensor


def test_utc_sensor_times_are_not_shifted_by_offset_column(tmp_path):
    content = "time,offset,v\n2025-06-03 09:55:00,UTC+0200,61\n2025-06-03 11:55:00,UTC+0200,130\n"
    study = open_sensor(tmp_path, content, columns=["v"], timezone="UTC", timezone_column="offset")
    assert list_sensor_rows(study, "v") == [("06-03 11:55", 61), ("06-03 13:55", 130)]


@pytest.mark.parametrize(
    ("header", "config"), [("sent", {"files_timezone": "UTC"}), ("sent_utc", {}), ("sentGMT", {}), ("UTC time", {})]
)
def test_utc_responses_take_local_time_from_timezone_column(tmp_path, header, config):
    content = f"participant,{header},zone,stress\nkim,2025-06-03 01:00,Asia/Tokyo,4\n"
    study = open_diary(tmp_path, content, columns={"time": header}, timezone_column="zone", **config)
    assert list_responses(study, "UTC") == [("kim", "06-03 01:00", 4)]
    assert study.calendar.to_local_times(study.reports) % 86_400_000 == 10 * 3_600_000


@pytest.mark.parametrize("header", ["time (UTC+2)", "outcome_time"])
def test_header_that_only_contains_utc_keeps_study_timezone(tmp_path, header):
    study = open_diary(tmp_path, f"participant,{header},stress\nkim,2025-06-03 10:00,4\n", columns={"time": header})
    assert list_responses(study) == [("kim", "06-03 10:00", 4)]


def test_offset_without_colon_requires_its_sign(tmp_path):
    content = "participant,time,zone,stress\nkim,2025-06-03 10:00,{},4\n"
    study = open_diary(tmp_path, content.format("-1000"), timezone_column="zone")
    assert list_responses(study, "UTC") == [("kim", "06-03 20:00", 4)]
    with pytest.raises(UserError, match="'900' is not a time zone"):
        open_diary(tmp_path, content.format("900"), timezone_column="zone")


def test_abbreviation_resolves_by_participant_timezone_or_unique_offset(tmp_path):
    rows = [("kim", "IST"), ("lou", "IST"), ("max", "CEST"), ("ned", "JST")]
    content = "participant,time,stress\n" + "".join(
        f"{name},2025-07-01 12:00:00 {timezone},1\n" for name, timezone in rows
    )
    study = open_diary(tmp_path, content, timezones={"kim": "Asia/Kolkata", "lou": "Europe/Dublin"})
    assert format_times(study.reports["time"], "UTC") == ["07-01 06:30", "07-01 11:00", "07-01 10:00", "07-01 03:00"]
    with pytest.raises(UserError, match=r"row 3.*has the time zone IST.*data\.timezones"):
        open_diary(tmp_path, content, timezones={"kim": "Asia/Kolkata"})
