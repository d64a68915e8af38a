"""Selection of the main sleep period, from sleep logs and from screen-off intervals."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study, UserError
from stresspipe.steps.features.extraction import Features
from tests.support.helpers import open_study

FIRST_MIDNIGHT = pd.Timestamp("2025-02-03")
SLEEP_FEATURES = Features(sensors=False, sleep=True)


def convert_to_timestamps(hours):
    """Convert hours since FIRST_MIDNIGHT to timestamps."""
    return FIRST_MIDNIGHT + pd.to_timedelta(list(hours), "h")


def extract_sleep(sensor, response_hours, stream="night"):
    """Return the hours asleep and the onset at each response."""
    responses = pd.DataFrame({"participant": "kim", "time": convert_to_timestamps(response_hours), "stress": 3})
    sensors = {"night": sensor | {"table": sensor["table"].assign(participant="kim")}}
    study = Study.from_frames(responses, timezone="Asia/Seoul", sensors=sensors, sleep=stream)
    return SLEEP_FEATURES.extract(study, study.reports).to_numpy().T


def describe_log(spans, totals=None, **keys):
    starts, ends = zip(*spans, strict=True)
    table = pd.DataFrame({"time": convert_to_timestamps(starts), "end": convert_to_timestamps(ends), "total": totals})
    return {"table": table, "kind": "interval", "end": "end", **keys}


def describe_screen(off_spans, **keys):
    table = pd.DataFrame({"time": convert_to_timestamps(np.ravel(off_spans)), "state": ["off", "on"] * len(off_spans)})
    return {"table": table, "kind": "screen", "column": "state", "period": "none", **keys}


@pytest.mark.parametrize(
    ("spans", "response_hour", "expected_hours", "expected_onset"),
    [
        pytest.param([(22, 23.5), (23.75, 27), (27.25, 30)], 34, 7.5, 1, id="short awakenings"),
        pytest.param([(22, 25), (27.5, 31)], 34, 6.5, 1, id="long awakening"),
        pytest.param([(19.5, 28)], 34, 8.5, -1.5, id="early onset"),
        pytest.param([(33, 39.5)], 44, 6.5, 12, id="day sleeper"),
        pytest.param([(33, 39.5)], 51, 6.5, 12, id="day sleeper after midnight"),
        pytest.param([(23, 30)], 49, 7, 2, id="response after the next midnight"),
        pytest.param([(23, 30), (37, 38)], 40, 7, 2, id="nap"),
        pytest.param([(23, 30), (37, 41)], 42, 7, 2, id="long nap"),
        pytest.param([(23, 30), (46.5, 47.5)], 48, 7, 2, id="late nap"),
        pytest.param([(15, 17), (23, 30)], 34, 7, 2, id="nap before the night"),
        pytest.param([(2, 12), (24, 29)], 30, 5, 3, id="short night within 24 hours of a long one"),
        pytest.param([(-1, 7), (27, 29)], 33, 2, 6, id="night as short as a nap"),
        pytest.param([(-1, 7), (22, 26), (27, 31)], 26.5, 4, 1, id="response during an awakening"),
        pytest.param([(23, 27), (28, 30), (22.5, 29)], 34, 7.5, 1.5, id="overlapping sources"),
        pytest.param([(-1, 7)], 34, np.nan, np.nan, id="unrecorded night"),
        pytest.param([(23, 31)], 30, np.nan, np.nan, id="unfinished night"),
    ],
)
def test_main_sleep_period_has_expected_duration_and_onset(spans, response_hour, expected_hours, expected_onset):
    actual = extract_sleep(describe_log(spans), [response_hour])
    np.testing.assert_array_equal(actual[:, 0], [expected_hours, expected_onset])


@pytest.mark.parametrize(("unit", "units_per_hour"), [("seconds", 3600), ("minutes", 60), ("hours", 1)])
def test_total_asleep_replaces_the_span_length(unit, units_per_hour):
    spans = [(23, 31), (23, 31), (47, 50), (51, 55), (71, 78), (95, 101)]
    totals = np.array([6.5, 6.5, 2.5, 3.75, np.nan, 7]) * units_per_hour
    hours, _ = extract_sleep(describe_log(spans, totals, asleep="total", asleep_unit=unit), [34, 58, 82, 106])
    assert list(hours) == [6.5, 6.25, 7, 6]


@pytest.mark.parametrize("total", [7, 25_200])
def test_total_asleep_in_wrong_unit_raises(total):
    with pytest.raises(UserError, match="asleep_unit=minutes, the column 'total'"):
        extract_sleep(describe_log([(23, 31)], [total], asleep="total"), [34])


def test_unless_excludes_awake_stage_rows():
    log = describe_log([(22, 23), (23, 26), (26, 26.5), (26.5, 30)], unless={"stage": ["awake"]})
    log["table"]["stage"] = ["Awake", "Light", "Awake", "Deep"]
    assert extract_sleep(log, [34]).tolist() == [[6.5], [2]]


def test_phone_use_ends_a_screen_off_period():
    off_spans = [(13, 14), (19.5, 26), (26.25, 30), (30.5, 31)]
    np.testing.assert_array_equal(
        extract_sleep(describe_screen(off_spans), [15, 34], "night.off"), [[np.nan, 6.5], [np.nan, -1.5]]
    )
    with_onset_hours = extract_sleep(describe_screen(off_spans, onset_hours=[21, 7]), [34], "night.off")
    assert with_onset_hours.tolist() == [[3.75], [5.25]]


def test_idle_phone_log_raises_unless_max_awakening_is_zero():
    daytime = [(hour, hour + 0.5) for hour in range(7, 23)]
    spans = [(start + 24 * day, end + 24 * day) for day in range(6) for start, end in [*daytime, (23, 30)]]
    with pytest.raises(UserError, match="`max_awakening_hours: 0`"):
        extract_sleep(describe_log(spans), [60])
    assert extract_sleep(describe_log(spans, max_awakening_hours=0), [60]).tolist() == [[7], [2]]


@pytest.mark.parametrize("keys", [{}, {"asleep": "total"}, {"onset_hours": [21, 7]}])
def test_sleep_does_not_depend_on_later_spans(keys):
    rng = np.random.default_rng(0)
    starts = np.round(rng.uniform(0, 240, 40), 2)
    ends = starts + np.round(rng.uniform(0.1, 5, 40), 2)
    spans, totals = np.column_stack([starts, ends]), (ends - starts) * rng.uniform(40, 60, 40)
    response_hours = np.arange(30, 240, 17) + 0.005
    complete = extract_sleep(describe_log(spans, totals, **keys), response_hours)
    assert np.isfinite(complete).mean() > 0.5
    for index, hour in enumerate(response_hours):
        truncated = extract_sleep(describe_log(spans[ends < hour], totals[ends < hour], **keys), [hour])
        np.testing.assert_array_equal(truncated[:, 0], complete[:, index])


def test_span_with_date_and_clock_times_crosses_midnight(tmp_path):
    (tmp_path / "diary.csv").write_text("participant,time,stress\nkim,2025-02-04 11:00,3\nkim,2025-02-05 11:00,3\n")
    (tmp_path / "log.csv").write_text(
        "participant,day,bed,up\nkim,2025-02-03,22:15,05:45\nkim,2025-02-05,01:00,06:15\n"
    )
    sensor = "{kind: interval, files: log.csv, date: day, time: bed, end: up}"
    (tmp_path / "study.yaml").write_text(
        f"timezone: Asia/Seoul\nfiles: diary.csv\nsensors: {{log: {sensor}}}\nsleep: log"
    )
    study = open_study("data=study", f"data.path={tmp_path}")
    assert list(SLEEP_FEATURES.extract(study, study.reports)["sleep#hours#last_night"]) == [7.5, 5.25]
