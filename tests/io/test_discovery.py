"""File discovery: directory depth, symbolic links, nested zips, `ignore` and the file count limit."""

import io
import os
import zipfile
from pathlib import Path

import pytest

from stresspipe import UserError
from stresspipe.data import loader
from stresspipe.io import discovery
from stresspipe.io.discovery import DataDirectory
from tests.support.helpers import open_study
from tests.support.study_files import write_files

DIARY = "participant,time,stress\nkim,2025-05-06 11:00,4\n"


def make_zip(contents):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("depth", [9, 60])
def test_export_is_read_at_any_depth(tmp_path, depth):
    rows = "".join(f"{1746518400000 + minute * 60000},{60 + minute}\n" for minute in range(17))
    description = (
        "timezone: UTC\nfiles: diary.csv\nexports: {band: {format: embraceplus, files: 'e/**/{participant}-SN*'}}"
    )
    table = f"e/{'d/' * (depth - 2)}kim-SN4/2-2-kim_2025-05-06_pulse-rate.csv"
    write_files(
        tmp_path, {"diary.csv": DIARY, "study.yaml": description, table: f"timestamp_unix,pulse_rate_bpm\n{rows}"}
    )
    [stream] = open_study("data=study", f"data.path={tmp_path}").person("kim").streams.values()
    assert list(stream.values) == list(range(60, 77))


@pytest.mark.parametrize("pattern", ["site/diary.csv", "site/**/diary.csv"])
def test_deeper_file_that_its_pattern_misses_raises(tmp_path, pattern):
    deep_file = f"{'d/' * 12}site/diary.csv"
    description = f"timezone: UTC\nfiles: {pattern}"
    write_files(tmp_path, {"site/diary.csv": DIARY, deep_file: DIARY.replace("kim", "lee"), "study.yaml": description})
    with pytest.raises(UserError, match="is nested deeper"):
        open_study("data=study", f"data.path={tmp_path}")


def test_symbolic_link_cycles_terminate_and_lose_no_file(tmp_path):
    names = [f"p{index}" for index in range(15)]
    write_files(root := tmp_path / "study", {f"{name}/a.csv": name for name in names})
    write_files(tmp_path, {"elsewhere/a.csv": "linked"})
    for name in names:
        (root / name / "root").symlink_to(root)
        for other in names:
            (root / name / other).symlink_to(root / other)
    (root / "loop").symlink_to(root / "loop")
    (root / "q1").symlink_to(tmp_path / "elsewhere")
    (root / "q2").symlink_to(tmp_path / "elsewhere")
    directory = DataDirectory(root)
    assert directory.find_tables(["{participant}/a.csv"]).keys() == {*names, "q1", "q2"}
    assert len(directory.find_entries("a.csv")) == 15 * 15 + 2


def test_nested_zips_are_read_up_to_max_depth(tmp_path):
    content = make_zip({"diary.csv": DIARY})
    for _ in range(discovery._MAX_ZIP_DEPTH - 1):
        content = make_zip({"inner.zip": content})
    write_files(tmp_path, {"outer.zip": content})
    [file] = DataDirectory(tmp_path).find_tables(["diary.csv"])[None]
    with file.open() as stream:
        assert stream.read().decode() == DIARY
    write_files(tmp_path, {"outer.zip": make_zip({"inner.zip": content})})
    with pytest.raises(UserError, match="limit of 4 nested zips"):
        DataDirectory(tmp_path)


def test_ignored_paths_are_neither_counted_nor_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "_MAX_FILE_COUNT", 10)
    unused = {name.format(index): "" for name in ("photos/raw/{}.jpg", "{}.log") for index in range(11)}
    archives = {"old.zip": "corrupt", "older.zip": "corrupt", "new.zip": make_zip({"bad.zip": "corrupt", "a.csv": ""})}
    write_files(tmp_path, {"diary.csv": DIARY, **unused, **archives})
    with pytest.raises(UserError, match="limit of 10 files"):
        DataDirectory(tmp_path)
    scanned_paths, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned_paths.append(Path(path)) or scandir(path))
    directory = DataDirectory(tmp_path, ["photos/raw", "photos", "*.log", "old", "older.zip", "new/bad"])
    assert [entry.relative_path for entry in directory.find_entries("*")] == ["diary.csv", "new/a.csv"]
    assert scanned_paths == [tmp_path]


def test_unlistable_directory_raises(tmp_path, monkeypatch):
    write_files(tmp_path, {"kim/diary.csv": DIARY, "lee/diary.csv": DIARY})
    scandir = os.scandir

    def raise_permission_error(path):
        if Path(path).name == "lee":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", raise_permission_error)
    with pytest.raises(UserError, match="lee cannot be listed: Permission denied"):
        DataDirectory(tmp_path)


def test_copy_detection_hashes_each_file_once(tmp_path, monkeypatch):
    diaries = {f"p{index}/diary.csv": f"time,stress\n2025-05-06 11:{index},4\n" for index in range(10, 30)}
    copies = {f"backup/{name}": content for name, content in diaries.items()}
    write_files(tmp_path, {**diaries, **copies, "study.yaml": "timezone: UTC\nfiles: '{participant}/diary.csv'"})
    hashed_files, compute_digest = [], loader._compute_content_digest
    monkeypatch.setattr(
        loader, "_compute_content_digest", lambda file: hashed_files.append(file) or compute_digest(file)
    )
    assert len(open_study("data=study", f"data.path={tmp_path}").people) == 20
    assert len(hashed_files) == len(set(hashed_files)) == 40
