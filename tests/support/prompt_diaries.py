"""Synthetic diaries that keep their unanswered prompts."""

import numpy as np
import pandas as pd
from scipy.special import expit

from stresspipe import Study

START = pd.Timestamp("2024-01-01", tz="UTC")


def generate_prompts(participant_count=12, days=12, rate_std=0.0, hour_effect=0.0, max_delay_minutes=50, seed=0):
    """Generate five prompts a day at random times. The log odds of a response change by `hour_effect` at 15:00."""
    rng, shape = np.random.default_rng(seed), (participant_count, days, 5)
    hours = 9 + 2.4 * np.arange(5) + rng.uniform(0, 2.2, shape)
    log_odds = 0.4 + rng.normal(0, rate_std, (participant_count, 1, 1)) + hour_effect * ((hours >= 15) - 0.5)
    is_answered = (rng.random(shape) < expit(log_odds)).ravel()
    sent = START + pd.to_timedelta(np.round(3600 * (24 * np.arange(days)[:, None] + hours)).ravel(), "s")
    delays = pd.to_timedelta(rng.integers(1, 60 * max_delay_minutes, len(sent)), "s")
    return pd.DataFrame(
        {
            "participant": np.repeat([f"p{index:02d}" for index in range(participant_count)], days * 5),
            "sent": sent,
            "time": (sent + delays).where(is_answered),
            "stress": np.where(is_answered, rng.integers(1, 6, len(sent)), np.nan),
            "tense": np.where(is_answered, rng.normal(size=len(sent)), np.nan),
        }
    )


def make_study(table, **spec_keys):
    return Study.from_frames(table, timezone="UTC", columns={"prompt": "sent", "items": ["tense"]}, **spec_keys)


def truncate_prompts(table, time):
    """Return `table` as an export at `time` would have it, in which later responses are still missing."""
    table = table[table["sent"] < time]
    return table.assign(**{name: table[name].where(table["time"] < time) for name in ("time", "stress", "tense")})
