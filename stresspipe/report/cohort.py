"""The participants of an evaluation: their characteristics, their flow through the exclusions, and missing data."""

import itertools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from stresspipe.data.exclusions import PARTICIPANT_UNIT, Exclusion, get_response_unit, list_exclusions
from stresspipe.data.survey import format_survey_label
from stresspipe.evaluation.scoring import has_span_labels
from stresspipe.evaluation.subgroups import MIN_SUBGROUP_PARTICIPANTS
from stresspipe.report.sections import Section, format_count
from stresspipe.steps.features.labels import format_stream_name
from stresspipe.utils.labels import capitalize_first
from stresspipe.utils.terms import RECEPTIVITY

_MISSING_DATA_FOOTNOTES = {
    "prompts": (
        "EMA prompts: the prompts that the evaluated participants left unanswered, of all that the data files record "
        "for them."
    ),
    "sensor": "A sensor is missing where none of its features could be computed.",
    "survey": "The survey is missing for a participant who lacks at least one of its variables.",
}
_NO_COMPLIANCE_NOTE = "The data files record no unanswered prompts, so compliance is unknown."


def build_cohort_sections(metrics: dict[str, Any]) -> list[Section]:
    """Build the participant characteristics, the participant flow and the missing data, where `metrics` has them."""
    sections = [_build_characteristics_section(metrics)] if "cohort" in metrics else []
    if "flow" in metrics:
        sections.append(_build_flow_section(metrics))
    if "missing_data" in metrics:
        sections += _build_missing_data_sections(metrics)
    return sections


def read_exclusions(summary: Mapping[str, Any]) -> list[Exclusion]:
    """Read the exclusions of metrics.json, inspection.json or prediction.json, or else derive them from `dropped`."""
    if "exclusions" in summary:
        return [Exclusion(**record) for record in summary["exclusions"]]
    has_spans = "baselines" in summary and has_span_labels(summary)
    return list_exclusions(summary["dropped"], {}, get_response_unit(has_spans))


def format_exclusions(summary: Mapping[str, Any]) -> str:
    """Format the exclusions of `summary` with their units and without ids, or return "none"."""
    return "; ".join(map(str, read_exclusions(summary))) or "none"


def format_statistic(value: float | None) -> str:
    """Format a descriptive statistic with two decimals below 10 and otherwise one, or as "n/a" if it is missing."""
    if value is None:
        return "n/a"
    return f"{value:z,.{2 if abs(value) < 10 else 1}f}".rstrip("0").removesuffix(".")


def format_fraction(fraction: float) -> str:
    """Format `fraction` as a whole percentage, which reads 0% or 100% only if it is exact."""
    percent = f"{fraction:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(percent, percent) if 0 < fraction < 1 else percent


def _format_count_with_percent(count: int, fraction: float) -> str:
    return f"{count:,} ({format_fraction(fraction)})"


def _build_characteristics_section(metrics: dict[str, Any]) -> Section:
    """Build the descriptive statistics of the numeric variables, and the counts of the categorical ones."""
    cohort, participant_count = metrics["cohort"], metrics["people"]
    participants = "participant" if participant_count == 1 else format_count(participant_count, "participant")
    missing_by_variable = metrics.get("missing_data", {}).get("survey_variables", {})
    rows = []
    for name, statistics in cohort["measures"].items():
        texts = {key: format_statistic(value) for key, value in statistics.items()}
        cells = ["{mean} ({sd})".format(**texts), "{median} ({q1} to {q3})".format(**texts)]
        rows.append([_format_measure_label(name, metrics), f"{statistics['people']:,}", *cells])
    for variable, columns in itertools.groupby(cohort["categories"], lambda column: column.partition("=")[0]):
        for column in filter(cohort["categories"].get, columns):
            count, fraction = cohort["categories"][column], cohort.get("category_fractions", {}).get(column)
            cell = f"{count:,}" if fraction is None else _format_count_with_percent(count, fraction)
            rows.append([format_survey_label(column), cell, "", ""])
        if (missing := missing_by_variable.get(variable)) and missing["missing"]:
            cell = _format_count_with_percent(missing["missing"], missing["fraction"])
            rows.append([f"{format_survey_label(variable)} missing", cell, "", ""])
    return Section(
        "Participants",
        [f"Characteristics of the {participants} in the evaluation."],
        pd.DataFrame(rows, columns=["Characteristic", "Participants", "Mean (SD)", "Median (IQR)"]),
        warnings=[f"The survey could not be read: {cohort['unread_survey']}"] if "unread_survey" in cohort else [],
        footnotes=[
            "Participants: those with a value, or in the category. The first three rows describe all of their data, "
            "including any that was not evaluated."
        ],
        in_terminal=False,
    )


def _format_measure_label(name: str, metrics: dict[str, Any]) -> str:
    label = format_survey_label(name)
    if not has_span_labels(metrics):
        return label
    return {
        "Responses per participant": "Time points per participant",
        "Days from first to last response": "Days from first to last time point",
        "Participant's mean response": "Participant's mean label",
    }.get(name, label)


def _build_flow_section(metrics: dict[str, Any]) -> Section:
    """Build the table that leads from the rows of the data files to the evaluated ones."""
    rows = []
    for stage in metrics["flow"]:
        for exclusion in (Exclusion(**record) for record in stage["exclusions"]):
            count = "" if exclusion.unit == PARTICIPANT_UNIT else format_count(exclusion.count, exclusion.unit)
            participant_count = f"{len(exclusion.participant_ids):,}" if exclusion.participant_ids else ""
            rows.append([f"Excluded: {exclusion.label}", count, participant_count])
        rows.append([stage["stage"], format_count(stage["count"], stage["unit"]), f"{stage['participant_count']:,}"])
    footnote = (
        "A participant is counted under the rule that removed the last of their data. "
        "Their ids are in metrics.json, under flow."
    )
    has_ids = any(record["participant_ids"] for stage in metrics["flow"] for record in stage["exclusions"])
    return Section(
        "Participant flow",
        table=pd.DataFrame(rows, columns=["Step", "Count", "Participants"]),
        footnotes=[footnote] if has_ids else [],
        in_terminal=False,
    )


def _build_missing_data_sections(metrics: dict[str, Any]) -> list[Section]:
    """Build the table of missing data by source and, if there are groups, the table by group and source."""
    missing_data = metrics["missing_data"]
    sources = missing_data["sources"]
    kinds = dict.fromkeys(source["kind"] for source in sources)
    needs_no_note = "prompts" in kinds or has_span_labels(metrics) or metrics["target"] == RECEPTIVITY
    paragraphs = [] if needs_no_note else [_NO_COMPLIANCE_NOTE]
    if not sources:
        return [Section("Missing data", paragraphs, in_terminal=False)] if paragraphs else []
    rows = [
        [
            _format_source_label(source),
            format_count(source["total"], source["unit"]),
            _format_count_with_percent(source["missing"], source["fraction"]),
            f"{source['participant_count']:,}",
            f"{source['participants_with_any_missing']:,}",
            f"{source['participants_with_all_missing']:,}",
        ]
        for source in sources
    ]
    columns = ["Source", "Total", "Missing", "Participants", "With any missing", "With all missing"]
    footnotes = [_MISSING_DATA_FOOTNOTES[kind] for kind in kinds]
    table = pd.DataFrame(rows, columns=columns)
    sections = [Section("Missing data", paragraphs, table, footnotes=footnotes, in_terminal=False)]
    if missing_data["groups"]:
        sections.append(_build_missing_data_by_group(missing_data))
    return sections


def _build_missing_data_by_group(missing_data: dict[str, Any]) -> Section:
    keys = [(source["kind"], source["name"]) for source in missing_data["sources"]]
    rows = []
    for name, group in missing_data["groups"].items():
        cells = {
            (source["kind"], source["name"]): _format_count_with_percent(source["missing"], source["fraction"])
            for source in group["sources"]
        }
        rows.append([name, f"{group['participant_count']:,}", *(cells.get(key, "n/a") for key in keys)])
    titles = map(_format_missing_title, missing_data["sources"])
    return Section(
        "Missing data by group",
        table=pd.DataFrame(rows, columns=["Group", "Participants", *titles]),
        footnotes=[
            f"Each percentage is of the group's total. A survey subgroup of fewer than {MIN_SUBGROUP_PARTICIPANTS} "
            "participants is omitted."
        ],
        in_terminal=False,
    )


def _format_source_label(source: dict[str, Any]) -> str:
    if source["kind"] == "sensor":
        return capitalize_first(f"{format_stream_name(source['name'])} sensor")
    return {"prompts": "EMA prompts", "survey": "Survey"}[source["kind"]]


def _format_missing_title(source: dict[str, Any]) -> str:
    """Format the title of the column that counts the missing units of `source`."""
    if source["kind"] == "sensor":
        return capitalize_first(f"{source['unit']}s without {format_stream_name(source['name'])} data")
    return {"prompts": "Unanswered prompts", "survey": "Participants with an incomplete survey"}[source["kind"]]
