"""Type I error rates and power of `lead`, in simulated studies, for the models that users run.

In a null study, responses are independent given the participant, and the sensor is noise. With a planted effect, the
sensor's last reading before a response correlates with it, also across days.

`--labels` measures lead times, episodes, the expanding-mean threshold and receptivity instead, on `diary_noise`.
"""

import argparse
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.diary_noise import NULL_DIARY_DESIGNS, DiaryDesign, simulate_diary
from stresspipe.aggregation import collect_test_predictions
from stresspipe.data.collection import StudyCollection
from stresspipe.data.study import Study
from stresspipe.evaluation.comparison import compute_paired_difference
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.evaluation.scoring import PairedMetric, Scoring
from stresspipe.evaluation.summary import compare_with_best_baseline
from stresspipe.experiment.compose import compose_raw_config
from stresspipe.experiment.config import build_config
from stresspipe.experiment.study_defaults import resolve_window_lengths
from stresspipe.runner import cross_validate
from stresspipe.steps.split import generate_folds
from stresspipe.tasks.base import BaselinePredictions
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import clone_with_seed

EXPERIMENTS = ("best", "best_forecast", "baseline1")
TARGETS = ("high", "level")
RESPONSE_COUNTS = (5, 20, 70)
EFFECT_SIZES = (0.35, 0.6)
MAX_OVERALL_RATE, MAX_DESIGN_RATE = 0.05, 0.08
_PARTICIPANT_COUNTS = {5: 40, 20: 20, 70: 10}
_STABLE_MEAN_SD = 0.7
# Cutpoints of a standard normal variable. A response above the third is high.
_COMMON_CUTPOINTS, _RARE_CUTPOINTS = (-0.85, -0.15, 0.4, 1.05), (0, 0.85, 1.55, 2.2)
_SIGNAL_AUTOCORRELATION = 0.8
_SIGNALS = ["a", "b", "c"]
_SPLITS = ("loso", "group_kfold")
OVERRIDES_BY_LABEL = {
    "lead_4h": ("preprocessing.lead_hours=4",),
    "lead_4h_level": ("preprocessing.lead_hours=4", "target=level"),
    "episode_4h": ("preprocessing.episode_hours=4",),
    "episode_4h_level": ("preprocessing.episode_hours=4", "target=level"),
    "episode_24h": ("preprocessing.episode_hours=24",),
    "episode_24h_level": ("preprocessing.episode_hours=24", "target=level"),
    "expanding_mean": ("preprocessing.threshold=expanding_mean",),
    "receptivity": ("target=receptivity",),
}
OVERRIDES_BY_MODEL = {
    "best": ("experiment=best",),
    "xgboost": (),
    "logistic": ("model=logistic", "features.answers=true"),
    "fading_mean": ("model=fading_mean",),
}
_LABEL_METRICS = ["auc", "auc_null", "auc_within", "auc_within_null", "calibration_slope", "interval_coverage"]


class Design(NamedTuple):
    """`effect_size` is the within-participant correlation of the first signal with the latent response."""

    response_count: int
    has_stable_means: bool
    has_rare_highs: bool
    effect_size: float = 0


NULL_DESIGNS = [Design(*values) for values in product(RESPONSE_COUNTS, (False, True), (False, True))]
POWER_DESIGNS = [Design(20, has_means, False, size) for has_means, size in product((False, True), EFFECT_SIZES)]


def simulate_study(design: Design, seed: int, participant_count: int | None = None) -> Study:
    """Simulate one response a day, each a minute after a sensor reading. 34% of responses are high, or 6% if rare."""
    rng = np.random.default_rng([seed, *(round(100 * value) for value in design)])
    shape = (participant_count or _PARTICIPANT_COUNTS[design.response_count], design.response_count)
    signals = rng.normal(size=(len(_SIGNALS), *shape))
    for day in range(1, shape[1]):
        innovation = np.sqrt(1 - _SIGNAL_AUTOCORRELATION**2) * signals[..., day]
        signals[..., day] = _SIGNAL_AUTOCORRELATION * signals[..., day - 1] + innovation
    latent = design.effect_size * signals[0] + np.sqrt(1 - design.effect_size**2) * rng.normal(size=shape)
    if design.has_stable_means:
        latent = (latent + rng.normal(0, _STABLE_MEAN_SD, (shape[0], 1))) / np.hypot(1, _STABLE_MEAN_SD)
    seconds = np.arange(shape[1]) * 86_400 + rng.integers(8 * 3600, 20 * 3600, shape)
    times = pd.Timestamp("2024-03-04") + pd.to_timedelta(seconds.ravel(), "s")
    rows = pd.DataFrame({"participant": np.repeat(np.arange(shape[0]), shape[1]), "time": times})
    responses = 1 + np.digitize(latent.ravel(), _RARE_CUTPOINTS if design.has_rare_highs else _COMMON_CUTPOINTS)
    readings = rows.assign(
        time=times - pd.Timedelta(minutes=1), **dict(zip(_SIGNALS, signals.reshape(len(_SIGNALS), -1), strict=True))
    )
    sensor = {"table": readings, "kind": "level", "columns": _SIGNALS, "step_seconds": 0, "max_gap_hours": 24}
    return Study.from_frames(rows.assign(stress=responses), timezone="UTC", sensors={"signals": sensor})


@cache
def _compose(*overrides: str) -> dict:
    return compose_raw_config([*overrides, "~data"])


def cross_validate_quickly(
    study: Study, seed: int, *overrides: str
) -> tuple[pd.DataFrame, BaselinePredictions, Scoring]:
    """Run the runner's folds, without the training scores, null values and chaos analysis, which no test reads."""
    studies = StudyCollection.from_data(study)
    config, _ = build_config(resolve_window_lengths(_compose(*overrides), studies), studies)
    execution_context, task = ExecutionContext(jobs=1), config.pipeline
    samples = task.make_samples(study, execution_context)
    folds = generate_folds(clone_with_seed(config.split, seed), samples.rows, samples.strata)
    with execution_context.cache.ensure_directory() as shared_cache:
        results = [
            clone_with_seed(task, seed).fit(samples, fold.train, shared_cache).evaluate_rows(samples, fold.test)
            for fold in folds
        ]
    return (*collect_test_predictions(folds, results), task.scoring)


def run_study(design: Design, seed: int, experiments: tuple[str, ...]) -> list[dict[str, object]]:
    """Test each experiment's lead in one study. Detectors alternate between the splits."""
    study, outcomes = simulate_study(design, seed), []
    for experiment, target in product(experiments, TARGETS):
        split = "group_kfold" if experiment == "best_forecast" else _SPLITS[seed % len(_SPLITS)]
        overrides = (f"experiment={experiment}", f"target={target}", f"split={split}")
        predictions, baselines, scoring = cross_validate_quickly(study, seed, *overrides)
        scores = {
            name: {scoring.proper_metric.name: scoring.proper_metric.compute_score(baseline_predictions)}
            for name, baseline_predictions in baselines.items()
        }
        lead = compare_with_best_baseline(
            predictions, baselines, scores, scoring.proper_metric, Evaluation().confidence
        )
        outcomes.append(
            design._asdict()
            | {
                "experiment": experiment,
                "target": target,
                "lead": _is_significant(lead),
                "worse": _is_significant(lead, sign=-1),
                "conventional lead": _is_significant(_compute_conventional_lead(predictions, baselines, scoring)),
            }
        )
    return outcomes


def _compute_conventional_lead(
    predictions: pd.DataFrame, baselines: BaselinePredictions, scoring: Scoring
) -> dict | None:
    """Test as format 3 did: on AUC, macro F1 or skill, with the widened variance and without `shrunk_mean`."""
    conventional = scoring.conventional_metric
    metric = PairedMetric(conventional.name, conventional.scorer, conventional.column)
    scores = {name: {metric.name: metric.compute_score(baselines[name])} for name in baselines.keys() - {"shrunk_mean"}}
    best = metric.select_best(dict(sorted(scores.items())))
    difference = compute_paired_difference(predictions, baselines[best], metric) if best else None
    return difference and vars(difference)


def _is_significant(lead: dict | None, sign: int = 1) -> bool:
    return bool(lead and sign * lead["value"] > 0 and lead["p"] < 1 - Evaluation().confidence)


def simulate_outcomes(
    designs: list[Design],
    study_count: int,
    execution_context: ExecutionContext,
    experiments: tuple[str, ...] = EXPERIMENTS,
) -> pd.DataFrame:
    """Return a row for each design, study, experiment and target."""
    calls = [(design, seed, experiments) for seed in range(study_count) for design in designs]
    return pd.DataFrame(
        [row for rows in execution_context.run_in_processes(run_study, calls, "Simulating") for row in rows]
    )


def evaluate_label(label: str, model: str, design: DiaryDesign, seed: int, *overrides: str) -> dict[str, Any]:
    """Simulate a diary, and return the content of metrics.json for one of the labels and one of the models."""
    study = simulate_diary(design, seed, is_for_receptivity=label == "receptivity")
    studies = StudyCollection.from_data(study)
    raw_config = _compose(*OVERRIDES_BY_MODEL[model], *OVERRIDES_BY_LABEL[label], "split=group_kfold", *overrides)
    config, _ = build_config(resolve_window_lengths(raw_config, studies), studies)
    return cross_validate(
        study, config.pipeline, config.split, config.evaluation, seed, ExecutionContext(jobs=1)
    ).metrics


def summarise_label_run(label: str, model: str, design: DiaryDesign, seed: int) -> dict[str, object]:
    """Return the row of one run in the table of outcomes."""
    metrics = evaluate_label(label, model, design, seed)
    lead = metrics["lead"]
    tests = {"lead": _is_significant(lead), "worse": _is_significant(lead, sign=-1)}
    scores = {name: metrics.get(name) for name in _LABEL_METRICS}
    return {"label": label, "model": model, **design._asdict(), **tests, **scores}


def measure_labels(study_count: int, labels: list[str], models: list[str]) -> pd.DataFrame:
    """Print the error rates, and the scores beside their null values, of `study_count` null diaries per design.

    Returns the rate of a significant lead by label and model.
    """
    calls = [
        (label, model, design, seed)
        for seed, design, label, model in product(range(study_count), NULL_DIARY_DESIGNS, labels, models)
    ]
    outcomes = pd.DataFrame(ExecutionContext(progress=True).run_in_processes(summarise_label_run, calls, "Simulating"))
    rates = outcomes.pivot_table("lead", "label", "model")
    _print_rates(f"A significant lead, in {study_count * len(NULL_DIARY_DESIGNS)} null studies each", rates)
    _print_rates("A significant deficit", outcomes.pivot_table("worse", "label", "model"))
    for factor in DiaryDesign._fields[1:-1]:
        _print_rates("A significant lead, by design", outcomes.pivot_table("lead", "label", factor))
    scores = outcomes.astype(dict.fromkeys(_LABEL_METRICS, float)).groupby(["label", "model", "has_stable_means"])
    print(f"\nMean scores\n{scores[_LABEL_METRICS].mean().to_string(float_format='{:.3f}'.format, na_rep='')}")
    print(f"\nOverall {outcomes['lead'].mean():.2%} of {len(outcomes):,} evaluations.")
    return rates


def _print_rates(title: str, rates: pd.DataFrame) -> None:
    print(f"\n{title}\n{rates.to_string(float_format='{:.1%}'.format)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("make noise ARGS=", description=__doc__)
    parser.add_argument("study_count", nargs="?", type=int, default=50, help="the number of studies of each design")
    parser.add_argument("--experiment", choices=EXPERIMENTS, help="by default, all")
    parser.add_argument("--labels", nargs="*", choices=OVERRIDES_BY_LABEL, help="without a value, all")
    parser.add_argument("--models", nargs="+", choices=OVERRIDES_BY_MODEL, help="of --labels; by default, all")
    arguments = parser.parse_args()
    if arguments.labels is not None:
        if arguments.experiment:
            parser.error("--experiment does not apply to --labels. Use --models.")
        labels, models = arguments.labels or [*OVERRIDES_BY_LABEL], arguments.models or [*OVERRIDES_BY_MODEL]
        rates = measure_labels(arguments.study_count, labels, models).to_numpy()
        if rates.mean() > MAX_OVERALL_RATE or rates.max() > MAX_DESIGN_RATE:
            raise SystemExit(f"The limits are {MAX_OVERALL_RATE:.0%} overall and {MAX_DESIGN_RATE:.0%} in a cell.")
        return
    if arguments.models:
        parser.error("--models requires --labels.")
    experiments = (arguments.experiment,) if arguments.experiment else EXPERIMENTS
    execution_context, runs, tests = (
        ExecutionContext(progress=True),
        ["experiment", "target"],
        ["lead", "conventional lead"],
    )

    null = simulate_outcomes(NULL_DESIGNS, arguments.study_count, execution_context, experiments)
    by_design = null.pivot_table("lead", list(Design._fields[:-1]), runs)
    _print_rates(f"A significant lead, in {arguments.study_count} null studies of each design", by_design)
    _print_rates("All null studies", null.groupby(runs)[[*tests, "worse"]].mean())
    worst_conventional = null.pivot_table("conventional lead", list(Design._fields[:-1]), runs).max()
    _print_rates(
        "The highest rate in any design", pd.DataFrame({tests[0]: by_design.max(), tests[1]: worst_conventional})
    )
    overall_rate, highest_rate = null["lead"].mean(), by_design.max(axis=None)
    print(f"\nOverall {overall_rate:.2%} of {len(null):,} evaluations; at most {highest_rate:.1%} in a design.")

    planted = simulate_outcomes(POWER_DESIGNS, arguments.study_count, execution_context, experiments)
    _print_rates("Power", planted.groupby([*runs, "has_stable_means", "effect_size"])[tests].mean().unstack())
    if overall_rate > MAX_OVERALL_RATE or highest_rate > MAX_DESIGN_RATE:
        raise SystemExit(f"The limits are {MAX_OVERALL_RATE:.0%} overall and {MAX_DESIGN_RATE:.0%} in a design.")


if __name__ == "__main__":
    from benchmarks import noise  # Workers must find `run_study` under a name that they can import.

    noise.main()
