"""Loading of EMA responses: one row per participant and time, without duplicates and repeated submissions."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stresspipe.data.calendar import decode_days_and_beeps
from stresspipe.data.exclusions import UNANSWERED_PROMPTS
from stresspipe.data.participant_ids import check_distinct_ids
from stresspipe.data.response_rows import (
    FORM_COLUMN,
    OTHER_FORMS,
    SENT_COLUMN,
    get_context_columns,
    get_item_columns,
    read_prompts,
)
from stresspipe.data.rows import DUPLICATES
from stresspipe.data.spec import DataSpec
from stresspipe.errors import UserError
from stresspipe.io.files import TablesByParticipant
from stresspipe.io.timezones import MISSING_TIMESTAMP
from stresspipe.sensors.streams import MINUTE, SECOND

REPEATED_SUBMISSIONS, _SIMULTANEOUS = "repeated submissions", "merged with a simultaneous response"
# The rules by which several rows become one response.
MERGING_RULES = (DUPLICATES, _SIMULTANEOUS, REPEATED_SUBMISSIONS)
MAX_PARTICIPANT_COUNT = 20_000
_PROMPT_KEY = ["participant", "time"]
_MAX_REPEAT_WINDOW_MS = 2 * MINUTE
# In a protocol with dense prompts, such as a rating every 30 seconds, the window is this fraction of a typical gap.
# The upper quartile of the gaps is still a gap between prompts if every response was submitted three times.
_MAX_GAP_FRACTION, _TYPICAL_GAP_QUANTILE = 0.1, 0.75
_MIN_GAP_COUNT = 20
# Pairs of (count, fraction). Conflicts are systematic if, for any pair, at least that many keys and more than that
# fraction of the keys have one.
_SYSTEMATIC_CONFLICT_THRESHOLDS = ((2, 0.5), (10, 0.1))
# An `unanswered` code within this fraction of an item's range from that range may be a valid value.
_RANGE_MARGIN_FRACTION = 0.1


@dataclass(frozen=True)
class ResponseData:
    """The contents of a study's response tables.

    Attributes
    ----------
    frame : DataFrame
        One row per response, with `participant`, `time` (Unix milliseconds) and `level`. It may also have the `delay`
        since the prompt in milliseconds, or `SPAN_COLUMN` and `ELAPSED_COLUMN`.
    items, context : DataFrame
        The numeric and the categorical items under their configured names, with the rows of `frame`.
    unanswered : DataFrame
        The `participant` and `time` of each unanswered prompt.
    unanswered_counts : dict of str to int
        Each participant's count of unanswered prompts, including those without a time.
    prompt_log : DataFrame or None
        As `Study.prompt_log`.
    participant_ids : list of str
        The sorted ids of all prompted participants.
    dropped : Counter
        The dropped row count by rule.
    utc_offsets : DataFrame
        The `participant`, `time` and `offset` of each prompt that states its UTC offset.
    repeat_window_ms : float
        Submissions up to this far apart belong to one prompt.
    """

    frame: pd.DataFrame
    items: pd.DataFrame
    context: pd.DataFrame
    unanswered: pd.DataFrame
    unanswered_counts: dict[str, int]
    prompt_log: pd.DataFrame | None
    participant_ids: list[str]
    dropped: Counter[str]
    utc_offsets: pd.DataFrame
    repeat_window_ms: float


def read_responses(spec: DataSpec, tables: TablesByParticipant) -> ResponseData:
    """Read and validate the response `tables`, merge simultaneous responses, and drop repeated submissions."""
    columns = spec.columns
    prompts, dropped_on_read = read_prompts(spec, tables)
    participant_ids = sorted({*prompts["participant"].dropna(), *filter(None, tables)})
    if len(participant_ids) > MAX_PARTICIPANT_COUNT:
        raise UserError(
            f"The study has {len(participant_ids):,} participants, and the limit is {MAX_PARTICIPANT_COUNT:,}. "
            "Check data.columns.participant."
        )
    check_distinct_ids(participant_ids)

    utc_offsets = prompts[_PROMPT_KEY].assign(offset=prompts.pop("offset")).dropna()
    if (
        FORM_COLUMN in prompts
        and (is_other_form := _mask_other_forms(prompts.pop(FORM_COLUMN), prompts["level"])).any()
    ):
        prompts = prompts[~is_other_form]
        dropped_on_read[OTHER_FORMS] += int(is_other_form.sum())
    item_columns, context_columns = get_item_columns(columns), get_context_columns(columns)
    prompts = prompts.assign(
        **{column: _mask_unanswered_codes(prompts[column], spec) for column in item_columns if column in prompts}
    )
    is_answered = prompts["level"].notna()
    prompt_log, prompts = _build_prompt_log(prompts, spec), prompts.drop(columns=SENT_COLUMN, errors="ignore")
    responses, dropped = _merge_simultaneous_responses(prompts[is_answered], spec)
    repeat_window_ms = _select_repeat_window(responses, spec)
    if (is_repeat := _mask_repeated_submissions(responses, repeat_window_ms)).any():
        responses, dropped[REPEATED_SUBMISSIONS] = responses[~is_repeat].reset_index(drop=True), int(is_repeat.sum())
    unanswered = prompts.loc[~is_answered & (prompts["time"] != MISSING_TIMESTAMP), _PROMPT_KEY].dropna()
    return ResponseData(
        frame=responses.drop(columns=[*item_columns, *context_columns], errors="ignore"),
        items=responses.reindex(columns=list(item_columns)).rename(columns=item_columns),
        context=responses.reindex(columns=list(context_columns)).astype("str").rename(columns=context_columns),
        unanswered=unanswered,
        unanswered_counts=prompts.loc[~is_answered, "participant"].value_counts().to_dict(),
        prompt_log=prompt_log,
        participant_ids=participant_ids,
        dropped=Counter({UNANSWERED_PROMPTS: int((~is_answered).sum()), **dropped, **dropped_on_read}),
        utc_offsets=utc_offsets,
        repeat_window_ms=repeat_window_ms,
    )


def _build_prompt_log(prompts: pd.DataFrame, spec: DataSpec) -> pd.DataFrame | None:
    """Build `Study.prompt_log`. Day and beep numbers identify both a prompt and its response."""
    sent_column = "time" if spec.columns.day else SENT_COLUMN
    if sent_column not in prompts:
        return None
    sent_times = prompts[sent_column].where(prompts[sent_column] != MISSING_TIMESTAMP)
    response_times = prompts["time"].where(prompts["level"].notna())
    return prompts[["participant"]].assign(sent=sent_times, answered=response_times).dropna(subset="participant")


def _mask_other_forms(forms: pd.Series, levels: pd.Series) -> pd.Series:
    """Return a mask of the rows of questionnaires that never have the response. They are not unanswered prompts."""
    has_response = levels.notna()
    return forms.notna() & ~forms.isin(forms[has_response]) & has_response.any()


def _merge_simultaneous_responses(responses: pd.DataFrame, spec: DataSpec) -> tuple[pd.DataFrame, dict[str, int]]:
    """Average the distinct responses of each participant and time. Return them and the dropped row count by rule."""
    distinct = responses.drop_duplicates().sort_values(list(responses.columns))
    groups = distinct.groupby(_PROMPT_KEY, sort=False)
    levels = groups["level"].mean()
    if len(levels) < len(distinct) and not spec.average_simultaneous:
        _check_unique_key(groups["level"].nunique() > 1, spec)
    if len(spec.columns.response_signs) == 1:
        # The mean of integer levels is rounded half up, so that a single-item response stays an integer.
        is_integer = (distinct["level"] % 1 == 0).groupby([distinct[key] for key in _PROMPT_KEY], sort=False).all()
        levels = levels.mask(is_integer, np.floor(levels + 0.5))
    merged = groups.first().assign(level=levels)
    dropped = {
        DUPLICATES: len(responses) - len(distinct),
        _SIMULTANEOUS: len(distinct) - len(merged),
    }
    return merged.reset_index(), dropped


def _check_unique_key(has_conflict: pd.Series, spec: DataSpec) -> None:
    """Raise UserError if different responses share a beep number, or systematically share a time."""
    conflict_count, names = int(has_conflict.sum()), spec.columns
    is_systematic = any(
        conflict_count >= min_count and has_conflict.mean() > min_fraction
        for min_count, min_fraction in _SYSTEMATIC_CONFLICT_THRESHOLDS
    )
    if not (is_systematic or (conflict_count and names.beep)):
        return
    participant, time = has_conflict.idxmax()
    if names.day:
        day, beep = decode_days_and_beeps(time)
        example = f"day {day}, beep {beep}" if names.beep else f"day {day}"
        advice = "If the days restart in each burst, number them consecutively or select one burst with data.where."
    else:
        example = str(pd.Timestamp(time, unit="ms", tz=spec.timezone or "UTC"))
        advice = "If the rows are different items or forms, select one with data.where."
    if not names.beep:
        advice += " If they are prompts of one day, set data.columns.time, or data.columns.day and data.columns.beep."
    raise UserError(
        f"The key ({', '.join((names.participant, *names.time_columns))}) is not unique: {conflict_count:,} of "
        f"{len(has_conflict):,} keys have different responses, such as '{participant}' at {example}. {advice} "
        "To use their mean, set data.average_simultaneous=true."
    )


def _mask_unanswered_codes(values: pd.Series, spec: DataSpec) -> pd.Series:
    """Replace the `unanswered` codes in an item's `values` with NaN, except 0 and codes near the item's range."""
    if not spec.unanswered:
        return values
    codes = spec.numeric_unanswered_codes
    valid = values[~values.isin(codes)]
    margin = max(1, _RANGE_MARGIN_FRACTION * (valid.max() - valid.min()))
    lower_bound = valid.min() - margin if valid.min() < 0 else max(valid.min() - margin, 0)
    is_plausible = (codes == 0) | ((codes >= lower_bound) & (codes <= valid.max() + margin))
    return values.mask(values.isin(codes[~is_plausible]))


def _select_repeat_window(responses: pd.DataFrame, spec: DataSpec) -> float:
    """Select the largest gap, in milliseconds, between two submissions for one prompt.

    `responses` are sorted by participant and time. Spans, and day and beep numbers, have no submission times.
    """
    if spec.columns.day or spec.columns.start:
        return 0
    if spec.repeats_within_seconds is not None:
        return spec.repeats_within_seconds * SECOND
    gaps = responses.groupby("participant")["time"].diff().dropna()
    if len(gaps) < _MIN_GAP_COUNT:
        return _MAX_REPEAT_WINDOW_MS
    return float(min(_MAX_REPEAT_WINDOW_MS, _MAX_GAP_FRACTION * gaps.quantile(_TYPICAL_GAP_QUANTILE)))


def _mask_repeated_submissions(responses: pd.DataFrame, window_ms: float) -> pd.Series:
    """Return a mask of the responses that follow an equal response of their participant within `window_ms`."""
    return responses.groupby(["participant", "level"])["time"].diff() <= window_ms
