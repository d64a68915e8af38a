"""The nearest-neighbour forecaster against the published equation."""

import numpy as np

from stresspipe.models.forecasters.chaos_knn import ChaosNeighbours
from stresspipe.steps.features.forecast_windows import DelayEmbedding
from tests.support.small_windows import THREE_CLASSES, make_windows


def test_forecast_matches_equation_16():
    windows = make_windows(np.random.default_rng(0).integers(6, size=(30, 24)), 20)
    model = ChaosNeighbours().fit_windows(windows, DelayEmbedding(delay=2, dimension=2).fit(windows.history))
    for levels, forecast in zip(windows.history.tolist(), model.forecast(windows, 4), strict=True):
        for predicted in forecast:
            candidate_indices = [index for index in range(len(levels) - 3) if levels[index + 3]]
            neighbours = sorted(
                ((levels[index] - levels[-3]) ** 2 + (levels[index + 2] - levels[-1]) ** 2, -index)
                for index in candidate_indices
            )[:5]
            levels.append(
                np.average(
                    [levels[3 - index] for _, index in neighbours],
                    weights=[np.exp(-squared_distance / 2) for squared_distance, _ in neighbours],
                )
            )
            assert predicted in {THREE_CLASSES[int(levels[-1] + 0.5 + tolerance)] for tolerance in (-1e-9, 1e-9)}
