import numpy as np
import pandas as pd
import pytest

from stresspipe.steps.alignment import PastAlignment
from tests.steps.helpers import make_table
from tests.support.helpers import evaluate
from tests.support.synthetic_diaries import generate_responses, make_study


@pytest.mark.parametrize("within", ["person", "study"])
def test_alignment_equals_zscore_against_strictly_earlier_rows(within):
    X = make_table({"x": np.random.default_rng(0).normal(5, 3, 60)}, np.arange(60) // 20).sample(frac=1, random_state=0)
    aligned = PastAlignment(within=within, prior_rows=1e-9).fit(X).transform(X)
    history = X.query("time < 12" + (" and participant == 1" if within == "person" else ""))["x"]
    predictive_std = history.std() * np.sqrt(1 + 1 / len(history))
    expected = (X.loc[(1, 12), "x"] - history.mean()) / predictive_std
    assert aligned.loc[(1, 12), "x"] == pytest.approx(expected, abs=1e-4)


def test_alignment_removes_participant_offset():
    responses = generate_responses(10, 30)
    offsets = responses["participant"].str[1:].astype(int) * 20
    readings = responses.assign(time=responses["time"] - pd.Timedelta(minutes=1), x=responses["stress"] + offsets)
    study = make_study(responses, sensors={"sensor": {"table": readings, "kind": "level", "columns": ["x"]}})
    # The relation is linear. XGBoost adds overfitting that moves the AUC by 0.03 between seeds.
    overrides = (
        "model=logistic",
        "split=group_kfold",
        "calibration=none",
        "selection=none",
        "features.window_minutes=null",
    )
    standardised_auc, aligned_auc = (
        evaluate(*overrides, f"preparation={option}", study=study).metrics["auc_within"]
        for option in ("standardise", "own_past")
    )
    assert aligned_auc > 0.95 > 0.7 > standardised_auc
