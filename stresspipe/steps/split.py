"""Step 5: cross-validation splitters with scikit-learn's interface, for both detection and forecasting.

Participants are read from `groups`, or else from the `participant` column or index level of `X`. Chronological order
is read from `time`, or else is the row order.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from string.templatelib import Template
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from annotated_types import Interval
from numpy.typing import ArrayLike

from stresspipe.data.collection import STUDY_COLUMN
from stresspipe.data.response_rows import SPAN_COLUMN
from stresspipe.data.row_times import INPUT_TIME_COLUMN, TARGETS_END_COLUMN, get_input_times
from stresspipe.errors import NotApplicable, UserError
from stresspipe.factor import Factor, ProperFraction
from stresspipe.steps.horizon import WINDOW_RESPONSE_COUNT
from stresspipe.utils.methods import Statement, Topic, describe_component
from stresspipe.utils.protocols import Splitter, collect_leakage_reasons, compute_requested_metadata

_FoldCount = Annotated[int, Interval(ge=2, le=100)]
_MAX_LOSO_PARTICIPANTS = 1000
_MAX_FOLDS = 1000
_METADATA_COLUMNS = ("participant", "time", INPUT_TIME_COLUMN, TARGETS_END_COLUMN, STUDY_COLUMN)


class Fold(NamedTuple):
    """One cross-validation fold.

    Attributes
    ----------
    train, test : ndarray of int
        The positional indices of the training rows and of the test rows.
    """

    train: np.ndarray
    test: np.ndarray

    @classmethod
    def from_masks(cls, train_mask: ArrayLike, test_mask: ArrayLike) -> Fold:
        """Build a fold from two boolean masks over the rows."""
        return cls(np.flatnonzero(train_mask).astype(np.int32), np.flatnonzero(test_mask).astype(np.int32))


class BaseSplitter(Factor, ABC):
    """Base class of cross-validation splitters. Subclasses implement `_iter_folds`."""

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def split(self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Iterator[Fold]:
        """Generate the folds.

        Parameters
        ----------
        X : array-like of shape (row_count, feature_count)
            Only `participant`, `time`, `input_time`, `targets_end` and `study` are read, as columns or index levels.
        y : array-like of shape (row_count,), optional
            The labels to stratify by.
        groups : array-like of shape (row_count,), optional
            The participant of each row, which overrides that in `X`.

        Returns
        -------
        iterator of Fold
        """
        rows = _extract_row_metadata(X, groups)
        return self._iter_folds(rows, np.zeros(len(rows)) if y is None else np.asarray(y))

    def get_n_splits(self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> int:
        """Count the folds that `split` generates for the same arguments."""
        return sum(1 for _ in self.split(X, y, groups))

    @abstractmethod
    def _iter_folds(self, rows: pd.DataFrame, y: np.ndarray) -> Iterator[Fold]:
        """Generate the folds from the row metadata `rows`, which has at least `participant` and `time`."""


class LeaveOneSubjectOut(BaseSplitter):
    """Leave-one-subject-out (LOSO) cross-validation: each fold tests one participant and trains on all the others."""

    def _iter_folds(self, rows: pd.DataFrame, y: np.ndarray) -> Iterator[Fold]:
        participant_codes, participant_ids = pd.factorize(rows["participant"])
        _check_min_count(len(participant_ids), 2, "participants")
        if len(participant_ids) > _MAX_LOSO_PARTICIPANTS:
            raise NotApplicable(
                f"split=loso is limited to {_MAX_LOSO_PARTICIPANTS:,} participants, but the data has "
                f"{len(participant_ids):,}. Use split=group_kfold."
            )
        yield from _iter_assigned_folds(participant_codes, len(participant_ids))


class LeaveOneStudyOut(BaseSplitter):
    """Leave-one-study-out cross-validation: each fold tests one `study` of `X` and trains on all the others."""

    def _iter_folds(self, rows: pd.DataFrame, y: np.ndarray) -> Iterator[Fold]:
        if STUDY_COLUMN not in rows:
            raise NotApplicable("split=leave_one_study_out needs several studies: data=studies data.path=DIR.")
        study_codes, study_names = pd.factorize(rows[STUDY_COLUMN])
        _check_min_count(len(study_names), 2, "studies")
        yield from _iter_assigned_folds(study_codes, len(study_names))


class GroupKFold(BaseSplitter):
    """Group k-fold cross-validation: participants are assigned to folds at random, independently of their responses.

    Parameters
    ----------
    folds : int, default 5
        The number of folds.
    random_state : int, optional
        The seed of the assignment.
    """

    folds: _FoldCount = 5
    random_state: int | None = None

    def _iter_folds(self, rows: pd.DataFrame, y: np.ndarray) -> Iterator[Fold]:
        participant_codes, participant_ids = pd.factorize(rows["participant"])
        _check_min_count(len(participant_ids), self.folds, "participants")
        permutation = np.random.default_rng(self.random_state).permutation(len(participant_ids))
        fold_ids = permutation[participant_codes] % self.folds
        yield from _iter_assigned_folds(fold_ids, self.folds)


class KFold(BaseSplitter):
    """Shuffled k-fold cross-validation over rows, stratified by label.

    Parameters
    ----------
    folds : int, default 5
        The number of folds.
    random_state : int, optional
        The seed of the shuffle.
    """

    folds: _FoldCount = 5
    random_state: int | None = None

    def get_leakage_reasons(self) -> list[str]:
        return ["shuffled folds train on the test participant's later observations"]

    def _iter_folds(self, rows: pd.DataFrame, y: np.ndarray) -> Iterator[Fold]:
        _check_min_count(len(rows), self.folds, "rows")
        random_keys = np.random.default_rng(self.random_state).random(len(rows))
        stratified_order = np.lexsort((random_keys, y))
        fold_ids = np.argsort(stratified_order) % self.folds
        yield from _iter_assigned_folds(fold_ids, self.folds)


class TimeSeriesKFold(BaseSplitter):
    """Expanding-window cross-validation: each fold tests one block of every participant and trains on earlier blocks.

    Parameters
    ----------
    folds : int, default 5
        The number of folds. Each participant's rows are divided into `folds + 1` chronological blocks.
    """

    folds: _FoldCount = 5

    def _iter_folds(self, rows: pd.DataFrame, y: np.ndarray) -> Iterator[Fold]:
        times = rows.groupby("participant")["time"]
        _check_min_count(times.size().max(), self.folds + 1, "rows of one participant")
        earlier_counts = times.rank(method="first") - 1
        block_ids = earlier_counts * (self.folds + 1) // times.transform("size")
        for block_id in range(1, self.folds + 1):
            is_test = (block_ids == block_id).to_numpy()
            yield Fold.from_masks((block_ids < block_id) & _is_available_before_test(rows, is_test), is_test)


class PartialPersonalization(BaseSplitter):
    """A participant-level split in which a fraction of each test participant's rows moves to the training set.

    Parameters
    ----------
    people : splitter
        The split of the participants, such as `LeaveOneSubjectOut`.
    share : float, default 0.5
        The fraction of each test participant's rows that forms the personalization set.
    pick : {"first", "random", "stratified"}, default "first"
        Whether the personalization set is the earliest rows, a random sample, or a random sample within each label.
    use_share : bool, default True
        If False, the personalization set is used for neither training nor testing.
    random_state : int, optional
        The seed of the sampling.
    """

    people: Splitter
    share: ProperFraction = 0.5
    pick: Literal["first", "random", "stratified"] = "first"
    use_share: bool = True
    random_state: int | None = None

    def get_leakage_reasons(self) -> list[str]:
        is_shuffled = self.use_share and self.pick != "first"
        return ["the personalization set includes observations later than the test rows"] if is_shuffled else []

    def _iter_folds(self, rows: pd.DataFrame, y: np.ndarray) -> Iterator[Fold]:
        is_personalization = self._select_personalization_rows(rows, y)
        for fold in generate_folds(self.people, rows, y):
            is_held_out = np.isin(np.arange(len(rows)), fold.test)
            is_test = is_held_out & ~is_personalization
            is_added_to_training = is_personalization & self.use_share
            if self.pick == "first":
                is_added_to_training &= _is_available_before_test(rows, is_test)
            yield Fold.from_masks(~is_held_out | is_added_to_training, is_test)

    def _select_personalization_rows(self, rows: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        """Return a mask of the personalization set. At least one row of each participant or stratum is left to test."""
        random_keys = np.random.default_rng(self.random_state).random(len(rows))
        sort_keys = pd.Series(rows["time"].to_numpy() if self.pick == "first" else random_keys)
        participant_ids = rows["participant"].to_numpy()
        groups = sort_keys.groupby([participant_ids, y] if self.pick == "stratified" else [participant_ids])
        sizes = groups.transform("size")
        return np.asarray(groups.rank(method="first") <= np.minimum(np.round(self.share * sizes), sizes - 1))


def generate_folds(splitter: Splitter, rows: pd.DataFrame, strata: np.ndarray) -> list[Fold]:
    """Generate and validate the folds of a splitter of any library.

    Parameters
    ----------
    splitter : Splitter
        Receives the participant ids as `groups`, if it has that parameter.
    rows : DataFrame
        Has the `participant` and `time` of each row.
    strata : ndarray of shape (row_count,)
        Passed to the splitter as `y`.

    Returns
    -------
    list of Fold
        The folds that have test rows, with sorted indices.
    """
    split_params = compute_requested_metadata(splitter.split, groups=rows["participant"].to_numpy)
    folds: list[Fold] = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        for train_indices, test_indices in splitter.split(rows, strata, **split_params):
            if np.isin(test_indices, train_indices).any():
                raise UserError(f"split: {type(splitter).__name__} puts a row in both the training and the test set.")
            if len(folds) == _MAX_FOLDS:
                raise UserError(f"split: {type(splitter).__name__} gives over {_MAX_FOLDS:,} folds, the limit.")
            if len(test_indices):
                folds.append(Fold(np.sort(train_indices).astype(np.int32), np.sort(test_indices).astype(np.int32)))
    return folds


def find_split_leakage(splitter: Splitter, rows: pd.DataFrame, folds: list[Fold]) -> list[str]:
    """List the sources of data leakage in a split.

    If `splitter` declares none, `folds` are checked for training labels that postdate the inputs of their
    participant's first test row.
    """
    reasons = collect_leakage_reasons(splitter)
    if not (reasons or _is_chronological(rows, folds)):
        reasons = ["the folds train on the test participant's later observations"]
        if _requires_gap(rows) and _is_chronological(rows[["participant", "time"]], folds):
            reasons = ["the folds leave no gap, so training labels postdate the prediction time of test rows"]
    elif reasons and WINDOW_RESPONSE_COUNT in rows:
        reasons.append("overlapping episode windows put the same responses in training and test labels")
    if SPAN_COLUMN in rows:
        span_codes = rows.groupby(["participant", SPAN_COLUMN]).ngroup().to_numpy()
        if any(np.isin(span_codes[fold.test], span_codes[fold.train]).any() for fold in folds):
            reasons.append("a span has rows in both the training and the test set")
    return reasons


def remove_unavailable_rows(rows: pd.DataFrame, train_indices: np.ndarray, test_indices: np.ndarray) -> np.ndarray:
    """Purge from `train_indices` the rows whose labels postdate the inputs of their participant's first test row."""
    is_available = _is_available_before_test(rows, np.isin(np.arange(len(rows)), test_indices))
    return np.asarray(train_indices[is_available[train_indices]])


def _iter_assigned_folds(fold_ids: np.ndarray, fold_count: int) -> Iterator[Fold]:
    """Generate `fold_count` folds. Fold `i` tests the rows whose entry of `fold_ids` is `i`, and trains on the rest."""
    for fold_id in range(fold_count):
        yield Fold.from_masks(fold_ids != fold_id, fold_ids == fold_id)


def _extract_row_metadata(X: ArrayLike, groups: ArrayLike | None) -> pd.DataFrame:
    """Extract the `_METADATA_COLUMNS` that `X` has. `participant` defaults to 0, and `time` to the row index."""
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(index=range(len(np.asarray(X))))
    rows = pd.DataFrame({"time": np.arange(len(table))})
    for name in _METADATA_COLUMNS:
        if name in table.index.names:
            rows[name] = table.index.get_level_values(name)
        elif name in table.columns:
            rows[name] = table[name].array
    if groups is not None:
        rows["participant"] = np.asarray(groups)
    return rows if "participant" in rows else rows.assign(participant=0)


def _is_available_before_test(rows: pd.DataFrame, is_test: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose labels are available when the inputs of their participant's first test row end.

    The targets of a forecast or an episode extend past `time`, to `targets_end`.
    """
    first_input_times = get_input_times(rows).where(is_test).groupby(rows["participant"]).transform("min")
    if TARGETS_END_COLUMN in rows:
        return np.asarray(~(rows[TARGETS_END_COLUMN] > first_input_times))
    if INPUT_TIME_COLUMN in rows:
        # The inputs exclude a response at exactly the input time.
        return np.asarray(~(rows["time"] >= first_input_times))
    return np.asarray(~(rows["time"] > first_input_times))


def _is_forecast(rows: pd.DataFrame) -> bool:
    """Return whether `rows` are forecast windows, which unlike a detector's rows have no single `level`."""
    return TARGETS_END_COLUMN in rows and "level" not in rows


def _requires_gap(rows: pd.DataFrame) -> bool:
    """Return whether `rows` are a detector's, and time passes from the end of a row's inputs to its label."""
    return (INPUT_TIME_COLUMN in rows or TARGETS_END_COLUMN in rows) and not _is_forecast(rows)


def _is_chronological(rows: pd.DataFrame, folds: list[Fold]) -> bool:
    """Return whether, in every fold, each training row is available before its participant's first test row."""
    return all(
        _is_available_before_test(rows, np.isin(np.arange(len(rows)), fold.test))[fold.train].all() for fold in folds
    )


def _check_min_count(count: int, min_count: int, unit: str) -> None:
    """Raise NotApplicable if `count` is below `min_count`. `unit` names what is counted."""
    if count < min_count:
        advice = " split=time_series_kfold tests each participant's later rows." if unit == "participants" else ""
        raise NotApplicable(f"This split needs at least {min_count} {unit}, but the data has {count}.{advice}")


def describe_split(split: Splitter, rows: pd.DataFrame, folds: list[Fold]) -> list[Statement]:
    """Describe how `split`, a splitter of any library, divided `rows` into `folds`."""
    noun = "window" if _is_forecast(rows) else "observation"
    templates = [t"Performance was estimated by {_describe_scheme(split, noun)}, with {len(folds):fold}."]
    base_split = split.people if type(split) is PartialPersonalization else split
    if type(split) is PartialPersonalization:
        selection = {
            "first": t"the earliest {100 * split.share}% of the {noun}s",
            "random": t"a random {100 * split.share}% of the {noun}s",
            "stratified": t"a random {100 * split.share}% of the {noun}s of each outcome class",
        }[split.pick]
        use = "were set aside for training" if split.use_share else "were used for neither training nor testing"
        templates.append(t"For each test participant, {selection} {use}, and the rest were tested.")
    if type(split) not in (LeaveOneSubjectOut, LeaveOneStudyOut):
        templates += _describe_separation(rows, folds, noun)
    statements = []
    if type(base_split).__module__ != __name__:
        statements = describe_component(base_split, Topic.VALIDATION, "splitting method")
        templates += _describe_coverage(len(rows), folds, noun)
    first, *others = (Statement(Topic.VALIDATION, template, "internal validation") for template in templates)
    return [first, *statements, *others]


def _describe_scheme(split: Splitter, noun: str) -> Template:
    """Name the validation scheme of `split`. A subclass of a built-in splitter may implement another one."""
    if type(split).__module__ == __name__:
        match split:
            case PartialPersonalization():
                return _describe_scheme(split.people, noun)
            case LeaveOneSubjectOut():
                return t"leave-one-subject-out cross-validation"
            case LeaveOneStudyOut():
                return t"leave-one-study-out cross-validation"
            case GroupKFold():
                return t"cross-validation over random groups of participants"
            case KFold():
                strata = "the class of the first forecast day" if noun == "window" else "low and high outcomes"
                return t"cross-validation over shuffled {noun}s, stratified by {strata}"
            case TimeSeriesKFold():
                return (
                    t"expanding-window cross-validation over {split.folds + 1} consecutive blocks of each "
                    t"participant's {noun}s, testing each block but the first"
                )
    return t"data splitting"


def _describe_separation(rows: pd.DataFrame, folds: list[Fold], noun: str) -> list[Template]:
    """State what separates the test rows of `folds` from their training rows: the study, the participant or time."""
    study_codes = pd.factorize(rows[STUDY_COLUMN])[0] if STUDY_COLUMN in rows else np.zeros(len(rows), np.int64)
    participant_codes = pd.factorize(rows["participant"])[0]
    for codes, unit in ((study_codes, "study|studies"), (participant_codes, "participant")):
        if counts := _count_held_out_groups(codes, folds):
            lower_bound = t"{min(counts)} to " if min(counts) < max(counts) else t""
            return [t"In each fold, the model was tested on {lower_bound}{max(counts):{unit}} and trained on others."]
    if _requires_gap(rows):
        return [_describe_gap(rows, folds)]
    if not _is_chronological(rows, folds):
        relation = "whose forecast days extended beyond the origin of" if noun == "window" else "from after"
        return [t"Training sets included {noun}s of test participants {relation} their first test {noun}."]
    training_rows = "the forecast days of all training windows" if noun == "window" else "all training observations"
    return [
        t"Training sets included test participants, but within each participant, {training_rows} preceded those "
        t"that were tested."
    ]


def _describe_gap(rows: pd.DataFrame, folds: list[Fold]) -> Template:
    """State whether `folds`, which train on test participants, leave a gap before each participant's test rows."""
    if not _is_chronological(rows, folds):
        return (
            t"Training sets included observations of test participants whose outcomes were not yet known at the "
            t"prediction time of their first test observation."
        )
    return (
        t"Training sets included test participants, but only those of their observations whose outcomes were known "
        t"at the prediction time of their first test observation."
    )


def _count_held_out_groups(group_codes: np.ndarray, folds: list[Fold]) -> list[int]:
    """Count the groups that each fold tests. The list is empty if any fold also trains on one of its test groups."""
    counts = []
    for fold in folds:
        is_tested = np.bincount(group_codes[fold.test], minlength=group_codes.max() + 1) > 0
        if is_tested[group_codes[fold.train]].any():
            return []
        counts.append(int(is_tested.sum()))
    return counts


def _describe_coverage(row_count: int, folds: list[Fold], noun: str) -> list[Template]:
    """State how many rows `folds` test, unless they test each exactly once."""
    test_counts = np.zeros(row_count, np.int32)
    for fold in folds:
        test_counts[fold.test] += 1
    if (test_counts == 1).all():
        return []
    repeats = t", {np.count_nonzero(test_counts > 1)} of them more than once" if test_counts.max() > 1 else t""
    return [t"The test sets covered {np.count_nonzero(test_counts)} of the {row_count:{noun}}{repeats}."]
