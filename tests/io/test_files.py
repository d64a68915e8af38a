"""Size limits: a small file that would exhaust the memory raises an error that names the limit."""

import gzip
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

from stresspipe import UserError
from stresspipe.io import files
from tests.io.helpers import read_responses
from tests.support.helpers import ROOT

HEADER = b"participant,time,stress\n"
MEGABYTE = 2**20
# Runs in a subprocess: a hard resource limit cannot be raised again, and a native library aborts on exceeding it.
READ_STUDIES_SCRIPT = """
import pathlib, resource, sys
from stresspipe import Study, UserError
from stresspipe.data.spec import describe
from stresspipe.utils.parallel import ExecutionContext

resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120,) * 2)
for directory in pathlib.Path(sys.argv[1]).iterdir():
    exports = {"it": {"format": "apple_health", "files": "{participant}"}} if (directory / "ann").exists() else {}
    try:
        spec = describe({"path": str(directory), "files": "diary.*", "exports": exports})
        study = Study(spec, ExecutionContext(jobs=1))
        print(directory.name, "was read:", len(study.person("ann").streams))
    except UserError as error:
        print(directory.name, error)
"""


def write_gzipped_json(directory):
    (directory / "diary.json.gz").write_bytes(gzip.compress(b" " * 10 * MEGABYTE) * 150)


def write_zipped_text(directory):
    with zipfile.ZipFile(directory / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("diary.csv", HEADER + b"\n" * 100 * MEGABYTE)


def write_distant_cell(directory):
    workbook = openpyxl.Workbook()
    workbook.active.append(HEADER.decode().split(","))
    workbook.active["XFD1048576"] = "x"
    workbook.save(directory / "diary.xlsx")


def write_too_many_responses(directory):
    rows = pd.DataFrame({"participant": "ann", "time": 1_700_000_000, "stress": 1}, range(2_100_000))
    rows.to_parquet(directory / "diary.parquet")


def make_apple_health_writer(content):
    def write(directory):
        (directory / "diary.csv").write_bytes(HEADER + b"ann,1700000000,1\n")
        (directory / "ann").mkdir()
        (directory / "ann" / "export.xml").write_bytes(content)

    return write


def make_table_writer(make_content, suffix):
    def write(directory):
        if suffix == ".zip":
            with zipfile.ZipFile(directory / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("diary.csv", make_content())
        else:
            content = gzip.compress(make_content(), 6) if suffix else make_content()
            (directory / f"diary.csv{suffix}").write_bytes(content)

    return write


ROW = b"ann,1700000000,1"
LONG_ROWS = {
    "long_row": (lambda: HEADER + ROW + b" " * 40 * MEGABYTE + b"\n" + ROW + b"\n", ""),
    "long_last_row": (lambda: HEADER + ROW + b"\n" + b"x" * 40 * MEGABYTE, ".gz"),
    "long_only_row": (lambda: b"x" * 40 * MEGABYTE, ".zip"),
    "long_header": (lambda: b"x" * 40 * MEGABYTE + HEADER + ROW, ".gz"),
}
BLANK_LINES = {
    "blank_lines": (lambda: HEADER + ROW + b"\n" * 40 * MEGABYTE, ".gz"),
    "blank_crlf_lines": (lambda: HEADER + ROW + b"\r\n" * 3 * MEGABYTE, ".zip"),
    "blank_cells": (lambda: HEADER + b",,\n" * 3 * MEGABYTE + ROW, ".gz"),
    "only_blank_lines": (lambda: b"\r" * 3 * MEGABYTE, ".gz"),
}
NESTED_ENTITIES = b'<!DOCTYPE HealthData [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;&a;">]><HealthData>&b;</HealthData>'
CASES = {
    "gzipped_json": (write_gzipped_json, "500 times its size"),
    "zipped_text": (write_zipped_text, "500 times its size"),
    "gzipped_text": (make_table_writer(lambda: HEADER + b"\n" * 100 * MEGABYTE, ".gz"), "500 times its size"),
    **{name: (make_table_writer(*case), "row over the limit of 32 MB") for name, case in LONG_ROWS.items()},
    **{name: (make_table_writer(*case), "limit of 2,000,000 blank lines") for name, case in BLANK_LINES.items()},
    "wide_header": (
        make_table_writer(lambda: b"x" * 2 * MEGABYTE + b"," + HEADER + ROW, ""),
        "header is over the limit",
    ),
    "distant_cell": (write_distant_cell, "extends to XFD1048576"),
    "too_many_responses": (write_too_many_responses, "limit of 2,000,000"),
    "deep_xml": (make_apple_health_writer(b"<HealthData>" + b"<a>" * MEGABYTE), "10,000 levels"),
    "long_element": (make_apple_health_writer(b'<HealthData><Record a="' + b"x" * 3 * MEGABYTE), "1 MB in one element"),
    "entities": (make_apple_health_writer(NESTED_ENTITIES), "undefined entity"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA limits memory only on Linux")
def test_oversized_files_raise_within_memory_and_cpu_limits(tmp_path):
    for name, (write, _) in CASES.items():
        (tmp_path / name).mkdir()
        write(tmp_path / name)
    process = subprocess.run(
        [sys.executable, "-c", READ_STUDIES_SCRIPT, tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    output_by_case = dict(line.split(" ", 1) for line in process.stdout.splitlines())
    mismatches = {
        name: output_by_case[name] for name, (_, message) in CASES.items() if message not in output_by_case[name]
    }
    assert mismatches == {}


def test_gzip_file_over_size_limit_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MAX_IN_MEMORY_FILE_BYTES", 10**5)
    (tmp_path / "d.json.gz").write_bytes(gzip.compress(b" " * 10**7))
    with pytest.raises(UserError, match="over the limit"):
        read_responses(tmp_path / "d.json.gz")
