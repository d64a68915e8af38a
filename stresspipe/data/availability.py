"""Availability times of sensor rows, for point-in-time correctness. All times are Unix milliseconds.

A row that aggregates a period is timestamped with the period's start, but is available only at its end. The period is
declared, or inferred from date-only timestamps or from regular gaps between rows.
"""

import math
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stresspipe.errors import UserError
from stresspipe.io.timestamps import DATE_ONLY, HAS_TIME_OF_DAY
from stresspipe.io.timezones import MISSING_TIMESTAMP, QUARTER_HOUR
from stresspipe.sensors.base import normalize_text
from stresspipe.sensors.local_time import Timezone, from_local_time, to_local_time
from stresspipe.sensors.streams import DAY, HOUR, MINUTE, SECOND

_MAX_MONTH_MS = 31 * DAY
_MAX_PERIOD_MS = 12 * _MAX_MONTH_MS
_MILLISECONDS_BY_PERIOD_UNIT = {
    **dict.fromkeys(("s", "sec", "second"), SECOND),
    **dict.fromkeys(("min", "minute"), MINUTE),
    **dict.fromkeys(("h", "hr", "hour"), HOUR),
    **dict.fromkeys(("d", "day"), DAY),
    **dict.fromkeys(("w", "week"), 7 * DAY),
    "month": _MAX_MONTH_MS,
}
_PERIOD_PATTERN = rf"(?P<count>\d{{1,9}}(?:[.,]\d+)?)? ?(?P<unit>{'|'.join(_MILLISECONDS_BY_PERIOD_UNIT)})s?"
_MIN_REPEATED_GAP_COUNT = 2
_MIN_RUN_GAP_COUNT = 6
_MIN_MODAL_FRACTION, _MIN_MULTIPLE_FRACTION, _MIN_ALIGNED_FRACTION = 0.5, 0.9, 0.5
_MONTH_DAY_RANGE, _MAX_PERIOD_DAYS = (28, 31), 366


@dataclass(frozen=True)
class Period:
    """The time span that a row aggregates. Whole days and months follow the local calendar.

    Attributes
    ----------
    length_ms : int
        The length in milliseconds, with 31 days to a month.
    month_count : int
        The number of calendar months, or 0 if the period is not in months.
    """

    length_ms: int
    month_count: int = 0

    @classmethod
    def parse(cls, text: str, key: str) -> Period:
        """Parse `text`, the config value of `key`: `15min`, `1 hour`, `day`, `2 weeks`, or `none` for zero length."""
        normalized = normalize_text(text)
        if normalized in ("none", "0"):
            return cls(0)
        if match := re.fullmatch(_PERIOD_PATTERN, normalized):
            count = float((match["count"] or "1").replace(",", "."))
            month_count = count if match["unit"] == "month" else 0.0
            length_ms = round(count * _MILLISECONDS_BY_PERIOD_UNIT[match["unit"]])
            if 0 < length_ms <= _MAX_PERIOD_MS and month_count.is_integer():
                return cls(length_ms, int(month_count))
        raise UserError(f"{key} is '{text}'. Expected none or up to a year: 30s, 15min, 1h, day, week, month.")

    def compute_available_at(self, starts: np.ndarray, timezone: str) -> np.ndarray:
        """Compute the availability time of each period, which is its last millisecond.

        A response at the very start of the next period can therefore use the row.

        Parameters
        ----------
        starts : ndarray of shape (row_count,)
            The periods' starts, in Unix milliseconds.
        timezone : str
            The time zone whose calendar whole days and months follow.

        Returns
        -------
        ndarray of shape (row_count,)
            Unix milliseconds.
        """
        if not self.length_ms:
            return starts
        if self.length_ms % DAY:
            return starts + self.length_ms - 1
        local_times = to_local_time(starts, timezone)
        ends = from_local_time(self._add_period(local_times), timezone, prefer_later=True)
        # A date saved as midnight UTC may mean the UTC day or the local one. Take the later end.
        is_utc_date = (starts % DAY == 0) & (local_times % DAY != 0)
        utc_ends = self._add_period(starts[is_utc_date])
        ends[is_utc_date] = np.maximum(utc_ends, from_local_time(utc_ends, timezone, prefer_later=True))
        return ends - 1

    def _add_period(self, local_times: np.ndarray) -> np.ndarray:
        if not self.month_count:
            return local_times + self.length_ms
        shifted = pd.DatetimeIndex(local_times.astype("datetime64[ms]")) + pd.DateOffset(months=self.month_count)
        return shifted.as_unit("ms").asi8


ONE_DAY, _ONE_MONTH = Period(DAY), Period(_MAX_MONTH_MS, month_count=1)


def delay_aggregate_rows(
    times: np.ndarray, resolutions: np.ndarray, period: Period | None, timezone: str, clock_offset_ms: int
) -> tuple[np.ndarray, int]:
    """Move rows that aggregate a period to its last millisecond. Return the times and the period in milliseconds.

    `resolutions` classifies each timestamp as a time of day, midnight or a bare date. If `period` is None, rows with
    only a date aggregate that day.
    """
    is_instantaneous = (resolutions == HAS_TIME_OF_DAY).all() if period is None else period.length_ms == 0
    if is_instantaneous:
        return times, 0
    available_at, is_aggregate = times.copy(), times != MISSING_TIMESTAMP
    if period is not None:
        available_at[is_aggregate] = period.compute_available_at(times[is_aggregate], timezone)
        return available_at, period.length_ms
    has_daily_rows = is_daily(times[is_aggregate], resolutions[is_aggregate] != HAS_TIME_OF_DAY)
    if not (has_daily_rows or (resolutions == DATE_ONLY).any()):
        return times, 0
    if not has_daily_rows:
        is_aggregate[is_aggregate] = _mask_isolated_dates(times[is_aggregate], resolutions[is_aggregate] == DATE_ONLY)
    # A clock offset must not make a daily aggregate available before its day has ended.
    day_end_times = ONE_DAY.compute_available_at(times[is_aggregate] - clock_offset_ms, timezone)
    available_at[is_aggregate] = np.maximum(day_end_times, times[is_aggregate])
    return available_at, ONE_DAY.length_ms if has_daily_rows else 0


def delay_regular_rows(times: np.ndarray, clock_offset_ms: int, timezone: str) -> tuple[np.ndarray, int]:
    """Move regular, clock-aligned rows to the end of their inferred period. Return the times and the longest period."""
    has_time = times != MISSING_TIMESTAMP
    timed_rows = slice(None) if has_time.all() else has_time
    raw_times = times[timed_rows] - clock_offset_ms
    if not (periods := _infer_periods(raw_times, timezone)):
        return times, 0
    period_ends = raw_times
    for period, row_mask in periods:
        period_ends = np.where(row_mask, period.compute_available_at(raw_times, timezone), period_ends)
    available_at = times.copy()
    available_at[timed_rows] = period_ends + clock_offset_ms
    return available_at, max(period.length_ms for period, _ in periods)


def delay_naive_travel_times(
    times: np.ndarray, is_naive: np.ndarray, home_timezone: str, timezone_history: Timezone
) -> np.ndarray:
    """Resolve each naive timestamp to the later of its instants in the home and in the current time zone.

    A travelling participant's device may use either zone. The later instant cannot leak future data.
    """
    available_at, is_ambiguous = times.copy(), is_naive & (times != MISSING_TIMESTAMP)
    delays = to_local_time(times[is_ambiguous], home_timezone) - to_local_time(times[is_ambiguous], timezone_history)
    available_at[is_ambiguous] += np.maximum(delays, 0)
    return available_at


def is_daily(timestamps: np.ndarray, is_midnight: np.ndarray) -> bool:
    """Return whether most days with a record have records only at midnight, as the mask `is_midnight` marks them."""
    if not is_midnight.any():
        return False
    first_midnight = timestamps[is_midnight.argmax()]
    timed_days = pd.unique((timestamps[~is_midnight] - first_midnight) // DAY)
    midnight_days = np.unique(np.rint((timestamps[is_midnight] - first_midnight) / DAY))
    return len(np.setdiff1d(midnight_days, timed_days)) > len(timed_days)


def _mask_isolated_dates(timestamps: np.ndarray, is_date_only: np.ndarray) -> np.ndarray:
    """Return a mask of the date-only rows that have no row with a time of day within an hour.

    The others belong to a time series, whose midnight R and spreadsheets write as a bare date.
    """
    full_timestamps, is_isolated = np.sort(timestamps[~is_date_only]), is_date_only.copy()
    window_starts = np.searchsorted(full_timestamps, timestamps[is_date_only] - HOUR)
    window_stops = np.searchsorted(full_timestamps, timestamps[is_date_only] + HOUR, side="right")
    is_isolated[is_date_only] = window_starts == window_stops
    return is_isolated


def _infer_periods(timestamps: np.ndarray, timezone: str) -> list[tuple[Period, np.ndarray]]:
    """Infer the aggregation periods of one participant's rows from the gaps between them.

    Gaps of up to a second get no period, because response timestamps have no finer resolution.

    Parameters
    ----------
    timestamps : ndarray of shape (row_count,)
        Unix milliseconds, in any order.
    timezone : str

    Returns
    -------
    list of (Period, ndarray of bool of shape (row_count,))
        Each period, with a mask of the rows that it applies to. The regular gap, if any, comes first and applies to
        all rows. The others apply to runs of rows with a longer gap, as after a change of device.
    """
    if (
        len(timestamps) <= _MIN_REPEATED_GAP_COUNT
        or _compute_aligned_fraction(timestamps, SECOND) < _MIN_ALIGNED_FRACTION
    ):
        return []
    distinct_timestamps, gaps = timestamps, np.diff(timestamps)
    if gaps.min() <= 0:
        # np.unique hashes, which is many times slower on rows that are nearly in order.
        ordered = np.sort(timestamps, kind="stable")
        distinct_timestamps = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        gaps = np.diff(distinct_timestamps)
    if len(gaps) and np.count_nonzero(gaps > DAY / 2) >= len(gaps) / 2 and np.median(gaps) > DAY / 2:
        # Whole days follow the local clock across a change of daylight saving time.
        local_gaps = np.diff(to_local_time(distinct_timestamps, timezone))
        gaps = np.where(local_gaps % DAY == 0, local_gaps, gaps)
    if len(gaps) < _MIN_REPEATED_GAP_COUNT:
        return []
    all_rows = np.ones(len(timestamps), dtype=bool)
    if (
        gaps.min() // DAY >= _MONTH_DAY_RANGE[0]
        and np.median(gaps) <= _MONTH_DAY_RANGE[1] * DAY
        and np.ptp(gaps)
        and not (gaps % DAY).any()
    ):
        return [(_ONE_MONTH, all_rows)]
    regular_gap = _find_regular_gap(distinct_timestamps, gaps)
    periods = [(Period(regular_gap), all_rows)] if regular_gap else []
    if np.count_nonzero(gaps > max(regular_gap, SECOND)) < _MIN_RUN_GAP_COUNT:
        return periods
    run_starts = np.flatnonzero(np.diff(gaps, prepend=0))
    run_lengths = np.diff(run_starts, append=len(gaps))
    is_in_long_run = np.repeat(run_lengths >= _MIN_RUN_GAP_COUNT, run_lengths) & (gaps > max(regular_gap, SECOND))
    for gap in np.unique(gaps[is_in_long_run]).tolist():
        gap_indices = np.flatnonzero(is_in_long_run & (gaps == gap))
        run_timestamps = distinct_timestamps[np.union1d(gap_indices, gap_indices + 1)]
        if _is_aligned(run_timestamps, gap):
            periods.append((Period(gap), np.isin(timestamps, run_timestamps)))
    return periods


def _find_regular_gap(timestamps: np.ndarray, gaps: np.ndarray) -> int:
    """Find the gap in milliseconds between regular, clock-aligned rows. Return 0 if the rows are irregular."""
    distinct_gaps, counts = np.unique(gaps, return_counts=True)
    repeated_gaps, modal_gap = distinct_gaps[counts >= _MIN_REPEATED_GAP_COUNT], int(distinct_gaps[counts.argmax()])
    if len(repeated_gaps) and counts.max() >= _MIN_MODAL_FRACTION * len(gaps):
        return modal_gap if modal_gap > SECOND and _is_aligned(timestamps, modal_gap) else 0
    # Totals of zero are often omitted. Irregular events that are logged to the minute also have gaps of whole minutes.
    candidates = [modal_gap, int(repeated_gaps[0])] if len(repeated_gaps) else []
    if len(gaps) >= _MIN_RUN_GAP_COUNT:
        candidates.append(int(np.gcd.reduce(gaps)))
    for gap in candidates:
        if gap > MINUTE and (gaps % gap == 0).mean() >= _MIN_MULTIPLE_FRACTION and _is_aligned(timestamps, gap):
            return gap
    return 0


def _is_aligned(timestamps: np.ndarray, gap: int) -> bool:
    """Return whether `gap` is a plausible period, and most `timestamps` lie on the clock grid that it implies."""
    grid_ms = math.gcd(gap, QUARTER_HOUR)
    return (
        gap % SECOND == 0
        and gap <= _MAX_PERIOD_DAYS * DAY
        and _compute_aligned_fraction(timestamps, grid_ms) >= _MIN_ALIGNED_FRACTION
    )


def _compute_aligned_fraction(timestamps: np.ndarray, grid_ms: int) -> float:
    # NumPy vectorises integer division by a scalar, but not the remainder.
    return np.count_nonzero(timestamps // grid_ms * grid_ms == timestamps) / len(timestamps)
