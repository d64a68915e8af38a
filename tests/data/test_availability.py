"""A sensor row that aggregates a period is available only at the period's end."""

import numpy as np
import pandas as pd
import pytest

from stresspipe.errors import UserError
from stresspipe.steps.features.extraction import Features
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import evaluate, open_study

RESPONSE_TIMES = ["2024-03-14 10:00", "2024-03-14 23:59"]


def open_step_study(
    directory,
    rows,
    sensor_config="kind: event",
    response_times=RESPONSE_TIMES,
    timezone="Europe/Oslo",
    file_name="steps.csv",
):
    """Write and open a study of one participant, whose sensor `walk` has `rows`: step counts by timestamp."""
    pd.DataFrame({"participant": "ann", "time": response_times, "stress": 2}).to_csv(
        directory / "diary.csv", index=False
    )
    steps = pd.DataFrame({"participant": "ann", "time": list(rows), "steps": list(rows.values())})
    if file_name.endswith("csv"):
        steps.to_csv(directory / file_name, index=False)
    else:
        steps.to_parquet(directory / file_name)
    (directory / "study.yaml").write_text(
        f"timezone: {timezone}\nfiles: diary.csv\nrepeats_within_seconds: 0\n"
        f"sensors:\n  walk: {{files: {file_name}, columns: [steps], {sensor_config}}}\n"
    )
    return open_study("data=study", f"data.path={directory}")


def list_current_values(study):
    return list(Features().extract(study, study.reports, ExecutionContext(jobs=1))["walk.steps#value#now"])


DATE_FORMATTERS = {
    "date": lambda day: f"{day:%Y-%m-%d}",
    "day first": lambda day: f"{day:%d.%m.%Y}",
    "month name": lambda day: f"{day:%d %B %Y}",
    "midnight": lambda day: f"{day:%Y-%m-%d} 00:00:00",
    "12 AM": lambda day: f"{day:%m/%d/%Y} 12:00:00 AM",
    "local offset": lambda day: day.isoformat(),
    "offset of another time zone": lambda day: f"{day:%Y-%m-%d}T00:00:00-07:00",
    "UTC": lambda day: f"{day:%Y-%m-%d}T00:00:00Z",
    "local epoch": lambda day: int(day.timestamp()),
    "UTC epoch": lambda day: int(day.tz_localize(None).timestamp() * 1000),
}


@pytest.mark.parametrize("timezone", ["Europe/Oslo", "America/New_York"])
@pytest.mark.parametrize("date_format", DATE_FORMATTERS)
def test_daily_total_is_available_at_day_end(tmp_path, date_format, timezone):
    days = pd.date_range("2024-03-13", periods=2, tz=timezone)
    rows = dict(zip(map(DATE_FORMATTERS[date_format], days), [4000, 12000], strict=True))
    assert list_current_values(open_step_study(tmp_path, rows, timezone=timezone)) == [4000, 4000]


@pytest.mark.parametrize(
    "convert_date", [pd.Timestamp.date, pd.Timestamp, lambda day: day.tz_localize("Europe/London")]
)
def test_daily_total_with_parquet_date_is_available_at_day_end(tmp_path, convert_date):
    rows = {convert_date(pd.Timestamp("2024-03-13")): 4000, convert_date(pd.Timestamp("2024-03-14")): 12000}
    assert list_current_values(open_step_study(tmp_path, rows, file_name="steps.parquet")) == [4000, 4000]


@pytest.mark.parametrize(
    "sensor_config", ["kind: level", "kind: event, clock_offset_hours: 24", "kind: event, clock_offset_hours: -4"]
)
def test_daily_aggregate_is_valid_throughout_next_day(tmp_path, sensor_config):
    assert list_current_values(open_step_study(tmp_path, {"2024-03-13": 4000, "2024-03-14": 12000}, sensor_config)) == [
        4000,
        4000,
    ]


def test_daily_counter_yields_previous_day_increase(tmp_path):
    rows = {"2024-03-12": 100, "2024-03-13": 4100, "2024-03-14": 16100}
    assert list_current_values(open_step_study(tmp_path, rows, "kind: counter")) == [4000, 4000]


def test_date_only_response_uses_previous_day_total(tmp_path):
    assert list_current_values(
        open_step_study(tmp_path, {"2024-03-13": 4000, "2024-03-14": 12000}, response_times=["2024-03-14"])
    ) == [4000]


def test_day_of_25_hours_ends_at_local_midnight(tmp_path):
    rows, response_times = {"2024-10-26": 1, "2024-10-27": 2}, ["2024-10-27 23:30", "2024-10-28 00:00"]
    assert list_current_values(open_step_study(tmp_path, rows, response_times=response_times)) == [1, 2]


@pytest.mark.parametrize("midnight", ["2024-03-14 00:00:00", "2024-03-14"])
def test_midnight_within_time_series_is_not_daily_aggregate(tmp_path, midnight):
    rows = {"2024-03-13 23:50:00": 1, midnight: 2, "2024-03-14 00:10:00": 3}
    assert list_current_values(
        open_step_study(tmp_path, rows, response_times=["2024-03-14 00:05", "2024-03-14 00:15"])
    ) == [1, 2]


def test_bare_date_among_timestamps_is_daily_aggregate(tmp_path):
    rows = {"2024-03-12 21:00": 1, "2024-03-13 21:00": 2, "2024-03-14": 3}
    assert list_current_values(open_step_study(tmp_path, rows)) == [2, 2]


@pytest.mark.parametrize(
    ("period", "start", "before_end", "end"),
    [
        ("30s", "2024-03-14 10:00:00", "2024-03-14 10:00:29", "2024-03-14 10:00:30"),
        ("15 minutes", "2024-03-14 10:00", "2024-03-14 10:14", "2024-03-14 10:15"),
        ("1.5h", "2024-03-14 10:00", "2024-03-14 11:29", "2024-03-14 11:30"),
        ("day", "2024-03-30 04:00", "2024-03-31 03:59", "2024-03-31 04:00"),
        ("Week", "2024-03-25", "2024-03-31 23:59", "2024-04-01 00:00"),
        ("month", "2024-02-01", "2024-02-29 23:59", "2024-03-01 00:00"),
        ("none", "2024-03-14", "2024-03-14 00:00", "2024-03-14 00:01"),
    ],
)
def test_declared_period_delays_row_to_its_end(tmp_path, period, start, before_end, end):
    study = open_step_study(tmp_path, {start: 7}, f"kind: event, period: {period}", [before_end, end])
    np.testing.assert_array_equal(list_current_values(study), [np.nan, 7])


@pytest.mark.parametrize("period", ["15", "5m", "5ms", "-1h", "1.5 months", "99 months", "often"])
def test_invalid_period_raises(tmp_path, period):
    with pytest.raises(UserError, match=r"data\.sensors\.walk\.period is"):
        open_step_study(tmp_path, {"2024-03-14": 7}, f"kind: event, period: {period}")


def test_inspect_reports_only_inferred_period(stresspipe, tmp_path):
    hourly = dict.fromkeys(pd.date_range("2024-03-14 01:00", periods=20, freq="h"), 7)
    for sensor_config, is_reported in (("kind: event", True), ("kind: event, period: 1h", False)):
        open_step_study(tmp_path, hourly, sensor_config)
        assert (
            "a row every 60 minutes" in stresspipe("action=inspect", "data=study", "data.path=.").out
        ) == is_reported


def test_same_day_total_does_not_leak_response(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2024-03-01", periods=60)
    table = pd.DataFrame({"participant": np.repeat(list("abcdef"), 60), "time": np.tile(days, 6)})
    stress = rng.integers(1, 6, len(table))
    open_step_study(tmp_path, {})
    table.assign(steps=1000 * stress).to_csv(tmp_path / "steps.csv", index=False)
    table.assign(time=table["time"] + pd.Timedelta(hours=9), stress=stress).to_csv(tmp_path / "diary.csv", index=False)
    metrics = evaluate("data=study", f"data.path={tmp_path}", "model=logistic").metrics
    assert metrics["auc"] == pytest.approx(0.5, abs=0.1)
