import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from stresspipe.models.classical import Logistic
from stresspipe.steps.preparation import Preparation
from stresspipe.steps.selection import Correlation, Lasso, _fit_l1_logistic_regression
from tests.steps.helpers import make_classification_data


@pytest.mark.parametrize("C", [0.1, 1])
def test_l1_logistic_coefficients_match_liblinear_with_collinear_binary_features(C):
    X, y = make_classification_data()
    X = X.join(pd.get_dummies(pd.qcut(X.c + X.a, 4, labels=False))).to_numpy(np.float32)
    reference = LogisticRegression(C=C, l1_ratio=1, solver="liblinear", tol=1e-8, max_iter=10_000)
    np.testing.assert_allclose(_fit_l1_logistic_regression(X, y, C), reference.fit(X, y).coef_[0], atol=0.01)


def test_selector_keeps_all_features_if_it_selects_none():
    selector = Lasso(C=1e-6).fit(*make_classification_data())
    assert selector.support_.all()
    assert "all were kept" in selector.notes_[0]


def test_correlation_drops_less_predictive_feature_of_correlated_pair():
    X, y = make_classification_data()
    X = X.assign(noisy_copy=X.a + 0.5 * X.c)
    assert set(X) - set(Correlation().fit(X, y).transform(X)) == {"noisy_copy"}


def test_selector_works_in_scikit_learn_pipeline():
    X, y = make_classification_data()
    pipeline = make_pipeline(Preparation(), Lasso(), Logistic()).fit(X, y)
    assert roc_auc_score(y, pipeline.predict_proba(X)[:, 1]) > 0.85
