"""Just-in-time compilation of numerical kernels with numba."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

lazy from numba import njit


class _LazyKernel:
    """A proxy for a numba dispatcher that creates it on first use, so that defining a kernel does not import numba.

    numba reads the dispatcher's attributes through the proxy, so one kernel can call or inline another.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options

    @cached_property
    def _dispatcher(self) -> Any:
        try:
            return njit(cache=True, nogil=True, **self._options)(self._function)
        except RuntimeError:
            # Neither the installation nor the home directory is writable, so each process compiles for itself.
            return njit(nogil=True, **self._options)(self._function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._dispatcher(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dispatcher, name)


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a decorator like `numba.njit(**options)` that releases the GIL, and caches on disk where it can."""
    return partial(_LazyKernel, options=options)
