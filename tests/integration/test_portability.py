"""Runs in other environments: with an unwritable home directory, and in a launcher's own processes."""

import os
import subprocess
import sys

import pandas as pd
import pytest

from tests.support.helpers import CommandResult, launch_command, make_diary, wait_for_command
from tests.support.study_files import write_files


def test_unwritable_home_and_installation_do_not_change_predictions(stresspipe, tmp_path, monkeypatch):
    make_diary(days=15).to_csv(tmp_path / "d.csv", index=False)
    overrides = ("data=diary", "data.path=d.csv", "model=fading_mean", "jobs=1")
    expected = stresspipe(*overrides).read_parquet()
    for name in [name for name in os.environ if name.startswith(("XDG_", "NUMBA_", "MPL"))]:
        monkeypatch.delenv(name)
    # Not even root can create a directory below a file.
    monkeypatch.setenv("HOME", str(tmp_path / "d.csv" / "home"))
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserWideCacheLocator")
    program = "import stresspipe.cli, stresspipe.utils.statistics; stresspipe.cli.main()"
    process = subprocess.run([sys.executable, "-c", program, *overrides], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    pd.testing.assert_frame_equal(CommandResult(process.stdout, process.stderr).read_parquet(), expected)


PLUGIN_MODULE = """
import pandas as pd
from sklearn.naive_bayes import GaussianNB
from stresspipe.sensors.generic import EventSensor

class PluginModel(GaussianNB): ...
class PluginSensor(EventSensor): ...
class PluginReader:
    def read(self, name, file):
        return pd.read_csv(file, sep="~")
"""
PLUGIN_STUDY = """
timezone: UTC
files: d.txt
reader: {_target_: site_code.PluginReader}
sensors: {taps: {_target_: site_code.PluginSensor, files: taps.csv}}
"""


@pytest.mark.parametrize("is_absolute", [False, True])
def test_submitit_jobs_import_plugins_from_config_directory(tmp_path, is_absolute):
    responses = make_diary(days=15)
    files = {
        "d.txt": responses.to_csv(sep="~", index=False),
        "taps.csv": responses.assign(time=responses["time"] - pd.Timedelta(minutes=5)).to_csv(index=False),
        "study.yaml": PLUGIN_STUDY,
        "conf/site_code.py": PLUGIN_MODULE,
        "conf/model/plugin.yaml": "_target_: site_code.PluginModel",
    }
    write_files(tmp_path / "study", files)
    (working_directory := tmp_path / "elsewhere").mkdir()
    config_directory = tmp_path / "study" / "conf" if is_absolute else "../study/conf"
    overrides = ("data=study", "data.path=../study", "model=plugin", "selection=none", "data.sensors.taps.period=none")
    flags = ("--config-dir", config_directory, "-m", "hydra/launcher=submitit_local")
    assert list(wait_for_command(launch_command(working_directory, *flags, *overrides, "jobs=2")).table["status"]) == [
        "ok"
    ]
