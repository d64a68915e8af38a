"""Our estimators follow scikit-learn's contract, and those of scikit-learn and imbalanced-learn work in a run."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.base import ClassifierMixin, RegressorMixin, TransformerMixin, clone
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_score
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, estimator_checks_generator

from stresspipe.models.blend import Blend
from stresspipe.models.classical import Logistic
from stresspipe.serialization.registry import CLASS_BY_TAG
from stresspipe.steps import selection
from stresspipe.steps.preparation import Preparation
from stresspipe.steps.resampling import RandomResampling, SmoteNC, resample_table
from stresspipe.steps.split import GroupKFold, LeaveOneSubjectOut, TimeSeriesKFold
from stresspipe.utils.parallel import ExecutionContext
from tests.support.helpers import SMALL_DEMO, evaluate

FAST_PARAMS = {"n_estimators": 10, "max_epochs": 60, "trees": 3}
ESTIMATORS = [
    *(
        estimator_class()
        for estimator_class in CLASS_BY_TAG.values()
        if issubclass(estimator_class, ClassifierMixin | RegressorMixin | TransformerMixin)
    ),
    selection.Chain(steps=[selection.Variance(), selection.Lasso()]),
]
FITTED_THRESHOLD_FAILURES = {"check_classifiers_train": "`predict` applies `threshold_`, not the argmax."}
# The reason for each check that an estimator fails. A listed check that passes is an error too.
EXPECTED_FAILURES = {
    "Blend": FITTED_THRESHOLD_FAILURES,
    "Stack": FITTED_THRESHOLD_FAILURES,
    "PastAlignment": dict.fromkeys(
        ("check_methods_sample_order_invariance", "check_methods_subset_invariance"), "A row depends on earlier rows."
    ),
}


def clone_with_fast_params(estimator):
    names = FAST_PARAMS.keys() & estimator.get_params().keys()
    return clone(estimator).set_params(**{name: FAST_PARAMS[name] for name in names})


@pytest.fixture(scope="module")
def dataset():
    """The features and labels of 8 participants. Only column `a` is informative."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_arrays([np.arange(400) // 50, np.arange(400)], names=["participant", "time"])
    X = pd.DataFrame(rng.normal(size=(400, 4)).astype(np.float32) * [1, 10, 100, 1], index, list("abcd"))
    return X.assign(binary=rng.random(400) < 0.3), (X.a + rng.normal(0, 0.5, 400) > 0.7).to_numpy(int)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_estimator_passes_scikit_learn_checks(estimator):
    name, errors_by_check = type(estimator).__name__, {}
    checks = list(estimator_checks_generator(clone_with_fast_params(estimator)))
    assert len(checks) > 40
    for instance, check in checks:
        try:
            check(instance)
        except pytest.skip.Exception:
            continue
        except Exception as error:
            errors_by_check[check.func.__name__] = error
    errors_by_check.pop("check_array_api_input", None)  # It raises SkipTest unless SciPy has the array API enabled.
    assert errors_by_check.keys() == EXPECTED_FAILURES.get(name, {}).keys(), errors_by_check
    check_dataframe_column_names_consistency(name, clone_with_fast_params(estimator))


def test_preparation_rejects_reordered_columns(dataset):
    X, _ = dataset
    with pytest.raises(ValueError, match="same order"):
        Preparation().fit(X).transform(X.iloc[:, ::-1])


@pytest.mark.parametrize("classes", [(1, 2), ("calm", "tense")])
def test_classifier_and_sampler_accept_any_two_labels(dataset, classes):
    X, y = dataset
    labels = np.array(classes)[y]
    assert list(Logistic().fit(X, labels).predict(X)) == list(np.array(classes)[Logistic().fit(X, y).predict(X)])
    assert list(np.unique_counts(SmoteNC().fit_resample(X, labels)[1]).counts) == [(y == 0).sum()] * 2


@pytest.mark.parametrize("sampler", [SmoteNC(random_state=0), RandomResampling(direction="over", random_state=0)])
def test_grid_search_tunes_steps_over_group_folds(dataset, sampler):
    pipeline = make_pipeline(Preparation(), selection.Lasso(), sampler, Logistic())
    grid = {"logistic__C": [1e-9, 1], "lasso__C": [0.1, 1]}
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(folds=4, random_state=0), scoring="neg_log_loss").fit(*dataset)
    assert search.best_params_["logistic__C"] == 1
    assert search.score(*dataset) > -0.45


def test_splitter_and_model_read_participants_from_groups(dataset):
    X, y = dataset[0].to_numpy(np.float32), dataset[1]
    groups = np.arange(400) % 8
    actual, expected = (
        cross_val_score(Blend(random_state=0), X, y, groups=groups, cv=splitter, params={"groups": groups})
        for splitter in (LeaveOneSubjectOut(), LeaveOneGroupOut())
    )
    np.testing.assert_array_equal(actual, expected)
    assert not np.array_equal(Blend().fit(X, y, groups=groups).weights_, Blend().fit(X, y).weights_)


def test_time_series_split_follows_timestamps_of_shuffled_rows(dataset):
    shuffled = dataset[0].sample(frac=1, random_state=0).loc[[0]]
    for train_indices, test_indices in TimeSeriesKFold().split(shuffled):
        assert shuffled.index[train_indices].max() < shuffled.index[test_indices].min()


def test_synthetic_rows_inherit_index_of_real_row_of_same_class(dataset):
    X, y = dataset
    resampled, labels = resample_table(SMOTE(random_state=0), X, y)
    pd.testing.assert_frame_equal(resampled[: len(X)], X.astype(dict.fromkeys("abcd", np.float32)))
    assert list(pd.Series(y, X.index).loc[resampled.index]) == list(labels)
    assert resampled["binary"][len(X) :].mean() == pytest.approx(X["binary"][y == 1].mean(), abs=0.1)


@pytest.mark.parametrize("sampler", ["smote", "stock_smote_nc", "smote_enn", "tomek_links"])
def test_third_party_sampler_preserves_groups_and_levels_for_model(sampler):
    overrides = ("model=blend", "personalization=multi_task", "split=group_kfold", "split.folds=2", "calibration=none")
    assert evaluate(*SMALL_DEMO, *overrides, f"resampling={sampler}").metrics["auc_within"] > 0.6


@pytest.mark.parametrize(
    "arguments",
    [
        "+model={_target_:sklearn.svm.LinearSVC,C:0.01}",
        "+model={_target_:sklearn.svm.SVC}",
        "+model={_target_:sklearn.linear_model.RidgeCV} target=level",
        "target=level +model={_target_:sklearn.model_selection.GridSearchCV,"
        "estimator:{_target_:sklearn.svm.SVR},param_grid:{C:[1]},cv:2}",
        "+preparation={_target_:sklearn.impute.SimpleImputer} "
        "+selection={_target_:sklearn.feature_selection.SelectKBest}",
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_third_party_estimator_learns_signal_in_run(arguments):
    overrides = arguments.split()
    config_groups = [override[1:].partition("=")[0] for override in overrides if override.startswith("+")]
    metrics = evaluate(*SMALL_DEMO, *(f"~{group}" for group in config_groups), *overrides).metrics
    assert metrics["auc"] > 0.6 if "auc" in metrics else metrics["r_within"] > 0.25


@pytest.mark.parametrize(
    ("splitter", "has_leakage"),
    [("KFold,shuffle:true", True), ("KFold", True), ("ShuffleSplit,n_splits:3", True), ("GroupKFold", False)],
)
def test_third_party_splitter_is_reproducible_and_checked_for_leakage(splitter, has_leakage):
    overrides = (*SMALL_DEMO, "model=logistic", "~split", f"+split={{_target_:sklearn.model_selection.{splitter}}}")
    result = evaluate(*overrides, "calibration=none")
    assert result.metrics["auc"] > 0.6
    assert bool(result.metrics["optimistic"]) == has_leakage
    uncached = evaluate(*overrides, "calibration=none", execution_context=ExecutionContext(jobs=1))
    pd.testing.assert_frame_equal(uncached.predictions, result.predictions)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model=naive_bayes", "model._target_=sklearn.linear_model.Ridge"], "add target=level"),
        (["model=naive_bayes", "target=level"], "cannot predict target=level"),
        (["split._target_=sklearn.linear_model.Ridge"], "does not implement Splitter"),
        (["resampling=none", "resampling._target_=sklearn.decomposition.PCA"], "does not implement Sampler"),
    ],
)
def test_object_with_wrong_interface_is_rejected(stresspipe, overrides, message):
    assert message in stresspipe(*overrides, fails=True).err
