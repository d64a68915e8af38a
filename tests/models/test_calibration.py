"""Probability calibration for unseen participants, and the decision rule of forecasters."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

from stresspipe.evaluation.metrics import compute_auc_by_group
from stresspipe.models.calibration import DecisionRule, HeldOutCalibration
from stresspipe.models.training import InnerCrossValidation
from tests.support.helpers import SMALL_DEMO, evaluate, open_study

NO_EFFECT = ("data.synthetic.people=8", "data.synthetic.days=35", "data.synthetic.effect=0")


def test_calibration_preserves_labels_and_auc_and_lowers_brier_score_on_noise():
    calibrated, raw = evaluate(*NO_EFFECT), evaluate(*NO_EFFECT, "calibration=none")
    assert calibrated.metrics["brier"] < calibrated.metrics["brier_constant"] + 0.003 < raw.metrics["brier"] - 0.01
    assert calibrated.predictions["y_pred"].equals(raw.predictions["y_pred"])
    assert calibrated.metrics["auc"] == pytest.approx(raw.metrics["auc"])


def test_saved_model_is_calibrated_for_unseen_participants(stresspipe):
    model_directory = stresspipe("action=fit", *NO_EFFECT).output_directory
    predictions = stresspipe(
        "action=predict", f"saved={model_directory}", *NO_EFFECT, "data.synthetic.seed=1"
    ).read_parquet()
    prevalence = (open_study(*NO_EFFECT, "data.synthetic.seed=1").reports["level"] > 3).mean()
    assert np.sqrt(((predictions["y_prob"] - prevalence) ** 2).mean()) < 0.06


def test_self_calibrating_model_is_recalibrated_after_resampling():
    metrics = evaluate(*NO_EFFECT, "model=blend", "selection=none", "split=group_kfold").metrics
    assert metrics["brier"] < metrics["brier_constant"] + 0.003


def test_calibration_ignores_test_participant_responses():
    study, overrides = open_study(*SMALL_DEMO), ("model=logistic", "selection=none")
    before = evaluate(*overrides, study=study).predictions.query("participant == 'S02'")
    is_participant = study.reports["participant"] == "S02"
    study.reports.loc[is_participant, "level"] = 6 - study.reports.loc[is_participant, "level"]
    after = evaluate(*overrides, study=study).predictions.query("participant == 'S02'")
    assert after["y_prob"].equals(before["y_prob"])


def test_calibration_corrects_overconfidence_and_preserves_order_of_extreme_scores():
    rng, participant_ids = np.random.default_rng(0), pd.Series(np.arange(8000) // 1000)
    log_odds = rng.normal(-1, 0.7, 8000)
    true_probabilities, scores = expit(log_odds), expit(2 * log_odds + 2)
    labels = rng.random(8000) < true_probabilities
    inner_cv = InnerCrossValidation(lambda train_indices: scores, participant_ids, labels, np.arange(7000))
    calibration = HeldOutCalibration().fit(inner_cv)
    assert np.abs(calibration.calibrate_scores(scores) - true_probabilities).mean() < 0.015
    extreme_probabilities = calibration.calibrate_scores(np.array([0, 1e-200, 1e-30, 0.5, 1 - 1e-12, 1]))
    assert compute_auc_by_group(np.arange(6) % 2, extreme_probabilities, np.arange(6) // 2).tolist() == [1, 1, 1]


def test_auto_balance_maximises_macro_f1_if_the_minority_class_is_never_most_probable():
    rng = np.random.default_rng(0)
    minority_probabilities = rng.uniform(0, 0.45, (2000, 1)) ** 2 * 2
    probabilities = np.stack([1 - minority_probabilities, minority_probabilities], axis=-1)
    y_true = (rng.random(minority_probabilities.shape) < minority_probabilities).astype(int)

    def compute_macro_f1(rule):
        return f1_score(y_true, rule.fit(probabilities, y_true).predict_classes(probabilities), average="macro")

    auto_score = compute_macro_f1(DecisionRule())
    assert auto_score == max(compute_macro_f1(DecisionRule(balance=step / 20)) for step in range(21))
    assert auto_score > compute_macro_f1(DecisionRule(balance=0)) + 0.1


@pytest.mark.parametrize(
    "model_overrides", [["model=pool"], ["model=lstm", "model.max_steps=100"]], ids=["pool", "lstm"]
)
def test_decision_rule_applies_to_the_model_and_the_baselines(model_overrides):
    overrides = ("task=forecast", "split.folds=2", *model_overrides)
    unbalanced, balanced = (evaluate(*overrides, rule) for rule in ("decision=likeliest", "decision.balance=1"))
    assert balanced.predictions["y_pred"].mean() > unbalanced.predictions["y_pred"].mean()
    for name in ("own_mode", "person_mean", "fading_mean"):
        assert balanced.metrics["baselines"][name]["recall"] != unbalanced.metrics["baselines"][name]["recall"]
