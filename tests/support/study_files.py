"""Writing a small study to disk, and reading its responses and sensor rows back as plain values."""

import pandas as pd

from stresspipe.data.spec import describe
from stresspipe.data.study import Study

TIMEZONE = "Europe/Vienna"
ONE_RESPONSE = "participant,time,stress\nkim,2025-06-03 12:00,3\n"


def write_files(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def open_diary(directory, content, name="diary.csv", **keys):
    """Open a study whose responses are `content`, or with None the existing file `name`."""
    write_files(directory, {} if content is None else {name: content})
    return Study(describe({"path": str(directory), "files": name, "timezone": TIMEZONE} | keys))


def open_sensor(directory, content, name="kim_x.csv", responses=ONE_RESPONSE, **keys):
    """Open a study with the one sensor `x`, whose file is `content`."""
    write_files(directory, {} if content is None else {name: content})
    sensor = {"kind": "level", "files": name.replace("kim", "{participant}")} | keys
    return open_diary(directory, responses, sensors={"x": sensor})


def format_times(times, zone=TIMEZONE):
    """Format Unix milliseconds as local times, with a period's last millisecond rounded up to its end."""
    local_times = pd.to_datetime(pd.Series(times), unit="ms", utc=True).dt.round("s").dt.tz_convert(zone)
    return local_times.dt.strftime("%m-%d %H:%M:%S").str.removesuffix(":00").tolist()


def list_responses(study, zone=TIMEZONE):
    reports = study.reports
    return list(zip(reports["participant"], format_times(reports["time"], zone), reports["level"], strict=True))


def list_sensor_rows(study, column, participant="kim"):
    """List each row's availability time and value."""
    recording = study.sensors["x"].read(participant)[0]
    return list(zip(format_times(recording.times), recording.table[column], strict=True))
