"""Synthetic EMA diaries: a trait, an AR(1) state, a weekend effect and noise. The item `tense` measures the state."""

import numpy as np
import pandas as pd

from stresspipe import Study
from stresspipe.data.collection import StudyCollection
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import evaluate

BEST = ("experiment=best", "model.trees=0", "split=group_kfold", "preprocessing.min_reports=5")


def generate_responses(participant_count=20, days=40, prompts_per_day=2, max_level=7, shift=0.0, seed=0):
    rng, prompt_count = np.random.default_rng(seed), days * prompts_per_day
    state = np.zeros((participant_count, prompt_count))
    for prompt in range(1, prompt_count):
        state[:, prompt] = 0.8 * state[:, prompt - 1] + rng.normal(0, 0.5, participant_count)
    day, beep = np.divmod(np.arange(prompt_count), prompts_per_day)
    noise = rng.normal(size=(participant_count, prompt_count)) * rng.choice([0.3, 1.2], (participant_count, 1))
    latent = rng.normal(shift, 0.7, (participant_count, 1)) + state - 0.8 * (day % 7 >= 5) + noise
    times = pd.Timestamp("2024-01-01 10:00") + pd.to_timedelta(24 * day + 4 * beep, "h")
    return pd.DataFrame(
        {
            "participant": np.repeat([f"p{index:02d}" for index in range(participant_count)], prompt_count),
            "time": np.tile(times, participant_count),
            "day": np.tile(day, participant_count),
            "beep": np.tile(beep, participant_count),
            "stress": np.round(1 + (max_level - 1) * (0.5 + latent / 6)).clip(1, max_level).ravel(),
            "tense": (state + rng.normal(0, 0.2, state.shape)).ravel(),
        }
    )


def make_study(table, max_level=7, name="study", has_timestamps=True, timezone="Europe/Oslo", **spec_keys):
    columns = {"items": ["tense"]} | ({} if has_timestamps else {"day": "day", "beep": "beep"})
    spec_keys = {"scale": range(1, max_level + 1), "timezone": timezone if has_timestamps else None} | spec_keys
    return Study.from_frames(table, name=name, columns=columns, **spec_keys)


def make_three_studies():
    """Make three studies with the same participant ids, which differ in scale, time zone and having timestamps."""
    return [
        make_study(generate_responses(8, 35, max_level=5, seed=1), 5, "five"),
        make_study(generate_responses(8, 35, max_level=100, seed=2), 100, "slider", timezone="Asia/Tokyo"),
        make_study(generate_responses(8, 35, seed=3), name="numbered", has_timestamps=False),
    ]


def evaluate_pooled(*overrides, studies=None):
    return evaluate(
        *overrides,
        study=StudyCollection.from_studies(studies or make_three_studies()),
        execution_context=ExecutionContext(jobs=1),
    )


def write_study(directory, table, max_level, extra_yaml=""):
    directory.mkdir(parents=True)
    table.to_csv(directory / "reports.csv", index=False)
    (directory / "study.yaml").write_text(f"files: reports.csv\nscale: 1..{max_level}\ntimezone: UTC\n{extra_yaml}")
    return directory
