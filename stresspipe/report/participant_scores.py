"""For whom the model beats the best baseline: the summary, table and chart of participant_scores.csv."""

from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.collection import STUDY_COLUMN, qualify_participant_ids
from stresspipe.evaluation.description import get_row_noun
from stresspipe.evaluation.participants import (
    BETTER,
    CONFUSION_COLUMNS,
    INDISTINGUISHABLE,
    PARTICIPANT_SCORES_FILE,
    UNTESTED,
    WORSE,
)
from stresspipe.evaluation.scoring import get_run_scoring
from stresspipe.evaluation.secondary_description import get_record_unit
from stresspipe.report.charts import Axis, ForestChart, LineChart, Series
from stresspipe.report.estimates import (
    describe_best_baseline,
    format_cell,
    format_difference_title,
    get_row_count_title,
)
from stresspipe.report.sections import Plot, Section, format_count, format_percent
from stresspipe.utils.labels import METRIC_TITLES, capitalize_first, format_metric_name
from stresspipe.utils.outputs import Files, parse_csv
from stresspipe.utils.terms import apply_target_terms

_MAX_NAMED_PARTICIPANTS = 3
_MAX_LABELLED_PARTICIPANTS = 50
_CONCLUSION_LABELS = {
    BETTER: "Better",
    WORSE: "Worse",
    INDISTINGUISHABLE: "Not distinguishable",
    UNTESTED: "Not tested",
}
# The chart's axis ends at this multiple of the upper quartile of the absolute values. A participant whose responses
# barely vary can have a skill score that is orders of magnitude beyond the others.
_MAX_AXIS_RATIO = 10


def build_participant_score_sections(metrics: dict[str, Any], files: Files) -> list[Section]:
    """Build the section on the participants' results, which formats 1 to 3 lack."""
    if PARTICIPANT_SCORES_FILE not in files:
        return []
    scores = parse_csv(files[PARTICIPANT_SCORES_FILE], text_columns=[STUDY_COLUMN, "participant"])
    if STUDY_COLUMN in scores:
        scores["participant"] = qualify_participant_ids(scores[STUDY_COLUMN], scores["participant"])
    scores = scores.sort_values("difference", ascending=False, kind="stable").set_index("participant")
    return [
        Section(
            "Results by participant",
            summary=_summarize_conclusions(metrics, scores),
            table=_build_table(metrics, scores),
            plots=_build_plots(metrics, scores.dropna(subset="difference")),
            footnotes=_list_footnotes(metrics, scores),
            is_abridged_in_terminal=True,
            is_sortable=True,
            names_participants=True,
        ),
    ]


def _summarize_conclusions(metrics: dict[str, Any], scores: pd.DataFrame) -> str:
    """Count the participants by conclusion, and name the first few. `scores` is in descending order of difference."""
    summary, participants = metrics["by_participant"], format_count(len(scores), "participant")
    opening = f"In {format_metric_name(summary['metric'])}, the model"
    if len(scores) == 1:
        return f"{opening} {_describe_single_participant(metrics, scores['conclusion'].iloc[0])}."
    if summary[UNTESTED] == len(scores):
        return (
            f"{opening} scores better than the strongest baseline for {summary['positive_differences']:,} of "
            f"{participants} and worse for {summary['negative_differences']:,}, but these differences were not tested, "
            f"because {_explain_missing_intervals(metrics)}."
        )

    def list_ids(conclusion: str) -> str:
        ids = list(scores.index[scores["conclusion"] == conclusion])[:: 1 if conclusion == BETTER else -1]
        prefix = "including IDs" if len(ids) > _MAX_NAMED_PARTICIPANTS else "IDs" if len(ids) > 1 else "ID"
        return f" ({prefix} {', '.join(ids[:_MAX_NAMED_PARTICIPANTS])})" if ids else ""

    untested = f", with {summary[UNTESTED]:,} not tested" if summary[UNTESTED] else ""
    return (
        f"{opening} is better than the strongest baseline for {summary[BETTER]:,} of {participants}{list_ids(BETTER)}, "
        f"worse for {summary[WORSE]:,}{list_ids(WORSE)} and not distinguishable for {summary[INDISTINGUISHABLE]:,}"
        f"{untested}, by {format_percent(metrics['confidence'])} intervals that are not adjusted for multiplicity."
    )


def _describe_single_participant(metrics: dict[str, Any], conclusion: str) -> str:
    """Return the predicate that states the `conclusion` for a study of one participant."""
    comparison = "the strongest baseline for the only participant"
    if conclusion == UNTESTED:
        return f"was not tested against {comparison}, because {_explain_missing_intervals(metrics)}"
    relation = {BETTER: "better than", WORSE: "worse than", INDISTINGUISHABLE: "not distinguishable from"}[conclusion]
    return f"is {relation} {comparison}, by a {format_percent(metrics['confidence'])} interval"


def _explain_missing_intervals(metrics: dict[str, Any]) -> str:
    if (min_length := metrics["by_participant"]["min_record_length"]) is None:
        return "labels that are constant over spans give a participant too few independent observations"
    return f"an interval needs at least {min_length} {get_record_unit(metrics)} whose outcome and difference both vary"


def _get_difference_title(metrics: dict[str, Any]) -> str:
    return format_difference_title(get_run_scoring(metrics).get_paired_metric(metrics["by_participant"]["metric"]))


def _build_table(metrics: dict[str, Any], scores: pd.DataFrame) -> pd.DataFrame:
    title = METRIC_TITLES[metrics["by_participant"]["metric"]]
    estimates = scores[["difference", "low", "high"]].to_numpy()
    columns = {
        get_row_count_title(metrics): scores["rows"].map("{:,}".format),
        f"Model {title}": scores["score"].map(format_cell),
        f"Baseline {title}": scores["baseline_score"].map(format_cell),
        _get_difference_title(metrics): [format_cell(*estimate, sign="+") for estimate in estimates],
        "Result": scores["conclusion"].map(_CONCLUSION_LABELS),
    }
    other_titles = {name: f"Model {title}" for name, title in METRIC_TITLES.items()} | {"coverage": "Coverage"}
    columns |= {other_titles[name]: scores[name].map(format_cell) for name in scores if name in other_titles}
    columns |= {
        capitalize_first(name.replace("_", " ")): scores[name].map("{:,}".format)
        for name in CONFUSION_COLUMNS
        if name in scores
    }
    return pd.DataFrame(columns).rename_axis("Participant").reset_index()


def _list_footnotes(metrics: dict[str, Any], scores: pd.DataFrame) -> list[str]:
    untested_count = metrics["by_participant"][UNTESTED]
    footnotes = [f"The baseline is {describe_best_baseline(metrics)}. A positive difference favours the model."]
    if untested_count < len(scores):
        footnotes.append(
            f"Brackets: {format_percent(metrics['confidence'])} confidence interval, allowing for serial dependence. "
            f"Without any true difference, about {format_percent(round(1 - metrics['confidence'], 10))} of the "
            "intervals would still exclude 0."
        )
    if untested_count:
        footnotes.append(f"Not tested: {_explain_missing_intervals(metrics)}.")
    if "f1_macro" in scores:
        footnotes.append("Macro F1 averages over all classes, so a class that a participant never had counts as 0.")
    if "coverage" in scores:
        footnotes.append("Coverage: the fraction of observed values within the model's prediction interval.")
    if CONFUSION_COLUMNS[0] in scores:
        footnotes.append(f"The last four columns count {get_row_noun(metrics)}, with high as positive.")
    return [apply_target_terms(footnote, metrics["target"]) for footnote in footnotes]


def _build_plots(metrics: dict[str, Any], scores: pd.DataFrame) -> list[Plot]:
    """Build a forest chart of `scores`, or a chart of them by rank if there are too many to label."""
    if len(scores) < 2:
        return []
    estimates = scores[["difference", "low", "high"]].rename(columns={"difference": "value"})
    limit = _MAX_AXIS_RATIO * np.nanquantile(estimates.abs(), 0.75) or np.inf
    axis = Axis(_get_difference_title(metrics), reference=0)
    caption = "Each participant's improvement over the strongest baseline"
    if metrics["by_participant"][UNTESTED] < metrics["people"]:
        caption += f", with its {format_percent(metrics['confidence'])} confidence interval (filled if it excludes 0)"
    if (estimates.abs() > limit).any(axis=None):
        estimates, caption = estimates.clip(-limit, limit), f"{caption}. Extreme values are cut off at the axis's end"
    conclusions = scores["conclusion"]
    is_hollow = conclusions.isin([INDISTINGUISHABLE, UNTESTED])
    if len(scores) <= _MAX_LABELLED_PARTICIPANTS:
        chart = ForestChart(estimates.assign(is_hollow=is_hollow, is_flagged=conclusions == WORSE), axis)
        return [Plot("people", f"{caption}.", chart, (6, 1 + 0.16 * len(scores)))]
    ranks = pd.Series(np.arange(1, len(scores) + 1), scores.index)
    series = [
        Series(
            ranks[mask],
            estimates["value"][mask],
            label if mask.any() else "",
            line=None,
            marker="filled" if conclusion in (BETTER, WORSE) else "hollow",
            interval=(estimates["low"][mask], estimates["high"][mask]),
        )
        for conclusion, label in _CONCLUSION_LABELS.items()
        for mask in [conclusions == conclusion]
    ]
    return [
        Plot("people", f"{caption}.", LineChart(series, Axis("Participant's rank", is_integer=True), axis), (7, 3.6))
    ]
