"""An override that has no effect is an error, and any valid key under `data` is accepted without a `+`."""

import pytest

import stresspipe as api
from stresspipe.data.spec import DailyOptions, DataSpec, ResponseColumns
from stresspipe.experiment.compose import compose_raw_config
from stresspipe.experiment.overrides import normalize_override
from stresspipe.experiment.validation import check_data_overrides
from stresspipe.utils.protocols import get_signature_parameters
from tests.support.helpers import ROOT, list_options

SAVED_OVERRIDE = f"saved={ROOT / 'tests' / 'fixtures' / 'format_1' / 'forecast'}"


def read_study(*overrides):
    return api.read_study(*overrides, "paths.cache=cache", "jobs=1")


@pytest.fixture
def study_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (directory := tmp_path / "s").mkdir()
    (directory / "diary.csv").write_text("participant,time,stress\n007,2025-05-06 11:00,4\nZoë,2025-05-06 11:00,2\n")
    (directory / "pulse.csv").write_text("participant,time,bpm\n007,2025-05-06 10:00,61\n")
    (directory / "study.yaml").write_text(
        "timezone: UTC\nfiles: diary.csv\nsensors: {pulse: {kind: heart_rate, files: pulse.csv, columns: [bpm]}}\n"
        "exports: {watch: {format: fitbit, files: elsewhere}}"
    )
    return directory


@pytest.mark.parametrize(
    "arguments",
    [
        [SAVED_OVERRIDE],
        ["action=fit", SAVED_OVERRIDE],
        ["predict.every_minutes=60"],
        ["action=predict", SAVED_OVERRIDE, "model=svm"],
        ["action=predict", SAVED_OVERRIDE, "features.window_minutes=30"],
        ["action=predict", SAVED_OVERRIDE, "task=forecast"],
        ["action=predict", SAVED_OVERRIDE, "experiment=best"],
        ["action=predict", SAVED_OVERRIDE, "evaluation.confidence=0.9"],
        ["action=report", SAVED_OVERRIDE, "evaluation.confidence=0.9"],
        ["action=inspect", "model=svm"],
        ["-m", "action=predict", SAVED_OVERRIDE, "model=svm,knn"],
        ["-m", "seed=0,1", SAVED_OVERRIDE],
        ["-m", "seed=0,1", "repeat=x"],
        ["model=last_label", "resampling=random_over"],
        ["experiment=best", "calibration=none"],
        ["features.sensors=false", "features.last_label=true", "features.window_minutes=30"],
        ["data=diary", "data.path=d.csv", "preprocessing.expiry_minutes=5"],
        ["data.daily.stride_days=1"],
        ["device=cuda"],
        ["action=predict", SAVED_OVERRIDE, "target=level"],
        ["target=level", "resampling=smote_nc"],
        ["target=level", "calibration=none"],
        ["target=level", "preprocessing.threshold=2"],
        ["target=level", "model=blend", "model.ordinal=false"],
        ["target=level", "task=forecast", "preprocessing.classes=3"],
        ["target=level", "task=forecast", "decision=likeliest"],
    ],
    ids=lambda arguments: " ".join(arguments).replace(SAVED_OVERRIDE, "saved"),
)
def test_unused_override_raises_error_with_its_key(stresspipe, tmp_path, arguments):
    message = stresspipe(*arguments, fails=True).err
    assert f"{arguments[-1].partition('=')[0]} has no effect" in message
    assert not list(tmp_path.glob("outputs/*/*/*"))


@pytest.mark.parametrize("option", list_options("data"))
def test_data_override_accepts_every_schema_key(option):
    prefix = "data.each" if option == "studies" else "data"
    schemas = {"": DataSpec, "columns.": ResponseColumns, "daily.": DailyOptions}
    keys = [f"{group}{name}" for group, schema in schemas.items() for name in get_signature_parameters(schema)]
    overrides = [f"{prefix}.{key}=x" for key in keys if f"{key}." not in schemas]
    raw_config = compose_raw_config([f"data={option}", *map(normalize_override, overrides)])
    check_data_overrides(raw_config, overrides)
    data = raw_config["data"].get("each", raw_config["data"])
    assert data["where"] == data["columns"]["date"] == data["daily"]["last_date"] == "x"


@pytest.mark.parametrize("prefix", ["", "+", "++"])
def test_where_override_selects_rows_with_any_prefix(stresspipe, tmp_path, prefix):
    rows = [
        f"kim,2025-05-0{day} 11:00,{item},{value}"
        for day, item, value in [(6, "calm", 1), (6, "tense", 4), (7, "tense", 2)]
    ]
    (tmp_path / "d.csv").write_text("\n".join(["participant,time,item,value", *rows]))
    overrides = ("data=diary", "data.path=d.csv", "data.timezone=UTC", "data.columns.stress=value")
    assert list(read_study(*overrides, f"{prefix}data.where.item=tense").reports["level"]) == [4, 2]
    assert len(stresspipe("action=inspect", *overrides, f"{prefix}data.where.item=tense").read_parquet("features")) == 2


def test_nested_data_overrides_take_precedence_over_study_yaml(study_directory):
    spec = read_study(
        "data=study",
        "data.path=s",
        "data.timezones.007=Asia/Tokyo",
        "data.timezones.Zoë=Europe/Paris",
        "data.sensors.pulse.period=none",
        "data.exports.watch.files={participant}",
        "data.columns.stress=tension|stress",
        "data.other_forms=true",
    ).spec
    assert spec.timezones == {"007": "Asia/Tokyo", "Zoë": "Europe/Paris"}
    assert (spec.sensors["pulse"].period, spec.columns.stress, spec.other_forms) == ("none", "tension|stress", True)
    assert spec.sensors["watch.steps"].patterns[0].startswith("{participant}/")


@pytest.mark.parametrize(
    ("overrides", "suggestion"),
    [
        ("data=study data.pth=s", "data.path"),
        ("data=study data.path=s data.timezon=null", "data.timezone"),
        ("data=study data.path=s data.fromat=mpath", "data.format"),
        ("data=study data.path=s data.columns.dat=day", "data.columns.date"),
        ("data=study data.path=s data.sensors.puls=null", "data.sensors.pulse"),
        ("data=study data.path=s data.sensors.puls.period=none", "data.sensors.pulse"),
        ("data=study data.path=s data.sensors.pulse.perod=none", "data.sensors.pulse.period"),
        ("data=study data.path=s data.exports.wach.files=x", "data.exports.watch"),
        ("data=studies data.path=. data.timezone=UTC", "data.each.timezone"),
        ("data.sensors.hert=null", "data.sensors.heart"),
        ("data.synthetic.peple=3", "data.synthetic.people"),
        ("-m data=study data.path=s data.wher.item=a seed=0,1", "data.where"),
    ],
)
def test_misspelt_data_key_error_suggests_closest_key(stresspipe, study_directory, overrides, suggestion):
    assert f"Did you mean '{suggestion}'?" in stresspipe(*overrides.split(), fails=True).err
