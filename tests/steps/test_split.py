import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import PredefinedSplit

from stresspipe.steps.split import describe_split, find_split_leakage, generate_folds
from stresspipe.utils.protocols import clone_with_seed
from tests.support.helpers import configure, list_options
from tests.support.small_windows import join_statements

SPLIT_OVERRIDES = [
    *(f"split={option}" for option in list_options("split") if "study" not in option),
    "split=partial_loso split.pick=random",
    "split=partial_loso split.pick=stratified",
]


@pytest.mark.parametrize("overrides", SPLIT_OVERRIDES)
def test_folds_are_disjoint_and_chronological_unless_leakage_is_declared(overrides):
    splitter = clone_with_seed(configure(*overrides.split()).split, 0)
    rows = pd.DataFrame({"participant": np.repeat(list("abcdef"), 24), "time": np.tile(np.arange(24), 6)})
    rows["targets_end"] = rows["time"] + 2
    folds = list(splitter.split(rows, np.arange(144) % 3 == 0))
    test_indices = np.concatenate([fold.test for fold in folds])
    assert len(test_indices) == len(set(test_indices)) >= 72
    for fold in folds:
        assert not set(fold.train) & set(fold.test)
        last_target_times = rows.iloc[fold.train].groupby("participant")["targets_end"].max()
        first_test_times = rows.iloc[fold.test].groupby("participant")["time"].min()
        assert ((last_target_times - first_test_times) > 0).any() == bool(splitter.get_leakage_reasons())


def make_detection_rows(lead, episode):
    """Make rows at the times 0 to 23, with a lead time and an episode length in the same unit."""
    rows = pd.DataFrame({"participant": np.repeat(list("abcdef"), 24), "time": np.tile(np.arange(24), 6), "level": 1})
    if lead:
        rows["input_time"] = rows["time"] - lead
    return rows.assign(targets_end=rows["time"] + episode, window_response_count=1) if episode else rows


@pytest.mark.parametrize(
    "overrides", ["split=time_series_kfold split.folds=2", "split=partial_loso", "split=partial_group_kfold"]
)
@pytest.mark.parametrize(("lead", "episode", "expected_gap"), [(0, 0, 1), (2, 0, 3), (0, 3, 3), (2, 3, 5)])
def test_splits_in_time_omit_exactly_the_rows_with_unavailable_labels(overrides, lead, episode, expected_gap):
    splitter, rows = clone_with_seed(configure(*overrides.split()).split, 0), make_detection_rows(lead, episode)
    folds = generate_folds(splitter, rows, np.zeros(len(rows)))
    for fold in folds:
        train_times, test_times = (rows.iloc[indices].groupby("participant")["time"] for indices in fold)
        assert set((test_times.min() - train_times.max()).dropna()) == {expected_gap}
    assert find_split_leakage(splitter, rows, folds) == []
    text = join_statements(describe_split(splitter, rows, folds))
    assert ("whose outcomes were known at the prediction time" in text) == bool(lead or episode)
    assert "forecast" not in text


@pytest.mark.parametrize(("lead", "episode"), [(0, 0), (2, 0), (0, 3)])
def test_library_split_without_a_gap_is_marked_as_leakage(lead, episode):
    rows = make_detection_rows(lead, episode)
    splitter = PredefinedSplit(np.where(rows["time"] < 12, -1, 0))
    folds = generate_folds(splitter, rows, np.zeros(len(rows)))
    expected = ["the folds leave no gap, so training labels postdate the prediction time of test rows"]
    assert find_split_leakage(splitter, rows, folds) == (expected if lead or episode else [])
    assert ("not yet known" in join_statements(describe_split(splitter, rows, folds))) == bool(lead or episode)


def test_shuffled_split_of_episodes_names_their_overlap():
    splitter, rows = clone_with_seed(configure("split=kfold").split, 0), make_detection_rows(0, 3)
    reasons = find_split_leakage(splitter, rows, generate_folds(splitter, rows, np.zeros(len(rows))))
    assert reasons[1:] == ["overlapping episode windows put the same responses in training and test labels"]
