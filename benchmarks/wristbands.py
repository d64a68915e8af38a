"""Raw wristband recordings: feature extraction against NeuroKit2, end-to-end runs, and a week of continuous wear."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measurement import ResultRow, measure_call, measure_command
from stresspipe.steps.features.extraction import Features
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import open_study

COMPARED_PARTICIPANT_COUNT, SAMPLED_WINDOW_COUNT, WINDOW_SECONDS = 3, 20, 60
WEEK_PARTICIPANT_COUNT, WEEK_DAYS = 20, 7
RATES_HZ = {"BVP": 64, "EDA": 4, "TEMP": 4, "HR": 1, "ACC": 32}
DAY_SECONDS, START_SECONDS = 86_400, 1_700_000_000


def benchmark_wristbands(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    study = open_study("data=wesad", f"data.path={data_directory}/wesad")
    participant_ids = study.people[:COMPARED_PARTICIPANT_COUNT]
    rows = study.reports[study.reports["participant"].isin(participant_ids)]
    features, one_core = Features(sensors=False, physiology=True), ExecutionContext(jobs=1)
    features.extract(study, study.reports.tail(1), one_core)
    measurement = measure_call(lambda: features.extract(study, rows, one_core))

    archives = [next((data_directory / "wesad" / participant).glob("*.zip")) for participant in participant_ids]
    ppg, eda = _read_ppg_and_eda(archives[0])
    starts = np.linspace(0, len(eda) // RATES_HZ["EDA"] - WINDOW_SECONDS, SAMPLED_WINDOW_COUNT).astype(int)
    windows = [(_slice_window(ppg, "BVP", start), _slice_window(eda, "EDA", start)) for start in starts]
    _process_with_neurokit(*windows[len(windows) // 2])
    sampled_seconds = measure_call(lambda: [_process_with_neurokit(*window) for window in windows]).seconds
    workload = f"Physiology of {COMPARED_PARTICIPANT_COUNT} participants, WESAD, from files, one core"
    yield ResultRow(
        workload,
        measurement,
        f"NeuroKit2 for each window ({len(windows)} sampled)",
        sampled_seconds * len(rows) / len(windows),
    )
    whole_record_seconds = measure_call(
        lambda: [_process_with_neurokit(*_read_ppg_and_eda(path), compute_hrv=False) for path in archives]
    ).seconds
    yield ResultRow("The same", measurement, "NeuroKit2 on whole records, with no windows", whole_record_seconds)

    for name in ("wesad", "stress_predict"):
        overrides = (f"data={name}", f"data.path={data_directory / name}")
        best = measure_command(scratch, "experiment=best_wearable", *overrides, cache=f"{name}_best")
        baseline = measure_command(scratch, *overrides, cache=name)
        yield ResultRow(f"best_wearable, {name}, cold cache", best, "the baseline command", baseline.seconds)


def benchmark_week_of_wear(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    """Tile one real session to a day, and use it for every day of every participant."""
    archive = next((data_directory / "wesad" / "S2").glob("*.zip"))
    for name, rate in RATES_HZ.items():
        samples = _read_zip_member(archive, name).splitlines(keepends=True)[2:]
        day = b"".join((samples * (rate * DAY_SECONDS // len(samples) + 1))[: rate * DAY_SECONDS])
        for day_index in range(WEEK_DAYS):
            (directory := scratch / "week" / str(day_index)).mkdir(parents=True, exist_ok=True)
            (directory / f"{name}.csv").write_bytes(
                f"{START_SECONDS + day_index * DAY_SECONDS}\n{rate}\n".encode() + day
            )
    del samples, day

    def measure_run(participant_count: int):
        (directory := scratch / f"of_{participant_count}").mkdir()
        hours = range(1, 24 * WEEK_DAYS)
        rows = [
            (f"p{index}", START_SECONDS + 3600 * hour, 1 + hour % 5)
            for index in range(participant_count)
            for hour in hours
        ]
        pd.DataFrame(rows, columns=["participant", "time", "stress"]).to_csv(directory / "reports.csv", index=False)
        export = "{format: empatica_e4, files: '{participant}'}"
        (directory / "study.yaml").write_text(f"timezone: UTC\nfiles: reports.csv\nexports: {{wrist: {export}}}")
        for index in range(participant_count):
            (directory / f"p{index}").symlink_to(scratch / "week")
        return measure_command(
            scratch, "experiment=best_wearable", "data=study", f"data.path={directory}", cache=f"c{participant_count}"
        )

    small_run = measure_run(2)
    workload = f"best_wearable, a week of raw E4 data for each of {WEEK_PARTICIPANT_COUNT} participants"
    yield ResultRow(
        workload,
        measure_run(WEEK_PARTICIPANT_COUNT),
        f"{WEEK_PARTICIPANT_COUNT // 2} runs on 2 participants",
        WEEK_PARTICIPANT_COUNT // 2 * small_run.seconds,
    )


def _read_zip_member(archive: Path, name: str) -> bytes:
    with zipfile.ZipFile(archive) as zip_file:
        return zip_file.read(f"{name}.csv")


def _read_ppg_and_eda(archive: Path) -> list[np.ndarray]:
    return [
        pd.read_csv(io.BytesIO(_read_zip_member(archive, name)), skiprows=1).to_numpy().ravel()
        for name in ("BVP", "EDA")
    ]


def _slice_window(values: np.ndarray, name: str, start: int) -> np.ndarray:
    return values[start * RATES_HZ[name] : (start + WINDOW_SECONDS) * RATES_HZ[name]]


def _process_with_neurokit(ppg: np.ndarray, eda: np.ndarray, compute_hrv: bool = True) -> None:
    import neurokit2 as nk

    # NeuroKit2 raises on some windows, which shortens its measured time.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, IndexError):
        _, peaks = nk.ppg_process(ppg, sampling_rate=RATES_HZ["BVP"])
        nk.eda_process(eda, sampling_rate=RATES_HZ["EDA"])
        if compute_hrv:
            nk.hrv_time(peaks, sampling_rate=RATES_HZ["BVP"])
            nk.hrv_frequency(peaks, sampling_rate=RATES_HZ["BVP"])
