"""The decision log: its format, its lock, and its recovery from interrupted writes and from other programs."""

import codecs
import csv
import errno
import io
import os
import stat
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stresspipe.errors import UserError
from stresspipe.policies import decision_log_format
from stresspipe.policies.decision_log import open_decision_log, read_decision_log
from stresspipe.policies.decision_log_format import COLUMN_NAMES, DecisionLogReader
from stresspipe.sensors.streams import HOUR, MINUTE
from tests.support.decision_logs import START_TIME, append_decisions, make_decisions

HISTORY_COLUMNS = ["participant", "decision_time", "time", "day", "alert"]
SPECIAL_IDS = [
    "007",
    "7",
    "1e3",
    "NA",
    "",
    " a ",
    "a,b",
    'a"b',
    '"',
    "Zoë",
    "参加者",
    "=1+1",
    "'=1+1",
    "-5",
    "'a",
    "\ta",
]


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "decisions.csv"


@pytest.fixture
def log_content(log_path):
    """The content of a log at `log_path`, with two rounds for the participants 007 and 012."""
    append_decisions(log_path, *(make_decisions(["007", "012"], index) for index in range(2)))
    return log_path.read_bytes()


def read_history(path, participant_ids):
    with open_decision_log(path) as log:
        return log.read_decisions(participant_ids)


def test_file_is_plain_csv_with_local_times(log_path):
    unavailable = {"y_prob": np.nan, "reason": "no usable input", "available": False, "alert_probability": 0}
    append_decisions(
        log_path,
        make_decisions(["007", "=a,b"], alert_probability=[1, 1 / 3]),
        make_decisions(["007"], 1, utc_offset_ms=-210 * MINUTE, alert=False, **unavailable),
    )
    assert log_path.read_bytes().decode().split("\n") == [
        "time,participant,decision_point,decision_time,date,y_prob,threshold,reason,available,alert_probability,alert",
        "2024-03-30T08:02:00+01:00,007,1,2024-03-30T08:00:00+01:00,2024-03-30,0.75,0.6,alert sent,1,1.000000,1",
        '2024-03-30T08:02:00+01:00,"\'=a,b",1,2024-03-30T08:00:00+01:00,2024-03-30,0.75,0.6,alert sent,1,'
        "0.3333333333333333,1",
        "2024-03-30T04:32:00-03:30,007,2,2024-03-30T04:30:00-03:30,2024-03-30,,0.6,no usable input,0,0.000000,0",
        "",
    ]


def test_ids_and_millisecond_times_round_trip(log_path):
    decisions = make_decisions(sorted(SPECIAL_IDS), decision_time=START_TIME + np.arange(len(SPECIAL_IDS)) * 61)
    append_decisions(log_path, decisions)
    pd.testing.assert_frame_equal(read_history(log_path, SPECIAL_IDS), decisions[HISTORY_COLUMNS])
    assert list(read_decision_log(log_path)["participant"]) == sorted(SPECIAL_IDS)


def test_id_with_line_break_is_rejected(log_path, log_content):
    with pytest.raises(UserError, match=r"'a\\nb' contains a line break"):
        append_decisions(log_path, make_decisions(["007", "a\nb"], 2))
    assert log_path.read_bytes() == log_content


@pytest.mark.parametrize("chunk_bytes", [1, 700, 2**24])
def test_history_has_every_alert_and_each_latest_row(log_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(decision_log_format, "_CHUNK_BYTES", chunk_bytes)
    rng, participant_ids = np.random.default_rng(0), ["a", "b", "c", "d"]
    rounds = [make_decisions(rng.permutation(participant_ids)[:3], i, alert=rng.random(3) < 0.3) for i in range(12)]
    rows = pd.concat(rounds).query("participant != 'd'").sort_values(["participant", "time"])[HISTORY_COLUMNS]
    is_latest = rows["time"] == rows.groupby("participant")["time"].transform("max")
    expected = rows[rows["alert"] | is_latest].reset_index(drop=True)

    with open_decision_log(log_path) as log:
        for decisions in rounds:
            log.append(decisions)
        pd.testing.assert_frame_equal(log.read_decisions(["a", "b", "c", "new"]), expected)

    pd.testing.assert_frame_equal(read_history(log_path, ["a", "b", "c", "new"]), expected)
    table = read_decision_log(log_path)
    assert list(table["participant"]) == list(pd.concat(rounds)["participant"])
    assert list(table["decision_point"]) == list(table.groupby("participant").cumcount() + 1)


@pytest.mark.parametrize(("participant_ids", "period_index"), [(["007"], 1), (["007"], 0), (["new", "new"], 2)])
def test_repeated_decision_is_rejected(log_path, log_content, participant_ids, period_index):
    with pytest.raises(ValueError, match="one row per participant"):
        append_decisions(log_path, make_decisions(participant_ids, period_index))
    assert log_path.read_bytes() == log_content


def test_log_cut_at_any_byte_keeps_complete_rows_and_can_be_completed(log_path):
    decisions = make_decisions(['é,",,,,,,,,,,1', "b"])
    append_decisions(log_path, decisions)
    content = log_path.read_bytes()
    line_ends = [index for index, byte in enumerate(content) if byte == ord("\n")]
    sizes_by_valid_size = defaultdict(list)
    for size in range(len(content)):
        reader = DecisionLogReader(io.BytesIO(content[:size]), log_path)
        assert sum(map(len, reader.read_chunks(list(COLUMN_NAMES)))) == sum(size >= end for end in line_ends[1:])
        sizes_by_valid_size[reader.valid_size].append(size)
    assert set(sizes_by_valid_size) == {0, *line_ends, *(end + 1 for end in line_ends[:-1])}

    # An append depends on the cut only through `valid_size`.
    for size in {size for sizes in sizes_by_valid_size.values() for size in (sizes[0], sizes[-1])}:
        log_path.write_bytes(content[:size])
        with open_decision_log(log_path) as log:
            logged_count = len(log.read_decisions(decisions["participant"]))
            assert log_path.read_bytes() == content[:size]
            log.append(decisions[logged_count:])
        assert log_path.read_bytes().removesuffix(b"\n") == content.removesuffix(b"\n")


@pytest.mark.parametrize("tail", [b"\0" * 4096, b"2024-03-30T1" + b"\0" * 100])
def test_zero_filled_tail_after_power_loss_is_replaced(log_path, log_content, tail):
    log_path.write_bytes(log_content + tail)
    append_decisions(log_path, make_decisions(["007"], 2))
    assert b"\0" not in log_path.read_bytes()
    assert list(read_decision_log(log_path)["decision_point"]) == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("free_bytes", [0, 30, 150])
def test_full_disk_leaves_no_row_of_the_round(log_path, log_content, monkeypatch, free_bytes):
    write = os.write

    def write_until_full(descriptor, content):
        if not (remaining_size := len(log_content) + free_bytes - log_path.stat().st_size):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, content[:remaining_size])

    with open_decision_log(log_path) as log, monkeypatch.context() as patch:
        patch.setattr(os, "write", write_until_full)
        with pytest.raises(UserError, match=r"decisions\.csv: No space left on device\. No decision was made"):
            log.append(make_decisions(["007", "012"], 2))
    assert log_path.read_bytes() == log_content


def test_rows_are_flushed_to_disk_before_append_returns(log_path, log_content, monkeypatch):
    synced_sizes = []
    with open_decision_log(log_path) as log:
        monkeypatch.setattr(os, "fsync", lambda descriptor: synced_sizes.append(os.fstat(descriptor).st_size))
        log.append(make_decisions(["007"], 2))
        assert synced_sizes == [log_path.stat().st_size] != [len(log_content)]


def rewrite_csv(content, **options):
    output = io.StringIO()
    csv.writer(output, **options).writerows(csv.reader(content.decode().splitlines()))
    return output.getvalue().encode()


def reorder_lines(content, *line_indices):
    return b"".join(content.splitlines(keepends=True)[index] for index in line_indices)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda _: b"participant,time,stress\na,2024-01-01,3\n", "not a decision log: its first line is 'participant,"),
        (lambda _: b"notes without a newline", "not a decision log"),
        (lambda _: b"time\n", "not a decision log"),
        (lambda _: b"PK\x03\x04\xff\x00" * 100, "not a decision log"),
        (lambda content: content.partition(b"\n")[2], "not a decision log"),
        (lambda content: rewrite_csv(content, delimiter=";"), "Line 1: the header is 'time;participant"),
        (lambda content: content.decode().encode("utf-16"), "spreadsheet. Line 1: the header is"),
        (lambda content: pd.read_csv(io.BytesIO(content)).to_csv(index=False).encode(), "Line 2: alert_prob.* '0.5'"),
        (lambda content: content.replace(b",2024-03-30,", b",3/30/2024,"), "Line 2: date is '3/30/2024'. Expected a"),
        (lambda content: content.replace(b"T09:02:00+01:00", b" 09:02"), "Line 4: time is '2024-03-30 09:02'"),
        (lambda content: content.replace(b",012,", b",\xe9,"), "Line 3: participant is .* Expected UTF-8"),
        (lambda content: content[:-2] + b"\n", "Line 5: alert is ''. Expected 0 or 1"),
        (lambda content: content + b"checked", "Line 6: 'checked' is not a row of 11"),
        (lambda content: reorder_lines(content, 0, 2, 3, 4), "Line 3: decision_point is 2 for participant '007'"),
        (lambda content: reorder_lines(content, 0, 4, 3, 2, 1), "Line 2: .* Expected 1, so rows were deleted"),
        (lambda content: reorder_lines(content, 0, 1, 2, 2), "Line 4: decision_point is 1"),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [150, 2**24])
def test_foreign_or_rewritten_file_is_rejected_unchanged(
    log_path, log_content, monkeypatch, modify, message, chunk_bytes
):
    monkeypatch.setattr(decision_log_format, "_CHUNK_BYTES", chunk_bytes)
    log_path.write_bytes(modify(log_content))
    with pytest.raises(UserError, match=message):
        append_decisions(log_path, make_decisions(["007"], 2))
    with pytest.raises(UserError, match=message):
        read_decision_log(log_path)
    assert log_path.read_bytes() == modify(log_content)


@pytest.mark.parametrize(
    "modify",
    [
        lambda content: codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n"),
        lambda content: content + b"\n\n",
        lambda content: reorder_lines(content, 0, 1, 3, 2, 4),
    ],
)
def test_lossless_edit_is_accepted(log_path, log_content, modify):
    log_path.write_bytes(modify(log_content))
    append_decisions(log_path, make_decisions(["007"], 2))
    assert list(read_history(log_path, ["007"])["decision_time"]) == [START_TIME + index * HOUR for index in range(3)]


def test_participant_can_be_erased_by_deleting_their_lines(log_path, log_content):
    log_path.write_bytes(reorder_lines(log_content, 0, 2, 4))
    assert list(read_history(log_path, ["007", "012"])["participant"]) == ["012", "012"]


def test_lock_is_shared_through_a_symlink_and_times_out(log_path, log_content, tmp_path):
    (link := tmp_path / "link.csv").symlink_to(log_path)
    with (
        open_decision_log(log_path),
        pytest.raises(UserError, match=r"Another run has held the lock .*decisions\.csv for 0\.05 seconds"),
        open_decision_log(link, timeout_seconds=0.05),
    ):
        pass
    append_decisions(link, make_decisions(["007"], 2))
    assert link.is_symlink()
    assert len(read_decision_log(log_path)) == 5


def test_error_in_the_body_propagates_and_releases_the_lock(log_path):
    with pytest.raises(FileNotFoundError), open_decision_log(log_path):
        raise FileNotFoundError
    with open_decision_log(log_path, timeout_seconds=0) as log:
        assert log.read_decisions(["a"]).empty


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
def test_new_log_under_home_is_private_and_existing_mode_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    append_decisions("~/trial/logs/decisions.csv", make_decisions(["a"]))
    path = tmp_path / "trial" / "logs" / "decisions.csv"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o640)
    append_decisions(path, make_decisions(["a"], 1))
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_unusable_paths_are_named(log_path, log_content, tmp_path):
    messages = {tmp_path: "is a directory", log_path / "log.csv": "Cannot open the decision log"}
    os.mkfifo(pipe := tmp_path / "pipe")
    for path, message in (messages | {pipe: "not a regular file"}).items():
        with pytest.raises(UserError, match=message):
            read_history(path, [])
    with pytest.raises(UserError, match=r"Cannot read the decision log .*missing\.csv: No such file"):
        read_decision_log(tmp_path / "missing.csv")


def test_read_only_log_can_be_read_but_not_appended_to(log_path, log_content, monkeypatch):
    open_descriptor = os.open

    def open_read_only(path, flags, *arguments, **options):
        if Path(path) == log_path and flags & os.O_RDWR:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return open_descriptor(path, flags, *arguments, **options)

    # Permission bits do not restrict root.
    monkeypatch.setattr(os, "open", open_read_only)
    with pytest.raises(UserError, match=r"for writing\. Permission denied"):
        read_history(log_path, [])
    assert len(read_decision_log(log_path)) == 4
