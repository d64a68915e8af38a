"""A key of a response or sensor source that has no effect is an error."""

import pytest

from stresspipe import UserError
from tests.support.study_files import list_sensor_rows, open_diary, open_sensor


@pytest.mark.parametrize(
    ("time", "config", "message"),
    [
        ("2025-06-02 09:10", {"completed_at": "21:00"}, "completed_at=21:00 has no effect"),
        ("1748822400", {"completed_at": "21:00"}, "completed_at=21:00 has no effect"),
        ("2025-06-02", {"columns": {"form": "questionnaire"}}, "no column 'questionnaire'"),
        ("2025-06-02", {"missing": {"Stress": ["0"]}}, "`missing` names 'Stress'"),
    ],
)
def test_response_key_without_effect_raises(tmp_path, time, config, message):
    with pytest.raises(UserError, match=message):
        open_diary(tmp_path, f"participant,time,stress\nkim,{time},4\n", **config)


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("kim.csv", {"columns": ["v"], "source_column": "devise"}, "no column 'devise'"),
        ("kim.csv", {"columns": ["v"], "source_column": "device"}, "`period` or `start_column`"),
        ("kim.csv", {"columns": ["v"], "missing": {"w": ["1"]}}, "`missing` names 'w'"),
        ("kim.csv", {"kind": "interval", "end": "v", "date_marks": "end"}, "date_marks has no effect"),
        ("kim.json", {"columns": ["v"], "column_names": ["time", "v"]}, "`column_names` has no effect"),
    ],
)
def test_sensor_key_without_effect_raises(tmp_path, name, config, message):
    content = "time,v,device\n1748940001,1,watch\n1748940001,2,phone\n"
    with pytest.raises(UserError, match=message):
        list_sensor_rows(open_sensor(tmp_path, content, name, **config), "v")
