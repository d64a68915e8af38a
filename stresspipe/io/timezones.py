"""Time zones of timestamps: a source's defaults, and the designators that files write.

A designator is a UTC offset, IANA name or abbreviation, at the end of a timestamp or in its own column.
"""

import re
import zoneinfo
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

import numpy as np

from stresspipe.errors import UserError, suggest_closest
from stresspipe.sensors.local_time import to_local_time
from stresspipe.sensors.streams import DAY, HOUR, MINUTE, SECOND

MISSING_TIMESTAMP = np.iinfo(np.int64).min
MIN_TIMESTAMP_MS, MAX_TIMESTAMP_MS = np.array(["1990", "2100"], dtype="datetime64[ms]").astype(np.int64)
_YEAR_MS = 365.2425 * DAY
_OFFSET = r"(?:UTC|GMT|UT)? ?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?::00)?"
# After an offset, JavaScript, Java and Go also name the time zone.
_TIMEZONE_NAME_SUFFIX = r"(?: ?\(.*\)| ?\[.*\]| [A-Z]{2,5}| [+-]\d\d(?:\d\d)?)?"
_MAX_UTC_OFFSET_MS = 14 * HOUR
# Every UTC offset is a multiple of this.
QUARTER_HOUR = 15 * MINUTE


@dataclass(frozen=True)
class TimestampOptions:
    """Options for parsing the timestamps of one data source.

    Attributes
    ----------
    key_prefix : str
        The source's config path, such as "data.sensors.pulse", for error messages.
    timezone : str or None
        The time zone of timestamps that are written without one.
    is_timezone_explicit : bool
        Whether `timezone` was set for these files specifically, and so overrides what their header declares.
    participant_timezones : dict of str to str
        The time zone that replaces `timezone` in a participant's rows.
    study_timezone : str or None
        The study's `timezone`, which may resolve an abbreviation that the source's does not.
    missing_codes : tuple of str
        The source's own missing-value codes.
    format, offset_hours, local_times
        The source's `time_format`, `clock_offset_hours` and `local_times`.
    is_response_source : bool
        Whether the source holds EMA responses. Their UTC offsets are kept, because they locate the participant.
        In the repeated hour at the end of daylight saving time, a response takes the earlier timestamp and a sensor
        record the later, so that the ambiguity cannot leak future data into a feature.
    """

    key_prefix: str
    timezone: str | None = None
    is_timezone_explicit: bool = False
    participant_timezones: dict[str, str] = field(default_factory=dict)
    study_timezone: str | None = None
    missing_codes: tuple[str, ...] = ()
    format: str | None = None
    offset_hours: float = 0
    local_times: bool = False
    is_response_source: bool = False

    @property
    def format_key(self) -> str:
        """The full config key of the source's `time_format`."""
        return f"{self.key_prefix}.time_format"


@dataclass(frozen=True)
class TimezoneDesignator:
    """A parsed time zone designator, of which exactly one of the first three attributes is set.

    Attributes
    ----------
    offset : int or None
        A UTC offset in milliseconds.
    timezone : str or None
        An IANA name.
    abbreviation : str or None
        An abbreviation such as CST, which is resolved against a known time zone.
    is_local : bool
        Whether the designator indicates the writer's local time. `+00:00` does, and `Z` does not.
    """

    offset: int | None = None
    timezone: str | None = None
    abbreviation: str | None = None
    is_local: bool = True


def parse_timezone_designator(text: str) -> TimezoneDesignator | None:
    """Parse a UTC offset, IANA name or abbreviation. Return None if `text` is invalid."""
    text = text.replace("\N{MINUS SIGN}", "-").strip(" ,")
    if re.fullmatch(rf"(?:Z|UTC|GMT|UT|-00:?00){_TIMEZONE_NAME_SUFFIX}", text, re.IGNORECASE) and not re.search(
        r" [+-]\d", text
    ):
        return TimezoneDesignator(offset=0, is_local=False)
    if match := re.fullmatch(_OFFSET + _TIMEZONE_NAME_SUFFIX, text, re.IGNORECASE):
        magnitude = int(match["hours"]) * HOUR + int(match["minutes"] or 0) * MINUTE
        is_valid = magnitude <= _MAX_UTC_OFFSET_MS and magnitude % QUARTER_HOUR == 0
        return TimezoneDesignator(offset=-magnitude if match["sign"] == "-" else magnitude) if is_valid else None
    name = text.strip("[]()")
    if "/" in name:
        timezone = _load_timezone_names().get(name.casefold())
        return TimezoneDesignator(timezone=timezone) if timezone else None
    return TimezoneDesignator(abbreviation=name.upper()) if re.fullmatch(r"[A-Za-z]{2,5}", name) else None


def parse_timezone_cell(text: str) -> TimezoneDesignator | None:
    """Parse a cell of a time zone column: a designator, or a UTC offset in hours, seconds or milliseconds.

    Return None if `text` is invalid. Minutes are not accepted, because JavaScript writes them with the opposite sign.
    """
    if not re.fullmatch(r"[+-]?(?:0|[1-9]\d*)(?:\.\d+)?", text):
        return parse_timezone_designator(text)
    for unit in (HOUR, SECOND, 1):
        offset = float(text) * unit
        # No nonzero offset is under an hour, so 900 is not seconds but +0900 without its leading zero.
        if (offset == 0 or HOUR <= abs(offset) <= _MAX_UTC_OFFSET_MS) and offset % QUARTER_HOUR == 0:
            return TimezoneDesignator(offset=int(offset))
    return parse_timezone_designator(text) if re.fullmatch(r"[+-]\d{4}", text) else None


def resolve_abbreviation(
    abbreviation: str, local_times: np.ndarray, timezones: Iterable[str], allow_other_timezones: bool
) -> np.ndarray:
    """Convert `local_times` to Unix milliseconds under the first of `timezones` that uses `abbreviation`.

    With `allow_other_timezones`, an abbreviation that none of them uses is accepted if it has one offset worldwide.
    Rows that cannot be resolved are `MISSING_TIMESTAMP`.
    """
    year = get_year(local_times[0])
    for timezone in timezones:
        if (offset := _list_abbreviation_offsets(timezone, year).get(abbreviation)) is not None:
            # EST in July is ambiguous: it may be literal, or stand for EDT.
            return np.where(
                to_local_time(local_times - offset, timezone) == local_times, local_times - offset, MISSING_TIMESTAMP
            )
    all_timezones = zoneinfo.available_timezones() if allow_other_timezones else ()
    offsets = [*{_list_abbreviation_offsets(timezone, year).get(abbreviation) for timezone in all_timezones} - {None}]
    return local_times - offsets[0] if len(offsets) == 1 else np.full(len(local_times), MISSING_TIMESTAMP)


def check_timezone(timezone: str | None, key: str) -> None:
    """Raise UserError unless `timezone`, the config value of `key`, is None or an IANA name."""
    if timezone is None:
        return
    try:
        zoneinfo.ZoneInfo(timezone)
    except (KeyError, ValueError, OSError) as error:
        suggestion = suggest_closest(timezone, _load_timezone_names().values())
        raise UserError(f"{key}: unknown time zone '{timezone}'. {suggestion}") from error


def get_year(timestamp: int) -> int:
    """Return the year of `timestamp`, in Unix milliseconds. The result may be off by one within a day of New Year."""
    return 1970 + int(timestamp // _YEAR_MS)


@cache
def _list_abbreviation_offsets(timezone: str, year: int) -> dict[str | None, int]:
    """Map each abbreviation that `timezone` uses in January or July of `year` to its UTC offset in milliseconds."""
    dates = [datetime(year, month, 15, tzinfo=zoneinfo.ZoneInfo(timezone)) for month in (1, 7)]
    return {
        date.tzname(): round(offset.total_seconds() * SECOND)
        for date in dates
        if (offset := date.utcoffset()) is not None
    }


@cache
def _load_timezone_names() -> dict[str, str]:
    """Map each case-folded IANA name to its canonical form."""
    return {name.casefold(): name for name in zoneinfo.available_timezones()}
