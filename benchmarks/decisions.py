"""One decision round of a just-in-time intervention: a loaded model decides whom to alert in a whole cohort."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

import stresspipe
from benchmarks.measurement import Measurement, ResultRow, measure_median_call
from stresspipe import Study
from stresspipe.api import Result
from tests.support import synthetic_diaries

TRAINING_PARTICIPANT_COUNT, SAMPLED_PARTICIPANT_COUNT = 30, 20
ITEM_COUNT, MAX_LEVEL, GROWTH_FACTOR = 10, 7, 4
START = pd.Timestamp("2024-01-01", tz="Europe/Oslo")
# The round is late in the day, when it replays the most decision points.
FIRST_PROMPT_HOUR, PROMPT_SPAN_HOURS, DECISION_HOUR = 8, 14, 21
SENSOR_STEP = "15min"
ACTIVITY_PROBABILITIES = {"still": 0.8, "walking": 0.1, "vehicle": 0.1}


@dataclass(frozen=True)
class Cohort:
    """A synthetic cohort with prompts at stratified random times, other items, and optionally an activity log."""

    prompts_per_day: int
    has_sensor: bool = False
    participant_count: int = 500
    week_count: int = 6
    seed: int = 0

    def generate_study(self, participant_id: str | None = None) -> Study:
        """Generate the study of the whole cohort, or of one participant in it."""
        rng, day_count = np.random.default_rng(self.seed), 7 * self.week_count
        diary = synthetic_diaries.generate_responses(
            self.participant_count, day_count, self.prompts_per_day, MAX_LEVEL, seed=self.seed
        )
        fractions = (diary["beep"] + rng.uniform(0, 0.8, len(diary))) / self.prompts_per_day
        hours = 24 * diary["day"] + FIRST_PROMPT_HOUR + PROMPT_SPAN_HOURS * fractions
        items = {
            f"item_{index}": (diary["tense"] + rng.normal(size=len(diary))).round(1) for index in range(ITEM_COUNT)
        }
        times = START + pd.to_timedelta(hours, "h").dt.round("s")
        tables = [diary[["participant", "stress"]].assign(time=times, **items)]
        if self.has_sensor:
            reading_times = pd.date_range(START, START + pd.Timedelta(days=day_count), freq=SENSOR_STEP)
            keys = pd.MultiIndex.from_product([diary["participant"].unique(), reading_times])
            activities = rng.choice(list(ACTIVITY_PROBABILITIES), len(keys), p=list(ACTIVITY_PROBABILITIES.values()))
            tables.append(keys.to_frame(index=False, name=["participant", "time"]).assign(activity=activities))
        responses, *logs = (
            table[table["participant"] == participant_id] if participant_id else table for table in tables
        )
        sensor = {"kind": "state", "column": "activity", "values": list(ACTIVITY_PROBABILITIES)}
        sensors = {"activity": sensor | {"table": logs[0]}} if logs else {}
        return Study.from_frames(
            responses, scale=range(1, MAX_LEVEL + 1), sensors=sensors, columns={"items": list(items)}
        )

    def measure_round(self, model: Result, participant_id: str | None = None) -> Measurement:
        """Time one round on the last evening, without a decision log. The value is each participant's probability."""
        study = self.generate_study(participant_id)
        at = START + pd.Timedelta(days=7 * self.week_count - 1, hours=DECISION_HOUR)
        return measure_median_call(
            lambda: model.predict(study, at=at, alerts={"per_day": 2}).set_index("participant")["y_prob"]
        )

    def __str__(self) -> str:
        sensor_text = " and a sensor" if self.has_sensor else ""
        return (
            f"{self.participant_count:,} participants, {self.week_count} weeks of {self.prompts_per_day} responses a "
            f"day{sensor_text}"
        )


def benchmark_decision_round(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    for cohort in (Cohort(5), Cohort(10), Cohort(5, has_sensor=True)):
        training_study = replace(cohort, participant_count=TRAINING_PARTICIPANT_COUNT, seed=1).generate_study()
        overrides = ("experiment=best", "split=group_kfold", f"paths.outputs={scratch}", f"paths.cache={scratch}/cache")
        model = stresspipe.run("action=fit", *overrides, study=training_study)
        cohort_round = cohort.measure_round(model)
        sampled_ids = cohort_round.value.index[:SAMPLED_PARTICIPANT_COUNT]
        single_rounds = [cohort.measure_round(model, participant_id) for participant_id in sampled_ids]
        differences = pd.concat(single.value for single in single_rounds) - cohort_round.value[sampled_ids]
        yield ResultRow(
            f"A decision round by a loaded model, {cohort}",
            cohort_round,
            f"a call for each participant ({len(sampled_ids)} sampled)",
            np.mean([single.seconds for single in single_rounds]) * cohort.participant_count,
            f"probabilities differ by at most {differences.abs().max(skipna=False):.0e}",
        )
        for larger_cohort in (
            replace(cohort, participant_count=GROWTH_FACTOR * cohort.participant_count),
            replace(cohort, week_count=GROWTH_FACTOR * cohort.week_count),
        ):
            yield ResultRow(
                f"The same, {larger_cohort}",
                larger_cohort.measure_round(model),
                f"{GROWTH_FACTOR} rounds on 1/{GROWTH_FACTOR} of the records",
                GROWTH_FACTOR * cohort_round.seconds,
            )
