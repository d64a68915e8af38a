"""`target=receptivity`, from evaluation to live predictions and the prompt policy."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe import UserError
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import evaluate
from tests.support.prompt_diaries import START, generate_prompts, make_study, truncate_prompts

RECEPTIVITY, BEST = "target=receptivity", ("experiment=best", "model.trees=0", "split=group_kfold")
LOGISTIC = (
    "model=logistic",
    "selection=none",
    "resampling=none",
    "calibration=none",
    "split=group_kfold",
    "preprocessing.expiry_minutes=10",
)
# Many responses come after the next prompt. One participant never responds.
TABLE = generate_prompts(8, 10, rate_std=1, hour_effect=3, max_delay_minutes=240)
TABLE.loc[TABLE["participant"] == "p07", ["time", "stress", "tense"]] = None
DECISION_TIME = START + pd.Timedelta(days=8, hours=14)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def fit(tmp_path_factory, shared_cache):
    """A function that fits a model on `TABLE` once for each set of overrides, and loads it from its directory."""
    outputs, runs = tmp_path_factory.mktemp("receptivity"), {}

    def fit_model(*overrides):
        if overrides not in runs:
            paths = (f"paths.outputs={outputs}", f"paths.cache={shared_cache}", "jobs=1")
            runs[overrides] = api.run("action=fit", *BEST, *overrides, *paths, study=make_study(TABLE))
        return api.load(runs[overrides].folder)

    return fit_model


@pytest.fixture(scope="module")
def model(fit):
    return fit(RECEPTIVITY, "preprocessing.expiry_minutes=180")


def score(study, *overrides):
    return evaluate(RECEPTIVITY, *overrides, study=study, execution_context=ExecutionContext(jobs=1))


def test_every_prompt_is_scored_at_its_sending_time(model):
    predictions = model.predictions
    assert list(predictions["time"]) == list(TABLE["sent"])
    assert list(predictions["y_true"]) == list(TABLE["time"] - TABLE["sent"] <= pd.Timedelta(minutes=180))


@pytest.mark.parametrize("lead_hours", [0, 2])
def test_prediction_equals_that_from_an_export_at_the_input_time(fit, lead_hours):
    model = fit(
        RECEPTIVITY, "preprocessing.expiry_minutes=180", *[f"preprocessing.lead_hours={lead_hours}"][:lead_hours]
    )
    expected = model.predict(make_study(TABLE))
    assert list(expected["time"]) == list(TABLE["sent"])
    for row in expected.iloc[[23, 94, 162, 231, 397]].itertuples():
        time = row.time - pd.Timedelta(hours=lead_hours)
        actual = model.predict(make_study(truncate_prompts(TABLE, time)), at=time, min_history_days=0)
        assert actual.set_index("participant").loc[row.participant, "y_prob"] == pytest.approx(row.y_prob, abs=1e-5)


def test_grid_ignores_responses_that_are_yet_to_come(model):
    expected = model.predict(make_study(TABLE), every_minutes=60)
    actual = model.predict(make_study(truncate_prompts(TABLE, DECISION_TIME)), every_minutes=60)
    expected, actual = (rows[rows["time"] <= DECISION_TIME] for rows in (expected, actual))
    expected = actual[["participant", "time"]].merge(expected)
    assert (actual["time"] == DECISION_TIME).any()
    np.testing.assert_allclose(actual["y_prob"], expected["y_prob"], atol=1e-5)


def test_validation_reproduces_saved_predictions(model, tmp_path):
    study = make_study(TABLE)
    result = api.run("action=validate", f"saved={model.folder}", f"paths.outputs={tmp_path}", "jobs=1", study=study)
    expected = model.predict(study)["y_prob"]
    np.testing.assert_allclose(result.predictions["y_prob"][expected.notna()], expected.dropna(), atol=1e-6)


@pytest.mark.parametrize("rate_std", [0, 1.2])
def test_noise_gives_no_lead_over_baselines(rate_std):
    table = generate_prompts(20, 10, rate_std, max_delay_minutes=240, seed=1)
    metrics = score(make_study(table), *BEST, "preprocessing.expiry_minutes=200").metrics
    assert metrics["lead"]["low"] < 0
    assert metrics["auc"] == pytest.approx(metrics["auc_null"] if rate_std else 0.5, abs=0.06)


def test_sensor_use_while_responding_does_not_leak_the_outcome():
    table = generate_prompts(10, 10, max_delay_minutes=10)
    sensors = {"screen": {"kind": "event", "table": table[["participant", "time"]].dropna()}}
    assert score(make_study(table, sensors=sensors), *LOGISTIC).metrics["auc"] == pytest.approx(0.5, abs=0.08)


def test_sensor_use_before_the_prompt_predicts_the_outcome():
    table = generate_prompts(10, 10, max_delay_minutes=10)
    events = table.dropna().assign(time=table["sent"] - pd.Timedelta(minutes=5))[["participant", "time"]]
    study = make_study(table, sensors={"screen": {"kind": "event", "table": events}})
    assert score(study, *LOGISTIC).metrics["auc"] > 0.9
    assert score(study, *LOGISTIC, "preprocessing.lead_hours=0.5").metrics["auc"] < 0.6


def test_hour_of_day_gives_a_lead_over_baselines(model):
    assert model.metrics["lead"]["low"] > 0


def test_report_and_methods_describe_prompts(model):
    methods = " ".join(sentence["text"] for sentence in json.loads((model.folder / "methods.json").read_text()))
    assert "whether a prompt received a response within 180 minutes" in methods
    assert "400 prompts from 8 participants" in methods
    for text in (
        methods,
        (model.folder / "model_card.md").read_text(),
        (model.folder / "report.html").read_text(),
    ):
        assert not re.findall(r".{20} (?:high\b|\d+ responses|previous response).{9}", text)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("preprocessing.threshold=expanding_mean", "threshold does not apply"),
        ("preprocessing.drop_neutral=true", "drop_neutral does not apply"),
        ("preprocessing.episode_hours=24", "episode_hours does not apply"),
        ("features.context=true", "context does not apply"),
        ("task=forecast", "requires task=detect"),
        ("action=backtest", "target=receptivity does not predict"),
    ],
)
def test_meaningless_key_is_an_error(override, message, tmp_path):
    with pytest.raises(UserError, match=message):
        api.run(RECEPTIVITY, override, f"paths.outputs={tmp_path}", "jobs=1", study=make_study(TABLE))


def test_receptivity_model_rejects_alerts_and_uncertainty_sampling(model):
    for params in ({"alerts": {"per_day": 1}}, {"questions": {"share": 0.5}}):
        with pytest.raises(UserError, match="target=receptivity"):
            model.predict(make_study(TABLE), at=DECISION_TIME, **params)


@pytest.mark.parametrize("sampling", [{}, {"share": 0.7}])
def test_prompt_is_withheld_below_min_receptivity(fit, model, sampling):
    study, detector = make_study(TABLE), fit()
    expected = model.predict(study, at=DECISION_TIME)["y_prob"]
    questions = {"receptivity_model": model.folder, "min_receptivity": float(expected.median())}
    actual = detector.predict(study, at=DECISION_TIME, questions=questions | sampling)
    is_sampled = detector.predict(study, at=DECISION_TIME, questions=sampling)["ask"] if sampling else True
    np.testing.assert_allclose(actual["receptivity"], expected)
    assert list(actual["ask"]) == list(is_sampled & (expected >= expected.median()))
    assert list(actual["ask_reason"] == "unlikely to be answered") == list(expected < expected.median())


def test_stale_participant_is_not_prompted_but_new_one_is(fit):
    at = START + pd.Timedelta(days=18, hours=12)
    decisions = fit().predict(make_study(TABLE), at=at, questions={"share": 0.99})
    assert list(decisions["ask"]) == [False] * 7 + [True]
    assert list(decisions["ask_reason"]) == ["inputs over a week old"] * 7 + ["no response in the last 5 days"]


def test_lead_time_does_not_change_uncertainty_sampling(fit):
    for hours in (0, 5, 20, 30):
        params = {"at": DECISION_TIME + pd.Timedelta(hours=hours), "questions": {"share": 0.5}}
        expected, actual = (
            fit(*overrides).predict(make_study(TABLE), **params) for overrides in ((), ("preprocessing.lead_hours=72",))
        )
        assert list(actual["ask_reason"]) == list(expected["ask_reason"])


def test_invalid_receptivity_options_are_errors(fit, model):
    detector, lead_model = fit(), fit(RECEPTIVITY, "preprocessing.expiry_minutes=180", "preprocessing.lead_hours=2")
    cases = {
        "needs questions.receptivity_model": {"at": DECISION_TIME, "questions": {"min_receptivity": 0.5}},
        "needs predict.at": {"questions": {"receptivity_model": model.folder}},
        "has target=high": {"at": DECISION_TIME, "questions": {"receptivity_model": detector.folder}},
        "predicts a later prompt": {"at": DECISION_TIME, "questions": {"receptivity_model": lead_model.folder}},
    }
    for message, params in cases.items():
        with pytest.raises(UserError, match=message):
            detector.predict(make_study(TABLE), **params)


def test_pages_give_the_target_time_and_the_reason_for_a_prompt(fit, model, tmp_path):
    def render_page(saved, *overrides):
        arguments = (f"saved={saved.folder}", "predict.at=2024-01-09T14:00", f"paths.outputs={tmp_path}", "jobs=1")
        directory = api.run("action=predict", *arguments, *overrides, study=make_study(TABLE)).folder
        return min(directory.glob("people/*")).read_text()

    questions = (f"questions.receptivity_model={model.folder}", "questions.min_receptivity=0.999")
    page = render_page(fit("preprocessing.lead_hours=72"), *questions)
    assert "Fri 12 Jan 2024, 14:00, as predicted on Tue 09 Jan 2024, 14:00" in page
    assert "No prompt is due: unlikely to be answered." in page
    assert str(model.folder) not in page
    page = render_page(model)
    assert "probability of answering a prompt" in page
    assert not re.findall(r"Last response|high response|>Responses<|Earlier responses<", page)
