"""Parameter validation of factors that are constructed in Python, without a config."""

import numpy as np
import pytest

from stresspipe.evaluation.intervals import Evaluation
from stresspipe.factor import Factor
from stresspipe.models.boosting import XGBoost
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.preparation import Preparation
from stresspipe.steps.resampling import RandomResampling
from stresspipe.steps.split import GroupKFold

X, Y = np.random.default_rng(0).normal(size=(400, 5)), np.random.default_rng(1).integers(2, size=400)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: RandomResampling(direction="oversample"), "RandomResampling.direction is 'oversample'.*'over'"),
        (lambda: RandomResampling(direction="over").set_params(direction="up"), "direction is 'up'"),
        (lambda: GroupKFold(folds=1), "GroupKFold.folds is 1"),
        (lambda: Features(answers="false"), "Features.answers is the string 'false'"),
        (lambda: Evaluation(confidence=95), "Evaluation.confidence is 95"),
        (lambda: Preparation(impute="average").fit(X), "Preparation.impute is 'average'"),
        (lambda: XGBoost(validation_by="person").fit(X, Y), "XGBoost.validation_by is 'person'"),
    ],
)
def test_invalid_parameter_raises(call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        call()


def test_numpy_scalars_are_valid_parameters():
    assert XGBoost(max_depth=np.int64(2), learning_rate=np.float32(0.5)).fit(X, Y).predict(X).shape == Y.shape
    assert Features(answers=np.True_).reads_answers


def test_default_value_is_not_validated():
    class Smoother(Factor):
        days: int = None

    assert Smoother().days is None
    with pytest.raises(ValueError, match=r"Smoother\.days is 1\.5"):
        Smoother(days=1.5)
