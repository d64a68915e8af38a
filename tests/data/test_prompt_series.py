"""The conversion of a study to a binary series of prompts."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.data.prompt_series import build_prompt_series, check_has_both_outcomes
from stresspipe.data.spec import describe
from stresspipe.errors import NotApplicable
from stresspipe.sensors.streams import MINUTE
from tests.support.prompt_diaries import START, generate_prompts, make_study

MPATH_EXPORT = """connectionId;questionListName;timeStampScheduled;timeStampSent;originalTimeStampSent;\
timeStampStart;timeZoneOffset;tense
1;main;1713520000;1713520002;0;1713520100;7200;3
1;main;1713530000;1713530002;0;;7200;
1;main;1713530000;1713530902;1713530002;1713531000;7200;4
1;main;0;1713540000;0;1713540001;7200;5
1;main;1713550000;1713550002;0;;7200;
1;evening;1713560000;1713560002;0;;7200;
"""


def make_rows(*rows):
    """Make a table from the minutes at which each prompt was sent and answered."""
    sent, answered = (START + pd.to_timedelta(minutes, "min") for minutes in np.array(rows, dtype=float).T)
    stress = np.where(answered.isna(), np.nan, 2)
    return pd.DataFrame({"participant": "a", "sent": sent, "time": answered, "stress": stress, "tense": stress})


@pytest.mark.parametrize("expiry_minutes", [10, 200])
def test_outcomes_match_loop_over_prompts(expiry_minutes):
    table = generate_prompts(4, 6, max_delay_minutes=300)
    series = build_prompt_series(
        make_study(table.sample(frac=1, random_state=0), repeats_within_seconds=0), expiry_minutes
    )
    expiry, expected = pd.Timedelta(minutes=expiry_minutes), []
    for row in table.itertuples():
        is_answered = pd.notna(row.time) and row.time <= row.sent + expiry
        rating = row.stress - 3 if is_answered else np.nan
        expected.append((row.participant, (row.sent + expiry).value // 10**6, 1.0 + is_answered, rating))
    actual = series.reports.assign(rating=series.items["rating"])
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected, columns=actual.columns))
    assert series.prompt_series.late_count == (table["time"] - table["sent"] > expiry).sum() > 0
    assert build_prompt_series(series, expiry_minutes) is series


def test_reminders_merge_and_unprompted_responses_are_counted():
    table = make_rows((0, None), (0, None), (100, None), (110, 120), (None, 200), (400, 300), (500, 560), (600, 661))
    series = build_prompt_series(make_study(table, repeats_within_seconds=900), None)
    sent_minutes = (series.reports["time"] - series.outcome_delay_ms - START.value // 10**6) / MINUTE
    assert dict(zip(sent_minutes, series.reports["level"], strict=True)) == {0: 1, 100: 2, 500: 2, 600: 1}
    assert +series.dropped == {"unprompted responses": 2, "reminders": 2}


def test_mpath_export_needs_no_prompt_column(tmp_path):
    (tmp_path / "basic.csv").write_text(MPATH_EXPORT)
    config = {"path": str(tmp_path), "format": "mpath", "files": "basic.csv", "columns": {"stress": "tense"}}
    series = build_prompt_series(Study(describe(config | {"timezone": "Europe/Brussels"})), 30)
    sent_seconds = (series.reports["time"] - 30 * MINUTE) // 1000 + 7200
    assert list(sent_seconds) == [1713520002, 1713530002, 1713550002]
    assert list(series.reports["level"]) == [2, 2, 1]
    assert +series.dropped == {"rows of other forms": 1, "unprompted responses": 1, "reminders": 1}


def test_day_and_beep_numbers_need_no_expiry():
    table = pd.DataFrame({"participant": "a", "day": [1, 1, 2], "beep": [1, 2, 1], "stress": [3, None, 1]})
    study = Study.from_frames(table, columns={"day": "day", "beep": "beep"})
    series = build_prompt_series(study, None)
    assert (list(series.reports["level"]), series.outcome_delay_ms) == ([2, 1, 2], 0)
    with pytest.raises(NotApplicable, match="expiry_minutes needs timestamps"):
        build_prompt_series(study, 10)


def test_time_column_must_be_declared_as_prompt_time():
    table = make_rows((10, 11), (100, None)).drop(columns="time").rename(columns={"sent": "time"})
    with pytest.raises(NotApplicable, match=r"Set data\.columns\.prompt"):
        build_prompt_series(Study.from_frames(table, timezone="UTC"), None)
    series = build_prompt_series(Study.from_frames(table, timezone="UTC", columns={"prompt": "time"}), None)
    assert list(series.reports["level"]) == [2, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 1), (100, 190)], "needs a row for each unanswered prompt"),
        ([(0, 1), (100, None), (None, None), (None, None)], "2 of the 3 unanswered prompts have none"),
        ([(None, 1), (100, None)], "needs answered prompts"),
        ([(0, 0), (1440, 1440), (2880, None)], "only dates"),
    ],
)
def test_unsuitable_files_are_not_applicable(rows, message):
    with pytest.raises(NotApplicable, match=message):
        check_has_both_outcomes(build_prompt_series(make_study(make_rows(*rows)), None))
