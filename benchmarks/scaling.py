"""Scaling of time and memory with the number of participants, the study duration and the number of studies."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measurement import Measurement, ResultRow, measure_command
from tests.support import synthetic_diaries

WATCH_PARTICIPANT_COUNT, WATCH_DAY_COUNT = 500, 365
STUDY_COUNT = 20
DAY_MINUTES, START_SECONDS = 1440, 1_700_006_400
WATCH_STUDY_YAML = """
timezone: UTC
files: reports.csv
sensors:
  pulse: {kind: heart_rate, files: "{participant}.parquet", columns: [bpm], step_seconds: 60}
  steps: {kind: event, files: "{participant}.parquet", columns: [steps], period: 1min}
"""


def benchmark_scale(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    def measure_run(directory: Path, cache: str):
        return measure_command(scratch, "data=deepstress", f"data.path={directory}", "split=group_kfold", cache=cache)

    original = measure_run(data_directory / "deepstress", "once")
    for dimension in ("participants", "duration"):
        for path in (data_directory / "deepstress").glob("*/*.csv"):
            for copy_index in range(10 if dimension == "participants" else 1):
                (target := scratch / dimension / f"{path.parent.name}-{copy_index}" / path.name).parent.mkdir(
                    parents=True, exist_ok=True
                )
                if dimension == "participants":
                    shutil.copyfile(path, target)
                else:
                    header, *lines = path.read_text().splitlines()
                    rows = [(int(time), rest) for time, _, rest in (line.partition(",") for line in lines)]
                    shifted = (
                        f"{time + repeat * 56 * 86_400_000},{rest}" for repeat in range(10) for time, rest in rows
                    )
                    target.write_text("\n".join([header, *shifted]))
        check = f"DeepStress itself: {original.peak_gigabytes:.1f} GB"
        yield ResultRow(
            f"Ten times DeepStress's {dimension}, group k-fold",
            measure_run(scratch / dimension, dimension),
            "ten runs on DeepStress",
            10 * original.seconds,
            check,
        )
        shutil.rmtree(scratch / dimension)


def benchmark_watch_years(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    """Give every participant the same year of heart rate and steps, and a distinct response each evening."""
    rng, minutes = np.random.default_rng(0), np.arange(WATCH_DAY_COUNT * DAY_MINUTES)
    watch = {"bpm": rng.integers(50, 120, len(minutes)), "steps": rng.poisson(5, len(minutes))}
    pd.DataFrame({"time": START_SECONDS + 60 * minutes, **watch}).to_parquet(scratch / "year.parquet")

    def measure_run(participant_count: int) -> Measurement:
        (directory := scratch / f"of_{participant_count}").mkdir()
        synthetic_diaries.generate_responses(participant_count, WATCH_DAY_COUNT, prompts_per_day=1, max_level=5).assign(
            time=lambda rows: START_SECONDS + 60 * DAY_MINUTES * rows["day"] + 20 * 3600
        ).to_csv(directory / "reports.csv", index=False)
        (directory / "study.yaml").write_text(WATCH_STUDY_YAML)
        for index in range(participant_count):
            (directory / f"p{index:02d}.parquet").symlink_to(scratch / "year.parquet")
        return measure_command(
            scratch,
            "experiment=best",
            "split=group_kfold",
            "data=study",
            f"data.path={directory}",
            cache=f"c{participant_count}",
        )

    small_run = measure_run(WATCH_PARTICIPANT_COUNT // 10)
    workload = f"best, {WATCH_PARTICIPANT_COUNT} participants with a year of minute-level wearable data"
    yield ResultRow(
        workload, measure_run(WATCH_PARTICIPANT_COUNT), "ten runs on a tenth of them", 10 * small_run.seconds
    )


def benchmark_many_studies(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    def measure_run(study_count: int) -> Measurement:
        for seed in range(study_count):
            level_count = (5, 7, 100)[seed % 3]
            reports = synthetic_diaries.generate_responses(
                participant_count=60, days=40, max_level=level_count, seed=seed
            )
            synthetic_diaries.write_study(
                scratch / f"of_{study_count}" / f"s{seed}", reports, level_count, "columns: {items: [tense]}"
            )
        overrides = ("data=studies", f"data.path=of_{study_count}", "split=group_kfold")
        return measure_command(scratch, "experiment=best", "target=level", *overrides, cache=f"c{study_count}")

    small_run = measure_run(STUDY_COUNT // 4)
    yield ResultRow(
        f"best, {STUDY_COUNT} studies of 4,800 responses in one run",
        measure_run(STUDY_COUNT),
        "four runs on a quarter",
        4 * small_run.seconds,
    )
