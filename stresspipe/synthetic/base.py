"""The base class of the synthetic study generators, and their helpers."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from stresspipe.factor import Factor
from stresspipe.synthetic import MARKER_FILE_NAME

# Arrays by column name.
Table = dict[str, Any]


class StudyGenerator(Factor, ABC):
    """Base class of synthetic study generators. Subclasses implement `_write_tables`."""

    def write(self, directory: Path) -> None:
        """Create `directory`, and write the study's tables and the file that labels them as synthetic."""
        directory.mkdir(parents=True, exist_ok=True)
        (directory / MARKER_FILE_NAME).write_text("Made up by stresspipe. No row describes a real person.\n")
        self._write_tables(directory)

    @abstractmethod
    def _write_tables(self, directory: Path) -> None:
        """Write the study's tables under the existing `directory`."""


def write_csv(path: Path, columns: Table) -> None:
    """Write `columns` as an unquoted CSV file. Parent directories are created."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=False, quoting_style="none"))


def simulate_ar1(rng: np.random.Generator, length: int, autocorrelation: float) -> np.ndarray:
    """Simulate a stationary AR(1) series of unit variance, with the given lag-1 `autocorrelation`."""
    series = rng.normal(size=length)
    for index in range(1, length):
        series[index] = autocorrelation * series[index - 1] + np.sqrt(1 - autocorrelation**2) * series[index]
    return series
