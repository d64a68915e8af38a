"""The paired tests between the jobs of a sweep or of a comparison, with Holm's correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stresspipe.evaluation.comparison import PairedDifference, apply_holm_correction, compute_paired_difference
from stresspipe.evaluation.scoring import PairedMetric
from stresspipe.report.sweep.jobs import Job, group_jobs
from stresspipe.report.sweep.lead_curves import LeadCurve, find_lead_curves

_DIFFERENT_DATA = "the data differ"
# The labels of two studies with the same ids and times can agree by chance if nearly all have one value.
_MIN_MINORITY_LABEL_COUNT = 5


@dataclass
class Comparison:
    """The paired test of `job` against `reference`.

    Attributes
    ----------
    job, reference : Job
    family : int
        The index of its family of tests, within which `p_holm` is adjusted.
    difference : PairedDifference or None
        None if the pair was not tested.
    untested_reason : str
        A clause that says why `difference` is None.
    score, reference_score : float
        The two jobs' values of the tested metric on the paired rows.
    p_holm : float
    """

    job: Job
    reference: Job
    family: int
    difference: PairedDifference | None = None
    untested_reason: str = ""
    score: float = np.nan
    reference_score: float = np.nan
    p_holm: float = np.nan

    @property
    def confidence(self) -> float:
        return float(self.job.metrics["confidence"])

    @property
    def is_significant(self) -> bool:
        return bool(self.p_holm < 1 - self.confidence)

    @property
    def is_on_subset(self) -> bool:
        """Whether one of the jobs has test rows that were not paired."""
        return len(self.job.test_rows) != len(self.reference.test_rows)


class SweepComparisons:
    """The paired tests of each job against its reference job, and of the pairs that a table's questions name.

    Each goal is one family for Holm's correction, and the remaining pairs form one more. A pair belongs to the first
    family that contains it.

    Parameters
    ----------
    jobs : list of Job
    manifest : dict
        The manifest of the sweep or of the comparison.

    Attributes
    ----------
    goals : list of dict
        Empty unless the sweep is a `table`.
    is_sweep : bool
        False for `action=compare`.
    lead_curves : list of LeadCurve
    by_pair : dict
        The comparison of each job and reference that both have scores.
    """

    def __init__(self, jobs: list[Job], manifest: dict[str, Any]) -> None:
        self.jobs, self.goals, self.is_sweep = jobs, manifest.get("goals", []), manifest["action"] == "sweep"
        self._jobs_by_key = {(job.manifest["experiment"], job.variant): job for job in jobs}
        self.lead_curves = find_lead_curves(jobs)
        has_defaults = self.is_sweep and not self.goals
        self._default_references = _select_default_references(jobs, self.lead_curves) if has_defaults else {}
        self.by_pair: dict[tuple[Job, Job], Comparison] = {}
        families = [
            [pair for question in goal["questions"] for pair in self.list_pairs(question)] for goal in self.goals
        ]
        for family_index, family in enumerate([*families, [(job, self.find_reference(job)) for job in jobs]]):
            pairs = dict.fromkeys(
                (job, reference)
                for job, reference in family
                if reference and job.metrics and reference.metrics and (job, reference) not in self.by_pair
            )
            comparisons = [self._compare_jobs(job, reference, family_index) for job, reference in pairs]
            p_values = np.array([item.difference.p if item.difference else np.nan for item in comparisons])
            for comparison, p_holm in zip(comparisons, apply_holm_correction(p_values), strict=True):
                comparison.p_holm = float(p_holm)
            self.by_pair |= zip(pairs, comparisons, strict=True)

    @property
    def row_comparisons(self) -> list[Comparison]:
        """The comparison of each job with its own reference, where there is one."""
        return [comparison for job in self.jobs if (comparison := self.get_comparison(job))]

    @property
    def references(self) -> list[Job]:
        """The jobs that are the reference of another."""
        return list(dict.fromkeys(comparison.reference for comparison in self.row_comparisons))

    def find_reference(self, job: Job) -> Job | None:
        """Find the job that `job` is compared with. Return None if there is none, or if it is `job` itself.

        In a comparison, that is the first run. In a sweep, it is the job that the experiment declares as `baseline`.
        If that is absent and the sweep is not a `table`, it is the result of `_select_default_references`.
        """
        if not self.is_sweep:
            return self.jobs[0] if job is not self.jobs[0] else None
        declared_name = job.manifest["baseline"]
        declared = self._jobs_by_key.get((declared_name, job.variant)) if declared_name else None
        return reference if (reference := declared or self._default_references.get(job)) is not job else None

    def get_comparison(self, job: Job) -> Comparison | None:
        """Return the comparison of `job` with its own reference, or None unless both exist and have scores."""
        return self.by_pair.get((job, reference)) if (reference := self.find_reference(job)) else None

    def list_pairs(self, question: dict[str, Any]) -> list[tuple[Job, Job | None]]:
        """Pair each job of a question's `rows` with the job of its `against`, or else with its own reference."""
        jobs = [job for name in question["rows"] for job in self.jobs if job.manifest["experiment"] == name]
        against = question.get("against")
        return [
            (job, self._jobs_by_key.get((against, job.variant)) if against else self.find_reference(job))
            for job in jobs
        ]

    def select_metric(self, jobs: Sequence[Job]) -> PairedMetric:
        """Select a metric that is valid for all `jobs`, which have the same scoring."""
        scoring = jobs[0].scoring
        if any(map(self._uses_conventional_metric, jobs)):
            return scoring.conventional_metric
        return scoring.select_test_metric(any(job.metrics["reads_responses"] for job in jobs))

    def select_baseline_metric(self, job: Job) -> PairedMetric:
        """Select the metric on which a job's row shows its naive baselines."""
        if self._uses_conventional_metric(job):
            return job.scoring.conventional_metric
        return job.scoring.get_paired_metric(job.metrics["lead_metric"])

    def _uses_conventional_metric(self, job: Job) -> bool:
        """Return whether a forecast is compared on macro F1, because its table or its own `lead` uses that."""
        metric_names = (job.metrics["lead_metric"], *(goal.get("metric") for goal in self.goals))
        return job.metrics["task"] == "forecast" and job.scoring.conventional_metric.name in metric_names

    def _compare_jobs(self, job: Job, reference: Job, family: int) -> Comparison:
        if reason := find_pairing_conflict(job, reference):
            return Comparison(job, reference, family, untested_reason=reason)
        metric = self.select_metric([job, reference])
        difference = compute_paired_difference(
            job.predictions, reference.predictions, metric, job.metrics["confidence"]
        )
        if difference is None:
            return Comparison(job, reference, family, untested_reason="too few participants have a defined score")
        reference_score = reference.compute_score(metric, job)
        score = reference_score + metric.sign * difference.value
        return Comparison(job, reference, family, difference, score=score, reference_score=reference_score)


def _select_default_references(jobs: list[Job], lead_curves: list[LeadCurve]) -> dict[Job, Job]:
    """Select for each job with scores the first other job of its study and outcome with which it can be paired.

    If there is none, select the first job of that study and outcome. A job of a lead-time curve selects the curve's
    first job instead, if they can be paired. Of two jobs that select each other, the earlier is its own reference.
    """
    references = {}
    for group in group_jobs(jobs, lambda job: (job.outcome_name, job.study_overrides)).values():
        for job in group:
            pairable_jobs = (other for other in group if other is not job and not find_pairing_conflict(job, other))
            references[job] = next(pairable_jobs, group[0])
    for curve in lead_curves:
        later_jobs = [job for job in curve.scored_jobs[1:] if not find_pairing_conflict(job, curve.first)]
        references |= dict.fromkeys(later_jobs, curve.first)
        if references[curve.first] in later_jobs:
            references[curve.first] = curve.first
    for job, reference in references.items():
        if references[reference] is job:
            references[job] = job
    return references


def find_pairing_conflict(job: Job, other: Job) -> str:
    """Return a clause that says why the predictions of two jobs cannot be paired, or "" if they can.

    Input files that differ, for example by a sensor, are accepted if the study has the same name and the same labels.
    """
    if job.outcome_name != other.outcome_name:
        return f"the outcomes differ ({job.outcome_name} and {other.outcome_name})"
    has_same_files = has_same_input_files(job, other)
    if not has_same_files and job.manifest["data"] != other.manifest["data"]:
        return _DIFFERENT_DATA
    smaller, larger = sorted((job, other), key=lambda side: len(side.test_rows))
    if not larger.has_rows_of(smaller):
        return "each has test data that the other lacks" if has_same_files else _DIFFERENT_DATA
    if "studies" in job.metrics and job.metrics["target"] == "level" and job.lead_hours != other.lead_hours:
        return "pooled studies are scaled by the error of the expanding mean, which depends on the lead time"
    labels = smaller.test_rows["y_true"]
    if (larger.test_rows["y_true"].reindex(labels.index).to_numpy() != labels.to_numpy()).any():
        return "the labels differ" if has_same_files else _DIFFERENT_DATA
    minority_count = len(labels) - labels.value_counts().max()
    return "" if has_same_files or minority_count >= _MIN_MINORITY_LABEL_COUNT else _DIFFERENT_DATA


def has_same_input_files(job: Job, other: Job) -> bool:
    """Return whether two jobs read tables of the same content."""
    return bool(job.manifest["data_fingerprint"] == other.manifest["data_fingerprint"])
