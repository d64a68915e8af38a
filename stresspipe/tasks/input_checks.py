"""Checks of a model's inputs: their age, the length of history, and each sensor's coverage and time alignment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stresspipe.data.sensor_tables import SensorTables
from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.sensors.eda import EdaSensor
from stresspipe.sensors.generic import ContinuousSensor
from stresspipe.sensors.location import Location
from stresspipe.sensors.streams import DAY, HOUR
from stresspipe.steps.features.blocks import Block
from stresspipe.steps.features.window_statistics import find_previous_times
from stresspipe.tasks.base import TaskPredictions

# A week covers one cycle of a participant's routine. A model that reads the whole history is assumed to need no more.
_MAX_REQUIRED_HISTORY_DAYS = 7
# At most this fraction of the training rows may have less history than is required.
_TRAINING_HISTORY_QUANTILE = 0.25
# A longer gap between a sensor's rows and all of a participant's times indicates a clock error, not a device left off.
_MAX_GAP_DAYS = 30
_MIN_COVERAGE_RATIO = 0.5
# Up to this many rows may all be legitimately unusable, as missed calls are.
_MAX_UNUSABLE_ROW_COUNT = 20


def compute_required_history_days(
    study: Study, rows: pd.DataFrame, blocks: Sequence[Block], reads_full_history: bool
) -> float:
    """Compute the longest lookback of the feature `blocks` in days, capped by the history of the training `rows`.

    The lookback is unbounded if `reads_full_history`, or if a sensor's streams depend on all of its earlier records.
    The caps are `_MAX_REQUIRED_HISTORY_DAYS` and the `_TRAINING_HISTORY_QUANTILE` of the history before each row.
    """
    reads_sensors = any(block.reads_sensors for block in blocks)
    sensors = [tables.source.sensor for tables in study.sensors.values() if reads_sensors]
    reads_full_history |= any(isinstance(sensor, Location | EdaSensor) for sensor in sensors)
    reads_full_history |= any(isinstance(sensor, ContinuousSensor) and sensor.standardise for sensor in sensors)
    lookback_days = np.inf if reads_full_history else max((block.lookback_days for block in blocks), default=0)
    history_days = (rows["time"] - rows.groupby("participant")["time"].transform("min")) / DAY
    return float(min(lookback_days, _MAX_REQUIRED_HISTORY_DAYS, history_days.quantile(_TRAINING_HISTORY_QUANTILE)))


@dataclass(frozen=True)
class InputRecency:
    """The age and the extent of the inputs at each prediction time.

    Attributes
    ----------
    hours_since : DataFrame
        The hours since the latest record, with a column `hours_since_<name>` for the responses and for each sensor.
    history_days : ndarray of shape (n_rows,)
        The days since the first response or since the first record of any sensor, whichever is less. It is infinite
        if the model reads neither.
    """

    hours_since: pd.DataFrame
    history_days: np.ndarray

    @classmethod
    def from_study(cls, study: Study, rows: pd.DataFrame, reads_responses: bool, sensors: list[str]) -> Self:
        """Measure the recency at `rows`, which have the columns `participant` and `time`, in Unix milliseconds."""
        input_names, times = ["answer", *sensors] if reads_responses else sensors, rows["time"].to_numpy()
        first_times, last_times = np.full((2, len(rows), len(input_names)), np.nan)
        indices_by_participant = rows.groupby("participant").indices
        for participant in study.get_participants(list(indices_by_participant)):
            row_indices = indices_by_participant[participant.participant]
            times_by_input = [participant.reports["time"].to_numpy()] if reads_responses else []
            times_by_input += [study.sensors[name].read(participant.participant)[0].times for name in sensors]
            for column, record_times in enumerate(times_by_input):
                last_times[row_indices, column] = find_previous_times(record_times, times[row_indices])
                first_times[row_indices, column] = record_times[0] if len(record_times) else np.nan
        elapsed_days = np.nan_to_num((times[:, None] - first_times) / DAY).clip(0)
        response_days, sensor_days = np.split(elapsed_days, [int(reads_responses)], axis=1)
        # A participant with no sensor data at all, unlike one with truncated files, is limited only by their responses.
        has_sensors = sensor_days.any(axis=1) | (not reads_responses and bool(sensors))
        days_by_source = np.column_stack(
            [response_days, np.where(has_sensors, sensor_days.max(axis=1, initial=0), np.inf)]
        )
        columns = [f"hours_since_{name}" for name in input_names]
        hours_since = pd.DataFrame((times[:, None] - last_times) / HOUR, rows.index, columns)
        return cls(hours_since, days_by_source.min(axis=1))


def check_sensor_coverage(
    study: Study, predictions: TaskPredictions, training_coverage: dict[str, float], is_single_time: bool
) -> list[str]:
    """Return a note for each sensor whose coverage in `predictions` is far below its `training_coverage`.

    Raises UserError if a sensor's timestamps are misaligned with the prediction times. That check is skipped if
    `is_single_time`: the sensor may just have stopped recording, and each output row gives the hours since it did.
    """
    notes, rows = [], predictions.table if predictions.input_rows is None else predictions.input_rows
    for name, tables in study.sensors.items():
        has_data = predictions.has_sensor_data.get(name)
        by_participant = pd.Series(False if has_data is None else has_data, rows.index).groupby(rows["participant"])
        uncovered_rows = rows[~by_participant.transform("any")]
        if not is_single_time:
            _check_time_alignment(study, tables, uncovered_rows, covered_count=int(by_participant.any().sum()))
        if has_data is None:
            continue
        if len(uncovered_ids := uncovered_rows["participant"].unique()):
            notes.append(
                f"The sensor '{name}' has no usable rows for {len(uncovered_ids):,} of {by_participant.ngroups:,} "
                f"participants at their prediction times, such as '{uncovered_ids[0]}'."
            )
        elif has_data.mean() < _MIN_COVERAGE_RATIO * training_coverage.get(name, 0):
            notes.append(
                f"The sensor '{name}' has recent rows at {has_data.mean():.0%} of the prediction times, against "
                f"{training_coverage[name]:.0%} in training. Check its timestamps."
            )
    return notes


def check_training_sensors(study: Study, rows: pd.DataFrame, sensor_masks: dict[str, np.ndarray]) -> None:
    """Raise UserError if a sensor's timestamps are misaligned with the responses, or none of its rows is usable.

    The results would otherwise appear to evaluate a sensor that contributed no data. `sensor_masks` marks, for each
    sensor, the `rows` that have data from it. A sensor that covers more than half of the participants is not checked.
    """
    for name, has_data in sensor_masks.items():
        is_covered = pd.Series(has_data, rows.index).groupby(rows["participant"]).any()
        if is_covered.mean() > 0.5:
            continue
        uncovered_rows = study.calendar.format_row_keys(rows[~rows["participant"].map(is_covered)])
        max_gap_days = _MAX_GAP_DAYS if is_covered.any() else 0
        _check_time_alignment(study, study.sensors[name], uncovered_rows, int(is_covered.sum()), max_gap_days)
        if not is_covered.any() and _has_only_unusable_rows(study, name):
            raise UserError(
                f"No row of the sensor '{name}' is usable. Check its unit, `valid`, `values`, `labels` and `missing`, "
                "or leave it out."
            )


def _has_only_unusable_rows(study: Study, sensor_name: str) -> bool:
    """Return whether the sensor has more than `_MAX_UNUSABLE_ROW_COUNT` rows, and all of its streams are empty."""
    row_count = 0
    for participant in study.get_participants(study.people):
        recording = study.sensors[sensor_name].read(participant.participant)[0]
        if any(len(stream.times) for stream in participant.build_streams(sensor_name, recording).values()):
            return False
        row_count += len(recording.times)
    return row_count > _MAX_UNUSABLE_ROW_COUNT


def _check_time_alignment(
    study: Study,
    tables: SensorTables,
    uncovered_rows: pd.DataFrame,
    covered_count: int,
    max_gap_days: int = _MAX_GAP_DAYS,
) -> None:
    """Raise UserError if, for most participants, the sensor's rows are over `max_gap_days` from their other times.

    `uncovered_rows` are the prediction times of the participants without sensor data, and `covered_count` is the
    number of the others. Response times count too, since a device that was returned early is far from the latest
    prediction times.
    """
    misalignments, aligned_count = [], covered_count
    response_times, row_indices = study.reports["time"].to_numpy(), study.reports.groupby("participant").indices
    for participant, prediction_times in uncovered_rows.groupby("participant")["time"]:
        sensor_times = tables.read(participant)[0].times
        times = np.union1d(prediction_times.array.as_unit("ms").asi8, response_times[row_indices.get(participant, [])])
        if not len(sensor_times):
            continue
        gap_days = max(sensor_times[0] - times[-1], times[0] - sensor_times[-1]) / DAY
        if gap_days > max_gap_days:
            misalignments.append(
                f"the rows of '{participant}' run {_format_date_range(sensor_times)}, "
                f"and their responses and prediction times {_format_date_range(times)}"
            )
        else:
            aligned_count += 1
    if len(misalignments) > aligned_count:
        raise UserError(
            f"The sensor '{tables.name}' has no rows near the prediction times: {misalignments[0]}. "
            "Check its timestamps."
        )


def _format_date_range(timestamps: np.ndarray) -> str:
    first_date, last_date = timestamps[[0, -1]].astype("datetime64[ms]").astype("datetime64[D]")
    return f"from {first_date} to {last_date}"
