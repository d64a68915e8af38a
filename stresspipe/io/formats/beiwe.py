"""A reader of Beiwe surveys, which merges the survey_answers files with the event log in survey_timings."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import IO

import pandas as pd

from stresspipe.factor import Factor
from stresspipe.io.files import wrap_read_errors
from stresspipe.io.formats.beiwe_parsing import (
    OptionParser,
    PairedSubmission,
    RadioEncoding,
    Response,
    Submission,
    TimingEvent,
    compute_label_key,
    decode_radio_responses,
    parse_survey_file,
)

# Both streams are written at submission. Past the first limit, a file and a log entry must also agree to be paired.
_MAX_WRITE_DELAY, _MAX_PAIRING_GAP = timedelta(seconds=5), timedelta(minutes=2)
# An older change may belong to a submission whose hourly file was lost.
_MAX_CHANGE_AGE = timedelta(hours=1)
_QUESTION_EXIT_EVENTS = ("unpresent", "dismissing question")
type _ParsedFile = tuple[str, Submission | list[TimingEvent]]


class BeiweSurveys(Factor):
    """Reader of Beiwe surveys, with a row for each submission.

    The table has the column `time`, and each response under both its question's text and its question's id. The
    response to a survey of one question is also in the column `answer`.

    Parameters
    ----------
    ambiguous_radio_answers : {"index", "text"} or None, default=None
        Whether an Android radio button response is an option's 0-based index or its text, where the files are
        inconclusive. With None, conflicting evidence is an error, and no evidence means "index".
    """

    ambiguous_radio_answers: RadioEncoding | None = None

    def read(self, name: str, file: IO[bytes]) -> pd.DataFrame:
        """Read one file in isolation, without evidence from the study's other files."""
        [tables] = self._build_tables([[(name, parse_survey_file(name, file.read()))]], ())
        return tables.get(name, pd.DataFrame())

    def read_study(
        self, participants: Iterable[Iterable[tuple[str, bytes]]], known_texts: Sequence[str]
    ) -> list[dict[str, pd.DataFrame]]:
        """Read every participant's files, so that each submission is in the table of exactly one path."""
        return self._build_tables([[_parse_named_file(*file) for file in files] for files in participants], known_texts)

    def _build_tables(
        self, participants: list[list[_ParsedFile]], known_texts: Sequence[str]
    ) -> list[dict[str, pd.DataFrame]]:
        """Merge each participant's two streams, decode the radio button responses, and build a table for each path."""
        submissions = [[parsed for _, parsed in files if isinstance(parsed, Submission)] for files in participants]
        logs = [list(_replay_timings(files)) for files in participants]
        records = [
            *(submission for group in submissions for submission in group),
            *(entry.submission for log in logs for entry in log),
        ]
        parser = OptionParser.from_responses(
            (response for record in records for response in record.responses.values()), known_texts
        )
        single_question_ids = {
            key
            for group in submissions
            for submission in group
            if len(submission.responses) == 1
            for key in submission.responses
        }
        merged = [_merge_streams(group, log, parser) for group, log in zip(submissions, logs, strict=True)]
        decode_radio_responses([pairs for pairs, _ in merged], parser, self.ambiguous_radio_answers)
        tables = []
        for pairs, unpaired in merged:
            by_path = defaultdict(list)
            for submission in (*(pair[0] for pair in pairs), *unpaired):
                by_path[submission.path].append(submission)
            tables.append(
                {path: _build_submission_table(group, parser, single_question_ids) for path, group in by_path.items()}
            )
        return tables


@dataclass
class _LogEntry:
    """A survey that survey_timings records as submitted or expired at `closed_at`."""

    submission: Submission
    closed_at: datetime
    is_expired: bool


def _parse_named_file(path: str, content: bytes) -> _ParsedFile:
    with wrap_read_errors(path):
        return path, parse_survey_file(path, content)


def _replay_timings(files: list[_ParsedFile]) -> Iterator[_LogEntry]:
    """Replay one participant's events across hourly files, and yield each submitted or expired survey.

    Only a changed response counts, because an untouched slider shows a default value.
    """
    paths = {event: path for path, parsed in files if isinstance(parsed, list) for event in parsed}
    changes: dict[str, dict[str, tuple[datetime, Response]]] = defaultdict(dict)
    last_activity: dict[str, datetime] = {}
    for event in sorted(paths, key=lambda event: event.time):
        pending, response = changes[event.survey_id], event.response
        if response:
            last_activity[event.survey_id] = event.time
            if event.event_type == "changed" or (
                event.event_type in _QUESTION_EXIT_EVENTS and response.question_id in pending
            ):
                pending[response.question_id] = event.time, response
        elif event.event_type in ("opened", "submitted", "expired"):
            is_expired, last_active = event.event_type == "expired", last_activity.pop(event.survey_id, event.time)
            time = last_active if is_expired else event.time
            responses = {
                key: changed_response
                for key, (changed_at, changed_response) in pending.items()
                if time - changed_at <= _MAX_CHANGE_AGE
            }
            if event.event_type != "opened":
                yield _LogEntry(Submission(paths[event], time, responses), event.time, is_expired)
            pending.clear()


def _merge_streams(
    submissions: list[Submission], log: list[_LogEntry], parser: OptionParser
) -> tuple[list[PairedSubmission], list[Submission]]:
    """Pair submissions with log entries by ascending time difference. Also return the unpaired log entries."""
    closing_times, candidates = [entry.closed_at for entry in log], []
    for index, submission in enumerate(submissions):
        start = bisect_left(closing_times, -_MAX_PAIRING_GAP, key=lambda time: time - submission.time)
        stop = bisect_right(closing_times, _MAX_PAIRING_GAP, key=lambda time: time - submission.time)
        for log_index in range(start, stop):
            gap, logged = abs(closing_times[log_index] - submission.time), log[log_index].submission.responses
            if logged.keys() <= submission.responses.keys():
                is_consistent = bool(logged) and _has_logged_responses(submission, logged, parser)
                if is_consistent or gap <= _MAX_WRITE_DELAY:
                    candidates.append((gap > _MAX_WRITE_DELAY, not is_consistent, gap, index, log_index))
    logged_responses: dict[int, dict[str, Response]] = {}
    unpaired = dict(enumerate(log))
    for *_, index, log_index in sorted(candidates):
        if index not in logged_responses and (entry := unpaired.pop(log_index, None)):
            logged_responses[index] = entry.submission.responses
            if entry.is_expired:
                # iOS writes an unfinished survey's responses when it expires, which can be hours after they were given.
                submissions[index].time = min(submissions[index].time, entry.submission.time)
    pairs = [(submission, logged_responses.get(index, {})) for index, submission in enumerate(submissions)]
    return pairs, [entry.submission for entry in unpaired.values() if not entry.is_expired]


def _has_logged_responses(submission: Submission, logged: dict[str, Response], parser: OptionParser) -> bool:
    """Return whether `submission` has each `logged` response, under either encoding of a radio button response."""
    for question_id, logged_response in logged.items():
        response = submission.responses[question_id]
        texts = (response.value, *parser.find_interpretations(response).values())
        if compute_label_key(logged_response.value) not in map(compute_label_key, texts):
            return False
    return True


def _build_submission_table(
    submissions: list[Submission], parser: OptionParser, single_question_ids: set[str]
) -> pd.DataFrame:
    """Build a table with a row for each submission.

    Questions with the same text get duplicate column names, so that selecting one by its text is an error.
    """
    columns: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for index, submission in enumerate(submissions):
        columns["time", ""][index] = submission.time.strftime("%Y-%m-%dT%H:%M:%SZ")
        for question_id, response in submission.responses.items():
            text = response.question_text
            for name in dict.fromkeys((question_id, text, text.replace(";", ","), parser.restore_label(text))):
                if name != "time":
                    columns[name, question_id][index] = parser.normalize_response(response)
            if len(submission.responses) == 1 and question_id in single_question_ids:
                columns["answer", ""][index] = parser.normalize_response(response)
    rows = [[cells.get(index, "") for cells in columns.values()] for index in range(len(submissions))]
    return pd.DataFrame(rows, columns=[name for name, _ in columns], dtype=object)
