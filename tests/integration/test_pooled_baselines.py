"""Pooled noise studies that differ in prevalence: knowing a row's study must give the model no lead."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.data.collection import StudyCollection
from stresspipe.models.baselines import ConstantBaseline, EwmaBaseline
from stresspipe.models.training import SCORE_COLUMN
from stresspipe.steps.features.autoregressive import compute_lag_statistics_before
from tests.integration.test_evaluation_proper_scores import simulate_diary
from tests.support.helpers import evaluate

SHIFT_BY_STUDY = {"calm": -1.0, "tense": 1.2}


def simulate_tables(response_count):
    return {
        name: simulate_diary(40, response_count, shift=shift, seed=seed)
        for seed, (name, shift) in enumerate(SHIFT_BY_STUDY.items())
    }


def evaluate_pooled(response_count, *overrides):
    tables = simulate_tables(response_count)
    studies = [Study.from_frames(table, timezone="UTC", name=name) for name, table in tables.items()]
    return evaluate(*overrides, study=StudyCollection.from_studies(studies)).metrics


@pytest.mark.parametrize(
    ("experiment", "target", "response_count"),
    [("best", "high", 6), ("best", "level", 6), ("best_forecast", "level", 24)],
)
def test_study_membership_gives_the_model_no_lead(experiment, target, response_count):
    metrics = evaluate_pooled(response_count, f"experiment={experiment}", f"target={target}", "split=group_kfold")
    for scores in metrics["studies"].values():
        assert scores["lead"]["value"] < 0 or scores["lead"]["p"] > 0.05


@pytest.mark.parametrize("baseline_class", [ConstantBaseline, EwmaBaseline])
def test_training_study_gets_a_separate_fit_and_an_unseen_study_the_shared_fit(baseline_class):
    tables = [table.assign(study=name) for name, table in simulate_tables(6).items()]
    rows = pd.concat(tables, ignore_index=True).rename(columns={"stress": "level"})
    rows = rows.assign(participant=rows["study"] + rows["participant"], threshold=3.0)
    rows = rows.join(compute_lag_statistics_before(rows))

    def predict(train_rows, test_rows):
        baseline = baseline_class().fit_responses(train_rows, (train_rows["level"] > 3).to_numpy(int), 5)
        return baseline.predict_calibrated(test_rows)[:, SCORE_COLUMN]

    calm = rows[rows["study"] == "calm"]
    np.testing.assert_allclose(predict(rows, calm), predict(calm.drop(columns="study"), calm))
    np.testing.assert_allclose(predict(rows, calm.assign(study="new")), predict(rows.drop(columns="study"), calm))
    assert predict(rows, calm).mean() == pytest.approx((calm["level"] > 3).mean(), abs=0.01)
