"""Step 3, alternative: unsupervised domain adaptation by expanding z-scores within each participant or study."""

from dataclasses import field
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin

from stresspipe.data.collection import STUDY_COLUMN
from stresspipe.data.row_times import INPUT_TIME_COLUMN
from stresspipe.factor import Positive, fitted_field
from stresspipe.steps.base import (
    TableTransformer,
    build_table_like,
    get_binary_mask,
    get_index_level,
    get_participant_ids,
    group_row_indices,
)
from stresspipe.steps.preparation import compute_missing_fraction, describe_missing_values
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.statistics import compute_expanding_zscores, compute_mean_and_scale


class PastAlignment(OneToOneFeatureMixin, TableTransformer):
    """Standardise each feature by its expanding mean and variance over the earlier rows of the same group.

    Missing values and a group's first row become 0. Binary features are unchanged.

    Parameters
    ----------
    within : {"person", "study"}, default "person"
        Whether a group is a participant or a study. Groups and times are read from the index of `X`. Without a `time`
        level, the rows are assumed to be in chronological order. With an `input_time` level, the earlier rows are
        those from before that time.
    prior_rows : float, default 10
        The weight, in rows, of the prior on a group's variance. The prior is the pooled within-group variance of the
        training rows. The mean has no prior, which would leave part of each group's offset in the result.

    Attributes
    ----------
    mean_ : ndarray of shape (feature_count,)
        The training mean.
    scale_ : ndarray of shape (feature_count,)
        The pooled within-group standard deviation of the training rows.
    missing_fraction_ : float or None
        As in `Preparation`.
    """

    allows_missing: ClassVar[bool] = True

    within: Literal["person", "study"] = "person"
    prior_rows: Positive = 10

    mean_: np.ndarray = fitted_field()
    scale_: np.ndarray = fitted_field()
    missing_fraction_: float | None = field(default=None, init=False)

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        matrix = self._validate_fit_input(X)
        group_means = pd.DataFrame(matrix).groupby(self._get_groups(X)).transform("mean").to_numpy()
        self.mean_, self.scale_ = compute_mean_and_scale(matrix)[0], compute_mean_and_scale(matrix - group_means)[1]
        self.missing_fraction_ = compute_missing_fraction(matrix, get_binary_mask(X))
        return self

    def describe_fit(self) -> list[Statement]:
        group = "participant" if self.within == "person" else "study"
        template = (
            t"Numeric predictors were standardised with the mean and variance of the same {group}'s earlier "
            t"observations, and were zero at the first. The variance was shrunk towards the pooled within-{group} "
            t"variance of the training set, which had the weight of {self.prior_rows:observation}."
        )
        return [
            Statement(Topic.PREPARATION, template, "predictor handling"),
            describe_missing_values(self.missing_fraction_, t"were set to zero after standardisation"),
        ]

    def transform(self, X: ArrayLike) -> pd.DataFrame | np.ndarray:
        matrix = self._validate_predict_input(X)
        aligned, times = np.empty(matrix.shape, np.float32), get_index_level(X, "time", np.arange(len(matrix)))
        input_times = get_index_level(X, INPUT_TIME_COLUMN, times)
        for row_indices in group_row_indices(self._get_groups(X)):
            row_indices = row_indices[times[row_indices].argsort(kind="stable")]
            standardised = (matrix[row_indices] - self.mean_) / self.scale_
            earlier_counts = np.searchsorted(times[row_indices], input_times[row_indices])
            zscores, counts = compute_expanding_zscores(
                standardised, standardised, earlier_counts, prior_count=self.prior_rows
            )
            # The factor accounts for the sampling variance of the mean.
            aligned[row_indices] = np.nan_to_num(zscores * np.sqrt(counts / (counts + 1)))
        aligned = np.where(get_binary_mask(X), matrix, aligned)
        return build_table_like(X, aligned, X.index) if isinstance(X, pd.DataFrame) else aligned

    def _get_groups(self, X: ArrayLike) -> np.ndarray:
        return get_participant_ids(X) if self.within == "person" else get_index_level(X, STUDY_COLUMN, 0)
