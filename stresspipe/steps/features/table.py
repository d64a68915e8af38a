"""Feature metadata and feature tables. Metadata is kept beside the values, so that no code parses a column name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from stresspipe.errors import UserError
from stresspipe.sensors.streams import Stream

# The type of data that a feature is computed from. `other` is for blocks that do not specify it.
FeatureSource = Literal["sensor", "answers", "survey", "context", "clock", "other"]
# The group of an autoregressive feature. The Gaussian process's posterior mean is the only feature in `expected`.
FeatureGroup = Literal[
    "",
    "expected",
    "causes",
    "noise",
    "inertia",
    "stage",
    "rhythm",
    "shares",
    "item_index",
    "item_level",
    "item_change",
    "label",
]
ITEM_GROUPS: tuple[FeatureGroup, ...] = ("item_index", "item_level", "item_change")


class Feature(NamedTuple):
    """The metadata of one feature column.

    Attributes
    ----------
    source : FeatureSource
        The type of data that the feature is computed from.
    origin, statistic, window : str
        The parts of the column name. `origin` is a stream's name, or a prefix such as `survey`.
    sensor : str
        For a sensor feature, the name of the sensor.
    group : FeatureGroup
        For an autoregressive feature, its group.
    """

    source: FeatureSource
    origin: str
    statistic: str = ""
    window: str = ""
    sensor: str = ""
    group: FeatureGroup = ""

    @classmethod
    def from_stream(cls, name: str, stream: Stream, statistic: str, window: str) -> Self:
        """Describe a `statistic` of the stream called `name` over a `window`."""
        return cls("sensor", name, statistic, window, stream.sensor)

    @classmethod
    def from_time(cls, statistic: str, window: str) -> Self:
        """Describe a feature of the time of day or week."""
        return cls("clock", "time", statistic, window)

    @classmethod
    def from_responses(cls, statistic: str, group: FeatureGroup = "") -> Self:
        """Describe a feature of the participant's earlier responses."""
        return cls("answers", "answers", statistic, group=group)

    @property
    def penalty_group(self) -> str:
        """The key of the features that share a ridge penalty, because they tend to be about equally informative."""
        return self.group or f"{self.source} {self.sensor}".strip()

    @property
    def name(self) -> str:
        """The column name: `origin#statistic#window`, without the empty parts."""
        return "#".join(filter(None, (self.origin, self.statistic, self.window)))


# A boolean array is a binary feature. Any other array is numeric, with NaN for missing values.
FeatureColumns = dict[Feature, np.ndarray]


class FeatureMatrices(NamedTuple):
    """Feature values as two contiguous arrays, which are much faster to build and to cache than a DataFrame.

    Attributes
    ----------
    features : list of Feature
        The binary features, and then the numeric ones.
    binary : bool ndarray of shape (binary_count, row_count)
    numeric : float32 ndarray of shape (numeric_count, row_count)
    """

    features: list[Feature]
    binary: np.ndarray
    numeric: np.ndarray

    @classmethod
    def from_columns(cls, columns: FeatureColumns, row_count: int) -> Self:
        """Stack `columns` of `row_count` values each. A value that is infinite as a float32 becomes NaN."""
        binary = {feature: values for feature, values in columns.items() if values.dtype == bool}
        numeric = {feature: values for feature, values in columns.items() if values.dtype != bool}
        with np.errstate(over="ignore"):
            numeric_matrix = np.array(list(numeric.values()), dtype=np.float32).reshape(len(numeric), row_count)
        numeric_matrix[np.isinf(numeric_matrix)] = np.nan
        binary_matrix = np.array(list(binary.values()), dtype=bool).reshape(len(binary), row_count)
        return cls([*binary, *numeric], binary_matrix, numeric_matrix)


@dataclass(frozen=True)
class FeatureTable:
    """A table of feature values, with the metadata of each column.

    Attributes
    ----------
    values : DataFrame of shape (row_count, feature_count)
        Float32 numeric features and boolean binary features.
    features : list of Feature
        The metadata, in column order.
    """

    values: pd.DataFrame
    features: list[Feature]

    @classmethod
    def from_columns(cls, columns: FeatureColumns, row_count: int) -> Self:
        """Build a table from `columns` of `row_count` values each. Binary features come first."""
        return cls.from_matrices([FeatureMatrices.from_columns(columns, row_count)])

    @classmethod
    def from_matrices(cls, chunks: list[FeatureMatrices]) -> Self:
        """Build a table from the rows of `chunks`, in order. Binary features come first."""
        features, binary_count = chunks[0].features, len(chunks[0].binary)
        if any(chunk.features != features or len(chunk.binary) != binary_count for chunk in chunks):
            return cls.concatenate_rows([cls.from_matrices([chunk]) for chunk in chunks])
        names = [feature.name for feature in features]
        frames = [
            pd.DataFrame(np.hstack([chunk.binary for chunk in chunks]).T, columns=names[:binary_count], copy=False),
            pd.DataFrame(np.hstack([chunk.numeric for chunk in chunks]).T, columns=names[binary_count:], copy=False),
        ]
        return cls(pd.concat(frames, axis=1), features)

    @classmethod
    def concatenate_columns(cls, tables: list[Self]) -> Self:
        """Concatenate the columns of `tables`, which have the same rows. Raise UserError on a duplicate name."""
        values = pd.concat([table.values for table in tables], axis=1)
        if values.columns.has_duplicates:
            duplicate = values.columns[values.columns.duplicated()][0]
            raise UserError(f"Two features are named '{duplicate}'. Rename a sensor, or list that block only once.")
        return cls(values, [feature for table in tables for feature in table.features])

    @classmethod
    def concatenate_rows(cls, tables: list[Self]) -> Self:
        """Concatenate the rows of `tables`. Where a table lacks a feature, it is False if binary, and else NaN."""
        values = pd.concat([table.values for table in tables], ignore_index=True)
        features = tables[0].features
        if any(table.features != features for table in tables):
            features_by_name = {feature.name: feature for table in tables for feature in table.features}
            features = [features_by_name[name] for name in values.columns]
            binary_names = {
                name for table in tables for name, dtype in table.values.dtypes.items() if dtype.kind == "b"
            }
            numeric = values.drop(columns=list(binary_names)).astype(np.float32)
            values = pd.concat([values[list(binary_names)].eq(True), numeric], axis=1)[values.columns]
        return cls(values, features)

    def get_features(self, names: Iterable[str]) -> list[Feature]:
        """Return the metadata of the columns `names`. A column that a later step created has the source `other`."""
        features_by_name = {feature.name: feature for feature in self.features}
        return [features_by_name.get(name, Feature("other", name)) for name in names]

    def replace_values(self, values: pd.DataFrame) -> Self:
        """Return a table of `values`, which has the same columns, with this table's metadata."""
        return type(self)(values, self.features)


@dataclass(frozen=True)
class FeatureMetadata:
    """The metadata that a model's `fit` receives as `hints`.

    Attributes
    ----------
    features : list of Feature
        The description of each column.
    offsets : ndarray of shape (rows,), optional
        The unscaled level that residuals are taken from: the Gaussian process (GP) posterior mean. None without a GP.
    window_sizes : ndarray of shape (rows,), optional
        The number of responses in each row's episode window. None if each label is one response.
    """

    features: list[Feature]
    offsets: np.ndarray | None = None
    window_sizes: np.ndarray | None = None

    @property
    def design_effect(self) -> float:
        """The row count over the effective sample size: the mean number of windows that share a response."""
        return 1.0 if self.window_sizes is None else float(self.window_sizes.mean())

    @classmethod
    def from_feature_count(cls, feature_count: int) -> Self:
        """Build metadata for `feature_count` columns of unknown source."""
        return cls([Feature("other", "")] * feature_count)
