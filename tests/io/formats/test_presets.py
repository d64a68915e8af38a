"""Format presets: survey app and device exports give the written values, at their availability times."""

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe import UserError
from stresspipe.io.formats.presets import list_format_names
from stresspipe.steps.features.extraction import Features
from tests.io.helpers import LAST_RESPONSE_TIME, open_directory, open_written_export, read_export_streams
from tests.support import synthetic_exports
from tests.support.helpers import open_study
from tests.support.synthetic_exports import END, EXPECTED_READINGS, SESSION, to_unix_ms

MPATH = """\ufeffconnectionId;timeStampStart;timeZoneOffset;tense;mood_string
501;1711785600;3600;2;\"\"\"Agree\"\"\"
501;;3600
501;0;7200
501;1712008800;7200;5;\"\"\"a; b\"\"\"
"""
QUALTRICS = """EndDate,Status,RecordedDate,ExternalReference,tense
End Date,Response Type,Recorded,Reference,"How tense,
right now?"
"{""ImportId"":""endDate"",""timeZone"":""America/Denver""}","{""ImportId"":""status""}",,,"{""ImportId"":""QID1""}"
2024-03-29 09:00:00,Survey Preview,,501,1
2024-03-30 01:00:00,IP Address,,501,2
2024-03-31 01:00:00,0,,501,-99
2024-04-01 14:00:00,0,,501,5
"""
REDCAP = """study_no,redcap_repeat_instrument,redcap_repeat_instance,age,diary_timestamp,tense
501,,,34,,
501,diary,1,,2024-03-30 08:00:00,2
501,diary,2,,[not completed],
501,diary,3,,2024-04-01 22:00:00,5
"""
EXPECTED_RESPONSES = [("501", pd.Timestamp("2024-03-30 07:00Z"), 2), ("501", pd.Timestamp("2024-04-01 20:00Z"), 5)]


def open_described_study(directory, description):
    (directory / "study.yaml").write_text(f"timezone: Europe/Oslo\n{description}")
    return open_study("data=study", f"data.path={directory}")


def list_utc_responses(study):
    responses = study.reports.assign(time=pd.to_datetime(study.reports["time"], unit="ms", utc=True))
    return list(responses[["participant", "time", "level"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("app", "content", "time_key", "unanswered_count"),
    [("m-Path", MPATH, "", 2), ("qualtrics", QUALTRICS, "", 1), ("REDCap", REDCAP, "time: diary_timestamp, ", 1)],
)
def test_app_export_gives_expected_responses(tmp_path, app, content, time_key, unanswered_count):
    (tmp_path / "export.csv").write_text(content, "utf-8")
    study = open_described_study(tmp_path, f"format: {app}\nfiles: export.csv\ncolumns: {{{time_key}stress: tense}}")
    assert (list_utc_responses(study), study.dropped["unanswered prompts"]) == (EXPECTED_RESPONSES, unanswered_count)


def test_mpath_local_epochs_without_preset_raise(tmp_path):
    (tmp_path / "export.csv").write_text(MPATH, "utf-8")
    with pytest.raises(UserError, match="format=mpath"):
        open_described_study(
            tmp_path, "files: export.csv\ncolumns: {participant: connectionId, time: timeStampStart, stress: tense}"
        )


def test_redcap_intake_form_is_read_as_survey(tmp_path):
    (tmp_path / "export.csv").write_text(REDCAP)
    description = "format: redcap\nfiles: export.csv\ncolumns: {time: diary_timestamp, stress: tense}\n"
    study = open_described_study(tmp_path, description + "survey: {intake: {files: export.csv, columns: [age]}}")
    assert study.survey.to_dict() == {"age": {"501": 34}}


def test_every_export_format_has_a_synthetic_writer():
    assert set(list_format_names("exports")) <= {
        write.__name__.removeprefix("write_") for write in synthetic_exports.WRITERS
    }


@pytest.mark.parametrize("write", synthetic_exports.WRITERS)
def test_export_features_ignore_future_records(write, tmp_path):
    has_physiology = write not in (
        synthetic_exports.write_aware,
        synthetic_exports.write_rapids,
        synthetic_exports.write_native_rapids,
    )
    features = Features(window_minutes=[5], today="whole", yesterday="whole", physiology=has_physiology)
    complete, truncated = (
        features.extract(study, study.reports)
        for study in (
            open_written_export(tmp_path / "complete", write),
            open_written_export(tmp_path / "truncated", write, LAST_RESPONSE_TIME),
        )
    )
    assert complete.filter(like="it.").iloc[-1].notna().mean() > 0.25
    pd.testing.assert_frame_equal(complete[truncated.columns], truncated)
    assert complete.drop(columns=truncated.columns).isna().all().all()


@pytest.mark.parametrize(
    "write", [synthetic_exports.write_fitbit, synthetic_exports.write_labfront, synthetic_exports.write_apple_health]
)
def test_watch_exports_give_equal_streams(write, tmp_path):
    streams = read_export_streams(tmp_path, write)
    heart_rate, steps = streams["it.heart_rate.bpm"], streams["it.steps.count"]
    assert (list(heart_rate.times), list(heart_rate.values)) == (
        list(to_unix_ms(EXPECTED_READINGS.index)),
        list(EXPECTED_READINGS["bpm"]),
    )
    assert list(steps.values) == list(EXPECTED_READINGS["steps"])
    assert set(steps.times - to_unix_ms(EXPECTED_READINGS.index)) <= {54_000, 59_999}
    if write is not synthetic_exports.write_labfront:
        assert list(streams["it.sleep"].times) == list(to_unix_ms([end for _, end in synthetic_exports.NIGHTS]))
        assert list(streams["it.sleep"].values) == [7 * 3600] * 2
    if write is not synthetic_exports.write_apple_health:
        day_ends = to_unix_ms(pd.date_range("2024-03-31", periods=2, tz=synthetic_exports.TIMEZONE)) - 1
        assert list(streams["it.resting_heart_rate.bpm"].times) == list(day_ends)


def test_labfront_drops_stress_codes_and_uses_step_epochs_as_fallback(tmp_path):
    assert list(
        read_export_streams(tmp_path, synthetic_exports.write_labfront)["it.stress_score.stressLevel"].values
    ) == [bpm for bpm in EXPECTED_READINGS["bpm"] if bpm < 100]
    epochs = tmp_path / "ann" / "garmin-connect-epoch" / "0.csv"
    epochs.parent.mkdir()
    during, later = to_unix_ms([SESSION, END + pd.Timedelta("1D")])
    rows = f"{during},WALKING,7000\n{later},WALKING,300\n{later},RUNNING,300\n"
    epochs.write_text("unixTimestampInMs,activityType,steps\n" + rows)
    assert (
        open_directory(tmp_path).person("ann").streams["it.steps.count"].values.sum()
        == EXPECTED_READINGS["steps"].sum() + 600
    )


@pytest.mark.parametrize(
    ("write", "pattern", "message"),
    [
        (synthetic_exports.write_embraceplus, "raw.avro", "raw.avro cannot be read"),
        (synthetic_exports.write_fitbit, "**/steps-*.json", "steps-2024-03-30.json cannot be read"),
        (synthetic_exports.write_apple_health, "export.zip", "is not a complete zip"),
    ],
)
def test_truncated_export_file_raises_with_its_name(write, pattern, message, tmp_path):
    open_written_export(tmp_path, write)
    [path] = (tmp_path / "ann").glob(pattern)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match=message):
        open_directory(tmp_path).person("ann").streams  # noqa: B018


def test_ssaqs_sources_have_plausible_local_hours(real_data):
    study = api.read_study("data=ssaqs", f"data.path={real_data}/ssaqs", "paths.cache=null")
    streams = study.person("10").streams

    def compute_modal_hour(times):
        return np.bincount(pd.to_datetime(times, unit="ms", utc=True).tz_convert(study.zone).hour).argmax()

    assert (len(study.reports), len(study.people)) == (3133, 35)
    assert compute_modal_hour(study.reports["time"].to_numpy()) >= 19
    assert 7 <= compute_modal_hour(streams["steps.steps"].times) <= 20
    assert 0 <= compute_modal_hour(streams["hrv.rmssd"].times) <= 5
    assert 5 <= compute_modal_hour(streams["sleep.overall_score"].times) <= 9
