"""The contract of every detection option: its fit reads no test row, and its saved model predicts identically."""

import copy

import numpy as np
import pandas as pd
import pytest

from stresspipe.data.collection import StudyCollection
from stresspipe.serialization.model_file import SavedModel
from stresspipe.serialization.provenance import Provenance
from stresspipe.steps.features.autoregressive import LAG_STATISTICS
from stresspipe.utils.cache import Cache
from stresspipe.utils.outputs import write_files
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import clone_with_seed
from tests.support.helpers import SMALL_DEMO, configure, list_options, open_study

FORECASTERS = {"chaos_knn", "chaos_lstm", "daily_stack", "lstm", "own_mode", "persistence", "pool"}
CLASSIFICATION_ONLY_PREFIXES = ("resampling", "calibration", "model=naive_bayes", "model=last_label")
FEATURE_OVERRIDES = ("features.window_minutes=null", "features.answers=true", "features.last_label=true")
FAST_FIT_OVERRIDES = {
    "model=xgboost_tuned": ["model.trials=2", "model.max_trees=20"],
    "model=mlp": ["model.max_epochs=20"],
}
CLASSIFICATION_CASES = [
    f"{group}={option}"
    for group in ("preparation", "selection", "resampling", "model", "personalization", "calibration")
    for option in list_options(group)
    if option not in FORECASTERS
]
REGRESSION_CASES = [
    f"target=level {case}" for case in CLASSIFICATION_CASES if not case.startswith(CLASSIFICATION_ONLY_PREFIXES)
]


@pytest.fixture(scope="module")
def study():
    return open_study(*SMALL_DEMO)


@pytest.mark.parametrize("case", CLASSIFICATION_CASES + REGRESSION_CASES)
def test_option_ignores_test_rows_and_round_trips_through_model_file(case, study, tmp_path, shared_cache):
    overrides = case.split()
    task = configure(*overrides, *FAST_FIT_OVERRIDES.get(overrides[-1], []), *FEATURE_OVERRIDES).pipeline
    samples = task.make_samples(study, ExecutionContext(Cache(shared_cache), jobs=1))
    is_train = samples.rows.groupby("participant").cumcount() < 60
    train_indices, test_indices = np.flatnonzero(is_train), np.flatnonzero(~is_train)
    provenance = Provenance.from_training_data(StudyCollection.from_data(study), task, samples)
    fitted_task = clone_with_seed(task, 0).fit(samples, train_indices, Cache())
    predictions = fitted_task.evaluate_rows(samples, test_indices).predictions
    if task.target == "high":
        assert predictions["y_prob"].between(0, 1).all()
        assert set(predictions["y_pred"]) <= {0, 1}
    else:
        assert predictions.eval("1 <= y_low <= y_pred <= y_high <= 5").all()
        assert predictions.eval("y_low <= y_true <= y_high").mean() > 0.6

    model_files = SavedModel(fitted_task, provenance).to_files()
    write_files(tmp_path, model_files)
    loaded_task = SavedModel.load(tmp_path).prepare_for(study, "cpu").task
    pd.testing.assert_frame_equal(loaded_task.evaluate_rows(samples, test_indices).predictions, predictions)

    if not task.preparation.get_leakage_reasons():
        altered_samples = copy.deepcopy(samples)
        features = altered_samples.inputs.table.values
        features.iloc[test_indices] = features.iloc[test_indices[::-1]].to_numpy()
        altered_samples.rows.loc[test_indices, ["level", *LAG_STATISTICS]] = 1.0
        refitted_task = clone_with_seed(task, 0).fit(altered_samples, train_indices, Cache())
        assert SavedModel(refitted_task, provenance).to_files() == model_files
