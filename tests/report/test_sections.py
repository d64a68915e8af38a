"""The formatting of numbers in a report."""

import pytest

from stresspipe.report.sections import format_count


@pytest.mark.parametrize(("count", "expected"), [(0, "0 folds"), (1, "1 fold"), (1200, "1,200 folds")])
def test_count_agrees_in_number_with_its_noun(count, expected):
    assert format_count(count, "fold") == expected
