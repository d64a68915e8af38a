"""Adaptive EMA prompting by uncertainty sampling.

A prompt is sent if the GP's predictive uncertainty is high. The GP conditions only on the prompts that were sent, so
without a response its uncertainty stays at the prior, and a higher threshold would never send one. A prompt is
therefore also sent if the participant has no response within `MAX_RESPONSE_GAP_DAYS`.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from stresspipe.errors import UserError
from stresspipe.factor import Factor, ProperFraction, fitted_field
from stresspipe.models.gaussian_process.kernels import HOURS_PER_DAY, ParticipantHistory
from stresspipe.models.gaussian_process.regressor import (
    PRIOR_RESPONSE_COUNT,
    ResponseGaussianProcess,
    predict_next_response,
)
from stresspipe.utils.jit import compile_kernel

# The values of a plan: send the prompt if its uncertainty reaches the threshold, always, or never.
SEND_IF_UNCERTAIN, SEND_ALWAYS, SEND_NEVER = -1, 1, 0
# Short enough that a daily prompt is sent before the responses are a week old, when prompting stops.
MAX_RESPONSE_GAP_DAYS = 5
_MAX_RESPONSE_GAP_HOURS = MAX_RESPONSE_GAP_DAYS * HOURS_PER_DAY
_BLOCK_PROMPT_COUNT, _OVERLAP_PROMPT_COUNT = 600, 300
_MAX_REPLAYED_PARTICIPANTS, _MAX_REPLAYED_PROMPTS = 40, 200
_UNCERTAINTY_QUANTILES = np.linspace(0, 1, 26) ** 0.5


class PromptPolicy(Factor):
    """The adaptive prompting policy.

    Parameters
    ----------
    share : float, optional
        The fraction of the prompts to send. The uncertainty threshold is chosen to reach it on the training
        participants.
    receptivity_model : str or Path, optional
        The output directory of `action=fit target=receptivity`. It predicts whether each prompt would be answered.
    min_receptivity : float, optional
        Withhold a prompt whose predicted probability of being answered is below this.
    """

    share: ProperFraction | None = None
    receptivity_model: str | Path | None = None
    min_receptivity: ProperFraction | None = None

    def __post_init__(self) -> None:
        if self.min_receptivity and not self.receptivity_model:
            raise UserError(
                "questions.min_receptivity needs questions.receptivity_model: the output directory of "
                "action=fit target=receptivity."
            )


@dataclass(frozen=True)
class PromptReplay:
    """An offline simulation of the prompting policy on one participant's prompts, all of which have a response.

    Attributes
    ----------
    gaussian_process : ResponseGaussianProcess
    label_threshold : float or None
        The threshold of a high response, on the centred scale. None if the target is the response itself.
    responses : ndarray of shape (prompt_count,)
        On the centred scale.
    local_hours : ndarray of shape (prompt_count,)
        The time of each prompt, in hours since 1970.
    blocks : list of (slice, ndarray)
        Overlapping ranges of prompts, each with its covariance matrix.
    """

    gaussian_process: ResponseGaussianProcess
    label_threshold: float | None
    responses: np.ndarray
    local_hours: np.ndarray
    blocks: list[tuple[slice, np.ndarray]]

    @classmethod
    def from_history(
        cls, gaussian_process: ResponseGaussianProcess, label_threshold: float | None, history: ParticipantHistory
    ) -> Self:
        """Precompute the covariances of `history`, in overlapping blocks so that the cost is linear in its length."""
        starts = range(0, len(history.responses), _BLOCK_PROMPT_COUNT)
        slices = [slice(max(start - _OVERLAP_PROMPT_COUNT, 0), start + _BLOCK_PROMPT_COUNT) for start in starts]
        blocks = [
            (rows, gaussian_process.compute_covariance(history.covariates.take(history.response_indices[rows])))
            for rows in slices
        ]
        local_hours = history.covariates.local_hours[history.response_indices]
        return cls(gaussian_process, label_threshold, history.responses, local_hours, blocks)

    def run(self, threshold: float = 0, plan: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Simulate the policy over the prompts, in chronological order.

        Parameters
        ----------
        threshold : float, default 0
            The minimum uncertainty at which a prompt is sent.
        plan : ndarray of shape (prompt_count,), optional
            `SEND_IF_UNCERTAIN`, `SEND_ALWAYS` or `SEND_NEVER` for each prompt. The default is the first for all.

        Returns
        -------
        is_sent : ndarray of bool, of shape (prompt_count,)
        posterior_means : ndarray of shape (prompt_count,)
            The predicted response before each prompt, on the centred scale.
        uncertainties : ndarray of shape (prompt_count,)
            Infinite at a prompt with no response within `MAX_RESPONSE_GAP_DAYS`, which every threshold sends.
        """
        training_mean, prompt_count = self.gaussian_process.training_mean_, len(self.responses)
        plan = np.full(prompt_count, SEND_IF_UNCERTAIN) if plan is None else plan.astype(np.int64)
        posterior, filled_count = np.zeros((2, prompt_count)), 0
        label_threshold = np.nan if self.label_threshold is None else self.label_threshold - training_mean
        for rows, covariance in self.blocks:
            deviations, hours = self.responses[rows] - training_mean, self.local_hours[rows]
            is_sent, block_posterior = _simulate_prompting(
                covariance,
                deviations,
                hours,
                plan[rows],
                self.gaussian_process.unit_variance,
                label_threshold,
                threshold,
            )
            # The next block overlaps this one, and must repeat its decisions.
            plan[rows] = np.where(is_sent, SEND_ALWAYS, SEND_NEVER)
            posterior[:, filled_count : rows.stop] = block_posterior[:, filled_count - rows.start :]
            filled_count = rows.stop
        return plan == SEND_ALWAYS, posterior[0] + training_mean, posterior[1]


class PromptRates(Factor):
    """The fraction of the training participants' prompts that is sent, over a grid of uncertainty thresholds.

    Parameters
    ----------
    label_threshold : float or None
        The threshold of a high response, on the centred scale. None if the target is the response itself.

    Attributes
    ----------
    thresholds_ : ndarray of shape (threshold_count,)
        Uncertainty thresholds, in ascending order.
    rates_ : ndarray of shape (threshold_count,)
        The fraction of the prompts sent at each threshold. It is non-increasing.
    """

    label_threshold: float | None

    thresholds_: np.ndarray = fitted_field()
    rates_: np.ndarray = fitted_field()

    def fit(self, gaussian_process: ResponseGaussianProcess, histories: list[ParticipantHistory]) -> Self:
        """Replay the policy at each threshold, on the first prompts of a subsample of `histories`."""
        subsample = histories[:: len(histories) // _MAX_REPLAYED_PARTICIPANTS + 1]
        truncated = (
            history.select_responses(np.arange(len(history.query_indices))[:_MAX_REPLAYED_PROMPTS])
            for history in subsample
        )
        replays = [PromptReplay.from_history(gaussian_process, self.label_threshold, history) for history in truncated]
        uncertainties = np.concatenate([[0], *(replay.run()[2] for replay in replays)])
        self.thresholds_ = np.quantile(uncertainties[np.isfinite(uncertainties)], _UNCERTAINTY_QUANTILES)
        masks = (np.concatenate([replay.run(threshold)[0] for replay in replays]) for threshold in self.thresholds_)
        self.rates_ = np.minimum.accumulate([is_sent.mean() for is_sent in masks])
        return self

    def select_threshold(self, fraction: float) -> float:
        """Interpolate the uncertainty threshold at which `fraction` of the prompts is sent."""
        return float(np.interp(fraction, self.rates_[::-1], self.thresholds_[::-1]))

    def compute_current_uncertainty(
        self, gaussian_process: ResponseGaussianProcess, history: ParticipantHistory
    ) -> float:
        """Compute the predictive uncertainty at the last query time of `history`, as `PromptReplay.run` does."""
        query_index = history.query_indices[-1]
        earlier_indices = np.flatnonzero(history.response_indices < query_index)[1 - _BLOCK_PROMPT_COUNT :]
        prompt_indices = np.append(history.response_indices[earlier_indices], query_index)
        responses = np.append(history.responses[earlier_indices], 0)
        recent_history = ParticipantHistory(history.covariates, prompt_indices, responses, prompt_indices)
        replay = PromptReplay.from_history(gaussian_process, self.label_threshold, recent_history)
        return float(replay.run(plan=np.append(np.full(len(earlier_indices), SEND_ALWAYS), SEND_NEVER))[2][-1])


@compile_kernel(fastmath={"reassoc", "contract"})
def _simulate_prompting(
    covariance: np.ndarray,
    deviations: np.ndarray,
    hours: np.ndarray,
    plan: np.ndarray,
    unit_variance: float,
    label_threshold: float,
    uncertainty_threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Predict each prompt's response in order, conditioning only on the earlier prompts that were sent.

    Parameters
    ----------
    covariance : ndarray of shape (prompt_count, prompt_count)
        The prior covariance of the responses, including the noise.
    deviations : ndarray of shape (prompt_count,)
        The responses minus the training mean, on the centred scale.
    hours : ndarray of shape (prompt_count,)
        The time of each prompt.
    plan : ndarray of int, of shape (prompt_count,)
        `SEND_IF_UNCERTAIN`, `SEND_ALWAYS` or `SEND_NEVER` for each prompt.
    unit_variance : float
        The prior estimate of the factor that converts `covariance` to the centred scale.
    label_threshold : float
        The threshold of a high response, on the scale of `deviations`, or NaN.
    uncertainty_threshold : float
        The minimum uncertainty at which `SEND_IF_UNCERTAIN` sends the prompt.

    Returns
    -------
    is_sent : ndarray of bool, of shape (prompt_count,)
    posterior : ndarray of shape (2, prompt_count)
        The posterior means and the uncertainties. The uncertainty is the probability of misclassification at
        `label_threshold`, or the predictive standard deviation if `label_threshold` is NaN.
    """
    prompt_count = len(deviations)
    posterior, cholesky_factor = np.empty((2, prompt_count)), np.empty((prompt_count, prompt_count))
    sent_indices, innovations = np.empty(prompt_count, np.int64), np.empty(prompt_count)
    is_sent = plan == SEND_ALWAYS
    sent_count, sum_of_squares = 0, PRIOR_RESPONSE_COUNT * unit_variance
    for prompt in range(prompt_count):
        mean, variance = predict_next_response(
            covariance, prompt, sent_indices[:sent_count], cholesky_factor, innovations
        )
        std = math.sqrt(variance * sum_of_squares / (sent_count + PRIOR_RESPONSE_COUNT))
        uncertainty = (
            std if math.isnan(label_threshold) else math.erfc(abs(mean - label_threshold) / std / math.sqrt(2)) / 2
        )
        if not sent_count or hours[prompt] - hours[sent_indices[sent_count - 1]] >= _MAX_RESPONSE_GAP_HOURS:
            uncertainty = math.inf
        posterior[0, prompt], posterior[1, prompt] = mean, uncertainty
        if plan[prompt] == SEND_IF_UNCERTAIN:
            is_sent[prompt] = uncertainty >= uncertainty_threshold
        if is_sent[prompt]:
            sent_indices[sent_count] = prompt
            innovations[sent_count] = (deviations[prompt] - mean) / cholesky_factor[sent_count, sent_count]
            sent_count, sum_of_squares = sent_count + 1, sum_of_squares + innovations[sent_count] ** 2
    return is_sent, posterior
