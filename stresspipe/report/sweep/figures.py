"""The figures that set the jobs of a sweep side by side. They are strip plots and small multiples, not charts."""

import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from stresspipe.evaluation.participants import compute_participant_scores
from stresspipe.evaluation.scoring import BINARY_DETECTION_SCORING, BRIER
from stresspipe.report.outcome import Outcome
from stresspipe.report.plots import FALSE_POSITIVE_RATES, compute_mean_roc, get_horizon_scores
from stresspipe.report.sections import Plot, Section
from stresspipe.report.sweep.jobs import Job, group_jobs, select_breakdown_metric
from stresspipe.utils.labels import METRIC_TITLES, capitalize_first, format_metric_name

# A panel's curve and its reference curve (the diagonal or the best baseline), as (2, point_count) arrays in [0, 1].
type _PanelCurves = tuple[np.ndarray, np.ndarray]
_JOB_PANELS_PER_ROW, _PANEL_STRIDE = 8, (1.15, 1.5)
_MAX_JOB_LABEL_LENGTH, _PANEL_CHARACTERS_PER_LINE = 70, 22
_MIN_PLOTTED_SCORE = -1
_DIAGONAL = np.array([[0, 1], [0, 1]])


def build_figure_sections(jobs: list[Job]) -> list[Section]:
    """Build one section of plots for each outcome that at least two jobs share."""
    groups = group_jobs(jobs, lambda job: job.outcome_name).values()
    return [
        Section(
            f"All rows: {group[0].outcome_name}" if len(groups) > 1 else "All rows",
            plots=_build_plots(group),
            in_terminal=False,
        )
        for group in groups
        if len(group) > 1
    ]


def _build_plots(jobs: list[Job]) -> list[Plot]:
    """Build the plots of `jobs`, which all have one scoring."""
    metrics, metric = jobs[0].metrics, select_breakdown_metric(jobs[0], jobs)
    prefix, metric_name = f"{metrics['task']}_{metrics['target']}", capitalize_first(format_metric_name(metric.name))
    if (class_count := metrics.get("classes", 2)) != 2:
        prefix += f"_{class_count}_classes"
    outcome = Outcome.from_metrics(metrics)
    prefix += f"_{outcome.episode_hours:g}_hours" if outcome.episode_hours else ""
    prefix += "_expanding_mean" if outcome.has_expanding_threshold else ""
    is_level = metrics["target"] == "level"
    clipping_note = f" Values below {_MIN_PLOTTED_SCORE} are drawn at {_MIN_PLOTTED_SCORE}." if is_level else ""
    plots = [
        Plot(
            f"{prefix}_people",
            f"{metric_name} of each participant. The bar is the median.{clipping_note}",
            partial(_plot_participant_scores, jobs=jobs),
            (8, 1 + 0.2 * len(jobs)),
        )
    ]
    if fitted_jobs := [job for job in jobs if job.manifest["action"] != "validate"]:
        caption = "Mean over folds. A large gap between training and test indicates overfitting."
        draw = partial(_plot_fold_means, jobs=fitted_jobs)
        plots.append(Plot(f"{prefix}_train_and_test", caption, draw, (8, 1.2 + 0.2 * len(fitted_jobs))))
    if jobs[0].scoring is BINARY_DETECTION_SCORING:
        caption = "Mean ROC curve over folds. Both axes range from 0 to 1."
        plots.append(_build_grid_plot(f"{prefix}_roc", caption, jobs, _compute_roc_panel))
    if calibrated_jobs := [job for job in jobs if job.metrics.get("calibration", {}).get("curve")]:
        caption = "Calibration: observed (y axis) against predicted (x axis), in bins of the prediction."
        plots.append(_build_grid_plot(f"{prefix}_calibration", caption, calibrated_jobs, _compute_calibration_panel))
    if horizon_jobs := [job for job in jobs if f"{metric.name}_by_day" in job.metrics]:
        caption = (
            f"{metric_name} (y axis, {'-0.5 to 0.5' if is_level else '0 to 1'}) by forecast horizon (x axis). "
            "Dotted: the best baseline at each horizon."
        )
        plots.append(_build_grid_plot(f"{prefix}_by_day", caption, horizon_jobs, _compute_horizon_panel))
    return plots


def _build_grid_plot(name: str, caption: str, jobs: list[Job], compute_panel: Callable[[Job], _PanelCurves]) -> Plot:
    size = (min(len(jobs), _JOB_PANELS_PER_ROW) * 1.2 + 0.2, -(-len(jobs) // _JOB_PANELS_PER_ROW) * 1.5 + 0.2)
    return Plot(name, caption, partial(_plot_panel_grid, jobs=jobs, compute_panel=compute_panel), size)


def _plot_participant_scores(figure: Figure, jobs: list[Job]) -> None:
    """Plot one strip per job, with the score of each participant."""
    axes, job_tables, metric = figure.subplots(), [], select_breakdown_metric(jobs[0], jobs)
    for job_index, job in enumerate(jobs):
        scores = compute_participant_scores(job.predictions, metric)
        job_tables.append(pd.DataFrame({"score": scores.clip(lower=_MIN_PLOTTED_SCORE), "row": job_index}))
    table = pd.concat(job_tables)
    medians = table.groupby("row")["score"].median()
    axes.plot(table["score"], table["row"], ".", markersize=3, alpha=0.6)
    axes.plot(medians, medians.index, "|", color="black", markersize=9)
    _label_rows(axes, jobs, METRIC_TITLES[metric.name])


def _plot_fold_means(figure: Figure, jobs: list[Job]) -> None:
    """Plot each job's mean training and test score, using the Brier score if any job's AUC is biased."""
    axes, metric = figure.subplots(), jobs[0].scoring.primary_metric
    if any("auc_null" in job.metrics for job in jobs):
        metric = BRIER.name
    columns = [f"train_{metric}", f"test_{metric}"]
    means = np.array([pd.read_parquet(job.directory / "folds.parquet").reindex(columns=columns).mean() for job in jobs])
    for values, marker, label in zip(means.T, "xo", ("Training", "Test"), strict=True):
        axes.plot(values, range(len(jobs)), marker, markersize=4, label=label)
    figure.legend(loc="outside lower center", ncols=2)
    _label_rows(axes, jobs, METRIC_TITLES[metric])


def _label_rows(axes: Axes, jobs: list[Job], x_label: str) -> None:
    """Label a plot that has one row per job, with the first at the top."""
    axes.set_yticks(range(len(jobs)), [job.marked_label[:_MAX_JOB_LABEL_LENGTH] for job in jobs], fontsize=8)
    axes.set(xlabel=x_label, ylim=(len(jobs) - 0.5, -0.5))


def _plot_panel_grid(figure: Figure, jobs: list[Job], compute_panel: Callable[[Job], _PanelCurves]) -> None:
    """Plot one small panel per job. All share one Axes, because laying out sixty Axes would take seconds."""
    axes = figure.subplots()
    for job_index, job in enumerate(jobs):
        row, column = divmod(job_index, _JOB_PANELS_PER_ROW)
        origin = (np.array([column, -row]) * _PANEL_STRIDE)[:, None]
        curve, reference_curve = compute_panel(job)
        axes.plot(*(origin + np.array([[0, 0, 1], [1, 0, 0]])), color="0.3", linewidth=0.6)
        axes.plot(*(origin + reference_curve), color="0.5", linestyle=":", linewidth=0.8)
        axes.plot(*(origin + curve), color="C0")
        label = "\n".join(textwrap.wrap(job.marked_label, _PANEL_CHARACTERS_PER_LINE)[-3:])
        axes.text(origin[0, 0], origin[1, 0] + 1.03, label, fontsize=6, va="bottom")
    axes.set(ylim=(None, _PANEL_STRIDE[1]))
    axes.set_axis_off()


def _compute_roc_panel(job: Job) -> _PanelCurves:
    return np.array([FALSE_POSITIVE_RATES, compute_mean_roc(job.predictions)]), _DIAGONAL


def _compute_calibration_panel(job: Job) -> _PanelCurves:
    """Return the stored calibration curve. That of a regression is min-max scaled by the range of the targets."""
    curve = np.array([job.metrics["calibration"]["curve"][key] for key in ("predicted", "observed")], dtype=float)
    if job.metrics["target"] == "level":
        y_true = job.predictions["y_true"].to_numpy(float)
        curve = (curve - y_true.min()) / (np.ptp(y_true) or 1)
    return np.clip(curve, 0, 1), _DIAGONAL


def _compute_horizon_panel(job: Job) -> _PanelCurves:
    """Compute the model's and the best baseline's score by horizon. The y axis is F1 in [0, 1] or skill in ±0.5."""
    offset = 0.5 if job.metrics["target"] == "level" else 0
    scores = (get_horizon_scores(job.metrics) + offset).clip(0, 1)
    horizons = np.linspace(0, 1, len(scores))
    return np.array([horizons, scores["model"]]), np.array([horizons, scores.drop(columns="model").max(axis=1)])
