"""Helpers that several test modules of `stresspipe.io` share."""

import numpy as np
import pandas as pd

from stresspipe import Study
from tests.support import synthetic_exports
from tests.support.helpers import open_study
from tests.support.synthetic_exports import END

RESPONSES = [("kim", "06-02 09:10", 4), ("kim", "06-03 09:20", 1)]
RESPONSE_TIMES = ["2024-03-31 00:30", "2024-03-31 05:00", "2024-03-31 11:45:30", "2024-03-31 11:55:30"]
LAST_RESPONSE_TIME = pd.Timestamp(RESPONSE_TIMES[-1], tz=synthetic_exports.TIMEZONE)


def read_responses(path, *overrides):
    return open_study("data=diary", f"data.path={path}", "data.timezone=Europe/Oslo", *overrides).reports


def draw_local_times(rng, count=30):
    """Draw naive times from 05:00 to 24:00, so that none falls in a daylight saving transition."""
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.sort(rng.choice(365, count, replace=False)), "D")
    return days + pd.to_timedelta(rng.integers(5 * 3600, 24 * 3600, count), "s")


def parse_response_times(texts, timezone, **config):
    study = Study.from_frames(
        pd.DataFrame({"participant": "a", "time": texts, "stress": 1}), timezone=timezone, **config
    )
    return list(pd.to_datetime(study.reports["time"], unit="ms", utc=True))


def open_written_export(directory, write, until=END, **options):
    """Open a study with a diary and the export that `write` creates from the records available before `until`."""
    write(directory / "ann", until, **options)
    (directory / "reports.csv").write_text(
        "participant,time,stress\n" + "".join(f"ann,{time},2\n" for time in RESPONSE_TIMES)
    )
    name = write.__name__.removeprefix("write_").removeprefix("native_")
    export = f"{{format: {name}, files: '{'ann' if name == 'aware' else '{participant}'}'}}"
    (directory / "study.yaml").write_text(
        f"timezone: {synthetic_exports.TIMEZONE}\nfiles: reports.csv\nexports: {{it: {export}}}"
    )
    return open_directory(directory)


def open_directory(directory):
    return open_study("data=study", f"data.path={directory}")


def read_export_streams(*args, **options):
    return open_written_export(*args, **options).person("ann").streams
