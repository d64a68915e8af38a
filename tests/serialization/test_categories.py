"""Pseudonymisation of category values in a saved model."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe import Study
from stresspipe.data.collection import StudyCollection
from stresspipe.experiment.actions import fit_model
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import configure, make_diary


def create_study(networks, **sensor_keys):
    responses = make_diary(list("abcdef"), 30)
    is_high = responses["stress"] > 3
    responses["company"] = np.where(is_high, "Secret-Friend", "alone")
    readings = responses.assign(time=responses["time"] - pd.Timedelta(minutes=5), network=np.where(is_high, *networks))
    return Study.from_frames(
        responses,
        timezone="UTC",
        columns={"context": ["company"]},
        sensors={"wifi": {"kind": "state", "table": readings, "column": "network", **sensor_keys}},
        survey=pd.DataFrame({"participant": list("abcdef"), "town": ["Secret Town", "Oslo"] * 3}),
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("sensor_keys", "overrides"),
    [
        ({}, ("experiment=best", "features.survey=true", "features.context=true")),
        ({}, ("model=logistic", "personalization=similar_user", "personalization.clusters=2")),
        ({}, ("model=logistic", "personalization=multi_task", "personalization.by=sensors")),
        ({}, ("experiment=best_forecast",)),
        ({"values": ["Secret#Home=5G", "eduroam"]}, ("model=logistic",)),
        ({"labels": {"Secret#Home=5G": "home", "eduroam": "work"}}, ("model=logistic",)),
    ],
)
def test_saved_model_stores_no_category_value_and_predicts_identically(tmp_path, sensor_keys, overrides):
    study = create_study(("Secret#Home=5G", "eduroam"), **sensor_keys)
    model = fit_model(StudyCollection.from_data(study), configure(*overrides).pipeline, 0, ExecutionContext(jobs=1))
    files = model.to_files()
    arrays = zipfile.ZipFile(io.BytesIO(files["model.npz"]))
    content = (
        b"".join(map(arrays.read, arrays.namelist())).replace(b"\0", b"")
        + json.dumps(json.loads(files["model.json"])).encode()
    )
    assert b"secret" not in content.lower()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    in_memory = api.load(tmp_path)
    in_memory._model = model
    new_studies = [study] if sensor_keys else [study, create_study(("Other Home", "eduroam"))]
    for new_study in new_studies:
        pd.testing.assert_frame_equal(api.load(tmp_path).predict(new_study), in_memory.predict(new_study))
