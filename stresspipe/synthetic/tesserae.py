"""A synthetic study in the file layout of Tesserae."""

from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Interval

from stresspipe.synthetic.base import StudyGenerator, simulate_ar1, write_csv

_DAY_COUNT = 56


class Tesserae(StudyGenerator):
    """A generator of Tesserae's files, with 56 daily stress ratings per participant, some of them missing.

    Parameters
    ----------
    people : int, default 478
        The number of participants.
    seed : int, default 0
        The random seed.
    """

    people: Annotated[int, Interval(ge=1, le=20_000)] = 478
    seed: int = 0

    def _write_tables(self, directory: Path) -> None:
        """Write each participant's daily ratings and demographics under `directory`."""
        rng = np.random.default_rng(self.seed)
        for _ in range(self.people):
            participant = rng.bytes(16).hex()
            dates = np.datetime64("2018-01-08") + rng.integers(120) + np.arange(_DAY_COUNT)
            latent_stress = (
                rng.normal(0, 0.7)
                + 0.5 * simulate_ar1(rng, _DAY_COUNT, 0.7)
                + rng.normal(0, 0.5, _DAY_COUNT)
                - 0.4 * ~np.is_busday(dates)
            )
            levels = np.digitize(latent_stress, [-0.6, 0.45, 1.45, 2.2]) + 1
            ratings = np.char.add(levels.astype(str), ".0").astype("U4")
            ratings[rng.choice(np.arange(1, _DAY_COUNT), rng.integers(0, 10), replace=False)] = "NULL"
            dailies = {
                "ParticipantID": [participant] * _DAY_COUNT,
                "Timestamp": np.char.add(dates.astype(str), "T12:05:00-0500"),
                "date": dates.astype(str),
                "stress": ratings,
                "anxiety": rng.integers(1, 6, _DAY_COUNT),
            }
            demographics = {
                "ParticipantID": [participant],
                "gender": rng.choice(["Male", "Female"], 1),
                "age_range": rng.choice(["25-34", "35-44", "45-54"], 1),
            }
            survey_directory = directory / participant / "GroundTruthSurvey"
            write_csv(survey_directory / f"{participant}_DailiesScored.csv", dailies)
            write_csv(survey_directory / f"{participant}_IGTBDemographics.csv", demographics)
