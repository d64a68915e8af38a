"""Smartphone logs: screen state, app usage, connectivity, WiFi scans and installed apps.

The `Aware*` sensors read the tables of the AWARE framework whose codes differ in meaning between Android and iOS.
"""

import re
from dataclasses import field, replace

import numpy as np
import pandas as pd

from stresspipe.errors import UserError
from stresspipe.factor import Positive
from stresspipe.sensors.base import Columns, Recording, Sensor, normalize_text
from stresspipe.sensors.generic import EventSensor, StateSensor
from stresspipe.sensors.sleep import MAX_NAP_MS, OnsetHours
from stresspipe.sensors.streams import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    ContinuousStream,
    Event,
    SleepRule,
    StateStream,
    Stream,
)
from stresspipe.utils.jit import compile_kernel

# A shorter screen-on event, such as a notification, does not end a screen-off interval.
_MIN_SCREEN_ON_MS = 30 * SECOND
_MAX_USAGE_GAP_MS = 3 * DAY
# Google Play categories, grouped as by Zhang et al.
_APP_GROUPS = {
    "social": "communication social dating",
    "work": "finance business productivity education",
    "health": "health_and_fitness medical",
    "entertainment": "game photography entertainment sports music_and_audio comics video_players art_and_design "
    "video_players_and_editors family action adventure arcade board card casino casual educational music puzzle racing "
    "role_playing simulation strategy trivia word",
    "information": "travel_and_local food_and_drink news_and_magazines maps_and_navigation weather "
    "house_and_home books_and_reference shopping libraries_and_demo beauty auto_and_vehicles lifestyle "
    "events parenting",
    "system": "personalization tools system misc android_wear watch_apps watch_face watch_faces",
    "unknown": "",
}
_DISCONNECTED = "disconnected"
_SIMILARITY_NAMES = ("jaccard", "cosine", "euclidean", "manhattan")
_SCREEN_OFF, _SCREEN_ON, _SCREEN_LOCKED, _SCREEN_UNLOCKED = range(4)
_SCREEN_CATEGORIES = ("off", "on", "unlock")
_ANDROID_INCOMING, _ANDROID_OUTGOING = "1", "2"
_IOS_RINGING, _IOS_CONNECTED, _IOS_DIALLING, _IOS_ENDED = "1", "2", "3", "4"
# In order of priority: iOS can report several activities at once, such as a vehicle that is stationary.
_IOS_ACTIVITIES = ("automotive", "cycling", "running", "walking", "stationary")


class Screen(StateSensor):
    """The screen state (`kind: screen`), with streams of the screen-on sessions and the screen-off intervals.

    Parameters
    ----------
    column : str
        The column of screen states.
    labels : dict of str to str, default on, off and unlock
        The category of each code. One code must map to `off`.
    onset_hours : (float, float), optional
        If the screen-off intervals are the study's `sleep`, the local hours between which sleep must begin. Without
        it, an interval as short as a nap is not sleep. Phone use always ends a sleep period.
    max_gap_hours : float, default 16
        The maximum time for which a state holds. Longer sessions are capped, and longer off intervals are dropped.
    """

    labels: dict[str, str] | None = field(default_factory=lambda: {name: name for name in ("on", "off", "unlock")})
    onset_hours: OnsetHours | None = None
    max_gap_hours: Positive = 16

    def __post_init__(self) -> None:
        if self.values and self.labels:
            raise UserError(
                f"A screen sensor's values={self.values} has no effect, because its `labels` define the states. "
                "Remove `values`, or set `labels: null`."
            )

    def streams(self, recording: Recording) -> dict[str, Stream]:
        state = super().streams(recording)[""]
        assert isinstance(state, StateStream)
        if "off" not in state.categories and len(state.times):
            raise UserError(
                f"The screen states of the column '{self.column}' are {list(state.categories)}, but one must be 'off'. "
                "Map the file's codes with the sensor's `labels`, such as {0: 'off', 1: 'on'}."
            )
        is_on = ~np.isin(state.codes, [code for code, name in enumerate(state.categories) if name == "off"])
        is_transition = _mask_run_starts(is_on)
        times, is_on = state.times[is_transition], is_on[is_transition]
        durations_ms = np.diff(times)
        is_session = is_on[:-1]
        session_seconds = np.minimum(durations_ms[is_session], state.max_gap) / SECOND
        sessions = Event(times[1:][is_session], session_seconds, _MAX_USAGE_GAP_MS)
        rule = SleepRule(min_sleep=0 if self.onset_hours else MAX_NAP_MS, onset_hours=self.onset_hours)
        return {"": state, "on": sessions, "off": _find_screen_off_intervals(times, is_on, state.max_gap, rule)}


class AppUsage(Sensor):
    """Android usage events (`kind: apps`): the foreground app's group, and each session's duration at its end.

    Parameters
    ----------
    package, event : str, default "packageName" and "type"
        The columns of package names and of event types.
    category : str, default "category"
        The optional column of Google Play categories. The look-up file supplies those that are missing.
    opens, closes : list of str
        The event types that move an app to the foreground, and to the background.
    max_gap_hours : float, default 3
        The maximum time for which a state holds. Longer sessions are capped.
    """

    package: str = "packageName"
    event: str = "type"
    category: str = "category"
    opens: list[str] = field(default_factory=lambda: ["ACTIVITY_RESUMED", "MOVE_TO_FOREGROUND", "1"])
    closes: list[str] = field(default_factory=lambda: ["ACTIVITY_PAUSED", "MOVE_TO_BACKGROUND", "2"])
    max_gap_hours: Positive = 3

    def needs(self) -> Columns:
        return Columns(texts=(self.package, self.event, self.category), optional=(self.category,))

    def get_lookup_columns(self) -> Columns:
        return Columns(texts=("package", "category"))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        max_gap, categories = round(self.max_gap_hours * HOUR), (*_APP_GROUPS, "none")
        actions = recording.map_to_codes(self.event, dict.fromkeys(self.closes, 0) | dict.fromkeys(self.opens, 1))
        package_codes = recording.factorize(self.package)[0]
        indices = np.lexsort((actions, recording.times))
        indices = indices[actions[indices] >= 0]
        # An app often pauses only after the next one has resumed, so only the foreground app's events are kept.
        last_open = np.maximum.accumulate(np.where(actions[indices] == 1, np.arange(len(indices)), 0))
        indices = indices[package_codes[indices] == package_codes[indices[last_open]]]
        indices = indices[_mask_run_starts(np.where(actions[indices] == 1, package_codes[indices], -2))]

        times, is_open = recording.times[indices], actions[indices] == 1
        group_codes = np.where(is_open, self._encode_app_groups(recording)[indices], categories.index("none"))
        is_session = is_open[:-1]
        ends, seconds = times[1:][is_session], np.minimum(np.diff(times)[is_session], max_gap) / SECOND
        streams: dict[str, Stream] = {"": StateStream(times, group_codes, categories, max_gap)}
        streams["session"] = Event(ends, seconds, _MAX_USAGE_GAP_MS)
        for code, group in enumerate(_APP_GROUPS):
            group_seconds = seconds * (group_codes[:-1][is_session] == code)
            streams[f"{group}_seconds"] = Event(ends, group_seconds, _MAX_USAGE_GAP_MS, ("sum",))
        return streams

    def _encode_app_groups(self, recording: Recording) -> np.ndarray:
        """Return each row's index in `_APP_GROUPS`: from its category, else from the look-up file, else `unknown`."""
        codes, categories = recording.factorize(self.category)
        group_codes = np.array([*map(_get_app_group_code, categories), -1])[codes]
        if recording.lookup is not None:
            pairs = zip(recording.lookup["package"], recording.lookup["category"], strict=True)
            codes_by_package = {package: _get_app_group_code(category) for package, category in pairs}
            group_codes = np.where(group_codes < 0, recording.map_to_codes(self.package, codes_by_package), group_codes)
        return np.where(group_codes < 0, _get_app_group_code("unknown"), group_codes)


class Connectivity(StateSensor):
    """The network type, or `disconnected` (`kind: connectivity`).

    Parameters
    ----------
    column : str
        The column of network types.
    flag : str
        The column that indicates whether the phone is connected.
    connected : str, default "true"
        The value of `flag` that means connected. With any other, the state is `disconnected`.
    values : list of str, default disconnected, wifi and mobile
        The categories that get features, as `disconnected` always does. The other parameters are those of
        `StateSensor`.
    """

    flag: str
    connected: str = "true"
    values: list[str] | None = field(default_factory=lambda: [_DISCONNECTED, "wifi", "mobile"])

    def needs(self) -> Columns:
        return Columns(texts=(self.column, self.flag))

    def _encode_states(self, recording: Recording) -> tuple[np.ndarray, tuple[str, ...]]:
        codes, categories = super()._encode_states(recording)
        if _DISCONNECTED not in categories:
            # The states that get no features have the codes after those of `categories`.
            codes, categories = codes + (codes >= len(categories)), (*categories, _DISCONNECTED)
        is_connected = recording.map_to_codes(self.flag, {self.connected: 1}) == 1
        return np.where(is_connected, codes, categories.index(_DISCONNECTED)), categories


class WifiScans(Sensor):
    """WiFi scans (`kind: wifi`): the Jaccard index of their access points, and three signal strength similarities.

    Parameters
    ----------
    access_point : str, default "bssid"
        The column of access point ids.
    frequency : str, default "frequency"
        The optional column of channel frequencies. An access point counts once per frequency.
    strength : str, default "rssi"
        The column of signal strengths.
    max_gap_minutes : float, default 30
        After a longer gap, features are missing.
    """

    access_point: str = "bssid"
    frequency: str = "frequency"
    strength: str = "rssi"
    max_gap_minutes: Positive = 30

    def needs(self) -> Columns:
        return Columns((self.frequency, self.strength), (self.access_point,), optional=(self.frequency,))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        access_point_codes, strengths = recording.factorize(self.access_point)[0], recording.numbers(self.strength)
        frequency_codes, frequencies = pd.factorize(np.nan_to_num(recording.numbers(self.frequency)))
        is_valid = (access_point_codes >= 0) & np.isfinite(strengths)
        item_codes = pd.factorize((access_point_codes * len(frequencies) + frequency_codes)[is_valid])[0]
        times, similarities = _compute_scan_similarities(recording.times[is_valid], item_codes, strengths[is_valid])
        max_gap = round(self.max_gap_minutes * MINUTE)
        return {
            name: ContinuousStream(times, similarities[i], 5 * SECOND, max_gap)
            for i, name in enumerate(_SIMILARITY_NAMES)
        }


class InstalledApps(Sensor):
    """Lists of installed apps (`kind: installed_apps`): the Jaccard index of consecutive lists.

    Parameters
    ----------
    package : str, default "packageName"
        The column of package names.
    max_gap_hours : float, default 12
        After a longer gap, features are missing.
    """

    package: str = "packageName"
    max_gap_hours: Positive = 12

    def needs(self) -> Columns:
        return Columns(texts=(self.package,))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        package_codes = recording.factorize(self.package)[0]
        # K-EmoPhone has rows whose values are the column names.
        is_app = (package_codes >= 0) & (recording.map_to_codes(self.package, {normalize_text(self.package): 1}) < 0)
        times, similarities = _compute_scan_similarities(
            recording.times[is_app], package_codes[is_app], np.ones(is_app.sum())
        )
        return {"jaccard": ContinuousStream(times, similarities[0], MINUTE, round(self.max_gap_hours * HOUR))}


class AwareScreen(Screen):
    """AWARE's screen table.

    iOS logs only "locked", which means off, and "unlocked". Android also logs "locked" as the screen turns on.

    Parameters
    ----------
    column : str, default "screen_status"
        The column of status codes. The other parameters are those of `Screen`.
    """

    column: str = "screen_status"

    def _encode_states(self, recording: Recording) -> tuple[np.ndarray, tuple[str, ...]]:
        status_codes = (_SCREEN_OFF, _SCREEN_ON, _SCREEN_LOCKED, _SCREEN_UNLOCKED)
        status = recording.map_to_codes(self.column, {str(code): code for code in status_codes})
        previous_status = pd.Series(status).where((status >= 0) & (status != _SCREEN_LOCKED)).ffill().to_numpy()
        is_off = (status == _SCREEN_OFF) | ((status == _SCREEN_LOCKED) & (previous_status != _SCREEN_ON))
        category_masks = [is_off, status == _SCREEN_ON, status == _SCREEN_UNLOCKED]
        return np.select(category_masks, range(len(_SCREEN_CATEGORIES)), -1), _SCREEN_CATEGORIES


class AwareActivity(StateSensor):
    """AWARE's activity recognition table, with the parameters of `StateSensor`.

    Android logs one activity. iOS logs a JSON list, whose main activity is looked up in `labels` as `[activity]`.
    """

    def _encode_states(self, recording: Recording) -> tuple[np.ndarray, tuple[str, ...]]:
        labels = {normalize_text(text): category for text, category in (self.labels or {}).items()}
        for text in recording.factorize(self.column)[1]:
            tokens = re.findall(r"[a-z_]+", text)
            activity = next((activity for activity in _IOS_ACTIVITIES if activity in tokens), None)
            if category := labels.get(f"[{activity}]"):
                labels.setdefault(text, category)
        return StateSensor._encode_states(replace(self, labels=labels), recording)


class AwareCalls(EventSensor):
    """AWARE's calls table.

    Android logs one row per call. iOS logs one row per stage of a call, and is detected by its code for the end.

    Parameters
    ----------
    trace : str, default "trace"
        The optional column that identifies the rows of one iOS call. The other parameters are those of `EventSensor`.
    """

    duration: str | None = "call_duration"
    column: str | None = "call_type"
    labels: dict[str, str] = field(
        default_factory=lambda: {_ANDROID_INCOMING: "incoming", _ANDROID_OUTGOING: "outgoing"}
    )
    trace: str = "trace"

    def needs(self) -> Columns:
        return super().needs() + Columns(texts=(self.trace,), optional=(self.trace,))

    def streams(self, recording: Recording) -> dict[str, Stream]:
        is_ios = _IOS_ENDED in recording.factorize(str(self.column))[1]
        return super().streams(self._merge_ios_stages(recording) if is_ios else recording)

    def _merge_ios_stages(self, recording: Recording) -> Recording:
        """Merge iOS stage rows into one Android-style row per connected call.

        A call ends at the time of its last row, because the rows may be logged out of order.
        """
        stage_column, trace_codes = str(self.column), recording.table[self.trace].array.codes
        stages = pd.DataFrame({"time": recording.times})
        for code in (_IOS_RINGING, _IOS_CONNECTED, _IOS_DIALLING, _IOS_ENDED):
            stages[code] = recording.map_to_codes(stage_column, {code: 1}) == 1
        stages["seconds"] = np.where(stages[_IOS_ENDED], recording.numbers(str(self.duration)), np.nan)
        # Rows without a trace belong to the call that ends next.
        ended_count = stages[_IOS_ENDED].shift(fill_value=False).cumsum().to_numpy()
        calls = stages.groupby(np.where(trace_codes >= 0, trace_codes, -1 - ended_count)).max()
        calls = calls[calls[_IOS_CONNECTED] & (calls[_IOS_RINGING] | calls[_IOS_DIALLING]) & (calls["seconds"] > 0)]
        calls = calls.assign(start=calls["time"] - (calls["seconds"] * SECOND).astype(np.int64)).sort_values("start")
        directions = pd.Categorical(np.where(calls[_IOS_RINGING], _ANDROID_INCOMING, _ANDROID_OUTGOING))
        table = pd.DataFrame({stage_column: directions, str(self.duration): calls["seconds"].to_numpy()})
        return replace(recording, times=calls["start"].to_numpy(), table=table)


def _find_screen_off_intervals(times: np.ndarray, is_on: np.ndarray, max_duration_ms: int, rule: SleepRule) -> Event:
    """Find the screen-off intervals of up to `max_duration_ms`, ignoring screen-on events under `_MIN_SCREEN_ON_MS`."""
    is_brief = is_on & (np.diff(times, append=np.iinfo(np.int64).max) < _MIN_SCREEN_ON_MS)
    times, is_on = times[~is_brief], is_on[~is_brief]
    is_transition = _mask_run_starts(is_on)
    times, is_on = times[is_transition], is_on[is_transition]
    is_off_interval = ~is_on[:-1] & (np.diff(times) <= max_duration_ms)
    starts, ends = times[:-1][is_off_interval], times[1:][is_off_interval]
    # An interval is known to have ended only once the screen has stayed on for the minimum time.
    return Event(
        ends + _MIN_SCREEN_ON_MS, (ends - starts) / SECOND, _MAX_USAGE_GAP_MS, segment_starts=starts, sleep_rule=rule
    )


def _get_app_group_code(category: object) -> int:
    """Return the index in `_APP_GROUPS` of a Google Play category id or display name, or -1.

    Every GAME_ and FAMILY_ category is entertainment.
    """
    category_id = re.sub(r"\W+", "_", normalize_text(category).replace("&", " and "))
    category_id = re.sub(r"^(game|family)(_.*|s)$", r"\1", category_id)
    return next(
        (code for code, (group, members) in enumerate(_APP_GROUPS.items()) if category_id in (group, *members.split())),
        -1,
    )


def _mask_run_starts(values: np.ndarray) -> np.ndarray:
    """Mask the first element of each run of equal `values`."""
    is_start = np.ones(len(values), dtype=bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start


@compile_kernel()
def _compute_scan_similarities(
    times: np.ndarray, item_codes: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compare each scan, a run of equal `times`, with the previous one.

    Returns the times of the scans after the first, and an array of shape (4, scan_count - 1) in the order of
    `_SIMILARITY_NAMES`. All but the Jaccard index compare the `values` of the items that both scans have.
    """
    row_count = len(times)
    last_scan = np.full(row_count and item_codes.max() + 1, -2)
    last_value = np.zeros(len(last_scan))
    scan_times, similarities = np.empty(row_count, np.int64), np.zeros((4, row_count))
    scan = row = previous_size = 0
    while row < row_count:
        scan_times[scan] = times[row]
        size = shared_count = 0
        dot_product = squared_norm = previous_squared_norm = manhattan_distance = 0.0
        while row < row_count and times[row] == scan_times[scan]:
            item, value = item_codes[row], values[row]
            row += 1
            if last_scan[item] == scan:
                continue
            size += 1
            if last_scan[item] == scan - 1:
                previous_value = last_value[item]
                shared_count += 1
                dot_product += value * previous_value
                squared_norm += value * value
                previous_squared_norm += previous_value * previous_value
                manhattan_distance += abs(value - previous_value)
            last_scan[item], last_value[item] = scan, value
        if shared_count:
            squared_distance = max(squared_norm + previous_squared_norm - 2 * dot_product, 0.0)
            similarities[0, scan] = shared_count / (size + previous_size - shared_count)
            similarities[1, scan] = dot_product / max(np.sqrt(squared_norm * previous_squared_norm), 1e-12)
            similarities[2, scan] = 1 / (1 + np.sqrt(squared_distance / shared_count))
            similarities[3, scan] = 1 / (1 + manhattan_distance / shared_count)
        previous_size = size
        scan += 1
    return scan_times[1:scan].copy(), similarities[:, 1:scan].copy()
