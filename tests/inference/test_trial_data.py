"""`read_decisions`: the long format of a micro-randomised trial, and its proximal outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stresspipe import NotApplicable, Study, UserError, read_decisions
from stresspipe.policies.decision_log_format import HEADER, serialize_decisions
from stresspipe.sensors.streams import HOUR, MINUTE
from tests.support.decision_logs import START_TIME, append_decisions, make_decisions


def make_study(participant_ids, timestamps, responses, scale=range(-50, 51)):
    times = pd.to_datetime(timestamps, unit="ms", utc=True)
    reports = pd.DataFrame({"participant": participant_ids, "time": times, "stress": responses})
    return Study.from_frames(reports, scale=scale, timezone="Europe/Oslo", repeats_within_seconds=0)


@pytest.fixture
def log_path(tmp_path):
    path = tmp_path / "decisions.csv"
    append_decisions(path, *(make_decisions(["b", "7", "007"], index, alert=index == 1) for index in range(3)))
    return path


def test_rows_are_contiguous_by_participant_with_numeric_ids_and_flags(log_path):
    table = read_decisions(log_path)
    assert list(table["participant"]) == ["007"] * 3 + ["7"] * 3 + ["b"] * 3
    assert list(table["id"]) == [1] * 3 + [2] * 3 + [3] * 3
    assert list(table["decision_point"]) == [1, 2, 3] * 3
    assert table.to_csv(index=False).splitlines()[:3:2] == [
        "participant,id,decision_point,time,decision_time,date,y_prob,threshold,reason,available,alert_probability,alert",
        "007,1,2,2024-03-30 08:02:00+00:00,2024-03-30 08:00:00+00:00,2024-03-30,0.75,0.6,alert sent,1,0.5,1",
    ]


@pytest.mark.parametrize("outcome_hours", [0.01, 0.5, 3])
def test_outcome_is_the_first_response_in_the_window(tmp_path, outcome_hours):
    rng, path = np.random.default_rng(0), tmp_path / "decisions.csv"
    append_decisions(path, *(make_decisions(["c", "a", "absent", "b"], 2 * index) for index in range(8)))
    # The responses fall on, and 1 ms before, the start and the end of windows.
    offsets = rng.choice([2, 3, 32, 62, 182], 40) * MINUTE - rng.integers(2, size=40)
    times = START_TIME + 2 * rng.integers(8, size=40) * HOUR + offsets
    responses = pd.DataFrame({"id": rng.choice([*"abcd"], 40), "time": times, "value": rng.integers(-50, 51, 40)})
    responses = responses.drop_duplicates(["id", "time"]).sort_values("time")

    table = read_decisions(path, make_study(*(responses[name] for name in responses)), outcome_hours)

    assert str(table["time"].dt.tz) == str(table["outcome_time"].dt.tz) == "Europe/Oslo"
    assert table["outcome"].notna().any() == (outcome_hours > 1 / 60)
    for row in table.itertuples():
        delays = responses["time"] - row.time.value // 10**6
        matches = responses[(responses["id"] == row.participant) & (delays >= MINUTE) & (delays < outcome_hours * HOUR)]
        if matches.empty:
            assert pd.isna(row.outcome) and pd.isna(row.outcome_time)
        else:
            assert (row.outcome, row.outcome_time.value // 10**6) == tuple(matches.iloc[0][["value", "time"]])


def test_empty_log_has_all_columns(log_path, tmp_path):
    (empty_path := tmp_path / "empty.csv").touch()
    study = make_study(["b"], [START_TIME + HOUR], [1])
    pd.testing.assert_frame_equal(read_decisions(empty_path, study), read_decisions(log_path, study)[:0])


def test_invalid_arguments_are_named(log_path):
    with pytest.raises(UserError, match="outcome_hours=2 has no effect without study"):
        read_decisions(log_path, outcome_hours=2)
    with pytest.raises(UserError, match="outcome_hours"):
        read_decisions(log_path, make_study(["b"], [START_TIME], [1]), 0)
    with pytest.raises(UserError, match="study must be a Study"):
        read_decisions(log_path, "my_study")
    with pytest.raises(UserError, match="No participant of the decision log, such as '007', is in study"):
        read_decisions(log_path, make_study(["other"], [START_TIME], [1]))
    diary = pd.DataFrame({"participant": "b", "time": ["2024-03-30", "2024-03-31"], "stress": 1})
    with pytest.raises(NotApplicable, match="no time of day"):
        read_decisions(log_path, Study.from_frames(diary))


def simulate_trial(path, effect, seed):
    """Write the log of a trial in which an alert changes the next response by `effect`, and return its study.

    Stress raises both availability and the probability of an alert, so an unweighted comparison is confounded.
    """
    rng, participant_ids = np.random.default_rng(seed), [f"{index:03d}" for index in range(60)]
    participant_means, rounds = rng.normal(0, 1, len(participant_ids)), []
    for index in range(80):
        stress = participant_means + rng.normal(0, 2, len(participant_ids))
        probabilities = np.select([stress > 1, stress > -1], [0.7, 0.3], 0)
        is_alert = rng.random(len(stress)) < probabilities
        columns = {"available": probabilities > 0, "alert_probability": probabilities, "alert": is_alert}
        decisions = make_decisions(participant_ids, 4 * index, decision_point=index + 1, **columns)
        rounds.append(decisions.assign(response=stress + effect * is_alert + rng.normal(0, 1, len(stress))))
    rows = pd.concat(rounds, ignore_index=True)
    path.write_bytes(HEADER + b"\n" + serialize_decisions(rows))
    times = rows["time"] + rng.integers(1, 235, len(rows)) * MINUTE
    return make_study(rows["participant"], times, rows["response"])


def estimate_excursion_effect(table):
    """Return the weighted and centred least squares estimate (Boruvka et al. 2018) and its cluster-robust error."""
    rows = table[(table["available"] == 1) & table["outcome"].notna()]
    treatment, probabilities, outcomes = rows[["alert", "alert_probability", "outcome"]].to_numpy().T
    design = np.column_stack([np.ones(len(rows)), treatment - 0.5])
    weighted_design = design * (0.5 / np.where(treatment, probabilities, 1 - probabilities))[:, None]
    inverse_gram = np.linalg.inv(weighted_design.T @ design)
    coefficients = inverse_gram @ weighted_design.T @ outcomes
    # As in R's geepack, a cluster is a run of equal ids.
    cluster_starts = np.flatnonzero(np.diff(rows["id"], prepend=0))
    scores = np.add.reduceat(weighted_design * (outcomes - design @ coefficients)[:, None], cluster_starts)
    assert len(scores) == rows["participant"].nunique()
    return coefficients[1], np.sqrt((inverse_gram @ scores.T @ scores @ inverse_gram)[1, 1])


@pytest.mark.parametrize(("effect", "seed"), [(0, 0), (-0.8, 1)])
def test_weighted_least_squares_recovers_a_known_effect(tmp_path, effect, seed):
    study = simulate_trial(path := tmp_path / "decisions.csv", effect, seed)
    table = read_decisions(path, study)
    estimate, std_error = estimate_excursion_effect(table)
    assert std_error < 0.1
    assert estimate == pytest.approx(effect, abs=stats.norm.ppf(0.995) * std_error)
    assert np.diff(table.query("available == 1").groupby("alert")["outcome"].mean()) > effect + 0.5
