"""The flow of a run's data, from the rows of the response files through each exclusion to the evaluated rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from stresspipe.data.collection import StudyCollection
from stresspipe.data.exclusions import (
    CENSORED_WINDOWS,
    DAY_UNIT,
    NO_RESPONSES,
    PARTICIPANT_UNIT,
    ROW_UNIT,
    SPAN_SAMPLE_UNIT,
    UNSCORED_RESPONSES,
    UNSCORED_WINDOWS,
    VALUE_UNIT,
    WINDOW_UNIT,
    Exclusion,
    list_exclusions,
)
from stresspipe.data.study import Study
from stresspipe.tasks.base import Samples, Task
from stresspipe.utils.methods import Statement, Topic


@dataclass(frozen=True)
class _Stage:
    """The data that remains after `exclusions`: a record of `flow` in metrics.json."""

    stage: str
    count: int
    unit: str
    participant_count: int
    exclusions: Sequence[Exclusion] = ()

    def exclude(self, stage: str, exclusions: Sequence[Exclusion]) -> _Stage:
        """Return the next stage, named `stage`, which `exclusions` in this stage's unit leave."""
        count = self.count - sum(exclusion.count for exclusion in exclusions)
        participant_count = self.participant_count - sum(len(exclusion.participant_ids) for exclusion in exclusions)
        return _Stage(stage, count, self.unit, participant_count, exclusions)


def summarize_sample_flow(
    studies: StudyCollection, task: Task, samples: Samples, scored_indices: np.ndarray, dropped: Mapping[str, int]
) -> dict[str, Any]:
    """Build the keys `exclusions` and `flow` of metrics.json.

    Parameters
    ----------
    studies : StudyCollection
    task : Task
    samples : Samples
    scored_indices : ndarray of int, shape (n_predictions,)
        The position in `samples.rows` of each test prediction.
    dropped : dict of str to int
        The key `dropped` of metrics.json: `samples.dropped`, and for a forecast the days that no fold scored.
    """
    participant_ids, response_unit = samples.rows["participant"], studies.response_unit
    unscored_ids = sorted({*participant_ids.unique()} - {*participant_ids.take(scored_indices).unique()})
    unscored_counts = {rule: count for rule, count in dropped.items() if rule not in samples.dropped}
    has_episodes = CENSORED_WINDOWS in samples.dropped
    unscored_rule = UNSCORED_WINDOWS if has_episodes else UNSCORED_RESPONSES
    excluded_ids = samples.excluded_ids | dict.fromkeys([*unscored_counts, unscored_rule], unscored_ids)
    stages = _list_reading_stages(studies)
    if task.name == "forecast":
        day_count = sum(map(_count_response_days, studies.studies))
        stages.append(_Stage("Days with a response", day_count, DAY_UNIT, stages[-1].participant_count))
    else:
        unscored_counts = {unscored_rule: len(samples.rows) - len(np.unique(scored_indices))}
    sampling_exclusions = list_exclusions(samples.dropped_in_sampling, excluded_ids, response_unit)
    scoring_exclusions = list_exclusions(unscored_counts, excluded_ids, response_unit)
    if has_episodes:
        response_exclusions = [exclusion for exclusion in sampling_exclusions if exclusion.unit != WINDOW_UNIT]
        windows = stages[-1].exclude("Episode windows, one after each retained response", response_exclusions)
        stages.append(replace(windows, unit=WINDOW_UNIT))
        sampling_exclusions = [exclusion for exclusion in sampling_exclusions if exclusion.unit == WINDOW_UNIT]
    noun = f"{stages[-1].unit.capitalize()}s"
    if sampling_exclusions and scoring_exclusions:
        stages.append(stages[-1].exclude(f"{noun} retained", sampling_exclusions))
    stages.append(stages[-1].exclude(f"{noun} evaluated", scoring_exclusions or sampling_exclusions))
    if len(scored_indices) != stages[-1].count:
        name = f"Predictions evaluated (a {stages[-1].unit} can have several)"
        stages.append(_Stage(name, len(scored_indices), "prediction", stages[-1].participant_count))
    exclusions = studies.list_exclusions({**dropped, **unscored_counts}, excluded_ids)
    return {"exclusions": list(map(asdict, exclusions)), "flow": list(map(asdict, stages))}


def describe_unscored_rows(records: Sequence[Mapping[str, Any]], samples: Samples) -> list[Statement]:
    """Count the rows that no fold scored, if there are any. `records` is the key `exclusions` of metrics.json."""
    return [
        Statement(Topic.DATA, t"The evaluation omitted {str(Exclusion(**record))}.", "participants")
        for record in records
        if record["rule"] not in (NO_RESPONSES, *samples.dropped)
    ]


def _list_reading_stages(studies: StudyCollection) -> list[_Stage]:
    """List the stage of the responses and, if reading them excluded anything, the stage of the files before it."""
    dropped = sum((Counter(study.dropped) for study in studies.studies), Counter[str]())
    # An invalid value leaves its row in place, and a row of a span file is no time point.
    other_units = (VALUE_UNIT, ROW_UNIT) if studies.has_spans else (VALUE_UNIT,)
    exclusions = [exclusion for exclusion in studies.list_exclusions(dropped, {}) if exclusion.unit not in other_units]
    response_count = sum(len(study.reports) for study in studies.studies)
    participant_count = sum(study.reports["participant"].nunique() for study in studies.studies)
    if studies.has_spans:
        names, units = ("Time points in all spans", "Labelled time points"), (SPAN_SAMPLE_UNIT, SPAN_SAMPLE_UNIT)
    else:
        names, units = (
            ("Rows in the response files", f"{studies.response_unit.capitalize()}s"),
            (ROW_UNIT, studies.response_unit),
        )
    responses = _Stage(names[1], response_count, units[1], participant_count, exclusions)
    row_count = response_count + sum(exclusion.count for exclusion in exclusions if exclusion.unit != PARTICIPANT_UNIT)
    files = _Stage(names[0], row_count, units[0], sum(len(study.people) for study in studies.studies))
    return [files, responses] if exclusions else [responses]


def _count_response_days(study: Study) -> int:
    return study.reports.groupby(["participant", study.calendar.compute_day_numbers(study.reports)]).ngroups
