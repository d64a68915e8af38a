"""An independent reference implementation of the window statistics, in pandas and SciPy."""

import numpy as np
import pandas as pd
from scipy import stats


def resample_to_grid(times, values, step, max_gap, start, end):
    readings = pd.Series(values, times)
    readings = readings[(readings.index >= start - max_gap) & (readings.index < end)]
    if not step:
        return readings[readings.index >= start].to_numpy()
    if readings.empty:
        return np.empty(0)
    grid = np.arange(np.ceil(start / step) * step, end, step).astype(np.int64)
    recorded = pd.Series(readings.index, readings.index)
    before, after = recorded.reindex(grid, method="ffill"), recorded.reindex(grid, method="bfill")
    interpolated = pd.Series(np.interp(grid, readings.index, readings), grid)
    held = readings.reindex(grid, method="ffill").where(grid - before <= max_gap)
    return interpolated.where(after - before <= max_gap, held).dropna().to_numpy()


def compute_doane_entropy(x):
    if len(x) < 3 or np.ptp(x) == 0:
        return 0.0
    skew_standard_error = np.sqrt(6 * (len(x) - 2) / ((len(x) + 1) * (len(x) + 3)))
    bins = np.ceil(1 + np.log2(len(x)) + np.log2(1 + abs(stats.skew(x)) / skew_standard_error) - 1e-9)
    # A value on an edge belongs to the upper bin, whichever way the edge was rounded.
    position = (x - x.min()) / np.ptp(x) + 1e-12
    return stats.entropy(np.histogram(np.minimum(position, 1), int(bins), (0, 1))[0])


def guard_constant_input(statistic, min_length=2):
    return lambda x: statistic(x) if len(x) >= min_length and np.ptp(x) > 0 else 0.0


STATISTICS = {
    "count": len,
    "sum": np.sum,
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "p20": lambda x: np.percentile(x, 20),
    "p80": lambda x: np.percentile(x, 80),
    "std": guard_constant_input(lambda x: np.std(x, ddof=1)),
    "skew": guard_constant_input(lambda x: stats.skew(x, bias=False), 3),
    "kurtosis": guard_constant_input(lambda x: stats.kurtosis(x, bias=False), 4),
    "abs_change": lambda x: np.abs(np.diff(x)).sum(),
    "complexity": guard_constant_input(lambda x: np.linalg.norm(np.diff(stats.zscore(x, ddof=1)))),
    "rmssd": guard_constant_input(lambda x: np.sqrt(np.mean(np.diff(x) ** 2))),
    "slope": guard_constant_input(lambda x: stats.linregress(np.arange(len(x)), x).slope),
    "peaks": lambda x: np.sum((x[1:-1] > x[:-2]) & (x[1:-1] > x[2:])),
    "entropy": compute_doane_entropy,
}


def compute_numeric_statistics(stream, start, end):
    step = getattr(stream, "step", 0)
    x = (
        resample_to_grid(stream.times, stream.values, step, stream.max_gap, start, end)
        if step
        else stream.values[(stream.times >= start) & (stream.times < end)]
    )
    if not len(x):
        is_recording = ((stream.times < end) & (stream.times >= end - stream.max_gap)).any() and not step
        return [0 if name in ("count", "sum") and is_recording else np.nan for name in stream.statistics]
    return [np.trapezoid(x, dx=step / 1000) if name == "area" else STATISTICS[name](x) for name in stream.statistics]


def compute_state_statistics(stream, start, end):
    """Compute a state stream's statistics by sampling each second, which is exact for records on whole seconds."""
    readings = pd.Series(stream.codes, stream.times).groupby(level=0).last()
    seconds = readings.reindex(np.arange(start, end, 1000), method="ffill", tolerance=stream.max_gap - 1).dropna()
    if seconds.empty:
        return [np.nan] * (2 + (len(stream.categories) or 1))
    fractions = seconds.value_counts(normalize=True)
    category_features = [fractions.get(code, 0) for code in range(len(stream.categories))] or [len(fractions)]
    return [stats.entropy(fractions), (seconds.diff().dropna() != 0).sum(), *category_features]
