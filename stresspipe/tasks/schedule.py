"""The times at which a fitted detector predicts: the prompts, a regular grid, or one decision point.

A table of times has the columns `participant` and `time`, in Unix milliseconds.
"""

import numpy as np
import pandas as pd

from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.sensors.streams import MINUTE
from stresspipe.tasks.base import PredictionSchedule

_MAX_GRID_POINTS = 5_000_000


def build_prediction_times(study: Study, schedule: PredictionSchedule) -> pd.DataFrame:
    """Build the times of `schedule`, sorted by participant and time."""
    if (schedule.every_minutes or schedule.at is not None) and not study.calendar.has_timestamps:
        key = "every_minutes" if schedule.at is None else "at"
        raise UserError(f"predict.{key} requires timestamps, but the study has only day and beep numbers.")
    if schedule.at is not None:
        current_times = pd.DataFrame({"participant": list_all_participants(study), "time": schedule.at})
        rows = pd.concat([schedule.earlier_times, current_times]).drop_duplicates()
    elif schedule.every_minutes:
        step_ms = round(schedule.every_minutes * MINUTE)
        rows = build_time_grid(find_record_ranges(study, step_ms), step_ms)
    else:
        rows = get_prompt_times(study)
    if rows.empty and schedule.at is not None:
        raise UserError("There is nothing to score, because the study has no participants yet.")
    if rows.empty:
        raise UserError("There is nothing to score. For participants without responses, set predict.every_minutes=60.")
    return rows.astype({"participant": "str"}).sort_values(["participant", "time"], ignore_index=True)


def get_prompt_times(study: Study) -> pd.DataFrame:
    """Return the time of every prompt, with or without a response."""
    return pd.concat([study.reports[["participant", "time"]], study.unanswered]).drop_duplicates()


def list_all_participants(study: Study) -> list[str]:
    """List the ids of all participants, including those who have only sensor data."""
    return sorted({*study.people}.union(*(sensor.participant_ids for sensor in study.sensors.values())))


def find_record_ranges(study: Study, step_ms: int) -> pd.DataFrame:
    """Find the `start` and `end` of each `participant`'s grid: just after their first record, and after their last."""
    ranges = []
    for participant in study.get_participants(list_all_participants(study)):
        time_arrays = [stream.times for stream in participant.streams.values()]
        time_arrays.append(participant.reports["time"].to_numpy())
        participant.clear_stream_cache()
        if endpoints := [int(times[index]) for times in time_arrays if len(times) for index in (0, -1)]:
            ranges.append((participant.participant, min(endpoints) + 1, max(endpoints) + step_ms + 1))
    return pd.DataFrame(ranges, columns=["participant", "start", "end"])


def build_time_grid(ranges: pd.DataFrame, step_ms: int) -> pd.DataFrame:
    """Build the multiples of `step_ms` from the `start` until before the `end` of each row of `ranges`."""
    first_steps, end_steps = (-(-ranges[name].to_numpy(np.int64) // step_ms) for name in ("start", "end"))
    point_counts = (end_steps - first_steps).clip(0)
    if point_counts.sum() > _MAX_GRID_POINTS:
        raise UserError(
            f"The grid has over {_MAX_GRID_POINTS:,} points, the limit. "
            "Increase predict.every_minutes or alerts.every_minutes."
        )
    steps = np.arange(point_counts.sum()) + np.repeat(end_steps - point_counts.cumsum(), point_counts)
    participant_ids = ranges["participant"].astype("str").repeat(point_counts).reset_index(drop=True)
    return pd.DataFrame({"participant": participant_ids, "time": steps * step_ms})
