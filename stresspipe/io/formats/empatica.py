"""Readers of Empatica wristband data: E4 CSV files and EmbracePlus Avro files. Timestamps are Unix milliseconds."""

import re
from itertools import pairwise
from typing import IO, Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
lazy import fastavro
lazy from fastavro.schema import SchemaParseException

from stresspipe.factor import Factor, Positive
from stresspipe.sensors.streams import SECOND

# A session's start: Unix seconds, or in some published copies a date in UTC. No sample is as large.
_NEXT_SESSION_START = re.compile(rb"\n0000(?=00000|-00-00)")
# With every digit a zero, the search is for a literal, which is many times faster.
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_MIN_E4_START_SECONDS = pd.Timestamp("2013-01-01").timestamp()
_MICROSECONDS_PER_MS, _NANOSECONDS_PER_MS = 1e3, 1e6
_MIN_CONVERSION_FACTOR_VERSION = (6, 5)


class E4Signal(Factor):
    """Reader of a regularly sampled E4 signal: a row with the start time, a row with the rate in Hz, then samples.

    Parameters
    ----------
    columns : list of str
        The names of the signal's channels. The table has these columns and `time`.
    unit : float, default=1
        The scale factor by which the samples are multiplied.
    """

    columns: list[str]
    unit: Positive = 1

    def read(self, name: str, file: IO[bytes]) -> pd.DataFrame:
        frames = []
        for start, body in _split_sessions(file.read()):
            rate_row, _, samples = body.partition(b"\n")
            values = _parse_samples(samples, self.columns) * self.unit
            rate_hz = float(rate_row.split(b",")[0]) if len(values) else 1
            if not rate_hz > 0:
                raise ValueError(f"its second row is {rate_hz}. Expected a positive sampling rate.")
            frames.append(values.assign(time=_round_to_milliseconds(start + np.arange(len(values)) / rate_hz)))
        return pd.concat(frames)


class E4Beats(Factor):
    """Reader of the E4's inter-beat intervals (IBI.csv).

    Each row has a beat's seconds since the start, and the interval that ends at that beat. The table has the columns
    `time` and `ms`, the interval in milliseconds.
    """

    def read(self, name: str, file: IO[bytes]) -> pd.DataFrame:
        frames = []
        for start, body in _split_sessions(file.read()):
            intervals = _parse_samples(body, ["since_start", "seconds"])
            times = _round_to_milliseconds(start + intervals["since_start"])
            frames.append(pd.DataFrame({"time": times, "ms": intervals["seconds"] * SECOND}))
        return pd.concat(frames)


class EmbracePlus(Factor):
    """Reader of one stream of EmbracePlus raw data. Each stream has its own start time and sampling rate.

    Parameters
    ----------
    stream : {"bvp", "eda", "temperature", "steps", "accelerometer", "systolicPeaks"}
        The stream to read, into the columns `time` and `value`. The accelerometer gives `x`, `y` and `z` in g
        instead of `value`. Systolic peaks give inter-beat intervals in milliseconds.
    """

    stream: Literal["bvp", "eda", "temperature", "steps", "accelerometer", "systolicPeaks"]

    def read(self, name: str, file: IO[bytes]) -> pd.DataFrame:
        try:
            return pd.concat([self._parse_record(record) for record in fastavro.reader(file)])
        except (LookupError, TypeError, AttributeError, OverflowError, MemoryError, SchemaParseException) as error:
            raise ValueError(f"it is not the raw data of an EmbracePlus ({error!r}).") from error

    def _parse_record(self, record: Any) -> pd.DataFrame:
        stream = record["rawData"][self.stream]
        if self.stream == "systolicPeaks":
            peaks = np.array(stream["peaksTimeNanos"], dtype=np.int64)
            return pd.DataFrame(
                {"time": np.rint(peaks[1:] / _NANOSECONDS_PER_MS), "value": np.diff(peaks) / _NANOSECONDS_PER_MS}
            )
        if self.stream == "accelerometer":
            frame = pd.DataFrame({axis: stream[axis] for axis in "xyz"}, dtype=float)
            if len(frame):
                frame *= _compute_g_per_count(stream["imuParams"], record["schemaVersion"])
        else:
            frame = pd.DataFrame({"value": stream["values"]}, dtype=float)
        # A step count is available only at the end of its sampling interval.
        sample_indices = np.arange(len(frame)) + (self.stream == "steps")
        seconds = sample_indices / (stream["samplingFrequency"] or 1)
        return frame.assign(time=np.rint(stream["timestampStart"] / _MICROSECONDS_PER_MS + seconds * SECOND))


def _compute_g_per_count(imu_params: dict[str, float], version: dict[str, int]) -> float:
    """Compute the acceleration in g of one digital count, for the Avro schema `version`."""
    if (version["major"], version["minor"]) >= _MIN_CONVERSION_FACTOR_VERSION:
        return imu_params["conversionFactor"]
    return (imu_params["physicalMax"] - imu_params["physicalMin"]) / (
        imu_params["digitalMax"] - imu_params["digitalMin"]
    )


def _split_sessions(content: bytes) -> list[tuple[float, bytes]]:
    """Split a file into sessions, each as its start in Unix seconds and the rows below it.

    The start is NaN if the device's clock had not been set.
    """
    boundaries = [
        0,
        *(match.start() + 1 for match in _NEXT_SESSION_START.finditer(content.translate(_DIGITS_TO_ZERO))),
        len(content),
    ]
    sessions = []
    for offset, stop in pairwise(boundaries):
        start_row, _, body = content[offset:stop].partition(b"\n")
        text = start_row.split(b",")[0].decode("utf-8-sig").strip()
        start = float(text or 0) if re.fullmatch(r"-?[\d.]*", text) else pd.Timestamp(text).timestamp()
        sessions.append((start if start > _MIN_E4_START_SECONDS else np.nan, body))
    return sessions


def _parse_samples(rows: bytes, columns: list[str]) -> pd.DataFrame:
    if not rows.strip():
        return pd.DataFrame(columns=columns, dtype=float)
    read_options = csv.ReadOptions(column_names=columns, use_threads=False)
    convert_options = csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.float64()))
    return csv.read_csv(pa.BufferReader(rows), read_options, convert_options=convert_options).to_pandas()


def _round_to_milliseconds(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * SECOND)
