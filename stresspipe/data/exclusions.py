"""The exclusion rules: the unit in which each one counts, and its text in reports."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stresspipe.utils.plurals import format_noun

UNANSWERED_PROMPTS = "unanswered prompts"
EXPIRED, REVISED, IMBALANCED = "expired or unprompted", "revised submissions", "participants with imbalanced labels"
UNPROMPTED, UNTIMED_PROMPTS, REMINDERS = "unprompted responses", "prompts without a time", "reminders"
CENSORED_WINDOWS, EMPTY_WINDOWS = "censored episode windows", "episode windows without a response"
RESPONSES_WITHOUT_MEAN, WINDOWS_WITHOUT_MEAN = (
    "responses without an expanding mean",
    "windows without an expanding mean",
)
# These three rules are not keys of `dropped`.
NO_RESPONSES, UNSCORED_RESPONSES = "participants without a response", "responses that no fold scored"
UNSCORED_WINDOWS = "episode windows that no fold scored"
RESPONSE_UNIT, SPAN_SAMPLE_UNIT, VALUE_UNIT, PARTICIPANT_UNIT = "response", "time point", "value", "participant"
PROMPT_UNIT, ROW_UNIT, DAY_UNIT, WINDOW_UNIT = "prompt", "row", "day", "window"


class _RuleFormat(NamedTuple):
    """A rule's unit, and the phrase after its count, with the fields of `_fill_template` and a pattern's groups."""

    unit: str
    template: str


# By a pattern of the rule's key in `dropped`.
_RULE_FORMATS = {
    UNANSWERED_PROMPTS: _RuleFormat(PROMPT_UNIT, "unanswered {units}"),
    NO_RESPONSES: _RuleFormat(PARTICIPANT_UNIT, "{units} without a response"),
    "exact duplicates": _RuleFormat(RESPONSE_UNIT, "duplicate {units}"),
    "merged with a simultaneous response": _RuleFormat(RESPONSE_UNIT, "{units} merged with a simultaneous one"),
    "repeated submissions": _RuleFormat(RESPONSE_UNIT, "resubmitted {units}"),
    "rows of other forms": _RuleFormat(ROW_UNIT, "{units} of other questionnaires"),
    "responses without a time": _RuleFormat(ROW_UNIT, "{units} with a response but no time"),
    UNPROMPTED: _RuleFormat(ROW_UNIT, "{units} with a response to no prompt"),
    UNTIMED_PROMPTS: _RuleFormat(ROW_UNIT, "{units} with neither a response nor a prompt time"),
    REMINDERS: _RuleFormat(ROW_UNIT, "{units} repeating an earlier prompt"),
    "truncated at the end of a file": _RuleFormat(ROW_UNIT, "truncated {units}"),
    "not selected by `where`": _RuleFormat(ROW_UNIT, "{units} outside the study's row selection"),
    "excluded by `unless`": _RuleFormat(ROW_UNIT, "{units} matching the study's exclusion filter"),
    "invalid values": _RuleFormat(VALUE_UNIT, "invalid {units}"),
    "outliers of (.*)": _RuleFormat(VALUE_UNIT, "outlying {units} of {0}"),
    EXPIRED: _RuleFormat(RESPONSE_UNIT, "late or unprompted {units}"),
    REVISED: _RuleFormat(RESPONSE_UNIT, "revised {units}"),
    r"participants with fewer than (\d+) responses": _RuleFormat(
        RESPONSE_UNIT, "{units} of {participants} with fewer than {0} {records}"
    ),
    IMBALANCED: _RuleFormat(RESPONSE_UNIT, "{units} of {participants} with imbalanced labels"),
    "neutral responses": _RuleFormat(RESPONSE_UNIT, "{units} at the scale's midpoint"),
    r"after a participant's first (\d+) responses": _RuleFormat(
        RESPONSE_UNIT, "{units} after a participant's first {0}"
    ),
    "first day of each participant": _RuleFormat(RESPONSE_UNIT, "{units} on a participant's first day"),
    CENSORED_WINDOWS: _RuleFormat(WINDOW_UNIT, "censored episode {units}"),
    EMPTY_WINDOWS: _RuleFormat(WINDOW_UNIT, "episode {units} without a response"),
    RESPONSES_WITHOUT_MEAN: _RuleFormat(RESPONSE_UNIT, "{units} without an earlier response to set the threshold"),
    WINDOWS_WITHOUT_MEAN: _RuleFormat(WINDOW_UNIT, "episode {units} without an earlier response to set the threshold"),
    UNSCORED_WINDOWS: _RuleFormat(WINDOW_UNIT, "episode {units} that no fold scored"),
    UNSCORED_RESPONSES: _RuleFormat(RESPONSE_UNIT, "{units} that no fold scored"),
    "days outside .*": _RuleFormat(DAY_UNIT, "{units} outside the study period"),
    "days of participants with too short a record": _RuleFormat(
        DAY_UNIT, "{units} of {participants} with too short a record"
    ),
    "days between or after the windows": _RuleFormat(DAY_UNIT, "other {units} outside every forecast horizon"),
    "days (.*)": _RuleFormat(DAY_UNIT, "{units} {0}"),
    # The rules of a forecast in output formats 1 to 3.
    "participants with too few days": _RuleFormat(PARTICIPANT_UNIT, "{units} with too few days"),
    "windows with too few responses": _RuleFormat(WINDOW_UNIT, "{units} with too few responses"),
}
_UNLABELLED_SPAN_TEMPLATE = "{units} in unlabelled spans"
_FALLBACK_FORMAT = _RuleFormat("record", "{units} ({0})")


@dataclass(frozen=True)
class Exclusion:
    """What one rule removed: a record of `exclusions` in metrics.json and inspection.json.

    Attributes
    ----------
    rule : str
        The rule's key in `dropped`, `NO_RESPONSES`, `UNSCORED_RESPONSES` or `UNSCORED_WINDOWS`.
    count : int
    unit : str
        The singular noun for what `count` counts.
    participant_ids : list of str
        The participants whom the rule left without any data.
    """

    rule: str
    count: int
    unit: str
    participant_ids: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        """Format the counts as a noun phrase without ids, such as "241 unanswered prompts"."""
        participant_count = len(self.participant_ids)
        participants = f"{participant_count:,} {format_noun(PARTICIPANT_UNIT, participant_count)}"
        phrase = (
            f"{self.count:,} {self._fill_template(self.count, participants if participant_count else 'participants')}"
        )
        names_participants = participants in phrase
        return (
            phrase if names_participants or not participant_count else f"{phrase}, which left {participants} with none"
        )

    @property
    def label(self) -> str:
        """What the rule excludes, without counts, such as "unanswered prompts"."""
        return self._fill_template(0, "participants")

    @property
    def reason(self) -> str:
        """Why the participants in `participant_ids` have no data left, such as "fewer than 35 responses"."""
        if self.rule == NO_RESPONSES:
            return "no response"
        return self.label.partition("participants with ")[2] or f"nothing left after excluding {self.label}"

    def _fill_template(self, count: int, participants: str) -> str:
        rule_format, groups = _find_rule_format(self.rule)
        is_unlabelled_span = self.rule == UNANSWERED_PROMPTS and self.unit == SPAN_SAMPLE_UNIT
        template = _UNLABELLED_SPAN_TEMPLATE if is_unlabelled_span else rule_format.template
        records = "prompts" if self.unit == PROMPT_UNIT else "responses"
        return template.format(*groups, units=format_noun(self.unit, count), participants=participants, records=records)


def get_response_unit(has_spans: bool) -> str:
    """Return the noun for one row of `Study.reports`."""
    return SPAN_SAMPLE_UNIT if has_spans else RESPONSE_UNIT


def list_exclusions(
    dropped: Mapping[str, int], excluded_ids: Mapping[str, Iterable[str]], response_unit: str
) -> list[Exclusion]:
    """List the rules of `dropped` that removed anything, each with its unit and its ids in `excluded_ids`.

    `response_unit` is `Study.response_unit`, in which the rules for prompts and responses count if it is another.
    """
    exclusions = []
    for rule, count in dropped.items():
        unit = _find_rule_format(rule)[0].unit
        if response_unit != RESPONSE_UNIT and unit in (PROMPT_UNIT, RESPONSE_UNIT):
            unit = response_unit
        if (participant_ids := list(excluded_ids.get(rule, ()))) or count:
            exclusions.append(Exclusion(rule, int(count), unit, participant_ids))
    return exclusions


def _find_rule_format(rule: str) -> tuple[_RuleFormat, tuple[str, ...]]:
    """Find the format of `rule`, and the groups of the pattern that matches it."""
    for pattern, rule_format in _RULE_FORMATS.items():
        if match := re.fullmatch(pattern, rule):
            return rule_format, match.groups()
    return _FALLBACK_FORMAT, (rule,)
