"""A disk cache whose keys hash the inputs of a computation and the version of the code.

Each entry is one file, and there is no index or lock, so runs that share a network directory need no coordination. At
worst, two runs compute the same entry.
"""

import os
import pickle
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import platformdirs
import xxhash

from stresspipe.utils.outputs import PARTIAL_SUFFIX, write_atomically
from stresspipe.utils.versions import compute_code_version, get_package_versions

_ENTRY_SUFFIX = ".entry"
_CHECKSUM_BYTES = 16
_MAX_PARTIAL_FILE_AGE_SECONDS = 3600


@dataclass(frozen=True)
class Cache:
    """A least-recently-used cache of pickled values on disk.

    Attributes
    ----------
    directory : Path, optional
        The location of the cache. If it is None, nothing is stored.
    max_bytes : int
        The total size to which `trim` reduces the entries.
    salt : tuple of str
        Additional input to every key, such as the versions of plugins.
    """

    directory: Path | None = None
    max_bytes: int = 5 * 10**9
    salt: tuple[str, ...] = ()

    def make_key(self, *inputs: Any) -> str:
        """Hash `inputs` together with `salt` and the versions of stresspipe and its dependencies."""
        return str(joblib.hash((compute_code_version(), get_package_versions(), self.salt, inputs), hash_name="sha1"))

    def get(self, key: str) -> Any:
        """Return the value under `key`, or None if the entry is absent or corrupt."""
        if self.directory is None:
            return None
        path = self.directory / "entries" / (key + _ENTRY_SUFFIX)
        try:
            content = memoryview(path.read_bytes())
        except FileNotFoundError, PermissionError:
            # Windows denies access while another process replaces or deletes the entry.
            return None
        with suppress(OSError):
            os.utime(path)
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if checksum == _compute_entry_checksum(key, payload) else None

    def put[T](self, key: str, value: T) -> T:
        """Store `value` under `key` atomically, and return `value`."""
        if self.directory is not None:
            # Entries contain health data and are unpickled, so only their owner may access them.
            (self.directory / "entries").mkdir(mode=0o700, parents=True, exist_ok=True)
            payload = pickle.dumps(value, protocol=pickle.HIGHEST_PROTOCOL)
            path = self.directory / "entries" / (key + _ENTRY_SUFFIX)
            try:
                write_atomically(path, _compute_entry_checksum(key, payload) + payload)
            except PermissionError:
                # On Windows, another process has written this entry and has it open.
                if not path.exists():
                    raise
        return value

    def get_or_compute[T](self, key: str, compute: Callable[[], T]) -> T:
        """Return the value under `key`. On a cache miss, call `compute` and store its result."""
        cached_value: T | None = self.get(key)
        return self.put(key, compute()) if cached_value is None else cached_value

    @contextmanager
    def ensure_directory(self) -> Iterator[Cache]:
        """Yield this cache, or a temporary one if it has no directory, so that processes can share results."""
        if self.directory is not None:
            yield self
            return
        with tempfile.TemporaryDirectory(prefix="stresspipe-") as directory:
            yield replace(self, directory=Path(directory))

    def trim(self) -> None:
        """Delete the partial files of killed runs, then evict the least recently used entries beyond `max_bytes`."""
        if self.directory is None:
            return
        entries = []
        for path in (self.directory / "entries").glob("*"):
            with suppress(FileNotFoundError, PermissionError):
                stat = path.stat()
                if path.suffix == _ENTRY_SUFFIX:
                    entries.append((stat.st_mtime, stat.st_size, path))
                elif path.suffix == PARTIAL_SUFFIX and stat.st_mtime < time.time() - _MAX_PARTIAL_FILE_AGE_SECONDS:
                    path.unlink()
        total_bytes = 0
        for _, size, path in sorted(entries, reverse=True):
            total_bytes += size
            if total_bytes > self.max_bytes:
                with suppress(FileNotFoundError, PermissionError):
                    path.unlink()


def find_default_directory() -> Path | None:
    """Return the user's cache directory, or None if it cannot be written, as in a read-only or missing home."""
    with suppress(OSError, RuntimeError):
        directory = platformdirs.user_cache_path("stresspipe")
        # Without a home directory, the path begins with a literal `~`.
        if directory.is_absolute():
            (directory / "entries").mkdir(mode=0o700, parents=True, exist_ok=True)
            probe = directory / "entries" / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
            probe.touch()
            probe.unlink()
            return directory
    return None


def hash_repr(value: object) -> str:
    """Hash the `repr` of `value`. Unlike a cache key, the digest does not depend on the code version."""
    return xxhash.xxh3_128_hexdigest(repr(value).encode())


def _compute_entry_checksum(key: str, payload: bytes | memoryview) -> bytes:
    digest = xxhash.xxh3_128(key.encode())
    digest.update(payload)
    return digest.digest()
