"""The ranking of the jobs that predicted the same labels."""

from dataclasses import dataclass

import numpy as np

from stresspipe.evaluation.scoring import PairedMetric
from stresspipe.report.sweep.comparisons import SweepComparisons, find_pairing_conflict
from stresspipe.report.sweep.jobs import Job


@dataclass(frozen=True)
class Ranking:
    """Two or more jobs, with their `scores` on `metric` over the same `row_count` test rows.

    `scores` starts with the best job. Tied jobs keep their order in the sweep.
    """

    metric: PairedMetric
    scores: dict[Job, float]
    row_count: int

    @property
    def best(self) -> Job:
        return next(iter(self.scores))

    def get_rank(self, job: Job) -> int:
        """Return one plus the number of jobs with a better score than `job`."""
        return 1 + sum(self.metric.sign * (score - self.scores[job]) > 0 for score in self.scores.values())


def list_candidates(comparisons: SweepComparisons) -> list[Job]:
    """List the jobs with scores, with only the first of each lead-time curve: a lead is no choice of method."""
    later_jobs = {job for curve in comparisons.lead_curves for job in curve.scored_jobs[1:]}
    return [job for job in comparisons.jobs if job.metrics and job not in later_jobs]


def rank_jobs(comparisons: SweepComparisons) -> list[Ranking]:
    """Rank the jobs without data leakage, once for each outcome of each study.

    The test rows of a ranking are those of the first job whose rows another job tested too, with the same labels.
    A job that lacks any of these rows is not ranked.
    """
    unranked = [job for job in list_candidates(comparisons) if not job.metrics["optimistic"]]
    rankings: dict[object, Ranking] = {}
    for job in list(unranked):
        outcome_key = (job.outcome_name, job.manifest["data_fingerprint"], *job.metrics["labels"])
        if outcome_key in rankings or job not in unranked:
            continue
        members = [other for other in unranked if not find_pairing_conflict(other, job) and other.has_rows_of(job)]
        metric = comparisons.select_metric(members)
        scores = {member: score for member in members if np.isfinite(score := member.compute_score(metric, job))}
        if len(scores) > 1:
            sorted_scores = dict(sorted(scores.items(), key=lambda item: -metric.sign * item[1]))
            rankings[outcome_key] = Ranking(metric, sorted_scores, len(job.test_rows))
            unranked = [other for other in unranked if other not in scores]
    return list(rankings.values())
