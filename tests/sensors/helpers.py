"""Construction of recordings and signals, and conversion of streams to plain values."""

import numpy as np
import pandas as pd

from stresspipe.sensors.base import Recording
from stresspipe.sensors.signal import Signal


def make_recording(seconds, lookup=None, **columns):
    """Make a recording in UTC with a row at each of `seconds`. A column of strings becomes categorical."""
    table = pd.DataFrame(
        {name: pd.Categorical(cells) if isinstance(cells[0], str) else cells for name, cells in columns.items()}
    )
    return Recording((np.asarray(seconds) * 1000).astype(np.int64), table, "UTC", lookup)


def make_signal(values, rate_hz):
    """Make an evenly sampled signal that starts at time 0."""
    return Signal(np.rint(np.arange(len(values)) * 1000 / rate_hz).astype(np.int64), values, rate_hz)


def list_records(stream):
    """List the time in seconds and the value of each record of a continuous or event stream."""
    return list(zip(stream.times / 1000, stream.values, strict=True))


def list_states(stream):
    """List the category of each record of a state stream."""
    return [stream.categories[code] for code in stream.codes]
