"""Feature extraction and cross-validation on DeepStress, and reading synthetic K-EmoPhone files at their real size."""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from pyarrow import csv

from benchmarks.measurement import ResultRow, measure_call, measure_command
from benchmarks.stock import compute_continuous_statistics, compute_response_features, fit_stock_fold
from stresspipe.data.study import Study
from stresspipe.sensors.local_time import get_time_at_local_hour
from stresspipe.sensors.streams import MINUTE, ContinuousStream
from stresspipe.steps.base import get_binary_mask
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.window_statistics import compute_window_statistics
from stresspipe.steps.split import LeaveOneSubjectOut
from stresspipe.synthetic.kemophone import KEmoPhone
from stresspipe.tasks.detection import DetectionSamples
from stresspipe.utils.parallel import ExecutionContext, count_available_cores
from tests.support.helpers import configure, evaluate, open_study

WINDOW_MINUTES = [5, 10, 15, 30, 45]
ALL_WINDOWS = Features(window_minutes=WINDOW_MINUTES, today="epochs", yesterday="epochs")
CORE_COUNT = count_available_cores()


def make_deepstress_overrides(data_directory: Path) -> tuple[str, str]:
    return "data=deepstress", f"data.path={data_directory / 'deepstress'}"


def compute_window_bounds(times: np.ndarray, timezone: str) -> np.ndarray:
    """Compute the start and end of each window, in Unix milliseconds, with shape (17, 2, len(times))."""
    epochs = [
        (
            get_time_at_local_hour(times, timezone, hour),
            np.minimum(get_time_at_local_hour(times, timezone, hour + 3), times),
        )
        for hour in (*range(6, 24, 3), *range(-18, 0, 3))
    ]
    return np.array([(times - minutes * MINUTE, times) for minutes in WINDOW_MINUTES] + epochs)


def estimate_pandas_seconds(study: Study, windows: slice | list[int], sample_size: int = 48) -> float:
    """Extrapolate the pandas time for the whole study from `sample_size` responses, assuming perfect parallelism."""
    seconds = 0.0
    for participant, responses in study.reports.sample(sample_size, random_state=0).groupby("participant"):
        streams = study.person(participant).streams
        for bounds in compute_window_bounds(responses["time"].to_numpy(), study.zone)[windows].transpose(2, 0, 1):
            start_time = time.perf_counter()
            compute_response_features(streams, bounds.tolist())
            seconds += time.perf_counter() - start_time
    return seconds * len(study.reports) / sample_size / CORE_COUNT


def benchmark_windows(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    from tsflex.features import FeatureCollection, FeatureDescriptor, FuncWrapper

    warnings.filterwarnings("ignore", "Some segment indexes")
    study = open_study(*make_deepstress_overrides(data_directory))
    ALL_WINDOWS.extract(study, study.reports.head(5), ExecutionContext())
    measurement = measure_call(lambda: ALL_WINDOWS.extract(study, study.reports, ExecutionContext()))
    yield ResultRow(
        "All 17 windows, DeepStress, from files",
        measurement,
        "pandas for each response (48 sampled)",
        estimate_pandas_seconds(study, slice(None)),
    )

    participant = study.person("P14")
    streams = {name: stream for name, stream in participant.streams.items() if isinstance(stream, ContinuousStream)}
    bounds = np.unique(
        compute_window_bounds(participant.reports["time"].to_numpy(), study.zone).transpose(0, 2, 1).reshape(-1, 2),
        axis=0,
    )
    starts, ends = bounds[bounds[:, 0] < bounds[:, 1]].T
    measurement = measure_call(lambda: [compute_window_statistics(stream, starts, ends) for stream in streams.values()])
    grid = np.arange(starts.min(), ends.max(), 5000)
    series = [
        pd.Series(np.interp(grid, stream.times, stream.values), grid, name=name) for name, stream in streams.items()
    ]
    function = FuncWrapper(compute_continuous_statistics, [f"s{index}" for index in range(8)])
    collection = FeatureCollection([FeatureDescriptor(function, name) for name in streams])
    reference = measure_call(
        lambda: collection.calculate(
            series, segment_start_idxs=starts, segment_end_idxs=ends, n_jobs=0, approve_sparsity=True
        )
    )
    yield ResultRow(
        "The same windows, one participant's 7 continuous streams, one core",
        measurement,
        "tsflex, given the grid and distinct windows",
        reference.seconds,
    )


def build_fold_arguments(samples: DetectionSamples) -> list[tuple]:
    arrays = (
        samples.inputs.table.values.to_numpy(np.float32),
        get_binary_mask(samples.inputs.table.values),
        samples.strata.astype(int),
    )
    return [(*arrays, fold.train, fold.test) for fold in LeaveOneSubjectOut().split(samples.rows, samples.strata)]


def benchmark_folds(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    command_run = measure_command(scratch, *make_deepstress_overrides(data_directory), cache="cold")
    study, task = open_study(*make_deepstress_overrides(data_directory)), configure().pipeline
    samples = task.make_samples(study, ExecutionContext())
    # Warm up the workers and the imports for both implementations.
    evaluate(execution_context=ExecutionContext())
    measurement = measure_call(
        lambda: evaluate(
            *make_deepstress_overrides(data_directory), study=study, execution_context=ExecutionContext()
        ).metrics["auc"]
    )
    reference = measure_call(
        lambda: ExecutionContext().run_in_processes(fit_stock_fold, build_fold_arguments(samples), "")
    )
    check = f"AUC {measurement.value:.3f} against {np.mean([auc for auc, _ in reference.value]):.3f}"
    yield ResultRow(
        "The baseline's 24 folds, DeepStress",
        measurement,
        "liblinear, SMOTENC, XGBClassifier",
        reference.seconds,
        check,
    )
    yield ResultRow(
        "The baseline command, cold cache",
        command_run,
        "pandas features, then those folds",
        reference.seconds + estimate_pandas_seconds(study, [2]),
    )


def benchmark_kemophone(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    directory = scratch / "kemophone"
    joblib.Parallel(2)([joblib.delayed(KEmoPhone(people=10).write)(directory)])
    joblib.externals.loky.get_reusable_executor().shutdown()
    parsing = measure_call(lambda: sum(csv.read_csv(path).num_rows for path in directory.glob("P*/*.csv")))
    for name, features in (("Baseline features", Features()), ("All 17 windows", ALL_WINDOWS)):
        study = open_study("data=kemophone", f"data.path={directory}")
        features.extract(study, study.reports.head(2), ExecutionContext())
        measurement = measure_call(partial(features.extract, study, study.reports, ExecutionContext()))
        yield ResultRow(
            f"{name}, K-EmoPhone format, 10 participants",
            measurement,
            "pyarrow, only parsing the files",
            parsing.seconds,
            f"{parsing.value / 1e6:.0f} million rows",
        )
