"""Scores of a sweep's jobs by study, by half of the participants, by record length and by history length."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stresspipe.data.calendar import get_row_key_columns
from stresspipe.evaluation.description import describe_random_effects
from stresspipe.report.chaos import uses_chaos_analysis
from stresspipe.report.charts import Axis, LineChart, Series
from stresspipe.report.meta_analysis import build_meta_analysis_section, pool_studies, tabulate_studies
from stresspipe.report.sections import Plot, Section, format_score
from stresspipe.report.sweep.jobs import Job, group_jobs, select_breakdown_metric
from stresspipe.utils.labels import METRIC_TITLES, capitalize_first, format_metric_name
from stresspipe.utils.methods import Statement
from stresspipe.utils.outputs import serialize_csv

_RESPONSE_COUNT_BIN_EDGES = np.array([0, 15, 35, 70, 150, 300, 600])
_CHAOS_TITLES = {
    "delay": "Delay (days)",
    "dimension": "Dimension",
    "lyapunov": "Lyapunov exponent (per day)",
    "range_days": "Lyapunov time (days)",
    "surrogate_p": "Surrogate p",
    "published_range_days": "Published range (days)",
}


def build_cross_study_sections(jobs: list[Job]) -> tuple[list[Section], list[Statement]]:
    """Build a meta-analysis of each method that ran on several studies, and the statements that describe them."""
    sections, statements, tables = [], [], []
    groups = group_jobs((job for job in jobs if job.study_overrides), lambda job: (job.method_label, job.scoring))
    for (method, scoring), method_jobs in groups.items():
        if len(method_jobs) < 2:
            continue
        study_names = [job.manifest["data"] for job in method_jobs]
        if len(set(study_names)) < len(study_names):
            study_names = [" ".join(job.study_overrides) for job in method_jobs]
        metrics_by_study = {name: job.metrics for name, job in zip(study_names, method_jobs, strict=True)}
        arguments = (metrics_by_study, scoring, method_jobs[0].metrics["confidence"])
        section = build_meta_analysis_section(f"Across studies: {method}" if method else "Across studies", *arguments)
        section.row_links = [*(job.report_url for job in method_jobs), ""]
        sections.append(replace(section, plots=prefix_plot_names(section.plots, method_jobs[0])))
        tables.append(tabulate_studies(*arguments).assign(method=method))
        statements += describe_random_effects(pool_studies(*arguments))
    if sections:
        sections[-1].files = {"meta_analysis.csv": serialize_csv(pd.concat(tables))}
    return sections, statements


def build_split_half_sections(jobs: list[Job]) -> list[Section]:
    """Build the table of each job's score on the odd and on the even half of its participants."""
    if not jobs:
        return []
    records, cells = [], []
    for job in jobs:
        metric, participants = select_breakdown_metric(job, jobs), job.predictions["participant"]
        is_odd = participants.isin(sorted(set(participants))[::2])
        cells.append({"Experiment": job.marked_label})
        for half, mask in (("odd", is_odd), ("even", ~is_odd)):
            score = metric.compute_score(job.predictions[mask])
            sizes = {"people": participants[mask].nunique(), "rows": mask.sum()}
            records.append({"label": job.label, "half": half, "metric": metric.name, "score": score, **sizes})
            cells[-1][f"{METRIC_TITLES[metric.name]}, {half} half"] = format_score(score)
    section = Section(
        "Scores by half of the participants",
        ["Each experiment's participants were sorted by id, and split into those at odd and at even positions."],
        pd.DataFrame(cells).fillna(""),
        row_links=[job.report_url for job in jobs],
        files={"halves.csv": serialize_csv(pd.DataFrame(records))},
    )
    return [section]


def build_learning_curve_sections(jobs: list[Job]) -> list[Section]:
    """Build the table and plot of each job's score by its participants' number of earlier test rows, by outcome."""
    sections, curves = [], []
    for index, group in enumerate(group_jobs(jobs, lambda job: job.outcome_name).values()):
        studies = group_jobs(group, lambda job: job.study_overrides).values()
        curve = pd.concat([_compute_learning_curves(study_jobs, group) for study_jobs in studies])
        scores = curve.pivot(index="folder", columns="min_earlier_rows", values="score")
        scores = scores.reindex([job.directory.name for job in group])
        bin_labels = [_format_bin(edge) for edge in scores.columns]
        metric_name = select_breakdown_metric(group[0], group).name
        metric_title = METRIC_TITLES[metric_name]
        table = scores.map(format_score).set_axis([f"{metric_title}, {label}" for label in bin_labels], axis=1)
        table.insert(0, "Experiment", [job.marked_label for job in group])
        positions = np.arange(len(bin_labels))
        chart = LineChart(
            [
                Series(positions, values, job.marked_label, marker="filled")
                for job, values in zip(group, scores.to_numpy(), strict=True)
            ],
            Axis("Earlier responses", ticks=dict(enumerate(bin_labels))),
            Axis(metric_title),
        )
        caption = (
            f"{capitalize_first(format_metric_name(metric_name))} by the number of the participant's earlier responses "
            "among those tested. Later ranges contain only the participants with longer records."
        )
        plot = Plot(f"learning_curve_{index + 1}" if index else "learning_curve", caption, chart, (7, 3.6))
        sections.append(
            Section("Learning curve", [caption], table, [plot], row_links=[job.report_url for job in group])
        )
        curves.append(curve)
    if sections:
        sections[-1].files = {"learning_curve.csv": serialize_csv(pd.concat(curves))}
    return sections


def build_range_sections(table: pd.DataFrame) -> list[Section]:
    """Build the skill horizon by history length for each study in the results `table` that has several lengths."""
    forecast_jobs = table.index[table["history_days"].notna()] if "history_days" in table else []
    studies = group_jobs(forecast_jobs, lambda job: job.study_overrides).values()
    sections = []
    for jobs in (jobs for jobs in studies if table.loc[jobs, "history_days"].nunique() > 1):
        section = _build_range_section(table.loc[jobs].reindex(columns=table.columns.union(list(_CHAOS_TITLES))))
        if len(studies) > 1:
            section.title += f": {jobs[0].manifest['data']}"
            section.plots = prefix_plot_names(section.plots, jobs[0])
        sections.append(section)
    return sections


def prefix_plot_names(plots: list[Plot], job: Job) -> list[Plot]:
    """Prefix each plot's name with the job's directory name, so that the figure files of different jobs differ."""
    return [replace(plot, name=f"{job.directory.name}_{plot.name}") for plot in plots]


def _compute_learning_curves(study_jobs: list[Job], shown_jobs: list[Job]) -> pd.DataFrame:
    """Score each of `study_jobs`, which have one study, in each bin of the number of earlier test rows."""
    keys = get_row_key_columns(study_jobs[0].predictions)
    rows = pd.concat([job.predictions[keys] for job in study_jobs]).drop_duplicates().sort_values(keys)
    bin_indices = np.digitize(rows.groupby("participant").cumcount(), _RESPONSE_COUNT_BIN_EDGES) - 1
    rows["min_earlier_rows"] = _RESPONSE_COUNT_BIN_EDGES[bin_indices]
    metric = select_breakdown_metric(study_jobs[0], shown_jobs)
    return pd.DataFrame(
        {"label": job.label, "folder": job.directory.name, "min_earlier_rows": edge, "metric": metric.name}
        | {"score": metric.compute_score(predictions), "people": predictions["participant"].nunique()}
        | {"rows": len(predictions)}
        for job in study_jobs
        for edge, predictions in job.predictions.merge(rows).groupby("min_earlier_rows")
    )


def _format_bin(lower_edge: int) -> str:
    higher_edges = _RESPONSE_COUNT_BIN_EDGES[lower_edge < _RESPONSE_COUNT_BIN_EDGES]
    return f"{lower_edge} to {higher_edges[0] - 1}" if len(higher_edges) else f"{lower_edge} or more"


def _build_range_section(rows: pd.DataFrame) -> Section:
    """Build the table and plot of the results `rows` of one study by history length.

    The chaos estimates of a length are those of one chaos model, preferably one with a published range.
    """
    horizons = rows.groupby("history_days")["measured_range_days"].max()
    chaos_rows = rows[[uses_chaos_analysis(job.manifest, job.metrics) for job in rows.index]]
    chaos_rows = chaos_rows.sort_values("published_range_days").drop_duplicates("history_days")
    estimates = chaos_rows.set_index("history_days")[list(_CHAOS_TITLES)].astype(float).reindex(horizons.index)
    estimates = estimates.dropna(axis=1, how="all")
    display = pd.DataFrame({"History (days)": horizons.index.astype(int)}, horizons.index)
    display["Longest skill horizon (days)"] = horizons.astype(int)
    for name, values in estimates.items():
        format_cell = "{:.0f}".format if name in ("delay", "dimension") else format_score
        display[_CHAOS_TITLES[name]] = values.map(format_cell, na_action="ignore").fillna("")
    series = [Series(horizons.index, horizons, "Longest skill horizon", marker="filled")]
    if "range_days" in estimates:
        series.append(Series(horizons.index, estimates["range_days"], "Lyapunov time", marker="filled"))
    if "published_range_days" in estimates:
        series.append(Series(horizons.index, estimates["published_range_days"], "Published", None, "hollow"))
    chart = LineChart(series, Axis("History (days)", is_integer=True), Axis("Predictable range (days)", (0, None)))
    footnote = (
        "The skill horizon is the number of consecutive days ahead on which a model significantly beats every "
        "baseline. The longest is over the rows with that history length."
    )
    plot = Plot("range", "Predictable range against the length of the history.", chart)
    return Section("Predictable range by history length", table=display, plots=[plot], footnotes=[footnote])
