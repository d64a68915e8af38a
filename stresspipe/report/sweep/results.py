"""The unformatted results of a sweep or of a comparison: table.csv and comparisons.csv."""

import json
from typing import Any

import pandas as pd

from stresspipe.evaluation.comparison import NULL_SUFFIX
from stresspipe.evaluation.metrics import FOLD_MEAN_SUFFIX
from stresspipe.evaluation.scoring import get_run_scoring
from stresspipe.report.primary_result import get_primary_result
from stresspipe.report.sweep.comparisons import Comparison, SweepComparisons
from stresspipe.report.sweep.jobs import Job
from stresspipe.report.sweep.ranking import Ranking
from stresspipe.utils.labels import METRIC_TITLES

# Copied from dynamics.json.
_DYNAMICS_KEYS = ("history_days", "delay", "dimension", "lyapunov", "range_days", "surrogate_p", "measured_range_days")
# Copied from metrics.json, if it has them.
_SUMMARY_KEYS = (
    *("target", "construct", "rows", "people", "folds", "folds_with_auc", "classes", "synthetic"),
    *("interval_coverage", "interval_width", "lead_metric"),
)
# The column of table.csv for each key of `lead` in metrics.json.
_LEAD_COLUMNS = {"value": "lead", "low": "lead_low", "high": "lead_high", "p": "lead_p", "baseline": "lead_baseline"}
_COMPARISON_COLUMNS = (
    *("reference", "difference_metric", "paired_score", "paired_reference_score", "difference", "difference_low"),
    *("difference_high", "p", "p_holm", "detectable", "paired_rows", "paired_people", "difference_reason"),
)
# Present in table.csv even if no job has a value.
_REQUIRED_COLUMNS = (
    *("experiment", "overrides", "status", "reason", "task", "baseline", "difference", "difference_low"),
    *("difference_high", "p", "p_holm", "detectable", "paired_rows", "published", "optimistic", "optimistic_reason"),
    *("difference_metric", "trivial_metric", "label", *_COMPARISON_COLUMNS, "is_reference", "is_best", "rank"),
    *("rank_metric", "rank_score", "rank_rows"),
)


def build_results_table(comparisons: SweepComparisons, rankings: list[Ranking]) -> pd.DataFrame:
    """Build the table of table.csv, with one row per job. Its index is the jobs."""
    jobs, references = comparisons.jobs, comparisons.references
    rows = {job: _build_job_row(job, comparisons) | {"is_reference": job in references} for job in jobs}
    for ranking in rankings:
        for job, score in ranking.scores.items():
            rows[job] |= {"is_best": job is ranking.best, "rank": ranking.get_rank(job), "rank_score": score}
            rows[job] |= {"rank_metric": ranking.metric.name, "rank_rows": ranking.row_count}
    for curve in comparisons.lead_curves:
        for job in curve.jobs:
            rows[job] |= (
                dict(curve.table.loc[job]) if job.metrics else {"lead_hours": job.lead_hours, "curve": curve.label}
            )
    table = pd.DataFrame(rows.values(), index=jobs)
    leading_columns = ["experiment", "overrides", "status", *(name for name in METRIC_TITLES if name in table)]
    return table.reindex(columns=list(dict.fromkeys([*leading_columns, *_REQUIRED_COLUMNS, *table])))


def build_comparison_table(comparisons: SweepComparisons) -> pd.DataFrame:
    """Build the table of comparisons.csv, with one row per pair. It includes the pairs of a table's questions."""
    rows = [
        {"label": comparison.job.label, "family": comparison.family, **_build_comparison_row(comparison)}
        for comparison in comparisons.by_pair.values()
    ]
    return pd.DataFrame(rows, columns=["label", *_COMPARISON_COLUMNS, "family"])


def _build_comparison_row(comparison: Comparison) -> dict[str, Any]:
    if not (difference := comparison.difference):
        return {"reference": comparison.reference.label, "difference_reason": comparison.untested_reason}
    return {
        "reference": comparison.reference.label,
        "difference_metric": difference.metric,
        "paired_score": comparison.score,
        "paired_reference_score": comparison.reference_score,
        "difference": difference.value,
        "difference_low": difference.low,
        "difference_high": difference.high,
        "p": difference.p,
        "p_holm": comparison.p_holm,
        "detectable": comparison.is_significant,
        "paired_rows": difference.rows,
        "paired_people": difference.people,
    }


def _build_job_row(job: Job, comparisons: SweepComparisons) -> dict[str, Any]:
    """Collect the values of one row of table.csv, by column."""
    published, task = job.manifest.get("published", {}), job.manifest.get("task", "")
    row: dict[str, Any] = {
        "experiment": job.name,
        "overrides": job.variant,
        "variant": job.variant_label,
        "label": job.label,
        "data": job.manifest.get("data"),
        "status": job.status,
        "reason": job.failure_reason,
        "task": task or None,
        "is_best": False,
    }
    # Only classification jobs have a published value, so the task alone determines its metric.
    row["published"] = published.get(get_run_scoring({"task": task, "target": "high"}).primary_metric) if task else None
    if job.metrics:
        reference = comparisons.find_reference(job)
        row |= _collect_scores(job) | _collect_baseline_scores(job, comparisons)
        row["baseline"] = reference and reference.name
    if comparison := comparisons.get_comparison(job):
        row |= _build_comparison_row(comparison)
        # The test is the only new result in a row of `action=compare`.
        if comparison.untested_reason and not comparisons.is_sweep:
            reason = f"Not tested against {comparison.reference.label}, because {comparison.untested_reason}."
            row |= {"status": "n/a", "reason": reason}
    return row | {f"published_{name}": value for name, value in published.items()} | {"folder": job.directory.name}


def _collect_scores(job: Job) -> dict[str, Any]:
    """Collect the columns that are copied from a job's metrics.json and dynamics.json."""
    metrics, primary_metric = job.metrics, job.scoring.primary_metric
    row: dict[str, Any] = {}
    for name, (low, high) in metrics["intervals"].items():
        row |= {name: metrics[name], f"{name}_low": low, f"{name}_high": high}
    row |= {name: value for name, value in metrics.items() if name.endswith((FOLD_MEAN_SUFFIX, NULL_SUFFIX))}
    row |= {"labels": " ".join(metrics["labels"]), "confidence": metrics["confidence"]}
    row |= {"optimistic": bool(metrics["optimistic"]), "optimistic_reason": "; ".join(metrics["optimistic"])}
    row |= {key: metrics[key] for key in _SUMMARY_KEYS if key in metrics}
    if seed_summary := metrics.get("over_seeds"):
        row |= {"seed_mean": seed_summary["mean"][primary_metric], "seed_sd": seed_summary["sd"][primary_metric]}
    # The external validation of a forecaster may have no dynamics.json.
    if (dynamics_path := job.directory / "dynamics.json").is_file():
        dynamics = json.loads(dynamics_path.read_bytes())
        row |= {key: dynamics[key] for key in _DYNAMICS_KEYS}
    return row


def _collect_baseline_scores(job: Job, comparisons: SweepComparisons) -> dict[str, Any]:
    """Collect the scores of a job's naive baselines, and its own test against the strongest."""
    metric, baselines = comparisons.select_baseline_metric(job), job.metrics["baselines"]
    row = {f"trivial_{name}": scores[metric.name] for name, scores in baselines.items()}
    row |= {"best_trivial": row.get(f"trivial_{metric.select_best(baselines)}"), "trivial_metric": metric.name}
    if difference := job.metrics.get("lead"):
        row |= {column: difference[key] for key, column in _LEAD_COLUMNS.items()}
    return row | {"lead_conclusion": get_primary_result(job.metrics)["conclusion"]}
