"""The GP's covariance kernel: its additive components, and the covariates of a participant that they read.

Each component has a variance, and belongs to one kernel group. Saved models hold the names of the components, groups
and length scales.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Literal

import numpy as np

from stresspipe.data.calendar import decode_days_and_beeps
from stresspipe.data.study import Participant
from stresspipe.sensors.local_time import Timezone, mask_weekend, to_local_time
from stresspipe.sensors.streams import DAY, HOUR, MINUTE, StateStream
from stresspipe.steps.features.routine import get_current_state_codes
from stresspipe.steps.features.window_statistics import find_latest_indices, find_previous_times, take_or_nan

# Without `data.day_ends_at`, a response at night belongs to the previous evening.
_DEFAULT_DAY_START_MS = 4 * HOUR
KERNEL_GROUPS = ("moment", "day", "week", "clock", "place", "condition")
GROUP_BY_COMPONENT = {
    "minutes": "moment",
    "hours": "moment",
    "day": "day",
    "days": "week",
    "weeks": "week",
    "same_hour": "clock",
    "hour_lately": "clock",
    "part_of_week": "clock",
    "weekend": "clock",
    "hours_nearby": "moment",
    "town": "place",
    "nearby": "place",
    "nearby_at_hour": "place",
    "nearby_lately": "place",
    "nearby_at_hour_of_week": "place",
    "spot_at_hour": "place",
    "condition": "condition",
    "time_in_condition": "condition",
}
# The components that depend only on time, and need no sensor.
TEMPORAL_COMPONENTS = (
    "minutes",
    "hours",
    "day",
    "days",
    "weeks",
    "same_hour",
    "hour_lately",
    "part_of_week",
    "weekend",
)
LOCATION_COMPONENTS = (
    "hours_nearby",
    "town",
    "nearby",
    "nearby_at_hour",
    "nearby_lately",
    "nearby_at_hour_of_week",
    "spot_at_hour",
)
STATE_COMPONENTS = ("condition", "time_in_condition")
# In hours, except `spot`, `nearby` and `town` in metres, and `log_held` in log minutes.
LENGTH_SCALES = {
    "minutes": 0.5,
    "hours": 3,
    "day": 24,
    "days": 96,
    "weeks": 504,
    "lately": 168,
    "same_hour": 1,
    "like_hour": 2.5,
    "hour_of_week": 2,
    "part_of_week": 8,
    "spot": 30,
    "nearby": 150,
    "town": 3000,
    "log_held": 3,
}
HOURS_PER_DAY = 24
# Times of day that agree to this many decimals of an hour differ only by floating-point error.
_HOUR_DECIMALS = 4
type CovariateName = Literal["time_of_day", "beep_number", "weekend", "location", "state"]


@dataclass(frozen=True)
class Covariates:
    """The covariates of the GP kernel, with one row per time. Missing values are NaN.

    Attributes
    ----------
    times : ndarray of shape (time_count,)
        Unix milliseconds, or encoded day and beep numbers.
    local_hours : ndarray of shape (time_count,)
        Local time, in hours since 1970.
    days : ndarray of shape (time_count,)
        The local day, in days since 1970.
    is_weekend : ndarray of bool, of shape (time_count,)
    coordinates : ndarray of shape (time_count, 3)
        The latest location, as Cartesian coordinates in metres.
    categories : ndarray of shape (time_count, state_count)
        The code of the current category of each state stream.
    log_minutes_in_state : ndarray of shape (time_count, state_count)
        log(1 + minutes) since each state stream last changed its category.
    """

    times: np.ndarray
    local_hours: np.ndarray
    days: np.ndarray
    is_weekend: np.ndarray
    coordinates: np.ndarray
    categories: np.ndarray
    log_minutes_in_state: np.ndarray

    @classmethod
    def from_states(
        cls,
        states: list[StateStream],
        times: np.ndarray,
        timezone: Timezone,
        day_start_ms: int = _DEFAULT_DAY_START_MS,
        input_times: np.ndarray | None = None,
    ) -> Covariates:
        """Build the covariates of `times`, with `states` sampled at `input_times`, which default to `times`.

        Both are in Unix milliseconds. A day starts `day_start_ms` after local midnight.
        """
        input_times = times if input_times is None else input_times
        location = next((state for state in states if state.points is not None), None)
        coordinates = np.full((len(times), 3), np.nan)
        if location and location.points is not None:
            latest_indices = find_latest_indices(location, input_times)
            coordinates = np.column_stack([take_or_nan(axis, latest_indices) for axis in location.points.T])
        categorical_states = [state for state in states if state.categories]
        categories, log_minutes = np.full((2, len(times), len(categorical_states)), np.nan)
        for column, state in enumerate(categorical_states):
            codes = get_current_state_codes(state, input_times)
            change_times = state.times[np.diff(state.codes, prepend=-2) != 0]
            minutes = (input_times - find_previous_times(change_times, input_times)) / MINUTE
            categories[:, column], log_minutes[:, column] = np.where(codes >= 0, [codes, np.log1p(minutes)], np.nan)
        local_times = to_local_time(times, timezone)
        days, is_weekend = (local_times - day_start_ms) // DAY, mask_weekend(local_times)
        return cls(times, local_times / HOUR, days, is_weekend, coordinates, categories, log_minutes)

    @classmethod
    def from_beep_numbers(cls, times: np.ndarray) -> Covariates:
        """Build the covariates of a study without timestamps, whose `times` encode day and beep numbers.

        Consecutive beeps are treated as one hour apart, and no day is a weekend.
        """
        days, beeps = decode_days_and_beeps(times)
        covariates = cls.from_states([], days * DAY + np.minimum(beeps * HOUR, DAY - HOUR), "UTC", day_start_ms=0)
        return replace(covariates, times=times, is_weekend=np.zeros(len(times), dtype=bool))

    def limit_states(self, max_state_count: int | None) -> Covariates:
        """Keep only the first `max_state_count` state streams, or all if it is None."""
        return replace(
            self,
            categories=self.categories[:, :max_state_count],
            log_minutes_in_state=self.log_minutes_in_state[:, :max_state_count],
        )

    def take(self, row_indices: np.ndarray | slice) -> Covariates:
        """Select the times at `row_indices`."""
        return Covariates(*(getattr(self, attribute.name)[row_indices] for attribute in fields(self)))


@dataclass(frozen=True)
class ParticipantHistory:
    """One participant's responses, and the query times at which the GP is to predict.

    Attributes
    ----------
    covariates : Covariates
        Has a row for each response and query, ordered by the time at which its inputs end. A prediction is
        conditional on the responses in earlier rows. Without a lead time, a query at a response's time shares its row.
    response_indices : ndarray of shape (response_count,)
        The row of each response in `covariates`.
    responses : ndarray of shape (response_count,)
        On the centred scale, from -2 to 2.
    query_indices : ndarray of shape (query_count,)
        The row of each query time in `covariates`.
    items : dict of str to ndarray of shape (response_count,)
        The values of the other EMA items of each prompt.
    has_timestamps : bool, default True
        False if the covariates are derived from day and beep numbers.
    """

    covariates: Covariates
    response_indices: np.ndarray
    responses: np.ndarray
    query_indices: np.ndarray
    items: dict[str, np.ndarray] = field(default_factory=dict)
    has_timestamps: bool = True

    @classmethod
    def from_participant(
        cls, participant: Participant, query_times: np.ndarray, use_sensors: bool, use_items: bool, lead_ms: int = 0
    ) -> ParticipantHistory:
        """Build the history of `participant` for `query_times`, in Unix milliseconds.

        The inputs of each query end `lead_ms` before its time.
        """
        study, response_times = participant.study, participant.reports["time"].to_numpy()
        times = np.concatenate([response_times, query_times])
        input_times = np.concatenate([response_times, query_times - lead_ms])
        # A query with a lead time sorts before a response at its input time, and does not share that response's row.
        sort_keys = 2 * input_times - (input_times < times)
        _, unique_indices, row_indices = np.unique(sort_keys, return_index=True, return_inverse=True)
        times, input_times = times[unique_indices], input_times[unique_indices]
        streams = participant.streams.values() if use_sensors else []
        states = [stream for stream in streams if isinstance(stream, StateStream)]
        day_start_ms = _DEFAULT_DAY_START_MS if study.spec.day_ends_at is None else study.calendar.day_end_ms
        if study.calendar.has_timestamps:
            covariates = Covariates.from_states(states, times, participant.zone, day_start_ms, input_times)
        else:
            covariates = Covariates.from_beep_numbers(times)
        responses = study.scale.normalize_levels(participant.reports["level"].to_numpy())
        item_table = participant.items
        items = dict(zip(item_table.columns.tolist(), item_table.to_numpy(float).T, strict=True)) if use_items else {}
        response_indices, query_indices = np.split(row_indices, [len(response_times)])
        return cls(covariates, response_indices, responses, query_indices, items, study.calendar.has_timestamps)

    def select_responses(self, training_indices: np.ndarray) -> ParticipantHistory:
        """Keep only the responses of the queries `query_indices[training_indices]`, which a fit may read.

        A query's response is the latest one up to its time: its target, or the one that opens its episode window. The
        result has a query without a lead time at each response.
        """
        times = self.covariates.times
        counts = np.searchsorted(times[self.response_indices], times[self.query_indices[training_indices]], "right")
        is_kept = np.isin(np.arange(len(self.responses)), counts - 1)
        row_indices, items = np.arange(is_kept.sum()), {name: values[is_kept] for name, values in self.items.items()}
        return ParticipantHistory(
            self.covariates.take(self.response_indices[is_kept]),
            row_indices,
            self.responses[is_kept],
            row_indices,
            items,
            self.has_timestamps,
        )

    def select_queries(self, query_mask: np.ndarray) -> ParticipantHistory:
        """Keep all responses, but only the query times in `query_mask`."""
        if query_mask.all():
            return self
        row_indices = np.union1d(self.response_indices, self.query_indices[query_mask])
        return replace(
            self,
            covariates=self.covariates.take(row_indices),
            response_indices=np.searchsorted(row_indices, self.response_indices),
            query_indices=np.searchsorted(row_indices, self.query_indices[query_mask]),
        )

    def list_varying_covariates(self) -> list[CovariateName]:
        """List the covariates, besides the time lag, by which the kernel distinguishes the times of this history."""
        covariates = self.covariates
        has_time_of_day = len(np.unique((covariates.local_hours % HOURS_PER_DAY).round(_HOUR_DECIMALS))) > 1
        is_varying: dict[CovariateName, bool | np.bool] = {
            "time_of_day": has_time_of_day and self.has_timestamps,
            "beep_number": has_time_of_day and not self.has_timestamps,
            "weekend": len(np.unique(covariates.is_weekend)) > 1,
            "location": np.isfinite(covariates.coordinates).any(),
            "state": np.isfinite(covariates.categories).any(),
        }
        return [name for name, value in is_varying.items() if value]
