"""Reading the largest realistic files: an Apple Health export, and sensor tables that hold all participants."""

import xml.etree.ElementTree as ElementTree
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.measurement import Measurement, ResultRow, measure_call
from stresspipe.data.spec import describe
from stresspipe.data.study import Study

START_SECONDS = 1_700_000_000
APPLE_BYTES, LONG_TABLE_BYTES = 10**9, 4 * 10**9
PARTICIPANT_COUNT = 200
BATCH_ROW_COUNT = 2_000_000
_RECORD = (
    '<Record type="HKQuantityTypeIdentifier{kind}" sourceName="{source}" sourceVersion="10.1" unit="{unit}" '
    'device="&lt;&lt;HKDevice: 0x283a1c0a0&gt;, name:Apple Watch, manufacturer:Apple Inc., model:Watch&gt;" '
    'creationDate="{time}" startDate="{time}" endDate="{time}" value="{value}"/>\n'
)


def benchmark_large_files(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    export = _write_apple_export(scratch / "apple")
    measurement = _measure_reading(
        export.parents[1], 1, exports={"watch": {"format": "apple_health", "files": "{participant}"}}
    )
    yield ResultRow(
        "Reading an Apple export of 1 GB",
        measurement,
        "iterparse into pandas",
        _time_in_subprocess(_read_apple_with_pandas, export),
    )

    path = _write_long_table(scratch / "shared", PARTICIPANT_COUNT, LONG_TABLE_BYTES)
    measurement = _measure_reading(
        path.parent, PARTICIPANT_COUNT, sensors={"x": {"kind": "level", "files": path.name, "columns": ["value"]}}
    )
    yield ResultRow(
        "Reading one sensor file of 4 GB",
        measurement,
        "pandas, whole, then by participant",
        _time_in_subprocess(_read_table_with_pandas, path),
    )
    path.unlink()

    sensors = {"x": {"kind": "state", "files": path.name, "column": "state"}}
    small_run, large_run = (
        _measure_reading(
            _write_long_table(scratch / str(participant_count), participant_count, participant_count * 10**6).parent,
            participant_count,
            sensors=sensors,
        )
        for participant_count in (PARTICIPANT_COUNT // 4, PARTICIPANT_COUNT)
    )
    yield ResultRow(
        f"Reading one state file of {PARTICIPANT_COUNT} participants",
        large_run,
        "four times a quarter of them",
        4 * small_run.seconds,
    )


def _measure_reading(directory: Path, participant_count: int, **spec_keys: object) -> Measurement:
    """Measure building all streams, one participant at a time."""
    reports = pd.DataFrame(
        {"participant": [f"p{index}" for index in range(participant_count)], "time": START_SECONDS, "stress": 1}
    )
    reports.to_csv(directory / "reports.csv", index=False)

    def read_streams() -> None:
        study = Study(describe({"path": str(directory), "files": "reports.csv", "timezone": "UTC", **spec_keys}))
        for participant in study.get_participants(study.people):
            assert any(len(stream.times) for stream in participant.streams.values())
            participant.clear_stream_cache()

    return measure_call(read_streams)


def _time_in_subprocess(read_file: Callable[[Path], object], path: Path) -> float:
    """Time `read_file` in a subprocess, so that its memory is not attributed to stresspipe."""
    with ProcessPoolExecutor(1) as pool:
        return measure_call(lambda: pool.submit(read_file, path).result()).seconds


def _write_apple_export(directory: Path) -> Path:
    path = directory / "p0" / "export.xml"
    path.parent.mkdir(parents=True)
    record_types = (
        ("HeartRate", "Watch", "count/min"),
        ("StepCount", "Watch", "count"),
        ("StepCount", "Phone", "count"),
    )
    times = pd.to_datetime(START_SECONDS + 60 * np.arange(APPLE_BYTES // 1000), unit="s").astype(str) + " +0000"
    with path.open("w") as file:
        file.write("<HealthData>\n")
        for kind, source, unit in record_types:
            file.writelines(_RECORD.format(kind=kind, source=source, unit=unit, time=time, value=70) for time in times)
        file.write("</HealthData>\n")
    return path


def _read_apple_with_pandas(path: Path) -> None:
    records = []
    for _, element in ElementTree.iterparse(path):
        records.append([element.get(name) for name in ("type", "startDate", "endDate", "value")])
        element.clear()
    table = pd.DataFrame(records, columns=["type", "start", "end", "value"])
    table.assign(**{end: pd.to_datetime(table[end], format="%Y-%m-%d %H:%M:%S %z") for end in ("start", "end")})


def _write_long_table(directory: Path, participant_count: int, size_bytes: int) -> Path:
    """Write a time-ordered sensor table in which the participants' rows are interleaved."""
    directory.mkdir()
    rng, path, written_count = np.random.default_rng(0), directory / "everyone.csv", 0
    ids, states = (
        pa.array([f"p{index}" for index in range(participant_count)]),
        pa.array(["still", "walking", "running"]),
    )
    with path.open("wb") as file:
        while file.tell() < size_bytes:
            rows = written_count + np.arange(min(BATCH_ROW_COUNT, size_bytes // 100))
            columns = {
                "participant": ids.take(rows % participant_count),
                "time": START_SECONDS * 1000 + rows // participant_count * 1000,
            }
            columns |= {"value": rng.normal(70, 9, len(rows)).round(2), "state": states.take(rows // 997 % 3)}
            csv.write_csv(
                pa.table(columns), file, csv.WriteOptions(include_header=not written_count, quoting_style="none")
            )
            written_count += len(rows)
    return path


def _read_table_with_pandas(path: Path) -> None:
    table = pd.read_csv(path, usecols=["participant", "time", "value"], dtype={"participant": "category"})
    for _, rows in table.groupby("participant"):
        rows.drop_duplicates().sort_values("time")
