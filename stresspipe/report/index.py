"""The index of the runs under an output root: index.html, with one row per run or sweep."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from pydantic_core import from_json

from stresspipe.errors import UserError, format_error
from stresspipe.report.primary_result import get_primary_score
from stresspipe.report.rendering.pages import RenderedReport
from stresspipe.report.sections import (
    Section,
    format_count,
    format_estimate,
    format_null_value,
    format_start_time,
    get_command,
)
from stresspipe.report.sweep.jobs import list_job_directories
from stresspipe.utils.labels import METRIC_TITLES
from stresspipe.utils.outputs import INDEX_FILE, MANIFEST_FILE, REPORT_FILE, read_manifest, write_atomically

# Every page has this tag. An index.html without it is the user's own file.
_GENERATOR_TAG = b'<meta name="generator" content="stresspipe">'
_MAX_WRITE_ATTEMPTS = 20
_STATUS_LABELS = {"running": "unfinished"}
_FOOTNOTES = [
    "Each score is the run's primary metric with its confidence interval. For a sweep or a comparison, it is that of "
    "the best row, if one is ranked; a sweep of an earlier release has its scores only in its own report. "
    "Scores on different data or outcomes are not comparable: "
    "stresspipe action=compare 'saved=[A,B]' tests two runs against each other.",
    "An unfinished run was still running, or had been killed, when this page was written.",
]


@contextmanager
def maintain_index(output_directory: Path) -> Iterator[None]:
    """Refresh the index of the root of `output_directory` when the block ends, even with an error."""
    output_root = output_directory.parents[2]
    # A report links to the index only if there is one.
    if not (output_root / INDEX_FILE).exists():
        _refresh_index(output_directory)
    try:
        yield
    finally:
        _refresh_index(output_directory)


def is_output_root(directory: Path) -> bool:
    """Return whether `directory` contains runs or their index, and is not itself a run."""
    return not (directory / MANIFEST_FILE).exists() and (_has_index(directory) or bool(_scan_runs(directory)))


def refresh_existing_index(output_directory: Path) -> None:
    """Refresh the index of the root of `output_directory`, if that root has one."""
    output_directory = Path(os.path.normpath(output_directory.absolute()))
    if any(map(_has_index, output_directory.parents[2:3])):
        _refresh_index(output_directory)


def write_index(output_root: Path, command: str | None = None) -> list[Section]:
    """Write index.html in `output_root`, and return a summary. `command` defaults to the one that rebuilds the index.

    No lock is taken. A process that finds a manifest changed after its write writes again, so whichever process writes
    last has seen every run that has ended.
    """
    index_path = output_root / INDEX_FILE
    if index_path.exists() and not _has_index(output_root):
        raise UserError(f"{index_path} was not written by stresspipe. Move it, or set paths.outputs elsewhere.")
    command = command or shlex.join(["stresspipe", "action=report", f"saved={output_root}"])
    signatures = _scan_runs(output_root)
    for _ in range(_MAX_WRITE_ATTEMPTS):
        section = _build_index_section(output_root, list(signatures))
        manifest = {"started": datetime.now(UTC).isoformat(), "command": command}
        write_atomically(index_path, RenderedReport.from_sections([section]).render_page(manifest, {}))
        signatures, written_signatures = _scan_runs(output_root), signatures
        if signatures == written_signatures:
            break
    return [Section("Index of runs", [f"{index_path} lists {format_count(len(signatures), 'run')}."])]


def _has_index(directory: Path) -> bool:
    """Return whether `directory` has an index.html that stresspipe wrote."""
    index_path = directory / INDEX_FILE
    return index_path.is_file() and _GENERATOR_TAG in index_path.read_bytes()


def _refresh_index(output_directory: Path) -> None:
    """Write the index on behalf of the run in `output_directory`, whose result an error here must not fail."""
    command = None
    with suppress(UserError):
        command = get_command(read_manifest(output_directory))
    try:
        write_index(output_directory.parents[2], command)
    except (UserError, OSError) as error:
        print(f"The index of runs was not written: {format_error(error)}", file=sys.stderr)


def _scan_runs(output_root: Path) -> dict[str, tuple[int, int]]:
    """Return the stat signature of each run's manifest, by the run's path relative to `output_root`."""
    signatures = {}
    for path in output_root.glob(f"*/*/v[0-9][0-9][0-9]*/{MANIFEST_FILE}"):
        with suppress(OSError):
            stat = path.stat()
            signatures["/".join(path.parts[-4:-1])] = (stat.st_ino, stat.st_mtime_ns)
    return signatures


def _build_index_section(output_root: Path, run_paths: list[str]) -> Section:
    """Build the table of runs, latest first, with a column for each primary metric that occurs."""
    rows = [_build_run_row(output_root, run_path) for run_path in run_paths]
    rows.sort(key=lambda row: (row.get("started", ""), row["Run"]), reverse=True)
    used_titles = {title for row in rows for title in row}
    metric_titles = [title for title in METRIC_TITLES.values() if title in used_titles]
    titles = ["Run", "Started", "Status", *metric_titles, "Command", "Note"]
    table = pd.DataFrame([[row.get(title, "") for title in titles] for row in rows], columns=titles, dtype=object)
    return Section(
        "All runs",
        [f"{format_count(len(rows), 'run')}, latest first. Select a column's title to sort by it."],
        table,
        row_links=[row["url"] for row in rows],
        footnotes=_FOOTNOTES,
        is_sortable=True,
    )


def _build_run_row(output_root: Path, run_path: str) -> dict[str, str]:
    """Format a run's cells by column title, with its `url`. A corrupt run has a row that says so."""
    directory = output_root / run_path
    linked_file = REPORT_FILE if (directory / REPORT_FILE).exists() else MANIFEST_FILE
    row = {"Run": run_path, "url": quote(f"{run_path}/{linked_file}")}
    try:
        manifest = read_manifest(directory)
        row |= {"started": str(manifest["started"]), "Started": format_start_time(manifest)}
        row |= {"Status": _STATUS_LABELS.get(manifest["status"], manifest["status"]), "Command": get_command(manifest)}
        result = _read_primary_result(directory, manifest)
        notes = [
            manifest["error"],
            *_select_lead_time_notes(manifest),
            result.get("label") and f"Best row: {result['label']}.",
            result.get("outcome") and f"Predicts {result['outcome']}.",
            result.get("conclusion") and f"Against the strongest baseline: {result['conclusion']}.",
            result.get("optimistic") and "Data leakage.",
            "Uses synthetic data." if _has_synthetic_data(directory, manifest) else None,
        ]
        row["Note"] = " ".join(filter(None, notes))
        if result:
            score = format_estimate(result["value"], result["low"], result["high"])
            row[METRIC_TITLES[result["metric"]]] = score + format_null_value(result, "value")
    except (UserError, OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        row |= {"Status": "unreadable", "Note": format_error(error)}
    return row


def _select_lead_time_notes(manifest: dict[str, Any]) -> list[str]:
    """Return the result of a sweep's lead-time curve or, if it has several, their count."""
    results = manifest.get("lead_time_results", [])
    return results if len(results) < 2 else [f"{len(results)} lead-time curves."]


def _has_synthetic_data(directory: Path, manifest: dict[str, Any]) -> bool:
    """Return whether any data of a run is synthetic. In formats 1 to 3, only the jobs of a sweep record that."""
    if manifest["action"] == "sweep" and "synthetic" not in manifest:
        return any(read_manifest(path).get("synthetic") for path in list_job_directories(directory))
    return bool(manifest.get("synthetic"))


def _read_primary_result(directory: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest's `primary_result`, which formats 1 to 3 have only in metrics.json."""
    if manifest["format_version"] < 4 and manifest["status"] == "ok" and (directory / "metrics.json").is_file():
        # Their test against the baselines is on a biased metric, so its conclusion is not shown.
        metrics = {"target": "high"} | from_json((directory / "metrics.json").read_bytes())
        return get_primary_score(metrics)
    return manifest.get("primary_result") or {}
