"""The summaries in metrics.json: the scores of each study, their pooled estimates, and cohort statistics."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stresspipe.data.calendar import get_row_key_columns
from stresspipe.data.collection import StudyCollection
from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.evaluation.comparison import compute_paired_difference
from stresspipe.evaluation.intervals import Estimate, Evaluation
from stresspipe.evaluation.meta_analysis import average_over_studies, run_meta_analysis
from stresspipe.evaluation.metrics import EXPANDING_MEAN_COLUMN
from stresspipe.evaluation.scoring import PairedMetric, Scoring

# The predictions of each baseline, by its name.
Baselines = Mapping[str, pd.DataFrame]
_SCALE_DEPENDENT_METRICS = ("mae", "rmse")


class StudyPredictions(NamedTuple):
    """The test predictions of the model and of the baselines for one study, in its own units."""

    predictions: pd.DataFrame
    baselines: Baselines


def score_study(
    predictions: pd.DataFrame, baselines: Baselines, scoring: Scoring, test_metric: PairedMetric, evaluation: Evaluation
) -> dict[str, Any]:
    """Score the model and the baselines on one study.

    The key `lead` holds the paired difference from the baseline that scores best on `test_metric`. Each baseline's own
    `lead` is the model's difference from it in the proper score, without a correction for multiplicity.
    """
    baseline_scores = {name: evaluation.summarise(scoring.scorer, table) for name, table in baselines.items()}
    metric = scoring.proper_metric
    columns = [*get_row_key_columns(predictions), "fold", "y_true", metric.column, EXPANDING_MEAN_COLUMN]
    for name, table in baselines.items():
        tables = predictions.filter(columns), table.filter(columns)
        difference = compute_paired_difference(*tables, metric, evaluation.confidence)
        baseline_scores[name]["lead"] = difference and asdict(difference)
    comparison = compare_with_best_baseline(predictions, baselines, baseline_scores, test_metric, evaluation.confidence)
    sizes = {"rows": len(predictions), "people": predictions["participant"].nunique()}
    model_scores = evaluation.summarise(scoring.scorer, predictions)
    return model_scores | sizes | {"baselines": baseline_scores, "lead": comparison}


def compare_with_best_baseline(
    predictions: pd.DataFrame,
    baselines: Baselines,
    baseline_scores: Mapping[str, Mapping[str, Any]],
    metric: PairedMetric,
    confidence: float,
) -> dict[str, Any] | None:
    """Test the model against the baseline with the best score. For a loss, `skill` is its relative reduction.

    Beating the best baseline implies beating all, which needs no multiplicity correction. Losing to the best of
    several is subject to selection bias, so a negative difference gets the Bonferroni correction.
    """
    best_name = metric.select_best(baseline_scores)
    if best_name is None or not (
        difference := compute_paired_difference(predictions, baselines[best_name], metric, confidence)
    ):
        return None
    comparison = {"baseline": best_name, **asdict(difference)}
    if difference.value < 0:
        estimate = Estimate(difference.value, difference.error, difference.people)
        _, high = estimate.compute_interval(1 - (1 - confidence) / len(baselines))
        comparison |= {"p": min(difference.p * len(baselines), 1.0), "high": high, "corrected_for": len(baselines)}
    if metric.is_loss:
        baseline_loss = baseline_scores[best_name][metric.name]
        comparison["skill"] = difference.value / baseline_loss if baseline_loss else None
    return comparison


def pool_study_scores(
    scores_by_study: dict[str, dict[str, Any]], studies: StudyCollection, scoring: Scoring, evaluation: Evaluation
) -> dict[str, Any]:
    """Pool the results of `score_study` by their unweighted mean and by random-effects meta-analysis.

    Errors in response units are first converted to the collection's scale.
    """
    results = list(scores_by_study.values())

    def convert_estimate(study_name: str, scores: dict[str, Any], metric: str) -> Estimate:
        scale_factor = 1
        if metric in _SCALE_DEPENDENT_METRICS:
            scale_factor = np.ptp(studies.scale.level_values) / np.ptp(studies.members[study_name].scale.level_values)
        participant_count = scores_by_study[study_name]["people"]
        return Estimate(scale_factor * scores[metric], scale_factor * scores["errors"][metric], participant_count)

    def average_scores(predictor_scores: list[dict[str, Any]]) -> dict[str, Any]:
        named_scores = list(zip(scores_by_study, predictor_scores, strict=True))
        return evaluation.convert_to_metrics(
            {
                metric: average_over_studies([convert_estimate(name, scores, metric) for name, scores in named_scores])
                for metric in predictor_scores[0]["errors"]
            }
        )

    return average_scores(results) | {
        "rows": sum(result["rows"] for result in results),
        "people": sum(result["people"] for result in results),
        "baselines": {
            name: average_scores([result["baselines"][name] for result in results]) for name in results[0]["baselines"]
        },
        "studies": scores_by_study,
        "random_effects": run_meta_analysis(results, scoring.primary_metric, evaluation.confidence),
    }


def summarise_cohort(study: Study, predictions: pd.DataFrame) -> dict[str, Any]:
    """Describe the participants in `predictions`: their responses and their survey variables."""
    participant_ids = predictions["participant"].unique()
    responses = study.reports[study.reports["participant"].isin(participant_ids)]
    days = pd.Series(study.calendar.compute_day_numbers(responses)).groupby(responses["participant"].to_numpy())
    response_values = pd.Series(study.scale.convert_to_units(responses["level"].to_numpy()))
    means = response_values.groupby(responses["participant"].to_numpy()).mean()
    noun = "prompt" if study.prompt_series else "response"
    measures = {
        f"{noun.capitalize()}s per participant": responses.groupby("participant").size(),
        f"Days from first to last {noun}": days.max() - days.min() + 1,
        **(
            {"Fraction of prompts answered": means - 1}
            if study.prompt_series
            else {"Participant's mean response": means}
        ),
    }
    summary: dict[str, Any] = {
        "people_prompted": len(study.people),
        "people_answering": study.reports["participant"].nunique(),
        "answers": len(study.reports),
        "dropped_in_reading": dict(study.dropped),
    }
    try:
        survey = study.survey.reindex(participant_ids)
    except UserError as error:
        survey, summary["unread_survey"] = pd.DataFrame(index=participant_ids), str(error)
    is_binary = np.array([dtype.kind == "b" for dtype in survey.dtypes], dtype=bool)
    binary, numeric = survey.loc[:, is_binary].fillna(False).astype(bool), survey.loc[:, ~is_binary].astype(float)
    summary["measures"] = {
        name: _compute_descriptive_statistics(values) for name, values in (measures | dict(numeric.items())).items()
    }
    summary["categories"], summary["category_fractions"] = dict(binary.sum()), dict(binary.mean())
    return summary


def _compute_descriptive_statistics(values: pd.Series) -> dict[str, float]:
    quartiles = dict(zip(("q1", "median", "q3"), values.quantile([0.25, 0.5, 0.75]), strict=True))
    return {"people": values.count(), "mean": values.mean(), "sd": values.std(), **quartiles}
