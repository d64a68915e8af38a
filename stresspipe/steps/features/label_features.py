"""The features that tell a model how an episode or expanding-mean label is defined, as the baselines are told."""

import numpy as np
import pandas as pd

from stresspipe.data.scale import Scale
from stresspipe.factor import Factor
from stresspipe.steps.features import label_statistics as statistics
from stresspipe.steps.features.autoregressive import EXPANDING_MEAN
from stresspipe.steps.features.table import Feature, FeatureColumns, FeatureTable
from stresspipe.utils.methods import Statement, Topic

_EXPECTED_MARGIN = Feature.from_responses("expected_above_threshold", "expected")


def add_window_features(table: FeatureTable, rows: pd.DataFrame) -> FeatureTable:
    """Add the participant's response rate, and the size of their earlier windows, to `table`."""
    columns = {
        "log_earlier_window_size": np.log(rows[statistics.EARLIER_WINDOW_SIZE].to_numpy()),
        "log_daily_response_rate": rows[statistics.LOG_DAILY_RESPONSE_RATE].to_numpy(),
    }
    return _append_columns(table, {Feature.from_responses(name, "label"): values for name, values in columns.items()})


class ThresholdEncoder(Factor):
    """The encoding of a threshold that differs between rows.

    A model of the level then predicts its margin over the row's threshold, which one cutpoint turns into the label.

    Parameters
    ----------
    scale : Scale
        The response scale of the model.
    """

    scale: Scale

    def centre_levels(self, rows: pd.DataFrame) -> np.ndarray:
        """Shift the `level` of each row, so that its threshold lies at the midpoint of the scale."""
        return np.asarray(rows["level"].to_numpy() - self._compute_cutpoints(rows) + self.scale.midpoint)

    def add_features(self, table: FeatureTable, rows: pd.DataFrame) -> FeatureTable:
        """Add each row's threshold to `table`, and shift any GP posterior mean as `centre_levels` shifts a level."""
        scale, cutpoints = self.scale, self._compute_cutpoints(rows)
        normalized_cutpoints = scale.normalize_levels(cutpoints)
        fractions = rows[statistics.EXCEEDANCE_FRACTIONS].to_numpy()
        values_by_name = {
            "threshold": normalized_cutpoints,
            "mean_above_threshold": scale.normalize_levels(rows[EXPANDING_MEAN].to_numpy()) - normalized_cutpoints,
            "fraction_above_threshold": statistics.interpolate_exceedance(fractions, cutpoints, scale.top_level),
        }
        columns = {Feature.from_responses(name, "label"): values for name, values in values_by_name.items()}
        for name in [feature.name for feature in table.features if feature.group == "expected"]:
            columns[_EXPECTED_MARGIN] = table.values[name].to_numpy() - normalized_cutpoints
            other_values = table.values.drop(columns=name)
            table = FeatureTable(other_values, table.get_features(other_values.columns))
        return _append_columns(table, columns)

    def describe_fit(self) -> list[Statement]:
        texts = [
            t"Further predictors were the observation's threshold, placed midway between the adjacent response values, "
            t"its difference from the mean of the earlier responses, and the fraction of those responses above it.",
            t"Where the model regressed the outcome level or read the Gaussian process's posterior mean, that was "
            t"measured from this threshold.",
        ]
        return [Statement(Topic.FEATURES, text, "predictors") for text in texts]

    def _compute_cutpoints(self, rows: pd.DataFrame) -> np.ndarray:
        return statistics.compute_cutpoints(rows["threshold"].to_numpy(), rows[statistics.LEVEL_STEP].to_numpy())


def _append_columns(table: FeatureTable, columns: FeatureColumns) -> FeatureTable:
    appended = FeatureTable.from_columns(columns, len(table.values))
    return FeatureTable.concatenate_columns(
        [table, appended.replace_values(appended.values.set_axis(table.values.index))]
    )
