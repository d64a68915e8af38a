"""Models and output directories of formats 1 to 3 open as before. Each fixture was written by its own release."""

import inspect
import json
import re
import shutil
import zipfile

import pandas as pd
import pytest
import yaml

import stresspipe as api
from stresspipe.experiment.config import build_config, load_config_to_repeat
from stresspipe.serialization import model_file
from stresspipe.serialization.migrations.models import collect_nodes
from stresspipe.serialization.model_file import SavedModel
from stresspipe.serialization.registry import CLASS_BY_TAG
from stresspipe.utils.methods import format_statements
from tests.support.helpers import ROOT, open_study

FIXTURES = ROOT / "tests" / "fixtures" / "format_1"
# Written by tests/fixtures/save_every_option.py.
ARCHIVES = {version: FIXTURES.with_name(f"format_{version}") / "every_option.zip" for version in (1, 2, 3)}
OPTION_RUN_NAMES = [
    f"{version}/{directory.name}"
    for version, archive in ARCHIVES.items()
    for directory in zipfile.Path(archive).iterdir()
]


def assert_predictions_equal(actual, expected, atol):
    """Compare in the time unit of `actual`, which varies between releases of pandas."""
    converted = expected.astype(actual.dtypes.filter(["time"]).to_dict())
    pd.testing.assert_frame_equal(actual, converted, atol=atol)


@pytest.mark.parametrize("name", ["detect", "forecast", "network"])
def test_format_1_model_predicts_as_stored(stresspipe, name):
    actual = stresspipe("action=predict", f"saved={FIXTURES / name}", f"data.path={FIXTURES / 'study'}").read_parquet()
    assert_predictions_equal(actual, pd.read_parquet(FIXTURES / f"{name}_expected.parquet"), atol=1e-3)


@pytest.mark.parametrize("model", sorted((FIXTURES / "models").iterdir()), ids=lambda path: path.name)
def test_format_1_model_keeps_its_sensor_defaults_and_hyperparameters(stresspipe, model):
    run = stresspipe("action=predict", f"saved={model}", "data=study", f"data.path={FIXTURES / 'watch_study'}")
    assert_predictions_equal(run.read_parquet(), pd.read_parquet(model / "expected.parquet"), atol=1e-5)
    assert ("standardising drops outliers" in run.out) == ("y_prob" in run.read_parquet())
    assert "high is 4 or 5" in run.out


@pytest.mark.parametrize("name", ["detect", "forecast", "network", "sweep", "inspect"])
def test_format_1_directory_is_reported_with_a_warning(stresspipe, tmp_path, name):
    directory = shutil.copytree(FIXTURES / name, tmp_path / name)
    stresspipe("action=report", f"saved={directory}")
    report = (directory / "report.html").read_text()
    assert "SYNTHETIC" in report
    assert ("intervals are too narrow" in report) == (name != "inspect")


@pytest.mark.parametrize("name", ["detect", "forecast"])
def test_format_2_directory_is_reported_and_predicts_as_stored(stresspipe, tmp_path, name):
    directory = shutil.copytree(FIXTURES.with_name("format_2") / name, tmp_path / name)
    assert "Model card" in stresspipe("action=report", f"saved={directory}").out
    run = stresspipe("action=predict", f"saved={directory}", "data=study", f"data.path={FIXTURES / 'watch_study'}")
    assert_predictions_equal(run.read_parquet(), pd.read_parquet(directory / "expected.parquet"), atol=1e-3)


def test_format_1_config_repeats_with_its_balance(stresspipe):
    run = stresspipe(f"repeat={FIXTURES / 'forecast'}")
    assert yaml.safe_load((run.output_directory / "config.yaml").read_text())["decision"]["balance"] == 0.5


@pytest.mark.parametrize(
    ("sensor", "sleep", "added_params"),
    [({"kind": "screen"}, "x.off", {}), ({"kind": "interval", "end": "end"}, "x", {"max_awakening_hours": 0})],
)
def test_earlier_config_repeats_with_its_sleep_rule(tmp_path, sensor, sleep, added_params):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"data": {"sleep": sleep, "sensors": {"x": sensor}}}))
    (tmp_path / "manifest.json").write_bytes((FIXTURES / "detect" / "manifest.json").read_bytes())
    repeated = load_config_to_repeat({"repeat": tmp_path, "paths": {}, "jobs": 1, "cache_gb": 1}, [])
    assert repeated["data"]["sensors"]["x"] == sensor | added_params | {"onset_hours": [21, 7]}


@pytest.fixture(scope="module")
def option_runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("option_runs")
    for version, archive in ARCHIVES.items():
        shutil.unpack_archive(archive, directory / str(version))
    return directory


@pytest.fixture(scope="module")
def new_study():
    return open_study(f"data.path={FIXTURES / 'study'}")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", OPTION_RUN_NAMES)
def test_run_of_every_option_loads_predicts_and_repeats(option_runs, new_study, name):
    result = api.load(option_runs / name)
    expected = pd.read_parquet(result.folder / "expected.parquet")
    actual = result.predict(new_study)
    assert_predictions_equal(actual, expected, atol=1e-4)
    assert f"{result.metrics['accuracy' if 'accuracy' in result.metrics else 'mae']:.3f}" in repr(result)
    assert len(result.predictions) == result.metrics["rows"]
    raw_config = {"repeat": result.folder, "paths": {}, "jobs": 1, "cache_gb": 1}
    repeated, _ = build_config(load_config_to_repeat(raw_config, []))
    assert type(repeated.pipeline.model) is type(SavedModel.load(result.folder).task.model)


@pytest.mark.parametrize("name", OPTION_RUN_NAMES)
def test_earlier_model_describes_itself_without_the_facts_that_it_does_not_store(option_runs, name):
    task = SavedModel.load(option_runs / name).task
    text = " ".join(sentence.text for sentence in format_statements(task.describe_fit()))
    assert "he model" in text
    assert not re.search("from stresspipe|The validation set|variances were estimated|refitted", text)
    assert task.name == "forecast" or "history window" not in text


def test_migrated_fixtures_cover_every_released_tag_with_its_current_parameters(option_runs, monkeypatch):
    """If this fails, a class has changed what it saves, and needs a migration."""
    monkeypatch.setattr(model_file, "_instantiate_nodes", collect_nodes)
    nodes = [
        node for path in option_runs.glob("3/*") for root_node in model_file._decode_model(path) for node in root_node
    ]
    params_by_tag = {node.tag: set(node.params) for node in nodes}
    params_by_tag["provenance"] |= {"signature", "participant_count", "sample_count", "sample_unit"}
    params_by_tag["provenance"] |= {"alert_params", "alert_reference", "evidence_hours"}
    params_by_tag["feature_layout"].add("varying_mask")
    params_by_tag["preprocessing"] |= {"lead_hours", "episode_hours"}
    new_tags = {"shrunk_mean", "mean_shrinkage", "random_resampling", "within_people", "smote_nc"}
    new_tags |= {"adjusted_mean", "window_size_regressor", "threshold_encoder", "alert_reference", "receptivity"}
    released_tags = CLASS_BY_TAG.keys() - new_tags
    assert params_by_tag == {tag: set(inspect.signature(CLASS_BY_TAG[tag]).parameters) for tag in released_tags}


@pytest.mark.parametrize(
    "name", ["3/model_stack", "3/forecast_pool", "3/model_logistic_level", "2/model_blend", "1/forecast_pool"]
)
def test_earlier_model_is_validated_against_calibrated_baselines(stresspipe, option_runs, name):
    data = (f"data.path={FIXTURES / 'study'}", "data.daily.stride_days=auto", "data.daily.min_answered_share=0")
    run = stresspipe("action=validate", f"saved={option_runs / name}", *data)
    assert "shrunk_mean" in run.read_json()["baselines"]
    assert "saved without calibrated baselines" in run.out


def test_earlier_model_predicts_the_same_in_validation_and_prediction(stresspipe, option_runs):
    # Without a period, the current format delays the regular rows of the location sensor.
    data_overrides = (f"data.path={FIXTURES / 'study'}", "data.sensors.location.period=null")
    overrides = (f"saved={option_runs / '3' / 'model_stack'}", *data_overrides)
    validated, predicted = (
        stresspipe(f"action={action}", *overrides).read_parquet() for action in ("validate", "predict")
    )
    pairs = validated.merge(predicted, on=["participant", "time"], suffixes=("", "_expected"))
    assert len(pairs) == len(validated)
    assert pairs["y_prob"].tolist() == pytest.approx(pairs["y_prob_expected"].tolist(), abs=1e-6)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_earlier_model_reads_repeats_and_regular_rows_as_in_training(option_runs, tmp_path):
    directory = shutil.copytree(FIXTURES / "study", tmp_path / "study")
    responses = pd.read_csv(path := min(directory.glob("*/reports.csv")))
    pd.concat([responses, responses.assign(time=responses["time"] + 5000)]).to_csv(path, index=False)
    model = api.load(option_runs / "3" / "model_stack")
    with_repeats = open_study(f"data.path={directory}", "+data.repeats_within_seconds=0")
    with_defaults = open_study(f"data.path={directory}", "data.sensors.location.period=null")
    assert len(with_defaults.reports) < len(with_repeats.reports)
    pd.testing.assert_frame_equal(model.predict(with_defaults), model.predict(with_repeats))


def test_earlier_forecast_repeats_with_its_stride_and_detection_with_its_participants(option_runs, tmp_path):
    directory = shutil.copytree(option_runs / "3" / "forecast_pool", tmp_path / "forecast")
    config = yaml.safe_load((directory / "config.yaml").read_text())
    del config["data"]["daily"]
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    raw_config = {"paths": {}, "jobs": 1, "cache_gb": 1}
    assert load_config_to_repeat(raw_config | {"repeat": directory}, [])["data"]["daily"] == {"stride_days": 7}
    detection = load_config_to_repeat(raw_config | {"repeat": option_runs / "3" / "model_logistic"}, [])
    assert detection["preprocessing"]["min_reports"] == 35


@pytest.mark.parametrize("stream", ["log", "fitbit.sleep", "apple.sleep", "screen.off"])
def test_earlier_model_reads_sleep_and_exports_as_in_training(stresspipe, tmp_path, stream):
    # Written by tests/fixtures/save_sleep_models.py.
    shutil.unpack_archive(FIXTURES.with_name("format_3") / "sleep_models.zip", tmp_path)
    data = ("data=study", f"data.path={tmp_path / 'study'}", f"+data.sleep={stream}")
    run = stresspipe("action=predict", f"saved={tmp_path / stream}", *data)
    assert_predictions_equal(run.read_parquet(), pd.read_parquet(tmp_path / stream / "expected.parquet"), atol=1e-6)
    assert "reads sleep as in its training" in run.out


@pytest.fixture
def export_run(tmp_path):
    """A format 3 output directory of a model on AWARE tables and Beiwe surveys, by fixtures/save_export_runs.py."""
    shutil.unpack_archive(FIXTURES.with_name("format_3") / "export_run.zip", tmp_path)
    return tmp_path / "run"


def test_format_3_aware_model_predicts_as_stored(stresspipe, export_run):
    run = stresspipe("action=predict", f"saved={export_run}", "data=study", f"data.path={export_run.parent / 'study'}")
    assert_predictions_equal(run.read_parquet(), pd.read_parquet(export_run / "expected.parquet"), atol=1e-6)


def test_format_3_beiwe_run_repeats_with_nested_class_paths(stresspipe, export_run):
    run = stresspipe(f"repeat={export_run}", f"data.path={export_run.parent / 'study'}")
    expected = pd.read_parquet(export_run / "predictions.parquet")
    assert run.read_parquet()["y_prob"].tolist() == pytest.approx(expected["y_prob"].tolist(), abs=1e-6)


@pytest.mark.parametrize(
    "name", ["1/model_logistic", "2/model_last_answer", "3/model_logistic", "3/model_logistic_level"]
)
def test_earlier_report_has_its_calibration_and_flow(stresspipe, option_runs, tmp_path, name):
    directory = shutil.copytree(option_runs / name, tmp_path / "run")
    metrics = json.loads((directory / "metrics.json").read_text())
    stresspipe("action=report", f"saved={directory}")
    report = (directory / "report.html").read_text()
    assert "Calibration-in-the-large" in report.partition(">Calibration<")[2]
    assert (">Participant flow<" in report) == ("cohort" in metrics)
    if name.startswith("3/"):
        flow = report.rpartition(">Participant flow<")[2].partition("</table>")[0]
        assert f"{metrics['rows']:,} responses" in flow.partition("Responses evaluated")[2]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("3/forecast_pool", "best macro F1 on the test data"),
        ("3/model_logistic_level", "best skill score on the test data"),
        ("2/model_last_answer", "jackknife over participants"),
        ("1/forecast_pool", "percentile bootstrap"),
    ],
)
def test_earlier_methods_state_only_what_the_metrics_support(stresspipe, option_runs, tmp_path, name, expected):
    directory = shutil.copytree(option_runs / name, tmp_path / "run")
    stresspipe("action=report", f"saved={directory}")
    methods = (directory / "report.html").read_text().rpartition(">Methods<")[2]
    assert expected in methods
    assert "repeat=THIS_DIRECTORY runs it again" in methods
    assert ("jackknife" in methods) != name.startswith("1/")
    assert not re.search(r"Predictors\.|Model\.|Bonferroni|uninflated|null AUC|TRIPOD", methods)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("detect", "256 responses after a participant's first 40"), ("inspect", "24 late or unprompted responses")],
)
def test_earlier_exclusion_counts_are_reported_in_the_current_terms(stresspipe, tmp_path, name, expected):
    directory = shutil.copytree(FIXTURES / name, tmp_path / name)
    [path] = [path for path in directory.glob("*.json") if path.stem in ("metrics", "inspection")]
    path.write_text(path.read_text().replace('35 reports": 0', '35 reports": 7'))
    report = stresspipe("action=report", f"saved={directory}").out
    assert expected in report
    assert "7 responses of participants with fewer than 35 responses" in report


def test_migrated_labels_equal_those_of_a_repeated_run(stresspipe, export_run):
    migrated = api.load(export_run).metrics
    repeated = stresspipe(f"repeat={export_run}", f"data.path={export_run.parent / 'study'}").read_json()
    assert set(migrated["dropped"]) <= set(repeated["dropped"])
    assert list(migrated["cohort"]["measures"]) == list(repeated["cohort"]["measures"])
