"""Error rates of confidence intervals, sweep differences and backtests, in studies whose responses are pure noise."""

import argparse
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.noise import cross_validate_quickly
from stresspipe.data.collection import select_sensors
from stresspipe.data.study import Study
from stresspipe.evaluation.comparison import compute_paired_difference, compute_skill_horizon
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.inference.backtest import Backtest
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import configure

PARTICIPANT_COUNTS = (8, 12, 30)
SPLITS = ("loso", "group_kfold")
_DAY_COUNT = 56
_RESPONSE_PROBABILITIES = (0.2, 0.25, 0.2, 0.2, 0.15)
_SIGNALS = list("abcde")
# A linear model on few features is the hard case: its folds share nearly all that it learns.
_DETECTOR = ("model=logistic", "selection=none", "resampling=none", "calibration=none", "features.window_minutes=null")
TASKS = {
    "detect": _DETECTOR,
    "forecast": ("task=forecast", "model=pool"),
    "level": (*_DETECTOR, "target=level"),
    "backtest": _DETECTOR,
}
# The expected value of a metric on noise.
_CHANCE_VALUES = {"detect": ("auc", 0.5), "forecast": ("recall", 0.5), "level": ("r_within", 0)}
_configure = cache(configure)


def simulate_study(participant_count: int, seed: int) -> Study:
    """Simulate one response a day, and two sensors with a reading a minute before it. All are independent."""
    rng, row_count = np.random.default_rng([participant_count, seed]), participant_count * _DAY_COUNT
    minutes = np.tile(np.arange(_DAY_COUNT) * 1440, participant_count) + rng.integers(480, 1200, row_count)
    participants = np.repeat(np.arange(participant_count), _DAY_COUNT)
    rows = pd.DataFrame({"participant": participants, "time": 1_709_510_400 + 60 * minutes})
    reports = rows.assign(stress=rng.choice(5, row_count, p=_RESPONSE_PROBABILITIES) + 1)
    sensors = {}
    for name in ("first", "second"):
        signals = dict(zip(_SIGNALS, rng.normal(size=(len(_SIGNALS), row_count)).round(3), strict=True))
        sensors[name] = {"kind": "level", "columns": _SIGNALS, "table": rows.assign(time=rows["time"] - 60, **signals)}
    return Study.from_frames(reports, timezone="UTC", sensors=sensors, daily={"stride_days": 7})


def find_errors(participant_count: int, seed: int, tasks: tuple[str, ...]) -> list[dict[str, object]]:
    """Return, for each task and split, which claims one noise study gets wrong."""
    study, rows = simulate_study(participant_count, seed), []
    for task, split in product(tasks, SPLITS):
        overrides = (*TASKS[task], f"split={split}")
        errors = (
            _check_backtest(study, seed, overrides)
            if task == "backtest"
            else _check_scores(task, study, seed, overrides)
        )
        rows.append({"task": task, "split": split, "participants": participant_count, **errors})
    return rows


def _check_scores(task: str, study: Study, seed: int, overrides: tuple[str, ...]) -> dict[str, bool]:
    """The same model on the second sensor is equally good, so any significant difference from it is a type I error."""
    evaluation, (metric, chance_value) = Evaluation(), _CHANCE_VALUES[task]
    predictions, baselines, scoring = cross_validate_quickly(select_sensors(study, "only:first"), seed, *overrides)
    low, high = evaluation.summarise(scoring.scorer, predictions)["intervals"][metric]
    errors = {"interval misses": not low <= chance_value <= high}
    if task == "forecast":
        return errors | {
            "range above 0": compute_skill_horizon(
                predictions, baselines.values(), scoring.proper_metric, evaluation.confidence
            )
            > 0
        }
    reference, _, _ = cross_validate_quickly(select_sensors(study, "only:second"), seed, *overrides)
    for paired in (scoring.proper_metric, scoring.conventional_metric):
        errors[f"{paired.name} differs"] = (
            compute_paired_difference(predictions, reference, paired).p < 1 - evaluation.confidence
        )
    return errors


def _check_backtest(study: Study, seed: int, overrides: tuple[str, ...]) -> dict[str, bool]:
    """No policy can do better than chance on noise."""
    config, study = _configure(*overrides), select_sensors(study, "only:first")
    backtest = Backtest(config.pipeline, config.split, config.evaluation, seed, config.alerts, config.questions)
    metrics, _ = backtest.run(study, ExecutionContext(jobs=1))
    baseline_policies = {"alerts": "random_times", "questions": "random_thinning"}
    return {
        f"{policy} differ": metrics[policy]["policies"][baseline]["lead"]["p"] < 1 - config.evaluation.confidence
        for policy, baseline in baseline_policies.items()
    }


def compute_error_rates(
    study_count: int, participant_counts: tuple[int, ...], execution_context: ExecutionContext, tasks: tuple[str, ...]
) -> pd.DataFrame:
    """Compute the fraction of studies with each error, by task, split and number of participants."""
    calls = list(product(participant_counts, range(study_count), [tasks]))
    table = pd.DataFrame(
        [row for rows in execution_context.run_in_processes(find_errors, calls, "Simulating") for row in rows]
    )
    return table.groupby(["task", "split", "participants"]).mean().astype(float)


def main() -> None:
    parser = argparse.ArgumentParser("make interval-coverage ARGS=", description=__doc__)
    parser.add_argument("study_count", nargs="?", type=int, default=100, help="the number of studies of each size")
    parser.add_argument("--participants", type=int, nargs="+", default=PARTICIPANT_COUNTS)
    parser.add_argument("--task", choices=list(TASKS), nargs="+", default=list(TASKS))
    arguments = parser.parse_args()
    rates = compute_error_rates(
        arguments.study_count, arguments.participants, ExecutionContext(progress=True), arguments.task
    )
    print(rates.to_string(float_format="{:.1%}".format, na_rep=""))


if __name__ == "__main__":
    from benchmarks import interval_coverage  # Workers must find `find_errors` under a name that they can import.

    interval_coverage.main()
