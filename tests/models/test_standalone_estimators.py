"""Estimators that are fitted directly, without a pipeline, and their agreement with reference implementations."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.base import clone

from stresspipe.models import boosting, classical, multilayer, support_vectors, trees
from stresspipe.models.personalization import GroupDro
from stresspipe.models.training import InnerCrossValidation, Learner, TrainingSet
from stresspipe.models.tuning import TunedXGBoost
from stresspipe.steps.resampling import NoResampling
from tests.steps.helpers import make_classification_data, make_table

X_NOISE, Y_NOISE = np.random.default_rng(0).normal(size=(400, 5)), np.random.default_rng(1).integers(2, size=400)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (classical.Logistic(), linear_model.LogisticRegression()),
        (classical.NaiveBayes(), naive_bayes.GaussianNB()),
        (classical.NearestNeighbours(), neighbors.KNeighborsClassifier()),
        (multilayer.MultilayerPerceptron(random_state=0), neural_network.MLPClassifier(random_state=0)),
        (support_vectors.SupportVectors(), svm.SVC()),
        (trees.DecisionTree(random_state=0), tree.DecisionTreeClassifier(random_state=0)),
        (trees.RandomForest(random_state=0), ensemble.RandomForestClassifier(random_state=0)),
        (boosting.XGBoost(validation_share=0), xgboost.XGBClassifier(max_bin=64, n_jobs=1)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_classifier_probabilities_match_reference(model, reference):
    table, y = make_classification_data()
    X_train, X_test = np.split(np.ascontiguousarray(table.to_numpy(np.float32)), [300])
    reference.fit(X_train, y[:300])
    if isinstance(reference, svm.SVC):
        expected = 1 / (1 + np.exp(-reference.decision_function(X_test)))
    else:
        expected = reference.predict_proba(X_test)[:, 1]
    np.testing.assert_allclose(clone(model).fit(X_train, y[:300]).predict_proba(X_test)[:, 1], expected, atol=1e-4)


def test_svm_predicts_one_half_for_identical_rows():
    X, y = np.ones((40, 3), dtype=np.float32), np.arange(40) % 2
    np.testing.assert_allclose(support_vectors.SupportVectors().fit(X, y).predict_proba(X)[:, 1], 0.5, atol=1e-3)


def test_approximate_svm_correlates_with_exact_svm():
    X, y = make_classification_data()
    models = [support_vectors.SupportVectors(max_exact_rows=row_count, random_state=0) for row_count in (10, 300)]
    probabilities = [model.fit(X[:300], y[:300]).predict_proba(X[300:])[:, 1] for model in models]
    assert np.corrcoef(probabilities)[0, 1] > 0.98


def test_xgboost_stops_early_without_pipeline():
    def count_trees(model):
        return xgboost.Booster(model_file=bytearray(model.fit(X_NOISE, Y_NOISE).booster_)).num_boosted_rounds()

    assert count_trees(boosting.XGBoost()) < 20
    assert count_trees(boosting.XGBoost(validation_share=0)) == 100


@pytest.mark.parametrize("groups", [None, np.arange(400) // 40])
def test_tuned_xgboost_tunes_without_pipeline(groups):
    model = TunedXGBoost(trials=3, max_trees=20, random_state=0).fit(X_NOISE, Y_NOISE, groups=groups)
    assert not model.notes_
    assert model.model_.learning_rate != boosting.XGBoost().learning_rate


def test_group_dro_improves_worst_group_accuracy():
    rng, participant_ids = np.random.default_rng(0), np.arange(3000) // 300
    y, is_minority = rng.integers(2, size=3000), participant_ids < 2
    # The spurious feature's correlation with the label is reversed for the two minority participants.
    columns = {"causal": y + rng.normal(0, 0.8, 3000), "spurious": (y ^ is_minority) + rng.normal(0, 0.2, 3000)}
    X = make_table(columns, participant_ids)
    training = TrainingSet(X, y, pd.Series(y, X.index), [])

    def compute_minority_accuracy(round_count):
        learner = Learner(resampling=NoResampling(), model=classical.Logistic())
        model = GroupDro(rounds=round_count, random_state=0).fit(learner, training, X)
        return (model.predict(X, X)[:, 1] == y)[is_minority].mean()

    assert compute_minority_accuracy(4) > compute_minority_accuracy(1) + 0.1


def test_inner_cross_validation_suppresses_only_too_few_rows_error():
    def predict_out_of_fold(refit):
        participant_ids = pd.Series(np.arange(400) // 40)
        return InnerCrossValidation(refit, participant_ids, Y_NOISE, np.arange(360)).predict_out_of_fold()

    def fit_with_too_many_neighbours(train_indices):
        model = neighbors.KNeighborsClassifier(300).fit(X_NOISE[train_indices], Y_NOISE[train_indices])
        return model.predict_proba(X_NOISE)[:, 1]

    assert predict_out_of_fold(fit_with_too_many_neighbours) is None
    with pytest.raises(ValueError, match="could not be broadcast"):
        predict_out_of_fold(lambda train_indices: X_NOISE[train_indices] + X_NOISE)
