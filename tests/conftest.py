"""Fixtures shared by all tests."""

import os
import signal
import sys
from pathlib import Path

import pytest

import stresspipe as api
from stresspipe import cli
from stresspipe.synthetic.demo import Demo
from stresspipe.synthetic.kemophone import KEmoPhone
from stresspipe.utils.cache import Cache
from tests.support import helpers
from tests.support.helpers import SMALL_DEMO, CommandResult


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """A cache directory that all pytest-xdist workers share."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "cache"
    helpers.SHARED_CACHE = Cache(directory)
    return directory


@pytest.fixture(autouse=True)
def _skip_figure_saving(request, monkeypatch):
    """Skip the layout and saving of figures, half of a small run's time, unless a test is marked `saves_figures`."""
    if not request.node.get_closest_marker("saves_figures"):
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **options: None)


@pytest.fixture
def stresspipe(request, tmp_path, shared_cache, monkeypatch, capsys):
    """A function that runs the command line in this process, and asserts that it succeeds unless `fails`."""

    # The shared cache holds reports with empty figures.
    cache = tmp_path / "figure_cache" if request.node.get_closest_marker("saves_figures") else shared_cache

    def run(*arguments, fails=False):
        defaults = {"paths.outputs": tmp_path / "outputs", "paths.cache": cache, "jobs": 1}
        overridden_keys = {str(argument).split("=")[0] for argument in arguments}
        default_overrides = [f"{key}={value}" for key, value in defaults.items() if key not in overridden_keys]
        monkeypatch.setattr(sys, "argv", ["stresspipe", *map(str, arguments), *default_overrides])
        monkeypatch.setattr(sys, "path", list(sys.path))
        interrupt_handler = signal.getsignal(signal.SIGINT)
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        signal.signal(signal.SIGINT, interrupt_handler)
        result = CommandResult(*capsys.readouterr())
        assert "Traceback" not in result.err
        assert bool(exit_info.value.code) == fails, result.err
        return result

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture(scope="session")
def demo_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    Demo(people=5, days=35).write(directory)
    return directory


@pytest.fixture(scope="session")
def small_best(tmp_path_factory):
    """The output directory of `experiment=best`, fitted on the participants of `demo_files`."""
    directory = tmp_path_factory.mktemp("small_best")
    path_overrides = (f"paths.outputs={directory}", f"paths.cache={directory}", "jobs=1")
    return api.run("action=fit", "experiment=best", "model.trees=10", *SMALL_DEMO, *path_overrides).folder


@pytest.fixture(scope="session")
def kemophone_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kemophone")
    KEmoPhone(people=3, worn=0.03).write(directory)
    return directory


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("STRESSPIPE_DATA"):
        pytest.skip("STRESSPIPE_DATA does not name the directory of real datasets")
    return Path(os.environ["STRESSPIPE_DATA"])
