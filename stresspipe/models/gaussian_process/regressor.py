"""Gaussian process regression that predicts a participant's next response from their earlier responses.

`ResponseGaussianProcess.fit` estimates the kernel variances by penalised marginal likelihood, and fits the
`ItemRegressor` of each questionnaire. `predict_posterior` conditions on a whole record at once, and
`predict_next_response` on one response at a time.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.linalg import lapack
lazy from scipy.optimize import minimize

from stresspipe.factor import Factor, fitted_field
from stresspipe.models.base import clip_z_scores
from stresspipe.models.gaussian_process.cholesky import compute_dual_weights, compute_innovations, factorize_in_place
from stresspipe.models.gaussian_process.covariances import Kernel
from stresspipe.models.gaussian_process.kernels import (
    GROUP_BY_COMPONENT,
    HOURS_PER_DAY,
    KERNEL_GROUPS,
    LENGTH_SCALES,
    TEMPORAL_COMPONENTS,
    CovariateName,
    Covariates,
    ParticipantHistory,
)
from stresspipe.utils.jit import compile_kernel
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.statistics import compute_mean_and_scale, solve_ridge

POSTERIOR_COLUMNS = ("expected", "surprise_so_far", *(f"expected_from_{group}" for group in KERNEL_GROUPS))
# Participants differ in response variance. These pseudo-observations are the prior on each one's variance scale.
PRIOR_RESPONSE_COUNT, _PRIOR_SUM_OF_SQUARES = 4, 0.5
_ITEM_RIDGE_PENALTY = 100
# The variance components of the participant's random intercept and of the observation noise.
_TRAIT, _NOISE = "trait", "noise"
_VARIANCE_NAMES = (*GROUP_BY_COMPONENT, _TRAIT, _NOISE)
# The centre of the prior, which dominates in a small study. Only the ratios matter.
_DEFAULT_VARIANCES = dict.fromkeys(GROUP_BY_COMPONENT, 0.1) | {
    "hours": 0.4,
    "day": 0.4,
    "days": 0.4,
    "weeks": 0.4,
    _TRAIT: 2.0,
    _NOISE: 2.0,
}
_SEGMENT_RESPONSE_COUNT = 80
_MAX_RESPONSE_PAIRS = 1_200_000
_LOG_VARIANCE_PRIOR_STD = 1.2
# Without these floors, participants with constant responses would drive the noise variance to zero.
_MIN_NOISE_VARIANCE, _MIN_SUM_OF_SQUARES = 0.01, 0.01
# Covariances are float32, so their Cholesky factorisation needs at least this fraction of the variance as noise.
_MIN_NOISE_FRACTION = 1e-5
_MAX_TRUST_REGION_ITERATIONS = 15
_GRADIENT_TOLERANCE = 2
# Participants differ in what their stress covaries with, so each row, a mixture component, rescales the variances of
# the kernel groups. With sensors, the rows vary the weight of the context. Without, they vary the autocorrelation.
_CONTEXT_MULTIPLIERS = np.exp([[0, 0, 0, 0, 0, 0], [0, -1, -1, 1, 1, 1], [0, 1, 1, -1, -1, -1]])
_AUTOCORRELATION_MULTIPLIERS = np.exp(
    [[0, 0, 0, 0, 0, 0], [1, 0, -1, 0, 0, 0], [-1, 0, 1, 0, 0, 0], [-1, -1, -1, -1, 0, 0], [1, 1, 1, 1, 0, 0]]
)
# Each block of responses conditions on a bounded lookback, which keeps the cost linear in the record length.
_BLOCK_RESPONSE_COUNT, _LOOKBACK_RESPONSE_COUNT = 300, 600
_DEFAULT_WITHIN_STD = 0.8
# Every mixture component is misspecified, so its marginal likelihood is tempered by this exponent.
_TEMPERING_EXPONENT = 0.5
# The last bits of a matrix product depend on the matrix size. Rounding keeps them out of the features.
_OUTPUT_DECIMALS = 4
_LAG_COMPONENTS = ("minutes", "hours", "day", "days", "weeks")
_TERM_BY_COVARIATE: dict[CovariateName, str] = {
    "time_of_day": "time of day",
    "beep_number": "prompt number, with consecutive prompts treated as an hour apart",
    "weekend": "weekends",
    "location": "spatial proximity, alone and combined with time",
    "state": "the current state of each categorical sensor and its duration",
}


class Posterior(NamedTuple):
    """The posterior of one participant's history. Means are deviations from the training mean.

    Attributes
    ----------
    queries : ndarray of shape (query_count, len(POSTERIOR_COLUMNS))
        The mean, the root mean square of the earlier innovations, and each kernel group's contribution to the mean.
    response_means : ndarray of shape (response_count,)
        The mean of each response, given those before it. It is 0 for the responses that no query reads.
    """

    queries: np.ndarray
    response_means: np.ndarray


class ResponseGaussianProcess(Factor):
    """A per-participant Gaussian process whose kernel sums time-lag, periodic, location and state components.

    The kernel variances are fitted on the training participants. The prediction averages a mixture of rescaled
    kernels, weighted by the marginal likelihood of the participant's earlier responses.

    Attributes
    ----------
    length_scales_ : dict of str to float
        The kernel length scales, in the units of `LENGTH_SCALES`.
    variance_multipliers_ : ndarray of shape (mixture_size, group_count)
        The factor by which each mixture component scales the variance of each kernel group.
    training_mean_ : float
        The mean of the training participants' mean responses, on the centred scale.
    within_participant_std_ : float
        The root of the training participants' mean response variance, on the centred scale.
    variances_ : dict of str to float
        The relative variance of each kernel component, of the participant's intercept ("trait") and of the "noise".
    item_regressors_ : list of ItemRegressor
        One for each questionnaire in the training data.
    covariate_names_ : list of str or None
        The covariates that varied in the training data. None in a saved model of formats 1 to 3.
    response_count_ : int
        The number of responses that `variances_` were estimated from, or 0 if that is not known.
    """

    length_scales_: dict[str, float] = fitted_field()
    variance_multipliers_: np.ndarray = fitted_field()
    training_mean_: float = fitted_field()
    within_participant_std_: float = fitted_field()
    variances_: dict[str, float] = fitted_field()
    item_regressors_: list[ItemRegressor] = fitted_field()
    covariate_names_: list[CovariateName] | None = field(default=None, init=False)
    response_count_: int = field(default=0, init=False)
    # Set only in saved models of formats 1 to 3, which read four state sensors and begin every day at a fixed hour.
    max_state_count_: int | None = field(default=None, init=False)
    day_start_hour_: int | None = field(default=None, init=False)

    def fit(self, histories: list[ParticipantHistory]) -> Self:
        """Fit the hyperparameters to the training participants' `histories`. If it is empty, the defaults are used."""
        has_sensors = any(history.covariates.categories.size for history in histories)
        self.length_scales_ = dict(LENGTH_SCALES)
        self.variance_multipliers_ = _CONTEXT_MULTIPLIERS if has_sensors else _AUTOCORRELATION_MULTIPLIERS
        self.item_regressors_ = _fit_item_regressors(histories)
        self.training_mean_, self.within_participant_std_ = 0.0, _DEFAULT_WITHIN_STD
        self.variances_, self.response_count_ = dict(_DEFAULT_VARIANCES), 0
        self.covariate_names_ = sorted({name for history in histories for name in history.list_varying_covariates()})
        if histories:
            self.training_mean_ = float(np.mean([history.responses.mean() for history in histories]))
            within_variance = np.mean([history.responses.var() for history in histories])
            self.within_participant_std_ = float(np.sqrt(within_variance)) or _DEFAULT_WITHIN_STD
            records = [
                (history.covariates.take(history.response_indices), history.responses - self.training_mean_)
                for history in histories
            ]
            segments = _sample_segments(records)
            self.variances_ = _fit_variances(segments)
            self.response_count_ = sum(len(segment.deviations) for segment in segments)
        return self

    def describe_fit(self) -> list[Statement]:
        lag_scales = [self.length_scales_[name] for name in _LAG_COMPONENTS if self.variances_[name]]
        terms = [
            t"a participant intercept",
            t"exponential decay over {len(lag_scales)} time scales from {min(lag_scales) * 60:minute} to "
            t"{max(lag_scales) / HOURS_PER_DAY:day}",
            t"time of week",
            *(term for name, term in _TERM_BY_COVARIATE.items() if name in (self.covariate_names_ or ())),
        ]
        verb = "included" if self.covariate_names_ is None else "had"
        texts = [
            t"A Gaussian process [@rasmussen] over each participant's earlier responses {verb} covariance terms for "
            t"{terms:;}."
        ]
        if self.response_count_:
            texts.append(
                t"Their variances were estimated by penalised marginal likelihood from "
                t"{self.response_count_:training observation}."
            )
        texts.append(
            t"Its posterior mean (a likelihood-weighted average over {len(self.variance_multipliers_)} rescalings of "
            t"the variances) and statistics derived from it were candidate predictors."
        )
        if self.item_regressors_:
            texts.append(
                t"Further predictors compared earlier responses with their prediction from the other items by ridge "
                t"regression."
            )
        return [Statement(Topic.FEATURES, text, "predictors") for text in texts]

    def predict_posterior(self, history: ParticipantHistory) -> Posterior:
        """Compute the posterior at each query time of `history`, given the responses before its input time."""
        earlier_counts = np.searchsorted(history.response_indices, history.query_indices)
        response_count, kernel = earlier_counts.max(initial=0), self._build_kernel(history.covariates)
        queries = np.zeros((len(earlier_counts), len(POSTERIOR_COLUMNS)))
        queries[:, 1] = math.sqrt(_PRIOR_SUM_OF_SQUARES / PRIOR_RESPONSE_COUNT)
        response_means = np.zeros(len(history.responses))
        # The window of each number of earlier responses starts at `window_starts`.
        block_starts = np.arange(response_count + 1) // _BLOCK_RESPONSE_COUNT * _BLOCK_RESPONSE_COUNT
        window_starts = np.maximum(block_starts - _LOOKBACK_RESPONSE_COUNT, 0)
        for start in np.unique(window_starts) if response_count else ():
            first_count, stop = np.searchsorted(window_starts, [start, start + 1]).clip(max=response_count)
            is_in_window = window_starts[earlier_counts] == start
            queries[is_in_window], means = self._compute_mixture_posterior(
                kernel.take(history.response_indices[start:stop]),
                kernel.take(history.query_indices[is_in_window]),
                history.responses[start:stop] - self.training_mean_,
                earlier_counts[is_in_window] - start,
            )
            response_means[first_count:stop] = means[first_count - start :]
        return Posterior(queries.round(_OUTPUT_DECIMALS), response_means.round(_OUTPUT_DECIMALS))

    @property
    def unit_variance(self) -> float:
        """The factor that converts `variances_` to the centred scale, for an average training participant."""
        within_variances = [
            variance for name, variance in self.variances_.items() if name in (*TEMPORAL_COMPONENTS, _NOISE)
        ]
        return self.within_participant_std_**2 / sum(within_variances)

    def compute_covariance(self, covariates: Covariates) -> np.ndarray:
        """Compute the prior covariance matrix of the responses at the times of `covariates`, including the noise."""
        kernel = self._build_kernel(covariates)
        [covariance] = kernel.compute_matrices(self._get_component_variances(kernel)[None], self.variances_[_TRAIT])
        return covariance + self.variances_[_NOISE] * np.eye(len(covariance))

    def _build_kernel(self, covariates: Covariates) -> Kernel:
        return Kernel.from_covariates(covariates.limit_states(self.max_state_count_), self.length_scales_)

    def _get_component_variances(self, kernel: Kernel) -> np.ndarray:
        return np.array([self.variances_[name] for name in kernel.component_names], dtype=float)

    def _compute_mixture_posterior(
        self, kernel: Kernel, query_kernel: Kernel, deviations: np.ndarray, earlier_counts: np.ndarray
    ) -> Posterior:
        """Compute the posterior of each query from the first `earlier_counts` of the response `deviations`.

        `kernel` is at the times of the responses. The arrays below have the mixture components on their first axis.
        """
        group_indices = [KERNEL_GROUPS.index(GROUP_BY_COMPONENT[name]) for name in kernel.component_names]
        variances = self.variance_multipliers_[:, group_indices] * self._get_component_variances(kernel)
        factors = kernel.compute_matrices(variances, self.variances_[_TRAIT], upper_only=True)
        diagonals = factors.reshape(len(factors), -1)[:, :: len(deviations) + 1]
        diagonals += self.variances_[_NOISE]
        factorize_in_place(factors)
        innovations = compute_innovations(factors, deviations)

        # Column n of these arrays is conditional on the first n responses.
        terms = np.zeros((2, len(factors), len(deviations) + 1))
        terms[:, :, 1:] = np.log(diagonals), innovations**2
        half_log_determinants, sums_of_squares = terms.cumsum(axis=2)
        sums_of_squares += _PRIOR_SUM_OF_SQUARES
        degrees_of_freedom = np.arange(len(deviations) + 1) + PRIOR_RESPONSE_COUNT
        log_likelihoods = -half_log_determinants - degrees_of_freedom / 2 * np.log(sums_of_squares)
        mixture_weights = np.exp(_TEMPERING_EXPONENT * (log_likelihoods - log_likelihoods.max(axis=0)))
        mixture_weights /= mixture_weights.sum(axis=0)
        innovation_scales = (mixture_weights * np.sqrt(sums_of_squares / degrees_of_freedom)).sum(axis=0)
        response_means = deviations - (mixture_weights[:, :-1] * diagonals * innovations).sum(axis=0)

        prefix_lengths, prefix_indices = np.unique(earlier_counts, return_inverse=True)
        dual_weights = compute_dual_weights(factors, innovations, prefix_lengths)
        projections = kernel.compute_projections(query_kernel, dual_weights, prefix_indices, earlier_counts)
        query_weights = mixture_weights[:, earlier_counts]
        by_component = (query_weights[:, :, None] * variances[:, None] * projections).sum(axis=0)
        by_group = by_component @ np.eye(len(KERNEL_GROUPS))[group_indices]
        intercepts = self.variances_[_TRAIT] * (query_weights * dual_weights.sum(axis=2)[:, prefix_indices]).sum(axis=0)
        queries = np.column_stack([by_group.sum(axis=1) + intercepts, innovation_scales[earlier_counts], by_group])
        return Posterior(queries, response_means)


@compile_kernel(fastmath={"reassoc", "contract"})
def predict_next_response(
    covariance: np.ndarray,
    index: int,
    observed_indices: np.ndarray,
    cholesky_factor: np.ndarray,
    innovations: np.ndarray,
) -> tuple[float, float]:
    """Compute the posterior mean and variance of one response, and extend the Cholesky factorisation by it.

    Parameters
    ----------
    covariance : ndarray of shape (response_count, response_count)
        The prior covariance of all responses, including the noise.
    index : int
        The response to predict.
    observed_indices : ndarray of shape (observed_count,)
        The responses to condition on.
    cholesky_factor : ndarray of shape (response_count, response_count)
        Its leading rows are the lower factor of the observed responses' covariance. Row `observed_count` is
        overwritten in place with that of `index`, and is valid in later calls if `index` joins `observed_indices`.
    innovations : ndarray of shape (response_count,)
        Its leading values are the standardised one-step-ahead residuals of the observed responses.
    """
    observed_count, mean, variance = len(observed_indices), 0.0, covariance[index, index]
    for row in range(observed_count):
        remainder = covariance[index, observed_indices[row]]
        for column in range(row):
            remainder -= cholesky_factor[row, column] * cholesky_factor[observed_count, column]
        cholesky_factor[observed_count, row] = remainder / cholesky_factor[row, row]
        mean += cholesky_factor[observed_count, row] * innovations[row]
        variance -= cholesky_factor[observed_count, row] ** 2
    cholesky_factor[observed_count, observed_count] = math.sqrt(variance)
    return mean, variance


class ItemRegressor(Factor):
    """Ridge regression of the response on the standardised items of the same prompt.

    The prediction is a second measurement of the same latent state, with its own noise.

    Parameters
    ----------
    item_names : list of str

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (item_count,)
        The mean and the standard deviation of each item in the training data.
    coef_ : ndarray of shape (item_count,)
    intercept_ : float
        The mean training response, on the centred scale.
    """

    item_names: list[str]

    mean_: np.ndarray = fitted_field()
    scale_: np.ndarray = fitted_field()
    coef_: np.ndarray = fitted_field()
    intercept_: float = fitted_field()

    def fit(self, histories: list[ParticipantHistory]) -> Self:
        items = np.concatenate([self._stack_items(history) for history in histories])
        responses = np.concatenate([history.responses for history in histories])
        self.mean_, self.scale_ = compute_mean_and_scale(items)
        self.intercept_ = float(responses.mean())
        z_scores = self._standardise_items(items)
        cross_products = z_scores.T @ (responses - self.intercept_)
        self.coef_ = solve_ridge(z_scores.T @ z_scores, cross_products, _ITEM_RIDGE_PENALTY)
        return self

    def predict_responses(self, history: ParticipantHistory) -> np.ndarray:
        """Predict each response of `history` from its items. The prediction is NaN where all items are missing."""
        items = self._stack_items(history)
        predictions = self.intercept_ + (self._standardise_items(items) * self.coef_).sum(axis=1)
        return np.where(np.isnan(items).all(axis=1), np.nan, predictions)

    def _stack_items(self, history: ParticipantHistory) -> np.ndarray:
        """Stack the items into a matrix of shape (response_count, item_count). An absent item is NaN."""
        missing_column = np.full(len(history.responses), np.nan)
        return np.column_stack([history.items.get(name, missing_column) for name in self.item_names])

    def _standardise_items(self, items: np.ndarray) -> np.ndarray:
        """Convert `items` to clipped z-scores, with 0 for missing values."""
        return clip_z_scores(np.nan_to_num((items - self.mean_) / self.scale_))


def predict_from_items(history: ParticipantHistory, regressors: list[ItemRegressor]) -> np.ndarray:
    """Predict each response with the regressor that shares the most items with `history`.

    The result is all NaN unless `history` has more than half of the items of some regressor.
    """

    def count_shared_items(regressor: ItemRegressor) -> int:
        return len(history.items.keys() & regressor.item_names)

    candidates = [
        regressor for regressor in regressors if count_shared_items(regressor) > len(regressor.item_names) / 2
    ]
    if not candidates:
        return np.full(len(history.responses), np.nan)
    return max(candidates, key=count_shared_items).predict_responses(history)


def _fit_item_regressors(histories: list[ParticipantHistory]) -> list[ItemRegressor]:
    """Fit one regressor per distinct questionnaire in `histories`, which may come from several studies."""
    by_questionnaire = defaultdict(list)
    for history in histories:
        by_questionnaire[tuple(history.items)].append(history)
    return [
        ItemRegressor(item_names=list(item_names)).fit(group)
        for item_names, group in by_questionnaire.items()
        if item_names
    ]


def _fit_variances(segments: list[_ResponseSegment]) -> dict[str, float]:
    """Fit the variance of each component, with a weak log-normal prior centred on `_DEFAULT_VARIANCES`."""
    prior_mean = np.log([_DEFAULT_VARIANCES[name] for name in _VARIANCE_NAMES])
    hessians: dict[bytes, np.ndarray] = {}

    def compute_loss_and_gradient(log_variances: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient, information = _compute_negative_log_likelihood(segments, np.exp(log_variances))
        z_scores = (log_variances - prior_mean) / _LOG_VARIANCE_PRIOR_STD
        hessians[log_variances.tobytes()] = information + np.eye(len(log_variances)) / _LOG_VARIANCE_PRIOR_STD**2
        return loss + z_scores @ z_scores / 2, gradient + z_scores / _LOG_VARIANCE_PRIOR_STD

    def get_hessian(log_variances: np.ndarray) -> np.ndarray:
        if log_variances.tobytes() not in hessians:
            compute_loss_and_gradient(log_variances)
        return hessians[log_variances.tobytes()]

    options = {
        "maxiter": _MAX_TRUST_REGION_ITERATIONS,
        "gtol": _GRADIENT_TOLERANCE,
        "initial_trust_radius": 2,
        "max_trust_radius": 4,
    }
    result = minimize(
        compute_loss_and_gradient, prior_mean, method="trust-exact", jac=True, hess=get_hessian, options=options
    )
    variances = dict(zip(_VARIANCE_NAMES, np.exp(result.x).tolist(), strict=True))
    return variances | {_NOISE: variances[_NOISE] + _compute_jitter(np.exp(result.x))}


def _sample_segments(records: list[tuple[Covariates, np.ndarray]]) -> list[_ResponseSegment]:
    """Take every participant's first segment, then every second segment, and so on up to `_MAX_RESPONSE_PAIRS`.

    `records` has each participant's covariates at their responses, and those responses minus the training mean.
    Participants are shuffled with a fixed seed, so that the sample of a large cohort is not biased to its first ids.
    """
    shuffled_records = [records[index] for index in np.random.default_rng(0).permutation(len(records))]
    segments, pair_count = [], 0
    for start in range(0, max(len(deviations) for _, deviations in records), _SEGMENT_RESPONSE_COUNT):
        rows = slice(start, start + _SEGMENT_RESPONSE_COUNT)
        for covariates, deviations in shuffled_records:
            if len(deviations) > start and pair_count < _MAX_RESPONSE_PAIRS:
                segments.append(_ResponseSegment.from_covariates(covariates.take(rows), deviations[rows]))
                pair_count += len(deviations[rows]) ** 2
    return segments


def _compute_negative_log_likelihood(
    segments: list[_ResponseSegment], variances: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Compute the negative log likelihood, with its gradient and average information matrix in the log variances.

    One scale factor, common to all participants, is profiled out. With a factor per participant, those with nearly
    constant responses would dominate the fit.
    """
    by_term = zip(*(segment.compute_likelihood_terms(variances) for segment in segments), strict=True)
    totals = _LikelihoodTerms._make(np.sum(term, axis=0) for term in by_term)
    response_count = sum(len(segment.deviations) for segment in segments)
    sum_of_squares = totals.sum_of_squares + _MIN_SUM_OF_SQUARES
    precision = response_count / sum_of_squares
    information = totals.cross_products - np.outer(totals.quadratic_forms, totals.quadratic_forms) / sum_of_squares
    loss = totals.half_log_determinant + response_count / 2 * np.log(sum_of_squares)
    return loss, (totals.traces - precision * totals.quadratic_forms) / 2, precision * information / 2


class _LikelihoodTerms(NamedTuple):
    """The terms of the log likelihood and of its derivatives in the log variances. All are additive over segments.

    Below, K is the covariance, K_i is its i-th component times that component's variance, and w = inv(K) y.
    """

    half_log_determinant: float  # log det(K) / 2
    sum_of_squares: float  # y' w
    traces: np.ndarray  # trace(inv(K) K_i)
    quadratic_forms: np.ndarray  # w' K_i w
    cross_products: np.ndarray  # w' K_i inv(K) K_j w


@dataclass(frozen=True)
class _ResponseSegment:
    """Consecutive responses of one participant, with covariance `components` by (component, response, response)."""

    deviations: np.ndarray
    components: np.ndarray

    @classmethod
    def from_covariates(cls, covariates: Covariates, deviations: np.ndarray) -> _ResponseSegment:
        """Precompute the unit-variance covariance components at `covariates`, in the order of `_VARIANCE_NAMES`."""
        components = np.zeros((len(_VARIANCE_NAMES), len(deviations), len(deviations)), np.float32)
        kernel = Kernel.from_covariates(covariates, LENGTH_SCALES)
        matrices = kernel.compute_matrices(np.eye(len(kernel.component_names)))
        for name, component in zip(kernel.component_names, matrices, strict=True):
            components[_VARIANCE_NAMES.index(name)] += component
        components[_VARIANCE_NAMES.index(_TRAIT)], components[_VARIANCE_NAMES.index(_NOISE)] = (
            1,
            np.eye(len(deviations)),
        )
        return cls(deviations, components)

    def compute_likelihood_terms(self, variances: np.ndarray) -> _LikelihoodTerms:
        """Compute the segment's likelihood terms for `variances`, in the order of `_VARIANCE_NAMES`."""
        size, flat_components = len(self.deviations), self.components.reshape(len(_VARIANCE_NAMES), -1)
        covariance = (variances.astype(np.float32) @ flat_components).reshape(size, size)
        cholesky_factor = lapack.dpotrf(covariance + _compute_jitter(variances) * np.eye(size), lower=True)[0]
        inverse_factor = lapack.dtrtri(cholesky_factor, lower=True)[0]
        precision = inverse_factor.T @ inverse_factor
        weights = precision @ self.deviations
        projections = (self.components.reshape(-1, size) @ weights.astype(np.float32)).reshape(-1, size)
        contributions = variances[:, None] * projections
        return _LikelihoodTerms(
            half_log_determinant=np.log(cholesky_factor.diagonal()).sum(),
            sum_of_squares=weights @ self.deviations,
            traces=variances * (flat_components @ precision.ravel().astype(np.float32)),
            quadratic_forms=contributions @ weights,
            cross_products=contributions @ precision @ contributions.T,
        )


def _compute_jitter(variances: np.ndarray) -> float:
    """Compute the variance that is added to the diagonal to keep the covariance positive definite."""
    return max(_MIN_NOISE_VARIANCE, _MIN_NOISE_FRACTION * float(variances.sum()))
