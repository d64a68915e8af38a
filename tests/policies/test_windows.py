"""The hours of day with evidence."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.policies.windows import (
    compute_evidence_mask,
    count_rows_by_hour,
    find_evidence_hours,
    format_hour_ranges,
)
from stresspipe.sensors.streams import HOUR


def find_hours(times):
    table = pd.DataFrame({"participant": [f"p{index}" for index in range(len(times))], "time": times, "stress": 1})
    study = Study.from_frames(table, timezone="Asia/Tokyo")
    return find_evidence_hours(count_rows_by_hour(study.reports, study.calendar))


def test_rare_local_hours_have_no_evidence():
    counts = {"08:59": 9, "12:00": 100, "13:30": 10, "23:59": 50}
    assert find_hours([f"2024-05-01 {time}" for time, count in counts.items() for _ in range(count)]) == [12, 13, 23]


def test_hour_needs_one_percent_of_responses():
    assert find_evidence_hours(np.array([15, 25, *[100] * 22])) == list(range(1, 24))


def test_responses_with_only_dates_cover_every_hour():
    assert find_hours(["2024-05-01", "2024-05-02"]) == list(range(24))


def test_lead_time_moves_the_window_earlier():
    assert list(np.flatnonzero(compute_evidence_mask([1], 5 * HOUR // 2))) == list(range(22 * 60 + 30, 23 * 60 + 30))


@pytest.mark.parametrize(
    ("hours", "expected"),
    [([0, 1, 12, 22, 23], ["12:00 to 13:00", "22:00 to 02:00"]), ([23], ["23:00 to 00:00"]), (list(range(24)), [])],
)
def test_hour_ranges_span_midnight(hours, expected):
    assert format_hour_ranges(hours) == expected
