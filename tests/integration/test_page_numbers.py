"""Every number on a page is a rounding of a value in the files of its output directory."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from stresspipe.utils.labels import METRIC_TITLES, format_baseline_name
from tests.support.helpers import SMALL_DEMO
from tests.support.pages import Page

# Not within a name, a date or a clock time.
_NUMBER_PATTERN = re.compile(r"(?<![\w.:/-])([-+]?\d{1,3}(?:,\d{3})+|[-+]?\d+(?:\.\d+)?)(%?)(?![\w:/-]|\.\d)")
_DATE_PATTERN = re.compile(r"\b\d\d? [A-Z][a-z]{2,8}( \d{4})?\b")
_FORECAST = ("task=forecast", "split.folds=3")
_RUNS = {
    "detect high": ("experiment=best",),
    "detect level": ("model=logistic", "target=level", "evaluation.seeds=2"),
    "forecast high": (*_FORECAST, "model=pool"),
    "forecast level": (*_FORECAST, "model=daily_stack", "target=level"),
    "forecast chaos": (*_FORECAST, "model=chaos_knn"),
    "fit": ("action=fit", "model=logistic"),
    "backtest": ("action=backtest", "experiment=best"),
    "inspect": ("action=inspect",),
    "sweep": ("model=logistic,naive_bayes,fading_mean",),
    "lead time": (
        "table=lead_time",
        "model.trees=0",
        "split=group_kfold",
        "split.folds=2",
        "preprocessing.lead_hours=2,48",
    ),
    "lead time level": ("model=fading_mean,last_answer", "target=level", "preprocessing.lead_hours=0,0.5"),
    "episode": ("model=logistic", "preprocessing.lead_hours=2", "preprocessing.episode_hours=24"),
}


def _iter_json_numbers(value):
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _iter_json_numbers(item)
        yield len(value)
    elif isinstance(value, str):
        for text, percent_sign in _NUMBER_PATTERN.findall(value):
            yield float(text.replace(",", "")) / (100 if percent_sign else 1)
    elif isinstance(value, int | float):
        yield value


def _read_stored_numbers(directory):
    """Read the numbers of the summary files. Rows of data and the checklist, which repeats the page, are left out."""
    numbers = []
    for path in directory.rglob("*"):
        if path.suffix == ".json" and path.name != "model.json":
            numbers += _iter_json_numbers(json.loads(path.read_bytes()))
        elif path.suffix == ".csv" and path.name != "tripod_ai.csv":
            numbers += _iter_json_numbers(pd.read_csv(path).to_numpy(object).tolist())
    return np.array(numbers, float)


def _find_unstored_numbers(page_path, directory):
    """List each number of the page that no stored value rounds to, with its text. A p-value may be a bound."""
    stored, page, unstored = _read_stored_numbers(directory), Page(page_path), []
    checklist_titles = [index for index, block in enumerate(page.blocks) if block == "TRIPOD+AI checklist"]
    for block in page.blocks[: checklist_titles[-1] if checklist_titles else None]:
        for text, percent_sign in _NUMBER_PATTERN.findall(_DATE_PATTERN.sub("", block).replace("< 0.001", "")):
            tolerance = 0.5 * 10.0 ** -len(text.partition(".")[2]) + 1e-9
            if not (np.abs(stored * (100 if percent_sign else 1) - float(text.replace(",", ""))) <= tolerance).any():
                unstored.append((text + percent_sign, block))
    return unstored


@pytest.mark.parametrize("name", _RUNS)
def test_every_number_on_page_is_stored(stresspipe, name):
    directory = stresspipe(*SMALL_DEMO, *_RUNS[name]).output_directory
    assert _find_unstored_numbers(directory / "report.html", directory) == []


@pytest.mark.parametrize("action", ["validate", "predict", "compare"])
def test_every_number_on_page_of_saved_run_is_stored(stresspipe, action):
    saved = stresspipe(*SMALL_DEMO, *_RUNS["fit"]).output_directory
    if action == "compare":
        overrides = (f"saved=[{saved},{stresspipe(*SMALL_DEMO, 'model=naive_bayes').output_directory}]",)
    else:
        overrides = (f"saved={saved}", *SMALL_DEMO, "data.synthetic.seed=1")
    directory = stresspipe(f"action={action}", *overrides).output_directory
    assert _find_unstored_numbers(directory / "report.html", directory) == []


def test_numbers_of_another_run_are_detected(stresspipe):
    first, second = (stresspipe(*SMALL_DEMO, f"model={name}").output_directory for name in ("logistic", "knn"))
    assert len(_find_unstored_numbers(first / "report.html", second)) > 20


@pytest.mark.parametrize("name", ["detect high", "detect level", "forecast high", "forecast level"])
def test_each_cell_of_score_table_is_its_rows_value_of_its_columns_metric(stresspipe, name):
    run = stresspipe(*SMALL_DEMO, *_RUNS[name])
    metrics = run.read_json()
    table = next(
        rows for rows in Page(run.output_directory / "report.html").tables if "Model: " in rows[1][0] and len(rows) > 3
    )
    (_, *titles), *rows = table
    metric_by_title = {title: metric for metric, title in METRIC_TITLES.items()}

    assert [row[0].partition(": ")[2] for row in rows[1:]] == list(map(format_baseline_name, metrics["baselines"]))
    for (_, *cells), scores in zip(rows, [metrics, *metrics["baselines"].values()], strict=True):
        for title, cell in zip(titles, cells, strict=True):
            metric = metric_by_title[title]
            interval = scores["intervals"][metric] if title == titles[0] else []
            expected = [scores[metric], *interval, scores.get(f"{metric}_null")]
            assert re.findall(r"-?\d+\.\d+", cell) == [f"{value:z.3f}" for value in expected if value is not None]
