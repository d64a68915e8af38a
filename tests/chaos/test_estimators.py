import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from stresspipe import chaos
from stresspipe.chaos import estimators


def test_mutual_information_matches_scikit_learn():
    series = np.random.default_rng(0).integers(6, size=60)
    expected = [mutual_info_score(series[: 60 - lag], series[lag:]) / np.log(2) for lag in range(9)]
    np.testing.assert_allclose(chaos.compute_mutual_information(series, 8), expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("use_kd_tree", [False, True])
def test_nearest_neighbours_match_distance_matrix_with_ties(seed, use_kd_tree, monkeypatch):
    monkeypatch.setattr(estimators, "_MIN_KD_TREE_LENGTH", 0 if use_kd_tree else 1000)
    series = np.random.default_rng(seed).integers(1, 6, 90).astype(float)
    delay, dimension, theiler, point_count = 2, 3, 4, 86
    points, indices = chaos.embed(series, delay, dimension), np.arange(point_count)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    distances[(distances == 0) | (abs(indices[:, None] - indices) <= theiler)] = np.inf
    actual = estimators._find_nearest_neighbours(
        series[None], *np.array([[delay], [dimension], [theiler], [point_count]])
    )
    np.testing.assert_array_equal(actual[0, :point_count], distances.argmin(axis=1))
