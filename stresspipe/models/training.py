"""Model fitting on one training set.

`Learner` holds out validation rows, resamples and fits. `InnerCrossValidation` refits on subsets, for the out-of-fold
predictions that calibrate probabilities and intervals.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stresspipe.errors import NotApplicable
from stresspipe.factor import Factor, fitted_field
from stresspipe.models.base import get_decision_threshold, sigmoid
from stresspipe.models.inner_splits import (
    InnerSplit,
    ValidationSet,
    select_validation_mask,
    split_by_participant,
    split_by_time,
)
from stresspipe.steps.base import convert_to_matrix, get_participant_ids
from stresspipe.steps.features.table import Feature, FeatureMetadata
from stresspipe.steps.resampling import describe_resampler, resample_table
from stresspipe.utils.methods import Statement, Topic, describe_component
from stresspipe.utils.protocols import (
    Estimator,
    HasFeatureImportances,
    Sampler,
    SupportsDecisionFunction,
    SupportsEarlyStopping,
    SupportsPredict,
    SupportsPredictProba,
    compute_requested_metadata,
)

# The columns of a detector's output: the ranking score and the predicted label. In regression, both hold the level.
SCORE_COLUMN, LABEL_COLUMN = 0, 1
type InnerScheme = Literal["participants", "time"]
_HELD_OUT_ROWS_BY_SCHEME: dict[InnerScheme | None, str] = {
    "participants": "held-out training participants, with the pipeline refitted to about half of the participants",
    "time": "the later half of each participant's training data, with the pipeline refitted to the earlier half",
    None: "held-out training data",
}
# scikit-learn and imbalanced-learn have no exception type for too few rows, so their messages identify it.
_TOO_FEW_ROWS_PATTERN = re.compile(
    r"n_samples|n_splits|number of (samples|groups|members)|sample\(s\)|too few|least populated"
    r"|(at least (2|two)|more than (1|one)|only (1|one)) (class|sample)|less than \d+ examples",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TrainingSet:
    """A training set, with the metadata that a model's `fit` may request.

    Attributes
    ----------
    X : DataFrame of shape (rows, features)
        The selected features, indexed by participant and time.
    y : ndarray of shape (rows,)
        Binary labels, or response levels.
    levels : Series
        The response level of each row before resampling, looked up by the index of `X`.
    features : list of Feature
        The description of each column.
    posterior_means : Series, optional
        The GP posterior mean of each row before resampling, indexed like `levels`.
    window_sizes : Series, optional
        The number of responses in each row's episode window, indexed like `levels`.
    """

    X: pd.DataFrame
    y: np.ndarray
    levels: pd.Series
    features: list[Feature]
    posterior_means: pd.Series | None = None
    window_sizes: pd.Series | None = None

    def select_rows(self, row_mask: np.ndarray) -> Self:
        """Return a copy with only the rows in `row_mask`."""
        return replace(self, X=self.X[row_mask], y=self.y[row_mask])

    def make_feature_metadata(self) -> FeatureMetadata:
        """Make the `hints` argument of `fit`, aligned with the rows of `X`."""
        offsets, window_sizes = (
            None if values is None else values.loc[self.X.index].to_numpy()
            for values in (self.posterior_means, self.window_sizes)
        )
        return FeatureMetadata(self.features, offsets, window_sizes)


class Learner(Factor):
    """A resampler and a model from any library, behind one `fit` and `predict`.

    Parameters
    ----------
    resampling : Sampler
        Applied to the training rows after the validation rows are held out.
    model : Estimator
        The classifier or regressor. It is fitted in place.
    is_classifier : bool, default True
        Whether the target is binary.
    random_state : int, optional
        The seed of the validation split.

    Attributes
    ----------
    constant_target_ : float or None
        The target's value if it is constant in training. It is then the prediction, and `model` is not fitted.
    importances_ : ndarray of shape (features,) or None
        The model's feature importances, normalised to sum to 1, if it has any.
    validation_row_count_, validation_participant_count_ : int
        The size of the validation set. The second is 0 unless whole participants were held out. Both are 0 in a saved
        model of formats 1 to 3.
    """

    resampling: Sampler
    model: Estimator
    is_classifier: bool = True
    random_state: int | None = None

    constant_target_: float | None = fitted_field()
    importances_: np.ndarray | None = fitted_field()
    validation_row_count_: int = field(default=0, init=False)
    validation_participant_count_: int = field(default=0, init=False)

    def fit(self, training: TrainingSet) -> Self:
        """Hold out the validation rows, resample the others, and fit the model."""
        return self.fit_resampled(*self.split_and_resample(training))

    def split_and_resample(self, training: TrainingSet) -> tuple[TrainingSet, ValidationSet]:
        """Hold out a validation set if the model uses one, then resample the rest, so that validation rows are real."""
        validation, self.validation_row_count_, self.validation_participant_count_ = None, 0, 0
        if isinstance(self.model, SupportsEarlyStopping):
            participant_ids = get_participant_ids(training.X)
            is_held_out = select_validation_mask(
                self.model, training.y, participant_ids, self.is_classifier, self.random_state
            )
            if is_held_out.any():
                self.validation_row_count_, held_out_ids = int(is_held_out.sum()), set(participant_ids[is_held_out])
                if self.model.validation_by == "people" and held_out_ids.isdisjoint(participant_ids[~is_held_out]):
                    self.validation_participant_count_ = len(held_out_ids)
                validation = training.X[is_held_out], training.y[is_held_out]
                training = training.select_rows(~is_held_out)
        if np.ptp(training.y):
            X, y = resample_table(self.resampling, training.X, training.y)
            training = replace(training, X=X, y=y)
        return training, validation

    def fit_resampled(self, training: TrainingSet, validation: ValidationSet) -> Self:
        """Fit the model on the result of `split_and_resample`, with the metadata that its `fit` declares."""
        X, y = training.X, training.y
        self.constant_target_, self.importances_ = None, None
        if not np.ptp(y):
            self.constant_target_ = float(y[0])
            self.notes_ = ["A group's training target was constant, so that value was predicted for the group."]
            return self
        metadata = compute_requested_metadata(
            self.model.fit,
            groups=lambda: get_participant_ids(X),
            levels=lambda: training.levels.loc[X.index].to_numpy(),
            from_answers=lambda: np.array([feature.source == "answers" for feature in training.features]),
            hints=training.make_feature_metadata,
            validation=lambda: validation,
        )
        self.model.fit(self._to_model_input(X), y, **metadata)
        if isinstance(self.model, HasFeatureImportances):
            importances = np.asarray(self.model.feature_importances_)
            self.importances_ = importances / (importances.sum() or 1)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Predict an array of shape (rows, 2), with the `SCORE_COLUMN` and the `LABEL_COLUMN`."""
        if self.constant_target_ is not None:
            return np.full((len(X), 2), float(self.constant_target_))
        scores = self._predict_scores(self._to_model_input(X))
        return np.column_stack([scores, scores > get_decision_threshold(self.model) if self.is_classifier else scores])

    def describe_fit(self) -> list[Statement]:
        if self.constant_target_ is not None:
            return []
        statements = [
            *describe_resampler(self.resampling),
            *describe_component(self.model, Topic.MODEL, "model"),
        ]
        if self.validation_row_count_:
            size = (
                t"{self.validation_participant_count_:random training participant}"
                if self.validation_participant_count_
                else t"{self.validation_row_count_:random training observation}"
            )
            statements.append(Statement(Topic.MODEL, t"The validation set consisted of {size}.", "model"))
        return statements

    def _predict_scores(self, X: ArrayLike) -> np.ndarray:
        """Predict the level, the probability of high, or else the sigmoid of the margin."""
        model = self.model
        if not self.is_classifier:
            assert isinstance(model, SupportsPredict)
            return np.ravel(model.predict(X)).astype(np.float64)
        # scikit-learn hides a method that the parameters rule out, which isinstance does not detect.
        if isinstance(model, SupportsPredictProba) and hasattr(model, "predict_proba"):
            return np.asarray(model.predict_proba(X)[:, 1])
        assert isinstance(model, SupportsDecisionFunction)
        return sigmoid(model.decision_function(X))

    def _to_model_input(self, X: pd.DataFrame) -> ArrayLike:
        """Convert `X` to an array for another library's estimator, which may reject punctuation in feature names."""
        return X if isinstance(self.model, Factor) else convert_to_matrix(X)


class OutOfFoldPredictions(NamedTuple):
    """Out-of-fold predictions, their targets and their row indices, with how the rows were held out."""

    y_pred: np.ndarray
    y_true: np.ndarray
    row_indices: np.ndarray
    scheme: InnerScheme


@dataclass(frozen=True)
class InnerCrossValidation:
    """Out-of-fold predictions within one training set, by pipelines that are each fitted on half of it.

    The halves are of participants. If the model is personal, or most training participants also have test rows, each
    participant's later rows are held out instead.

    Attributes
    ----------
    refit : callable
        Fits a copy of the pipeline on the rows of an index array, and returns predictions shaped like `y`, which are
        valid for all other rows.
    participant_ids : Series of shape (rows,)
        The participant of every row, including test rows.
    y : ndarray of shape (rows,) or (rows, horizon)
        The target of every row. Only those of `train_indices` are read.
    train_indices : ndarray
        The training rows.
    is_personal : bool, default False
        Whether the pipeline is unable to predict for unseen participants.
    """

    refit: Callable[[np.ndarray], np.ndarray]
    participant_ids: pd.Series
    y: np.ndarray
    train_indices: np.ndarray
    is_personal: bool = False

    def predict_out_of_fold(self) -> OutOfFoldPredictions | None:
        """Predict with the first split scheme whose held-out targets vary, or return None if there is no such scheme.

        A row occurs once for each split that holds it out.
        """
        participant_codes = pd.factorize(self.participant_ids)[0]
        is_train = np.isin(np.arange(len(participant_codes)), self.train_indices)
        has_test_rows = np.isin(np.unique(participant_codes[self.train_indices]), participant_codes[~is_train])
        is_for_unseen_participants = not self.is_personal and has_test_rows.mean() <= 0.5
        participant_splits = split_by_participant(participant_codes, is_train) if is_for_unseen_participants else []
        splits_by_scheme: dict[InnerScheme, list[InnerSplit]] = {
            "participants": participant_splits,
            "time": [split_by_time(participant_codes, self.train_indices)],
        }
        for scheme, splits in splits_by_scheme.items():
            y_pred, row_indices = self._predict_splits(splits)
            if len(np.unique(self.y[row_indices][np.isfinite(self.y[row_indices])])) > 1:
                return OutOfFoldPredictions(y_pred, self.y[row_indices], row_indices, scheme)
        return None

    def add_horizon_axis(self) -> InnerCrossValidation:
        """Return a copy whose predictions and targets have shape (rows, 1), like those of a one-day forecast."""
        return replace(self, refit=lambda train_indices: self.refit(train_indices)[:, None], y=self.y[:, None])

    def _predict_splits(self, splits: list[InnerSplit]) -> tuple[np.ndarray, np.ndarray]:
        """Concatenate the finite predictions of all `splits`, and their row indices. Skip a split that is too small."""
        predictions, row_indices = [np.empty((0, *self.y.shape[1:]))], [self.train_indices[:0]]
        for fit_indices, held_out_indices in splits:
            if not (len(fit_indices) and len(held_out_indices)):
                continue
            try:
                y_pred = self.refit(fit_indices)[held_out_indices]
            except NotApplicable:
                continue
            except ValueError as error:
                if not _TOO_FEW_ROWS_PATTERN.search(str(error)):
                    raise
                continue
            is_predicted = np.isfinite(y_pred).reshape(len(y_pred), -1).any(axis=1)
            predictions.append(y_pred[is_predicted])
            row_indices.append(held_out_indices[is_predicted])
        return np.concatenate(predictions), np.concatenate(row_indices)


def describe_held_out_rows(scheme: InnerScheme | None) -> str:
    """Name the rows that `scheme` predicts. It is None in a saved model of formats 1 to 3."""
    return _HELD_OUT_ROWS_BY_SCHEME[scheme]
