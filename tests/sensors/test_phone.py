import numpy as np
import pandas as pd
import pytest

from stresspipe import UserError
from stresspipe.sensors.phone import AppUsage, Connectivity, InstalledApps, Screen, WifiScans
from tests.sensors.helpers import list_records, list_states, make_recording


def test_short_screen_on_event_does_not_end_screen_off_interval():
    states = ["ON", "UNLOCK", "OFF", "ON", "OFF", "ON", "OFF"]
    streams = Screen(column="type").streams(make_recording([0, 2, 100, 5000, 5010, 9000, 9100], type=states))
    assert list_records(streams["on"]) == [(100, 100), (5010, 10), (9100, 100)]
    assert list_records(streams["off"]) == [(9030, 8900)]


@pytest.mark.parametrize("keys", [{"labels": {"1": "on", "0": "dark"}}, {"labels": None, "values": ["0", "1"]}])
def test_screen_without_off_category_raises(keys):
    with pytest.raises(UserError, match=r"states of the column 'type' are \[.*\], but one must be 'off'"):
        Screen(column="type", **keys).streams(make_recording([0, 100], type=["1", "0"]))


def test_screen_values_raise_unless_labels_are_null():
    with pytest.raises(UserError, match=r"values=\['off'\] has no effect"):
        Screen(column="type", values=["off"])
    streams = Screen(column="type", values=["off"], labels=None).streams(make_recording([0, 100], type=["ON", "OFF"]))
    assert list_records(streams["on"]) == [(100, 100)]


def test_app_usage_gives_foreground_groups_and_session_durations():
    rows = [
        (0, "chat", "ACTIVITY_RESUMED", "COMMUNICATION"),
        (5, "chat", "USER_INTERACTION", "COMMUNICATION"),
        (10, "bank", "ACTIVITY_RESUMED", None),
        (11, "chat", "ACTIVITY_PAUSED", "COMMUNICATION"),
        (40, "bank", "ACTIVITY_PAUSED", None),
        (50, "other", "ACTIVITY_RESUMED", None),
        (90_000, "other", "ACTIVITY_PAUSED", None),
    ]
    seconds, packages, event_types, categories = zip(*rows, strict=True)
    lookup = pd.DataFrame({"package": ["bank"], "category": ["Finance"]})
    streams = AppUsage().streams(
        make_recording(seconds, lookup, packageName=packages, type=event_types, category=categories)
    )
    assert list_states(streams[""]) == ["social", "work", "none", "unknown", "none"]
    assert list_records(streams["session"]) == [(10, 10), (40, 30), (90_000, 3 * 3600)]
    assert streams["work_seconds"].values.sum() == 30


def test_connectivity_flag_overrides_network_type():
    recording = make_recording([0, 1, 2], type=["WIFI", "WIFI", "MOBILE"], is_connected=["True", "False", "True"])
    stream = Connectivity(column="type", flag="is_connected").streams(recording)[""]
    assert list_states(stream) == ["wifi", "disconnected", "mobile"]


@pytest.mark.parametrize(
    ("keys", "expected_codes"), [({"values": ["wifi"]}, [0, 1, 2]), ({"labels": {"WIFI": "wifi"}}, [0, 1])]
)
def test_connectivity_adds_missing_disconnected_category(keys, expected_codes):
    recording = make_recording([0, 1, 2], type=["WIFI", "WIFI", "MOBILE"], is_connected=["True", "False", "True"])
    stream = Connectivity(column="type", flag="is_connected", **keys).streams(recording)[""]
    assert (stream.categories, stream.codes.tolist()) == (("wifi", "disconnected"), expected_codes)


def test_wifi_similarities_match_their_definitions():
    recording = make_recording(
        [0, 0, 0, 9, 9, 9, 20],
        bssid=list("abcabcz"),
        frequency=[1, 1, 1, 1, 1, 2, 1],
        rssi=[-3, -4, -9, -6, -8, -9, -1],
    )
    actual = {name: list(stream.values) for name, stream in WifiScans().streams(recording).items()}
    expected = {"jaccard": 2 / 4, "cosine": 1, "euclidean": 1 / (1 + np.sqrt(12.5)), "manhattan": 1 / 4.5}
    assert actual == {name: [pytest.approx(value), 0] for name, value in expected.items()}


def test_installed_apps_skips_repeated_header_rows():
    recording = make_recording([0, 0, 0, 9, 9], packageName=["a", "b", "packageName", "b", "c"])
    assert list_records(InstalledApps().streams(recording)["jaccard"]) == [(9, pytest.approx(1 / 3))]
