"""The diagnostic figures of a run: discrimination, overfitting, feature importance and one participant's signals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from stresspipe.evaluation.scoring import BINARY_DETECTION_SCORING, get_run_scoring
from stresspipe.report.charts import Axis, ForestChart, LineChart, Series
from stresspipe.report.plots import FALSE_POSITIVE_RATES, compute_mean_roc
from stresspipe.report.sections import Plot, Section, format_null_value, format_score
from stresspipe.steps.features.labels import format_feature_name
from stresspipe.utils.labels import METRIC_TITLES
from stresspipe.utils.outputs import Files, parse_parquet
from stresspipe.utils.terms import apply_target_terms

_MAX_PLOTTED_FEATURES = 15
_UNIT_INTERVAL = (0, 1)
_PANEL_HEIGHT_INCHES = 1.1
_NON_SIGNAL_COLUMNS = ["participant", "time", "y_true", "score"]


def build_diagnostic_sections(metrics: dict[str, Any], files: Files) -> list[Section]:
    """Build the section of the diagnostic plots that the run's files support, if there are any."""
    plots = [
        *_build_roc_plots(metrics, files),
        *_build_fold_plots(metrics, files),
        *_build_importance_plots(files, metrics["target"]),
        *_build_timeline_plots(files),
    ]
    return [Section("Model diagnostics", plots=plots, in_terminal=False)] if plots else []


def _build_roc_plots(metrics: dict[str, Any], files: Files) -> list[Plot]:
    """Build the ROC curve of binary detection on one study."""
    if get_run_scoring(metrics) is not BINARY_DETECTION_SCORING or "studies" in metrics or metrics["auc"] is None:
        return []
    true_positive_rates = compute_mean_roc(parse_parquet(files["predictions.parquet"]))
    chart = LineChart(
        [
            Series(_UNIT_INTERVAL, _UNIT_INTERVAL, line="reference"),
            Series(np.append(0, FALSE_POSITIVE_RATES), np.append(0, true_positive_rates)),
        ],
        Axis("False positive rate", _UNIT_INTERVAL),
        Axis("True positive rate", _UNIT_INTERVAL),
    )
    curve_name = "Mean ROC curve over folds" if metrics["folds"] > 1 else "ROC curve"
    caption = f"{curve_name}. The AUC is {format_score(metrics['auc'])}{format_null_value(metrics, 'auc')}."
    return [Plot("roc", caption, chart)]


def _build_fold_plots(metrics: dict[str, Any], files: Files) -> list[Plot]:
    """Build the plot of each fold's training and test score. An external validation has no training scores."""
    if metrics["target"] == "level":
        metric = "rmse"
    elif metrics["task"] == "detect":
        metric = "brier" if "auc_null" in metrics else "auc"
    else:
        metric = "f1_macro"
    folds, title = parse_parquet(files["folds.parquet"]), METRIC_TITLES[metric]
    if not {f"train_{metric}", f"test_{metric}"} <= set(folds):
        return []
    chart = LineChart(
        [
            Series(folds["fold"], folds[f"test_{metric}"], "Test", line=None, marker="filled"),
            Series(folds["fold"], folds[f"train_{metric}"], "Training", line=None, marker="hollow"),
        ],
        Axis("Fold", is_integer=True),
        Axis(title, _UNIT_INTERVAL if metric == "auc" else (0, None)),
    )
    caption = f"{title} by fold. Training scores that are consistently better than test scores indicate overfitting."
    return [Plot("train_and_test", caption, chart)]


def _build_importance_plots(files: Files, target: str) -> list[Plot]:
    """Build the plot of the mean importances over folds, in which a feature that a fold lacks counts as 0."""
    if "importances.parquet" not in files:
        return []
    importances = parse_parquet(files["importances.parquet"])
    fold_count = importances["fold"].nunique()
    means = importances.groupby("feature")["importance"].sum().nlargest(_MAX_PLOTTED_FEATURES) / fold_count
    means = means.rename(lambda name: apply_target_terms(format_feature_name(name), target))
    chart = ForestChart(means.to_frame("value"), Axis("Fraction of total importance", reference=0))
    caption = f"The most important features{', averaged over folds' if fold_count > 1 else ''}."
    return [Plot("importances", caption, chart, (8, 1 + 0.18 * len(means)))]


def _build_timeline_plots(files: Files) -> list[Plot]:
    """Build the plot of timeline.parquet, which only a study with labelled spans has."""
    if "timeline.parquet" not in files:
        return []
    timeline = parse_parquet(files["timeline.parquet"])
    caption = (
        f"The time course of participant {timeline['participant'].iloc[0]}, who has the median prediction error. "
        "Darker points have a higher label."
    )
    size = (7, _PANEL_HEIGHT_INCHES * (timeline.shape[1] - len(_NON_SIGNAL_COLUMNS) + 1.5))
    return [Plot("timeline", caption, partial(_plot_timeline, timeline=timeline), size)]


def _plot_timeline(figure: Figure, timeline: pd.DataFrame) -> None:
    """Plot one panel per signal, and a last panel with the predictions over the labels."""
    series = timeline.drop(columns=_NON_SIGNAL_COLUMNS).assign(Prediction=timeline["score"])
    minutes = (timeline["time"] - timeline["time"].min()).dt.total_seconds() / 60
    panels = figure.subplots(series.shape[1], sharex=True, squeeze=False)[:, 0]
    for axes, (name, values) in zip(panels, series.items(), strict=True):
        axes.scatter(minutes, values, c=timeline["y_true"], s=5, cmap="copper_r")
        axes.set_ylabel(name, fontsize=7)
    panels[-1].plot(minutes, timeline["y_true"], "_", color="0.6", markersize=2, zorder=0)
    panels[-1].set_xlabel("Time (minutes)")
