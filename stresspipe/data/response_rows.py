"""Parsing of the response tables into one row per EMA prompt, with its participant, time, response level and items.

A labelled time span, such as a protocol block or a marked episode, becomes one row per prediction time within it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from stresspipe.data.calendar import encode_days_and_beeps
from stresspipe.data.rows import TimeColumnSpec, TypedRows, read_rows, roll_over_midnight
from stresspipe.data.scale import Scale, coerce_to_floats
from stresspipe.data.spec import DataSpec, ResponseColumns, SpanSampling
from stresspipe.errors import UserError
from stresspipe.io.columns import check_decimal_commas, mask_filled_rows, to_text
from stresspipe.io.files import DataFile, NamedFrame, Table, TablesByParticipant, list_tables, wrap_read_errors
from stresspipe.io.headers import MISSING_VALUE_MARKERS, count_matching_columns, list_aliases, split_aliases
from stresspipe.io.tables import merge_aliases
from stresspipe.io.timezones import MISSING_TIMESTAMP
from stresspipe.sensors.base import Columns, normalize_text
from stresspipe.sensors.streams import DAY, HOUR, SECOND

# The start time of a sample's span, and the seconds from the start of its session's first span to the sample.
SPAN_COLUMN, ELAPSED_COLUMN = "span", "elapsed"
_END_COLUMN = "end"
# A longer gap between two spans starts a new session.
_MAX_SESSION_GAP_MS = 3 * HOUR
_BOOLEAN_CODES = {"true": "1", "false": "0", "yes": "1", "no": "0"}
OTHER_FORMS, _UNTIMED_RESPONSES = "rows of other forms", "responses without a time"
FORM_COLUMN, SENT_COLUMN = "form", "sent"
_MAX_RESPONSE_COUNT, _MAX_RESPONSE_BYTES = 2_000_000, 10**9
# The time from a participant's first response to their last.
_MAX_RECORD_YEARS = 15
_MAX_RECORD_MS = _MAX_RECORD_YEARS * 365.25 * DAY
_LOCAL_TIME_COLUMN = "local time"
_MPATH_OFFSET_COLUMN, _MPATH_FORM_COLUMN = "timeZoneOffset", "questionListName"
_MPATH_TIME_COLUMNS = ("timestampstart", "timestampstop", "timestampsent", "timestampscheduled")
# A reminder's row has the time of its original prompt, and a self-initiated questionnaire has no scheduled time.
_MPATH_PROMPT_COLUMNS = ("timeStampSent", "originalTimeStampSent", "timeStampScheduled")


@runtime_checkable
class StudyFileReader(Protocol):
    """A reader that receives all of a study's response files at once."""

    def read_study(
        self, participants: Iterable[Iterable[tuple[str, bytes]]], known_texts: Sequence[str]
    ) -> list[dict[str, pd.DataFrame]]:
        """Read every participant's response files.

        Parameters
        ----------
        participants : iterable of iterable of (str, bytes)
            For each participant, the path and content of each file.
        known_texts : sequence of str
            The study's column names and scale labels, for formats that alter their text.

        Returns
        -------
        list of dict of str to DataFrame
            For each participant, the tables by path.
        """
        ...


def read_prompts(spec: DataSpec, tables: TablesByParticipant) -> tuple[pd.DataFrame, Counter[str]]:
    """Read one row per prompt, or per prediction time of a span. Return the rows and the dropped row count by rule."""
    _check_response_file_size(tables)
    names, reader = spec.columns, _PromptReader(spec)
    for participant, participant_tables in _read_files_together(spec, tables).items():
        requested = _list_prompt_columns(spec, include_id=not participant)
        time_spec = TimeColumnSpec(
            options=spec.get_timestamp_options(),
            date_column=names.date,
            participant=participant,
            id_column=None if participant else names.participant,
            end_column=names.end,
            prompt_column=names.prompt,
            default_time_of_day_ms=spec.completion_time_ms,
        )
        codes = [*spec.unanswered, *spec.get_missing_codes()]
        preprocess = partial(
            merge_aliases, names=requested.names, exclusive_names=names.response_signs, missing_codes=codes
        )
        for table in participant_tables:
            for rows in read_rows(table, spec, requested, time_spec, preprocess=preprocess):
                reader.add_rows(rows, participant)
    prompts = reader.concatenate_prompts()
    if names.start and len(prompts):
        prompts = _sample_spans(prompts, spec.spans)
    # The reader has checked each chunk, to name the cell, but a record may be split over several tables.
    if (outlier_index := _find_time_outlier(prompts)) is not None:
        participant = prompts.loc[outlier_index, "participant"]
        raise UserError(f"The responses of '{participant}' span more than the limit of {_MAX_RECORD_YEARS} years.")
    return prompts, +reader.dropped


def get_item_columns(names: ResponseColumns) -> dict[str, str]:
    """Map internal column names, which cannot collide with the user's, to the names of the numeric items."""
    return {f"item {index}": name for index, name in enumerate(names.item_names)}


def get_context_columns(names: ResponseColumns) -> dict[str, str]:
    """Map internal column names, which cannot collide with the user's, to the names of the context items."""
    return {f"context {index}": name for index, name in enumerate(dict.fromkeys(names.context))}


def _check_response_file_size(tables: TablesByParticipant) -> None:
    files = [table for table in list_tables(tables) if isinstance(table, DataFile) and not table.member]
    if sum(file.size for file in files) > _MAX_RESPONSE_BYTES:
        raise UserError(
            f"The response files exceed the limit of {_MAX_RESPONSE_BYTES / 1e9:g} GB. "
            "Check that data.files matches no sensor files."
        )


def _read_files_together(spec: DataSpec, tables: TablesByParticipant) -> TablesByParticipant:
    """Replace the files by their tables if `spec.reader` is a `StudyFileReader`.

    Tables without a response column belong to other surveys, and are dropped.
    """
    if not isinstance(spec.reader, StudyFileReader):
        return tables
    columns = spec.columns
    names = [spec.headers.get(name, name) for name in (*columns.response_signs, *columns.items, *columns.context)]
    known_texts = [*(alias for name in names for alias in split_aliases(name)), *spec.response_scale.codes]
    frames = spec.reader.read_study(map(_read_contents, tables.values()), known_texts)
    response_columns = spec.map_to_headers(Columns(texts=tuple(columns.response_signs)))
    return {
        participant: [
            NamedFrame(path, frame)
            for path, frame in frames_by_path.items()
            if count_matching_columns(frame.columns, response_columns)
        ]
        for participant, frames_by_path in zip(tables, frames, strict=True)
    }


def _read_contents(tables: list[Table]) -> Iterator[tuple[str, bytes]]:
    """Yield each file's path and content."""
    for table in tables:
        if not isinstance(table, DataFile):
            raise UserError(f"{table} is in memory, and data.reader reads only files.")
        with wrap_read_errors(table), table.open(in_memory=True) as file:
            content = file.read()
        yield str(table), content


def _list_prompt_columns(spec: DataSpec, include_id: bool) -> Columns:
    """List the columns to read from a response table, with their aliases as optional columns."""
    names = spec.columns
    response_columns, form_columns = tuple(names.response_signs), (names.form,) if names.form else ()
    id_columns, day_columns = [names.participant] if include_id else [], [names.day] if names.day else []
    mpath_columns = [name for name in _list_mpath_prompt_columns(names) if name not in (names.time, names.prompt)]
    time_columns = dict.fromkeys(filter(None, (*names.time_columns, names.prompt, *mpath_columns)))
    requested = Columns(
        texts=(
            _MPATH_OFFSET_COLUMN,
            *form_columns,
            *response_columns,
            *names.items,
            *names.context,
            *id_columns,
            *day_columns,
        ),
        numbers=(names.beep,) if names.beep else (),
        instants=() if names.day else tuple(time_columns),
        optional=(
            _MPATH_OFFSET_COLUMN,
            *mpath_columns,
            # A subset of an m-Path export may lack m-Path's form column. Any other form column is required.
            *(name for name in form_columns if name == _MPATH_FORM_COLUMN),
            *((*response_columns, *names.items) if spec.skip_files_without_columns else ()),
            *([names.time] if names.date and spec.completed_at else []),
        ),
    )
    aliases = tuple(alias for alias in list_aliases(requested.names) if alias not in requested.names)
    return requested + Columns(texts=aliases, optional=aliases)


def _list_mpath_prompt_columns(names: ResponseColumns) -> tuple[str, ...]:
    """List m-Path's prompt time columns, if the responses have its timestamps and `names.prompt` is no other column."""
    is_mpath = names.time.casefold() in _MPATH_TIME_COLUMNS and names.prompt in (None, _MPATH_PROMPT_COLUMNS[0])
    return _MPATH_PROMPT_COLUMNS if is_mpath else ()


def _get_sent_times(frame: pd.DataFrame, names: ResponseColumns) -> pd.Series | None:
    """Return when each row's prompt was first sent, or None if no column has that. It may be `MISSING_TIMESTAMP`."""
    if not (mpath_columns := _list_mpath_prompt_columns(names)):
        return frame[names.prompt] if names.prompt else None
    sent, original, scheduled = (frame[name] for name in mpath_columns)
    is_self_initiated = (scheduled == MISSING_TIMESTAMP) & (scheduled != MISSING_TIMESTAMP).any()
    return original.where(original != MISSING_TIMESTAMP, sent.mask(is_self_initiated, MISSING_TIMESTAMP))


@dataclass
class _PromptReader:
    """Accumulates the prompts of each chunk of each response table."""

    spec: DataSpec
    dropped: Counter[str] = field(default_factory=Counter)
    _frames: list[pd.DataFrame] = field(default_factory=list)
    _row_count: int = 0
    _untimed_error: UserError | None = None

    def add_rows(self, rows: TypedRows, participant: str | None) -> None:
        """Append the prompts among `rows`. `participant` is the id in the file's path, or None if a column has it."""
        prompts = self._convert_rows(rows, participant)
        self._frames.append(prompts[self._mask_prompts(rows, prompts)])
        self.dropped += rows.dropped
        self._row_count += len(self._frames[-1])
        if self._row_count > _MAX_RESPONSE_COUNT:
            raise UserError(
                f"The study's responses exceed the limit of {_MAX_RESPONSE_COUNT:,}. "
                "Check that data.files matches no sensor files."
            )

    def concatenate_prompts(self) -> pd.DataFrame:
        """Concatenate the chunks. Raise UserError if most responses have no time, which indicates a wrong column."""
        if not self._frames:
            return pd.DataFrame({"participant": pd.Series(dtype="str"), "time": 0, "level": 0.0, "offset": 0.0})
        prompts = pd.concat(self._frames, ignore_index=True)
        if self._untimed_error and self.dropped[_UNTIMED_RESPONSES] > prompts["level"].count():
            raise self._untimed_error
        return self._correct_dates(prompts) if self.spec.columns.date else prompts

    def _convert_rows(self, rows: TypedRows, participant: str | None) -> pd.DataFrame:
        """Convert the configured columns of `rows` to the internal columns of a prompt."""
        spec, names, frame = self.spec, self.spec.columns, rows.frame
        if (
            names.time.casefold() in _MPATH_TIME_COLUMNS
            and frame[_MPATH_OFFSET_COLUMN].notna().any()
            and not spec.timezone_column
        ):
            raise UserError(
                f"{rows.table.origin} is from m-Path, whose timestamps are in local time. Set data.format=mpath."
            )
        columns = {
            "participant": participant or frame[names.participant].astype("str"),
            "time": encode_days_and_beeps(rows.table, frame, names.day, names.beep, spec.get_timestamp_options())
            if names.day
            else frame[names.time_columns[0]],
            "level": _parse_response_levels(rows, spec),
            "offset": np.nan if rows.utc_offsets is None else rows.utc_offsets,
        }
        if names.start and names.end:
            columns[_END_COLUMN] = _validate_span_ends(rows, names.start, names.end)
        if names.prompt:
            columns["delay"] = frame[names.time] - frame[names.prompt].where(frame[names.prompt] != MISSING_TIMESTAMP)
        if (sent_times := _get_sent_times(frame, names)) is not None:
            columns[SENT_COLUMN] = sent_times
        if names.date:
            columns[_LOCAL_TIME_COLUMN] = MISSING_TIMESTAMP if rows.local_times is None else rows.local_times
        if names.form:
            columns[FORM_COLUMN] = frame[names.form].astype("str")
        columns |= {column: _parse_item_values(rows, name, spec) for column, name in get_item_columns(names).items()}
        columns |= {column: frame[name].astype("str") for column, name in get_context_columns(names).items()}
        return pd.DataFrame(columns, frame.index)

    def _mask_prompts(self, rows: TypedRows, prompts: pd.DataFrame) -> pd.Series:
        """Validate `prompts` and return a mask of the rows to keep. Count the other rows unless they are empty."""
        names, table = self.spec.columns, rows.table
        response_column = next(iter(names.response_signs))
        is_answered, has_time = prompts["level"].notna(), prompts["time"] != MISSING_TIMESTAMP
        if (is_id_missing := is_answered & has_time & prompts["participant"].isna()).any():
            raise table.make_cell_error(
                response_column, is_id_missing.idxmax(), f"has no '{names.participant}' in its row."
            )
        if (outlier_index := _find_time_outlier(prompts)) is not None:
            problem = (
                f"is far from this participant's other responses, which may span at most {_MAX_RECORD_YEARS} years."
            )
            raise table.make_cell_error(names.time_columns[0], outlier_index, problem)
        if (is_untimed := is_answered & ~has_time).any():
            problem = f"has no '{"' or '".join(names.time_columns)}' in its row, and neither have most responses."
            self._untimed_error = self._untimed_error or table.make_cell_error(
                response_column, is_untimed.idxmax(), problem
            )
            self.dropped[_UNTIMED_RESPONSES] += int(is_untimed.sum())
        candidate_mask = np.zeros(len(table.columns[response_column]), dtype=bool)
        candidate_mask[prompts.index[~is_answered & ~has_time]] = True
        is_unanswered = mask_filled_rows(table, candidate_mask)
        if self.spec.other_forms:
            is_other_form = is_unanswered & np.asarray(to_text(table, names.time_columns[0]).is_null())
            self.dropped[OTHER_FORMS] += int(is_other_form.sum())
            is_unanswered &= ~is_other_form
        return has_time | is_unanswered[prompts.index]

    def _correct_dates(self, prompts: pd.DataFrame) -> pd.DataFrame:
        """Apply `roll_over_midnight` to each participant's prompts, and drop the column of local times."""
        spec, local_times = self.spec, prompts[_LOCAL_TIME_COLUMN].to_numpy()
        names = [name for name in ("time", _END_COLUMN, SENT_COLUMN) if name in prompts]
        columns = {name: prompts[name].to_numpy(copy=True) for name in names}
        for participant, row_indices in prompts.groupby("participant").indices.items():
            timezone = spec.files_timezone or spec.timezones.get(participant, spec.timezone or "UTC")
            times = {name: column[row_indices] for name, column in columns.items()}
            times = roll_over_midnight(times, local_times[row_indices], timezone, prefer_later=False)
            for name, column in columns.items():
                column[row_indices] = times[name]
        return prompts.drop(columns=_LOCAL_TIME_COLUMN).assign(**columns)


def _find_time_outlier(prompts: pd.DataFrame) -> int | None:
    """Find the row label of the most outlying response in a record longer than `_MAX_RECORD_MS`, or return None."""
    times = prompts["time"].to_numpy()
    is_response = (times != MISSING_TIMESTAMP) & ~np.isnan(prompts["level"].to_numpy())
    if not is_response.any() or np.ptp(times[is_response]) <= _MAX_RECORD_MS:
        return None
    responses = prompts[is_response]
    records = responses.groupby("participant")["time"]
    is_too_long = records.transform("max") - records.transform("min") > _MAX_RECORD_MS
    deviations = (responses["time"] - responses["time"].median()).abs()
    return int(deviations[is_too_long].idxmax()) if is_too_long.any() else None


def _parse_response_levels(rows: TypedRows, spec: DataSpec) -> pd.Series:
    """Parse each row's response level: the mean of its answered items after reverse scoring, or NaN if it has none."""
    scale, levels_by_item = spec.response_scale, {}
    for name, sign in spec.columns.response_signs.items():
        categories = _list_normalized_categories(rows, name)
        category_levels = scale.convert_to_levels(categories, interpolate=scale.takes_decimals)
        if scale.takes_decimals and rows.table.dot_is_thousands_mark is False:
            check_decimal_commas(rows.table, rows.frame[name])
        levels = _map_categories_to_rows(rows, name, category_levels, spec.unanswered, _describe_off_scale_value(scale))
        levels_by_item[name] = levels if sign > 0 else scale.reverse_levels(levels)
    return pd.DataFrame(levels_by_item, rows.frame.index).mean(axis=1)


def _parse_item_values(rows: TypedRows, name: str, spec: DataSpec) -> np.ndarray:
    """Parse the item column `name` as numbers. A label of the response scale becomes its level, and yes/no 1/0.

    Numeric `unanswered` codes are kept until the item's range over all tables is known, unless the item is part
    of the response.
    """
    check_decimal_commas(rows.table, rows.frame[name])
    categories = _list_normalized_categories(rows, name)
    levels = spec.response_scale.convert_to_levels(categories, interpolate=False)
    numbers = coerce_to_floats(categories)
    booleans = coerce_to_floats([_BOOLEAN_CODES.get(category, "") for category in categories])
    category_values = np.select([np.isfinite(numbers), np.isfinite(levels)], [numbers, levels], booleans)
    codes = [
        code for code in spec.unanswered if name in spec.columns.response_signs or np.isnan(coerce_to_floats([code])[0])
    ]
    problem = "is not a number. Categorical items belong in data.columns.context."
    return _map_categories_to_rows(rows, name, category_values, codes, problem)


def _list_normalized_categories(rows: TypedRows, name: str) -> list[str]:
    return list(map(normalize_text, rows.frame[name].array.categories))


def _map_categories_to_rows(
    rows: TypedRows, name: str, category_values: np.ndarray, unanswered_codes: list[str], problem: str
) -> np.ndarray:
    """Look up each row's value in `category_values`, which has one value per category of the column `name`.

    Raise UserError with the text `problem` for a cell whose value is NaN and that is neither blank nor unanswered.
    """
    categories, codes = pd.Index(_list_normalized_categories(rows, name)), rows.frame[name].array.codes
    is_unanswered = categories.isin(list(map(normalize_text, unanswered_codes)))
    is_unknown = np.isnan(category_values) & ~is_unanswered & ~categories.isin(MISSING_VALUE_MARKERS)
    # An empty cell has the code -1, which selects the appended element.
    if (is_invalid := np.append(is_unknown, False)[codes]).any():
        raise rows.table.make_cell_error(name, rows.frame.index[is_invalid.argmax()], problem)
    return np.append(np.where(is_unanswered, np.nan, category_values), np.nan)[codes]


def _describe_off_scale_value(scale: Scale) -> str:
    problem = f"is not on the scale ({scale}). See data.scale and data.unanswered."
    if scale.is_numeric and not scale.takes_decimals:
        problem += f" For decimals, give the scale as a range: {scale.codes[0]}..{scale.codes[-1]}."
    return problem


def _validate_span_ends(rows: TypedRows, start_column: str, end_column: str) -> pd.Series:
    """Return the end times of the spans. Raise UserError if one is missing or is not after its start."""
    starts, ends = rows.frame[start_column], rows.frame[end_column]
    if (is_invalid := (starts != MISSING_TIMESTAMP) & (ends <= starts)).any():
        raise rows.table.make_cell_error(start_column, is_invalid.idxmax(), f"has no later '{end_column}' in its row.")
    return ends


def _sample_spans(spans: pd.DataFrame, sampling: SpanSampling) -> pd.DataFrame:
    """Expand each span, from its `time` to its `_END_COLUMN`, to one row per prediction time.

    A span that ends before its first prediction time has one sample, at its end.
    """
    spans = spans[spans["time"] != MISSING_TIMESTAMP].drop_duplicates()
    spans = spans.sort_values(["participant", "time"], ignore_index=True)
    _check_span_conflicts(spans.dropna(subset="level"))
    step_ms, skip_ms = round(sampling.every_seconds * SECOND), round(sampling.skip_seconds * SECOND)
    # Features use only data from before the prediction time, so no sample is at the start of its span.
    first_times = np.minimum(spans["time"] + (skip_ms or step_ms), spans[_END_COLUMN])
    sample_counts = (spans[_END_COLUMN] - first_times) // step_ms + 1
    if sample_counts.sum() > _MAX_RESPONSE_COUNT:
        raise UserError(
            f"The spans have {sample_counts.sum():,} prediction times, and the limit is {_MAX_RESPONSE_COUNT:,}. "
            f"Raise data.spans.every_seconds, which is {sampling.every_seconds:g}."
        )
    is_session_start = ~(spans["time"] - _compute_latest_previous_ends(spans) <= _MAX_SESSION_GAP_MS)
    session_starts = spans["time"].where(is_session_start).ffill()
    samples = (
        spans.assign(**{SPAN_COLUMN: spans["time"]}).drop(columns=_END_COLUMN).loc[spans.index.repeat(sample_counts)]
    )
    times = first_times[samples.index].to_numpy() + step_ms * samples.groupby(level=0).cumcount().to_numpy()
    elapsed_seconds = (times - session_starts[samples.index].to_numpy()) / SECOND
    return samples.assign(time=times, **{ELAPSED_COLUMN: elapsed_seconds}).reset_index(drop=True)


def _compute_latest_previous_ends(spans: pd.DataFrame) -> pd.Series:
    """Compute, for each of the sorted `spans`, the latest end of its participant's previous spans, or NaN."""
    return spans.groupby("participant")[_END_COLUMN].cummax().groupby(spans["participant"]).shift()


def _check_span_conflicts(spans: pd.DataFrame) -> None:
    """Raise UserError if overlapping spans have different levels, which would give one time two labels."""
    overlap_group_ids = (~(spans["time"] < _compute_latest_previous_ends(spans))).cumsum()
    has_conflict = spans["level"] != spans.groupby(overlap_group_ids)["level"].transform("first")
    if has_conflict.any():
        participant, time = spans.loc[has_conflict.idxmax(), ["participant", "time"]]
        start = pd.Timestamp(time, unit="ms", tz="UTC")
        raise UserError(f"The span of '{participant}' from {start} overlaps an earlier one with another label.")
