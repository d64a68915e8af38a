"""The rows and labels of lead times, episode windows and the expanding mean, against brute-force references."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from stresspipe import Study
from stresspipe.data.exclusions import CENSORED_WINDOWS, EMPTY_WINDOWS, RESPONSES_WITHOUT_MEAN, WINDOWS_WITHOUT_MEAN
from stresspipe.errors import NotApplicable
from stresspipe.sensors.streams import HOUR
from stresspipe.steps.preprocessing import Preprocessing
from tests.support.span_studies import make_span_study
from tests.support.synthetic_diaries import generate_responses, make_study


def make_irregular_study(seed):
    """Prompt at random whole hours, so that responses often lie exactly on the edge of a window or of the inputs."""
    rng = np.random.default_rng(seed)
    tables = []
    for participant, prompt_count in {"a": 40, "b": 1, "c": 25, "d": 3}.items():
        hours = rng.choice([1, 2, 3, 6, 30], prompt_count).cumsum()
        levels = np.where(rng.random(prompt_count) < 0.2, np.nan, rng.integers(1, 6, prompt_count))
        times = pd.Timestamp("2024-03-01 00:30", tz="UTC") + pd.to_timedelta(hours, "h")
        tables.append(pd.DataFrame({"participant": participant, "time": times, "stress": levels}))
    return Study.from_frames(pd.concat(tables), timezone="UTC")


def build_reference_rows(study, lead_ms, episode_ms, needs_mean):
    """Return the rows, and the number that each rule excludes."""
    rows, counts = [], Counter()
    for participant, responses in study.reports.groupby("participant"):
        levels = dict(zip(responses["time"], responses["level"], strict=True))
        last_prompt_time = max([*levels, *study.unanswered.query("participant == @participant")["time"]])
        for response_time, level in levels.items():
            time = response_time + bool(episode_ms)
            targets = [levels[key] for key in levels if time <= key < time + episode_ms] if episode_ms else [level]
            earlier = [levels[key] for key in levels if key < time - lead_ms]
            if response_time + episode_ms > last_prompt_time:
                counts[CENSORED_WINDOWS] += 1
            elif not targets:
                counts[EMPTY_WINDOWS] += 1
            elif needs_mean and not earlier:
                counts[WINDOWS_WITHOUT_MEAN if episode_ms else RESPONSES_WITHOUT_MEAN] += 1
            else:
                row = {"participant": participant, "time": time, "level": max(targets)}
                row |= {"input_time": time - lead_ms} if lead_ms else {}
                row |= {"targets_end": time + episode_ms, "window_response_count": len(targets)} if episode_ms else {}
                if earlier:
                    row |= {
                        "previous_level": earlier[-1],
                        "response_count": len(earlier),
                        "mean_so_far": np.mean(earlier),
                    }
                rows.append(row | ({"person_mean": np.mean(earlier)} if needs_mean else {}))
    return pd.DataFrame(rows), counts


@pytest.mark.parametrize("threshold", ["scale_middle", "expanding_mean"])
@pytest.mark.parametrize(("lead_hours", "episode_hours"), [(0, None), (3, None), (0, 6), (2, 3), (30, 48)])
def test_rows_equal_brute_force_reference(lead_hours, episode_hours, threshold):
    preprocessing = Preprocessing(lead_hours=lead_hours, episode_hours=episode_hours, threshold=threshold)
    for seed in range(4):
        study = make_irregular_study(seed)
        rows, dropped, _ = preprocessing.select_responses(study)
        horizon_ms = (lead_hours * HOUR, (episode_hours or 0) * HOUR)
        expected, expected_counts = build_reference_rows(study, *horizon_ms, threshold == "expanding_mean")
        pd.testing.assert_frame_equal(rows[expected.columns].reset_index(drop=True), expected, check_dtype=False)
        assert +Counter(dropped) - Counter(study.dropped) == expected_counts
        assert ("input_time" in rows, "targets_end" in rows) == (bool(lead_hours), bool(episode_hours))


def test_tie_with_expanding_mean_is_low_despite_rounding():
    thirds = np.random.default_rng(0).choice([5, 7, 11, 13], 100).repeat(12).reshape(100, 12)
    thirds[50:] += np.random.default_rng(1).integers(-1, 2, (50, 12))
    table = generate_responses(100, 6).assign(stress=thirds.ravel() / 3)
    study = make_study(table)
    rows = Preprocessing(threshold="expanding_mean").select_responses(study).responses
    expected = [int(row[index]) > Fraction(int(row[:index].sum()), index) for row in thirds for index in range(1, 12)]
    assert list(rows["level"] > rows["person_mean"]) == expected
    assert list(rows["level"] > rows["mean_so_far"]) != expected


def test_thresholds_of_episodes_are_means_of_responses_rather_than_of_maxima():
    study = make_study(generate_responses(3, 20))
    preprocessing = Preprocessing(episode_hours=48, threshold="training_mean")
    rows = preprocessing.select_responses(study).responses
    assert preprocessing.fit_threshold(rows, study.scale) == pytest.approx(study.reports["level"][rows.index].mean())
    expected_means = study.reports.groupby("participant")["level"].mean()
    np.testing.assert_allclose(rows["person_mean"], rows["participant"].map(expected_means))


def test_windows_beyond_the_first_reports_are_censored():
    study = make_study(generate_responses(2, 20))
    rows, dropped, _ = Preprocessing(episode_hours=24, first_reports=10).select_responses(study)
    assert (len(rows), dropped[CENSORED_WINDOWS], set(rows["window_response_count"])) == (16, 4, {2})


@pytest.mark.parametrize("first_date", ["2024-03-26", "2024-10-22"])
def test_date_only_responses_count_local_days_across_daylight_saving(first_date):
    levels, dates = np.arange(1, 13), pd.date_range(first_date, periods=12)
    table = pd.DataFrame({"participant": "a", "time": dates.strftime("%Y-%m-%d"), "stress": levels})
    study = Study.from_frames(table, scale=range(1, 13), timezone="Europe/Oslo")
    # The previous day's response may have been given less than 24 hours earlier.
    rows = Preprocessing(lead_hours=24).select_responses(study).responses
    assert rows["previous_level"].tolist()[2:] == list(levels[:-2])
    rows = Preprocessing(episode_hours=48).select_responses(study).responses
    assert rows["time"].tolist() == study.reports["time"].tolist()[1:-1]
    assert rows[["previous_level", "level", "window_response_count"]].to_numpy().tolist() == [
        [level, level + 2, 2] for level in levels[:-2]
    ]


@pytest.mark.parametrize(
    ("kind", "params", "message"),
    [
        ("dates", {"lead_hours": 2}, "lead_hours=2 requires times of day.*multiple of 24"),
        ("dates", {"episode_hours": 36}, "episode_hours=36 requires times of day"),
        ("beeps", {"lead_hours": 24}, "lead_hours=24 requires timestamps"),
        ("beeps", {"episode_hours": 24}, "episode_hours=24 requires timestamps"),
        ("spans", {"episode_hours": 1}, "episode_hours requires responses"),
        ("spans", {"threshold": "expanding_mean"}, "expanding_mean requires responses"),
        ("times", {"episode_hours": 1}, "18 episode windows without a response.*See preprocessing.episode_hours"),
    ],
)
def test_unsupported_study_is_not_applicable(kind, params, message):
    table = generate_responses(2, 10, prompts_per_day=1)
    if kind == "spans":
        study = make_span_study([("a", 0, 600, 0), ("a", 600, 1200, 1)])
    else:
        table["time"] = table["time"].dt.strftime("%Y-%m-%d") if kind == "dates" else table["time"]
        study = make_study(table, has_timestamps=kind != "beeps")
    with pytest.raises(NotApplicable, match=message):
        Preprocessing(**params).select_responses(study)
