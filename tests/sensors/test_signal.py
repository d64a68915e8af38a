import numpy as np
import pytest

from stresspipe.sensors.signal import compute_movement_intensity
from tests.sensors.helpers import make_signal


def test_movement_intensity_is_invariant_to_orientation():
    oscillation = 0.2 * np.sin(2 * np.pi * 4 * np.arange(320) / 32)
    across_gravity = np.column_stack([oscillation, np.zeros(320), np.ones(320)])
    along_gravity = np.outer(1 + oscillation, [0.6, 0.8, 0])
    for acceleration in (across_gravity, along_gravity):
        intensity = compute_movement_intensity(make_signal(acceleration, 32))
        assert intensity.values == pytest.approx([0.2 / np.sqrt(2)] * 10)
        assert list(intensity.times) == list(range(999, 10_000, 1000))
