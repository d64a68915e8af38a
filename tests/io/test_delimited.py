"""Delimited text files: encodings, chunk boundaries, quoting and missing-value markers."""

import numpy as np
import pandas as pd
import pytest

from stresspipe.data import sensor_tables
from stresspipe.io import delimited
from tests.io.helpers import read_responses
from tests.support.helpers import make_diary, open_study
from tests.support.study_files import open_diary

ACCENTED_NAMES = ("Søren", "Müller", "Françoise", "Iñaki", "Åsa", "Zoë", "Þór", "João", "Œuvre", "Jörg’s")  # noqa: RUF001


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_accented_ids_survive_each_detected_encoding(tmp_path, encoding):
    rng = np.random.default_rng(0)
    for index in range(12):
        participants = sorted(rng.choice(ACCENTED_NAMES, rng.integers(1, 4), replace=False))
        make_diary(participants, days=rng.integers(1, 30)).to_csv(
            tmp_path / f"{index}.csv", index=False, encoding=encoding
        )
        assert list(read_responses(tmp_path / f"{index}.csv")["participant"].unique()) == participants


@pytest.mark.parametrize(
    "code_points", [(0x4E00, 0x9FA5), (0xAC00, 0xD7A3), (0x0430, 0x044F)], ids=["CJK", "Hangul", "Cyrillic"]
)
def test_valid_utf_8_is_never_decoded_as_windows_1252(tmp_path, code_points):
    rng = np.random.default_rng(0)
    for index in range(15):
        name = "".join(map(chr, rng.integers(*code_points, 4)))
        make_diary([name, "kim"], days=rng.integers(1, 12)).to_csv(tmp_path / f"{index}.csv", index=False)
        assert set(read_responses(tmp_path / f"{index}.csv")["participant"]) == {name, "kim"}


def test_explicit_encoding_overrides_detection(tmp_path):
    make_diary(["Dvořák"]).to_csv(tmp_path / "d.csv", index=False, encoding="cp1250")
    assert set(read_responses(tmp_path / "d.csv", "data.encoding=cp1250")["participant"]) == {"Dvořák"}


def test_row_longer_than_parser_block_is_read(diary_rows, expected_responses, tmp_path):
    diary_rows.assign(note=["x" * 10**7, *[""] * (len(diary_rows) - 1)]).to_csv(tmp_path / "d.csv", index=False)
    pd.testing.assert_frame_equal(read_responses(tmp_path / "d.csv"), expected_responses)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_terminator", ["\n", "\r\n"])
def test_chunked_read_equals_single_chunk_read(
    diary_rows, expected_responses, tmp_path, monkeypatch, encoding, line_terminator
):
    notes = np.random.default_rng(0).choice(["", "plain", 'said "hm",\nthen left', "café"], len(diary_rows))
    diary_rows.assign(note=notes).to_csv(
        tmp_path / "d.csv", index=False, encoding=encoding, lineterminator=line_terminator
    )
    for chunk_bytes in (400, 402, 530):
        monkeypatch.setattr(delimited, "_CHUNK_BYTES", chunk_bytes)
        pd.testing.assert_frame_equal(read_responses(tmp_path / "d.csv"), expected_responses)


def test_chunked_sensor_rows_are_complete_after_spilling_to_disk(diary_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 300)
    monkeypatch.setattr(sensor_tables, "_MAX_SPOOL_MEMORY_BYTES", 1)
    diary_rows.sample(frac=1, random_state=0).to_csv(tmp_path / "d.csv", index=False)
    sensor = "sensors: {x: {kind: level, files: d.csv, columns: [stress]}}"
    (tmp_path / "study.yaml").write_text(f"timezone: UTC\nfiles: d.csv\n{sensor}")
    study = open_study("data=study", f"data.path={tmp_path}")
    for participant, participant_rows in diary_rows.groupby("participant"):
        assert list(study.person(participant).streams["x.stress"].values) == list(participant_rows["stress"])


def test_backslash_escaped_quotes_stay_in_their_cell(tmp_path):
    (tmp_path / "d.csv").write_text(
        'participant,json,time,stress\n"a","{\\"title\\":\\"Tense, now?\\"}",1710406800,4\n'
    )
    assert read_responses(tmp_path / "d.csv").to_numpy().tolist() == [["a", 1710406800000, 4]]


def test_non_ascii_labels_match_scale_override(stresspipe, tmp_path):
    (tmp_path / "d.csv").write_text(
        "participant,time,stress\na,2024-03-14,überhaupt nicht\na,2024-03-15,äußerst", "utf-8"
    )
    overrides = (
        "data=diary",
        "data.path=d.csv",
        "data.scale=[überhaupt nicht,mäßig,äußerst]",
        "preprocessing.min_reports=1",
    )
    assert list(stresspipe("action=inspect", *overrides).read_parquet("features")["y"]) == [0, 1]


@pytest.mark.parametrize("quote", ['"', ""])
def test_unquoted_na_is_missing_in_context_survey_and_state_columns(tmp_path, quote):
    def join_lines(*lines):
        return "\n".join(lines).replace("'", quote) + "\n"

    (tmp_path / "intake.csv").write_text(join_lines("'participant','job'", "'kim',NA", "'lou','nurse'"))
    (tmp_path / "place.csv").write_text(
        join_lines("'participant','time','place'", "'kim',2025-06-02 08:01:07,'work'", "'kim',2025-06-02 08:33:41,NA")
    )
    content = join_lines(
        "'participant','time','stress','company'",
        "'kim',2025-06-02 09:10,4,NA",
        "NA,NA,NA,NA",
        "'lou',2025-06-02 09:10,2,'none'",
    )
    study = open_diary(
        tmp_path,
        content,
        columns={"context": ["company"]},
        survey={"intake": {"files": "intake.csv", "categories": ["job"]}},
        sensors={"place": {"kind": "state", "files": "place.csv", "column": "place"}},
    )
    assert (study.people, study.dropped.total()) == (["kim", "lou"], 0)
    assert study.context["company"].fillna("missing").tolist() == ["missing", "none"]
    assert (list(study.survey), study.vocabulary) == (["job=nurse"], {"place": ["work"]})
    assert len(study.person("kim").streams["place"].times) == 1
