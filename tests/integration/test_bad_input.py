"""Irregular or invalid files and arguments on the command line: the reference result, or an error naming the cause."""

import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support.helpers import make_diary

TIMEZONE = "Europe/Berlin"
RESPONSES = make_diary()
LOCAL_TIMES = RESPONSES["time"].dt.tz_convert(TIMEZONE)
EPOCH_SECONDS = RESPONSES["time"].dt.as_unit("s").astype(np.int64)


@pytest.fixture
def diary_inspector(stresspipe, tmp_path):
    """A function that writes `content` as the response file, unless it is None, and runs `action=inspect`."""

    def run_inspect(content, *overrides, name="diary.csv", fails=False, timezone=TIMEZONE):
        path = tmp_path / name
        if content is not None:
            content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return stresspipe(
            "action=inspect", "data=diary", f"data.path={path}", f"data.timezone={timezone}", *overrides, fails=fails
        )

    return run_inspect


def assert_reference_features(run):
    features = run.read_parquet("features")
    assert list(features["participant"]) == list(RESPONSES["participant"])
    assert list(features["time"]) == list(RESPONSES["time"])
    assert list(features["y"]) == list(RESPONSES["stress"] > 3)
    assert list(features["time#from=12h#now"]) == list(LOCAL_TIMES.dt.hour.between(12, 14))


def replace_cell(column, value, row=5):
    """Return the responses with one cell replaced. Row 5 is line 7 of the CSV file."""
    table = RESPONSES.assign(time=EPOCH_SECONDS).astype(object)
    table.loc[row, column] = value
    return table


TIMES_BY_FORMAT = {
    "seconds": EPOCH_SECONDS,
    "milliseconds": EPOCH_SECONDS * 1000,
    "exponent": (EPOCH_SECONDS * 1000).map("{:.12e}".format),
    "iso_z": RESPONSES["time"].dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "iso_offsets": LOCAL_TIMES.astype(str),
    "iso_local": LOCAL_TIMES.dt.strftime("%Y-%m-%d %H:%M:%S"),
    "some_offsets": LOCAL_TIMES.astype(str).where(RESPONSES.index % 2 == 0, LOCAL_TIMES.dt.strftime("%Y-%m-%d %H:%M")),
    "day_first": LOCAL_TIMES.dt.strftime("%d.%m.%Y %H:%M"),
    "american": LOCAL_TIMES.dt.strftime("%m/%d/%y %I:%M %p"),
    "month_names": LOCAL_TIMES.dt.strftime("%d %b %Y %H:%M"),
}


@pytest.mark.parametrize("time_format", TIMES_BY_FORMAT)
def test_timestamp_formats_give_equal_features(diary_inspector, time_format):
    assert_reference_features(diary_inspector(RESPONSES.assign(time=TIMES_BY_FORMAT[time_format])))


CSV_TEXT = RESPONSES.to_csv(index=False)
CONTENT_BY_DIALECT = {
    "semicolons and decimal commas": RESPONSES.astype({"stress": float}).to_csv(index=False, sep=";", decimal=","),
    "tabs in UTF-16": RESPONSES.to_csv(index=False, sep="\t").encode("utf-16"),
    "BOM and CRLF": CSV_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "title": "Stress diary, by participant\nExported 2024\n\n" + CSV_TEXT,
    "responses with exponents": RESPONSES.astype({"stress": float}).to_csv(index=False, float_format="%.0E"),
    "blank rows": CSV_TEXT.replace("\n", "\n\n,,\n", 9),
    "header case and spaces": CSV_TEXT.replace("participant,time,stress", " Participant , TIME ,Stress "),
    "trailing commas": CSV_TEXT.replace("\n", ",\n").replace("stress,", "stress", 1),
    "header repeated": CSV_TEXT + CSV_TEXT,
}


@pytest.mark.parametrize("dialect", CONTENT_BY_DIALECT)
def test_csv_dialects_give_equal_features(diary_inspector, dialect):
    assert_reference_features(diary_inspector(CONTENT_BY_DIALECT[dialect]))


def test_cp1252_header_ids_and_responses_are_decoded(diary_inspector):
    participant_ids, labels = (
        {"a": "Jürgen", "b": "Søren", "c": "Zoë"},
        ["détendu", "ça va", "gêné", "stressé", "épuisé"],
    )
    table = RESPONSES.assign(
        participant=RESPONSES["participant"].map(participant_ids), stress=np.array(labels)[RESPONSES["stress"] - 1]
    )
    content = table.rename(columns={"stress": "état"}).to_csv(index=False).encode("cp1252")
    features = diary_inspector(content, "data.columns.stress='état'", f"data.scale={labels}").read_parquet("features")
    assert list(features["participant"]) == list(table["participant"])
    assert list(features["y"]) == list(RESPONSES["stress"] > 3)


@pytest.mark.parametrize("key", ["data.columns.stress=time", "data.columns.items=[time]"])
def test_time_column_as_response_or_item_raises(diary_inspector, key):
    assert "is a time column" in diary_inspector(RESPONSES, key, fails=True).err


def test_xlsx_and_parquet_give_equal_features(diary_inspector, tmp_path):
    RESPONSES.assign(time=LOCAL_TIMES.dt.tz_localize(None)).to_excel(tmp_path / "d.xlsx", index=False, startrow=2)
    RESPONSES.to_parquet(tmp_path / "d.parquet")
    assert_reference_features(diary_inspector(None, name="d.xlsx"))
    assert_reference_features(diary_inspector(None, name="d.parquet"))


def test_date_column_and_non_ascii_path_are_accepted(diary_inspector):
    table = RESPONSES.assign(day=LOCAL_TIMES.dt.date, time=LOCAL_TIMES.dt.strftime("%H:%M"))
    assert "data.columns.date" in diary_inspector(table, fails=True).err
    assert_reference_features(diary_inspector(table, "data.columns.date=day", name="일기 (2).csv"))


def test_duplicates_and_unanswered_prompts_are_counted_in_shuffled_file(diary_inspector):
    unanswered = RESPONSES.head(3).assign(time=RESPONSES["time"] + pd.Timedelta(hours=1), stress=None)
    run = diary_inspector(pd.concat([RESPONSES, RESPONSES.head(7), unanswered]).sample(frac=1, random_state=0))
    assert_reference_features(run)
    dropped = run.read_json("inspection")["dropped"]
    assert (dropped["exact duplicates"], dropped["unanswered prompts"]) == (7, 3)


def test_simultaneous_responses_are_averaged(diary_inspector):
    run = diary_inspector(pd.concat([RESPONSES.assign(stress=2), RESPONSES.head(1).assign(stress=5)]))
    assert run.read_json("inspection")["answers"] == {"1": 0, "2": 119, "3": 0, "4": 1, "5": 0}
    assert run.read_json("inspection")["dropped"]["merged with a simultaneous response"] == 1


def test_response_in_repeated_dst_hour_takes_first_occurrence(diary_inspector):
    run = diary_inspector("participant,time,stress\na,2024-10-27 02:30,4\n", "preprocessing.min_reports=1")
    assert run.read_parquet("features")["time"][0] == pd.Timestamp("2024-10-27 00:30Z")


def test_ambiguous_dates_require_time_format(diary_inspector):
    text = "participant,time,stress\na,01/02/2024 10:00,1\na,03/02/2024 10:00,5\n"
    assert "data.time_format" in diary_inspector(text, fails=True).err
    assert (
        "data.time_format"
        in diary_inspector(RESPONSES.assign(time=LOCAL_TIMES.dt.strftime("%y-%m-%d %H:%M")), fails=True).err
    )
    run_with_format = diary_inspector(text, "data.time_format='%d/%m/%Y %H:%M'", "preprocessing.min_reports=1")
    assert list(run_with_format.read_parquet("features")["time"].dt.day) == [1, 3]


def test_naive_timestamps_require_valid_timezone(diary_inspector):
    assert (
        "data.timezone"
        in diary_inspector(RESPONSES.assign(time=TIMES_BY_FORMAT["iso_local"]), timezone="null", fails=True).err
    )
    assert "Europe/Berlin" in diary_inspector(RESPONSES, timezone="Europe/Berln", fails=True).err


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        (replace_cell("stress", 9), ["diary.csv", "'stress'", "row 7", "'9'"]),
        (replace_cell("stress", 2.5), ["row 7", "'2.5'"]),
        (replace_cell("time", None, row=slice(5, None)), ["row 7", "has no 'time'", "most responses"]),
        (replace_cell("participant", None), ["row 7", "has no 'participant'"]),
        (replace_cell("time", "soon"), ["row 7", "'soon'"]),
        (replace_cell("time", 1_709_300), ["row 7", "1970", "unit"]),
        (replace_cell("time", 1_709_300_000_000), ["row 7", "year 56135", "unit"]),
        (replace_cell("time", 3_000_000_000), ["row 7", "15 years"]),
        (replace_cell("participant", "A"), ["'A' and 'a'", "letter case"]),
        (replace_cell("participant", "a."), ["'a' and 'a.'"]),
        (RESPONSES.rename(columns={"stress": "stres"}), ["diary.csv", "no column 'stress'", "'stres'"]),
        (RESPONSES.assign(Stress=1).rename(columns={"stress": "STRESS"}), ["2 columns named 'stress'"]),
        (CSV_TEXT.replace("\n", ",extra\n", 3).replace(",extra", "", 1), ["row 2 has 4 cells"]),
        (RESPONSES.assign(note="x").to_csv(index=False).replace(",x", ',"x', 1), ["diary.csv cannot be read"]),
        ("", ["no response"]),
        ("participant,time,stress\n", ["no response"]),
        (bytes(range(256)) * 9, ["diary.csv"]),
    ],
    ids=range(17),
)
def test_invalid_response_file_error_names_cause(diary_inspector, content, fragments):
    message = diary_inspector(content, fails=True).err
    assert all(fragment in message for fragment in fragments), message
    assert len(message.splitlines()) == 1


@pytest.mark.parametrize("gigabytes", [2, 5])
def test_file_over_size_limit_raises_before_reading(diary_inspector, tmp_path, gigabytes):
    with (tmp_path / "diary.csv").open("wb") as sparse_file:
        sparse_file.truncate(gigabytes * 10**9)
    assert "limit of" in diary_inspector(None, fails=True).err


def test_participant_count_over_limit_raises(diary_inspector):
    assert "20,000" in diary_inspector(make_diary(range(20_001), days=1), fails=True).err


def test_unusual_ids_stay_text_and_are_escaped(stresspipe, tmp_path):
    participant_ids = ("007", "7", "NA", "김민수", "<b>", "=1+1", "$\\x{$")
    make_diary(participant_ids).to_csv(tmp_path / "d.csv", index=False)
    overrides = ("data=diary", "data.path=d.csv", f"data.timezone={TIMEZONE}")
    run = stresspipe(*overrides, "model=logistic")
    assert set(run.read_parquet()["participant"]) == set(participant_ids)
    assert "<b>" not in (run.output_directory / "report.html").read_text()
    assert "\n'=1+1," in (stresspipe("action=inspect", *overrides).output_directory / "coverage.csv").read_text()


@pytest.fixture
def sensor_inspector(stresspipe, tmp_path):
    """A function that runs `action=inspect` on a study with one sensor, whose file for participant `a` is `content`."""

    def run_inspect(sensor, content, *overrides, fails=False):
        directory = tmp_path / "study"
        directory.mkdir(exist_ok=True)
        RESPONSES.to_csv(directory / "reports.csv", index=False)
        (directory / "x_a.csv").write_text(content if isinstance(content, str) else content.to_csv(index=False))
        study_yaml = (
            f"timezone: {TIMEZONE}\nfiles: reports.csv\nsensors:\n  x: {{files: 'x_{{participant}}.csv', {sensor}}}\n"
        )
        (directory / "study.yaml").write_text(study_yaml)
        return stresspipe("action=inspect", "data=study", f"data.path={directory}", *overrides, fails=fails)

    return run_inspect


CONTINUOUS_SENSOR = "kind: level, columns: [v]"
READINGS = pd.DataFrame(
    {"time": np.repeat(EPOCH_SECONDS[:20], 3) - np.tile([300, 200, 200], 20), "v": np.arange(60) + 0.25}
)


def test_sensor_row_order_and_dialect_do_not_change_features(sensor_inspector):
    expected = sensor_inspector(CONTINUOUS_SENSOR, READINGS).read_parquet("features")
    shuffled = pd.concat([READINGS, READINGS.head(4)]).sample(frac=1, random_state=0)
    run = sensor_inspector(
        CONTINUOUS_SENSOR, "Export\n" + shuffled.to_csv(index=False, sep=";", decimal=",") + "1709300000;NULL\n"
    )
    pd.testing.assert_frame_equal(run.read_parquet("features"), expected)
    assert pd.read_csv(run.output_directory / "coverage.csv")["exact_duplicates"].sum() == 4
    # The recording of a ends after 20 responses, and b and c have none. All three participants are kept.
    assert list(expected["x.v#mean#last_15min"].notna()) == [True] * 20 + [False] * 100


@pytest.mark.parametrize("file_name", ["", "Study.YAML"])
def test_study_yaml_is_found_case_insensitively_and_must_not_be_empty(stresspipe, tmp_path, file_name):
    RESPONSES.to_csv(tmp_path / "reports.csv", index=False)
    command = ("action=inspect", "data=study", f"data.path={tmp_path / file_name}")
    (tmp_path / "Study.YAML").write_text("")
    assert "Study.YAML must hold keys and values" in stresspipe(*command, fails=True).err
    (tmp_path / "Study.YAML").write_text("files: reports.csv")
    assert len(stresspipe(*command).read_parquet("features")) == len(RESPONSES)


def test_study_yaml_with_exact_case_takes_precedence(stresspipe, tmp_path):
    RESPONSES.to_csv(tmp_path / "reports.csv", index=False)
    (tmp_path / "Study.yaml").write_text("files: old.csv")
    (tmp_path / "study.yaml").write_text("files: reports.csv")
    assert len(stresspipe("action=inspect", "data=study", f"data.path={tmp_path}").read_parquet("features")) == len(
        RESPONSES
    )


def test_where_filter_skips_non_numeric_cells_of_other_rows(sensor_inspector):
    rows = f"time,what,v\n{EPOCH_SECONDS[0] - 9},pulse,61\n{EPOCH_SECONDS[0] - 5},mood,fine\n"
    assert (
        sensor_inspector(CONTINUOUS_SENSOR + ", where: {what: pulse}", rows).read_parquet("features")["x.v#value#now"][
            0
        ]
        == 61
    )


def test_days_follow_utc_offset_without_timezone(diary_inspector):
    run = diary_inspector(RESPONSES.assign(time=RESPONSES["time"].dt.tz_convert("Asia/Kolkata")), timezone="null")
    assert "follow +05:30" in run.out
    assert list(run.read_parquet("features")["time"]) == list(RESPONSES["time"])


def test_thousands_separator_is_inferred_from_decimal_commas(sensor_inspector):
    run = sensor_inspector(
        CONTINUOUS_SENSOR, f"time;v;other\n{EPOCH_SECONDS[0] - 9};2.400;71,5\n{EPOCH_SECONDS[1] - 9};980;3\n"
    )
    assert list(run.read_parquet("features")["x.v#value#now"][:2]) == [2400, 980]


@pytest.mark.parametrize("content", ["", "time,v", "time,v\n"])
def test_empty_sensor_file_keeps_participant(sensor_inspector, content):
    run = sensor_inspector(CONTINUOUS_SENSOR, content)
    assert run.read_parquet("features")["x.v#mean#last_15min"].isna().sum() == 120
    assert pd.read_csv(run.output_directory / "coverage.csv").query("sensor == 'x'")["rows"].tolist() == [0, 0, 0]


def test_state_features_are_limited_to_most_frequent_categories(sensor_inspector):
    apps = pd.DataFrame(
        {"time": EPOCH_SECONDS[0] + np.arange(6000) * 60, "app": [f"app{i if i % 2 else 0}" for i in range(6000)]}
    )
    columns = sensor_inspector("kind: state, column: app", apps).read_parquet("features").filter(like="x#is=").columns
    assert len(columns) == 20
    assert "x#is=app0#now" in columns


@pytest.mark.parametrize(
    ("sensor", "content", "fragments"),
    [
        (CONTINUOUS_SENSOR, "time,v\n1709300000,1\n1709300001,high\n", ["x_a.csv", "'v'", "row 3", "'high'"]),
        (CONTINUOUS_SENSOR, 'time,v\n1709300000,"1,234"\n', ["decimal comma or a thousands"]),
        (CONTINUOUS_SENSOR, "time;v\n1709300000;1.234\n", ["decimal point or a thousands"]),
        (CONTINUOUS_SENSOR, "time,w\n1709300000,1\n", ["x_a.csv", "no column 'v'"]),
        ("kind: levl, columns: [v]", READINGS, ["Did you mean 'level'"]),
        ("kind: level, colums: [v]", READINGS, ["data.sensors.x.columns"]),
        ("kind: level, columns: [v", READINGS, ["not valid YAML"]),
        ("_target_: subprocess.run, args: [touch, ran]", READINGS, ["subprocess.run", "not a pipeline class"]),
    ],
    ids=range(8),
)
def test_invalid_sensor_error_names_cause(sensor_inspector, sensor, content, fragments):
    message = sensor_inspector(sensor, content, fails=True).err
    assert all(fragment in message for fragment in fragments), message


def test_inspect_warns_about_timestamps_and_units(sensor_inspector, stresspipe, demo_files, tmp_path):
    assert (
        "Check its timestamps"
        in sensor_inspector(CONTINUOUS_SENSOR, READINGS.assign(time=READINGS["time"] - 10**8)).out
    )
    assert (
        "No row of the sensor 'x' is usable"
        in sensor_inspector(CONTINUOUS_SENSOR + ", valid: [100, 200]", READINGS).out
    )
    assert "Check data.timezone" in sensor_inspector(CONTINUOUS_SENSOR, READINGS, "data.timezone=Pacific/Auckland").out
    file = shutil.copytree(demo_files, tmp_path / "demo") / "S02" / "wristband.csv"
    pd.read_csv(file).eval("heart_rate = heart_rate / 60").to_csv(file, index=False)
    assert "such as 'S02'" in stresspipe("action=inspect", "data.path=demo").out


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        (["modle=svm"], "Did you mean 'model'"),
        (["model=svn"], "Did you mean 'svm'"),
        (["experiment=g1/no_nuetral"], "Did you mean 'g1/no_neutral'"),
        (["features.window_minuets=5"], "Did you mean 'features.window_minutes'"),
        (["+model.max_dept=5"], "Did you mean 'model.max_depth'"),
        (["+sede=5"], "Did you mean 'seed'"),
        (["model=svm", "model.max_depth=5"], "not a key of the chosen model"),
        (["action=inspct"], "Did you mean 'inspect'"),
        (["features.window_minutes=1e9"], "10080"),
        (["task=forecast", "features.horizon_days=100000"], "120"),
        (["model=lstm"], "task=forecast"),
        (["task=forecast", "selection=lasso"], "does not apply"),
        (["data=deepstress"], "needs data.path"),
        (["repeat=x", "seed=1"], "unchanged"),
        (["action=predict"], "needs saved"),
        (["-m", "model=svm,xgbost"], "Did you mean 'xgboost'"),
        (["-m", "model=svm,logistic", "model.c=2"], "Did you mean 'model.C'"),
        (["-m", "model=svm,knn", "model.C=2"], "'model.C' is not a key of the chosen model"),
        (["-m", "experiment=glob(nothing*)"], "matched no experiment"),
        (["table=g3", "data=deepstress", "data.path=nowhere"], "does not exist"),
    ],
    ids=str,
)
def test_invalid_command_prints_one_line_and_creates_no_output_directory(stresspipe, tmp_path, arguments, fragment):
    message = stresspipe(*arguments, fails=True).err
    assert fragment in message
    assert len(message.splitlines()) == 1
    assert not list(tmp_path.glob("outputs/*/*/*"))


def test_wrong_data_directory_error_names_missing_file(stresspipe):
    assert "esm.csv" in stresspipe("data=deepstress", "data.path=.", fails=True).err


def test_user_config_that_shadows_built_in_option_raises(stresspipe, tmp_path):
    (tmp_path / "mine" / "model").mkdir(parents=True)
    (tmp_path / "mine" / "model" / "svm.yaml").write_text("C: 3\n")
    assert "Rename it" in stresspipe("--config-dir", "mine", fails=True).err
