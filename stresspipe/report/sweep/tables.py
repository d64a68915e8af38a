"""The layouts of a sweep's results: tables of paired differences and of scores, with one metric in each column."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from stresspipe.evaluation.metrics import FOLD_MEAN_SUFFIX
from stresspipe.evaluation.scoring import PairedMetric
from stresspipe.report.charts import Axis, ForestChart
from stresspipe.report.estimates import format_difference_title
from stresspipe.report.rendering.documents import render_latex
from stresspipe.report.sections import (
    FOLD_MEAN_F1_TITLE,
    Plot,
    Section,
    format_estimate,
    format_null_value,
    format_percent,
    format_score,
)
from stresspipe.report.sweep.comparisons import SweepComparisons
from stresspipe.report.sweep.jobs import Job, format_row_unit, group_jobs
from stresspipe.report.sweep.ranking import Ranking
from stresspipe.utils.labels import METRIC_TITLES, capitalize_first, format_metric_name
from stresspipe.utils.terms import apply_target_terms

_NAME_TITLE, _ROLE_TITLE, _REFERENCE_TITLE = "Experiment", "Role", "Reference"
_NULL_FOOTNOTE = (
    "AUC is biased for methods that read earlier responses, so compare it with its null value, not with 0.5."
)


def build_difference_sections(comparisons: SweepComparisons, table: pd.DataFrame) -> list[Section]:
    """Build a table and a forest plot of paired differences for each outcome and tested metric in `table`."""
    tested_jobs = table.index[table["difference"].notna()]
    groups = group_jobs(tested_jobs, lambda job: (job.outcome_name, table.loc[job, "difference_metric"]))
    has_several_outcomes = len({outcome_name for outcome_name, _ in groups}) > 1
    sections = []
    for index, ((outcome_name, metric_name), jobs) in enumerate(groups.items()):
        metric, rows = jobs[0].scoring.get_paired_metric(metric_name), table.loc[jobs]
        title = f"Paired differences in {format_metric_name(metric_name)}"
        sections.append(
            Section(
                f"{title}: {outcome_name}" if has_several_outcomes else title,
                table=_format_differences(rows, metric, comparisons),
                plots=[_build_forest_plot(f"forest_{index + 1}" if index else "forest", rows, metric)],
                row_links=[job.report_url for job in jobs],
                footnotes=[_describe_difference_columns(jobs, metric)],
                secondary_columns=[
                    f"Paired {format_row_unit(jobs)}",
                    _ROLE_TITLE,
                    f"{_REFERENCE_TITLE} {METRIC_TITLES[metric_name]}",
                    METRIC_TITLES[metric_name],
                    _REFERENCE_TITLE,
                ],
                is_sortable=True,
            )
        )
    return sections


def build_score_sections(table: pd.DataFrame, is_abridged: bool = False) -> list[Section]:
    """Build a table of scores for each outcome. The first also lists the jobs that have none.

    If `is_abridged`, a table has only the primary metric and one metric of the baselines, to fit a printed page.
    """
    groups = list(
        group_jobs(
            table.index, lambda job: (job.outcome_name, is_abridged and table.loc[job, "trivial_metric"])
        ).values()
    )
    sections, title = [], "Scores" if groups else "Jobs"
    for index, scored_jobs in enumerate(groups or [[]]):
        jobs = [job for job in table.index if job in scored_jobs or not (index or job.metrics)]
        columns = _format_names(table.loc[jobs])
        if not is_abridged and any(not job.metrics for job in jobs):
            columns["Status"] = pd.Series({job: job.status for job in jobs})
        if scored_jobs:
            columns |= _format_scores(table.loc[scored_jobs], is_abridged)
        footnotes = _describe_score_columns(scored_jobs, columns) if scored_jobs else []
        target = scored_jobs[0].metrics["target"] if scored_jobs else ""
        cells = {apply_target_terms(title, target): cells.reindex(jobs) for title, cells in columns.items()}
        sections.append(
            Section(
                f"Scores: {scored_jobs[0].outcome_name}" if len(groups) > 1 else title,
                table=pd.DataFrame(cells).fillna(""),
                row_links=[job.report_url for job in jobs],
                footnotes=[apply_target_terms(footnote, target) for footnote in footnotes],
                is_sortable=True,
            )
        )
    return sections


def render_latex_tables(
    comparisons: SweepComparisons,
    rankings: list[Ranking],
    table: pd.DataFrame,
    lead_time_sections: list[Section],
    warnings: list[str],
) -> bytes:
    """Render table.tex: the tables of `lead_time_sections`, the scores, the paired differences and then `warnings`.

    Only the first column can wrap, so it takes each row's role or status, and a reference is given by its row number.
    """
    row_numbers = {job: index + 1 for index, job in enumerate(table.index)}
    sections = [*build_score_sections(table, is_abridged=True), *build_difference_sections(comparisons, table)]
    contents = [
        render_latex(replace(section, footnotes=[" ".join([f"{section.title}.", *section.footnotes])]))
        for section in lead_time_sections
        if section.table is not None
    ]
    for section in sections:
        assert section.table is not None
        display = section.table
        names = []
        for job in display.index:
            mark = _format_role(table.loc[job]) if job.metrics else job.status
            names.append(f"{row_numbers[job]}. {job.marked_label}" + (f" [{mark}]" if mark else ""))
        display = display.drop(columns=_ROLE_TITLE, errors="ignore").assign(**{_NAME_TITLE: names})
        if _REFERENCE_TITLE in display:
            numbers = [str(row_numbers[comparisons.find_reference(job)]) for job in display.index]
            display = display.assign(**{_REFERENCE_TITLE: numbers}).rename(columns={_REFERENCE_TITLE: "Ref. row"})
            display = display.rename(columns=lambda title: title.replace(f"{_REFERENCE_TITLE} ", "Ref. "))
        footnotes = [f"{section.title}. {' '.join(section.footnotes)}"]
        footnotes += [
            _describe_best_mark(ranking, row_numbers, section.table)
            for ranking in rankings
            if ranking.best in display.index and _REFERENCE_TITLE not in section.table
        ]
        latex_section = replace(section, table=display, footnotes=footnotes)
        contents.append(render_latex(replace(latex_section, warnings=warnings if section is sections[-1] else [])))
    return b"\\medskip\n".join(contents)


def format_confidence_levels(jobs: Iterable[Job]) -> str:
    """Format the distinct confidence levels of `jobs`, as in "95%" or "90% or 95%"."""
    return " or ".join(dict.fromkeys(format_percent(job.metrics["confidence"]) for job in jobs))


def format_paired_score(score: float) -> str:
    """Format a score with as many decimals as a difference has."""
    return format_score(score, "+").removeprefix("+")


def _describe_best_mark(ranking: Ranking, row_numbers: dict[Job, int], score_table: pd.DataFrame) -> str:
    """State how the best row of `ranking` was selected, with each row's score unless `score_table` shows them."""
    metric, jobs = ranking.metric, sorted(ranking.scores, key=row_numbers.__getitem__)
    is_shown = METRIC_TITLES[metric.name] in score_table and all(
        job in score_table.index and len(job.test_rows) == ranking.row_count and "studies" not in job.metrics
        for job in jobs
    )
    rows = ", ".join(
        f"{row_numbers[job]}" + ("" if is_shown else f" ({format_paired_score(ranking.scores[job])})") for job in jobs
    )
    return (
        f"Best: row {row_numbers[ranking.best]} has the {'lowest' if metric.is_loss else 'highest'} "
        f"{format_metric_name(metric.name)} of rows {rows}, on their {ranking.row_count:,} common "
        f"{format_row_unit(jobs)}. It was selected on the test data, so its score is optimistic."
    )


def _format_names(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Format each row's name and, if any has one, its role as a reference or as the best."""
    names = pd.Series({job: job.marked_label for job in rows.index})
    roles = rows.apply(_format_role, axis=1)
    return {_NAME_TITLE: names} | ({_ROLE_TITLE: roles} if roles.ne("").any() else {})


def _format_role(row: pd.Series) -> str:
    return ", ".join(role for role in ("reference", "best") if row[f"is_{role}"])


def _format_count(count: float) -> str:
    return f"{count:,.0f}"


def _format_differences(rows: pd.DataFrame, metric: PairedMetric, comparisons: SweepComparisons) -> pd.DataFrame:
    """Format the paired tests of `rows`, which are all on `metric`."""
    title, estimates = METRIC_TITLES[metric.name], rows[["difference", "difference_low", "difference_high"]]
    references = {item.job: item.reference.marked_label for item in comparisons.row_comparisons}
    columns = _format_names(rows) | {
        _REFERENCE_TITLE: pd.Series({job: references[job] for job in rows.index}),
        f"Paired {format_row_unit(rows.index)}": rows["paired_rows"].map(_format_count),
        title: rows["paired_score"].map(format_paired_score),
        f"{_REFERENCE_TITLE} {title}": rows["paired_reference_score"].map(format_paired_score),
        format_difference_title(metric): estimates.apply(lambda row: format_estimate(*row, sign="+"), axis=1),
        "p (Holm)": rows["p_holm"].map(lambda p: "< 0.001" if p < 0.001 else format_score(p)),
    }
    return pd.DataFrame(columns)


def _describe_difference_columns(jobs: list[Job], metric: PairedMetric) -> str:
    formula = "the reference's score minus the row's" if metric.is_loss else "the row's score minus the reference's"
    # The expanding mean depends on a row's lead time and history.
    denominator = " Both are relative to the row's expanding mean." if metric.name == "skill" else ""
    return (
        f"Both scores are on the {format_row_unit(jobs)} that both were tested on.{denominator} "
        f"{format_difference_title(metric)} "
        f"is {formula}, before rounding, so a positive value favours the row. Brackets are "
        f"{format_confidence_levels(jobs)} confidence intervals over participants, not adjusted for multiple tests."
    )


def _build_forest_plot(name: str, rows: pd.DataFrame, metric: PairedMetric) -> Plot:
    estimates = rows[["difference", "difference_low", "difference_high"]].set_axis(["value", "low", "high"], axis=1)
    estimates = estimates.assign(is_hollow=~rows["detectable"].astype(bool), is_flagged=rows["optimistic"].astype(bool))
    estimates.index = [job.marked_label for job in rows.index]
    title = format_difference_title(metric)
    caption = (
        f"{title} of each row against its reference, with its {format_confidence_levels(rows.index)} confidence "
        "interval. A filled marker is significant after Holm's correction."
    )
    return Plot(name, caption, ForestChart(estimates, Axis(title, reference=0)), (7, 1 + 0.2 * len(rows)))


def _format_scores(rows: pd.DataFrame, is_abridged: bool) -> dict[str, pd.Series]:
    """Format the sample sizes and the scores of `rows`, which have one scoring, by column title."""
    rows = rows.dropna(axis=1, how="all")
    primary_metric = rows.index[0].scoring.primary_metric
    baseline_metrics = list(rows["trivial_metric"].unique())

    def format_metric(row: pd.Series, metric: str) -> str:
        bounds = (row.get(f"{metric}_{end}") if metric == primary_metric else None for end in ("low", "high"))
        return format_estimate(row.get(metric), *bounds) + format_null_value(row, metric)

    columns = {
        "Participants": rows["people"].map(_format_count),
        capitalize_first(format_row_unit(rows.index)): rows["rows"].map(_format_count),
    }
    for metric in dict.fromkeys([primary_metric, *baseline_metrics]):
        columns[METRIC_TITLES[metric]] = rows.apply(format_metric, axis=1, metric=metric)
    for metric in baseline_metrics if "best_trivial" in rows else []:
        baseline_scores = rows["best_trivial"].where(rows["trivial_metric"] == metric)
        columns[f"Baseline {METRIC_TITLES[metric]}"] = baseline_scores.map(format_score)
    if is_abridged:
        return columns
    for metric in rows["lead_metric"].unique() if "lead_conclusion" in rows else []:
        conclusions = rows["lead_conclusion"].where(rows["lead_metric"] == metric)
        columns[f"Against baseline ({METRIC_TITLES[metric]})"] = conclusions
    for metric, title in METRIC_TITLES.items():
        if metric in rows and title not in columns:
            columns[title] = rows.apply(format_metric, axis=1, metric=metric)
    optional_titles = {
        "interval_coverage": "Coverage",
        "seed_sd": "Seed SD",
        f"f1_macro{FOLD_MEAN_SUFFIX}": FOLD_MEAN_F1_TITLE,
        "published": "Published",
    }
    return columns | {title: rows[name].map(format_score) for name, title in optional_titles.items() if name in rows}


def _describe_score_columns(jobs: list[Job], columns: dict[str, Any]) -> list[str]:
    """Define the `columns` of a table of the scores of `jobs`."""
    scoring = jobs[0].scoring
    primary_name = format_metric_name(scoring.primary_metric)
    titles_by_method: dict[str, list[str]] = {}
    for metric, method in scoring.aggregation.items():
        if METRIC_TITLES.get(metric) in columns:
            method_name = method.replace("rows", format_row_unit(jobs))
            titles_by_method.setdefault(method_name, []).append(METRIC_TITLES[metric])
    sentences = [
        f"Each row is scored on all its own test data. Brackets are {format_confidence_levels(jobs)} confidence "
        "intervals over participants.",
        *(f"{capitalize_first(method)}: {', '.join(titles)}." for method, titles in titles_by_method.items()),
        "The baseline is the row's strongest naive baseline.",
    ]
    if any("studies" in job.metrics for job in jobs):
        sentences.append("The scores of a row with several studies are means over those studies.")
    if any("(null " in str(cell) for title in METRIC_TITLES.values() for cell in columns.get(title, ())):
        sentences.append(_NULL_FOOTNOTE)
    definitions = {
        "Coverage": "Coverage is that of the prediction intervals.",
        "Seed SD": f"Seed SD is the standard deviation of {primary_name} over random seeds.",
        "Published": f"Published is the original study's {primary_name}, a mean over folds.",
    }
    return [" ".join(sentences + [text for title, text in definitions.items() if title in columns])]
