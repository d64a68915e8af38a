"""Consistency checks of participant ids, within the responses and between sources."""

import re
import unicodedata
from collections.abc import Collection, Mapping

from stresspipe.errors import UserError
from stresspipe.sensors.base import normalize_text


def check_distinct_ids(participant_ids: list[str]) -> None:
    """Raise UserError for ids that are equal once normalized, as one participant would be on both sides of a split."""
    ids_by_normalized: dict[str, str] = {}
    for participant in participant_ids:
        if (other := ids_by_normalized.setdefault(_normalize_participant_id(participant), participant)) != participant:
            raise UserError(
                f"The participant ids '{other}' and '{participant}' differ only in letter case or format. "
                "Use one id if they are one participant, or distinct ids if they are two."
            )


def check_source_ids(participant_ids: list[str], ids_by_source: Mapping[str, Collection[str]]) -> None:
    """Raise UserError if a source formats an id differently from the responses or another source, or matches none.

    Its rows would otherwise be silently unused.

    Parameters
    ----------
    participant_ids : list of str
        The ids in the response tables.
    ids_by_source : mapping
        The ids in each source, under its name in the message, such as "survey" or "sensor 'gps'".
    """
    known_ids = {normalize_text(participant): (participant, "the responses have") for participant in participant_ids}
    for source, source_ids in ids_by_source.items():
        unknown_ids = sorted(set(source_ids) - set(participant_ids))
        normalized_ids = list(map(normalize_text, unknown_ids))
        for unknown_id, normalized_id in zip(unknown_ids, normalized_ids, strict=True):
            expected_id, source_phrase = known_ids.get(normalized_id, (unknown_id, ""))
            if expected_id != unknown_id:
                raise _make_id_mismatch_error(source, unknown_id, source_phrase, expected_id)
        if participant_ids and unknown_ids and len(unknown_ids) == len(source_ids):
            raise _make_id_mismatch_error(source, unknown_ids[0], "the responses have", participant_ids[0])
        # If one source has both 007 and 7, they are two participants.
        if len(set(normalized_ids)) == len(normalized_ids):
            known_ids |= {
                normalized_id: (unknown_id, f"the {source} has")
                for normalized_id, unknown_id in zip(normalized_ids, unknown_ids, strict=True)
            }


def _normalize_participant_id(participant: str) -> str:
    """Normalize case, Unicode form, whitespace and a trailing `.0`. Leading zeros stay, so 007 differs from 7."""
    return re.sub(r"\.0*$", "", " ".join(unicodedata.normalize("NFKC", participant).casefold().split()))


def _make_id_mismatch_error(source: str, actual_id: str, source_phrase: str, expected_id: str) -> UserError:
    return UserError(
        f"The {source} has ids such as '{actual_id}', and {source_phrase} ids such as '{expected_id}'. "
        "Use the same participant ids in both."
    )
