"""A saved model, and new data to apply it to."""

import pytest

import stresspipe as api
from tests.serialization.helpers import write_study


@pytest.fixture(scope="package")
def model_directory(tmp_path_factory):
    directory = write_study(tmp_path_factory.mktemp("trained"))
    overrides = ("action=fit", "model=logistic", "data=study", f"data.path={directory}", "jobs=1")
    return api.run(*overrides, f"paths.outputs={directory}/outputs", f"paths.cache={directory}/cache").folder


@pytest.fixture
def predictor(stresspipe, model_directory, tmp_path):
    """A function that runs `action=predict` on the study in `new`, which is a copy of the training data."""

    def run_prediction(*overrides, model=model_directory, **options):
        data_overrides = ("data=study", f"data.path={tmp_path}/new")
        return stresspipe("action=predict", f"saved={model}", *data_overrides, *overrides, **options)

    write_study(tmp_path / "new")
    return run_prediction
