"""Handling of SIGINT (Ctrl-C) around code that is not safe against an asynchronous `KeyboardInterrupt`."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_RETRY_DELAY_SECONDS = 0.05


class InterruptGuard:
    """Postpones SIGINT within `defer_interrupts`, except in the nested sections that `allow_interrupts` marks."""

    def __init__(self) -> None:
        self._handler = signal.getsignal(signal.SIGINT)
        self._is_allowed = False
        self._is_pending = False

    @contextmanager
    def defer_interrupts(self) -> Iterator[None]:
        """Deliver a SIGINT that arrives in this block at its end. Only the main thread runs signal handlers."""
        if not callable(self._handler) or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, self._handle_signal)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, self._handler)
            self._deliver_pending_signal(None)

    @contextmanager
    def allow_interrupts(self) -> Iterator[None]:
        """Deliver a pending SIGINT now, and one that arrives in this block immediately."""
        try:
            self._is_allowed = True
            self._deliver_pending_signal(None)
            yield
        finally:
            self._is_allowed = False

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self._is_pending = True
        if self._is_allowed:
            self._deliver_pending_signal(frame)

    def _deliver_pending_signal(self, frame: FrameType | None) -> None:
        if self._is_pending and callable(self._handler):
            self._is_pending = False
            self._handler(signal.SIGINT, frame)


@contextmanager
def block_interrupts_in_children() -> Iterator[None]:
    """Start this block's processes and threads with SIGINT blocked, on platforms that have signal masks."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def retry_lost_interrupts() -> Iterator[None]:
    """Repeat an interrupt if its `KeyboardInterrupt` is raised in a finalizer, where Python prints and discards it."""
    previous_hook = sys.unraisablehook

    def handle_unraisable(event: sys.UnraisableHookArgs) -> None:
        if issubclass(event.exc_type, KeyboardInterrupt):
            # An immediate signal would be raised in this hook, and be discarded too.
            threading.Timer(_RETRY_DELAY_SECONDS, _thread.interrupt_main).start()
        else:
            previous_hook(event)

    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook


@contextmanager
def unwrap_interrupts() -> Iterator[None]:
    """Raise `KeyboardInterrupt` in place of an exception that a library raised while it handled one."""
    try:
        yield
    except BaseException as error:
        context = error.__context__
        while context is not None:
            if isinstance(context, KeyboardInterrupt):
                raise KeyboardInterrupt from error
            context = context.__context__
        raise
