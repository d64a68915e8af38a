"""Reading one sensor file of a million rows, in several file formats and timestamp formats."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measurement import ResultRow, measure_call
from stresspipe.data.spec import describe
from stresspipe.data.study import Study

_MONTH_NAMES = "%d-%b-%Y %H:%M:%S"


def benchmark_formats(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    rng, seconds = np.random.default_rng(0), 1_709_300_000 + np.arange(1_000_000) * 2
    table = pd.DataFrame({"time": seconds, "v": rng.normal(70, 9, len(seconds)).round(2)})
    timestamps = pd.to_datetime(table["time"], unit="s", utc=True)
    european_dialect = {"sep": ";", "decimal": ","}
    table.to_csv(scratch / "epoch.csv", index=False)
    table.assign(time=timestamps).to_csv(scratch / "iso.csv", index=False)
    table.assign(time=timestamps.dt.strftime("%d.%m.%Y %H:%M:%S")).to_csv(
        scratch / "eu.csv", index=False, **european_dialect
    )
    table.assign(time=timestamps.dt.strftime(_MONTH_NAMES)).to_csv(scratch / "month.csv", index=False)
    table.to_parquet(scratch / "epoch.parquet")
    table.head(50_000).to_excel(scratch / "epoch.xlsx", index=False)
    (scratch / "reports.csv").write_text(
        "participant,time,stress\niso,1709300000,1\neu,1709300000,1\nepoch,1709300000,1\nmonth,1709300000,1\n"
    )
    for workload, name, read, parse_params in (
        ("CSV, epoch times", "epoch.csv", pd.read_csv, {"unit": "s"}),
        ("CSV, ISO times", "iso.csv", pd.read_csv, {"format": "ISO8601"}),
        (
            "CSV, day-first times, decimal commas",
            "eu.csv",
            lambda path: pd.read_csv(path, **european_dialect),
            {"format": "%d.%m.%Y %H:%M:%S"},
        ),
        ("CSV, month names", "month.csv", pd.read_csv, {"format": _MONTH_NAMES}),
        ("Parquet", "epoch.parquet", pd.read_parquet, {"unit": "s"}),
        ("xlsx, 50,000 rows", "epoch.xlsx", pd.read_excel, {"unit": "s"}),
    ):
        participant, suffix = name.split(".")
        sensors = {"x": {"kind": "level", "files": f"{{participant}}.{suffix}", "columns": ["v"]}}
        study = Study(describe({"path": str(scratch), "files": "reports.csv", "timezone": "UTC", "sensors": sensors}))
        measurement = measure_call(partial(getattr, study.person(participant), "streams"))
        reference = measure_call(partial(read_with_pandas, read, scratch / name, parse_params))
        yield ResultRow(f"Reading {workload}", measurement, "pandas, given the format", reference.seconds)


def read_with_pandas(read: Callable[[Path], pd.DataFrame], path: Path, parse_params: dict[str, str]) -> pd.DataFrame:
    table = read(path)
    return table.assign(time=pd.to_datetime(table["time"], **parse_params)).drop_duplicates().sort_values("time")
