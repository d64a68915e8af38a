"""The score by lead time, in a sweep and in a comparison."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from stresspipe.experiment.command import Command
from stresspipe.report.sweep.comparisons import find_pairing_conflict
from stresspipe.report.sweep.lead_curves import LeadCurve
from stresspipe.report.sweep.lead_time import build_lead_time_sections, describe_curves
from tests.evaluation.helpers import make_predictions
from tests.report.sweep.helpers import make_job
from tests.report.sweep.test_page import assert_latex_fits_the_text_width, requires_pdflatex
from tests.support.helpers import make_diary
from tests.support.pages import Page

BETTER, WORSE, TIED = (0.02, 0.001), (-0.02, 0.001), (0.001, 0.6)
LEADS = "preprocessing.lead_hours"


def make_curve(tests_by_lead, name="best", **outcome):
    """Make a curve from the difference and p-value against the constant, the strongest and the expanding mean."""
    jobs, scores = [], {"brier": 0.2, "intervals": {"brier": [0.1, 0.3]}}
    for lead, pairs in tests_by_lead.items():
        constant, strongest, expanding_mean = (
            {"metric": "brier", "value": value, "low": value - 0.01, "high": value + 0.01, "p": p} for value, p in pairs
        )
        baselines = {"majority": scores | {"lead": constant}, "person_mean": scores | {"lead": expanding_mean}}
        metrics = {"lead_hours": lead, "lead": strongest, "baselines": baselines, "rows": 1, **scores}
        jobs.append(make_job(name, make_predictions(0).copy(), **metrics, **outcome))
    return LeadCurve(jobs)


@pytest.fixture
def run_on_diary(stresspipe, tmp_path):
    """Run on a diary whose responses follow an autoregressive process, so that the signal decays with the lead."""
    diary, rng = make_diary(list("abcdefgh"), days=50), np.random.default_rng(1)
    states = np.zeros((8, 50))
    for day in range(1, 50):
        states[:, day] = 0.85 * states[:, day - 1] + rng.normal(0, 0.7, 8)
    diary.assign(stress=(3.3 + states).round().clip(1, 5).astype(int).ravel()).to_csv(
        tmp_path / "diary.csv", index=False
    )
    data = (
        "data=diary",
        f"data.path={tmp_path / 'diary.csv'}",
        "data.timezone=UTC",
        "split=group_kfold",
        "split.folds=2",
    )
    return lambda *overrides, **options: stresspipe(*data, *overrides, **options)


def test_horizon_ends_at_the_first_lead_that_is_not_significant():
    curve = make_curve(
        {0: [BETTER] * 3, 2: [BETTER, TIED, BETTER], 8: [BETTER, BETTER, TIED], 24: [BETTER, TIED, WORSE]}
    )
    assert describe_curves([curve])[0] == (
        "In predicting whether a response is high, the model, tested on the Brier score, is significantly better than "
        "the constant prediction up to 24 hours ahead (the longest tested); than the strongest baseline only with no "
        "lead time; and than the participant's expanding mean up to 2 hours ahead."
    )
    assert build_lead_time_sections([curve])[1].paragraphs == [
        f"After Holm's correction over the lead times, the model is significantly {result} (p = 0.004)."
        for result in (
            "better than the strongest baseline at 8 hours",
            "worse than the participant's expanding mean at 24 hours",
        )
    ]


def test_significant_loss_at_the_shortest_lead_gives_no_horizon():
    curve = make_curve({1: [BETTER, WORSE, TIED], 4: [TIED, BETTER, BETTER]})
    assert describe_curves([curve])[0].endswith(
        "better than the constant prediction up to 1 hour ahead; but it is not significantly better than the "
        "strongest baseline or the participant's expanding mean at the shortest lead time, 1 hour."
    )
    assert curve.table["strongest_horizon_hours"].isna().all()


@pytest.mark.parametrize("metrics", [{"episode_hours": 3}, {"threshold": "expanding_mean"}, {"target": "receptivity"}])
def test_different_outcomes_are_not_paired_even_if_their_labels_agree(metrics):
    job, other = make_job("a", make_predictions(0)), make_job("b", make_predictions(0), **metrics)
    assert find_pairing_conflict(job, other).startswith("the outcomes differ")
    assert not find_pairing_conflict(job, make_job("c", make_predictions(0), lead_hours=2))


def test_table_matches_an_independent_test_against_the_constant_prediction(run_on_diary, stresspipe):
    run = run_on_diary("table=lead_time", "experiment=fading_mean", f"{LEADS}=240,0,48")
    table, directory = run.table.set_index("lead_hours"), run.output_directory
    for _, row in table.iterrows():
        rows = pd.read_parquet(directory / row["folder"] / "predictions.parquet")
        prevalence = rows["fold"].map(lambda fold, rows=rows: rows["y_true"][rows["fold"] != fold].mean())
        model_errors, constant_errors = (
            ((probabilities - rows["y_true"]) ** 2).groupby(rows["participant"]).mean()
            for probabilities in (rows["y_prob"], prevalence)
        )
        assert row[["model_score", "constant_score"]].tolist() == pytest.approx(
            [model_errors.mean(), constant_errors.mean()]
        )
        assert row["constant_p"] == pytest.approx(stats.ttest_rel(model_errors, constant_errors).pvalue)
    assert table["model_score"].sort_index().is_monotonic_increasing
    assert table.loc[[48, 240], "paired_rows"].tolist() == [400, 400]
    assert table["is_reference"].to_dict() == {240: False, 0: True, 48: False}
    assert not table["is_best"].any()
    horizon = table["constant_horizon_hours"].iloc[0]
    assert table.loc[0, "constant_p"] < 0.05 < table.loc[240, "constant_p"]
    assert horizon == (48 if table.loc[48, "constant_p"] < 0.05 else 0)

    page = Page(directory / "report.html")
    cells = page.find_table("Constant prediction")
    assert list(cells) == ["0", "48", "240"]
    assert cells["48"]["EWMA"] == f"{table.loc[48, 'trivial_fading_mean']:.4f}"
    assert cells["48"]["Model"] == "{:.4f} [{:.4f}, {:.4f}]".format(
        *table.loc[48, ["brier", "brier_low", "brier_high"]]
    )
    assert "Every lead time was tested on the same responses." in page.text
    assert f"{table.loc[240, 'constant_difference']:+.4f}" in (directory / "table.tex").read_text()
    assert "than the constant prediction" in Page(directory.parents[2] / "index.html").text
    (directory / "report.html").unlink()
    stresspipe("action=report", f"saved={directory}")
    assert Page(directory / "report.html").blocks == page.blocks


def test_only_curves_with_the_same_labels_share_a_plot():
    tests = {0: [BETTER] * 3, 24: [TIED] * 3}
    curves = [make_curve(tests, name) for name in "ab"] + [make_curve(tests, "c", episode_hours=48)]
    curves.append(make_curve(tests, "d"))
    for job in curves[-1].jobs:
        job.predictions["y_true"] = 1 - job.predictions["y_true"]
    sections = build_lead_time_sections(curves)
    [overlay] = sections[0].plots
    assert [series.label for series in overlay.draw.series] == ["a", "b"]
    names = [plot.name for section in sections for plot in section.plots]
    assert len(set(names)) == len(names) == 9


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [([], {"best"}), (["model.trees=5"], {"best"}), (["experiment=baseline1"], {"baseline1"}), (["model=knn"], {None})],
)
def test_table_runs_the_recommended_detector_unless_another_is_chosen(overrides, expected):
    sweep = Command(["table=lead_time", f"{LEADS}=0,3", *overrides]).compose()
    assert {job.raw_config["experiment"]["name"] for job in sweep.jobs} == expected
    assert [job.validate()[0].pipeline.preprocessing.lead_hours for job in sweep.jobs] == [0, 3]


def test_expanding_mean_threshold_gives_a_curve_without_tests_between_leads(run_on_diary):
    run = run_on_diary("model=fading_mean", "preprocessing.threshold=expanding_mean", f"{LEADS}=0,96")
    assert run.table["constant_p"].notna().all()
    assert run.table[["difference", "expanding_mean_p"]].isna().all(axis=None)
    assert (
        "because the threshold is the mean of the responses before" in Page(run.output_directory / "report.html").text
    )


@requires_pdflatex
def test_regression_curve_has_a_row_for_a_lead_without_scores(run_on_diary):
    run = run_on_diary("table=lead_time", "model=fading_mean", "target=level", f"{LEADS}=0,24,9999", fails=True)
    directory = run.output_directory
    table = pd.read_csv(directory / "table.csv")
    assert table["model_score"].tolist()[:2] == table["rmse"].tolist()[:2]
    assert Page(directory / "report.html").find_table("Constant prediction")["9999"]["Model"] == "failed"
    assert_latex_fits_the_text_width(directory)


def test_comparison_has_a_curve_of_the_runs_that_differ_only_in_lead(run_on_diary, stresspipe):
    runs = [
        run_on_diary(*overrides)
        for overrides in (
            ["model=fading_mean"],
            [f"{LEADS}=24", "model=fading_mean"],
            ["model=last_answer", f"{LEADS}=48"],
        )
    ]
    comparison = stresspipe("action=compare", f"saved=[{','.join(str(run.output_directory) for run in runs)}]")
    assert comparison.table["lead_hours"].fillna(-1).tolist() == [0, 24, -1]

    directory, outcome = runs[1].output_directory, "whether a response is high, 24 hours ahead"
    assert f"In predicting {outcome}, the model" in Page(directory / "report.html").text
    assert json.loads((directory / "manifest.json").read_bytes())["primary_result"]["outcome"] == outcome
    assert f"Predicts {outcome}." in Page(directory.parents[2] / "index.html").text
