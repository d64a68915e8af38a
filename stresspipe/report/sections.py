"""The format-independent content of a report, and the formatting of its numbers."""

import math
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from stresspipe.evaluation.comparison import NULL_SUFFIX
from stresspipe.utils.outputs import Files
from stresspipe.utils.plurals import format_noun

# A lazily evaluated alias: a dataclass would evaluate the annotation itself, and so import matplotlib.
type DrawFunction = Callable[[Figure], None]
FOLD_MEAN_F1_TITLE = "Fold-mean F1"
_MAX_ID_LENGTH = 12
_SYNTHETIC_WARNING = "SYNTHETIC data: these results describe no real participant."
_SYNTHETIC_MODEL_WARNING = "SYNTHETIC model: it was fitted on synthetic data, and is applied here to real participants."


@dataclass(frozen=True)
class Plot:
    """A figure that has not been drawn yet.

    `name` is its file name without a suffix, and `size` is (width, height) in inches. `draw` takes a matplotlib
    figure. Prefer a chart of `report.charts` to another function, which the report of a sweep's job omits.
    """

    name: str
    caption: str
    draw: DrawFunction
    size: tuple[float, float] = (5, 3.4)


@dataclass
class Section:
    """A titled part of a report.

    Attributes
    ----------
    title : str
    paragraphs : list of str
    table : DataFrame or None
        A display table, with formatted cells.
    plots : list of Plot
    warnings : list of str
    in_terminal : bool
        Whether the terminal, Markdown and notebook outputs include the section. The HTML report always does.
    is_abridged_in_terminal : bool
        Whether those outputs have only its title and `summary`.
    is_synthetic : bool
        Whether the results come from synthetic data.
    is_model_card : bool
        Whether a report with this section is also written as model_card.md.
    names_participants : bool
        Whether the section has participants' ids. The model card omits it, because it is shared with the model.
    row_links : list of str
        The relative path of a page for each row of `table` ("" for none), or empty.
    summary : str
        The section's result, which is emphasised above its paragraphs.
    items : list of str
        A list that follows the paragraphs.
    footnotes : list of str
        Definitions that follow the table in smaller type.
    is_sortable : bool
        Whether a click on a column's title sorts `table` by the first number or the text of each cell.
    secondary_columns : list of str
        The columns of `table` that a narrow terminal drops first, in that order. It then drops trailing columns.
    files : dict of str to bytes
        Files that are written beside the report and linked from the section, by name.
    """

    title: str
    paragraphs: list[str] = field(default_factory=list)
    table: pd.DataFrame | None = None
    plots: list[Plot] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    in_terminal: bool = True
    is_abridged_in_terminal: bool = False
    is_synthetic: bool = False
    is_model_card: bool = False
    row_links: list[str] = field(default_factory=list)
    summary: str = ""
    items: list[str] = field(default_factory=list)
    footnotes: list[str] = field(default_factory=list)
    is_sortable: bool = False
    names_participants: bool = False
    secondary_columns: list[str] = field(default_factory=list)
    files: Files = field(default_factory=dict)

    @property
    def all_warnings(self) -> list[str]:
        """The synthetic-data warning, if it applies, followed by `warnings`."""
        return ([_SYNTHETIC_WARNING] if self.is_synthetic else []) + self.warnings


def select_terminal_sections(sections: Iterable[Section]) -> list[Section]:
    """Select the parts of a report that the terminal, Markdown and notebook outputs show."""
    return [
        Section(section.title, summary=section.summary) if section.is_abridged_in_terminal else section
        for section in sections
        if section.in_terminal
    ]


def format_score(value: float | None, sign: str = "") -> str:
    """Format a score with three decimals, or return "" if it is missing.

    `sign="+"` marks a difference, which gets four decimals because one in Brier score is often under 0.001.
    """
    if value is None or math.isnan(value):
        return ""
    # A bound just below zero keeps its sign, which decides significance. Rounding error does not.
    return f"{round(value, 12) + 0.0:+.4f}" if sign else f"{value:z.3f}"


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage without trailing zeros."""
    return f"{100 * fraction:g}%"


def format_estimate(value: float | None, low: float | None, high: float | None, *, sign: str = "") -> str:
    """Format an estimate as "value [low, high]", or as the value alone if `low` is missing."""
    if not format_score(low):
        return format_score(value, sign)
    return f"{format_score(value, sign)} [{format_score(low, sign)}, {format_score(high, sign)}]"


def format_null_value(scores: Mapping[str, Any], metric: str) -> str:
    """Format the null value that must follow a score, or return "" if `metric` has none."""
    null_value = format_score(scores.get(metric + NULL_SUFFIX))
    return f" (null {null_value})" if null_value and format_score(scores.get(metric)) else ""


def format_p_value(p: float) -> str:
    """Format a p-value with three decimals, as an inequality below 0.001."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def format_count(count: float, noun: str) -> str:
    """Format `count` with `noun`, which agrees with it, as in "1 fold" and "1,200 rows"."""
    return f"{count:,.12g} {format_noun(noun, count)}"


def get_command(manifest: Mapping[str, Any]) -> str:
    """Return the command of a run. The manifest of a single run in formats 1 to 3 has only its overrides."""
    return str(manifest.get("command") or shlex.join(["stresspipe", *manifest["overrides"]]))


def has_synthetic_data(manifest: Mapping[str, Any], summary: Mapping[str, Any]) -> bool:
    """Return whether a run's data is synthetic. `summary["synthetic"]` is also true if only its saved model's was."""
    return bool(manifest.get("synthetic", summary["synthetic"]))


def list_synthetic_model_warnings(manifest: Mapping[str, Any], summary: Mapping[str, Any]) -> list[str]:
    """Return a warning if a run applied a model that was fitted on synthetic data to real data."""
    return [_SYNTHETIC_MODEL_WARNING] if summary["synthetic"] and not has_synthetic_data(manifest, summary) else []


def format_data_name(manifest: Mapping[str, Any], metrics: Mapping[str, Any]) -> str:
    """Format the name of a run's study or, if it pooled several, their count."""
    return f"{len(metrics['studies'])} pooled studies" if "studies" in metrics else str(manifest["data"])


def format_start_time(manifest: Mapping[str, Any]) -> str:
    """Format the time at which a run started, in UTC."""
    return f"{datetime.fromisoformat(manifest['started']):%Y-%m-%d %H:%M} UTC"


def format_participant_labels(participant_ids: Iterable[str]) -> list[str]:
    """Truncate each id to a length that fits a tick label."""
    return [participant[:_MAX_ID_LENGTH] for participant in participant_ids]
