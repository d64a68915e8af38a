import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTENC

from stresspipe.models.boosting import XGBoost
from stresspipe.models.training import Learner, TrainingSet
from stresspipe.steps.resampling import SmoteNC, WithinPeople
from tests.steps.helpers import make_classification_data, make_table


def test_within_people_makes_label_independent_of_participant():
    participant_ids, y = np.repeat([0, 1, 2], [100, 20, 30]), np.repeat([0, 1, 0, 1, 1], [90, 10, 2, 18, 30])
    X_resampled, y_resampled = WithinPeople(random_state=0).fit_resample(make_table({"y": y}, participant_ids), y)
    assert list(X_resampled["y"]) == list(y_resampled)
    stratum_sizes = X_resampled.groupby(["participant", "y"]).size().to_dict()
    assert stratum_sizes == dict.fromkeys([(0, 0), (0, 1), (1, 0), (1, 1)], 38)


def test_smote_nc_interpolates_towards_same_neighbours_as_imbalanced_learn():
    X, y = make_classification_data()
    minority, numeric, binary = X[y == 1].to_numpy(float), slice(6), slice(6, None)
    reference = SMOTENC([6, 7], random_state=0)
    reference.fit_resample(X.to_numpy(float), y)
    X_resampled, y_resampled = SmoteNC(random_state=0).fit_resample(X, y)
    assert np.bincount(y_resampled)[0] == np.bincount(y_resampled)[1]
    assert list(X_resampled.dtypes) == list(X.dtypes)
    neighbour_indices = reference.nn_k_.kneighbors(n_neighbors=5, return_distance=False)
    synthetic = X_resampled.iloc[len(X) :]
    for (_, time), row in zip(synthetic.index, synthetic.to_numpy(float), strict=True):
        base_index = list(np.flatnonzero(y)).index(time)
        base, neighbours = minority[base_index], minority[neighbour_indices[base_index]]
        # The triangle inequality is an equality only for a point on the segment from the base row to a neighbour.
        excess_lengths = (
            np.linalg.norm((row - base)[numeric])
            + np.linalg.norm((row - neighbours)[:, numeric], axis=1)
            - np.linalg.norm((neighbours - base)[:, numeric], axis=1)
        )
        assert excess_lengths.min() < 1e-5
        assert list(row[binary]) == list(neighbours[:, binary].mean(axis=0) > 0.5)


@pytest.mark.parametrize(
    ("columns", "minority_count", "expected_note"),
    [(["a", "signal"], 1, "fewer"), (["a", "b"], 9, "SMOTE."), (["signal", "noise"], 9, "SMOTE-N.")],
)
def test_smote_nc_records_its_fallback(columns, minority_count, expected_note):
    X, y = make_classification_data()[0][columns], (np.arange(400) < minority_count).astype(int)
    sampler = SmoteNC(random_state=0)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    assert y_resampled.mean() == 0.5
    assert X_resampled.notna().all(axis=None)
    assert expected_note in sampler.notes_[0]


@pytest.mark.parametrize("validation_by", ["rows", "people"])
def test_validation_rows_are_excluded_from_resampling(validation_by):
    X, y = make_classification_data()
    learner = Learner(resampling=SmoteNC(random_state=0), model=XGBoost(validation_by=validation_by), random_state=0)
    training, (X_validation, _) = learner.split_and_resample(TrainingSet(X, y, levels=None, features=[]))
    pd.testing.assert_frame_equal(X_validation, X.loc[X_validation.index])
    assert not X_validation.index.isin(training.X.index).any()
    is_training_participant = X_validation.index.get_level_values(0).isin(training.X.index.get_level_values(0))
    assert is_training_participant.any() == (validation_by == "rows")
