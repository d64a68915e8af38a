"""Sleep periods: merging of sleep spans, and selection of the main period from the spans that have already ended."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval

from stresspipe.errors import UserError
from stresspipe.sensors.streams import DAY, HOUR, SECOND, Event

_HourOfDay = Annotated[float, Interval(ge=0, le=24)]
OnsetHours = tuple[_HourOfDay, _HourOfDay]
MAX_NAP_MS = 3 * HOUR
# The fraction of spans that may extend a period beyond a day, as during an illness.
_MAX_OVERLONG_FRACTION = 0.1


@dataclass(frozen=True)
class SleepPeriods:
    """For each span, its sleep period as of the span's end.

    Attributes
    ----------
    onsets, ends : ndarray of shape (span_count,)
        The period's start and end, in Unix milliseconds. `ends` is sorted.
    asleep_ms : ndarray of shape (span_count,)
        The time asleep within the period.
    """

    onsets: np.ndarray
    ends: np.ndarray
    asleep_ms: np.ndarray

    @classmethod
    def from_spans(cls, spans: Event) -> Self:
        """Merge the spans that are at most `spans.sleep_rule.max_awakening` apart."""
        assert spans.segment_starts is not None
        durations_ms, max_awakening = np.rint(spans.values * SECOND).astype(np.int64), spans.sleep_rule.max_awakening
        if max_awakening is None:
            return cls(spans.segment_starts, spans.times, durations_ms)
        onsets, _ = merge_spans(spans.segment_starts, spans.times, max_awakening)
        overlong_count = np.count_nonzero((spans.times - onsets > DAY) & (onsets < spans.segment_starts))
        if overlong_count > _MAX_OVERLONG_FRACTION * len(onsets):
            raise UserError(
                f"data.sleep: with max_awakening_hours={max_awakening / HOUR:g}, the spans of '{spans.sensor}' join "
                "into periods of over 24 hours, so they are not only sleep. Drop the rows of other states with the "
                "sensor's `unless`, or for an idle phone set its `max_awakening_hours: 0`."
            )
        # A period consists of all spans that have ended since its onset.
        cumulative = np.append(0, np.cumsum(durations_ms))
        return cls(onsets, spans.times, cumulative[1:] - cumulative[np.searchsorted(spans.times, onsets, "right")])

    def find_main(self, times: np.ndarray, min_sleep_ms: int) -> np.ndarray:
        """Find the index of the main sleep period at each of `times`, or -1 if none has `min_sleep_ms` of sleep.

        It has the most sleep among those that ended in the last 24 hours. Yesterday's period is excluded once a
        period longer than a nap ends over 24 hours after its onset, so a short night replaces a long one.
        """
        indices = np.full(len(times), -1)
        start_indices, stop_indices = np.searchsorted(self.ends, times - DAY), np.searchsorted(self.ends, times)
        for row in np.flatnonzero(stop_indices > start_indices):
            candidates = np.arange(start_indices[row], stop_indices[row])
            if len(non_naps := candidates[self.asleep_ms[candidates] >= MAX_NAP_MS]):
                latest = non_naps[-1]
                min_onset = min(self.ends[latest] - DAY, self.onsets[latest])
                candidates = candidates[self.onsets[candidates] >= min_onset]
            longest = candidates[self.asleep_ms[candidates].argmax()]
            indices[row] = longest if self.asleep_ms[longest] >= min_sleep_ms else -1
        return indices

    def find_longest(self, times: np.ndarray, min_onsets: np.ndarray, max_onsets: np.ndarray) -> np.ndarray:
        """Find the index of the period with the most sleep that ended before each of `times`, or -1.

        The period's onset must lie in `[min_onsets, max_onsets)`, which have one value per time.
        """
        indices = np.full(len(times), -1)
        start_indices, stop_indices = np.searchsorted(self.ends, min_onsets), np.searchsorted(self.ends, times)
        for row in np.flatnonzero(stop_indices > start_indices):
            ended_indices = np.arange(start_indices[row], stop_indices[row])
            onsets = self.onsets[ended_indices]
            if len(candidates := ended_indices[(onsets >= min_onsets[row]) & (onsets < max_onsets[row])]):
                indices[row] = candidates[self.asleep_ms[candidates].argmax()]
        return indices


def merge_spans(starts: np.ndarray, ends: np.ndarray, max_gap: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Merge spans that are at most `max_gap` milliseconds apart into segments, in the order of their sorted `ends`.

    Returns the start of each span's segment, and the length that the span added. One span may absorb several segments.
    """
    segments: list[tuple[int, int]] = []
    segment_starts, added_lengths = [], []
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        absorbed_length = 0
        while segments and segments[-1][1] + max_gap >= start:
            earlier_start, earlier_end = segments.pop()
            absorbed_length += earlier_end - earlier_start
            start = min(start, earlier_start)
        segments.append((start, end))
        segment_starts.append(start)
        added_lengths.append(end - start - absorbed_length)
    return np.array(segment_starts, dtype=np.int64), np.array(added_lengths, dtype=np.int64)
