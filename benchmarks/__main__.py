"""Run the benchmarks, each in a separate process, and print the results as one Markdown table."""

import argparse
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measurement import ResultRow

# Benchmark NAME is the function `benchmark_NAME` of its module.
MODULE_BY_BENCHMARK = {
    "start_up": "commands",
    "our_models": "commands",
    "one_moment": "commands",
    "decision_round": "decisions",
    "index": "reports",
    "job_reports": "reports",
    "windows": "detection",
    "folds": "detection",
    "kemophone": "detection",
    "formats": "reading",
    "large_files": "large_files",
    "wristbands": "wristbands",
    "week_of_wear": "wristbands",
    "next_answer": "diaries",
    "next_days": "diaries",
    "one_person": "diaries",
    "chaos_analysis": "forecasting",
    "training": "forecasting",
    "scale": "scaling",
    "watch_years": "scaling",
    "many_studies": "scaling",
    "all_detect": "commands",
    "all_forecast": "commands",
}
SLOW_BENCHMARKS = ("all_detect", "all_forecast")
_RESULT_FILE = "results.pickle"


def main() -> None:
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"any of {', '.join(MODULE_BY_BENCHMARK)}, or all; by default, all except {', '.join(SLOW_BENCHMARKS)}",
    )
    parser.add_argument("--data", type=Path, default=os.environ.get("STRESSPIPE_DATA", "../shared/data"))
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - {*MODULE_BY_BENCHMARK, "all"}:
        parser.error(f"unknown benchmark '{min(unknown_names)}'")
    if not (arguments.data / "deepstress").is_dir():
        parser.error("set STRESSPIPE_DATA to the directory that contains deepstress and soccermon")
    if arguments.scratch:
        name = arguments.names[0]
        run_benchmark = pkgutil.resolve_name(f"benchmarks.{MODULE_BY_BENCHMARK[name]}.benchmark_{name}")
        rows = list(run_benchmark(arguments.data.absolute(), arguments.scratch))
        (arguments.scratch / _RESULT_FILE).write_bytes(pickle.dumps(rows))
        return

    default_names = [name for name in MODULE_BY_BENCHMARK if name not in SLOW_BENCHMARKS]
    print("| Workload | Seconds | Peak GB | Reference | Reference seconds | Ratio | Check |")
    print("| --- " * 7 + "|", flush=True)
    for name in MODULE_BY_BENCHMARK if "all" in arguments.names else arguments.names or default_names:
        for row in _run_in_subprocess(name, arguments.data):
            print(_format_row(row), flush=True)


def _run_in_subprocess(name: str, data_directory: Path) -> list[ResultRow]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "benchmarks", name, f"--data={data_directory}", f"--scratch={scratch}"]
        # Some peers print to stdout, which is reserved for the table.
        subprocess.run(command, check=True, stdout=sys.stderr)
        return pickle.loads(Path(scratch, _RESULT_FILE).read_bytes())


def _format_row(row: ResultRow) -> str:
    seconds, reference_seconds = row.measurement.seconds, row.reference_seconds
    cells = [
        row.workload,
        f"{seconds:,.0f}" if seconds >= 100 else f"{seconds:.3g}",
        f"{row.measurement.peak_gigabytes:.1f}",
        row.reference,
        *([f"{reference_seconds:,.1f}", f"{reference_seconds / seconds:,.2f}x"] if row.reference else ["", ""]),
        row.check,
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
