"""Paths, patterns and zip members with the separators of Windows."""

import zipfile
from pathlib import PureWindowsPath

import pytest

from stresspipe.io.discovery import DataDirectory
from stresspipe.io.files import ZIP_MEMBER_SEPARATOR, DataFile
from tests.support.study_files import write_files


@pytest.mark.parametrize(
    ("path", "member"),
    [
        (r"C:\my.study\kim\Pulse.CSV.gz", None),
        (r"\\server\share\all.zip", "kim/Pulse.CSV.gz"),
        (r"C:\all.zip", f"kim.zip{ZIP_MEMBER_SEPARATOR}Pulse.CSV.gz"),
        (r"C:\all.zip", r"kim\Pulse.CSV.gz"),
    ],
)
def test_file_name_is_last_component_of_windows_path(path, member):
    file = DataFile(PureWindowsPath(path), member, ())
    assert (file.name, file.suffix) == ("Pulse.CSV.gz", ".csv")


def test_patterns_and_zip_members_accept_backslashes(tmp_path):
    write_files(tmp_path, {"watch/kim/a.csv": "", "watch/old/a.csv": ""})
    with zipfile.ZipFile(tmp_path / "watch.zip", "w") as archive:
        archive.writestr(r"lee\a.csv", "")
    files_by_participant = DataDirectory(tmp_path, ["watch\\old\\"]).find_tables([r".\watch\{participant}\**\a.csv"])
    assert files_by_participant.keys() == {"kim", "lee"}
