"""Descriptions of a task's samples and fitted models, for `action=inspect` and for reports.

They comprise the exported samples, model diagnostics, and one participant's timeline.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.exclusions import WINDOW_UNIT
from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess
from stresspipe.models.personalization import Personalization
from stresspipe.models.protocols import HasValidationLosses, SupportsAttention
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.forecast_windows import MISSING_LEVEL, Windows
from stresspipe.steps.features.physiology import TIMELINE_FEATURES
from stresspipe.tasks.base import Samples
from stresspipe.tasks.inputs import ModelInputs
from stresspipe.tasks.row_keys import format_target_keys
from stresspipe.tasks.targets.base import DetectionTarget, ForecastTarget, Target
from stresspipe.utils.parallel import ExecutionContext

_MAX_IMPORTANCE_COUNT = 30


def summarize_responses(
    samples: Samples, inputs: ModelInputs, target: DetectionTarget
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the summary counts of detection `samples`, and a table of each response's label and features."""
    rows = target.add_labels(samples.rows)
    # Kernel variances fitted on all participants would leak later responses into every exported row.
    features = inputs.build_fold_features(rows["threshold"], ResponseGaussianProcess().fit([])).values
    labels = format_target_keys(rows, samples.calendar).assign(y=target.get_ground_truth(rows)["y_true"])
    return _summarize_samples(samples, target, target.count_classes(rows), labels, features.reset_index(drop=True))


def summarize_windows(
    samples: Samples, windows: Windows, target: ForecastTarget
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the summary counts of forecast `samples`, and a table of each window's next-day label and history."""
    origins = {"time" if samples.calendar.has_timestamps else "day": samples.calendar.format_days(windows.origin)}
    y_true = target.get_ground_truth(windows.until(1))["y_true"]
    labels = pd.DataFrame({"participant": windows.participant, **origins, "y": y_true})
    day_offsets = range(1 - windows.history.shape[1], 1)
    history = pd.DataFrame(windows.history, columns=[f"level#day_{offset}" for offset in day_offsets])
    summary, table = _summarize_samples(samples, target, target.count_classes(windows), labels, history)
    return summary | {"sample_unit": WINDOW_UNIT}, table


def count_unscored_days(windows: Windows, predictions: pd.DataFrame) -> int:
    """Count the target days that have no prediction, as they are only trained on or lie beyond the fitted horizon."""
    window_indices, day_indices = np.nonzero(windows.future != MISSING_LEVEL)
    targets = {"participant": windows.participant[window_indices], "day": windows.origin[window_indices] + day_indices}
    origins = predictions["origin"].to_numpy()
    origin_days = origins.astype("datetime64[D]").astype(np.int64) if origins.dtype.kind == "M" else origins
    predicted_days = predictions[["participant"]].assign(day=origin_days + predictions["horizon"])
    return len(pd.DataFrame(targets).drop_duplicates()) - len(predicted_days.drop_duplicates())


def tabulate_detector_diagnostics(
    personalization: Personalization, feature_names: list[str]
) -> dict[str, pd.DataFrame]:
    """Tabulate, by file stem, the largest feature importances, averaged over the fitted models that provide any."""
    importances = [learner.importances_ for learner in personalization.learners_ if learner.importances_ is not None]
    if not importances:
        return {}
    table = pd.DataFrame({"feature": feature_names, "importance": np.mean(importances, axis=0)})
    return {"importances": table.nlargest(_MAX_IMPORTANCE_COUNT, "importance")}


def tabulate_forecaster_diagnostics(model: object, windows: Windows) -> dict[str, pd.DataFrame]:
    """Tabulate, by file stem, the validation losses and each participant's mean attention, if `model` has them."""
    tables = {}
    if isinstance(model, HasValidationLosses) and (losses := model.validation_losses_):
        tables["training"] = pd.DataFrame({"check": range(1, len(losses) + 1), "validation_loss": losses})
    if isinstance(model, SupportsAttention) and (weights_by_axis := model.compute_attention(windows)):
        means = {
            axis: pd.DataFrame(weights).groupby(windows.participant).mean().stack()
            for axis, weights in weights_by_axis.items()
        }
        tables["attention"] = pd.concat(means, names=["axis", "participant", "position"]).rename("weight").reset_index()
    return tables


def build_timeline(study: Study, predictions: pd.DataFrame, execution_context: ExecutionContext) -> pd.DataFrame:
    """Tabulate the labels, scores and main physiological features of one participant.

    The participant is the one with the median mean squared error, so that the figure is representative.
    """
    scores = predictions.assign(score=predictions["y_prob" if "y_prob" in predictions else "y_pred"])
    errors = ((scores["score"] - scores["y_true"]) ** 2).groupby(scores["participant"]).mean().sort_values()
    median_participant = errors.index[len(errors) // 2]
    timeline = scores.loc[scores["participant"] == median_participant, ["participant", "time", "y_true", "score"]]
    with suppress(NotApplicable):
        rows = timeline.assign(time=timeline["time"].array.as_unit("ms").asi8)
        features = Features(sensors=False, physiology=True).extract(study, rows, execution_context)
        timeline = timeline.join(features.filter(list(TIMELINE_FEATURES)).rename(columns=TIMELINE_FEATURES))
    return timeline


def _summarize_samples(
    samples: Samples, target: Target, class_counts: dict[str, int], labels: pd.DataFrame, features: pd.DataFrame
) -> tuple[dict[str, Any], pd.DataFrame]:
    summary = {
        "dropped": samples.dropped,
        "excluded_ids": samples.excluded_ids,
        "classes": class_counts,
        "features": features.shape[1],
        "labels": [target.describe_target(samples.response_spec)],
    }
    return summary, pd.concat([labels, features], axis=1)
