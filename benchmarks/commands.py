"""End-to-end commands: start-up, the recommended models, and the papers' full tables."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree

import stresspipe
from benchmarks.detection import CORE_COUNT, estimate_pandas_seconds, make_deepstress_overrides
from benchmarks.measurement import (
    REPEAT_COUNT,
    ResultRow,
    measure_command,
    measure_median_call,
    select_median_run,
)
from benchmarks.stock import fit_stock_fold
from stresspipe.experiment.compose import get_packaged_config_directory
from stresspipe.steps.base import get_binary_mask
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import clone_with_seed
from tests.support.helpers import configure, open_study

STOCK_MODELS = {
    "g10/random_forest": ensemble.RandomForestClassifier,
    "g10/svm": svm.SVC,
    "g10/logistic": linear_model.LogisticRegression,
    "g10/knn": neighbors.KNeighborsClassifier,
    "g10/decision_tree": tree.DecisionTreeClassifier,
    "g10/naive_bayes": naive_bayes.GaussianNB,
    "g10/mlp": neural_network.MLPClassifier,
}


def benchmark_start_up(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    baseline = _measure_import_seconds()
    for workload, arguments, fails in (
        ("--help", ["--help"], False),
        ("A misspelt key", ["modle=svm"], True),
        ("A value out of range", ["model.max_depth=0"], True),
        ("The demo, cold cache", [], False),
        ("The demo, cached", [], False),
    ):
        yield ResultRow(
            workload,
            measure_command(scratch, *arguments, cache="demo", fails=fails),
            "importing the libraries",
            baseline,
        )


def benchmark_our_models(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    baseline = measure_command(scratch, *make_deepstress_overrides(data_directory), cache="baseline")
    for name in ("best", "best_sensor_only"):
        measurement = measure_command(
            scratch, f"experiment={name}", *make_deepstress_overrides(data_directory), cache=name
        )
        check = f"{measurement.seconds / baseline.seconds:.2f} times as long"
        yield ResultRow(f"{name}, DeepStress, cold cache", measurement, "the baseline command", baseline.seconds, check)


def benchmark_one_moment(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    """Score one participant with six weeks of phone data at one decision point, from files."""
    fit_run = measure_command(
        scratch,
        "action=fit",
        "experiment=best",
        "split=group_kfold",
        "split.folds=2",
        *make_deepstress_overrides(data_directory),
    )
    shutil.copytree(data_directory / "deepstress" / "P10", scratch / "one" / "P10")
    data_overrides, at = ("data=deepstress", f"data.path={scratch / 'one'}"), "2023-05-03T20:00"
    overrides = ("action=predict", f"saved={fit_run.value}", f"predict.at={at}", *data_overrides)
    command_run = select_median_run(
        [measure_command(scratch, *overrides, cache=f"repeat_{repeat}") for repeat in range(REPEAT_COUNT)]
    )
    yield ResultRow(
        "Scoring one participant now, as a command", command_run, "importing the libraries", _measure_import_seconds()
    )
    model, study = stresspipe.load(fit_run.value), open_study(*data_overrides)
    loaded_run = measure_median_call(lambda: model.predict(study, at=at))
    yield ResultRow("The same, by a loaded model", loaded_run, "the command", command_run.seconds)


def _measure_import_seconds() -> float:
    imports = [sys.executable, "-c", "import hydra, pandas, sklearn.ensemble, xgboost"]
    return measure_median_call(lambda: subprocess.run(imports, check=True)).seconds


def benchmark_all_detect(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    """Run the detection table without its hyperparameter tuning row, which has no stock equivalent."""
    table = yaml.safe_load((get_packaged_config_directory() / "table" / "all_detect.yaml").read_text())
    rows = [row for row in table["hydra"]["sweeper"]["params"]["experiment"].split(", ") if row != "rq4/tuned"]
    overrides = ("table=all_detect", f"experiment={','.join(rows)}", *make_deepstress_overrides(data_directory))
    cold_run = measure_command(scratch, *overrides, cache="tables")
    seconds = {
        manifest["experiment"]: sum(manifest["seconds"].values())
        for manifest in (json.loads(path.read_bytes()) for path in cold_run.value.glob("*/manifest.json"))
        if manifest["status"] == "ok"
    }
    check = f"the SVM takes {seconds['g10/svm']:.0f} s, and the MLP {seconds['g10/mlp']:.0f} s"
    stock_seconds, reference = (
        estimate_stock_table_seconds(data_directory, sorted(seconds)),
        "pandas features once, stock calls (sampled)",
    )
    yield ResultRow("table=all_detect, DeepStress, cold, without tuning", cold_run, reference, stock_seconds, check)
    yield ResultRow(
        "The same, cached", measure_command(scratch, *overrides, cache="tables"), "its cold run", cold_run.seconds
    )


def benchmark_all_forecast(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    overrides = ("table=all_forecast", "data=soccermon", f"data.path={data_directory / 'soccermon'}")
    cold_run = measure_command(scratch, *overrides, cache="tables")
    yield ResultRow("table=all_forecast, SoccerMon, cold", cold_run, "", 0, "450 networks")
    yield ResultRow(
        "The same, cached", measure_command(scratch, *overrides, cache="tables"), "its cold run", cold_run.seconds
    )


def estimate_stock_table_seconds(data_directory: Path, experiments: list[str]) -> float:
    """Time one stock fold for each model and matrix width, and scale it by each experiment's training row count."""
    study, seconds_per_row, seconds = open_study(*make_deepstress_overrides(data_directory)), {}, 0.0
    for name in experiments:
        config = configure(f"experiment={name}")
        samples = config.pipeline.make_samples(study, ExecutionContext())
        X = samples.inputs.table.values
        folds = list(clone_with_seed(config.split, 0).split(samples.rows, samples.strata))
        # Experiments that only rescore another's fit, and the one-feature experiment, count as zero seconds.
        if not X.shape[1] or not getattr(config.split, "use_share", True):
            continue
        model = STOCK_MODELS.get(name)
        if (cost_key := (model, X.shape[1] // 200)) not in seconds_per_row:
            arguments = (
                X.to_numpy(np.float32),
                get_binary_mask(X),
                samples.strata.astype(int),
                folds[0].train,
                folds[0].test,
                model and model(),
            )
            seconds_per_row[cost_key] = ExecutionContext().run_in_processes(fit_stock_fold, [arguments], "")[0][
                1
            ] / len(folds[0].train)
        seconds += seconds_per_row[cost_key] * sum(len(fold.train) for fold in folds) / CORE_COUNT
    return seconds + estimate_pandas_seconds(study, slice(None))
