"""GP-derived features: the posterior mean, and statistics of the participant's residuals and response history.

They depend on the fitted GP, so each fold computes them from a `HistoryCollection`. Saved models hold the feature
names.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from stresspipe.data.row_times import get_input_times
from stresspipe.data.study import Participant, Study
from stresspipe.models.gaussian_process.kernels import HOURS_PER_DAY, ParticipantHistory
from stresspipe.models.gaussian_process.regressor import POSTERIOR_COLUMNS, ResponseGaussianProcess, predict_from_items
from stresspipe.models.inner_splits import exclude_test_quarter
from stresspipe.steps.features.autoregressive import ResponseHistory
from stresspipe.steps.features.table import Feature, FeatureColumns, FeatureGroup, FeatureTable
from stresspipe.utils.cache import Cache, hash_repr
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.statistics import compute_ewma

_FeatureArrays = dict[str, np.ndarray]
# Half-lives and prior counts are in responses. The first two turn an EWMA into the last value and the expanding mean.
_LAST_VALUE_HALF_LIFE, _EXPANDING_HALF_LIFE = 0.01, np.inf
_VARIANCE_HALF_LIFE, _VARIANCE_PRIOR_COUNT = 15, 2
_AUTOCORRELATION_PRIOR_COUNT = 10
_DRIFT_HALF_LIFE, _DRIFT_PRIOR_COUNT = 10, 5
_ITEM_HALF_LIVES = {"last": _LAST_VALUE_HALF_LIFE, "latest": 1, "recent": 3}
_EXCEEDANCE_HALF_LIVES, _EXCEEDANCE_PRIOR_COUNT = {"recent": 3, "lasting": 30}, 1
# On the centred scale, from -2 to 2.
_EXCEEDANCE_CUTPOINTS = {"floor": -2, "quarter": -1, "middle": 0, "three_quarters": 1}
_CUTPOINT_TOLERANCE = 1e-6


@dataclass
class HistoryCollection:
    """The histories of all participants. Their concatenated query times are the sample rows.

    Attributes
    ----------
    histories : list of ParticipantHistory
        In the order of the sample rows.
    key : str
        The cache key of the content. It is empty in permuted copies, on which no GP is fitted.
    """

    histories: list[ParticipantHistory]
    key: str
    _cached_features: tuple[ResponseGaussianProcess, FeatureTable] | None = field(default=None, repr=False)

    @classmethod
    def from_study(
        cls, study: Study, rows: pd.DataFrame, block: ResponseHistory, execution_context: ExecutionContext
    ) -> HistoryCollection:
        """Build the histories for `rows`, which are sorted by participant and time, or fetch them from the cache.

        With `input_time`, which precedes each `time` by the same lead, the queries are forecasts from that time.
        """
        # A prompt series has each outcome at its expiry, so its queries are forecasts of that time.
        target_times = rows["time"].to_numpy() + study.outcome_delay_ms
        lead_ms = int((target_times - get_input_times(rows).to_numpy()).max(initial=0))
        row_indices = rows.groupby("participant").indices
        query_times = {
            participant_id: target_times[row_indices[participant_id]] for participant_id in rows["participant"].unique()
        }

        def build_history(participant: Participant) -> ParticipantHistory:
            history = ParticipantHistory.from_participant(
                participant, query_times[participant.participant], block.use_sensors, block.use_items, lead_ms
            )
            participant.clear_stream_cache()
            return history

        def build_histories() -> list[ParticipantHistory]:
            return execution_context.run_in_threads(
                build_history, participants, "Reading response histories", is_serial=not study.sensors
            )

        participants = study.get_participants(list(query_times))
        row_key = (list(query_times), np.array([len(times) for times in query_times.values()]), target_times)
        sensor_key = (
            [participant.sensor_cache_key for participant in participants]
            if block.use_sensors and study.sensors
            else None
        )
        key = execution_context.cache.make_key("histories", study.cache_key, sensor_key, row_key, lead_ms, block)
        return cls(execution_context.cache.get_or_compute(key, build_histories), key)

    @classmethod
    def concatenate(cls, collections: list[HistoryCollection]) -> HistoryCollection:
        """Concatenate `collections`, in order."""
        return cls(
            [history for collection in collections for history in collection.histories],
            "+".join(collection.key for collection in collections),
        )

    def select_queries(self, row_mask: np.ndarray) -> HistoryCollection:
        """Keep all responses, but only the query times in `row_mask`. Omit participants without such a time."""
        masks = np.split(row_mask, np.cumsum([len(history.query_indices) for history in self.histories[:-1]]))
        histories = [
            history.select_queries(mask) for history, mask in zip(self.histories, masks, strict=True) if mask.any()
        ]
        return HistoryCollection(histories, self.key and hash_repr((self.key, np.packbits(row_mask).tobytes())))

    def replace_responses(self, study: Study, participant_ids: list[str]) -> HistoryCollection:
        """Replace the responses and items by those of `study`, which has the same prompts."""
        responses = study.scale.normalize_levels(study.reports["level"].to_numpy())
        row_indices = study.reports.groupby("participant").indices
        items = dict(zip(study.items.columns, study.items.to_numpy(float).T, strict=True))
        histories = [
            replace(history, responses=responses[rows], items={name: items[name][rows] for name in history.items})
            for history, rows in zip(self.histories, map(row_indices.get, participant_ids), strict=True)
        ]
        return HistoryCollection(histories, key="")

    def select_rows(self, row_indices: np.ndarray) -> list[ParticipantHistory]:
        """Restrict each history to the responses of the sorted `row_indices`. Omit participants without such rows."""
        offsets = np.cumsum([0, *(len(history.query_indices) for history in self.histories)])
        indices_by_participant = np.split(row_indices, np.searchsorted(row_indices, offsets[1:-1]))
        return [
            history.select_responses(indices - offset)
            for history, indices, offset in zip(self.histories, indices_by_participant, offsets[:-1], strict=True)
            if len(indices)
        ]

    def select_fit_indices(self, train_indices: np.ndarray) -> np.ndarray:
        """Select the subset of `train_indices` on which the GP is fitted, so that LOSO folds can share their fits."""
        row_counts = [len(history.query_indices) for history in self.histories]
        return exclude_test_quarter(np.repeat(np.arange(len(row_counts)), row_counts), train_indices)

    def fit_gaussian_process(self, train_indices: np.ndarray, cache: Cache) -> ResponseGaussianProcess:
        """Fit a GP that reads no response outside `train_indices`. Runs on the same rows share it through `cache`."""
        train_indices = self.select_fit_indices(train_indices)

        def fit_and_compute_features() -> tuple[ResponseGaussianProcess, FeatureTable]:
            gaussian_process = ResponseGaussianProcess().fit(self.select_rows(train_indices))
            return gaussian_process, self._build_feature_table(gaussian_process)

        self._cached_features = cache.get_or_compute(
            cache.make_key("filter", self.key, train_indices), fit_and_compute_features
        )
        return self._cached_features[0]

    def compute_features(
        self, gaussian_process: ResponseGaussianProcess, execution_context: ExecutionContext | None = None
    ) -> FeatureTable:
        """Compute the GP-derived features of every row from the earlier responses. The last result is cached.

        With an `execution_context`, participants run in parallel threads. A fold has none, as it is itself a job.
        """
        if self._cached_features is None or self._cached_features[0] is not gaussian_process:
            self._cached_features = gaussian_process, self._build_feature_table(gaussian_process, execution_context)
        return self._cached_features[1]

    def _build_feature_table(
        self, gaussian_process: ResponseGaussianProcess, execution_context: ExecutionContext | None = None
    ) -> FeatureTable:
        by_participant = (execution_context or ExecutionContext(jobs=1)).run_in_threads(
            partial(_compute_posterior_features, gaussian_process), self.histories, "Conditioning on earlier responses"
        )
        columns = {
            feature: np.concatenate([features[feature] for features in by_participant]) for feature in by_participant[0]
        }
        return FeatureTable.from_columns(columns, sum(len(history.query_indices) for history in self.histories))


def _compute_posterior_features(
    gaussian_process: ResponseGaussianProcess, history: ParticipantHistory
) -> FeatureColumns:
    """Compute the GP-derived features of each query of `history`, from the responses before its input time."""
    posterior = gaussian_process.predict_posterior(history)
    posterior_mean, innovation_scale, *group_contributions = posterior.queries.T
    extractor = _PosteriorFeatureExtractor(gaussian_process, history, posterior_mean, posterior.response_means)
    by_group: dict[FeatureGroup, _FeatureArrays] = {
        "expected": {POSTERIOR_COLUMNS[0]: posterior_mean},
        "causes": dict(zip(POSTERIOR_COLUMNS[2:], group_contributions, strict=True)),
        "noise": {POSTERIOR_COLUMNS[1]: innovation_scale} | extractor.compute_volatility_features(),
        "inertia": extractor.compute_autocorrelation_features(),
        "stage": extractor.compute_time_in_study_features(),
        "rhythm": extractor.compute_circadian_features(),
        "shares": extractor.compute_exceedance_features(),
        "item_index": extractor.compute_item_features(),
    }
    return {
        Feature.from_responses(name, group): values
        for group, features in by_group.items()
        for name, values in features.items()
    }


@dataclass
class _PosteriorFeatureExtractor:
    """The features of one participant. Each `compute_*` method returns arrays of shape (query_count,).

    Attributes
    ----------
    posterior_mean : ndarray of shape (query_count,)
        As a deviation from the training mean.
    response_means : ndarray of shape (response_count,)
        The one-step-ahead posterior mean of each response, likewise.
    """

    gaussian_process: ResponseGaussianProcess
    history: ParticipantHistory
    posterior_mean: np.ndarray
    response_means: np.ndarray

    def compute_volatility_features(self) -> _FeatureArrays:
        """Compute features from the magnitude of the participant's recent residuals."""
        residual_std, last_residual = np.sqrt(self._residual_variance), self._last_residual
        return {
            "recent_error": residual_std,
            "last_error_size": np.abs(last_residual),
            "last_error_by_expected": last_residual * self.posterior_mean,
            "last_error_by_recent": last_residual * residual_std,
            "expected_squared": self.posterior_mean**2,
        }

    def compute_autocorrelation_features(self) -> _FeatureArrays:
        """Compute features from the persistence of the residuals and state deviations, beyond what the GP predicts."""
        residuals, state_deviations = self._residuals, np.nan_to_num(self.response_means - self._expanding_means[:-1])
        products = [residuals * np.append(0, residuals)[:-1], residuals * state_deviations]
        autocorrelation, deviation_persistence = (
            self._compute_ewma(product, _EXPANDING_HALF_LIFE, _AUTOCORRELATION_PRIOR_COUNT) / self._residual_variance
            for product in products
        )
        return {
            "last_error_carried": autocorrelation * self._last_residual,
            "spell_carried": autocorrelation * self._state_deviation,
            "spell_lasting": deviation_persistence * self._state_deviation,
            "drift": self._compute_ewma(residuals, _DRIFT_HALF_LIFE, _DRIFT_PRIOR_COUNT),
        }

    def compute_time_in_study_features(self) -> _FeatureArrays:
        """Compute features of the time in study. A participant's first responses are elevated and less informative."""
        hours = self.history.covariates.local_hours
        first_hours = np.append(hours[self.history.response_indices], np.inf)[0]
        inverse_count = 1 / (self._earlier_counts + 1)
        return {
            "newness": inverse_count,
            "log_answers": np.log1p(self._earlier_counts),
            "log_days": np.log1p(np.maximum(hours[self.history.query_indices] - first_hours, 0) / HOURS_PER_DAY),
            "expected_when_new": self.posterior_mean * inverse_count,
            "spell_when_new": self._state_deviation * inverse_count,
        }

    def compute_circadian_features(self) -> _FeatureArrays:
        """Compute interactions of the posterior with the time of day, the weekend and the time since the last response.

        Circadian effects are larger at high levels than at the floor of the scale, and state deviations end overnight.
        """
        covariates = self.history.covariates
        hours = covariates.local_hours[self.history.query_indices]
        last_hours = np.append(np.nan, covariates.local_hours[self.history.response_indices])[self._earlier_counts]
        start_hour = self.gaussian_process.day_start_hour_
        days = covariates.days if start_hour is None else (covariates.local_hours - start_hour) // HOURS_PER_DAY
        is_same_day = (
            days[self.history.query_indices]
            == np.append(np.nan, days[self.history.response_indices])[self._earlier_counts]
        )
        phase = 2 * np.pi * (hours % HOURS_PER_DAY) / HOURS_PER_DAY
        return {
            "answered_today": is_same_day.astype(float),
            "spell_today": self._state_deviation * is_same_day,
            "spell_by_wait": self._state_deviation * np.log1p(np.nan_to_num(hours - last_hours).clip(0)),
            "expected_today": self.posterior_mean * is_same_day,
            "expected_at_weekend": self.posterior_mean * covariates.is_weekend[self.history.query_indices],
            "expected_by_sin": self.posterior_mean * np.sin(phase),
            "expected_by_cos": self.posterior_mean * np.cos(phase),
        }

    def compute_exceedance_features(self) -> _FeatureArrays:
        """Compute the exponentially weighted log odds that an earlier response exceeds each cutpoint."""
        features = {}
        for cutpoint_name, cutpoint in _EXCEEDANCE_CUTPOINTS.items():
            centred_indicators = (self.history.responses > cutpoint + _CUTPOINT_TOLERANCE) - 0.5
            for half_life_name, half_life in _EXCEEDANCE_HALF_LIVES.items():
                excess = self._compute_ewma(centred_indicators, half_life, _EXCEEDANCE_PRIOR_COUNT)
                features[f"{half_life_name}_odds_above_{cutpoint_name}"] = np.log((0.5 + excess) / (0.5 - excess))
        return features

    def compute_item_features(self) -> _FeatureArrays:
        """Compute means of the difference between the prediction from the other EMA items and the response."""
        if not self.gaussian_process.item_regressors_:
            return {}
        differences = predict_from_items(self.history, self.gaussian_process.item_regressors_) - self.history.responses
        expanding_mean = self._compute_ewma(differences, _EXPANDING_HALF_LIFE)
        recent_deviations = {
            f"items_say_{name}": self._compute_ewma(differences, half_life) - expanding_mean
            for name, half_life in _ITEM_HALF_LIVES.items()
        }
        return {
            "items_say": expanding_mean,
            "items_say_when_new": expanding_mean / (self._earlier_counts + 1),
            **recent_deviations,
        }

    @cached_property
    def _earlier_counts(self) -> np.ndarray:
        """The number of responses before the input time of each query."""
        return np.searchsorted(self.history.response_indices, self.history.query_indices)

    @cached_property
    def _residuals(self) -> np.ndarray:
        """The one-step-ahead residual of each response."""
        return self.history.responses - self.gaussian_process.training_mean_ - self.response_means

    @cached_property
    def _expanding_means(self) -> np.ndarray:
        """The mean of the first n responses at index n, as a deviation from the training mean."""
        return compute_ewma(self.history.responses - self.gaussian_process.training_mean_, _EXPANDING_HALF_LIFE)

    @cached_property
    def _state_deviation(self) -> np.ndarray:
        """The posterior mean minus the participant's expanding mean."""
        return np.nan_to_num(self.posterior_mean - self._expanding_means[self._earlier_counts])

    @cached_property
    def _last_residual(self) -> np.ndarray:
        return np.append(0, self._residuals)[self._earlier_counts]

    @cached_property
    def _residual_variance(self) -> np.ndarray:
        """The EWMA of the squared residuals, shrunk towards the within-participant variance of the training data."""
        prior_variance = self.gaussian_process.within_participant_std_**2
        return prior_variance + self._compute_ewma(
            self._residuals**2 - prior_variance, _VARIANCE_HALF_LIFE, _VARIANCE_PRIOR_COUNT
        )

    def _compute_ewma(self, values: np.ndarray, half_life: float, prior_count: float = 0) -> np.ndarray:
        """Compute the EWMA of the per-response `values` before each query time, shrunk by `prior_count` zeros."""
        return compute_ewma(values, half_life, prior_count)[self._earlier_counts]
