"""Table formats other than delimited text: R, Feather, Parquet and JSON."""

import bz2
import gzip
import json
import lzma
import shutil

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from stresspipe import UserError
from stresspipe.io import files
from tests.io.helpers import RESPONSES, read_responses
from tests.support.helpers import ROOT, make_diary, open_study
from tests.support.study_files import list_responses, list_sensor_rows, open_diary, open_sensor

R_FILES = ROOT / "tests" / "fixtures" / "r"
R_RESPONSES = [("kim", "03-30 08:00", 5), ("zoë", "03-29 09:30", 4), ("zoë", "03-30 18:15:30", 1)]


@pytest.mark.parametrize(
    "name", ["diary.rds", "study.RData", "write_csv.csv", "write_csv2.csv", "write_table.tsv", "write_table.txt"]
)
def test_files_written_by_r_give_equal_responses(tmp_path, name):
    shutil.copy(R_FILES / name, tmp_path)
    study = open_diary(tmp_path, None, name, columns={"context": ["region"]})
    assert (list_responses(study), study.dropped["unanswered prompts"]) == (R_RESPONSES, 1)
    assert study.context["region"].fillna("missing").tolist() == ["EU", "NA", "missing"]


def test_rdata_dates_times_labels_and_multiple_frames_are_read(tmp_path):
    shutil.copy(R_FILES / "study.RData", tmp_path)
    columns = {"date": "date", "time": "clock", "stress": "rating"}
    survey = {"intake": {"files": "study.RData", "columns": ["age"]}}
    study = open_diary(tmp_path, None, "study.RData", columns=columns, survey=survey)
    assert list_responses(study) == R_RESPONSES
    assert study.survey["age"].to_dict() == {"zoë": 31, "kim": 58}


def test_truncated_r_file_raises_with_its_name(tmp_path):
    content = gzip.decompress((R_FILES / "diary.rds").read_bytes())
    for length in range(1, len(content), 37):
        with pytest.raises(UserError, match=r"diary\.rds cannot be read"):
            open_diary(tmp_path, content[:length], "diary.rds")


def test_r_file_over_size_limit_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MAX_IN_MEMORY_FILE_BYTES", 10**5)
    with pytest.raises(UserError, match="over the limit"):
        open_diary(tmp_path, gzip.compress(bytes(10**6)), "diary.rds")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress], ids=["gzip", "bzip2", "xz"])
def test_r_file_is_decompressed_up_to_max_layer_count(tmp_path, compress):
    content = compress(compress(gzip.decompress((R_FILES / "diary.rds").read_bytes())))
    assert list_responses(open_diary(tmp_path, content, "diary.rds")) == R_RESPONSES
    with pytest.raises(UserError, match=r"nested\.rds cannot be read: .*limit of 2 compression layers"):
        open_diary(tmp_path, compress(content), "nested.rds")


def test_feather_file_is_read(tmp_path):
    times = pd.to_datetime(["2025-06-02 07:10Z", "2025-06-03 07:20Z"])
    pd.DataFrame({"participant": pd.Categorical(["kim"] * 2), "time": times, "stress": [4, 1]}).to_feather(
        tmp_path / "d.feather"
    )
    assert list_responses(open_diary(tmp_path, None, "d.feather")) == RESPONSES


def test_parquet_int96_timestamps_are_utc(tmp_path):
    table = make_diary()
    parquet.write_table(
        pa.table(table), tmp_path / "d.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    study = open_study("data=diary", f"data.path={tmp_path}/d.parquet", "data.timezone=Asia/Seoul")
    assert list(pd.to_datetime(study.reports["time"], unit="ms", utc=True)) == list(table["time"])


def test_nested_json_fields_are_selected_by_dotted_path(diary_rows, expected_responses, tmp_path):
    records = [
        {"participant": participant, "time": str(time), "answers": {"stress": level}}
        for participant, time, level in diary_rows.values
    ]
    (tmp_path / "d.json").write_text(json.dumps({"version": 2, "export": {"entries": records}}))
    pd.testing.assert_frame_equal(
        read_responses(tmp_path / "d.json", "data.columns.stress=answers.stress"), expected_responses
    )


TIMESTAMPS, SCORES = [1748943611000, 1748944345000], [21, 67]
PAIRS = list(map(list, zip(TIMESTAMPS, SCORES, strict=True)))
DOCUMENT_WITH_DESCRIPTORS = {
    "batteryDescriptors": [{"batteryKey": "time", "batteryIndex": 0}, {"batteryKey": "charge", "batteryIndex": 1}],
    "batteryValues": [[TIMESTAMPS[0], 99]],
    "scoreDescriptors": [{"key": "score", "index": 1}, {"key": "time", "index": 0}],
    "scoreValues": PAIRS,
}


@pytest.mark.parametrize(
    "document",
    [
        DOCUMENT_WITH_DESCRIPTORS,
        [DOCUMENT_WITH_DESCRIPTORS | {"scoreValues": [pair]} for pair in PAIRS],
        {"columns": ["time", "score"], "index": [0, 1], "data": PAIRS},
        {"series": {"time": TIMESTAMPS, "score": SCORES}},
        {"devices": [{"id": 1}], "days": [{"samples": [{"time": time, "score": score}]} for time, score in PAIRS]},
    ],
    ids=["descriptors", "days", "split", "parallel", "nested"],
)
def test_table_is_found_in_each_json_layout(tmp_path, document):
    study = open_sensor(tmp_path, json.dumps(document), "kim.json", columns=["score"])
    assert list_sensor_rows(study, "score") == [("06-03 11:40:11", 21), ("06-03 11:52:25", 67)]


def test_two_matching_json_tables_raise(tmp_path):
    records = [{"time": TIMESTAMPS[0], "score": 1}]
    study = open_sensor(tmp_path, json.dumps({"left": records, "right": records}), "kim.json", columns=["score"])
    with pytest.raises(UserError, match="'left' and 'right'"):
        list_sensor_rows(study, "score")
