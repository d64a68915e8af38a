"""A diary, and the responses that its plain CSV file is read as."""

import pytest

from tests.io.helpers import read_responses
from tests.support.helpers import make_diary


@pytest.fixture
def diary_rows():
    table = make_diary(days=15)
    return table.assign(time=table["time"].dt.tz_convert("Europe/Oslo").dt.tz_localize(None).dt.as_unit("ns"))


@pytest.fixture
def expected_responses(diary_rows, tmp_path):
    diary_rows.to_csv(tmp_path / "plain.csv", index=False)
    return read_responses(tmp_path / "plain.csv")
