"""The scores of the subgroups that the participant survey defines, and the contrasts between them."""

from typing import Any

import pandas as pd

from stresspipe.evaluation.scoring import Scoring, get_run_scoring
from stresspipe.evaluation.subgroups import CONTRAST_KEYS, MAX_SUBGROUPS, MIN_SUBGROUP_PARTICIPANTS
from stresspipe.report.estimates import (
    describe_brackets,
    format_cell,
    format_difference_title,
    format_metric_cell,
    get_row_count_title,
)
from stresspipe.report.sections import Section, format_count, format_p_value
from stresspipe.utils.labels import METRIC_TITLES, format_baseline_name, format_metric_name


def build_subgroup_sections(metrics: dict[str, Any]) -> list[Section]:
    """Build the tables of the subgroups' scores and of their contrasts, each if the run has any."""
    cohort = metrics.get("cohort", {})
    sections = [_build_score_section(metrics)] if cohort.get("groups") else []
    return [*sections, _build_contrast_section(metrics)] if cohort.get("contrasts") else sections


def _build_score_section(metrics: dict[str, Any]) -> Section:
    metric, groups = metrics["cohort"]["metric"], metrics["cohort"]["groups"]
    rows = [
        {
            "Subgroup": group.get("label", name),
            "Participants": f"{group['people']:,}",
            get_row_count_title(metrics): f"{group['rows']:,}",
            f"Model {METRIC_TITLES[metric]}": format_metric_cell(group, metric) if metric in group else "n/a",
        }
        | _format_comparison(group, metric, get_run_scoring(metrics))
        for name, group in groups.items()
    ]
    footnotes = describe_brackets(metrics)
    if baseline := next((name for group in groups.values() for name in group.get("baselines", ())), None):
        footnotes.append(f"The baseline is the strongest on the whole study, {format_baseline_name(baseline)}.")
    if any("lead" in group for group in groups.values()):
        footnotes.append(
            "A positive value in the last column favours the model. No interval is adjusted for multiplicity."
        )
    if any(metric not in group for group in groups.values()):
        footnotes.append(f"A subgroup of fewer than {MIN_SUBGROUP_PARTICIPANTS} participants has no score.")
    if len(groups) == MAX_SUBGROUPS:
        footnotes.append(f"Only the survey's first {MAX_SUBGROUPS} subgroups were analysed.")
    table = pd.DataFrame(rows).fillna("n/a")
    return Section("Scores by subgroup", table=table, footnotes=footnotes, in_terminal=False, is_sortable=True)


def _format_comparison(group: dict[str, Any], metric: str, scoring: Scoring) -> dict[str, str]:
    """Format the cells that compare `group` with the baseline. Formats 1 to 3 have only the baseline's `metric`."""
    if not (comparison := group.get("lead")):
        return {
            f"Baseline {METRIC_TITLES[metric]}": format_cell(score) for score in group.get("baselines", {}).values()
        }
    test_metric = scoring.get_paired_metric(comparison["metric"])
    title = METRIC_TITLES[test_metric.name]
    return ({} if comparison["metric"] == metric else {f"Model {title}": format_cell(comparison["score"])}) | {
        f"Baseline {title}": format_cell(comparison["baseline_score"]),
        format_difference_title(test_metric): _format_difference(comparison),
    }


def _build_contrast_section(metrics: dict[str, Any]) -> Section:
    contrasts = metrics["cohort"]["contrasts"]
    metric = get_run_scoring(metrics).get_paired_metric(contrasts[0]["metric"])
    title = METRIC_TITLES[metric.name]
    rows = []
    for contrast in contrasts:
        rows.append([" minus ".join(contrast["labels"])])
        for test in (contrast[key] for key in CONTRAST_KEYS):
            p_value = "n/a" if test["p_holm"] is None else format_p_value(test["p_holm"]).removeprefix("p ")
            rows[-1] += [_format_difference(test), p_value.removeprefix("= ")]
    titles = [f"Difference in model {title}", f"Holm p ({title})", f"Difference in {title} improvement"]
    tests = metrics["cohort"]["contrast_tests"]
    paragraph = (
        f"After Holm's adjustment, {tests['significant']} of {format_count(tests['count'], 'test')} showed a "
        "significant difference. Small subgroups give little power, so a non-significant contrast does not show equal "
        "performance."
    )
    direction = (
        f"A positive difference in {format_metric_name(metric.name)} means that the first subgroup is predicted "
        f"{'worse' if metric.is_loss else 'better'}, which may also reflect its distribution of outcomes. A positive "
        "difference in improvement means that the model gains more over the baseline in the first subgroup."
    )
    return Section(
        "Contrasts between subgroups",
        [paragraph],
        pd.DataFrame(rows, columns=["Contrast", *titles, "Holm p (improvement)"]),
        footnotes=[direction, *describe_brackets(metrics), "Only the p-values are adjusted for multiplicity."],
        in_terminal=False,
        is_sortable=True,
    )


def _format_difference(difference: dict[str, Any]) -> str:
    return format_cell(difference["value"], difference["low"], difference["high"], sign="+")
