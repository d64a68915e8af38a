"""The cache and the output directories under concurrent access, size limits and the file rules of Windows."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stresspipe.utils.cache import Cache, find_default_directory
from stresspipe.utils.outputs import create_output_directory, sanitize_file_name, write_atomically


def inject_permission_errors(monkeypatch, method_name, call_count):
    """Make the next calls of a Path method fail, as on Windows while another process has the file open."""
    method, remaining = getattr(Path, method_name), iter(range(call_count))

    def call_or_deny(*args, **kwargs):
        if next(remaining, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return method(*args, **kwargs)

    monkeypatch.setattr(Path, method_name, call_or_deny)
    monkeypatch.setattr("stresspipe.utils.outputs._REPLACE_RETRY_DELAYS_SECONDS", (0, 0, 0))


def test_concurrent_output_directories_are_distinct(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: create_output_directory(tmp_path, "../d", "n"), range(40)))) == 40
    assert [path.name for path in tmp_path.iterdir()] == ["d"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("aux", "_aux"), ("COM1.x", "_COM1.x"), (r'a:b\c|"d"?', "a_b_c_d"), ("x" * 79 + ".y", "x" * 79)],
)
def test_sanitized_file_names_are_valid_on_windows(text, expected):
    assert sanitize_file_name(text) == expected


def test_atomic_write_retries_while_file_is_locked(tmp_path, monkeypatch):
    (path := tmp_path / "manifest.json").write_bytes(b"old")
    inject_permission_errors(monkeypatch, "replace", 2)
    write_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    inject_permission_errors(monkeypatch, "replace", 99)
    with pytest.raises(PermissionError):
        write_atomically(path, b"newer")


def test_cache_tolerates_entry_locked_by_other_process(tmp_path, monkeypatch):
    cache = Cache(tmp_path, max_bytes=1)
    cache.put("key", 5)
    inject_permission_errors(monkeypatch, "read_bytes", 1)
    inject_permission_errors(monkeypatch, "replace", 99)
    assert cache.get_or_compute("key", lambda: 5) == 5
    inject_permission_errors(monkeypatch, "unlink", 1)
    cache.trim()
    assert [path.name for path in (tmp_path / "entries").iterdir()] == ["key.entry"]


def test_cache_evicts_least_recently_used_entry(tmp_path):
    cache = Cache(tmp_path, max_bytes=2500)
    for age, key in enumerate("abc"):
        cache.put(key, bytes(1000))
        os.utime(tmp_path / "entries" / f"{key}.entry", (age, age))
    cache.get("a")
    cache.trim()
    assert [key for key in "abc" if cache.get(key)] == ["a", "c"]


def test_default_cache_directory_is_none_without_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: Path("~/.cache", name))
    assert find_default_directory() is None
    assert not list(tmp_path.iterdir())
