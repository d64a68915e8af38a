"""Studies of labelled time spans, without sensors."""

import pandas as pd

from stresspipe import Study
from tests.support.synthetic_signals import START


def make_span_study(rows, **sampling):
    """Make a study from rows of (participant, start, end, label), with times in seconds after `START`."""
    table = pd.DataFrame(rows, columns=["participant", "start", "end", "stress"])
    table[["start", "end"]] += START
    return Study.from_frames(
        table, scale=[0, 1], timezone="UTC", columns={"start": "start", "end": "end"}, spans=sampling
    )
