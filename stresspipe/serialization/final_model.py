"""The files that describe the final model of `action=fit`. Prediction does not need them."""

from stresspipe.models.coefficients import FINAL_COEFFICIENTS_FILE
from stresspipe.serialization.model_file import SavedModel
from stresspipe.utils.methods import (
    METHODS_FILE,
    Statement,
    Topic,
    append_statements,
    format_statements,
    reword_sentences,
    serialize_sentences,
)
from stresspipe.utils.outputs import Files, serialize_csv

FINAL_METHODS_FILE = "model_methods.json"


def build_final_model_files(model: SavedModel, evaluation_files: Files) -> Files:
    """Build the methods record and the coefficients of a newly fitted `model`, and add its refit to methods.json."""
    provenance = model.provenance
    text = (
        t"The final model was obtained by refitting the whole pipeline to all "
        t"{provenance.sample_count:{provenance.sample_unit}} of the {provenance.participant_count:participant}."
    )
    sentences = reword_sentences(format_statements(model.task.describe_fit()), model.task.target)
    files = {
        METHODS_FILE: append_statements(evaluation_files[METHODS_FILE], [Statement(Topic.VALIDATION, text, "model")]),
        FINAL_METHODS_FILE: serialize_sentences(sentences),
    }
    scale = model.task.target_type.prepare_scale(provenance.scale)
    if (coefficients := model.task.tabulate_coefficients(scale)) is not None:
        files[FINAL_COEFFICIENTS_FILE] = serialize_csv(coefficients)
    return files
