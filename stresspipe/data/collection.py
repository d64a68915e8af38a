"""The studies of a run: one, or several that are pooled. Each keeps its scale, time zone and sensors."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from stresspipe.data.exclusions import NO_RESPONSES, Exclusion, list_exclusions
from stresspipe.data.overlap import compute_signature, count_matching_participants, list_shingles
from stresspipe.data.scale import Scale
from stresspipe.data.spec import DataSpec, resolve_data_config
from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable, UserError, suggest_closest
from stresspipe.factor import Factor
from stresspipe.utils.cache import hash_repr
from stresspipe.utils.instantiation import instantiate, protect_directories
from stresspipe.utils.parallel import ExecutionContext

STUDY_COLUMN = "study"
COMMON_SCALE = "0..100"
# The key of the overrides that apply to every member. Only `data=studies` has it.
SHARED_CONFIG_KEY = "each"
ALL_SENSORS = "all"
_MAX_STUDY_COUNT = 200
_ID_SEPARATOR = "/"
_SPEC_FILE_NAME = "study.yaml"
_DEFAULT_STUDY_NAME = "study"
_NO_SENSORS, _WITHOUT_PREFIX, _ONLY_PREFIX = "none", "without:", "only:"


@dataclass(frozen=True)
class StudyCollection:
    """The studies of a run. A single study is a collection of one that is not pooled.

    Attributes
    ----------
    members : dict
        The studies by name, in sorted order.
    name : str, default "studies"
    is_pooled : bool, default True
        Whether the outputs have a `study` column and per-study scores, as for `data=studies`.
    """

    members: dict[str, Study]
    name: str = "studies"
    is_pooled: bool = True

    @classmethod
    def from_data(cls, data: object) -> Self:
        """Wrap a caller's Study, or pool a list of them. A collection is returned unchanged."""
        if isinstance(data, cls):
            return data
        if isinstance(data, list | tuple):
            return cls.from_studies(list(map(require_study, data)))
        study = require_study(data)
        return cls({study.name: study}, study.name, is_pooled=False)

    @classmethod
    def from_studies(cls, studies: Sequence[Study], name: str = "studies") -> Self:
        """Pool `studies`. Raise UserError unless they have unique names, responses and disjoint data."""
        names = pd.Index([study.name for study in studies])
        if not 1 <= len(names) <= _MAX_STUDY_COUNT:
            raise UserError(f"A run takes 1 to {_MAX_STUDY_COUNT} studies, but got {len(names):,}.")
        if names.has_duplicates:
            raise UserError(f"Two studies are named '{names[names.duplicated()][0]}'. Give each a unique `name`.")
        if invalid_names := [study_name for study_name in names if _ID_SEPARATOR in study_name]:
            raise UserError(f"The study name '{invalid_names[0]}' must not contain '{_ID_SEPARATOR}'. Rename it.")
        if empty_names := [study.name for study in studies if study.reports.empty]:
            raise UserError(f"The study '{empty_names[0]}' has no responses.")
        if len({study.has_spans for study in studies}) > 1:
            raise UserError("Some studies have labelled spans, and others have EMA responses. Run them separately.")
        fingerprints = pd.Index([study.fingerprint for study in studies])
        if fingerprints.has_duplicates:
            duplicates = names[fingerprints == fingerprints[fingerprints.duplicated()][0]]
            raise UserError(f"The studies '{duplicates[0]}' and '{duplicates[1]}' hold the same data. Remove one.")
        _check_no_overlap(studies)
        return cls({study.name: study for study in sorted(studies, key=lambda study: study.name)}, name)

    @property
    def studies(self) -> list[Study]:
        """The members, in the order of their names."""
        return list(self.members.values())

    @property
    def single_study(self) -> Study:
        """The only member of a collection of one."""
        [study] = self.studies
        return study

    @property
    def sensor_names(self) -> list[str]:
        """The distinct names of the members' sensors."""
        return list(dict.fromkeys(name for study in self.studies for name in study.sensors))

    @property
    def cache_key(self) -> str:
        """A digest of the members' names and cache keys, or the cache key of a single study."""
        if not self.is_pooled:
            return self.single_study.cache_key
        return hash_repr([(study.name, study.cache_key) for study in self.studies])

    @property
    def fingerprint(self) -> str:
        """A digest of the content of every member's tables."""
        if not self.is_pooled:
            return self.single_study.fingerprint
        return hash_repr([study.fingerprint for study in self.studies])

    @property
    def synthetic(self) -> bool:
        """Whether any member is synthetic."""
        return any(study.synthetic for study in self.studies)

    @property
    def construct(self) -> str:
        """The members' distinct constructs, as in "stress or anxiety"."""
        return " or ".join(dict.fromkeys(study.construct for study in self.studies))

    @property
    def has_spans(self) -> bool:
        """Whether the members have labelled spans instead of EMA responses."""
        return self.studies[0].has_spans

    @property
    def response_unit(self) -> str:
        """The noun for one row of a member's `reports`."""
        return self.studies[0].response_unit

    @property
    def has_common_scale(self) -> bool:
        """Whether all members have the same response codes."""
        return len({tuple(study.scale.codes) for study in self.studies}) == 1

    @property
    def scale(self) -> Scale:
        """The members' response scale or, if their scales differ, `COMMON_SCALE`, onto which they are mapped."""
        return self.studies[0].scale if self.has_common_scale else Scale.parse(COMMON_SCALE)

    @property
    def cautions(self) -> list[str]:
        """The members' warnings. If pooled, each is prefixed with its study's name."""
        if not self.is_pooled:
            return self.single_study.cautions
        return [f"{study.name}: {warning}" for study in self.studies for warning in study.cautions]

    def split_by_study(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Split the rows of `table` by study name. If pooled, `table` must have a `study` column."""
        return dict(list(table.groupby(STUDY_COLUMN))) if self.is_pooled else {self.name: table}

    def qualify_ids(self, study_name: str, participant_ids: Iterable[str]) -> list[str]:
        """Format a member's `participant_ids` as the samples have them, which is `study/participant` if pooled."""
        if not self.is_pooled:
            return list(participant_ids)
        return [qualify_participant_ids(study_name, participant) for participant in participant_ids]

    def list_exclusions(self, dropped: Mapping[str, int], excluded_ids: Mapping[str, list[str]]) -> list[Exclusion]:
        """List the members' participants without a response, if any, and then the rules of `dropped`."""
        ids_without_responses = [
            participant
            for name, study in self.members.items()
            for participant in self.qualify_ids(
                name, sorted({*study.people} - {*study.reports["participant"].unique()})
            )
        ]
        counts = {NO_RESPONSES: len(ids_without_responses), **dropped}
        return list_exclusions(counts, {NO_RESPONSES: ids_without_responses, **excluded_ids}, self.response_unit)

    def list_sensor_choices(self) -> list[str]:
        """List the values of `sensors` that `table=sensors` sweeps over."""
        return _list_sensor_choices(self.sensor_names if len(self.sensor_names) > 1 else [])

    def select_sensors(self, choice: str) -> Self:
        """Apply `select_sensors` to every member. Raise UserError if `choice` names no sensor of any member."""
        if choice == ALL_SENSORS:
            return self
        if not self.sensor_names:
            raise UserError(f"sensors={choice} has no effect: the data has no sensors.")
        if choice not in (choices := _list_sensor_choices(self.sensor_names)):
            raise UserError(
                f"sensors is '{choice}'. Expected {ALL_SENSORS}, {_NO_SENSORS}, {_ONLY_PREFIX}NAME "
                f"or {_WITHOUT_PREFIX}NAME. {suggest_closest(choice, choices)}"
            )
        return replace(self, members={name: select_sensors(study, choice) for name, study in self.members.items()})


@dataclass(frozen=True)
class StudyCollectionSpec:
    """The name of a study collection, and the specification of each of its `members`."""

    name: str
    members: list[DataSpec]

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Build the members' specifications from the `name`, `path` and `each` keys of the `data` config."""
        validated: _CollectionConfig = instantiate(config, "data", _CollectionConfig)
        paths = _find_study_paths(validated.path)
        return cls(validated.name, [_build_member_spec(path, validated.each) for path in paths])

    def read(self, execution_context: ExecutionContext) -> StudyCollection:
        """Load every member, and return them as a collection."""
        studies = []
        for spec in self.members:
            with prefix_study_errors(spec.name):
                studies.append(Study(spec, execution_context))
        return StudyCollection.from_studies(studies, self.name)


def require_study(value: object) -> Study:
    """Return `value`, the `study` argument of a public function. Raise UserError unless it is a Study."""
    if not isinstance(value, Study):
        raise UserError(
            f"study must be a Study, not a {type(value).__name__}. Create one with stresspipe.Study.from_frames."
        )
    return value


def select_sensors(study: Study, choice: str) -> Study:
    """Return `study` with only the sensors that `choice` selects: `all`, `none`, `only:NAME` or `without:NAME`."""

    def is_selected(name: str) -> bool:
        if choice.startswith(_WITHOUT_PREFIX):
            return choice != _WITHOUT_PREFIX + name
        return choice in (ALL_SENSORS, _ONLY_PREFIX + name)

    sensors = {name: tables for name, tables in study.sensors.items() if is_selected(name)}
    withheld_names = [*study.withheld_sensors, *(name for name in study.sensors if name not in sensors)]
    return study.copy_with(sensors=sensors, withheld_sensors=withheld_names)


def format_sensor_choice(choice: str) -> str:
    """Format a value of `sensors` as a label for reports."""
    if choice.startswith(_ONLY_PREFIX):
        return f"{choice.removeprefix(_ONLY_PREFIX)} alone"
    return {ALL_SENSORS: "all sensors", _NO_SENSORS: "no sensors"}.get(choice, choice.replace(":", " ", 1))


@contextmanager
def prefix_study_errors(study_name: str) -> Iterator[None]:
    """Prefix the message of a UserError raised within the context with `study_name`."""
    try:
        yield
    except UserError as error:
        error_class = NotApplicable if isinstance(error, NotApplicable) else UserError
        raise error_class(f"In the study '{study_name}': {error}") from error


def rescale_study(study: Study, scale: Scale) -> Study:
    """Map the response levels of `study` linearly onto `scale`, lowest to lowest and highest to highest."""
    if study.scale.codes == scale.codes:
        return study
    levels = 1 + (study.reports["level"] - 1) * (scale.top_level - 1) / (study.scale.top_level - 1)
    level_step = study.level_step * (scale.top_level - 1) / (study.scale.top_level - 1)
    return study.copy_with(scale=scale, level_step=level_step, reports=study.reports.assign(level=levels))


def qualify_participant_ids(study_name: str | pd.Series, participant: str | pd.Series) -> str | pd.Series:
    """Format ids as `study/participant`, because two studies may use one id for different participants."""
    return study_name + _ID_SEPARATOR + participant


def split_qualified_ids(qualified_ids: pd.Series) -> pd.DataFrame:
    """Split `study/participant` ids into the columns `study` and `participant`, keeping the index."""
    participant_codes, unique_ids = pd.factorize(qualified_ids)
    id_pairs = np.array([qualified_id.split(_ID_SEPARATOR, 1) for qualified_id in unique_ids])
    return pd.DataFrame(id_pairs[participant_codes], qualified_ids.index, [STUDY_COLUMN, "participant"])


def concatenate_study_rows(frames_by_study: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the studies' rows, with a `study` column and with participant ids as `study/participant`."""
    rows = pd.concat(
        [frame.assign(**{STUDY_COLUMN: name}) for name, frame in frames_by_study.items()], ignore_index=True
    )
    return rows.assign(participant=qualify_participant_ids(rows[STUDY_COLUMN], rows["participant"]))


def group_rows_by_study(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the row indices of each pooled study. The result is empty if `rows` has no `study` column."""
    return dict(rows.groupby(STUDY_COLUMN).indices) if STUDY_COLUMN in rows else {}


def _check_no_overlap(studies: Sequence[Study]) -> None:
    """Raise UserError if two studies share a participant's responses, which would leak data across a split."""
    if len(studies) == 1:
        return
    signatures = list(map(compute_signature, studies))
    for index, study in enumerate(studies):
        shingles = list_shingles(study)
        for other, signature in zip(studies[:index], signatures, strict=False):
            if shared_count := count_matching_participants(shingles, signature):
                raise UserError(
                    f"The studies '{other.name}' and '{study.name}' share the responses of at least {shared_count:,} "
                    "participants. Keep each participant in one study."
                )


class _CollectionConfig(Factor):
    """The config keys of `data=studies`.

    Parameters
    ----------
    name : str
        The collection's name.
    path : str, list of str or None
        A directory with one subdirectory per study, or a list of the studies' paths.
    each : dict
        Keys that override every member's study.yaml.
    """

    name: str
    path: str | list[str] | None
    each: dict[str, Any]


def _build_member_spec(path: Path, shared_config: dict[str, Any]) -> DataSpec:
    """Build the specification of the study at `path`. A study without a `name` is named after its path."""
    if path.name.lower() == _SPEC_FILE_NAME:
        default_name = path.parent.name
    else:
        default_name = path.name if path.is_dir() else path.stem
    with prefix_study_errors(default_name):
        config = resolve_data_config(shared_config | {"path": str(path), "description": _SPEC_FILE_NAME})
        with protect_directories([path, config["path"]]):
            name_override = {"name": default_name} if config["name"] == _DEFAULT_STUDY_NAME else {}
            spec: DataSpec = instantiate(config | name_override, "data", DataSpec)
    return spec


def _find_study_paths(path: str | list[str] | None) -> list[Path]:
    """Return the paths in the list `path`, or the study.yaml of each subdirectory of the directory `path`."""
    if not path:
        raise UserError(f"data=studies needs data.path: a directory of studies, each with its {_SPEC_FILE_NAME}.")
    if isinstance(path, list):
        study_paths = list(map(Path, path))
    elif Path(path).is_dir():
        study_paths = sorted(file for file in Path(path).glob("*/*") if file.name.lower() == _SPEC_FILE_NAME)
    else:
        raise UserError(f"data.path: {path} is not a directory.")
    if not study_paths:
        raise UserError(f"No subdirectory of {path} has a {_SPEC_FILE_NAME}. For one study, use data=study.")
    if len(study_paths) > _MAX_STUDY_COUNT:
        raise UserError(f"data.path names {len(study_paths):,} studies, and the limit is {_MAX_STUDY_COUNT}.")
    return study_paths


def _list_sensor_choices(sensor_names: Collection[str]) -> list[str]:
    """List `all`, the `without:` and `only:` choice of each of `sensor_names`, and `none`."""
    ablations = (prefix + name for prefix in (_WITHOUT_PREFIX, _ONLY_PREFIX) for name in sensor_names)
    return [ALL_SENSORS, *ablations, _NO_SENSORS]
