"""Each exclusion rule is counted in its own unit, and is formatted with correct plurals."""

import pytest

from stresspipe.data.exclusions import list_exclusions

_FEW_RESPONSES = "participants with fewer than 35 responses"


@pytest.mark.parametrize(
    ("rule", "count", "participant_ids", "expected"),
    [
        ("unanswered prompts", 1200, [], "1,200 unanswered prompts"),
        ("exact duplicates", 1, [], "1 duplicate response"),
        (_FEW_RESPONSES, 91, list("abcde"), "91 responses of 5 participants with fewer than 35 responses"),
        (_FEW_RESPONSES, 1, ["a"], "1 response of 1 participant with fewer than 35 responses"),
        (_FEW_RESPONSES, 91, [], "91 responses of participants with fewer than 35 responses"),
        ("neutral responses", 9, ["a"], "9 responses at the scale's midpoint, which left 1 participant with none"),
        ("outliers of {heart}", 3, [], "3 outlying values of {heart}"),
        ("days used only as history", 1, [], "1 day used only as history"),
        ("days between or after the windows", 2, [], "2 other days outside every forecast horizon"),
        ("participants with too few days", 2, [], "2 participants with too few days"),
        ("windows with too few responses", 4, [], "4 windows with too few responses"),
        ("a plugin's rule", 2, [], "2 records (a plugin's rule)"),
    ],
)
def test_exclusion_is_formatted_with_its_unit(rule, count, participant_ids, expected):
    [exclusion] = list_exclusions({rule: count}, {rule: participant_ids}, "response")
    assert str(exclusion) == expected


def test_spans_are_counted_in_time_points():
    [exclusion] = list_exclusions({"unanswered prompts": 7}, {}, "time point")
    assert (exclusion.unit, str(exclusion)) == ("time point", "7 time points in unlabelled spans")


def test_rule_that_removed_nothing_is_omitted():
    assert list_exclusions({_FEW_RESPONSES: 0}, {_FEW_RESPONSES: []}, "response") == []
