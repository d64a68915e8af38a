"""The samples of a run's studies: pooling them, and converting predictions back to each study's ids and units."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from stresspipe.data.calendar import Calendar, decode_days_and_beeps
from stresspipe.data.collection import (
    StudyCollection,
    prefix_study_errors,
    rescale_study,
    split_qualified_ids,
)
from stresspipe.data.sources import get_sensor_params
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import UserError
from stresspipe.tasks.base import Samples, Task, order_columns
from stresspipe.utils.parallel import ExecutionContext


def build_collection_series(studies: StudyCollection, task: Task) -> StudyCollection:
    """Apply `Task.build_series` to each study, so that a run counts and describes the rows that it predicts."""
    members = {}
    for name, study in studies.members.items():
        with prefix_study_errors(name) if studies.is_pooled else nullcontext():
            members[name] = task.build_series(study)
    return replace(studies, members=members)


def build_samples(
    study: Study, task: Task, execution_context: ExecutionContext, with_permutations: bool = False
) -> Samples:
    """Build the task's samples from one study.

    `with_permutations` adds the permuted copies that `Task.predict_permuted` needs. Raises UserError if a fault in the
    data would invalidate the results.
    """
    samples: Samples = task.make_samples(study, execution_context)
    task.check_samples(study, samples)
    return task.add_permutations(study, samples, execution_context) if with_permutations else samples


def build_collection_samples(
    studies: StudyCollection, task: Task, execution_context: ExecutionContext, with_permutations: bool = False
) -> Samples:
    """Build the samples of each study as `build_samples` does. If pooled, map them onto one scale and concatenate."""
    if not studies.is_pooled:
        return build_samples(studies.single_study, task, execution_context, with_permutations)
    _check_scale_specific_params(studies, task)
    if task.reads_sensors and not task.reads_only_physiology:
        _check_sensor_params_match(studies)
    target, samples_by_study = task.target_type, {}
    for name, study in studies.members.items():
        with prefix_study_errors(name):
            rescaled_study = rescale_study(target.prepare_study(study), target.prepare_scale(studies.scale))
            samples_by_study[name] = build_samples(rescaled_study, task, execution_context, with_permutations)
    study_samples, dropped, dropped_in_sampling = samples_by_study.values(), Counter[str](), Counter[str]()
    excluded_ids: dict[str, list[str]] = {}
    for name, samples in samples_by_study.items():
        dropped.update(samples.dropped)
        dropped_in_sampling.update(samples.dropped_in_sampling)
        for rule, participant_ids in samples.excluded_ids.items():
            excluded_ids.setdefault(rule, []).extend(studies.qualify_ids(name, participant_ids))
    is_discrete = studies.has_common_scale and all(
        samples.response_spec.has_integer_levels for samples in study_samples
    )
    scale = target.prepare_scale(studies.scale)
    return replace(
        task.pool_samples(samples_by_study),
        strata=np.concatenate([samples.strata for samples in study_samples]),
        dropped=dict(dropped),
        dropped_in_sampling=dict(dropped_in_sampling),
        excluded_ids=excluded_ids,
        cache_key=execution_context.cache.make_key(
            {name: samples.cache_key for name, samples in samples_by_study.items()}
        ),
        response_spec=ResponseSpec(
            scale=scale, construct=studies.construct, item_signs={}, has_integer_levels=is_discrete
        ),
        calendar=Calendar("UTC"),
    )


def restore_study_units(
    predictions: pd.DataFrame, studies: StudyCollection, task: Task, samples: Samples
) -> pd.DataFrame:
    """Convert `predictions` from the scale of `samples` to each study's response units.

    Pooled predictions also get a `study` column and each study's participant ids, and a study without timestamps gets
    its day and beep numbers back.
    """
    target = task.target_type

    def convert_units(table: pd.DataFrame, study: Study) -> pd.DataFrame:
        return target.convert_to_study_units(table, samples.response_spec.scale, target.prepare_scale(study.scale))

    if not studies.is_pooled:
        return convert_units(predictions, studies.single_study)
    predictions, tables = predictions.assign(**split_qualified_ids(predictions["participant"])), []
    for name, study_predictions in studies.split_by_study(predictions).items():
        study = studies.members[name]
        table = convert_units(study_predictions, study)
        tables.append(table if study.calendar.has_timestamps else _restore_day_numbers(table))
    table = order_columns(pd.concat(tables))
    return table.drop(columns=[name for name in ("time", "origin") if name in table and table[name].isna().all()])


def _check_scale_specific_params(studies: StudyCollection, task: Task) -> None:
    """Raise UserError if a parameter is a response value while the studies have different scales."""
    if studies.has_common_scale:
        return
    scales = "; ".join(f"{name}: {study.scale}" for name, study in studies.members.items())
    if task.has_scale_specific_threshold:
        raise UserError(
            f"preprocessing.threshold is a response value, but the studies' scales differ ({scales}). Leave it out."
        )
    if task.name == "forecast" and any(study.spec.daily.class_starts for study in studies.studies):
        raise UserError(
            f"daily.class_starts lists response values, but the studies' scales differ ({scales}). Leave it out."
        )


def _check_sensor_params_match(studies: StudyCollection) -> None:
    """Raise UserError if sensors with one name have different parameters, since they share feature columns."""
    first_by_sensor: dict[str, tuple[str, dict[str, object]]] = {}
    for name, study in studies.members.items():
        for sensor, tables in study.sensors.items():
            params = get_sensor_params(tables.source)
            first_name, first_params = first_by_sensor.setdefault(sensor, (name, params))
            if differing_keys := [key for key in params if params[key] != first_params.get(key, params[key])]:
                key = differing_keys[0]
                raise UserError(
                    f"The studies '{first_name}' and '{name}' differ in sensors.{sensor}.{key}: "
                    f"{first_params[key]!r} and {params[key]!r}. "
                    "Set the same value, or give the two sensors different names."
                )


def _restore_day_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Replace timestamps by the day and beep numbers that they encode. Pooled rows show every time as UTC."""
    column = "time" if "time" in table else "origin"
    day, beep = decode_days_and_beeps(table[column].array.as_unit("ms").asi8)
    numbers = {"day": day, "beep": beep} if column == "time" else {"day": day}
    missing_times = table[column].where(np.zeros(len(table), dtype=bool))
    return table.assign(
        **{column: missing_times}, **{name: pd.array(values, "Int64") for name, values in numbers.items()}
    )
