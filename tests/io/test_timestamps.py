"""Time columns in any supported format parse to the original timestamps, and placeholders parse as missing."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study, UserError
from tests.io.helpers import draw_local_times, parse_response_times
from tests.support.study_files import list_responses, list_sensor_rows, open_diary, open_sensor, write_files

TIMEZONES = (
    "Europe/Oslo",
    "America/New_York",
    "Asia/Kolkata",
    "Australia/Adelaide",
    "Europe/London",
    "Pacific/Auckland",
)
DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%-m/%-d/%y", "%d-%m-%Y", "%d %b %Y"),
    *("%d-%b-%y", "%B %-d, %Y", "%a %b %d %Y", "%a, %d %b %Y", "%A, %B %d, %Y", "%a %d/%m/%Y"),
)
TIME_OF_DAY_FORMATS = (
    " %H:%M:%S",
    ", %H:%M:%S",
    " %-H:%M:%S.000",
    " %-I:%M:%S %p",
    " at %I:%M:%S\u202f%p",
    " %H.%M.%S",
)
DESIGNATOR_FORMATS = ("", "%z", " %z", " GMT%z", " GMT%z (%Z)", " UTC%z", " %z %Z", " %Z", " ZONE", "%z[ZONE]")
COMPLETE_FORMATS = (
    *("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%z", "%Y%m%d%H%M%S", "%Y%m%d_%H%M%S", "%Y-%m-%d %H_%M_%S", "%H:%M:%S %d %B %Y"),
    *("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Z %Y", "%a %b %e %H:%M:%S %Y", "%Y-%m-%dT%H:%M:%S,000%z"),
)
UTC_FORMATS = ("%Y%m%dT%H%M%SZ", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %H:%M:%S UTC", "%d/%m/%Y %H:%M:%Sz")


def list_time_formats():
    rng = np.random.default_rng(0)
    random_formats = [
        rng.choice(DATE_FORMATS) + rng.choice(TIME_OF_DAY_FORMATS) + rng.choice(DESIGNATOR_FORMATS) for _ in range(120)
    ]
    return [*random_formats, *COMPLETE_FORMATS, *UTC_FORMATS]


def test_timestamps_round_trip_in_every_format():
    for seed, time_format in enumerate(list_time_formats()):
        rng = np.random.default_rng(seed)
        timezone = str(rng.choice(TIMEZONES))
        expected = draw_local_times(rng).tz_localize(timezone)
        texts = (expected.tz_convert("UTC") if time_format in UTC_FORMATS else expected).strftime(
            time_format.replace("ZONE", timezone)
        )
        assert parse_response_times(texts, timezone) == list(expected), time_format


def test_written_timezone_overrides_study_timezone_or_raises():
    parsed_count = 0
    for seed, time_format in enumerate(
        candidate
        for candidate in list_time_formats()
        if any(directive in candidate for directive in ("%z", "%Z", "ZONE"))
    ):
        rng = np.random.default_rng(seed)
        written_timezone, study_timezone = map(str, rng.choice(TIMEZONES, 2, replace=False))
        expected = draw_local_times(rng).tz_localize(written_timezone)
        try:
            assert parse_response_times(
                expected.strftime(time_format.replace("ZONE", written_timezone)), study_timezone
            ) == list(expected), time_format
            parsed_count += 1
        except UserError:
            assert "%z" not in time_format and "ZONE" not in time_format, time_format
    assert parsed_count > 80


@pytest.mark.parametrize(
    "time_format",
    ["%Y/%m/%d %I:%M:%S %p %Z", "%d.%m.%Y %H:%M:%S%z", "%Y%m%d%H%M%S%z", "%a %b %d %H:%M:%S %z %Y", "%S %M %H %j %Y"],
)
def test_explicit_time_format_applies_timezone_once(time_format):
    expected = draw_local_times(np.random.default_rng(0)).tz_localize("America/New_York")
    assert parse_response_times(expected.strftime(time_format), "America/New_York", time_format=time_format) == list(
        expected
    )


def test_literal_z_in_time_format_means_utc():
    actual = parse_response_times(["2024-03-14T10:00:00Z"], "Europe/Oslo", time_format="%Y-%m-%dT%H:%M:%SZ")
    assert actual == [pd.Timestamp("2024-03-14 10:00Z")]


@pytest.mark.parametrize(
    "placeholder",
    [
        *(
            "0000-00-00 00:00:00",
            "0000-00-00",
            "00/00/0000 00:00",
            "0",
            "-99",
            "0001-01-01T00:00:00Z",
            "9999-12-31 23:59:59",
        ),
        *("1970-01-01 00:00:00", "1970-01-01T01:00:00+01:00", "1969-12-31 19:00:00", "1899-12-30", "00.01.1900 00:00"),
        *("12/30/1899 12:00:00 AM", "12/30/1899 12:00AM"),
        *("Expired", "[not completed]", "########", "<NA>", "777"),
    ],
)
@pytest.mark.parametrize("time_format", ["%Y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "epoch"])
def test_placeholder_is_parsed_as_missing_timestamp(tmp_path, placeholder, time_format):
    time = pd.Timestamp("2025-06-23 09:10", tz="Europe/Vienna")
    text = round(time.timestamp()) if time_format == "epoch" else time.strftime(time_format)
    content = f"participant,time,stress\nkim,{placeholder},\nkim,{text},4\nkim,{placeholder},\nkim,{placeholder},2\n"
    study = open_diary(tmp_path, content, unanswered=["777"])
    assert list_responses(study) == [("kim", "06-23 09:10", 4)]
    assert +study.dropped == {"unanswered prompts": 2, "responses without a time": 1}


def test_not_completed_placeholder_counts_as_unanswered_prompt():
    rows = pd.DataFrame({"participant": 1, "time": ["2024-03-14 10:00", "[not completed]"], "stress": [2, None]})
    assert Study.from_frames(rows, timezone="UTC").dropped["unanswered prompts"] == 1


def test_day_month_order_in_one_file_does_not_resolve_another(tmp_path):
    write_files(
        tmp_path, {"kim_a.csv": "time,v\n13/02/2025 10:01:07,1\n", "kim_b.csv": "time,v\n03/04/2025 10:01:09,2\n"}
    )
    with pytest.raises(UserError, match=r"kim_b\.csv.*ambiguous order of day, month and year"):
        list_sensor_rows(open_sensor(tmp_path, None, "kim_*.csv", columns=["v"]), "v")
    study = open_sensor(tmp_path, None, "kim_*.csv", columns=["v"], time_format="%d/%m/%Y %H:%M:%S")
    assert list_sensor_rows(study, "v") == [("02-13 10:01:07", 1), ("04-03 10:01:09", 2)]
