"""The table of an evaluation's scores, with a row for the model and for each baseline."""

from typing import Any

import pandas as pd

from stresspipe.evaluation.description import get_row_noun
from stresspipe.evaluation.metrics import FOLD_MEAN_SUFFIX
from stresspipe.evaluation.scoring import get_run_scoring, has_span_labels
from stresspipe.report.sections import Section, format_estimate, format_null_value, format_percent, format_score
from stresspipe.utils.labels import (
    METRIC_TITLES,
    capitalize_first,
    format_baseline_name,
    format_metric_name,
    format_model_name,
)
from stresspipe.utils.terms import apply_target_terms

_METRIC_DEFINITIONS = {
    "auc_within": "AUC within: the AUC computed within each participant.",
    "brier": "Brier: the mean squared error of the probabilities; lower is better.",
    "rps": "RPS: the ranked probability score; lower is better.",
    "skill": "Skill: the proportional reduction in squared error relative to the participant's expanding mean.",
    "r_within": "r within: the correlation of predicted with observed values within a participant.",
}
_NULL_VALUE_NOTE = (
    "AUC is biased for predictors that read earlier responses. Compare it with its null value, not with 0.5: that is "
    "the same predictor's AUC on responses permuted within each participant."
)
_WINDOW_AUC_NOTE = (
    "A window with more responses is more often high, so the time of day alone can raise the null value above 0.5."
)
_WINDOW_SKILL_NOTE = "The expanding mean is shifted by the mean difference between a window's outcome and one response."
_SPAN_NOTE = (
    "Labels are constant over spans, so baselines that read earlier responses are not applicable. The elapsed-time "
    "baseline uses only the time since the start of the participant's first span."
)


def build_score_sections(manifest: dict[str, Any], metrics: dict[str, Any]) -> list[Section]:
    """Build the score table, and that of the means over folds if published scores are to be compared with those."""
    has_fold_means = get_run_scoring(metrics).primary_metric + FOLD_MEAN_SUFFIX in metrics
    table = _build_score_table(manifest, metrics, {} if has_fold_means else manifest["published"])
    footnotes = _write_footnotes(metrics, has_folds=manifest["action"] != "validate")
    sections = [Section("Scores", _describe_other_scores(metrics), table, footnotes=footnotes)]
    if has_fold_means and metrics["folds"] > 1:
        paragraph = "The scores above are pooled over all days. These are means of the per-fold scores."
        if manifest["published"]:
            paragraph += " The published scores appear to be such means."
        table = _build_score_table(manifest, metrics, manifest["published"], FOLD_MEAN_SUFFIX)
        sections.append(Section("Means over folds", [paragraph], table, in_terminal=bool(manifest["published"])))
    return sections


def _build_score_table(
    manifest: dict[str, Any], metrics: dict[str, Any], published: dict[str, float], suffix: str = ""
) -> pd.DataFrame:
    """Tabulate the model, the baselines and the `published` scores on the metrics whose names end in `suffix`.

    The primary metric comes first, with its confidence interval, and the metric of the paired test second.
    """
    primary_metric = get_run_scoring(metrics).primary_metric
    ordered_names = dict.fromkeys([primary_metric, metrics["lead_metric"], *METRIC_TITLES])
    names = [name for name in ordered_names if name + suffix in metrics]
    strongest_baseline = (metrics.get("lead") or {}).get("baseline")
    scores_by_label = {f"Model: {format_model_name(manifest['model'])}": metrics} | {
        f"{'Strongest baseline' if name == strongest_baseline else 'Baseline'}: {format_baseline_name(name)}": scores
        for name, scores in metrics["baselines"].items()
    }
    scores_by_label["Published"] = {name + suffix: value for name, value in published.items()}

    def format_cell(scores: dict[str, Any], name: str) -> str:
        intervals = scores.get("intervals", {}) if name == primary_metric else {}
        estimate = format_estimate(scores.get(name + suffix), *intervals.get(name + suffix, (None, None)))
        return estimate + format_null_value(scores, name)

    rows = [
        [label, *(format_cell(scores, name) for name in names)]
        for label, scores in scores_by_label.items()
        if primary_metric + suffix in scores
    ]
    return pd.DataFrame(
        rows, columns=["", *(apply_target_terms(METRIC_TITLES[name], metrics["target"]) for name in names)]
    )


def _write_footnotes(metrics: dict[str, Any], has_folds: bool) -> list[str]:
    """Explain the table's intervals, the aggregation of each metric, the less common metrics and the null values."""
    confidence = format_percent(metrics["confidence"])
    if "studies" in metrics:
        notes = [f"Scores are means over studies, with a {confidence} confidence interval."]
        if "mae" in metrics and "mapped_scale" in metrics:
            notes.append(f"MAE, RMSE, interval width and bias are on the common scale, {metrics['mapped_scale']}.")
    else:
        notes = [f"Brackets: {confidence} confidence interval over participants."] if metrics["people"] > 1 else []
    titles_by_method: dict[str, list[str]] = {}
    for name, method in get_run_scoring(metrics).aggregation.items():
        if name in METRIC_TITLES and name in metrics:
            method = method if has_folds or "folds" not in method else "pooled over rows"
            titles_by_method.setdefault(method.replace("rows", "predictions"), []).append(METRIC_TITLES[name])
    scope = " within each study" if "studies" in metrics else ""
    notes += [f"{method.capitalize()}{scope}: {', '.join(titles)}." for method, titles in titles_by_method.items()]
    if has_folds and (auc_fold_count := metrics.get("folds_with_auc", metrics["folds"])) < metrics["folds"]:
        notes.append(f"AUC is defined in the {auc_fold_count} of {metrics['folds']} folds that have both classes.")
    notes += [definition for name, definition in _METRIC_DEFINITIONS.items() if name in metrics]
    footnotes = [" ".join(notes)]
    if any("auc_null" in scores for scores in metrics["baselines"].values()):
        footnotes.append(_NULL_VALUE_NOTE)
    if metrics.get("episode_hours"):
        footnotes.append(_WINDOW_AUC_NOTE if "auc" in metrics else _WINDOW_SKILL_NOTE)
    if has_span_labels(metrics):
        footnotes.append(_SPAN_NOTE)
    return [apply_target_terms(footnote, metrics["target"]) for footnote in footnotes]


def _describe_other_scores(metrics: dict[str, Any]) -> list[str]:
    """Describe the scores that have no column: interval coverage, the mean prediction, and variation over seeds."""
    paragraphs = []
    if "interval_coverage" in metrics:
        paragraphs.append(
            f"The {format_percent(metrics['interval_nominal'])} prediction intervals cover "
            f"{metrics['interval_coverage']:.0%} of the {get_row_noun(metrics)}, with a mean width of "
            f"{metrics['interval_width']:.2f} scale points."
        )
    if "mean_probability" in metrics:
        paragraphs.append(
            f"The mean predicted probability of high is {metrics['mean_probability']:.0%}, and its observed prevalence "
            f"is {metrics['high_share']:.0%}."
        )
    if "bias" in metrics:
        paragraphs.append(f"Bias (mean of predicted minus observed): {format_score(metrics['bias'], '+')}.")
    if seed_summary := metrics.get("over_seeds"):
        metric = get_run_scoring(metrics).primary_metric
        mean, std = (format_score(seed_summary[statistic][metric]) for statistic in ("mean", "sd"))
        paragraphs.append(
            f"{capitalize_first(format_metric_name(metric))} over {seed_summary['seeds']} seeds: mean {mean}, SD {std}."
        )
    return [apply_target_terms(paragraph, metrics["target"]) for paragraph in paragraphs]
