"""A reader of the feature tables that RAPIDS writes, which have a row for each time segment."""

from typing import IO

import pandas as pd

from stresspipe.factor import Factor
from stresspipe.io.delimited import infer_separator
from stresspipe.sensors.base import Columns

_SEGMENT_LABEL, _SEGMENT_END = "local_segment_label", "local_segment_end_datetime"
# Two periodic segments with a common end give 0.5. Event segments share an end only by coincidence.
_MAX_SHARED_END_FRACTION = 0.25


class RapidsSegments(Factor):
    """Reader of a RAPIDS feature table. A file without segment columns gives an empty table.

    The table has the columns `pid` and `end`, and a column `feature:segment` for each feature and type of segment.
    """

    def read(self, name: str, file: IO[bytes]) -> pd.DataFrame:
        header = file.readline()
        if _SEGMENT_END.encode() not in header.lower():
            return pd.DataFrame()
        file.seek(0)
        separator = infer_separator(header.decode(errors="ignore").strip(), Columns(texts=(_SEGMENT_END,)))
        names = pd.read_csv(file, sep=separator, nrows=0).columns.str.strip()
        names = names.where(~names.str.lower().str.match("pid$|local_segment"), names.str.lower())
        file.seek(0)
        table = pd.read_csv(file, sep=separator, header=0, names=names, dtype={"pid": str, _SEGMENT_LABEL: str})
        if missing := {_SEGMENT_LABEL, _SEGMENT_END} - set(table):
            raise ValueError(f"it has no column '{min(missing)}', which a RAPIDS feature table requires.")
        features = table.loc[:, ~table.columns.str.startswith("local_segment") & (table.columns != "pid")]
        features = features.loc[:, [_is_mostly_numeric(column) for _, column in features.items()]]
        segments = _infer_segment_names(
            table.reindex(columns=["pid", _SEGMENT_LABEL, _SEGMENT_END]).dropna(subset=[_SEGMENT_LABEL, _SEGMENT_END])
        )
        row_keys = table.filter(["pid"]).assign(end=table[_SEGMENT_END])
        return pd.concat(
            [
                row_keys,
                *(segment_features.add_suffix(f":{label}") for label, segment_features in features.groupby(segments)),
            ],
            axis=1,
        )


def _is_mostly_numeric(column: pd.Series) -> bool:
    """Return whether most values are numbers. Those with a decimal comma are text here, and are converted later."""
    if column.dtype.kind in "iuf":
        return True
    return bool(column.dropna().astype("str").str.fullmatch(r"\s*-?[\d.,]+([eE][+-]?\d+)?\s*").mean() > 0.5)


def _infer_segment_names(table: pd.DataFrame) -> pd.Series:
    """Infer each row's segment name: its label, without a trailing number that only counts instances.

    Event segments (`survey1`, `survey2`) and frequency segments (`thirtyminutes0017`) are numbered instances. Periodic
    segments (`last7`, `last14`) are not: each recurs at one time of day, or shares its end with the others.
    """
    rows = table.astype("str").fillna({"pid": ""}).drop_duplicates()
    labels = rows[_SEGMENT_LABEL]
    stems = labels.str.replace(r"\d+$", "", regex=True)
    has_fixed_time_of_day = rows[_SEGMENT_END].str[11:].groupby([rows["pid"], labels]).transform("nunique") == 1
    is_recurring = (rows.duplicated(["pid", _SEGMENT_LABEL]) & has_fixed_time_of_day).groupby(stems).transform("any")
    shared_end_fraction = (
        rows.assign(stem=stems).duplicated(["pid", "stem", _SEGMENT_END]).groupby(stems).transform("mean")
    )
    names = stems.mask(is_recurring, labels.str.replace(r"\d{4}$", "", regex=True))
    names = names.mask(shared_end_fraction > _MAX_SHARED_END_FRACTION, labels)
    return table[_SEGMENT_LABEL].map(dict(zip(labels, names, strict=True)))
