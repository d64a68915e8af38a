"""The sections on the score by lead time: each curve's result, tables and plots."""

from collections.abc import Mapping
from dataclasses import replace
from string.templatelib import Template

import numpy as np
import pandas as pd

from stresspipe.report.charts import Axis, LineChart, Series
from stresspipe.report.estimates import format_cell, format_difference_title
from stresspipe.report.outcome import Outcome, format_hours
from stresspipe.report.sections import Plot, Section, format_p_value, format_percent
from stresspipe.report.sweep.comparisons import find_pairing_conflict
from stresspipe.report.sweep.jobs import format_row_unit
from stresspipe.report.sweep.lead_curves import (
    CONSTANT,
    EWMA,
    EXPANDING_MEAN,
    MODEL,
    STRONGEST,
    TESTED_REFERENCES,
    LeadCurve,
)
from stresspipe.utils.labels import METRIC_TITLES, capitalize_first, format_baseline_name, format_metric_name
from stresspipe.utils.methods import Statement, Topic, format_statements

_LEAD_TITLE = "Hours ahead"
_SERIES_NAMES = {
    MODEL: "model",
    STRONGEST: "strongest baseline",
    EWMA: "EWMA",
    EXPANDING_MEAN: "expanding mean",
    CONSTANT: "constant prediction",
}
_REFERENCE_PHRASES = {
    CONSTANT: "the constant prediction",
    STRONGEST: "the strongest baseline",
    EXPANDING_MEAN: "the participant's expanding mean",
}
_PLOT_SIZE = (7, 3.8)
# The fraction of the distance between two leads over which the series' error bars are spread.
_DODGE_WIDTH = 0.3
_AXIS_NOTE = "The lead times are evenly spaced on the axis."


def describe_curves(curves: list[LeadCurve]) -> list[str]:
    """State the result of each curve, after its label if there are several."""
    return [(f"{curve.label}: " if len(curves) > 1 else "") + _describe_horizons(curve) for curve in curves]


def _describe_horizons(curve: LeadCurve) -> str:
    """State in one sentence up to which lead the model is significantly better than each reference."""
    table, outcome = curve.table, Outcome.from_metrics(curve.first.metrics)
    better_phrases: list[str] = []
    other_references: dict[float, list[str]] = {}
    for reference, phrase in _REFERENCE_PHRASES.items():
        if (leads := table["lead_hours"][table[f"{reference}_p"].notna()]).empty:
            continue
        if np.isnan(horizon := table[f"{reference}_horizon_hours"].iloc[0]):
            other_references.setdefault(leads.min(), []).append(phrase)
        else:
            extent = f"up to {format_hours(horizon)} ahead" if horizon else "only with no lead time"
            better_phrases.append(f"than {phrase} {extent}{' (the longest tested)' if horizon == leads.max() else ''}")
    predicates = [t"is significantly better {better_phrases:;}"] if better_phrases else []
    predicates += [
        t"is not significantly better than {phrases:or} at the shortest lead time, {format_hours(lead)}"
        for lead, phrases in other_references.items()
    ]
    subject = f"In predicting {outcome.describe_without_lead()}, the model"
    if not predicates:
        return f"{subject} was not tested against the baselines: too few participants have a defined score."
    predicate = t"{predicates[0]}; but it {predicates[1:]}" if better_phrases and other_references else t"{predicates}"
    leakage_note = " Data leakage makes this result optimistic." if curve.first.metrics["optimistic"] else ""
    return _format_template(
        t"{subject}, tested on the {format_metric_name(curve.test_metric.name)}, {predicate}.{leakage_note}"
    )


def build_lead_time_sections(curves: list[LeadCurve]) -> list[Section]:
    """Build the scores and the tests of each curve, after a plot of the curves that have the same test data."""
    sections = []
    if plots := _build_overlay_plots(curves):
        sections.append(Section("Models by lead time", plots=plots, in_terminal=False))
    for index, curve in enumerate(curves):
        title_suffix = f": {curve.label}" if len(curves) > 1 else ""
        file_suffix = f"_{index + 1}" if index else ""
        sections += [
            replace(
                section,
                title=section.title + title_suffix,
                plots=[replace(plot, name=plot.name + file_suffix) for plot in section.plots],
                row_links=[job.report_url for job in curve.jobs],
            )
            for section in (_build_score_section(curve), *_build_test_sections(curve))
        ]
    return sections


def describe_lead_time_methods(curves: list[LeadCurve]) -> list[Statement]:
    """Describe the design of the curves, and the tests that gave their horizons."""
    statements: dict[object, Statement] = {}
    for curve in curves:
        leads = [f"{job.lead_hours:g}" for job in curve.scored_jobs]
        template = t"The model and the baselines were refitted and tested at lead times of {leads} hours."
        statements[tuple(leads)] = Statement(Topic.VALIDATION, template)
        if not (references := _list_tested_references(curve)):
            continue
        phrases, metric_name = [_REFERENCE_PHRASES[name] for name in references], curve.test_metric.name
        is_pooled = "studies" in curve.first.metrics
        pooling = t", pooled over studies by random-effects meta-analysis [@dersimonian; @hartung]"
        template = (
            t"At each lead time, the model's {format_metric_name(metric_name)} was compared with that of {phrases}, "
            t"by two-sided t tests of the paired differences with jackknife variances over participants "
            t"[@efron]{pooling if is_pooled else t''}. The lead times were tested in a fixed sequence from the "
            t"shortest, until the model was not significantly better at the {curve.significance_level:g} level. "
            t"Other significant differences were reported after Holm's correction [@holm] over the lead times."
        )
        statements[metric_name, is_pooled, curve.significance_level, *phrases] = Statement(Topic.ANALYSIS, template)
    return list(statements.values())


def _format_template(template: Template) -> str:
    return format_statements([Statement(Topic.ANALYSIS, template)])[0].text


def _list_tested_references(curve: LeadCurve) -> list[str]:
    return [name for name in TESTED_REFERENCES if curve.table[f"{name}_p"].notna().any()]


def _get_estimates(curve: LeadCurve, column: str) -> pd.DataFrame:
    """Return `column` of the curve's table with its two bounds, indexed by lead."""
    return curve.table.set_index("lead_hours")[[column, f"{column}_low", f"{column}_high"]]


def _format_score_cell(*estimate: float) -> str:
    """Format a score, with its bounds if they are given, to as many decimals as a difference has."""
    return format_cell(*estimate, sign="+").replace("+", "")


def _create_display_table(curve: LeadCurve, cells_by_title: Mapping[str, list[str]]) -> pd.DataFrame:
    """Tabulate the cells of `curve.scored_jobs`. The row of any other job shows its status."""
    table = pd.DataFrame(cells_by_title, index=curve.scored_jobs).reindex(curve.jobs).fillna("")
    table.loc[[not job.metrics for job in curve.jobs], table.columns[0]] = [
        job.status for job in curve.jobs if not job.metrics
    ]
    table.insert(0, _LEAD_TITLE, [f"{job.lead_hours:g}" for job in curve.jobs])
    return table


def _build_chart(estimates_by_label: Mapping[str, pd.DataFrame], y_axis: Axis, reference_label: str = "") -> LineChart:
    """Chart each table of `_get_estimates`. The one labelled `reference_label` is a grey line without intervals."""
    leads = np.unique(np.concatenate([estimates.index for estimates in estimates_by_label.values()]))
    series, series_count = [], len(estimates_by_label)
    for index, (label, estimates) in enumerate(estimates_by_label.items()):
        x, (y, low, high) = np.searchsorted(leads, estimates.index), estimates.to_numpy().T
        offset = _DODGE_WIDTH * (index - (series_count - 1) / 2) / series_count
        series.append(
            Series(x, y, label, "reference")
            if label == reference_label
            else Series(x + offset, y, label, marker="filled", interval=(low, high))
        )
    ticks = {float(index): f"{lead:g}" for index, lead in enumerate(leads)}
    return LineChart(series, Axis(_LEAD_TITLE, ticks=ticks), y_axis)


def _describe_score_plot(curve: LeadCurve) -> str:
    return (
        f"{capitalize_first(format_metric_name(curve.score_name))} by lead time (lower is better), with "
        f"{format_percent(curve.first.metrics['confidence'])} confidence intervals. {_AXIS_NOTE}"
    )


def _build_score_section(curve: LeadCurve) -> Section:
    """Build the table and the plot of the scores of the model and of its references."""
    table, jobs, unit = curve.table, curve.scored_jobs, format_row_unit(curve.scored_jobs)
    estimates = {
        capitalize_first(name): _get_estimates(curve, f"{prefix}_score")
        for prefix, name in _SERIES_NAMES.items()
        if table[f"{prefix}_score"].notna().any()
    }
    model_title, *reference_titles = estimates
    cells = {
        model_title: [_format_score_cell(*row) for row in estimates[model_title].to_numpy()],
        **{title: list(map(_format_score_cell, estimates[title].iloc[:, 0])) for title in reference_titles},
        capitalize_first(unit): [f"{job.metrics['rows']:,}" for job in jobs],
    }
    leads_by_baseline = table.groupby("strongest_baseline", sort=False)["lead_hours"].agg(list)
    strongest_phrases = [
        t"the {_SERIES_NAMES[CONSTANT] if name == curve.constant_baseline else format_baseline_name(str(name))} at "
        t"{[f'{lead:g}' for lead in leads]} h"
        for name, leads in leads_by_baseline.items()
    ]
    metric_name = format_metric_name(curve.score_name)
    short_lead_note = (
        "Any lead time withholds the response that opens the window"
        if Outcome.from_metrics(curve.first.metrics).episode_hours
        else "A lead time shorter than the interval between prompts withholds no earlier prompt"
    )
    footnotes = [
        f"Each cell is the {metric_name}; lower is better. Brackets are "
        f"{format_percent(curve.first.metrics['confidence'])} confidence intervals over "
        f"{'studies, whose scores are averaged' if 'studies' in curve.first.metrics else 'participants'}.",
        f"The baselines' inputs end when the model's do. {short_lead_note}, and a long one leaves a participant's "
        f"first {unit} without a history.",
        _describe_test_data(curve),
        _format_template(t"The strongest baseline is {strongest_phrases:;}."),
    ]
    estimates.pop(capitalize_first(_SERIES_NAMES[EXPANDING_MEAN]), None)
    chart = _build_chart(estimates, Axis(METRIC_TITLES[curve.score_name]), capitalize_first(_SERIES_NAMES[CONSTANT]))
    caption = f"{_describe_score_plot(curve)} Overlap of these intervals is not a test: see the paired differences."
    return Section(
        f"{capitalize_first(metric_name)} by lead time",
        table=_create_display_table(curve, cells),
        plots=[Plot("lead_time", caption, chart, _PLOT_SIZE)],
        footnotes=[" ".join(footnotes)],
    )


def _describe_test_data(curve: LeadCurve) -> str:
    """State whether all leads were tested on the same rows and labels."""
    first, unit = curve.first, format_row_unit(curve.scored_jobs)
    if Outcome.from_metrics(first.metrics).has_expanding_threshold:
        return (
            "The labels differ between lead times, because the threshold is the mean of the responses before the "
            "inputs end. Compare scores only at one lead time."
        )
    if all(job.has_rows_of(first) and first.has_rows_of(job) for job in curve.scored_jobs):
        return f"Every lead time was tested on the same {unit}."
    return f"The tested {unit} differ between lead times. Compare scores only at one lead time."


def _build_test_sections(curve: LeadCurve) -> list[Section]:
    """Build the table and the plot of the model's paired differences from each reference, if it was tested."""
    if not (references := _list_tested_references(curve)):
        return []
    estimates, cells = {}, {}
    for reference in references:
        title = f"Against {_SERIES_NAMES[reference]}"
        estimates[title] = _get_estimates(curve, f"{reference}_difference")
        cells[title] = [format_cell(*row, sign="+") for row in estimates[title].to_numpy()]
    title, confidence = format_difference_title(curve.test_metric), format_percent(curve.first.metrics["confidence"])
    footnotes = [
        f"{title}: a positive value favours the model. Brackets are {confidence} confidence intervals of the paired "
        "difference, not adjusted over lead times. The result counts consecutive significant lead times from the "
        "shortest, and a difference that is not significant may still exist."
    ]
    if "studies" in curve.first.metrics:
        footnotes.append("Each difference is a random-effects summary over studies, each with its own baselines.")
    elif (curve.table[f"{STRONGEST}_difference"] < 0).any():
        footnotes.append("The upper limit of a loss to the strongest baseline is corrected for the choice of baseline.")
    if curve.score_name != curve.test_metric.name:
        footnotes.append(f"The skill score covers the {format_row_unit(curve.scored_jobs)} with an expanding mean.")
    if (outcome := Outcome.from_metrics(curve.first.metrics)).episode_hours or outcome.has_expanding_threshold:
        footnotes.append(
            "This outcome is partly predictable even from independent responses, which the strongest baseline allows "
            "for. A gain over a simpler reference is therefore no evidence of predictable change."
        )
    elif EXPANDING_MEAN in references:
        footnotes.append(
            "The expanding mean reflects stable differences between participants, so where the model does no better, "
            "there is no evidence that it predicts more than those. A gain over it can come from recent data, but "
            "also from the time of day or from shrinkage toward other participants."
        )
    caption = f"{title} by lead time, with {confidence} confidence intervals. Above zero, the model is better."
    chart = _build_chart(estimates, Axis(title, reference=0))
    section = Section(
        "Paired differences by lead time",
        [sentence for reference in references for sentence in _describe_other_differences(curve, reference)],
        _create_display_table(curve, cells),
        [Plot("lead_time_differences", f"{caption} {_AXIS_NOTE}", chart, _PLOT_SIZE)],
        footnotes=[" ".join(footnotes)],
    )
    return [section]


def _describe_other_differences(curve: LeadCurve, reference: str) -> list[str]:
    """State the differences from `reference` beyond its horizon that are significant after Holm's correction."""
    table = curve.table
    is_beyond = ~(table["lead_hours"] <= table[f"{reference}_horizon_hours"])
    rows = table[is_beyond & (table[f"{reference}_p_holm"] < curve.significance_level)]
    sentences = []
    for is_better, group in rows.groupby(rows[f"{reference}_difference"] > 0):
        leads = [
            f"{format_hours(lead)} ({format_p_value(p)})"
            for lead, p in zip(group["lead_hours"], group[f"{reference}_p_holm"], strict=True)
        ]
        template = (
            t"After Holm's correction over the lead times, the model is significantly "
            t"{'better' if is_better else 'worse'} than {_REFERENCE_PHRASES[reference]} at {leads}."
        )
        sentences.append(_format_template(template))
    return sentences


def _build_overlay_plots(curves: list[LeadCurve]) -> list[Plot]:
    """Plot together the models' scores of each group of curves with the same test data at their common leads."""
    groups: list[list[LeadCurve]] = []
    for curve in curves:
        if group := next((group for group in groups if _are_comparable(curve, group[0])), None):
            group.append(curve)
        else:
            groups.append([curve])
    plots: list[Plot] = []
    for group in (group for group in groups if len(group) > 1):
        first = group[0]
        estimates = {curve.label: _get_estimates(curve, f"{MODEL}_score") for curve in group}
        chart = _build_chart(estimates, Axis(METRIC_TITLES[first.score_name]))
        caption = f"{capitalize_first(first.first.outcome_name)}: {_describe_score_plot(first)}"
        plots.append(
            Plot(f"lead_time_models_{len(plots) + 1}" if plots else "lead_time_models", caption, chart, _PLOT_SIZE)
        )
    return plots


def _are_comparable(curve: LeadCurve, other: LeadCurve) -> bool:
    pairs = [
        (job, peer) for job in curve.scored_jobs for peer in other.scored_jobs if job.lead_hours == peer.lead_hours
    ]
    return bool(pairs) and all(
        len(job.test_rows) == len(peer.test_rows) and not find_pairing_conflict(job, peer) for job, peer in pairs
    )
