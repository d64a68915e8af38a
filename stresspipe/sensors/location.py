"""The GPS sensor: distance travelled, stay-point clusters (places), and home and work labels.

The clustering is online, so a fix's place and label depend on earlier fixes only.
"""

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from stresspipe.errors import UserError
from stresspipe.factor import Positive
from stresspipe.sensors.base import OUT_OF_RANGE, Columns, Recording, Sensor, normalize_text
from stresspipe.sensors.local_time import Timezone, mask_daytime, mask_office_hours, to_local_time
from stresspipe.sensors.streams import HOUR, MINUTE, SECOND, Event, StateStream, Stream
from stresspipe.utils.jit import compile_kernel

_STAY_RADIUS_M = 100.0
_PLACE_RADIUS_M = 125.0
_MIN_STAY_MS = 5 * MINUTE
_MAX_STAY_GAP_MS = HOUR
_EARTH_RADIUS_M = 6_371_008.8
# The first four are inferred from dwell times. The others come only from a look-up file.
_PLACE_LABELS = ("home", "work", "other", "none", "social", "eating", "gym")
_HOME, _WORK, _OTHER, _NO_PLACE = range(4)
_MAX_JITTER_M = 100
_LOOKUP_RADIUS_M = 100
_MAX_SPEED_M_PER_S = 350


class Location(Sensor):
    """GPS fixes (`kind: gps`), converted to the streams `distance`, `place` and `label`.

    Coordinates never become features. They are not range-checked, because public datasets shift them.

    Parameters
    ----------
    latitude, longitude : str
        The columns of coordinates, in degrees.
    accuracy : str, default "accuracy"
        The optional column of position errors, in metres.
    max_error_metres : float, default 100
        Fixes with this error or more are dropped.
    max_gap_hours : float, default 6
        After a longer gap, features are missing. A step across such a gap adds no distance.
    """

    latitude: str = "latitude"
    longitude: str = "longitude"
    accuracy: str = "accuracy"
    max_error_metres: Positive = 100
    max_gap_hours: Positive = 6

    def needs(self) -> Columns:
        return Columns(numbers=(self.latitude, self.longitude, self.accuracy), optional=(self.accuracy,))

    def get_lookup_columns(self) -> Columns:
        return Columns(numbers=("latitude", "longitude"), texts=("label",))

    def mask_unusable_rows(self, recording: Recording) -> dict[str, np.ndarray]:
        return super().mask_unusable_rows(recording) | {OUT_OF_RANGE: ~self._mask_valid_fixes(recording)}

    def _mask_valid_fixes(self, recording: Recording) -> np.ndarray:
        """Mask the rows with an accurate position. Phones log (0, 0) when a location provider is switched."""
        latitude, longitude = recording.numbers(self.latitude), recording.numbers(self.longitude)
        has_position = np.isfinite(latitude + longitude) & ((latitude != 0) | (longitude != 0))
        return has_position & ~(recording.numbers(self.accuracy) >= self.max_error_metres)

    def streams(self, recording: Recording) -> dict[str, Stream]:
        points = _to_cartesian(recording.numbers(self.latitude), recording.numbers(self.longitude))
        is_valid = self._mask_valid_fixes(recording)
        times, points, max_gap = recording.times[is_valid], points[is_valid], round(self.max_gap_hours * HOUR)

        chords_m = np.linalg.norm(np.diff(points, axis=0), axis=1)
        distances_m = 2 * _EARTH_RADIUS_M * np.arcsin(np.minimum(chords_m / (2 * _EARTH_RADIUS_M), 1))
        elapsed = np.diff(times)
        is_plausible = (elapsed <= max_gap) & (distances_m <= _MAX_JITTER_M + _MAX_SPEED_M_PER_S * elapsed / SECOND)

        place_codes = _find_places(times, points)
        label_codes = _label_places(place_codes, times, recording.timezone, max_gap)
        categories: tuple[str, ...] = _PLACE_LABELS[:4]
        if recording.lookup is not None:
            label_codes, categories = _apply_lookup_labels(recording.lookup, points, label_codes), _PLACE_LABELS
        return {
            "distance": Event(times[1:][is_plausible], distances_m[is_plausible], max_gap),
            "place": StateStream(times, place_codes, (), max_gap, points),
            "label": StateStream(times, label_codes, categories, max_gap),
        }


def _to_cartesian(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Convert degrees to Earth-centred (x, y, z) in metres, where short Euclidean distances equal ground distances."""
    phi, theta = np.radians(latitude), np.radians(longitude)
    unit_vectors = np.column_stack([np.cos(phi) * np.cos(theta), np.cos(phi) * np.sin(theta), np.sin(phi)])
    return unit_vectors * _EARTH_RADIUS_M


@compile_kernel()
def _find_places(times: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Assign each fix a place code from 1, or 0 for none. `points` has shape (fix_count, 3), in metres.

    Once a stay exceeds `_MIN_STAY_MS`, its centroid becomes a new place, unless one lies within `_PLACE_RADIUS_M`.
    """
    place_codes = np.zeros(len(times), np.int64)
    centres, centroid = np.empty((len(times) + 1, 3)), np.zeros((1, 3))
    place_count = stay_start = 0
    is_stay_point = False
    for i in range(len(times)):
        has_left = _compute_squared_distance(points, i, points, stay_start) > _STAY_RADIUS_M**2
        if has_left or (i and times[i] - times[i - 1] > _MAX_STAY_GAP_MS):
            stay_start, is_stay_point = i, False
        for axis in range(3):
            centroid[0, axis] += (points[i, axis] - centroid[0, axis]) / (i - stay_start + 1)
        if not is_stay_point and times[i] - times[stay_start] > _MIN_STAY_MS:
            is_stay_point = True
            if not _find_nearest_place(centres, place_count, centroid, 0):
                place_count += 1
                for axis in range(3):
                    centres[place_count, axis] = centroid[0, axis]
        previous = place_codes[i - 1] if i else 0
        is_same_place = previous and _compute_squared_distance(centres, previous, points, i) <= _PLACE_RADIUS_M**2
        place_codes[i] = previous if is_same_place else _find_nearest_place(centres, place_count, points, i)
    return place_codes


@compile_kernel()
def _find_nearest_place(centres: np.ndarray, place_count: int, points: np.ndarray, i: int) -> int:
    """Return the code of the place nearest to `points[i]`, or 0 if none is within `_PLACE_RADIUS_M`."""
    nearest, min_squared_distance = 0, _PLACE_RADIUS_M**2
    for place_code in range(1, place_count + 1):
        squared_distance = _compute_squared_distance(centres, place_code, points, i)
        if squared_distance <= min_squared_distance:
            nearest, min_squared_distance = place_code, squared_distance
    return nearest


@compile_kernel(inline="always")
def _compute_squared_distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """Compute the squared Euclidean distance between the 3-D points `a[i]` and `b[j]`."""
    return (a[i, 0] - b[j, 0]) ** 2 + (a[i, 1] - b[j, 1]) ** 2 + (a[i, 2] - b[j, 2]) ** 2


def _label_places(place_codes: np.ndarray, times: np.ndarray, timezone: Timezone, max_gap: int) -> np.ndarray:
    """Label each fix as home, work, another place or no place, from the cumulative dwell times up to it.

    Home has the most time outside 09:00-18:00. Work has the most weekday time inside those hours, excluding home.
    A fix adds at most `max_gap` milliseconds of dwell time.
    """
    dwell_ms = np.minimum(np.diff(times), max_gap)
    midpoints = to_local_time(times[:-1], timezone) + dwell_ms // 2
    return _label_by_dwell_time(place_codes, dwell_ms, ~mask_daytime(midpoints), mask_office_hours(midpoints))


@compile_kernel()
def _label_by_dwell_time(
    place_codes: np.ndarray, dwell_ms: np.ndarray, is_off_hours: np.ndarray, is_office_hours: np.ndarray
) -> np.ndarray:
    """Implement `_label_places`. The last three arrays describe the interval from each fix to the next."""
    label_codes = np.full(len(place_codes), _NO_PLACE)
    off_hours_dwell, office_dwell = np.zeros(len(place_codes) + 1), np.zeros(len(place_codes) + 1)
    home = top_office = second_office = 0
    for i in range(len(place_codes)):
        previous = place_codes[i - 1] if i else 0
        if previous and is_off_hours[i - 1]:
            off_hours_dwell[previous] += dwell_ms[i - 1]
            home = previous if off_hours_dwell[previous] > off_hours_dwell[home] else home
        elif previous and is_office_hours[i - 1]:
            office_dwell[previous] += dwell_ms[i - 1]
            if office_dwell[previous] > office_dwell[top_office]:
                top_office, second_office = previous, top_office
            elif previous != top_office and office_dwell[previous] > office_dwell[second_office]:
                second_office = previous
        if place_codes[i]:
            work = second_office if top_office == home else top_office
            label_codes[i] = _HOME if place_codes[i] == home else _WORK if place_codes[i] == work else _OTHER
    return label_codes


def _apply_lookup_labels(lookup: pd.DataFrame, points: np.ndarray, inferred_codes: np.ndarray) -> np.ndarray:
    """Replace `inferred_codes` by the label of the nearest look-up place, where it is within `_LOOKUP_RADIUS_M`."""
    places = lookup.dropna(subset=["latitude", "longitude", "label"])
    labels = [normalize_text(label) for label in places["label"]]
    if unknown_labels := set(labels) - set(_PLACE_LABELS):
        raise UserError(f"The place label '{min(unknown_labels)}' is not one of {', '.join(_PLACE_LABELS)}.")
    if not labels:
        return inferred_codes
    tree = KDTree(_to_cartesian(places["latitude"].to_numpy(), places["longitude"].to_numpy()))
    distances_m, nearest_indices = tree.query(points)
    label_codes = np.array([_PLACE_LABELS.index(label) for label in labels])
    return np.where(distances_m <= _LOOKUP_RADIUS_M, label_codes[nearest_indices], inferred_codes)
