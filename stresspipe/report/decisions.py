"""The sections on binary decisions: sensitivity and specificity, and the decision curve."""

from typing import Any

import numpy as np
import pandas as pd

from stresspipe.evaluation.description import get_row_noun
from stresspipe.report.charts import Axis, LineChart, Series
from stresspipe.report.estimates import (
    describe_best_baseline,
    describe_brackets,
    format_cell,
    format_metric_cell,
    get_results_by_study,
)
from stresspipe.report.sections import Plot, Section, format_percent
from stresspipe.utils.labels import capitalize_first, format_baseline_name
from stresspipe.utils.terms import apply_target_terms

_RATE_TITLES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_TABULATED_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
_CURVE_TITLE = "Decision curve"
# The lower limit of the net benefit axis, as a fraction of its upper limit. Treat-all falls without bound.
_NEGATIVE_AXIS_FRACTION = 0.25


def build_decision_sections(metrics: dict[str, Any]) -> list[Section]:
    """Build the table of sensitivity and specificity, and the decision curve or the reason why there is none."""
    if "by_participant" not in metrics:
        return []
    if metrics["target"] == "level":
        reason = "There is no decision curve, because the target is a level and not a class."
        return [Section(_CURVE_TITLE, [reason], in_terminal=False)]
    sections = [_build_classification_section(metrics)]
    if "decision_curve" in metrics:
        return [*sections, _build_curve_section(metrics)]
    if "classification" in metrics:
        reason = "There is no decision curve or calibration, because the model predicts classes without probabilities."
        sections.append(Section(_CURVE_TITLE, [reason], in_terminal=False))
    return sections


def _build_classification_section(metrics: dict[str, Any]) -> Section:
    rows = []
    for study, result in get_results_by_study(metrics, "classification").items():
        baseline = result["by_participant"].get("baseline")
        labels = {"model": "model", "baseline": format_baseline_name(baseline) if baseline else "strongest baselines"}
        for key, label in labels.items():
            rates = result["classification"][key]
            rows.append(
                {"Predictor": f"{study}: {label}" if study else capitalize_first(label)}
                | {title: format_metric_cell(rates, name) for name, title in _RATE_TITLES.items()}
                | {"Prevalence": format_cell(result["classification"]["prevalence"])}
            )
    positive_class = "the highest class, against the other two" if metrics.get("classes", 2) > 2 else "high"
    paragraph = (
        f"The model and {describe_best_baseline(metrics)}{'' if 'studies' in metrics else ','} each use their own "
        f"decision rule. The positive class is {positive_class}, and the scores are pooled over all "
        f"{get_row_noun(metrics)}."
    )
    definition = (
        "PPV and NPV: positive and negative predictive value, which are n/a for a class that is never predicted."
    )
    return Section(
        "Sensitivity and specificity",
        [apply_target_terms(paragraph, metrics["target"])],
        pd.DataFrame(rows),
        footnotes=[definition, *describe_brackets(metrics)],
        in_terminal=False,
    )


def _build_curve_section(metrics: dict[str, Any]) -> Section:
    curve = pd.DataFrame(metrics["decision_curve"], dtype=float)
    rows = [
        {
            "Threshold": f"{point.threshold:.2f}",
            "Model net benefit": format_cell(point.model, point.low, point.high),
            "Baseline net benefit": format_cell(point.baseline),
            "Treat-all net benefit": format_cell(point.treat_all),
            "Improvement over baseline": format_cell(
                point.difference, point.difference_low, point.difference_high, sign="+"
            ),
        }
        for point in curve[curve["threshold"].isin(_TABULATED_THRESHOLDS)].itertuples()
    ]
    paragraph = (
        "Net benefit of intervening whenever the predicted probability of high reaches a threshold: the proportion "
        "of true positives, minus that of false positives times the threshold's odds. Treating none has a net benefit "
        f"of 0. The baseline is {describe_best_baseline(metrics)}."
    )
    paragraph = apply_target_terms(paragraph, metrics["target"])
    plots = [_build_curve_plot(curve, metrics["confidence"])]
    table, footnotes = pd.DataFrame(rows), describe_brackets(metrics)
    return Section(_CURVE_TITLE, [paragraph], table, plots, footnotes=footnotes, in_terminal=False)


def _build_curve_plot(curve: pd.DataFrame, confidence: float) -> Plot:
    thresholds = curve["threshold"]
    upper_limit = max(curve[["model", "high", "baseline", "treat_all"]].max(axis=None), thresholds.iloc[0])
    chart = LineChart(
        [
            Series(thresholds, curve["model"], "Model", interval=(curve["low"], curve["high"]), is_band=True),
            Series(thresholds, curve["baseline"], "Strongest baseline"),
            Series(thresholds, curve["treat_all"], "Treat all", line="dashed"),
            Series(thresholds, np.zeros(len(curve)), "Treat none", line="reference"),
        ],
        Axis("Threshold probability", (0, 1)),
        Axis("Net benefit", (-_NEGATIVE_AXIS_FRACTION * upper_limit, upper_limit)),
    )
    caption = "Net benefit by threshold. The highest curve is the best strategy."
    if curve["low"].notna().any():
        caption += f" The band is the model's pointwise {format_percent(confidence)} confidence interval."
    return Plot("decision_curve", caption, chart)
