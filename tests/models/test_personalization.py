"""The participant descriptors and the warnings of cluster-based personalization."""

import numpy as np
import pandas as pd

from stresspipe.models.classical import Logistic
from stresspipe.models.personalization import SimilarUser
from stresspipe.models.training import Learner, TrainingSet
from stresspipe.steps.resampling import NoResampling
from tests.support.helpers import configure


def test_imputation_warning_keeps_fit_warnings_and_applies_to_one_prediction():
    index = pd.MultiIndex.from_product([["a", "b"], range(20)], names=["participant", "time"])
    X, y = pd.DataFrame({"x": np.arange(40, dtype=np.float32)}, index), np.arange(40) % 2
    descriptors = pd.DataFrame({"age": np.repeat([20.0, 60.0], 20)}, index)
    learner, training = Learner(resampling=NoResampling(), model=Logistic()), TrainingSet(X, y, pd.Series(y, index), [])
    model = SimilarUser(clusters=3, random_state=0).fit(learner, training, descriptors)
    (fit_warning,) = model.notes_
    for _ in range(2):
        model.predict(X, descriptors.rename(columns={"age": "height"}))
        first_warning, imputation_warning = model.notes_
        assert first_warning == fit_warning
        assert "imputed" in imputation_warning
    model.predict(X, descriptors)
    assert model.notes_ == [fit_warning]


def test_sensor_descriptors_use_no_later_row():
    index = pd.MultiIndex.from_product([["a"], np.arange(5) * 86_400_000], names=["participant", "time"])
    X = pd.DataFrame({"x": np.float32([2, np.nan, 4, 100, 100])}, index)
    personalization = configure("personalization=similar_user", "personalization.by=sensors").personalization
    assert list(personalization.compute_descriptors(X, study=None)["x"]) == [2, 2, 3, 3, 3]
