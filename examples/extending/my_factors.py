"""A custom model and a custom sensor. Run them: stresspipe --config-dir examples/extending experiment=my_experiment"""

from typing import Any, Self

import numpy as np

from stresspipe.factor import Factor, Positive
from stresspipe.sensors.base import Columns, Recording, Sensor
from stresspipe.sensors.streams import HOUR, Event, Stream


class NearestCentroid(Factor):
    """A nearest-centroid classifier. A larger `temperature` moves its probabilities towards 0.5."""

    temperature: Positive = 10

    def fit(self, X: Any, y: np.ndarray) -> Self:
        """Compute the centroid of each class, 0 (low) and 1 (high)."""
        self.centroids_ = np.array([np.asarray(X, float)[y == label].mean(axis=0) for label in (0, 1)])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (len(X), 2), from the squared distances to the two centroids."""
        distance_to_low, distance_to_high = (
            ((np.asarray(X, float) - centroid) ** 2).sum(axis=1) for centroid in self.centroids_
        )
        probability = (1 + np.tanh((distance_to_low - distance_to_high) / self.temperature)) / 2
        return np.column_stack([1 - probability, probability])


class RacingHeart(Sensor):
    """An event for each reading of `column` above `limit`, in beats per minute, with the excess as its amount."""

    column: str
    limit: Positive = 90

    def needs(self) -> Columns:
        """Declare the columns to read."""
        return Columns(numbers=(self.column,))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        """Convert one participant's rows to streams. The key "" gives the stream the sensor's name."""
        excess = recording.numbers(self.column) - self.limit
        return {"": Event(recording.times[excess > 0], excess[excess > 0], max_gap=24 * HOUR)}
