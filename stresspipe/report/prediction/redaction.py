"""The command of a run as a participant's page shows it, without the id of any other participant."""

import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from stresspipe.report.sections import get_command

_PROGRAM, _MASK = "stresspipe", "..."
# The values of these keys are numbers, times or fixed names.
_SAFE_KEY_PATTERN = re.compile(
    r"action|jobs|device|data\.(scale|timezone|day_ends_at)|(predict|alerts|questions)\.(?!log$|receptivity_model$)\w+"
)
# The values of these keys are paths or names. Any other key, such as `data.unless`, may list excluded participants,
# whose ids the outputs do not have.
_NAME_KEY_PATTERN = re.compile(r"saved|repeat|data|data\.(path|name|construct|columns\.\w+)|paths\.\w+|--[\w-]+")
# A shorter id must be a whole token to count, because it is part of too many others.
_MIN_SUBSTRING_LENGTH = 3


def redact_commands(manifest: Mapping[str, Any], participant_ids: Collection[str]) -> dict[str, str]:
    """Format the run's command for each participant, with every value that may name another one masked.

    A call from Python is shown as the command line that has the same overrides.
    """
    command = get_command(manifest)
    arguments = shlex.split(command)[1:] if command.startswith(f"{_PROGRAM} ") else manifest["overrides"]
    variants = [_list_variants(argument, participant_ids) for argument in arguments]
    return {
        participant: shlex.join(
            [_PROGRAM, *(text if ids <= {participant} else masked for text, masked, ids in variants)]
        )
        for participant in participant_ids
    }


def _list_variants(argument: str, participant_ids: Collection[str]) -> tuple[str, str, set[str]]:
    """Return the text to show for `argument`, its masked text, and the participants whom the former names."""
    key, has_value, value = argument.partition("=")
    if not has_value:
        return argument, _MASK, _find_participant_ids(argument, participant_ids)
    masked = f"{'.'.join(key.split('.')[:2])}={_MASK}"
    if _NAME_KEY_PATTERN.fullmatch(key.lstrip("+")):
        return argument, masked, _find_participant_ids(value, participant_ids)
    return argument if _SAFE_KEY_PATTERN.fullmatch(key.lstrip("+")) else masked, masked, set()


def _find_participant_ids(text: str, participant_ids: Collection[str]) -> set[str]:
    """Find the `participant_ids` that occur in `text`, in any case."""
    text = text.casefold()
    tokens = set(re.findall(r"[^\W_]+", text))
    return {
        participant
        for participant in participant_ids
        if participant.casefold() in (text if len(participant) >= _MIN_SUBSTRING_LENGTH else tokens)
    }
