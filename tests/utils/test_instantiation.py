"""Instantiation of objects from config."""

import pytest

from stresspipe.errors import UserError
from stresspipe.sensors.base import Sensor
from stresspipe.utils.instantiation import instantiate


def test_abstract_class_is_rejected_with_its_missing_methods():
    with pytest.raises(UserError, match=r"sensor: Sensor must implement .*streams"):
        instantiate({"_target_": "stresspipe.sensors.base.Sensor"}, "sensor", Sensor)
