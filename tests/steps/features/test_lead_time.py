"""The feature blocks and the Gaussian process, for rows whose inputs end at `input_time`."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.errors import UserError
from stresspipe.models.gaussian_process.features import HistoryCollection
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess
from stresspipe.sensors.streams import HOUR, MINUTE
from stresspipe.steps.features.autoregressive import ResponseHistory
from stresspipe.steps.features.blocks import Block
from stresspipe.steps.features.extraction import Features
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext

START = pd.Timestamp("2024-03-01", tz="UTC")
START_MS = START.value // 10**6
# Responses are on whole hours, so that a lead of whole hours puts many input times exactly at a response.
RESPONSE_HOURS = np.sort(np.random.default_rng(0).choice(np.arange(1, 150), 60, replace=False))
SENSOR_MINUTES = np.arange(0, 150 * 60, 10)


class ExtractionHour(Block):
    def extract(self, person, times):
        return {"extraction_hour": (times - START_MS) / HOUR}


ALL_FEATURES = Features(today="whole", answers=True, routine=True, extra=[ExtractionHour()])


def make_study(cutoff_hour=np.inf):
    """Build a study with an item and two sensors, whose values from `cutoff_hour` on come from another seed."""

    def draw_values(seed, hours, value_count):
        original, altered = np.random.default_rng(seed).integers(1, value_count + 1, (2, len(hours)))
        return np.where(hours >= cutoff_hour, altered, original)

    responses = pd.DataFrame({"participant": "a", "time": START + pd.to_timedelta(RESPONSE_HOURS, "h")})
    responses = responses.assign(stress=draw_values(1, RESPONSE_HOURS, 5), mood=draw_values(2, RESPONSE_HOURS, 9))
    readings = pd.DataFrame({"participant": "a", "time": START + pd.to_timedelta(SENSOR_MINUTES, "min")})
    readings = readings.assign(
        room=draw_values(3, SENSOR_MINUTES / 60, 3), noise=draw_values(4, SENSOR_MINUTES / 60, 50)
    )
    sensors = {
        "room": {"kind": "state", "table": readings, "column": "room", "values": ["1", "2", "3"]},
        "noise": {"kind": "level", "table": readings, "columns": ["noise"]},
    }
    return Study.from_frames(responses, timezone="UTC", sensors=sensors, columns={"items": ["mood"]})


def make_rows(study, lead_hours):
    return study.reports[["participant", "time"]].assign(input_time=lambda rows: rows["time"] - lead_hours * HOUR)


def build_histories(study, rows, cache=None):
    return HistoryCollection.from_study(study, rows, ResponseHistory(), ExecutionContext(cache or Cache(), jobs=1))


def extract_features(study, rows, gaussian_process, cache=None):
    table = ALL_FEATURES.extract(study, rows, ExecutionContext(cache or Cache(), jobs=1)).reset_index(drop=True)
    return table.join(build_histories(study, rows, cache).compute_features(gaussian_process).values)


@pytest.fixture(scope="module")
def study():
    return make_study()


@pytest.fixture(scope="module")
def gaussian_process(study):
    return ResponseGaussianProcess().fit(build_histories(study, study.reports).histories)


@pytest.mark.parametrize("lead_hours", [2, 24])
def test_features_ignore_records_from_the_input_time_on(study, gaussian_process, lead_hours):
    rows = make_rows(study, lead_hours)
    expected = extract_features(study, rows, gaussian_process)
    shared_hours = np.intersect1d(RESPONSE_HOURS, RESPONSE_HOURS - lead_hours)
    for cutoff_hour in shared_hours[2::4]:
        actual = extract_features(make_study(cutoff_hour), rows, gaussian_process)
        is_earlier = RESPONSE_HOURS - lead_hours <= cutoff_hour
        pd.testing.assert_frame_equal(actual[is_earlier], expected[is_earlier], check_exact=True)
        assert not actual["answers#expected"].equals(expected["answers#expected"])


def test_only_clock_features_refer_to_the_target_time(study):
    rows = make_rows(study, 7).sample(frac=1, random_state=0)
    table = ALL_FEATURES.extract_table(study, rows)
    clock_names = [feature.name for feature in table.features if feature.source == "clock"]
    at_target = ALL_FEATURES.extract(study, rows[["participant", "time"]])
    at_input = ALL_FEATURES.extract(study, rows[["participant"]].assign(time=rows["input_time"]))
    assert {"time#weekend#now", "time#sin1#routine"} <= set(clock_names)
    pd.testing.assert_frame_equal(table.values, at_input.assign(**at_target[clock_names]), check_exact=True)


def test_forecast_matches_the_gaussian_process_formula(study):
    lead_hours, model = 5, ResponseGaussianProcess().fit([])
    model.variance_multipliers_ = np.ones((1, 6))
    variances = {"day": 0.7, "same_hour": 0.4, "condition": 0.6, "trait": 1.1, "noise": 0.3}
    model.variances_ = dict.fromkeys(model.variances_, 0) | variances
    features = build_histories(study, make_rows(study, lead_hours)).compute_features(model).values
    stream, responses = study.person("a").streams["room"], study.reports["level"].to_numpy() - 3

    def get_rooms(hours):
        return stream.codes[np.searchsorted(stream.times, START_MS + hours * HOUR) - 1]

    def compute_kernel(hours, rooms, other_hours):
        lags = hours[:, None] - other_hours
        periodic = np.exp((24 / (2 * np.pi)) ** 2 * (np.cos(2 * np.pi * lags / 24) - 1))
        is_same_room = rooms[:, None] == get_rooms(other_hours)
        return 0.7 * np.exp(-np.abs(lags) / 24) + 0.4 * periodic + 0.6 * is_same_room + 1.1

    for index, target_hours in enumerate(RESPONSE_HOURS[:, None]):
        is_input = target_hours - lead_hours > RESPONSE_HOURS
        hours = RESPONSE_HOURS[is_input]
        covariance = compute_kernel(hours, get_rooms(hours), hours) + 0.3 * np.eye(len(hours))
        cross_covariance = compute_kernel(target_hours, get_rooms(target_hours - lead_hours), hours)[0]
        expected = cross_covariance @ np.linalg.solve(covariance, responses[is_input])
        assert features["answers#expected"][index] == pytest.approx(expected, abs=1e-4)


def test_selected_queries_keep_their_features(study, gaussian_process):
    histories, row_mask = build_histories(study, make_rows(study, 3)), np.arange(60) % 7 == 2
    expected = histories.compute_features(gaussian_process).values[row_mask]
    np.testing.assert_array_equal(
        histories.select_queries(row_mask).compute_features(gaussian_process).values, expected
    )


@pytest.mark.parametrize(("offset_ms", "lead_ms"), [(0, 3 * HOUR), (1, 0), (1, 90 * MINUTE)])
def test_hyperparameters_are_fitted_to_the_responses_of_the_training_rows(study, offset_ms, lead_ms):
    rows, train_indices = study.reports.assign(time=study.reports["time"] + offset_ms), np.arange(0, 60, 2)
    rows = rows.assign(input_time=rows["time"] - lead_ms) if lead_ms else rows
    training_study = study.select_responses(study.reports.index[train_indices])
    expected = ResponseGaussianProcess().fit(build_histories(training_study, training_study.reports).histories)
    actual = build_histories(study, rows).fit_gaussian_process(train_indices, Cache())
    assert actual.response_count_ == 30
    assert actual.variances_ == expected.variances_


def test_cache_distinguishes_lead_times(study, gaussian_process, tmp_path):
    rows, cache = study.reports[["participant", "time"]], Cache(tmp_path)
    same_input_times = rows.assign(time=rows["time"] + 5 * HOUR, input_time=rows["time"])
    for variant in (rows, make_rows(study, 5), same_input_times):
        expected = extract_features(study, variant, gaussian_process)
        pd.testing.assert_frame_equal(extract_features(study, variant, gaussian_process, cache), expected)


def test_context_responses_raise_with_a_lead_time():
    responses = pd.DataFrame({"participant": "a", "time": ["2024-03-01 09:00"], "stress": 2, "place": "home"})
    study = Study.from_frames(responses, timezone="UTC", columns={"context": ["place"]})
    with pytest.raises(UserError, match=r"features\.context=true .* preprocessing\.lead_hours"):
        Features(context=True).extract(study, make_rows(study, 1))
