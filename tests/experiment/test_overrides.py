"""Overrides are quoted, so that Hydra preserves paths, column names and strings that look like numbers."""

import pytest
import yaml

from stresspipe.experiment.compose import compose_raw_config, expand_sweep
from stresspipe.experiment.overrides import normalize_override
from tests.support.helpers import make_diary

NUMBER_LIKE_STRINGS = ["2024_01", "007", "1e3", "true", "null", "1.10", "0", "inf"]
WINDOWS_PATHS = [r"\\server\share\study", "C:\\data\\", r"D:\my study (2024)\{old}", "\\\\?\\C:\\Zoë's\\", r"\\pc\c$\a"]


def compose_normalized(*overrides):
    return compose_raw_config(list(map(normalize_override, overrides)))


@pytest.mark.parametrize("text", [*NUMBER_LIKE_STRINGS, *WINDOWS_PATHS])
def test_string_values_are_preserved(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "null").mkdir()
    keys = ("data.path", "saved", "paths.outputs", "data.columns.stress", "data.where.item")
    raw_config = compose_normalized("data=diary", *(f"{key}={text}" for key in keys), f"data.ignore=[{text},b]")
    data = raw_config["data"]
    assert {data["path"], raw_config["saved"], raw_config["paths"]["outputs"]} == {text}
    assert {str(data["columns"]["stress"]), str(data["where"]["item"]), str(data["ignore"][0])} == {text}


@pytest.mark.parametrize("template", ["{}", "choice({})"])
def test_paths_are_preserved_in_sweep(template):
    paths = ["2024_01", "1.10", "Århus", *WINDOWS_PATHS]
    grid = expand_sweep([normalize_override("data.path=" + template.format(",".join(paths)))])
    assert [compose_raw_config(overrides)["data"]["path"] for overrides in grid.overrides_by_job] == paths


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("data.construct=Right now, how tense (1-5)?", "Right now, how tense (1-5)?"),
        ("data.construct='a,b'", "a,b"),
        ("data.construct=null", None),
        ("data.wide=D{day}_{column}", "D{day}_{column}"),
        ("data.path='C:\\data\\'", "C:\\data\\"),
        ('data.path=C:\\my data"', "C:\\my data\\"),
        ("data.where={my item: [1.10, b], 01: x}", {"my item": ["1.10", "b"], "01": "x"}),
        ("data.reader={_target_: a.B, strict: false, unit: 0.50}", {"_target_": "a.B", "strict": False, "unit": 0.5}),
    ],
)
def test_quotes_templates_and_mappings_are_parsed(override, expected):
    assert (
        compose_normalized("data=diary", override)["data"][override.partition("=")[0].removeprefix("data.")] == expected
    )


def test_number_like_names_are_preserved_in_sweep_and_repeat(stresspipe, tmp_path):
    for name in ("2024_01", "1e3"):
        (tmp_path / name).mkdir()
        make_diary(days=12).rename(columns={"stress": "1.10"}).assign(wave="true").to_csv(tmp_path / name / "d.csv")
        (tmp_path / name / "study.yaml").write_text("timezone: UTC\nfiles: d.csv")
    overrides = ("data.columns.stress=1.10", "data.where.wave=true", "model=last_label", "paths.outputs=0_7")
    sweep = stresspipe("-m", "data=study", "data.path=2024_01,1e3", *overrides)
    assert list(sweep.table["status"]) == ["ok", "ok"]
    assert sweep.output_directory.is_relative_to(tmp_path / "0_7")
    job_directory = min(sweep.output_directory.glob("000*")).rename(tmp_path / "1_0")
    repeated = stresspipe("repeat=1_0")
    assert yaml.safe_load((repeated.output_directory / "config.yaml").read_text())["data"]["path"] == str(
        tmp_path / "2024_01"
    )
    assert (repeated.output_directory / "predictions.parquet").read_bytes() == (
        job_directory / "predictions.parquet"
    ).read_bytes()
