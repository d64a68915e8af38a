"""The report of `action=inspect`."""

import io
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from stresspipe.data.exclusions import NO_RESPONSES, PROMPT_UNIT, RESPONSE_UNIT, WINDOW_UNIT, Exclusion
from stresspipe.data.quality import RESPONSE_SOURCE, summarize_coverage
from stresspipe.data.scale import CLASS_NAMES, coerce_to_floats
from stresspipe.report.charts import Axis, LineChart, Series
from stresspipe.report.cohort import format_fraction, format_statistic, read_exclusions
from stresspipe.report.sections import Plot, Section, format_count, format_participant_labels
from stresspipe.serialization.migrations.runs import read_summary
from stresspipe.utils.outputs import Files, parse_parquet

_HEATMAPS_PER_ROW = 4
_MAX_LABELLED_HEATMAP_ROWS = 50
# A longer numeric scale is summarised and plotted.
_VERB_BY_UNIT = {RESPONSE_UNIT: "gave", PROMPT_UNIT: "were sent"}
_MAX_LISTED_CODES = 11
_MAX_LISTED_IDS = 10


def build_inspection_sections(manifest: dict[str, Any], files: Files) -> list[Section]:
    """Build the data summary and the table of participants from inspection.json, and the sensors' coverage."""
    summary = read_summary(manifest, files["inspection.json"])
    unit = summary.get("response_unit", RESPONSE_UNIT)
    time_note = (
        f"The time zone is {summary['zone']}."
        if summary["zone"]
        else "The responses have day and beep numbers, and no timestamps."
    )
    participants, responses = format_count(summary["people"], "participant"), format_count(summary["reports"], unit)
    paragraphs = [
        f"{participants} {_VERB_BY_UNIT[unit]} {responses}. {time_note}"
        if unit in _VERB_BY_UNIT
        else f"The labelled spans of {participants} have {responses}. {time_note}",
        _describe_distribution(summary, unit),
        *([f"Items: {', '.join(summary['items'])}."] if summary.get("items") else []),
        f"Survey: {_format_survey_variables(summary['survey'])}.",
        *_describe_exclusions(summary),
        *(_describe_samples(summary, unit) if "samples" in summary else []),
    ]
    opening = Section(
        f"Data summary of {manifest['data']}",
        paragraphs,
        plots=[_build_distribution_plot(summary["answers"], unit)] if _has_long_scale(summary) else [],
        warnings=summary["notes"],
        is_synthetic=summary["synthetic"],
    )
    sections = [opening, _build_coverage_section(summary, files, unit)]
    return [*sections, _build_participant_section(summary, unit)] if "participants" in summary else sections


def _has_long_scale(summary: dict[str, Any]) -> bool:
    codes = list(summary["answers"])
    return len(codes) > _MAX_LISTED_CODES and bool(np.isfinite(coerce_to_floats(codes)).all())


def _describe_distribution(summary: dict[str, Any], unit: str) -> str:
    """List the count at each code of a short scale, or give the quartiles and the floor and ceiling of a long one."""
    subject = f"{unit.capitalize()}s" + (f" on {summary['construct']}" if "construct" in summary else "")
    if not _has_long_scale(summary):
        counts = ", ".join(f"{code} (n = {count:,})" for code, count in summary["answers"].items())
        if unit == PROMPT_UNIT:
            return f"Prompts: {counts}."
        rounding = ", rounded" if summary.get("are_answers_rounded") else ""
        return f"{subject}{rounding}, from lowest to highest: {counts}."
    lowest, *_, highest = summary["answers"]
    subject += f", on a scale from {lowest} to {highest}"
    if not (distribution := summary.get("distribution")):
        return f"{subject}."
    q1, median, q3 = (format_statistic(distribution[key]) for key in ("q1", "median", "q3"))
    return (
        f"{subject}: median {median}, quartiles {q1} and {q3}; {format_fraction(distribution['lowest_fraction'])} "
        f"are at {lowest}, and {format_fraction(distribution['highest_fraction'])} at {highest}."
    )


def _build_distribution_plot(counts_by_code: dict[str, int], unit: str) -> Plot:
    """Plot the count at each code as a vertical line."""
    codes, counts = coerce_to_floats(list(counts_by_code)), np.array(list(counts_by_code.values()))
    series = Series(codes, counts, line=None, interval=(np.zeros(len(counts)), counts))
    chart = LineChart([series], Axis("Value on the scale"), Axis(f"{unit.capitalize()}s", (0, None), is_integer=True))
    return Plot("responses", f"The number of {unit}s nearest to each value of the scale.", chart)


def _format_survey_variables(columns: list[str]) -> str:
    """Format the survey's variables, with the categories of the one-hot `columns`, as in "age; gender (f, m)"."""
    categories_by_variable: dict[str, list[str]] = {}
    for variable, _, category in (column.partition("=") for column in columns):
        categories_by_variable.setdefault(variable, []).extend([category] if category else [])
    variables = [
        f"{variable} ({', '.join(categories)})" if categories else variable
        for variable, categories in categories_by_variable.items()
    ]
    return "; ".join(variables) or "none"


def _describe_exclusions(summary: dict[str, Any]) -> list[str]:
    """Count what each rule excluded, name the excluded participants, and count each sensor's excluded rows."""
    exclusions, counts_by_sensor = read_exclusions(summary), summary.get("dropped_sensor_rows", {})
    reading_rules = {NO_RESPONSES, *summary.get("dropped_in_reading", ())}
    phrases_by_heading: dict[str, list[str]] = {}
    for exclusion in exclusions:
        heading = "Excluded while reading, and not counted above" if exclusion.rule in reading_rules else "Excluded"
        phrases_by_heading.setdefault(heading, []).append(str(exclusion))
    if not exclusions and not counts_by_sensor:
        return ["Excluded: none."]
    return [
        *(f"{heading}: {'; '.join(phrases)}." for heading, phrases in phrases_by_heading.items()),
        *(_describe_excluded_participants(exclusion) for exclusion in exclusions if exclusion.participant_ids),
        *(_describe_excluded_rows(sensor, counts) for sensor, counts in counts_by_sensor.items()),
    ]


def _describe_excluded_rows(sensor: str, counts_by_rule: dict[str, int]) -> str:
    counts = "; ".join(f"{format_count(count, 'row')} ({rule})" for rule, count in counts_by_rule.items())
    return f"Excluded from the sensor '{sensor}': {counts}."


def _describe_excluded_participants(exclusion: Exclusion) -> str:
    participant_ids = exclusion.participant_ids
    omitted_count = len(participant_ids) - _MAX_LISTED_IDS
    suffix = f" and {omitted_count:,} more (see the table in report.html)" if omitted_count > 0 else ""
    return f"IDs excluded with {exclusion.reason}: {', '.join(participant_ids[:_MAX_LISTED_IDS])}{suffix}."


def _describe_samples(summary: dict[str, Any], response_unit: str) -> list[str]:
    """Describe the labels, the number of retained samples and their classes."""
    unit = summary.get("sample_unit", response_unit) if "response_unit" in summary else "sample"
    columns = (
        f"each with {format_count(summary['features'], 'day')} of history"
        if unit == WINDOW_UNIT and not summary.get("episode_hours")
        else f"with {format_count(summary['features'], 'feature')}"
    )
    participants = format_count(summary["people_kept"], "participant")
    paragraph = f"Retained: {format_count(summary['samples'], unit)} from {participants}, {columns}."
    if counts := summary["classes"]:
        names = CLASS_NAMES[len(counts)] if "class 0" in counts else counts
        classes = ", ".join(f"{count:,} {name}" for name, count in zip(names, counts.values(), strict=True))
        subject = "Classes of the target days, counted once in each window" if "class 0" in counts else "Classes"
        paragraph += f" {subject}: {classes}."
    return [*summary.get("labels", []), paragraph]


def _build_participant_section(summary: dict[str, Any], unit: str) -> Section:
    """Build the table of each participant's counts, and why any was excluded."""
    participants = pd.DataFrame(summary["participants"])
    sample_title = f"{summary.get('sample_unit', unit).capitalize()}s retained"
    titles = {"responses": f"{unit.capitalize()}s", "days": f"Days with a {unit}", "samples": sample_title}
    if unit == RESPONSE_UNIT and participants["unanswered"].any():
        titles = {"unanswered": "Unanswered prompts"} | titles
    statuses = {exclusion.rule: f"Excluded: {exclusion.reason}" for exclusion in read_exclusions(summary)}
    default_status = "Retained" if "samples" in summary else "n/a"
    columns = {
        "Participant": participants["participant"],
        "Status": [statuses.get(rule, default_status) for rule in participants["excluded_by"]],
        **{title: participants[key].map("{:,}".format) for key, title in titles.items() if key in participants},
    }
    return Section("Participants", table=pd.DataFrame(columns), in_terminal=False, is_sortable=True)


def _build_coverage_section(summary: dict[str, Any], files: Files, unit: str) -> Section:
    """Build the table of each sensor's usable rows, and the heatmaps. Without sensors, only the page has it."""
    coverage = summary.get("coverage") or summarize_coverage(
        pd.read_csv(io.BytesIO(files["coverage.csv"]), dtype={"sensor": str})
    )
    rows = [
        [
            name,
            f"{counts['participant_count']:,}",
            f"{counts['rows']:,}",
            format_fraction(counts["report_days_covered"]),
        ]
        for name, counts in coverage.items()
        if name != RESPONSE_SOURCE
    ]
    table = pd.DataFrame(rows, columns=["Sensor", "Participants", "Usable rows", "Days covered"])
    footnote = f"Days covered: of a participant's days with a {unit}, those with a row, as a mean over participants."
    daily_counts = parse_parquet(files["coverage_by_day.parquet"])
    grid_row_count, last_column_index = divmod(daily_counts["sensor"].nunique() - 1, _HEATMAPS_PER_ROW)
    width = 10.5 if grid_row_count or last_column_index else 5
    caption = (
        f"Row counts by participant and by day since their first {unit}. Darker is more, on a log scale; "
        "white is no data."
    )
    draw = partial(_plot_coverage_heatmaps, daily_counts=daily_counts, response_title=f"{unit.capitalize()}s")
    return Section(
        "Coverage",
        table=table if rows else None,
        plots=[Plot("coverage", caption, draw, (width, 3.2 * (grid_row_count + 1)))],
        footnotes=[footnote] if rows else [],
        in_terminal=bool(rows),
    )


def _plot_coverage_heatmaps(figure: Figure, daily_counts: pd.DataFrame, response_title: str) -> None:
    """Plot one heatmap of log row counts per sensor, by participant and day since their first response."""
    if daily_counts["day"].dtype.kind == "M":
        daily_counts = daily_counts.assign(day=(daily_counts["day"] - daily_counts["day"].min()).dt.days)
    day_ranges = (
        daily_counts[daily_counts["sensor"] == RESPONSE_SOURCE].groupby("participant")["day"].agg(["min", "max"])
    )
    day_count = (day_ranges["max"] - day_ranges["min"]).max() + 1
    daily_counts = daily_counts.assign(offset=daily_counts["day"] - daily_counts["participant"].map(day_ranges["min"]))
    counts_by_sensor = dict(list(daily_counts.groupby("sensor", sort=False)))
    column_count = min(_HEATMAPS_PER_ROW, len(counts_by_sensor))
    panels = figure.subplots(-(-len(counts_by_sensor) // column_count), column_count, squeeze=False)
    for axes in panels.flat[len(counts_by_sensor) :]:
        axes.set_axis_off()
    for panel_index, (axes, (sensor, counts)) in enumerate(zip(panels.flat, counts_by_sensor.items(), strict=False)):
        counts = counts[counts["offset"].between(0, day_count - 1)]
        grid = np.full((len(day_ranges), day_count), np.nan, dtype=np.float32)
        row_indices = day_ranges.index.get_indexer(counts["participant"])
        grid[row_indices, counts["offset"].astype(int)] = np.log1p(counts["rows"])
        axes.imshow(grid, aspect="auto", cmap="Blues", vmin=-1, interpolation="nearest")
        axes.set(title=response_title if sensor == RESPONSE_SOURCE else sensor, xlabel="Day", yticks=[])
        if panel_index % column_count == 0 and len(day_ranges) <= _MAX_LABELLED_HEATMAP_ROWS:
            axes.set_yticks(range(len(day_ranges)), format_participant_labels(day_ranges.index), fontsize=5)
