import pytest

from stresspipe.sensors.base import Columns, Sensor
from stresspipe.sensors.streams import HOUR, Event
from tests.sensors.helpers import list_records, make_recording


class SensorWithoutStreams(Sensor):
    column: str = "count"

    def needs(self):
        return Columns(numbers=(self.column,))


class CountSensor(SensorWithoutStreams):
    def streams(self, recording):
        return {"": Event(recording.times, recording.numbers(self.column), HOUR)}


def test_sensor_subclass_requires_only_needs_and_streams():
    assert list_records(CountSensor().streams(make_recording([1], count=[2]))[""]) == [(1, 2)]
    with pytest.raises(TypeError, match="abstract method 'streams'"):
        SensorWithoutStreams()
