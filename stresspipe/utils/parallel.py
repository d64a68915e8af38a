"""Parallel execution in threads and worker processes, through the `ExecutionContext` of a run.

The number of workers never affects a result. Workers stop cleanly on Ctrl-C, and exit with their parent.
"""

import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import joblib
from joblib.parallel import LokyBackend
from rich.console import Console
from rich.progress import track
from threadpoolctl import ThreadpoolController

from stresspipe.utils.cache import Cache
from stresspipe.utils.interrupts import InterruptGuard, block_interrupts_in_children

# The approximate time that new workers take to import the libraries.
WORKER_STARTUP_SECONDS = 3.0
# Both limits are multiples of the startup time.
_MIN_REMAINING_TIME_RATIO, _MAX_SERIAL_TIME_RATIO = 3, 6
_PARENT_POLL_INTERVAL_SECONDS = 0.3
_QUEUE_POLL_INTERVAL_SECONDS = 0.005
_QUEUE_TIMEOUT_SECONDS = 5.0
# Each is set to 1. The last keeps a starting worker from importing from the working directory, which may hold data.
_WORKER_ENVIRONMENT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONSAFEPATH")


def count_available_cores() -> int:
    """Count the usable cores, up to the Slurm allocation, which a cluster does not necessarily enforce."""
    core_count, slurm_limit = int(joblib.cpu_count()), os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(core_count, int(slurm_limit)) if slurm_limit.isdecimal() and int(slurm_limit) else core_count


@dataclass
class ExecutionContext:
    """The resources of a run, and the statistics that it records.

    Attributes
    ----------
    cache : Cache
        The default stores nothing.
    jobs : int
        The maximum number of worker threads or processes. The default is the number of available cores.
    progress : bool
        Whether to show progress bars, if stderr is a terminal.
    seconds_by_step : dict of str to float
        The wall-clock time of each step.
    reused_fold_count : int
        The number of folds that did not have to be fitted, because their result was cached or shared.
    """

    cache: Cache = field(default_factory=Cache)
    jobs: int = field(default_factory=count_available_cores)
    progress: bool = False
    seconds_by_step: dict[str, float] = field(default_factory=dict)
    reused_fold_count: int = 0

    @contextmanager
    def time_step(self, step: str) -> Iterator[None]:
        """Add the wall-clock time of the block to the total for `step`."""
        start_time = time.perf_counter()
        yield
        self.seconds_by_step[step] = round(self.seconds_by_step.get(step, 0) + time.perf_counter() - start_time, 3)

    def run_in_threads[T](
        self, function: Callable[[Any], T], items: Sequence[Any], label: str, is_serial: bool = False
    ) -> list[T]:
        """Return `function(item)` for each of `items`, computed in threads, with a progress bar named `label`.

        This is faster only if `function` spends its time in compiled code that releases the GIL. Otherwise the
        threads contend for it, which `is_serial` avoids.
        """
        pool = joblib.Parallel(
            1 if is_serial or len(items) < 2 else self.jobs, backend="threading", return_as="generator", batch_size=1
        )
        with _limit_native_threads():
            return self._collect_results(pool(joblib.delayed(function)(item) for item in items), len(items), label)

    def run_in_processes[T](
        self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]], label: str, start_serially: bool = False
    ) -> list[T]:
        """Return `function(*call)` for each of `calls`, computed in worker processes.

        Every call has one BLAS and OpenMP thread, wherever it runs, so floating-point sums are reproducible.

        Parameters
        ----------
        function : callable
        calls : sequence of tuple
            The positional arguments of each call.
        label : str
            The name of the progress bar.
        start_serially : bool, default False
            Run the calls in this process until their duration justifies starting workers.

        Returns
        -------
        list
            The results, in the order of `calls`.
        """
        with _limit_native_threads(), warnings.catch_warnings():
            # loky replaces a worker between tasks if its memory has grown, for example by importing torch.
            warnings.filterwarnings("ignore", "A worker stopped while")
            return self._collect_results(self._generate_results(function, calls, start_serially), len(calls), label)

    def _generate_results[T](
        self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]], start_serially: bool
    ) -> Generator[T]:
        """Yield the results in order: first those computed in this process, then those computed by workers."""
        pending_calls, call_seconds = deque(calls), 0.0
        while pending_calls:
            remaining_seconds = call_seconds * len(pending_calls)
            use_workers = not start_serially or _worker_start_policy.should_use_workers(remaining_seconds)
            if use_workers and self.jobs > 1 and len(pending_calls) > 1:
                break
            start_time = time.perf_counter()
            yield function(*pending_calls.popleft())
            call_seconds = time.perf_counter() - start_time
            _worker_start_policy.serial_seconds += call_seconds
        if pending_calls:
            _worker_start_policy.has_workers = True
            yield from _map_in_processes(function, pending_calls, self.jobs)

    def _collect_results[T](self, results: Generator[T], result_count: int, label: str) -> list[T]:
        """Consume and close `results`, with a progress bar if one is enabled."""
        console = Console(stderr=True)
        is_hidden = not (self.progress and console.is_terminal)
        with warnings.catch_warnings(), closing(results):
            # An interrupt in the progress bar closes `results` early, and joblib warns of the unfinished tasks.
            warnings.filterwarnings("ignore", r"\d+ tasks ", UserWarning, "joblib")
            return list(track(results, label, result_count, console=console, transient=True, disable=is_hidden))


@dataclass
class _WorkerStartPolicy:
    """Keeps short calls in the main process until parallelism is expected to outweigh the workers' startup time.

    Attributes
    ----------
    serial_seconds : float
        The total duration of the calls that ran in the main process.
    has_workers : bool
        Whether workers have been started already.
    """

    serial_seconds: float = 0.0
    has_workers: bool = False

    def should_use_workers(self, remaining_seconds: float) -> bool:
        """Decide whether to use workers for a batch that would take another `remaining_seconds` serially.

        Many short batches also justify workers, because more are likely to follow, as in a sweep.
        """
        is_long_batch = (
            self.serial_seconds >= WORKER_STARTUP_SECONDS
            and remaining_seconds >= _MIN_REMAINING_TIME_RATIO * WORKER_STARTUP_SECONDS
        )
        return (
            self.has_workers or is_long_batch or self.serial_seconds >= _MAX_SERIAL_TIME_RATIO * WORKER_STARTUP_SECONDS
        )


# Workers outlive a run, so all runs in a process share this state.
_worker_start_policy = _WorkerStartPolicy()


class _InterruptibleBackend(LokyBackend):
    """Allows interrupts only while joblib waits for results, where it handles one by stopping its workers.

    Elsewhere, an interrupt can leave the executor and its registry of temporary files inconsistent.
    """

    def __init__(self, guard: InterruptGuard) -> None:
        # `sys.path` is among the arguments so that joblib replaces its workers when a later job extends it.
        arguments = (os.getpid(), tuple(sys.path))
        super().__init__(inner_max_num_threads=1, initializer=_initialize_worker, initargs=arguments)
        self._guard = guard
        self._submit_lock = threading.RLock()
        self._is_aborting = False
        self._unfinished_futures: list[Future[Any]] = []

    def submit(self, func: Callable[[], Any], callback: Callable[..., Any] | None = None) -> Future[Any]:
        # This may start workers, which import modules for some time before `_initialize_worker` runs.
        with self._submit_lock, block_interrupts_in_children():
            if self._is_aborting:
                return Future()
            future: Future[Any] = super().submit(func, callback)
            self._unfinished_futures = [other for other in (*self._unfinished_futures, future) if not other.done()]
            return future

    def abort_everything(self, ensure_ready: bool = True) -> None:
        """Wait until loky has queued every submitted task: if one is pending, its shutdown raises a `KeyError`."""
        with self._submit_lock:
            self._is_aborting = True
        deadline = time.monotonic() + _QUEUE_TIMEOUT_SECONDS
        for future in self._unfinished_futures:
            while not (future.running() or future.done()) and time.monotonic() < deadline:
                time.sleep(_QUEUE_POLL_INTERVAL_SECONDS)
        super().abort_everything(ensure_ready)

    def retrieval_context(self) -> AbstractContextManager[None]:
        return self._guard.allow_interrupts()


def _map_in_processes[T](
    function: Callable[..., T], calls: Iterable[tuple[Any, ...]], worker_count: int
) -> Generator[T]:
    """Yield `function(*call)` for each of `calls`, in order. Close the generator if it is not exhausted."""
    guard = InterruptGuard()
    backend = _InterruptibleBackend(guard)
    pool = joblib.Parallel(worker_count, backend, return_as="generator", batch_size=1)
    # Where workers cannot start, as in a daemon process, joblib runs the calls here and bypasses `backend`.
    with guard.defer_interrupts() if backend.effective_n_jobs(worker_count) > 1 else nullcontext():
        yield from pool(joblib.delayed(function)(*call) for call in calls)


def _initialize_worker(parent_pid: int, module_path: tuple[str, ...]) -> None:
    """Use the parent's import path, leave SIGINT to the parent, and exit with it, even after SIGKILL."""
    sys.path[:] = module_path
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """Poll until the process `parent_pid` is no longer this worker's parent, then exit."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL_SECONDS)
    os._exit(1)


@contextmanager
def _limit_native_threads() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread: loaded libraries through threadpoolctl, later ones by the environment."""
    with _WORKER_ENVIRONMENT, _get_threadpool_controller(len(sys.modules)).limit(limits=1):
        yield


class _WorkerEnvironment:
    """Sets `_WORKER_ENVIRONMENT_VARIABLES` while any thread is in the context. The last to exit restores them."""

    def __init__(self) -> None:
        self._lock, self._entry_count = threading.Lock(), 0
        self._previous_values: dict[str, str | None] = {}

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._previous_values = {name: os.environ.get(name) for name in _WORKER_ENVIRONMENT_VARIABLES}
            os.environ.update(dict.fromkeys(_WORKER_ENVIRONMENT_VARIABLES, "1"))
            self._entry_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if self._entry_count:
                return
            for name, value in self._previous_values.items():
                del os.environ[name]
                if value is not None:
                    os.environ[name] = value


_WORKER_ENVIRONMENT = _WorkerEnvironment()


@lru_cache(maxsize=1)
def _get_threadpool_controller(module_count: int) -> ThreadpoolController:
    """Return a controller that is cached by `module_count`: finding libraries is slow, and only an import adds one."""
    return ThreadpoolController()
