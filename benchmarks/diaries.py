"""Next-response prediction and daily forecasts on real EMA studies, against peers on the same rows and folds."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import stresspipe
from benchmarks import response_peers as peers
from benchmarks.measurement import Measurement, ResultRow, measure_call, measure_command
from stresspipe.data.study import Study
from stresspipe.models.gaussian_process.kernels import ParticipantHistory
from stresspipe.tasks.targets.regression import CDF_COLUMN_PREFIX
from tests.support.helpers import configure, evaluate, open_study

BEST = ("experiment=best", "target=level", "split=group_kfold", "preprocessing.min_reports=20")
PEERS = {
    "a multilevel AR(1), statsmodels": peers.predict_multilevel_ar1,
    "XGBoost on lags": peers.predict_xgboost_on_lags,
    "GPBoost on lags": peers.predict_gpboost_on_lags,
}
CHRONOS_SAMPLE_SIZE = 150
SINGLE_PARTICIPANT_STUDY_COUNT = 10
HORIZON_DAYS = [1, 3, 7]
HALF_LIVES_DAYS = (2, 4, 8, 16, 32, 1000)


def benchmark_next_answer(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    directories = sorted(path.parent for path in (data_directory / "diaries").glob("*/study.yaml"))
    measurement = measure_command(scratch, "-m", *BEST, "data=study", f"data.path={','.join(map(str, directories))}")
    job_directories = sorted(path.parent for path in measurement.value.glob("*/predictions.parquet"))
    studies = [
        _load_predictions(directory, job_directory)
        for directory, job_directory in zip(directories, job_directories, strict=True)
    ]
    stresspipe_skills = np.array([_compute_skill(rows, rows["y_pred"]) for rows, _ in studies])
    for name, peer in PEERS.items():
        reference = measure_call(lambda peer=peer: [peers.cross_validate_peer(peer, *study) for study in studies])
        peer_skills = np.array(
            [_compute_skill(rows, y_pred) for (rows, _), y_pred in zip(studies, reference.value, strict=True)]
        )
        yield ResultRow(
            "best on twelve diaries, as a command",
            measurement,
            name,
            reference.seconds,
            _format_skills(stresspipe_skills, peer_skills),
        )
    yield _compare_with_chronos([rows for rows, _ in studies], _measure_one_prediction(directories[0], scratch))


def benchmark_next_days(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    datasets = [
        ("data=study", f"data.path={data_directory / 'diaries' / name}", "data.daily.stride_days=7")
        for name in ("insa", "ssaqs", "jang")
    ]
    datasets += [(f"data={name}", f"data.path={data_directory / name}") for name in ("soccermon", "studentlife")]
    runs = [measure_command(scratch, "experiment=best_forecast", "target=level", *overrides) for overrides in datasets]
    peers.load_chronos()
    reference = measure_call(
        lambda: [
            _compute_ranked_probability_scores(overrides, run.value)
            for overrides, run in zip(datasets, runs, strict=True)
        ]
    )
    means = pd.concat(scores for scores, _ in reference.value).groupby("horizon").mean()
    best_baseline = means.drop(columns=["stresspipe", "Chronos-2"]).min(axis=1)
    scores_by_method = {
        "stresspipe": means["stresspipe"],
        "the best baseline": best_baseline,
        "Chronos-2": means["Chronos-2"],
    }
    check = "; ".join(
        f"{name} {', '.join(f'{score:.4f}' for score in scores)}" for name, scores in scores_by_method.items()
    )
    measurement = Measurement(sum(run.seconds for run in runs), max(run.peak_gigabytes for run in runs))
    seconds = sum(seconds for _, seconds in reference.value)
    yield ResultRow(
        "best_forecast on five studies, training included",
        measurement,
        "Chronos-2",
        seconds,
        f"RPS at 1, 3, 7 days: {check}",
    )


def benchmark_one_person(data_directory: Path, scratch: Path) -> Iterator[ResultRow]:
    """Evaluate each of the first participants of each diary as a single-participant study."""
    overrides = ("experiment=best", "target=level", "split=time_series_kfold", "preprocessing.min_reports=20")

    def compute_squared_errors(study: Study, participant: str) -> tuple[float, float]:
        single_study = study.copy_with(reports=study.reports[study.reports["participant"] == participant])
        try:
            metrics = evaluate(*overrides, study=single_study).metrics
        except stresspipe.NotApplicable:
            return np.nan, np.nan
        return metrics["rmse"] ** 2, metrics["baselines"]["fading_mean"]["rmse"] ** 2

    def compute_error_ratios() -> pd.Series:
        error_ratios = {}
        for path in sorted((data_directory / "diaries").glob("*/study.yaml")):
            study = open_study("data=study", f"data.path={path}")
            participant_ids = (
                configure(*overrides)
                .preprocessing.select_responses(study)[0]["participant"]
                .unique()[:SINGLE_PARTICIPANT_STUDY_COUNT]
            )
            model_error, ewma_error = np.nansum(
                [compute_squared_errors(study, participant) for participant in participant_ids], axis=0
            )
            error_ratios[study.name] = model_error / ewma_error
        return pd.Series(error_ratios)

    measurement = measure_call(compute_error_ratios)
    ratios = measurement.value
    check = f"squared error {ratios.mean():.3f} of the EWMA's; lower on {(ratios < 1).sum()} of 12 diaries"
    yield ResultRow(
        f"best on {12 * SINGLE_PARTICIPANT_STUDY_COUNT} single-participant studies", measurement, "", np.nan, check
    )


def _load_predictions(directory: Path, job_directory: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Load a job's predictions with each row's local hour, and the rows' other EMA items."""
    study = open_study("data=study", f"data.path={directory}")
    responses, _ = configure(*BEST).preprocessing.select_responses(study)
    participants = study.get_participants(list(responses["participant"].unique()))
    hours = [
        ParticipantHistory.from_participant(
            participant, participant.reports["time"].to_numpy(), False, False
        ).covariates.local_hours
        for participant in participants
    ]
    rows = pd.read_parquet(job_directory / "predictions.parquet").assign(hours=np.concatenate(hours))
    return rows.assign(y=rows["y_true"]), study.items.loc[responses.index].reset_index(drop=True)


def _compute_skill(rows: pd.DataFrame, y_pred: np.ndarray) -> float:
    errors = pd.DataFrame({"model": rows["y"] - y_pred, "mean": rows["y"] - rows["mean_so_far"]}).dropna() ** 2
    return 1 - errors["model"].sum() / errors["mean"].sum()


def _format_skills(skills: np.ndarray, peer_skills: np.ndarray) -> str:
    win_count = (skills > peer_skills).sum()
    return f"mean skill {skills.mean():.3f} against {peer_skills.mean():.3f}; higher on {win_count} of {len(skills)}"


def _measure_one_prediction(directory: Path, scratch: Path) -> Measurement:
    """Measure the seconds per prediction of a loaded model, feature extraction included."""
    model = stresspipe.load(measure_command(scratch, "action=fit", *BEST, "data=study", f"data.path={directory}").value)
    study = open_study("data=study", f"data.path={directory}")
    model.predict(study)
    run = measure_call(lambda: len(model.predict(study)))
    return Measurement(run.seconds / run.value, run.peak_gigabytes)


def _compare_with_chronos(studies: list[pd.DataFrame], measurement: Measurement) -> ResultRow:
    samples = [rows.dropna(subset="mean_so_far").sample(CHRONOS_SAMPLE_SIZE, random_state=0) for rows in studies]
    contexts = [
        rows["y"][:index][rows["participant"][:index] == participant].to_numpy()
        for rows, sample in zip(studies, samples, strict=True)
        for index, participant in sample["participant"].items()
    ]
    peers.forecast_chronos_quantiles(contexts[:2], 1)
    reference = measure_call(lambda: peers.forecast_chronos_quantiles(contexts, 1))
    # The 5% to 95% quantiles are evenly spaced, so their mean, clipped to the scale, estimates the predictive mean.
    quantiles = np.split(reference.value[:, 1:-1, 0], len(samples))
    means = [
        values.clip(rows["y"].min(), rows["y"].max()).mean(axis=1)
        for values, rows in zip(quantiles, studies, strict=True)
    ]
    skills = [
        [_compute_skill(sample, sample["y_pred"]), _compute_skill(sample, values)]
        for sample, values in zip(samples, means, strict=True)
    ]
    return ResultRow(
        f"{len(contexts):,} predictions by a loaded best",
        Measurement(measurement.seconds * len(contexts), measurement.peak_gigabytes),
        "Chronos-2",
        reference.seconds,
        f"on those rows, {_format_skills(*np.transpose(skills))}",
    )


def _compute_ranked_probability_scores(overrides: tuple[str, ...], directory: Path) -> tuple[pd.DataFrame, float]:
    """Compute each method's mean ranked probability score by horizon, and the seconds that Chronos-2 took."""
    days = pd.read_parquet(directory / "predictions.parquet").query("horizon in @HORIZON_DAYS").reset_index(drop=True)
    cdf = days.filter(like=CDF_COLUMN_PREFIX)
    cutpoints = np.array([float(name.removeprefix(CDF_COLUMN_PREFIX)) for name in cdf])
    is_below = days["y_true"].to_numpy()[:, None] < cutpoints
    window_indices, origins = pd.MultiIndex.from_frame(days[["participant", "origin"]]).factorize()
    contexts = _build_contexts(open_study(*overrides), origins)
    quantiles = measure_call(lambda: peers.forecast_chronos_quantiles(contexts, max(HORIZON_DAYS)))
    day_quantiles = np.sort(quantiles.value[window_indices, :, days["horizon"] - 1])
    probabilities = {
        "stresspipe": cdf.to_numpy(),
        "Chronos-2": np.array(
            [np.interp(cutpoints, values, peers.load_chronos().quantiles, 0, 1) for values in day_quantiles]
        ),
    }
    for name, baseline in {"weighted CDF": _compute_weighted_cdf, "EWMA": _compute_ewma}.items():
        by_half_life = [
            np.array([baseline(context, cutpoints, half_life) for context in contexts])[window_indices]
            for half_life in HALF_LIVES_DAYS
        ]
        fit = partial(
            _keep_probabilities if baseline is _compute_weighted_cdf else _fit_cumulative_logits, is_below=is_below
        )
        probabilities[name] = _select_half_life_out_of_fold(by_half_life, fit, is_below, days)
    scores = pd.DataFrame({name: ((values - is_below) ** 2).mean(axis=1) for name, values in probabilities.items()})
    return scores.groupby(days["horizon"]).mean(), quantiles.seconds


def _build_contexts(study: Study, origins: pd.MultiIndex) -> list[np.ndarray]:
    """Build each participant's daily series up to a forecast origin, in scale units, with NaN for a missing day."""
    series, contexts = configure("task=forecast").preprocessing.aggregate_responses(study, lambda levels: levels), []
    for participant, origin in origins:
        first_day, levels = series[participant]
        levels = levels[: (origin - pd.Timestamp(0)).days - first_day + 1]
        contexts.append(np.where(levels > 0, study.scale.convert_to_units(levels), np.nan))
    return contexts


def _compute_decay_weights(context: np.ndarray, half_life: float) -> np.ndarray:
    return 0.5 ** (np.arange(len(context))[::-1] / half_life) * np.isfinite(context)


def _compute_weighted_cdf(context: np.ndarray, cutpoints: np.ndarray, half_life: float) -> np.ndarray:
    return np.average(context[:, None] < cutpoints, axis=0, weights=_compute_decay_weights(context, half_life))


def _compute_ewma(context: np.ndarray, cutpoints: np.ndarray, half_life: float) -> np.ndarray:
    return np.average(np.nan_to_num(context), weights=_compute_decay_weights(context, half_life), keepdims=True)


def _keep_probabilities(probabilities: np.ndarray, is_train: np.ndarray, is_below: np.ndarray) -> np.ndarray:
    return probabilities


def _fit_cumulative_logits(means: np.ndarray, is_train: np.ndarray, is_below: np.ndarray) -> np.ndarray:
    """Fit a logistic regression on the standardised `means` for each cutpoint, and predict every row."""
    scores = (means - means[is_train].mean()) / means[is_train].std()
    return np.column_stack(
        [
            LogisticRegression().fit(scores[is_train], labels).predict_proba(scores)[:, 1]
            if labels.any() and not labels.all()
            else np.full(len(scores), float(labels[0]))
            for labels in is_below[is_train].T
        ]
    )


def _select_half_life_out_of_fold(
    candidates: list[np.ndarray], fit, is_below: np.ndarray, days: pd.DataFrame
) -> np.ndarray:
    """Predict each fold and horizon with the half-life that scores best on the other folds."""
    probabilities = np.zeros(is_below.shape)
    for (fold, horizon), test_indices in days.groupby(["fold", "horizon"]).indices.items():
        is_train = ((days["fold"] != fold) & (days["horizon"] == horizon)).to_numpy()
        fitted = [fit(candidate, is_train) for candidate in candidates]
        probabilities[test_indices] = min(
            fitted, key=lambda candidate, is_train=is_train: ((candidate - is_below)[is_train] ** 2).mean()
        )[test_indices]
    return probabilities
