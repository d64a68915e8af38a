"""Versioned output directories: their manifests, and atomic writes of their JSON, Parquet and CSV files."""

import io
import itertools
import json
import math
import ntpath
import re
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.errors import UserError
from stresspipe.utils.versions import compute_code_version, get_package_versions

# File contents by file name.
Files = dict[str, bytes]
PARTIAL_SUFFIX = ".partial"
_REPLACE_RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.2, 0.5)
FORMAT_VERSION = 4
MANIFEST_FILE, REPORT_FILE, INDEX_FILE = "manifest.json", "report.html", "index.html"
MODEL_STRUCTURE_FILE, MODEL_ARRAYS_FILE = "model.json", "model.npz"
_MAX_FILE_NAME_LENGTH = 80


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to a temporary file and rename it to `path`, so that no reader sees a partial file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        partial_path.write_bytes(content)
        _replace_file(partial_path, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial_path.unlink(missing_ok=True)


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write each of `files` atomically into `directory`."""
    for name, content in files.items():
        write_atomically(directory / name, content)


def serialize_json(value: Any) -> bytes:
    """Serialize `value` as strict JSON, in which NaN and infinity become null."""
    return json.dumps(_to_json_data(value), indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def serialize_parquet(frame: pd.DataFrame) -> bytes:
    """Serialize `frame` as Parquet, without its index."""
    return bytes(frame.to_parquet(index=False))


def parse_parquet(content: bytes) -> pd.DataFrame:
    """Parse the `content` of a Parquet file."""
    return pd.read_parquet(io.BytesIO(content))


def serialize_csv(frame: pd.DataFrame) -> bytes:
    """Serialize `frame` as CSV, with text escaped against spreadsheet formula injection."""
    escaped = frame.rename(columns=_escape_formula)
    for name in escaped.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = escaped[name].astype(object).map(_escape_formula)
    return str(escaped.to_csv(index=False, lineterminator="\n")).encode()


def parse_csv(content: bytes, text_columns: Iterable[str]) -> pd.DataFrame:
    """Parse the `content` that `serialize_csv` wrote. Those of `text_columns` that it has stay text, unescaped."""
    converters = dict.fromkeys(text_columns, unescape_formula)
    return pd.read_csv(io.BytesIO(content), converters=converters, keep_default_na=False, na_values=[""])


def unescape_formula(cell: str) -> str:
    """Return the text that `serialize_csv` wrote as `cell`."""
    return cell[1:] if _escape_formula(cell[1:]) == cell else cell


def sanitize_file_name(text: str) -> str:
    """Convert `text` to a file name that is valid on every platform. Windows reserves names such as `aux`."""
    name = re.sub(r"[^\w=,+.-]+", "_", text).strip("._")[:_MAX_FILE_NAME_LENGTH].rstrip(".") or "run"
    return f"_{name}" if ntpath.isreserved(name) else name


def is_output_directory(name: str, file_names: Iterable[str]) -> bool:
    """Return whether a directory called `name`, which contains `file_names`, is the output of a run."""
    return bool(re.fullmatch(r"v\d{3,}", name)) and MANIFEST_FILE in file_names


def create_output_directory(output_root: Path, dataset_name: str, run_name: str) -> Path:
    """Create and return `output_root/dataset_name/run_name/vNNN`, with the next free version number.

    Creating a directory is atomic, so concurrent runs never get the same one.
    """
    parent = output_root.absolute() / sanitize_file_name(dataset_name) / sanitize_file_name(run_name)
    parent.mkdir(parents=True, exist_ok=True)
    existing_versions = [int(path.name[1:]) for path in parent.iterdir() if re.fullmatch(r"v\d+", path.name)]
    versions = itertools.count(max(existing_versions, default=0) + 1)
    while True:
        directory = parent / f"v{next(versions):03d}"
        try:
            directory.mkdir()
        except FileExistsError:
            continue
        return directory


def create_manifest(**fields: Any) -> dict[str, Any]:
    """Create the manifest of a run that starts now, with the code and package versions and additional `fields`."""
    return {
        "format_version": FORMAT_VERSION,
        "status": "running",
        "error": None,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "code_version": compute_code_version(),
        "packages": get_package_versions(),
        **fields,
    }


def write_manifest(directory: Path, manifest: dict[str, Any]) -> None:
    """Write `manifest` to manifest.json in `directory`, atomically."""
    write_atomically(directory / MANIFEST_FILE, serialize_json(manifest))


def read_manifest(directory: Path) -> dict[str, Any]:
    """Read manifest.json in `directory`. Raises UserError if it is missing, corrupt or of a later format."""
    try:
        manifest: dict[str, Any] = json.loads((directory / MANIFEST_FILE).read_bytes())
        version = int(manifest["format_version"])
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UserError(f"{directory} is not an output directory: it has no {MANIFEST_FILE}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{directory / MANIFEST_FILE} is corrupt.") from error
    check_format_version(directory, version)
    return manifest


def check_format_version(directory: Path, version: int) -> None:
    """Raise UserError if the files in `directory` have a later format `version` than this release can read."""
    if version > FORMAT_VERSION:
        raise UserError(f"{directory} has format version {version}. Upgrade stresspipe to open it.")


def require_result(directory: Path, manifest: dict[str, Any]) -> None:
    """Raise UserError if a single run did not finish. A sweep always has a table of the jobs that ran."""
    if manifest["action"] != "sweep" and manifest["status"] != "ok":
        raise UserError(f"{directory} contains no result: {manifest['error'] or 'its run did not finish.'}")


def read_files(directory: Path) -> Files:
    """Read every file directly in `directory`, by file name."""
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def _replace_file(source: Path, target: Path) -> None:
    """Rename `source` to `target`. Retry on PermissionError, which Windows raises while `target` is open elsewhere."""
    for delay_seconds in _REPLACE_RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(delay_seconds)
    source.replace(target)


def _escape_formula(cell: Any) -> Any:
    # Text that looks escaped is escaped again, so that the mapping is invertible.
    is_formula = isinstance(cell, str) and cell.lstrip("'").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


def _to_json_data(value: Any) -> Any:
    """Recursively convert NumPy values to built-in types, keys to strings, and non-finite floats to None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_data(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
