"""A study as a binary series of prompts: whether each one was answered before it expired.

Like any record, an outcome is stamped with the time at which it is available. That is the prompt's expiry, answered or
not, so neither a timestamp nor the length of a history reveals a response that has yet to come.
"""

from collections import Counter

import numpy as np
import pandas as pd

from stresspipe.data.exclusions import REMINDERS, UNANSWERED_PROMPTS, UNPROMPTED, UNTIMED_PROMPTS
from stresspipe.data.responses import MERGING_RULES
from stresspipe.data.scale import Scale
from stresspipe.data.study import PromptSeries, Study
from stresspipe.errors import NotApplicable
from stresspipe.sensors.streams import MINUTE

# The label of an unanswered prompt needs a deadline, even if the study has none.
DEFAULT_EXPIRY_MINUTES = 60
OUTCOME_SCALE = Scale(codes=["unanswered", "answered"])
# The items that the series adds to the study's own. Their names are part of saved feature names.
_LEVEL_ITEM, _DELAY_ITEM = "rating", "log minutes to respond"


def build_prompt_series(study: Study, expiry_minutes: float | None) -> Study:
    """Return `study` with one row of `reports` per prompt, on `OUTCOME_SCALE`. A series is returned unchanged.

    The level, the delay and the items of each timely response become the items of its prompt.

    Raises
    ------
    NotApplicable
        If the files do not say when the answered and the unanswered prompts were sent.
    """
    if study.prompt_series:
        return study
    expiry_ms, log = _resolve_expiry_ms(study, expiry_minutes), _get_prompt_log(study)
    is_response = log["answered"].notna()
    is_unprompted, is_untimed = is_response & ~(log["sent"] <= log["answered"]), ~is_response & log["sent"].isna()
    if 2 * is_untimed.sum() > (~is_response).sum():
        raise NotApplicable(
            f"target=receptivity needs the time at which each prompt was sent, but {is_untimed.sum():,} of the "
            f"{(~is_response).sum():,} unanswered prompts have none. Check data.columns.prompt."
        )
    timed_log = log[~is_unprompted & ~is_untimed]
    prompts = _merge_reminders(timed_log, study.repeat_window)
    delays = prompts["answered"] - prompts["sent"]
    is_answered = delays <= expiry_ms
    reports = prompts[["participant"]].assign(
        time=prompts["sent"].astype(np.int64) + expiry_ms, level=1.0 + is_answered
    )
    dropped = {rule: count for rule, count in study.dropped.items() if rule not in (UNANSWERED_PROMPTS, *MERGING_RULES)}
    dropped |= {
        UNPROMPTED: int(is_unprompted.sum()),
        UNTIMED_PROMPTS: int(is_untimed.sum()),
        REMINDERS: len(timed_log) - len(prompts),
    }
    return study.copy_with(
        prompt_series=PromptSeries(expiry_ms, int((delays > expiry_ms).sum()), bool((delays > 0).any())),
        scale=OUTCOME_SCALE,
        construct="receptivity",
        reports=reports,
        items=_build_items(study, prompts[is_answered]).reindex(reports.index),
        context=reports[[]],
        unanswered=study.unanswered.iloc[:0],
        unanswered_counts={},
        prompt_log=None,
        dropped=Counter(dropped),
        repeat_window=0,
    )


def check_has_both_outcomes(study: Study) -> None:
    """Raise NotApplicable if `study` is a prompt series that lacks an outcome, which only prediction tolerates."""
    if not study.prompt_series:
        return
    unanswered_count = (study.reports["level"] == 1).sum()
    if unanswered_count == len(study.reports):
        raise NotApplicable(
            "target=receptivity needs answered prompts, but no response came in time after a prompt. "
            "Check data.columns.prompt and preprocessing.expiry_minutes."
        )
    if unanswered_count == study.prompt_series.late_count:
        raise NotApplicable(
            "target=receptivity needs a row for each unanswered prompt, but every prompt in the data has a response. "
            "Export the missed prompts too, and list any code that marks them in data.unanswered."
        )


def _resolve_expiry_ms(study: Study, expiry_minutes: float | None) -> int:
    if study.calendar.has_timestamps:
        return max(round((expiry_minutes or DEFAULT_EXPIRY_MINUTES) * MINUTE), 1)
    if expiry_minutes:
        raise NotApplicable("preprocessing.expiry_minutes needs timestamps, but the study has day and beep numbers.")
    return 0


def _get_prompt_log(study: Study) -> pd.DataFrame:
    """Return `study.prompt_log`, or an empty log if the study has no prompts at all."""
    if study.has_spans:
        raise NotApplicable("target=receptivity needs prompts, but the study has labelled spans (data.columns.start).")
    log = study.prompt_log
    if study.reports.empty and not study.unanswered_counts:
        return study.reports[["participant"]].assign(sent=np.nan, answered=np.nan)
    if log is not None and log["sent"].notna().any():
        if study.calendar.has_timestamps and study.has_only_dates:
            raise NotApplicable(
                "target=receptivity needs times of day, but the responses have only dates. "
                "Name that column in data.columns.day, in place of data.columns.time and data.columns.prompt."
            )
        return log
    if not study.unanswered_counts:
        raise NotApplicable(
            "target=receptivity needs a row for each unanswered prompt, and the time at which each prompt was sent "
            "(data.columns.prompt), but the data has neither."
        )
    raise NotApplicable(
        "target=receptivity needs the time at which each prompt was sent, as the time of a response would reveal that "
        f"there was one. Set data.columns.prompt to that column. If '{study.spec.columns.time}' is the sending time in "
        "every row, set it to that."
    )


def _merge_reminders(log: pd.DataFrame, window_ms: float) -> pd.DataFrame:
    """Merge each row that was sent within `window_ms` of the previous one into it, and keep the earliest times."""
    log = log.sort_values(["participant", "sent"])
    prompt_ids = (~(log.groupby("participant")["sent"].diff() <= window_ms)).cumsum()
    prompts = log.groupby(prompt_ids).agg({"participant": "first", "sent": "min", "answered": "min"})
    return prompts.reset_index(drop=True)


def _build_items(study: Study, answered_prompts: pd.DataFrame) -> pd.DataFrame:
    """Build the items of `answered_prompts`. The level is centred, so that it means the same on every scale."""
    keys = answered_prompts[["participant", "answered"]].astype({"answered": np.int64})
    items = study.items.assign(**{_LEVEL_ITEM: study.scale.normalize_levels(study.reports["level"].to_numpy())})
    items = items.set_axis(pd.MultiIndex.from_frame(study.reports[["participant", "time"]]))
    items = items.reindex(pd.MultiIndex.from_frame(keys)).set_axis(keys.index)
    if not study.calendar.has_timestamps:
        return items
    return items.assign(**{_DELAY_ITEM: np.log1p((answered_prompts["answered"] - answered_prompts["sent"]) / MINUTE)})
