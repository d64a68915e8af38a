"""Finding a dataset's files by glob pattern. A zip archive counts as a directory of the same name."""

import os
import re
import sys
import unicodedata
import zipfile
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stresspipe.errors import UserError
from stresspipe.io.files import ZIP_MEMBER_SEPARATOR, DataFile, open_nested_zip, read_stat_signature
from stresspipe.utils.outputs import is_output_directory

# A Fitbit Takeout of several years has over 30,000 files, for one participant.
_MAX_FILE_COUNT = 5_000_000
_MAX_ZIP_DEPTH = 4
_SYSTEM_PREFIXES = (".", "~$", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_RECURSIVE_WILDCARD = "**/"


class FileEntry(NamedTuple):
    """A listed file. Entries share interned strings, so that millions fit in memory.

    `prefix + name` is its path from the root, with forward slashes. `parent / disk_name` is the file on disk, or the
    zip of which it is the `member`.
    """

    prefix: str
    name: str
    parent: Path
    disk_name: str
    member: str | None = None

    @property
    def relative_path(self) -> str:
        return self.prefix + self.name

    def to_file(self) -> DataFile:
        """Create a `DataFile` with the file's current stat signature."""
        path = self.parent / self.disk_name
        return DataFile(path, self.member, read_stat_signature(path))


class DataDirectory:
    """An index of the files under `root`, except those that match a pattern in `ignore`.

    If `root` is a single file, that file matches the empty pattern.
    """

    def __init__(self, root: Path, ignore: Sequence[str] = ()) -> None:
        if not root.exists():
            raise UserError(f"data.path: {root} does not exist.")
        self.root = root
        self._entries = _list_files_except(root, ignore)
        # Participants share most file names, so a pattern is tried once for each name.
        self._indices_by_name: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(self._entries):
            self._indices_by_name[entry.name].append(index)

    def __str__(self) -> str:
        return str(self.root)

    def find_tables(self, patterns: list[str]) -> dict[str | None, list[DataFile]]:
        """Find the files that match `patterns`, grouped by the `{participant}` in their path, or else under None.

        A pattern matches the end of a path, so `root` may also be a directory above the data. Only the matches nearest
        the root are returned. The loader checks deeper ones separately.
        """
        files_by_participant: dict[str | None, list[DataFile]] = defaultdict(list)
        for pattern in map(_normalize_pattern, patterns):
            if not pattern:
                if not self.root.is_file():
                    raise UserError(f"data.path: {self.root} is a directory. Name the response file in it.")
                pattern = "*" if self.root.suffix.lower() != ".zip" else "*/*"
            for participant, entry in self._find_shallowest_matches(pattern):
                files_by_participant[participant].append(entry.to_file())
        return dict(files_by_participant)

    def find_at_any_depth(self, pattern: str) -> list[DataFile]:
        """Find the files that would match `pattern` if some directories were removed from their path."""
        pattern = _normalize_pattern(pattern)
        directory_regexes = [
            _compile_path_pattern(component) for component in pattern.replace(_RECURSIVE_WILDCARD, "").split("/")[:-1]
        ]

        def is_matching_prefix(prefix: str) -> bool:
            directories = iter(prefix.split("/")[:-1])
            # Each search resumes where the last one stopped, which enforces the order of the directories.
            return all(any(map(regex.fullmatch, directories)) for regex in directory_regexes)

        return [entry.to_file() for entry in self._find_by_name(pattern) if is_matching_prefix(entry.prefix)]

    def _find_by_name(self, pattern: str) -> list[FileEntry]:
        """Find the files whose name matches the last component of `pattern`, in the order of the listing."""
        regex = _compile_path_pattern(pattern.rpartition("/")[2])
        names = filter(regex.fullmatch, self._indices_by_name)
        return [
            self._entries[index]
            for index in sorted(name_index for name in names for name_index in self._indices_by_name[name])
        ]

    def find_entries(self, pattern: str) -> list[FileEntry]:
        """Find the files whose path ends with `pattern`, at any depth."""
        regex = _compile_path_pattern(_RECURSIVE_WILDCARD + pattern.removeprefix(_RECURSIVE_WILDCARD))
        return [entry for entry in self._find_by_name(pattern) if regex.fullmatch(entry.relative_path)]

    def _find_shallowest_matches(self, pattern: str) -> list[tuple[str | None, FileEntry]]:
        """Find (participant, entry) for the matches under the shallowest parent. Raise UserError if two parents tie."""
        regex = re.compile(f"(?P<above>(?:[^/]+/)*?){_compile_path_pattern(pattern).pattern}", re.IGNORECASE)
        matches_by_parent = defaultdict(list)
        for entry in self._find_by_name(pattern):
            if match := regex.fullmatch(entry.relative_path):
                matches_by_parent[match["above"]].append((match.groupdict().get("participant"), entry))
        parents = sorted(matches_by_parent, key=lambda parent: parent.count("/"))
        if len(parents) > 1 and parents[0].count("/") == parents[1].count("/"):
            raise UserError(
                f"'{pattern}' matches under both {self.root / parents[0]} and {self.root / parents[1]}. "
                "Point data.path at one study, or start the pattern with {participant}/ or */."
            )
        return matches_by_parent[parents[0]] if parents else []


def _list_files_except(root: Path, ignore: Sequence[str]) -> list[FileEntry]:
    """List the files under `root`. Raise UserError for a pattern in `ignore` that excludes nothing."""
    regexes = {
        pattern: re.compile(
            f"(?:^|/){_compile_path_pattern(_normalize_pattern(pattern)).pattern}(?:/|$)", re.IGNORECASE
        )
        for pattern in ignore
    }
    matched_patterns: set[str] = set()

    def is_ignored(path: str) -> bool:
        matching = [pattern for pattern, regex in regexes.items() if regex.search(path)]
        matched_patterns.update(matching)
        return bool(matching)

    entries = _list_files(root, is_ignored)
    for pattern in ignore:
        # A pattern below an ignored directory is never tried.
        if pattern not in matched_patterns and not any(
            regexes[other].search(_normalize_pattern(pattern)) for other in matched_patterns
        ):
            raise UserError(f"data.ignore: nothing under {root} matches '{pattern}'.")
    return entries


def _list_files(root: Path, is_ignored: Callable[[str], bool]) -> list[FileEntry]:
    """List the files in depth-first order. A directory or zip whose relative path `is_ignored` is not opened."""
    if root.is_file():
        directories = [("", root.parent, [] if is_ignored(_normalize_name(root.name)) else [root.name])]
    else:
        directories = sorted(_walk_directories(root, is_ignored), key=lambda directory: directory[0].split("/"))
    entries: list[FileEntry] = []
    for prefix, parent, names in directories:
        for name in names:
            entry = FileEntry(prefix, _normalize_name(name), parent, name)
            if not _is_zip(name):
                entries.append(entry)
            elif not is_ignored(entry.relative_path[: -len(".zip")]):
                for member in _list_zip(entry, is_ignored):
                    entries.append(member)
                    _check_file_count(root, len(entries))
    return entries


def _walk_directories(root: Path, is_ignored: Callable[[str], bool]) -> Iterator[tuple[str, Path, list[str]]]:
    """Yield each directory's prefix, path and file names, breadth first.

    Symbolic links are followed, except to a directory that is already on the path. Below a link to a directory
    that was listed nearer the root, no second such link is followed: mutual links would multiply the paths.
    """
    real_root = os.path.realpath(root)
    queue: deque[tuple[str, Path, tuple[str, ...], bool]] = deque([("", root, (real_root,), False)])
    min_depths, file_count = {real_root: 0}, 0
    while queue:
        prefix, path, ancestors, is_below_alias = queue.popleft()
        children = _scan_directory(path)
        if prefix and is_output_directory(path.name, (child.name for child in children)):
            continue
        names = []
        for child in children:
            relative_path = prefix + _normalize_name(child.name)
            if is_ignored(relative_path):
                continue
            file_count += 1
            is_link = child.is_symlink() or child.is_junction()
            if not (Path(child).is_dir() if is_link else child.is_dir()):
                names.append(sys.intern(child.name))
                continue
            real_path = os.path.realpath(child) if is_link else str(Path(ancestors[-1], child.name))
            is_alias = min_depths.setdefault(real_path, len(ancestors)) < len(ancestors) and is_link
            if real_path not in ancestors and not (is_alias and is_below_alias):
                queue.append((f"{relative_path}/", Path(child), (*ancestors, real_path), is_below_alias or is_alias))
        _check_file_count(root, file_count)
        yield prefix, path, names


def _scan_directory(path: Path) -> list[os.DirEntry[str]]:
    """List a directory's children by name, without hidden and system files."""
    try:
        with os.scandir(path) as children:
            return sorted(
                (child for child in children if not _is_system_file(child.name)), key=lambda child: child.name
            )
    except OSError as error:
        raise UserError(
            f"data.path: {path} cannot be listed: {error.strerror}. If it holds no data, name it in data.ignore."
        ) from error


def _list_zip(entry: FileEntry, is_ignored: Callable[[str], bool]) -> Iterator[FileEntry]:
    path = entry.parent / entry.disk_name
    try:
        with zipfile.ZipFile(path) as archive:
            yield from _list_members(archive, entry, is_ignored, depth=1)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UserError(f"{path} is not a complete zip file. Download it again, or name it in data.ignore.") from error


def _list_members(
    archive: zipfile.ZipFile, zip_entry: FileEntry, is_ignored: Callable[[str], bool], depth: int
) -> Iterator[FileEntry]:
    """Yield the files in `archive` and in its nested zips. A top directory named like the zip is left out of paths."""
    stem = zip_entry.name[: -len(".zip")]
    for member in archive.namelist():
        # Some Windows archivers write backslashes.
        *directories, name = _normalize_name(member).replace("\\", "/").removeprefix(f"{stem}/").split("/")
        prefix = sys.intern("/".join([zip_entry.prefix + stem, *directories, ""]))
        if not name or any(map(_is_system_file, (*directories, name))) or is_ignored(prefix + name):
            continue
        member_path = f"{zip_entry.member}{ZIP_MEMBER_SEPARATOR}{member}" if zip_entry.member else member
        entry = FileEntry(prefix, sys.intern(name), zip_entry.parent, zip_entry.disk_name, member_path)
        if not _is_zip(name):
            yield entry
        elif not is_ignored(entry.relative_path[: -len(".zip")]):
            if depth == _MAX_ZIP_DEPTH:
                raise UserError(f"{entry.to_file()} is over the limit of {depth} nested zips. Extract the outer zip.")
            yield from _list_members(open_nested_zip(archive, member), entry, is_ignored, depth + 1)


def _check_file_count(root: Path, file_count: int) -> None:
    if file_count > _MAX_FILE_COUNT:
        raise UserError(
            f"data.path: {root} is over the limit of {_MAX_FILE_COUNT:,} files. "
            "Name the study's own directory, or list what it does not need in data.ignore."
        )


def _normalize_name(name: str) -> str:
    """Normalize a file name to NFC, because macOS stores accented letters decomposed."""
    return unicodedata.normalize("NFC", name)


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _is_system_file(name: str) -> bool:
    return name.startswith(_SYSTEM_PREFIXES)


def _normalize_pattern(pattern: str) -> str:
    """Normalize a pattern like the listed paths: to NFC, with forward slashes, and without `./`."""
    components = re.split(r"[\\/]", unicodedata.normalize("NFC", pattern))
    return "/".join(component for component in components if component not in ("", "."))


def _compile_path_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a glob pattern, in which `{participant}` is a named group. It also matches with a final `.gz`."""
    regex = re.escape(pattern).replace(re.escape(_RECURSIVE_WILDCARD), "(?:[^/]+/){0,}").replace(r"\*", "[^/]*")
    regex += r"(?:\.gz)?"
    regex = regex.replace(r"\{participant\}", "(?P<participant>[^/]+)", 1)
    return re.compile(regex.replace(r"\{participant\}", "(?P=participant)"), re.IGNORECASE)
