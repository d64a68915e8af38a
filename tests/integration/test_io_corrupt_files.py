"""Fuzz tests: a corrupt file of any format is read or raises UserError, within a timeout."""

import faulthandler
import gzip
import os
import zipfile
from contextlib import suppress

import numpy as np
import pyreadstat
import pytest

from stresspipe import UserError
from stresspipe.data.spec import describe
from stresspipe.data.study import Study
from stresspipe.utils.parallel import ExecutionContext
from tests.io.formats import test_presets
from tests.support import synthetic_exports
from tests.support.helpers import make_diary

# STRESSPIPE_DAMAGES sets the number of trials for each format. Use several hundred for a longer fuzzing run.
CORRUPTION_COUNT = int(os.environ.get("STRESSPIPE_DAMAGES", 20))
TIMEOUT_SECONDS = 120
INSERTED_BYTES = [
    b"\0",
    b'"',
    b"\n",
    b",",
    b";",
    b"\xff\xfe",
    b"<",
    b"}",
    b"-",
    b"1e999",
    b"nan",
    b"9" * 30,
    b"\r",
    b"[]",
]
DIARY = make_diary(days=4).assign(time=lambda rows: rows["time"].dt.strftime("%Y-%m-%d %H:%M"))


def corrupt_bytes(content, rng):
    offset, length = rng.integers(len(content)), rng.integers(1, 40)
    # Headers control most of the parsing, so half of the corruptions are in the first 200 bytes.
    offset = offset % 200 if rng.random() < 0.5 else offset
    before, after = content[:offset], content[offset + length :]
    return [
        before,
        before + after,
        before + rng.bytes(length) + after,
        before + bytes([content[offset] ^ (1 << rng.integers(8))]) + content[offset + 1 :],
        before + INSERTED_BYTES[rng.integers(len(INSERTED_BYTES))] + content[offset:],
        before + INSERTED_BYTES[rng.integers(len(INSERTED_BYTES))] + content[offset:],
        content + content[offset:],
    ][rng.integers(7)]


def read_all_streams(directory, **description):
    study = Study(
        describe({"path": str(directory), "timezone": synthetic_exports.TIMEZONE, **description}),
        ExecutionContext(jobs=1),
    )
    return [participant.streams for participant in study.get_participants(study.people)]


def read_corrupted_copies(directory, paths, **description):
    assert read_all_streams(directory, **description)
    rng = np.random.default_rng(0)
    faulthandler.dump_traceback_later(TIMEOUT_SECONDS * (1 + CORRUPTION_COUNT // 50), exit=True, file=os.dup(2))
    try:
        for trial_index in range(CORRUPTION_COUNT):
            path = paths[trial_index % len(paths)]
            original = path.read_bytes()
            path.write_bytes(corrupt_bytes(original, rng))
            with suppress(UserError):
                read_all_streams(directory, **description)
            path.write_bytes(original)
    finally:
        faulthandler.cancel_dump_traceback_later()


def write_zipped_diary(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("diary.csv", DIARY.to_csv(index=False))


WRITER_BY_SUFFIX = {
    "csv": lambda path: DIARY.to_csv(path, index=False),
    "tsv": lambda path: DIARY.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "csv.gz": lambda path: path.write_bytes(gzip.compress(DIARY.to_csv(index=False).encode(), mtime=0)),
    "zip": write_zipped_diary,
    "json": lambda path: DIARY.to_json(path, orient="records"),
    "jsonl": lambda path: DIARY.to_json(path, orient="records", lines=True),
    "xlsx": lambda path: DIARY.to_excel(path, index=False),
    "parquet": lambda path: DIARY.to_parquet(path),
    "dta": lambda path: DIARY.to_stata(path, write_index=False),
    "sav": lambda path: pyreadstat.write_sav(DIARY.astype({"participant": object, "time": object}), str(path)),
}


@pytest.mark.parametrize("suffix", WRITER_BY_SUFFIX)
def test_corrupt_table_raises_only_user_error(tmp_path, suffix):
    WRITER_BY_SUFFIX[suffix](path := tmp_path / f"diary.{suffix}")
    read_corrupted_copies(tmp_path, [path], files="diary.*" if suffix != "zip" else "diary.csv")


@pytest.mark.parametrize(
    ("app", "content", "columns"),
    [
        ("mpath", test_presets.MPATH, {}),
        ("qualtrics", test_presets.QUALTRICS, {}),
        ("redcap", test_presets.REDCAP, {"time": "diary_timestamp"}),
    ],
    ids=["mpath", "qualtrics", "redcap"],
)
def test_corrupt_survey_app_export_raises_only_user_error(tmp_path, app, content, columns):
    (path := tmp_path / "export.csv").write_text(content, "utf-8")
    read_corrupted_copies(tmp_path, [path], format=app, files=path.name, columns={"stress": "tense", **columns})


def test_corrupt_beiwe_survey_raises_only_user_error(tmp_path):
    (path := tmp_path / "ann/survey_answers/s1/2024-03-30 07_00_00.csv").parent.mkdir(parents=True)
    path.write_text("question id,question type,question text,question answer options,answer\nq,slider,Tense,,2\n")
    read_corrupted_copies(tmp_path, [path], format="beiwe", columns={"stress": "Tense"})


@pytest.mark.parametrize("write", synthetic_exports.WRITERS)
def test_corrupt_device_export_raises_only_user_error(tmp_path, write):
    write(tmp_path / "ann", synthetic_exports.SESSION + synthetic_exports.MINUTE)
    for archive in tmp_path.glob("ann/*.zip"):
        zipfile.ZipFile(archive).extract("apple_health_export/eksport.xml", archive.parent)
        archive.unlink()
    paths = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    (tmp_path / "reports.csv").write_text("participant,time,stress\nann,2024-03-31 11:45,2\n")
    name = write.__name__.removeprefix("write_").removeprefix("native_")
    export = {"format": name, "files": "ann" if name == "aware" else "{participant}"}
    read_corrupted_copies(tmp_path, paths, files="reports.csv", exports={"it": export})
