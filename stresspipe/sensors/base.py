"""The `Sensor` base class, the columns that a sensor declares, and the recording that it converts to streams."""

import re
import unicodedata
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from stresspipe.errors import UserError
from stresspipe.factor import Factor
from stresspipe.sensors.local_time import Timezone
from stresspipe.sensors.signal import Signal, SignalName
from stresspipe.sensors.streams import DAY, HOUR, Stream

# The reasons that `Sensor.mask_unusable_rows` gives. They are also keys of the coverage report.
BLANK, UNMATCHED, OUT_OF_RANGE = "with no value", "matching no label", "outside the valid range"
NO_END = "with no later end"


@dataclass(frozen=True)
class Columns:
    """The names of the columns to read from a table, by type.

    Parameters
    ----------
    numbers : tuple of str
        Columns to parse as numbers.
    texts : tuple of str
        Columns to read as categorical text.
    instants : tuple of str
        Columns to parse as timestamps, in Unix milliseconds.
    optional : tuple of str
        Those of the above that a file may lack. They are then read as missing values.
    """

    numbers: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    instants: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """All column names, without duplicates."""
        return tuple(dict.fromkeys(self.numbers + self.texts + self.instants))

    @property
    def required(self) -> tuple[str, ...]:
        """The column names that are not `optional`."""
        return tuple(name for name in self.names if name not in self.optional)

    def __add__(self, other: Columns) -> Columns:
        return Columns(*(left + right for left, right in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Recording:
    """One participant's rows of one sensor, sorted by time and deduplicated. It may be empty.

    Attributes
    ----------
    times : ndarray of shape (row_count,)
        Unix milliseconds. A row that summarises a period has the time of that period's end.
    table : DataFrame of row_count rows
        The columns that `Sensor.needs` declares.
    timezone : str or TimezoneHistory
        The participant's time zone.
    lookup : DataFrame or None
        The sensor's look-up file, if the study has one.
    period : int
        The milliseconds that each row summarises, or 0 if rows are instantaneous.
    """

    times: np.ndarray
    table: pd.DataFrame
    timezone: Timezone
    lookup: pd.DataFrame | None = None
    period: int = 0

    @property
    def max_step_ms(self) -> int:
        """The maximum milliseconds between consecutive summaries. A daylight saving change adds an hour to a day."""
        return self.period + HOUR * (self.period >= DAY)

    def numbers(self, column: str) -> np.ndarray:
        """Return a numeric `column` as a float64 array of shape (row_count,), with NaN for missing values."""
        return np.asarray(self.table[column], dtype=np.float64)

    def factorize(self, column: str) -> tuple[np.ndarray, list[str]]:
        """Encode a text column as integer codes, after normalising its values with `normalize_text`.

        Returns
        -------
        codes : ndarray of shape (row_count,)
            Indices into `categories`, or -1 for a missing value.
        categories : list of str
            The distinct normalised values.
        """
        values = self.table[column].array
        codes, categories = pd.factorize(np.array([normalize_text(text) for text in values.categories], dtype=object))
        return np.append(codes, -1)[values.codes], list(categories)

    def map_to_codes(self, column: str, codes_by_text: dict[str, int]) -> np.ndarray:
        """Map each row of a text `column` to its code in `codes_by_text`, or to -1. Both sides are normalised."""
        codes, categories = self.factorize(column)
        codes_by_text = {normalize_text(text): code for text, code in codes_by_text.items()}
        return np.array([*(codes_by_text.get(text, -1) for text in categories), -1], dtype=np.int64)[codes]


class Sensor(Factor, ABC):
    """Base class of sensors. A subclass declares its columns in `needs`, and converts their rows in `streams`.

    Attributes
    ----------
    default_signal : str or None
        The physiological signal that every sensor of this class records, or None if that varies.
    """

    default_signal: ClassVar[SignalName | None] = None

    @abstractmethod
    def needs(self) -> Columns:
        """Declare the columns to read from the sensor's files, other than the time and the participant.

        Returns
        -------
        Columns
        """

    @abstractmethod
    def streams(self, recording: Recording) -> dict[str, Stream]:
        """Convert one participant's rows to streams.

        Parameters
        ----------
        recording : Recording
            The rows, which may be none.

        Returns
        -------
        dict of str to Stream
            The streams by the suffix that follows the sensor's name, with "" for no suffix. The keys must not depend
            on the rows. Each record must have the time at which it became available.
        """

    def mask_unusable_rows(self, recording: Recording) -> dict[str, np.ndarray]:
        """Mask the rows that give no stream a value, so that coverage does not count them.

        Returns
        -------
        dict of str to ndarray of shape (row_count,)
            A boolean mask for each reason.
        """
        columns = list(dict.fromkeys((*self.needs().numbers, *self.needs().texts)))
        return {BLANK: recording.table[columns].isna().all(axis=1).to_numpy()} if columns else {}

    def extract_signal(self, recording: Recording) -> Signal:
        """Extract the valid readings, without resampling or scaling, for the physiology features."""
        raise UserError(
            "A sensor with `signal` must have kind level, heart_rate, eda or pulse_wave, but is a "
            f"{type(self).__name__}."
        )

    def get_lookup_columns(self) -> Columns:
        """Declare the columns of the sensor's optional look-up file."""
        return Columns()


def normalize_text(text: object) -> str:
    """Normalise the letter case, character width, spacing, trailing full stop and number format of `text`."""
    normalized = unicodedata.normalize("NFKC", str(text)).replace("\N{MINUS SIGN}", "-").casefold()
    normalized = " ".join(normalized.split()).removesuffix(".")
    if re.fullmatch(r"[+-]?\d{1,15}([.,]\d{1,15})?(e[+-]\d\d)?", normalized):
        return f"{float(normalized.replace(',', '.')) + 0:.15g}"
    return normalized
