"""The sections of `action=backtest` on the alert and prompt policies."""

from typing import Any

import numpy as np
import pandas as pd

from stresspipe.policies.alerts import AlertPolicy
from stresspipe.report.charts import Axis, LineChart, Series
from stresspipe.report.sections import (
    Plot,
    Section,
    format_count,
    format_estimate,
    format_p_value,
    format_percent,
    format_score,
)

# In display order. The policy under evaluation precedes its baseline policies.
_POLICY_TITLES = {
    "model": "Model",
    "random_times": "Random times",
    "fixed_times": "Fixed times",
    "fading_mean": "EWMA",
    "least_sure": "Uncertainty sampling",
    "random_thinning": "Random thinning",
}
_POLICY_METRIC_TITLES = {
    "alerts_per_day": "Alerts per day",
    "hit_rate": "PPV",
    "caught": "Sensitivity",
    "scored": "Fraction scored",
    "asked": "Fraction of prompts sent",
    "accuracy": "Imputation accuracy",
    "accuracy_of_predictions": "Prediction accuracy",
    "rmse": "Imputation RMSE",
    "rmse_of_predictions": "Prediction RMSE",
}
# The metrics on which policies are tested: the term in a sentence, and +1 if higher is better or -1 if lower is.
_TESTED_METRICS = {"hit_rate": ("PPV", 1), "accuracy": ("imputation accuracy", 1), "rmse": ("imputation RMSE", -1)}


def build_backtest_sections(metrics: dict[str, Any]) -> list[Section]:
    """Build the sections on the alert policy and the section on adaptive prompting."""
    confidence = metrics["confidence"]
    if alerts := metrics.get("alerts"):
        sections = [_build_alert_section(alerts, confidence), _build_budget_section(alerts["curve"], confidence)]
    else:
        sections = [Section("Alerts", [f"n/a: {metrics['why_no_alerts']}."])]
    if "questions" not in metrics:
        return [*sections, Section("Adaptive prompting", [f"n/a: {metrics['why_no_questions'].rstrip('.')}."])]
    return [*sections, _build_prompt_section(metrics["questions"], confidence)]


def _build_alert_section(alerts: dict[str, Any], confidence: float) -> Section:
    """Build the section for the `alerts` entry of metrics.json, at the configured budget."""
    policy, policies = AlertPolicy.from_summary(alerts), alerts["policies"]
    threshold_note = (
        f"Each fold's probability threshold was set to send {format_percent(alerts['spend'])} of the alerts that these "
        "rules allow in its training set."
    )
    if alerts["threshold"] is not None:
        threshold_note = f"The probability threshold is {alerts['threshold']:g}."
    elif None in alerts.get("fold_thresholds", []):
        threshold_note += " A fold in which no training decision point allowed an alert sent none."
    paragraphs = [
        f"Every policy sends {policy.describe_limits()}. {policy.describe_timing(alerts)}".rstrip(),
        f"{threshold_note} The baseline policies were matched to the model's alert rate in the training set.",
        f"{_describe_alert_scoring(alerts)} Of the responses, {alerts['high_share']:.0%} are high.",
    ]
    definitions = (
        "PPV (positive predictive value) is the fraction of scored alerts whose outcome is high. Sensitivity is the "
        "fraction of high responses against which an alert was scored. EWMA alerts when the exponentially weighted "
        "moving average of earlier responses is high."
    )
    return Section(
        "Alerts",
        paragraphs,
        _build_policy_table(policies, _list_alert_metrics(policies)),
        summary=_describe_policy_comparison("The model's alert policy", policies, "hit_rate", confidence),
        footnotes=[definitions, _describe_differences("the model", policies, "hit_rate", confidence)],
    )


def _describe_alert_scoring(alerts: dict[str, Any]) -> str:
    """State when alerts could occur, and what they were scored against. In format 3, both were the responses."""
    if "outcome_hours" not in alerts:
        return "Alerts occur only at the times of responses, and their rate is per participant and day with a response."
    outcome = "whether any response is high" if alerts["scores_episodes"] else "the first response"
    start = f"{format_count(alerts['lead_hours'], 'hour')} after it" if alerts["lead_hours"] else "it"
    return (
        f"As in live use, there is a decision point every {format_count(alerts['every_minutes'], 'minute')}. An alert "
        f"is scored against {outcome} within {format_count(alerts['outcome_hours'], 'hour')} from {start}, if there is "
        "a response. The alert rate is per participant and day of the record."
    )


def _list_alert_metrics(policies: dict[str, Any]) -> list[str]:
    return [name for name in ("hit_rate", "caught", "alerts_per_day", "scored") if name in policies["model"]]


def _build_budget_section(curve: list[dict[str, Any]], confidence: float) -> Section:
    """Build the table and the plots of the alert policies, with a row and a point for each budget."""
    rows = []
    for point in curve:
        policies = point["policies"]
        model, baseline_names = policies["model"], _sort_policy_names(policies)[1:]
        rows.append(
            {"Daily limit": str(point["per_day"])}
            | {
                _POLICY_METRIC_TITLES[metric]: format_estimate(model[metric], *model["intervals"][metric]) or "n/a"
                for metric in _list_alert_metrics(policies)
            }
            | {
                f"PPV, {_POLICY_TITLES[name]}": format_score(policies[name]["hit_rate"]) or "n/a"
                for name in baseline_names
            }
        )
    plots = [
        Plot(
            name,
            f"{_POLICY_METRIC_TITLES[metric]} on held-out responses, with one point per daily limit."
            + _describe_error_bars("the model", curve, metric, confidence),
            _build_policy_chart(curve, "alerts_per_day", metric),
        )
        for name, metric in {"alerts": "hit_rate", "alerts_sensitivity": "caught"}.items()
    ]
    paragraph = "The model's policy at each daily limit, followed by the PPV of each baseline policy under that limit."
    return Section("Alerts by daily limit", [paragraph], pd.DataFrame(rows), plots)


def _build_prompt_section(prompts: dict[str, Any], confidence: float) -> Section:
    """Build the section for the `questions` entry of metrics.json."""
    metric = prompts["metric"]
    paragraph = (
        f"Uncertainty sampling aims to send {format_percent(prompts['share'])} of the prompts: those at which a "
        "Gaussian process over the participant's earlier responses is most uncertain. It is conditioned only on the "
        "responses to those prompts. Random thinning sends the same fraction at random."
    )
    caption = (
        f"{_POLICY_METRIC_TITLES[metric]} on held-out responses, with one point per target fraction."
        + _describe_error_bars("uncertainty sampling", prompts["curve"], metric, confidence)
    )
    definitions = (
        "Imputation scores the series that has the responses to the sent prompts, and the Gaussian process's "
        "predictions for the rest. Prediction scores its prediction at every prompt, made before the prompt is sent."
    )
    return Section(
        "Adaptive prompting",
        [paragraph],
        _build_policy_table(prompts["policies"], [metric, f"{metric}_of_predictions", "asked"]),
        [Plot("questions", caption, _build_policy_chart(prompts["curve"], "asked", metric))],
        summary=_describe_policy_comparison("Uncertainty sampling", prompts["policies"], metric, confidence),
        footnotes=[definitions, _describe_differences("uncertainty sampling", prompts["policies"], metric, confidence)],
    )


def _describe_policy_comparison(subject: str, policies: dict[str, Any], metric: str, confidence: float) -> str:
    """Describe the paired test of the evaluated policy, called `subject`, against the best baseline on `metric`."""
    term, sign = _TESTED_METRICS[metric]
    policy_name, *baseline_names = _sort_policy_names(policies)
    scored_names = [name for name in baseline_names if policies[name]["lead"]["value"] is not None]
    if not scored_names:
        return f"{subject} cannot be compared with a baseline policy, because {term} is undefined without alerts."
    best_name = max(scored_names, key=lambda name: sign * policies[name][metric])
    difference = policies[best_name]["lead"]
    if difference["interval"][0] is None:
        conclusion, test = "could not be tested against", ""
    else:
        direction = "better than" if sign * difference["value"] > 0 else "worse than"
        is_significant = difference["p"] < 1 - confidence
        conclusion = f"is significantly {direction}" if is_significant else "does not differ significantly from"
        low, high = (format_score(bound, "+") for bound in difference["interval"])
        test = f" ({format_percent(confidence)} CI {low} to {high}, {format_p_value(difference['p'])})"
    baseline = _POLICY_TITLES[best_name] if best_name == "fading_mean" else _POLICY_TITLES[best_name].lower()
    if len(baseline_names) > 1:
        baseline = f"the strongest baseline policy, {baseline}"
    return (
        f"{subject} {conclusion} {baseline}: {term} {format_score(policies[policy_name][metric])} against "
        f"{format_score(policies[best_name][metric])}, a difference of {format_score(difference['value'], '+')}{test}."
    )


def _describe_error_bars(policy_term: str, curve: list[dict[str, Any]], metric: str, confidence: float) -> str:
    """Define the error bars of the evaluated policy, called `policy_term`, or return "" if `curve` has none."""
    policy_name = _sort_policy_names(curve[0]["policies"])[0]
    if all(point["policies"][policy_name]["intervals"][metric][0] is None for point in curve):
        return ""
    return f" Error bars are the {format_percent(confidence)} confidence intervals of {policy_term}."


def _describe_differences(policy_term: str, policies: dict[str, Any], metric: str, confidence: float) -> str:
    """Define any brackets, and the column of differences from the evaluated policy, called `policy_term`."""
    term, sign = _TESTED_METRICS[metric]
    has_intervals = any(low is not None for scores in policies.values() for low, _ in scores["intervals"].values())
    brackets = f" Brackets: {format_percent(confidence)} confidence interval over participants."
    return (
        f"The difference is the {term} of {policy_term} minus that of the row's policy, so a "
        f"{'positive' if sign > 0 else 'negative'} value favours {policy_term}.{brackets if has_intervals else ''}"
    )


def _sort_policy_names(policies: dict[str, Any]) -> list[str]:
    return [name for name in _POLICY_TITLES if name in policies]


def _build_policy_table(policies: dict[str, Any], metric_names: list[str]) -> pd.DataFrame:
    """Tabulate each policy's scores and, for a baseline policy, the paired test on the first of `metric_names`."""
    rows = []
    for name in _sort_policy_names(policies):
        scores, test_cells = policies[name], ["", ""]
        cells = [format_estimate(scores[metric], *scores["intervals"][metric]) or "n/a" for metric in metric_names]
        if difference := scores.get("lead"):
            test_cells = [
                format_estimate(difference["value"], *difference["interval"], sign="+") or "n/a",
                "n/a" if difference["interval"][0] is None else format_p_value(difference["p"]).lstrip("p ="),
            ]
        rows.append([_POLICY_TITLES[name], cells[0], *test_cells, *cells[1:]])
    tested_title, *other_titles = (_POLICY_METRIC_TITLES[metric] for metric in metric_names)
    return pd.DataFrame(rows, columns=["Policy", tested_title, f"{tested_title} difference", "p", *other_titles])


def _build_policy_chart(curve: list[dict[str, Any]], x_metric: str, y_metric: str) -> LineChart:
    """Chart `y_metric` against `x_metric` for each policy. `curve` has one entry per budget."""
    series: list[Series] = []
    for name in _sort_policy_names(curve[0]["policies"]):
        points = [budget["policies"][name] for budget in curve]
        x, y, low, high = np.array(
            [[point[x_metric], point[y_metric], *point["intervals"][y_metric]] for point in points], dtype=float
        ).T
        if series:
            series.append(Series(x, y, _POLICY_TITLES[name], "dashed", "hollow"))
        else:
            series.append(Series(x, y, _POLICY_TITLES[name], "solid", "filled", (low, high)))
    return LineChart(series, Axis(_POLICY_METRIC_TITLES[x_metric], (0, None)), Axis(_POLICY_METRIC_TITLES[y_metric]))
