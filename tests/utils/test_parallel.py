"""`ExecutionContext` in an application that calls it from several threads."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

from stresspipe.utils.parallel import ExecutionContext


def test_overlapping_calls_keep_and_then_restore_the_environment(monkeypatch):
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    expected, first_started, second_started = dict(os.environ), threading.Event(), threading.Event()

    def wait_for_second(_):
        first_started.set()
        assert second_started.wait(timeout=60)

    def read_after_first(future):
        second_started.set()
        future.result(timeout=60)
        return os.environ.get("MKL_NUM_THREADS")

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(ExecutionContext(jobs=1).run_in_threads, wait_for_second, [None], "first")
        assert first_started.wait(timeout=60)
        assert ExecutionContext(jobs=1).run_in_threads(read_after_first, [future], "second") == ["1"]
    assert dict(os.environ) == expected
