"""The stacked model of the next response: the GP posterior mean, a residual regression and a cumulative logit."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, ClassVar, Self

import numpy as np
import pandas as pd
from annotated_types import Ge
from numpy.typing import ArrayLike

from stresspipe.data.collection import STUDY_COLUMN
from stresspipe.evaluation.metrics import select_best_threshold
from stresspipe.factor import Factor, fitted_field
from stresspipe.models.base import Classifier, Model, Regressor
from stresspipe.models.coefficients import LinearPredictor
from stresspipe.models.distribution import CumulativeLogit, Distribution
from stresspipe.models.residual import ResidualRegressor
from stresspipe.steps.base import encode_participants, get_index_level
from stresspipe.steps.features.table import ITEM_GROUPS, FeatureMetadata
from stresspipe.utils.methods import Statement, Topic, merge_statements

# The key of the model that all studies share. No study has this name.
_SHARED_KEY = ""


class _BaseStack(Model):
    """The residual regressors of `Stack` and `StackRegressor`.

    With several studies, a shared regressor is fitted on their common columns, and predicts for any unseen study. Each
    training study also has a second-stage regressor, whose offset is the shared prediction.
    """

    trees: Annotated[int, Ge(0)] = 0
    random_state: int | None = None

    residual_regressors_: dict[str, ResidualRegressor] = fitted_field()
    cumulative_logits_: dict[str, CumulativeLogit] = fitted_field()
    feature_importances_: np.ndarray = fitted_field()

    def compute_contributions(self, X: ArrayLike) -> np.ndarray:
        """Compute contributions to the shared regressor's expected level, as (rows, features + 1), intercept last.

        That regressor predicts for any `X` without a study index level, which includes all inputs of a saved model.
        """
        return self.residual_regressors_[_SHARED_KEY].compute_contributions(self._validate_predict_input(X))

    def get_linear_predictor(self) -> LinearPredictor:
        """Return the linear part of the shared regressor's expected level."""
        predictor = self.residual_regressors_[_SHARED_KEY].get_linear_predictor()
        if len(self.residual_regressors_) == 1:
            return predictor
        return replace(predictor, excludes=[*predictor.excludes, "the second-stage model of each training study"])

    def describe_fit(self) -> list[Statement]:
        statements = self.residual_regressors_[_SHARED_KEY].describe_fit()
        if second_stages := [model for study, model in self.residual_regressors_.items() if study != _SHARED_KEY]:
            tree_model_count = sum(model.tree_weight_ > 0 for model in second_stages)
            trees = t", {tree_model_count} of them with boosted trees," if tree_model_count else t""
            text = (
                t"This shared model read only the predictors that varied in several studies, other than EMA items; "
                t"for the participants of the {len(second_stages)} training studies, study-specific models of the "
                t"same form{trees} took its prediction as their offset."
            )
            statements.append(Statement(Topic.MODEL, text, "model"))
        return statements

    def _describe_cumulative_logits(self, describe: Callable[[CumulativeLogit], list[Statement]]) -> list[Statement]:
        """Merge the results of `describe` for the shared model and for each study's."""
        return merge_statements([describe(model) for model in self.cumulative_logits_.values()], "model")

    def _fit_regressors(
        self,
        X: ArrayLike,
        matrix: np.ndarray,
        responses: np.ndarray,
        participant_codes: np.ndarray,
        metadata: FeatureMetadata | None,
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Fit the shared regressor, then each study's. Yield each one's key, row indices and out-of-fold summaries."""
        metadata = metadata or FeatureMetadata.from_feature_count(matrix.shape[1])
        indices_by_study = _group_rows_by_study(X)
        shared = ResidualRegressor(tree_count=self.trees, random_state=self.random_state)
        self.residual_regressors_ = {_SHARED_KEY: shared}
        is_common = _find_common_columns(matrix, indices_by_study, metadata)
        summaries = shared.fit_out_of_fold(matrix * is_common, responses, participant_codes, metadata)
        self.feature_importances_ = shared.importances_
        yield _SHARED_KEY, np.arange(len(responses)), summaries
        if not (len(indices_by_study) > 1 and shared.offset_slope_):
            return
        for study, row_indices in indices_by_study.items():
            regressor = self.residual_regressors_[study] = ResidualRegressor(
                tree_count=self.trees, random_state=self.random_state
            )
            offsets = summaries[row_indices, ResidualRegressor.MEAN_COLUMN]
            inputs = shared.replace_offsets(matrix[row_indices], offsets)
            window_sizes = None if metadata.window_sizes is None else metadata.window_sizes[row_indices]
            study_summaries = regressor.fit_out_of_fold(
                inputs,
                responses[row_indices],
                participant_codes[row_indices],
                FeatureMetadata(metadata.features, offsets, window_sizes),
            )
            yield study, row_indices, study_summaries

    def _predict_summaries(self, X: ArrayLike) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield, for each study in `X`, the key of the regressor that applies, the row indices and their summaries."""
        matrix, shared = self._validate_predict_input(X), self.residual_regressors_[_SHARED_KEY]
        summaries = shared.predict_summaries(matrix)
        for study, row_indices in _group_rows_by_study(X).items():
            if study == _SHARED_KEY or study not in self.residual_regressors_:
                yield _SHARED_KEY, row_indices, summaries[row_indices]
            else:
                inputs = shared.replace_offsets(
                    matrix[row_indices], summaries[row_indices, ResidualRegressor.MEAN_COLUMN]
                )
                yield study, row_indices, self.residual_regressors_[study].predict_summaries(inputs)


class StackRegressor(_BaseStack, Regressor):
    """Ridge regression of the Gaussian process's residuals, with a predictive distribution around the result.

    A second regression predicts the absolute error. From both, and from the fractions of the participant's responses
    in each interval of the scale, a cumulative logit model gives the probability of a response above each cutpoint.
    So floor effects, ties and skew need no distributional assumption.

    Parameters
    ----------
    trees : int, default 0
        The number of boosted trees to stack with the regression.
    random_state : int, optional
        The seed of the trees.
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        hints: FeatureMetadata | None = None,
        extra_cutpoints: ArrayLike = (),
    ) -> Self:
        """Fit the residual regression and the predictive distribution.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Features without missing values.
        y : array-like of shape (rows,)
            Response levels.
        groups, hints : optional
            As in `Stack.fit`.
        extra_cutpoints : array-like, default ()
            Levels at which to fit the CDF, besides those selected from `y`.
        """
        matrix, responses = self._encode_training_data(X, y)
        subsets = self._fit_regressors(X, matrix, responses, encode_participants(X, groups), hints)
        self.cumulative_logits_ = {
            study: CumulativeLogit().fit_responses(summaries, responses[row_indices], np.asarray(extra_cutpoints))
            for study, row_indices, summaries in subsets
        }
        return self

    def predict_distribution(self, X: ArrayLike) -> Distribution:
        """Predict the distribution of the response for each row of `X`."""
        subsets = list(self._predict_summaries(X))
        distributions = [
            self.cumulative_logits_[study].predict_distribution(summaries) for study, _, summaries in subsets
        ]
        return Distribution.from_subsets(distributions, [row_indices for _, row_indices, _ in subsets])

    def describe_distribution(self) -> list[Statement]:
        """Describe `predict_distribution`. `describe_fit` omits it, since a pipeline may read only the mean."""
        return self._describe_cumulative_logits(CumulativeLogit.describe_responses)

    def describe_interval(self) -> list[Statement]:
        """Describe the prediction interval of `predict_distribution`."""
        return self._describe_cumulative_logits(CumulativeLogit.describe_interval)

    def _predict_mean(self, X: ArrayLike) -> np.ndarray:
        return self.predict_distribution(X).mean


class Stack(_BaseStack, Classifier):
    """The classifier variant of `StackRegressor`: its cumulative logit at the label threshold.

    Parameters
    ----------
    trees : int, default 0
        The number of boosted trees to stack with the regression.
    random_state : int, optional
        The seed of the trees.

    Attributes
    ----------
    threshold_ : float
        The decision threshold on the probability of high, selected on out-of-fold predictions.
    feature_importances_ : ndarray of shape (features,)
        The absolute standardised weights of the shared regression, including the offset's.
    """

    regressor_class: ClassVar[type[Factor]] = StackRegressor

    threshold_: float = fitted_field()

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        levels: ArrayLike | None = None,
        hints: FeatureMetadata | None = None,
    ) -> Self:
        """Fit the residual regression, the probability of high and the decision threshold.

        Parameters
        ----------
        X : array-like of shape (rows, features)
            Features without missing values.
        y : array-like of shape (rows,)
            Binary labels.
        groups : array-like of shape (rows,), optional
            Participant ids. The default is the index level `participant` of `X`.
        levels : array-like of shape (rows,), optional
            Response levels, which are the regression's target. The default is `y`.
        hints : FeatureMetadata, optional
            The description of each column and the GP posterior means, which a run provides.
        """
        matrix, labels = self._encode_training_data(X, y)
        participant_codes = encode_participants(X, groups)
        responses = np.asarray(labels if levels is None else levels, dtype=np.float64)
        self.cumulative_logits_, probabilities = {}, np.zeros(len(labels))
        for study, row_indices, summaries in self._fit_regressors(X, matrix, responses, participant_codes, hints):
            if np.ptp(labels[row_indices]):
                self.cumulative_logits_[study] = CumulativeLogit().fit_labels(
                    summaries, responses[row_indices], labels[row_indices]
                )
                probabilities[row_indices] = self.cumulative_logits_[study].predict_exceedance(summaries)[:, 0]
        self.threshold_ = (
            select_best_threshold(labels, probabilities, participant_codes) if np.ptp(probabilities) else 0.5
        )
        return self

    def describe_fit(self) -> list[Statement]:
        return [*super().describe_fit(), *self._describe_cumulative_logits(CumulativeLogit.describe_labels)]

    def apply_inverse_link(self, contribution_sums: np.ndarray) -> np.ndarray:
        """Convert expected levels to probabilities of high, at the mean error size and mean response fractions."""
        row_count = len(contribution_sums)
        mean_fractions = np.zeros((row_count, len(self.residual_regressors_[_SHARED_KEY].fraction_columns_)))
        summaries = np.column_stack([contribution_sums, np.ones(row_count), mean_fractions])
        return self.cumulative_logits_[_SHARED_KEY].predict_exceedance(summaries)[:, 0]

    def _predict_mean(self, X: ArrayLike) -> np.ndarray:
        subsets = list(self._predict_summaries(X))
        probabilities = np.zeros(sum(len(row_indices) for _, row_indices, _ in subsets))
        for study, row_indices, summaries in subsets:
            cumulative_logit = self.cumulative_logits_.get(study, self.cumulative_logits_[_SHARED_KEY])
            probabilities[row_indices] = cumulative_logit.predict_exceedance(summaries)[:, 0]
        return probabilities


def _group_rows_by_study(X: ArrayLike) -> dict[str, np.ndarray]:
    """Return the row indices of each study. Without a study index level, all rows are under `_SHARED_KEY`."""
    studies = pd.Series(get_index_level(X, STUDY_COLUMN, _SHARED_KEY))
    return dict(studies.groupby(studies).indices)


def _find_common_columns(
    matrix: np.ndarray, indices_by_study: dict[str, np.ndarray], metadata: FeatureMetadata
) -> np.ndarray:
    """Return the mask of the columns that vary in at least two studies, or of all columns for a single study.

    Item features are excluded: EMA items are specific to a study, even if their names match.
    """
    if len(indices_by_study) == 1:
        return np.ones(matrix.shape[1], dtype=bool)
    study_counts = np.sum([np.ptp(matrix[indices], axis=0) > 0 for indices in indices_by_study.values()], axis=0)
    return (study_counts > 1) & [feature.group not in ITEM_GROUPS for feature in metadata.features]
