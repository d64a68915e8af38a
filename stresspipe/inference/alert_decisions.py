"""Live decisions of the alert policy: over a whole record, or for the current period from a replay or a log."""

import time
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.inference.alert_fitting import supports_alerts
from stresspipe.inference.options import NOW, InferenceOptions
from stresspipe.inference.status import STATUS_OK
from stresspipe.policies.alerts import ALERT, REASONS, WITHHELD, AlertPolicy
from stresspipe.policies.decision_log import open_decision_log
from stresspipe.policies.windows import AlertWindow, localize_points
from stresspipe.sensors.streams import DAY, MINUTE
from stresspipe.serialization.model_file import SavedModel
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.schedule import build_time_grid, find_record_ranges, list_all_participants

ALREADY_DECIDED, LATER_DECISION = "already decided", "a later decision is in the log"
# Longer than any local day.
_MAX_DAY_MS = 2 * DAY
_NO_LOG_NOTE = (
    "Without alerts.log, earlier alerts are reconstructed by replay, so a repeated run, a missed run or a late upload "
    "can double or lose one. Set alerts.log=FILE for a live study."
)
_LATER_DECISION_NOTE = "alerts.log has decisions after predict.at, so it blocks alerts. Check the time and the clock."
_OLD_MODEL_NOTE = (
    "This model was saved by version 0.2 or earlier. It does not record the hours of its training responses, and any "
    "threshold was fitted at those responses, so it alerts earlier and more often than a backtest shows. Refit it."
)


@dataclass(frozen=True)
class LiveAlerts:
    """The alert policy of one saved model, for one study.

    Attributes
    ----------
    model, study, options
        As passed to `from_model`.
    window : AlertWindow
    threshold : float
        `alerts.threshold`, or else the threshold that gives `alerts.spend` at the decision points of `options`.
    """

    model: SavedModel
    study: Study
    options: InferenceOptions
    window: AlertWindow
    threshold: float

    @classmethod
    def from_model(cls, model: SavedModel, study: Study, options: InferenceOptions) -> Self:
        """Resolve the window and the threshold. Raise UserError if `model` or `study` does not support alerts."""
        task, provenance, policy = model.task, model.provenance, options.alert_policy
        if not (isinstance(task, Detection) and supports_alerts(task)):
            raise UserError(
                "alerts.per_day requires a model with task=detect and target=high, "
                f"but this one has task={task.name} and target={task.target}."
            )
        if not study.calendar.has_timestamps:
            raise UserError("alerts.per_day requires timestamps, but the study has only day and beep numbers.")
        if policy.log is not None and options.predict.at is None:
            raise UserError("alerts.log records live decisions, so it requires predict.at, such as predict.at=now.")
        timestamp, now = options.predict.parse_timestamp(study.zone), int(time.time() * 1000)
        if policy.log is not None and (timestamp or 0) > now + MINUTE:
            raise UserError(
                f"predict.at={options.predict.at} is in the future. In alerts.log, that decision would block all "
                "earlier ones."
            )
        window = policy.build_window(
            provenance.evidence_hours, task.preprocessing.horizon.lead_ms, study.calendar.day_end_ms
        )
        minutes = policy.every_minutes if options.predict.at else options.predict.every_minutes
        step_ms = round(minutes * MINUTE) if minutes else None
        grid_time = timestamp or (int(study.reports["time"].median()) if len(study.reports) else now)
        # With a log, a decision is made at the time of the run, which need not be on the grid.
        if reason := window.describe_closure(study.zone, step_ms if policy.log is None else None, grid_time):
            raise UserError(f"No alert is possible: {reason}. Change the quiet hours, or every_minutes.")
        if policy.threshold is not None:
            return cls(model, study, options, window, policy.threshold)
        if not (reference := provenance.alert_reference or provenance.alert_rates):
            raise UserError(
                "This model has no fitted alert thresholds. Refit it on one study, or set alerts.threshold."
            )
        threshold = reference.select_threshold(policy, window, step_ms)
        if threshold is None:
            raise UserError(
                "No training decision point fell at an hour that allows an alert, so no threshold can be fitted. "
                "Shorten the quiet hours or the interval between decision points, or set alerts.threshold."
            )
        return cls(model, study, options, window, threshold)

    @property
    def policy(self) -> AlertPolicy:
        return self.options.alert_policy

    @property
    def _task(self) -> Detection:
        return cast(Detection, self.model.task)

    def summarize(self) -> dict[str, Any]:
        """Return the `alerts` entry of prediction.json."""
        evidence_hours = self.model.provenance.evidence_hours if self.policy.require_evidence else None
        summary = {"threshold": self.threshold, "evidence_hours": evidence_hours}
        return self.policy.get_params() | summary | {"lead_hours": self._task.preprocessing.lead_hours}

    def list_notes(self, decisions: pd.DataFrame) -> list[str]:
        """List the reasons why `decisions` may differ from those of a backtest."""
        is_live, provenance = str(self.options.predict.at).lower() == NOW, self.model.provenance
        fit_keys = [
            f"alerts.{name}={value}"
            for name, value in provenance.alert_params.items()
            if getattr(self.policy, name) != value
        ]
        notes = {
            f"The model was fitted with {' '.join(fit_keys)}, which this run does not repeat.": bool(fit_keys),
            _NO_LOG_NOTE: is_live and self.policy.log is None,
            _LATER_DECISION_NOTE: (decisions["reason"] == LATER_DECISION).any(),
            _OLD_MODEL_NOTE: not provenance.format_rules.records_decision_points,
        }
        return [note for note, is_applicable in notes.items() if is_applicable]

    def build_earlier_times(self, timestamp: int) -> pd.DataFrame | None:
        """Build the decision points up to `timestamp` that the decision at that time depends on, if there are any."""
        task, step_ms, calendar = self._task, self.policy.step_ms, self.study.calendar
        if self.policy.log is not None and not task.reads_earlier_rows:
            return None
        current_points = pd.DataFrame(
            {"participant": list_all_participants(self.study), "time": timestamp // step_ms * step_ms}
        )
        replays_one_day = self.policy.has_independent_days(self.window) and not task.reads_earlier_rows
        if replays_one_day:
            ranges = current_points.assign(start=timestamp - _MAX_DAY_MS)
        else:
            ranges = find_record_ranges(self.study, step_ms)
        times = build_time_grid(ranges.assign(end=timestamp), step_ms)
        if task.reads_earlier_rows:
            return times if self.policy.log is not None else pd.concat([times, current_points])
        points = localize_points(times, calendar)
        is_required = self.window.is_open[points["minute"]]
        if replays_one_day:
            current_days = pd.Series(calendar.compute_day_numbers(current_points), current_points["participant"])
            is_required &= (points["day"] >= points["participant"].map(current_days)).to_numpy()
        return pd.concat([times[is_required], current_points])

    def decide_record(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Decide at each of `rows`, which have `participant`, `time`, `y_prob` and `status`."""
        points = self._build_points(rows)
        return decide_alerts(self.policy, points, self.threshold, self.policy.per_day or 0)

    def decide_period(self, rows: pd.DataFrame, timestamp: int) -> pd.DataFrame:
        """Decide for the grid period that contains `timestamp`, and index the result as the `rows` at that time.

        `rows` are as for `decide_record`, and include those of `build_earlier_times`.
        """
        current_rows = rows[rows["time"] == timestamp]
        decision_time = timestamp // self.policy.step_ms * self.policy.step_ms
        if self.policy.log is not None:
            return self._decide_with_log(current_rows, decision_time, self.policy.log)
        grid_rows = rows[rows["time"] % self.policy.step_ms == 0]
        decisions = self.decide_record(grid_rows)
        alerts = localize_points(grid_rows[decisions["alert"]], self.study.calendar)
        is_latest = grid_rows["time"] == decision_time
        latest = decisions.assign(decision_y_prob=grid_rows["y_prob"])[is_latest].set_axis(current_rows.index)
        alert_counts = _count_daily_alerts(alerts, localize_points(current_rows, self.study.calendar))
        decision_times = self.study.calendar.format_row_keys(current_rows.assign(time=decision_time))["time"]
        return latest.assign(alerts_today=alert_counts, decision_time=decision_times)

    def _decide_with_log(self, rows: pd.DataFrame, decision_time: int, log_path: str) -> pd.DataFrame:
        """Decide for each participant whom the log has no decision for since `decision_time`, and append those."""
        # The limits count from the time of the run. Whole minutes absorb the jitter of a scheduler.
        points = self._build_points(rows.assign(time=rows["time"] // MINUTE * MINUTE), decision_time)
        with open_decision_log(log_path) as log:
            logged = log.read_decisions(points["participant"])
            latest_times = points["participant"].map(logged.groupby("participant")["decision_time"].max())
            is_new = ~(latest_times >= decision_time)
            # Negative labels tell the logged alerts from the current rows.
            sent = logged[logged["alert"]].assign(is_logged=True, is_quiet=False, has_evidence=True, is_withheld=False)
            history = pd.concat([sent.set_axis(-1 - np.arange(len(sent))), points[is_new].assign(is_logged=False)])
            history = history.sort_values("participant", kind="stable")
            decisions = decide_alerts(self.policy, history, self.threshold, self.policy.per_day or 0)
            entries = points[is_new].join(decisions)
            offsets = self.study.calendar.to_local_times(entries) - entries["time"]
            log.append(
                entries.assign(
                    decision_time=decision_time,
                    utc_offset_ms=offsets,
                    threshold=self.threshold,
                    available=entries["alert_probability"] > 0,
                )
            )
        alerts = pd.concat([sent, entries[entries["alert"]]])
        reasons = pd.Series(ALREADY_DECIDED, rows.index).mask(latest_times > decision_time, LATER_DECISION)
        skipped = pd.DataFrame({"alert": False, "alert_probability": 0.0, "reason": reasons})[~is_new]
        decisions = pd.concat([entries[skipped.columns], skipped]).loc[rows.index]
        return decisions.assign(alerts_today=_count_daily_alerts(alerts, points))

    def _build_points(self, rows: pd.DataFrame, decision_time: int | None = None) -> pd.DataFrame:
        """Add the columns of the window and of the randomisation, which is for `decision_time` or each row's time."""
        points = self.window.annotate_points(localize_points(rows, self.study.calendar))
        draw_times = rows["time"] if decision_time is None else pd.Series(decision_time, rows.index)
        is_withheld = self.policy.draw_withheld_mask(rows["participant"], draw_times)
        return points.assign(y_prob=rows["y_prob"], status=rows["status"], is_withheld=is_withheld)


def decide_alerts(
    policy: AlertPolicy, points: pd.DataFrame, threshold: float | np.ndarray, per_day: int
) -> pd.DataFrame:
    """Decide at `points`, and return the columns `alert`, `alert_probability` and `reason`.

    `points` has `y_prob`, `status` and the columns that `AlertPolicy.prepare_replay` reads. `threshold` may have a
    value for each point.
    """
    is_ok = (points["status"] == STATUS_OK).to_numpy()
    margins = np.where(is_ok, points["y_prob"].to_numpy(float) - threshold, np.nan)
    codes = policy.prepare_replay(points).decide(margins, 0, per_day)
    columns = {
        "alert": codes == ALERT,
        "alert_probability": np.where(codes >= WITHHELD, policy.probability, 0.0),
        "reason": pd.array(np.where(is_ok, np.array(REASONS, dtype=object)[codes], points["status"]), "str"),
    }
    return pd.DataFrame(columns, points.index)


def _count_daily_alerts(alerts: pd.DataFrame, points: pd.DataFrame) -> np.ndarray:
    """Count the `alerts` on the `participant` and `day` of each of `points`."""
    counts = alerts.groupby(["participant", "day"]).size()
    return counts.reindex(pd.MultiIndex.from_frame(points[["participant", "day"]]), fill_value=0).to_numpy()
