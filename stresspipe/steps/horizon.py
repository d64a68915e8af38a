"""The prediction horizon of a detector: when a row's inputs end, and which responses form its target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.indexers import BaseIndexer

from stresspipe.data.row_times import INPUT_TIME_COLUMN, TARGETS_END_COLUMN, get_input_times, search_times
from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable
from stresspipe.sensors.streams import DAY, HOUR
from stresspipe.steps.features.autoregressive import compute_lag_statistics_after, compute_lag_statistics_before

# Of an episode window: the level of the response that opens it, and the number of responses in it.
OPENING_LEVEL, WINDOW_RESPONSE_COUNT = "opening_level", "window_response_count"
# A response is an input of the window that it opens, and inputs are strictly earlier records.
_WINDOW_DELAY_MS = 1
_KEY_COLUMNS = ["participant", "time"]


@dataclass(frozen=True)
class Horizon:
    """The lead time and the episode window of a detector's rows.

    A window opens 1 ms after a response. If responses have only dates, it opens on the next day, and all durations
    count local days, whose length changes with daylight saving time.

    Attributes
    ----------
    lead_ms : int
        The time from the end of the inputs to the target.
    episode_ms : int
        The length of an episode window, or 0 if the target is one response.
    """

    lead_ms: int = 0
    episode_ms: int = 0

    def __bool__(self) -> bool:
        """Return whether the target is anything other than the response at the end of the inputs."""
        return bool(self.lead_ms or self.episode_ms)

    def check_applicable(self, study: Study) -> None:
        """Raise NotApplicable if the response times of `study` are too coarse for this horizon."""
        for key, duration_ms in {"lead_hours": self.lead_ms, "episode_hours": self.episode_ms}.items():
            setting = f"preprocessing.{key}={duration_ms / HOUR:g}"
            if duration_ms and not study.calendar.has_timestamps:
                raise NotApplicable(
                    f"{setting} requires timestamps, but the study has only day and beep numbers. "
                    "task=forecast predicts whole days ahead."
                )
            if duration_ms % DAY and study.has_only_dates:
                raise NotApplicable(
                    f"{setting} requires times of day, but the responses have only dates. Use a multiple of 24."
                )
        if self.episode_ms and study.has_spans:
            raise NotApplicable("preprocessing.episode_hours requires responses, but the study has labelled spans.")

    def build_prompt_rows(self, prompts: pd.DataFrame, study: Study) -> pd.DataFrame:
        """Move the `time` of each of `prompts` to that of its target, and add `input_time` and `targets_end`."""
        if study.outcome_delay_ms:
            outcome_times = prompts["time"]
            prompts = prompts.assign(time=outcome_times - study.outcome_delay_ms, **{TARGETS_END_COLUMN: outcome_times})
        if not self:
            return prompts
        self.check_applicable(study)
        rows, has_only_dates = prompts, study.has_only_dates

        def shift_times(offset_ms: int) -> np.ndarray:
            return _shift_local_times(rows, offset_ms, study) if has_only_dates else rows["time"].to_numpy() + offset_ms

        if self.episode_ms:
            rows = rows.assign(time=shift_times(DAY if has_only_dates else _WINDOW_DELAY_MS))
            rows[TARGETS_END_COLUMN] = shift_times(self.episode_ms)
        return rows.assign(**{INPUT_TIME_COLUMN: shift_times(-self.lead_ms)}) if self.lead_ms else rows

    def build_decision_rows(self, decision_points: pd.DataFrame, study: Study) -> pd.DataFrame:
        """Build the rows whose inputs end at the `time` of each of `decision_points`."""
        if not self.lead_ms:
            return decision_points
        self.check_applicable(study)
        times = decision_points["time"]
        return decision_points.assign(time=times + self.lead_ms, **{INPUT_TIME_COLUMN: times})

    def build_target_rows(self, responses: pd.DataFrame, study: Study) -> pd.DataFrame:
        """Build one row per response, with the target in `level` and the `LAG_STATISTICS` as of its input time.

        `responses` are sorted by participant and time, and the result has their index. The `level` of an episode
        window is its highest response, or NaN if it has none.
        """
        if not (self or study.outcome_delay_ms):
            return responses.join(compute_lag_statistics_before(responses))
        rows = self.build_prompt_rows(responses, study)
        if self.episode_ms:
            starts, ends = (
                search_times(responses, rows.assign(time=rows[name])) for name in ("time", TARGETS_END_COLUMN)
            )
            maxima = responses["level"].rolling(_WindowBounds(starts=starts, ends=ends), min_periods=1).max()
            rows = rows.assign(level=maxima, **{OPENING_LEVEL: rows["level"], WINDOW_RESPONSE_COUNT: ends - starts})
        return rows.join(select_latest_values(compute_lag_statistics_after(responses), responses, rows))

    def find_censored_windows(self, rows: pd.DataFrame, last_prompt_times: pd.Series, study: Study) -> pd.Series:
        """Mark the windows in `rows` that extend beyond `last_prompt_times`, which is indexed by participant."""
        last_prompts = last_prompt_times.rename("time").rename_axis("participant").reset_index()
        record_ends = self.build_prompt_rows(last_prompts, study).set_index("participant")["time"]
        return rows[TARGETS_END_COLUMN] > rows["participant"].map(record_ends)


class _WindowBounds(BaseIndexer):
    """Explicit bounds for a rolling maximum, which pandas computes in linear time."""

    starts: np.ndarray
    ends: np.ndarray

    def get_window_bounds(
        self,
        num_values: int = 0,
        min_periods: int | None = None,
        center: bool | None = None,
        closed: str | None = None,
        step: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.starts, self.ends


def select_latest_values(values: pd.DataFrame, responses: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Select, for each of `rows`, the `values` of the participant's last response before the row's input time.

    `values` has the rows of `responses`. The result has the index of `rows`, and NaN where there is no such response.
    """
    queries = pd.DataFrame({"participant": rows["participant"].array, "time": get_input_times(rows).array})
    queries, values = (
        frame.astype({"participant": "str"}).sort_values("time")
        for frame in (queries, responses[_KEY_COLUMNS].join(values))
    )
    latest = pd.merge_asof(queries, values, on="time", by="participant", allow_exact_matches=False)
    return latest.drop(columns=_KEY_COLUMNS).set_axis(queries.index).sort_index().set_axis(rows.index)


def _shift_local_times(rows: pd.DataFrame, offset_ms: int, study: Study) -> np.ndarray:
    """Compute the timestamps whose local times are `offset_ms` after those of `rows`."""
    shifted = rows[_KEY_COLUMNS].assign(time=rows["time"] + offset_ms)
    local_offsets = study.calendar.to_local_times(shifted) - study.calendar.to_local_times(rows)
    return np.asarray(shifted["time"].to_numpy() + offset_ms - local_offsets)
