"""Compiled kernels for the window statistics of one stream.

A window is `[start, end)`, and reads no record from `end` on. A completed window therefore never changes, and one
result serves every later prediction time.
"""

import numpy as np

from stresspipe.utils.jit import compile_kernel

NUMERIC_STATISTICS = (
    *("count", "sum", "mean", "std", "skew", "kurtosis", "min", "max", "abs_change", "complexity"),
    *("rmssd", "slope", "peaks", "area", "entropy", "median", "p20", "p80"),
)
# Indices into the tuple above.
(COUNT, SUM, MEAN, STD, SKEW, KURTOSIS, MIN, MAX, ABS_CHANGE, COMPLEXITY) = range(10)
(RMSSD, SLOPE, PEAKS, AREA, ENTROPY, MEDIAN, P20, P80) = range(10, 18)
STATE_STATISTICS = ("entropy", "changes", "distinct")
# The fast-math flags that let sums be reordered, but keep the semantics of NaN and infinity.
_REORDERING_FLAGS = {"reassoc", "nsz", "arcp", "contract"}
_MAX_SUBBIN_COUNT = 32


@compile_kernel(error_model="numpy")
def summarize_numeric_windows(
    times: np.ndarray,
    values: np.ndarray,
    step: int,
    max_gap: int,
    starts: np.ndarray,
    ends: np.ndarray,
    is_requested: np.ndarray,
) -> np.ndarray:
    """Compute the statistics of a continuous or event stream in each window. All times are in milliseconds.

    Parameters
    ----------
    times, values : ndarray of shape (record_count,)
        The stream's records, sorted by time.
    step : int
        The spacing of the interpolation grid, or 0 to use the records.
    max_gap : int
        The longest gap to interpolate. With `step` 0, an empty window that ends this soon after a record has count 0.
    starts, ends : ndarray of shape (window_count,)
        The window bounds.
    is_requested : ndarray of shape (len(NUMERIC_STATISTICS),)
        A mask of the statistics to compute. The others may be left NaN. `p20` enables both tail quantiles, and needs
        `median`.

    Returns
    -------
    ndarray of shape (window_count, len(NUMERIC_STATISTICS))
        NaN where a window has no data.
    """
    out = np.full((len(starts), len(NUMERIC_STATISTICS)), np.nan)
    start_indices, stop_indices = np.searchsorted(times, starts), np.searchsorted(times, ends)
    max_count, needs_only_sums = 1, not is_requested[STD:].any()
    for w in range(len(starts)):
        max_count = max(max_count, (ends[w] - starts[w]) // step + 2 if step else stop_indices[w] - start_indices[w])
    samples, scratch = np.empty(max_count), np.empty(max_count)
    bin_indices, bin_counts = np.empty(max_count, np.int32), np.empty(128 * _MAX_SUBBIN_COUNT, np.int32)
    for w in range(len(starts)):
        if stop_indices[w] == 0 or starts[w] >= ends[w]:
            continue
        if step:
            count = _interpolate_window(
                times, values, max(start_indices[w] - 1, 0), stop_indices[w], starts[w], ends[w], step, max_gap, samples
            )
        else:
            count = stop_indices[w] - start_indices[w]
            for i in range(count):
                samples[i] = values[start_indices[w] + i]
            if count == 0 and ends[w] - times[stop_indices[w] - 1] <= max_gap:
                out[w, COUNT] = out[w, SUM] = 0
        if count and needs_only_sums:
            _compute_sum_statistics(samples, count, out[w])
        elif count:
            _compute_moment_statistics(samples, count, step / 1000, out[w])
            if is_requested[ENTROPY] or is_requested[MEDIAN]:
                _compute_histogram_statistics(
                    samples, count, is_requested[P20], out[w], bin_indices, bin_counts, scratch
                )
    return out


@compile_kernel(error_model="numpy")
def summarize_state_windows(
    times: np.ndarray, codes: np.ndarray, category_count: int, max_gap: int, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Compute the statistics of a state stream in each window `[starts, ends)`, in milliseconds.

    Returns an array of shape (window_count, len(STATE_STATISTICS) + category_count). The last columns are the
    fraction of the observed time in each of the first `category_count` codes. A window with no known state is NaN.
    """
    out = np.full((len(starts), len(STATE_STATISTICS) + category_count), np.nan)
    start_indices, stop_indices = np.searchsorted(times, starts), np.searchsorted(times, ends)
    code_count = category_count
    for code in codes:
        code_count = max(code_count, code + 1)
    durations, visited_codes = np.zeros(code_count), np.empty(code_count, np.int64)
    for w in range(len(starts)):
        distinct_count = change_count = 0
        observed_ms, previous_code = 0.0, -1
        for i in range(max(start_indices[w] - 1, 0), stop_indices[w]):
            state_end = min(times[i + 1] if i + 1 < stop_indices[w] else ends[w], times[i] + max_gap)
            duration = state_end - max(times[i], starts[w])
            if duration > 0 and codes[i] >= 0:
                if durations[codes[i]] == 0:
                    visited_codes[distinct_count] = codes[i]
                    distinct_count += 1
                durations[codes[i]] += duration
                observed_ms += duration
                change_count += previous_code >= 0 and codes[i] != previous_code
                previous_code = codes[i]
        if distinct_count:
            for code in range(category_count):
                out[w, len(STATE_STATISTICS) + code] = durations[code] / observed_ms
            entropy = 0.0
            for k in range(distinct_count):
                entropy -= durations[visited_codes[k]] / observed_ms * np.log(durations[visited_codes[k]] / observed_ms)
                durations[visited_codes[k]] = 0
            out[w, 0], out[w, 1], out[w, 2] = entropy, change_count, distinct_count
    return out


@compile_kernel(error_model="numpy")
def _interpolate_window(
    times: np.ndarray,
    values: np.ndarray,
    start_index: int,
    stop_index: int,
    start: int,
    end: int,
    step: int,
    max_gap: int,
    samples: np.ndarray,
) -> int:
    """Interpolate linearly at the multiples of `step` in `[start, end)`, into `samples`. Return the sample count.

    The last record before a gap, or before `end`, holds for `max_gap`.
    """
    count = 0
    grid_time = -(-start // step) * step
    for i in range(start_index, stop_index):
        if i + 1 < stop_index and times[i + 1] <= grid_time:
            continue
        if grid_time < times[i]:
            grid_time = -(-times[i] // step) * step
        if i + 1 < stop_index and times[i + 1] - times[i] <= max_gap:
            segment_end = times[i + 1]
            slope = (values[i + 1] - values[i]) / (times[i + 1] - times[i])
        else:
            segment_end, slope = min(end, times[i] + max_gap + 1), 0.0
        while grid_time < segment_end:
            samples[count] = values[i] + slope * (grid_time - times[i])
            count += 1
            grid_time += step
    return count


@compile_kernel(error_model="numpy", fastmath=_REORDERING_FLAGS)
def _compute_sum_statistics(x: np.ndarray, n: int, out: np.ndarray) -> None:
    """Write the count, sum and mean of `x[:n]` to `out`."""
    total = 0.0
    for i in range(n):
        total += x[i]
    out[COUNT], out[SUM], out[MEAN] = n, total, total / n


@compile_kernel(error_model="numpy", fastmath=_REORDERING_FLAGS)
def _compute_moment_statistics(x: np.ndarray, n: int, step_seconds: float, out: np.ndarray) -> None:
    """Write every statistic of `x[:n]` but the entropy and the quantiles to `out`.

    Standard deviation, skewness and excess kurtosis are bias-corrected, and 0 for a constant window. The slope is per
    sample, and the area is by the trapezoidal rule.
    """
    _compute_sum_statistics(x, n, out)
    total, mean, minimum, maximum = out[SUM], out[MEAN], x[0], x[0]
    for i in range(n):
        minimum, maximum = min(minimum, x[i]), max(maximum, x[i])
    m2 = m3 = m4 = cross_product = absolute_change = squared_change = 0.0
    for i in range(n):
        deviation = x[i] - mean
        squared = deviation * deviation
        m2 += squared
        m3 += squared * deviation
        m4 += squared * squared
        cross_product += deviation * i
    for i in range(n - 1):
        change = x[i + 1] - x[i]
        absolute_change += abs(change)
        squared_change += change * change
    peak_count = 0
    for i in range(n - 2):
        peak_count += (x[i + 1] > x[i]) & (x[i + 1] > x[i + 2])

    size = float(n)
    has_variance = maximum - minimum > 1e-12 * max(abs(maximum), abs(minimum))
    out[MIN], out[MAX] = minimum, maximum
    out[ABS_CHANGE], out[PEAKS] = absolute_change, peak_count
    out[AREA] = step_seconds * (total - (x[0] + x[n - 1]) / 2)
    out[STD] = out[SKEW] = out[KURTOSIS] = out[COMPLEXITY] = out[RMSSD] = out[SLOPE] = 0.0
    if has_variance:
        variance = m2 / (size - 1)
        out[STD], out[COMPLEXITY] = np.sqrt(variance), np.sqrt(squared_change / variance)
        out[RMSSD] = np.sqrt(squared_change / (size - 1))
        out[SLOPE] = 12 * cross_product / (size * (size * size - 1))
        if n > 2:
            out[SKEW] = size * m3 / ((size - 1) * (size - 2) * variance * out[STD])
        if n > 3:
            excess = size * (size + 1) * m4 / ((size - 1) * variance * variance) - 3 * (size - 1) ** 2
            out[KURTOSIS] = excess / ((size - 2) * (size - 3))


@compile_kernel(error_model="numpy")
def _compute_histogram_statistics(
    x: np.ndarray,
    n: int,
    needs_tails: bool,
    out: np.ndarray,
    bin_indices: np.ndarray,
    bin_counts: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write the entropy of a Doane histogram of `x[:n]`, its median and, with `needs_tails`, p20 and p80 to `out`.

    `out` must already hold the moments. One subdivided histogram gives the entropy and narrows the quantile search.
    """
    if out[STD] == 0:
        out[ENTROPY] = 0.0
        out[MEDIAN] = out[P20] = out[P80] = x[0]
        return
    doane_count = 1
    if n > 2:
        size = float(n)
        biased_skew = out[SKEW] * (size - 2) / np.sqrt(size * (size - 1))
        skew_error = np.sqrt(6 * (size - 2) / ((size + 1) * (size + 3)))
        doane_count = int(np.ceil(1 + np.log2(size) + np.log2(1 + abs(biased_skew) / skew_error) - 1e-9))
    subbin_count = _MAX_SUBBIN_COUNT if n > 512 else 4
    total_bins = doane_count * subbin_count
    minimum, scale = out[MIN], total_bins / (out[MAX] - out[MIN])
    for i in range(n):
        # The epsilon keeps a value on a bin edge in the upper bin despite rounding.
        bin_indices[i] = min(np.int32((x[i] - minimum) * scale + 1e-9), np.int32(total_bins - 1))
    for subbin in range(total_bins):
        bin_counts[subbin] = 0
    for i in range(n):
        bin_counts[np.uint32(bin_indices[i])] += 1
    entropy = 0.0
    for doane_bin in range(doane_count):
        count = 0
        for subbin in range(doane_bin * subbin_count, (doane_bin + 1) * subbin_count):
            count += bin_counts[subbin]
        if count:
            entropy -= count / n * np.log(count / n)
    out[ENTROPY] = entropy
    for statistic, q in ((MEDIAN, 0.5), (P20, 0.2), (P80, 0.8)):
        if needs_tails or statistic == MEDIAN:
            out[statistic] = _select_quantile(x, n, q, bin_indices, bin_counts, scratch)


@compile_kernel(error_model="numpy")
def _select_quantile(
    x: np.ndarray, n: int, q: float, bin_indices: np.ndarray, bin_counts: np.ndarray, scratch: np.ndarray
) -> float:
    """Compute the linearly interpolated `q`-quantile of `x[:n]`, by quickselect within the bins that contain it."""
    position = q * (n - 1)
    rank = int(position)
    low_bin = count_below = 0
    while count_below + bin_counts[low_bin] <= rank:
        count_below += bin_counts[low_bin]
        low_bin += 1
    high_bin, cumulative_count = low_bin, count_below + bin_counts[low_bin]
    while cumulative_count <= rank + 1:
        high_bin += 1
        cumulative_count += bin_counts[high_bin]
    candidate_count = 0
    for i in range(n):
        if np.uint32(bin_indices[i] - low_bin) <= np.uint32(high_bin - low_bin):
            scratch[candidate_count] = x[i]
            candidate_count += 1
    # NumPy's partition is quadratic on the long runs of equal values that sensors give; Hoare's is not.
    target, left, right = rank - count_below, 0, candidate_count - 1
    while left < right:
        pivot, i, j = scratch[target], left, right
        while i <= j:
            while scratch[i] < pivot:
                i += 1
            while scratch[j] > pivot:
                j -= 1
            if i <= j:
                scratch[i], scratch[j] = scratch[j], scratch[i]
                i, j = i + 1, j - 1
        left, right = (i if j < target else left), (j if target < i else right)
    next_value = scratch[target + 1]
    for i in range(target + 2, candidate_count):
        next_value = min(next_value, scratch[i])
    return scratch[target] + (position - rank) * (next_value - scratch[target])
