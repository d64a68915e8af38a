"""A config that comes with data or results runs no code."""

import sys

import pytest
import yaml

from tests.support.helpers import launch_command, make_diary, wait_for_command

READER_MODULE = """
import pathlib, pandas
pathlib.Path({marker!r}).touch()
class CsvReader:
    def read(self, name, file):
        return pandas.read_csv(file)
"""


@pytest.fixture
def study_directory(tmp_path):
    (directory := tmp_path / "received").mkdir()
    make_diary(list("abc"), 10).to_csv(directory / "reports.csv", index=False)
    return directory


def write_spec(directory, **keys):
    (directory / "study.yaml").write_text(yaml.safe_dump({"files": "reports.csv", "timezone": "UTC"} | keys))


@pytest.mark.parametrize(
    "make_spec",
    [
        lambda call: {"reader": call},
        lambda call: {"name": call},
        lambda call: {"ignore": [call]},
        lambda call: {"sensors": call},
        lambda call: {"daily": call},
        lambda call: {"survey": {"intake": {"files": "reports.csv", "reader": call}}},
        lambda call: {"sensors": {"pulse": call | {"files": "reports.csv"}}},
        lambda call: {"reader": {"_target_": "sklearn.svm.SVC", "C": call}},
    ],
)
def test_study_spec_calls_no_function(stresspipe, study_directory, make_spec):
    write_spec(study_directory, **make_spec({"_target_": "os.makedirs", "name": "created"}))
    assert "_target_" in stresspipe("data=study", f"data.path={study_directory}", fails=True).err
    assert not (study_directory.parent / "created").exists()


@pytest.mark.parametrize(
    "reader",
    [
        {"_target_": "zipfile.ZipFile", "file": "existing.txt", "mode": "w"},
        {"_target_": "stresspipe.serialization.model_file.zipfile.ZipFile", "file": "existing.txt", "mode": "w"},
        {"_target_": "pyarrow.OSFile", "path": "existing.txt", "mode": "w"},
        {"_target_": "numpy.memmap", "filename": "existing.txt", "mode": "w+", "shape": 1},
    ],
)
def test_class_that_is_no_reader_is_not_instantiated(stresspipe, study_directory, reader):
    (existing_file := study_directory.parent / "existing.txt").write_text("content")
    write_spec(study_directory, reader=reader)
    assert "reader._target_" in stresspipe("data=study", f"data.path={study_directory}", fails=True).err
    assert existing_file.read_text() == "content"


@pytest.mark.parametrize("key", ["model", "split", "seed", "table"])
def test_repeated_config_calls_no_function(stresspipe, study_directory, key):
    write_spec(study_directory)
    directory = stresspipe("data=study", f"data.path={study_directory}", "model=majority").output_directory
    config = yaml.safe_load((directory / "config.yaml").read_text())
    (directory / "config.yaml").write_text(
        yaml.safe_dump(config | {key: {"_target_": "os.makedirs", "name": "created"}})
    )
    assert key in stresspipe(f"repeat={directory}", fails=True).err
    assert not (study_directory.parent / "created").exists()


@pytest.mark.parametrize("is_inside", [True, False])
def test_data_directory_is_imported_from_only_with_config_dir(stresspipe, study_directory, monkeypatch, is_inside):
    marker, module = study_directory.parent / "imported", f"reader_{int(is_inside)}"
    (study_directory / f"{module}.py").write_text(READER_MODULE.format(marker=str(marker)))
    monkeypatch.chdir(study_directory if is_inside else study_directory.parent)
    write_spec(study_directory, reader={"_target_": f"{'' if is_inside else 'received.'}{module}.CsvReader"})
    arguments = ("action=inspect", "data=study", f"data.path={study_directory}")
    assert "within the data or output directory" in stresspipe(*arguments, fails=True).err
    assert not marker.exists()
    assert str(study_directory) not in sys.path
    stresspipe("--config-dir", study_directory, *arguments)
    assert marker.exists()


def test_working_directory_is_imported_from_if_it_holds_no_study(stresspipe, study_directory):
    marker = study_directory.parent / "imported"
    (study_directory.parent / "trusted_reader.py").write_text(READER_MODULE.format(marker=str(marker)))
    write_spec(study_directory, reader={"_target_": "trusted_reader.CsvReader"})
    stresspipe("action=inspect", "data=study", f"data.path={study_directory}")
    assert marker.exists()


def test_workers_import_plugins_of_later_jobs_but_no_module_from_the_data(study_directory):
    write_spec(study_directory)
    working_directory = study_directory.parent
    (working_directory / "custom_model.py").write_text(
        "import sklearn.naive_bayes as nb\nclass Model(nb.GaussianNB): pass\n"
    )
    models = "model._target_=stresspipe.models.classical.NaiveBayes,custom_model.Model"
    run = wait_for_command(
        launch_command(
            working_directory, "-m", "data=study", "data.path=received", "model=naive_bayes", models, "jobs=2"
        )
    )
    assert run.table["status"].tolist() == ["ok", "ok"]
    (study_directory / "joblib.py").write_text("open('imported', 'w')\n")
    wait_for_command(launch_command(study_directory, "data=study", "data.path=.", "model=naive_bayes", "jobs=2"))
    assert not (study_directory / "imported").exists()
