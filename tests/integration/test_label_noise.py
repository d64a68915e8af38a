"""Whole runs on simulated diaries: each label scores at chance on noise, and a planted effect is found."""

import pytest

from benchmarks.diary_noise import DiaryDesign
from benchmarks.noise import evaluate_label

LABELS = ["lead_4h", "episode_4h", "expanding_mean", "receptivity"]


def evaluate_quickly(label, has_stable_means, day_count=3, effect_size=0):
    design = DiaryDesign(
        40, day_count, has_stable_means, is_continuous=False, is_irregular=True, effect_size=effect_size
    )
    return evaluate_label(label, "best", design, 0, "model.trees=0", "split.folds=2")


@pytest.mark.parametrize("has_stable_means", [False, True])
@pytest.mark.parametrize("label", LABELS)
def test_label_scores_at_chance_on_noise(label, has_stable_means):
    metrics = evaluate_quickly(label, has_stable_means)
    assert metrics["lead"]["value"] < 0 or metrics["lead"]["p"] > 0.05
    for name in ("auc", "auc_within"):
        low, high = metrics["intervals"][name]
        assert low < metrics[f"{name}_null"] < high


@pytest.mark.parametrize("label", LABELS)
def test_planted_effect_gives_a_significant_lead(label):
    metrics = evaluate_quickly(label, has_stable_means=True, day_count=12, effect_size=0.8)
    assert metrics["lead"]["value"] > 0
    assert metrics["lead"]["p"] < 0.05
    assert metrics["auc_within"] > metrics["auc_within_null"] + 0.1


def test_model_that_reads_only_the_clock_has_a_null_auc_for_episodes():
    design = DiaryDesign(15, 14, has_stable_means=False, is_continuous=False, is_irregular=False)
    metrics = evaluate_label("episode_4h", "xgboost", design, 0, "selection=none", "split.folds=2")
    assert not metrics["reads_responses"]
    low, high = metrics["intervals"]["auc"]
    assert low < metrics["auc_null"] < high
