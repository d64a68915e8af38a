"""The model card and the coefficients of a run agree with its files."""

import json

import numpy as np
import pandas as pd
import pytest

import stresspipe as api
from stresspipe.report.coefficients import build_coefficient_sections
from stresspipe.report.model_card import build_model_card
from stresspipe.serialization.model_file import SavedModel
from stresspipe.steps.features.labels import format_feature_name
from stresspipe.utils.outputs import read_files, read_manifest
from tests.support.synthetic_diaries import generate_responses, make_study

SMALL_RUN = ("action=fit", "split=group_kfold", "split.folds=2", "preprocessing.min_reports=5", "jobs=1")


@pytest.fixture
def fit_model(tmp_path):
    """A function that runs `action=fit` on 600 responses, and returns its directory, files and model card's text."""

    def run(*overrides):
        paths = (f"paths.outputs={tmp_path}", f"paths.cache={tmp_path / 'cache'}")
        result = api.run(*SMALL_RUN, *paths, *overrides, study=make_study(generate_responses(6, 50)))
        files = read_files(result.folder)
        card = build_model_card(read_manifest(result.folder), result.metrics, files)
        return result, files, " ".join(card.paragraphs + card.items)

    return run


def test_final_and_fold_coefficients_are_shown_as_stored(fit_model):
    result, files, card = fit_model("experiment=best", "model=logistic", "~model.trees")
    [section] = build_coefficient_sections(result.metrics, files)
    final = pd.read_csv(result.folder / "coefficients.csv").set_index("feature")["coefficient"].drop("(intercept)")
    task = SavedModel.load(result.folder).task
    assert final.to_numpy() == pytest.approx(task.personalization.learners_[0].model.weights_ * task.feature_scales_)
    name = final.abs().idxmax()
    by_fold = pd.read_parquet(result.folder / "coefficients.parquet").query("feature == @name")["coefficient"]
    assert section.table.iloc[0].tolist() == [
        format_feature_name(name),
        f"{final[name]:+.4f}",
        f"{np.mean(by_fold):+.4f} [{by_fold.min():+.4f}, {by_fold.max():+.4f}]",
    ]
    assert "log odds" in section.paragraphs[0]
    assert "not the whole model" not in section.paragraphs[1]
    assert "logistic regression, fitted on all 600 responses of 6 participants" in card
    assert card.count("contain") == 1
    assert "contain weeks of the training participants' predicted probabilities, without ids or dates. Other" in card
    methods = [sentence["text"] for sentence in json.loads(files["methods.json"])]
    assert methods[-1].endswith("refitting the whole pipeline to all 600 responses of the 6 participants.")


def test_card_describes_the_saved_model_where_it_differs_from_the_folds(fit_model):
    # Only the final fit has the 500 rows that trees need.
    result, files, card = fit_model("experiment=best", "model.trees=30")
    regressor = SavedModel.load(result.folder).task.personalization.learners_[0].model.residual_regressors_[""]
    assert regressor.tree_weight_ > 0
    assert "30 gradient-boosted trees" in card
    assert b"boosted" not in files["methods.json"]
    [section] = build_coefficient_sections(result.metrics, files)
    assert "omit any contribution of the boosted trees" in section.paragraphs[1]


def test_neighbours_model_discloses_its_training_rows_and_has_no_coefficients(fit_model):
    result, files, card = fit_model("model=knn", "selection=none", "resampling=none", "features.answers=true")
    assert "contain the predictor values and outcomes of its training observations" in card
    assert not [name for name in files if name.startswith("coefficient")]
    assert build_coefficient_sections(result.metrics, files) == []
