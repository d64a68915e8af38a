"""The offline simulation of adaptive prompting."""

import numpy as np
import pytest

from stresspipe.models.gaussian_process.kernels import Covariates, ParticipantHistory
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess
from stresspipe.policies import prompts
from stresspipe.sensors.streams import DAY, HOUR


def test_replay_repeats_decisions_where_blocks_overlap(monkeypatch):
    monkeypatch.setattr(prompts, "_BLOCK_PROMPT_COUNT", 40)
    monkeypatch.setattr(prompts, "_OVERLAP_PROMPT_COUNT", 20)
    rng, indices = np.random.default_rng(0), np.arange(120)
    covariates = Covariates.from_states([], np.cumsum(rng.integers(HOUR, 9 * HOUR, 120)), "UTC")
    history = ParticipantHistory(covariates, indices, rng.normal(size=120), indices)
    replay = prompts.PromptReplay.from_history(ResponseGaussianProcess().fit([]), 0.2, history)
    plan = np.full(120, prompts.SEND_IF_UNCERTAIN)
    is_sent, means, uncertainties = replay.run(0.35, plan)
    assert 0 < is_sent.sum() < 120
    assert (plan == prompts.SEND_IF_UNCERTAIN).all()
    np.testing.assert_array_equal(is_sent, uncertainties >= 0.35)
    np.testing.assert_array_equal(replay.run(plan=np.where(is_sent, prompts.SEND_ALWAYS, prompts.SEND_NEVER))[1], means)


def make_history(rng, prompt_count=80):
    """Make a history of six prompts a day, whose responses are mostly at the bottom of the scale."""
    indices = np.arange(prompt_count)
    responses = (rng.normal(-1.2, 0.6) + rng.normal(0, 0.6, prompt_count)).clip(-2, 2)
    return ParticipantHistory(Covariates.from_states([], indices * DAY // 6, "UTC"), indices, responses, indices)


@pytest.mark.parametrize("label_threshold", [0.5, None])
def test_low_target_fraction_is_reached(label_threshold):
    rng = np.random.default_rng(0)
    histories = [make_history(rng) for _ in range(30)]
    gaussian_process = ResponseGaussianProcess().fit(histories)
    rates = prompts.PromptRates(label_threshold=label_threshold).fit(gaussian_process, histories)
    replays = [prompts.PromptReplay.from_history(gaussian_process, label_threshold, history) for history in histories]
    for fraction in (0.05, 0.1, 0.2):
        masks = [replay.run(rates.select_threshold(fraction))[0] for replay in replays]
        assert np.mean(masks) == pytest.approx(fraction, rel=0.2)
        assert all(is_sent[0] for is_sent in masks)


def test_unreachable_threshold_sends_one_prompt_every_five_days():
    replay = prompts.PromptReplay.from_history(
        ResponseGaussianProcess().fit([]), 0.5, make_history(np.random.default_rng(0))
    )
    assert list(np.flatnonzero(replay.run(threshold=1)[0])) == [0, 30, 60]
