"""Decisions and decision logs for tests."""

import pandas as pd

from stresspipe.policies.decision_log import open_decision_log
from stresspipe.sensors.streams import DAY, HOUR, MINUTE

START_TIME = pd.Timestamp("2024-03-30T08:00+01:00").value // 10**6


def make_decisions(participant_ids, period_index=0, **columns):
    """Make the argument of `DecisionLog.append` for an hourly grid from `START_TIME`, with decisions 2 minutes late."""
    decision_time = START_TIME + period_index * HOUR
    defaults = {
        "participant": participant_ids,
        "decision_time": decision_time,
        "time": decision_time + 2 * MINUTE,
        "day": (decision_time + HOUR) // DAY,
        "utc_offset_ms": HOUR,
        "y_prob": 0.75,
        "threshold": 0.6,
        "reason": "alert sent",
        "available": True,
        "alert_probability": 0.5,
        "alert": True,
    }
    return pd.DataFrame(defaults | columns)


def append_decisions(path, *rounds):
    """Open the log at `path` once for each frame in `rounds`, and append that frame."""
    for decisions in rounds:
        with open_decision_log(path) as log:
            log.append(decisions)
