"""Recognizing a column of self-reported stress, and inferring its response scale and missing-value codes.

Stress scores that devices compute are excluded.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from stresspipe.data.scale import coerce_to_floats
from stresspipe.data.spec_template.document import DraftField
from stresspipe.data.spec_template.samples import TableProfile, has_token

# Name patterns by rank, from the strongest evidence to the weakest. A column that matches none ranks last, and is a
# candidate only in a questionnaire file.
_RESPONSE_TOKENS = (
    r"(ge)?stress(ed|t|level|score|rating|ful)?|estr[eé]s",
    r"tens(e|ion)|anxi\w+|worr\w+|nerv\w+|distress\w*|overwhelm\w*|pressure|angespannt|gespannen",
    r"mood|affect|feel\w*|rating|response|answer|(q|item)\d+",
)
# Names up to this rank refer to stress or to a related construct.
MAX_STRESS_RANK = 1
_UNMATCHED_RANK = len(_RESPONSE_TOKENS)
_QUESTIONNAIRE_TOKENS = (
    r"diar(y|ies)|surveys?|ema|esm|question\w*|answers?|responses?|(self)?reports?|ratings?|prompts?"
)
_DEVICE_TOKENS = r"garmin|fitbit|oura|whoop|samsung|shealth|huawei|amazfit|zepp|polar|withings|empatica|watch|wearable"
_STATISTIC_TOKENS = r"avg|average|max|min|duration|seconds|minutes|qualifier|percent\w*|blood|air"
# Columns that occur only in a device's export of its stress score.
_DEVICE_COLUMNS = re.compile(
    r"calculation_?failed|unixTimestampInMs|stress_level_(value|time)|binning_data|deviceuuid|recovery_high"
    r"|exertion_points|body_?battery|calendarDate|summaryId",
    re.IGNORECASE,
)
_MAX_DEVICE_GAP_MINUTES, _MIN_ROW_COUNT_FOR_GAP = 15, 20
_MAX_LIKERT_RATING = 10

_MAX_LABEL_COUNT = 11
_COMMON_RANGES = ((1, 5), (0, 4), (1, 7), (0, 6), (1, 10), (0, 10), (-3, 3), (-5, 5))
_MIN_RESPONSE_COUNT_FOR_OBSERVED_RANGE = 100
_MAX_RATING, _MAX_SHORT_SCALE_RATING = 100, 20
# In ascending order of intensity. A label has the rank of the longest phrase that it contains.
_INTENSITY_PHRASES = (
    *("strongly disagree|very low|very calm|very relaxed", "not at all|never|not|no|false|disagree|calm|relaxed"),
    *("very slightly|very little|almost never|rarely", "slightly|a little|a bit|mild|low", "somewhat|sometimes"),
    *("moderately|moderate|medium|neutral|neither agree nor disagree", "fairly|fairly often"),
    *("quite|quite a bit|often|high|agree|yes|true|tense", "very|very much|very often|a lot|very high|stressed"),
    "extremely|extreme|severe|always|strongly agree",
)


def rank_response_name(name: str) -> int:
    """Rank a column name or question text by its evidence of self-reported stress. Lower is stronger."""
    return next((rank for rank, tokens in enumerate(_RESPONSE_TOKENS) if has_token(name, tokens)), _UNMATCHED_RANK)


def is_questionnaire_path(path: str) -> bool:
    """Return whether `path` has a token such as `survey`, `diary` or `ema`."""
    return has_token(path, _QUESTIONNAIRE_TOKENS)


def rank_response_columns(profile: TableProfile, path: str, is_from_app: bool) -> list[tuple[int, str]]:
    """Return the rank and name of each column that could be the response, strongest first."""
    is_questionnaire = is_from_app or is_questionnaire_path(path.rpartition("/")[2])
    if not is_from_app and _is_device_table(profile, path, is_questionnaire):
        return []
    is_questionnaire = is_questionnaire or is_questionnaire_path(path)
    sort_keys = []
    for index, name in enumerate(profile.frame):
        rank, values = rank_response_name(name), list(profile.frame[name].dropna().unique())
        if name in profile.date_columns or not (rank <= MAX_STRESS_RANK or name in profile.measurement_columns):
            continue
        if not _is_rating_scale(values) or _is_device_column(name, values, is_questionnaire):
            continue
        is_integer = name in profile.numeric_values and not (profile.numeric_values[name] % 1).any()
        if rank < _UNMATCHED_RANK or (is_questionnaire and is_integer):
            sort_keys.append((rank, rank > MAX_STRESS_RANK and not is_integer, not name.isalpha(), index, name))
    return [(rank, name) for rank, *_, name in sorted(sort_keys)]


def guess_scale(values: Sequence[str], response_count: int) -> list[DraftField]:
    """Guess `scale` and `unanswered` from the distinct `values` of `response_count` responses."""
    if not _is_numeric_scale(values):
        ranks = {label: _rank_label(label) for label in values}
        if all(map(math.isfinite, ranks.values())):
            return [
                DraftField("scale", sorted(values, key=ranks.__getitem__), "the observed labels, in ascending order")
            ]
        return [DraftField("scale", sorted(values), "in alphabetical order. Sort them from lowest to highest stress")]
    ratings = _parse_ratings(values)
    low, high = math.floor(ratings.min()), math.ceil(ratings.max())
    reason = f"the responses lie between {low} and {high}. Reverse the range if a higher value means less stress"
    if high > _MAX_SHORT_SCALE_RATING and low >= 0:
        low, high = 0, max(high, _MAX_RATING)
    elif (low, high) != (0, 1) and (response_count < _MIN_RESPONSE_COUNT_FOR_OBSERVED_RANGE or low > 1 or low == high):
        low, high = next(
            (bounds for bounds in _COMMON_RANGES if bounds[0] <= low and high <= bounds[1]), (min(low, 0), high)
        )
    missing_codes = sorted(
        value for value, number in zip(values, coerce_to_floats(values), strict=True) if number not in ratings
    )
    unanswered_fields = [DraftField("unanswered", missing_codes, "values outside the scale")] if missing_codes else []
    return [DraftField("scale", f"{low}..{high}", reason), *unanswered_fields]


def _is_device_column(name: str, values: list[str], is_questionnaire: bool) -> bool:
    """Return whether a column's `name` and distinct `values` indicate a device's measurement, not a self-report.

    Devices score stress from 0 to 100, and Garmin codes a missing reading as -1 or -2.
    """
    if has_token(name, _DEVICE_TOKENS):
        return True
    if _parse_ratings(values).max(initial=0) <= _MAX_LIKERT_RATING:
        return False
    if has_token(name, _STATISTIC_TOKENS) or name == "stressLevel":
        return True
    negative_values = {value for value in values if value.startswith("-")}
    has_device_codes = bool(negative_values) and negative_values <= {"-1", "-2"}
    is_device_level = has_device_codes or has_token(name, "level|value")
    return rank_response_name(name) == 0 and (
        has_token(name, "score|index") or (is_device_level and not is_questionnaire)
    )


def _is_device_table(profile: TableProfile, path: str, is_questionnaire: bool) -> bool:
    """Return whether the table's path, columns or sampling interval indicate that a device wrote it."""
    if is_questionnaire:
        return False
    if has_token(path, _DEVICE_TOKENS) and not is_questionnaire_path(path) and _has_only_wide_scales(profile):
        return True
    if any(map(_DEVICE_COLUMNS.search, profile.frame)):
        return True
    can_estimate_gap = len(profile.frame) >= _MIN_ROW_COUNT_FOR_GAP and len(profile.timestamp_columns) == 1
    return (
        can_estimate_gap and profile.compute_median_gap_minutes(profile.timestamp_columns[0]) <= _MAX_DEVICE_GAP_MINUTES
    )


def _has_only_wide_scales(profile: TableProfile) -> bool:
    """Return whether every numeric stress column exceeds the range of a Likert scale.

    A directory that is named after the study's device may still contain a diary with a Likert scale.
    """
    return all(
        values.max() > _MAX_LIKERT_RATING
        for name, values in profile.numeric_values.items()
        if rank_response_name(name) == 0
    )


def _parse_ratings(values: Sequence[str]) -> np.ndarray:
    """Parse the numbers among distinct `values`, excluding missing-value codes such as -99 or 999."""
    numbers = coerce_to_floats(values)
    ratings = numbers[np.isfinite(numbers) & ~np.isin(numbers, (-9999, -999, -99, -88, -77, 777, 888, 998, 999, 9999))]
    unambiguous_ratings = ratings[~np.isin(ratings, (-9, -1, 77, 88, 98, 99))]
    if len(unambiguous_ratings) and unambiguous_ratings.min() >= 0 and unambiguous_ratings.max() > 1:
        return unambiguous_ratings if unambiguous_ratings.max() <= _MAX_SHORT_SCALE_RATING else ratings[ratings >= 0]
    return ratings


def _is_rating_scale(values: Sequence[str]) -> bool:
    """Return whether distinct `values` could be the responses on a rating scale."""
    if _is_numeric_scale(values):
        return bool(np.abs(_parse_ratings(values)).max() <= _MAX_RATING)
    return 0 < len(values) <= _MAX_LABEL_COUNT


def _is_numeric_scale(values: Sequence[str]) -> bool:
    """Return whether at least half of distinct `values` are ratings. The rest may be strings such as `skipped`."""
    return len(_parse_ratings(values)) >= max(np.isnan(coerce_to_floats(values)).sum(), 1)


def _rank_label(label: str) -> float:
    """Rank `label` by the number in it, or else by its intensity phrase. Return NaN if it has neither."""
    if number := re.search(r"-?\d+", label):
        return float(number[0])
    # In `slightly stressed`, the adverb determines the rank.
    text = re.sub(r"(?<=\w) (stressed|tense)$", "", label.casefold())
    matches = [
        (len(phrase), rank)
        for rank, phrases in enumerate(_INTENSITY_PHRASES)
        for phrase in phrases.split("|")
        if re.search(rf"\b{phrase}\b", text)
    ]
    return max(matches)[1] if matches else math.nan
