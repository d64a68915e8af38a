"""Writers of one synthetic participant's data in each device's export format, as available before `until`."""

import json
import zipfile

import fastavro
import numpy as np
import pandas as pd

TIMEZONE = "Europe/Oslo"
# Daylight saving time starts in the second night.
START = pd.Timestamp("2024-03-29 22:00", tz="UTC")
END = START + pd.Timedelta("2D")
MINUTE = pd.Timedelta("1min")
_rng = np.random.default_rng(0)
_times = pd.date_range(START, END, freq="5min", inclusive="left")
# A heart rate is instantaneous, and a step count covers the minute that starts at its timestamp.
EXPECTED_READINGS = pd.DataFrame(
    {"bpm": _rng.integers(50, 120, len(_times)), "steps": _rng.integers(0, 90, len(_times))}, _times
)
NIGHTS = [(START + pd.Timedelta(hours=hour), START + pd.Timedelta(hours=hour + 7)) for hour in (1, 25)]
SESSION = pd.Timestamp("2024-03-31 09:30", tz="UTC")
SESSION_SECONDS = 3600
EDA = (2 + np.sin(np.arange(4 * SESSION_SECONDS) / 300)).round(3)
PPG = np.sin(np.arange(64 * 1800) * 2 * np.pi / 48).round(2)


def to_unix_ms(times):
    return pd.DatetimeIndex(times).as_unit("ms").asi8


def format_local_time(time, time_format):
    return time.tz_convert(TIMEZONE).strftime(time_format)


def _select_heart_rates(until):
    return EXPECTED_READINGS.loc[EXPECTED_READINGS.index < until, "bpm"]


def _select_steps(until):
    return EXPECTED_READINGS.loc[EXPECTED_READINGS.index + MINUTE <= until, "steps"]


def _list_finished_days(until):
    """List the start and the resting heart rate of each local day that ends by `until`."""
    starts = pd.date_range("2024-03-30", periods=3, tz=TIMEZONE)
    return [(starts[day], 55 + day) for day in range(2) if starts[day + 1] <= until]


def _count_samples(rate, until):
    return int(np.clip(np.ceil((until - SESSION).total_seconds() * rate), 0, rate * SESSION_SECONDS))


def _write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_fitbit(directory, until):
    time_format = "%m/%d/%y %H:%M:%S"
    files = {
        "heart_rate": [
            {"dateTime": time.strftime(time_format), "value": {"bpm": bpm, "confidence": 2}}
            for time, bpm in _select_heart_rates(until).items()
        ],
        "steps": [
            {"dateTime": time.strftime(time_format), "value": str(count)}
            for time, count in _select_steps(until).items()
        ],
        "resting_heart_rate": [
            {"dateTime": format_local_time(day, time_format), "value": {"value": bpm}}
            for day, bpm in _list_finished_days(until)
        ],
        "sleep": [
            {
                "startTime": format_local_time(start, "%Y-%m-%dT%H:%M:%S.000"),
                "endTime": format_local_time(end, "%Y-%m-%dT%H:%M:%S.000"),
            }
            for start, end in reversed(NIGHTS)
            if end < until
        ],
    }
    for name, records in files.items():
        _write_text(directory / "Takeout/Fitbit/Global Export Data" / f"{name}-2024-03-30.json", json.dumps(records))


def write_labfront(directory, until):
    def write(stream, times, **columns):
        table = pd.DataFrame({"timezone": TIMEZONE, "unixTimestampInMs": to_unix_ms(times), **columns})
        preamble = "Header Length,5\nPowered by Labfront\nDocumentation,none\nprojectId,participantId\n1,2\n\n"
        _write_text(directory / stream / f"000000_{stream}.csv", preamble + table.to_csv(index=False))

    write(
        "garmin-device-heart-rate",
        _select_heart_rates(until).index,
        beatsPerMinute=_select_heart_rates(until).to_numpy(),
    )
    write("garmin-device-step", _select_steps(until).index, steps=_select_steps(until).to_numpy(), durationInMs=60)
    write(
        "garmin-device-stress",
        _select_heart_rates(until).index,
        stressLevel=np.where(_select_heart_rates(until) > 99, -1, _select_heart_rates(until)),
    )
    days, resting = zip(*_list_finished_days(until), strict=True)
    write("garmin-connect-daily-summary", days, restingHeartRateInBeatsPerMinute=resting)


def write_apple_health(directory, until):
    def render_record(kind, unit, value, start, end, source="Watch"):
        # Every record has the offset of the day of export.
        start, end = (time.tz_convert("+09:00").strftime("%Y-%m-%d %H:%M:%S %z") for time in (start, end))
        times = f'startDate="{start}" endDate="{end}"'
        return f'<Record type="HK{kind}" sourceName="{source}" unit="{unit}" {times} value="{value}"/>'

    heart_rate, steps = "QuantityTypeIdentifierHeartRate", "QuantityTypeIdentifierStepCount"
    records = [
        render_record(heart_rate, "count/min", bpm, time, time) for time, bpm in _select_heart_rates(until).items()
    ]
    for time, count in EXPECTED_READINGS["steps"].items():
        for source, end in (("Watch", time + 0.9 * MINUTE), ("Phone", time + 1.5 * MINUTE)):
            if end < until:
                records.append(render_record(steps, "count", count, time, end, source))
    for start, end in NIGHTS:
        for stage in ("InBed", "AsleepCore") if end < until else ():
            records.append(render_record("CategoryTypeIdentifierSleepAnalysis", "", f"Sleep{stage}", start, end))
    directory.mkdir(parents=True)
    with zipfile.ZipFile(directory / "export.zip", "w") as archive:
        content = (
            f'<?xml version="1.0"?>\n<!DOCTYPE HealthData [<!BROKEN]>\n<HealthData>{"".join(records)}</HealthData>'
        )
        archive.writestr("apple_health_export/eksport.xml", content)
        archive.writestr("apple_health_export/export_cda.xml", "<ClinicalDocument/>")


def write_empatica_e4(directory, until):
    start = SESSION.timestamp()
    signals = {
        "EDA": (4, map(str, EDA)),
        "BVP": (64, map(str, PPG)),
        "TEMP": (4, map(str, EDA + 30)),
        "HR": (1, map(str, 60 + np.arange(SESSION_SECONDS) % 17)),
        "ACC": (32, (f"0,{sample % 5},64" for sample in range(32 * SESSION_SECONDS))),
    }
    for name, (rate, samples) in signals.items():
        preamble = [", ".join([f"{value:f}"] * (3 if name == "ACC" else 1)) for value in (start, rate)]
        _write_text(
            directory / f"{name}.csv", "\n".join([*preamble, *list(samples)[: _count_samples(rate, until)], ""])
        )
    beats = [
        f"{offset_seconds},0.75"
        for offset_seconds in np.arange(1, SESSION_SECONDS, 0.75)
        if start + offset_seconds < until.timestamp()
    ]
    _write_text(directory / "IBI.csv", "\n".join([f"{start:f}, IBI", *beats, ""]))


def infer_avro_schema(value, name):
    if isinstance(value, dict):
        fields = [{"name": key, "type": infer_avro_schema(item, f"{name}_{key}")} for key, item in value.items()]
        return {"type": "record", "name": name, "fields": fields}
    if isinstance(value, list):
        return {"type": "array", "items": infer_avro_schema(value[0], name)}
    return "long" if isinstance(value, int) else "double"


def write_embraceplus(directory, until):
    def build_stream(rate, **values):
        available = {name: list(samples)[: _count_samples(rate, until)] for name, samples in values.items()}
        return {"timestampStart": SESSION.value // 1000, "samplingFrequency": float(rate), **available}

    imu = {"physicalMin": -16, "physicalMax": 16, "digitalMin": -32768, "digitalMax": 32768}
    axes = {axis: [count] * SESSION_SECONDS for axis, count in zip("xyz", (0, 0, 2048), strict=True)}
    peaks = [SESSION.value + beat * 750_000_000 for beat in range(SESSION_SECONDS)]
    raw = {
        "bvp": build_stream(64, values=PPG.tolist()),
        "eda": build_stream(4, values=EDA.tolist()),
        "temperature": build_stream(1, values=(EDA[::4] + 30).tolist()),
        "accelerometer": build_stream(1, **axes) | {"imuParams": imu},
        "steps": build_stream(0.2, values=[3] * (_count_samples(0.2, until) - 1)),
        "systolicPeaks": {"peaksTimeNanos": [peak for peak in peaks if peak < until.value]},
    }
    record = {"schemaVersion": {"major": 6, "minor": 3}, "rawData": raw}
    heart_rates = EXPECTED_READINGS.loc[EXPECTED_READINGS.index + MINUTE <= until, "bpm"]
    minutes = pd.DataFrame({"timestamp_unix": to_unix_ms(heart_rates.index), "pulse_rate_bpm": heart_rates.to_numpy()})
    _write_text(directory / "digital_biomarkers/1-1-A_2024-03-30_pulse-rate.csv", minutes.to_csv(index=False))
    with (directory / "raw.avro").open("wb") as file:
        fastavro.writer(file, infer_avro_schema(record, "Sample"), [record])


def write_aware(directory, until, platform="ios"):
    """Write AWARE tables in which, every hour, the phone is unlocked for ten minutes and has a 100-second call."""
    screen, calls = [], []
    for hour in to_unix_ms(pd.date_range(START + 55 * MINUTE, END, freq="h")).tolist():
        if platform == "ios":
            screen += [(hour, 3), (hour + 600_000, 2)]
            calls += [(hour + offset_ms, stage, length, hour) for offset_ms, stage, length in ((0, 1, 0), (9000, 2, 9))]
            calls += [(hour + 109_000, 4, 100, hour)]
        else:
            screen += [(hour, 1), (hour + 5, 2), (hour + 900, 3), (hour + 600_000, 0), (hour + 600_400, 2)]
            calls += [(hour + 9000, 1, 100, "a hashed number")]
    for name, rows, columns in (
        ("screen", screen, ["screen_status"]),
        ("calls", calls, ["call_type", "call_duration", "trace"]),
    ):
        table = pd.DataFrame(rows, columns=["timestamp", *columns]).assign(device_id="ann")
        _write_text(directory / f"{name}.csv", table[table["timestamp"] < to_unix_ms([until])[0]].to_csv(index=False))


def write_rapids(directory, until):
    rows = []
    for day_index, day in enumerate(pd.date_range("2024-03-30", periods=2)):
        row = {"pid": "ann", "date": day.date(), "f_steps:sum_norm:allday": 0.5}
        for segment, hours in (("night", 6), ("morning", 12), ("allday", 24)):
            has_ended = (day + pd.Timedelta(hours=hours)).tz_localize(TIMEZONE) <= until
            row[f"f_steps:sum:{segment}"] = 100 * hours + day_index if has_ended else None
        rows.append(row)
    _write_text(directory / "steps.csv", pd.DataFrame(rows).to_csv(index=False))


def write_native_rapids(directory, until):
    rows = []
    for day_index, day in enumerate(pd.date_range("2024-03-30", periods=2)):
        for label, hours in (("morning", 12), ("daily", 24)):
            end = day + pd.Timedelta(hours=hours)
            row = {"local_segment_label": label, "local_segment_end_datetime": end - pd.Timedelta("1s")}
            if end.tz_localize(TIMEZONE) <= until:
                rows.append(row | {"fitbit_steps_rapids_sum": 100 * hours + day_index})
    _write_text(directory / "all_sensor_features.csv", pd.DataFrame(rows).to_csv(index=False))


WRITERS = (
    write_fitbit,
    write_labfront,
    write_apple_health,
    write_empatica_e4,
    write_embraceplus,
    write_aware,
    write_rapids,
    write_native_rapids,
)
