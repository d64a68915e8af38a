"""A detector with a lead time, episode windows or the expanding mean, from evaluation to a saved model."""

import re

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe.data.collection import rescale_study
from stresspipe.errors import NotApplicable, UserError
from stresspipe.steps.horizon import WINDOW_RESPONSE_COUNT
from stresspipe.tasks import detection
from stresspipe.tasks.base import PredictionSchedule
from stresspipe.tasks.multi_study import build_samples
from stresspipe.utils.cache import Cache
from stresspipe.utils.methods import METHODS_FILE, parse_sentences
from stresspipe.utils.parallel import ExecutionContext
from tests.models.helpers import join_statements
from tests.support.helpers import SMALL_DEMO, configure, evaluate, open_study
from tests.support.synthetic_diaries import BEST, evaluate_pooled, generate_responses, make_study

LEAD, EPISODE = "preprocessing.lead_hours=22", "preprocessing.episode_hours=24"
EXPANDING_MEAN = "preprocessing.threshold=expanding_mean"
LOGISTIC = ("model=logistic", "selection=none", "resampling=none", "features.answers=true")
CONTEXT = ExecutionContext(jobs=1)


@pytest.fixture(scope="module")
def diary():
    return make_study(generate_responses(6, 20))


def fit_on_all_rows(study, *overrides):
    task = configure(*overrides).pipeline
    samples = task.make_samples(study, CONTEXT)
    return task.fit(samples, np.arange(len(samples.rows)), Cache()), samples


def read_methods(result):
    return " ".join(sentence.text for sentence in parse_sentences(result.extra_files[METHODS_FILE]))


@pytest.mark.parametrize(
    "overrides",
    [
        (*BEST, LEAD),
        (*BEST, EPISODE, "target=level"),
        (*BEST, LEAD, EPISODE, EXPANDING_MEAN),
        ("model=fading_mean", LEAD, EPISODE, EXPANDING_MEAN),
        (*LOGISTIC, LEAD, "preparation=own_past"),
        (*LOGISTIC, LEAD, EPISODE, "preparation=own_past"),
    ],
    ids=" ".join,
)
def test_prompts_and_decision_times_reproduce_the_evaluation(diary, overrides):
    task, samples = fit_on_all_rows(diary, *overrides)
    expected = task.evaluate_rows(samples, np.arange(len(samples.rows))).predictions.drop(columns="y_true")
    at_prompts = task.predict(diary, CONTEXT, PredictionSchedule()).table
    columns = list(expected.columns.intersection(at_prompts.columns))
    assert ("input_time" in columns) == (LEAD in overrides)
    pd.testing.assert_frame_equal(
        expected[["participant", "time"]].merge(at_prompts)[columns], expected[columns], atol=1e-5
    )

    target_time = expected["time"].iloc[21]
    decision_time = target_time - pd.Timedelta(hours=task.preprocessing.lead_hours)
    table = task.predict(diary, CONTEXT, PredictionSchedule(at=decision_time.value // 10**6)).table
    table = table[table["time"] == decision_time]
    assert set(table["target_time"] if LEAD in overrides else table["time"]) == {target_time}
    score = "y_prob" if "y_prob" in table else "y_pred"
    np.testing.assert_allclose(table[score], expected[score][expected["time"] == target_time], atol=1e-5)


def test_participant_descriptors_omit_the_rows_after_the_input_time(diary):
    overrides = (*LOGISTIC, LEAD, "personalization=similar_user", "personalization.first_days=99")
    samples = configure(*overrides).pipeline.make_samples(diary, CONTEXT)
    rows, name = samples.rows.query("participant == 'p01'"), "answers#last"
    values = samples.inputs.table.values[name].to_numpy(float)
    expected = [
        pd.Series(values[[index, *rows.index[rows["time"] < input_time]]]).mean()
        for index, input_time in rows["input_time"].items()
    ]
    np.testing.assert_allclose(samples.participant_descriptors[name].iloc[rows.index], expected, atol=1e-12)


def test_inner_split_in_time_leaves_the_gap(diary, monkeypatch):
    fitted_indices, fit_predict = [], detection.Detection._fit_predict_held_out

    def record_fit(task, samples, cache, train_indices):
        fitted_indices.append(train_indices)
        return fit_predict(task, samples, cache, train_indices)

    monkeypatch.setattr(detection.Detection, "_fit_predict_held_out", record_fit)
    _, samples = fit_on_all_rows(diary, *LOGISTIC, "personalization=personal", "target=level", LEAD, EPISODE)
    [indices], rows = fitted_indices, samples.rows.query("participant == 'p00'")
    is_available = rows["targets_end"] <= rows["input_time"].iloc[len(rows) // 2]
    assert list(indices[indices < len(rows)]) == list(rows.index[is_available])
    assert 0 < is_available.sum() < len(rows) // 2


def test_permutations_rebuild_labels_thresholds_and_features(diary):
    task = configure(*BEST, LEAD, EPISODE, EXPANDING_MEAN).pipeline
    permuted = build_samples(diary, task, CONTEXT, with_permutations=True).permutations[0]
    responses = np.concatenate([history.responses for history in permuted.histories.histories])
    levels = diary.scale.denormalize_levels(responses).round()
    assert not np.array_equal(levels, diary.reports["level"])
    expected = task.make_samples(diary.copy_with(reports=diary.reports.assign(level=levels)), CONTEXT).inputs
    pd.testing.assert_frame_equal(permuted.rows, expected.rows)
    expected_features = expected.table.values.filter(regex="^(answers|time)#")
    pd.testing.assert_frame_equal(permuted.table.values[expected_features.columns], expected_features)


def test_every_lead_scores_the_same_responses(diary):
    now, ahead = (evaluate("model=fading_mean", "split=group_kfold", *lead, study=diary) for lead in ([], [LEAD]))
    columns = ["participant", "time", "fold", "y_true"]
    pd.testing.assert_frame_equal(ahead.predictions[columns], now.predictions[columns])
    assert set(ahead.predictions["time"] - ahead.predictions["input_time"]) == {pd.Timedelta(hours=22)}
    assert "input_time" not in now.predictions
    assert (now.metrics["lead_hours"], ahead.metrics["lead_hours"]) == (0, 22)
    assert "22 hours before its response" in read_methods(ahead)
    assert "prediction time of each" not in read_methods(now)


def test_flow_and_methods_count_episode_windows(diary):
    result = evaluate(
        "model=fading_mean", "split=time_series_kfold", "split.folds=2", LEAD, EPISODE, EXPANDING_MEAN, study=diary
    )
    assert [(stage["count"], stage["unit"]) for stage in result.metrics["flow"]] == [
        (240, "response"),
        (240, "window"),
        (216, "window"),
        (len(result.predictions), "window"),
    ]
    for phrase in (
        "above the mean of the participant's responses before the prediction time",
        "episode windows of 24 hours",
        "22 hours before the start of its window",
        "12 censored episode windows and 12 episode windows without an earlier response to set the threshold",
        "omitted 72 episode windows that no fold scored",
    ):
        assert phrase in read_methods(result)


def test_pooled_studies_have_the_labels_of_each_study():
    studies = [
        make_study(generate_responses(5, 15, max_level=levels, seed=levels), levels, f"scale{levels}")
        for levels in (5, 8)
    ]
    overrides = ("model=fading_mean", "split=group_kfold", LEAD, EPISODE, EXPANDING_MEAN)
    pooled = evaluate_pooled(*overrides, studies=studies).predictions
    expected = pd.concat(evaluate(*overrides, study=study).predictions for study in studies)
    for column in ("participant", "time", "input_time", "y_true"):
        assert pooled[column].tolist() == expected[column].tolist()


def test_only_a_model_that_reads_responses_needs_an_earlier_one():
    study = open_study(*SMALL_DEMO)
    for reads_responses in (False, True):
        overrides = (*SMALL_DEMO, *LOGISTIC[:3], "calibration=none", f"features.last_label={reads_responses}")
        task, _ = fit_on_all_rows(study, *overrides, EXPANDING_MEAN)
        predictions = task.predict(study, CONTEXT, PredictionSchedule())
        is_first = ~predictions.table["participant"].duplicated()
        assert set(predictions.has_input[is_first]) == {not reads_responses}
        assert ("answers" in task.layout_.sources) == reads_responses


@pytest.mark.parametrize("target", [EXPANDING_MEAN, "target=level"])
def test_saved_model_predicts_as_the_fitted_task(diary, target, tmp_path):
    overrides = ("experiment=best", "model.trees=0", LEAD, EPISODE, target)
    paths = (f"paths.outputs={tmp_path}", f"paths.cache={tmp_path / 'cache'}", "jobs=1")
    saved = api.load(
        api.run("action=fit", "split=group_kfold", "split.folds=2", *overrides, *paths, study=diary).folder
    )
    task, _ = fit_on_all_rows(diary, *overrides)
    score = "y_prob" if target == EXPANDING_MEAN else "y_pred"
    for params, time_column in (({}, "input_time"), ({"every_minutes": 720}, "target_time")):
        expected, actual = task.predict(diary, CONTEXT, PredictionSchedule(**params)), saved.predict(diary, **params)
        pd.testing.assert_series_equal(actual[time_column], expected.table[time_column])
        np.testing.assert_allclose(actual[score], expected.table[score].where(expected.has_input), atol=1e-6)
    assert len(saved.explain(diary)) == saved.predict(diary)[score].count()
    validation = api.run("action=validate", f"saved={saved.folder}", *paths, study=diary)
    assert validation.predictions["y_true"].equals(saved.predictions["y_true"])


def test_inspection_exports_episode_windows(diary, tmp_path):
    paths = (f"paths.outputs={tmp_path}", f"paths.cache={tmp_path / 'cache'}", "jobs=1")
    result = api.run("action=inspect", LEAD, EPISODE, *paths, study=diary)
    assert list(result.features.columns[:4]) == ["participant", "time", "input_time", "y"]
    assert re.search(r"228 windows from 6 participants, with \d+ features", (result.folder / "report.html").read_text())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("features.context=true", LEAD), "features.context=true reads the record of the response to predict"),
        (("features.context=true", EPISODE), "features.context=true reads the record of the response to predict"),
        (("task=forecast", EXPANDING_MEAN), "expanding_mean requires task=detect"),
        (("task=forecast", LEAD), "lead_hours.*task=detect"),
        (("task=forecast", EPISODE), "episode_hours.*task=detect"),
    ],
)
def test_incompatible_settings_are_rejected(overrides, message):
    with pytest.raises(UserError, match=message):
        configure(*overrides)


@pytest.mark.parametrize("episode_hours", [None, 72])
def test_stack_receives_and_describes_the_design_effect_of_episode_windows(diary, episode_hours):
    overrides = [f"preprocessing.episode_hours={episode_hours}"] if episode_hours else []
    task, samples = fit_on_all_rows(diary, *BEST, "target=level", *overrides)
    [regressor] = task.personalization.learners_[0].model.residual_regressors_.values()
    expected = samples.rows[WINDOW_RESPONSE_COUNT].mean() if episode_hours else 1
    assert regressor.design_effect_ == pytest.approx(expected)
    assert ("windows overlapped" in join_statements(regressor.describe_fit())) == bool(episode_hours)


def test_expanding_mean_cutpoints_have_the_resolution_of_the_new_study(diary):
    task, _ = fit_on_all_rows(diary, *BEST, EXPANDING_MEAN)
    slider = rescale_study(make_study(generate_responses(6, 20, max_level=100, seed=1), 100), diary.scale)
    rows = task.target_.add_labels(task.make_samples(slider, CONTEXT).rows)
    margins = task.target_.compute_training_levels(rows) - diary.scale.midpoint
    np.testing.assert_array_equal(margins > 0, rows["y"])
    assert np.abs(margins).min() == pytest.approx(6 / 99 / 2, abs=1e-5)


@pytest.mark.parametrize("override", [EXPANDING_MEAN, "preprocessing.threshold=training_mean", "target=level"])
def test_empty_training_set_names_the_gap(diary, override):
    task = configure(*BEST, EPISODE, override).pipeline
    with pytest.raises(NotApplicable, match=r"no training rows remain after the gap.*episode_hours=24"):
        task.fit(task.make_samples(diary, CONTEXT), np.arange(0), Cache())
