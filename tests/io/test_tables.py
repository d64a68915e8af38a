"""`read_table` gives the same rows for every file format, and for long and wide tables."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from stresspipe import UserError
from tests.io.helpers import read_responses


@pytest.mark.parametrize(
    ("name", "write_table"),
    [
        ("d.csv.gz", lambda diary_rows, path: diary_rows.to_csv(path, index=False)),
        ("d.jsonl", lambda diary_rows, path: diary_rows.to_json(path, orient="records", lines=True, date_format="iso")),
        ("d.json.gz", lambda diary_rows, path: diary_rows.to_json(path, orient="records", date_format="iso")),
        (
            "d.sav",
            lambda diary_rows, path: pyreadstat.write_sav(
                diary_rows, path, variable_value_labels={"stress": {1: "no"}}
            ),
        ),
        (
            "d.dta",
            lambda diary_rows, path: diary_rows.to_stata(path, write_index=False, value_labels={"stress": {1: "no"}}),
        ),
    ],
)
def test_each_file_format_gives_the_csv_responses(diary_rows, expected_responses, tmp_path, name, write_table):
    write_table(diary_rows, tmp_path / name)
    pd.testing.assert_frame_equal(read_responses(tmp_path / name), expected_responses)


@pytest.mark.parametrize("name", ["d.csv.gz", "d.jsonl", "d.sav", "d.dta", "d.xlsx", "d.parquet"])
def test_content_that_mismatches_suffix_raises_with_file_name(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(3000))
    with pytest.raises(UserError, match=f"{name} cannot be read"):
        read_responses(tmp_path / name)


def test_column_per_day_is_read_with_suggested_wide_template(diary_rows, expected_responses, tmp_path):
    wide = diary_rows.assign(day=diary_rows.groupby("participant").cumcount() + 1).pivot(
        index="participant", columns="day"
    )
    wide.set_axis([f"D{day}_{name}" for name, day in wide.columns], axis=1).to_csv(tmp_path / "d.csv")
    with pytest.raises(UserError, match=r"set `wide` to \"'D\{day\}_\{column\}'\""):
        read_responses(tmp_path / "d.csv")
    pd.testing.assert_frame_equal(read_responses(tmp_path / "d.csv", "data.wide='D{day}_{column}'"), expected_responses)


def test_column_per_participant_is_reshaped_to_long(tmp_path):
    (tmp_path / "d.csv").write_text("time,ann,bo\n14.03.2024,2.0,\n15.03.2024,5.0,3.0\n")
    responses = read_responses(tmp_path / "d.csv", "data.wide='{participant}'")
    assert responses[["participant", "level"]].to_numpy().tolist() == [["ann", 2], ["ann", 5], ["bo", 3]]
