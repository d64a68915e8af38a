"""Estimation of a series' embedding and largest Lyapunov exponent, and a shuffled-surrogate test of that exponent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stresspipe.chaos.estimators import (
    as_batch,
    divergence,
    estimate_delay,
    estimate_dimension,
    estimate_lyapunov_exponent,
    fit_slopes,
)

_MIN_SERIES_LENGTH = 12


@dataclass(frozen=True)
class Dynamics:
    """The estimates for one series. An estimate that is undefined is None.

    Attributes
    ----------
    delay : int or None
        The embedding delay, in samples.
    dimension : int or None
        The embedding dimension.
    lyapunov : float or None
        The largest Lyapunov exponent, per sample.
    reason : str or None
        Why the series has no positive exponent, or None if it has one.
    """

    delay: int | None = None
    dimension: int | None = None
    lyapunov: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class SurrogateTest:
    """The result of `surrogate_test`.

    Attributes
    ----------
    p : float
        The two-sided p-value, or NaN if the data or all surrogates have no exponent.
    observed : float
        The median Lyapunov exponent of the data's series.
    surrogates : ndarray of shape (surrogate_count,)
        The same median for each surrogate.
    curve : ndarray of shape (steps + 1,)
        The mean divergence curve of the data's series.
    surrogate_curves : ndarray of shape (surrogate_count, steps + 1)
        The same curve for each surrogate.
    """

    p: float
    observed: float
    surrogates: np.ndarray
    curve: np.ndarray
    surrogate_curves: np.ndarray


def analyse(series: Any, delay: int | None = None, dimension: int | None = None, **lyapunov_params: Any) -> Dynamics:
    """Estimate the embedding delay, the embedding dimension and the largest Lyapunov exponent of one series.

    Parameters
    ----------
    series : array-like of shape (length,)
        Finite, evenly spaced values.
    delay : int, optional
        The embedding delay, in samples. By default, the first minimum of the mutual information.
    dimension : int, optional
        The embedding dimension. By default, Cao's estimate.
    **lyapunov_params
        `steps`, `skip` and `theiler`, as in `estimate_lyapunov_exponent`.

    Returns
    -------
    Dynamics
    """
    return analyse_many([series], delay, dimension, **lyapunov_params)[0]


def analyse_many(
    series: Sequence[Any], delay: int | None = None, dimension: int | None = None, **lyapunov_params: Any
) -> list[Dynamics]:
    """Run `analyse` on each element of `series`. Their lengths may differ; those of equal length form one batch."""
    results = [Dynamics(reason="the series is too short")] * len(series)
    indices_by_length = defaultdict(list)
    for index, values in enumerate(series):
        if len(values) >= _MIN_SERIES_LENGTH:
            indices_by_length[len(values)].append(index)
    for indices in indices_by_length.values():
        batch = as_batch([series[index] for index in indices])
        delays = estimate_delay(batch) if delay is None else np.full(len(batch), delay)
        filled_delays = np.nan_to_num(delays, nan=1)
        dimensions = estimate_dimension(batch, filled_delays) if dimension is None else np.full(len(batch), dimension)
        exponents = estimate_lyapunov_exponent(
            batch, filled_delays, np.nan_to_num(dimensions, nan=1), **lyapunov_params
        )
        for index, *estimates in zip(indices, np.ptp(batch, axis=1), delays, dimensions, exponents, strict=True):
            results[index] = _make_dynamics(*estimates)
    return results


def surrogate_test(
    series: Any,
    delay: int,
    dimension: int,
    surrogates: int = 99,
    seed: int = 0,
    unknown: float | None = None,
    steps: int = 5,
) -> SurrogateTest:
    """Test the median Lyapunov exponent against shuffled surrogates, with a two-sided rank test.

    Rejection shows that the order of the values matters. It does not by itself show chaos.

    Parameters
    ----------
    series : array-like of shape (length,) or (series_count, length)
        Finite, evenly spaced values. Each series is shuffled separately.
    delay, dimension : int
        The embedding delay, in samples, and dimension.
    surrogates : int, default 99
        The number of surrogates, at least 1.
    seed : int, default 0
        The seed of the shuffles.
    unknown : float, optional
        The code for a missing value. These are not shuffled, so that a pattern of missing days is not mistaken for
        dynamics.
    steps : int, default 5
        The number of steps of each divergence curve.

    Returns
    -------
    SurrogateTest
    """
    if surrogates < 1:
        raise ValueError(f"surrogates must be at least 1, but got {surrogates}.")
    batch, rng = as_batch(series), np.random.default_rng(seed)
    is_observed = batch != unknown
    prefix_mask = np.arange(batch.shape[1]) < is_observed.sum(axis=1, keepdims=True)

    def draw_surrogate() -> np.ndarray:
        # Missing values sort last, so each row's prefix is a permutation of its observed values.
        order = np.where(is_observed, rng.random(batch.shape), 2).argsort(axis=1)
        surrogate = batch.copy()
        surrogate[is_observed] = np.take_along_axis(batch, order, axis=1)[prefix_mask]
        return surrogate

    def summarize(values: np.ndarray) -> np.ndarray:
        """Return the median exponent, followed by the mean divergence curve."""
        curves = divergence(values, delay, dimension, steps)
        curves = curves[np.isfinite(curves).all(axis=1)]
        if not len(curves):
            return np.full(steps + 2, np.nan)
        return np.append(np.median(fit_slopes(curves)), curves.mean(axis=0))

    observed, shuffled = summarize(batch), np.array([summarize(draw_surrogate()) for _ in range(surrogates)])
    null_exponents = shuffled[np.isfinite(shuffled[:, 0]), 0]
    tail_count = min((null_exponents >= observed[0]).sum(), (null_exponents <= observed[0]).sum())
    is_testable = np.isfinite(observed[0]) and len(null_exponents)
    p = min(2 * (tail_count + 1) / (len(null_exponents) + 1), 1) if is_testable else np.nan
    return SurrogateTest(float(p), float(observed[0]), shuffled[:, 0], observed[1:], shuffled[:, 1:])


def _make_dynamics(value_range: float, delay: float, dimension: float, exponent: float) -> Dynamics:
    """Keep the estimates before the first that is NaN, and record the reason for that one."""
    if value_range == 0:
        return Dynamics(reason="the series is constant")
    if np.isnan(delay):
        return Dynamics(reason="mutual information has no minimum")
    if np.isnan(dimension):
        return Dynamics(int(delay), reason="Cao's ratio does not level off")
    if np.isnan(exponent):
        return Dynamics(int(delay), int(dimension), reason="too few distinct neighbours")
    reason = None if exponent > 0 else "the exponent is not positive"
    return Dynamics(int(delay), int(dimension), float(exponent), reason)
