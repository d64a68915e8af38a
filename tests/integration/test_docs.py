"""The manual's commands and examples run, its links resolve, and it explains every option and key."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from stresspipe.data.sources import SENSOR_KINDS
from stresspipe.experiment.compose import TASK_GROUPS, compose_raw_config
from tests.support import synthetic_diaries
from tests.support.helpers import ROOT, SMALL_DEMO, list_options

PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
# A command with this override needs a public dataset, so it is only composed.
REAL_DATA_OVERRIDE = "data.path=DIR"
# A whole paper takes many minutes, so these tables run one of their experiments.
EXPERIMENT_BY_TABLE = {
    "table=all_detect": "experiment=baseline1",
    "table=all_forecast": "experiment=methods/persistence",
}
MIN_DESCRIPTION_WORD_COUNT = 4


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def read_commands(page):
    """Return the arguments of each `stresspipe` command in the `sh` blocks of `page`."""
    lines = "".join(read_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("stresspipe")]


def run_commands(stresspipe, page, *demo_overrides):
    """Run the commands of `page` that need no public dataset, with a small demo, and check that every job succeeds."""
    results = []
    for arguments in read_commands(page):
        if REAL_DATA_OVERRIDE in arguments:
            continue
        overrides = [EXPERIMENT_BY_TABLE[argument] for argument in arguments if argument in EXPERIMENT_BY_TABLE]
        if not any(argument.startswith(("data=", "action=compare")) for argument in arguments):
            overrides += [*SMALL_DEMO, *demo_overrides]
        result = stresspipe(*arguments, *overrides)
        assert result.read_json("manifest")["status"] == "ok"
        if (result.output_directory / "table.csv").exists():
            assert set(result.table["status"]) == {"ok"}
        results.append(result)
    return results


def read_demo_table(demo_files, name):
    paths = demo_files.glob(f"*/{name}.csv")
    return pd.concat([pd.read_csv(path).assign(participant=path.parent.name) for path in paths])


@pytest.fixture
def diary(demo_files, tmp_path):
    responses = read_demo_table(demo_files, "reports")
    responses.to_csv(tmp_path / "diary.csv", index=False)
    return responses


@pytest.fixture
def study_directory(demo_files, tmp_path):
    """The files that docs/own-data.md describes, with its study.yaml."""
    directory = tmp_path / "my_study"
    (directory / "watch").mkdir(parents=True)
    for participant, rows in read_demo_table(demo_files, "wristband").groupby("participant"):
        rows.rename(columns={"time": "stamp", "heart_rate": "bpm"}).to_csv(directory / f"watch/{participant}_pulse.csv")
    tables = {
        "answers": read_demo_table(demo_files, "reports").rename(columns={"time": "answered", "stress": "rating"}),
        "intake": pd.read_csv(demo_files / "survey.csv").rename(columns={"gender": "sex"}),
        "rooms": read_demo_table(demo_files, "activity").rename(columns={"time": "stamp", "activity": "room"}),
        "coffee": read_demo_table(demo_files, "calls").rename(columns={"time": "stamp", "seconds": "cups"}),
    }
    for name, table in tables.items():
        table.rename(columns={"participant": "id"}).to_csv(directory / f"{name}.csv", index=False)
    (directory / "study.yaml").write_text(read_code_blocks("docs/own-data.md", "yaml")[0])
    return directory


@pytest.mark.usefixtures("diary")
@pytest.mark.parametrize(
    ("page", "command_count"),
    [("README.md", 5), ("docs/quickstart.md", 4), ("docs/evaluation.md", 5), ("docs/papers.md", 1)],
)
def test_page_commands_succeed(stresspipe, page, command_count):
    assert len(run_commands(stresspipe, page)) == command_count


@pytest.mark.parametrize("page", ["docs/papers.md", "docs/wearables.md", "docs/clusters.md"])
def test_real_data_commands_compose(page):
    commands = [arguments for arguments in read_commands(page) if REAL_DATA_OVERRIDE in arguments]
    assert commands
    for arguments in commands:
        assert compose_raw_config(arguments)["data"]["path"] == "DIR"


@pytest.mark.usefixtures("study_directory")
def test_custom_study_commands_read_each_layout(stresspipe, diary, tmp_path):
    renamed = diary.rename(columns={"participant": "id", "time": "when", "stress": "rating"})
    renamed.to_csv(tmp_path / "ema.csv", index=False)
    items = dict.fromkeys(("nervous", "worried", "tired", "lonely"), diary["stress"]) | {"calm": 6 - diary["stress"]}
    diary.assign(**items).to_csv(tmp_path / "diary.csv", index=False)

    _, composite, _, with_sensors = run_commands(stresspipe, "docs/own-data.md")

    assert composite.read_json()["construct"] == "anxiety"
    assert with_sensors.read_json()["auc"] > 0.55


def test_study_yaml_works_outside_data_directory(stresspipe, study_directory, tmp_path):
    (tmp_path / "elsewhere.yaml").write_text((study_directory / "study.yaml").read_text() + "path: my_study\n")
    result = stresspipe("data=study", "data.path=elsewhere.yaml", "experiment=history/chaos_knn_shorter")
    assert result.read_json("dynamics")["history_days"] == 14


def test_forecasting_commands_write_participant_pages(stresspipe):
    *_, prediction = run_commands(stresspipe, "docs/forecasting.md")
    assert "Forecast for days that are past" in (prediction.output_directory / "people" / "S01.html").read_text()


def test_intervention_commands_backtest_and_score_decision_point(stresspipe):
    backtest, _, prediction = run_commands(stresspipe, "docs/interventions.md")
    alerts = backtest.read_json()["alerts"]
    assert alerts["policies"]["model"]["hit_rate"] > alerts["high_share"]
    assert list(prediction.read_parquet()["status"]) == ["ok"] * 5
    assert {"alert", "ask", "hours_since_heart"} <= set(prediction.read_parquet())


def test_target_commands_predict_each_outcome(stresspipe):
    ahead, episodes, curve, receptivity = run_commands(stresspipe, "docs/targets.md")
    predictions = ahead.read_parquet()
    assert set(predictions["time"] - predictions["input_time"]) == {pd.Timedelta(hours=2)}
    assert "adjusted_mean" in episodes.read_json()["baselines"]
    assert list(pd.read_csv(curve.output_directory / "table.csv")["lead_hours"]) == [0, 4, 24]
    assert receptivity.read_json()["target"] == "receptivity"


def test_reporting_commands_write_exclusions_and_sensor_ablation(stresspipe):
    without_sensors = [f"data.sensors.{name}=null" for name in ("walk", "activity", "calls", "location")]
    evaluation, ablation = run_commands(stresspipe, "docs/reporting.md", *without_sensors)
    assert "Participant flow" in (evaluation.output_directory / "report.html").read_text()
    assert list(ablation.table["status"]) == ["ok"] * 6


def test_multi_study_commands_pool_and_validate(stresspipe, tmp_path):
    for seed, (name, max_level) in enumerate({"first": 5, "second": 7}.items()):
        responses = synthetic_diaries.generate_responses(4, 20, max_level=max_level, seed=seed)
        synthetic_diaries.write_study(tmp_path / "studies" / name, responses, max_level, f"name: {name}")
    pooled, _, _, validation = run_commands(stresspipe, "docs/studies.md")
    assert pooled.read_json()["studies"].keys() == {"first", "second"}
    assert validation.read_parquet()["y_pred"].between(1, 7).all()


@pytest.mark.usefixtures("diary")
def test_python_examples_run_in_order(demo_files, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    read_demo_table(demo_files, "wristband").to_csv("pulse.csv", index=False)
    shutil.copy(demo_files / "survey.csv", ".")

    exec("\n".join(read_code_blocks("docs/python.md", "python")), namespace := {})

    assert namespace["result"].metrics["skill"] > 0
    assert namespace["scores"]["y_low"].notna().mean() > 0.9
    assert namespace["search"].best_score_ > 0.6


def test_extension_examples_add_model_and_sensor(stresspipe, tmp_path):
    page = "docs/extending.md"
    for block in read_code_blocks(page, "python") + read_code_blocks(page, "yaml"):
        if match := re.search(r"^# (my_config/\S+)$", block, re.MULTILINE):
            path = tmp_path / match[1]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block)

    custom_model, custom_sensor, *third_party = run_commands(stresspipe, page)

    assert custom_model.read_json()["auc"] > 0.55
    assert custom_sensor.read_parquet("features")["long_calls#value#now"].min() >= 120
    assert len(third_party) == 2


@pytest.mark.usefixtures("study_directory")
def test_pipeline_example_cross_validates(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec(read_code_blocks("docs/extending.md", "python")[-1], namespace := {})
    assert namespace["result"].metrics["auc"] > 0.55


@pytest.mark.parametrize("line", read_code_blocks("docs/datasets.md", "sh")[0].splitlines())
def test_synthetic_data_command_writes_dataset(line, monkeypatch, tmp_path):
    arguments = shlex.split(re.sub(r"people=\d+", "people=2", line).replace("worn=0.1", "worn=0.01"))[2:]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", arguments)
    runpy.run_module(arguments[0], run_name="__main__")
    assert (tmp_path / "DIR" / "SYNTHETIC.txt").exists()


def test_package_layout_names_existing_paths():
    text = (ROOT / "docs" / "extending.md").read_text()
    paths = re.findall(r"`((?:\w+/)*(?:\w+/|\w+\.py)|(?:\w+/)+\w+\.yaml)`", text)
    assert len(paths) > 30
    assert [path for path in paths if not ((ROOT / "stresspipe" / path).exists() or (ROOT / path).exists())] == []


def read_config_section(heading):
    """Return the text under `heading` in docs/config.md, and the description of each key in its tables."""
    text = (ROOT / "docs" / "config.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line.split("|")[1:-1] for line in text.splitlines() if line.startswith("| `")]
    return text, {key: row[-1] for row in rows for key in re.findall(r"`([\w.]+)`", row[0])}


def find_undocumented_keys(keys, descriptions):
    return {key for key in keys if len(descriptions.get(key, "").split()) < MIN_DESCRIPTION_WORD_COUNT}


@pytest.mark.parametrize("group", [*TASK_GROUPS, "split", "evaluation"])
def test_config_reference_documents_every_option_and_key(group):
    text, descriptions = read_config_section(f"`{group}`")
    for option in list_options(group):
        keys = yaml.safe_load((ROOT / "conf" / group / f"{option}.yaml").read_text()).keys() - {"defaults", "_target_"}
        assert f"`{option}`" in text
        assert not find_undocumented_keys(keys, descriptions)


def test_config_reference_documents_every_top_level_key():
    config = yaml.safe_load((ROOT / "conf" / "config.yaml").read_text())
    values = {key: value for key, value in config.items() if key not in ("defaults", "hydra", "experiment", "table")}
    assert not find_undocumented_keys(pd.json_normalize(values).columns, read_config_section("Top-level keys")[1])


@pytest.mark.parametrize(
    ("page", "names"), [("study-yaml.md", list(SENSOR_KINDS)), ("papers.md", list_options("table"))]
)
def test_manual_lists_every_sensor_kind_and_table(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def list_anchors(path):
    """List the anchors that GitHub generates for the headings of the Markdown file `path`."""
    text = re.sub(r"^```.*?^```$", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.+)$", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve_to_files_and_anchors(page):
    broken_links = []
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = ROOT / Path(page).parent / target if target else ROOT / page
        if not path.exists() or (anchor and anchor not in list_anchors(path)):
            broken_links.append((target, anchor))
    assert broken_links == []
