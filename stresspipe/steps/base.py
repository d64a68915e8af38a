"""Base classes of the estimators that take a feature table, and conversions of such tables.

A feature table is a DataFrame of float32 (numeric) and bool (binary) columns, indexed by participant and time.
"""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from stresspipe.errors import MissingValuesError
from stresspipe.factor import Factor, fitted_field
from stresspipe.utils.protocols import HasFeatureNames, HasSupportMask, Transformer

_CHECK_ARRAY_PARAMS: dict[str, Any] = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


class TableEstimator(Factor):
    """Base class of estimators that are fitted on a feature table or an array, and then require the same columns.

    Attributes
    ----------
    allows_missing : bool
        Whether `X` may contain NaN. Set by each subclass.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had any.
    """

    allows_missing: ClassVar[bool] = False

    n_features_in_: int = fitted_field()
    feature_names_in_: np.ndarray = fitted_field()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.allows_missing
        return tags

    def _validate_fit_input(self, X: ArrayLike) -> np.ndarray:
        """Record the columns of `X`, and return it as a validated float32 matrix."""
        validate_data(self, X, skip_check_array=True)
        return self._check_missing_values(check_array(_unwrap_frame(X), estimator=self, **_CHECK_ARRAY_PARAMS))

    def _validate_fit_data(self, X: ArrayLike, y: ArrayLike, y_numeric: bool) -> tuple[np.ndarray, np.ndarray]:
        """Record the columns of `X`, and return it as a validated float32 matrix, with `y` as an array."""
        validate_data(self, X, y, skip_check_array=True)
        matrix, y = check_X_y(_unwrap_frame(X), y, y_numeric=y_numeric, estimator=self, **_CHECK_ARRAY_PARAMS)
        return self._check_missing_values(matrix), np.asarray(y)

    def _validate_predict_input(self, X: ArrayLike) -> np.ndarray:
        """Check that `X` has the columns seen in `fit`, and return it as a validated float32 matrix."""
        check_is_fitted(self, "n_features_in_")
        matrix = check_array(_unwrap_frame(X), estimator=self, **_CHECK_ARRAY_PARAMS)
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._check_missing_values(matrix)

    def _check_missing_values(self, matrix: np.ndarray) -> np.ndarray:
        """Return `matrix`, or raise if it contains NaN and the estimator does not allow it."""
        if not self.allows_missing and np.isnan(matrix).any():
            raise MissingValuesError(
                f"{type(self).__name__} does not accept missing values (NaN). Set preparation.impute=mean."
            )
        return matrix


class TableTransformer(TransformerMixin, TableEstimator):
    """Base class of transformers of a feature table, whose numeric output is float32."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def convert_to_matrix(X: ArrayLike) -> np.ndarray:
    """Convert `X` to a float32 array."""
    return X.to_numpy(np.float32) if isinstance(X, pd.DataFrame) else np.asarray(X, dtype=np.float32)


def get_binary_mask(X: ArrayLike) -> np.ndarray:
    """Return a mask of the binary (bool) columns of `X`. An array has no binary columns."""
    if isinstance(X, pd.DataFrame):
        return np.asarray(X.dtypes == np.dtype(bool))
    return np.zeros(np.asarray(X).shape[1], dtype=bool)


def build_table_like(X: pd.DataFrame, matrix: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """Wrap `matrix`, of shape (len(index), X.shape[1]), in a DataFrame with the column names and dtypes of `X`."""
    is_binary = get_binary_mask(X)
    binary_columns = pd.DataFrame(matrix[:, is_binary] > 0.5, index, X.columns[is_binary])
    numeric_columns = pd.DataFrame(matrix[:, ~is_binary], index, X.columns[~is_binary], copy=False)
    table = pd.concat([binary_columns, numeric_columns], axis=1)
    return table if table.columns.equals(X.columns) else table[X.columns]


def transform_table(transformer: Transformer, X: pd.DataFrame) -> pd.DataFrame:
    """Apply `transformer` to `X`, and restore the index and the column names if it returns an array."""
    result = transformer.transform(X)
    if isinstance(result, pd.DataFrame):
        return result
    matrix = convert_to_matrix(result)
    names = transformer.get_feature_names_out() if isinstance(transformer, HasFeatureNames) else range(matrix.shape[1])
    if isinstance(transformer, HasSupportMask):
        return build_table_like(X.loc[:, transformer.get_support()], matrix, X.index)
    return pd.DataFrame(matrix, X.index, list(map(str, names)))


def group_row_indices(group_ids: np.ndarray) -> Iterable[np.ndarray]:
    """Return the ascending row indices of each distinct value of `group_ids`."""
    return pd.Series(group_ids).groupby(group_ids).indices.values()


def get_participant_ids(X: ArrayLike) -> np.ndarray:
    """Return the participant id of each row. Without a `participant` index level, all rows get the id 0."""
    return get_index_level(X, "participant", 0)


def encode_participants(X: ArrayLike, groups: ArrayLike | None) -> np.ndarray:
    """Encode each row's participant as an integer from 0, from `groups`, or if that is None from the index of `X`."""
    return pd.factorize(get_participant_ids(X) if groups is None else np.asarray(groups))[0]


def get_index_level(X: ArrayLike, name: str, default: object) -> np.ndarray:
    """Return the values of the index level `name`, or `default` broadcast over the rows if `X` has no such level."""
    if isinstance(X, pd.DataFrame):
        return np.asarray(X.index.get_level_values(name) if name in X.index.names else np.full(len(X), default))
    return np.full(len(np.asarray(X)), default)


def _unwrap_frame(X: ArrayLike) -> ArrayLike:
    """Convert a DataFrame to a matrix. scikit-learn's per-column checks of a wide one take longer than most steps."""
    return convert_to_matrix(X) if isinstance(X, pd.DataFrame) else X
