"""Migration of an output directory's config.yaml and JSON files from earlier formats to the current one."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from stresspipe.data.exclusions import get_response_unit, list_exclusions
from stresspipe.evaluation import description
from stresspipe.evaluation.calibration import evaluate_level_calibration, evaluate_probability_calibration
from stresspipe.evaluation.intervals import Evaluation, compute_point_estimates
from stresspipe.evaluation.scoring import BINARY_DETECTION_SCORING, get_run_scoring, has_span_labels
from stresspipe.serialization.migrations import renames
from stresspipe.utils.labels import format_metric_name
from stresspipe.utils.methods import METHODS_FILE, Sentence, Statement, Topic, format_statements, parse_sentences
from stresspipe.utils.outputs import MANIFEST_FILE, Files, parse_parquet, read_manifest, serialize_json

# Maps a model's `_target_` in formats 1 and 2 to that in format 3, without `_MODEL_TARGET_PREFIX`.
_FORMAT_3_MODEL_TARGETS = {
    "classical.Perceptron": "multilayer.MultilayerPerceptron",
    "classical.SupportVectors": "support_vectors.SupportVectors",
    "boosting.TunedXGBoost": "tuning.TunedXGBoost",
    "trivial.LastAnswer": "report_rules.LastAnswer",
    "trivial.LastLabel": "report_rules.LastLabel",
    "trivial.OwnMode": "daily_rules.OwnMode",
    "trivial.Persistence": "daily_rules.Persistence",
}
_MODEL_TARGET_PREFIX = "stresspipe.models."
_PACKAGE_PREFIX = "stresspipe."
_FORMAT_1_WARNING = (
    "This result has output format 1: its confidence intervals are too narrow, and any measured range is not based on "
    "a significance test. repeat=THIS_DIRECTORY recomputes it with the current methods."
)
_BIASED_AUC_WARNING = (
    "This result predates output format 4. The within-participant AUC of predictors that read earlier responses is "
    "biased and has no null value here, and the difference from the best baseline (`lead`) is based on it. "
    "repeat=THIS_DIRECTORY tests that difference on the Brier score."
)
# Class names as the manifests of formats 1 to 3 store them.
_MODELS_READING_RESPONSES = ("LastLabel", "LastAnswer", "PersonMean", "FadingMean")
# The entries of a JSON file whose keys a report prints.
_LABELLED_ENTRIES = ("dropped", "dropped_in_reading", "dropped_in_sampling", "measures", "unscored")
# Maps a pattern of such a key in formats 1 to 3 to its current text.
_LABEL_REPLACEMENTS = {
    "each person's first day": "first day of each participant",
    r"people with under (\d+) reports": r"participants with fewer than \1 responses",
    "people with lopsided labels": "participants with imbalanced labels",
    "neutral answers": "neutral responses",
    r"after a person's first (\d+)": r"after a participant's first \1 responses",
    "people with too few days": "participants with too few days",
    "windows with too few answers": "windows with too few responses",
    "merged with another answer at the same time": "merged with a simultaneous response",
    "cut off at the end of a file": "truncated at the end of a file",
    "values that are no readings": "invalid values",
    "no time": "no timestamp",
    "Answers a person": "Responses per participant",
    "Days from first to last answer": "Days from first to last response",
    "A person's mean answer": "Participant's mean response",
    "of people who have no personal model": "of participants with no personal model",
}


def upgrade_config(config: dict[str, Any], version: int) -> None:
    """Migrate the keys and class paths of a stored `config` in place, from format `version` to the current one."""
    if version < 2:
        _migrate_config_to_format_2(config)
    if version < 3:
        _migrate_config_to_format_3(config)
    if version < 4:
        _update_class_paths(config)


def upgrade_repeated_config(config: dict[str, Any], run_directory: Path) -> None:
    """Migrate the `config` of `run_directory` in place for `repeat=`, with its release's defaults made explicit."""
    version = read_manifest(run_directory)["format_version"] if (run_directory / MANIFEST_FILE).exists() else 1
    upgrade_config(config, version)
    if version < 4:
        _restore_format_3_defaults(config, run_directory)


def read_summary(manifest: dict[str, Any], content: bytes) -> dict[str, Any]:
    """Parse the `content` of metrics.json, inspection.json or prediction.json, with its labels in the current terms."""
    summary: dict[str, Any] = json.loads(content)
    if manifest["format_version"] < 4:
        for parent in (summary, summary.get("cohort", {})):
            parent.update({key: _upgrade_labels(parent[key]) for key in _LABELLED_ENTRIES if key in parent})
        counts_by_sensor = summary.get("dropped_sensor_rows", {})
        counts_by_sensor.update({sensor: _upgrade_labels(counts) for sensor, counts in counts_by_sensor.items()})
    return summary


def read_metrics(manifest: dict[str, Any], files: Files) -> dict[str, Any]:
    """Read metrics.json from `files`, and upgrade it from the manifest's `format_version` to the current format."""
    metrics, version = read_summary(manifest, files["metrics.json"]), manifest["format_version"]
    if version < 3:
        metrics |= {"target": "high", "construct": None}
    if version < 2:
        _upgrade_format_1_metrics(metrics, files)
    if version < 4:
        _upgrade_metrics_to_format_4(metrics, manifest, files)
    return metrics


def read_methods(manifest: dict[str, Any], metrics: dict[str, Any], files: Files) -> list[Sentence]:
    """Read methods.json from `files`. Formats 1 to 3 have none, and get the statements that `metrics` supports.

    `metrics` is the result of `read_metrics`.
    """
    if manifest["format_version"] >= 4:
        return parse_sentences(files[METHODS_FILE])
    statements = [Statement(Topic.DATA, t"{label}", "outcome") for label in metrics["labels"]]
    if manifest["action"] == "validate":
        template = t"A previously fitted model was applied without refitting."
        statements.append(Statement(Topic.VALIDATION, template, "external validation"))
    statements += [
        *description.describe_test_data(metrics),
        *description.describe_leakage(metrics),
        *description.describe_metrics(metrics),
        *description.describe_baselines(metrics),
        *_describe_earlier_inference(metrics),
        *description.describe_meta_analysis(metrics),
        *description.describe_seeds(metrics),
    ]
    return format_statements(statements)


def _describe_earlier_inference(metrics: dict[str, Any]) -> list[Statement]:
    """Describe the bootstrap intervals of format 1, or the jackknife and the uncorrected test of formats 2 and 3."""
    if metrics.get("interval_method") == "bootstrap":
        template = (
            t"The {100 * metrics['confidence']:g}% confidence intervals came from a percentile bootstrap over "
            t"participants."
        )
        return [Statement(Topic.ANALYSIS, template, "performance measures")]
    statements = description.describe_intervals(metrics)
    if metric_name := description.find_test_metric(metrics):
        template = (
            t"The model was compared with the baseline that had the best {format_metric_name(metric_name)} on "
            t"the test data, by a two-sided t test of the paired difference with its inflated jackknife variance."
        )
        statements.append(Statement(Topic.ANALYSIS, template, "performance measures"))
    return statements


def _update_class_paths(value: object) -> None:
    """Replace, in place and at any depth, each `_target_` of format 3 with the class's current path."""
    if isinstance(value, dict):
        target = str(value.get("_target_"))
        if target.startswith(_PACKAGE_PREFIX):
            class_path = target.removeprefix(_PACKAGE_PREFIX)
            value["_target_"] = _PACKAGE_PREFIX + renames.CLASS_PATHS.get(class_path, class_path)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _update_class_paths(item)


def _migrate_config_to_format_2(config: dict[str, Any]) -> None:
    """Move `balance` from `model=pool` to `decision`, and reset `saved` and `predict` unless `action=predict`."""
    model = config.get("model") or {}
    if model.get("_target_") == "stresspipe.models.pool.Pool" and "balance" in model:
        config["decision"] = {"_target_": "stresspipe.steps.decision.Decision", "balance": model.pop("balance")}
    if config.get("action") != "predict":
        config |= {"saved": None, "predict": {"every_minutes": None}}


def _migrate_config_to_format_3(config: dict[str, Any]) -> None:
    """Add the default `target`, and update the `_target_` of a model class that moved."""
    config.setdefault("target", "high")
    model = config.get("model") or {}
    if new_target := _FORMAT_3_MODEL_TARGETS.get(str(model.get("_target_")).removeprefix(_MODEL_TARGET_PREFIX)):
        model["_target_"] = _MODEL_TARGET_PREFIX + new_target


def _restore_format_3_defaults(config: dict[str, Any], run_directory: Path) -> None:
    """Set the old defaults explicitly, so that the run keeps its participants, forecast windows and sleep rule."""
    preprocessing, data = config.get("preprocessing") or {}, config.get("data") or {}
    if preprocessing.get("min_reports") == "auto" and (run_directory / "metrics.json").is_file():
        exclusion_rules = " ".join(json.loads((run_directory / "metrics.json").read_bytes()).get("dropped", {}))
        if len(min_counts := set(re.findall(r"people with under (\d+) reports", exclusion_rules))) == 1:
            preprocessing["min_reports"] = int(min_counts.pop())
    if config.get("task") == "forecast" and "each" not in data and not data.get("from_python"):
        data.setdefault("daily", {}).setdefault("stride_days", 7)
    sleep_sensor = (data.get("sensors") or {}).get(str(data.get("sleep")).removesuffix(".off"))
    if isinstance(sleep_sensor, dict) and sleep_sensor.get("kind") in ("screen", "interval"):
        sleep_sensor.setdefault("onset_hours", [21, 7])
        if sleep_sensor["kind"] == "interval":
            sleep_sensor.setdefault("max_awakening_hours", 0)


def _upgrade_labels(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with each key that matches a pattern of `_LABEL_REPLACEMENTS` replaced."""
    for pattern, replacement in _LABEL_REPLACEMENTS.items():
        values = {re.sub(f"^{pattern}$", replacement, label): value for label, value in values.items()}
    return values


def _upgrade_format_1_metrics(metrics: dict[str, Any], files: Files) -> None:
    """Add, in place, the interval method with its warning, and the forecast scores that format 1 lacks."""
    metrics |= {"labels": [], "interval_method": "bootstrap", "notes": [*metrics["notes"], _FORMAT_1_WARNING]}
    if metrics["task"] == "forecast":
        # The stored predictions have no ranked probability score, which the scorer requires.
        predictions = parse_parquet(files["predictions.parquet"]).assign(rps=0.0)
        scores = compute_point_estimates(get_run_scoring(metrics).scorer, predictions)
        del scores["rps"]
        metrics |= scores | metrics


def _upgrade_metrics_to_format_4(metrics: dict[str, Any], manifest: dict[str, Any], files: Files) -> None:
    """Add, in place, the keys of format 4 that follow from the stored metrics, config and predictions."""
    scoring, config = get_run_scoring(metrics), yaml.safe_load(files.get("config.yaml", b"{}"))
    features, has_spans = config.get("features") or {}, has_span_labels(metrics)
    # A validation's config does not describe the saved model, and an extra block's does not say what the block reads.
    may_read = any(features.get(key) for key in ("last_label", "answers", "extra")) or config.get("saved")
    is_baseline = manifest.get("model") in _MODELS_READING_RESPONSES
    metrics["reads_responses"] = metrics["task"] == "forecast" or (bool(may_read or is_baseline) and not has_spans)
    metrics["lead_metric"] = scoring.conventional_metric.name
    for result in (metrics, *metrics.get("studies", {}).values()):
        for key in ("lead", "cohort"):
            if result.get(key):
                result[key]["metric"] = scoring.conventional_metric.name
    for name, score in metrics.get("rps_of_baselines", {}).items():
        metrics["baselines"][name]["rps"] = score
    if scoring is BINARY_DETECTION_SCORING and not has_spans:
        metrics["notes"] = [*metrics["notes"], _BIASED_AUC_WARNING]
    if "cohort" in metrics:
        metrics["flow"] = _derive_flow(metrics)
    if "studies" not in metrics and (metrics["task"] == "detect" or metrics["target"] == "level"):
        evaluate = evaluate_level_calibration if metrics["target"] == "level" else evaluate_probability_calibration
        calibration = evaluate(
            parse_parquet(files["predictions.parquet"]), Evaluation(confidence=metrics["confidence"])
        )
        metrics["calibration"] = json.loads(serialize_json(calibration))


def _derive_flow(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """Derive `flow` from the counts in `cohort`, which do not say which participants each rule removed."""
    cohort, has_spans = metrics["cohort"], has_span_labels(metrics)
    response_unit, row_unit = get_response_unit(has_spans), description.get_row_noun(metrics).removesuffix("s")
    stages = [
        (f"{response_unit}s", cohort["answers"], response_unit, cohort["people_answering"], "dropped_in_reading"),
        (f"{row_unit}s evaluated", metrics["rows"], row_unit, metrics["people"], "dropped_in_sampling"),
    ]
    return [
        {
            "stage": name.capitalize(),
            "count": count,
            "unit": unit,
            "participant_count": participant_count,
            "exclusions": list(map(asdict, list_exclusions(cohort[exclusion_key], {}, response_unit))),
        }
        for name, count, unit, participant_count, exclusion_key in stages
    ]
