"""The assignment of participants to inner folds and validation sets."""

import numpy as np
import pytest

from stresspipe.models.inner_splits import assign_random_folds, exclude_test_quarter, select_validation_participants


@pytest.mark.parametrize(("participant_count", "folds_per_participant"), [(3, 3), (4, 1)])
def test_random_folds_split_rows_only_with_too_few_participants(participant_count, folds_per_participant):
    participant_codes = np.repeat(np.arange(participant_count), 30)
    fold_ids = assign_random_folds(participant_codes, 3, np.random.default_rng(0))
    assert set(fold_ids) == {0, 1, 2}
    assert {len(set(ids)) for ids in fold_ids.reshape(participant_count, 30)} == {folds_per_participant}


def test_validation_participant_count_is_rounded_up():
    is_held_out = select_validation_participants(np.repeat(np.arange(6), 5), 0.2, np.random.default_rng(0))
    assert sorted(is_held_out.reshape(6, 5).sum(axis=1)) == [0, 0, 0, 0, 5, 5]


@pytest.mark.parametrize(("participant_count", "subset_count"), [(16, 16), (17, 4)])
def test_loso_folds_share_training_subsets_only_in_large_study(participant_count, subset_count):
    participant_codes = np.repeat(np.arange(participant_count), 2)
    subsets = set()
    for test_code in range(participant_count):
        fit_indices = exclude_test_quarter(participant_codes, np.flatnonzero(participant_codes != test_code))
        assert test_code not in participant_codes[fit_indices]
        subsets.add(tuple(fit_indices))
    assert len(subsets) == subset_count
