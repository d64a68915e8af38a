"""The origins of tables: data files, which may be zip members or gzip-compressed, and in-memory DataFrames.

A `Dialect`, which may hold a custom `Reader`, specifies how a source's files are parsed.
"""

import gzip
import hashlib
import io
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash

from stresspipe.errors import UserError

_MAX_STREAMED_FILE_BYTES = 64 * 10**9
# For formats that cannot be streamed, such as workbooks and JSON.
_MAX_IN_MEMORY_FILE_BYTES = 2 * 10**9
_MAX_INNER_ZIP_BYTES = 200 * 10**6
# Real tables compress 10 to 50 times. A far higher ratio indicates a decompression bomb, which could exhaust memory.
_MAX_COMPRESSION_RATIO, _RATIO_EXEMPT_BYTES = 500, 10**8
_MAX_DEFLATE_RATIO = 1032
# Separates a nested zip's name from that of its member. No file name can contain it.
ZIP_MEMBER_SEPARATOR = "\0"
# What the file system, decompressors and parsers raise for a corrupt or malformed file.
_READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    RecursionError,
    NotImplementedError,
    struct.error,
    zlib.error,
    zipfile.BadZipFile,
    pa.ArrowException,
)


@dataclass(frozen=True)
class DataFile:
    """A data file on disk or in a zip archive.

    Attributes
    ----------
    path : Path
        The file, or the outermost zip that contains it.
    member : str or None
        Its name within that zip, with `ZIP_MEMBER_SEPARATOR` after each nested zip.
    stat_signature : tuple of int
        The result of `read_stat_signature(path)` when the file was found.
    """

    path: Path
    member: str | None
    stat_signature: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.path}/{self.member.replace(ZIP_MEMBER_SEPARATOR, '/')}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return re.split(rf"[\\/{ZIP_MEMBER_SEPARATOR}]", self.member)[-1] if self.member else self.path.name

    @property
    def suffix(self) -> str:
        """The lower-case suffix, ignoring a final `.gz`."""
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    @property
    def size(self) -> int:
        """The size on disk in bytes. For a zip member, that of the whole zip."""
        return self.stat_signature[0]

    @property
    def identity(self) -> str:
        """A cache key that changes whenever the content may have changed, and needs no read of the file."""
        return repr((str(self.path.absolute()), self.member, self.stat_signature))

    def compute_digest(self) -> tuple[str, str | None]:
        """Compute the content hash of the file on disk. Also return `member`, since a zip's members share the hash."""
        return _hash_file(self.path.absolute(), self.stat_signature), self.member

    @property
    def is_empty(self) -> bool:
        with self.open() as file:
            return not file.read(1)

    @contextmanager
    def open(self, in_memory: bool = False) -> Iterator[IO[bytes]]:
        """Open the file for binary reading, decompressing it if necessary.

        With `in_memory`, the caller loads all the content at once, so the lower size limit applies. Raises UserError if
        the file is over a limit, or has changed by the time it is closed.
        """
        with ExitStack() as stack:
            file: IO[bytes]
            if self.member:
                inner_zip, _, member = self.member.rpartition(ZIP_MEMBER_SEPARATOR)
                archive = _open_zip(self.path.absolute(), self.stat_signature, inner_zip)
                size, compressed_size = archive.getinfo(member).file_size, archive.getinfo(member).compress_size
                try:
                    file = stack.enter_context(archive.open(member))
                except RuntimeError as error:
                    raise UserError(f"{self} cannot be decompressed: {error}") from error
            else:
                size, compressed_size, file = self.size, self.size, stack.enter_context(self.path.open("rb"))
            check_size = partial(check_uncompressed_size, self, in_memory=in_memory, compressed_size=compressed_size)
            check_size(size)
            if self.name.lower().endswith(".gz"):
                _check_gzip_prefix(self, file, size)
                file = io.BufferedReader(_SizeCheckedGzipReader(stack.enter_context(gzip.open(file)), check_size))
            yield file
        if read_stat_signature(self.path) != self.stat_signature:
            raise UserError(f"{self} changed while it was in use. Run again.")


@dataclass(frozen=True, eq=False)
class NamedFrame:
    """An in-memory DataFrame that substitutes for a `DataFile`."""

    name: str
    frame: pd.DataFrame

    def __str__(self) -> str:
        return f"The table '{self.name}'"

    @cached_property
    def identity(self) -> str:
        """A cache key: the hash of the frame's content."""
        return hash_frame(self.frame)

    def compute_digest(self) -> tuple[str, None]:
        """Return the content hash, in the form that `DataFile.compute_digest` has."""
        return self.identity, None


Table = DataFile | NamedFrame
# Tables by the participant id in their path, or under None if it has none.
TablesByParticipant = dict[str | None, list[Table]]


@dataclass(frozen=True)
class FrameCollection:
    """Named DataFrames that substitute for a `DataDirectory`."""

    frames_by_name: dict[str, pd.DataFrame]

    def find_tables(self, patterns: list[str]) -> TablesByParticipant:
        """Find the frames whose name is in `patterns`. They are grouped under None, as no path names a participant."""
        tables: list[Table] = [
            NamedFrame(name, self.frames_by_name[name]) for name in patterns if name in self.frames_by_name
        ]
        return {None: tables} if tables else {}


@runtime_checkable
class Reader(Protocol):
    """Converts a file in a custom format to a table, whose timestamps, numbers and ids are then parsed as usual."""

    def read(self, name: str, file: IO[bytes]) -> pd.DataFrame:
        """Read one file.

        Parameters
        ----------
        name : str
            The file's name, without its directory.
        file : binary file object
            The open file, already decompressed.

        Returns
        -------
        DataFrame

        Raises
        ------
        ValueError
            If the file is not in this format. The message gives the reason.
        """
        ...


@runtime_checkable
class StreamingReader(Protocol):
    """A reader that streams its file in chunks of `piece_bytes`, to which the higher file size limit applies."""

    @property
    def piece_bytes(self) -> int: ...


@dataclass(frozen=True)
class Dialect:
    """Parsing options that a file's suffix does not determine. Each field is the source's config key of that name."""

    reader: Reader | None = None
    encoding: str | None = None
    wide: str | None = None
    column_names: tuple[str, ...] = ()
    decimal_mark: str | None = None

    @property
    def dot_is_thousands_mark(self) -> bool | None:
        """Whether a dot in a number is a thousands separator, or None if `decimal_mark` is not set."""
        return None if self.decimal_mark is None else self.decimal_mark == ","


def open_nested_zip(archive: zipfile.ZipFile, member: str) -> zipfile.ZipFile:
    """Open a nested zip. It is loaded into memory, because reading a zip requires seeking to its end."""
    if archive.getinfo(member).file_size > _MAX_INNER_ZIP_BYTES:
        limit = f"{_MAX_INNER_ZIP_BYTES / 1e6:g} MB for a nested zip"
        raise UserError(f"{archive.filename}/{member} is over the limit of {limit}. Extract the outer zip.")
    return zipfile.ZipFile(io.BytesIO(archive.read(member)))


@contextmanager
def wrap_read_errors(origin: Table | str) -> Iterator[None]:
    """Convert an I/O, decompression or parse error within the block to a UserError that names `origin`."""
    try:
        yield
    except _READ_ERRORS as error:
        raise UserError(f"{origin} cannot be read: {error}") from error


def check_uncompressed_size(file: Table, size: int, *, in_memory: bool, compressed_size: int | None = None) -> None:
    """Raise UserError if the uncompressed `size` of `file`, in bytes, is over the limit.

    The limit is lower for content that is loaded `in_memory`. Given `compressed_size`, the ratio is limited too.
    """
    max_bytes = _MAX_IN_MEMORY_FILE_BYTES if in_memory else _MAX_STREAMED_FILE_BYTES
    if size > max_bytes:
        raise UserError(f"{file} is over the limit of {max_bytes / 1e9:g} GB, uncompressed. Split it by participant.")
    if compressed_size is not None and size > max(_MAX_COMPRESSION_RATIO * compressed_size, _RATIO_EXEMPT_BYTES):
        raise UserError(
            f"{file} decompresses to over the limit of {_MAX_COMPRESSION_RATIO} times its size. "
            "If it is valid, decompress it first."
        )


def read_stat_signature(path: Path) -> tuple[int, ...]:
    """Read the file's size, modification time and change time, which together change with every edit.

    A program can reset the modification time, but not the change time. On Windows, `st_ctime` is the creation time, so
    an edit that restores size and modification time is not detected.
    """
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def list_tables[T: Table](tables_by_participant: dict[str | None, list[T]]) -> list[T]:
    """List the tables of all participants."""
    return [table for tables in tables_by_participant.values() for table in tables]


def hash_frame(frame: pd.DataFrame) -> str:
    """Hash a frame's column names, dtypes and values, but not its index."""
    hasher = xxhash.xxh3_128(repr(list(frame.dtypes.items())).encode())
    if frame.size:
        # Object cells may be unhashable, as lists are, so their text is hashed.
        hashable = frame.astype(dict.fromkeys(frame.columns[frame.dtypes == np.dtype(object)], "str"))
        hasher.update(pd.util.hash_pandas_object(hashable, index=False).to_numpy().tobytes())
    return hasher.hexdigest()


class _SizeCheckedGzipReader(io.RawIOBase):
    """A gzip stream that calls `check_size` with the bytes read so far, as gzip does not declare its size up front."""

    def __init__(self, compressed: gzip.GzipFile, check_size: Callable[[int], None]) -> None:
        self._compressed, self._check_size = compressed, check_size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._check_size(self._compressed.tell())
        return self._compressed.readinto(buffer)


def _check_gzip_prefix(file: DataFile, compressed: IO[bytes], compressed_size: int) -> None:
    """Apply the limit on the compression ratio to the first bytes, before any time is spent on parsing them."""
    if compressed_size * _MAX_DEFLATE_RATIO <= _RATIO_EXEMPT_BYTES:
        return
    prefix = compressed.read(_RATIO_EXEMPT_BYTES // _MAX_COMPRESSION_RATIO)
    compressed.seek(0)
    # The prefix may end within the stream.
    with gzip.open(io.BytesIO(prefix)) as decompressed, suppress(EOFError, gzip.BadGzipFile):
        while decompressed.read(2**20):
            check_uncompressed_size(file, decompressed.tell(), in_memory=False, compressed_size=len(prefix))


def _open_zip(path: Path, stat_signature: tuple[int, ...], inner_zip: str) -> zipfile.ZipFile:
    return _open_inner_zip(path, stat_signature, inner_zip) if inner_zip else _open_outer_zip(path, stat_signature)


@lru_cache(maxsize=4)
def _open_inner_zip(path: Path, stat_signature: tuple[int, ...], inner_zip: str) -> zipfile.ZipFile:
    """Open and cache a nested zip, so that it is not decompressed again for each of its members."""
    outer_zip, _, member = inner_zip.rpartition(ZIP_MEMBER_SEPARATOR)
    return open_nested_zip(_open_zip(path, stat_signature, outer_zip), member)


@lru_cache(maxsize=32)
def _open_outer_zip(path: Path, stat_signature: tuple[int, ...]) -> zipfile.ZipFile:
    """Open and cache a zip. Reading its directory again for each member would take quadratic time."""
    return zipfile.ZipFile(path)


@lru_cache
def _hash_file(path: Path, stat_signature: tuple[int, ...]) -> str:
    """Hash a file's content. The result is cached, because all members of a zip share it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
