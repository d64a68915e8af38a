"""The table and the forest plots of several studies' scores, with their random-effects summary."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from stresspipe.evaluation.comparison import NULL_SUFFIX
from stresspipe.evaluation.meta_analysis import run_meta_analysis
from stresspipe.evaluation.scoring import Scoring
from stresspipe.report.charts import Axis, ForestChart
from stresspipe.report.estimates import format_difference_title, get_row_count_title
from stresspipe.report.sections import Plot, Section, format_estimate, format_null_value, format_percent, format_score
from stresspipe.utils.labels import METRIC_TITLES, capitalize_first, format_baseline_name, format_metric_name

# The content of each study's metrics.json, by the study's name.
type MetricsByStudy = Mapping[str, Mapping[str, Any]]
_SUMMARY_LABEL = "Random effects"
_SCORE_COLUMNS, _DIFFERENCE_COLUMNS = ["score", "score_low", "score_high"], ["lead", "lead_low", "lead_high"]
_COLUMNS = (
    *("study", "people", "rows", "metric", *_SCORE_COLUMNS, "score" + NULL_SUFFIX, "interval_coverage", "lead_metric"),
    *("lead_baseline", "model_score", "baseline_score", *_DIFFERENCE_COLUMNS),
    *("mean_score", "between", "new_study_low", "new_study_high"),
)


def pool_studies(metrics_by_study: MetricsByStudy, scoring: Scoring, confidence: float) -> dict[str, Any]:
    """Run `run_meta_analysis`. Differences from the baselines are not pooled if their metrics differ."""
    summary = run_meta_analysis(list(metrics_by_study.values()), scoring.primary_metric, confidence)
    metric_names = {metrics["lead"]["metric"] for metrics in metrics_by_study.values() if metrics.get("lead")}
    return summary if len(metric_names) == 1 else summary | {"lead": None}


def tabulate_studies(metrics_by_study: MetricsByStudy, scoring: Scoring, confidence: float) -> pd.DataFrame:
    """Tabulate each study's primary metric and its test against the baselines. The last row is their summary."""
    metric = scoring.primary_metric
    rows = [{"study": study, **_collect_study_values(metrics, metric)} for study, metrics in metrics_by_study.items()]
    mean_score = pd.Series([row["score"] for row in rows], dtype=float).mean()
    summary_row = {"study": _SUMMARY_LABEL, "mean_score": mean_score}
    summary = pool_studies(metrics_by_study, scoring, confidence)
    if pooled := summary[metric]:
        summary_row |= zip(_SCORE_COLUMNS, (pooled["value"], *pooled["interval"]), strict=True)
        summary_row |= zip(("new_study_low", "new_study_high"), pooled["new_study"], strict=True)
        summary_row["between"] = pooled["between"]
    if pooled := summary["lead"]:
        summary_row |= zip(_DIFFERENCE_COLUMNS, (pooled["value"], *pooled["interval"]), strict=True)
        summary_row["lead_metric"] = next(row["lead_metric"] for row in rows if "lead_metric" in row)
    return pd.DataFrame([*rows, summary_row], columns=_COLUMNS).assign(metric=metric)


def build_meta_analysis_section(
    title: str, metrics_by_study: MetricsByStudy, scoring: Scoring, confidence: float
) -> Section:
    """Build the table and forest plots of each study's primary metric and its difference from the best baseline."""
    table, primary_title = (
        tabulate_studies(metrics_by_study, scoring, confidence),
        METRIC_TITLES[scoring.primary_metric],
    )
    row_nouns = dict.fromkeys(get_row_count_title(dict(metrics)).lower() for metrics in metrics_by_study.values())
    display = pd.DataFrame({"Study": table["study"]})
    for name, count_title in (("people", "Participants"), ("rows", capitalize_first(" or ".join(row_nouns)))):
        display[count_title] = table[name].map("{:,.0f}".format, na_action="ignore")
    display[primary_title] = table.apply(
        lambda row: format_estimate(*row[_SCORE_COLUMNS]) + format_null_value(row, "score"), axis=1
    )
    if table["interval_coverage"].notna().any():
        display["Coverage"] = table["interval_coverage"].map(format_score)
    display["Strongest baseline"] = table["lead_baseline"].map(format_baseline_name, na_action="ignore")
    plots = [_build_forest_plot("studies", table, _SCORE_COLUMNS, Axis(primary_title), confidence)]
    for index, (metric_name, rows) in enumerate(table.groupby("lead_metric", sort=False)):
        metric_title = METRIC_TITLES[metric_name]
        difference_title = format_difference_title(scoring.get_paired_metric(metric_name))
        if metric_name != scoring.primary_metric:
            display[metric_title] = rows["model_score"].map(format_score)
        display[f"Baseline {metric_title}"] = rows["baseline_score"].map(format_score)
        display[difference_title] = rows[_DIFFERENCE_COLUMNS].apply(lambda row: format_estimate(*row, sign="+"), axis=1)
        name = f"study_differences_{index + 1}" if index else "study_differences"
        plots.append(
            _build_forest_plot(name, rows, _DIFFERENCE_COLUMNS, Axis(difference_title, reference=0), confidence)
        )
    footnote = (
        f"Brackets are {format_percent(confidence)} confidence intervals. A positive gain or reduction favours the "
        "model over the study's strongest naive baseline."
    )
    if any((metrics.get("lead") or {}).get("corrected_for") for metrics in metrics_by_study.values()):
        footnote += " A study's negative difference has its upper limit corrected for the choice among the baselines."
    paragraph = _describe_summary(table.iloc[-1], len(metrics_by_study), confidence)
    return Section(title, [paragraph], display.fillna(""), plots, footnotes=[footnote])


def _collect_study_values(metrics: Mapping[str, Any], metric: str) -> dict[str, Any]:
    """Collect a study's sample size, its value of `metric`, and both sides of its paired test."""
    values = {key: metrics[key] for key in ("people", "rows", "interval_coverage") if key in metrics}
    values |= zip(_SCORE_COLUMNS, (metrics[metric], *metrics["intervals"][metric]), strict=True)
    values["score" + NULL_SUFFIX] = metrics.get(metric + NULL_SUFFIX)
    if difference := metrics.get("lead"):
        tested_metric, baseline = difference["metric"], difference["baseline"]
        values |= zip(_DIFFERENCE_COLUMNS, (difference[key] for key in ("value", "low", "high")), strict=True)
        values |= {"lead_metric": tested_metric, "lead_baseline": baseline, "model_score": metrics[tested_metric]}
        values["baseline_score"] = metrics["baselines"][baseline][tested_metric]
    return values


def _describe_summary(summary: pd.Series, study_count: int, confidence: float) -> str:
    """State the unweighted mean of the primary metric and its heterogeneity, from the last row of the table."""
    mean_score = format_score(summary["mean_score"]) or "undefined"
    text = f"The mean {format_metric_name(summary['metric'])} of these {study_count} studies is {mean_score}."
    if pd.isna(summary["between"]):
        return text
    between, low, high = map(format_score, summary[["between", "new_study_low", "new_study_high"]])
    return (
        f"{text} The between-study SD is {between}, and the {format_percent(confidence)} prediction interval for the "
        f"true value of a new study is {low} to {high}."
    )


def _build_forest_plot(name: str, rows: pd.DataFrame, columns: list[str], axis: Axis, confidence: float) -> Plot:
    """Plot the value and the bounds in `columns` of `rows`, which are from `tabulate_studies`."""
    estimates = rows[columns].set_axis(["value", "low", "high"], axis=1).assign(is_summary=rows["people"].isna())
    caption = f"{axis.label} of each study, with its {format_percent(confidence)} confidence interval."
    if estimates.loc[estimates["is_summary"], "value"].notna().any():
        caption += " The black marker is the random-effects summary."
    return Plot(name, caption, ForestChart(estimates.set_axis(rows["study"]), axis), (5, 1.1 + 0.22 * len(rows)))
