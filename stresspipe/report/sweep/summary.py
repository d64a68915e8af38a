"""The results of a sweep or of a comparison in words: its opening section, and the answers to a table's questions."""

import shlex
from typing import Any

from stresspipe.report.primary_result import describe_primary_result
from stresspipe.report.sections import (
    Section,
    format_count,
    format_null_value,
    format_p_value,
    format_percent,
    format_score,
    list_synthetic_model_warnings,
)
from stresspipe.report.sweep.comparisons import Comparison, SweepComparisons, has_same_input_files
from stresspipe.report.sweep.jobs import Job, format_row_unit
from stresspipe.report.sweep.lead_time import describe_curves
from stresspipe.report.sweep.ranking import Ranking, list_candidates
from stresspipe.report.sweep.tables import format_paired_score
from stresspipe.utils.labels import format_metric_name

_MAX_LISTED_JOBS = 8
_REFERENCE_PHRASE = "its reference row, {}"
_SELECTION_NOTE = (
    "The best row was picked on the test data, so its score and its tests are optimistic. Confirm it on new data."
)
_REPEAT_ADVICE = "repeat=THIS_DIRECTORY"
_PARTLY_SYNTHETIC_WARNING = "SYNTHETIC data: some rows describe no real participant."
_UNRANKED_RULE = "A row is ranked only if it has no data leakage and was tested on the same data and labels as another."
_CURVE_RULE = "Of rows that differ only in lead time, only that with the shortest is ranked."
_DIFFERENT_FILES_WARNING = (
    "The input files differ from the reference's. The predictions were paired because their participants, times and "
    "labels agree."
)


def build_opening_section(manifest: dict[str, Any], comparisons: SweepComparisons, rankings: list[Ranking]) -> Section:
    """Build the first section: any lead-time results, the best row and its tests, the labels, and all warnings."""
    jobs = comparisons.jobs
    curves = comparisons.lead_curves
    results = describe_curves(curves)
    results += [] if rankings or (curves and comparisons.is_sweep) else [_describe_no_ranking(comparisons)]
    for scope, ranking in zip(_list_scopes(rankings), rankings, strict=True):
        prefix = f"{scope}: " if len(rankings) > 1 else ""
        results += [
            prefix + _describe_ranking(ranking, comparisons),
            describe_primary_result(ranking.best.metrics, "In the best row"),
        ]
    paragraphs = [*results[1:], *_describe_selection(comparisons, rankings), *_describe_label_definitions(jobs)]
    name = (manifest["name"] or "Sweep") if comparisons.is_sweep else f"Comparison of {len(jobs)} runs"
    study_names = ", ".join(dict.fromkeys(job.manifest["data"] for job in jobs if "data" in job.manifest))
    return Section(
        f"{name} on {study_names or 'unread data'}",
        paragraphs,
        warnings=_collect_warnings(manifest, comparisons),
        is_synthetic=_is_all_synthetic(jobs),
        summary=results[0],
    )


def build_goal_sections(comparisons: SweepComparisons) -> list[Section]:
    """List each goal's research questions, each followed by the results of its comparisons."""
    sections = []
    for goal in comparisons.goals:
        paragraphs = []
        for question in goal["questions"]:
            if answers := [_describe_answer(*pair, comparisons) for pair in comparisons.list_pairs(question)]:
                paragraphs += [question["ask"], *(f"- {answer}" for answer in answers)]
        if paragraphs:
            sections.append(Section(goal["goal"], paragraphs))
    return sections


def _is_all_synthetic(jobs: list[Job]) -> bool:
    """Return whether some of `jobs` read synthetic data, and none read real data."""
    return {job.is_synthetic for job in jobs} - {None} == {True}


def _list_scopes(rankings: list[Ranking]) -> list[str]:
    """Name the outcome and the study of each ranking. Where two agree, add its rows' shared overrides or a number."""
    names = [f"{ranking.best.outcome_name.capitalize()} on {ranking.best.manifest['data']}" for ranking in rankings]
    scopes = []
    for name, ranking in zip(names, rankings, strict=True):
        shared_overrides = ", ".join(
            override
            for override in ranking.best.swept_overrides
            if all(override in job.swept_overrides for job in ranking.scores)
        )
        scopes.append(f"{name} with {shared_overrides}" if shared_overrides and names.count(name) > 1 else name)
    return [f"{scope}, ranking {index}" if scopes.count(scope) > 1 else scope for index, scope in enumerate(scopes, 1)]


def _describe_ranking(ranking: Ranking, comparisons: SweepComparisons) -> str:
    """State the best row and its test against its reference.

    If the best row has no reference, the test is that of the runner-up.
    """
    best, metric = ranking.best, ranking.metric
    subject = f"The reference row, {best.label}," if best in comparisons.references else f"The row {best.label}"
    details = [f"{'lower' if metric.is_loss else 'higher'} is better"]
    if any(len(job.test_rows) != ranking.row_count for job in ranking.scores):
        details.append(f"on their {ranking.row_count:,} common {format_row_unit([best])}")
    if tie_count := sum(ranking.get_rank(job) == 1 for job in ranking.scores) - 1:
        details.append(f"tied with {format_count(tie_count, 'other row')}")
    sentences = [
        f"{subject} has the best {format_metric_name(metric.name)} of {len(ranking.scores)} comparable rows: "
        f"{format_paired_score(ranking.scores[best])} ({'; '.join(details)})."
    ]
    if comparison := comparisons.get_comparison(best):
        sentences.append(f"It {_describe_comparison(comparison)}.")
    elif comparison := comparisons.get_comparison(list(ranking.scores)[1]):
        reference_phrase = "it" if comparison.reference is best else _REFERENCE_PHRASE
        sentences.append(
            f"The runner-up, {comparison.job.label}, {_describe_comparison(comparison, reference_phrase)}."
        )
    if comparison and comparison.difference and comparison.difference.metric != metric.name:
        sentences.append(
            "The test and the ranking differ in metric because another ranked row was evaluated on the ranking's."
            if metric.name == best.scoring.conventional_metric.name
            else "The test and the ranking differ in metric because neither of these two rows reads earlier responses, "
            "but another ranked row does."
        )
    return " ".join(sentences)


def _describe_no_ranking(comparisons: SweepComparisons) -> str:
    """State the first comparison if there is one, and otherwise the rows' tests against their baselines."""
    scored_jobs = [job for job in comparisons.jobs if job.metrics]
    if not scored_jobs:
        if not (finished_jobs := [job for job in comparisons.jobs if job.status == "ok"]):
            return "No row has scores."
        actions = " or ".join(dict.fromkeys(job.manifest["action"] for job in finished_jobs))
        return (
            f"{len(finished_jobs)} of {format_count(len(comparisons.jobs), 'job')} finished, with action={actions}, "
            "which computes no scores. On the sweep's page, each finished row links to its own report."
        )
    if len(scored_jobs) == 1:
        return f"Only one row, {scored_jobs[0].label}, has scores. {describe_primary_result(scored_jobs[0].metrics)}"
    if comparison := min(comparisons.row_comparisons, key=lambda item: not item.difference, default=None):
        return f"No row is ranked. The row {comparison.job.label} {_describe_comparison(comparison)}."
    return "No row is ranked or has a reference row. The table of scores has each row's test against its baseline."


def _describe_selection(comparisons: SweepComparisons, rankings: list[Ranking]) -> list[str]:
    """State that picking the best row is optimistic, and which rows were not candidates."""
    ranked_jobs = {job for ranking in rankings for job in ranking.scores}
    unranked_labels = [job.label for job in list_candidates(comparisons) if job not in ranked_jobs]
    if not rankings:
        return [_UNRANKED_RULE] if len(unranked_labels) > 1 else []
    note = f"{_SELECTION_NOTE} {_CURVE_RULE}" if comparisons.lead_curves else _SELECTION_NOTE
    if not unranked_labels:
        return [note]
    rule = "Not ranked, because of data leakage or other test data or labels"
    return [f"{note} {rule}: {_join_job_labels(unranked_labels)}."]


def _describe_comparison(comparison: Comparison, reference_phrase: str = _REFERENCE_PHRASE) -> str:
    """Describe a paired test, or why there is none, as the predicate of a sentence about its job."""
    job, difference = comparison.job, comparison.difference
    reference = reference_phrase.format(comparison.reference.label)
    if not difference:
        return f"was not tested against {reference}, because {comparison.untested_reason}"
    direction = f"is significantly {'better' if difference.value > 0 else 'worse'} than"
    predicate = direction if comparison.is_significant else "shows no significant difference from"
    scores = f"{format_paired_score(comparison.score)} against {format_paired_score(comparison.reference_score)}"
    if comparison.is_on_subset:
        scores += f" on their {difference.rows:,} common {format_row_unit([job])}"
    value, low, high = (format_score(bound, "+") for bound in (difference.value, difference.low, difference.high))
    leaky_labels = [side.label for side in (job, comparison.reference) if side.metrics["optimistic"]]
    leakage_note = f", but data leakage makes {' and '.join(leaky_labels)} optimistic" if leaky_labels else ""
    return (
        f"{predicate} {reference}: its {format_metric_name(difference.metric)} is {scores}. The difference, "
        f"positive if this row is better, is {value} ({format_percent(comparison.confidence)} CI {low} to {high}, "
        f"Holm-adjusted {format_p_value(comparison.p_holm)}){leakage_note}"
    )


def _describe_answer(job: Job, reference: Job | None, comparisons: SweepComparisons) -> str:
    """Describe one of the comparisons that a table's question names."""
    if not job.metrics:
        return f"{job.label}: {job.status}. {job.failure_reason or ''}"
    comparison = comparisons.by_pair.get((job, reference)) if reference else None
    if comparison and comparison.difference:
        return f"{job.label} {_describe_comparison(comparison, '{}')}."
    if not comparison:
        return f"{job.marked_label} has {_format_primary_score(job)}, and no reference row to be tested against."
    return (
        f"{job.marked_label} has {_format_primary_score(job)}, and {comparison.reference.marked_label} has "
        f"{_format_primary_score(comparison.reference)}. They were not tested, because {comparison.untested_reason}."
    )


def _format_primary_score(job: Job) -> str:
    """Format the name and the value of a job's primary metric, with its null value if it has one."""
    metric = job.scoring.primary_metric
    value = format_score(job.metrics[metric]) or "n/a"
    return f"{format_metric_name(metric)} {value}{format_null_value(job.metrics, metric)}"


def _collect_warnings(manifest: dict[str, Any], comparisons: SweepComparisons) -> list[str]:
    """List each distinct failure, cause of data leakage, note and untested comparison, with the rows that have it."""
    labels_by_warning: dict[str, list[str]] = {}
    is_all_synthetic = _is_all_synthetic(comparisons.jobs)
    for index, job in enumerate(comparisons.jobs):
        warnings = [_PARTLY_SYNTHETIC_WARNING] if job.is_synthetic and not is_all_synthetic else []
        warnings += list_synthetic_model_warnings(job.manifest, job.metrics) if "synthetic" in job.metrics else []
        warnings += [f"† Optimistic bias (data leakage): {reason}." for reason in job.metrics.get("optimistic", [])]
        repeat_advice = (
            "repeat=JOB_DIRECTORY (a numbered subdirectory of this sweep)"
            if comparisons.is_sweep
            else shlex.quote(f"repeat={manifest['runs'][index]['path']}")
        )
        notes = [note.replace(_REPEAT_ADVICE, repeat_advice) for note in job.metrics.get("notes", [])]
        warnings += notes if job.status == "ok" else [f"{job.status}: {job.failure_reason}"]
        if (comparison := comparisons.get_comparison(job)) and comparison.untested_reason:
            reference_label, reason = comparison.reference.label, comparison.untested_reason
            warnings.append(f"n/a: Not tested against {reference_label}, because {reason}.")
        elif comparison and not comparisons.is_sweep and not has_same_input_files(job, comparison.reference):
            warnings.append(_DIFFERENT_FILES_WARNING)
        for warning in warnings:
            labels_by_warning.setdefault(warning, []).append(job.label)
    warnings = _append_job_labels(labels_by_warning, comparisons.jobs)
    if manifest["status"] == "ok":
        return warnings
    return [f"This table is incomplete. {manifest['error'] or 'The sweep did not finish.'}", *warnings]


def _describe_label_definitions(jobs: list[Job]) -> list[str]:
    """List each distinct definition of the labels, with the jobs that use it."""
    labels_by_definition: dict[str, list[str]] = {}
    for job in jobs:
        for definition in job.metrics.get("labels", []):
            labels_by_definition.setdefault(definition, []).append(job.label)
    return _append_job_labels(labels_by_definition, [job for job in jobs if job.metrics])


def _append_job_labels(labels_by_text: dict[str, list[str]], jobs: list[Job]) -> list[str]:
    """Follow each text with the labels of the jobs that it applies to, unless it applies to all `jobs`."""
    return [
        text if len(labels) == len(jobs) else f"{text} Applies to {_join_job_labels(labels)}."
        for text, labels in labels_by_text.items()
    ]


def _join_job_labels(labels: list[str]) -> str:
    """Join `labels`, or give their number if there are more than `_MAX_LISTED_JOBS`."""
    return "; ".join(labels) if len(labels) <= _MAX_LISTED_JOBS else f"{len(labels)} rows"
