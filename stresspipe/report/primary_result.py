"""The primary result of an evaluation: whether the model beats the strongest baseline, and its primary score."""

from collections.abc import Mapping
from typing import Any

from stresspipe.evaluation.comparison import NULL_SUFFIX
from stresspipe.evaluation.scoring import get_run_scoring
from stresspipe.report.outcome import Outcome
from stresspipe.report.sections import format_p_value, format_percent, format_score
from stresspipe.utils.labels import format_baseline_name, format_metric_name

_BETTER, _WORSE, _NOT_SIGNIFICANT = "better", "worse", "no significant difference"
_PREDICATES = {
    _BETTER: "is significantly better than",
    _WORSE: "is significantly worse than",
    _NOT_SIGNIFICANT: "does not differ significantly from",
}
_UNTESTED_MESSAGE = (
    "The model was not tested against the baselines: too few participants have a defined score for a paired test."
)


def get_primary_score(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return the primary metric with its interval and null value, from the content of metrics.json."""
    metric = get_run_scoring(metrics).primary_metric
    low, high = metrics["intervals"][metric]
    score = {"metric": metric, "value": metrics[metric], "low": low, "high": high}
    return score | {"value" + NULL_SUFFIX: metrics.get(metric + NULL_SUFFIX), "optimistic": bool(metrics["optimistic"])}


def get_primary_result(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return `primary_result` of manifest.json: the primary score, and the conclusion of the test of the model.

    It also has the `outcome` in words, unless that is the current response or a forecast.
    """
    difference = _get_difference(metrics)
    conclusion = _get_conclusion(difference, metrics["confidence"]) if difference else None
    result, outcome = get_primary_score(metrics) | {"conclusion": conclusion}, Outcome.from_metrics(metrics)
    return result if outcome.is_current_response else result | {"outcome": outcome.describe()}


def describe_primary_result(metrics: Mapping[str, Any], introduction: str = "") -> str:
    """State whether the model beats the strongest baseline, by how much, with the confidence interval and p-value.

    The first sentence starts with any `introduction`, such as "In the best row", and then with the outcome, unless
    that is the current response or a forecast.
    """
    outcome, text = Outcome.from_metrics(metrics), _describe_test(metrics)
    if not outcome.is_current_response:
        introduction = f"{introduction}, which predicts" if introduction else "In predicting"
        introduction += f" {outcome.describe()}"
    return f"{introduction}, {text[0].lower()}{text[1:]}" if introduction else text


def _describe_test(metrics: Mapping[str, Any]) -> str:
    if not (difference := _get_difference(metrics)):
        # Format 1 stores no test.
        return _UNTESTED_MESSAGE if {"lead", "studies"} & set(metrics) else "This run stored no test of the model."
    metric = metrics["lead_metric"]
    predicate, metric_name = _PREDICATES[_get_conclusion(difference, metrics["confidence"])], format_metric_name(metric)
    leakage_note = " Data leakage makes this result optimistic." if metrics["optimistic"] else ""
    estimate = _format_difference(difference, metrics["confidence"])
    if "studies" in metrics:
        return (
            f"On average over {difference['studies']} studies, the model {predicate} the strongest baseline in "
            f"{metric_name}. The random-effects difference, positive if the model is better, is {estimate}."
            f"{leakage_note}"
        )
    baseline = difference["baseline"]
    score, baseline_score = (f"{scores[metric]:z.4f}" for scores in (metrics, metrics["baselines"][baseline]))
    return (
        f"The model {predicate} the strongest baseline ({format_baseline_name(baseline)}): its {metric_name} is "
        f"{score} against {baseline_score}. The difference, positive if the model is better, is {estimate}."
        f"{leakage_note}"
    )


def _format_difference(difference: Mapping[str, Any], confidence: float) -> str:
    value, low, high = (format_score(difference[key], "+") for key in ("value", "low", "high"))
    baseline_count = difference.get("corrected_for")
    correction_note = f", corrected for the choice among {baseline_count} baselines" if baseline_count else ""
    test_result = format_p_value(difference["p"]) + correction_note
    return f"{value} ({format_percent(confidence)} CI {low} to {high}, {test_result})"


def _get_difference(metrics: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the paired difference from the strongest baseline, or its random-effects summary over several studies."""
    if "studies" not in metrics:
        return metrics.get("lead")
    pooled = metrics["random_effects"]["lead"]
    return pooled | dict(zip(("low", "high"), pooled["interval"], strict=True)) if pooled else None


def _get_conclusion(difference: Mapping[str, Any], confidence: float) -> str:
    if difference["p"] >= 1 - confidence:
        return _NOT_SIGNIFICANT
    return _BETTER if difference["value"] > 0 else _WORSE
