"""The assignment of training participants to a validation set or to inner folds.

`participant_codes` always has one integer per row, and counts the participants from 0.
"""

from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stresspipe.utils.protocols import SupportsEarlyStopping

# Held-out rows and their target, or None if there are none.
ValidationSet = tuple[ArrayLike, np.ndarray] | None
# The `validation` argument of `fit`, where "auto" holds out some of the training rows.
ValidationArgument = ValidationSet | Literal["auto"]
# The indices of the rows to fit on, and of the rows to predict.
InnerSplit = tuple[np.ndarray, np.ndarray]
_QUARTER_COUNT = 4
_MIN_PARTICIPANTS_FOR_SHARED_FITS = 16


def assign_folds(participant_codes: np.ndarray, fold_count: int) -> np.ndarray:
    """Assign participants to `fold_count` folds in round-robin order, and return the fold id of each row."""
    return participant_codes % fold_count


def assign_random_folds(participant_codes: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Assign shuffled participants to folds, or shuffled rows if there are at most `fold_count` participants."""
    if participant_codes.max() < fold_count:
        participant_codes = np.arange(len(participant_codes))
    return assign_folds(_shuffle_codes(participant_codes, rng), fold_count)


def select_validation_participants(
    participant_codes: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Select a random `fraction` of the participants, rounded up, and return the mask of their rows."""
    return _shuffle_codes(participant_codes, rng) < np.ceil(fraction * (participant_codes.max() + 1))


def select_validation_mask(
    model: SupportsEarlyStopping, y: np.ndarray, participant_ids: np.ndarray, stratify: bool, random_state: int | None
) -> np.ndarray:
    """Select `model.validation_share` of the participants or rows to hold out, as a mask over `y`.

    `stratify` keeps the class proportions of a split by rows. No row is selected if the remaining rows would have only
    one target value.
    """
    fraction, rng = model.validation_share, np.random.default_rng(random_state)
    participant_codes, unique_ids = pd.factorize(participant_ids)
    if model.validation_by == "people" and len(unique_ids) > 1:
        mask = select_validation_participants(participant_codes, fraction, rng)
    else:
        mask, strata = np.zeros(len(y), dtype=bool), y if stratify else np.zeros(len(y))
        for stratum in np.unique(strata):
            row_indices = np.flatnonzero(strata == stratum)
            mask[rng.permutation(row_indices)[: int(fraction * len(row_indices))]] = True
    return mask & (len(np.unique(y[~mask])) > 1)


def split_by_participant(participant_codes: np.ndarray, is_train: np.ndarray) -> list[InnerSplit]:
    """Split the training rows into halves, each of two quarters of the study's participants.

    Under leave-one-subject-out, only halves without the test participant's quarter are fitted on, so that six cached
    fits serve all outer folds.
    """
    quarter_ids = assign_folds(participant_codes, _QUARTER_COUNT)
    train_quarters = set(range(_QUARTER_COUNT)) - set(quarter_ids[~is_train].tolist())
    halves = combinations(sorted(train_quarters), 2) if len(train_quarters) >= _QUARTER_COUNT - 1 else [(0, 2), (1, 3)]
    masks = (np.isin(quarter_ids, half) for half in halves)
    return [(np.flatnonzero(is_train & mask), np.flatnonzero(is_train & ~mask)) for mask in masks]


def split_by_time(participant_codes: np.ndarray, train_indices: np.ndarray) -> InnerSplit:
    """Split `train_indices` into the earlier and the later half of each participant's rows."""
    by_participant = pd.Series(train_indices).groupby(participant_codes[train_indices])
    is_early = (by_participant.cumcount() < by_participant.transform("size") / 2).to_numpy()
    return train_indices[is_early], train_indices[~is_early]


def exclude_test_quarter(participant_codes: np.ndarray, train_indices: np.ndarray) -> np.ndarray:
    """Remove the test participant's quarter of the participants from `train_indices`, so that folds share four fits.

    It applies only to a leave-one-subject-out fold of a large study. Any other `train_indices` are returned unchanged.
    """
    training_codes = np.unique(participant_codes[train_indices])
    test_codes = np.setdiff1d(participant_codes, training_codes)
    if len(test_codes) != 1 or len(training_codes) < _MIN_PARTICIPANTS_FOR_SHARED_FITS:
        return train_indices
    quarter_ids = assign_folds(participant_codes[train_indices], _QUARTER_COUNT)
    return train_indices[quarter_ids != assign_folds(test_codes, _QUARTER_COUNT)]


def _shuffle_codes(participant_codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Renumber the participants in a random order."""
    return rng.permutation(participant_codes.max() + 1)[participant_codes]
