"""The inputs of a forecaster, which reads the same features as a detector.

`DayInputs` timestamps each day's aggregated response at the start of that day, so that the next day is simply the next
response.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from stresspipe.data.calendar import Calendar
from stresspipe.data.collection import qualify_participant_ids
from stresspipe.data.scale import Scale
from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable, UserError
from stresspipe.factor import Factor, fitted_field
from stresspipe.models.forecasters.daily_stack import TrainingRecord
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess
from stresspipe.steps.base import convert_to_matrix
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.forecast_windows import MISSING_LEVEL, Windows
from stresspipe.steps.features.table import FeatureMetadata
from stresspipe.steps.preparation import Preparation
from stresspipe.steps.preprocessing import DailyLevels, DailySeries
from stresspipe.tasks.inputs import FeatureLayout, ModelInputs, get_posterior_levels
from stresspipe.utils.cache import Cache
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.parallel import ExecutionContext


@dataclass(frozen=True)
class DayInputs:
    """The model inputs that are available at the start of selected days of each participant.

    Attributes
    ----------
    inputs : ModelInputs
        One row per participant and day.
    days : ndarray of shape (n_rows,)
        The day of each row, in days since 1970.
    series : dict of str to DailySeries
        Each participant's daily levels, as the target encodes them.
    has_timestamps : bool
        False if the study has only day and beep numbers.
    """

    inputs: ModelInputs
    days: np.ndarray
    series: dict[str, DailySeries]
    has_timestamps: bool

    @classmethod
    def from_study(
        cls,
        study: Study,
        preprocessing: DailyLevels,
        series: dict[str, DailySeries],
        windows: Windows,
        features: Features,
        execution_context: ExecutionContext,
    ) -> Self:
        """Extract `features` for the day after each window's origin.

        If `windows` have targets, every observed day and the day after it are added, since training needs them.
        """
        tables = []
        for participant, origins in pd.Series(windows.origin).groupby(windows.participant, sort=False):
            participant_series, days = series[participant], origins.to_numpy() + 1
            if windows.future.size:
                observed_days = participant_series.first_day + np.flatnonzero(participant_series.levels)
                days = np.unique([*days, *observed_days, *observed_days + 1])
            start_times = study.calendar.compute_day_starts(participant, days)
            tables.append(pd.DataFrame({"participant": participant, "time": start_times, "day": days}))
        rows, daily_study = pd.concat(tables, ignore_index=True), _aggregate_study_by_day(study, preprocessing)
        table = features.extract_table(daily_study, rows, execution_context)
        inputs = ModelInputs.from_study(daily_study, rows, table, features, execution_context)
        return cls(inputs, rows["day"].to_numpy(), series, study.calendar.has_timestamps)

    @classmethod
    def pool_studies(cls, inputs_by_study: dict[str, Self]) -> Self:
        """Concatenate the daily inputs of several studies, with participant ids qualified by their study."""
        series = {
            qualify_participant_ids(name, participant): participant_series
            for name, day_inputs in inputs_by_study.items()
            for participant, participant_series in day_inputs.series.items()
        }
        inputs = ModelInputs.pool_studies({name: day_inputs.inputs for name, day_inputs in inputs_by_study.items()})
        days = np.concatenate([day_inputs.days for day_inputs in inputs_by_study.values()])
        return cls(inputs, days, series, all(day_inputs.has_timestamps for day_inputs in inputs_by_study.values()))

    def locate_windows(self, windows: Windows) -> np.ndarray:
        """Return, for each window, the index of the input row for the day after its origin."""
        index = pd.MultiIndex.from_arrays([self.inputs.rows["participant"], self.days])
        return index.get_indexer(pd.MultiIndex.from_arrays([windows.participant, windows.origin + 1]))

    def select_training_series(self, windows: Windows, train_indices: np.ndarray) -> dict[str, DailySeries]:
        """Return the training participants' series, with the days that would leak test targets masked as missing.

        Those are the days after a participant's last training target, and the target days exclusive to test windows.
        """
        is_train, training_series = np.isin(np.arange(len(windows.origin)), train_indices), {}
        indices_by_participant = pd.Series(windows.origin).groupby(windows.participant, sort=False).indices
        for participant, window_indices in indices_by_participant.items():
            if is_train[window_indices].any():
                first_day, levels = self.series[participant]
                target_days = windows.origin[window_indices, None] + np.arange(1, windows.future.shape[1] + 1)
                train_days, days = target_days[is_train[window_indices]], first_day + np.arange(len(levels))
                is_allowed = (days <= train_days.max()) & (np.isin(days, train_days) | ~np.isin(days, target_days))
                training_series[participant] = DailySeries(first_day, levels * is_allowed)
        return training_series


class DayFeatures(Factor):
    """The fitted transformation from `DayInputs` to the feature matrix that a forecaster reads.

    Attributes
    ----------
    gaussian_process_ : ResponseGaussianProcess or None
        The model of earlier daily responses, if a feature block uses one.
    layout_ : FeatureLayout
        The feature columns in training.
    preparation_ : Preparation
        The fitted scaling and imputation.
    window_count_ : int
        The number of training windows, which have an origin on each usable day. It is 0 in formats 1 to 3.
    """

    gaussian_process_: ResponseGaussianProcess | None = fitted_field()
    layout_: FeatureLayout = fitted_field()
    preparation_: Preparation = fitted_field()
    window_count_: int = field(default=0, init=False)

    def fit_record(
        self, day_inputs: DayInputs, windows: Windows, train_indices: np.ndarray, scale: Scale, cache: Cache
    ) -> TrainingRecord:
        """Fit on the days that the windows `train_indices` permit, and return a training window for each such day."""
        series = day_inputs.select_training_series(windows, train_indices)
        history_days, horizon_days = windows.history.shape[1], windows.future.shape[1]
        indices_by_participant = day_inputs.inputs.rows.groupby("participant").indices
        row_indices = np.concatenate([indices_by_participant[participant] for participant in series])
        levels = np.concatenate(
            [
                _extract_level_windows(
                    participant_series, day_inputs.days[indices_by_participant[participant]], history_days, horizon_days
                )
                for participant, participant_series in series.items()
            ]
        )
        histories, is_observed = day_inputs.inputs.histories, levels[:, history_days] != MISSING_LEVEL
        self.gaussian_process_ = (
            histories.fit_gaussian_process(np.sort(row_indices[is_observed]), cache) if histories else None
        )
        table = day_inputs.inputs.build_fold_features(None, self.gaussian_process_)
        is_usable = levels[:, :history_days].any(axis=1) & levels[:, history_days:].any(axis=1)
        if not is_usable.any():
            raise NotApplicable("no training participant has a response within the horizon of an earlier one")
        row_indices, (history, future) = row_indices[is_usable], np.split(levels[is_usable], [history_days], axis=1)
        self.layout_, self.window_count_ = FeatureLayout.from_table(table, row_indices), len(row_indices)
        self.preparation_ = Preparation().fit(table.values.iloc[row_indices])
        participant_ids = day_inputs.inputs.rows["participant"].to_numpy()[row_indices]
        origins, matrix = day_inputs.days[row_indices] - 1, self.build_matrix(day_inputs, row_indices)
        dense_windows = Windows(participant_ids, origins, history, future, windows.class_of_level, inputs=matrix)
        posterior_levels = get_posterior_levels(table, self.gaussian_process_, scale)
        metadata = FeatureMetadata(
            table.features, None if posterior_levels is None else posterior_levels.to_numpy()[row_indices]
        )
        return TrainingRecord(dense_windows, metadata, day_inputs.has_timestamps)

    def describe_fit(self) -> list[Statement]:
        template = t"The prediction time was the end of the origin day, and each day's value counted as one response."
        return [
            Statement(Topic.FEATURES, template, "predictors"),
            *self.layout_.describe_columns(self.gaussian_process_),
            *self.preparation_.describe_fit(),
        ]

    def describe_missing_features(self, day_inputs: DayInputs) -> list[str]:
        """Return a note that lists the training sensors and features that `day_inputs` lacks, or an empty list."""
        return self.layout_.describe_missing_features(
            day_inputs.inputs.build_fold_features(None, self.gaussian_process_).values
        )

    def build_matrix(self, day_inputs: DayInputs, row_indices: np.ndarray) -> np.ndarray:
        """Build the scaled and imputed feature matrix, of shape (len(row_indices), n_features)."""
        values = self.layout_.align_columns(day_inputs.inputs.build_fold_features(None, self.gaussian_process_).values)
        return convert_to_matrix(self.preparation_.transform(values.iloc[row_indices]))


def align_to_last_complete_day(
    series: dict[str, DailySeries], calendar: Calendar, timestamp: int
) -> dict[str, DailySeries]:
    """Truncate each series, or pad it with missing days, to end on the last local day that is over at `timestamp`."""
    if not calendar.has_timestamps:
        raise UserError("predict.at requires timestamps, but the study has only day and beep numbers.")
    current_days = calendar.compute_day_numbers(pd.DataFrame({"participant": list(series), "time": timestamp}))
    aligned_series = {}
    for (participant, (first_day, levels)), current_day in zip(series.items(), current_days, strict=True):
        if (day_count := current_day - first_day) > 0:
            padding = (0, max(day_count - len(levels), 0))
            padded_levels = np.pad(levels[:day_count], padding, constant_values=MISSING_LEVEL)
            aligned_series[participant] = DailySeries(first_day, padded_levels)
    return aligned_series


def _extract_level_windows(series: DailySeries, days: np.ndarray, history_days: int, horizon_days: int) -> np.ndarray:
    """Extract the `history_days` levels before each of `days` and the `horizon_days` from it on."""
    padded_levels = np.pad(series.levels, (history_days, horizon_days + 1), constant_values=MISSING_LEVEL)
    return sliding_window_view(padded_levels, history_days + horizon_days)[days - series.first_day]


def _aggregate_study_by_day(study: Study, preprocessing: DailyLevels) -> Study:
    """Aggregate to one response per participant and observed day, at the day's start, with each item's daily mean."""
    keys = [
        study.reports["participant"],
        pd.Series(study.calendar.compute_day_numbers(study.reports), study.reports.index, name="day"),
    ]
    responses = study.reports["level"].groupby(keys).agg(preprocessing.daily_value).reset_index()
    days_by_participant = responses.groupby("participant")["day"]
    start_times = days_by_participant.transform(
        lambda days: study.calendar.compute_day_starts(days.name, days.to_numpy())
    )
    items = study.items.groupby(keys).mean().reset_index(drop=True)
    return study.copy_with(reports=responses.assign(time=start_times).drop(columns="day"), items=items)
