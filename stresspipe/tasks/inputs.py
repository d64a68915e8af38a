"""Model inputs: the feature row at each prediction time, and the layout of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from stresspipe.data.collection import STUDY_COLUMN, concatenate_study_rows
from stresspipe.data.response_rows import ELAPSED_COLUMN, SPAN_COLUMN
from stresspipe.data.row_times import INPUT_TIME_COLUMN, TARGETS_END_COLUMN
from stresspipe.data.scale import Scale
from stresspipe.data.study import Study
from stresspipe.factor import Factor
from stresspipe.models.gaussian_process.features import HistoryCollection
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess
from stresspipe.steps.base import convert_to_matrix, get_binary_mask
from stresspipe.steps.features.autoregressive import LAG_STATISTICS, PREVIOUS_LEVEL
from stresspipe.steps.features.description import describe_predictors
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.label_statistics import LABEL_STATISTICS
from stresspipe.steps.features.labels import format_feature_name
from stresspipe.steps.features.names import parse_feature_name
from stresspipe.steps.features.table import Feature, FeatureTable
from stresspipe.steps.horizon import OPENING_LEVEL, WINDOW_RESPONSE_COUNT
from stresspipe.steps.preprocessing import PERSON_MEAN_COLUMN
from stresspipe.utils.methods import Statement, Topic, describe_component
from stresspipe.utils.parallel import ExecutionContext

_LAST_LABEL = Feature.from_responses("last_label")
_MAX_LISTED_NAME_COUNT = 6
_KEY_COLUMNS = ["participant", "time"]
_ROW_COLUMNS = [
    *_KEY_COLUMNS,
    INPUT_TIME_COLUMN,
    TARGETS_END_COLUMN,
    "level",
    OPENING_LEVEL,
    WINDOW_RESPONSE_COUNT,
    PERSON_MEAN_COLUMN,
    *LAG_STATISTICS,
    *LABEL_STATISTICS,
    SPAN_COLUMN,
    ELAPSED_COLUMN,
]


@dataclass(frozen=True)
class ModelInputs:
    """The data that a model may read at a set of prediction times.

    Attributes
    ----------
    rows : DataFrame
        The participant, the times and the lag statistics of the responses before the input time, for each prediction.
    table : FeatureTable
        The features that do not depend on a fold, aligned with `rows`.
    histories : optional
        The response histories for the Gaussian process, if a feature block uses one.
    includes_last_label : bool
        Whether the label of the previous response is a feature.
    """

    rows: pd.DataFrame
    table: FeatureTable
    histories: HistoryCollection | None
    includes_last_label: bool

    @classmethod
    def from_study(
        cls,
        study: Study,
        rows: pd.DataFrame,
        table: FeatureTable,
        features: Features,
        execution_context: ExecutionContext,
    ) -> Self:
        """Build the inputs for `rows`, which are sorted by participant and time, and whose features are in `table`."""
        rows = rows.filter(_ROW_COLUMNS).reset_index(drop=True)
        block = features.get_gaussian_process_block()
        histories = HistoryCollection.from_study(study, rows, block, execution_context) if block else None
        return cls(rows, _index_by_rows(table, rows), histories, features.last_label)

    @classmethod
    def concatenate(cls, chunks: list[Self]) -> Self:
        """Concatenate the rows of `chunks`. A feature that a chunk lacks is missing in its rows."""
        rows = pd.concat([chunk.rows for chunk in chunks], ignore_index=True)
        table = _index_by_rows(FeatureTable.concatenate_rows([chunk.table for chunk in chunks]), rows)
        histories = [chunk.histories for chunk in chunks if chunk.histories]
        return cls(
            rows, table, HistoryCollection.concatenate(histories) if histories else None, chunks[0].includes_last_label
        )

    @classmethod
    def pool_studies(cls, inputs_by_study: dict[str, Self]) -> Self:
        """Concatenate the inputs of several studies, with participant ids qualified by their study."""
        chunks = [
            replace(inputs, rows=concatenate_study_rows({name: inputs.rows}))
            for name, inputs in inputs_by_study.items()
        ]
        return cls.concatenate(chunks)

    def select_rows(self, row_mask: np.ndarray) -> Self:
        """Select the prediction times in `row_mask`. Each keeps its whole history."""
        histories = self.histories and self.histories.select_queries(row_mask)
        table = self.table.replace_values(self.table.values[row_mask])
        return replace(self, rows=self.rows[row_mask], table=table, histories=histories)

    def build_fold_features(
        self, thresholds: pd.Series | None, gaussian_process: ResponseGaussianProcess | None
    ) -> FeatureTable:
        """Return `table` with the features that depend on a fold's label `thresholds` and `gaussian_process`."""
        tables, index = [self.table], self.table.values.index
        if self.includes_last_label:
            was_high = (self.rows[PREVIOUS_LEVEL] > thresholds).to_numpy()
            tables.insert(0, FeatureTable(pd.DataFrame({_LAST_LABEL.name: was_high}, index), [_LAST_LABEL]))
        if gaussian_process and self.histories:
            posterior_features = self.histories.compute_features(gaussian_process)
            tables.append(posterior_features.replace_values(posterior_features.values.set_axis(index)))
        return FeatureTable.concatenate_columns(tables)

    @property
    def has_earlier_response(self) -> np.ndarray:
        """A mask of the rows whose participant has an earlier response."""
        return self.rows[PREVIOUS_LEVEL].notna().to_numpy()

    def compute_input_mask(self, layout: FeatureLayout) -> np.ndarray:
        """Mark the rows that have an input in `layout` other than the time. If it has only the time, mark all."""
        data_columns = {name for name, source in zip(layout.names, layout.sources, strict=True) if source != "clock"}
        has_data = self._has_data([name in data_columns for name in self.table.values.columns])
        return has_data | (self.has_earlier_response & self.includes_last_label) | (not data_columns)

    def compute_sensor_coverage(self) -> dict[str, float]:
        """Compute, for each sensor with features, the fraction of rows that have data from it."""
        return {sensor: float(row_mask.mean()) for sensor, row_mask in self.compute_sensor_masks().items()}

    def compute_sensor_masks(self) -> dict[str, np.ndarray]:
        """Mark, for each sensor with features, the rows that have data from it."""
        features = self.table.features
        sensors = dict.fromkeys(feature.sensor for feature in features if feature.sensor)
        return {sensor: self._has_data([feature.sensor == sensor for feature in features]) for sensor in sensors}

    def _has_data(self, column_mask: list[bool]) -> np.ndarray:
        """Mark the rows that have a non-missing value in any column of `column_mask`.

        A binary feature counts only if it is true, because false also encodes a missing value.
        """
        values = self.table.values.loc[:, np.array(column_mask, dtype=bool)]
        is_binary = get_binary_mask(values)
        return (values.loc[:, is_binary].any(axis=1) | values.loc[:, ~is_binary].notna().any(axis=1)).to_numpy()


@dataclass(frozen=True)
class PredictionInputs:
    """The inputs of a detector at times that have no label. They do not depend on a fit.

    Attributes
    ----------
    inputs : ModelInputs
    participant_descriptors : DataFrame
        For each row, the values by which the personalization step assigns it to a model.
    """

    inputs: ModelInputs
    participant_descriptors: pd.DataFrame

    def select_rows(self, row_mask: np.ndarray) -> Self:
        """Select the prediction times in `row_mask`. Each keeps its whole history."""
        return type(self)(self.inputs.select_rows(row_mask), self.participant_descriptors[row_mask])


class FeatureLayout(Factor):
    """The schema of the feature table that a model was fitted on. Each list has one entry per column.

    Parameters
    ----------
    names : list of str
        The column names.
    sources : list of str
        The origin of each column, such as "sensor", "answers" or "clock".
    sensors : list of str
        The sensor that each column is computed from, or "".
    binary_mask : list of bool
        Whether each column is a binary feature.
    feature_groups : list of str
        The feature group of each column. It is empty in a model of format 1 or 2.
    varying_mask : list of bool
        Whether each column had two distinct values in the training rows. It is empty in a model of formats 1 to 3.
    """

    names: list[str]
    sources: list[str]
    sensors: list[str]
    binary_mask: list[bool]
    feature_groups: list[str] = field(default_factory=list)
    varying_mask: list[bool] = field(default_factory=list)

    @classmethod
    def from_table(cls, table: FeatureTable, train_indices: np.ndarray) -> Self:
        """Record the schema of `table`, and which of its columns vary in the rows `train_indices`."""
        matrix = convert_to_matrix(table.values.iloc[train_indices])
        return cls(
            names=list(table.values.columns),
            sources=[feature.source for feature in table.features],
            sensors=[feature.sensor for feature in table.features],
            binary_mask=get_binary_mask(table.values).tolist(),
            feature_groups=[feature.group for feature in table.features],
            varying_mask=(np.fmax.reduce(matrix, axis=0) > np.fmin.reduce(matrix, axis=0)).tolist(),
        )

    def describe_columns(
        self, gaussian_process: ResponseGaussianProcess | None, leaky_predictors: Sequence[str] = ()
    ) -> list[Statement]:
        """Describe the predictors, with those of `gaussian_process`. `describe_predictors` has `leaky_predictors`."""
        statements = describe_predictors(self.names, self.sensors, self.varying_mask, leaky_predictors)
        if gaussian_process:
            statements += describe_component(gaussian_process, Topic.FEATURES, "Gaussian process")
        return statements

    def align_columns(self, X: pd.DataFrame) -> pd.DataFrame:
        """Reindex `X` to the training columns and their types.

        The features of a sensor that new data lacks become missing values, and additional columns are dropped.
        """
        if list(X.columns) == self.names and get_binary_mask(X).tolist() == self.binary_mask:
            return X
        values = X.reindex(columns=self.names).astype(np.float32)
        is_binary = np.array(self.binary_mask, dtype=bool)
        return pd.concat([values.loc[:, is_binary] == 1, values.loc[:, ~is_binary]], axis=1)[self.names]

    def describe_missing_features(self, X: pd.DataFrame) -> list[str]:
        """Return a note that lists the training sensors and features that `X` lacks, or an empty list."""
        if not (missing_names := self._find_missing_features(X)):
            return []
        listing = ", ".join(missing_names[:_MAX_LISTED_NAME_COUNT])
        if len(missing_names) > _MAX_LISTED_NAME_COUNT:
            listing += " and more"
        return [f"The model was trained with {listing}, which this data lacks."]

    def _find_missing_features(self, X: pd.DataFrame) -> list[str]:
        """List the labels of the sensors and items with no column in `X`, and of the other absent numeric columns.

        Binary columns are ignored, because a category need not occur in new data.
        """
        columns = list(zip(self.names, self.sensors, self.binary_mask, strict=True))
        present_sensors = {sensor for name, sensor, _ in columns if name in X}
        missing_names = (
            sensor if sensor and sensor not in present_sensors else _format_missing_feature(name)
            for name, sensor, is_binary in columns
            if name not in X and not is_binary
        )
        return list(dict.fromkeys(missing_names))


def get_posterior_levels(
    table: FeatureTable, gaussian_process: ResponseGaussianProcess | None, scale: Scale
) -> pd.Series | None:
    """Return each row's GP posterior mean as a level on `scale`, or None if there is no `gaussian_process`."""
    if gaussian_process is None:
        return None
    [name] = [feature.name for feature in table.features if feature.group == "expected"]
    centred_means = table.values[name].to_numpy(float) + gaussian_process.training_mean_
    return pd.Series(scale.denormalize_levels(centred_means), table.values.index)


def _format_missing_feature(name: str) -> str:
    """Format the label of the feature `name`, which is the same for all features of one item."""
    parts = parse_feature_name(name)
    return f"the item “{parts.origin}”" if parts.column_type == "item" else f"“{format_feature_name(name)}”"


def _index_by_rows(table: FeatureTable, rows: pd.DataFrame) -> FeatureTable:
    """Index `table` by the participant, the times and any study of `rows`, which the steps read from the index."""
    index = pd.MultiIndex.from_frame(rows.filter([*_KEY_COLUMNS, INPUT_TIME_COLUMN, STUDY_COLUMN]))
    return table.replace_values(table.values.set_axis(index))
