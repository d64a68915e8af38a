"""The `Block` base class, and the feature blocks of Zhang et al.

These are the time of week, current values, window statistics, sleep, the participant survey and the context responses.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from annotated_types import Interval

from stresspipe.data.calendar import decode_days_and_beeps
from stresspipe.data.row_times import INPUT_TIME_COLUMN
from stresspipe.data.scale import coerce_to_floats
from stresspipe.data.study import Participant, Study
from stresspipe.data.survey import encode_one_hot
from stresspipe.errors import NotApplicable, UserError, suggest_closest
from stresspipe.factor import Factor
from stresspipe.sensors.local_time import SATURDAY, WEEKDAYS, get_time_at_local_hour, get_weekday, to_local_time
from stresspipe.sensors.sleep import SleepPeriods
from stresspipe.sensors.streams import DAY, HOUR, MINUTE, Event
from stresspipe.steps.features.table import Feature, FeatureColumns, FeatureSource, FeatureTable
from stresspipe.steps.features.window_statistics import compute_current_features, compute_window_features, take_or_nan

WindowMinutes = Annotated[float, Interval(gt=0, le=7 * 24 * 60)]
EPOCH_START_HOURS = (6, 9, 12, 15, 18, 21)
_HOURS_PER_DAY = 24
# Sleep onset is measured from 21:00 local time, and wraps around at 15:00.
_ONSET_ORIGIN_HOUR, _ONSET_WRAP_HOUR = 21, 15


class Block(Factor, ABC):
    """Base class of feature blocks. To add features, subclass it, implement `extract`, and list it in `features.extra`.

    Attributes
    ----------
    reads_answers : bool
        A block that reads `person.reports` or `person.items` must set it, so that the cache key includes them.
    """

    reads_answers: ClassVar[bool] = False

    @property
    def reads_sensors(self) -> bool:
        """Whether the block reads sensor data, so that a saved model depends on the sensors' parameters."""
        return True

    @property
    def lookback_days(self) -> float:
        """The days of sensor history that a feature reads. Infinite if it uses the participant's whole history."""
        return 0

    def check_applicable(self, study: Study) -> None:
        """Raise NotApplicable if `study` lacks the data that this block needs."""

    @abstractmethod
    def extract(self, person: Participant, times: np.ndarray) -> Mapping[Any, np.ndarray]:
        """Compute the features of one participant.

        Parameters
        ----------
        person : Participant
            The participant, with their `streams`, `reports` and `items`.
        times : ndarray of shape (row_count,)
            Sorted prediction times, in Unix milliseconds. A value may depend only on records from before its time.

        Returns
        -------
        dict of str or Feature to ndarray of shape (row_count,)
            The values of each feature. A boolean array is a binary feature. In any other, NaN is a missing value.
        """

    def extract_clock(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        """Compute those features of `extract` that read only the clock.

        With a lead time, they are computed at the target's time, which is known in advance.
        """
        return {}


class TimeOfWeek(Block):
    """Binary features for the weekday, the weekend and the 3-hour epoch. Without timestamps, the beep number."""

    @property
    def reads_sensors(self) -> bool:
        return False

    def extract(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        return self.extract_clock(person, times)

    def extract_clock(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        # In a laboratory protocol, the time of day would leak the schedule of the conditions.
        if person.study.has_spans:
            return {}
        if not person.study.calendar.has_timestamps:
            return {Feature("clock", "prompt", "beep", "now"): decode_days_and_beeps(times)[1].astype(float)}
        local_times = to_local_time(times, person.zone)
        weekdays, epochs = get_weekday(local_times), np.digitize(local_times % DAY // HOUR, EPOCH_START_HOURS)
        indicators = {f"weekday={name}": weekdays == day for day, name in enumerate(WEEKDAYS)}
        indicators["weekend"] = weekdays >= SATURDAY
        indicators |= {f"from={hour:02d}h": epochs == epoch for epoch, hour in enumerate((0, *EPOCH_START_HOURS))}
        return {Feature.from_time(name, "now"): values for name, values in indicators.items()}


class Current(Block):
    """Each stream's latest value or state, and the seconds since the latest event and since each state."""

    def extract(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        return compute_current_features(person.streams, times)


class ImmediatePast(Block):
    """Each stream's statistics over a window that ends at the prediction time.

    Parameters
    ----------
    minutes : float, default 15
        The length of the window, up to a week.
    """

    minutes: WindowMinutes = 15

    @property
    def lookback_days(self) -> float:
        return self.minutes * MINUTE / DAY

    def extract(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        window = (times - round(self.minutes * MINUTE), times)
        return compute_window_features(person.streams, {f"last_{self.minutes:g}min": window})


class DayWindows(Block):
    """Each stream's statistics from 06:00 to midnight, local time.

    Parameters
    ----------
    day : {"today", "yesterday"}
        The day, relative to the prediction time. Today's windows end no later than the prediction time.
    epochs : bool
        Whether to use six 3-hour epochs, rather than one window.
    """

    day: Literal["today", "yesterday"]
    epochs: bool

    @property
    def lookback_days(self) -> float:
        return 2 if self.day == "yesterday" else 1

    def check_applicable(self, study: Study) -> None:
        if not study.sensors:
            raise NotApplicable(f"features.{self.day} needs sensor data, but the study has no sensors.")

    def extract(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        start_hours = EPOCH_START_HOURS if self.epochs else EPOCH_START_HOURS[:1]
        offset_hours = -_HOURS_PER_DAY if self.day == "yesterday" else 0
        edges = {
            hour: _get_times_at_hour(person, times, hour + offset_hours) for hour in (*start_hours, _HOURS_PER_DAY)
        }
        windows = {
            f"{self.day}_{start:02d}-{end:02d}h": (edges[start], np.minimum(edges[end], times))
            for start, end in pairwise(edges)
        }
        return compute_window_features(person.streams, windows)


class Sleep(Block):
    """The hours asleep in the latest main sleep period, and its onset in hours after 21:00."""

    @property
    def lookback_days(self) -> float:
        return 2

    def check_applicable(self, study: Study) -> None:
        stream_name = study.spec.sleep or ""
        if not any(stream_name == sensor or stream_name.startswith(f"{sensor}.") for sensor in study.sensors):
            raise NotApplicable(
                "features.sleep needs a sleep log or a screen log, named by data.sleep, but the study has none."
            )

    def extract(self, person: Participant, times: np.ndarray) -> FeatureColumns:
        spans = self._get_sleep_spans(person)
        periods = SleepPeriods.from_spans(spans)
        if spans.sleep_rule.onset_hours:
            first_hour, last_hour = spans.sleep_rule.onset_hours
            offset_hours = -_HOURS_PER_DAY if first_hour >= last_hour else 0
            min_onsets = _get_times_at_hour(person, times, first_hour + offset_hours)
            max_onsets = _get_times_at_hour(person, times, last_hour)
            indices = periods.find_longest(times, min_onsets, max_onsets)
            origins = _get_times_at_hour(person, times, _ONSET_ORIGIN_HOUR - _HOURS_PER_DAY)
            onset_hours = (take_or_nan(periods.onsets, indices) - origins) / HOUR
        else:
            indices = periods.find_main(times, spans.sleep_rule.min_sleep)
            ms_since_wrap = (to_local_time(periods.onsets, person.zone) - _ONSET_WRAP_HOUR * HOUR) % DAY
            onset_hours = take_or_nan(ms_since_wrap, indices) / HOUR - (_ONSET_ORIGIN_HOUR - _ONSET_WRAP_HOUR)
        return {
            Feature.from_stream("sleep", spans, "hours", "last_night"): take_or_nan(periods.asleep_ms, indices) / HOUR,
            Feature.from_stream("sleep", spans, "onset_after_21h", "last_night"): onset_hours,
        }

    @staticmethod
    def _get_sleep_spans(participant: Participant) -> Event:
        """Return the stream that `data.sleep` names. Raise UserError unless it is a stream of spans."""
        span_streams = {
            name: stream
            for name, stream in participant.streams.items()
            if isinstance(stream, Event) and stream.segment_starts is not None
        }
        name = str(participant.study.spec.sleep)
        if name not in span_streams:
            raise UserError(f"data.sleep: '{name}' is not a stream of spans. {suggest_closest(name, span_streams)}")
        return span_streams[name]


class StudyBlock(Factor, ABC):
    """Base class of feature blocks that are extracted for a whole study, rather than per participant."""

    @abstractmethod
    def extract(self, study: Study, rows: pd.DataFrame) -> FeatureTable:
        """Compute the features of each of `rows`, which has the columns `participant` and `time`."""


class Survey(StudyBlock):
    """The columns of the participant survey, repeated for each of the participant's rows."""

    def extract(self, study: Study, rows: pd.DataFrame) -> FeatureTable:
        if study.survey.empty:
            raise NotApplicable("features.survey=true, but the study has no participant survey (data.survey).")
        return _to_feature_table(study.survey.reindex(rows["participant"]), "survey")


class ContextResponses(StudyBlock):
    """The context responses of each EMA record. A column is numeric if at least half of it is, and else one-hot."""

    def get_leakage_reasons(self) -> list[str]:
        return ["context responses are collected together with the response to predict, not before it"]

    def extract(self, study: Study, rows: pd.DataFrame) -> FeatureTable:
        if study.context.columns.empty:
            raise NotApplicable("features.context=true, but the study has no context responses (data.columns.context).")
        if INPUT_TIME_COLUMN in rows:
            raise UserError(
                "features.context=true reads the context responses of the target's own prompt, which are unknown "
                "preprocessing.lead_hours before it. Set features.context=false."
            )
        keys = ["participant", "time"]
        context = study.context.set_axis(pd.MultiIndex.from_frame(study.reports[keys]))
        frames = []
        for name, texts in context.reindex(pd.MultiIndex.from_frame(rows[keys])).items():
            numbers = pd.Series(coerce_to_floats(texts.tolist()), texts.index, name=name)
            frames.append(numbers.to_frame() if numbers.count() >= texts.count() / 2 else encode_one_hot(texts))
        return _to_feature_table(pd.concat(frames, axis=1), "context")


def _get_times_at_hour(participant: Participant, times: np.ndarray, hours: float) -> np.ndarray:
    """Return the Unix milliseconds of the local clock time `hours`, on the study day of each of `times`."""
    return get_time_at_local_hour(times, participant.zone, hours, participant.study.calendar.day_end_ms)


def _to_feature_table(frame: pd.DataFrame, source: FeatureSource) -> FeatureTable:
    """Convert each column of `frame` to a feature of `source`. A missing binary value becomes False."""
    features = [Feature(source, source, str(name)) for name in frame.columns]
    values = {
        feature.name: column.to_numpy(bool, na_value=False) if column.dtype.kind == "b" else column.to_numpy(np.float32)
        for feature, (_, column) in zip(features, frame.items(), strict=True)
    }
    return FeatureTable(pd.DataFrame(values), features)
