"""The methods statements and the report sections of a backtest."""

import numpy as np
import pytest

import stresspipe as api
from stresspipe.inference.backtest_methods import describe_backtest
from stresspipe.report.backtest import build_backtest_sections
from stresspipe.utils.methods import format_statements
from tests.support import synthetic_diaries
from tests.support.pages import Page


@pytest.fixture(scope="module")
def run_backtest(tmp_path_factory):
    directory = tmp_path_factory.mktemp("backtests")
    study = synthetic_diaries.make_study(synthetic_diaries.generate_responses(8, 15, prompts_per_day=3))
    options = ("split.folds=2", f"paths.outputs={directory}", f"paths.cache={directory}", "jobs=1")
    return lambda *overrides: api.run("action=backtest", *synthetic_diaries.BEST, *options, *overrides, study=study)


@pytest.fixture(scope="module")
def backtest(run_backtest):
    return run_backtest("alerts.per_day=2")


def describe_with_alerts(metrics, **changes):
    statements = describe_backtest(metrics | {"alerts": metrics["alerts"] | changes})
    return " ".join(sentence.text for sentence in format_statements(statements))


def test_methods_describe_alerts_only_if_they_were_replayed(backtest, run_backtest):
    methods, level_methods = (
        (run.folder / "methods.json").read_text() for run in (backtest, run_backtest("target=level"))
    )
    assert "at most 2 alerts per participant and day, at least 1 hour apart, with none from 22:00 to 08:00" in methods
    assert "probability of misclassifying" in methods
    assert "alert" not in level_methods
    assert "predictive standard deviation" in level_methods


def test_single_participant_backtest_claims_no_tests_or_intervals(backtest, tmp_path):
    study = synthetic_diaries.make_study(synthetic_diaries.generate_responses(1, 40, prompts_per_day=3))
    options = ("split=time_series_kfold", "split.folds=2", f"paths.outputs={tmp_path}", f"paths.cache={tmp_path}")
    single = api.run("action=backtest", "experiment=best", "model.trees=0", *options, "jobs=1", study=study)
    single_page, cohort_page = ((run.folder / "report.html").read_text() for run in (single, backtest))
    for text in ("Differences between policies", "Error bars are", "Brackets: 95% confidence interval over"):
        assert text in cohort_page
        assert text not in single_page


@pytest.mark.parametrize(
    ("changes", "removed_text", "added_text"),
    [
        ({"threshold": 0.4}, "percentile", "The threshold was fixed at 0.4."),
        ({"cooldown_hours": 0}, "apart", "and day, with none"),
        ({"quiet_until": "22"}, "with none", "1 hour apart."),
        ({"fold_thresholds": [np.inf, np.inf]}, "percentile", "In 2 of 2 folds, no training decision point"),
    ],
)
def test_methods_omit_a_rule_that_did_not_apply(backtest, changes, removed_text, added_text):
    methods, changed_methods = describe_with_alerts(backtest.metrics), describe_with_alerts(backtest.metrics, **changes)
    assert (removed_text in methods, added_text in methods) == (True, False)
    assert (removed_text in changed_methods, added_text in changed_methods) == (False, True)


def test_alert_section_opens_with_the_test_against_the_strongest_baseline(backtest):
    policies, page = backtest.metrics["alerts"]["policies"], Page(backtest.folder / "report.html")
    best = max((scores for name, scores in policies.items() if name != "model"), key=lambda scores: scores["hit_rate"])
    value, (low, high) = best["lead"]["value"], best["lead"]["interval"]
    assert (
        f"against {best['hit_rate']:.3f}, a difference of {value:+z.4f} (95% CI {low:+.4f} to {high:+.4f}" in page.text
    )
    ewma_difference = page.find_table("PPV difference")["EWMA"]["PPV difference"]
    assert ewma_difference.startswith(f"{policies['model']['hit_rate'] - policies['fading_mean']['hit_rate']:+z.4f}")


@pytest.mark.parametrize(
    ("metric", "value", "p", "conclusion"),
    [
        ("rmse", -0.1, 0.01, "is significantly better than"),
        ("rmse", 0.1, 0.01, "is significantly worse than"),
        ("accuracy", 0.1, 0.01, "is significantly better than"),
        ("accuracy", 0.1, 0.06, "does not differ significantly from"),
    ],
)
def test_prompting_conclusion_follows_the_direction_of_its_metric(metric, value, p, conclusion):
    names = ("asked", metric, f"{metric}_of_predictions")
    scores = dict.fromkeys(names, 0.5) | {"intervals": dict.fromkeys(names, (0.4, 0.6))}
    difference = {"value": value, "interval": [value - 0.05, value + 0.05], "p": p}
    point = {"share": 0.5, "policies": {"least_sure": scores, "random_thinning": scores | {"lead": difference}}}
    metrics = {"confidence": 0.95, "why_no_alerts": "none", "questions": point | {"metric": metric, "curve": [point]}}
    assert build_backtest_sections(metrics)[1].summary.startswith(f"Uncertainty sampling {conclusion} random thinning")


def test_policy_without_alerts_is_not_compared(run_backtest):
    section = build_backtest_sections(run_backtest("alerts.threshold=1").metrics)[0]
    assert "PPV is undefined without alerts" in section.summary
    assert section.table["PPV"][0] == "n/a"
