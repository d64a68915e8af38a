"""The baselines and the models of episode and expanding-mean labels, against closed forms for independent responses."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.noise import cross_validate_quickly
from stresspipe import Study
from stresspipe.data.study import ResponseSpec
from stresspipe.steps.preprocessing import Preprocessing
from stresspipe.tasks.targets.classification import BinaryDetectionTarget
from stresspipe.tasks.targets.regression import LevelDetectionTarget

LEVEL_PROBABILITIES = np.array([0.3, 0.3, 0.2, 0.15, 0.05])
PROMPT_HOURS = np.array([9, 10, 11, 12, 13])
PARTICIPANT_COUNT, DAY_COUNT = 60, 8
EPISODES = "preprocessing.episode_hours=6"
EXPANDING_MEAN = "preprocessing.threshold=expanding_mean"


@pytest.fixture(scope="module")
def responses():
    hours = (24 * np.arange(DAY_COUNT)[:, None] + PROMPT_HOURS).ravel()
    levels = 1 + np.random.default_rng(0).choice(5, PARTICIPANT_COUNT * len(hours), p=LEVEL_PROBABILITIES)
    times = pd.Timestamp("2024-01-08", tz="UTC") + pd.to_timedelta(np.tile(hours, PARTICIPANT_COUNT), "h")
    participants = np.repeat([f"p{index:02d}" for index in range(PARTICIPANT_COUNT)], len(hours))
    return pd.DataFrame({"participant": participants, "time": times, "stress": levels})


def cross_validate(responses, *overrides):
    return cross_validate_quickly(Study.from_frames(responses), 0, "split=group_kfold", "split.folds=2", *overrides)[:2]


def compute_window_cdfs(predictions):
    """Compute the CDF of each window's maximum at the levels 1 to 5."""
    window_sizes = PROMPT_HOURS[-1] - predictions["time"].dt.hour.to_numpy()
    return LEVEL_PROBABILITIES.cumsum() ** window_sizes[:, None]


def compute_mean_error(predicted, expected):
    return np.abs(predicted - expected).mean()


def test_only_the_adjusted_mean_predicts_an_episode_from_the_window_size(responses):
    predictions, baselines = cross_validate(responses, EPISODES, "model=majority")
    expected = 1 - compute_window_cdfs(predictions)[:, 2]
    assert compute_mean_error(baselines["adjusted_mean"]["y_prob"], expected) < 0.05
    assert compute_mean_error(baselines["shrunk_mean"]["y_prob"], expected) > 0.1


def test_level_baselines_and_the_skill_reference_are_unbiased_for_a_window_maximum(responses):
    predictions, baselines = cross_validate(responses, EPISODES, "model=fading_mean", "target=level")
    expected = 1 + (1 - compute_window_cdfs(predictions)).sum(axis=1)
    assert expected.mean() - responses["stress"].mean() > 0.6
    for predicted in (predictions["mean_so_far"], *(table["y_pred"] for table in baselines.values())):
        assert predicted.mean() == pytest.approx(expected.mean(), abs=0.1)
    assert compute_mean_error(baselines["adjusted_mean"]["y_pred"], expected) < 0.15
    assert compute_mean_error(baselines["shrunk_mean"]["y_pred"], expected) > 0.3


@pytest.mark.parametrize("model", ["stack", "blend"])
def test_probability_above_the_expanding_mean_follows_the_threshold(responses, model):
    overrides = (EXPANDING_MEAN, "experiment=best", f"model={model}", "model.trees=0")
    predictions, baselines = cross_validate(responses, *overrides)
    thresholds = responses.groupby("participant")["stress"].transform(lambda levels: levels.expanding().mean().shift())
    expected = 1 - LEVEL_PROBABILITIES.cumsum()[np.floor(thresholds.dropna() + 1e-9).astype(int) - 1]
    constant_error = np.mean((baselines["majority"]["y_prob"] - expected) ** 2)
    for table in (predictions, baselines["adjusted_mean"]):
        assert np.mean((table["y_prob"] - expected) ** 2) < constant_error / 4


def test_other_labels_have_no_adjusted_mean(responses):
    assert "adjusted_mean" not in cross_validate(responses, "model=majority", "preprocessing.lead_hours=2")[1]


@pytest.mark.parametrize(
    ("target_class", "scale", "expected"),
    [
        (BinaryDetectionTarget, range(1, 6), "above the mean of the participant's earlier responses; a window of 6 h"),
        (BinaryDetectionTarget, range(5, 0, -1), "below the mean of the participant's earlier responses"),
        (LevelDetectionTarget, range(1, 6), "the highest response on stress in a window of 6 h"),
    ],
)
def test_target_describes_its_window_and_threshold(responses, target_class, scale, expected):
    study = Study.from_frames(responses, scale=scale)
    preprocessing = Preprocessing(episode_hours=6, threshold="expanding_mean")
    response_spec, rows = ResponseSpec.from_study(study), preprocessing.select_responses(study).responses
    assert expected in target_class().define(response_spec, preprocessing, rows).describe_target(response_spec)
