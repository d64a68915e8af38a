"""The order of the sections in the report of a sweep or of a comparison, and the files that accompany it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from stresspipe.report.methods import build_sentence_sections
from stresspipe.report.primary_result import get_primary_result
from stresspipe.report.rendering.documents import render_markdown
from stresspipe.report.rendering.pages import RenderedReport
from stresspipe.report.run import build_run_sections
from stresspipe.report.sections import Section
from stresspipe.report.sweep import breakdowns
from stresspipe.report.sweep.comparisons import SweepComparisons
from stresspipe.report.sweep.figures import build_figure_sections
from stresspipe.report.sweep.jobs import DIFFERENCES_FILE, Job, read_jobs
from stresspipe.report.sweep.lead_time import build_lead_time_sections, describe_curves, describe_lead_time_methods
from stresspipe.report.sweep.methods import describe_comparisons
from stresspipe.report.sweep.ranking import rank_jobs
from stresspipe.report.sweep.results import build_comparison_table, build_results_table
from stresspipe.report.sweep.summary import build_goal_sections, build_opening_section
from stresspipe.report.sweep.tables import build_difference_sections, build_score_sections, render_latex_tables
from stresspipe.utils.methods import METHODS_FILE, format_statements, serialize_sentences
from stresspipe.utils.outputs import (
    FORMAT_VERSION,
    Files,
    read_files,
    read_manifest,
    serialize_csv,
    write_manifest,
)

# The values of `action` in the manifest of a directory that has this report.
TABLE_ACTIONS = ("sweep", "compare")
_DIFFERENCE_TITLES = {"config": ("Config differences", "Key"), "provenance": ("Data and software differences", "Item")}


@dataclass(frozen=True)
class SweepReport:
    """The `sections` of a report, and the entries of its manifest.

    `primary_result` is that of the best row, or None if no row is ranked. `has_synthetic_data` is whether any row has.
    `lead_time_results` has the sentence of each lead-time curve.
    """

    sections: list[Section]
    primary_result: dict[str, Any] | None
    has_synthetic_data: bool
    lead_time_results: list[str]


def build_sweep_report(directory: Path) -> SweepReport:
    """Build the report of the sweep or the comparison in `directory`. Its sections carry every derived file."""
    manifest = read_manifest(directory)
    jobs = read_jobs(directory, manifest)
    comparisons = SweepComparisons(jobs, manifest)
    rankings = rank_jobs(comparisons)
    table = build_results_table(comparisons, rankings)
    opening, score_sections = build_opening_section(manifest, comparisons, rankings), build_score_sections(table)
    lead_time_sections = build_lead_time_sections(comparisons.lead_curves)
    sections = [opening, *lead_time_sections, *build_difference_sections(comparisons, table), *score_sections]
    statements = [*describe_lead_time_methods(comparisons.lead_curves), *describe_comparisons(comparisons, rankings)]
    if comparisons.is_sweep:
        study_sections, study_statements = breakdowns.build_cross_study_sections(jobs)
        statements += study_statements
        sections += [
            *study_sections,
            *build_goal_sections(comparisons),
            *breakdowns.build_split_half_sections(_select_jobs(comparisons, "halves")),
            *breakdowns.build_learning_curve_sections(_select_jobs(comparisons, "learning_curve")),
            *breakdowns.build_range_sections(table),
        ]
    else:
        sections += _build_run_difference_sections(directory, jobs)
    sections += [*build_figure_sections(jobs), *_build_requested_figure_sections(comparisons)]
    files: Files = {
        "table.csv": serialize_csv(table),
        "comparisons.csv": serialize_csv(build_comparison_table(comparisons)),
        "table.md": render_markdown(sections),
        "table.tex": render_latex_tables(comparisons, rankings, table, lead_time_sections, opening.all_warnings),
    }
    score_sections[-1].files = files
    if sentences := format_statements(statements):
        methods, *references = build_sentence_sections(sentences, [])
        methods.footnotes = ["Each row's own report describes its data, predictors, model and validation."]
        methods.files = {METHODS_FILE: serialize_sentences(sentences)}
        sections += [methods, *references]
    primary_result = _get_labelled_result(rankings[0].best) if rankings else None
    return SweepReport(
        sections, primary_result, any(job.is_synthetic for job in jobs), describe_curves(comparisons.lead_curves)
    )


def write_sweep_report(directory: Path) -> list[Section]:
    """Write the report and the tables in `directory`, record the best row in its manifest, and return the sections."""
    manifest, report = read_manifest(directory), build_sweep_report(directory)
    RenderedReport.from_sections(report.sections).write(manifest, directory)
    if manifest["format_version"] == FORMAT_VERSION and manifest["status"] != "running":
        entries: dict[str, Any] = {"primary_result": report.primary_result, "synthetic": report.has_synthetic_data}
        entries |= {"lead_time_results": report.lead_time_results} if report.lead_time_results else {}
        write_manifest(directory, manifest | entries)
    return report.sections


def _get_labelled_result(job: Job) -> dict[str, Any]:
    """Return the primary result of `job` with its label. As in the index, formats 1 to 3 give no conclusion."""
    result = get_primary_result(job.metrics) | {"label": job.label}
    return result | {"conclusion": None} if job.manifest["format_version"] < 4 else result


def _select_jobs(comparisons: SweepComparisons, goal_key: str) -> list[Job]:
    """Select the jobs with scores whose experiment any goal lists under `goal_key`."""
    names = {name for goal in comparisons.goals for name in goal[goal_key]}
    return [job for job in comparisons.jobs if job.metrics and job.name in names]


def _build_requested_figure_sections(comparisons: SweepComparisons) -> list[Section]:
    """Repeat the plots of the first job of each experiment in a goal's `show`, so that they get figure files."""
    first_jobs: dict[str, Job] = {}
    for job in _select_jobs(comparisons, "show"):
        first_jobs.setdefault(job.name, job)
    sections = []
    for job in first_jobs.values():
        plots = [
            plot for section in build_run_sections(job.manifest, read_files(job.directory)) for plot in section.plots
        ]
        plots = breakdowns.prefix_plot_names(plots, job)
        sections.append(Section(f"Figures of {job.label}", plots=plots, in_terminal=False))
    return sections


def _build_run_difference_sections(directory: Path, jobs: list[Job]) -> list[Section]:
    """Tabulate the config keys, the data fingerprints and the versions that differ between the compared runs."""
    differences, sections = json.loads((directory / DIFFERENCES_FILE).read_bytes()), []
    for group, (title, key_title) in _DIFFERENCE_TITLES.items():
        if values_by_key := differences[group]:
            rows = [[key, *map(_format_value, values)] for key, values in values_by_key.items()]
            table = pd.DataFrame(rows, columns=[key_title, *(job.label for job in jobs)])
            sections.append(Section(title, table=table))
        elif group == "config":
            sections.append(Section(title, ["The configs are the same, apart from keys that depend on the machine."]))
    return sections


def _format_value(value: object) -> str:
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
