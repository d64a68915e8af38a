"""The model card of `action=fit`."""

import json
from collections.abc import Iterator
from typing import Any

from stresspipe.report.outcome import Outcome
from stresspipe.report.sections import Section, format_count, format_data_name
from stresspipe.serialization.final_model import FINAL_METHODS_FILE
from stresspipe.utils.labels import format_model_name
from stresspipe.utils.methods import Topic, parse_sentences
from stresspipe.utils.outputs import MODEL_ARRAYS_FILE, MODEL_STRUCTURE_FILE, Files
from stresspipe.utils.terms import RECEPTIVITY

# The participant-level data in a saved model, by the fitted attributes that hold it in any format.
_CONTENT_BY_ATTRIBUTES = {
    ("training_rows_", "rows_"): "the predictor values and outcomes of its training observations",
    ("support_vectors_", "vectors_"): "the predictor values of some training observations",
    ("cluster_centers_", "centres_"): "the mean descriptors of each cluster, which may be one participant's",
    ("score_ranks_",): "weeks of the training participants' predicted probabilities, without ids or dates",
    ("pseudonyms_",): "a model for each participant, under a salted hash of their id",
    ("people_",): "a model for each participant, under their id",
}


def build_model_card(manifest: dict[str, Any], metrics: dict[str, Any], files: Files) -> Section:
    """Build the model card of `action=fit`. Its list describes the saved model, which may differ from the folds'."""
    structure = json.loads(files.get(MODEL_STRUCTURE_FILE, b"{}"))
    identity = (
        f"Saved model: {format_model_name(manifest['model'])}, fitted on {_describe_training_set(structure)} "
        f"in {format_data_name(manifest, metrics)}. {_describe_purpose(metrics)} {structure.get('labels', '')}"
    )
    sentences = parse_sentences(files.get(FINAL_METHODS_FILE, b"[]"))
    model_texts = [sentence.text for sentence in sentences if sentence.topic == Topic.MODEL]
    estimand = "receptivity to prompts" if metrics["target"] == RECEPTIVITY else "self-reports"
    return Section(
        "Model card",
        [
            identity.strip(),
            "The scores above are cross-validated: they come from the folds' models, and not from the saved model. "
            "Those were fitted on part of the data, and can differ from it in steps such as calibration.",
            f"Intended use: research. The model estimates {estimand}, does not provide a diagnosis, "
            "and may not generalise to other participants, devices or questionnaire items.",
            f"Usage: stresspipe action=predict saved=THIS_DIRECTORY data=... {_describe_privacy(structure)}",
            *(["How the saved model was fitted:"] if model_texts else []),
        ],
        items=model_texts,
        is_model_card=True,
    )


def _describe_purpose(metrics: dict[str, Any]) -> str:
    if metrics["task"] == "forecast":
        return "It forecasts daily responses."
    outcome = Outcome.from_metrics(metrics)
    return f"It predicts {"a participant's current response" if outcome.is_current_response else outcome.describe()}."


def _describe_training_set(structure: dict[str, Any]) -> str:
    """Give the size of the training set from the `structure` of model.json. Formats 1 to 3 do not store it."""
    provenance = structure.get("study", {}).get("settings", {})
    if not provenance.get("sample_count"):
        return "all retained observations"
    samples = format_count(provenance["sample_count"], provenance["sample_unit"])
    return f"all {samples} of {format_count(provenance['participant_count'], 'participant')}"


def _describe_privacy(structure: dict[str, Any]) -> str:
    """State which files prediction needs, and which participant-level data the model's `structure` holds."""
    keys = set(_iterate_keys(structure))
    contents = [content for names, content in _CONTENT_BY_ATTRIBUTES.items() if keys.intersection(names)]
    disclosure = f" They contain {', and '.join(contents)}." if contents else ""
    return (
        f"Prediction requires only {MODEL_STRUCTURE_FILE} and {MODEL_ARRAYS_FILE}.{disclosure} "
        "Other files in this directory identify the training participants."
    )


def _iterate_keys(value: object) -> Iterator[str]:
    """Yield the keys of every dict within the JSON data `value`."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _iterate_keys(item)
