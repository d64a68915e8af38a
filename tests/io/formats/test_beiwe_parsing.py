"""Parsing of Beiwe's iOS and Android files, and decoding of their radio button and checkbox responses."""

import shutil

import pandas as pd
import pytest

from stresspipe import UserError
from tests.support.study_files import write_files
from tests.support.synthetic_beiwe import (
    ANSWERS_HEADER,
    RADIO,
    SLIDER,
    Phone,
    Question,
    list_responses,
    open_beiwe_study,
)

PLATFORMS = ["ios", "android"]
MORNING, EVENING = "2025-06-02 07:23:41", "2025-06-02 19:52:09"
FREQUENCY = Question("g4", "radio_button", "How strained?", ("No", "Yes, a little", "Yes, a lot", "Unbearably"))


def submit_daily(phone, first_day, values, streams=("answers",), question=RADIO):
    for time, value in zip(pd.date_range(f"{first_day} 08:14:03", periods=len(values)), values, strict=True):
        phone.submit(time, {question: value}, streams)


def read_levels(directory, **options):
    return list(open_beiwe_study(directory, **options).reports["level"])


@pytest.mark.parametrize("options", [tuple("12345"), tuple("54321"), ("None", "Mild", "Marked", "Severe", "Extreme")])
@pytest.mark.parametrize("year", [2019, 2026])
def test_android_radio_index_and_ios_text_give_equal_levels(tmp_path, options, year):
    question = Question("b23", "radio_button", "How strained?", options)
    scale = options[::-1] if options[0] == "5" else options
    for phone in (Phone(tmp_path / "a", "android", writes_indices=True), Phone(tmp_path / "i", "ios")):
        for day, level in enumerate((3, 4), 1):
            phone.submit(f"{year}-05-0{day} 12:00:05", {question: scale[level - 1]}, ["answers"])
    study = open_beiwe_study(tmp_path, keys=f"scale: {[label.replace('None', 'none') for label in scale]}")
    assert list(study.reports["level"]) == [3, 4, 3, 4]


def test_radio_encoding_is_inferred_from_another_question(tmp_path):
    company = Question("d9", "radio_button", "With whom?", ("Alone", "Family"))
    Phone(tmp_path / "k7", "android").submit(MORNING, {RADIO: 2, company: "Family"}, ["answers"])
    assert list_responses(open_beiwe_study(tmp_path)) == [(MORNING, 2)]


def test_ambiguous_radio_answers_sets_the_encoding(tmp_path):
    Phone(tmp_path / "k7", "android").submit(MORNING, {RADIO: 2}, ["answers"])
    reader = "reader: {_target_: stresspipe.io.formats.beiwe.BeiweSurveys, ambiguous_radio_answers: text}"
    assert list_responses(open_beiwe_study(tmp_path, keys=reader)) == [(MORNING, 2)]


@pytest.mark.parametrize("writes_indices", [True, False])
@pytest.mark.parametrize(
    ("values", "logged_count"), [((2, 3, 4), 3), ((2, 3, 4), 1), ((2, 1, 5, 4), 0)], ids=["all", "one", "range"]
)
def test_radio_encoding_is_inferred_from_timings_or_response_range(tmp_path, writes_indices, values, logged_count):
    phone = Phone(tmp_path / "m2", "android", writes_indices)
    submit_daily(phone, "2025-02-03", values)
    submit_daily(phone, "2025-02-03", values[:logged_count], ["timings"])
    assert read_levels(tmp_path) == list(values)


def test_radio_encoding_is_inferred_per_participant(tmp_path):
    submit_daily(Phone(tmp_path / "new", "android"), "2024-01-08", (3, 5, 2))
    submit_daily(Phone(tmp_path / "old", "android", writes_indices=True), "2024-01-08", (4, 1, 2))
    assert read_levels(tmp_path) == [3, 5, 2, 4, 1, 2]


def test_participant_without_evidence_takes_study_encoding(tmp_path):
    submit_daily(Phone(tmp_path / "m1", "android"), "2025-01-08", (5,))
    submit_daily(Phone(tmp_path / "m2", "android"), "2025-01-09", (2, 3))
    assert read_levels(tmp_path) == [5, 2, 3]


def test_radio_encoding_changes_at_app_update(tmp_path):
    index_phone, text_phone = Phone(tmp_path / "m2", "android", writes_indices=True), Phone(tmp_path / "m2", "android")
    submit_daily(index_phone, "2023-06-01", (2, 4))
    submit_daily(text_phone, "2023-11-01", (5, 3))
    assert read_levels(tmp_path) == [2, 4, 5, 3]
    submit_daily(text_phone, "2023-10-01", (2,))
    with pytest.raises(UserError, match=r"2023-10-01 08_14_03.*ambiguous_radio_answers"):
        read_levels(tmp_path)
    reader = "reader: {_target_: stresspipe.io.formats.beiwe.BeiweSurveys, ambiguous_radio_answers: text}"
    assert read_levels(tmp_path, keys=reader) == [2, 4, 2, 5, 3]


def test_radio_encoding_is_inferred_across_zip_members(tmp_path):
    submit_daily(Phone(tmp_path / "download/m2", "android"), "2025-02-03", (2, 3), ["answers", "timings"])
    shutil.make_archive(tmp_path / "study/m2", "zip", tmp_path / "download/m2")
    assert read_levels(tmp_path / "study") == [2, 3]


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(("platform", "writes_indices"), [("ios", False), ("android", False), ("android", True)])
def test_comma_in_option_shifts_no_response(tmp_path, platform, writes_indices, separator):
    submit_daily(Phone(tmp_path / "m2", platform, writes_indices), "2025-02-03", FREQUENCY.options, question=FREQUENCY)
    scale = [label.replace(",", separator) for label in FREQUENCY.options]
    assert read_levels(tmp_path, keys=f"scale: {scale}") == [1, 2, 3, 4]


def test_ios_option_list_delimits_android_options(tmp_path):
    company = Question("h8", "radio_button", "Company", ("Friends, family", "Colleagues", "Nobody"))
    for phone in (Phone(tmp_path / "a", "android", writes_indices=True), Phone(tmp_path / "i", "ios")):
        phone.submit("2022-04-05 10:11:12", {SLIDER: 2, company: "Colleagues"}, ["answers"])
    assert list(open_beiwe_study(tmp_path, columns="context: [Company]").context["Company"]) == ["Colleagues"] * 2


def test_question_with_commas_and_semicolons_is_found(tmp_path):
    question = Question("j3", "slider", "Think back; today, how strained?")
    Phone(tmp_path / "m2", "android").submit("2025-02-03 08:14:03", {question: 4})
    assert read_levels(tmp_path, question=question.text) == [4]


@pytest.mark.parametrize("name", ["Today, so far, how strained?", "Today; so far; how strained?"])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_question_with_commas_is_found_by_either_text(tmp_path, platform, name):
    Phone(tmp_path / "k7", platform).submit(MORNING, {Question("e1", "slider", "Today, so far, how strained?"): 4})
    assert list_responses(open_beiwe_study(tmp_path, name)) == [(MORNING, 4)]


@pytest.mark.parametrize(
    "line",
    [
        "n1,free_response,Notes, if any,Text-field input type = MULTI_LINE_TEXT,tired, cold",
        'n1,free_response,"Notes, if any",Text-field input type = MULTI_LINE_TEXT,"tired, cold"',
    ],
)
def test_unescaped_or_quoted_commas_stay_in_their_cells(tmp_path, line):
    content = f'{ANSWERS_HEADER}\r\n{line}\r\na17,slider,"Strained" today?,min = 1; max = 5,3\r\n'
    write_files(tmp_path / "k7", {"survey_answers/s/2025-06-02 07_23_41.csv": content})
    study = open_beiwe_study(tmp_path, "a17", "context: ['Notes, if any']")
    assert (list_responses(study), list(study.context["Notes, if any"])) == ([(MORNING, 3)], ["tired, cold"])


def test_checkbox_responses_are_equal_on_both_platforms(tmp_path):
    causes = Question("f2", "checkbox", "Causes", ("Work", "Money", "Health"))
    for platform in PLATFORMS:
        Phone(tmp_path / platform, platform).submit(MORNING, {SLIDER: 2, causes: ["Work", "Health"]})
        Phone(tmp_path / platform, platform).submit(EVENING, {SLIDER: 1, causes: []}, ["timings"])
    context = open_beiwe_study(tmp_path, columns="context: [Causes]").context["Causes"]
    assert list(context.fillna("missing")) == ["[Work;Health]", "missing"] * 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("survey_answers/s/copy.csv", f"{ANSWERS_HEADER}\na17,slider,How strained?,,2", "must be the UTC time"),
        ("survey_answers/s/2025-06-02 07_23_41.csv", "a,b\n1,2", "no column 'answer'"),
        ("survey_timings/s/t.csv", "UTC time,question id,question text,answer\nnoon,q,Q,2", "'noon' is neither"),
    ],
)
def test_malformed_file_raises_with_its_name(tmp_path, name, content, message):
    write_files(tmp_path / "k7", {name: content})
    with pytest.raises(UserError, match=f"{name.rpartition('/')[2]} cannot be read: .*{message}"):
        open_beiwe_study(tmp_path)


def test_spreadsheet_resaved_timings_are_read(tmp_path):
    rows = [
        ["Timestamp", "UTC Time", "Question ID", "Survey ID", "Question Type", "Question Text", "Answer"],
        ["0", " 2025-06-03T08:10:01.000", "q", "s", "Slider Question", "Worry", "4"],
        ["0", " 2025-06-03T08:10:09.000", "User hit submit", "s"],
    ]
    content = "\n,,,,,,\n".join(",".join(f'"{cell}"' for cell in row) for row in rows)
    write_files(tmp_path / "k7", {"survey_timings/s/2025-06-03 08_00_00+00_00.csv": content})
    responses = open_beiwe_study(tmp_path, "Worry").reports
    assert responses[["time", "level"]].to_numpy().tolist() == [[1748938209000, 4]]
