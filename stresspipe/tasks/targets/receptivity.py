"""`target=receptivity`: whether an EMA prompt will be answered."""

from typing import Self

import pandas as pd

from stresspipe.data.prompt_series import build_prompt_series
from stresspipe.data.row_times import TARGETS_END_COLUMN
from stresspipe.data.study import ResponseSpec, Study
from stresspipe.errors import NotApplicable
from stresspipe.factor import fitted_field
from stresspipe.models.baselines import ResponseBaseline
from stresspipe.sensors.streams import MINUTE
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.preprocessing import SCALE_MIDDLE, Preprocessing
from stresspipe.tasks.targets.classification import BinaryDetectionTarget
from stresspipe.utils.plurals import format_noun


class ReceptivityTarget(BinaryDetectionTarget):
    """Whether each prompt is answered before it expires, which is the upper level of the study's prompt series.

    Attributes
    ----------
    expiry_minutes_ : float
        The time within which a response counts. It is 0 with day and beep numbers, where any response counts.
    """

    expiry_minutes_: float = fitted_field()

    @classmethod
    def check_steps(cls, preprocessing: Preprocessing, features: Features) -> None:
        reasons_by_key = {
            "preprocessing.threshold": (preprocessing.threshold != SCALE_MIDDLE, "a prompt has no level"),
            "preprocessing.drop_neutral": (preprocessing.drop_neutral, "a prompt has no level"),
            "preprocessing.episode_hours": (preprocessing.episode_hours, "it predicts one prompt, not a window"),
            "features.context": (features.context, "only an answered prompt has context responses"),
        }
        for key, (is_set, reason) in reasons_by_key.items():
            if is_set:
                raise NotApplicable(f"{key} does not apply to target=receptivity: {reason}. Leave it out.")

    @classmethod
    def build_series(cls, study: Study, preprocessing: Preprocessing) -> Study:
        return build_prompt_series(study, preprocessing.expiry_minutes)

    def define(self, response_spec: ResponseSpec, preprocessing: Preprocessing, training: pd.DataFrame) -> Self:
        expiry_times = training.get(TARGETS_END_COLUMN, training["time"])
        self.expiry_minutes_ = float((expiry_times - training["time"]).max() / MINUTE)
        return super().define(response_spec, preprocessing, training)

    def describe_target(self, response_spec: ResponseSpec) -> str:
        minutes = self.expiry_minutes_
        deadline = (
            f" whose recorded time is within {minutes:g} {format_noun('minute', minutes)} of its own" if minutes else ""
        )
        return f"A prompt counts as answered if it has a response{deadline}."

    def make_baselines(self) -> dict[str, ResponseBaseline]:
        # In a binary series, the previous value is the previous label.
        return {name: baseline for name, baseline in super().make_baselines().items() if name != "last_answer"}

    def count_classes(self, rows: pd.DataFrame) -> dict[str, int]:
        return dict(zip(("unanswered", "answered"), super().count_classes(rows).values(), strict=True))
