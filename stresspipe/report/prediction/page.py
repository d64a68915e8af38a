"""The report of `action=predict`."""

from typing import Any

from stresspipe.inference.prediction import EXPLANATIONS_FILE
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.report.cohort import format_exclusions
from stresspipe.report.prediction.output import PredictionOutput
from stresspipe.report.prediction.ranking import build_ranking_sections, describe_ranking, list_staleness_warnings
from stresspipe.report.sections import Section, format_count, has_synthetic_data, list_synthetic_model_warnings
from stresspipe.serialization.migrations.runs import read_summary
from stresspipe.utils.outputs import Files


def build_prediction_sections(manifest: dict[str, Any], files: Files) -> list[Section]:
    """Build the overview of the participants, followed by the counts and notes of prediction.json."""
    summary, title = read_summary(manifest, files["prediction.json"]), f"Predictions on {manifest['data']}"
    paragraphs, is_synthetic = _describe_predictions(summary, files), has_synthetic_data(manifest, summary)
    warnings = list_synthetic_model_warnings(manifest, summary)
    if not (output := PredictionOutput.from_files(manifest, files)):
        paragraphs += summary.get("labels", [])
        return [Section(title, paragraphs, warnings=warnings + summary["notes"], is_synthetic=is_synthetic)]
    warnings += list_staleness_warnings(output)
    return [
        Section(
            title,
            summary=describe_ranking(output) + output.describe_lead(),
            warnings=warnings,
            is_synthetic=is_synthetic,
        ),
        *build_ranking_sections(output),
        Section("About these predictions", [*summary["labels"], *paragraphs], warnings=summary["notes"]),
    ]


def _describe_predictions(summary: dict[str, Any], files: Files) -> list[str]:
    """Write the paragraphs on the output files, the missing predictions and the alert policy."""
    paragraphs = [
        f"predictions.csv and predictions.parquet have {format_count(summary['rows'], 'row')} for "
        f"{format_count(summary['people'], 'participant')}."
    ]
    unscored_counts = summary.get("unscored", {})
    if reasons := [f"{format_count(count, 'row')} {reason}" for reason, count in unscored_counts.items() if count]:
        paragraphs.append(f"The prediction is missing in {'; '.join(reasons)}.")
    if summary.get("at"):
        data = "the days that had ended" if summary["task"] == "forecast" else "data that was available"
        paragraphs.append(f"The predictions are as of {summary['at']}, and use only {data} by then.")
    if alerts := summary.get("alerts"):
        policy = AlertPolicy.from_summary(alerts)
        paragraphs.append(
            f"An alert requires a predicted probability of at least {alerts['threshold']:.0%}. "
            f"The policy sends {policy.describe_limits()}. {policy.describe_timing(alerts)}".rstrip()
        )
        if summary.get("at") and not alerts.get("log"):
            paragraphs.append("Each alert was decided at the latest decision point, from the probability at that time.")
    if EXPLANATIONS_FILE in files:
        paragraphs.append(
            f"{EXPLANATIONS_FILE} has each input's additive contribution to each prediction. These are associations "
            "that the model learned, not causes."
        )
    if summary.get("dropped"):
        paragraphs.append(f"Excluded: {format_exclusions(summary)}.")
    return paragraphs
