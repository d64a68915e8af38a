"""The three stream types (continuous, state and event), and time units in milliseconds.

A stream's `times` are sorted Unix milliseconds. Each is the time at which its record became available.
"""

from dataclasses import dataclass, field

import numpy as np

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
STATISTIC_SETS = {
    "basic": ("mean", "std", "skew", "kurtosis", "median", "abs_change", "entropy", "complexity"),
    "heartbeat": ("mean", "median", "max", "min", "std", "kurtosis", "skew", "slope", "p20", "p80", "rmssd"),
    # Beats may be missing between inter-beat intervals, so no statistic uses successive differences.
    "intervals": ("mean", "median", "max", "min", "std", "kurtosis", "skew", "p20", "p80"),
    "conductance": ("mean", "max", "min", "std", "peaks", "area"),
}


@dataclass(frozen=True)
class _BaseStream:
    """Base class of streams. `sensor` is the study's name for the sensor that produced the stream."""

    sensor: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class ContinuousStream(_BaseStream):
    """Samples of a continuous quantity, such as heart rate.

    Parameters
    ----------
    times, values : ndarray of shape (record_count,)
        Sorted Unix milliseconds, and the value at each.
    step : int
        The spacing in milliseconds of the grid onto which a window is interpolated. With 0, it uses the records.
    max_gap : int
        The milliseconds after a record for which its value holds.
    statistics : tuple of str
        The window statistics to compute. With none, the stream is a precomputed feature.
    outlier_count : int
        The number of values that were dropped as outliers.
    """

    times: np.ndarray
    values: np.ndarray
    step: int
    max_gap: int
    statistics: tuple[str, ...] = STATISTIC_SETS["basic"]
    outlier_count: int = 0


@dataclass(frozen=True)
class StateStream(_BaseStream):
    """A categorical state, such as an activity, that holds until the next record or for `max_gap`.

    Parameters
    ----------
    times, codes : ndarray of shape (record_count,)
        Sorted Unix milliseconds, and the integer code of the state from each. A negative code is an unknown state.
    categories : tuple of str
        The names of the codes from 0. Only these states get features of their own.
    max_gap : int
        The maximum milliseconds for which a record holds.
    points : ndarray of shape (record_count, 3), optional
        Cartesian positions in metres. Only the distances between them become features.
    """

    times: np.ndarray
    codes: np.ndarray
    categories: tuple[str, ...]
    max_gap: int
    points: np.ndarray | None = None


@dataclass(frozen=True)
class SleepRule:
    """The rule by which a stream's spans form sleep periods.

    Parameters
    ----------
    max_awakening : int or None
        Spans up to this many milliseconds apart form one period. With None, each span is a period.
    min_sleep : int
        A period with fewer milliseconds of sleep is ignored.
    onset_hours : (float, float) or None
        The local hours between which the main period must begin.
    """

    max_awakening: int | None = None
    min_sleep: int = 0
    onset_hours: tuple[float, float] | None = None


@dataclass(frozen=True)
class Event(_BaseStream):
    """Discrete events, such as calls, each with an amount.

    Parameters
    ----------
    times, values : ndarray of shape (event_count,)
        Sorted Unix milliseconds, and each event's amount. The amount of a span is its duration in seconds.
    max_gap : int
        After this many milliseconds without an event, logging is assumed to be off, and features are missing.
    statistics : tuple of str
        The window statistics to compute.
    segment_starts : ndarray of shape (event_count,), optional
        For spans only: the Unix milliseconds at which each span's contiguous segment began.
    sleep_rule : SleepRule
        For spans only: how they form sleep periods.
    """

    times: np.ndarray
    values: np.ndarray
    max_gap: int
    statistics: tuple[str, ...] = ("count", "sum", *STATISTIC_SETS["basic"])
    segment_starts: np.ndarray | None = None
    sleep_rule: SleepRule = SleepRule()


Stream = ContinuousStream | StateStream | Event
