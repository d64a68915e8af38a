"""Labelled spans and `best_wearable`, on a synthetic laboratory study and on WESAD and Stress-Predict."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe.errors import NotApplicable
from stresspipe.steps.features.extraction import Features
from tests.support.helpers import evaluate, open_study
from tests.support.span_studies import make_span_study
from tests.support.synthetic_signals import RATES, START, write_lab_study

BEST_WEARABLE = "experiment=best_wearable"


@pytest.fixture(scope="module")
def lab_directory(tmp_path_factory):
    return write_lab_study(tmp_path_factory.mktemp("lab") / "study")


def open_study_directory(directory):
    return open_study("data=study", f"data.path={directory}")


@pytest.mark.parametrize(
    "override",
    ["model=last_label", "model=fading_mean", "features.last_label=true", "experiment=best", "task=forecast"],
)
def test_response_history_is_not_applicable_to_spans(lab_directory, override):
    with pytest.raises(NotApplicable, match="leak the span's label"):
        evaluate(override, study=open_study_directory(lab_directory))


def test_spans_have_elapsed_time_baseline_and_no_clock_features():
    study = make_span_study(
        [(participant, 400 * block, 400 * (block + 1), block % 2) for participant in "abc" for block in range(4)]
    )
    metrics = evaluate("model=majority", study=study).metrics
    assert set(metrics["baselines"]) == {"majority", "timetable"}
    assert metrics["baselines"]["timetable"]["auc"] > 0.99
    assert Features(routine=True).extract(study, study.reports).shape[1] == 0
    assert evaluate("model=majority", "target=level", study=study).metrics["baselines"]["timetable"]["mae"] < 0.05


@pytest.mark.parametrize(("split", "is_marked"), [("loso", False), ("kfold", True), ("time_series_kfold", True)])
def test_split_within_spans_is_marked_optimistic(split, is_marked):
    study = make_span_study(
        [(participant, 400 * block, 400 * (block + 1), block % 2) for participant in "ab" for block in range(4)]
    )
    reasons = evaluate("model=majority", f"split={split}", study=study).metrics["optimistic"]
    assert ("a span has rows in both the training and the test set" in reasons) == is_marked


@pytest.mark.saves_figures
def test_best_wearable_detects_planted_stress_and_plots_timeline(lab_directory, stresspipe):
    run = stresspipe(BEST_WEARABLE, "data=study", f"data.path={lab_directory}")
    assert run.read_json()["auc"] > 0.9
    assert list(run.read_parquet("timeline"))[3:5] == ["score", "Heart rate"]
    assert (run.output_directory / "figures" / "timeline.svg").stat().st_size


def test_best_wearable_is_at_chance_on_permuted_labels_and_ignores_test_labels(lab_directory):
    study = open_study_directory(lab_directory)
    shuffled = study.reports.assign(level=np.random.default_rng(0).permutation(study.reports["level"]))
    metrics = evaluate(BEST_WEARABLE, study=study.copy_with(reports=shuffled)).metrics
    assert metrics["auc"] == pytest.approx(0.5, abs=0.08)

    flipped = study.reports.assign(
        level=lambda rows: rows["level"].where(rows["participant"] != "p0", 3 - rows["level"])
    )
    before, after = (
        evaluate(BEST_WEARABLE, study=input_study).predictions
        for input_study in (study, study.copy_with(reports=flipped))
    )
    is_participant = before["participant"] == "p0"
    assert list(before.loc[is_participant, "y_prob"]) == list(after.loc[is_participant, "y_prob"])


@pytest.mark.parametrize("mode", ["delete", "alter"])
def test_physiology_features_ignore_future_samples(lab_directory, tmp_path, mode):
    cutoff_seconds, copy_directory = 700, shutil.copytree(lab_directory, tmp_path / "copy")
    for name, rate in RATES.items():
        lines = (copy_directory / "p0" / f"{name}.csv").read_text().splitlines()
        earlier, later = lines[: 2 + cutoff_seconds * rate], lines[2 + cutoff_seconds * rate :]
        new_lines = earlier + later[::-1] if mode == "alter" else earlier
        (copy_directory / "p0" / f"{name}.csv").write_text("\n".join(new_lines) + "\n")
    prediction_times = pd.DataFrame(
        {"participant": "p0", "time": (START + np.arange(cutoff_seconds - 200, cutoff_seconds + 1)) * 1000}
    )
    features = Features(window_minutes=0.25, physiology=True)
    before, after = (
        features.extract(open_study_directory(directory), prediction_times)
        for directory in (lab_directory, copy_directory)
    )
    assert before.notna().all().all()
    pd.testing.assert_frame_equal(before, after, check_exact=True)


def test_saved_model_predicts_with_renamed_and_missing_sensors(lab_directory, tmp_path):
    overrides = ("action=fit", BEST_WEARABLE, "paths.cache=null", f"paths.outputs={tmp_path}", "jobs=1")
    saved = api.run(*overrides, study=open_study_directory(lab_directory))
    other_directory = write_lab_study(tmp_path / "other", participant_count=2, seed=1)
    (other_directory / "study.yaml").write_text((other_directory / "study.yaml").read_text().replace("wrist", "band"))
    for path in [*other_directory.glob("*/BVP.csv"), other_directory / "p0" / "ACC.csv"]:
        path.unlink()
    study = open_study_directory(other_directory)
    with pytest.warns(UserWarning, match="wrist.pulse|band.acceleration"):
        predictions = api.load(saved.folder).predict(study)
    assert np.corrcoef(predictions["y_prob"], study.reports["level"])[0, 1] > 0.5


def test_study_without_physiological_signals_is_not_applicable():
    with pytest.raises(NotApplicable, match="no sensor of pulse or"):
        evaluate(BEST_WEARABLE, study=make_span_study([("a", 0, 900, 0)]))


def test_wesad_is_read_from_nested_zip(lab_directory, tmp_path):
    inner_archive = shutil.make_archive(tmp_path / "inner", "zip", lab_directory / "p0")
    (tmp_path / "download").mkdir()
    with zipfile.ZipFile(tmp_path / "download" / "WESAD.zip", "w") as archive:
        archive.write(inner_archive, "WESAD/S2/S2_E4_Data.zip")
    study = open_study("data=wesad", f"data.path={tmp_path}/download")
    assert (study.people, study.reports["span"].nunique()) == (["S2"], 3)
    assert len(study.person("S2").read_signal("conductance")[1].times) == 4 * 1200


@pytest.mark.parametrize(("name", "row_count", "min_auc"), [("wesad", 3077, 0.98), ("stress_predict", 9958, 0.87)])
def test_best_wearable_reaches_reference_auc_on_real_data(real_data, name, row_count, min_auc):
    overrides = (f"data={name}", f"data.path={real_data / name}", "split=group_kfold", "split.folds=3")
    metrics = evaluate(BEST_WEARABLE, *overrides).metrics
    assert (metrics["rows"], metrics["auc_within"] > min_auc) == (row_count, True)
    assert metrics["baselines"]["timetable"]["auc_within"] > 0.9
