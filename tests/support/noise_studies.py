"""A study whose responses are independent noise, written in each supported format.

Every sensor reacts to a response only after it. A reader that makes a row available too early, that places a response
too late, or that reads a response twice therefore lets a model predict it.
"""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import fastavro
import numpy as np
import pandas as pd

from tests.support.synthetic_beiwe import SLIDER, Phone
from tests.support.synthetic_exports import infer_avro_schema

ZONE = "Europe/Vienna"
PARTICIPANT_COUNT, DAY_COUNT = 6, 50
SECOND, MINUTE, HOUR, DAY = (pd.Timedelta(1, unit) for unit in ("s", "min", "h", "D"))
MIDNIGHTS = pd.date_range("2025-05-05", periods=DAY_COUNT, tz=ZONE)
FITBIT_FORMAT, ISO_FORMAT, PLAIN_FORMAT = "%m/%d/%y %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S"


@dataclass
class Participant:
    """One response a day, at `times` in UTC."""

    id: str
    times: pd.DatetimeIndex
    responses: np.ndarray
    rng: np.random.Generator

    def measure(self, step, count=3, is_summary=True):
        """Return values from 50 to 110 at clock-aligned times, `count` steps to either side of each response.

        A summary covers the step from its time on, and so reacts if the response falls within it.
        """
        step = pd.Timedelta(step)
        offsets = np.tile(np.arange(-count, count + 1), DAY_COUNT)
        times = self.times.floor(step).repeat(2 * count + 1) + offsets * step
        reacts = offsets >= 0 if is_summary else offsets > 0
        return pd.Series(self._add_noise(np.where(reacts, self.responses.repeat(2 * count + 1), 3)), times)

    def measure_days(self):
        return pd.Series(self._add_noise(self.responses), MIDNIGHTS)

    def _add_noise(self, responses):
        return 45 + 10 * responses + self.rng.integers(-5, 16, len(responses))


def generate_participants(seed=0):
    rng, participants = np.random.default_rng(seed), []
    for number in range(PARTICIPANT_COUNT):
        # No response falls on a multiple of 5 seconds, where an epoch would start.
        seconds = 5 * rng.integers(9 * 720, 17 * 720, DAY_COUNT) + 2
        times = (MIDNIGHTS + seconds * SECOND).tz_convert("UTC")
        participants.append(Participant(f"n{number}", times, rng.choice([1, 2, 4, 5], DAY_COUNT), rng))
    return participants


def to_milliseconds(times):
    return times.as_unit("ms").asi8


def format_local(times, spelling=PLAIN_FORMAT, zone=ZONE):
    return times.tz_convert(zone).strftime(spelling)


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def write_table(path, columns, preamble="", **options):
    write_text(path, preamble + pd.DataFrame(columns).to_csv(index=False, **options))


def write_mpath(directory, who):
    offset = 7200
    seconds = to_milliseconds(who.times) // 1000 + offset
    times = {"timeStampSent": seconds - 90, "timeStampStart": seconds, "timeStampStop": seconds + 20}
    columns = {"connectionId": who.id, "questionListName": "main", **times, "timeZoneOffset": offset}
    write_table(directory / "responses.csv", columns | {"stress": who.responses}, "\ufeff", sep=";")


def write_qualtrics(directory, who):
    zone = "Asia/Singapore"
    import_ids = [{"ImportId": "endDate", "timeZone": zone}, *({"ImportId": name} for name in ("status", "x", "QID1"))]
    questions = ["End Date", "Response Type", "Reference", "How stressed?"]
    headers = [questions, [json.dumps(cell, separators=(",", ":")) for cell in import_ids]]
    times = format_local(who.times, zone=zone)
    rows = [[time, "IP Address", who.id, response] for time, response in zip(times, who.responses, strict=True)]
    table = pd.DataFrame(headers + rows, columns=["EndDate", "Status", "ExternalReference", "stress"])
    write_table(directory / "responses.csv", table)


def write_redcap(directory, who):
    form = {"redcap_repeat_instrument": "diary", "redcap_repeat_instance": np.arange(DAY_COUNT) + 1}
    columns = {"record_id": who.id, **form, "diary_timestamp": format_local(who.times), "stress": who.responses}
    write_table(directory / "responses.csv", columns | {"diary_complete": 2})


def write_beiwe(directory, who, platform):
    phone = Phone(directory, platform)
    for time, response in zip(who.times, who.responses, strict=True):
        phone.submit(time, {SLIDER: response})


def write_empatica_e4(directory, who):
    """Each file holds a session of a minute around every response."""

    def write_signal(name, rate, scale, delay=0):
        sessions = []
        for time, response in zip(who.times, who.responses, strict=True):
            seconds = np.arange(delay * rate, 60 * rate) / rate
            values = 10 * np.where(seconds >= 30, response, 3) + who.rng.integers(45, 56)
            sessions += [time.timestamp() - 30 + delay, rate, *(values * scale).round(2)]
        write_text(directory / f"{name}.csv", "".join(f"{cell}\n" for cell in sessions))

    write_signal("EDA", 4, 0.05)
    write_signal("HR", 1, 1, delay=10)
    lines = []
    for time, response in zip(who.times, who.responses, strict=True):
        intervals = np.repeat([0.75, 1.05 - 0.1 * response], 39)
        lines.append(f"{time.timestamp() - 29.5}, IBI")
        lines += [f"{end:.3f},{length:.3f}" for end, length in zip(intervals.cumsum(), intervals, strict=True)]
    write_text(directory / "IBI.csv", "\n".join(lines))


def write_embraceplus(directory, who):
    for name, column in (("pulse-rate", "pulse_rate_bpm"), ("prv", "prv_rmssd_ms")):
        minutes = who.measure("1min")
        path = directory / f"digital_biomarkers/aggregated_per_minute/1-1-{who.id}_2025-05-05_{name}.csv"
        write_table(path, {"timestamp_unix": to_milliseconds(minutes.index), column: minutes.to_numpy()})
    steps, records = who.measure("5s"), []
    for start, counts in zip(steps.index[::7], steps.to_numpy().reshape(-1, 7).tolist(), strict=True):
        stream = {"timestampStart": start.value // 1000, "samplingFrequency": 0.2, "values": counts}
        records.append({"rawData": {"steps": stream}})
    with (directory / "raw.avro").open("wb") as file:
        fastavro.writer(file, infer_avro_schema(records[0], "Session"), records)


def write_fitbit_json(directory, who):
    def write_records(name, series, zone, wrap=str):
        times = format_local(series.index, FITBIT_FORMAT, zone)
        records = [{"dateTime": time, "value": wrap(value)} for time, value in zip(times, series.tolist(), strict=True)]
        write_text(directory / f"Takeout/Fitbit/Global Export Data/{name}-2025-05-05.json", json.dumps(records))

    write_records("heart_rate", who.measure("5s", is_summary=False), "UTC", lambda bpm: {"bpm": bpm, "confidence": 2})
    write_records("steps", who.measure("1min"), "UTC")
    write_records("calories", who.measure("1min"), ZONE)
    write_records("resting_heart_rate", who.measure_days(), ZONE, lambda bpm: {"value": bpm})


def write_fitbit_csv(directory, who):
    rmssd = "root mean square of successive differences milliseconds"
    days = who.measure_days()
    for name, column, series in (
        ("heart_rate_2025-05-05", "beats per minute", who.measure("5s", is_summary=False)),
        ("steps_2025-05-01", "steps", who.measure("1min")),
        ("calories_2025-05-01", "calories", who.measure("1min")),
        ("heart_rate_variability_2025-05-05", rmssd, who.measure("5min")),
        # A local date is written as midnight UTC.
        ("daily_resting_heart_rate", "beats per minute", days.tz_localize(None)),
    ):
        columns = {"timestamp": series.index.strftime(ISO_FORMAT), column: series.to_numpy(), "data source": "Charge 6"}
        write_table(directory / f"Takeout/Google Health/Physical Activity_GoogleData/{name}.csv", columns)


def write_labfront(directory, who):
    for stream, column, series, constants in (
        ("device-heart-rate", "beatsPerMinute", who.measure("10s", is_summary=False), {}),
        ("device-step", "steps", who.measure("1min")[: 7 * DAY_COUNT // 2], {"durationInMs": 60}),
        ("connect-epoch", "steps", who.measure("15min", 1)[3 * DAY_COUNT // 2 :], {"activityType": "WALKING"}),
        ("connect-stress", "stressLevel", who.measure("3min") - 20, {}),
        ("connect-daily-summary", "restingHeartRateInBeatsPerMinute", who.measure_days(), {}),
    ):
        columns = {"unixTimestampInMs": to_milliseconds(series.index), **constants, column: series.to_numpy()}
        preamble = "Header Length,5\nPowered by Labfront\nDocumentation,none\nprojectId,participantId\n1,2\n\n"
        write_table(directory / f"garmin-{stream}/000000_garmin-{stream}.csv", columns, preamble)


def write_apple_health(directory, who):
    records = []
    for kind, unit, series, length in (
        ("HeartRate", "count/min", who.measure("1min", is_summary=False), 0 * SECOND),
        ("StepCount", "count", who.measure("10min"), 10 * MINUTE),
        ("RestingHeartRate", "count/min", who.measure_days(), DAY - SECOND),
    ):
        starts, ends = (format_local(series.index + shift, PLAIN_FORMAT + " %z") for shift in (0 * SECOND, length))
        attributes = f'type="HKQuantityTypeIdentifier{kind}" sourceName="Watch" unit="{unit}"'
        for start, end, value in zip(starts, ends, series, strict=True):
            records.append(f'<Record {attributes} startDate="{start}" endDate="{end}" value="{value}"/>')
    content = "\n".join(['<?xml version="1.0"?>', "<HealthData>", *records, "</HealthData>"])
    write_text(directory / "apple_health_export/export.xml", content)


def write_aware(directory, who):
    """A call begins before each response and lasts beyond it, for longer after a higher response."""
    starts, seconds = to_milliseconds(who.times) - 20_000, 60 * who.responses
    is_ios = int(who.id[-1]) % 2
    stages = [(starts - 5000, 1, 0), (starts, 2, 5), (starts + 1000 * seconds, 4, seconds)]
    calls = pd.concat(
        pd.DataFrame({"timestamp": times, "call_type": code, "call_duration": duration, "trace": starts})
        for times, code, duration in (stages if is_ios else [(starts, 1, seconds)])
    )
    battery = who.measure("1min", is_summary=False)
    times = {"timestamp": to_milliseconds(battery.index), "device_id": who.id}
    write_table(directory / "calls.csv", calls.assign(device_id=who.id))
    write_table(directory / "battery.csv", times | {"battery_status": 3, "battery_level": battery.to_numpy() - 20})
    activities = np.where(battery > 85, '["walking"]', '["stationary"]')
    write_table(directory / "plugin_ios_activity_recognition.csv", times | {"activities": activities})


def write_globem(directory, who):
    hours, days = who.times.tz_convert(ZONE).hour, who.measure_days().to_numpy()
    columns = {"pid": who.id, "date": MIDNIGHTS.date, "f_steps:sum:allday": days, "f_steps:sum:7dhist": days}
    for segment, end_hour in (("night", 6), ("morning", 12), ("afternoon", 18), ("evening", 24)):
        columns[f"f_steps:sum:{segment}"] = np.where(hours < end_hour, days, 80)
    write_table(directory / "steps.csv", columns)


def write_rapids(directory, who):
    """Each event segment covers the hour around a response."""
    columns = {
        "local_segment_label": [f"survey{number + 1}" for number in range(DAY_COUNT)],
        "local_segment_start_datetime": format_local(who.times - HOUR / 2),
        "local_segment_end_datetime": format_local(who.times + HOUR / 2),
        "phone_screen_rapids_countepisodeunlock": who.measure_days().to_numpy(),
    }
    write_table(directory / "all_sensor_features.csv", columns)


BEIWE_KEYS = {"format": "beiwe", "columns": {"stress": SLIDER.text}}
APP_WRITERS = {
    "mpath": (write_mpath, {"format": "mpath"}),
    "qualtrics": (write_qualtrics, {"format": "qualtrics"}),
    "redcap": (write_redcap, {"format": "redcap", "columns": {"time": "diary_timestamp"}}),
    "beiwe_ios": (partial(write_beiwe, platform="ios"), BEIWE_KEYS),
    "beiwe_android": (partial(write_beiwe, platform="android"), BEIWE_KEYS),
}
EXPORT_WRITERS = {
    "empatica_e4": (write_empatica_e4, {"format": "empatica_e4"}),
    "embraceplus": (
        write_embraceplus,
        {"format": "embraceplus", "sensors": dict.fromkeys(("eda", "pulse", "beats", "temperature", "acceleration"))},
    ),
    "fitbit_json": (write_fitbit_json, {"format": "fitbit"}),
    "fitbit_csv": (write_fitbit_csv, {"format": "fitbit"}),
    "labfront": (write_labfront, {"format": "labfront"}),
    "apple_health": (write_apple_health, {"format": "apple_health"}),
    "aware": (write_aware, {"format": "aware"}),
    "rapids_globem": (write_globem, {"format": "rapids"}),
    "rapids_events": (write_rapids, {"format": "rapids"}),
}


def write_noise_study(directory: Path, layout: str, seed=0, **export_keys):
    """Write a survey app's files beside a plain sensor, or a device's export beside a plain diary."""
    write_files, keys = (APP_WRITERS | EXPORT_WRITERS)[layout]
    for who in generate_participants(seed):
        write_files(directory / who.id, who)
        if layout in APP_WRITERS:
            pulse = who.measure("20min", 20, is_summary=False)
            write_table(directory / who.id / "pulse.csv", {"at": to_milliseconds(pulse.index), "bpm": pulse.to_numpy()})
        else:
            write_table(
                directory / who.id / "responses.csv", {"time": format_local(who.times), "stress": who.responses}
            )
    description = {"timezone": ZONE} | ({} if keys is BEIWE_KEYS else {"files": "{participant}/responses.csv"})
    if layout in APP_WRITERS:
        pulse_keys = {"kind": "features", "files": "{participant}/pulse.csv", "time": "at", "columns": ["bpm"]}
        description |= keys | {"sensors": {"device": pulse_keys | {"period": "none"}}}
    else:
        description["exports"] = {"device": keys | {"files": "{participant}"} | export_keys}
    write_text(directory / "study.yaml", json.dumps(description))
