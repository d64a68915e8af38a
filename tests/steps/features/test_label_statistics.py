"""The statistics of earlier responses behind episode and expanding-mean labels, against brute-force loops."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.diary_noise import DiaryDesign, simulate_diary
from stresspipe import Study
from stresspipe.sensors.streams import DAY, HOUR
from stresspipe.steps.features import label_statistics as statistics
from stresspipe.steps.preprocessing import Preprocessing


@pytest.fixture(scope="module")
def study():
    return simulate_diary(DiaryDesign(15, 14, has_stable_means=True, is_continuous=False, is_irregular=True), seed=0)


@pytest.mark.parametrize(("lead_hours", "episode_hours"), [(0, 4), (3, 24), (30, 6)])
def test_statistics_match_a_loop_over_the_earlier_responses(study, lead_hours, episode_hours):
    rows = Preprocessing(lead_hours=lead_hours, episode_hours=episode_hours).build_target_rows(study.reports, study)
    for row in rows.iloc[::9].itertuples():
        input_time, reports = row.time - lead_hours * HOUR, study.reports
        earlier = reports[(reports["participant"] == row.participant) & (reports["time"] < input_time)]
        levels, times = earlier["level"].to_numpy(), earlier["time"].to_numpy()
        if earlier.empty:
            assert np.isnan([row.expanding_variance, row.earlier_window_size, row.log_gap_hours]).all()
            continue
        assert row.expanding_variance == pytest.approx(levels.var())
        fractions = rows.loc[[row.Index] * 4, statistics.EXCEEDANCE_FRACTIONS].to_numpy()
        cutpoints = np.array([1.5, 2.5, 3.5, 4.5])
        expected_fractions = (levels[:, None] > cutpoints).mean(axis=0)
        np.testing.assert_allclose(statistics.interpolate_exceedance(fractions, cutpoints, 5), expected_fractions)
        starts = [row.time - lag_days * DAY for lag_days in range(1, 30)]
        starts = [start for start in starts if times[0] <= start <= input_time - episode_hours * HOUR]
        sizes = [((times >= start) & (times < start + episode_hours * HOUR)).sum() for start in starts]
        sizes = [size for size in sizes[: statistics.MAX_EARLIER_DAYS] if size]
        assert row.earlier_window_count == len(sizes)
        assert row.earlier_window_size == pytest.approx(np.mean(sizes) if sizes else np.nan, nan_ok=True)
        assert np.expm1(row.log_last_day_response_count) == pytest.approx((times >= input_time - DAY).sum())
        assert np.expm1(row.log_daily_response_rate) == pytest.approx(len(times) / ((input_time - times[0]) / DAY + 1))


@pytest.mark.parametrize("level_step", [1, 25, 2 / 3])
def test_cutpoint_is_midway_between_levels_and_changes_no_label(level_step):
    levels = 1 + level_step * np.arange(5)
    thresholds = np.append(levels + 1e-9, np.random.default_rng(0).uniform(1, levels[-1], 50))
    cutpoints = statistics.compute_cutpoints(thresholds, np.full(len(thresholds), level_step))
    np.testing.assert_array_equal(levels > cutpoints[:, None], levels > thresholds[:, None])
    np.testing.assert_allclose(np.abs(levels - cutpoints[:, None]).min(axis=1), level_step / 2, atol=1e-4)


def test_level_step_is_refined_by_earlier_decimal_responses_only():
    times = pd.date_range("2024-01-01 12:00", periods=6, tz="UTC")
    study = Study.from_frames(pd.DataFrame({"participant": "a", "time": times, "stress": [1, 5, 5, 4.5, 2, 2.1]}))
    rows = statistics.add_label_statistics(study.reports, study.reports, study, episode_ms=0)
    assert rows[statistics.LEVEL_STEP].tolist() == [1, 1, 1, 1, 0.5, 0.5]
