"""SIGINT (Ctrl-C) at the points where it can corrupt the state of the worker pool or be misreported."""

import json
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import stresspipe as api
from stresspipe.utils.interrupts import InterruptGuard, unwrap_interrupts
from tests.support.helpers import SMALL_DEMO

PRELUDE = """
import atexit, multiprocessing, os, signal, threading, time
import numpy as np
from joblib.externals.loky import process_executor
from joblib.externals.loky.backend import process, resource_tracker
from stresspipe.utils import parallel

signal.signal(signal.SIGINT, signal.default_int_handler)
SMALL_CALLS = [(np.array([200_000.0]),)] * 3
# joblib passes arrays above 1 MB through temporary files.
LARGE_CALLS = [(np.ones(200_000),)] * 3

def interrupt_after(owner, name, condition=lambda *arguments: True):
    original = getattr(owner, name)

    def call_and_interrupt(*arguments):
        original(*arguments)
        if condition(*arguments):
            setattr(owner, name, original)
            os.kill(os.getpid(), signal.SIGINT)

    setattr(owner, name, call_and_interrupt)

def print_results(function, calls):
    try:
        print(*parallel.ExecutionContext(jobs=2).run_in_processes(function, calls, "Testing"))
    except KeyboardInterrupt:
        print("interrupted")
"""
EXPECTED_SUMS = "200000.0 200000.0 200000.0"


def run_script(directory, script):
    """Return the lines of stdout. The script must exit with status 0, and no process may write to stderr."""
    command = [sys.executable, "-P", "-c", PRELUDE + textwrap.dedent(script)]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=120, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.fixture
def default_interrupt_handler():
    """A shell starts background jobs with SIGINT ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.parametrize(
    ("injection", "calls"),
    [
        ("interrupt_after(resource_tracker, 'register', lambda name, kind: kind == 'folder')", "SMALL_CALLS"),
        ("interrupt_after(process.LokyProcess, 'start')", "SMALL_CALLS"),
        ("interrupt_after(resource_tracker, 'unregister', lambda name, kind: kind == 'folder')", "LARGE_CALLS"),
    ],
    ids=["setup", "worker_start", "cleanup"],
)
def test_interrupt_in_pool_management_is_silent_and_leaves_the_pool_usable(tmp_path, injection, calls):
    script = f"""
        {injection}
        print_results(np.sum, {calls})
        print_results(np.sum, LARGE_CALLS)
    """
    assert run_script(tmp_path, script) == ["interrupted", EXPECTED_SUMS]


def test_interrupt_before_the_executor_has_queued_the_tasks_is_silent(tmp_path):
    script = """
        manager = process_executor._ExecutorManagerThread
        wait_for_event = manager.wait_result_broken_or_wakeup

        def wait_with_delay(thread):
            is_waiting.set()
            time.sleep(0.5)
            return wait_for_event(thread)

        # The manager thread queues the first task. The others are submitted, and interrupted, during its delay.
        is_waiting = threading.Event()
        manager.wait_result_broken_or_wakeup = wait_with_delay
        interrupt_after(manager, "start", lambda thread: is_waiting.wait())
        print_results(np.sum, SMALL_CALLS)
    """
    assert run_script(tmp_path, script) == ["interrupted"]


def test_starting_workers_ignore_interrupts(tmp_path):
    script = """
        start = process.LokyProcess.start

        def start_and_interrupt(worker):
            start(worker)
            os.kill(worker.pid, signal.SIGINT)

        process.LokyProcess.start = start_and_interrupt
        print_results(np.sum, SMALL_CALLS)
    """
    assert run_script(tmp_path, script) == [EXPECTED_SUMS]


def test_interrupt_stops_running_tasks(tmp_path):
    script = """
        def interrupt_parent(is_sender):
            if is_sender:
                os.kill(os.getppid(), signal.SIGINT)
            signal.pause()

        print_results(interrupt_parent, [(True,), (False,)])
        print(len(multiprocessing.active_children()))
    """
    assert run_script(tmp_path, script) == ["interrupted", "0"]


def test_interrupt_is_not_deferred_where_workers_cannot_start(tmp_path):
    script = """
        import warnings

        def interrupt_and_print():
            signal.raise_signal(signal.SIGINT)
            print("continued")

        warnings.filterwarnings("ignore", "Loky-backed parallel loops cannot be called")
        multiprocessing.current_process().daemon = True
        print_results(interrupt_and_print, [(), ()])
    """
    assert run_script(tmp_path, script) == ["interrupted"]


def test_interrupt_in_the_progress_bar_stops_running_tasks(tmp_path):
    script = """
        def interrupt_after_first_result(results, *arguments, **options):
            yield next(results)
            signal.raise_signal(signal.SIGINT)

        parallel.track = interrupt_after_first_result
        print_results(time.sleep, [(0,), (3600,)])
        print(len(multiprocessing.active_children()), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert run_script(tmp_path, script) == ["interrupted", "0 True"]


def test_interrupt_does_not_abort_exit_handlers(tmp_path):
    script = """
        import sys, stresspipe.cli

        def interrupt_and_print():
            signal.raise_signal(signal.SIGINT)
            print("finished")

        atexit.register(interrupt_and_print)
        sys.argv[1:] = ["action=inspect", "data.synthetic.people=3", "jobs=1", "paths.cache=cache"]
        stresspipe.cli.main()
    """
    assert run_script(tmp_path, script)[-1] == "finished"


def test_interrupt_in_a_finalizer_stops_the_command(tmp_path):
    script = """
        import contextlib, sys, weakref, stresspipe.cli as cli

        def interrupt_in_finalizer(*arguments):
            weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
            for _ in range(3000):
                time.sleep(0.01)

        cli._run_command = interrupt_in_finalizer
        with contextlib.redirect_stderr(sys.stdout):
            try:
                cli.main()
            except SystemExit as error:
                print(error.code)
    """
    assert run_script(tmp_path, script) == ["Error: Interrupted. Run the same command again to resume.", "130"]


def raise_during_interrupt(*arguments):
    try:
        raise KeyboardInterrupt
    finally:
        raise UnboundLocalError("a library's cleanup failed")


def test_error_during_an_interrupt_stops_a_sweep(stresspipe, monkeypatch, tmp_path):
    monkeypatch.setattr("stresspipe.experiment.job._run_action", raise_during_interrupt)
    assert "Error: Interrupted." in stresspipe("-m", *SMALL_DEMO, "seed=0,1", fails=True).err
    manifests = tmp_path.glob("outputs/*/*/v001/*/manifest.json")
    assert [json.loads(path.read_text())["error"] for path in manifests] == ["Interrupted."]


@pytest.mark.parametrize("function_name", ["normalize_override", "compose_raw_config"])
def test_error_during_an_interrupt_before_the_job_is_reported_as_the_interrupt(stresspipe, monkeypatch, function_name):
    monkeypatch.setattr(f"stresspipe.experiment.command.{function_name}", raise_during_interrupt)
    assert stresspipe(fails=True).err.startswith("Error: Interrupted.")


def test_interrupted_sweep_writes_table_of_started_jobs_in_python(monkeypatch, tmp_path):
    monkeypatch.setattr("stresspipe.experiment.job._run_action", raise_during_interrupt)
    with pytest.raises(KeyboardInterrupt):
        api.run(*SMALL_DEMO, "seed=0,1", f"paths.outputs={tmp_path}/outputs", f"paths.cache={tmp_path}/cache", "jobs=1")
    result = api.Result(tmp_path / "outputs" / "demo" / "sweep" / "v001")
    assert (result.manifest["status"], result.manifest["error"]) == ("failed", "Interrupted.")
    assert list(result.table["reason"]) == ["Interrupted."]


def test_other_exception_chains_are_unchanged():
    error = ValueError("invalid value")
    error.__context__ = KeyError("key")
    with pytest.raises(ValueError, match="invalid value"), unwrap_interrupts():
        raise error


@pytest.mark.usefixtures("default_interrupt_handler")
def test_deferred_interrupt_reaches_a_custom_handler_once():
    events = []
    signal.signal(signal.SIGINT, lambda *arguments: events.append("handler"))
    guard = InterruptGuard()
    with guard.defer_interrupts():
        signal.raise_signal(signal.SIGINT)
        events.append("deferred")
        with guard.allow_interrupts():
            events.append("allowed")
    assert events == ["deferred", "handler", "allowed"]


@pytest.mark.usefixtures("default_interrupt_handler")
def test_guard_leaves_the_handler_unchanged_outside_the_main_thread():
    def get_guarded_handler():
        with InterruptGuard().defer_interrupts():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(get_guarded_handler).result() is signal.default_int_handler
