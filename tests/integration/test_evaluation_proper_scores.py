"""Whole runs on null and synthetic diaries: predictors that read earlier responses are tested on proper scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from benchmarks import noise
from stresspipe import Study
from stresspipe.models.baselines import fit_response_shrinkage
from stresspipe.models.calibration import compute_calibration_slope
from stresspipe.models.stack import Stack
from stresspipe.steps.features.autoregressive import compute_lag_statistics_before, get_weighted_means
from stresspipe.utils.parallel import ExecutionContext
from tests.support import synthetic_diaries
from tests.support.helpers import evaluate

BEST = ("experiment=best", "split=group_kfold")


def simulate_diary(participant_count, response_count, between_participant_std=0.0, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    means = np.repeat(rng.normal(3 + shift, between_participant_std, participant_count), response_count)
    days = np.tile(np.arange(response_count), participant_count)
    return pd.DataFrame(
        {
            "participant": np.repeat([f"p{index:03d}" for index in range(participant_count)], response_count),
            "time": pd.Timestamp("2024-01-08 20:00") + pd.to_timedelta(days, "D"),
            "stress": np.clip(np.round(means + rng.normal(size=len(means))), 1, 5),
        }
    )


def evaluate_diary(table, *overrides):
    return evaluate(*overrides, study=Study.from_frames(table, timezone="UTC"))


@pytest.mark.parametrize("between_participant_std", [0, 0.8])
def test_best_model_matches_the_best_baseline_on_short_null_records(between_participant_std):
    metrics = evaluate_diary(simulate_diary(60, 7, between_participant_std), *BEST).metrics
    assert metrics["lead"]["metric"] == "brier"
    assert metrics["lead"]["p"] > 0.05
    best_brier = min(scores["brier"] for scores in metrics["baselines"].values())
    assert metrics["lead"]["value"] == pytest.approx(best_brier - metrics["brier"])
    assert metrics["lead"]["skill"] == pytest.approx(1 - metrics["brier"] / best_brier)


def test_stack_predicts_the_prevalence_if_a_higher_mean_predicts_a_lower_label():
    X = np.random.default_rng(0).normal(size=(300, 1))
    is_high = X[:, 0] < 0.5
    model = Stack().fit(X, is_high, levels=3 + X[:, 0])
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], is_high.mean())
    assert model.predict(X).all()


def test_null_value_reproduces_the_bias_of_within_participant_auc():
    metrics = evaluate_diary(simulate_diary(150, 7, 0.8), *BEST).metrics
    for scores in (metrics, metrics["baselines"]["person_mean"]):
        assert scores["auc_within"] < 0.35
        assert scores["auc_within_null"] == pytest.approx(scores["auc_within"], abs=0.06)
        assert scores["auc_null"] == pytest.approx(scores["auc"], abs=0.03)
    assert "auc_within_null" not in metrics["baselines"]["majority"]


def test_negative_difference_is_corrected_for_baseline_selection():
    metrics = evaluate_diary(simulate_diary(30, 8, 0.8), "model=majority", "split=group_kfold").metrics
    difference, baseline_count = metrics["lead"], len(metrics["baselines"])
    assert difference["value"] < 0
    assert difference["p"] == pytest.approx(
        baseline_count * 2 * stats.t.cdf(difference["value"] / difference["error"], 29)
    )
    assert difference["high"] == pytest.approx(
        stats.t.isf(0.025 / baseline_count, 29, difference["value"], difference["error"])
    )


def test_best_model_beats_the_null_value_and_baselines_on_autocorrelated_responses():
    metrics = evaluate(*BEST, study=synthetic_diaries.make_study(synthetic_diaries.generate_responses())).metrics
    assert metrics["auc_within"] > metrics["auc_within_null"] + 0.2
    assert metrics["lead"]["value"] > 0
    assert metrics["lead"]["p"] < 0.05


def test_type_one_error_rate_is_bounded_for_the_recommended_models():
    designs = [noise.Design(5, has_means, is_rare) for has_means in (False, True) for is_rare in (False, True)]
    is_significant = [
        outcome["lead"]
        for design in designs
        for outcome in noise.run_study(design, seed=1, experiments=noise.EXPERIMENTS)
    ]
    assert len(is_significant) == 24
    assert np.mean(is_significant) <= noise.MAX_OVERALL_RATE


def test_shrunk_mean_approaches_the_best_linear_unbiased_predictor():
    rng, prior_weight = np.random.default_rng(0), 4
    levels = 3 + np.repeat(rng.normal(0, prior_weight**-0.5, 2000), 8) + rng.normal(size=16_000)
    responses = pd.DataFrame({"participant": np.arange(16_000) // 8, "level": levels})
    rows = responses.join(compute_lag_statistics_before(responses))
    predicted = fit_response_shrinkage(rows).predict(lambda half_life: get_weighted_means(rows, half_life))
    earlier = responses.groupby("participant")["level"]
    expected = (earlier.cumsum() - levels + 3 * prior_weight) / (earlier.cumcount() + prior_weight)
    assert np.sqrt(np.mean((predicted - expected) ** 2)) < 0.03


@pytest.mark.parametrize(("task", "metric"), [("detect", "brier"), ("forecast", "rps")])
def test_shrunk_mean_is_the_strongest_baseline_if_only_means_differ(task, metric):
    table = simulate_diary(400, 8, 0.6)
    difference = evaluate_diary(table, f"task={task}", "model=majority", "split=group_kfold").metrics["lead"]
    assert (difference["baseline"], difference["metric"]) == ("shrunk_mean", metric)
    assert difference["value"] < 0
    level_metrics = evaluate_diary(table, f"task={task}", "model=majority", "split=group_kfold", "target=level").metrics
    assert level_metrics["lead"]["baseline"] == "shrunk_mean"


def test_macro_scores_average_both_classes_in_one_class_folds():
    metrics = evaluate_diary(simulate_diary(20, 10, 0.5, shift=-1.5), "model=majority").metrics
    assert metrics["folds_with_auc"] < 15
    assert metrics["recall"] == pytest.approx(0.5)
    assert metrics["f1_macro"] < 0.5
    assert (metrics["aggregation"]["recall"], metrics["aggregation"]["brier"]) == (
        "mean over folds",
        "pooled over rows",
    )


def test_calibration_slope_is_unpenalised():
    probabilities = np.repeat([0.45, 0.55], 100)
    labels = np.concatenate([np.arange(100) < 45, np.arange(100) < 55]).astype(int)
    assert compute_calibration_slope(probabilities, labels) == pytest.approx(1, abs=1e-4)
    assert compute_calibration_slope(special.expit(2 * special.logit(probabilities)), labels) == pytest.approx(
        0.5, abs=1e-4
    )
    assert np.isnan(compute_calibration_slope(probabilities, (probabilities > 0.5).astype(int)))


@pytest.mark.parametrize("constant", [1, 5])
@pytest.mark.parametrize("experiment", ["best", "best_forecast", "fading_mean"])
def test_interval_contains_a_constant_response(experiment, constant):
    table = simulate_diary(8, 30, 0.3)
    table.loc[table["participant"] == "p002", "stress"] = constant
    predictions = evaluate_diary(table, f"experiment={experiment}", "target=level", "split=group_kfold").predictions
    later = predictions.query("participant == 'p002'").dropna(subset="mean_so_far")
    assert len(later) >= 29
    assert later["y_true"].between(later["y_low"], later["y_high"]).all()


def test_sweep_uses_brier_only_where_a_side_reads_responses(stresspipe):
    overrides = ("data.synthetic.people=5", "data.synthetic.days=35", "model=logistic", "split=group_kfold")
    run = stresspipe("-m", *overrides, "features.last_label=false,true", "features.window_minutes=15,30")
    assert run.table["difference_metric"].tolist()[1:] == ["auc_within", "brier", "brier"]
    assert run.table["auc_within_null"].notna().tolist() == [False, False, True, True]
    assert run.table["difference"][2] == pytest.approx(run.table["brier"][0] - run.table["brier"][2])
    assert f"(null {run.table['auc_within_null'][2]:.3f})" in run.out


def test_forecasts_are_compared_on_macro_f1_only_in_published_tables(stresspipe):
    overrides = ("experiment=methods/persistence,methods/own_mode", "preprocessing.classes=2")
    assert stresspipe("table=methods", *overrides).table["difference_metric"][1] == "f1_macro"
    assert stresspipe("-m", *overrides).table["difference_metric"][1] == "rps"


def test_majority_has_chance_recall_on_a_real_diary(real_data):
    overrides = ("data=study", f"data.path={real_data}/diaries/fried", "model=majority", "calibration=none")
    metrics = evaluate(*overrides, execution_context=ExecutionContext(jobs=1)).metrics
    assert metrics["recall"] == pytest.approx(0.5)
    assert metrics["f1_macro"] < 0.5
