"""Statistics that several packages share: the EWMA, standardisation and the ridge solver."""

import numpy as np
from numpy.typing import ArrayLike

from stresspipe.utils.jit import compile_kernel

# A standard deviation within these tolerances, relative to the mean and absolute, is rounding error.
_MIN_RELATIVE_STD, _MIN_ABSOLUTE_STD = 1e-6, 1e-12


def compute_ewma(values: ArrayLike, half_life: float, prior_count: float = 0) -> np.ndarray:
    """Compute the exponentially weighted moving average (EWMA) before the first row and after every row.

    Parameters
    ----------
    values : array-like of shape (row_count,) or (row_count, column_count)
        A NaN adds no weight, but the earlier values still decay.
    half_life : float
        In rows. Infinity gives the expanding mean.
    prior_count : float, default 0
        The number of pseudo-observations of 0 in each mean. Their weight does not decay.

    Returns
    -------
    ndarray of shape (row_count + 1,) or (row_count + 1, column_count)
        Row `i` is the EWMA of `values[:i]`, or NaN if its total weight is 0.
    """
    array = np.ascontiguousarray(values, dtype=np.float64)
    means = _accumulate_ewma(array[:, None] if array.ndim == 1 else array, float(half_life), float(prior_count))
    return means[:, 0] if array.ndim == 1 else means


def compute_ewma_weights(is_observed: np.ndarray, half_life: float, lags: np.ndarray | None = None) -> np.ndarray:
    """Compute the weight of each value in the EWMA at the end of its window.

    Parameters
    ----------
    is_observed : bool ndarray of shape (window_count, window_length)
    half_life : float
        In columns. Infinity weights all observed values equally.
    lags : ndarray, optional
        The age of each value, in columns. By default the last column has lag 0.

    Returns
    -------
    ndarray of shape (window_count, window_length)
        1 at lag 0, and 0 for a missing value.
    """
    if lags is None:
        lags = np.arange(is_observed.shape[1])[::-1]
    return is_observed * 0.5 ** (lags / half_life)


def compute_weighted_mean(values: np.ndarray, weights: np.ndarray, prior_count: float = 0) -> np.ndarray:
    """Compute the weighted mean of each row of the finite `values`, or NaN where its total weight is 0.

    With `compute_ewma_weights`, it is the last value of `compute_ewma` for many windows at once, and needs no
    compilation. `prior_count` is the number of pseudo-observations of 0.
    """
    with np.errstate(invalid="ignore"):
        return (weights * values).sum(axis=1) / (weights.sum(axis=1) + prior_count)


def compute_mean_and_scale(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mean and the standard deviation of each column, ignoring NaN.

    Parameters
    ----------
    matrix : float ndarray of shape (row_count, column_count)
        Deviations keep its precision, and sums are float64.

    Returns
    -------
    mean : ndarray of shape (column_count,)
        0 for an all-NaN column.
    scale : ndarray of shape (column_count,)
        The standard deviation, or 1 for a constant or all-NaN column.
    """
    is_observed = ~np.isnan(matrix)
    counts = np.maximum(is_observed.sum(axis=0), 1)
    mean = np.where(is_observed, matrix, 0).sum(axis=0, dtype=np.float64) / counts
    deviations = np.where(is_observed, matrix - mean.astype(matrix.dtype), 0)
    std = compute_root_mean_square(deviations, counts)
    is_varying = std > _MIN_RELATIVE_STD * np.abs(mean) + _MIN_ABSOLUTE_STD
    return mean, np.where(is_varying, std, 1)


def compute_expanding_zscores(
    values: np.ndarray,
    history: np.ndarray,
    history_lengths: np.ndarray,
    *,
    ddof: int = 1,
    prior_count: float = 0,
    min_std: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Standardise each row of `values` by the mean and standard deviation of a prefix of `history`.

    Parameters
    ----------
    values : ndarray of shape (row_count,) or (row_count, column_count)
    history : ndarray of shape (history_count,) or (history_count, column_count)
        The reference values in chronological order. NaN is ignored.
    history_lengths : ndarray of shape (row_count,)
        Non-decreasing. Row `i` is compared with `history[:history_lengths[i]]`.
    ddof : int, default 1
        The delta degrees of freedom of the variance.
    prior_count : float, default 0
        The weight, in rows, of a prior variance of 1. The mean has no prior.
    min_std : float, default 0
        A z-score is NaN unless the standard deviation exceeds this.

    Returns
    -------
    zscores, counts : ndarray of the shape of `values`
        Each z-score, and the number of observed reference values. Without any, the z-score is NaN.
    """
    matrices = (np.ascontiguousarray(np.atleast_2d(array.T).T, np.float64) for array in (values, history))
    zscores, counts = _accumulate_zscores(*matrices, history_lengths, ddof, float(prior_count), float(min_std))
    return zscores.reshape(values.shape), counts.reshape(values.shape)


def compute_root_mean_square(deviations: np.ndarray, counts: np.ndarray | int) -> np.ndarray:
    """Compute the float64 standard deviation of each centred column, which has `counts` values and is 0 elsewhere."""
    return np.sqrt(np.einsum("ij,ij->j", deviations, deviations, dtype=np.float64) / counts)


def solve_ridge(gram_matrix: np.ndarray, cross_products: np.ndarray, penalties: np.ndarray | float) -> np.ndarray:
    """Solve the normal equations of ridge regression, (X'X + diag(`penalties`)) w = X'y.

    Parameters
    ----------
    gram_matrix : ndarray of shape (column_count, column_count)
        X'X.
    cross_products : ndarray of shape (column_count,) or (column_count, target_count)
        X'y.
    penalties : float or ndarray of shape (column_count,)
        The L2 penalty of each column.

    Returns
    -------
    ndarray
        The weights w, in the shape of `cross_products`.
    """
    return np.linalg.solve(gram_matrix + np.diag(np.broadcast_to(penalties, len(gram_matrix))), cross_products)


@compile_kernel(error_model="numpy")
def _accumulate_ewma(values: np.ndarray, half_life: float, prior_count: float) -> np.ndarray:
    """Run the recursion of `compute_ewma` down each column of the matrix `values`."""
    decay = 0.5 ** (1 / half_life)
    means = np.empty((len(values) + 1, values.shape[1]))
    for column in range(values.shape[1]):
        total = weight = 0.0
        means[0, column] = total / prior_count
        for row in range(len(values)):
            total, weight = total * decay, weight * decay
            if not np.isnan(values[row, column]):
                total, weight = total + values[row, column], weight + 1
            means[row + 1, column] = total / (weight + prior_count)
    return means


@compile_kernel(error_model="numpy")
def _accumulate_zscores(
    values: np.ndarray, history: np.ndarray, history_lengths: np.ndarray, ddof: int, prior_count: float, min_std: float
) -> tuple[np.ndarray, np.ndarray]:
    """Implement `compute_expanding_zscores` with running sums down each column of the matrix `history`."""
    zscores, counts = np.empty(values.shape), np.empty(values.shape)
    for column in range(values.shape[1]):
        count = total = square_total = 0.0
        for row in range(len(values)):
            for index in range(history_lengths[row - 1] if row else 0, history_lengths[row]):
                value = history[index, column]
                if not np.isnan(value):
                    count, total, square_total = count + 1, total + value, square_total + value * value
            mean = total / count
            sum_of_squares = max(square_total - count * mean * mean, 0.0)
            std = np.sqrt((sum_of_squares + prior_count) / (max(count - ddof, 0.0) + prior_count))
            zscores[row, column] = (values[row, column] - mean) / std if std > min_std else np.nan
            counts[row, column] = count
    return zscores, counts
