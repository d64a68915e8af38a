"""A study's calendar: each participant's time zone history, local time and day boundaries.

A study that records only day and beep numbers gets pseudo-timestamps, which preserve order but not elapsed time.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from stresspipe.io.columns import RawTable, find_first_true, to_numbers, to_text
from stresspipe.io.timestamps import parse_times
from stresspipe.io.timezones import MISSING_TIMESTAMP, TimestampOptions
from stresspipe.sensors.local_time import (
    Timezone,
    TimezoneHistory,
    format_utc_offset,
    get_time_at_local_hour,
    to_local_time,
)
from stresspipe.sensors.streams import DAY, HOUR

_MAX_DAY_NUMBER = 100_000
_MAX_BEEP_NUMBER = 10_000
_DATE_LIKE = r"^(19|20)\d{6}$|\d[./-].+[./-] ?\d|\d.*[A-Za-z]{3}.*\d|[A-Za-z]{3}.*\d,? \d"
# The columns that identify a row of an output table. Each output has a subset of them.
ROW_KEY_COLUMNS = ("study", "participant", "time", "origin", "horizon", "date", "day", "beep")


@dataclass(frozen=True)
class Calendar:
    """Converts between timestamps and the participants' local times and days.

    Attributes
    ----------
    timezone : str
        The study's time zone.
    participant_timezones : dict
        The time zone or time zone history of each participant who was not always in `timezone`.
    day_end_ms : int
        When a study day ends, in milliseconds after local midnight.
    has_timestamps : bool
        False if times only encode day and beep numbers, so that hour and weekday are unknown.
    """

    timezone: str
    participant_timezones: dict[str, Timezone] = field(default_factory=dict)
    day_end_ms: int = 0
    has_timestamps: bool = True

    def get_timezone(self, participant: str) -> Timezone:
        """Return the participant's time zone or time zone history."""
        return self.participant_timezones.get(participant, self.timezone)

    def to_local_times(self, rows: pd.DataFrame) -> np.ndarray:
        """Convert each row's timestamp to its participant's local time.

        Parameters
        ----------
        rows : DataFrame
            Columns `participant` and `time`, in Unix milliseconds.

        Returns
        -------
        ndarray of shape (len(rows),)
            Naive local times, in milliseconds since 1970.
        """
        times = rows["time"].to_numpy(np.int64)
        local_times = np.array(to_local_time(times, self.timezone))
        if not self.participant_timezones:
            return local_times
        for participant, indices in rows.groupby("participant").indices.items():
            if participant in self.participant_timezones:
                local_times[indices] = to_local_time(times[indices], self.participant_timezones[participant])
        return local_times

    def compute_day_numbers(self, rows: pd.DataFrame) -> np.ndarray:
        """Compute the local study day of each row, from its `participant` and `time`.

        Days are counted from 1970-01-01. Without timestamps, they are the study's own day numbers.
        """
        return (self.to_local_times(rows) - self.day_end_ms) // DAY

    def compute_day_starts(self, participant: str, days: np.ndarray) -> np.ndarray:
        """Compute when each of the participant's study days begins.

        Parameters
        ----------
        participant : str
        days : ndarray of shape (day_count,)
            Day numbers, as `compute_day_numbers` returns them.

        Returns
        -------
        ndarray of shape (day_count,)
            Unix milliseconds.
        """
        timezone, local_middays = self.get_timezone(participant), days * DAY + self.day_end_ms + DAY // 2
        midday_timestamps = local_middays - (to_local_time(local_middays, timezone) - local_middays)
        return get_time_at_local_hour(midday_timestamps, timezone, self.day_end_ms / HOUR, self.day_end_ms)

    def format_row_keys(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Format rows for output: `participant`, with `time` in the study's time zone or else `day` and `beep`."""
        participants = rows[["participant"]]
        if not self.has_timestamps:
            day, beep = decode_days_and_beeps(rows["time"].to_numpy())
            return participants.assign(day=day, beep=beep)
        return participants.assign(time=pd.to_datetime(rows["time"], unit="ms", utc=True).dt.tz_convert(self.timezone))

    def format_days(self, days: np.ndarray) -> np.ndarray:
        """Format day numbers for output: as dates, or unchanged if the study has no timestamps."""
        return days.astype("datetime64[D]").astype("datetime64[ms]") if self.has_timestamps else days


def get_row_key_columns(table: pd.DataFrame) -> list[str]:
    """Return those of `ROW_KEY_COLUMNS` that `table` has."""
    return [name for name in ROW_KEY_COLUMNS if name in table]


def encode_days_and_beeps(
    table: RawTable, frame: pd.DataFrame, day_column: str, beep_column: str | None, options: TimestampOptions
) -> np.ndarray:
    """Encode each row of `frame` as `day * DAY + beep`, with `MISSING_TIMESTAMP` where either is missing.

    A date in `day_column` is converted to days since 1970. Without a `beep_column`, the beep is 0.
    """
    has_day = np.zeros(len(table.columns[day_column]), dtype=bool)
    has_day[frame.index[frame[day_column].notna()]] = True
    table = table.replace_column(
        day_column, compute.if_else(pa.chunked_array([has_day]), to_text(table, day_column), None)
    )
    if find_first_true(compute.match_substring_regex(table.columns[day_column], _DATE_LIKE)) is None:
        numbers = to_numbers(table, day_column)
    else:
        times = parse_times(table, day_column, replace(options, timezone="UTC"))
        dates = times.timestamps if times.local_times is None else times.local_times
        numbers = np.where(dates == MISSING_TIMESTAMP, np.nan, dates // DAY)
    days = _validate_integers(table, pd.Series(numbers, name=day_column)[frame.index], _MAX_DAY_NUMBER, "day")
    beeps = _validate_integers(table, frame[beep_column], _MAX_BEEP_NUMBER, "beep") if beep_column else 0
    times = days * DAY + beeps
    return np.where(np.isnan(times), MISSING_TIMESTAMP, times).astype(np.int64)


def decode_days_and_beeps(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Decode pseudo-timestamps into day numbers and beep numbers, each of the shape of `times`."""
    return np.divmod(times, DAY)


def find_modal_timezone(offsets: pd.Series) -> str | None:
    """Return the fixed time zone of the modal UTC offset, in milliseconds, or None if all `offsets` are missing."""
    return format_utc_offset(offsets.mode().iloc[0]) if offsets.notna().any() else None


def infer_timezone_histories(
    prompts: pd.DataFrame, study_timezone: str, participant_timezones: dict[str, str], trust_offsets: bool
) -> dict[str, Timezone]:
    """Infer the time zone history of each participant who was ever outside `study_timezone`.

    Parameters
    ----------
    prompts : DataFrame
        Columns `participant`, `time` (Unix milliseconds) and `offset` (milliseconds from UTC, or missing).
    study_timezone : str
        The default home time zone.
    participant_timezones : dict of str to str
        The home time zone of the participants who have another.
    trust_offsets : bool
        Whether the offsets are known to be the participants'. Otherwise they are ignored if they resemble a server's.

    Returns
    -------
    dict
        By participant: a time zone history for those who travelled, else the entry of `participant_timezones`.
    """
    timezones: dict[str, Timezone] = dict(participant_timezones)
    prompts = prompts.dropna(subset="offset").sort_values(["participant", "time"])
    home_timezones = prompts["participant"].map(participant_timezones).astype("str").fillna(study_timezone)
    is_at_home = pd.Series(True, prompts.index)
    for timezone, rows in prompts.groupby(home_timezones):
        times = rows["time"].to_numpy()
        is_at_home[rows.index] = to_local_time(times, str(timezone)) - times == rows["offset"]
    if is_at_home.all() or not (trust_offsets or _are_participant_offsets(prompts["offset"], is_at_home)):
        return timezones
    timezone_by_offset = {offset: format_utc_offset(offset) for offset in prompts["offset"].unique()}
    # Rows at home keep the IANA name, so that daylight saving transitions stay exact.
    prompts = prompts.assign(zone=home_timezones.where(is_at_home, prompts["offset"].map(timezone_by_offset)))
    has_travelled = prompts["participant"].isin(prompts.loc[~is_at_home, "participant"])
    for participant, participant_prompts in prompts[has_travelled].groupby("participant"):
        arrivals = participant_prompts[participant_prompts["zone"] != participant_prompts["zone"].shift()]
        timezones[str(participant)] = TimezoneHistory(tuple(arrivals["time"].tolist()), tuple(arrivals["zone"]))
    return timezones


def _validate_integers(table: RawTable, column: pd.Series, maximum: int, unit_name: str) -> np.ndarray:
    """Return `column` as floats, or raise UserError unless each value is missing or an integer from 0 to `maximum`."""
    is_invalid = column.notna() & ~(column.between(0, maximum) & (column % 1 == 0))
    if is_invalid.any():
        problem = f"is not a {unit_name} number. Expected an integer from 0 to {maximum:,}."
        raise table.make_cell_error(str(column.name), is_invalid.idxmax(), problem)
    return np.asarray(column, dtype=float)


def _are_participant_offsets(offsets: pd.Series, is_at_home: pd.Series) -> bool:
    """Return whether `offsets` vary more than a server's, which has one offset, or two with daylight saving time."""
    if offsets.nunique() == 1:
        return False
    return bool(is_at_home.mean() >= 0.5 or np.ptp(offsets) > HOUR)
