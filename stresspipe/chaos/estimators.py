"""The estimators of a delay embedding and its largest Lyapunov exponent (equations 1 and 3-9 of Li et al.).

The delay is from Fraser and Swinney's mutual information. The dimension is Cao's, and the exponent is Rosenstein's.
"""

from typing import Any

import numpy as np
lazy from scipy.spatial import KDTree

from stresspipe.utils.jit import compile_kernel

# Shorter series are searched by brute force.
_MIN_KD_TREE_LENGTH = 1000
_MIN_PAIR_COUNT = 5
# Cao's ratio has saturated once it is this high and changes this little.
_MIN_SATURATED_RATIO, _MAX_SATURATED_CHANGE = 0.8, 0.15


def embed(series: Any, delay: int, dimension: int) -> np.ndarray:
    """Build the delay embedding of the last axis of `series`.

    Parameters
    ----------
    series : array-like of shape (..., length)
    delay, dimension : int
        The embedding delay, in samples, and dimension.

    Returns
    -------
    ndarray of shape (..., length - (dimension - 1) * delay, dimension)
        The delay vectors, which are none if the series is too short.
    """
    series = np.asarray(series)
    start_indices = np.arange(max(series.shape[-1] - (dimension - 1) * delay, 0))
    return series[..., start_indices[:, None] + delay * np.arange(dimension)]


def compute_mutual_information(series: Any, max_lag: int | None = None, bins: int = 16) -> np.ndarray:
    """Compute the mutual information between a series and its lagged copies.

    Parameters
    ----------
    series : array-like of shape (length,) or (series_count, length)
    max_lag : int, optional
        In samples, and capped at `length - 1`. By default a third of the length, up to 100.
    bins : int, default 16
        The number of equal-width histogram bins over each series' range.

    Returns
    -------
    ndarray of shape (max_lag + 1,) or (series_count, max_lag + 1)
        Bits, at lags 0 to `max_lag`. The last axis is empty if `max_lag` would be below 1.
    """
    batch = as_batch(series)
    last_lag = min(batch.shape[1] - 1, max_lag or min(batch.shape[1] // 3, 100))
    if last_lag < 1:
        return _squeeze_like(np.zeros((len(batch), 0)), series)
    shifted = batch - batch.min(axis=1, keepdims=True)
    scaled = shifted / np.maximum(shifted.max(axis=1, keepdims=True), 1e-300)
    bin_indices = np.minimum(scaled * bins, bins - 1).astype(np.int64)
    return _squeeze_like(_compute_binned_information(bin_indices, last_lag, bins), series)


def estimate_delay(series: Any, max_lag: int | None = None, bins: int = 16) -> np.ndarray:
    """Estimate the embedding delay as the lag of the first local minimum of the mutual information.

    The parameters are those of `compute_mutual_information`. Returns one delay in samples per series, or NaN where
    there is no minimum.
    """
    bits = compute_mutual_information(series, max_lag, bins).round(12)
    return _find_first_true((bits[..., 1:-1] < bits[..., :-2]) & (bits[..., 1:-1] <= bits[..., 2:]))


def compute_cao_ratios(series: Any, delay: Any, max_dimension: int = 8, theiler: int = 0) -> np.ndarray:
    """Compute Cao's ratio E1(d) = E(d + 1) / E(d), for d from 1 to `max_dimension`.

    Parameters
    ----------
    series : array-like of shape (length,) or (series_count, length)
    delay : int or array-like of shape (series_count,)
        The embedding delay, in samples.
    max_dimension : int, default 8
    theiler : int, default 0
        Neighbours must be more than this many samples apart.

    Returns
    -------
    ndarray of shape (max_dimension,) or (series_count, max_dimension)
        NaN where there are fewer than 5 pairs of neighbours.
    """
    batch = as_batch(series)
    delays, theilers = _broadcast_to_rows(delay, batch), _broadcast_to_rows(theiler, batch, 0)
    means_by_dimension = []
    for dimension in range(1, max_dimension + 2):
        dimensions = _broadcast_to_rows(dimension, batch)
        neighbours = _find_nearest_neighbours(batch, delays, dimensions, theilers, batch.shape[1] - dimension * delays)
        means_by_dimension.append(_compute_mean_distance_ratios(batch, neighbours, delays, dimension))
    means = np.column_stack(means_by_dimension)
    return _squeeze_like(means[:, 1:] / means[:, :-1], series)


def estimate_dimension(series: Any, delay: Any, max_dimension: int = 8, theiler: int = 0) -> np.ndarray:
    """Estimate the embedding dimension: the first at which Cao's ratio is 0.8 or more, and within 0.15 of the next.

    The parameters are those of `compute_cao_ratios`. Returns one dimension per series, or NaN where none qualifies.
    """
    ratios = compute_cao_ratios(series, delay, max_dimension + 1, theiler)
    is_saturated = (ratios[..., :-1] >= _MIN_SATURATED_RATIO) & (np.abs(np.diff(ratios)) <= _MAX_SATURATED_CHANGE)
    return _find_first_true(is_saturated)


def divergence(series: Any, delay: Any, dimension: Any, steps: int = 5, theiler: Any = None) -> np.ndarray:
    """Compute Rosenstein's divergence curve: the mean log distance between neighbouring trajectories over time.

    Parameters
    ----------
    series : array-like of shape (length,) or (series_count, length)
    delay, dimension : int or array-like of shape (series_count,)
        The embedding delay, in samples, and dimension.
    steps : int, default 5
        The number of samples for which each pair of neighbours is followed.
    theiler : int or array-like of shape (series_count,), optional
        Neighbours must be more than this many samples apart. By default it is the span of one delay vector, and at
        least 1, so that neighbours share no observation.

    Returns
    -------
    ndarray of shape (steps + 1,) or (series_count, steps + 1)
        The curve at steps 0 to `steps`. NaN where there are fewer than 5 pairs at a nonzero distance.
    """
    batch = as_batch(series)
    delays, dimensions = _broadcast_to_rows(delay, batch), _broadcast_to_rows(dimension, batch)
    spans = (dimensions - 1) * delays
    theilers = _broadcast_to_rows(np.maximum(spans, 1) if theiler is None else theiler, batch, 0)
    neighbours = _find_nearest_neighbours(batch, delays, dimensions, theilers, batch.shape[1] - spans - steps)
    return _squeeze_like(_compute_mean_log_distances(batch, neighbours, delays, dimensions, steps), series)


def estimate_lyapunov_exponent(
    series: Any, delay: Any, dimension: Any, steps: int = 5, theiler: Any = None, skip: int = 0
) -> np.ndarray:
    """Estimate the largest Lyapunov exponent by Rosenstein's method, as the slope of the divergence curve.

    Parameters
    ----------
    series, delay, dimension, steps, theiler
        As in `divergence`.
    skip : int, default 0
        The number of initial steps to exclude from the fit. It must be less than `steps`.

    Returns
    -------
    float or ndarray of shape (series_count,)
        The exponent per sample, or NaN where the curve is undefined.
    """
    return fit_slopes(divergence(series, delay, dimension, steps, theiler)[..., skip:])


def fit_slopes(curves: np.ndarray) -> np.ndarray:
    """Fit the least-squares slope per step of each divergence curve, along the last axis of `curves`."""
    if curves.shape[-1] < 2:
        raise ValueError(f"`steps` must be greater than `skip`: a slope needs 2 points, but got {curves.shape[-1]}.")
    centred_steps = np.arange(curves.shape[-1]) - (curves.shape[-1] - 1) / 2
    return np.asarray(((curves * centred_steps).sum(axis=-1) / (centred_steps @ centred_steps)).round(12))


def as_batch(series: Any) -> np.ndarray:
    """Convert one series, or several as rows, to a float64 array of shape (series_count, length)."""
    batch = np.array(series, dtype=np.float64, order="C", ndmin=2)
    if batch.ndim > 2 or not np.isfinite(batch).all():
        raise ValueError(
            f"series must have 1 or 2 dimensions and only finite values, but has shape {np.shape(series)} and "
            f"{np.count_nonzero(~np.isfinite(batch))} non-finite values. Encode a missing day as 0."
        )
    return batch


def _broadcast_to_rows(parameter: Any, batch: np.ndarray, minimum: int = 1) -> np.ndarray:
    """Broadcast `parameter` to one integer per row of `batch`. Raise ValueError if any is below `minimum`."""
    values = np.array(np.broadcast_to(parameter, len(batch)), dtype=np.int64)
    if (values < minimum).any():
        raise ValueError(f"delay and dimension must be at least 1, and theiler at least 0, but got {values.min()}.")
    return values


def _squeeze_like(result: np.ndarray, series: Any) -> np.ndarray:
    """Drop the batch axis of `result` if `series` is one-dimensional."""
    return result[0] if np.ndim(series) == 1 else result


def _find_first_true(mask: np.ndarray) -> np.ndarray:
    """Find the 1-based position of the first true value along the last axis of `mask`, or NaN if there is none."""
    if not mask.shape[-1]:
        return np.full(mask.shape[:-1], np.nan)
    return np.where(mask.any(axis=-1), mask.argmax(axis=-1) + 1, np.nan)


def _find_nearest_neighbours(
    batch: np.ndarray, delays: np.ndarray, dimensions: np.ndarray, theilers: np.ndarray, point_counts: np.ndarray
) -> np.ndarray:
    """Find each embedded point's nearest neighbour within its series.

    Identical points and those within the Theiler window are excluded. A tie goes to the earliest point.

    Parameters
    ----------
    batch : ndarray of shape (series_count, length)
    delays, dimensions, theilers : ndarray of shape (series_count,)
        Each series' embedding delay, embedding dimension and Theiler window, in samples.
    point_counts : ndarray of shape (series_count,)
        The number of leading points of each series to search.

    Returns
    -------
    ndarray of shape (series_count, length)
        The index of each point's neighbour, or -1 if it has none.
    """
    if batch.shape[1] < _MIN_KD_TREE_LENGTH:
        return _search_brute_force(batch, delays, dimensions, theilers, point_counts)
    neighbours = np.full(batch.shape, -1)
    for row, count in enumerate(point_counts):
        if count > 1:
            points = embed(batch[row], delays[row], dimensions[row])[:count]
            neighbours[row, :count] = _search_kd_tree(points, theilers[row])
    return neighbours


@compile_kernel(inline="always")
def _compute_embedded_squared_distance(series: np.ndarray, i: int, j: int, delay: int, dimension: int) -> float:
    """Compute the squared Euclidean distance between the delay vectors of `series` that start at `i` and `j`."""
    total = 0.0
    for axis in range(dimension):
        total += (series[i + axis * delay] - series[j + axis * delay]) ** 2
    return total


@compile_kernel()
def _search_brute_force(
    batch: np.ndarray, delays: np.ndarray, dimensions: np.ndarray, theilers: np.ndarray, point_counts: np.ndarray
) -> np.ndarray:
    """Implement `_find_nearest_neighbours` by comparing all pairs."""
    neighbours, min_distances = np.full(batch.shape, -1), np.empty(batch.shape[1])
    for row in range(len(batch)):
        series = batch[row]
        for i in range(point_counts[row]):
            min_distances[i] = np.inf
        for i in range(point_counts[row]):
            for j in range(i + theilers[row] + 1, point_counts[row]):
                distance = _compute_embedded_squared_distance(series, i, j, delays[row], dimensions[row])
                if 0 < distance < min_distances[i]:
                    neighbours[row, i], min_distances[i] = j, distance
                if 0 < distance < min_distances[j]:
                    neighbours[row, j], min_distances[j] = i, distance
    return neighbours


def _search_kd_tree(points: np.ndarray, theiler: int) -> np.ndarray:
    """Find the neighbour of each row of `points`, querying more candidates until the nearest valid one is certain."""
    # Ratings repeat, so the tree holds each distinct point once. `occurrences` encodes sorted (point, time) pairs.
    unique_points, first_indices, point_codes = np.unique(points, axis=0, return_index=True, return_inverse=True)
    stride = 2 * len(points) + theiler
    occurrences = np.append(np.sort(point_codes * stride + np.arange(len(points))), len(unique_points) * stride)
    tree, neighbours = KDTree(unique_points), np.full(len(points), -1)
    pending, candidate_count = np.arange(len(points)), 4
    while len(pending):
        k = min(candidate_count, len(unique_points))
        distances, codes = tree.query(points[pending], range(1, k + 1))
        next_occurrences = np.searchsorted(occurrences, codes * stride + pending[:, None] + theiler, "right")
        indices = np.where(
            first_indices[codes] < pending[:, None] - theiler,
            first_indices[codes],
            occurrences[next_occurrences] - codes * stride,
        )
        valid_distances = np.where((distances > 0) & (indices < len(points)), distances, np.inf)
        min_distances = valid_distances.min(axis=1)
        is_resolved = (min_distances < distances[:, -1]) | (k == len(unique_points))
        earliest_indices = np.where(valid_distances == min_distances[:, None], indices, len(points)).min(axis=1)
        neighbours[pending[is_resolved]] = np.where(np.isfinite(min_distances), earliest_indices, -1)[is_resolved]
        pending, candidate_count = pending[~is_resolved], candidate_count * 4
    return neighbours


@compile_kernel()
def _compute_binned_information(bin_indices: np.ndarray, max_lag: int, bin_count: int) -> np.ndarray:
    """Compute the mutual information in bits of each row of `bin_indices`, at lags 0 to `max_lag`."""
    row_count, length = bin_indices.shape
    bits = np.zeros((row_count, max_lag + 1))
    joint, marginal_a, marginal_b = np.zeros((bin_count, bin_count)), np.zeros(bin_count), np.zeros(bin_count)
    for row in range(row_count):
        for lag in range(max_lag + 1):
            pair_count = length - lag
            for i in range(pair_count):
                joint[bin_indices[row, i], bin_indices[row, i + lag]] += 1
                marginal_a[bin_indices[row, i]] += 1
                marginal_b[bin_indices[row, i + lag]] += 1
            for i in range(pair_count):
                a, b = bin_indices[row, i], bin_indices[row, i + lag]
                if joint[a, b]:
                    bits[row, lag] += (
                        joint[a, b] / pair_count * np.log2(joint[a, b] * pair_count / (marginal_a[a] * marginal_b[b]))
                    )
                    joint[a, b] = 0
            for index in range(bin_count):
                marginal_a[index] = marginal_b[index] = 0
    return bits


@compile_kernel()
def _compute_mean_distance_ratios(
    batch: np.ndarray, neighbours: np.ndarray, delays: np.ndarray, dimension: int
) -> np.ndarray:
    """Compute Cao's E(d) for each row: the mean ratio of neighbours' distances in `dimension + 1` and `dimension`."""
    means = np.full(len(batch), np.nan)
    for row in range(len(batch)):
        series, total, pair_count = batch[row], 0.0, 0
        for i in range(batch.shape[1]):
            j = neighbours[row, i]
            if j >= 0:
                extended = _compute_embedded_squared_distance(series, i, j, delays[row], dimension + 1)
                total += np.sqrt(extended / _compute_embedded_squared_distance(series, i, j, delays[row], dimension))
                pair_count += 1
        if pair_count >= _MIN_PAIR_COUNT:
            means[row] = total / pair_count
    return means


@compile_kernel()
def _compute_mean_log_distances(
    batch: np.ndarray, neighbours: np.ndarray, delays: np.ndarray, dimensions: np.ndarray, steps: int
) -> np.ndarray:
    """Compute each row's divergence curve at steps 0 to `steps`, skipping pairs at distance 0."""
    curves = np.full((len(batch), steps + 1), np.nan)
    for row in range(len(batch)):
        series = batch[row]
        for step in range(steps + 1):
            total, pair_count = 0.0, 0
            for i in range(batch.shape[1]):
                if neighbours[row, i] >= 0:
                    squared_distance = _compute_embedded_squared_distance(
                        series, i + step, neighbours[row, i] + step, delays[row], dimensions[row]
                    )
                    if squared_distance > 0:
                        total += np.log(squared_distance) / 2
                        pair_count += 1
            if pair_count >= _MIN_PAIR_COUNT:
                curves[row, step] = total / pair_count
    return curves
