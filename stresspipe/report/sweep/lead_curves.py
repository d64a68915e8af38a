"""The lead-time curves of a sweep or of a comparison: their jobs, and their columns of table.csv."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.evaluation.comparison import apply_holm_correction
from stresspipe.evaluation.intervals import Estimate
from stresspipe.evaluation.meta_analysis import fit_random_effects
from stresspipe.evaluation.scoring import BRIER, SKILL, PairedMetric
from stresspipe.report.outcome import Outcome
from stresspipe.report.sweep.jobs import Job

# The references of a curve, which are the prefixes of its columns.
CONSTANT, STRONGEST, EXPANDING_MEAN, EWMA = "constant", "strongest", "expanding_mean", "ewma"
TESTED_REFERENCES = (CONSTANT, STRONGEST, EXPANDING_MEAN)
MODEL = "model"


@dataclass(frozen=True)
class LeadCurve:
    """Jobs that differ only in `preprocessing.lead_hours`, from the shortest lead. At least two have scores."""

    jobs: list[Job]

    @property
    def scored_jobs(self) -> list[Job]:
        return [job for job in self.jobs if job.metrics]

    @property
    def first(self) -> Job:
        """The job with the shortest lead that has scores."""
        return self.scored_jobs[0]

    @property
    def label(self) -> str:
        """The overrides that tell this curve from the others of a sweep, or the first run of a comparison."""
        return self.first.run_name or self.first.label_without_lead or self.first.manifest["experiment"] or "model"

    @property
    def test_metric(self) -> PairedMetric:
        return self.first.scoring.proper_metric

    @property
    def score_name(self) -> str:
        """The plotted metric. The skill score is not plotted, because its denominator changes with the lead."""
        return "rmse" if self.first.metrics["target"] == "level" else self.test_metric.name

    @property
    def constant_baseline(self) -> str:
        """The key of the baseline that predicts the training set's mean or prevalence."""
        return "training_mean" if self.first.metrics["target"] == "level" else "majority"

    @property
    def significance_level(self) -> float:
        return float(1 - self.first.metrics["confidence"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The curve's columns of table.csv, indexed by `scored_jobs`.

        The model and each reference have a `_score` with its `_low` and `_high` bounds. Each of `TESTED_REFERENCES`
        has a `_difference` with its bounds, a `_p`, a `_p_holm` over the leads, and a `_horizon_hours`.
        """
        table = pd.DataFrame(map(self._collect_values, self.scored_jobs), index=self.scored_jobs)
        for reference in TESTED_REFERENCES:
            tests = table.dropna(subset=f"{reference}_p")
            is_better = (tests[f"{reference}_difference"] > 0) & (tests[f"{reference}_p"] < self.significance_level)
            # Fixed-sequence testing stops at the first failure, and so needs no multiplicity correction.
            table[f"{reference}_horizon_hours"] = tests["lead_hours"][is_better.cummin()].max()
            table[f"{reference}_p_holm"] = apply_holm_correction(table[f"{reference}_p"].to_numpy())
        return table

    def _collect_values(self, job: Job) -> dict[str, Any]:
        """Collect the stored scores and tests of one of `scored_jobs`, by column."""
        baselines = job.metrics["baselines"]
        strongest = self.test_metric.select_best(baselines)
        names = {
            CONSTANT: self.constant_baseline,
            STRONGEST: strongest,
            EXPANDING_MEAN: "person_mean",
            EWMA: "fading_mean",
        }
        if Outcome.from_metrics(job.metrics).has_expanding_threshold:
            # The expanding mean is then the threshold itself, and has no information.
            names[EXPANDING_MEAN] = None
        row = {"lead_hours": job.lead_hours, "curve": self.label, "curve_metric": self.score_name}
        row |= {"curve_test_metric": self.test_metric.name, "strongest_baseline": strongest}
        scores_by_prefix = {MODEL: job.metrics} | {prefix: baselines.get(name) for prefix, name in names.items()}
        for prefix, scores in scores_by_prefix.items():
            values = [scores[self.score_name], *scores["intervals"][self.score_name]] if scores else [None] * 3
            row |= _build_estimate_columns(f"{prefix}_score", values)
        for reference in TESTED_REFERENCES:
            baseline = None if reference == STRONGEST else names[reference]
            test = (names[reference] and _find_test(job.metrics, baseline)) or {}
            row |= _build_estimate_columns(
                f"{reference}_difference", [test.get(key) for key in ("value", "low", "high")]
            )
            row[f"{reference}_p"] = test.get("p", np.nan)
        return row


def find_lead_curves(jobs: list[Job]) -> list[LeadCurve]:
    """Group `jobs` into curves. A group whose scores are all at one lead is no curve."""
    groups: dict[tuple[str, ...], list[Job]] = {}
    for job in jobs:
        if np.isfinite(job.lead_hours):
            groups.setdefault(job.settings_without_lead, []).append(job)
    return [
        LeadCurve(sorted(group, key=lambda job: job.lead_hours))
        for group in groups.values()
        if len({job.lead_hours for job in group if job.metrics}) > 1
    ]


def _build_estimate_columns(name: str, values: list[float | None]) -> dict[str, float]:
    """Map the columns of an estimate and its two bounds to `values`. A missing one becomes NaN."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), np.array(values, float), strict=True))


def _find_test(metrics: dict[str, Any], baseline: str | None) -> dict[str, Any] | None:
    """Find the stored test of a proper score against `baseline`, or against the strongest baseline if that is None.

    The tests of several studies are pooled as their primary result is, by random-effects meta-analysis.
    """
    if "studies" in metrics:
        tests = (_find_test(study, baseline) for study in metrics["studies"].values())
        estimates = [Estimate(test["value"], test["error"], test["people"]) for test in tests if test]
        pooled = fit_random_effects(estimates, metrics["confidence"])
        return pooled and pooled | dict(zip(("low", "high"), pooled["interval"], strict=True))
    test = metrics["baselines"].get(baseline, {}).get("lead") if baseline else metrics.get("lead")
    # With labelled spans, and in formats 1 to 3, the test against the strongest baseline is on AUC.
    return test if test and test.get("metric") in (BRIER.name, SKILL.name) else None
