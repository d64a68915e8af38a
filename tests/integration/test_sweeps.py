"""Sweeps from the command line and from Python: built-in tables, value lists, failed jobs and launchers."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml

import stresspipe as api
from stresspipe.report.rendering.documents import render_latex, render_markdown
from stresspipe.report.sections import Section
from tests.support.helpers import (
    ROOT,
    SMALL_DEMO,
    configure,
    launch_command,
    list_options,
    make_diary,
    wait_for_command,
)

DIARY_OVERRIDES = ("data=diary", "data.path=diary.csv", "data.timezone=UTC")


@pytest.fixture(params=["command_line", "python"])
def runner(request, stresspipe, shared_cache):
    """A function that runs a diary through one of the two entry points, and returns the `Result`."""
    make_diary(days=12).to_csv("diary.csv", index=False)

    def run(*overrides, config_dir=None):
        overrides = (*overrides, *DIARY_OVERRIDES)
        if request.param == "python":
            return api.run(*overrides, f"paths.cache={shared_cache}", "jobs=1", config_dir=config_dir)
        flags = [f"--config-dir={config_dir}"] if config_dir else []
        return api.load(stresspipe(*flags, *overrides).output_directory)

    return run


def write_options(directory, texts_by_name):
    for name, text in texts_by_name.items():
        path = directory / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# @package _global_\n{text}")
    return directory


def read_table_config(name):
    content = yaml.safe_load((ROOT / "conf" / "table" / f"{name}.yaml").read_text())
    return content["table"], content["hydra"]["sweeper"]["params"]["experiment"].split(", ")


@pytest.mark.parametrize("name", sorted(set(list_options("table")) - {"sensors", "lead_time"}))
def test_table_sweeps_every_experiment_in_its_questions(name):
    table, experiments = read_table_config(name)
    compared_experiments = {
        row for question in table.get("questions", []) for row in (*question["rows"], question.get("against"))
    }
    assert compared_experiments - {None} <= set(experiments) <= set(list_options("experiment"))
    if "include" in table:
        assert set(experiments) == {
            row for included_name in table["include"] for row in read_table_config(included_name)[1]
        }


def test_all_detect_table_completes_on_demo(stresspipe):
    overrides = ("data.synthetic.people=5", "data.synthetic.days=16", "calibration=none")
    overrides += tuple(f"data.sensors.{name}=null" for name in ("walk", "calls", "location"))
    result = stresspipe("table=all_detect", *overrides)
    table = result.table.set_index("experiment")
    assert set(table["status"]) == {"ok"}
    assert len(table) == 59
    assert set(table.index[table["optimistic"]]) == {
        *("g1/no_neutral", "g1/no_extreme_users", "g1/mean_per_user", "g5/per_user"),
        *("g7/kfold", "g8/random50", "g8/stratified50", "rq3/sensor_esm"),
    }
    assert table.loc["g8/first30", "baseline"] == "g8/first30_unused"
    assert table.loc["g8/first30", "paired_rows"] == table.loc["g8/first30", "rows"]
    assert table.loc["g3/min5", "difference"] == pytest.approx(
        table.loc["g3/min5", "auc"] - table.loc["baseline1", "auc"]
    )
    assert table.loc["g3/min5", "p_holm"] >= table.loc["g3/min5", "p"]
    assert "no significant difference" in (result.output_directory / "table.md").read_text()
    assert (result.output_directory / "figures" / "forest.pdf").exists()


def test_published_scores_match_dataset(stresspipe, kemophone_files):
    result = stresspipe("table=g5", "data=kemophone", f"data.path={kemophone_files}", "selection=none")
    assert list(result.table["published"]) == [0.518, 0.536]
    assert "SYNTHETIC" in result.out
    assert configure("experiment=methods/chaos_lstm").experiment.published["tesserae_2"]["f1_macro"] == 0.7159


def test_sweep_continues_after_failed_and_inapplicable_jobs(stresspipe):
    result = stresspipe(
        "-m", *SMALL_DEMO, "model=logistic", "model.C=1,-1,0.01", "preprocessing.min_reports=35,999", fails=True
    )
    table = result.table
    assert list(table["status"]) == ["ok", "n/a", "failed", "failed", "ok", "n/a"]
    assert "model.C is -1" in table["reason"][2]
    assert "excludes every response" in table["reason"][1]
    assert table["baseline"][4] == table["experiment"][0] == "model.C=1,preprocessing.min_reports=35"
    expected = (result.output_directory / "table.csv").read_bytes()
    (result.output_directory / "table.csv").unlink()
    stresspipe("action=report", f"saved={result.output_directory}")
    assert (result.output_directory / "table.csv").read_bytes() == expected


def test_table_combines_with_value_list(stresspipe):
    table = stresspipe("table=g5", *SMALL_DEMO, "model=logistic,naive_bayes").table.set_index(
        ["overrides", "experiment"]
    )
    for _, group in table.groupby("overrides"):
        assert group["difference"].iloc[1] == pytest.approx(group["auc"].iloc[1] - group["auc"].iloc[0])


def test_submitit_launcher_matches_local_sweep(stresspipe, tmp_path):
    arguments = ("-m", *SMALL_DEMO, "model=logistic,naive_bayes")
    submitit_result = wait_for_command(launch_command(tmp_path, *arguments, "hydra/launcher=submitit_local", "jobs=1"))
    pd.testing.assert_frame_equal(submitit_result.table, stresspipe(*arguments).table)


def test_table_markup_escapes_user_text():
    section = Section("t", table=pd.DataFrame({"a": ["\\input{x} 50% <b>|[x](y)"]}))
    assert rb"\textbackslash{}input\{x\} 50\% \textless{}b" in render_latex(section)
    assert rb"\\input{x} 50% \<b\>\|[x]\(y)" in render_markdown([section])


@pytest.mark.parametrize(
    ("swept_override", "fixed_override", "expected"),
    [
        ("model=logistic,svm", "model.C=1e-2", 0.01),
        ("experiment=methods/persistence,methods/own_mode", "preprocessing.classes=3", 3),
        ("experiment=g10/logistic,g10/naive_bayes", "features.window_minutes=[5, 10]", [5, 10]),
    ],
)
def test_fixed_override_applies_to_each_swept_option(stresspipe, swept_override, fixed_override, expected):
    result = stresspipe("-m", *SMALL_DEMO, swept_override, fixed_override)
    group, key = fixed_override.partition("=")[0].split(".")
    config_paths = list(result.output_directory.glob("0*/config.yaml"))
    assert [yaml.safe_load(path.read_bytes())[group][key] for path in config_paths] == [expected, expected]
    assert not any(key in path.parent.name for path in config_paths)


def test_value_list_runs_sweep_without_multirun_flag(runner):
    assert list(runner("model=majority,last_label").table["experiment"]) == ["model=majority", "model=last_label"]


def test_multirun_flag_is_accepted_between_overrides(runner):
    assert list(runner("model=majority", "-m", "seed=1").table["status"]) == ["ok"]


def test_glob_matches_options_in_config_directory(runner, tmp_path):
    texts = {f"experiment/custom_{name}": f"defaults: [override /model: {name}]" for name in ("last_label", "majority")}
    result = runner("experiment=glob(custom_*)", config_dir=write_options(tmp_path / "custom", texts))
    assert list(result.table["experiment"]) == ["custom_last_label", "custom_majority"]


def test_experiment_in_config_directory_defines_sweep(runner, tmp_path):
    text = "hydra: {mode: MULTIRUN, sweeper: {params: {model: 'majority,last_label'}}}"
    result = runner("experiment=grid", config_dir=write_options(tmp_path / "custom", {"experiment/grid": text}))
    assert list(result.table["overrides"]) == ["model=majority", "model=last_label"]


def test_manifest_command_repeats_sweep(runner, stresspipe, tmp_path):
    config_directory = write_options(
        tmp_path / "custom", {"experiment/custom": "defaults: [override /model: majority]"}
    )
    result = runner("experiment=custom", "seed=0,1", config_dir=config_directory)
    _, *arguments = shlex.split(result.manifest["command"])
    pd.testing.assert_frame_equal(stresspipe(*arguments).table, result.table)


def test_sweep_continues_after_invalid_first_job(stresspipe):
    make_diary(days=12).to_csv("diary.csv", index=False)
    with pytest.raises(api.UserError, match="1 of the jobs failed"):
        api.run(*DIARY_OVERRIDES, "model=majority", "seed=-1,0", "paths.cache=cache", "jobs=1")
    assert list(api.Result(next(Path("outputs").glob("*/sweep/v001"))).table["status"]) == ["failed", "ok"]


def test_missing_config_directory_raises_error_in_both_entry_points(stresspipe):
    assert "missing does not exist" in stresspipe("--config-dir", "missing", fails=True).err
    with pytest.raises(api.UserError, match="missing does not exist"):
        api.run(config_dir="missing")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table=g1,g2"], "table takes one value"),
        (["hydra/launcher=submitit_local"], "hydra/launcher has no effect"),
        (["-m", "hydra.sweep.dir=elsewhere"], "hydra.sweep.dir has no effect"),
        (["--config-name", "config", "table=g5"], "no flags other than -m and --config-dir"),
        (["--cfg", "job", "modle=svm"], "Did you mean 'model'"),
    ],
    ids=str,
)
def test_invalid_sweep_arguments_raise_error_without_output(stresspipe, tmp_path, arguments, message):
    assert message in stresspipe(*arguments, fails=True).err
    assert not list(tmp_path.iterdir())


def test_cfg_flag_prints_config_with_custom_option(stresspipe, tmp_path):
    config_directory = write_options(tmp_path / "custom", {"experiment/custom": "seed: 7"})
    arguments = ("--config-dir", config_directory, "--cfg", "job", "--resolve", "experiment=custom", "data.path=1_0")
    config = yaml.safe_load(stresspipe(*arguments).out)
    assert (config["seed"], config["experiment"]["name"], config["data"]["path"]) == (7, "custom", "1_0")


def test_table_includes_table_from_config_directory(runner, tmp_path):
    texts = {
        "table/part": "table: {goal: Custom goal}",
        "table/whole": "table: {include: [part]}\nhydra: {mode: MULTIRUN}",
    }
    result = runner("table=whole", "model=majority", config_dir=write_options(tmp_path / "custom", texts))
    assert [goal["goal"] for goal in result.manifest["goals"]] == ["Custom goal"]


def test_unknown_included_table_raises_error(stresspipe, tmp_path):
    write_options(tmp_path / "custom", {"table/whole": "table: {include: [unknown]}"})
    message = stresspipe("--config-dir", "custom", "-m", "table=whole", *SMALL_DEMO, fails=True).err
    assert "table.include names 'unknown'" in message


def test_sweep_continues_after_job_whose_data_is_not_a_mapping(stresspipe, tmp_path):
    texts = {"experiment/invalid": "data: diary.csv", "experiment/valid": "data: {synthetic: {people: 5, days: 35}}"}
    write_options(tmp_path / "custom", texts)
    table = stresspipe("--config-dir", "custom", "experiment=invalid,valid", "model=majority", fails=True).table
    assert list(table["status"]) == ["failed", "ok"]
    assert "data must be a mapping" in table["reason"][0]
