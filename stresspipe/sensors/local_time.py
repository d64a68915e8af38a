"""Naive local time in milliseconds: conversion from and to Unix time, weekdays and office hours."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stresspipe.sensors.streams import DAY, HOUR, MINUTE

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SATURDAY = WEEKDAYS.index("saturday")
_WEEKDAY_OF_DAY_ZERO = WEEKDAYS.index("thursday")
_OFFICE_START_MS, _OFFICE_END_MS = 9 * HOUR, 18 * HOUR


@dataclass(frozen=True)
class TimezoneHistory:
    """The time zones of a participant who travelled.

    `timezones[i]` applies from `start_times[i]`, in Unix milliseconds, until the next. The first also applies earlier.
    """

    start_times: tuple[int, ...]
    timezones: tuple[str, ...]


# An IANA name such as Europe/Oslo, a fixed offset such as +05:30, or a history of those.
Timezone = str | TimezoneHistory


def to_local_time(times: np.ndarray, timezone: Timezone) -> np.ndarray:
    """Convert Unix time to naive local time.

    Parameters
    ----------
    times : ndarray of shape (n,)
        Unix milliseconds.
    timezone : str or TimezoneHistory

    Returns
    -------
    ndarray of shape (n,)
        Milliseconds since 1970-01-01 00:00 on the local clock.
    """
    if isinstance(timezone, TimezoneHistory):
        return _convert_by_timezone(times, timezone, to_local_time)
    utc_times = pd.DatetimeIndex(times.astype("datetime64[ms]"), tz="UTC")
    return utc_times.tz_convert(timezone).tz_localize(None).asi8


def from_local_time(local_times: np.ndarray, timezone: str, prefer_later: bool = False) -> np.ndarray:
    """Convert naive local time to Unix time: the inverse of `to_local_time`.

    Parameters
    ----------
    local_times : ndarray of shape (n,)
        Milliseconds since 1970-01-01 00:00 on the local clock. A nonexistent time is shifted forward.
    timezone : str
    prefer_later : bool, default False
        Whether an ambiguous time, in the hour that daylight saving repeats, is the later of its two instants.

    Returns
    -------
    ndarray of shape (n,)
        Unix milliseconds.
    """
    index = pd.DatetimeIndex(local_times.astype("datetime64[ms]"))
    is_dst = np.full(len(index), not prefer_later)
    return index.tz_localize(timezone, ambiguous=is_dst, nonexistent="shift_forward").asi8


def get_time_at_local_hour(times: np.ndarray, timezone: Timezone, hours: float, day_end_ms: int = 0) -> np.ndarray:
    """Return the time at which the local clock shows `hours`, on the day of each of `times`.

    Parameters
    ----------
    times : ndarray of shape (n,)
        Unix milliseconds.
    timezone : str or TimezoneHistory
    hours : float
        Clock hours after the day's midnight. It may be negative, or above 24.
    day_end_ms : int, default 0
        A time less than this many milliseconds after midnight belongs to the previous day.

    Returns
    -------
    ndarray of shape (n,)
        Unix milliseconds.
    """

    def convert(zone_times: np.ndarray, name: str) -> np.ndarray:
        midnights = (to_local_time(zone_times, name) - day_end_ms) // DAY * DAY
        return from_local_time(midnights + round(hours * HOUR), name)

    if isinstance(timezone, TimezoneHistory):
        return _convert_by_timezone(times, timezone, convert)
    return convert(times, timezone)


def get_weekday(local_times: np.ndarray) -> np.ndarray:
    """Return the day of the week, with 0 for Monday, of `local_times` in naive local milliseconds."""
    return (local_times // DAY + _WEEKDAY_OF_DAY_ZERO) % len(WEEKDAYS)


def mask_weekend(local_times: np.ndarray) -> np.ndarray:
    """Mask the `local_times` on a Saturday or a Sunday."""
    return get_weekday(local_times) >= SATURDAY


def mask_daytime(local_times: np.ndarray) -> np.ndarray:
    """Mask the `local_times` from 09:00 until 18:00, on any day."""
    ms_since_midnight = local_times % DAY
    return (ms_since_midnight >= _OFFICE_START_MS) & (ms_since_midnight < _OFFICE_END_MS)


def mask_office_hours(local_times: np.ndarray) -> np.ndarray:
    """Mask the `local_times` from 09:00 until 18:00, Monday to Friday."""
    return mask_daytime(local_times) & ~mask_weekend(local_times)


def format_utc_offset(offset_ms: float) -> str:
    """Format a UTC offset as a time zone name, such as "+05:30", or "UTC" for 0."""
    hours, remainder_ms = divmod(abs(int(offset_ms)), HOUR)
    return f"{'-' if offset_ms < 0 else '+'}{hours:02d}:{remainder_ms // MINUTE:02d}" if offset_ms else "UTC"


def _convert_by_timezone(
    times: np.ndarray, history: TimezoneHistory, convert: Callable[[np.ndarray, str], np.ndarray]
) -> np.ndarray:
    """Call `convert(times, timezone)` on the `times` in each time zone of `history`, and merge the results."""
    entry_indices = np.maximum(np.searchsorted(history.start_times, times, side="right") - 1, 0)
    timezone_codes, timezones = pd.factorize(np.array(history.timezones))
    converted = np.empty(len(times), dtype=np.int64)
    for code, timezone in enumerate(timezones):
        mask = timezone_codes[entry_indices] == code
        converted[mask] = convert(times[mask], str(timezone))
    return converted
