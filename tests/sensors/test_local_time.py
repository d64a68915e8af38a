import numpy as np
import pandas as pd
import pytest

from stresspipe.sensors.local_time import get_time_at_local_hour, get_weekday, mask_office_hours
from stresspipe.sensors.streams import HOUR


@pytest.mark.parametrize(("date", "day_length_hours"), [("2024-03-31", 23), ("2024-10-27", 25), ("2024-06-01", 24)])
def test_time_at_local_hour_follows_daylight_saving(date, day_length_hours):
    def to_unix_ms(clock_time):
        return pd.Timestamp(f"{date} {clock_time}", tz="Europe/Berlin").value // 10**6

    midnight, six_oclock, next_midnight = (
        get_time_at_local_hour(np.array([to_unix_ms("12:00")]), "Europe/Berlin", hour)[0] for hour in (0, 6, 24)
    )
    assert (next_midnight - midnight, six_oclock) == (day_length_hours * HOUR, to_unix_ms("06:00"))


def test_weekday_and_office_hours_match_pandas():
    times = pd.date_range("1969-12-25", "1970-01-08", freq="30min", unit="ms")
    np.testing.assert_array_equal(get_weekday(times.asi8), times.day_of_week)
    np.testing.assert_array_equal(
        mask_office_hours(times.asi8), (times.day_of_week < 5) & times.hour.isin(range(9, 18))
    )
