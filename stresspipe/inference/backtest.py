"""Backtesting: the alert and prompt policies, replayed on held-out data and compared with baseline policies."""

from dataclasses import dataclass
from typing import Any

from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.inference.alert_backtest import replay_alerts
from stresspipe.inference.alert_fitting import supports_alerts
from stresspipe.inference.prompt_backtest import replay_prompts
from stresspipe.policies.alerts import AlertPolicy
from stresspipe.policies.prompts import PromptPolicy
from stresspipe.policies.windows import count_rows_by_hour, find_evidence_hours
from stresspipe.steps.preprocessing import PERSON_MEAN
from stresspipe.steps.split import generate_folds
from stresspipe.tasks.base import Task
from stresspipe.tasks.detection import Detection
from stresspipe.utils.outputs import Files
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import Splitter, clone_with_seed


@dataclass(frozen=True)
class Backtest:
    """The configuration of `action=backtest`.

    Attributes
    ----------
    task, split, evaluation, seed
        As passed to `cross_validate`, so that the backtest reproduces its folds.
    alert_policy
        The parameters under the config key `alerts`.
    prompt_policy
        The parameters under the config key `questions`.
    """

    task: Task
    split: Splitter
    evaluation: Evaluation
    seed: int
    alert_policy: AlertPolicy
    prompt_policy: PromptPolicy

    def check_study(self, study: Study) -> None:
        """Raise NotApplicable if the task or `study` does not support a backtest, or the requested alerts."""
        if not isinstance(self.task, Detection) or study.has_spans:
            raise NotApplicable("action=backtest requires task=detect on EMA responses, not a forecast or data.spans.")
        if self.task.target == "receptivity":
            raise NotApplicable(
                "action=backtest replays policies on responses, which target=receptivity does not predict."
            )
        if self.alert_policy.per_day and (reason := self._find_no_alerts_reason(study)):
            raise NotApplicable(f"alerts.per_day has no effect: {reason}.")
        if study.has_only_dates and self.alert_policy.outcome_hours != AlertPolicy().outcome_hours:
            raise NotApplicable("alerts.outcome_hours has no effect: a response with only a date scores its whole day.")

    def run(self, study: Study, execution_context: ExecutionContext) -> tuple[dict[str, Any], Files]:
        """Replay both policies in the folds of the cross-validation, and return their metrics and output files."""
        task = clone_with_seed(self.task, self.seed)
        assert isinstance(task, Detection)
        study = task.target_type.prepare_study(study)
        samples = task.make_samples(study, execution_context)
        folds = generate_folds(clone_with_seed(self.split, self.seed), samples.rows, samples.strata)
        metrics: dict[str, Any] = {"why_no_alerts": self._find_no_alerts_reason(study)}
        files: Files = {}
        arguments = (self.evaluation, self.seed, execution_context)
        if not metrics["why_no_alerts"]:
            metrics["alerts"], files = replay_alerts(task, study, samples, folds, self.alert_policy, *arguments)
        try:
            metrics["questions"] = replay_prompts(task, study, samples, folds, self.prompt_policy, *arguments)
        except NotApplicable as error:
            if self.prompt_policy.share or metrics["why_no_alerts"]:
                raise
            metrics["why_no_questions"] = str(error)
        return metrics, files

    def _find_no_alerts_reason(self, study: Study) -> str | None:
        """Return the reason why alerts cannot be replayed on `study`, or None if they can."""
        assert isinstance(self.task, Detection)
        if not supports_alerts(self.task):
            return "alerts require target=high"
        if self.task.preprocessing.threshold == PERSON_MEAN:
            return "preprocessing.threshold=person_mean reads later responses, but expanding_mean does not"
        if not study.calendar.has_timestamps:
            return "alerts require timestamps"
        evidence_hours = find_evidence_hours(count_rows_by_hour(study.reports, study.calendar))
        lead_ms = self.task.preprocessing.horizon.lead_ms
        window = self.alert_policy.build_window(evidence_hours, lead_ms, study.calendar.day_end_ms)
        return window.describe_closure(study.zone, self.alert_policy.step_ms, int(study.reports["time"].median()))
