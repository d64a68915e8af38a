"""Conversion of raw cells: numbers and lists of values."""

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from stresspipe import UserError
from stresspipe.io.layout import SAMPLE_ROW_COUNT
from tests.support.study_files import list_sensor_rows, open_sensor, write_files

LIST_ROWS = [("06-03 11:41", 64), ("06-03 11:51", 71), ("06-03 11:51:30", 75), ("06-03 11:53:30", 88)]


@pytest.mark.parametrize("name", ["kim.csv", "kim.json", "kim.parquet"])
def test_list_values_are_available_at_end_of_their_durations(tmp_path, name):
    columns = {
        "time": ["2025-06-03T11:40:00+02:00", "2025-06-03T11:50:00+02:00"],
        "duration": [[60], [60, 30, 120]],
        "bpm": [[64], [71, 75, 88]],
    }
    pd.DataFrame(columns).to_csv(tmp_path / "kim.csv", index=False)
    pd.DataFrame(columns).to_json(tmp_path / "kim.json", orient="records")
    parquet.write_table(pa.table(columns), tmp_path / "kim.parquet")
    assert list_sensor_rows(open_sensor(tmp_path, None, name, columns=["bpm"]), "bpm") == LIST_ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('time,v\n1748940001,[1]\n1748940100,"[2,3]"\n', "row 3: '.2,3.' holds several values"),
        ('time,v,duration\n1748940001,"[2,3]",[60]\n', "fewer values"),
        ('time,v,duration\n1748940001,"[2,3]","[6,6]"\n1748940100,"[2,x]","[6,6]"\n', "row 3: 'x' is not a number"),
    ],
)
def test_malformed_list_cells_raise(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        list_sensor_rows(open_sensor(tmp_path, content, columns=["v"]), "v")


@pytest.mark.parametrize("separator", [",", "\t", "|"])
def test_grouped_digits_with_later_decimal_comma_require_decimal_mark(tmp_path, separator):
    cells = [*["1.234"] * SAMPLE_ROW_COUNT, '"1.234,5"']
    rows = [f"{1748850001 + index**2}{separator}{cell}\n" for index, cell in enumerate(cells)]
    content = "".join([f"time{separator}v\n", *rows])
    with pytest.raises(UserError, match=r"row 2: '1\.234' could hold a decimal point or a thousands mark"):
        list_sensor_rows(open_sensor(tmp_path, content, columns=["v"]), "v")
    actual = list_sensor_rows(open_sensor(tmp_path, content, columns=["v"], decimal_mark=","), "v")
    assert [value for _, value in actual[-2:]] == [1234, 1234.5]


def test_decimal_comma_in_one_file_does_not_resolve_another(tmp_path):
    write_files(tmp_path, {"kim_a.csv": "time;v\n1748850001;0,5\n", "kim_b.csv": "time;v\n1748850017;1.234\n"})
    with pytest.raises(UserError, match=r"kim_b\.csv.*'1\.234' could hold a decimal point or a thousands mark"):
        list_sensor_rows(open_sensor(tmp_path, None, "kim_*.csv", columns=["v"]), "v")
    actual = list_sensor_rows(open_sensor(tmp_path, None, "kim_*.csv", columns=["v"], decimal_mark=","), "v")
    assert [value for _, value in actual] == [0.5, 1234]
