"""`action=inspect`: the counts of a study's responses, participants and sensors, and its exported samples."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from stresspipe.data.collection import StudyCollection
from stresspipe.data.exclusions import Exclusion
from stresspipe.data.quality import compute_study_coverage, summarize_coverage
from stresspipe.data.scale import round_levels
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import NotApplicable
from stresspipe.tasks.base import Task
from stresspipe.tasks.multi_study import build_collection_series
from stresspipe.utils.outputs import Files, serialize_csv, serialize_json, serialize_parquet
from stresspipe.utils.parallel import ExecutionContext


def inspect_study(studies: StudyCollection, task: Task, execution_context: ExecutionContext) -> Files:
    """Build inspection.json and the coverage tables of a single study, and features.parquet if `task` has samples."""
    studies = build_collection_series(studies, task)
    study, cache = studies.single_study, execution_context.cache
    with execution_context.time_step("coverage"):
        coverage = cache.get_or_compute(
            cache.make_key("coverage", study.cache_key), lambda: compute_study_coverage(study, execution_context)
        )
    summary: dict[str, Any] = _summarize_responses(study) | {
        **task.get_target_params(),
        "survey": list(study.survey.columns),
        "coverage": summarize_coverage(coverage.by_participant),
        "dropped": study.dropped,
        "dropped_in_reading": study.dropped,
        "dropped_sensor_rows": coverage.dropped,
        "unread_quantities": coverage.unread_quantities,
        "notes": study.cautions + coverage.warnings,
    }
    files = {
        "coverage.csv": serialize_csv(coverage.by_participant),
        "coverage_by_day.parquet": serialize_parquet(coverage.by_day),
    }
    sample_counts = None
    try:
        with execution_context.time_step("features"):
            sample_summary, features = task.summarize_samples(study, execution_context)
    except NotApplicable as error:
        summary["notes"].append(f"No features were exported. {error}")
    else:
        sample_counts = features["participant"].value_counts()
        summary |= sample_summary | {"samples": len(features), "people_kept": len(sample_counts)}
        files["features.parquet"] = serialize_parquet(features)
    exclusions = studies.list_exclusions(summary["dropped"], summary.pop("excluded_ids", {}))
    summary["exclusions"] = list(map(asdict, exclusions))
    summary["participants"] = _list_participants(study, sample_counts, exclusions)
    return files | {"inspection.json": serialize_json(summary)}


def _summarize_responses(study: Study) -> dict[str, Any]:
    """Count the participants and the responses at each code, and summarise the distribution on a numeric scale."""
    scale, levels = study.scale, study.reports["level"].to_numpy()
    level_counts = pd.Series(round_levels(levels)).value_counts()
    summary = {
        "synthetic": study.synthetic,
        "construct": study.construct,
        "items": list(study.items.columns),
        "zone": study.zone if study.calendar.has_timestamps else None,
        "people": study.reports["participant"].nunique(),
        "reports": len(study.reports),
        "response_unit": study.response_unit,
        "answers": {code: int(level_counts.get(level, 0)) for level, code in enumerate(scale.codes, 1)},
        "are_answers_rounded": not ResponseSpec.from_study(study).has_integer_levels,
    }
    if scale.is_numeric:
        quartiles = pd.Series(scale.convert_to_units(levels)).quantile([0.25, 0.5, 0.75])
        summary["distribution"] = dict(zip(("q1", "median", "q3"), quartiles, strict=True)) | {
            "lowest_fraction": (levels == 1).mean(),
            "highest_fraction": (levels == scale.top_level).mean(),
        }
    return summary


def _list_participants(
    study: Study, sample_counts: pd.Series | None, exclusions: list[Exclusion]
) -> list[dict[str, Any]]:
    """List each participant's counts and the rule that excluded them. `sample_counts` is None if there are none."""
    days = pd.Series(study.calendar.compute_day_numbers(study.reports), study.reports.index)
    counts = days.groupby(study.reports["participant"]).agg(responses="size", days="nunique")
    table = counts.reindex(study.people, fill_value=0).rename_axis("participant").reset_index()
    table["unanswered"] = [study.unanswered_counts.get(participant, 0) for participant in study.people]
    if sample_counts is not None:
        table["samples"] = sample_counts.reindex(study.people, fill_value=0).to_numpy()
    rule_by_id = {participant: exclusion.rule for exclusion in exclusions for participant in exclusion.participant_ids}
    return [record | {"excluded_by": rule_by_id.get(record["participant"])} for record in table.to_dict("records")]
