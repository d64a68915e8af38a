"""Live decisions with `alerts.log`, under late uploads and repeated, missed, killed and concurrent runs."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stresspipe
from stresspipe.policies.decision_log import DecisionLog

TIMEZONE = "Europe/Oslo"
# Daylight saving time starts on the second day.
START = pd.Timestamp("2024-03-30", tz=TIMEZONE)
PERIOD, COOLDOWN, BUDGET = pd.Timedelta(hours=2), pd.Timedelta(hours=3), 3
POLICY = {"per_day": BUDGET, "cooldown_hours": 3, "every_minutes": 120, "threshold": 0.3}
# Without quiet hours and pacing, only the log limits the alerts, also across midnight.
UNPACED_POLICY = POLICY | {"quiet_from": "00:00", "quiet_until": "00:00", "pacing": False}
PARTICIPANT_IDS = ["007", "7", "NA", "a,b", "=1+1", "Zoë", *(f"P{index}" for index in range(14))]
KEY_COLUMNS = ["participant", "decision_time"]

pytestmark = pytest.mark.filterwarnings("ignore:alerts.log has decisions after predict.at")


def generate_responses(participant_ids, seed):
    """Generate autocorrelated responses at all hours, from 10 days before `START` until 3 days after it."""
    rng, response_count = np.random.default_rng(seed), 60
    shape = (len(participant_ids), response_count)
    minutes = np.arange(response_count) * 312 + rng.integers(300, size=shape)
    levels = 3.3 + rng.normal(0, 0.3, shape).cumsum(axis=1) + rng.normal(0, 0.7, shape)
    return pd.DataFrame(
        {
            "participant": np.repeat(participant_ids, response_count),
            "time": START + pd.to_timedelta(minutes.ravel() - 10 * 24 * 60, "min"),
            "stress": levels.ravel().round().clip(1, 5),
        }
    )


def make_study(responses):
    return stresspipe.Study.from_frames(responses, timezone=TIMEZONE)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    paths = (f"paths.outputs={directory}", f"paths.cache={directory}", "jobs=1")
    study = make_study(generate_responses(PARTICIPANT_IDS[:8], seed=100))
    return stresspipe.run("action=fit", "model=fading_mean", *paths, study=study)


@pytest.fixture(scope="module")
def study():
    return make_study(generate_responses(PARTICIPANT_IDS, seed=0))


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "decisions.csv"


def run_round(model, study, at, log_path, policy=UNPACED_POLICY):
    """Run one round, and return the alerts that it emits."""
    table = model.predict(study, at=at, alerts=policy | {"log": log_path})
    return table.loc[table["alert"], ["participant", "time"]]


def find_violations(alerts):
    """Name each limit that the `participant` and `time` of `alerts` exceed."""
    alerts = alerts.assign(time=alerts["time"].dt.tz_convert("UTC").dt.floor("min")).sort_values("time")
    times, local_dates = alerts.groupby("participant")["time"], alerts["time"].dt.tz_convert(TIMEZONE).dt.date
    violations = {
        "duplicate": alerts.assign(time=alerts["time"].dt.floor(PERIOD)).duplicated().any(),
        "cooldown": (times.diff() < COOLDOWN).any(),
        "budget": alerts.groupby(["participant", local_dates]).size().max() > BUDGET,
    }
    return {name for name, is_violated in violations.items() if is_violated}


def count_unlogged(alerts, log_path):
    logged = stresspipe.read_decisions(log_path).query("alert == 1")
    logged_keys = set(zip(logged["participant"], logged["time"], strict=True))
    times = alerts["time"].dt.tz_convert("UTC").dt.floor("min")
    return sum(key not in logged_keys for key in zip(alerts["participant"], times, strict=True))


class SimulatedKill(BaseException):
    """Ends a round at the point where its process would have died."""


def run_killed_round(model, study, at, log_path, rng):
    """Run a round that emits nothing, because it dies before, after or at a random byte of its append."""
    append = DecisionLog.append

    def append_and_die(log, decisions):
        complete_size = log_path.read_bytes().rfind(b"\n") + 1
        if (stage := rng.choice(["before", "during", "after"], p=[0.2, 0.6, 0.2])) != "before":
            append(log, decisions)
        if stage == "during" and len(decisions):
            os.truncate(log_path, rng.integers(complete_size, log_path.stat().st_size))
        raise SimulatedKill

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(DecisionLog, "append", append_and_die)
        run_round(model, study, at, log_path)


def run_concurrent_rounds(model, study, times, log_path):
    """Run a round at each of `times` in threads, which would all read the log before any append, but for the lock."""
    append, barrier = DecisionLog.append, threading.Barrier(len(times))

    def wait_and_append(log, decisions):
        with suppress(threading.BrokenBarrierError):
            barrier.wait(timeout=0.2)
        append(log, decisions)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(times)) as pool:
        patch.setattr(DecisionLog, "append", wait_and_append)
        return list(pool.map(lambda at: run_round(model, study, at, log_path), times))


def simulate_deployment(model, log_path, seed, period_count):
    """Run rounds from `START` with random faults, and return the alerts that they emit."""
    rng, responses, emitted = np.random.default_rng(seed), generate_responses(PARTICIPANT_IDS, seed), []
    upload_times = responses["time"] + pd.to_timedelta(rng.exponential(3 * 3600, len(responses)).round(), "s")
    faults = rng.permutation(np.resize(["none", "missed", "repeated", "killed", "late", "concurrent"], period_count))
    for period_index, fault in enumerate(faults):
        period_start = START.tz_convert("UTC").ceil(PERIOD) + period_index * PERIOD
        at, other_time = (period_start + PERIOD * fraction for fraction in rng.random(2))
        study = make_study(responses[upload_times < at])
        if fault == "killed":
            run_killed_round(model, study, other_time, log_path, rng)
        if fault == "concurrent":
            emitted += run_concurrent_rounds(model, study, [at, other_time], log_path)
        elif fault != "missed":
            emitted.append(run_round(model, study, at, log_path))
        if fault in ("repeated", "late"):
            repeat_time = other_time - (fault == "late") * rng.integers(1, 4) * PERIOD
            emitted.append(run_round(model, make_study(responses), repeat_time, log_path))
    return pd.concat(emitted, ignore_index=True)


def test_faults_never_double_an_alert_or_exceed_a_limit(model, log_path):
    emitted = simulate_deployment(model, log_path, seed=0, period_count=24)
    logged = stresspipe.read_decisions(log_path)

    assert find_violations(emitted) == set()
    assert count_unlogged(emitted, log_path) == 0
    assert find_violations(logged.loc[logged["alert"] == 1, ["participant", "time"]]) == set()
    assert not logged.duplicated(KEY_COLUMNS).any()
    assert list(logged["date"].dt.date) == list(logged["time"].dt.tz_convert(TIMEZONE).dt.date)
    assert len(emitted) > 60
    assert (logged["reason"].value_counts()[["daily budget spent", "cooldown", "below threshold"]] > 20).all()
    assert b"+01:00" in log_path.read_bytes() and b"+02:00" in log_path.read_bytes()


def test_limits_are_exceeded_without_the_logged_alerts(model, log_path, monkeypatch):
    read_decisions = DecisionLog.read_decisions
    monkeypatch.setattr(DecisionLog, "read_decisions", lambda *args: read_decisions(*args).assign(alert=False))
    assert find_violations(simulate_deployment(model, log_path, seed=0, period_count=6)) == {"cooldown", "budget"}


def test_concurrent_rounds_double_alerts_without_the_lock(model, study, log_path, monkeypatch):
    monkeypatch.setattr("filelock.FileLock", lambda *args: nullcontext())
    barrier, append = threading.Barrier(2), DecisionLog.append
    monkeypatch.setattr(DecisionLog, "append", lambda *args: (barrier.wait(timeout=60), append(*args)))
    assert "duplicate" in find_violations(pd.concat(run_concurrent_rounds(model, study, [START] * 2, log_path)))


def run_round_in_process(model_directory, log_path, barrier, emitted_queue, is_killed):
    """Run a round at `START`. If `is_killed`, die by SIGKILL in the middle of the append, while the others wait."""
    model, study = stresspipe.load(model_directory), make_study(generate_responses(PARTICIPANT_IDS, seed=0))
    model.predict(study, at=START, alerts=UNPACED_POLICY)
    write = os.write

    def write_slowly(descriptor, content):
        if os.path.samestat(os.fstat(descriptor), log_path.stat()):
            if is_killed:
                write(descriptor, content[: len(content) // 3])
                barrier.wait(timeout=120)
                time.sleep(0.3)
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(0.3)
        return write(descriptor, content)

    if not is_killed:
        barrier.wait(timeout=120)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "write", write_slowly)
        emitted_queue.put(run_round(model, study, START, log_path))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")
def test_concurrent_processes_complete_the_round_of_a_killed_one(model, study, log_path, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "stresspipe.api"])
    barrier, emitted_queue = context.Barrier(3), context.SimpleQueue()
    log_path.touch()
    processes = [
        context.Process(target=run_round_in_process, args=(model.folder, log_path, barrier, emitted_queue, is_killed))
        for is_killed in (True, False, False)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(timeout=180)
    assert [process.exitcode for process in processes] == [-signal.SIGKILL, 0, 0]

    expected = run_round(model, study, START, expected_path := tmp_path / "expected.csv")
    assert log_path.read_bytes() == expected_path.read_bytes()
    no_alerts, alerts = sorted((emitted_queue.get() for _ in range(2)), key=len)
    assert len(no_alerts) == 0 < len(alerts) < len(expected)
    assert count_unlogged(alerts, log_path) == 0


def test_punctual_rounds_log_the_decisions_of_the_grid(model, study, log_path):
    policy = POLICY | {"probability": 0.6}
    # The first rounds fall in the quiet hours, so that no earlier alert matters.
    times = pd.date_range(START.tz_convert("UTC").ceil(PERIOD) + 2 * PERIOD, periods=16, freq=PERIOD)
    for at in times:
        run_round(model, study, at, log_path, policy)

    grid_policy = {key: value for key, value in policy.items() if key != "every_minutes"}
    expected = model.predict(study, every_minutes=120, alerts=grid_policy).query("time in @times")
    columns = ["participant", "time", "y_prob", "reason", "alert_probability", "alert"]
    logged = stresspipe.read_decisions(log_path, study).astype({"alert": bool})
    pd.testing.assert_frame_equal(logged[columns], expected[columns].reset_index(drop=True))
    assert logged["reason"].nunique() >= 6
    assert list(logged["available"]) == list(logged["reason"].isin(["threshold reached", "randomised to no alert"]))


def test_randomisation_is_reproducible_independent_and_has_its_frequency(model, tmp_path):
    participant_ids = [f"{index:03d}" for index in range(200)]
    responses = generate_responses(participant_ids, seed=1)
    study, subset = make_study(responses), make_study(responses.query("participant in @participant_ids[::3]"))
    policy = UNPACED_POLICY | {"probability": 0.3, "threshold": 0, "cooldown_hours": 0, "per_day": 24}
    times = pd.date_range(START.tz_convert("UTC").ceil(PERIOD), periods=3, freq=PERIOD)

    def read_assignments(name, study, run_times, **keys):
        for at in run_times:
            run_round(model, study, at, tmp_path / name, policy | keys)
        logged = stresspipe.read_decisions(tmp_path / name)
        assert set(logged["alert_probability"]) == {0.3}
        return logged.set_index(KEY_COLUMNS)["alert"]

    assignments = read_assignments("punctual.csv", study, times)
    irregular = read_assignments("irregular.csv", subset, times[[0, 0, 2]] + pd.to_timedelta([7, 50, 119], "min"))
    reseeded = read_assignments("reseeded.csv", study, times[:1], seed=1)

    assert len(irregular) == 2 * len(subset.people)
    pd.testing.assert_series_equal(irregular, assignments[irregular.index])
    assert stats.binomtest(assignments.sum(), len(assignments), 0.3).pvalue > 0.001
    draws = np.column_stack([assignments.unstack(), reseeded])
    assert np.abs(np.corrcoef(draws.T) - np.eye(4)).max() < 3.5 / np.sqrt(len(draws))


def test_command_line_decides_once_and_refuses_to_repeat_or_sweep(stresspipe, model, log_path):
    generate_responses(PARTICIPANT_IDS[:3], seed=0).to_csv("diary.csv", index=False)
    overrides = (
        *("action=predict", f"saved={model.folder}", "data=diary", "data.path=diary.csv", f"data.timezone={TIMEZONE}"),
        *("alerts.per_day=2", "alerts.threshold=0", f"alerts.log={log_path}", "predict.at=2024-03-30T15:00"),
    )
    first_result = stresspipe(*overrides)
    content = log_path.read_bytes()
    assert list(first_result.read_parquet()["alert"]) == [True] * 3
    assert list(stresspipe(*overrides).read_parquet()["reason"]) == ["already decided"] * 3
    assert "alerts.log" in stresspipe(f"repeat={first_result.output_directory}", fails=True).err
    assert "predict.at" in stresspipe(*overrides[:-1], "predict.at=2124-03-30T15:00", fails=True).err
    assert "alerts.log" in stresspipe("-m", *overrides[:-1], "predict.at=now", "alerts.seed=1,2", fails=True).err
    assert log_path.read_bytes() == content
