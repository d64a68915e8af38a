import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

from stresspipe.sensors.location import Location
from tests.sensors.helpers import list_states, make_recording

MONDAY_MIDNIGHT_SECONDS = 1_709_510_400


def build_workday_streams(lookup=None, day_offset=0):
    """Simulate a fix every 10 minutes: at home, but at work from 09:00 and elsewhere from 17:00 to 18:00."""
    hours = np.arange(0, 22, 1 / 6)
    recording = make_recording(
        MONDAY_MIDNIGHT_SECONDS + np.round((24 * day_offset + hours) * 3600),
        lookup,
        latitude=np.select([(hours >= 9) & (hours < 17), (hours >= 17) & (hours < 18)], [10.02, 10.04], 10.0),
        longitude=np.full(len(hours), 200.0),
        accuracy=np.full(len(hours), 9.0),
    )
    return Location().streams(recording)


def test_home_and_work_labels_follow_cumulative_dwell_time():
    streams = build_workday_streams()
    labels = list_states(streams["label"])
    assert labels[:3] == ["none", "other", "home"]
    assert labels[54:57] == ["none", "other", "work"]
    assert (labels[105], labels[108]) == ("other", "home")
    assert streams["place"].codes.max() == 3
    commute_m = haversine_distances(np.radians([[10, 200], [10.02, 200]]))[0, 1] * 6_371_008.8
    assert streams["distance"].values.sum() == pytest.approx(4 * commute_m)


@pytest.mark.parametrize(("day_offset", "expected"), [(4, "work"), (5, "other"), (6, "other")])
def test_work_label_requires_weekday_dwell_time(day_offset, expected):
    assert list_states(build_workday_streams(day_offset=day_offset)["label"])[60] == expected


def test_lookup_label_overrides_inferred_label():
    lookup = pd.DataFrame({"latitude": [10.04], "longitude": [200.0], "label": ["Gym"]})
    labels = list_states(build_workday_streams(lookup)["label"])
    assert (labels[60], labels[105]) == ("work", "gym")


def test_inaccurate_fixes_and_implausible_speeds_add_no_distance():
    recording = make_recording(
        [0, 60, 120, 180], latitude=[1, 1.01, 70, 1], longitude=[1.0] * 4, accuracy=[5, 500, 5, 5]
    )
    assert Location().streams(recording)["distance"].values.sum() == 0
