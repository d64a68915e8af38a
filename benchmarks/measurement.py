"""Measurement of wall time and peak memory, and the result row that every benchmark yields."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

REPEAT_COUNT = 3


@dataclass(frozen=True)
class Measurement:
    """The wall time, peak resident memory and return value of one call."""

    seconds: float
    peak_gigabytes: float
    value: Any = None


@dataclass(frozen=True)
class ResultRow:
    """A stresspipe measurement beside the time of a peer or baseline. `check` compares their results."""

    workload: str
    measurement: Measurement
    reference: str
    reference_seconds: float
    check: str = ""


def measure_call(function: Callable[[], Any], include_parent: bool = True) -> Measurement:
    """Call `function`. Peak memory is summed over all child processes and, if `include_parent`, this process."""
    peak_bytes, is_done, parent = 0, threading.Event(), psutil.Process()
    parents = [parent] if include_parent else []

    def poll_memory() -> None:
        nonlocal peak_bytes
        while not is_done.wait(0.1):
            try:
                peak_bytes = max(peak_bytes, _sum_resident_bytes(parents + parent.children(recursive=True)))
            except psutil.Error:
                continue

    threading.Thread(target=poll_memory, daemon=True).start()
    start_time = time.perf_counter()
    value = function()
    seconds = time.perf_counter() - start_time
    is_done.set()
    return Measurement(seconds, max(peak_bytes, _sum_resident_bytes(parents)) / 1e9, value)


def measure_median_call(function: Callable[[], Any]) -> Measurement:
    """Call `function` `REPEAT_COUNT` times, and return the measurement with the median time."""
    return select_median_run([measure_call(function) for _ in range(REPEAT_COUNT)])


def select_median_run(runs: list[Measurement]) -> Measurement:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def measure_command(scratch: Path, *arguments: object, cache: str = "cache", fails: bool = False) -> Measurement:
    """Run the command line in the directory `scratch`, start-up included. The value is the output directory."""
    command = [sys.executable, "-m", "stresspipe", *map(str, arguments), f"paths.cache={cache}"]
    run = measure_call(
        lambda: subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=not fails),
        include_parent=False,
    )
    output_directory = scratch / run.value.stdout.rpartition("Saved in ")[2].strip()[-1000:]
    return Measurement(run.seconds, run.peak_gigabytes, output_directory)


def _sum_resident_bytes(processes: list[psutil.Process]) -> int:
    return sum(process.memory_info().rss for process in processes)
