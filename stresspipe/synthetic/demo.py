"""The built-in synthetic study, whose generative model of stress is known.

Latent stress is the sum of a trait, a slow daily AR(1) process, short sleep, being at work, and an hourly AR(1) process
that also raises heart rate.
"""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from annotated_types import Interval

from stresspipe.factor import NonNegative
from stresspipe.sensors.streams import DAY, MINUTE
from stresspipe.synthetic.base import StudyGenerator, Table, simulate_ar1, write_csv
from stresspipe.utils.instantiation import instantiate

_START_TIME = 1_709_506_800_000  # Monday 4 March 2024, 00:00 in Berlin. Daylight saving begins on day 27.
_MINUTES_PER_DAY = DAY // MINUTE
_PROMPTS_PER_DAY = 3


class Demo(StudyGenerator):
    """The generator of the demo study: EMA responses, a survey, and wristband and phone sensors.

    Parameters
    ----------
    people : int, default 12
        The number of participants.
    days : int, default 56
        The length of the study.
    effect : float, default 1
        The weight of latent stress in the responses. At 0, they are independent noise.
    seed : int, default 0
        The random seed.
    """

    people: Annotated[int, Interval(ge=1, le=2000)] = 12
    days: Annotated[int, Interval(ge=2, le=1000)] = 56
    effect: NonNegative = 1
    seed: Annotated[int, Interval(ge=0)] = 0

    def _write_tables(self, directory: Path) -> None:
        """Write the survey, and one subdirectory of CSV files per participant, under `directory`."""
        rng = np.random.default_rng(self.seed)
        participant_ids = [f"S{number:02d}" for number in range(1, self.people + 1)]
        traits = rng.normal(size=self.people)
        survey = {
            "participant": participant_ids,
            "age": rng.integers(19, 60, self.people),
            "gender": rng.choice(["F", "M"], self.people),
            "neuroticism": np.round(9 + 2 * traits + rng.normal(size=self.people)),
        }
        write_csv(directory / "survey.csv", survey)
        for index, (participant, trait) in enumerate(zip(participant_ids, traits, strict=True)):
            for name, columns in self._simulate_participant(np.random.default_rng([self.seed, index]), trait).items():
                # One participant has no wristband data, as happens in real studies.
                if not (index == 3 and name == "wristband"):
                    write_csv(directory / participant / f"{name}.csv", columns)

    def _simulate_participant(self, rng: np.random.Generator, trait: float) -> dict[str, Table]:
        """Simulate one participant on a grid of minutes. Return the columns of each table, by the table's name."""
        minute = np.arange(self.days * _MINUTES_PER_DAY)
        day, hour = minute // _MINUTES_PER_DAY, minute % _MINUTES_PER_DAY / 60
        times = _START_TIME + minute * MINUTE
        sleep_deficit = rng.normal(size=self.days)
        is_asleep = (hour < 7 - 0.7 * sleep_deficit[day].clip(-1.4, 4)) | (hour >= 23)
        is_at_work = (day % 7 < 5) & (hour >= 9) & (hour < 17)
        is_moving = ~is_asleep & (rng.random(len(minute) // 10) < 0.12)[minute // 10]
        hourly_stress = simulate_ar1(rng, self.days * 24, 0.4)[minute // 60]
        latent_stress = 0.35 * trait + 0.6 * simulate_ar1(rng, self.days, 0.9)[day] + 0.3 * sleep_deficit[day]
        latent_stress += 0.8 * hourly_stress + 0.5 * is_at_work - 0.15
        is_phone_on = (rng.random(self.days * 2) > 0.03)[minute // 720]
        is_worn = ~is_asleep & (rng.random(self.days * 6) > 0.08)[minute // 240]

        heart_rate = rng.normal(68, 5) + 7 * hourly_stress + 18 * is_moving + rng.normal(0, 3, len(minute))
        steps = np.cumsum(rng.poisson(np.where(is_moving, 90, 2)))
        wristband = {"time": times[is_worn], "heart_rate": heart_rate[is_worn].round(), "steps": steps[is_worn]}

        has_fix = is_phone_on & (minute % 10 == 0)
        # The places are 0 for home, 1 for work and 2 for an outing on every third evening.
        place_codes = np.where(is_at_work, 1, 2 * ((hour >= 19) & (hour < 21) & (day % 3 == 0)))
        offsets = rng.normal(0, 0.02, (3, 2))[place_codes]
        positions = (offsets[has_fix] + rng.normal(0, 1e-4, (has_fix.sum(), 2)) + (52.0, 13.0)).round(6)
        is_screen_on = ~is_asleep & (rng.random(len(minute) // 5) < 0.25)[minute // 5]
        has_call = is_phone_on & ~is_asleep & (rng.random(len(minute)) < 0.004)

        def mask_logged_changes(states: np.ndarray) -> np.ndarray:
            return is_phone_on & (states != np.roll(states, 1))

        return {
            "reports": self._simulate_responses(rng, times, latent_stress, is_at_work),
            "wristband": wristband,
            "gps": {"time": times[has_fix], "latitude": positions[:, 0], "longitude": positions[:, 1]},
            "activity": {
                "time": times[mask_logged_changes(is_moving)],
                "activity": np.where(is_moving, "walking", "still")[mask_logged_changes(is_moving)],
            },
            "screen": {
                "time": times[mask_logged_changes(is_screen_on)],
                "screen": np.where(is_screen_on, "on", "off")[mask_logged_changes(is_screen_on)],
            },
            "calls": {"time": times[has_call], "seconds": rng.exponential(120, has_call.sum()).round()},
        }

    def _simulate_responses(
        self, rng: np.random.Generator, times: np.ndarray, latent_stress: np.ndarray, is_at_work: np.ndarray
    ) -> Table:
        """Simulate the EMA table, with some late and some missing responses. The arrays have one value per minute."""
        prompts = np.arange(self.days * _PROMPTS_PER_DAY)
        prompt_minutes = prompts // _PROMPTS_PER_DAY * _MINUTES_PER_DAY + 540 + prompts % _PROMPTS_PER_DAY * 240
        prompt_minutes += rng.integers(0, 200, len(prompts))
        response_minutes = prompt_minutes + np.where(rng.random(len(prompts)) < 0.04, 15, 1)
        scores = self.effect * latent_stress[response_minutes] + rng.normal(0, 0.6, len(prompts))
        scores /= np.hypot(1.15 * self.effect, 0.6)
        return {
            "time": times[response_minutes] + rng.integers(0, MINUTE, len(prompts)),
            "prompted": times[prompt_minutes],
            "stress": pa.array(np.digitize(scores, [-1.0, -0.3, 0.35, 1.1]) + 1, mask=rng.random(len(prompts)) < 0.08),
            "company": np.where(
                is_at_work[response_minutes], "colleagues", rng.choice(["alone", "friends"], len(prompts))
            ),
        }


def get_demo_directory(params: dict[str, float]) -> Path:
    """Return a temporary directory with the files of `Demo(**params)`. It is written once, and removed at exit."""
    return _write_temporary_demo(**instantiate(params, "data.synthetic", Demo).get_params())


@cache
def _write_temporary_demo(**params: Any) -> Path:
    directory = Path(tempfile.mkdtemp(prefix="stresspipe-demo-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    Demo(**params).write(directory)
    return directory
