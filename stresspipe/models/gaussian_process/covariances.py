"""Compiled evaluation of the GP's kernel components, and of their weighted sums.

The components are evaluated for one time against many, and are reduced at once, so that no matrix is stored for each.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stresspipe.models.gaussian_process.kernels import (
    HOURS_PER_DAY,
    LOCATION_COMPONENTS,
    STATE_COMPONENTS,
    TEMPORAL_COMPONENTS,
    Covariates,
)
from stresspipe.utils.jit import compile_kernel

_HOURS_PER_WEEK = 7 * HOURS_PER_DAY
# Smaller kernel values are negligible, and arithmetic near underflow is slow.
_MIN_EXPONENT = -30.0
_SQUARING_COUNT = 7
_TAYLOR_COEFFICIENTS = tuple(2.0 ** (-_SQUARING_COUNT * power) / math.factorial(power) for power in range(7, -1, -1))
# The rows of `Kernel.points`. Each state stream then has a row for its category, and one for its log duration.
_HOURS, _DAY_COS, _DAY_SIN, _WEEK_COS, _WEEK_SIN, _WEEKEND, _X, _Y, _Z, _FIRST_STATE = range(10)
_TEMPORAL_COUNT = len(TEMPORAL_COMPONENTS)
_SIMD_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}


@dataclass(frozen=True)
class Kernel:
    """The kernel components that apply to a participant, and their inputs at a set of times.

    Attributes
    ----------
    component_names : list of str
        The temporal components, the location components if there is a location, and two for each state stream.
    points : ndarray of shape (input_count, time_count)
    length_scales : record with a field for each key of `LENGTH_SCALES`
    """

    component_names: list[str]
    points: np.ndarray
    length_scales: np.void

    @classmethod
    def from_covariates(cls, covariates: Covariates, length_scales: dict[str, float]) -> Self:
        """Build the kernel at the times of `covariates`."""
        hours, state_count = covariates.local_hours, covariates.categories.shape[1]
        angles = (2 * np.pi * (hours % period) / period for period in (HOURS_PER_DAY, _HOURS_PER_WEEK))
        rows = [hours, *(function(angle) for angle in angles for function in (np.cos, np.sin))]
        rows += [covariates.is_weekend, *covariates.coordinates.T]
        for state in range(state_count):
            rows += [covariates.categories[:, state], covariates.log_minutes_in_state[:, state]]
        location_names = LOCATION_COMPONENTS if np.isfinite(covariates.coordinates).any() else ()
        names = [*TEMPORAL_COMPONENTS, *location_names, *STATE_COMPONENTS * state_count]
        record = np.array([tuple(length_scales.values())], [(name, float) for name in length_scales])[0]
        return cls(names, np.array(rows, dtype=float), record)

    def take(self, time_indices: np.ndarray) -> Self:
        """Select the times at `time_indices`."""
        return replace(self, points=self.points.take(time_indices, axis=1))

    def compute_matrices(self, weights: np.ndarray, offset: float = 0, upper_only: bool = False) -> np.ndarray:
        """Compute `offset` plus a weighted sum of the components, between all pairs of times.

        Parameters
        ----------
        weights : ndarray of shape (matrix_count, component_count)
        offset : float, default 0
        upper_only : bool, default False
            Leave the entries below the diagonal uninitialised.

        Returns
        -------
        ndarray of shape (matrix_count, time_count, time_count)
        """
        matrices = np.empty((len(weights), self.points.shape[1], self.points.shape[1]))
        weights = np.ascontiguousarray(weights, float)
        _fill_matrices(self.points, self.length_scales, weights, float(offset), upper_only, matrices)
        return matrices

    def compute_projections(
        self, queries: Self, vectors: np.ndarray, vector_indices: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """Multiply each component's covariances, between a query and the first times of this kernel, by vectors.

        Parameters
        ----------
        queries : Kernel
            The same components at the query times.
        vectors : ndarray of shape (mixture_size, vector_count, time_count)
        vector_indices : ndarray of shape (query_count,)
            The index of each query on the second axis of `vectors`.
        lengths : ndarray of shape (query_count,)
            The number of leading times that each query's products cover.

        Returns
        -------
        ndarray of shape (mixture_size, query_count, component_count)
        """
        projections = np.empty((len(vectors), len(lengths), len(self.component_names)))
        _fill_projections(
            queries.points, self.points, self.length_scales, vectors, vector_indices, lengths, projections
        )
        return projections


# The inner loops count with unsigned integers. A check for negative indices would prevent their vectorisation.


@compile_kernel(**_SIMD_OPTIONS)
def _fill_matrices(
    points: np.ndarray, scales: Any, weights: np.ndarray, offset: float, upper_only: bool, matrices: np.ndarray
) -> None:
    components, stop = np.empty((weights.shape[1], points.shape[1])), np.uint64(points.shape[1])
    for row in range(points.shape[1]):
        start = np.uint64(row if upper_only else 0)
        _evaluate_components(points, row, points, start, stop, scales, components)
        for matrix in range(len(weights)):
            for column in range(start, stop):
                # A constant count lets the compiler unroll this loop.
                total = offset
                for component in range(_TEMPORAL_COUNT):
                    total += weights[matrix, component] * components[component, column]
                matrices[matrix, row, column] = total
            for component in range(_TEMPORAL_COUNT, len(components)):
                weight = weights[matrix, component]
                for column in range(start, stop):
                    matrices[matrix, row, column] += weight * components[component, column]


@compile_kernel(**_SIMD_OPTIONS)
def _fill_projections(
    queries: np.ndarray,
    points: np.ndarray,
    scales: Any,
    vectors: np.ndarray,
    vector_indices: np.ndarray,
    lengths: np.ndarray,
    projections: np.ndarray,
) -> None:
    components = np.empty((projections.shape[2], points.shape[1]))
    for query in range(len(lengths)):
        start, stop, vector = np.uint64(0), np.uint64(lengths[query]), vector_indices[query]
        _evaluate_components(queries, query, points, start, stop, scales, components)
        for mixture_index in range(len(vectors)):
            for component in range(len(components)):
                total = 0.0
                for column in range(stop):
                    total += vectors[mixture_index, vector, column] * components[component, column]
                projections[mixture_index, query, component] = total


@compile_kernel(**_SIMD_OPTIONS)
def _evaluate_components(
    left: np.ndarray, i: int, right: np.ndarray, start: int, stop: int, scales: Any, out: np.ndarray
) -> None:
    """Write the components between time `i` of `left` and the times from `start` to `stop` of `right` to `out`.

    `out` has shape (component_count, time_count), and its rows are in the order of `Kernel.component_names`.
    """
    state_count = (len(left) - _FIRST_STATE) // 2
    first_state_row = len(out) - 2 * state_count
    hours, is_weekend = left[_HOURS, i], left[_WEEKEND, i]
    day_cos, day_sin, week_cos, week_sin = left[_DAY_COS, i], left[_DAY_SIN, i], left[_WEEK_COS, i], left[_WEEK_SIN, i]
    minutes, lately, like_hour, same_hour = scales.minutes, scales.lately, scales.like_hour, scales.same_hour
    hours_scale, day, days, weeks, part_of_week = (
        scales.hours,
        scales.day,
        scales.days,
        scales.weeks,
        scales.part_of_week,
    )
    for j in range(start, stop):
        lag = abs(hours - right[_HOURS, j])
        out[0, j] = _compute_decay(lag / minutes)
        out[1, j] = _compute_decay(lag / hours_scale)
        out[2, j] = _compute_decay(lag / day)
        out[3, j] = _compute_decay(lag / days)
        out[4, j] = _compute_decay(lag / weeks)
    for j in range(start, stop):
        day_cosine = day_cos * right[_DAY_COS, j] + day_sin * right[_DAY_SIN, j]
        lag = abs(hours - right[_HOURS, j])
        out[5, j] = _compute_decay(_compute_periodic_distance(day_cosine, HOURS_PER_DAY, same_hour))
        out[6, j] = _compute_decay(_compute_periodic_distance(day_cosine, HOURS_PER_DAY, like_hour) + lag / lately)
    for j in range(start, stop):
        week_cosine = week_cos * right[_WEEK_COS, j] + week_sin * right[_WEEK_SIN, j]
        out[7, j] = _compute_decay(_compute_periodic_distance(week_cosine, _HOURS_PER_WEEK, part_of_week))
        out[8, j] = is_weekend == right[_WEEKEND, j]
    if first_state_row > _TEMPORAL_COUNT:
        x, y, z = left[_X, i], left[_Y, i], left[_Z, i]
        spot, nearby, town, hour_of_week = scales.spot, scales.nearby, scales.town, scales.hour_of_week
        for j in range(start, stop):
            metres = math.sqrt((x - right[_X, j]) ** 2 + (y - right[_Y, j]) ** 2 + (z - right[_Z, j]) ** 2)
            lag = abs(hours - right[_HOURS, j])
            day_cosine = day_cos * right[_DAY_COS, j] + day_sin * right[_DAY_SIN, j]
            week_cosine = week_cos * right[_WEEK_COS, j] + week_sin * right[_WEEK_SIN, j]
            day_distance = _compute_periodic_distance(day_cosine, HOURS_PER_DAY, like_hour)
            week_distance = _compute_periodic_distance(week_cosine, _HOURS_PER_WEEK, hour_of_week)
            out[9, j] = _compute_decay(metres / nearby + lag / hours_scale)
            out[10, j] = _compute_decay(metres / town)
            out[11, j] = _compute_decay(metres / nearby)
            out[12, j] = _compute_decay(metres / nearby + day_distance)
            out[13, j] = _compute_decay(metres / nearby + lag / lately)
            out[14, j] = _compute_decay(metres / nearby + week_distance)
            out[15, j] = _compute_decay(metres / spot + day_distance)
    for state in range(state_count):
        row, out_row = _FIRST_STATE + 2 * state, first_state_row + 2 * state
        category, log_minutes, log_held = left[row, i], left[row + 1, i], scales.log_held
        for j in range(start, stop):
            out[out_row, j] = category == right[row, j]
            out[out_row + 1, j] = _compute_decay(abs(log_minutes - right[row + 1, j]) / log_held)


@compile_kernel(**_SIMD_OPTIONS)
def _compute_periodic_distance(cosine: float, period_hours: float, length_scale: float) -> float:
    """Compute half the squared chord, in length scales, between two times whose phase difference has `cosine`."""
    return (period_hours / (2 * math.pi * length_scale)) ** 2 * (1 - cosine)


@compile_kernel(fastmath={"contract"})
def _compute_decay(distance: float) -> float:
    """Compute exp(-distance) to within 1e-13, treating NaN as a very large distance.

    Scaling and squaring of a Taylor polynomial vectorises, whereas numba calls the C library for each `exp`.
    """
    exponent, value = -distance if -distance > _MIN_EXPONENT else _MIN_EXPONENT, 0.0
    for coefficient in _TAYLOR_COEFFICIENTS:
        value = value * exponent + coefficient
    for _ in range(_SQUARING_COUNT):
        value *= value
    return value
