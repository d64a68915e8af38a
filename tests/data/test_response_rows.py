"""Parsing of response tables into prompts: items, aliases, timestamps, size limits and labelled spans."""

import pytest

from stresspipe import UserError
from stresspipe.data.scale import coerce_to_floats
from tests.support.span_studies import make_span_study
from tests.support.study_files import ONE_RESPONSE, list_responses, open_diary, write_files
from tests.support.synthetic_signals import START


def format_item_csv(values, separator=","):
    """Format a CSV file with one daily response for each of the `values` of the column `item`."""
    rows = [
        f'kim,2025-06-{index + 1:02d} 10:00,3,"{value}"'.replace(",", separator, 3)
        for index, value in enumerate(values)
    ]
    return "\n".join([separator.join(["participant", "time", "stress", "item"]), *rows, ""])


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("values", [["6", "5,2", "1,4"], ["2,10", "3"], ["1,2,4", "1,5"]])
def test_multi_select_item_raises_unless_context(tmp_path, values, separator):
    with pytest.raises(UserError, match=f"'{next(value for value in values if ',' in value)}'"):
        open_diary(tmp_path, format_item_csv(values, separator), columns={"items": ["item"]})
    assert open_diary(tmp_path, None, columns={"context": ["item"]}).context["item"].tolist() == values


@pytest.mark.parametrize(
    ("values", "config"),
    [(["6,5", "7,25"], {}), (["5,2", "3,0"], {}), (["5,2", "71,4"], {}), (["5,2", "1,4"], {"decimal_mark": ","})],
)
def test_item_accepts_decimal_commas(tmp_path, values, config):
    study = open_diary(tmp_path, format_item_csv(values, ";"), columns={"items": ["item"]}, **config)
    assert study.items["item"].tolist() == coerce_to_floats(values).tolist()


def test_column_aliases_merge_two_forms(tmp_path):
    content = (
        "participant,t1,t2,am,pm\nkim,2025-06-02 08:00,,3,-9\nkim,,2025-06-02 21:30,-9,5\nkim,2025-06-03 08:00,,,\n"
    )
    study = open_diary(tmp_path, content, columns={"time": "t1|t2", "stress": "am|pm"}, unanswered=["-9"])
    assert list_responses(study) == [("kim", "06-02 08:00", 3), ("kim", "06-02 21:30", 5)]
    assert +study.dropped == {"unanswered prompts": 1}


def test_conflicting_aliases_in_one_row_raise(tmp_path):
    with pytest.raises(UserError, match=r"column 'pm', row 2: '5' differs"):
        open_diary(tmp_path, "participant,time,am,pm\nkim,2025-06-02,3,5\n", columns={"stress": "am|pm"})


@pytest.mark.parametrize(("missing_time", "config"), [("", {}), ("[not completed]", {"format": "redcap"})])
def test_response_without_timestamp_is_dropped_and_counted(tmp_path, missing_time, config):
    content = f"participant,done,stress\nkim,2025-06-02 09:10,4\nkim,{missing_time},2\nkim,2025-06-03 09:20,1\n"
    study = open_diary(tmp_path, content, columns={"time": "done"}, **config)
    assert list_responses(study) == [("kim", "06-02 09:10", 4), ("kim", "06-03 09:20", 1)]
    assert +study.dropped == {"responses without a time": 1}


def test_record_length_limit_applies_across_files(tmp_path):
    write_files(tmp_path, {"diary_1.csv": ONE_RESPONSE, "diary_2.csv": ONE_RESPONSE.replace("2025", "2005")})
    with pytest.raises(UserError, match="'kim' span more than the limit of 15 years"):
        open_diary(tmp_path, None, "diary_*.csv")


def test_record_length_limit_applies_to_each_participant_separately(tmp_path):
    assert open_diary(tmp_path, ONE_RESPONSE + "lou,2005-06-03 12:00,3\n").people == ["kim", "lou"]


def test_response_count_limit_applies_across_files(tmp_path, monkeypatch):
    monkeypatch.setattr("stresspipe.data.response_rows._MAX_RESPONSE_COUNT", 1)
    write_files(tmp_path, {"diary_1.csv": ONE_RESPONSE, "diary_2.csv": ONE_RESPONSE.replace("kim", "lou")})
    with pytest.raises(UserError, match=r"exceed the limit of 1\."):
        open_diary(tmp_path, None, "diary_*.csv")


def test_spans_are_sampled_with_one_sample_at_end_of_short_span():
    study = make_span_study([("a", 100, 130, 1), ("a", 0, 100, 0), ("a", 50_000, 50_070, 0), ("a", 200, 270, None)])
    assert list(study.reports["time"] / 1000 - START) == [60, 70, 80, 90, 100, 130, 50_060, 50_070]
    assert list(study.reports["elapsed"]) == [60, 70, 80, 90, 100, 130, 60, 70]
    assert (list(study.reports["level"]), len(study.unanswered)) == ([1] * 5 + [2, 1, 1], 2)
    adjacent = make_span_study([("a", 0, 20, 0), ("a", 20, 40, 1)], skip_seconds=0)
    assert list(adjacent.reports["level"]) == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", 0, 100, 0), ("a", 90, 200, 1)], "overlaps an earlier one with another label"),
        ([("a", 100, 50, 0)], "has no later 'end'"),
        ([("a", 0, 10**8, 0)], "Raise data.spans.every_seconds"),
    ],
)
def test_invalid_spans_raise(rows, message):
    with pytest.raises(UserError, match=message):
        make_span_study(rows)
