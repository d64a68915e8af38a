"""`target=level`: units, metrics, prediction intervals, leakage, and the regressor variant of a model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from stresspipe import NotApplicable, Study
from stresspipe.models.baselines import EwmaBaseline, LastLabelBaseline
from stresspipe.models.classical import LinearRegressor, Logistic
from stresspipe.tasks.targets.regression import LevelDetectionTarget
from tests.support.helpers import SMALL_DEMO, evaluate, make_diary, open_study

LINEAR_OVERRIDES = ("target=level", "model=logistic", "features.answers=true", "split=group_kfold")
PREDICTION_COLUMNS = ["y_pred", "y_low", "y_high"]


class LogisticSubclass(Logistic):
    """A user's subclass, whose changes `LinearRegressor` would not have."""


def simulate_autocorrelated_responses(participant_count=6, day_count=60):
    """Simulate daily decimal responses from 1 to 5, as an EWMA of white noise plus measurement error."""
    responses, rng = (
        make_diary([f"p{index}" for index in range(participant_count)], day_count),
        np.random.default_rng(0),
    )
    latent_states = pd.Series(rng.normal(size=len(responses))).ewm(halflife=3).mean()
    return responses.assign(stress=np.clip(3 + 3 * latent_states + rng.normal(0, 0.3, len(responses)), 1, 5).round(2))


def compute_expanding_means(responses):
    """Compute the mean of each participant's earlier responses, with NaN for their first."""
    return responses.groupby("participant")["stress"].transform(lambda values: values.expanding().mean().shift())


def test_metrics_match_their_definitions():
    responses = simulate_autocorrelated_responses()
    # The default penalty overfits the many features of earlier responses on 360 rows.
    result = evaluate(*LINEAR_OVERRIDES, "model.C=0.01", study=Study.from_frames(responses, timezone="UTC"))
    predictions, metrics = result.predictions, result.metrics
    assert list(predictions) == ["participant", "time", "fold", "y_true", *PREDICTION_COLUMNS, "mean_so_far"]
    assert list(predictions["y_true"]) == list(responses["stress"])
    assert metrics["mae"] == pytest.approx(mean_absolute_error(predictions["y_true"], predictions["y_pred"]))
    assert metrics["rmse"] == pytest.approx(root_mean_squared_error(predictions["y_true"], predictions["y_pred"]))
    correlations = [rows["y_true"].corr(rows["y_pred"]) for _, rows in predictions.groupby("participant")]
    assert metrics["r_within"] == pytest.approx(np.mean(correlations))
    expanding_means = compute_expanding_means(responses)
    model_errors = (predictions["y_pred"] - predictions["y_true"])[expanding_means.notna()]
    expected_skill = 1 - (model_errors**2).mean() / ((expanding_means - responses["stress"]) ** 2).mean()
    assert 0.4 < metrics["skill"] == pytest.approx(expected_skill)
    assert metrics["baselines"]["person_mean"]["skill"] == 0
    assert metrics["intervals"]["skill"][0] < metrics["skill"] < metrics["intervals"]["skill"][1]
    assert metrics["baselines"]["training_mean"]["intervals"]["skill"][0] < 0


@pytest.mark.parametrize(
    "overrides", [LINEAR_OVERRIDES, ("target=level", "experiment=best_forecast")], ids=["detect", "forecast"]
)
def test_descending_scale_mirrors_the_predictions(overrides):
    responses = simulate_autocorrelated_responses()
    ascending = evaluate(*overrides, study=Study.from_frames(responses, timezone="UTC"))
    descending_study = Study.from_frames(responses.eval("stress = 4 - stress"), scale="3..-1", timezone="UTC")
    descending = evaluate(*overrides, study=descending_study)
    mirrored = 4 - descending.predictions[["y_true", "y_pred", "y_high", "y_low"]]
    np.testing.assert_allclose(mirrored, ascending.predictions[["y_true", *PREDICTION_COLUMNS]], atol=1e-4)
    assert "from 3 (lowest level) to -1 (highest level)" in descending.metrics["labels"][0]


def test_unevenly_spaced_scale_is_averaged_in_response_units():
    codes = [0, 1, 2, 5, 10]
    responses = make_diary(list("abcde")).assign(stress=lambda rows: np.array(codes)[rows["stress"] - 1])
    study = Study.from_frames(responses, scale=codes)
    predictions = evaluate("target=level", "model=person_mean", study=study).predictions
    expected = compute_expanding_means(responses)
    np.testing.assert_allclose(predictions["y_true"], responses["stress"], atol=1e-9)
    np.testing.assert_allclose(predictions["y_pred"][expected.notna()], expected.dropna(), atol=1e-9)


def test_text_responses_are_encoded_by_scale_position():
    codes = ["calm", "fine", "so-so", "tense", "awful"]
    responses = make_diary(list("abcde"))
    study = Study.from_frames(responses.assign(stress=np.array(codes)[responses["stress"] - 1]), scale=codes)
    result = evaluate("target=level", "model=last_answer", study=study)
    assert list(result.predictions["y_true"]) == list(responses["stress"])
    assert "positions on the scale calm, fine" in result.metrics["labels"][0]


@pytest.mark.parametrize("experiment", ["baseline1", "best"])
def test_prediction_ignores_current_and_future_responses(experiment):
    study, overrides = open_study(*SMALL_DEMO), ("target=level", f"experiment={experiment}", "split=group_kfold")
    original = evaluate(*overrides, study=study).predictions.query("participant == 'S02'")
    cutoff_ms = original["time"].iloc[50].value // 10**6
    is_future = (study.reports["participant"] == "S02") & (study.reports["time"] >= cutoff_ms)
    study.reports.loc[is_future, "level"] = 6 - study.reports.loc[is_future, "level"]
    perturbed = evaluate(*overrides, study=study).predictions.query("participant == 'S02'")
    assert not perturbed["y_true"].equals(original["y_true"])
    original, perturbed = original[PREDICTION_COLUMNS], perturbed[PREDICTION_COLUMNS]
    pd.testing.assert_frame_equal(perturbed[:51], original[:51], check_exact=True)
    assert perturbed.equals(original) == (experiment == "baseline1")


def test_permuted_responses_give_zero_correlation_and_nominal_coverage():
    study = open_study()
    study.reports["level"] = np.random.default_rng(0).permutation(study.reports["level"])
    metrics = evaluate("experiment=best", "model.trees=10", "target=level", "split=group_kfold", study=study).metrics
    assert metrics["r_within"] == pytest.approx(0, abs=0.07)
    assert 0.75 < metrics["interval_coverage"] < 0.92


@pytest.mark.parametrize("dataset", ["deepstress", "studentlife", "soccermon"])
@pytest.mark.parametrize(
    "overrides", [("split=group_kfold", "model=logistic", "selection=none"), ("experiment=best_forecast",)], ids=str
)
def test_prediction_interval_has_nominal_coverage_on_real_data(real_data, dataset, overrides):
    metrics = evaluate("target=level", f"data={dataset}", f"data.path={real_data / dataset}", *overrides).metrics
    assert 0.75 <= metrics["interval_coverage"] <= 0.85


def test_resolve_model_builds_the_regressor_variant_with_the_same_parameters():
    regressor = LevelDetectionTarget.resolve_model(Logistic(C=0.25))
    assert (type(regressor), regressor.C) == (LinearRegressor, 0.25)


def test_resolve_model_converts_a_baseline_without_modifying_it():
    classifier = EwmaBaseline()
    regressor = LevelDetectionTarget.resolve_model(classifier)
    assert (classifier.is_classifier, regressor.is_classifier) == (True, False)
    # Loading a saved model resolves its model again, which must keep the fitted attributes.
    assert LevelDetectionTarget.resolve_model(regressor) is regressor


@pytest.mark.parametrize("model_class", [LogisticSubclass, LastLabelBaseline])
def test_resolve_model_rejects_a_classifier_without_a_regressor_variant(model_class):
    with pytest.raises(NotApplicable, match=f"{model_class.__name__} is a classifier"):
        LevelDetectionTarget.resolve_model(model_class())
