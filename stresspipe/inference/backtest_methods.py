"""The methods statements of a backtest, from the results that its replays added to metrics.json."""

from typing import Any

import numpy as np
import pandas as pd

from stresspipe.inference.prompt_backtest import describe_prompt_policy
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.policies.windows import HOURS_PER_DAY, MIN_FRACTION_OF_PEAK_HOUR, MIN_FRACTION_OF_RESPONSES
from stresspipe.utils.methods import Statement, Topic


def describe_backtest(policy_metrics: dict[str, Any]) -> list[Statement]:
    """Describe the policies that were replayed, and their tests. `policy_metrics` is the result of `Backtest.run`."""
    alerts = policy_metrics.get("alerts")
    alert_statements = _describe_alert_policy(alerts) + _describe_alert_evaluation(alerts) if alerts else []
    tests = Statement(
        Topic.POLICY,
        t"Differences between policies were paired by participant, and tested with a two-sided t test without "
        t"adjustment for multiple comparisons. Standard errors came from the inflated jackknife variance.",
    )
    prompts = policy_metrics.get("questions")
    has_tests = any(_has_policy_tests(result["policies"]) for result in (alerts, prompts) if result)
    return [*alert_statements, *(describe_prompt_policy(prompts) if prompts else []), *([tests] if has_tests else [])]


def _has_policy_tests(policies: dict[str, Any]) -> bool:
    """Return whether a difference between `policies` has a confidence interval, which needs two participants."""
    return any(pd.notna(scores["lead"]["interval"][0]) for scores in policies.values() if "lead" in scores)


def _describe_alert_policy(alerts: dict[str, Any]) -> list[Statement]:
    """Describe the limits of the alert policy, and how its threshold was set."""
    policy = AlertPolicy.from_summary(alerts)
    statements = [
        Statement(
            Topic.POLICY,
            t"An alert policy for a just-in-time adaptive intervention [@nahum_shani] was replayed in chronological "
            t"order over each held-out record, with a decision point every {alerts['every_minutes']:minute}. In each "
            t"fold, the model and the policy were fitted to the training set as for live use. The policy sent an alert "
            t"when the predicted probability reached a threshold, and sent {policy.describe_limits()}. It sent none if "
            t"the participant's record was shorter than the model required, or if all inputs were missing or over a "
            t"week old.",
        )
    ]
    if timing := policy.describe_timing(alerts):
        statements.append(Statement(Topic.POLICY, t"{timing}"))
    if alerts["evidence_hours"] and len(alerts["evidence_hours"]) < HOURS_PER_DAY:
        template = (
            t"An hour counted if it had at least {100 * MIN_FRACTION_OF_RESPONSES}% of a fold's training responses, "
            t"and {100 * MIN_FRACTION_OF_PEAK_HOUR}% as many as the busiest hour."
        )
        statements.append(Statement(Topic.POLICY, template))
    if alerts["threshold"] is not None:
        return [
            *statements,
            Statement(Topic.POLICY, t"The threshold was fixed at {alerts['threshold']:g}.", "thresholds"),
        ]
    thresholds = np.array(alerts["fold_thresholds"])
    is_fitted = np.isfinite(thresholds)
    if is_fitted.any():
        template = (
            t"The threshold was chosen among the percentiles of out-of-fold probabilities at the training decision "
            t"points, so that the alert rate came closest to {100 * alerts['spend']}% of the maximum that these rules "
            t"allowed; its median over folds was {np.median(thresholds[is_fitted])}."
        )
        statements.append(Statement(Topic.POLICY, template, "thresholds"))
    if not is_fitted.all():
        template = (
            t"In {(~is_fitted).sum()} of {len(thresholds):fold}, no training decision point allowed an alert, "
            t"so no threshold could be set and the model sent no alerts."
        )
        statements.append(Statement(Topic.POLICY, template, "thresholds"))
    return statements


def _describe_alert_evaluation(alerts: dict[str, Any]) -> list[Statement]:
    """Describe the baseline policies and the metrics of the alerts."""
    budgets = [point["per_day"] for point in alerts["curve"]]
    fixed_times = t"{alerts['per_day']} evenly spaced times" if alerts["per_day"] > 1 else t"one fixed time"
    start = t"{alerts['lead_hours']:hour} after it" if alerts["lead_hours"] else t"it"
    outcome = t"whether any response was high" if alerts["scores_episodes"] else t"the first response"
    templates = [
        t"Three baseline policies had the same decision points and rules, and thresholds that matched the model's "
        t"alert rate in the training set as closely as possible. They alerted at random decision points; at "
        t"{fixed_times} of day, thinned at random; or when the exponentially weighted moving average baseline gave a "
        t"high probability.",
        t"Each alert was scored against {outcome} within {alerts['outcome_hours']:hour} from {start}, and an alert "
        t"without a response in that window was left unscored. The model was compared with each baseline on positive "
        t"predictive value, the fraction of scored alerts with a high outcome, and the baseline with the highest value "
        t"was taken as the strongest. Sensitivity was the fraction of high responses against which an alert was "
        t"scored, and the alert rate was computed over all days of the records. The analysis was repeated for daily "
        t"limits of {budgets} alerts.",
    ]
    return [Statement(Topic.POLICY, template) for template in templates]
