"""`target=high`: the label threshold, which detection and forecasting must apply in the same way."""

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study, UserError
from stresspipe.models.baselines import EwmaBaseline
from stresspipe.tasks.targets.classification import BinaryDetectionTarget, ClassForecastTarget
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import configure, evaluate, make_diary, open_study


def join_forecasts_with_responses(forecasts, responses):
    """Join each forecast with the response of its target day."""
    target_days = forecasts["origin"] + pd.to_timedelta(forecasts["horizon"], "D")
    response_days = responses["time"].dt.tz_localize(None).dt.normalize()
    return forecasts.assign(day=target_days).merge(responses.assign(day=response_days))


@pytest.mark.parametrize(
    ("scale", "min_high"), [("1..5", 4), ("0..10", 6), ("1..4", 3), ("1..7", 5), ("0..100", 51), ("0..1", 1)]
)
def test_default_threshold_is_the_same_in_both_tasks(tmp_path, scale, min_high):
    min_response, max_response = map(int, scale.split(".."))
    scale_values = np.arange(min_response, max_response + 1)
    responses = make_diary().assign(stress=np.resize(scale_values, 120))
    responses.to_csv(tmp_path / "diary.csv", index=False)
    study = open_study("data=diary", f"data.path={tmp_path}/diary.csv", f"data.scale={scale}")
    labels = configure().pipeline.summarize_samples(study, ExecutionContext(jobs=1))[1]["y"]
    assert list(labels) == list(responses["stress"] >= min_high)
    for class_count in (2, 3)[: max_response - min_response]:
        preprocessing = configure("task=forecast", f"preprocessing.classes={class_count}").preprocessing
        class_of_level = preprocessing.build_class_lookup(study)
        assert list(class_of_level[1:] == class_count - 1) == list(scale_values >= min_high)


@pytest.mark.parametrize(
    ("dataset", "expected"), [("soccermon", "high is 2 or 1; low is 5, 4 or 3"), ("studentlife", "high is 1, 2 or 3")]
)
def test_dataset_preset_defines_the_high_class(real_data, dataset, expected):
    metrics = evaluate("task=forecast", "model=majority", f"data={dataset}", f"data.path={real_data / dataset}").metrics
    assert expected in metrics["labels"][0]


@pytest.mark.parametrize(
    ("scale", "threshold", "high_responses"),
    [("1..5", 2, [3, 4, 5]), ("1..5", 3.5, [4, 5]), ("5..1", 4, [3, 2, 1]), ("[5,4,1,2,3]", 1, [2, 3])],
)
def test_numeric_threshold_is_in_response_units_in_both_tasks(tmp_path, scale, threshold, high_responses):
    responses = make_diary()
    responses.to_csv(tmp_path / "diary.csv", index=False)
    study = open_study("data=diary", f"data.path={tmp_path}/diary.csv", f"data.scale={scale}")
    overrides = (f"preprocessing.threshold={threshold}", "model=majority", "split=loso")
    detections = evaluate(*overrides, study=study).predictions
    assert list(detections["y_true"]) == list(responses["stress"].isin(high_responses))
    joined = join_forecasts_with_responses(evaluate("task=forecast", *overrides, study=study).predictions, responses)
    assert list(joined["y_true"]) == list(joined["stress"].isin(high_responses)) != []


@pytest.mark.parametrize(("scale", "threshold", "class_count"), [("0..1", 0.3, 2), ("0..4", 2, 2), ("0..4", 2.8, 3)])
def test_daily_rounding_preserves_the_label_of_decimal_responses(scale, threshold, class_count):
    responses = make_diary().assign(stress=np.random.default_rng(0).uniform(0, int(scale[-1]), 120).round(2))
    overrides = (f"data.scale={scale}", f"preprocessing.threshold={threshold}", f"preprocessing.classes={class_count}")
    study = Study.from_frames(responses, scale=scale)
    result = evaluate("task=forecast", "model=majority", "split=loso", *overrides, study=study)
    joined = join_forecasts_with_responses(result.predictions, responses)
    assert list(joined["y_true"] == class_count - 1) == list(joined["stress"] > threshold) != []
    assert f"high is above {threshold}" in result.metrics["labels"][0]


@pytest.mark.parametrize("target_class", [BinaryDetectionTarget, ClassForecastTarget])
def test_resolve_model_rejects_a_regression_baseline(target_class):
    with pytest.raises(UserError, match="target=level"):
        target_class.resolve_model(EwmaBaseline(is_classifier=False))
