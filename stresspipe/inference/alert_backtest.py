"""The backtest of the alert policy: its decisions at held-out decision points, scored against the next response."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.collection import StudyCollection
from stresspipe.data.study import Study
from stresspipe.evaluation.comparison import compare_policies
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.evaluation.metrics import compute_alert_scores
from stresspipe.inference.alert_decisions import decide_alerts
from stresspipe.inference.alert_fitting import (
    read_as_live,
)
from stresspipe.inference.alert_folds import EWMA_POLICY, FoldScores, score_folds
from stresspipe.inference.outcomes import AlertOutcomes
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.policies.thresholds import AlertReference, compute_threshold_candidates, match_alert_count
from stresspipe.policies.windows import AlertWindow
from stresspipe.sensors.streams import DAY, HOUR
from stresspipe.serialization.provenance import Provenance
from stresspipe.steps.split import Fold
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.detection_samples import DetectionSamples
from stresspipe.utils.outputs import Files, serialize_csv, serialize_parquet
from stresspipe.utils.parallel import ExecutionContext

_MODEL_POLICY, _RANDOM_POLICY, _FIXED_POLICY = "model", "random_times", "fixed_times"
_POLICIES = (_MODEL_POLICY, _RANDOM_POLICY, _FIXED_POLICY, EWMA_POLICY)
# A budget is the maximum number of alerts per participant and day.
_DEFAULT_DAILY_BUDGET = 2


def replay_alerts(
    task: Detection,
    study: Study,
    samples: DetectionSamples,
    folds: list[Fold],
    policy: AlertPolicy,
    evaluation: Evaluation,
    seed: int,
    execution_context: ExecutionContext,
) -> tuple[dict[str, Any], Files]:
    """Replay the alert policy and the baseline policies in `folds`. `task` is seeded and unfitted.

    Returns
    -------
    summary : dict
        The scores of each policy at the configured budget and, under `curve`, at every budget of the grid.
        `fold_thresholds` has the model's threshold in each fold, which is infinite if none could be fitted.
    files : dict
        alerts.parquet, with the decisions at the configured budget, and alert_budgets.csv.
    """
    horizon, budgets = task.preprocessing.horizon, policy.list_budgets()
    # A response that has only a date counts at the end of its day.
    outcome_ms = horizon.episode_ms or (DAY if study.has_only_dates else round(policy.outcome_hours * HOUR))
    study = read_as_live(study, task, Provenance.from_training_data(StudyCollection.from_data(study), task, samples))
    scores_by_fold = score_folds(task, study, samples, folds, policy.step_ms, execution_context)
    tables, thresholds_by_fold = [], {}
    for fold_number, scores in scores_by_fold.items():
        window = policy.build_window(scores.evidence_hours, horizon.lead_ms, study.calendar.day_end_ms)
        tables.append(window.annotate_points(scores.points).assign(fold=fold_number))
        thresholds_by_fold[fold_number] = _fit_thresholds(scores, policy, window, seed)
    thresholds = pd.DataFrame(thresholds_by_fold).T
    # A participant's folds are replayed as one sequence, so that the limits hold across them.
    points = pd.concat(tables).drop_duplicates(["participant", "time"]).sort_index().reset_index(drop=True)
    points["is_withheld"] = policy.draw_withheld_mask(points["participant"], points["time"])
    outcomes = AlertOutcomes.from_responses(points, task.select_live_history(study).reports, horizon, outcome_ms)
    # A point that the window excludes never affects another decision.
    open_points = points[points["has_evidence"] & ~points["is_quiet"]]
    alerts_by_budget = {
        budget: _decide_all_policies(policy, open_points, thresholds[budget], budget, seed + 1).reindex(
            points.index, fill_value=False
        )
        for budget in budgets
    }
    curve = [
        {"per_day": budget, "policies": _compare_alerts(alerts, outcomes, evaluation)}
        for budget, alerts in alerts_by_budget.items()
    ]
    budget = policy.per_day or _DEFAULT_DAILY_BUDGET
    model_thresholds = thresholds[budget, _MODEL_POLICY]
    decisions = (
        study.calendar.format_row_keys(points)
        .assign(fold=points["fold"], y_true=outcomes.labels)
        .join(
            [
                points[["y_prob", "status"]],
                decide_alerts(policy, points, model_thresholds[points["fold"]].to_numpy(), budget),
                alerts_by_budget[budget].drop(columns=_MODEL_POLICY),
            ]
        )
    )
    evidence_hours = sorted({hour for scores in scores_by_fold.values() for hour in scores.evidence_hours})
    summary = {
        **policy.get_params(),
        **curve[budgets.index(budget)],
        "outcome_hours": outcome_ms / HOUR,
        "lead_hours": task.preprocessing.lead_hours,
        "scores_episodes": bool(horizon.episode_ms),
        "evidence_hours": evidence_hours if policy.require_evidence else None,
        "high_share": outcomes.high_fraction,
        "curve": curve,
        "fold_thresholds": model_thresholds.tolist(),
    }
    files = {
        "alerts.parquet": serialize_parquet(decisions),
        "alert_budgets.csv": serialize_csv(_tabulate_budgets(curve)),
    }
    return summary, files


def _decide_all_policies(
    policy: AlertPolicy, points: pd.DataFrame, thresholds: pd.DataFrame, budget: int, seed: int
) -> pd.DataFrame:
    """Mark the alerts at `points`, with a column for each policy. `thresholds` has those columns, by fold."""
    scores_by_policy = {_MODEL_POLICY: points["y_prob"]} | _build_baseline_scores(points, budget, seed)
    return pd.DataFrame(
        {
            name: decide_alerts(
                policy, points.assign(y_prob=scores), thresholds[name][points["fold"]].to_numpy(), budget
            )["alert"]
            for name, scores in scores_by_policy.items()
        }
    )


def _compare_alerts(alerts: pd.DataFrame, outcomes: AlertOutcomes, evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    """Score the mask of each policy in `alerts`, and test the model's PPV against each baseline policy's."""
    counts = {str(name): outcomes.count_by_participant(is_alert.to_numpy()) for name, is_alert in alerts.items()}
    return compare_policies(counts, _MODEL_POLICY, compute_alert_scores, "hit_rate", evaluation)


def _fit_thresholds(
    scores: FoldScores, policy: AlertPolicy, window: AlertWindow, seed: int
) -> dict[tuple[int, str], float]:
    """Fit the threshold of each budget and policy. The baseline policies match the model's training alert count."""
    budgets = policy.list_budgets()
    thresholds = {(budget, name): np.inf for budget in budgets for name in _POLICIES}
    if policy.threshold is not None:
        thresholds |= {(budget, _MODEL_POLICY): policy.threshold for budget in budgets}
    if scores.training_points.empty:
        return thresholds
    reference = AlertReference(step_ms=policy.step_ms).fit(scores.training_points)
    points = window.annotate_points(scores.training_points)
    points = points[~points["is_quiet"]]
    replay = policy.prepare_replay(points)
    for budget in budgets:
        threshold = policy.threshold
        if threshold is None:
            threshold = reference.select_threshold(replace(policy, per_day=budget), window, policy.step_ms)
        if threshold is None:
            continue
        alert_count = replay.count_alerts(points["score"].to_numpy(), threshold, budget)
        thresholds[budget, _MODEL_POLICY] = threshold
        for name, values in _build_baseline_scores(points, budget, seed).items():
            candidates = np.append(compute_threshold_candidates(values), np.inf)
            thresholds[budget, name] = match_alert_count(replay, values, candidates, budget, alert_count)
    return thresholds


def _build_baseline_scores(points: pd.DataFrame, budget: int, seed: int) -> dict[str, np.ndarray]:
    """Build the score of each baseline policy at `points`, which the window allows.

    The fixed times are the first decision points in each of `budget` equal parts of the hours that allow alerts.
    """
    random_scores = np.random.default_rng(seed).random(len(points))
    parts = points[["participant", "day"]].assign(part=np.floor(points["day_fraction"] * budget))
    return {
        _RANDOM_POLICY: random_scores,
        _FIXED_POLICY: np.where(parts.duplicated(), np.nan, random_scores),
        EWMA_POLICY: points[EWMA_POLICY].to_numpy(),
    }


def _tabulate_budgets(curve: list[dict[str, Any]]) -> pd.DataFrame:
    """Tabulate the scores and confidence intervals in `curve`, with a row for each budget."""
    rows = []
    for point in curve:
        row = {"per_day": point["per_day"]}
        for name, scores in point["policies"].items():
            prefix = "" if name == _MODEL_POLICY else f"{name}_"
            for metric, (low, high) in scores["intervals"].items():
                row |= {prefix + metric: scores[metric], f"{prefix}{metric}_low": low, f"{prefix}{metric}_high": high}
        rows.append(row)
    return pd.DataFrame(rows)
