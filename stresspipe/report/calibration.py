"""The calibration section: its statistics and its curve, for probabilities and for levels."""

from typing import Any

import pandas as pd

from stresspipe.evaluation.description import get_row_noun
from stresspipe.report.charts import Axis, LineChart, Series
from stresspipe.report.estimates import describe_brackets, format_metric_cell, get_results_by_study
from stresspipe.report.sections import Plot, Section, format_percent
from stresspipe.utils.terms import apply_target_terms

_TITLES = {"in_the_large": "Calibration-in-the-large", "slope": "Calibration slope", "coverage": "Coverage"}


def build_calibration_sections(metrics: dict[str, Any]) -> list[Section]:
    """Build the calibration section, if the run has results for it."""
    if not (results := get_results_by_study(metrics, "calibration")):
        return []
    rows = [
        {"Study" if study else "Predictor": study or "Model"}
        | {
            title: format_metric_cell(result["calibration"], name)
            for name, title in _TITLES.items()
            if name in result["calibration"]
        }
        for study, result in results.items()
    ]
    plots = [_build_curve_plot(metrics)] if "calibration" in metrics else []
    footnotes = describe_brackets(metrics)
    if any(result["calibration"]["slope"] is None for result in results.values()):
        reason = "" if metrics["target"] == "level" else " or separate the classes, or if only one class occurs"
        footnotes.append(f"The slope is n/a if the predictions are constant{reason}.")
    paragraphs = [_explain_statistics(metrics)]
    return [Section("Calibration", paragraphs, pd.DataFrame(rows), plots, footnotes=footnotes, in_terminal=False)]


def _explain_statistics(metrics: dict[str, Any]) -> str:
    slope = "The slope is ideally 1, and lower if the predictions are too extreme."
    if metrics["target"] != "level":
        quantity = apply_target_terms("predicted probability of high", metrics["target"])
        return (
            f"Calibration-in-the-large, in log odds, is ideally 0, and positive if the {quantity} is too low on "
            f"average. {slope}"
        )
    return (
        f"Calibration-in-the-large is the mean of observed minus predicted, in the units of the outcome. {slope} "
        f"Coverage is the fraction of {get_row_noun(metrics)} within the "
        f"{format_percent(metrics['interval_nominal'])} prediction interval."
    )


def _build_curve_plot(metrics: dict[str, Any]) -> Plot:
    curve = pd.DataFrame(metrics["calibration"]["curve"], dtype=float)
    if metrics["target"] == "level":
        name, observed, x_label = "answers", "Mean observed outcome", "Predicted outcome"
        limits = (curve[["predicted", "observed"]].min(axis=None), curve[["predicted", "observed"]].max(axis=None))
    else:
        name, observed = "calibration", apply_target_terms("Observed proportion of high", metrics["target"])
        x_label = apply_target_terms("Predicted probability of high", metrics["target"])
        limits = (0, curve[["predicted", "observed", "high"]].max(axis=None))
    chart = LineChart(
        [
            Series(limits, limits, line="reference"),
            Series(curve["predicted"], curve["observed"], marker="filled", interval=(curve["low"], curve["high"])),
        ],
        Axis(x_label),
        Axis(observed),
    )
    confidence = format_percent(metrics["confidence"])
    if len(curve) == 1:
        grouping, intervals = "against the mean of all predictions", f"a {confidence} confidence interval"
    else:
        grouping, intervals = f"in {len(curve)} quantile bins of the prediction", f"{confidence} confidence intervals"
    interval_clause = f", with {intervals}" if curve["low"].count() else ""
    caption = f"{observed} {grouping}{interval_clause}. The diagonal is perfect calibration."
    return Plot(name, caption, chart)
