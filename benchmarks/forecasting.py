"""Chaos analysis against NeuroKit2, and LSTM training against a standard torch loop."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import f1_score
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.measurement import ResultRow, measure_call
from stresspipe import chaos
from stresspipe.models.forecasters.lstm import ChaosLstm
from stresspipe.synthetic.tesserae import Tesserae
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import clone_with_seed
from tests.support.helpers import configure, evaluate, open_study


def benchmark_chaos_analysis(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    import neurokit2

    def analyse_with_neurokit(series: np.ndarray) -> float | None:
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            delay = neurokit2.complexity_delay(series, delay_max=10, method="fraser1986")[0]
            delay = int(np.nan_to_num(delay, nan=1))
            dimension = neurokit2.complexity_dimension(series, min(delay, 4), 8, method="afnn")[0]
            return neurokit2.complexity_lyapunov(
                series, min(delay, 4), min(int(np.nan_to_num(dimension, nan=3)), 6), len_trajectory=5, separation=2
            )[0]
        return None

    Tesserae().write(scratch / "tesserae")
    study = open_study("data=tesserae", f"data.path={scratch / 'tesserae'}")
    cohort = [
        levels.astype(float)
        for _, levels in configure("task=forecast").preprocessing.aggregate_responses(study).values()
    ]
    chaos.analyse(cohort[0]), analyse_with_neurokit(cohort[0])
    measurement, reference = (
        measure_call(lambda: chaos.analyse_many(cohort)),
        measure_call(lambda: list(map(analyse_with_neurokit, cohort))),
    )
    counts = (
        sum(result.lyapunov is not None for result in measurement.value),
        sum(result is not None for result in reference.value),
    )
    check = f"exponents for {counts[0]} against {counts[1]}"
    yield ResultRow(
        "Delay, dimension and exponent of 478 participants", measurement, "NeuroKit2", reference.seconds, check
    )


class DataLoaderLstm(ChaosLstm):
    """The same network, examples and stopping rule, in a standard multithreaded DataLoader loop."""

    def _train(self, network, make_batch, train_indices, validation, rng):
        torch.set_num_threads(ExecutionContext().jobs)
        points, targets = map(torch.from_numpy, make_batch(train_indices))
        dataset = TensorDataset(points.transpose(0, 1), targets)
        loader = DataLoader(dataset, self.batch_size, shuffle=True, generator=torch.Generator().manual_seed(0))
        optimiser = torch.optim.Adam(network.parameters(), self.learning_rate)

        def iterate_rounds():
            step = 0
            while step < self.max_steps:
                for batch, labels in loader:
                    optimiser.zero_grad()
                    torch.nn.functional.cross_entropy(network(batch.transpose(0, 1))[0], labels).backward()
                    optimiser.step()
                    if (step := step + 1) % 100 == 0:
                        yield

        return network.train_with_early_stopping(iterate_rounds(), validation, self.patience, self.tolerance)


def benchmark_training(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    overrides = ("task=forecast", "data=soccermon", f"data.path={data_directory / 'soccermon'}")
    config, study = configure(*overrides), open_study(*overrides)
    evaluate(*overrides, "model.max_steps=1", execution_context=ExecutionContext())
    measurement = measure_call(
        lambda: evaluate(*overrides, study=study, execution_context=ExecutionContext()).metrics["f1_macro"]
    )

    def cross_validate_with_data_loader() -> float:
        task = config.pipeline.set_params(model=DataLoaderLstm())
        samples = task.make_samples(study, execution_context := ExecutionContext())
        folds = clone_with_seed(config.split, 0).split(samples.rows, samples.strata)
        predictions = pd.concat(
            [
                clone_with_seed(task, 0)
                .fit(samples, fold.train, execution_context.cache)
                .evaluate_rows(samples, fold.test)
                .predictions
                for fold in folds
            ]
        )
        return f1_score(predictions["y_true"], predictions["y_pred"], average="macro")

    reference = measure_call(cross_validate_with_data_loader)
    check = f"macro F1 {measurement.value:.3f} against {reference.value:.3f}"
    yield ResultRow(
        "Five folds of chaos_lstm, SoccerMon", measurement, "a plain DataLoader loop", reference.seconds, check
    )
