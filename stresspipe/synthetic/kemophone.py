"""A synthetic study in the file layout of K-EmoPhone, with its column types, sampling rates and irregularities."""

import shutil
import zipfile
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from annotated_types import Interval

from stresspipe.factor import Fraction
from stresspipe.sensors.streams import DAY, HOUR, MINUTE, SECOND
from stresspipe.synthetic.base import StudyGenerator, Table, simulate_ar1, write_csv

_START_TIME = 1_557_241_200_000  # 8 May 2019, 00:00 in Seoul.
_DAY_COUNT, _PROMPTS_PER_DAY, _MAX_SEGMENT_MS = 7, 11, 45 * MINUTE
_TRAITS = ("openness", "conscientiousness", "neuroticism", "extraversion", "agreeableness")
_ACTIVITIES = np.array(["STILL", "WALKING", "RUNNING", "IN_VEHICLE", "ON_BICYCLE"])
_CONFIDENCE_SUFFIXES = ("Still", "Unknown", "OnFoot", "Walking", "InVehicle", "OnBicycle", "Running", "Tilting")
_APP_CATEGORIES = np.array(["COMMUNICATION", "FINANCE", "HEALTH_AND_FITNESS", "GAME", "WEATHER", "TOOLS", "MISC"])


class KEmoPhone(StudyGenerator):
    """A generator of K-EmoPhone's files. The sampled sensors record one segment before each response.

    Parameters
    ----------
    people : int, default 12
        The number of participants.
    worn : float, default 1
        The length of each segment, as a fraction of 45 minutes. At 1, a participant has about 4.4 million rows.
    layout : {"zips", "folders", "sensor_folder"}, default "folders"
        One zip archive per participant, one directory per participant, or those directories under `Sensor`.
    seed : int, default 0
        The random seed.
    """

    people: Annotated[int, Interval(ge=1, le=99)] = 12
    worn: Fraction = 1
    layout: Literal["zips", "folders", "sensor_folder"] = "folders"
    seed: int = 0

    def _write_tables(self, directory: Path) -> None:
        """Write the responses, the survey and each participant's sensor files under `directory`."""
        participant_ids = [f"P{number:02d}" for number in range(1, self.people + 1)]
        survey_directory = directory if self.layout == "sensor_folder" else directory / "SubjData"
        sensor_directory = directory / "Sensor" if self.layout == "sensor_folder" else directory
        responses = []
        for index, participant in enumerate(participant_ids):
            simulator = _ParticipantSimulator(np.random.default_rng([self.seed, index]), self.worn)
            id_column = [participant] * len(simulator.response_times)
            responses.append(pa.table({"pcode": id_column, **simulator.simulate_responses()}))
            tables = simulator.simulate_wristband() | simulator.simulate_phone() | simulator.simulate_phone_events()
            for stem, table in tables.items():
                # Missing data is an absent file for some participants, and a header without rows for others.
                if not (stem == "PowerSaveEvent" and index % 2):
                    is_empty = stem == "CallEvent" and index == 2
                    columns = {name: values[:0] if is_empty else values for name, values in table.items()}
                    write_csv(sensor_directory / participant / f"{stem}.csv", columns)
        write_csv(survey_directory / "EsmResponse.csv", pa.concat_tables(responses).to_pydict())
        write_csv(survey_directory / "UserInfo.csv", self._simulate_survey(participant_ids))
        for name in [*participant_ids, "SubjData"] if self.layout == "zips" else []:
            with zipfile.ZipFile(directory / f"{name}.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for path in sorted((directory / name).iterdir()):
                    archive.write(path, path.name)
            shutil.rmtree(directory / name)

    def _simulate_survey(self, participant_ids: list[str]) -> Table:
        rng, count = np.random.default_rng(self.seed), len(participant_ids)
        questionnaires = ("PSS10", "PHQ9", "GHQ12") if self.layout == "sensor_folder" else ("PSS", "PHQ", "GHQ")
        return {
            "pcode": participant_ids,
            "participationStartDate": ["2019-05-08"] * count,
            "age": rng.integers(17, 39, count),
            "gender": rng.choice(["M", "F"], count),
            **{name: rng.integers(3, 16, count) for name in (*_TRAITS, *questionnaires)},
        }


class _ParticipantSimulator:
    """Simulates one participant's tables. All methods draw from one generator, so the order of calls matters."""

    def __init__(self, rng: np.random.Generator, worn_fraction: float) -> None:
        self.rng, self.segment_ms = rng, int(_MAX_SEGMENT_MS * worn_fraction)
        prompts = np.arange(_DAY_COUNT * _PROMPTS_PER_DAY)
        self.response_times = _START_TIME + prompts // _PROMPTS_PER_DAY * DAY + (11 + prompts % _PROMPTS_PER_DAY) * HOUR
        self.response_times += rng.integers(0, 600, len(prompts)) * SECOND
        self.latent_stress = simulate_ar1(rng, len(prompts), 0.4) + rng.normal(0, 0.3)

    def simulate_responses(self) -> Table:
        """Simulate the EMA responses. Only `stress` depends on the latent stress."""
        count = len(self.response_times)
        scheduled_times = pa.array(self.response_times - 90_000, mask=self.rng.random(count) < 0.3)
        stress = np.clip(np.round(1.4 * self.latent_stress + self.rng.normal(0, 0.8, count)), -3, 3).astype(int)
        other_items = {
            name: self.rng.integers(-3, 4, count)
            for name in ("valence", "arousal", "attention", "disturbance", "change")
        }
        duration = pa.array(self.rng.integers(1, 13, count) * 5, mask=self.rng.random(count) < 0.04)
        return {
            "responseTime": self.response_times,
            "scheduledTime": scheduled_times,
            "stress": stress,
            "duration": duration,
        } | other_items

    def simulate_wristband(self) -> dict[str, Table]:
        """Simulate the wristband's tables, by file stem. The physiological signals depend on the latent stress."""
        rng = self.rng

        def simulate_counter(columns: tuple[str, str], step_ms: int, mean_increment: float) -> Table:
            """Simulate a Poisson counter, with `columns` for its daily and its lifetime total."""
            times = self._sample_times(step_ms)
            totals = np.cumsum(rng.poisson(mean_increment, len(times))) + 100_000
            day_start_indices = np.searchsorted(times, (times - _START_TIME) // DAY * DAY + _START_TIME)
            return {"timestamp": times, columns[0]: totals - totals[day_start_indices], columns[1]: totals}

        def simulate_signal(
            column: str, step_ms: int, mean: float, effect: float, std: float, decimals: int, dropout_rate: float = 0
        ) -> Table:
            """Simulate `mean + effect * latent_stress` with Gaussian noise, and with zeros at `dropout_rate`."""
            times = self._sample_times(step_ms)
            latent_stress = self.latent_stress[np.searchsorted(self.response_times, times)]
            values = mean + effect * latent_stress + rng.normal(0, std, len(times))
            values = np.where(rng.random(len(times)) < dropout_rate, 0, np.abs(values)).round(decimals)
            return {"timestamp": times, column: values if decimals else values.astype(int)}

        motion_times = self._sample_times(130)
        distance = simulate_counter(("distanceToday", "totalDistance"), 1000, 20)
        uv = simulate_counter(("exposureToday", "totalExposure"), MINUTE, 300)
        distance_count = len(distance["timestamp"])
        distance |= {
            "timestamp": np.char.add(distance["timestamp"].astype(str), ".0"),
            "motionType": self._sample_runs(["IDLE", "WALKING", "JOGGING", "RUNNING"], distance_count, 60),
            "pace": rng.integers(0, 1200, distance_count),
            "speed": rng.integers(0, 200, distance_count),
        }
        return {
            "Acceleration": {"timestamp": motion_times}
            | {axis: rng.normal(0.3, 0.4, len(motion_times)).round(8) for axis in "xyz"},
            "AmbientLight": simulate_signal("brightness", 500, 200, 0, 80, 0),
            "Calorie": simulate_counter(("caloriesToday", "totalCalories"), 1000, 0.02),
            "Distance": distance,
            "EDA": simulate_signal("resistance", 200, 3000, -400, 60, 0, dropout_rate=0.01),
            "HR": simulate_signal("bpm", 1000, 74, 5, 4, 0),
            "RRI": simulate_signal("interval", 760, 800, -40, 50, 3),
            "SkinTemperature": simulate_signal("temperature", 30_000, 32, -0.2, 0.3, 2, dropout_rate=0.01),
            "StepCount": simulate_counter(("stepsToday", "totalSteps"), 1000, 0.3),
            "UltraViolet": uv
            | {"intensity": self._sample_runs(["NONE", "LOW", "MEDIUM", "HIGH"], len(uv["timestamp"]), 10)},
        }

    def simulate_phone(self) -> dict[str, Table]:
        """Simulate the tables of the phone's periodically sampled sensors, by file stem."""
        rng, times = self.rng, self._sample_times(20_000)
        count = len(times)
        place_codes = np.searchsorted(self.response_times, times) // 3 % 4
        positions = rng.normal(0, 0.01, (4, 2))[place_codes] + rng.normal(0, 1e-4, (count, 2))
        # GPS outliers.
        positions[rng.random(count) < 0.001] += 60
        scan_times = np.repeat(self._sample_times(25_000), 24)
        access_points = (
            np.arange(len(scan_times)) % 24 * 2 + rng.integers(0, 2, len(scan_times)) + scan_times // HOUR * 7
        ) % 400
        list_times = np.repeat(
            _START_TIME + np.arange(_DAY_COUNT * 8) * 3 * HOUR, 10 + 370 * self.segment_ms // _MAX_SEGMENT_MS
        )
        installed = self._make_app_columns(
            np.arange(len(list_times)) % (len(list_times) // (_DAY_COUNT * 8))
            + (rng.random(len(list_times)) < 0.02) * 500
        )
        installed |= {
            "firstInstallTime": np.full(len(list_times), _START_TIME),
            "lastUpdateTime": np.full(len(list_times), _START_TIME),
        }
        # As in the real data, there is a row whose values are the column names.
        installed = {name: np.append(name, values[1:].astype(str)) for name, values in installed.items()}
        usage_times = np.repeat(self._sample_times(36_000), 3)
        usage_times += np.arange(len(usage_times)) % 3 * 9000
        return {
            "ActivityEvent": {"timestamp": times}
            | {f"confidence{suffix}": rng.random(count).round(2) for suffix in _CONFIDENCE_SUFFIXES},
            "AppUsageEvent": {
                "timestamp": usage_times,
                **self._make_app_columns(np.repeat(rng.integers(0, 30, len(usage_times) // 3), 3)),
                "type": np.resize(["MOVE_TO_FOREGROUND", "USER_INTERACTION", "MOVE_TO_BACKGROUND"], len(usage_times)),
            },
            "BatteryEvent": {
                "timestamp": times,
                "level": 100.0 - (times - _START_TIME) % DAY // (20 * MINUTE),
                "temperature": rng.normal(30, 1, count).round(1),
                "status": self._sample_runs(["CHARGING", "DISCHARGING", "FULL", "NOT_CHARGING"], count, 100),
                "plugged": self._sample_runs(["AC", "USB", "WIRELESS", "UNDEFINED"], count, 100),
            },
            "DataTraffic": {
                "timestamp": times,
                "rxKiloBytes": rng.poisson(40, count),
                "txKiloBytes": rng.poisson(6, count),
                "duration": np.full(count, 15_000),
            },
            "InstalledApp": {"timestamp": list_times} | installed,
            "Location": {
                "timestamp": times,
                "latitude": positions[:, 0] + 20,
                "longitude": positions[:, 1] + 190,
                "altitude": rng.normal(70, 5, count),
                "speed": rng.exponential(0.3, count),
                "accuracy": rng.exponential(28, count),
            },
            "WiFi": {
                "timestamp": scan_times,
                "bssid": np.array([f"{i:08x}-0000-4000-8000-000000000000" for i in range(400)])[access_points],
                "frequency": np.where(access_points % 3, 2437, 5180),
                "rssi": rng.integers(-90, -30, len(scan_times)),
            },
        }

    def simulate_phone_events(self) -> dict[str, Table]:
        """Simulate the tables of the phone's event-driven sensors, by file stem."""
        rng = self.rng

        def simulate_events(count: int, **choices: Any) -> Table:
            """Simulate `count` events from 07:00 to midnight, with each column drawn from its `choices`."""
            times = np.sort(_START_TIME + rng.integers(0, _DAY_COUNT, count) * DAY + rng.integers(7 * HOUR, DAY, count))
            return {"timestamp": times} | {name: rng.choice(options, count) for name, options in choices.items()}

        def simulate_cycle(count: int, *event_types: str) -> Table:
            """Simulate `count` events whose type cycles through `event_types`."""
            return simulate_events(count) | {"type": np.resize(event_types, count)}

        booleans = ["True", "False"]
        contact_choices = {
            "number": ["a1f3", "9c2e"],
            "contact": ["MOBILE", "HOME", "UNDEFINED"],
            "timesContacted": 40,
            "isPinned": booleans,
            "isStarred": booleans,
        }
        transition_times = simulate_events(330)["timestamp"]
        activities = _ACTIVITIES[np.cumsum(rng.integers(1, 5, 330)) % 5]
        transitions = np.column_stack([np.char.add("EXIT_", np.roll(activities, 1)), np.char.add("ENTER_", activities)])
        return {
            "ActivityTransition": {"timestamp": np.repeat(transition_times, 2), "transitionType": transitions.ravel()},
            "CallEvent": simulate_events(24, duration=[0, 0, 30_000, 95_000], **contact_choices),
            "Connectivity": simulate_events(520, isConnected=booleans, type=["WIFI", "MOBILE", "VPN", "UNDEFINED"]),
            "MediaEvent": simulate_events(
                26, mimetype=["image/jpeg", "image/png", "video/mp4"], bucketDisplay=["Camera"]
            ),
            "MessageEvent": simulate_events(
                40, messageBox=["INBOX", "SENT"], messageClass=["SMS", "MMS"], **contact_choices
            ),
            "ScreenEvent": simulate_cycle(2700, "ON", "UNLOCK", "OFF"),
            "RingerModeEvent": simulate_events(16, type=["NORMAL", "SILENT", "VIBRATE"]),
            "ChargeEvent": simulate_cycle(150, "CONNECTED", "DISCONNECTED"),
            "PowerSaveEvent": simulate_cycle(22, "ACTIVATE", "DEACTIVATE"),
            "OnOffEvent": simulate_cycle(4, "OFF", "ON"),
        }

    def _sample_times(self, step_ms: int) -> np.ndarray:
        """Draw jittered times, about `step_ms` apart, within the segment before each response."""
        times = (self.response_times[:, None] - step_ms * np.arange(max(self.segment_ms // step_ms, 2), 0, -1)).ravel()
        return times + self.rng.integers(0, step_ms // 10, len(times))

    def _sample_runs(self, categories: list[str], count: int, run_length: int) -> np.ndarray:
        """Draw `count` values from `categories`, each repeated `run_length` times."""
        return self.rng.choice(categories, count // run_length + 1)[np.arange(count) // run_length]

    def _make_app_columns(self, app_codes: np.ndarray) -> Table:
        """Derive each app's name, package and category from its code."""
        return {
            "name": np.char.add("앱 ", app_codes.astype(str)),
            "packageName": np.char.add("com.example.app", app_codes.astype(str)),
            "category": _APP_CATEGORIES[app_codes % len(_APP_CATEGORIES)],
            "isSystemApp": np.where(app_codes % 7 == 5, "True", "False"),
            "isUpdatedSystemApp": np.full(len(app_codes), "False"),
        }
