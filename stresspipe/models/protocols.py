"""Structural protocols of forecasters, and the optional capabilities of forecasters and detectors."""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from stresspipe.models.distribution import Distribution
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.forecast_windows import Windows
from stresspipe.utils.protocols import Forecaster


@runtime_checkable
class ClassForecaster(Forecaster, Protocol):
    """A forecaster that predicts classes directly."""

    def forecast(self, windows: Windows, horizon: int) -> np.ndarray:
        """Forecast the class of each day after the origin.

        Parameters
        ----------
        windows : Windows
            The histories to forecast from.
        horizon : int
            The number of days to forecast.

        Returns
        -------
        int ndarray of shape (windows, horizon)
            Classes from 0 to `windows.classes - 1`.
        """
        ...


@runtime_checkable
class ProbabilisticForecaster(Forecaster, Protocol):
    """A forecaster that predicts class probabilities, from which the run's decision rule selects a class."""

    def probabilities(self, windows: Windows, horizon: int) -> np.ndarray:
        """Forecast the probability of each class on each day after the origin.

        Parameters
        ----------
        windows : Windows
            The histories to forecast from.
        horizon : int
            The number of days to forecast.

        Returns
        -------
        ndarray of shape (windows, horizon, classes)
            Probabilities that sum to 1 over the last axis.
        """
        ...


@runtime_checkable
class LevelForecaster(Forecaster, Protocol):
    """A forecaster for `target=level`."""

    def levels(self, windows: Windows, horizon: int) -> np.ndarray:
        """Forecast the expected level of each day after the origin.

        Parameters
        ----------
        windows : Windows
            The histories to forecast from.
        horizon : int
            The number of days to forecast.

        Returns
        -------
        ndarray of shape (windows, horizon)
            Unrounded positions on the response scale, from 1.
        """
        ...


@runtime_checkable
class SetForecaster(ProbabilisticForecaster, Protocol):
    """A probabilistic forecaster that also provides prediction sets."""

    def predict_set(self, windows: Windows, probabilities: np.ndarray) -> np.ndarray:
        """Return whether each class is in the prediction set, in the shape of `probabilities`."""
        ...


@runtime_checkable
class DistributionForecaster(LevelForecaster, Protocol):
    """A level forecaster that provides its own predictive distributions and intervals."""

    def forecast_distribution(self, windows: Windows, horizon: int) -> Distribution:
        """Forecast a distribution with `horizon` consecutive rows for each window."""
        ...


@runtime_checkable
class FeatureBasedForecaster(Forecaster, Protocol):
    """A forecaster whose windows have features as their `inputs`. Its `fit_windows` may declare `record`."""

    def make_feature_extractor(self) -> Features:
        """Make the feature extractor that computes the `inputs`."""
        ...


@runtime_checkable
class DistributionRegressor(Protocol):
    """A regressor that provides its own predictive distributions and intervals."""

    def predict_distribution(self, X: ArrayLike) -> Distribution:
        """Predict the distribution of each row's response."""
        ...


@runtime_checkable
class ExplainableDetector(Protocol):
    """A detector with additive feature attributions."""

    def compute_contributions(self, X: ArrayLike) -> np.ndarray:
        """Compute contributions of shape (rows, features + 1), with the intercept last."""
        ...

    def apply_inverse_link(self, contribution_sums: np.ndarray) -> np.ndarray:
        """Convert sums of contributions to the model's score: a probability of high, or a level."""
        ...


@runtime_checkable
class ExplainableForecaster(Forecaster, Protocol):
    """A forecaster with additive feature attributions."""

    def compute_contributions(self, windows: Windows, horizon: int) -> np.ndarray:
        """Compute the contributions to each forecast day's expected level.

        Returns
        -------
        ndarray of shape (windows * horizon, features + 2)
            `horizon` consecutive rows for each window. The columns are the `inputs`, the weekday and the intercept.
        """
        ...


@runtime_checkable
class SupportsAttention(Protocol):
    """A forecaster with attention weights."""

    def compute_attention(self, windows: Windows) -> dict[str, np.ndarray]:
        """Compute attention weights of shape (windows, positions), by the name of the axis that they weight."""
        ...


@runtime_checkable
class HasValidationLosses(Protocol):
    """A model that records its validation loss at each evaluation during training."""

    validation_losses_: list[float]
