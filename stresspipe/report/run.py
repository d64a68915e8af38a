"""The report of a single run: the order of its sections."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stresspipe.evaluation.description import describe_sample_size
from stresspipe.evaluation.scoring import get_run_scoring
from stresspipe.report.backtest import build_backtest_sections
from stresspipe.report.calibration import build_calibration_sections
from stresspipe.report.chaos import build_chaos_sections
from stresspipe.report.coefficients import build_coefficient_sections
from stresspipe.report.cohort import build_cohort_sections, format_exclusions
from stresspipe.report.decisions import build_decision_sections
from stresspipe.report.diagnostics import build_diagnostic_sections
from stresspipe.report.forecast import build_forecast_sections
from stresspipe.report.inspection import build_inspection_sections
from stresspipe.report.meta_analysis import build_meta_analysis_section
from stresspipe.report.methods import build_methods_sections
from stresspipe.report.model_card import build_model_card
from stresspipe.report.participant_scores import build_participant_score_sections
from stresspipe.report.prediction.page import build_prediction_sections
from stresspipe.report.primary_result import describe_primary_result
from stresspipe.report.rendering.pages import RenderedReport, render_participant_pages
from stresspipe.report.scores import build_score_sections
from stresspipe.report.sections import (
    Section,
    format_count,
    format_data_name,
    has_synthetic_data,
    list_synthetic_model_warnings,
)
from stresspipe.report.subgroups import build_subgroup_sections
from stresspipe.report.tripod import build_checklist_sections
from stresspipe.serialization.migrations.runs import read_metrics
from stresspipe.utils.cache import Cache
from stresspipe.utils.labels import format_model_name
from stresspipe.utils.outputs import Files, serialize_json, write_files

type SectionLoader = Callable[[], list[Section]]
_TASK_TITLES = {"detect": "Detection", "forecast": "Forecast"}
# No section reads these, which differ between identical runs.
_VOLATILE_MANIFEST_KEYS = ("started", "seconds", "reused_folds", "command")


def build_run_sections(manifest: dict[str, Any], files: Files) -> list[Section]:
    """Build the report sections of a single run from its manifest and its output files."""
    if manifest["action"] == "inspect":
        return build_inspection_sections(manifest, files)
    if manifest["action"] == "predict":
        return build_prediction_sections(manifest, files)
    metrics = read_metrics(manifest, files)
    sections = [_build_opening_section(manifest, metrics)]
    if "studies" in metrics:
        scoring = get_run_scoring(metrics)
        # A study's scores lack the keys that say what its rows are.
        target_keys = {key: metrics.get(key) for key in ("task", "target", "episode_hours")}
        studies = {name: target_keys | scores for name, scores in metrics["studies"].items()}
        sections.append(build_meta_analysis_section("Scores by study", studies, scoring, metrics["confidence"]))
    sections += build_participant_score_sections(metrics, files)
    sections += build_score_sections(manifest, metrics)
    if manifest["action"] == "backtest":
        sections += build_backtest_sections(metrics)
    if metrics["task"] == "forecast":
        sections += build_forecast_sections(metrics, files)
    sections += [*build_calibration_sections(metrics), *build_decision_sections(metrics)]
    sections += build_subgroup_sections(metrics)
    sections += build_diagnostic_sections(metrics, files)
    sections += build_chaos_sections(manifest, metrics, files)
    if manifest["action"] == "fit":
        sections.append(build_model_card(manifest, metrics, files))
    sections += build_coefficient_sections(metrics, files)
    sections += build_cohort_sections(metrics)
    sections += build_methods_sections(manifest, metrics, files)
    return sections + build_checklist_sections(manifest, metrics, files, sections)


def write_run_report(
    manifest: dict[str, Any], files: Files, output_directory: Path, cache: Cache, *, with_figure_files: bool
) -> SectionLoader:
    """Write a run's report and its participants' pages, from its manifest and its other `files`.

    Return a function that gives the report's sections. They are built at most once, and for a cached report only if
    that function is called.
    """
    load_sections = functools.cache(lambda: build_run_sections(manifest, files))
    stable_entries = {key: value for key, value in manifest.items() if key not in _VOLATILE_MANIFEST_KEYS}
    report = cache.get_or_compute(
        cache.make_key("report", serialize_json(stable_entries), files, with_figure_files),
        lambda: RenderedReport.from_sections(load_sections(), with_figure_files),
    )
    report.write(manifest, output_directory)
    if manifest["action"] == "predict":
        write_files(output_directory, render_participant_pages(manifest, files))
    return load_sections


def _build_opening_section(manifest: dict[str, Any], metrics: dict[str, Any]) -> Section:
    """Build the first section of an evaluation: its primary result, what was evaluated, and its warnings."""
    model_name, sample_size = format_model_name(manifest["model"]), describe_sample_size(metrics)
    if manifest["action"] == "validate":
        name, design = "Validation", f"Saved model: {model_name}. Tested on {sample_size}, without refitting."
    else:
        name = manifest["experiment"] or _TASK_TITLES[metrics["task"]]
        name = f"{name}, backtested" if manifest["action"] == "backtest" else name
        design = f"Model: {model_name}. Tested on {sample_size}, in {format_count(metrics['folds'], 'fold')}."
    return Section(
        f"{name} on {format_data_name(manifest, metrics)}",
        [" ".join([design, *metrics["labels"]]), f"Excluded: {format_exclusions(metrics)}."],
        warnings=[
            *list_synthetic_model_warnings(manifest, metrics),
            *(f"Optimistic bias (data leakage): {reason}." for reason in metrics["optimistic"]),
            *metrics["notes"],
        ],
        is_synthetic=has_synthetic_data(manifest, metrics),
        summary=describe_primary_result(metrics),
    )
