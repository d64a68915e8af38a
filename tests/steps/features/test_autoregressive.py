"""The features of earlier responses, including those of the Gaussian process that `ResponseHistory` requests."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.models.gaussian_process.features import HistoryCollection
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess
from stresspipe.steps.features.autoregressive import ResponseHistory
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import make_diary


def compute_gaussian_process_features(study):
    histories = HistoryCollection.from_study(study, study.reports, ResponseHistory(), ExecutionContext(jobs=1))
    return histories.compute_features(ResponseGaussianProcess().fit(histories.histories)).values


def test_gaussian_process_reads_sixth_state_sensor():
    responses, rng = make_diary(list("abcd"), 60), np.random.default_rng(0)
    readings = responses.assign(time=responses["time"] - pd.Timedelta(minutes=1))
    tables = [readings.assign(state=rng.integers(3, size=len(responses))) for _ in range(5)]
    tables.append(readings.assign(state=responses["stress"]))
    sensors = {f"s{index}": {"kind": "state", "table": table, "column": "state"} for index, table in enumerate(tables)}
    features = compute_gaussian_process_features(Study.from_frames(responses, timezone="UTC", sensors=sensors))
    assert np.corrcoef(features["answers#expected"], responses["stress"])[0, 1] > 0.6


@pytest.mark.parametrize(("day_ends_at", "expected"), [(None, [0, 1, 0]), ("06:00", [0, 1, 1]), ("0", [0, 0, 1])])
def test_answered_today_follows_day_ends_at(day_ends_at, expected):
    times = ["2024-03-01 22:00", "2024-03-02 02:00", "2024-03-02 05:00"]
    responses = pd.DataFrame({"participant": "a", "time": times, "stress": [1, 3, 2]})
    study = Study.from_frames(responses, timezone="UTC", day_ends_at=day_ends_at)
    assert compute_gaussian_process_features(study)["answers#answered_today"].tolist() == expected


def test_answered_today_follows_day_numbers():
    responses = pd.DataFrame({"participant": "a", "day": [1, 1, 2], "beep": [1, 5, 1], "stress": [1, 3, 2]})
    study = Study.from_frames(responses, columns={"day": "day", "beep": "beep"})
    assert compute_gaussian_process_features(study)["answers#answered_today"].tolist() == [0, 1, 0]


def test_features_of_a_first_response_do_not_depend_on_later_responses():
    responses = make_diary(["a"], 5)
    expected, actual = (
        compute_gaussian_process_features(Study.from_frames(table, timezone="UTC"))["answers#surprise_so_far"][0]
        for table in (responses, responses[:1])
    )
    assert actual == expected
