"""Timestamps that are split over a date column and a time-of-day column."""

import pytest

from stresspipe import UserError
from stresspipe.steps.features.extraction import Features
from tests.support.study_files import format_times, list_responses, list_sensor_rows, open_diary, open_sensor

DATE_AND_TIME_COLUMNS = {"date": "date", "time": "clock"}


def read_times_of_day(directory, times_of_day, **config):
    rows = "".join(f"kim,2025-03-30,{time_of_day},{index + 1}\n" for index, time_of_day in enumerate(times_of_day))
    study = open_diary(directory, "participant,date,clock,stress\n" + rows, columns=DATE_AND_TIME_COLUMNS, **config)
    return format_times(study.reports["time"])


@pytest.mark.parametrize(
    ("times_of_day", "config", "expected"),
    [
        (["8", "20"], {}, ["03-30 08:00", "03-30 20:00"]),
        (["8.0", "20.75"], {}, ["03-30 08:00", "03-30 20:45"]),
        (["0.375", "0.875"], {}, ["03-30 09:00", "03-30 21:00"]),
        (["930", "2015"], {}, ["03-30 09:30", "03-30 20:15"]),
        (["9.3", "20.15"], {"time_format": "%H.%M"}, ["03-30 09:30", "03-30 20:15"]),
        (["9.3", "20.15"], {"time_format": "%Y-%m-%d %H"}, ["03-30 09:18", "03-30 20:09"]),
        (["570", "1215"], {"time_format": "%M"}, ["03-30 09:30", "03-30 20:15"]),
        (["9h", "8 PM"], {}, ["03-30 09:00", "03-30 20:00"]),
        (["1899-12-30 09:30:00", "1899-12-30 20:15:00"], {}, ["03-30 09:30", "03-30 20:15"]),
        (["22", "24", "25"], {}, ["03-30 22:00", "03-31 00:00", "03-31 01:00"]),
        (["22:10", "24:00", "25:30"], {}, ["03-30 22:10", "03-31 00:00", "03-31 01:30"]),
        (["14:00", "22:10", "00:25"], {}, ["03-30 14:00", "03-30 22:10", "03-31 00:25"]),
        (["22:10", "14:00", "00:25"], {}, ["03-30 00:25", "03-30 14:00", "03-30 22:10"]),
    ],
    ids=str,
)
def test_date_and_time_of_day_are_joined_across_dst_start(tmp_path, times_of_day, config, expected):
    assert read_times_of_day(tmp_path, times_of_day, **config) == expected


@pytest.mark.parametrize("times_of_day", [["9.3", "20.15"], ["570", "1215"]])
def test_ambiguous_numeric_time_of_day_raises(tmp_path, times_of_day):
    with pytest.raises(UserError, match=r"ambiguous unit\. Set data\.time_format"):
        read_times_of_day(tmp_path, times_of_day)


@pytest.mark.parametrize("times_of_day", [["9", "21"], ["0.375", "0.875"], ["900", "2100"]], ids=str)
def test_unit_of_numeric_time_of_day_is_inferred_under_text_format(tmp_path, times_of_day):
    actual = read_times_of_day(tmp_path, times_of_day, time_format="%Y-%m-%d %H:%M")
    assert actual == ["03-30 09:00", "03-30 21:00"]


def test_ambiguous_numeric_time_of_day_raises_under_text_format(tmp_path):
    with pytest.raises(UserError, match=r"'9\.3' is a time of day in an ambiguous unit"):
        read_times_of_day(tmp_path, ["9.30", "20.15"], time_format="%Y-%m-%d %H:%M")


def test_prompt_before_midnight_keeps_its_response_delay(tmp_path):
    content = "participant,date,sent,clock,stress\nkim,2025-06-02,20:00,20:05,1\nkim,2025-06-02,23:50,00:10,2\n"
    study = open_diary(tmp_path, content, columns=DATE_AND_TIME_COLUMNS | {"prompt": "sent"})
    assert format_times(study.reports["time"]) == ["06-02 20:05", "06-03 00:10"]
    assert study.reports["delay"].tolist() == [5 * 60_000, 20 * 60_000]


def test_hourly_totals_by_date_and_hour_are_available_at_hour_end(tmp_path):
    content = "date,hour,v\n" + "".join(f"2025-06-03,{hour},{hour}\n" for hour in range(4))
    rows = list_sensor_rows(open_sensor(tmp_path, content, date="date", time="hour", columns=["v"]), "v")
    assert rows == [(f"06-03 0{hour + 1}:00", hour) for hour in range(4)]


def test_recording_under_its_start_date_rolls_over_each_midnight(tmp_path):
    times_of_day = ["23:41:03", "00:12:17", "13:00:41", "23:55:09", "01:07:23"]
    content = "date,time,v\n" + "".join(f"2025-06-01,{time_of_day},1\n" for time_of_day in times_of_day)
    rows = list_sensor_rows(open_sensor(tmp_path, content, date="date", columns=["v"]), "v")
    assert [time for time, _ in rows] == [
        f"06-0{day} {time_of_day}" for day, time_of_day in zip("12223", times_of_day, strict=True)
    ]


@pytest.mark.parametrize(
    ("date_marks", "days"), [(None, (29, 31)), ("start", (29, 31)), ("end", (30, 31)), ("evening", (29, 30))]
)
def test_sleep_log_times_of_day_follow_date_marks(tmp_path, date_marks, days):
    content = f"date,onset,wake\n2025-03-{days[0]},22:30,07:30\n2025-03-{days[1]},01:15,06:45\n"
    config = {"kind": "interval", "date": "date", "time": "onset", "end": "wake"}
    stream = open_sensor(tmp_path, content, **config, date_marks=date_marks).person("kim").streams["x"]
    assert format_times(stream.times) == ["03-30 07:30", "03-31 06:45"]
    # The first night is one hour shorter, because daylight saving time begins.
    assert (stream.values / 3600).tolist() == [8, 5.5]
    if date_marks in ("end", "evening"):
        with pytest.raises(UserError, match="date_marks"):
            open_sensor(tmp_path, content, **config).sensors["x"].read("kim")


@pytest.mark.parametrize("columns", [{"day": "date", "beep": "beep"}, {"date": "date", "beep": "beep"}])
@pytest.mark.parametrize(
    "dates", [("2025-02-28", "2025-03-02"), ("28.02.2025", "02.03.2025"), ("20250228", "20250302")]
)
def test_date_and_beep_number_order_the_responses(tmp_path, columns, dates):
    content = f"participant,date,beep,stress\nkim,{dates[1]},1,3\nkim,{dates[0]},10,5\nkim,{dates[0]},2,4\n"
    study = open_diary(tmp_path, content, columns=columns)
    row_keys = study.calendar.format_row_keys(study.reports)
    assert study.reports["level"].tolist() == [4, 5, 3]
    assert list(row_keys["day"].to_numpy().astype("datetime64[D]").astype(str)) == ["2025-02-28"] * 2 + ["2025-03-02"]


@pytest.mark.parametrize("date", ["2025-06-03", "2025-06-03 00:00:00", "2025-06-03T00:00:00Z", "3 Jun 2025"])
def test_date_only_response_uses_sensor_rows_before_completed_at(tmp_path, date):
    (tmp_path / "x.csv").write_text("participant,time,v\nkim,2025-06-03 20:51:07,6\nkim,2025-06-03 21:02:00,9\n")
    sensors = {"x": {"kind": "level", "files": "x.csv", "columns": ["v"]}}
    study = open_diary(tmp_path, f"participant,time,stress\nkim,{date},4\n", completed_at="21:00", sensors=sensors)
    assert list_responses(study) == [("kim", "06-03 21:00", 4)]
    assert Features().extract(study, study.reports)["x.v#value#now"].tolist() == [6]


def test_completed_at_after_midnight_applies_only_to_date_only_rows(tmp_path):
    content = "participant,date,time,stress\nkim,2025-06-02,,4\nkim,2025-06-03,22:15,1\n"
    study = open_diary(tmp_path, content, columns={"date": "date"}, completed_at="00:30", day_ends_at="04:00")
    assert format_times(study.reports["time"]) == ["06-03 00:30", "06-03 22:15"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"columns": {"day": "d", "time": "sent"}}, "data.columns.day replaces data.columns.time"),
        ({"columns": {"day": "d"}, "timezone_column": "zone"}, "data.timezone_column has no effect"),
        ({"columns": {"day": "d"}, "completed_at": "21:00"}, "data.completed_at has no effect"),
        ({"format": "mpath", "files_timezone": "UTC"}, "data.files_timezone says"),
        ({"completed_at": "21:00", "files_timezone": "UTC"}, "conflicts with data.files_timezone"),
        ({"completed_at": "evening"}, "data.completed_at is 'evening'"),
    ],
)
def test_conflicting_time_keys_raise(tmp_path, config, message):
    with pytest.raises(UserError, match=message):
        open_diary(tmp_path, "", **config)
