"""The methods statements on the evaluated sample and on its statistical analysis, from the content of metrics.json.

An external validation has a single test set (`folds` is 1), so its statements mention no folds.
"""

from string.templatelib import Template
from typing import Any

import pandas as pd

from stresspipe.evaluation.comparison import NULL_SUFFIX
from stresspipe.evaluation.scoring import AUC_WITHIN, BRIER, RPS, get_run_scoring, has_span_labels
from stresspipe.utils.labels import format_metric_name
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.plurals import format_noun
from stresspipe.utils.terms import RECEPTIVITY

_PERFORMANCE_ITEM, _HETEROGENEITY_ITEM = "performance measures", "heterogeneity"
_DETECTION_BASELINES = {
    "majority": "the training majority class and prevalence",
    "training_mean": "the training mean",
    "last_label": "the previous label",
    "last_answer": "the previous response",
    "person_mean": "the participant's expanding mean",
    "fading_mean": "an exponentially weighted moving average (EWMA) of earlier responses",
    "shrunk_mean": "a shrunken mean (either of these two, shrunk toward the training mean)",
    "adjusted_mean": "an adjusted mean",
    "timetable": "the training mean at the same time since the start of the participant's first labelled span",
}
_FORECAST_BASELINES = _DETECTION_BASELINES | {
    "majority": "the majority class of the training days",
    "persistence": "the last observed day of the history window (persistence)",
    "own_mode": "the class frequencies in that window",
    "person_mean": "the expanding mean of the participant's earlier days",
    "fading_mean": "an exponentially weighted moving average (EWMA) of the history window",
}


def get_row_noun(metrics: dict[str, Any]) -> str:
    """Return the plural noun for the evaluated rows. A forecast's rows are not distinct days if windows overlap."""
    if metrics["task"] == "forecast":
        return "daily forecasts"
    if metrics.get("episode_hours"):
        return "windows"
    if metrics["target"] == RECEPTIVITY:
        return "prompts"
    return "time points" if has_span_labels(metrics) else "responses"


def describe_sample_size(metrics: dict[str, Any]) -> str:
    """Describe the number of evaluated rows and participants, as in "324 responses from 4 participants"."""
    rows, participants = (
        f"{count:,} {format_noun(noun.removesuffix('s'), count)}"
        for count, noun in ((metrics["rows"], get_row_noun(metrics)), (metrics["people"], "participants"))
    )
    return f"{rows} {'for' if metrics['task'] == 'forecast' else 'from'} {participants}"


def describe_evaluation(metrics: dict[str, Any]) -> list[Statement]:
    """Describe the test data, any data leakage, the metrics, the baselines, the confidence intervals and the tests."""
    return [
        *_describe_fold_ranges(metrics),
        *describe_test_data(metrics),
        *describe_leakage(metrics),
        *describe_metrics(metrics),
        *_describe_auc_pairs(metrics),
        *describe_baselines(metrics),
        *_describe_baseline_fitting(metrics),
        *describe_intervals(metrics),
        *_describe_paired_test(metrics),
        *_describe_null_auc(metrics),
        *describe_meta_analysis(metrics),
        *describe_seeds(metrics),
    ]


def describe_test_data(metrics: dict[str, Any]) -> list[Statement]:
    """State the number of evaluated rows and participants, and the prevalence of a binary outcome."""
    prevalence = t" ({metrics['high_share']:.0%} high)" if "high_share" in metrics else t""
    template = t"The test data comprised {describe_sample_size(metrics)}{prevalence}."
    return [Statement(Topic.VALIDATION, template, "sample size")]


def describe_leakage(metrics: dict[str, Any]) -> list[Statement]:
    """State the causes of data leakage, if there are any."""
    if not (reasons := metrics["optimistic"]):
        return []
    template = t"The scores may be optimistically biased by data leakage: {reasons:;}."
    return [Statement(Topic.VALIDATION, template, "data leakage")]


def describe_metrics(metrics: dict[str, Any]) -> list[Statement]:
    """Define the primary and the secondary metrics, and how each was aggregated."""
    if metrics["target"] == "level":
        templates = _define_regression_metrics(metrics)
    elif metrics["task"] == "forecast":
        templates = _define_forecast_metrics(metrics)
    else:
        templates = _define_detection_metrics(metrics)
    return _create_statements(_PERFORMANCE_ITEM, *templates)


def describe_baselines(metrics: dict[str, Any]) -> list[Statement]:
    """Define each baseline."""
    definitions = _FORECAST_BASELINES if metrics["task"] == "forecast" else _DETECTION_BASELINES
    if not (terms := [definitions[name] for name in metrics["baselines"]]):
        return []
    templates = [t"The naive baselines were {terms:;}."]
    if "adjusted_mean" in metrics["baselines"]:
        templates.append(_define_adjusted_mean(metrics))
    if metrics.get("episode_hours") and metrics["target"] == "level":
        templates.append(
            t"The previous response and the means of earlier responses, including the reference of the skill score, "
            t"were shifted by the mean difference between a training window's outcome and a single response."
        )
    return _create_statements(_PERFORMANCE_ITEM, *templates)


def describe_intervals(metrics: dict[str, Any]) -> list[Statement]:
    """Describe the jackknife confidence intervals of the scores, or state that there are none."""
    participant_count = max(result["people"] for result in _get_study_results(metrics))
    if participant_count < 2:
        template = t"With one participant, the overall scores had no confidence intervals."
        return _create_statements(_PERFORMANCE_ITEM, template)
    group_count = metrics.get("resamples", participant_count)
    units = t"{group_count:group} of participants" if participant_count > group_count else t"participants"
    scores = "each study's scores" if "studies" in metrics else "the scores"
    reason = (
        t"Because the folds shared training data [@nadeau], the jackknife variance V was inflated"
        if metrics["folds"] > 1
        else t"Although this is conservative for a fixed model, the jackknife variance V was inflated"
    )
    return _create_statements(
        _PERFORMANCE_ITEM,
        t"The {100 * metrics['confidence']:g}% confidence intervals of {scores} were t intervals from a jackknife "
        t"over {units} [@efron], without refitting.",
        t"{reason} to V + max(V, 2W), with W the within-participant sampling variance from alternate "
        t"{get_row_noun(metrics)}.",
    )


def describe_meta_analysis(metrics: dict[str, Any]) -> list[Statement]:
    """Describe how the scores of several studies were combined."""
    if len(metrics.get("studies", ())) < 2:
        return []
    template = (
        t"The studies' scores were averaged with equal weights, with a t interval from the larger "
        t"of the variance across studies and the mean within-study variance."
    )
    return [*_create_statements(_HETEROGENEITY_ITEM, template), *describe_random_effects(metrics["random_effects"])]


def describe_random_effects(summary: dict[str, Any]) -> list[Statement]:
    """Describe the estimates that `run_meta_analysis` pooled into `summary`, if there are any."""
    pooled_terms = [
        "the difference from each study's best baseline" if name == "lead" else "the primary metric"
        for name, estimate in summary.items()
        if estimate
    ]
    if not pooled_terms:
        return []
    templates = [
        t"A random-effects meta-analysis pooled {pooled_terms}, with the between-study variance of the "
        t"DerSimonian-Laird estimator [@dersimonian] and the Hartung-Knapp t interval [@hartung], whose variance "
        t"factor was at least 1 [@knapp].",
        t"The prediction interval for a new study added the between-study variance to that of the pooled "
        t"estimate, on the same degrees of freedom.",
    ]
    return _create_statements(_HETEROGENEITY_ITEM, *templates)


def describe_seeds(metrics: dict[str, Any]) -> list[Statement]:
    """Describe the repetition of the run with several random seeds, if it was repeated."""
    if not (summary := metrics.get("over_seeds")):
        return []
    template = (
        t"The pipeline was fitted on the same split with {summary['seeds']:random seed}, over which the mean and "
        t"standard deviation of the scores were computed. All other results are those of the first seed."
    )
    return _create_statements(_PERFORMANCE_ITEM, template)


def find_test_metric(metrics: dict[str, Any]) -> str | None:
    """Return the metric of the paired test against the best baseline, or None if no study has that test."""
    return next((result["lead"]["metric"] for result in _get_study_results(metrics) if result.get("lead")), None)


def _create_statements(item: str, *templates: Template) -> list[Statement]:
    return [Statement(Topic.ANALYSIS, template, item) for template in templates]


def _get_study_results(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the scores of each study. Those of a single study are `metrics` itself."""
    return list(metrics["studies"].values()) if "studies" in metrics else [metrics]


def _define_adjusted_mean(metrics: dict[str, Any]) -> Template:
    """Define the baseline that reads all that makes an episode or expanding-mean outcome predictable in noise."""
    inputs = ["the shrunken mean, standard deviation and distribution of the participant's earlier responses"]
    if metrics["target"] != "level":
        inputs.append("the position of the threshold in that distribution")
    if metrics.get("episode_hours"):
        inputs.append(
            "the number of responses expected in the window, from the time of day, the weekday and the participant's "
            "earlier response times"
        )
    regression = "linear" if metrics["target"] == "level" else "logistic"
    return (
        t"Because this outcome is partly predictable even from independent responses, the adjusted mean was a "
        t"penalised {regression} regression on {inputs:;}."
    )


def _define_detection_metrics(metrics: dict[str, Any]) -> list[Template]:
    has_folds = metrics["folds"] > 1
    auc_aggregation = ", averaged over the folds that had both classes" if has_folds else ""
    class_aggregation = ", averaged over folds" if has_folds else ""
    return [
        t"Discrimination was measured by the area under the ROC curve (AUC){auc_aggregation}.",
        t"Further metrics were within-participant AUC, averaged over participants; the Brier score [@brier], the "
        t"mean squared error of all predicted probabilities; and accuracy, F1 of the high class, and macro-averaged "
        t"precision, recall and F1{class_aggregation}.",
    ]


def _define_forecast_metrics(metrics: dict[str, Any]) -> list[Template]:
    fold_clause = ", and all four were also averaged over folds" if metrics["folds"] > 1 else ""
    templates = [
        t"Classification was scored by macro F1, the unweighted mean of the classes' F1 scores, over all daily "
        t"forecasts.",
        t"Accuracy and macro-averaged precision and recall were pooled likewise{fold_clause}.",
    ]
    if RPS.name in metrics:
        templates.append(
            t"The ranked probability score [@epstein], or RPS, was the mean squared error of the cumulative class "
            t"probabilities, with a forecast of only a class taken as certain."
        )
    return templates


def _define_regression_metrics(metrics: dict[str, Any]) -> list[Template]:
    rows = get_row_noun(metrics)
    templates = [
        t"The primary metric was the skill score: one minus the ratio of the model's mean squared error to that of the "
        t"participant's expanding mean, over all {rows} for which that mean existed.",
        t"Secondary metrics were the mean absolute error (MAE) and root mean squared error (RMSE) over all {rows}, "
        t"and the Pearson correlation of predicted and observed values within participants, averaged over those whose "
        t"observed values varied.",
    ]
    if "interval_coverage" in metrics:
        templates.append(t"Prediction intervals were assessed by their coverage and mean width.")
    return templates


def _describe_fold_ranges(metrics: dict[str, Any]) -> list[Statement]:
    """Explain the ranges by which `format_statements` merges the folds' statements."""
    template = t"Where a value differed between folds, its range is reported."
    return [Statement(Topic.VALIDATION, template)] if metrics["folds"] > 1 else []


def _describe_auc_pairs(metrics: dict[str, Any]) -> list[Statement]:
    """State which pairs within-participant AUC compares, unless there is one fold in all or one per participant."""
    if AUC_WITHIN.name not in metrics or metrics["folds"] in (1, metrics["people"]):
        return []
    template = t"Within-participant AUC compared only {get_row_noun(metrics)} of the same fold."
    return _create_statements(_PERFORMANCE_ITEM, template)


def _describe_baseline_fitting(metrics: dict[str, Any]) -> list[Statement]:
    """State how the baselines of a cross-validation were fitted. An external validation states that itself."""
    if metrics["folds"] < 2 or not metrics["baselines"]:
        return []
    if metrics["target"] == "level" or has_span_labels(metrics):
        calibration = t""
    elif metrics["task"] == "forecast":
        calibration = t", and a multinomial logistic regression from each mean to class probabilities,"
    else:
        calibration = t" and any logistic calibration"
    templates = [t"Their parameters{calibration} were fitted on each training set."]
    if len(metrics.get("studies", ())) > 1:
        templates.append(
            t"They were fitted on the test participant's study if the training set included it, and otherwise on all "
            t"training studies."
        )
    return _create_statements(_PERFORMANCE_ITEM, *templates)


def _describe_paired_test(metrics: dict[str, Any]) -> list[Statement]:
    """Describe the test against the best baseline: its metric, the reason for that metric, and its correction."""
    if not (metric_name := find_test_metric(metrics)):
        return []
    is_proper = get_run_scoring(metrics).get_paired_metric(metric_name).is_proper
    scope = "In each study, the" if "studies" in metrics else "The"
    variance = "uninflated" if is_proper else "inflated"
    templates = [
        t"{scope} primary analysis compared the model with the baseline that had the best "
        t"{format_metric_name(metric_name)} on the test data, by a two-sided t test of the paired difference with its "
        t"{variance} jackknife variance."
    ]
    if (baseline_count := len(metrics["baselines"])) > 1:
        templates.append(
            t"If the difference favoured the baseline, its p-value and upper confidence limit were "
            t"Bonferroni-corrected for {baseline_count:baseline}."
        )
    if metric_name == BRIER.name:
        templates.append(t"AUC was not tested, because reading earlier responses biases it.")
    elif metric_name == RPS.name:
        templates.append(t"The test used RPS because, unlike F1, it is a proper scoring rule.")
    return _create_statements(_PERFORMANCE_ITEM, *templates)


def _describe_null_auc(metrics: dict[str, Any]) -> list[Statement]:
    """Describe the permutation null value of AUC, if the model or a baseline has one."""
    if not any(pd.notna(scores.get("auc" + NULL_SUFFIX)) for scores in (metrics, *metrics["baselines"].values())):
        return []
    subject = "Methods that read earlier responses"
    if metrics.get("episode_hours"):
        subject = (
            "Since a window with more responses is more often high, the model and the baselines that read responses"
        )
    permutation_count = metrics["null_permutations"]
    average = t", averaged over {permutation_count:permutation}" if permutation_count > 1 else t""
    template = (
        t"{subject} were given a null AUC: their AUC, without refitting, on responses "
        t"permuted within participants{average}."
    )
    return _create_statements(_PERFORMANCE_ITEM, template)
