"""The methods statements on a task's samples: the response, its labels, the exclusions and the sensors."""

from collections.abc import Collection, Mapping, Sequence
from string.templatelib import Template

import numpy as np
import pandas as pd

from stresspipe.data.collection import StudyCollection
from stresspipe.data.exclusions import CENSORED_WINDOWS, DAY_UNIT, EXPIRED, IMBALANCED, REVISED, VALUE_UNIT, Exclusion
from stresspipe.data.scale import Scale, coerce_to_floats, format_codes_by_class
from stresspipe.data.spec import SpanSampling, get_primary_alias
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.io.formats.presets import load_protocol_intervals
from stresspipe.sensors.streams import SECOND
from stresspipe.steps.features.description import format_sensor_names
from stresspipe.steps.preprocessing import (
    EXPANDING_MEAN_THRESHOLD,
    PERSON_MEAN,
    SCALE_MIDDLE,
    TRAINING_MEAN,
    Preprocessing,
)
from stresspipe.utils.methods import Statement, Topic

_MAX_LISTED_CODES = 11


def describe_responses(studies: StudyCollection) -> list[Statement]:
    """Describe the items and the scale of the response, the mapping of pooled scales, and the sampling of spans."""
    definitions = {(study.construct, *study.spec.columns.response_signs.items()) for study in studies.studies}
    if studies.has_spans:
        templates = _describe_spans(studies)
    elif studies.has_common_scale and len(definitions) == 1:
        templates = [_describe_items(studies.studies)]
    elif len(definitions) == 1:
        ranges = [t"from {_describe_range(study.scale)} in “{name}”" for name, study in studies.members.items()]
        templates = [t"The self-reported response, {_format_response_name(studies.studies[0])}, was rated {ranges}."]
    else:
        responses = [
            t"{_format_response_name(study)} in “{name}” ({_describe_range(study.scale)})"
            for name, study in studies.members.items()
        ]
        templates = [t"The self-reported response was {responses:;}."]
    if not studies.has_common_scale:
        templates.append(
            t"Each study's scale was mapped linearly onto a common scale from {_describe_range(studies.scale)}."
        )
    return [Statement(Topic.DATA, template, "outcome") for template in templates]


def describe_threshold(
    studies: StudyCollection, response_spec: ResponseSpec, preprocessing: Preprocessing, fitted_level: float | None
) -> Statement:
    """Describe the labels of binary detection. `fitted_level` is the threshold of a saved model, or else None."""
    scale, rule = response_spec.scale, preprocessing.threshold
    if not studies.is_pooled and fitted_level is not None and studies.scale.codes != scale.codes:
        # An external validation states the saved threshold on the study's scale.
        fitted_level, response_spec = (
            scale.map_level(fitted_level, studies.scale),
            ResponseSpec.from_study(studies.single_study),
        )
        scale = studies.scale
    subject = "Time points labelled" if studies.has_spans else "Responses"
    side = "below" if scale.level_values[0] > scale.level_values[-1] else "above"
    if rule == PERSON_MEAN:
        condition = t"{side} the participant's mean over their whole record"
    elif rule == EXPANDING_MEAN_THRESHOLD:
        condition = t"{side} the mean of the participant's responses before the prediction time"
    elif rule == TRAINING_MEAN and fitted_level is None:
        condition = t"{side} the mean of each fold's training set"
    else:
        level = preprocessing.get_fixed_threshold(scale) if fitted_level is None else fitted_level
        if response_spec.has_integer_levels:
            preposition = "" if studies.has_spans else "of "
            condition = t"{preposition}{_format_high_codes(scale, level)}"
        else:
            position = "" if scale.is_numeric else "position "
            condition = t"{side} {position}{float(scale.convert_to_units(np.array(level)))}"
        if not studies.has_common_scale:
            condition += t" on the common scale"
        origins: dict[float | str, str] = {
            SCALE_MIDDLE: "the midpoint",
            TRAINING_MEAN: "the mean of the development data",
        }
        if rule in origins and scale.top_level > 2:
            condition += t" ({side} {origins[rule]})" if response_spec.has_integer_levels else t" ({origins[rule]})"
    return Statement(Topic.DATA, t"{subject} {condition} were classed as high, and all others as low.", "outcome")


def describe_horizon(
    studies: StudyCollection, preprocessing: Preprocessing, is_classification: bool
) -> list[Statement]:
    """Describe the episode windows and the lead time, if there are any."""
    templates, target = [], f"its {studies.response_unit}"
    if preprocessing.episode_hours:
        date_only_count = sum(study.has_only_dates for study in studies.studies)
        start = "immediately after each response"
        if date_only_count == len(studies.studies):
            start = "at the end of the day of each response"
        elif date_only_count:
            start += ", or at the end of its day if it had only a date"
        label = (
            "counted as high if any response in it did"
            if is_classification
            else "had the level of its highest response"
        )
        templates.append(
            t"The observations were episode windows of {preprocessing.episode_hours:hour}, which could overlap. A "
            t"window opened {start}, and {label}."
        )
        target = "the start of its window"
    if preprocessing.lead_hours:
        templates.append(
            t"The prediction time of each observation was {preprocessing.lead_hours:hour} before {target}. The model "
            t"and the baselines read only earlier records, and the time of the outcome as if it were scheduled."
        )
    elif preprocessing.episode_hours:
        templates.append(t"The prediction time was the start of the window, so the opening response could be an input.")
    return [Statement(Topic.DATA, template, "outcome") for template in templates]


def describe_exclusion_criteria(
    studies: StudyCollection, preprocessing: Preprocessing, dropped: Mapping[str, int]
) -> list[Statement]:
    """Define the criteria of `preprocessing` that excluded a response and whose phrase lacks their parameter."""
    repeat_seconds = {study.repeat_window / SECOND for study in studies.studies}
    qualifier = "a study-specific interval of up to " if len(repeat_seconds) > 1 else ""
    repeat_window = t"{qualifier}{max(repeat_seconds):second}"
    templates = {
        EXPIRED: t"A response counted as late if it came over {preprocessing.expiry_minutes:minute} after its prompt.",
        REVISED: t"Of two responses within {repeat_window}, the first was kept and the second counted as a revision.",
        CENSORED_WINDOWS: (
            t"A window counted as censored if it ended after the participant's last "
            t"{'retained response or last ' if preprocessing.first_reports else ''}prompt."
        ),
        IMBALANCED: (
            t"A participant's labels counted as imbalanced if one class outnumbered the other by more than "
            t"{preprocessing.max_class_ratio} to 1."
        ),
    }
    return [
        Statement(Topic.DATA, template, "participants") for rule, template in templates.items() if dropped.get(rule)
    ]


def describe_exclusions(exclusions: Sequence[Exclusion]) -> list[Statement]:
    """Give the counts of the excluded rows, responses and participants, and of the days that were not forecast."""
    templates = []
    if rows := [exclusion for exclusion in exclusions if exclusion.unit not in (DAY_UNIT, VALUE_UNIT)]:
        templates.append(t"The analysis excluded {_join_exclusions(rows)}.")
    if days := [exclusion for exclusion in exclusions if exclusion.unit == DAY_UNIT]:
        templates.append(t"No forecast was scored for {_join_exclusions(days)}.")
    return [Statement(Topic.DATA, template, "participants") for template in templates]


def describe_sensors(studies: StudyCollection, sensor_names: Collection[str]) -> list[Statement]:
    """Name the sensors that the model read, which are `sensor_names`, those that were withheld, and their outliers."""
    statements = []
    if sensor_names:
        template = t"Features were extracted from {len(sensor_names):sensor}: {format_sensor_names(sensor_names)}."
        statements.append(Statement(Topic.FEATURES, template, "predictors"))
    if withheld_names := dict.fromkeys(name for study in studies.studies for name in study.withheld_sensors):
        withheld = t"{format_sensor_names(withheld_names)}"
        clause = t"the {withheld} sensor was" if len(withheld_names) == 1 else t"the {withheld} sensors were"
        if not studies.sensor_names:
            clause = t"all sensor data ({withheld}) were"
        statements.append(Statement(Topic.FEATURES, t"As an ablation, {clause} withheld.", "predictors"))
    counts_by_limit: dict[float, dict[str, int]] = {}
    for study in studies.studies:
        for name, tables in study.sensors.items():
            if name in sensor_names and tables.outlier_count:
                counts = counts_by_limit.setdefault(tables.source.sensor.outlier_mads, {})
                counts[name] = counts.get(name, 0) + tables.outlier_count
    for limit, counts in counts_by_limit.items():
        removals = [t"{count:value} of {format_sensor_names([name])}" for name, count in counts.items()]
        template = (
            t"Sensor values at least {limit:median absolute deviation} from the median of the participant's earlier "
            t"values were removed as outliers: {removals}."
        )
        statements.append(Statement(Topic.PREPARATION, template, "predictor handling"))
    return statements


def _describe_items(studies: Sequence[Study]) -> Template:
    """Describe the item or the composite, and the scale, that all `studies` share."""
    study = studies[0]
    signs, scale = study.spec.columns.response_signs, _describe_scale(study.scale)
    items = {f"“{get_primary_alias(name)}”": sign for name, sign in signs.items()}
    subject = t"The response, a measure of {study.spec.construct}," if study.spec.construct else t"The response"
    reversed_items = [name for name, sign in items.items() if sign < 0]
    if len(items) == 1:
        reversal = " and then reverse-scored" if reversed_items else ""
        return t"{subject} was the self-report variable {list(items)}, rated on {scale}{reversal}."
    reversal_clause = t", with {reversed_items} reverse-scored" if reversed_items else t""
    template = t"{subject} was the mean of the self-report items {list(items)}, each rated on {scale}{reversal_clause}."
    if incomplete_count := sum(int(member.items[list(signs)].isna().any(axis=1).sum()) for member in studies):
        template += t" For {incomplete_count:response} with a missing item, it was the mean of the others."
    return template


def _describe_spans(studies: StudyCollection) -> list[Template]:
    """Describe the labels of the spans and the prediction times within them."""
    if all(study.spec.protocol for study in studies.studies):
        spans = pd.concat(load_protocol_intervals(str(study.spec.protocol)) for study in studies.studies)
        labels = [t"{label} for {list(names.unique()):or}" for label, names in spans.groupby("stress")["condition"]]
        templates = [t"Each span of the laboratory protocol was labelled by its condition: {labels[::-1]}."]
    else:
        scale = t" on {_describe_scale(studies.scale)}" if studies.has_common_scale else t""
        templates = [t"The labels were given to time spans{scale}."]
    names_by_sampling: dict[tuple[float, float], list[str]] = {}
    for name, study in studies.members.items():
        names_by_sampling.setdefault(_get_sampling_seconds(study.spec.spans), []).append(name)
    for (step_seconds, first_seconds), names in names_by_sampling.items():
        subject = t"In {names}, a" if len(names_by_sampling) > 1 else t"A"
        templates.append(
            t"{subject} time point was sampled every {step_seconds:second} within each span, from "
            t"{first_seconds:second} after its start."
        )
    return templates


def _get_sampling_seconds(sampling: SpanSampling) -> tuple[float, float]:
    """Return the seconds between two samples, and from the start of a span to its first sample."""
    return sampling.every_seconds, sampling.skip_seconds or sampling.every_seconds


def _format_response_name(study: Study) -> str:
    is_item_name = not study.spec.construct and len(study.spec.columns.response_signs) == 1
    return f"the variable “{study.construct}”" if is_item_name else study.construct


def _describe_scale(scale: Scale) -> Template:
    """Describe `scale` as a noun phrase, such as "a scale from 1 to 5"."""
    has_unit_steps = scale.is_numeric and (np.abs(np.diff(scale.level_values)) == 1).all()
    if has_unit_steps:
        return t"a scale from {_describe_range(scale)}"
    if scale.top_level <= _MAX_LISTED_CODES and np.isfinite(coerce_to_floats(scale.codes)).all():
        return t"a scale with the codes {scale.codes} from lowest to highest"
    return t"a scale of {scale.top_level:point} from {_describe_range(scale)}"


def _describe_range(scale: Scale) -> str:
    """Format the two ends of `scale`, with their direction if its numbers descend."""
    first, last = scale.codes[0], scale.codes[-1]
    if not scale.is_numeric:
        return f"“{first}” to “{last}”"
    is_descending = scale.level_values[0] > scale.level_values[-1]
    return f"{first} as the lowest level to {last} as the highest" if is_descending else f"{first} to {last}"


def _format_high_codes(scale: Scale, threshold: float) -> str:
    """Format the codes of `scale` above the level `threshold`, in quotation marks if they are text."""
    if not np.isfinite(coerce_to_floats(scale.codes)).all():
        scale = Scale(codes=[f"“{code}”" for code in scale.codes])
    return format_codes_by_class(scale, np.arange(1, scale.top_level + 1) > threshold, 2)[1]


def _join_exclusions(exclusions: Sequence[Exclusion]) -> Template:
    """Join the phrases of `exclusions`, with semicolons if one of them has a clause."""
    phrases = list(map(str, exclusions))
    return t"{phrases:;}" if any(", " in phrase for phrase in phrases) else t"{phrases}"
