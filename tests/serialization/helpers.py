"""A small study on disk, on which the tests fit and apply saved models."""

import numpy as np
import pandas as pd
import yaml

from tests.support.helpers import make_diary

FEW_TREES = "model.trees=10"
HEART = {"kind": "level", "files": "heart/{participant}.csv", "columns": ["bpm"], "standardise": True}
STUDY_SPEC = {"timezone": "Europe/Oslo", "files": "reports.csv", "sensors": {"heart": HEART}}


def write_study(directory, **spec_changes):
    """Write five participants whose heart rate, a minute before each response, is linear in that response."""
    responses = make_diary(["ann", "bodil", "carl", "dagny", "erik"])
    (directory / "heart").mkdir(parents=True, exist_ok=True)
    responses.to_csv(directory / "reports.csv", index=False)
    times = responses["time"].dt.as_unit("ms").astype("int64") - 60_000
    pulse = 60 + 5 * responses["stress"] + np.random.default_rng(0).normal(0, 3, len(responses))
    for participant, rows in pd.DataFrame({"time": times, "bpm": pulse}).groupby(responses["participant"]):
        rows.to_csv(directory / "heart" / f"{participant}.csv", index=False)
    (directory / "study.yaml").write_text(yaml.safe_dump(STUDY_SPEC | spec_changes))
    return directory


def edit_csv(path, transform):
    transform(pd.read_csv(path)).to_csv(path, index=False)
