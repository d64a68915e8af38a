"""The truncation test that user-defined blocks must pass."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study, UserError
from stresspipe.sensors.streams import MINUTE
from stresspipe.steps.features.blocks import Block
from stresspipe.steps.features.extraction import Features
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import SMALL_DEMO, open_study


class CustomBlock(Block):
    reads_answers: ClassVar[bool] = True

    source: str

    def extract(self, person, times):
        heart, response_times = person.streams["heart.heart_rate"], person.reports["time"].to_numpy()
        levels = np.append(np.nan, person.reports["level"])
        heart_rates = np.append(np.nan, heart.values)
        functions_by_source = {
            "past": lambda: (
                heart_rates[np.searchsorted(heart.times, times)] + levels[np.searchsorted(response_times, times)]
            ),
            "random": lambda: np.random.default_rng().random(len(times)),
            "future reading": lambda: heart_rates[np.searchsorted(heart.times, times + 5 * MINUTE)],
            "target response": lambda: levels[np.searchsorted(response_times, times, "right")],
            "participant mean": lambda: np.full(len(times), np.nanmean(levels)),
            "study mean": lambda: np.full(len(times), person.study.reports["level"].mean()),
            "raw signal": lambda: np.full(len(times), len(person.read_signal("heart_rate")[1].times)),
            "next prompt": lambda: np.diff(times, append=times[-1]),
        }
        return {"value": functions_by_source[self.source]()}


class DeclaredLeakageBlock(CustomBlock):
    def get_leakage_reasons(self):
        return ["it reads the participant's later responses"]


@pytest.fixture(scope="module")
def study():
    return open_study(*SMALL_DEMO)


def extract_features(block, study):
    return Features(sensors=False, extra=[block]).extract(study, study.reports, ExecutionContext(jobs=1))


@pytest.mark.parametrize(
    "source", ["future reading", "target response", "participant mean", "study mean", "raw signal", "next prompt"]
)
def test_block_that_reads_future_records_raises(study, source):
    with pytest.raises(UserError, match=r"'value' of CustomBlock leaks future data.*`get_leakage_reasons`"):
        extract_features(CustomBlock(source=source), study)


@pytest.mark.parametrize(
    "block", [CustomBlock(source="past"), CustomBlock(source="random"), DeclaredLeakageBlock(source="participant mean")]
)
def test_causal_random_and_declared_blocks_pass_truncation_test(study, block):
    assert extract_features(block, study)["value"].notna().mean() > 0.5


class AnsweredPromptCount(Block):
    counts_pending: bool

    def extract(self, person, times):
        log = person.study.prompt_log.dropna()
        return {"value": np.searchsorted(log["sent" if self.counts_pending else "answered"], times)}


def test_block_that_reads_the_outcome_of_a_pending_prompt_raises():
    sent_times = pd.date_range("2024-03-01 09:07", periods=12, freq="5h")
    responses = pd.DataFrame({"participant": "a", "sent": sent_times, "time": sent_times + pd.Timedelta(minutes=9)})
    study = Study.from_frames(responses.assign(stress=2), timezone="UTC", columns={"prompt": "sent"})
    assert extract_features(AnsweredPromptCount(counts_pending=False), study)["value"].tolist() == list(range(12))
    with pytest.raises(UserError, match="leaks future data"):
        extract_features(AnsweredPromptCount(counts_pending=True), study)
