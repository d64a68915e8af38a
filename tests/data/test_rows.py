"""Row filtering and type conversion: missing-value codes, decimal marks and truncated files."""

import numpy as np
import pytest

from stresspipe import UserError
from tests.support.helpers import open_study
from tests.support.study_files import (
    list_sensor_rows,
    open_sensor,
)


def test_missing_codes_apply_by_column(tmp_path):
    content = "time,bpm,steps\n1748940001,0,0\n1748940047,70,255\n"
    study = open_sensor(tmp_path, content, columns=["bpm", "steps"], missing={"bpm": [0, 255]})
    assert [value for _, value in list_sensor_rows(study, "steps")] == [0, 255]
    assert np.isnan(list_sensor_rows(study, "bpm")[0][1])


@pytest.mark.parametrize(("decimal_mark", "expected"), [(".", 2781), (",", 2.781)])
def test_decimal_mark_resolves_ambiguous_number(tmp_path, decimal_mark, expected):
    content = 'time,v\n1748940001,"2,781"\n'
    with pytest.raises(UserError, match="decimal_mark"):
        list_sensor_rows(open_sensor(tmp_path, content, columns=["v"]), "v")
    assert (
        list_sensor_rows(open_sensor(tmp_path, None, columns=["v"], decimal_mark=decimal_mark), "v")[0][1] == expected
    )


@pytest.mark.parametrize("tail", ["17104", "\0" * 40, "1710406600000,9\0\0"])
def test_truncated_last_row_is_dropped_and_counted(tmp_path, tail):
    (tmp_path / "reports.csv").write_text("participant,time,stress\nann,2024-03-14 10:00,2\n")
    (tmp_path / "hr_ann.csv").write_text(f"time,v\n1710406200000,60\n1710406500000,80\n{tail}")
    sensor = "sensors: {x: {kind: level, files: 'hr_{participant}.csv', columns: [v]}}"
    (tmp_path / "study.yaml").write_text(f"timezone: UTC\nfiles: reports.csv\n{sensor}")
    recording, dropped = open_study("data=study", f"data.path={tmp_path}").sensors["x"].read("ann")
    assert (list(recording.numbers("v")), dropped["truncated at the end of a file"]) == ([60, 80], 1)
