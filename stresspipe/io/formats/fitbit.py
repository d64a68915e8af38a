"""A reader of Fitbit's JSON sleep logs."""

import json
from datetime import datetime, timedelta
from typing import IO, Any

import pandas as pd

from stresspipe.factor import Factor

# Fitbit counts a classic log's `restless` as awake.
_AWAKE_LEVELS = ("wake", "awake", "restless")
_MINUTE = timedelta(minutes=1)
type _Interval = tuple[datetime, datetime]


class FitbitSleep(Factor):
    """Reader of Fitbit sleep logs, with a row for each log: `startTime` (sleep onset), `endTime` and `minutesAsleep`.

    Sleep stages get no rows of their own, because Fitbit assigns them only after the log has ended.
    """

    def read(self, name: str, file: IO[bytes]) -> pd.DataFrame:
        content = json.load(file)
        logs = content.get("sleep") if isinstance(content, dict) else content
        if not isinstance(logs, list):
            raise ValueError("expected a list of sleep logs.")
        try:
            rows = [_summarize_log(log) for log in logs]
        except (KeyError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"a sleep log is malformed ({error!r}).") from error
        return pd.DataFrame(rows, columns=["startTime", "endTime", "minutesAsleep"], dtype=object)


def _summarize_log(log: dict[str, Any]) -> tuple[object, object, object]:
    """Return the sleep onset, the end and the minutes asleep. Fitbit's own total takes precedence over the stages."""
    levels = log.get("levels") or {}
    stages, minutes_asleep = levels.get("data") or [], log.get("minutesAsleep")
    sleep_intervals = [_parse_stage_interval(stage) for stage in stages if stage["level"] not in _AWAKE_LEVELS]
    if minutes_asleep is None and stages:
        # Short awakenings overlap the stages.
        wake_intervals = [
            _parse_stage_interval(stage) for stage in levels.get("shortData") or [] if stage["level"] in _AWAKE_LEVELS
        ]
        overlaps = (
            min(end, wake_end) - max(start, wake_start)
            for start, end in sleep_intervals
            for wake_start, wake_end in wake_intervals
        )
        minutes_asleep = sum((end - start) / _MINUTE for start, end in sleep_intervals)
        minutes_asleep -= sum(max(overlap / _MINUTE, 0) for overlap in overlaps)
    onset = min(sleep_intervals)[0].isoformat(timespec="milliseconds") if sleep_intervals else log["startTime"]
    return onset, log["endTime"], minutes_asleep


def _parse_stage_interval(stage: dict[str, Any]) -> _Interval:
    start = datetime.fromisoformat(stage["dateTime"])
    return start, start + timedelta(seconds=stage["seconds"])
