"""The append-only log of an alert policy's decisions, from which budgets and cooldowns are counted."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import filelock

from stresspipe.errors import UserError
from stresspipe.policies.decision_log_format import COLUMN_NAMES, HEADER, DecisionLogReader, serialize_decisions

LOCK_TIMEOUT_SECONDS = 120
_HISTORY_COLUMNS = ["participant", "decision_time", "time", "date", "alert"]


@contextmanager
def open_decision_log(path: str | Path, timeout_seconds: float = LOCK_TIMEOUT_SECONDS) -> Iterator[DecisionLog]:
    """Open the decision log at `path` under an exclusive lock. A new log is readable by its owner only.

    The lock is the file `path` + ".lock". The operating system releases it if the process is killed.

    Raises
    ------
    UserError
        If the lock is not acquired within `timeout_seconds`, or the file is not writable or not a valid log.
    """
    path = _resolve_log_path(path)
    with ExitStack() as stack:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(f"{path}.lock", timeout_seconds))
            file = stack.enter_context(open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)))
            file.seek(0)
            log = DecisionLog(file, path)
        except filelock.Timeout as error:
            raise UserError(
                f"Another run has held the lock on the decision log {path} for {timeout_seconds:g} seconds. "
                "No decision was made. Wait for that run to finish, or stop it."
            ) from error
        except OSError as error:
            raise UserError(
                f"Cannot open the decision log {path} for writing. {error.strerror}: {error.filename or path}"
            ) from error
        yield log


def read_decision_log(path: str | Path) -> pd.DataFrame:
    """Read every complete row of the decision log at `path`, in file order, without locking or modifying it.

    `time` and `decision_time` are in UTC, and `available` and `alert` are 0 or 1.
    """
    path = _resolve_log_path(path)
    try:
        with path.open("rb") as file:
            table = pa.concat_tables(DecisionLogReader(file, path).read_chunks(list(COLUMN_NAMES)))
    except OSError as error:
        raise UserError(f"Cannot read the decision log {path}: {error.strerror}.") from error
    dtypes = {"participant": "str", "reason": "str", "available": int, "alert_probability": float, "alert": int}
    time_dtypes = dict.fromkeys(["time", "decision_time"], "datetime64[us, UTC]")
    return table.to_pandas(date_as_object=False).astype(dtypes | time_dtypes)


class DecisionLog:
    """A locked and validated decision log. Create it with `open_decision_log`."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        reader = DecisionLogReader(file, path)
        chunks = reader.read_chunks([*_HISTORY_COLUMNS, "decision_point", "alert_probability"])
        self._history = pd.concat(map(_select_history, chunks), ignore_index=True)
        self._row_counts, self._valid_size = reader.row_counts, reader.valid_size

    def read_decisions(self, participant_ids: Iterable[str]) -> pd.DataFrame:
        """Return every alert and the latest decision of each of `participant_ids`, sorted by participant and time.

        The columns are `participant`, `decision_time`, `time`, `day` and `alert`, as for `append`.
        """
        history = self._history[self._history["participant"].isin(list(participant_ids))]
        is_required = history["alert"] | ~history["participant"].duplicated(keep="last")
        return history[is_required].sort_values(["participant", "decision_time"], ignore_index=True)

    def append(self, decisions: pd.DataFrame) -> None:
        """Append `decisions` and flush them to disk. If that raises, none of them is in the log.

        Parameters
        ----------
        decisions : DataFrame
            At most one row per participant, with the columns:

            - `participant`, `y_prob`, `threshold`, `reason`, `available`, `alert_probability` and `alert`;
            - `decision_time`, the start of the grid period, which must be later than the participant's latest;
            - `time`, when the decision was made. Both are in Unix milliseconds;
            - `day`, the local day in days since 1970, and `utc_offset_ms`.
        """
        if decisions.empty:
            return
        participant_ids = decisions["participant"].tolist()
        latest_times = self._history.groupby("participant")["decision_time"].max().reindex(participant_ids)
        is_repeated = decisions["decision_time"].to_numpy() <= latest_times.to_numpy()
        if is_repeated.any() or len(set(participant_ids)) < len(participant_ids):
            raise ValueError("decisions must have one row per participant, after their latest logged decision_time.")
        decision_points = [self._row_counts.get(participant, 0) + 1 for participant in participant_ids]
        try:
            self._write_lines(serialize_decisions(decisions.assign(decision_point=decision_points)))
        except OSError as error:
            raise UserError(
                f"Cannot append to the decision log {self._path}: {error.strerror}. No decision was made."
            ) from error
        self._row_counts.update(zip(participant_ids, decision_points, strict=True))
        self._history = pd.concat([self._history, decisions[self._history.columns]], ignore_index=True)

    def _write_lines(self, content: bytes) -> None:
        """Replace a partial last line, if any, with `content`, and flush it to disk. Roll back on any exception."""
        # Writes bypass the file object, whose buffer would retry a failed write when it is closed.
        descriptor, is_new = self._file.fileno(), not self._valid_size
        os.lseek(descriptor, max(self._valid_size - 1, 0), os.SEEK_SET)
        if is_new:
            content = HEADER + b"\n" + content
        elif os.read(descriptor, 1) != b"\n":
            content = b"\n" + content
        os.ftruncate(descriptor, self._valid_size)
        try:
            written_size = 0
            while written_size < len(content):
                written_size += os.write(descriptor, content[written_size:])
            os.fsync(descriptor)
        except BaseException:
            os.ftruncate(descriptor, self._valid_size)
            raise
        self._valid_size += len(content)
        if is_new:
            _flush_directory(self._path.parent)


def _resolve_log_path(path: str | Path) -> Path:
    """Expand `~` and symbolic links, so that all paths to a log share one lock. Refuse a directory or a device."""
    resolved = Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 - Path.expanduser raises for an unknown user.
    if resolved.exists() and not resolved.is_file():
        file_type = "a directory" if resolved.is_dir() else "not a regular file"
        raise UserError(f"The decision log {resolved} is {file_type}. Expected a file, such as decisions.csv.")
    return resolved


def _select_history(chunk: pa.Table) -> pd.DataFrame:
    """Select the alerts and each participant's last row of `chunk`, with the columns of `read_decisions`."""
    codes = chunk["participant"].combine_chunks().indices.to_numpy()
    is_selected = chunk["alert"].to_numpy() | ~pd.Series(codes).duplicated(keep="last").to_numpy()
    rows = chunk.select(_HISTORY_COLUMNS).filter(is_selected)
    return pd.DataFrame(
        {
            "participant": rows["participant"].to_pandas().astype("str"),
            "decision_time": rows["decision_time"].to_numpy().astype(np.int64),
            "time": rows["time"].to_numpy().astype(np.int64),
            "day": rows["date"].to_numpy().astype(np.int64),
            "alert": rows["alert"].to_numpy(),
        }
    )


def _flush_directory(directory: Path) -> None:
    """Flush the entry of a new file in `directory` to disk. Windows and some file systems do not support this."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
