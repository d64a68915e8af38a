"""The `Features` factor, which builds the enabled feature blocks and extracts them for a study.

A user-defined block must first pass a truncation test for data leakage: deleting all records from time t on must not
change a feature at t.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from stresspipe.data.row_times import INPUT_TIME_COLUMN, get_input_times
from stresspipe.data.study import Participant, Study
from stresspipe.errors import UserError
from stresspipe.factor import Factor
from stresspipe.sensors.streams import Stream
from stresspipe.steps.features.autoregressive import ResponseHistory
from stresspipe.steps.features.blocks import (
    Block,
    ContextResponses,
    Current,
    DayWindows,
    ImmediatePast,
    Sleep,
    StudyBlock,
    Survey,
    TimeOfWeek,
    WindowMinutes,
)
from stresspipe.steps.features.physiology import SIGNAL_GROUPS, Physiology, SignalGroup
from stresspipe.steps.features.routine import Routine
from stresspipe.steps.features.table import Feature, FeatureMatrices, FeatureSource, FeatureTable
from stresspipe.utils.methods import Statement, Topic, describe_component
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import collect_leakage_reasons

_MAX_TESTED_PARTICIPANTS = 3
_CUTOFF_QUANTILES = np.linspace(0.25, 0.9, 8)
_MAX_FEATURE_CELL_COUNT = 5 * 10**8
_DayWindowMode = Literal["none", "epochs", "whole"]


class Features(Factor):
    """Feature extraction: a list of feature blocks, with an option for each built-in one.

    Parameters
    ----------
    sensors : bool, default True
        If False, `current`, `window_minutes`, `today` and `yesterday` are disabled.
    current : bool, default True
        The time of week, and each stream's latest value.
    window_minutes : float, list of float or None, default 15
        The lengths of the windows that end at the prediction time.
    today, yesterday : {"none", "epochs", "whole"}, default "none"
        Statistics of that day, as six 3-hour epochs or as one window.
    sleep : bool, default False
        The duration and onset of the main sleep period.
    survey : bool, default False
        The participant survey.
    context : bool, default False
        The context responses of the same EMA record, which are not available before the target.
    last_label : bool, default False
        Whether the previous response was high. It depends on the fitted threshold, so each fold adds it.
    answers : bool, default False
        Autoregressive features of earlier responses. Each fold fits a Gaussian process, and adds its outputs.
    routine : bool, default False
        The current state, location and sensor values relative to the participant's history.
    physiology : bool, or sequence of {"pulse", "conductance", "temperature", "movement"}, default False
        Physiological signals over the last seconds and minutes, also relative to the participant's history.
    absolute_physiology : bool, default True
        If False, only the relative physiology features are extracted.
    extra : sequence of Block
        Further blocks.
    """

    sensors: bool = True
    current: bool = True
    window_minutes: WindowMinutes | list[WindowMinutes] | None = 15
    today: _DayWindowMode = "none"
    yesterday: _DayWindowMode = "none"
    sleep: bool = False
    survey: bool = False
    context: bool = False
    last_label: bool = False
    answers: bool = False
    routine: bool = False
    physiology: bool | Sequence[SignalGroup] = False
    absolute_physiology: bool = True
    extra: Sequence[Block] = ()

    def __post_init__(self) -> None:
        if not (self.build_blocks() or self.last_label):
            raise UserError("Every feature block is disabled. Enable at least one, such as features.answers=true.")

    def get_leakage_reasons(self) -> list[str]:
        return collect_leakage_reasons(self.build_blocks())

    def list_leaky_predictors(self) -> list[str]:
        """Name, as noun phrases, the features of the user-defined blocks that declare data leakage."""
        leaky_blocks = (block for block in self.extra if block.get_leakage_reasons())
        return [f"those of {type(block).__name__}" for block in leaky_blocks]

    def describe_user_blocks(self) -> list[Statement]:
        """Name the user-defined blocks, whose features cannot be described from their names."""
        return [
            statement
            for block in filter(_is_user_defined, self.extra)
            for statement in describe_component(block, Topic.FEATURES, "source of further predictors")
        ]

    def build_blocks(self) -> list[Block | StudyBlock]:
        """Build the enabled blocks, in column order."""
        blocks: list[Block | StudyBlock] = []
        if self.survey:
            blocks.append(Survey())
        if self.context:
            blocks.append(ContextResponses())
        if self.sensors:
            blocks += self._build_sensor_blocks()
        if self.sleep:
            blocks.append(Sleep())
        if self.routine:
            blocks.append(Routine())
        if self.physiology:
            groups = SIGNAL_GROUPS if self.physiology is True else self.physiology
            blocks.append(Physiology(groups=groups, absolute=self.absolute_physiology))
        if self.answers:
            blocks.append(ResponseHistory())
        return [*blocks, *self.extra]

    @property
    def reads_sensors(self) -> bool:
        """Whether any block reads sensor data."""
        return any(isinstance(block, Block) and block.reads_sensors for block in self.build_blocks())

    @property
    def reads_answers(self) -> bool:
        """Whether any feature depends on earlier responses."""
        return self.last_label or any(isinstance(block, Block) and block.reads_answers for block in self.build_blocks())

    def get_gaussian_process_block(self) -> ResponseHistory | None:
        """Return the first block that requests Gaussian process features, or None."""
        return next(
            (block for block in self.build_blocks() if isinstance(block, ResponseHistory) and block.use_filter), None
        )

    def extract(
        self, study: Study, rows: pd.DataFrame, execution_context: ExecutionContext | None = None
    ) -> pd.DataFrame:
        """Compute the features at the prediction times in `rows`.

        Parameters
        ----------
        study : Study
        rows : DataFrame
            The columns `participant`, and `time` in Unix milliseconds. Rows may be in any order. With the column
            `input_time`, the features are those of that time, except the time of day and of week.
        execution_context : ExecutionContext, optional
            The cache and the number of parallel jobs.

        Returns
        -------
        DataFrame of shape (len(rows), feature_count)
            Float32 numeric features and boolean binary features, with the index of `rows`.
        """
        return self.extract_table(study, rows, execution_context).values

    def extract_table(
        self,
        study: Study,
        rows: pd.DataFrame,
        execution_context: ExecutionContext | None = None,
        check_leakage: bool = True,
    ) -> FeatureTable:
        """Compute the features as `extract` does, with the metadata of each column.

        With `check_leakage`, user-defined blocks must first pass the truncation test.
        """
        tables, participant_blocks = [FeatureTable.from_columns({}, len(rows))], []
        for block in self.build_blocks():
            if isinstance(block, StudyBlock):
                tables.append(block.extract(study, rows))
            else:
                block.check_applicable(study)
                participant_blocks.append(block)
        if participant_blocks and len(rows):
            execution_context = execution_context or ExecutionContext()
            tables.append(_extract_by_participant(participant_blocks, study, rows, execution_context, check_leakage))
        table = FeatureTable.concatenate_columns(tables)
        return table.replace_values(table.values.set_axis(rows.index))

    def _build_sensor_blocks(self) -> list[Block]:
        window_lengths = self.window_minutes if isinstance(self.window_minutes, list) else [self.window_minutes]
        blocks: list[Block] = [TimeOfWeek(), Current()] if self.current else []
        blocks += [ImmediatePast(minutes=minutes) for minutes in dict.fromkeys(window_lengths) if minutes]
        if self.today != "none":
            blocks.append(DayWindows(day="today", epochs=self.today == "epochs"))
        if self.yesterday != "none":
            blocks.append(DayWindows(day="yesterday", epochs=self.yesterday == "epochs"))
        return blocks


def _extract_by_participant(
    blocks: list[Block], study: Study, rows: pd.DataFrame, execution_context: ExecutionContext, check_leakage: bool
) -> FeatureTable:
    """Extract all `blocks` for one participant at a time, so that their streams are loaded once and then released."""
    cache = execution_context.cache
    sorted_rows = rows[["participant"]].assign(time=get_input_times(rows).to_numpy()).reset_index(drop=True)
    sorted_rows = sorted_rows.sort_values(["participant", "time"])
    indices_by_participant, input_times = sorted_rows.groupby("participant").indices, sorted_rows["time"].to_numpy()
    times_by_participant = {
        participant: input_times[indices] for participant, indices in indices_by_participant.items()
    }
    all_target_times = rows["time"].to_numpy()[sorted_rows.index] if INPUT_TIME_COLUMN in rows else None

    for block in blocks if check_leakage else ():
        if _is_user_defined(block) and not block.get_leakage_reasons():
            key = cache.make_key("leakage test", study.cache_key, block, input_times)
            cache.get_or_compute(key, partial(_check_no_leakage, block, study, times_by_participant))

    def extract_blocks(participant: Participant) -> list[FeatureMatrices]:
        times, matrices = times_by_participant[participant.participant], []
        row_indices = indices_by_participant[participant.participant]
        target_times = None if all_target_times is None else all_target_times[row_indices]
        # With no sensor files to read, computing is faster than a cache lookup.
        uses_cache = study.sensors and cache.directory
        input_key = cache.make_key(participant.sensor_cache_key, times, target_times) if uses_cache else None
        for block in blocks:
            compute = partial(_extract_matrices, block, participant, times, target_times)
            key = input_key and cache.make_key(
                "features", input_key, block, participant.response_cache_key if block.reads_answers else None
            )
            matrices.append(cache.get_or_compute(key, compute) if key else compute())
            _check_table_size(len(rows), sum(len(chunk.features) for chunk in matrices))
        participant.clear_stream_cache()
        return matrices

    results = execution_context.run_in_threads(
        extract_blocks,
        study.get_participants(list(times_by_participant)),
        "Extracting features",
        is_serial=not study.sensors,
    )
    table = FeatureTable.concatenate_columns(
        [FeatureTable.from_matrices(list(chunks)) for chunks in zip(*results, strict=True)]
    )
    if sorted_rows.index.is_monotonic_increasing:
        return table
    return table.replace_values(table.values.set_axis(sorted_rows.index).sort_index())


def _extract_matrices(
    block: Block, participant: Participant, times: np.ndarray, target_times: np.ndarray | None
) -> FeatureMatrices:
    """Extract one block for one participant at the input `times`, and its clock features at any `target_times`.

    A feature that has only a name gets default metadata.
    """
    source: FeatureSource = "answers" if block.reads_answers else "other"
    columns = {
        key if isinstance(key, Feature) else Feature(source, str(key)): np.asarray(values)
        for key, values in block.extract(participant, times).items()
    }
    if target_times is not None:
        columns |= block.extract_clock(participant, target_times)
    return FeatureMatrices.from_columns(columns, len(times))


def _check_table_size(row_count: int, feature_count: int) -> None:
    if row_count * feature_count > _MAX_FEATURE_CELL_COUNT:
        raise UserError(
            f"{row_count:,} rows of {feature_count:,} features exceed the limit of {_MAX_FEATURE_CELL_COUNT:,} values."
        )


def _is_user_defined(block: Block) -> bool:
    """Return whether the class of `block` is defined outside this package."""
    return not type(block).__module__.startswith("stresspipe.")


def _check_no_leakage(block: Block, study: Study, times_by_participant: dict[str, np.ndarray]) -> bool:
    """Run the truncation test of `block` on the participants with the most rows. Raise UserError if it fails.

    `times_by_participant` holds sorted prediction times in Unix milliseconds.
    Returns True, so that the cache can record a pass.
    """
    participant_ids = sorted(times_by_participant, key=lambda key: -len(times_by_participant[key]))
    for participant in study.get_participants(participant_ids[:_MAX_TESTED_PARTICIPANTS]):
        times = times_by_participant[participant.participant]
        features = _extract_features(block, participant, times)
        # A nondeterministic feature differs between any two calls, so it cannot be tested.
        features = features.drop(columns=_find_changed_columns(features, _extract_features(block, participant, times)))
        for cutoff in np.unique(np.quantile(times, _CUTOFF_QUANTILES, method="higher")):
            earlier_times = times[times <= cutoff]
            truncated = _extract_features(block, _truncate_participant(participant, cutoff), earlier_times)
            if changed_columns := _find_changed_columns(features[: len(earlier_times)], truncated):
                raise UserError(
                    f"The feature '{changed_columns[0]}' of {type(block).__name__} leaks future data: for participant "
                    f"'{participant.participant}', its value changes when the records from its prediction time on are "
                    "deleted. Use only earlier records, or declare the leakage in the block's `get_leakage_reasons`."
                )
    return True


def _extract_features(block: Block, participant: Participant, times: np.ndarray) -> pd.DataFrame:
    columns = block.extract(participant, times)
    return pd.DataFrame({getattr(key, "name", key): np.asarray(values, float) for key, values in columns.items()})


def _find_changed_columns(expected: pd.DataFrame, actual: pd.DataFrame) -> list[str]:
    """Find the columns that differ. A column that is absent from `actual` equals one of zeros or missing values."""
    expected = expected.assign(**{name: expected[name].replace(0, np.nan) for name in expected if name not in actual})
    actual = actual.reindex(index=expected.index, columns=expected.columns)
    is_equal = np.isclose(expected.to_numpy(), actual.to_numpy(), rtol=1e-5, equal_nan=True).all(axis=0)
    return list(expected.columns[~is_equal])


def _truncate_participant(participant: Participant, cutoff: int) -> Participant:
    """Copy a participant and their study without any record from `cutoff` on."""
    study = participant.study.select_responses(
        participant.study.reports.index[participant.study.reports["time"] < cutoff]
    )
    if (prompt_log := study.prompt_log) is not None:
        times = prompt_log[["sent", "answered"]].where(lambda times: times < cutoff)
        prompt_log = prompt_log.assign(**times).dropna(subset=list(times), how="all")
    study = study.copy_with(
        prompt_log=prompt_log,
        unanswered=study.unanswered[study.unanswered["time"] < cutoff],
        sensors={name: tables.truncate(cutoff) for name, tables in study.sensors.items()},
    )
    truncated = replace(participant, study=study, reports=participant.reports[participant.reports["time"] < cutoff])
    if "streams" in vars(participant):
        truncated.streams = {name: _truncate_stream(stream, cutoff) for name, stream in participant.streams.items()}
    return truncated


def _truncate_stream(stream: Stream, cutoff: int) -> Stream:
    """Copy `stream` without any record from `cutoff` on."""
    row_count = np.searchsorted(stream.times, cutoff)
    arrays: dict[str, Any] = {name: value for name, value in vars(stream).items() if isinstance(value, np.ndarray)}
    return replace(stream, **{name: values[:row_count] for name, values in arrays.items()})
