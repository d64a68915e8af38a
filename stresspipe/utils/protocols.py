"""The structural protocols of the pipeline's components, and functions that inspect components through them.

A class of any library implements a protocol by having its members.
"""

import copy
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from stresspipe.factor import Factor


@runtime_checkable
class Estimator(Protocol):
    """An object with scikit-learn's `fit`, for `X` of shape (rows, features) and `y` of shape (rows,).

    A model's `fit` also receives each of these keyword arguments that it declares.

    Other Parameters
    ----------------
    groups : ndarray of shape (rows,)
        The participant id of each row.
    levels : ndarray of shape (rows,)
        The response level of each row, from 1, before it is thresholded into a label.
    from_answers : bool ndarray of shape (features,)
        Whether each feature derives from earlier responses.
    hints : FeatureMetadata
        The description of each feature.
    validation : tuple of (X, y), or None
        The held-out rows, if the model implements `SupportsEarlyStopping`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> object: ...


@runtime_checkable
class SupportsPredictProba(Estimator, Protocol):
    """A classifier that predicts class probabilities of shape (rows, 2)."""

    def predict_proba(self, X: ArrayLike) -> np.ndarray: ...


@runtime_checkable
class SupportsDecisionFunction(Estimator, Protocol):
    """A classifier that predicts margins of shape (rows,), positive for the high class."""

    def decision_function(self, X: ArrayLike) -> np.ndarray: ...


@runtime_checkable
class SupportsPredict(Estimator, Protocol):
    """An estimator that predicts one value per row, as a regressor must."""

    def predict(self, X: ArrayLike) -> np.ndarray: ...


@runtime_checkable
class Transformer(Estimator, Protocol):
    """A preparation or feature selection step."""

    def transform(self, X: ArrayLike) -> ArrayLike: ...


@runtime_checkable
class Sampler(Protocol):
    """An over- or undersampler of training rows, as in imbalanced-learn."""

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[ArrayLike, ArrayLike]: ...


@runtime_checkable
class Splitter(Protocol):
    """A cross-validation splitter, which yields the training and test row indices of each fold.

    If `split` declares `groups`, it receives the participant id of each row.
    """

    def split(self, X: ArrayLike, y: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]: ...


@runtime_checkable
class Forecaster(Protocol):
    """A model of the daily series, fitted on `Windows`.

    If `fit_windows` declares `embedding`, it receives the fold's fitted delay embedding.
    """

    def fit_windows(self, windows: Any) -> object: ...


@runtime_checkable
class HasParameters(Protocol):
    """Any object that follows scikit-learn's parameter protocol, such as a `Factor` or a kernel."""

    def get_params(self) -> dict[str, Any]: ...


# The remaining protocols are optional. The pipeline uses each one that a component implements.


@runtime_checkable
class HasFeatureNames(Protocol):
    """A transformer that names its output columns."""

    def get_feature_names_out(self) -> np.ndarray: ...


@runtime_checkable
class HasSupportMask(Protocol):
    """A feature selector. Its selected columns pass through unchanged, so binary features keep their dtype."""

    def get_support(self) -> np.ndarray: ...


@runtime_checkable
class HasFeatureImportances(Protocol):
    """A fitted model with an importance for each feature."""

    @property
    def feature_importances_(self) -> np.ndarray: ...


@runtime_checkable
class HasThreshold(Protocol):
    """A classifier that predicts high above a fitted probability threshold, rather than above 0.5."""

    threshold_: float


@runtime_checkable
class SupportsEarlyStopping(Protocol):
    """A model for which the fraction `validation_share` of the training rows or participants is held out."""

    @property
    def validation_share(self) -> float: ...

    @property
    def validation_by(self) -> Literal["rows", "people"]: ...


@runtime_checkable
class HasRandomState(Protocol):
    """A component that takes a seed. A `random_state` of None is replaced by the run's seed."""

    random_state: int | None


@runtime_checkable
class HasDevice(Protocol):
    """A model that runs on a configurable torch device."""

    device: str


def list_components(value: object) -> list[object]:
    """List every factor, estimator and seeded splitter within `value`, depth first, including `value` itself."""
    if isinstance(value, list | tuple):
        return [component for item in value for component in list_components(item)]
    if value is None or isinstance(value, str | float | int):
        return []
    if isinstance(value, Factor | Estimator | HasRandomState):
        return [value, *list_components(list(vars(value).values()))]
    return []


def clone_with_seed[T](factor: T, seed: int) -> T:
    """Deep-copy an unfitted `factor`, and set every `random_state` in the copy that is None to `seed`."""
    clone = copy.deepcopy(factor)
    for component in list_components(clone):
        if isinstance(component, HasRandomState) and component.random_state is None:
            component.random_state = seed
    return clone


def collect_notes(value: object) -> list[str]:
    """Collect the distinct `notes_` of the fitted factors within `value`, sorted. Each describes a fallback."""
    return sorted(
        {note for component in list_components(value) if isinstance(component, Factor) for note in component.notes_}
    )


def collect_leakage_reasons(value: object) -> list[str]:
    """Collect the distinct causes of data leakage that the factors within `value` declare."""
    reasons = (
        reason
        for component in list_components(value)
        if isinstance(component, Factor)
        for reason in component.get_leakage_reasons()
    )
    return list(dict.fromkeys(reasons))


def get_signature_parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function` by name.

    Annotations are read as forward references, since user code may import their types only for type checking.
    """
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def compute_requested_metadata(method: Callable[..., object], **providers: Callable[[], object]) -> dict[str, Any]:
    """Compute the keyword arguments that `method` declares, each by calling the provider of the same name.

    The other `providers` are never called.
    """
    parameters = get_signature_parameters(method)
    return {name: provider() for name, provider in providers.items() if name in parameters}


def is_classifier_like(model: object) -> bool:
    """Return whether `model` has `predict_proba` or `decision_function`, and is not tagged as a regressor."""
    return _get_estimator_type(model) != "regressor" and isinstance(
        model, SupportsPredictProba | SupportsDecisionFunction
    )


def is_regressor_like(model: object) -> bool:
    """Return whether `model` has `predict`, and is a classifier neither by its tags nor by its methods."""
    return (
        _get_estimator_type(model) != "classifier"
        and isinstance(model, SupportsPredict)
        and not is_classifier_like(model)
    )


def _get_estimator_type(model: object) -> str | None:
    """Return the type in the scikit-learn tags of `model`. A pipeline or search has the methods of both types."""
    return get_tags(model).estimator_type if isinstance(model, BaseEstimator) else None
