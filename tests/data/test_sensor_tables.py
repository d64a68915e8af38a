"""`SensorTables`: results in the disk cache, and the participant ids of fallback sources."""

import pandas as pd
import pytest

from stresspipe import Study, UserError
from stresspipe.data.spec import describe
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext
from tests.support.study_files import ONE_RESPONSE, write_files

START_MS = 1_748_940_001_000
STATE_SENSOR = {"kind": "state", "column": "v"}
OUTLIER_SENSOR = {"kind": "level", "columns": ["v"], "outlier_mads": 5}
# More than the 512 samples before which no value is an outlier.
READINGS = [60 + index % 7 for index in range(600)]


def write_sensor_table(path, values, participant="kim", start_ms=START_MS):
    times = range(start_ms, start_ms + 1000 * len(values), 1000)
    pd.DataFrame({"participant": participant, "time": times, "v": values}).to_csv(path, index=False)


def open_with_fallback(directory, sensor_config):
    """Open a study with a disk cache, whose sensor `x` reads primary.csv and fills its gaps from fallback.csv."""
    if not (directory / "diary.csv").exists():
        write_files(directory, {"diary.csv": ONE_RESPONSE})
    sensor = sensor_config | {"files": "primary.csv", "otherwise": sensor_config | {"files": "fallback.csv"}}
    spec = describe({"path": str(directory), "files": "diary.csv", "timezone": "UTC", "sensors": {"x": sensor}})
    return Study(spec, ExecutionContext(Cache(directory / ".cache"), jobs=1))


def test_truncated_view_does_not_cache_categories_for_full_study(tmp_path):
    write_sensor_table(tmp_path / "primary.csv", ["sit", "run"])
    assert open_with_fallback(tmp_path, STATE_SENSOR).sensors["x"].truncate(START_MS + 1).categories == ["sit"]
    assert open_with_fallback(tmp_path, STATE_SENSOR).vocabulary == {"x": ["run", "sit"]}


def test_truncated_view_has_separate_outlier_count_and_cache_key(tmp_path):
    write_sensor_table(tmp_path / "primary.csv", [*READINGS, 9000])
    tables = open_with_fallback(tmp_path, OUTLIER_SENSOR).sensors["x"]
    cutoff = START_MS + 1000 * len(READINGS)
    assert [tables.truncate(cutoff).outlier_count, tables.outlier_count] == [0, 1]
    assert tables.truncate(cutoff).outlier_count == 0
    assert tables.truncate(cutoff).compute_cache_key("kim") != tables.compute_cache_key("kim")


def test_edit_of_fallback_invalidates_cached_categories(tmp_path):
    write_sensor_table(tmp_path / "primary.csv", ["sit"])
    for category in ("run", "cycle"):
        write_sensor_table(tmp_path / "fallback.csv", [category], start_ms=START_MS + 10**8)
        assert open_with_fallback(tmp_path, STATE_SENSOR).vocabulary == {"x": [category, "sit"]}


def test_participant_ids_include_rows_of_fallback(tmp_path):
    write_sensor_table(tmp_path / "primary.csv", READINGS, participant="pilot")
    write_sensor_table(tmp_path / "fallback.csv", READINGS)
    study = open_with_fallback(tmp_path, OUTLIER_SENSOR)
    assert len(study.person("kim").streams["x.v"].times) == len(READINGS)
    assert study.sensors["x"].participant_ids == {"pilot", "kim"}


def test_mismatched_id_in_fallback_raises(tmp_path):
    write_sensor_table(tmp_path / "primary.csv", READINGS)
    write_sensor_table(tmp_path / "fallback.csv", READINGS, participant="KIM")
    with pytest.raises(UserError, match="The sensor 'x' has ids such as 'KIM'"):
        open_with_fallback(tmp_path, OUTLIER_SENSOR).person("kim")


def test_short_recordings_stay_cached_up_to_a_total_row_count(monkeypatch):
    monkeypatch.setattr("stresspipe.data.sensor_tables._MAX_RETAINED_ROW_COUNT", 4)
    table = pd.DataFrame(
        {"participant": list("aabbccdd"), "time": ["2024-03-01 09:01", "2024-03-01 09:17"] * 4, "v": 1}
    )
    study = Study.from_frames(table.assign(stress=2), timezone="UTC", sensors={"x": STATE_SENSOR | {"table": table}})
    first_reads, second_reads = ([study.sensors["x"].read(name)[0] for name in "abcd"] for _ in range(2))
    assert list(map(id, first_reads[:2])) == list(map(id, second_reads[:2]))
    assert first_reads[2] is not second_reads[2]
