"""Parsing Beiwe's survey_answers and survey_timings files, and decoding their responses to choice questions.

Android's survey_answers hold a radio button's 0-based index in app versions from December 2016 to August 2023, and
its text in all others. No file names the version, so with options such as 1 to 5 the encoding is inferred.
"""

import csv
import re
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Literal

from stresspipe.errors import UserError

_TIME_IN_NAME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d)[_:](\d\d)[_:](\d\d)")
_QUESTION_TEXT_COLUMN, _OPTIONS_COLUMN = "question text", "question answer options"
_OPTIONS_CELL = re.compile(r",(\[.*?\]|min = [^,]*|Text-field input type = [^,]*),")
_NO_RESPONSE_CODES = ("[]", "NO_ANSWER_SELECTED", "NOT_PRESENTED", "ERROR_QUESTION_NOT_RECORDED")
_INFO_BOX_TYPES = ("info_text_box", "Info Text Box")
# Android has no `event` column. It writes these messages as the question id, and every other row is a change.
_ANDROID_EVENTS = {"Survey first rendered and displayed to user": "opened", "User hit submit": "submitted"}

type RadioEncoding = Literal["index", "text"]
type _Evidence = list[tuple[datetime, RadioEncoding]]
_ANDROID_RADIO = "Radio Button Question"
_IOS_CHOICE_TYPES = ("radio_button", "checkbox")
_CHECKBOX_TYPES = ("checkbox", "Checkbox Question")
_IOS_SEPARATOR, _ANDROID_SEPARATOR, _ANY_SEPARATOR = re.compile(";(?! )"), re.compile("[;,](?= )"), re.compile("[;,]")
_MAX_PARTS_PER_OPTION = 10
_INDEX_ENCODING_START, _TEXT_ENCODING_START = datetime(2016, 12, 6, tzinfo=UTC), datetime(2023, 8, 1, tzinfo=UTC)

# A submission from survey_answers, and its responses in survey_timings, which are always text.
type PairedSubmission = tuple[Submission, dict[str, Response]]


@dataclass(frozen=True)
class Response:
    """A question and the response `value`, which is empty if the question was not answered."""

    question_id: str
    question_type: str
    question_text: str
    options: str
    value: str


@dataclass(frozen=True)
class TimingEvent:
    """One row of survey_timings. `event_type` is the iOS event name, or `opened`."""

    time: datetime
    survey_id: str
    event_type: str
    response: Response | None


@dataclass
class Submission:
    """One completed survey. `responses` are keyed by question id, and `path` is the file that records it."""

    path: str
    time: datetime
    responses: dict[str, Response]


@dataclass
class OptionParser:
    """A parser of option lists, in which a comma within an option is written like the separator.

    `labels` maps the `compute_label_key` of each known option to its original text.
    """

    labels: dict[str, str]
    _cache: dict[tuple[str, bool], list[str]] = field(default_factory=dict)

    @classmethod
    def from_responses(cls, responses: Iterable[Response], user_labels: Iterable[str]) -> OptionParser:
        """Collect complete options from iOS option lists, Android radio button responses and `user_labels`."""
        labels = set()
        for response in set(responses):
            if response.question_type in _IOS_CHOICE_TYPES and _IOS_SEPARATOR.search(response.options):
                labels.update(_IOS_SEPARATOR.split(response.options[1:-1]))
            if response.question_type == _ANDROID_RADIO:
                labels.add(response.value)
        labels_with_separator = sorted(label for label in labels if ";" in label)
        return cls({compute_label_key(label): label for label in (*labels_with_separator, *user_labels)})

    def restore_label(self, text: str) -> str:
        """Return the known label that `text` stands for if it contains a semicolon, and otherwise `text`."""
        return self.labels.get(compute_label_key(text), text) if ";" in text else text

    def split_options(self, text: str, question_type: str) -> list[str]:
        """Split `[a; b]` at each separator that does not lie within a known option, preferring longer options."""
        is_android = question_type not in _IOS_CHOICE_TYPES and bool(_ANDROID_SEPARATOR.search(text))
        if (text, is_android) not in self._cache:
            separator, options = _ANDROID_SEPARATOR if is_android else _ANY_SEPARATOR, []
            parts = separator.split(text.removeprefix("[").removesuffix("]"))
            while parts:
                part_counts = range(min(len(parts), _MAX_PARTS_PER_OPTION), 1, -1)
                part_count = next((n for n in part_counts if compute_label_key(";".join(parts[:n])) in self.labels), 1)
                options.append(self.restore_label(";".join(parts[:part_count]).strip()))
                del parts[:part_count]
            self._cache[text, is_android] = options
        return self._cache[text, is_android]

    def find_interpretations(self, response: Response) -> dict[RadioEncoding, str]:
        """Find the option that an Android radio button response denotes under each encoding in which it is valid."""
        interpretations: dict[RadioEncoding, str] = {}
        if response.question_type == _ANDROID_RADIO and response.value:
            options = self.split_options(response.options, response.question_type)
            if re.fullmatch(r"\d{1,4}", response.value) and int(response.value) < len(options):
                interpretations["index"] = options[int(response.value)]
            if response.value in options or not interpretations:
                interpretations["text"] = response.value
        return interpretations

    def normalize_response(self, response: Response) -> str:
        """Return a decoded response's text, with a checkbox list in the iOS format."""
        if response.question_type in _CHECKBOX_TYPES and response.value:
            return f"[{';'.join(self.split_options(response.value, response.question_type))}]"
        return self.restore_label(response.value)


def parse_survey_file(path: str, content: bytes) -> Submission | list[TimingEvent]:
    """Parse a survey_answers file into its submission, or a survey_timings file into its events."""
    header_line, *lines = re.split(r"[\r\n]+", content.decode("utf-8-sig").strip())
    if not header_line:
        return []
    header = [name.strip(' "').lower() for name in header_line.split(",")]
    if missing := {"question id", _QUESTION_TEXT_COLUMN, "answer"} - set(header):
        raise ValueError(f"it has no column '{min(missing)}', which a Beiwe survey file requires.")
    rows = [
        dict(zip(header, map(str.strip, _split_line(line, header)), strict=False)) for line in lines if line.strip(", ")
    ]
    if "timestamp" in header or "utc time" in header:
        return [_parse_event(row, "event" in header) for row in rows if _is_event(row)]
    if not (match := _TIME_IN_NAME.match(PurePath(path).name)):
        raise ValueError("its name must be the UTC time of its responses, such as '2024-03-30 07_00_00+00_00.csv'.")
    time = datetime.fromisoformat("{}T{}:{}:{}Z".format(*match.groups()))
    return Submission(
        path, time, {response.question_id: response for response in map(_parse_response, rows) if response}
    )


def compute_label_key(text: str) -> str:
    """Compute a key that is equal for a label and for its form in a file, where commas are semicolons."""
    return re.sub(r"\s", "", text.replace(",", ";")).casefold().removesuffix(".")


def decode_radio_responses(
    participants: list[list[PairedSubmission]], parser: OptionParser, default: RadioEncoding | None
) -> None:
    """Replace each option index in the submissions by its text, in place.

    `default` is the encoding that applies where the evidence is inconclusive.
    """
    evidence = [sorted(_collect_evidence(pairs, parser)) for pairs in participants]
    study_evidence = {(time >= _TEXT_ENCODING_START, encoding) for items in evidence for time, encoding in items}
    for pairs, participant_evidence in zip(participants, evidence, strict=True):
        for submission, logged in sorted(pairs, key=lambda pair: pair[0].time):
            for question_id, response in submission.responses.items():
                interpretations = parser.find_interpretations(response)
                if "index" in interpretations and question_id in logged and logged[question_id].value:
                    value = logged[question_id].value
                elif len(set(interpretations.values())) > 1:
                    encodings = _find_encodings(submission.time, participant_evidence, study_evidence)
                    encoding = _select_encoding(encodings, default, submission, response)
                    value = interpretations[encoding]
                    if submission.time < _TEXT_ENCODING_START:
                        insort(participant_evidence, (submission.time, encoding))
                else:
                    value = next(iter(interpretations.values()), response.value)
                submission.responses[question_id] = replace(response, value=value)


def _split_line(line: str, header: list[str]) -> list[str]:
    """Split a line into cells, allowing for unquoted commas in the question text, options and response.

    The apps quote nothing and replace commas, but early versions kept them, and a re-saved file has quotes.
    """
    if '"' in line:
        with suppress(csv.Error):
            # Android's rows for opening and submitting a survey are shorter than the header.
            if len(cells := next(csv.reader([line], strict=True))) == len(header) or line.startswith('"'):
                return cells
    cells = line.split(",")
    if len(cells) <= len(header):
        return cells
    start, stop = header.index(_QUESTION_TEXT_COLUMN), len(cells) - (len(header) - 1 - header.index("answer"))
    if _OPTIONS_COLUMN in header and len(parts := _OPTIONS_CELL.split(",".join(cells[start:stop]), maxsplit=1)) > 1:
        return [*cells[:start], *parts, *cells[stop:]]
    stop = start + len(cells) - len(header) + 1
    return [*cells[:start], ",".join(cells[start:stop]), *cells[stop:]]


def _parse_response(row: dict[str, str]) -> Response | None:
    """Parse a row's response. Return None for an info box or a row without a question."""
    question_id, question_type = row.get("question id", ""), row.get("question type", "")
    if not question_id or "answer" not in row or question_type in _INFO_BOX_TYPES:
        return None
    value = "" if row["answer"].strip() in _NO_RESPONSE_CODES else row["answer"].strip()
    return Response(question_id, question_type, row.get(_QUESTION_TEXT_COLUMN, ""), row.get(_OPTIONS_COLUMN, ""), value)


def _is_event(row: dict[str, str]) -> bool:
    """Return False for a repeated header, or for a row that is truncated before its question id."""
    return row.get("question id", "question id").lower() != "question id"


def _parse_event(row: dict[str, str], has_event_column: bool) -> TimingEvent:
    time_text = row.get("utc time") or row.get("timestamp", "")
    try:
        time = (
            datetime.fromtimestamp(int(time_text) / 1000, UTC) if time_text.isdecimal() else _parse_utc_time(time_text)
        )
    except ValueError, OverflowError, OSError:
        raise ValueError(f"its time '{time_text[:40]}' is neither ISO 8601 nor Unix milliseconds.") from None
    survey_id = row.get("survey id", "")
    if event_type := _ANDROID_EVENTS.get(row["question id"]):
        return TimingEvent(time, survey_id, event_type, None)
    return TimingEvent(time, survey_id, row.get("event", "") if has_event_column else "changed", _parse_response(row))


def _parse_utc_time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _collect_evidence(pairs: list[PairedSubmission], parser: OptionParser) -> Iterator[tuple[datetime, RadioEncoding]]:
    """Yield the time and encoding of each response that is valid, or agrees with the log, in one encoding only."""
    for submission, logged in pairs:
        for question_id, response in submission.responses.items():
            interpretations = parser.find_interpretations(response)
            if len(interpretations) > 1 and question_id in logged:
                interpretations = {
                    key: text for key, text in interpretations.items() if text == logged[question_id].value
                }
            if len(interpretations) == 1:
                yield submission.time, next(iter(interpretations))


def _find_encodings(
    time: datetime, evidence: _Evidence, study_evidence: set[tuple[bool, RadioEncoding]]
) -> set[RadioEncoding]:
    """Return the encodings of the participant's nearest evidence on either side, else those of the whole study."""
    index = bisect_left(evidence, (time,))
    nearest, is_recent = evidence[max(index - 1, 0) : index + 1], time >= _TEXT_ENCODING_START
    # Evidence from an app version that did not exist yet does not apply.
    encodings = {encoding for evidence_time, encoding in nearest if evidence_time == time} or {
        encoding for evidence_time, encoding in nearest if is_recent or evidence_time < _TEXT_ENCODING_START
    }
    encodings = encodings or {
        encoding for is_recent_evidence, encoding in study_evidence if is_recent_evidence == is_recent
    }
    return encodings if encodings or is_recent else {"text" if time < _INDEX_ENCODING_START else "index"}


def _select_encoding(
    encodings: set[RadioEncoding], default: RadioEncoding | None, submission: Submission, response: Response
) -> RadioEncoding:
    """Select the only encoding in evidence, or else `default`. Raise UserError for a conflict without a `default`."""
    if len(encodings) == 1:
        return next(iter(encodings))
    if encodings and not default:
        raise UserError(
            f"{submission.path}: the response '{response.value}' can be an option of {response.options} or its "
            "0-based index. Beiwe's Android app wrote both in this study, and no survey_timings file has this "
            "response. Add that file, or choose index or text in study.yaml: "
            "reader: {_target_: stresspipe.io.formats.beiwe.BeiweSurveys, ambiguous_radio_answers: text}"
        )
    # Forest, the analysis package of Beiwe's makers, also reads such a response as an index.
    return default or "index"
