"""The dataset presets in conf/data and the AWARE example, on synthetic files and on the real datasets."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from stresspipe.steps.features.extraction import Features
from stresspipe.synthetic.kemophone import KEmoPhone
from stresspipe.synthetic.tesserae import Tesserae
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import ROOT, evaluate, open_study


def extract_features(study, **params):
    return Features(**params).extract(study, study.reports, ExecutionContext(jobs=1))


@pytest.fixture(scope="module")
def kemophone(kemophone_files):
    study = open_study("data=kemophone", f"data.path={kemophone_files}")
    return study, extract_features(study, yesterday="whole", sleep=True, survey=True)


@pytest.mark.parametrize("layout", ["zips", "sensor_folder"])
def test_kemophone_layouts_give_equal_features(layout, kemophone, tmp_path):
    KEmoPhone(people=3, worn=0.03, layout=layout).write(tmp_path)
    study = open_study("data=kemophone", f"data.path={tmp_path}")
    pd.testing.assert_frame_equal(extract_features(study, yesterday="whole", sleep=True, survey=True), kemophone[1])
    assert study.synthetic


def test_kemophone_reads_every_file_into_features(kemophone, kemophone_files):
    study, features = kemophone
    read_file_names = {file.path.name for sensor in study.sensors.values() for file in sensor.digests}
    assert read_file_names == {path.name for path in (kemophone_files / "P01").iterdir()}
    assert len(read_file_names) == 27
    varying_sources = {name.split("#")[0].split(".")[0] for name in features.columns[features.nunique() > 1]}
    assert varying_sources == {*study.sensors, "time", "sleep", "survey"}


# For each feature, its file and an independent computation of the values from that file's table.
CURRENT_VALUE_REFERENCES = {
    "acceleration.magnitude": ("Acceleration", lambda table: np.hypot(np.hypot(table.x, table.y), table.z)),
    "light.brightness": ("AmbientLight", lambda table: table.brightness),
    "calories.totalCalories": ("Calorie", lambda table: table.totalCalories.diff()),
    "distance.totalDistance": ("Distance", lambda table: table.totalDistance.diff()),
    "gait.pace": ("Distance", lambda table: table.pace),
    "steps.totalSteps": ("StepCount", lambda table: table.totalSteps.diff()),
    "uv_exposure.totalExposure": (
        "UltraViolet",
        lambda table: table.totalExposure.diff().where(table.timestamp.diff() < 18e5),
    ),
    "confidence.confidenceWalking": ("ActivityEvent", lambda table: table.confidenceWalking),
    "battery.level": ("BatteryEvent", lambda table: table.level),
    "traffic.rxKiloBytes": ("DataTraffic", lambda table: table.rxKiloBytes),
}
CURRENT_STATE_REFERENCES = {
    "motion#is=walking": ("Distance", lambda table: table.motionType == "WALKING"),
    "uv#is=low": ("UltraViolet", lambda table: table.intensity == "LOW"),
    "activity#is=running": (
        "ActivityTransition",
        lambda table: (table.transitionType == "ENTER_RUNNING").where(table.transitionType.str[1] == "N"),
    ),
    "battery_status#is=full": ("BatteryEvent", lambda table: table.status == "FULL"),
    "network#is=wifi": ("Connectivity", lambda table: (table.type == "WIFI") & ~table.isConnected),
    "screen#is=unlock": ("ScreenEvent", lambda table: table.type == "UNLOCK"),
    "ringer#is=silent": ("RingerModeEvent", lambda table: table.type == "SILENT"),
    "charger#is=disconnected": ("ChargeEvent", lambda table: table.type == "DISCONNECTED"),
    "power_save#is=activate": ("PowerSaveEvent", lambda table: table.type == "ACTIVATE"),
    "power#is=on": ("OnOffEvent", lambda table: table.type == "ON"),
}


@pytest.mark.parametrize("name", [*CURRENT_VALUE_REFERENCES, *CURRENT_STATE_REFERENCES])
def test_kemophone_current_values_match_files(name, kemophone, kemophone_files):
    (study, features), (file, compute_reference) = (
        kemophone,
        (CURRENT_VALUE_REFERENCES | CURRENT_STATE_REFERENCES)[name],
    )
    table, is_participant = pd.read_csv(kemophone_files / "P01" / f"{file}.csv"), study.reports["participant"] == "P01"
    series = compute_reference(table).astype(float).set_axis(table.timestamp.astype(np.int64)).dropna()
    expected = series.asof(study.reports["time"][is_participant] - 1).to_numpy()
    actual = features.loc[is_participant, f"{name}#now" if "#" in name else f"{name}#value#now"].astype(float)
    np.testing.assert_allclose(actual, np.nan_to_num(expected) if "#" in name else expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "file", "compute_amounts"),
    [
        ("messages.sent", "MessageEvent", lambda table: table.messageBox == "SENT"),
        ("media.image", "MediaEvent", lambda table: table.mimetype.str.startswith("image")),
        ("calls.duration", "CallEvent", lambda table: table.duration / 1000),
    ],
)
def test_kemophone_previous_day_sums_match_files(name, file, compute_amounts, kemophone, kemophone_files):
    study, features = kemophone
    table = pd.read_csv(kemophone_files / "P01" / f"{file}.csv")
    available_at = pd.to_datetime(table.timestamp + table.get("duration", 0), unit="ms") + pd.Timedelta(hours=9)
    assert (
        features[f"{name}#sum#yesterday_06-24h"][40]
        == compute_amounts(table)[(available_at.dt.day == 10) & (available_at.dt.hour >= 6)].sum()
    )
    assert pd.Timestamp(study.reports["time"][40], unit="ms", tz="Asia/Seoul").day == 11


def test_kemophone_sleep_is_longest_screen_off_interval(kemophone, kemophone_files):
    study, features = kemophone
    screen = pd.read_csv(kemophone_files / "P01" / "ScreenEvent.csv").query("type != 'UNLOCK'")
    screen["hours"] = -screen.timestamp.diff(-1) / 3.6e6
    age_ms = study.reports["time"][40] - screen.timestamp
    screen_off_intervals = screen[(screen.type == "OFF") & age_ms.between(0, 864e5)]
    assert features["sleep#hours#last_night"][40] == pytest.approx(screen_off_intervals.hours.max(), abs=0.35)


def test_tesserae_has_one_window_per_participant(tmp_path):
    Tesserae(people=10).write(tmp_path)
    result = evaluate(
        "task=forecast", "data=tesserae", f"data.path={tmp_path}", "model=own_mode", "preprocessing.classes=3"
    )
    assert list(result.predictions.groupby("participant")["origin"].nunique()) == [1] * 10
    first_prediction = result.predictions.iloc[0]
    dailies = pd.read_csv(next((tmp_path / first_prediction.participant).rglob("*Dailies*")))
    assert first_prediction.y_true == {1: 0, 2: 1, 3: 1, 4: 2, 5: 2}[dailies.stress[34 + first_prediction.horizon]]
    assert result.metrics["synthetic"]


def test_aware_example_is_inspected_and_evaluated(stresspipe, demo_files, tmp_path):
    def read_all_participants(name, **new_names):
        tables = [pd.read_csv(path).assign(device_id=path.parent.name) for path in demo_files.glob(f"*/{name}.csv")]
        return pd.concat(tables).rename(columns={"time": "timestamp"} | new_names)

    responses = read_all_participants(
        "reports", time="double_esm_user_answer_timestamp", prompted="timestamp", stress="esm_user_answer"
    )
    # AWARE writes 0 as the time of a prompt that was never answered.
    responses.loc[responses.esm_user_answer.isna(), "double_esm_user_answer_timestamp"] = 0
    tables = {
        "esms": pd.concat(
            [responses.assign(esm_trigger="stress"), responses.assign(esm_trigger="company", esm_user_answer="alone")]
        ),
        "screen": read_all_participants("screen").assign(
            screen_status=lambda table: (table.screen == "on").astype(int)
        ),
        "locations": read_all_participants("gps", latitude="double_latitude", longitude="double_longitude"),
        "calls": read_all_participants("calls", seconds="call_duration").assign(call_type=1, trace=""),
        "plugin_google_activity_recognition": read_all_participants("activity", activity="activity_name"),
        "battery": read_all_participants("wristband", heart_rate="battery_level").assign(battery_status=3),
    }
    directory = shutil.copytree(ROOT / "examples" / "aware", tmp_path / "aware")
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    inspection = stresspipe("action=inspect", "data=study", f"data.path={directory}")
    assert inspection.read_json("inspection")["notes"] == []
    assert {"phone.activity#is=walking#now", "phone.screen#is=off#now"} <= set(inspection.read_parquet("features"))
    assert stresspipe("data=study", f"data.path={directory}", "experiment=g4/sleep").read_json()["auc"] > 0.55


def test_deepstress_baselines_match_reference_values(real_data):
    overrides = ("model=last_label", "features.sensors=false", "features.last_label=true")
    result = evaluate("data=deepstress", f"data.path={real_data}/deepstress", *overrides)
    metrics = result.metrics
    assert (metrics["rows"], metrics["folds"], result.predictions["y_true"].sum()) == (13_134, 24, 2924)
    assert (metrics["accuracy"], metrics["auc"]) == pytest.approx((0.8015, 0.6513), abs=1e-4)
    assert metrics["baselines"]["last_answer"]["auc"] == pytest.approx(0.7186, abs=1e-4)


def test_deepstress_reads_optional_app_logs(tmp_path):
    directory, start = tmp_path / "dataset" / "P02", 1_680_000_000_000
    directory.mkdir(parents=True)
    (directory / "esm.csv").write_text(f"timestamp,stress\n{start + 60_000},4\n")
    events = f"{start},a,ACTIVITY_RESUMED,False\n{start + 20_000},a,ACTIVITY_PAUSED,False\n"
    (directory / "app_usage_event.csv").write_text("timestamp,packageName,type,isSystemApp\n" + events)
    assert (
        extract_features(open_study("data=deepstress", f"data.path={tmp_path}"))["apps.unknown_seconds#sum#last_15min"][
            0
        ]
        == 20
    )


def test_studentlife_applies_scale_clock_offset_and_gps_layout(tmp_path):
    start = 1_364_400_000
    (tmp_path / "Stress").mkdir()
    (tmp_path / "gps").mkdir()
    responses = [{"level": "3", "resp_time": start + 14_400 + 900}, {"null": "1", "resp_time": start}]
    (tmp_path / "Stress" / "Stress_u00.json").write_text(json.dumps(responses))
    header = "time,provider,network_type,accuracy,latitude,longitude,altitude,bearing,speed,travelstate\n"
    (tmp_path / "gps" / "gps_u00.csv").write_text(
        header + f"{start},gps,,9,43.70,-72,0,0,0,,\n{start + 600},gps,,9,43.71,-72,0,0,0,moving,\n"
    )
    study = open_study("data=studentlife", f"data.path={tmp_path}")
    assert study.reports[["time", "level"]].to_numpy().tolist() == [[(start + 900) * 1000, 5]]
    assert extract_features(study)["location.distance#sum#last_15min"][0] == pytest.approx(1112, abs=1)


def test_studentlife_counts_and_survey_scores_match_reference_values(real_data):
    study = open_study("data=studentlife", f"data.path={real_data}/studentlife")
    assert (len(study.reports), study.reports["participant"].nunique()) == (2125, 48)
    assert study.dropped["repeated submissions"] == 2157 - 2125
    assert study.dropped["unanswered prompts"] == 241
    # Summed item by item from the participant's row.
    assert study.survey.loc["u00", ["pss", "extraversion"]].tolist() == [24, 30]


def test_inspect_detects_studentlife_clock_offset(stresspipe, real_data):
    overrides = ("action=inspect", "data=studentlife", f"data.path={real_data}/studentlife")
    assert "data.clock_offset_hours=-4" in stresspipe(*overrides, "data.clock_offset_hours=0").out
    assert "clock" not in stresspipe(*overrides).out.split("Saved in")[0]
