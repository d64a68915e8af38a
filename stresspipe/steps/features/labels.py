"""Readable labels of feature columns and of attribution groups. Items and categories are kept as typed."""

# The multiplication sign marks an interaction, and the en dash a range.
# ruff: noqa: RUF001

import calendar
import re
from collections.abc import Mapping
from itertools import pairwise

from stresspipe.sensors.local_time import WEEKDAYS
from stresspipe.steps.features.blocks import EPOCH_START_HOURS
from stresspipe.steps.features.names import (
    DIGEST_PATTERN,
    FeatureName,
    parse_day_window,
    parse_feature_name,
    parse_window_minutes,
    parse_window_seconds,
    split_baseline_suffix,
)
from stresspipe.utils.labels import capitalize_first

# The attribution groups other than sensors. Their names are columns of explanations.parquet.
RESPONSE_GROUP, ITEM_GROUP, VARIANCE_GROUP = "earlier answers", "the other items, earlier", "how much the answers vary"
CLOCK_GROUP, SURVEY_GROUP, CONTEXT_GROUP = "time of day and week", "participant survey", "context answers"
DEFAULT_GROUP = "other features"
_ATTRIBUTION_GROUP_LABELS = {
    RESPONSE_GROUP: "Earlier responses",
    ITEM_GROUP: "Earlier responses to other items",
    VARIANCE_GROUP: "Variability of responses",
    CLOCK_GROUP: "Time of day and week",
    SURVEY_GROUP: "Participant survey",
    CONTEXT_GROUP: "Context responses",
    DEFAULT_GROUP: "Other predictors",
}

_STREAM_ACRONYMS = {"bvp", "ecg", "eda", "emg", "gps", "gsr", "hr", "hrv", "ibi", "ppg", "rmssd", "rri", "sms", "uv"}

# The window statistics of a stream, in the order in which the methods list them.
WINDOW_STATISTIC_LABELS = {
    "count": "count",
    "sum": "sum",
    "mean": "mean",
    "median": "median",
    "std": "standard deviation",
    "min": "minimum",
    "max": "maximum",
    "p20": "20th percentile",
    "p80": "80th percentile",
    "skew": "skewness",
    "kurtosis": "kurtosis",
    "slope": "slope",
    "abs_change": "sum of absolute changes",
    "rmssd": "RMSSD",
    "peaks": "number of peaks",
    "area": "area under the curve",
    "entropy": "entropy",
    "complexity": "complexity estimate",
    "changes": "number of transitions",
    "distinct": "number of distinct states",
}
_CURRENT_LABELS = {
    "value": "latest value",
    "seconds_since": "time since the last event",
    "seconds_since_change": "time since the last transition",
}
# Each is followed by the category.
_CATEGORY_LABELS = {"share": "fraction of time in", "is": "current state is", "seconds_since": "time since"}
OCCUPANCY_LABELS = {
    "share_of_past": "fraction of earlier time in the current state",
    "share_of_office_hours": "fraction of earlier office hours in the current state",
    "office_hours_here": "fraction of the current state's time in office hours",
    "nights_here": "fraction of the current state's time at night",
    "weekends_here": "fraction of the current state's time at weekends",
    "usual_at_this_hour": "frequency of the current state at this time of day",
    "log_visits_a_week": "log weekly episodes of the current state",
    "log_usual_stay": "log mean duration of the current state",
    "log_minutes_here": "log duration of the current episode",
}
_POSITIONS_BY_PERIOD = {
    "past": "earlier positions",
    "office_hours": "office-hour positions",
    "nights": "night-time positions",
    "last_30min": "positions of the last 30 min",
    "last_2h": "positions of the last 2 h",
    "last_8h": "positions of the last 8 h",
    "last_day": "positions of the last 24 h",
}
MOBILITY_LABELS = {
    **{f"far_from_{period}": f"log distance from {label}" for period, label in _POSITIONS_BY_PERIOD.items()},
    **{
        f"{period}_within_{metres}m": f"log {density} of {_POSITIONS_BY_PERIOD[period]}, {metres:,} m bandwidth"
        for period, density in (
            ("past", "density"),
            ("office_hours", "relative density"),
            ("nights", "relative density"),
        )
        for metres in (40, 200, 1500, 15_000)
    },
}
ZSCORE_WINDOW_HOURS = {"hour_against_usual": 1, "6_hours_against_usual": 6, "day_against_usual": 24}
_ROUTINE_LABELS = {
    **OCCUPANCY_LABELS,
    **MOBILITY_LABELS,
    **{name: f"within-participant z-score, last {hours} h" for name, hours in ZSCORE_WINDOW_HOURS.items()},
}
_SLEEP_LABELS = {"hours": "Sleep duration", "onset_after_21h": "Sleep onset"}
# By signal group and quantity.
_PHYSIOLOGY_LABELS = {
    ("pulse", "rate"): "Heart rate",
    ("pulse", "rate_spread"): "Heart rate SD",
    ("pulse", "beat_rate"): "Heart rate from inter-beat intervals",
    ("pulse", "quality"): "PPG signal quality",
    ("pulse", "height"): "PPG amplitude",
    ("pulse", "sdnn"): "SDNN",
    ("pulse", "rmssd"): "RMSSD",
    ("pulse", "low_frequency"): "HRV low-frequency power",
    ("pulse", "high_frequency"): "HRV high-frequency power",
    ("pulse", "low_over_high"): "HRV LF/HF ratio",
    ("conductance", "level"): "Skin conductance level (SCL)",
    ("conductance", "spread"): "SCL SD",
    ("conductance", "slope"): "SCL slope",
    ("conductance", "travel"): "SCL absolute change",
    ("conductance", "responses"): "Skin conductance response (SCR) rate",
    ("conductance", "response_size"): "Summed SCR amplitude",
    ("temperature", "slope"): "Skin temperature slope",
    ("movement", "level"): "Movement intensity",
    ("movement", "spread"): "Movement intensity SD",
    ("band", "worn"): "Wear time",
    ("band", "celsius"): "Skin temperature",
}
_BASELINE_LABELS = {
    "": "",
    "z": ", z-score over 24 h",
    "vs_high": ", minus its 24 h 90th percentile",
    "vs_30min": ", minus its 30 min mean",
    "vs_peak": ", minus its 10 min maximum",
}

_CUTPOINT_LABELS = {
    "floor": "the scale's minimum",
    "quarter": "a quarter of the scale",
    "middle": "the scale's midpoint",
    "three_quarters": "three quarters of the scale",
}
# GP is the Gaussian process. The state deviation is its mean minus the participant's expanding mean.
_RESPONSE_LABELS = {
    "last_label": "Previous response was high",
    "last": "Previous response",
    "second_last": "Response at lag 2",
    "third_last": "Response at lag 3",
    "mean": "Mean of earlier responses",
    "median": "Median of earlier responses",
    "recent_mean": "EWMA of earlier responses",
    "recent_max": "Maximum of the last 6 responses",
    "recent_min": "Minimum of the last 6 responses",
    "recent_spread": "Exponentially weighted SD of earlier responses",
    "recent_high_share": "Recent fraction of responses above the midpoint",
    "log_hours_since_last": "Log time since the previous response",
    "days_since_last": "Days since the previous response",
    "beeps_since_last": "Prompts since the day's previous response",
    "usual_on_this_weekday": "Participant's mean deviation on this day of the week",
    "usual_on_this_part_of_week": "Participant's mean deviation on weekdays or at weekends",
    "expected": "Gaussian process (GP) mean",
    "surprise_so_far": "Root mean square of the GP innovations",
    "expected_from_moment": "GP component: minutes to hours",
    "expected_from_day": "GP component: one day",
    "expected_from_week": "GP component: days to weeks",
    "expected_from_clock": "GP component: time of day and week",
    "expected_from_place": "GP component: location",
    "expected_from_condition": "GP component: sensor states",
    "recent_error": "Root mean square of recent GP residuals",
    "last_error_size": "Previous absolute GP residual",
    "last_error_by_expected": "Previous GP residual × GP mean",
    "last_error_by_recent": "Previous GP residual × recent residual magnitude",
    "log_earlier_window_size": "Log response count of earlier windows at this time of day",
    "log_daily_response_rate": "Log responses per day",
    "threshold": "Label threshold",
    "mean_above_threshold": "Mean of earlier responses minus the label threshold",
    "fraction_above_threshold": "Fraction of earlier responses above the label threshold",
    "expected_above_threshold": "GP mean minus the label threshold",
    "expected_squared": "GP mean squared",
    "last_error_carried": "Previous GP residual × residual autocorrelation",
    "spell_carried": "GP state deviation × residual autocorrelation",
    "spell_lasting": "GP state deviation × its earlier persistence",
    "drift": "EWMA of the GP residuals",
    "newness": "Inverse response count",
    "log_answers": "Log response count",
    "log_days": "Log days since the first response",
    "expected_when_new": "GP mean × inverse response count",
    "spell_when_new": "GP state deviation × inverse response count",
    "answered_today": "Earlier response on the same day",
    "spell_today": "GP state deviation × same-day response",
    "spell_by_wait": "GP state deviation × log time since the previous response",
    "expected_today": "GP mean × same-day response",
    "expected_at_weekend": "GP mean × weekend",
    "expected_by_sin": "GP mean × sine of the time of day",
    "expected_by_cos": "GP mean × cosine of the time of day",
    **{
        f"{half_life}_odds_above_{cutpoint}": f"{term} log odds of a response above {label}"
        for half_life, term in (("recent", "Short-term"), ("lasting", "Long-term"))
        for cutpoint, label in _CUTPOINT_LABELS.items()
    },
    "items_say": "Item-based prediction error: mean",
    "items_say_when_new": "Item-based prediction error: mean × inverse response count",
    "items_say_last": "Item-based prediction error: previous value minus mean",
    "items_say_latest": "Item-based prediction error: EWMA (half-life 1) minus mean",
    "items_say_recent": "Item-based prediction error: EWMA (half-life 3) minus mean",
}
_ITEM_LABELS = {
    "recent_mean": "EWMA",
    "last_against_usual": "previous value minus participant's mean",
    "recent_against_usual": "EWMA minus participant's mean",
}

_TIME_LABELS = {
    "beep": "Prompt number within the day",
    "weekend": "Weekend",
    "is_weekend": "Weekend (harmonic encoding)",
    **{f"week_{name}": f"Time of week, {label}" for name, label in (("sin", "sine"), ("cos", "cosine"))},
    **{
        f"{prefix}{name}{harmonic}": f"Time of day, {period_hours} h {label}{interaction}"
        for prefix, interaction in (("", ""), ("weekend_", " × weekend"))
        for name, label in (("sin", "sine"), ("cos", "cosine"))
        for harmonic, period_hours in ((1, 24), (2, 12))
    },
}
_DAY_LABELS = {name: day.name.title() for name, day in zip(WEEKDAYS, calendar.Day, strict=True)} | {
    "weekend": "weekend"
}
_EPOCH_LABELS = {
    f"{start:02d}h": f"{start:02d}:00–{end:02d}:00" for start, end in pairwise((0, *EPOCH_START_HOURS, 24))
}


def format_feature_name(name: str) -> str:
    """Return the label of the feature column `name`. A name that no built-in block produces is kept, without `#`.

    Examples
    --------
    >>> format_feature_name("activity#share=walking#last_120min")
    'Activity: fraction of time in “walking”, last 2 h'
    """
    parts = parse_feature_name(name)
    match parts.column_type:
        case "time":
            return _format_time_feature(parts)
        case "response":
            return _RESPONSE_LABELS.get(parts.statistic, f"Earlier responses: {parts.statistic}")
        case "item":
            return f"Item “{parts.origin}”: {_ITEM_LABELS[parts.statistic]}"
        case "survey" | "context":
            category = "" if parts.category is None else f" is {_format_category(parts.category)}"
            return f"{parts.column_type.title()}: {parts.origin}{category}"
        case "sleep" if parts.origin == "sleep" and parts.statistic in _SLEEP_LABELS:
            return _SLEEP_LABELS[parts.statistic]
        case "physiology":
            quantity, baseline = split_baseline_suffix(parts.statistic)
            label = _PHYSIOLOGY_LABELS.get((parts.origin, quantity), f"{parts.origin}: {quantity}")
            return f"{label}, last {parse_window_seconds(parts.window)} s{_BASELINE_LABELS[baseline]}"
        case "current":
            return _format_stream_feature(parts, _CURRENT_LABELS)
        case "routine":
            return _format_stream_feature(parts, _ROUTINE_LABELS)
        case "window":
            return f"{_format_stream_feature(parts, WINDOW_STATISTIC_LABELS)}, {_format_window(parts.window)}"
    return name.replace("#", ": ", 1).replace("#", ", ")


def format_stream_name(name: str) -> str:
    """Return the label of the sensor or stream `name`, for use in a sentence.

    Examples
    --------
    >>> format_stream_name("wrist.eda"), format_stream_name("heart.heart_rate")
    ('wrist EDA', 'heart rate')
    """
    sensor, _, suffix = name.partition(".")
    tokens = re.findall(r"[^_.]+", suffix if suffix.startswith(f"{sensor}_") else name)
    return " ".join(token.upper() if token in _STREAM_ACRONYMS else token for token in tokens) or name


def format_attribution_group(name: str) -> str:
    """Return the label of the column `name` of explanations.parquet. That of a sensor is its name."""
    return _ATTRIBUTION_GROUP_LABELS.get(name, name)


def _format_time_feature(parts: FeatureName) -> str:
    category = parts.category or ""
    if parts.statistic == "weekday":
        subject = "Forecast day" if parts.window == "forecast_day" else "Day of the week"
        return f"{subject}: {_DAY_LABELS.get(category, category)}"
    if parts.statistic == "from":
        return f"Time of day: {_EPOCH_LABELS.get(category, category)}"
    return _TIME_LABELS[parts.statistic]


def _format_stream_feature(parts: FeatureName, label_by_statistic: Mapping[str, str]) -> str:
    stream = capitalize_first(format_stream_name(parts.origin))
    if parts.category is None:
        return f"{stream}: {label_by_statistic.get(parts.statistic, parts.statistic)}"
    return f"{stream}: {_CATEGORY_LABELS.get(parts.statistic, parts.statistic)} {_format_category(parts.category)}"


def _format_category(category: str) -> str:
    return "a category that this study lacks" if DIGEST_PATTERN.fullmatch(category) else f"“{category}”"


def _format_window(window: str) -> str:
    if window.startswith("last_"):
        minutes = parse_window_minutes(window)
        return f"last {minutes:g} min" if minutes % 60 else f"last {minutes / 60:g} h"
    day, start_hour, end_hour = parse_day_window(window)
    return f"{day} {start_hour:02d}:00–{end_hour:02d}:00"
