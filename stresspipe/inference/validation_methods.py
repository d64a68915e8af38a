"""The methods statements of an external validation: the saved model, and how the study differs from its data."""

from collections.abc import Iterable, Iterator
from string.templatelib import Template

import numpy as np
import pandas as pd

from stresspipe.data.scale import format_range
from stresspipe.data.study import Study
from stresspipe.serialization.model_file import SavedModel
from stresspipe.serialization.provenance import Provenance
from stresspipe.steps.features.names import parse_feature_name
from stresspipe.tasks.base import Samples
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.detection_samples import DetectionSamples
from stresspipe.tasks.forecasting import Forecasting, ForecastSamples
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.plurals import format_noun

# It precedes the statements of the loaded task, which would otherwise seem to describe the validation study.
DEVELOPMENT_STATEMENT = Statement(
    Topic.FEATURES,
    t"The predictors, data preparation and model are described as they were developed: their training set is the "
    t"development data, not the present study.",
)
# By column type, the inputs other than sensors that a study may lack.
_OPTIONAL_INPUT_NOUNS = {"item": "other item", "survey": "survey variable", "context": "context variable"}


def describe_validation(
    model: SavedModel, study: Study, samples: Samples, predictions: pd.DataFrame, has_overlap: bool
) -> list[Statement]:
    """Describe how a saved model was applied to a study.

    Parameters
    ----------
    model : SavedModel
    study : Study
        The validation study, on its own response scale.
    samples : Samples
        Its samples, as the model read them.
    predictions : DataFrame
        The predictions of all samples, with a missing `y_pred` where the participant has no personal model.
    has_overlap : bool
        Whether participants of `study` were found in the model's training data.

    Returns
    -------
    list of Statement
    """
    provenance = model.provenance
    if provenance.format_rules.has_calibrated_baselines:
        baselines = t"The baselines were also those fitted on the development data."
    else:
        baselines = t"The baselines were refitted on the test data, which favours them over the model."
    templates = [
        _describe_development(provenance),
        baselines,
        _describe_overlap(provenance, has_overlap),
        *_describe_outcome_differences(model, study),
    ]
    missing_data = [*_describe_absent_inputs(model, samples), *_describe_rows(model, study, samples, predictions)]
    return [
        *(Statement(Topic.VALIDATION, template, "external validation") for template in templates),
        *(Statement(Topic.VALIDATION, template, "missing data") for template in missing_data),
    ]


def _describe_development(provenance: Provenance) -> Template:
    """State that the model was not refitted, with the size of its training data if the model stores it."""
    development = t""
    if provenance.participant_count:
        unit = format_noun(provenance.sample_unit, provenance.sample_count or 0)
        study_count = len(provenance.fingerprints)
        studies = t" in {study_count:study|studies}" if study_count > 1 else t""
        development = (
            t", developed on {provenance.sample_count} {unit} from {provenance.participant_count:participant}{studies},"
        )
    return t"A saved model{development} was applied to the present study without refitting or recalibration."


def _describe_overlap(provenance: Provenance, has_overlap: bool) -> Template:
    """State whether the study shares participants with the training data, as far as the model can tell."""
    if has_overlap:
        return t"The study overlapped with the development data, so this was not an independent validation."
    if provenance.signature is None:
        return t"Whether the study shared participants with the development data could not be checked."
    return (
        t"A comparison of hashed response sequences found no overlap with the development data; it cannot detect a "
        t"participant who contributed different periods to the two."
    )


def _describe_outcome_differences(model: SavedModel, study: Study) -> Iterator[Template]:
    """Yield a sentence on the mapping of the response scale, and on the construct, if they differ from training."""
    provenance = model.provenance
    if study.scale.codes != provenance.scale.codes:
        study_range, model_range = format_range(study.scale), format_range(provenance.scale)
        inverse = "" if model.task.target_type.is_classification else ", and predictions were mapped back for scoring"
        yield (
            t"Responses were mapped linearly from the study's scale ({study_range}) onto the model's ({model_range}), "
            t"endpoint to endpoint{inverse}."
        )
    construct = provenance.response_spec.construct if provenance.response_spec else ""
    if construct.casefold() not in ("", study.construct.casefold()):
        yield t"The model had been developed on ratings of {construct}, whereas the study measured {study.construct}."


def _describe_absent_inputs(model: SavedModel, samples: Samples) -> Iterator[Template]:
    """Yield a sentence on the sensors, items and other origins of training features that `samples` lack."""
    task = model.task
    if isinstance(task, Detection) and isinstance(samples, DetectionSamples) and task.reads_features:
        layout, inputs = task.layout_, samples.inputs
    elif isinstance(task, Forecasting) and isinstance(samples, ForecastSamples) and samples.day_inputs:
        layout, inputs = task.day_features_.layout_, samples.day_inputs.inputs
    else:
        return
    absent_terms, coverage = [], inputs.compute_sensor_coverage()
    training_sensors = list(dict.fromkeys(filter(None, layout.sensors)))
    if sensors := [name for name in training_sensors if not coverage.get(name)]:
        absent_terms.append(t"{_format_subset(len(sensors), len(training_sensors), 'sensor')} ({sensors})")
    for column_type, noun in _OPTIONAL_INPUT_NOUNS.items():
        training_origins = _find_origins(layout.names, column_type)
        if absent_origins := training_origins - _find_origins(inputs.table.values.columns, column_type):
            absent_terms.append(_format_subset(len(absent_origins), len(training_origins), noun))
    if "time" in _find_origins(layout.names, "time") and not samples.calendar.has_timestamps:
        absent_terms.append(t"timestamps")
    if "prompt" in _find_origins(layout.names, "time") - _find_origins(inputs.table.values.columns, "time"):
        absent_terms.append(t"prompt numbers")
    if absent_terms:
        yield t"The study lacked {absent_terms:;}. The corresponding predictors were treated as missing."


def _format_subset(count: int, total_count: int, noun: str) -> Template:
    """Refer to `count` of the model's `total_count` inputs, each of which is a `noun`."""
    if total_count == 1:
        return t"the model's only {noun}"
    return t"{'all' if count == total_count else count} of the model's {total_count:{noun}}"


def _find_origins(feature_names: Iterable[str], column_type: str) -> set[str]:
    """Find the items or variables behind those of `feature_names` that have `column_type`."""
    return {name.origin for name in map(parse_feature_name, feature_names) if name.column_type == column_type}


def _describe_rows(model: SavedModel, study: Study, samples: Samples, predictions: pd.DataFrame) -> Iterator[Template]:
    """Yield a sentence on the rows that were not scored, and on those that were scored without any input."""
    if not (isinstance(model.task, Detection) and isinstance(samples, DetectionSamples)):
        return
    is_scored, noun = predictions["y_pred"].notna().to_numpy(), model.task.get_row_unit(study.response_unit)
    if unscored_count := np.count_nonzero(~is_scored):
        participant_count = predictions["participant"][~is_scored].nunique()
        yield (
            t"The scores exclude {unscored_count:{noun}} from {participant_count:participant} for whom there was no "
            t"personal model."
        )
    if no_input_count := np.count_nonzero(is_scored & ~model.task.compute_input_mask(samples.inputs)):
        in_use = (
            ", for which the model would give no prediction in use"
            if model.provenance.format_rules.checks_inputs
            else ""
        )
        yield t"The scores include {no_input_count:{noun}} with no usable input other than the time{in_use}."
