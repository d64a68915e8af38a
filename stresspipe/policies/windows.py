"""The times of day at which an alert may be sent: outside the quiet hours, and where the model has evidence."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stresspipe.data.availability import is_daily
from stresspipe.data.calendar import Calendar
from stresspipe.sensors.local_time import to_local_time
from stresspipe.sensors.streams import DAY, HOUR, MINUTE

MINUTES_PER_DAY = DAY // MINUTE
HOURS_PER_DAY = DAY // HOUR
# An hour has evidence if its count of training responses reaches these fractions of the peak hour's and of the total.
MIN_FRACTION_OF_PEAK_HOUR, MIN_FRACTION_OF_RESPONSES = 0.1, 0.01


@dataclass(frozen=True)
class AlertWindow:
    """The minutes of the local day at which an alert may be sent.

    Attributes
    ----------
    is_quiet, has_evidence : ndarray of bool, of shape (MINUTES_PER_DAY,)
        By minute since local midnight.
    day_start_minute : int
        The minute at which the daily budget is renewed.
    """

    is_quiet: np.ndarray
    has_evidence: np.ndarray
    day_start_minute: int

    @property
    def is_open(self) -> np.ndarray:
        """A mask of the minutes since local midnight at which an alert may be sent."""
        return self.has_evidence & ~self.is_quiet

    @property
    def overnight_gap_ms(self) -> int:
        """How long the window is closed between one day and the next."""
        is_open = np.roll(self.is_open, -self.day_start_minute)
        return int(is_open.argmax() + is_open[::-1].argmax()) * MINUTE if is_open.any() else DAY

    def describe_closure(self, timezone: str, step_ms: int | None, timestamp: int) -> str | None:
        """Return the reason why no alert is possible, or None if one is.

        If `step_ms` is given, one of its multiples must be open in `timezone`, within a week before `timestamp`.
        """
        if not self.is_open.any():
            return "the quiet hours cover every time at which the training responses would allow an alert"
        if step_ms is None:
            return None
        times = np.arange(timestamp - 7 * DAY, timestamp, step_ms) // step_ms * step_ms
        if self.is_open[to_local_time(times, timezone) % DAY // MINUTE].any():
            return None
        return (
            f"the decision points are the multiples of {step_ms / MINUTE:g} minutes in UTC, and in {timezone} each "
            "falls in the quiet hours or at an hour without training responses"
        )

    def annotate_points(self, points: pd.DataFrame) -> pd.DataFrame:
        """Add `is_quiet`, `has_evidence` and `day_fraction` to the result of `localize_points`.

        `day_fraction` is the fraction of the day's open minutes that precede the decision point.
        """
        is_open, minutes = np.roll(self.is_open, -self.day_start_minute), points["minute"].to_numpy()
        fractions = np.roll(is_open.cumsum() - is_open, self.day_start_minute) / max(is_open.sum(), 1)
        return points.assign(
            is_quiet=self.is_quiet[minutes], has_evidence=self.has_evidence[minutes], day_fraction=fractions[minutes]
        )


def localize_points(times: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Return the `participant` and `time` (Unix milliseconds) of `times`, with the local `day` and `minute` of day."""
    return times[["participant", "time"]].assign(
        day=calendar.compute_day_numbers(times), minute=calendar.to_local_times(times) % DAY // MINUTE
    )


def count_rows_by_hour(rows: pd.DataFrame, calendar: Calendar) -> np.ndarray:
    """Count `rows` by local hour of day. Responses that have only dates rate the whole day, and count in every hour."""
    # An episode window opens 1 ms after its response.
    rows = rows.assign(time=rows["time"] // MINUTE * MINUTE)
    times_of_day = calendar.to_local_times(rows) % DAY
    if is_daily(rows["time"].to_numpy(), times_of_day == 0):
        return np.full(HOURS_PER_DAY, len(rows) / HOURS_PER_DAY)
    return np.bincount(times_of_day // HOUR, minlength=HOURS_PER_DAY)


def find_evidence_hours(counts_by_hour: np.ndarray) -> list[int]:
    """List the hours of day that have evidence, from the result of `count_rows_by_hour` for the training rows."""
    min_count = max(MIN_FRACTION_OF_PEAK_HOUR * counts_by_hour.max(), MIN_FRACTION_OF_RESPONSES * counts_by_hour.sum())
    return [int(hour) for hour in np.flatnonzero(counts_by_hour >= min_count)]


def compute_evidence_mask(evidence_hours: list[int] | None, lead_ms: int) -> np.ndarray:
    """Mark the minutes of day that precede one of `evidence_hours` by `lead_ms`. If that is None, mark all."""
    if evidence_hours is None:
        return np.ones(MINUTES_PER_DAY, dtype=bool)
    return np.isin((np.arange(MINUTES_PER_DAY) * MINUTE + lead_ms) % DAY // HOUR, evidence_hours)


def format_minute(minute: int) -> str:
    """Format minutes since midnight as HH:MM."""
    return "{:02d}:{:02d}".format(*divmod(minute % MINUTES_PER_DAY, 60))


def format_hour_ranges(hours: list[int]) -> list[str]:
    """Format each run of consecutive `hours`, which may span midnight, as in "21:00 to 02:00"."""
    starts, ends = ([hour for hour in hours if (hour + step) % HOURS_PER_DAY not in hours] for step in (-1, 1))
    pairs = ((start, next((end for end in ends if end >= start), ends[0])) for start in starts)
    return [f"{format_minute(60 * start)} to {format_minute(60 * (end + 1))}" for start, end in pairs]
