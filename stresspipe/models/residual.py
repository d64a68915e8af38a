"""Residual regression: the mean and the error size of the next response, from the GP posterior and other features."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from annotated_types import Ge

from stresspipe.factor import Factor, fitted_field
from stresspipe.models.base import MAX_Z_SCORE, clip_z_scores
from stresspipe.models.boosting import XGBoostRegressor, describe_shallow_trees, fit_shallow_trees
from stresspipe.models.coefficients import BOOSTED_TREES, CoefficientScale, LinearPredictor
from stresspipe.models.inner_splits import assign_folds
from stresspipe.steps.features.table import FeatureMetadata
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.statistics import compute_root_mean_square, solve_ridge

# Under the prior, a standardised column changes the target by less than 2% of the noise's standard deviation.
_PRIOR_PENALTY = 4000
# The hyperprior counts as this many columns with the prior penalty.
_PRIOR_COLUMN_COUNT = 1
_EVIDENCE_ITERATION_COUNT = 6
_MIN_FEATURE_STD = 1e-5
_MIN_RELATIVE_ERROR = 0.15
_TREE_LEARNING_RATE = 0.1
_MIN_ROWS_FOR_TREES = 500


class ResidualRegressor(Factor):
    """Grouped Bayesian ridge regression of the GP's residuals, and of the absolute errors that remain.

    With few rows, the prior keeps the prediction at the GP posterior mean (the offset).

    Predictions are summaries of shape (rows, 2 + fraction features), with these columns:

    - `MEAN_COLUMN`: the expected level.
    - `PRECISION_COLUMN`: the relative precision, which is the mean absolute error over the row's predicted one.
    - `FRACTION_COLUMNS`: the standardised fractions of the participant's responses in each interval of the scale.

    Parameters
    ----------
    tree_count : int, default 0
        The number of boosted trees to stack with the regression.
    random_state : int, optional
        The seed of the trees.
    """

    MEAN_COLUMN: ClassVar[int] = 0
    PRECISION_COLUMN: ClassVar[int] = 1
    FRACTION_COLUMNS: ClassVar[slice] = slice(2, None)

    tree_count: Annotated[int, Ge(0)] = 0
    random_state: int | None = None

    mean_absolute_error_: float = fitted_field()
    # The offset is a linear function of one column, which is regressed out of the other response features.
    offset_column_: int = fitted_field()
    offset_slope_: float = fitted_field()
    offset_mean_: float = fitted_field()
    offset_loadings_: np.ndarray = fitted_field()
    mean_: np.ndarray = fitted_field()
    inverse_std_: np.ndarray = fitted_field()
    fraction_columns_: np.ndarray = fitted_field()
    fraction_inverse_std_: np.ndarray = fitted_field()
    # The last weight of each regression is its intercept.
    weights_: np.ndarray = fitted_field()
    error_weights_: np.ndarray = fitted_field()
    boosters_: list[XGBoostRegressor] = fitted_field()
    tree_weight_: float = fitted_field()
    importances_: np.ndarray = fitted_field()
    design_effect_: float = field(default=1.0, init=False)

    def fit_out_of_fold(
        self, X: np.ndarray, responses: np.ndarray, participant_codes: np.ndarray, metadata: FeatureMetadata
    ) -> np.ndarray:
        """Fit both regressions and the trees, and return each row's summary from fits that excluded the row."""
        self._fit_scaling(X, metadata, float(responses.mean()))
        design, offsets = self._make_design_matrix(X), self._compute_offsets(X)
        # The intercept is a separate penalty group.
        penalty_groups = pd.factorize(np.array([*(feature.penalty_group for feature in metadata.features), ""]))[0]
        is_used = np.append(self.inverse_std_ > 0, True)
        self.design_effect_ = metadata.design_effect
        ridge = _GroupedBayesianRidge.from_design(
            design[:, is_used], pd.factorize(penalty_groups[is_used])[0], self.design_effect_
        )
        self.weights_, self.error_weights_ = np.zeros((2, len(is_used)))
        self.weights_[is_used], predicted_residuals = ridge.fit(responses - offsets)
        means = self._fit_trees(design, responses, offsets + predicted_residuals, participant_codes)
        absolute_errors = np.abs(responses - means)
        self.mean_absolute_error_ = float(absolute_errors.mean()) or 1.0
        self.error_weights_[is_used], excess_errors = ridge.fit(absolute_errors - self.mean_absolute_error_)
        self.importances_ = np.abs(self.weights_[:-1])
        self.importances_[self.offset_column_] += offsets.std()
        return self._make_summaries(X, means, excess_errors)

    def predict_summaries(self, X: np.ndarray) -> np.ndarray:
        """Predict the summary of each row of `X`."""
        design = self._make_design_matrix(X)
        means = (1 - self.tree_weight_) * (self._compute_offsets(X) + design @ self.weights_)
        for booster in self.boosters_:
            means += self.tree_weight_ / len(self.boosters_) * booster.predict_margin(design)
        return self._make_summaries(X, means, design @ self.error_weights_)

    def compute_contributions(self, X: np.ndarray) -> np.ndarray:
        """Compute contributions of shape (rows, features + 1), with the intercept last. They sum to the mean."""
        design = self._make_design_matrix(X)
        terms = design * self.weights_
        terms[:, self.offset_column_] += self._compute_offsets(X) - self.offset_mean_
        terms[:, -1] += self.offset_mean_
        terms *= 1 - self.tree_weight_
        for booster in self.boosters_:
            tree_terms = self.tree_weight_ / len(self.boosters_) * booster.compute_contributions(design)
            terms += tree_terms[:, :-1]
            terms[:, -1] += tree_terms[:, -1]
        return terms

    def get_linear_predictor(self) -> LinearPredictor:
        """Return the offset plus the ridge regression, before it is averaged with the trees.

        The regression clips its z-scores to `MAX_Z_SCORE`.
        """
        with np.errstate(divide="ignore"):
            std = 1 / self.inverse_std_
        coefficients = self.weights_[:-1].copy()
        if self.offset_slope_:
            coefficients[self.offset_column_] += self.offset_slope_ * std[self.offset_column_]
        return LinearPredictor(
            coefficients,
            self.offset_mean_ + float(self.weights_[-1]),
            CoefficientScale.LEVELS,
            [BOOSTED_TREES] if self.tree_weight_ else [],
            self.mean_,
            std,
            self.offset_column_,
            self.offset_loadings_,
        )

    def describe_fit(self) -> list[Statement]:
        offset = ", with the Gaussian process's posterior mean as an offset" if self.offset_slope_ else ""
        residualisation = ", those from earlier responses after residualising on the offset"
        texts = [
            t"The model was a ridge regression of the outcome{offset}.",
            t"Standardised predictors were clipped at ±{MAX_Z_SCORE}"
            t"{residualisation if self.offset_loadings_.any() else ''}.",
            t"Each group of related predictors had its own penalty, selected by marginal likelihood [@mackay].",
        ]
        if self.design_effect_ > 1:
            texts.append(
                t"Because windows overlapped, each was weighted in the likelihood by the inverse of the mean number "
                t"of responses per training window."
            )
        if self.tree_weight_:
            texts.append(
                t"The prediction was averaged with that of {describe_shallow_trees(self.boosters_)}, each fitted to "
                t"half of the training set, with a weight of {self.tree_weight_:.2g} on the trees from inner "
                t"cross-validation."
            )
        elif self.boosters_:
            texts.append(t"Gradient-boosted trees [@chen] were tried, but inner cross-validation gave them no weight.")
        return [Statement(Topic.MODEL, text, "model") for text in texts]

    def replace_offsets(self, X: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return a copy of `X` with `offsets` in the offset column, as the input of a second-stage regressor."""
        replaced = X.copy()
        replaced[:, self.offset_column_] = offsets
        return replaced

    def _fit_scaling(self, X: np.ndarray, metadata: FeatureMetadata, response_mean: float) -> None:
        """Fit the offset and the standardisation of `X`. Without a GP, the offset is the constant `response_mean`."""
        feature_groups = np.array([feature.group for feature in metadata.features])
        self.mean_ = X.mean(axis=0, dtype=np.float64)
        centred = X - self.mean_
        self.offset_column_, self.offset_slope_, self.offset_mean_ = 0, 0.0, response_mean
        self.offset_loadings_ = np.zeros(X.shape[1])
        if metadata.offsets is not None and "expected" in feature_groups:
            self.offset_column_ = int(np.argmax(feature_groups == "expected"))
            self.offset_mean_ = float(metadata.offsets.mean())
            offset_feature = centred[:, self.offset_column_]
            projection = offset_feature / (offset_feature @ offset_feature or 1)
            self.offset_slope_ = float(projection @ metadata.offsets)
            # Most features of earlier responses are collinear with the posterior mean. Only their residuals are used.
            is_collinear = [
                feature.source == "answers" and feature.group != "expected" for feature in metadata.features
            ]
            self.offset_loadings_ = np.where(is_collinear, projection @ centred, 0)
        self.fraction_columns_ = np.flatnonzero(feature_groups == "shares")
        self.fraction_inverse_std_ = _compute_inverse_std(centred[:, self.fraction_columns_])
        self.inverse_std_ = _compute_inverse_std(
            centred - np.outer(centred[:, self.offset_column_], self.offset_loadings_)
        )

    def _make_design_matrix(self, X: np.ndarray) -> np.ndarray:
        """Residualise, standardise and clip the columns of `X`, and append a column of ones."""
        design = np.ones((len(X), X.shape[1] + 1))
        z_scores = np.subtract(X, self.mean_, out=design[:, :-1])
        z_scores -= np.outer(z_scores[:, self.offset_column_], self.offset_loadings_)
        z_scores *= self.inverse_std_
        return clip_z_scores(design, out=design)

    def _compute_offsets(self, X: np.ndarray) -> np.ndarray:
        """Convert the offset column of `X`, which preparation may have scaled, back to levels."""
        offset_feature = X[:, self.offset_column_].astype(np.float64) - self.mean_[self.offset_column_]
        return self.offset_mean_ + self.offset_slope_ * offset_feature

    def _make_summaries(self, X: np.ndarray, means: np.ndarray, excess_errors: np.ndarray) -> np.ndarray:
        """Assemble the summaries. `excess_errors` are the predicted absolute errors minus their training mean."""
        relative_errors = np.maximum(1 + excess_errors / self.mean_absolute_error_, _MIN_RELATIVE_ERROR)
        fractions = (X[:, self.fraction_columns_] - self.mean_[self.fraction_columns_]) * self.fraction_inverse_std_
        return np.column_stack([means, 1 / relative_errors, fractions])

    def _fit_trees(
        self, design: np.ndarray, responses: np.ndarray, means: np.ndarray, participant_codes: np.ndarray
    ) -> np.ndarray:
        """Cross-fit trees on two halves of the participants, and return their blend with the ridge's `means`.

        The blending weight minimises the out-of-fold squared error. A single participant is split by row.
        """
        self.boosters_, self.tree_weight_ = [], 0.0
        if not self.tree_count or len(responses) < _MIN_ROWS_FOR_TREES:
            return means
        group_codes = participant_codes if participant_codes.any() else np.arange(len(participant_codes))
        is_odd = assign_folds(group_codes, 2) == 1
        # The trees' predictions minus the ridge's.
        differences = -means
        for is_train in (is_odd, ~is_odd):
            booster = fit_shallow_trees(
                design[is_train], responses[is_train], self.tree_count, _TREE_LEARNING_RATE, self.random_state
            )
            differences[~is_train] += booster.predict_margin(design[~is_train])
            self.boosters_.append(booster)
        self.tree_weight_ = float(np.clip(differences @ (responses - means) / (differences @ differences or 1), 0, 1))
        return means + self.tree_weight_ * differences


@dataclass(frozen=True)
class _GroupedBayesianRidge:
    """Empirical-Bayes ridge regression, with a penalty for each group of columns selected by marginal likelihood.

    Any number of targets can be regressed on one design matrix.

    Attributes
    ----------
    design : ndarray of shape (rows, columns)
        Standardised columns.
    penalty_groups : int ndarray of shape (columns,)
        The group of each column, consecutive from 0.
    gram_matrix : ndarray of shape (columns, columns)
    design_effect : float
        The row count over the effective sample size. Each row's log-likelihood is divided by it.
    """

    design: np.ndarray
    penalty_groups: np.ndarray
    gram_matrix: np.ndarray
    design_effect: float

    @classmethod
    def from_design(
        cls, design: np.ndarray, penalty_groups: np.ndarray, design_effect: float = 1
    ) -> _GroupedBayesianRidge:
        """Build the regression, and compute the Gram matrix that all targets share."""
        return cls(design, penalty_groups, design.T @ design, design_effect)

    def fit(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Select the penalties for `target`, and return the weights and the leave-one-out prediction of each row."""
        cross_products, noise_variance = self.design.T @ target, (np.mean(target**2) or 1) * self.design_effect
        prior_penalty = float(_PRIOR_PENALTY * self.design_effect)
        penalties = np.full(len(self.penalty_groups), prior_penalty)
        # The updates and the leverages need the inverse itself, which is the solution for the identity matrix.
        identity = np.eye(len(penalties))
        # MacKay's update: a group's penalty is its effective number of parameters over its squared weight norm.
        for _ in range(_EVIDENCE_ITERATION_COUNT):
            inverse = solve_ridge(self.gram_matrix, identity, penalties)
            effective_counts = (
                np.bincount(self.penalty_groups, 1 - penalties * inverse.diagonal()) + _PRIOR_COLUMN_COUNT
            )
            squared_norms = (
                np.bincount(self.penalty_groups, (inverse @ cross_products) ** 2) / noise_variance
                + _PRIOR_COLUMN_COUNT / prior_penalty
            )
            penalties = (effective_counts / squared_norms)[self.penalty_groups]
        inverse = solve_ridge(self.gram_matrix, identity, penalties)
        weights = inverse @ cross_products
        # The leverages take most of the time, and float32 is precise enough for them.
        design32 = self.design.astype(np.float32)
        leverages = np.einsum("ij,ij->i", design32 @ inverse.astype(np.float32), design32).astype(np.float64)
        return weights, (self.design @ weights - leverages * target) / (1 - leverages)


def _compute_inverse_std(centred: np.ndarray) -> np.ndarray:
    """Compute 1 / standard deviation of each column of `centred`, or 0 for a constant column."""
    std = compute_root_mean_square(centred, len(centred))
    return 1 / np.where(std > _MIN_FEATURE_STD, std, np.inf)
