"""The stacked model of the next response, on synthetic data with a known distribution and on real diaries."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stresspipe.models.stack import StackRegressor
from tests.support.helpers import evaluate
from tests.support.synthetic_diaries import BEST, generate_responses, make_study


def test_predictive_cdf_matches_heteroscedastic_normal():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    std = np.where(X[:, 1] > 0, 1.5, 0.6)
    X[:, 1] = X[:, 1] > 0
    distribution = StackRegressor().fit(X, X[:, 0] + std * rng.normal(size=6000)).predict_distribution(X)
    cutpoints = np.array([-1.0, 0.0, 1.0])
    expected = stats.norm.cdf(cutpoints, X[:, :1], std[:, None])
    assert np.abs(distribution.evaluate_cdf(cutpoints) - expected).mean() < 0.025


@pytest.mark.parametrize(("top_level", "shift"), [(100, 0), (5, 0), (5, -2.5)])
def test_intervals_have_nominal_coverage_and_scale_with_participant_error(top_level, shift):
    result = evaluate(
        *BEST, "target=level", study=make_study(generate_responses(30, max_level=top_level, shift=shift), top_level)
    )
    rows = result.predictions
    is_covered = rows["y_true"].between(rows["y_low"], rows["y_high"])
    assert is_covered.mean() == pytest.approx(0.8, abs=0.03)
    assert is_covered[rows.groupby("participant").cumcount() < 10].mean() == pytest.approx(0.8, abs=0.07)
    sizes = pd.DataFrame({"width": rows["y_high"] - rows["y_low"], "error": (rows["y_true"] - rows["y_pred"]).abs()})
    assert sizes.groupby(rows["participant"]).mean().corr().iloc[0, 1] > 0.8
    assert result.metrics["lead"]["low"] > 0
    assert (np.diff(rows.filter(like="below_")) >= 0).all()


def test_cdf_columns_use_response_units_on_descending_scale():
    responses = generate_responses(10)
    rows = evaluate(*BEST, "target=level", study=make_study(responses, scale=range(7, 0, -1))).predictions
    assert rows["below_3.5"].mean() == pytest.approx((responses["stress"] < 3.5).mean(), abs=0.03)
    assert rows["below_3.5"].corr(rows["y_pred"]) < -0.8


def test_earlier_items_improve_skill_and_same_prompt_items_are_ignored():
    responses = generate_responses()
    full = evaluate(*BEST, "target=level", study=make_study(responses))
    ablated = evaluate("experiment=best_without/items", *BEST[1:], "target=level", study=make_study(responses))
    assert full.metrics["skill"] > ablated.metrics["skill"] + 0.02
    is_last = ~responses["participant"].duplicated(keep="last") & (responses["participant"] == "p03")
    responses.loc[is_last, ["stress", "tense"]] = [1, 50]
    altered = evaluate(*BEST, "target=level", study=make_study(responses)).predictions
    is_participant = altered["participant"] == "p03"
    pd.testing.assert_series_equal(altered["y_pred"][is_participant], full.predictions["y_pred"][is_participant])


def test_stack_outperforms_ewma_baseline_for_single_participant():
    overrides = (*BEST, "target=level", "split=time_series_kfold")
    runs = [evaluate(*overrides, study=make_study(generate_responses(1, 30, seed=seed))).metrics for seed in range(4)]
    assert sum(run["rmse"] for run in runs) < sum(run["baselines"]["fading_mean"]["rmse"] for run in runs)


def test_contributions_with_trees_sum_to_prediction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    model = StackRegressor(trees=30).fit(X, X[:, 0] + 2 * np.abs(X[:, 1]) + rng.normal(0, 0.3, 1500))
    contributions = model.compute_contributions(X)
    np.testing.assert_allclose(contributions.sum(axis=1), model.predict(X), atol=1e-4)
    assert contributions[:, 1].std() > 3 * contributions[:, 2].std()


@pytest.mark.parametrize("name", ["fried", "hawks"])
def test_stack_outperforms_best_baseline_on_real_diaries(real_data, name):
    data_overrides = ("data=study", f"data.path={real_data / 'diaries' / name}")
    metrics = evaluate(*BEST[:3], *data_overrides, "target=level", "preprocessing.min_reports=20").metrics
    assert metrics["lead"]["low"] > 0
    assert 0.75 < metrics["interval_coverage"] < 0.85
