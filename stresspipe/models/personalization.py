"""Personalization, which determines whose rows train the model that scores each participant."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from string.templatelib import Template
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
lazy from sklearn.cluster import KMeans
lazy from sklearn.metrics import pairwise_distances_argmin

from stresspipe.data.responses import MAX_PARTICIPANT_COUNT
from stresspipe.data.row_times import INPUT_TIME_COLUMN
from stresspipe.data.scale import Scale
from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable
from stresspipe.factor import Count, Factor, NonNegative, fitted_field
from stresspipe.models.base import get_decision_threshold, logit, sigmoid
from stresspipe.models.blend import Blend
from stresspipe.models.boosting import DEFAULT_BIN_COUNT, BaseXGBoost, XGBoost, XGBoostRegressor, make_binned_matrices
from stresspipe.models.coefficients import extract_linear_predictor, tabulate_linear_predictor
from stresspipe.models.inner_splits import ValidationSet
from stresspipe.models.stack import Stack, StackRegressor
from stresspipe.models.training import SCORE_COLUMN, Learner, TrainingSet
from stresspipe.sensors.streams import DAY
from stresspipe.steps.base import get_participant_ids
from stresspipe.steps.horizon import select_latest_values
from stresspipe.steps.preparation import Preparation
from stresspipe.utils.methods import Statement, Topic, describe_component, merge_statements

# scrypt makes each brute-force guess of an id take several milliseconds. Saved models depend on these values.
_SCRYPT_COST, _SCRYPT_BLOCK_SIZE, _DIGEST_BYTES = 2**11, 8, 16
_KMEANS_RESTART_COUNT = 10
_CLUSTER_LEARNING_RATE = 0.1
_MIN_SAMPLING_RATE = 0.1
_NO_DESCRIPTORS_NOTE = (
    "The data has none of the descriptors that the model clusters participants by, "
    "so they were imputed with their training means."
)


class Personalization(Factor, ABC):
    """Base class of the personalization strategies.

    Attributes
    ----------
    learners_ : list of Learner
        The fitted models.
    """

    supports_unseen_participants: ClassVar[bool] = True
    # What the strategy adds to the predictions of its learners.
    _added_parts: ClassVar[tuple[str, ...]] = ()

    learners_: list[Learner] = fitted_field()

    def compute_descriptors(self, X: pd.DataFrame, study: Study) -> pd.DataFrame:
        """Compute the participant descriptors that determine which model scores each row.

        Parameters
        ----------
        X : DataFrame of shape (rows, features)
            Features, indexed by participant and time.
        study : Study
            The study that `X` comes from.

        Returns
        -------
        DataFrame of shape (rows, descriptors)
            The values that were available at each row's time. By default there are no descriptors.
        """
        return X.iloc[:, :0]

    @abstractmethod
    def fit(self, learner: Learner, training: TrainingSet, descriptors: pd.DataFrame) -> Self:
        """Fit `learner`, or copies of it, on `training`. `descriptors` has a row for each training row."""

    @abstractmethod
    def predict(self, X: pd.DataFrame, descriptors: pd.DataFrame) -> np.ndarray:
        """Predict scores and labels of shape (rows, 2) as `Learner.predict` does, with NaN where no model applies."""

    def describe_fit(self) -> list[Statement]:
        """Describe whose rows each model was fitted on. `describe_training` adds the models themselves."""
        return []

    def describe_outputs(self) -> list[Statement]:
        """Describe how `predict` turns the models' scores into labels."""
        learners = self.fitted_learners
        if not self.learners_[0].is_classifier:
            return []
        return merge_statements([[_describe_threshold(learner.model)] for learner in learners], "model")

    def tabulate_coefficients(
        self, feature_names: list[str], mean: np.ndarray, std: np.ndarray, scale: Scale
    ) -> pd.DataFrame | None:
        """Tabulate each model's linear part, numbered by `submodel`. Return None if no model has one.

        Parameters
        ----------
        feature_names : list of str
            The columns that the models read.
        mean, std : ndarray of shape (features,)
            Their means and standard deviations in the whole training set.
        scale : Scale
            The response scale.
        """
        predictors = [
            extract_linear_predictor(learner.model, learner.is_classifier, mean, std)
            for learner in self.fitted_learners
        ]
        tables = [
            tabulate_linear_predictor(predictor, feature_names, scale, self._added_parts).assign(submodel=index)
            for index, predictor in enumerate(predictors)
            if predictor
        ]
        return pd.concat(tables, ignore_index=True) if tables else None

    @property
    def fitted_learners(self) -> list[Learner]:
        """The learners whose model was fitted, which excludes those with a constant target."""
        return [learner for learner in self.learners_ if learner.constant_target_ is None]


class Generalised(Personalization):
    """One model for all participants."""

    def fit(self, learner: Learner, training: TrainingSet, descriptors: pd.DataFrame) -> Self:
        self.learners_ = [learner.fit(training)]
        return self

    def predict(self, X: pd.DataFrame, descriptors: pd.DataFrame) -> np.ndarray:
        return self.learners_[0].predict(X)

    def describe_outputs(self) -> list[Statement]:
        # Only a single shared model predicts a distribution. Other strategies read its mean.
        if type(model := self.learners_[0].model) is StackRegressor:
            return [*model.describe_distribution(), *model.describe_interval()]
        return super().describe_outputs()


class FullyPersonal(Personalization):
    """One model per participant, fitted on only their training rows.

    Attributes
    ----------
    salt_ : str
        The salt of the hashes.
    pseudonyms_ : list of str
        The salted hash of each model's participant id. The ids themselves are not stored.
    """

    supports_unseen_participants: ClassVar[bool] = False

    salt_: str = fitted_field()
    pseudonyms_: list[str] = fitted_field()

    def fit(self, learner: Learner, training: TrainingSet, descriptors: pd.DataFrame) -> Self:
        participant_codes, participant_ids = pd.factorize(get_participant_ids(training.X))
        self.salt_ = derive_salt(participant_ids)
        self.pseudonyms_ = [hash_participant_id(participant, self.salt_) for participant in participant_ids]
        self.learners_ = _fit_by_group(learner, training, participant_codes)
        return self

    def predict(self, X: pd.DataFrame, descriptors: pd.DataFrame) -> np.ndarray:
        participant_codes, participant_ids = pd.factorize(get_participant_ids(X))
        learner_indices = pd.Index(self.pseudonyms_).get_indexer(
            [hash_participant_id(participant, self.salt_) for participant in participant_ids]
        )
        return _predict_by_group(self.learners_, X, learner_indices[participant_codes])

    def describe_fit(self) -> list[Statement]:
        text = t"A separate model was trained for each of {len(self.learners_):participant}, on their own data."
        return [Statement(Topic.MODEL, text, "model")]


class SimilarUser(Personalization):
    """One model per k-means cluster of the training participants.

    Parameters
    ----------
    clusters : int, default 3
        The number of clusters.
    by : {"auto", "survey", "sensors"}, default "auto"
        The source of the participant descriptors. "auto" uses the participant survey if there is one.
    first_days : int, default 3
        Sensor descriptors are the expanding means of a participant's features over this many initial days.
    random_state : int, optional
        The seed of k-means.

    Attributes
    ----------
    columns_ : list of str
        The names of the descriptors.
    scaler_ : Preparation
        Their standardisation and imputation.
    cluster_centers_ : ndarray of shape (clusters, descriptors)
        The centroids, in standardised units.
    """

    clusters: Count = 3
    by: Literal["auto", "survey", "sensors"] = "auto"
    first_days: Count = 3
    random_state: int | None = None

    columns_: list[str] = fitted_field()
    scaler_: Preparation = fitted_field()
    cluster_centers_: np.ndarray = fitted_field()

    def compute_descriptors(self, X: pd.DataFrame, study: Study) -> pd.DataFrame:
        participant_ids = get_participant_ids(X)
        if self.by != "sensors" and not study.survey.empty:
            return study.survey.astype(float).reindex(participant_ids).set_index(X.index)
        if self.by == "survey":
            raise NotApplicable("personalization.by=survey, but the data has no participant survey to cluster on.")
        times = pd.Series(X.index.get_level_values("time"), X.index)
        is_early = times < times.groupby(participant_ids).transform("min") + self.first_days * DAY
        early_features = X.astype(float).where(is_early, axis=0)
        return _sum_available_rows(early_features.fillna(0)) / _sum_available_rows(early_features.notna())

    def fit(self, learner: Learner, training: TrainingSet, descriptors: pd.DataFrame) -> Self:
        cluster_ids = self._fit_clusters(descriptors)
        self.learners_ = _fit_by_group(learner, training, cluster_ids[get_participant_ids(training.X)].to_numpy())
        return self

    def predict(self, X: pd.DataFrame, descriptors: pd.DataFrame) -> np.ndarray:
        return _predict_by_group(self.learners_, X, self._assign_clusters(descriptors))

    def describe_fit(self) -> list[Statement]:
        texts = self._describe_clusters()
        if len(self.cluster_centers_) > 1:
            texts.append(t"A separate model was trained for each cluster.")
        return [Statement(Topic.MODEL, text, "model") for text in texts]

    def _describe_clusters(self) -> list[Template]:
        cluster_count, texts = len(self.cluster_centers_), []
        if cluster_count > 1:
            # The name of a feature has a `#`, and that of a survey column has none.
            is_survey = self.by == "survey" or (self.by == "auto" and any("#" not in name for name in self.columns_))
            source = (
                t"the participant survey"
                if is_survey
                else t"the means of their predictors up to the end of their first {self.first_days:day}"
            )
            texts.append(
                t"The training participants were grouped into {cluster_count:cluster} by k-means on "
                t"{len(self.columns_):standardised descriptor} from {source}, and each prediction used the cluster "
                t"with the nearest centroid."
            )
        if cluster_count == 1 < self.clusters:
            texts.append(t"All participants were treated as one group, because their descriptors did not differ.")
        return texts

    def _fit_clusters(self, descriptors: pd.DataFrame) -> pd.Series:
        """Cluster the participants by their latest descriptors, and return the cluster ids indexed by participant."""
        latest = descriptors.groupby(get_participant_ids(descriptors)).last()
        self.columns_, self.scaler_ = list(latest), Preparation().fit(latest)
        points = self._scale_descriptors(latest)
        cluster_count = min(self.clusters, len(np.unique(points, axis=0)))
        if cluster_count < self.clusters:
            self.notes_ = [f"Too few participants had distinct descriptors to form {self.clusters} clusters."]
        model = KMeans(cluster_count, n_init=_KMEANS_RESTART_COUNT, random_state=self.random_state).fit(points)
        self.cluster_centers_ = model.cluster_centers_
        return pd.Series(model.labels_, latest.index)

    def _scale_descriptors(self, descriptors: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.scaler_.transform(descriptors.reindex(columns=self.columns_)), dtype=float)

    def _assign_clusters(self, descriptors: pd.DataFrame) -> np.ndarray:
        """Assign each row to its nearest centroid. Missing descriptors are imputed."""
        # A loaded model may predict for several studies, so this warning describes only the latest call.
        if _NO_DESCRIPTORS_NOTE in self.notes_:
            self.notes_ = [note for note in self.notes_ if note != _NO_DESCRIPTORS_NOTE]
        if descriptors.columns.intersection(self.columns_).empty:
            self.notes_ = [*self.notes_, _NO_DESCRIPTORS_NOTE]
        return pairwise_distances_argmin(self._scale_descriptors(descriptors), self.cluster_centers_)


class MultiTask(SimilarUser):
    """One shared model, and for each cluster further trees that are boosted from its margins.

    It has the parameters of `SimilarUser`. Labels use a probability threshold of 0.5, even if the shared model has a
    `threshold_`, which was selected on its scores before boosting.

    Attributes
    ----------
    cluster_boosters_ : list of BaseXGBoost or None
        The trees of each cluster, or None for a cluster without training rows.
    """

    _added_parts: ClassVar[tuple[str, ...]] = ("the boosted trees of each cluster",)

    cluster_boosters_: list[BaseXGBoost | None] = fitted_field()

    def fit(self, learner: Learner, training: TrainingSet, descriptors: pd.DataFrame) -> Self:
        cluster_ids = self._fit_clusters(descriptors)
        training, validation = learner.split_and_resample(training)
        self.learners_ = [learner.fit_resampled(training, validation)]
        members = (cluster_ids.index[cluster_ids == cluster_id] for cluster_id in range(len(self.cluster_centers_)))
        self.cluster_boosters_ = [self._fit_cluster_booster(training, validation, member_ids) for member_ids in members]
        return self

    def predict(self, X: pd.DataFrame, descriptors: pd.DataFrame) -> np.ndarray:
        margins, cluster_ids = self._predict_shared_margin(X), self._assign_clusters(descriptors)
        for cluster_id, booster in enumerate(self.cluster_boosters_):
            if booster and (is_member := cluster_ids == cluster_id).any():
                margins[is_member] = booster.predict_margin(X[is_member], margins[is_member])
        return np.column_stack(
            [sigmoid(margins), margins > 0] if self.learners_[0].is_classifier else [margins, margins]
        )

    def describe_fit(self) -> list[Statement]:
        boosters = [booster for booster in self.cluster_boosters_ if booster]
        scope = t" for each of {len(boosters):cluster}" if len(self.cluster_boosters_) > 1 else t""
        refinements = [
            t"The predictions of one shared model were corrected by {booster.count_rounds():gradient-boosted tree} "
            t"[@chen]{scope}, with a learning rate of {booster.learning_rate}."
            for booster in boosters
        ]
        return [Statement(Topic.MODEL, text, "model") for text in [*self._describe_clusters(), *refinements]]

    def describe_outputs(self) -> list[Statement]:
        return [_describe_threshold(None)] if self.learners_[0].is_classifier else []

    def _fit_cluster_booster(
        self, training: TrainingSet, validation: ValidationSet, participant_ids: pd.Index
    ) -> BaseXGBoost | None:
        """Boost from the shared model's margins on the rows of `participant_ids`. Return None if there are none."""
        subset = training.select_rows(np.isin(get_participant_ids(training.X), participant_ids))
        if not len(subset.y):
            return None
        cluster_validation, validation_margins = None, None
        if validation and (is_member := np.isin(get_participant_ids(validation[0]), participant_ids)).any():
            cluster_validation = pd.DataFrame(validation[0])[is_member], validation[1][is_member]
            validation_margins = self._predict_shared_margin(cluster_validation[0])
        estimator_class = XGBoost if self.learners_[0].is_classifier else XGBoostRegressor
        base_margins = self._predict_shared_margin(subset.X), validation_margins
        matrices = make_binned_matrices(subset.X, subset.y, cluster_validation, DEFAULT_BIN_COUNT, base_margins)
        booster = estimator_class(learning_rate=_CLUSTER_LEARNING_RATE, random_state=self.random_state)
        return booster.fit_binned(matrices)

    def _predict_shared_margin(self, X: pd.DataFrame) -> np.ndarray:
        """Predict the shared model's log odds, or its level in regression."""
        shared_learner = self.learners_[0]
        scores = shared_learner.predict(X)[:, SCORE_COLUMN]
        return logit(scores) if shared_learner.is_classifier else scores


class GroupDro(Personalization):
    """Group distributionally robust optimisation (group DRO) over participants (`personalization=worst_case`).

    It reweights by subsampling, which suits any model. Each round upweights the participants with the highest training
    error. The rounds' models form an ensemble, with the mean score and the majority label.

    Parameters
    ----------
    rounds : int, default 3
        The number of models.
    step : float, default 0.5
        After each round, a participant's weight is multiplied by exp(`step` * z), where z is the z-score of their mean
        squared error.
    random_state : int, optional
        The seed of the subsampling.
    """

    rounds: Count = 3
    step: NonNegative = 0.5
    random_state: int | None = None

    def fit(self, learner: Learner, training: TrainingSet, descriptors: pd.DataFrame) -> Self:
        rng = np.random.default_rng(self.random_state)
        participant_codes = pd.factorize(get_participant_ids(training.X))[0]
        row_counts = np.bincount(participant_codes)
        self.learners_, weights = [], np.ones(len(row_counts))
        for _ in range(self.rounds):
            # Sampling is without replacement, so that no row is in both a model's training and validation sets.
            sampling_rates = np.maximum(weights / weights.max(), _MIN_SAMPLING_RATE)
            is_sampled = rng.random(len(participant_codes)) < sampling_rates[participant_codes]
            self.learners_.append(copy.deepcopy(learner).fit(training.select_rows(is_sampled)))
            squared_errors = (self.predict(training.X, descriptors)[:, SCORE_COLUMN] - training.y) ** 2
            losses = np.bincount(participant_codes, squared_errors) / row_counts
            weights *= np.exp(self.step * (losses - losses.mean()) / (losses.std() or 1))
        return self

    def predict(self, X: pd.DataFrame, descriptors: pd.DataFrame) -> np.ndarray:
        scores, mean_labels = np.mean([learner.predict(X) for learner in self.learners_], axis=0).T
        return np.column_stack([scores, mean_labels > 0.5 if self.learners_[0].is_classifier else mean_labels])

    def describe_fit(self) -> list[Statement]:
        if len(self.learners_) == 1:
            return []
        if not self.step:
            text = t"Training was repeated {len(self.learners_)} times on the same data."
        else:
            text = (
                t"To approximate group distributionally robust optimisation [@sagawa], training ran for "
                t"{len(self.learners_):round}; after each, every participant's weight was multiplied by "
                t"exp({self.step} z), where z was their standardised mean squared error, and their observations were "
                t"subsampled in proportion to it, at a rate of at least {_MIN_SAMPLING_RATE:.0%}."
            )
        return [Statement(Topic.MODEL, text, "model")]

    def describe_outputs(self) -> list[Statement]:
        if len(self.learners_) == 1:
            return super().describe_outputs()
        labels = ", and their classes were combined by majority vote" if self.learners_[0].is_classifier else ""
        text = t"The predictions of the {len(self.learners_)} models were averaged{labels}."
        return [*super().describe_outputs(), Statement(Topic.MODEL, text, "model output")]


def describe_training(personalization: Personalization) -> list[Statement]:
    """Describe a fitted `personalization`, the resampling and the models of its learners, and their outputs."""
    statements = describe_component(personalization, Topic.MODEL, "personalisation method")
    learners, total_count = personalization.fitted_learners, len(personalization.learners_)
    if len(learners) < total_count:
        text = (
            t"In {total_count - len(learners)} of the {total_count:training set} the outcome was constant, so that "
            t"value was predicted and no model was fitted."
        )
        statements.append(Statement(Topic.MODEL, text, "model"))
    statements += merge_statements([learner.describe_fit() for learner in learners], "model")
    # A subclass from another package may predict differently.
    is_built_in = type(personalization).__module__ == __name__
    return statements + (personalization.describe_outputs() if is_built_in else [])


def derive_salt(participant_ids: Iterable[str]) -> str:
    """Derive a salt from all `participant_ids`, so that a participant's hashes in two studies cannot be linked."""
    joined_ids = "\0".join(sorted(participant_ids))
    return hash_participant_id(joined_ids, salt="")


@lru_cache(maxsize=MAX_PARTICIPANT_COUNT)
def hash_participant_id(participant: str, salt: str) -> str:
    """Hash the id `participant` with scrypt, and return the hexadecimal digest."""
    digest = hashlib.scrypt(
        participant.encode(), salt=salt.encode(), n=_SCRYPT_COST, r=_SCRYPT_BLOCK_SIZE, p=1, dklen=_DIGEST_BYTES
    )
    return digest.hex()


def _describe_threshold(classifier: object) -> Statement:
    """Describe the decision threshold of `classifier`."""
    threshold = get_decision_threshold(classifier)
    # These models fall back to exactly 0.5 if their out-of-fold probabilities are constant.
    is_selected = type(classifier) in (Blend, Stack) and threshold != 0.5
    selection = ", the threshold that maximised the training participants' mean macro F1" if is_selected else ""
    text = t"An observation was classified as high if the model's probability exceeded {threshold:.2g}{selection}."
    return Statement(Topic.MODEL, text, "model output")


def _fit_by_group(learner: Learner, training: TrainingSet, group_codes: np.ndarray) -> list[Learner]:
    """Fit a copy of `learner` on the rows of each group. `group_codes` are consecutive from 0."""
    return [
        copy.deepcopy(learner).fit(training.select_rows(group_codes == code)) for code in range(group_codes.max() + 1)
    ]


def _predict_by_group(learners: list[Learner], X: pd.DataFrame, group_codes: np.ndarray) -> np.ndarray:
    """Predict each row with the learner of its group, or NaN where `group_codes` is negative."""
    predictions = np.full((len(X), 2), np.nan)
    for code in np.unique(group_codes[group_codes >= 0]):
        predictions[group_codes == code] = learners[code].predict(X[group_codes == code])
    return predictions


def _sum_available_rows(values: pd.DataFrame) -> pd.DataFrame:
    """Sum each row of `values` with its participant's rows from before its input time, which the index gives."""
    sums = values.groupby(get_participant_ids(values)).cumsum()
    if INPUT_TIME_COLUMN not in values.index.names:
        return sums
    keys = values.index.to_frame(index=False)
    earlier_sums = select_latest_values(sums.set_axis(keys.index), keys, keys)
    return earlier_sums.fillna(0).set_axis(values.index) + values
