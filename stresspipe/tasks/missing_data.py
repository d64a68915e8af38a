"""The missing data of the evaluated participants, by source (prompts, each sensor, the survey) and by group."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.collection import StudyCollection
from stresspipe.data.exclusions import PARTICIPANT_UNIT, PROMPT_UNIT
from stresspipe.data.survey import mask_missing_variables
from stresspipe.errors import UserError
from stresspipe.evaluation.subgroups import MIN_SUBGROUP_PARTICIPANTS, define_subgroups
from stresspipe.tasks.base import Samples, Task


@dataclass(frozen=True)
class _Source:
    """One source of data, with its `missing` and `total` counts of `unit` for each of `participant_indices`."""

    kind: str
    name: str
    unit: str
    participant_indices: np.ndarray
    missing: np.ndarray
    total: np.ndarray

    def summarize(self, is_member: np.ndarray) -> dict[str, Any] | None:
        """Sum the counts of the participants in the mask `is_member`. Return None if the source covers none of them."""
        mask = is_member[self.participant_indices]
        missing, total = self.missing[mask], self.total[mask]
        if not mask.any():
            return None
        return {
            "kind": self.kind,
            "name": self.name,
            "unit": self.unit,
            "total": int(total.sum()),
            "missing": int(missing.sum()),
            "fraction": float(missing.sum() / total.sum()),
            "participant_count": len(total),
            "participants_with_any_missing": int(np.count_nonzero(missing)),
            "participants_with_all_missing": int((missing == total).sum()),
        }


def summarize_missing_data(
    studies: StudyCollection, task: Task, samples: Samples, scored_indices: np.ndarray
) -> dict[str, Any]:
    """Build the key `missing_data` of metrics.json.

    `scored_indices` has the position in `samples.rows` of each test prediction. A repeated position counts once.

    Returns
    -------
    dict
        `sources` has the counts of each source, `groups` the same for each survey subgroup or pooled study, and
        `survey_variables` the count and the fraction of participants who lack each variable.
    """
    row_indices = np.unique(scored_indices)
    participant_codes, participant_ids = pd.factorize(samples.rows["participant"].take(row_indices))
    all_indices, row_counts = np.arange(len(participant_ids)), np.bincount(participant_codes)
    row_unit = task.get_row_unit(studies.response_unit)
    sources = [] if studies.has_spans else [_count_unanswered_prompts(studies, participant_ids)]
    # The data of a validation may lack a sensor of the saved model.
    empty_masks = dict.fromkeys(task.list_fitted_sensors(), np.zeros(len(samples.rows), dtype=bool))
    for name, has_data in (empty_masks | task.compute_sensor_masks(samples)).items():
        missing_counts = np.bincount(participant_codes[~has_data[row_indices]], minlength=len(participant_ids))
        sources.append(_Source("sensor", name, row_unit, all_indices, missing_counts, row_counts))
    is_variable_missing = pd.DataFrame()
    if studies.is_pooled:
        groups = {name: studies.qualify_ids(name, study.people) for name, study in studies.members.items()}
    else:
        subgroups = define_subgroups(studies.single_study, participant_ids)
        groups = {subgroup.label: list(subgroup.participant_ids) for subgroup in subgroups}
        # The table of participant characteristics reports an unreadable survey.
        with suppress(UserError):
            is_variable_missing = mask_missing_variables(studies.single_study.survey.reindex(participant_ids))
    if not is_variable_missing.empty:
        missing_counts, totals = is_variable_missing.any(axis=1).to_numpy(int), np.ones_like(all_indices)
        sources.append(_Source("survey", "survey", PARTICIPANT_UNIT, all_indices, missing_counts, totals))

    def summarize_sources(is_member: np.ndarray) -> dict[str, Any]:
        summaries = [summary for source in sources if (summary := source.summarize(is_member))]
        return {"participant_count": int(is_member.sum()), "sources": summaries}

    # The counts of a smaller subgroup could disclose those of an individual.
    min_size = 1 if studies.is_pooled else MIN_SUBGROUP_PARTICIPANTS
    masks = {name: participant_ids.isin(member_ids) for name, member_ids in groups.items()}
    return summarize_sources(np.ones(len(participant_ids), dtype=bool)) | {
        "groups": {
            name: summarize_sources(is_member) for name, is_member in masks.items() if is_member.sum() >= min_size
        },
        "survey_variables": {
            name: {"missing": int(mask.sum()), "fraction": float(mask.mean())}
            for name, mask in is_variable_missing.items()
        },
    }


def _count_unanswered_prompts(studies: StudyCollection, participant_ids: pd.Index) -> _Source:
    """Count the prompts of `participant_ids`, in the studies whose files record any unanswered prompt."""
    counts: dict[str, tuple[int, int]] = {}
    for name, study in studies.members.items():
        if study.unanswered_counts:
            response_counts = study.reports["participant"].value_counts()
            unanswered_counts = [study.unanswered_counts.get(participant, 0) for participant in response_counts.index]
            count_pairs = zip(unanswered_counts, response_counts, strict=True)
            counts |= zip(studies.qualify_ids(name, response_counts.index), count_pairs, strict=True)
    indices = np.flatnonzero(participant_ids.isin(counts))
    unanswered, answered = np.array([counts[participant] for participant in participant_ids[indices]]).reshape(-1, 2).T
    return _Source("prompts", "prompts", PROMPT_UNIT, indices, unanswered, unanswered + answered)
