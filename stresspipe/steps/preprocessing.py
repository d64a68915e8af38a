"""Step 1: preprocessing, which turns EMA responses into labels.

`Preprocessing` applies the exclusion criteria and the label threshold for detection. `DailyLevels` aggregates the
responses by day and defines the classes for forecasting.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from annotated_types import Ge, Interval

from stresspipe.data.exclusions import (
    CENSORED_WINDOWS,
    EMPTY_WINDOWS,
    EXPIRED,
    IMBALANCED,
    RESPONSES_WITHOUT_MEAN,
    REVISED,
    WINDOWS_WITHOUT_MEAN,
    list_exclusions,
)
from stresspipe.data.scale import UNKNOWN_CLASS, Scale, round_levels
from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable, UserError, suggest_closest
from stresspipe.factor import Count, Factor, Positive
from stresspipe.sensors.streams import HOUR, MINUTE
from stresspipe.steps.features.autoregressive import EXPANDING_MEAN, compute_lag_statistics_after
from stresspipe.steps.features.label_statistics import add_label_statistics
from stresspipe.steps.horizon import OPENING_LEVEL, Horizon, select_latest_values

SCALE_MIDDLE = "scale_middle"
TRAINING_MEAN, PERSON_MEAN, EXPANDING_MEAN_THRESHOLD = "training_mean", "person_mean", "expanding_mean"
DATA_DEPENDENT_THRESHOLDS = (TRAINING_MEAN, PERSON_MEAN, EXPANDING_MEAN_THRESHOLD)
# The participant's own threshold: their expanding mean under that rule, and otherwise the mean of their whole record.
PERSON_MEAN_COLUMN = "person_mean"
# In levels. The mean of equal fractional levels can round to less than their value, which would make a tie high.
_TIE_TOLERANCE = 1e-9
_MIN_EPISODE_HOURS, _MAX_HOURS_AHEAD = 0.01, 24 * 28
# On a scale with more levels, a middle class of one level would be too narrow.
_MAX_LIKERT_LEVELS = 7


class ResponseSelection(NamedTuple):
    """The responses that the exclusion rules keep.

    Attributes
    ----------
    responses : DataFrame
        Rows of `study.reports` under their original index.
    dropped : dict of str to int
        `study.dropped`, followed by the number of responses that each rule excluded.
    excluded_ids : dict of str to list of str
        The participants whose last responses each rule excluded.
    """

    responses: pd.DataFrame
    dropped: dict[str, int]
    excluded_ids: dict[str, list[str]]

    def exclude_rows(self, rule: str, is_excluded: pd.Series) -> ResponseSelection:
        """Return the selection without the responses where `is_excluded` is true, and count them under `rule`."""
        responses, affected_ids = self.responses[~is_excluded], self.responses["participant"][is_excluded].unique()
        excluded_ids = sorted(set(affected_ids) - set(responses["participant"].unique()))
        return ResponseSelection(
            responses, self.dropped | {rule: int(is_excluded.sum())}, self.excluded_ids | {rule: excluded_ids}
        )


class Preprocessing(Factor):
    """The exclusion criteria for EMA responses and participants, and the threshold that binarises the responses.

    Parameters
    ----------
    expiry_minutes : float, optional
        Exclude responses submitted more than this long after their prompt, if the data has prompt times.
    min_reports : int or "auto", default "auto"
        Exclude participants with fewer responses. "auto" excludes none. A config takes it from `data.inclusion` if set.
    max_class_ratio : float, optional
        Exclude participants whose ratio of majority-class to minority-class responses exceeds this.
    drop_neutral : bool, default False
        Exclude responses at the midpoint of the scale.
    first_reports : int, optional
        Keep only this many of each participant's responses, from the first.
    drop_first_day : bool, default False
        Exclude each participant's first day, for which previous-day features are missing.
    threshold : {"scale_middle", "training_mean", "person_mean", "expanding_mean"} or a response value
        A response is high if it lies beyond this, in the order of the scale. The default is "scale_middle".
        "expanding_mean" is the mean of the participant's responses before the end of the inputs.
    lead_hours : float, default 0
        The lead time: the inputs end this long before the response, or before the start of its episode window.
    episode_hours : float, optional
        Predict the highest response in a window of this length, instead of one response.
    """

    expiry_minutes: Positive | None = None
    min_reports: Count | Literal["auto"] = "auto"
    max_class_ratio: Annotated[float, Ge(1)] | None = None
    drop_neutral: bool = False
    first_reports: Count | None = None
    drop_first_day: bool = False
    threshold: float | str = SCALE_MIDDLE
    lead_hours: Annotated[float, Interval(ge=0, le=_MAX_HOURS_AHEAD)] = 0
    episode_hours: Annotated[float, Interval(ge=_MIN_EPISODE_HOURS, le=_MAX_HOURS_AHEAD)] | None = None

    @property
    def lead_ms(self) -> int:
        return round(self.lead_hours * HOUR)

    @property
    def episode_ms(self) -> int:
        """The length of an episode window, or 0 if the target is one response."""
        return round((self.episode_hours or 0) * HOUR)

    @property
    def horizon(self) -> Horizon:
        return Horizon(self.lead_ms, self.episode_ms)

    @property
    def has_participant_threshold(self) -> bool:
        """Whether each row has its own threshold, in `PERSON_MEAN_COLUMN`."""
        return self.threshold in (PERSON_MEAN, EXPANDING_MEAN_THRESHOLD)

    def get_leakage_reasons(self) -> list[str]:
        reasons = {
            "neutral responses, the hardest to classify, are excluded": self.drop_neutral,
            "participants are selected on all their labels": self.max_class_ratio is not None,
            "the threshold uses the test participant's later responses": self.threshold == PERSON_MEAN,
        }
        return [reason for reason, is_applicable in reasons.items() if is_applicable]

    def select_responses(self, study: Study) -> ResponseSelection:
        """Select the rows to score, each under the index of its response, as `build_target_rows` builds them."""
        if study.has_spans and self.threshold == EXPANDING_MEAN_THRESHOLD:
            raise NotApplicable(
                f"preprocessing.threshold={self.threshold} requires responses, but the study has labelled spans."
            )
        selection = self.select_history(study)
        # The responses that the rules below exclude stay in the history of later rows.
        history = responses = selection.responses
        selection = selection._replace(responses=self.build_target_rows(history, study))
        if self.drop_first_day:
            days = pd.Series(study.calendar.compute_day_numbers(history), history.index)
            is_first_day = days == days.groupby(history["participant"]).transform("min")
            selection = selection.exclude_rows("first day of each participant", is_first_day)
            responses = history[~is_first_day]
        if self.episode_ms:
            last_prompt_times = self._find_last_prompt_times(history, study)
            is_censored = self.horizon.find_censored_windows(selection.responses, last_prompt_times, study)
            selection = selection.exclude_rows(CENSORED_WINDOWS, is_censored)
            selection = selection.exclude_rows(EMPTY_WINDOWS, selection.responses["level"].isna())
        if self.threshold == EXPANDING_MEAN_THRESHOLD:
            rule = WINDOWS_WITHOUT_MEAN if self.episode_ms else RESPONSES_WITHOUT_MEAN
            selection = selection.exclude_rows(rule, selection.responses[EXPANDING_MEAN].isna())
        rows, dropped, excluded_ids = selection
        if rows.empty:
            counts = "; ".join(map(str, list_exclusions(dropped, excluded_ids, study.response_unit)))
            key = "min_reports" if history.empty or not self.episode_ms else "episode_hours"
            raise NotApplicable(
                f"Preprocessing excludes every {study.response_unit} ({counts}). See preprocessing.{key}."
            )
        if self.threshold != EXPANDING_MEAN_THRESHOLD:
            rows = rows.assign(**{PERSON_MEAN_COLUMN: responses.groupby("participant")["level"].transform("mean")})
        return selection._replace(responses=rows)

    def build_target_rows(self, history: pd.DataFrame, study: Study) -> pd.DataFrame:
        """Build a row for each response of `history`, with its target, its `LAG_STATISTICS` and any expanding mean."""
        return self._add_label_inputs(self.horizon.build_target_rows(history, study), history, study)

    def add_lag_statistics(self, rows: pd.DataFrame, study: Study) -> pd.DataFrame:
        """Add the `LAG_STATISTICS` and the participant's threshold to `rows`, which have no label."""
        history = self.select_history(study).responses
        statistics = compute_lag_statistics_after(history)
        statistics[PERSON_MEAN_COLUMN] = history.groupby("participant")["level"].transform("mean")
        rows = rows.reset_index(drop=True).assign(level=np.nan)
        return self._add_label_inputs(rows.join(select_latest_values(statistics, history, rows)), history, study)

    def select_history_study(self, study: Study) -> Study:
        """Restrict `study` to the responses that the baselines read, so that the model reads the same ones."""
        return study.select_responses(self.select_history(study).responses.index)

    def select_history(self, study: Study) -> ResponseSelection:
        """Select the responses that the model and the baselines may read."""
        responses, selection = study.reports, ResponseSelection(study.reports, dict(study.dropped), {})

        def exclude_rows(rule: str, is_excluded: pd.Series) -> None:
            nonlocal responses, selection
            selection = selection.exclude_rows(rule, is_excluded)
            responses = selection.responses

        def aggregate_by_participant(values: pd.Series, statistic: str) -> pd.Series:
            return values.groupby(responses["participant"]).transform(statistic)

        if self.expiry_minutes and "delay" in responses:
            exclude_rows(EXPIRED, ~(responses["delay"] <= self.expiry_minutes * MINUTE))
        if study.repeat_window:
            # A revised response belongs to the same prompt, so the first submission would leak its label.
            exclude_rows(REVISED, responses.groupby("participant")["time"].diff() <= study.repeat_window)
        if self.min_reports != "auto":
            response_counts = aggregate_by_participant(responses["level"], "size")
            rule = f"participants with fewer than {self.min_reports} responses"
            exclude_rows(rule, response_counts < self.min_reports)
        if self.max_class_ratio is not None:
            high_counts = aggregate_by_participant(responses["level"] > self.get_fixed_threshold(study.scale), "sum")
            low_counts = aggregate_by_participant(responses["level"], "size") - high_counts
            majority_counts, minority_counts = np.maximum(high_counts, low_counts), np.minimum(high_counts, low_counts)
            is_imbalanced = majority_counts > self.max_class_ratio * minority_counts
            exclude_rows(IMBALANCED, is_imbalanced)
        if self.drop_neutral:
            exclude_rows("neutral responses", responses["level"] == study.scale.midpoint)
        if self.first_reports:
            earlier_counts = responses.groupby("participant").cumcount()
            rule = f"after a participant's first {self.first_reports} responses"
            exclude_rows(rule, earlier_counts >= self.first_reports)
        return selection

    def get_fixed_threshold(self, scale: Scale) -> float:
        """Return the threshold as a level. The midpoint of `scale` substitutes for a data-dependent threshold."""
        if self.threshold in DATA_DEPENDENT_THRESHOLDS:
            return scale.midpoint
        return parse_threshold(self.threshold, scale, DATA_DEPENDENT_THRESHOLDS)

    def fit_threshold(self, training: pd.DataFrame, scale: Scale) -> float | None:
        """Compute the level above which a response is high, or None if each participant has their own."""
        if self.threshold == TRAINING_MEAN:
            # The mean of episode maxima would exceed that of the responses.
            return float(training[OPENING_LEVEL if self.episode_ms else "level"].mean())
        return None if self.has_participant_threshold else self.get_fixed_threshold(scale)

    def _add_label_inputs(self, rows: pd.DataFrame, history: pd.DataFrame, study: Study) -> pd.DataFrame:
        """Add any expanding threshold, and the `LABEL_STATISTICS` if the label has that threshold or a window."""
        if self.threshold == EXPANDING_MEAN_THRESHOLD:
            rows = rows.assign(**{PERSON_MEAN_COLUMN: rows[EXPANDING_MEAN] + _TIE_TOLERANCE})
        elif not self.episode_ms:
            return rows
        return add_label_statistics(rows, history, study, self.episode_ms)

    def _find_last_prompt_times(self, history: pd.DataFrame, study: Study) -> pd.Series:
        """Find when each participant's record ends: at their last prompt, or where `first_reports` truncates it."""
        prompts = pd.concat([study.reports[["participant", "time"]], study.unanswered])
        last_times = prompts.groupby("participant")["time"].max().astype(np.int64)
        if self.first_reports:
            final_responses = history.groupby("participant").nth(self.first_reports - 1)
            last_times.update(final_responses.set_index("participant")["time"])
        return last_times


class DailySeries(NamedTuple):
    """One participant's daily levels, from the day of their first response to the day of their last.

    Attributes
    ----------
    first_day : int
        Days since 1970.
    levels : ndarray of shape (day_count,)
        Levels count from 1. A missing day is 0.
    """

    first_day: int
    levels: np.ndarray


class DailyLevels(Factor):
    """The aggregation of each day's responses into one level, and the mapping from levels to classes.

    Parameters
    ----------
    classes : {2, 3}, default 2
        The number of classes.
    daily_value : {"mean", "first", "last", "max"}, default "mean"
        The statistic that aggregates a day's responses.
    threshold : "scale_middle" or a response value, default "scale_middle"
        The top class lies beyond this value. With "scale_middle", `data.daily.class_starts` takes precedence if set.
    """

    classes: Literal[2, 3] = 2
    daily_value: Literal["mean", "first", "last", "max"] = "mean"
    threshold: float | str = SCALE_MIDDLE

    def __post_init__(self) -> None:
        if self.threshold in DATA_DEPENDENT_THRESHOLDS:
            raise UserError(
                f"preprocessing.threshold={self.threshold} requires task=detect. "
                f"A forecast expects {SCALE_MIDDLE} or a response value."
            )

    def aggregate_responses(
        self, study: Study, encode: Callable[[np.ndarray], np.ndarray] = round_levels
    ) -> dict[str, DailySeries]:
        """Aggregate the responses into a daily series per participant id, and apply `encode` to its levels."""
        response_days = study.calendar.compute_day_numbers(study.reports)
        daily_levels = study.reports.groupby(["participant", response_days])["level"].agg(self.daily_value)
        series = {}
        for participant, observed_levels in daily_levels.groupby(level=0):
            days = observed_levels.index.get_level_values(1).to_numpy()
            levels = np.zeros(days[-1] - days[0] + 1)
            levels[days - days[0]] = observed_levels.to_numpy()
            series[str(participant)] = DailySeries(int(days[0]), encode(levels))
        return series

    def build_class_lookup(self, study: Study) -> np.ndarray:
        """Build the lookup table from level to class, of shape (top_level + 1,). Level 0 maps to `UNKNOWN_CLASS`."""
        top_level, class_starts = study.scale.top_level, self._compute_class_starts(study)
        if not 1 < class_starts[0] <= class_starts[-1] <= top_level or len(set(class_starts)) < len(class_starts):
            raise UserError(
                f"Classes starting at {class_starts} do not fit {top_level} levels. "
                f"Set data.daily.class_starts to increasing levels from 2 to {top_level}."
            )
        return np.append(UNKNOWN_CLASS, np.digitize(np.arange(1, top_level + 1), class_starts))

    def get_threshold_level(self, study: Study) -> float | None:
        """Return the level above which the top class lies, or None if `data.daily.class_starts` defines the classes."""
        if self.threshold == SCALE_MIDDLE and study.spec.daily.class_starts:
            return None
        return parse_threshold(self.threshold, study.scale)

    def _compute_class_starts(self, study: Study) -> tuple[int, ...]:
        """Compute the first level of each class except the lowest."""
        threshold, top_level = self.get_threshold_level(study), study.scale.top_level
        if threshold is None:
            return (study.spec.daily.class_starts or ())[: self.classes - 1]
        high_start = int(threshold) + 1
        lowest_third_end = top_level // 3
        middle_start = high_start - 1 if top_level <= _MAX_LIKERT_LEVELS else min(lowest_third_end + 1, high_start - 1)
        return (middle_start, high_start) if self.classes == 3 else (high_start,)


def parse_threshold(threshold: float | str, scale: Scale, other_options: Sequence[str] = ()) -> float:
    """Convert `preprocessing.threshold`, "scale_middle" or a response value, to a level of `scale`.

    `other_options` are the caller's other valid values, which the error suggests for a misspelt `threshold`.
    """
    if threshold == SCALE_MIDDLE:
        return scale.midpoint
    level = scale.convert_to_levels([str(threshold)], interpolate=True)[0]
    text = threshold if isinstance(threshold, str) else f"{threshold:g}"
    if np.isnan(level):
        hint = (
            suggest_closest(threshold, [SCALE_MIDDLE, *other_options, *scale.codes])
            if isinstance(threshold, str)
            else ""
        )
        raise UserError(f"preprocessing.threshold is '{text}', which is not on the scale ({scale}). {hint}".strip())
    if level == scale.top_level:
        raise UserError(
            f"preprocessing.threshold is '{text}', the end of the scale ({scale}), so no response can be high."
        )
    return float(level)
