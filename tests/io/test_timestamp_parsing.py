"""Parsing of timestamp text and Unix timestamps: ambiguous values, and the number of parser calls."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import UserError
from stresspipe.io import timestamp_parsing
from tests.io.helpers import parse_response_times
from tests.support.study_files import open_diary


@pytest.mark.parametrize(
    ("texts", "config", "message"),
    [
        (["2024-07-14 10:00 EST"], {}, "not in use in America/New_York at that time"),
        (["2024-03-14 10:00 CET"], {}, "data.files_timezone"),
        (["2024-03-14 10:00:00 0100"], {}, "not a time zone or UTC offset"),
        (["2024-03-14 10:00+25:00"], {}, "not a time zone or UTC offset"),
        (["2024-03-14 10:00 Europe/Olso"], {}, "not a time zone or UTC offset"),
        (["2024-14-03 10:00"], {}, "has a month over 12"),
        (["March 14 10:00"], {}, "not a complete date"),
        (["March 2024"], {}, "not a complete date"),
        (["Thu 03/04/2024 10:00"], {}, "ambiguous order of day, month and year"),
        (["3/4/2024 9:00 PM"], {"time_format": "%m/%d/%Y %H:%M %p"}, "Use %I with %p"),
        (["3/4/2024 9:00"], {"time_format": "%m/%d/%Y %I:%M"}, "Use %I with %p"),
        ([2024031410, 2024031511], {}, "a date and an hour"),
        (["1.71041E+12", "1.71042E+12"], {}, "rounded to 10,000 s"),
        (1_710_410_000_000 + 10**7 * np.arange(9), {}, "rounded to 10,000 s"),
        (np.float32([1710406817, 1710426817]), {}, "single precision"),
        ([1, 2], {}, "data.columns.day"),
    ],
    ids=str,
)
def test_ambiguous_or_invalid_timestamp_raises_with_its_cause(texts, config, message):
    with pytest.raises(UserError, match=message):
        parse_response_times(texts, "America/New_York", **config)


@pytest.mark.parametrize("time_format", ["%d-%b-%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%d %B %Y %H:%M:%S %z"])
def test_month_names_are_parsed_once_per_date(tmp_path, monkeypatch, time_format):
    times = pd.date_range("2025-04-01 00:00:01", periods=500, freq="17min", tz="Europe/Vienna")
    parsed_counts, parse = [], timestamp_parsing._parse_with_format
    monkeypatch.setattr(
        timestamp_parsing,
        "_parse_with_format",
        lambda text, *args: parsed_counts.append(len(text)) or parse(text, *args),
    )
    content = pd.DataFrame({"participant": "kim", "time": times.strftime(time_format), "stress": 1}).to_csv(index=False)
    np.testing.assert_array_equal(open_diary(tmp_path, content).reports["time"], times.as_unit("ms").asi8)
    assert max(parsed_counts) == len(set(times.date))
