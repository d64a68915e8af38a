"""The naive baselines, compared with reference implementations in pandas."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from stresspipe.models.baselines import ConstantBaseline, EwmaBaseline, PersistenceBaseline
from stresspipe.steps.features.forecast_windows import Windows
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import SMALL_DEMO, configure, evaluate, make_diary, open_study


def compute_lagged_means(responses, make_window, fill_value):
    """Compute the mean over a pandas window of each participant's earlier levels, or `fill_value` if there is none."""
    means = responses.groupby("participant")["level"].transform(lambda levels: make_window(levels).mean().shift())
    return means.fillna(fill_value).round(9)


def build_forecast_windows(responses, directory):
    responses.to_csv(directory / "diary.csv", index=False)
    study = open_study("data=diary", f"data.path={directory}/diary.csv")
    return (
        configure("task=forecast", "model=person_mean").pipeline.make_samples(study, ExecutionContext(jobs=1)).windows
    )


def test_detection_expanding_mean_and_ewma_match_pandas():
    study = open_study(*SMALL_DEMO)
    baselines = evaluate(*SMALL_DEMO, "model=majority", study=study).metrics["baselines"]
    responses, expected_aucs = configure().preprocessing.select_responses(study)[0], []
    ewma_windows = [partial(pd.Series.ewm, halflife=half_life) for half_life in (0.5, 1, 2, 3, 5, 8, 16, 32)]
    for participant, test_rows in responses.groupby("participant"):
        train_rows = responses[responses["participant"] != participant]
        compute_means = partial(compute_lagged_means, fill_value=train_rows["level"].mean())
        correlations = [compute_means(train_rows, window).corr(train_rows["level"] > 3) for window in ewma_windows]
        windows = (pd.Series.expanding, ewma_windows[np.argmax(correlations)])
        expected_aucs.append(
            [roc_auc_score(test_rows["level"] > 3, compute_means(test_rows, window)) for window in windows]
        )
    expanding_mean_auc, ewma_auc = np.mean(expected_aucs, axis=0)
    assert baselines["person_mean"]["auc"] == pytest.approx(expanding_mean_auc)
    assert baselines["fading_mean"]["auc"] == pytest.approx(ewma_auc)


def test_ewma_has_the_same_auc_as_model_and_as_baseline_on_deepstress(real_data):
    overrides = ("data=deepstress", f"data.path={real_data}/deepstress", "experiment=fading_mean", "calibration=none")
    metrics = evaluate(*overrides).metrics
    assert metrics["auc"] == metrics["baselines"]["fading_mean"]["auc"] == pytest.approx(0.735, abs=0.001)


def test_forecast_expanding_mean_includes_days_before_the_history(tmp_path):
    responses = make_diary(days=60)
    expected = responses.groupby("participant")["stress"].expanding().mean().to_numpy().reshape(3, 60)[:, :-1]
    np.testing.assert_allclose(build_forecast_windows(responses, tmp_path).mean_so_far(), expected.ravel())


@pytest.mark.parametrize(("repeat_probability", "expected_half_lives"), [(0.9, (0.5, 1, 2)), (0, (13, 21, 34))])
def test_forecast_ewma_half_life_adapts_to_the_autocorrelation(tmp_path, repeat_probability, expected_half_lives):
    responses = make_diary(list("abcdefgh"), days=120)
    is_redrawn = np.random.default_rng(0).random(len(responses)) >= repeat_probability
    responses["stress"] = responses["stress"].where(is_redrawn).ffill().bfill()
    assert EwmaBaseline().fit_windows(build_forecast_windows(responses, tmp_path)).half_life_ in expected_half_lives


@pytest.mark.parametrize(
    ("baseline_class", "expected_classes", "expected_levels"),
    [(ConstantBaseline, [0, 0], [2, 2]), (PersistenceBaseline, [1, 0], [5, 2])],
)
def test_forecast_falls_back_on_the_training_constant_without_history(
    baseline_class, expected_classes, expected_levels
):
    history, future = np.array([[1, 5, 0], [0, 0, 0]]), np.array([[1], [3]])
    windows = Windows(np.array(["a", "b"]), np.array([10, 10]), history, future, np.array([-1, 0, 0, 0, 1, 1]))
    classifier, regressor = (baseline_class(is_classifier=value).fit_windows(windows) for value in (True, False))
    assert classifier.forecast(windows, 1).ravel().tolist() == expected_classes
    assert regressor.levels(windows, 1).ravel().tolist() == expected_levels
