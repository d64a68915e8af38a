"""Options for prediction with a saved model."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated

import pandas as pd
from annotated_types import Ge

from stresspipe.errors import UserError
from stresspipe.factor import Factor, NonNegative
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.policies.prompts import PromptPolicy

NOW = "now"


class PredictParams(Factor):
    """The parameters under the config key `predict`.

    Parameters
    ----------
    every_minutes : float, optional
        Predict on a regular grid with this step, instead of at the EMA prompts.
    at : str, optional
        "now", or a time in ISO 8601. Predict for every participant at that one time.
    min_history_days : float, optional
        A participant with a shorter history gets no prediction at `at`, and no alert. The default is the history that
        the model requires.
    map_scale : bool, default False
        Accept a response scale other than the model's, and map it linearly so that the endpoints match.
    explain : bool, default True
        Compute the attributions of each prediction.
    """

    every_minutes: Annotated[float, Ge(1)] | None = None
    at: str | None = None
    min_history_days: NonNegative | None = None
    map_scale: bool = False
    explain: bool = True

    def __post_init__(self) -> None:
        if self.at is not None and self.every_minutes:
            raise UserError("predict.at and predict.every_minutes are mutually exclusive. Set only one of them.")

    def parse_timestamp(self, timezone: str) -> int | None:
        """Parse `at` to Unix milliseconds, or return None if it is unset. A time without an offset is in `timezone`."""
        if self.at is None:
            return None
        try:
            time = pd.Timestamp(datetime.now(UTC) if self.at.lower() == NOW else datetime.fromisoformat(self.at))
            return int((time if time.tzinfo else time.tz_localize(timezone)).as_unit("ns").value // 10**6)
        except ValueError as error:
            raise UserError(
                f"predict.at is '{self.at}'. Expected '{NOW}', or a time such as 2024-05-01T14:30. "
                "If a daylight saving transition skips or repeats that hour, add its offset from UTC."
            ) from error


@dataclass(frozen=True)
class InferenceOptions:
    """The options of one prediction run: the config keys `predict`, `alerts`, `questions` and `device`."""

    predict: PredictParams = field(default_factory=PredictParams)
    alert_policy: AlertPolicy = field(default_factory=AlertPolicy)
    prompt_policy: PromptPolicy = field(default_factory=PromptPolicy)
    device: str = "cpu"
