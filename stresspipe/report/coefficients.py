"""The section on the coefficients of a model's linear part."""

from typing import Any

import pandas as pd

from stresspipe.models.coefficients import (
    COEFFICIENT_SUMMARY_FILE,
    COEFFICIENTS_TABLE,
    FINAL_COEFFICIENTS_FILE,
    INTERCEPT,
    CoefficientScale,
    parse_coefficient_file,
    parse_excludes,
)
from stresspipe.report.sections import Section, format_count, format_estimate, format_score
from stresspipe.steps.features.labels import format_feature_name
from stresspipe.utils.outputs import Files
from stresspipe.utils.terms import apply_target_terms

_MAX_FEATURE_COUNT = 15
_ADJUSTED_MARK = " †"
_QUANTITY_BY_SCALE = {
    CoefficientScale.LOG_ODDS: "the model's log odds of a high outcome, before any separate calibration,",
    CoefficientScale.UNITS: "the predicted outcome, in the units of the scale,",
    CoefficientScale.LEVELS: "the predicted outcome, in steps of the scale,",
    CoefficientScale.OTHER: "the model's linear predictor",
}
_INTERPRETATION = (
    "Coefficients are associations, given the other predictors, and not causal effects. A penalty shrinks them toward "
    "zero and spreads weight over correlated predictors, so no confidence interval or test is given."
)


def build_coefficient_sections(metrics: dict[str, Any], files: Files) -> list[Section]:
    """Build the table of the largest coefficients, if the run's model has a linear part."""
    if COEFFICIENT_SUMMARY_FILE not in files:
        return []
    summary = _select_first_horizon(parse_coefficient_file(files[COEFFICIENT_SUMMARY_FILE]))
    final = _read_final_coefficients(files)
    ranked = summary if final is None else final
    ranked = ranked[(ranked["feature"] != INTERCEPT) & (ranked["coefficient"] != 0)]
    if ranked.empty:
        return []
    shown = ranked.loc[ranked["coefficient"].abs().nlargest(_MAX_FEATURE_COUNT).index].set_index("feature")
    is_adjusted = shown["is_adjusted"] if final is None else shown["adjustment"] != 0
    labels = [
        apply_target_terms(format_feature_name(name), metrics["target"]) + _ADJUSTED_MARK * marked
        for name, marked in is_adjusted.items()
    ]
    table = pd.DataFrame({"Predictor": labels})
    if final is not None:
        table["Final model"] = [format_score(value, "+") for value in shown["coefficient"]]
    model_count = int(summary["model_count"].iloc[0])
    columns, footnotes = _format_fold_columns(summary.set_index("feature").reindex(shown.index), model_count)
    if is_adjusted.any():
        footnotes.append(
            "† The part of this predictor that is uncorrelated with the Gaussian process's posterior mean, per "
            "standard deviation of that part."
        )
    file_name = FINAL_COEFFICIENTS_FILE if FINAL_COEFFICIENTS_FILE in files else f"{COEFFICIENTS_TABLE}.parquet"
    footnotes.append(f"{file_name} has every coefficient and the intercept.")
    paragraphs = [_describe_units(metrics, summary, len(shown) < len(ranked)), _describe_limits(summary, final)]
    return [Section("Model coefficients", paragraphs, table.assign(**columns), in_terminal=False, footnotes=footnotes)]


def _select_first_horizon(table: pd.DataFrame) -> pd.DataFrame:
    """Select the rows of a forecaster's model of the next day, or all rows of a detector."""
    return table[table["horizon"] == 1] if "horizon" in table else table


def _read_final_coefficients(files: Files) -> pd.DataFrame | None:
    """Read the coefficients of the final model of `action=fit`, unless it consists of several submodels."""
    if FINAL_COEFFICIENTS_FILE not in files:
        return None
    table = _select_first_horizon(parse_coefficient_file(files[FINAL_COEFFICIENTS_FILE]))
    return table if table["submodel"].nunique() == 1 else None


def _format_fold_columns(rows: pd.DataFrame, model_count: int) -> tuple[dict[str, list[str]], list[str]]:
    """Format the summary `rows` as columns by title, with their footnotes. A row is NaN if no fold has its feature."""
    if model_count == 1:
        return {"Evaluated model": [format_score(value, "+") or "n/a" for value in rows["coefficient"]]}, []
    estimates = rows[["coefficient", "low", "high"]].itertuples(index=False)
    columns = {"Mean [range] in cross-validation": [format_estimate(*row, sign="+") or "n/a" for row in estimates]}
    footnote = f"The mean and the range are over the {format_count(model_count, 'model')} that the folds fitted."
    selected_counts = rows["selected_count"].fillna(0).astype(int)
    if (selected_counts < model_count).any():
        columns["Models with the predictor"] = [f"{count:,}" for count in selected_counts]
        footnote += " A model without the predictor counts as 0."
    return columns, [footnote]


def _describe_units(metrics: dict[str, Any], summary: pd.DataFrame, is_truncated: bool) -> str:
    """State which coefficients are shown, and what one of them means."""
    scale = CoefficientScale(summary["scale"].iloc[0])
    subject = f"the {_MAX_FEATURE_COUNT} largest coefficients" if is_truncated else "the non-zero coefficients"
    model = " of the model for the next day" if "horizon" in summary else ""
    text = (
        f"The table shows {subject}{model}. Each is the change in {_QUANTITY_BY_SCALE[scale]} per standard deviation "
        "of the predictor in the training set."
    )
    if scale in (CoefficientScale.UNITS, CoefficientScale.LEVELS):
        if "studies" in metrics:
            text += " The scale is the one that the studies were pooled on."
        elif "mapped_scale" in metrics:
            text += f" The scale is the saved model's, {metrics['mapped_scale']}."
        if metrics["target"] != "level":
            text += " A further step converts the predicted outcome to probabilities."
    return apply_target_terms(text, metrics["target"])


def _describe_limits(summary: pd.DataFrame, final: pd.DataFrame | None) -> str:
    """State how the coefficients may be read, and which parts of the model they omit."""
    tables = [summary] if final is None else [summary, final]
    if not (excludes := dict.fromkeys(part for table in tables for part in parse_excludes(table["excludes"].iloc[0]))):
        return _INTERPRETATION
    omitted = " or ".join(excludes)
    return f"{_INTERPRETATION} They are not the whole model: they omit any contribution of {omitted}."
