"""Merging Beiwe's survey_answers and survey_timings gives each response once, with its submission time."""

import pandas as pd
import pytest

from stresspipe import UserError
from tests.support.study_files import write_files
from tests.support.synthetic_beiwe import (
    RADIO,
    SLIDER,
    Phone,
    Question,
    list_responses,
    open_beiwe_study,
)

PLATFORMS = ["ios", "android"]
MORNING, EVENING = "2025-06-02 07:23:41", "2025-06-02 19:52:09"


def test_timings_replace_missing_answers_file(tmp_path):
    log = "timestamp,UTC time,question id,question text,answer,event\n"
    files = {
        "survey_answers/s1/2024-03-30 07_00_00+00_00.csv": "question id,question text,answer\nq1,Tense, or not?,2",
        "survey_answers/s2/2024-03-30 09_00_00+00_00.csv": "question id,question text,answer\nq7,Hungry?,4",
        "survey_timings/s1/2024-03-30 07_00_00+00_00.csv": log
        + "0,2024-03-30T06:59:50.000,q1,Tense, or not?,2,changed\n0,2024-03-30T07:00:01.200,,,,submitted",
        "survey_timings/s1/2024-04-01 19_00_00+00_00.csv": log
        + "0,2024-04-01T19:59:00.000,q1,Tense, or not?,3,changed\n"
        + "0,2024-04-01T19:59:30.000,q1,Tense, or not?,5,changed\n0,2024-04-01T20:00:00.000,,,,submitted",
    }
    write_files(tmp_path / "k7", files)
    for question in ("q1", "Tense, or not?"):
        responses = list_responses(open_beiwe_study(tmp_path, question))
        assert responses == [("2024-03-30 07:00:00", 2), ("2024-04-01 20:00:00", 5)]


@pytest.mark.parametrize("streams", [("answers", "timings"), ("answers",), ("timings",)])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_response_counts_once_at_submission_time(tmp_path, platform, streams):
    phone, expected = Phone(tmp_path / "k7", platform), [(MORNING, 4), ("2025-06-02 07:48:00", 1), (EVENING, 3)]
    for time, value in expected:
        phone.submit(time, {SLIDER: value}, streams)
    assert list_responses(open_beiwe_study(tmp_path)) == expected


def test_abandoned_android_survey_is_not_a_response(tmp_path):
    phone = Phone(tmp_path / "k7", "android")
    phone.log("2025-06-02 07:10:00", "changed", SLIDER, 5)
    phone.submit(MORNING, {Question("c5", "slider", "Sleepy?"): 2}, ["timings"])
    phone.submit(EVENING, {SLIDER: 3}, ["timings"])
    phone.log("2025-06-02 19:58:00", "changed", SLIDER, 1)
    assert list_responses(open_beiwe_study(tmp_path)) == [(EVENING, 3)]


def test_questions_with_equal_text_require_selection_by_id(tmp_path):
    Phone(tmp_path / "k7", "ios").submit(MORNING, {SLIDER: 2, RADIO: 5})
    assert list_responses(open_beiwe_study(tmp_path, RADIO.id)) == [(MORNING, 5)]
    with pytest.raises(UserError, match="2 columns named 'How strained"):
        open_beiwe_study(tmp_path)


def test_untouched_ios_slider_in_timings_is_not_a_response(tmp_path):
    phone = Phone(tmp_path / "k7", "ios")
    phone.submit(MORNING, {SLIDER: 3})
    for seconds, event in enumerate(("present", "unpresent")):
        phone.log(pd.Timestamp(EVENING) + pd.Timedelta(seconds=seconds), event, SLIDER, 1)
    phone.log("2025-06-02 19:53:00", "submitted")
    assert list_responses(open_beiwe_study(tmp_path)) == [(MORNING, 3)]


@pytest.mark.parametrize("streams", [("timings",), ("answers", "timings")])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_survey_may_span_two_hourly_files(tmp_path, platform, streams):
    Phone(tmp_path / "m2", platform).submit("2025-02-03 09:00:03", {SLIDER: 4}, streams)
    assert list_responses(open_beiwe_study(tmp_path)) == [("2025-02-03 09:00:03", 4)]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_submissions_seconds_apart_stay_distinct_when_each_lacks_a_stream(tmp_path, platform):
    phone, expected = Phone(tmp_path / "m2", platform), [("2025-02-03 09:10:00", 4), ("2025-02-03 09:10:40", 1)]
    for (time, value), stream in zip(expected, ("answers", "timings"), strict=True):
        phone.submit(time, {SLIDER: value}, [stream])
    assert list_responses(open_beiwe_study(tmp_path)) == expected


def test_only_skipped_question_counts_as_unanswered(tmp_path):
    phone = Phone(tmp_path / "m2", "ios")
    phone.submit("2025-02-03 09:10:00", {SLIDER: 3})
    phone.submit("2025-02-03 12:10:00", {SLIDER: "NO_ANSWER_SELECTED"})
    phone.submit("2025-02-03 15:10:00", {Question("c5", "slider", "Sleepy?"): 2}, survey="weekly")
    assert +open_beiwe_study(tmp_path).dropped == {"unanswered prompts": 1}


def test_expired_ios_survey_takes_time_of_last_activity(tmp_path):
    phone = Phone(tmp_path / "m2", "ios")
    phone.log("2025-02-03 09:10:00", "changed", SLIDER, 5)
    phone.log("2025-02-03 13:00:02", "expired")
    phone.write_answers("2025-02-03 13:00:02", {SLIDER: 5})
    assert list_responses(open_beiwe_study(tmp_path)) == [("2025-02-03 09:10:00", 5)]
