"""Simulated diaries with several prompts a day, for the error rates of lead times, episodes and the other labels.

Responses are independent given the participant, and so is whether a prompt is answered. The sensor is noise unless an
effect is planted.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr

from stresspipe.data.study import Study

# Unevenly spaced, so that the number of responses in a window depends on the time of day.
_PROMPT_HOURS = np.array([9, 10.5, 12, 13.5, 20])
# Short and long records, as numbers of participants and days.
_SIZES = ((40, 3), (15, 14))
_CUTPOINTS = (-0.5, 0.3, 1.0, 1.7)
# Between participants: of the latent mean, of the log standard deviation, and of the probit of compliance.
_MEAN_SD, _LOG_SCALE_SD, _COMPLIANCE_SD = 0.7, 0.3, 0.6
# On the probit scale: the initial compliance, and its decline over the study.
_COMPLIANCE, _COMPLIANCE_DECLINE = 0.8, 0.6
_SIGNAL_HOURLY_AUTOCORRELATION = 0.95
_SIGNALS = ["a", "b"]
_START = pd.Timestamp("2024-03-04")


class DiaryDesign(NamedTuple):
    """The design of a simulated diary.

    With `has_stable_means`, participants differ in their mean, their variance and their compliance. An irregular
    schedule has random prompt times, and a start of the day for each participant. `effect_size` is the
    within-participant correlation of the first signal with the latent outcome.
    """

    participant_count: int
    day_count: int
    has_stable_means: bool
    is_continuous: bool
    is_irregular: bool
    effect_size: float = 0


NULL_DIARY_DESIGNS = [DiaryDesign(*size, *flags) for size in _SIZES for flags in product((False, True), repeat=3)]


def simulate_diary(design: DiaryDesign, seed: int, is_for_receptivity: bool = False) -> Study:
    """Simulate five prompts a day, and hourly sensor readings.

    With `is_for_receptivity`, the effect is on answering, and compliance does not decline, which would be a signal.
    """
    rng = np.random.default_rng([seed, *(round(100 * value) for value in design[1:])])
    participant_count = design.participant_count
    shape = (participant_count, design.day_count * len(_PROMPT_HOURS))
    hours = np.broadcast_to((24 * np.arange(design.day_count)[:, None] + _PROMPT_HOURS).ravel(), shape).astype(float)
    if design.is_irregular:
        hours += rng.uniform(-0.6, 0.6, shape) + rng.uniform(-2, 3, (participant_count, 1))
    signals = _simulate_signals(rng, participant_count, 24 * design.day_count)
    effects = np.take_along_axis(signals[0], hours.astype(int), axis=1)

    def draw_latent(effect_size: float) -> np.ndarray:
        return effect_size * effects + np.sqrt(1 - effect_size**2) * rng.normal(size=shape)

    def draw_differences(std: float) -> np.ndarray:
        return rng.normal(0, std * design.has_stable_means, (participant_count, 1))

    latent = draw_latent(design.effect_size * (not is_for_receptivity))
    latent = latent * np.exp(draw_differences(_LOG_SCALE_SD)) + draw_differences(_MEAN_SD)
    responses = np.round(100 * ndtr(latent - 1), 1) if design.is_continuous else 1 + np.digitize(latent, _CUTPOINTS)
    decline = 0 if is_for_receptivity else _COMPLIANCE_DECLINE * hours / hours.max()
    propensities = _COMPLIANCE + draw_differences(_COMPLIANCE_SD) - decline
    is_answered = (draw_latent(design.effect_size * is_for_receptivity) < propensities).ravel()
    prompts = _tabulate_times(hours).rename(columns={"time": "sent"})
    response_times = prompts["sent"] + pd.to_timedelta(rng.integers(10, 600, len(prompts)), "s")
    prompts = prompts.assign(
        time=response_times.where(is_answered), stress=np.where(is_answered, responses.ravel(), np.nan)
    )
    readings = _tabulate_times(np.broadcast_to(np.arange(signals.shape[-1]), signals.shape[1:]))
    readings = readings.assign(**dict(zip(_SIGNALS, signals.reshape(len(_SIGNALS), -1), strict=True)))
    sensor = {"table": readings, "kind": "level", "columns": _SIGNALS, "step_seconds": 0, "max_gap_hours": 24}
    return Study.from_frames(
        prompts,
        scale=range(101) if design.is_continuous else range(1, 6),
        timezone="UTC",
        sensors={"signals": sensor},
        columns={"prompt": "sent"},
    )


def _simulate_signals(rng: np.random.Generator, participant_count: int, hour_count: int) -> np.ndarray:
    """Simulate stationary standard normal AR(1) series, of shape (signals, participants, hours)."""
    innovations = rng.normal(size=(len(_SIGNALS), participant_count, hour_count))
    innovations[..., 1:] *= np.sqrt(1 - _SIGNAL_HOURLY_AUTOCORRELATION**2)
    return np.asarray(lfilter([1], [1, -_SIGNAL_HOURLY_AUTOCORRELATION], innovations))


def _tabulate_times(hours: np.ndarray) -> pd.DataFrame:
    """Tabulate `hours` since the start, of shape (participants, times), as `participant` and `time`."""
    times = _START + pd.to_timedelta(np.round(3600 * hours.ravel()), "s")
    return pd.DataFrame({"participant": np.repeat(np.arange(len(hours)), hours.shape[1]), "time": times})
