"""What a detector predicts, and how far ahead, in words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from stresspipe.steps.preprocessing import EXPANDING_MEAN_THRESHOLD
from stresspipe.utils.plurals import format_noun

_NAMES_BY_TARGET = {"high": "detection", "level": "regression", "receptivity": "receptivity"}


@dataclass(frozen=True)
class Outcome:
    """The target of a detector. The defaults are those of a run that stores none of these keys.

    Attributes
    ----------
    target : {"high", "level", "receptivity"}
    lead_hours : float
    episode_hours : float or None
    has_expanding_threshold : bool
        Whether high is defined by the participant's expanding mean.
    """

    target: str
    lead_hours: float = 0
    episode_hours: float | None = None
    has_expanding_threshold: bool = False

    @classmethod
    def from_metrics(cls, metrics: Mapping[str, Any]) -> Self:
        """Read the outcome from the content of metrics.json."""
        is_expanding = metrics["target"] == "high" and metrics.get("threshold") == EXPANDING_MEAN_THRESHOLD
        return cls(metrics["target"], metrics.get("lead_hours", 0), metrics.get("episode_hours"), is_expanding)

    @property
    def is_current_response(self) -> bool:
        """Whether the outcome is the current response or its class, which a report need not state."""
        return self in (Outcome("high"), Outcome("level"))

    @property
    def name(self) -> str:
        """A short name that is the same at every lead time, such as "detection in 24-hour windows"."""
        window = f" in {self.episode_hours:g}-hour windows" if self.episode_hours else ""
        threshold = " relative to the expanding mean" if self.has_expanding_threshold else ""
        return _NAMES_BY_TARGET[self.target] + window + threshold

    def describe(self) -> str:
        """Describe the outcome and its lead time as the object of "predicts"."""
        if not self.episode_hours:
            lead = f"{format_hours(self.lead_hours)} ahead" if self.lead_hours else "with no lead time"
            return f"{self.describe_without_lead()}, {lead}"
        if self.lead_hours:
            return f"{self.describe_without_lead()}, {format_hours(self.lead_hours)} before the window starts"
        return self._describe_event(f" in the next {format_hours(self.episode_hours).removeprefix('1 ')}")

    def describe_without_lead(self) -> str:
        """Describe the outcome as the object of "predicts"."""
        return self._describe_event(f" in a window of {format_hours(self.episode_hours)}" if self.episode_hours else "")

    def _describe_event(self, window: str) -> str:
        if self.target == "level":
            return f"the highest response{window}" if window else "the value of a response"
        determiner = "any" if window else "a"
        if self.target == "receptivity":
            return f"whether {determiner} prompt{window} is answered"
        threshold = " relative to the participant's expanding mean" if self.has_expanding_threshold else ""
        return f"whether {determiner} response{window} is high{threshold}"


def format_hours(hours: float) -> str:
    """Format a duration, as in "1 hour" and "0.5 hours"."""
    return f"{hours:g} {format_noun('hour', hours)}"
