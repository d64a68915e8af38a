"""Prediction targets. A target owns what is predicted: its encoding, description, baselines and output columns.

- `base`: the interfaces that `Detection` and `Forecasting` call.
- `classification`: `target=high`. Only this module depends on the number of classes.
- `regression`: `target=level`.
- `receptivity`: `target=receptivity`, for detection only.
"""

from typing import Literal

from stresspipe.tasks.targets.base import DetectionTarget, ForecastTarget
from stresspipe.tasks.targets.classification import BinaryDetectionTarget, ClassForecastTarget
from stresspipe.tasks.targets.receptivity import ReceptivityTarget
from stresspipe.tasks.targets.regression import LevelDetectionTarget, LevelForecastTarget

TargetName = Literal["high", "level", "receptivity"]
DETECTION_TARGETS: dict[TargetName, type[DetectionTarget]] = {
    "high": BinaryDetectionTarget,
    "level": LevelDetectionTarget,
    "receptivity": ReceptivityTarget,
}
FORECAST_TARGETS: dict[TargetName, type[ForecastTarget]] = {"high": ClassForecastTarget, "level": LevelForecastTarget}
