"""Fault tolerance: killed processes, full disks, corrupt caches, edited inputs and concurrent runs."""

import errno
import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from stresspipe.utils.parallel import count_available_cores
from tests.support.helpers import ROOT, SMALL_DEMO, configure, launch_command, make_diary, wait_for_command

FAST_OVERRIDES = (*SMALL_DEMO, "selection=none", "calibration=none", "features.window_minutes=null")
SEED_SWEEP = ("-m", *FAST_OVERRIDES, "model=random_forest", "model.n_estimators=40", "seed=0,1,2")
MODEL_SWEEP = ("-m", *FAST_OVERRIDES, "model=logistic,naive_bayes", "jobs=1")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_interrupted_sweep_stops_workers_and_resumes(signal_number, tmp_path, stresspipe):
    process = launch_command(
        tmp_path,
        *SEED_SWEEP,
        "jobs=2",
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_until(lambda: list(tmp_path.glob("outputs/*/*/*/001*/config.yaml")))
    entry_count = len(list(tmp_path.glob("cache/entries/*.entry")))
    wait_until(lambda: len(list(tmp_path.glob("cache/entries/*.entry"))) >= entry_count + 5)
    workers = psutil.Process(process.pid).children(recursive=True)
    assert workers or count_available_cores() == 1
    (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    wait_until(lambda: not any(map(is_alive, workers)))
    assert process.returncode
    stopped_directory = next(tmp_path.glob("outputs/*/*/v001"))
    assert json.loads((stopped_directory / "manifest.json").read_text())["status"] != "ok"

    resumed = stresspipe(*SEED_SWEEP, f"paths.cache={tmp_path}/cache")
    assert json.loads((resumed.output_directory / "001_seed=1" / "manifest.json").read_text())["reused_folds"] > 0
    pd.testing.assert_frame_equal(resumed.table, stresspipe(*SEED_SWEEP).table)


def test_sigkill_at_random_points_leaves_no_partial_output(tmp_path, stresspipe):
    rng = random.Random(0)

    def list_files():
        return {path for path in tmp_path.rglob("*") if path.is_file()}

    for _ in range(3):
        # Counting files, not seconds, spreads the kills over the writes on a machine of any speed.
        target_count, process = len(list_files()) + rng.randint(2, 25), launch_command(tmp_path, *MODEL_SWEEP)
        wait_until(
            lambda target_count=target_count, process=process: (
                len(list_files()) >= target_count or process.poll() is not None
            )
        )
        process.kill()
        process.communicate(timeout=60)
    expected = stresspipe(*MODEL_SWEEP, f"paths.outputs={tmp_path}/clean")
    pd.testing.assert_frame_equal(stresspipe(*MODEL_SWEEP, f"paths.cache={tmp_path}/cache").table, expected.table)
    statuses = {
        path.parent: json.loads(path.read_text())["status"] for path in tmp_path.glob("outputs/**/manifest.json")
    }
    assert set(statuses.values()) > {"ok"}
    for directory in (directory for directory, status in statuses.items() if status == "ok"):
        name = "table.csv" if directory.name.startswith("v") else "predictions.parquet"
        expected_directory = (
            expected.output_directory if name == "table.csv" else expected.output_directory / directory.name
        )
        assert (directory / name).read_bytes() == (expected_directory / name).read_bytes()


def test_concurrent_sweeps_get_separate_directories_and_equal_results(tmp_path):
    first, second = map(
        wait_for_command, [launch_command(tmp_path, *MODEL_SWEEP), launch_command(tmp_path, *MODEL_SWEEP)]
    )
    assert {first.output_directory.name, second.output_directory.name} == {"v001", "v002"}
    pd.testing.assert_frame_equal(first.table, second.table)


@pytest.mark.parametrize(("slurm_value", "expected"), [("4", 4), ("64", 16), ("", 16), ("0", 16)])
def test_jobs_are_limited_to_slurm_allocation(monkeypatch, slurm_value, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm_value)
    assert configure().create_execution_context().jobs == expected


def test_corrupt_cache_entries_are_recomputed(stresspipe, tmp_path):
    overrides = (*SMALL_DEMO, "model=logistic", f"paths.cache={tmp_path}/cache")
    first = stresspipe(*overrides)
    for index, path in enumerate(tmp_path.glob("cache/entries/*")):
        content = path.read_bytes()
        path.write_bytes([content[: len(content) // 2], content[:-9] + b"damaged!!", b""][index % 3])
    pd.testing.assert_frame_equal(stresspipe(*overrides).read_parquet(), first.read_parquet())


@pytest.mark.parametrize("file", ["reports.csv", "wristband.csv"])
def test_edit_with_equal_size_and_mtime_invalidates_cache(stresspipe, demo_files, tmp_path, file):
    path = shutil.copytree(demo_files, tmp_path / "demo") / "S01" / file
    before, stat = stresspipe("data.path=demo", "model=logistic"), path.stat()
    path.write_text(path.read_text().replace(",5,", ",1,").replace(",70,", ",79,"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert not stresspipe("data.path=demo", "model=logistic").read_parquet().equals(before.read_parquet())


def test_edit_of_plugin_code_invalidates_cache(tmp_path):
    source = shutil.copytree(ROOT / "examples" / "extending", tmp_path / "plugin") / "my_factors.py"
    overrides = ("--config-dir", "plugin", "experiment=my_experiment", *SMALL_DEMO, "selection=none", "jobs=1")
    before = wait_for_command(launch_command(tmp_path, *overrides)).read_json()["auc"]
    source.write_text(
        source.read_text().replace("(distance_to_low - distance_to_high)", "(distance_to_high - distance_to_low + 0)")
    )
    assert wait_for_command(launch_command(tmp_path, *overrides)).read_json()["auc"] == pytest.approx(
        1 - before, abs=0.01
    )


def test_full_disk_leaves_no_partial_file(stresspipe, tmp_path, monkeypatch):
    make_diary().to_csv(tmp_path / "d.csv", index=False)
    overrides, write_bytes = ("data=diary", "data.path=d.csv"), Path.write_bytes
    earlier = stresspipe(*overrides)

    def write_until_disk_is_full(path, content):
        if content.startswith(b"PAR1"):
            write_bytes(path, content[:9])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_until_disk_is_full)
    assert "No space left" in stresspipe(*overrides, fails=True).err
    failed_directory = earlier.output_directory.with_name("v002")
    assert json.loads((failed_directory / "manifest.json").read_text())["status"] == "failed"
    assert {path.suffix for path in failed_directory.iterdir()} <= {".json", ".yaml"}
    assert len(earlier.read_parquet()) == 120
