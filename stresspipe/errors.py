"""Exceptions that are shown to the user without a traceback, and the formatting of their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from stresspipe.utils.glossary import translate_term


class UserError(Exception):
    """The config or the data is invalid. The message names the key or file, and the problem."""


class NotApplicable(UserError):
    """The config and the data are both valid, but the data cannot support this experiment."""


class MissingDescriptionError(UserError):
    """A study's `directory` has no study.yaml."""

    def __init__(self, message: str, directory: Path) -> None:
        super().__init__(message)
        self.directory = directory


class ParameterError(UserError, ValueError):
    """A parameter has an invalid value. It is also a ValueError, as scikit-learn requires."""


class MissingValuesError(UserError, ValueError):
    """A step that requires complete input received missing values. It is a ValueError, as scikit-learn requires."""


def suggest_closest(name: str, options: Iterable[str]) -> str:
    """Return "Did you mean ...?" for the option closest to `name`, ignoring case, or "" if `options` is empty.

    A `name` that is the field's term for a config option or key is translated first.
    """
    options_by_casefold = {option.casefold(): option for option in options}
    matches = get_close_matches(translate_term(name).casefold(), options_by_casefold, n=1, cutoff=0)
    return f"Did you mean '{options_by_casefold[matches[0]]}'?" if matches else ""


def suggest_value(key: str, value: str, options: Iterable[str]) -> str:
    """Suggest one of `options` for the invalid `key=value`, where `value` may be the field's term for it."""
    return suggest_closest(translate_term(f"{key}={value}").removeprefix(f"{key}="), options)


def format_error(error: BaseException) -> str:
    """Format any exception as a one-line message."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Lower `jobs`, or extract fewer features."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
