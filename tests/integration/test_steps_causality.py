"""Deleting or altering the records from time t on must not change any feature or prediction up to t."""

import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest

from stresspipe.data.row_times import get_input_times
from stresspipe.models.gaussian_process.features import HistoryCollection
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess
from stresspipe.sensors.generic import ContinuousSensor
from stresspipe.steps import horizon
from stresspipe.steps.features import window_statistics
from stresspipe.steps.features.autoregressive import ResponseHistory
from stresspipe.steps.features.extraction import Features
from stresspipe.tasks.inputs import PredictionInputs
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import configure, open_study

ALL_FEATURES = Features(
    window_minutes=[5, 45], today="epochs", yesterday="whole", sleep=True, answers=True, routine=True
)
TIME_COLUMNS = ("time", "timestamp", "responseTime")
LEAD, EPISODE = "preprocessing.lead_hours=26", "preprocessing.episode_hours=24"
EXPANDING_MEAN = "preprocessing.threshold=expanding_mean"
DETECTOR = ("experiment=best", "model.trees=0", "features.last_label=true", "features.today=whole", "calibration=none")


def modify_future_records(directory, cutoff, mode):
    """Delete the rows from `cutoff` on in every CSV file, or with `mode` "alter", change their values."""
    rng = np.random.default_rng(0)
    for path in directory.rglob("*.csv"):
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        if not (time_column := next((name for name in TIME_COLUMNS if name in table), None)):
            continue
        is_future = (table[time_column].astype(float) >= cutoff).to_numpy()
        if mode == "delete":
            table = table[~is_future]
        else:
            for name in table.columns.difference([time_column, "pcode"]):
                # A shuffled counter would be rejected as two interleaved counters.
                is_counter = name == "steps" or name.startswith("total")
                cells = table.loc[is_future, name]
                table.loc[is_future, name] = "9" + cells if is_counter else rng.permutation(cells.to_numpy())
        table.to_csv(path, index=False)


def extract_with_gaussian_process(features, study, rows):
    """Extract `features`, and the outputs of a Gaussian process with its default hyperparameters."""
    execution_context = ExecutionContext(jobs=1)
    histories = HistoryCollection.from_study(study, rows, ResponseHistory(), execution_context)
    posterior_features = histories.compute_features(ResponseGaussianProcess().fit([])).values
    return features.extract(study, rows, execution_context).reset_index(drop=True).join(posterior_features)


def find_leaking_features(dataset, data_directory, tmp_path, mode, cutoff_quantile, features=ALL_FEATURES):
    """List the features that change when the records from a quantile of the response times on are modified."""
    modified_directory = shutil.copytree(data_directory, tmp_path / "modified")
    study = open_study(f"data={dataset}", f"data.path={data_directory}")
    cutoff = study.reports["time"].quantile(cutoff_quantile, "nearest")
    rows = study.reports[study.reports["time"] <= cutoff]
    modify_future_records(modified_directory, cutoff, mode)
    modified_study = open_study(f"data={dataset}", f"data.path={modified_directory}")
    assert modified_study.fingerprint != study.fingerprint
    expected = extract_with_gaussian_process(features, study, rows)
    actual = extract_with_gaussian_process(features, modified_study, rows)
    assert expected.notna().to_numpy().mean() > 0.3
    return [name for name in expected if not expected[name].equals(actual[name])]


@pytest.mark.parametrize(("mode", "cutoff_quantile"), [("delete", 0.2), ("alter", 0.45), ("delete", 0.8)])
@pytest.mark.parametrize("dataset", ["demo", "kemophone"])
def test_features_ignore_future_records(dataset, mode, cutoff_quantile, request, tmp_path):
    data_directory = request.getfixturevalue(f"{dataset}_files")
    assert find_leaking_features(dataset, data_directory, tmp_path, mode, cutoff_quantile) == []


def test_features_ignore_future_records_on_deepstress(real_data, tmp_path):
    data_directory = tmp_path / "original"
    shutil.copytree(real_data / "deepstress" / "P24", data_directory / "P24", copy_function=shutil.copyfile)
    features = Features(today="epochs", answers=True, routine=True)
    assert find_leaking_features("deepstress", data_directory, tmp_path, "delete", 0.5, features) == []


def test_truncation_detects_injected_look_ahead(demo_files, tmp_path, monkeypatch):
    compute_statistics = window_statistics.compute_window_statistics

    def compute_with_look_ahead(stream, starts, ends):
        return compute_statistics(stream, starts, ends + 600_000)

    monkeypatch.setattr(window_statistics, "compute_window_statistics", compute_with_look_ahead)
    assert find_leaking_features("demo", demo_files, tmp_path, "delete", 0.5)


def test_truncation_detects_injected_whole_recording_statistic(demo_files, tmp_path, monkeypatch):
    build_stream = ContinuousSensor._build_stream

    def build_leaking_stream(sensor, times, values):
        return build_stream(sensor, times, values * values.sum() % 7)

    monkeypatch.setattr(ContinuousSensor, "_build_stream", build_leaking_stream)
    assert any(name.startswith("heart") for name in find_leaking_features("demo", demo_files, tmp_path, "delete", 0.5))


@cache
def open_modified_demo(data_directory, mode):
    """Return the demo study, a cutoff at one of its responses, and the study that is modified from that time on."""
    study = open_study("data=demo", f"data.path={data_directory}")
    cutoff = study.reports["time"].quantile(0.5, "nearest")
    modified_directory = shutil.copytree(data_directory, data_directory.with_name(f"{data_directory.name}_{mode}"))
    modify_future_records(modified_directory, cutoff, mode)
    return study, cutoff, open_study("data=demo", f"data.path={modified_directory}")


def tabulate_outputs(task, inputs):
    """Tabulate the features, the threshold and the predictions of the model and of every baseline."""
    rows = task.target_.add_labels(inputs.inputs.rows)
    features = task.layout_.align_columns(task._build_features(inputs.inputs).values).reset_index(drop=True)
    outputs = {"threshold": rows["threshold"].to_numpy(), "model": task.predict_uncalibrated(inputs)}
    for name, baseline in task.baselines_.items():
        baseline_outputs = task.target_.predict_baseline(baseline, rows)
        outputs |= {f"{name} {column}": np.asarray(values) for column, values in baseline_outputs.items()}
    return pd.concat([features, pd.DataFrame(outputs)], axis=1).astype(float)


def find_leaking_outputs(data_directory, modes, *overrides):
    """List the evaluated outputs up to a cutoff that new data does not reproduce if it is modified from then on."""
    task, execution_context = configure("data=demo", *DETECTOR, *overrides).pipeline, ExecutionContext(jobs=1)
    study, cutoff, _ = open_modified_demo(data_directory, modes[0])
    samples = task.make_samples(study, execution_context)
    row_indices = np.arange(len(samples.rows))
    task.fit(samples, row_indices, Cache(), model_only=True).fit_baselines(samples, row_indices)
    is_early = (get_input_times(samples.rows) <= cutoff).to_numpy()
    assert (samples.rows.get("targets_end", samples.rows["time"])[is_early] >= cutoff).any()
    times = samples.rows[["participant"]].assign(time=get_input_times(samples.rows))[is_early]
    expected = tabulate_outputs(task, PredictionInputs(samples.inputs, samples.participant_descriptors))[is_early]
    names = []
    for mode in modes:
        modified_study = open_modified_demo(data_directory, mode)[2]
        actual = tabulate_outputs(task, task.build_inputs(modified_study, times, execution_context))
        # Matrix products of other shapes differ in their rounding.
        is_equal = np.isclose(expected, actual[expected.columns], rtol=1e-5, atol=1e-6, equal_nan=True).all(axis=0)
        names += list(expected.columns[~is_equal])
    return names


@pytest.mark.parametrize(
    "overrides",
    [(LEAD,), (EPISODE,), (EXPANDING_MEAN,), (LEAD, EPISODE, EXPANDING_MEAN), (LEAD, EPISODE, "target=level")],
    ids=" ".join,
)
def test_predictions_ignore_records_from_the_input_time_on(demo_files, overrides):
    assert find_leaking_outputs(demo_files, ["delete", "alter"], *overrides) == []


def test_truncation_detects_lag_statistics_that_ignore_the_lead(demo_files, monkeypatch):
    monkeypatch.setattr(horizon, "get_input_times", lambda rows: rows["time"])
    names = find_leaking_outputs(demo_files, ["delete"], LEAD, EXPANDING_MEAN)
    assert {"threshold", "answers#last_label", "model", "fading_mean y_prob"} <= set(names)
