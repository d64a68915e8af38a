"""The Gaussian process, against scikit-learn's and against known variances."""

import json

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from stresspipe.models.gaussian_process.kernels import Covariates, ParticipantHistory
from stresspipe.models.gaussian_process.regressor import ResponseGaussianProcess, predict_next_response
from stresspipe.sensors.streams import HOUR
from stresspipe.utils.cache import Cache
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import clone_with_seed
from tests.support.helpers import SMALL_DEMO, configure, open_study


def make_covariates(hours):
    return Covariates.from_states([], (hours * HOUR).astype(np.int64), "UTC")


def make_history(covariates, responses):
    return ParticipantHistory(covariates, np.arange(len(responses)), responses, np.arange(len(responses)))


def test_posterior_mean_matches_scikit_learn_on_earlier_responses():
    rng = np.random.default_rng(0)
    covariates, responses = make_covariates(np.cumsum(rng.uniform(1, 9, 120))), rng.normal(size=120)
    response_indices = np.flatnonzero(np.arange(120) % 7 != 3)
    model = ResponseGaussianProcess().fit([])
    model.variance_multipliers_ = np.ones((1, 6))
    model.variances_ = dict.fromkeys(model.variances_, 0) | {"day": 0.7, "same_hour": 0.4, "trait": 1.1, "noise": 0.3}
    history = ParticipantHistory(covariates, response_indices, responses[response_indices], np.arange(120))
    actual = model.predict_posterior(history).queries[:, 0]
    kernel = 0.7 * kernels.Matern(24, nu=0.5) + 0.4 * kernels.ExpSineSquared(2 * np.pi / 24, 24) + 1.1
    for query_index in range(1, 120, 3):
        earlier_indices = response_indices[response_indices < query_index]
        reference = GaussianProcessRegressor(kernel, alpha=0.3, optimizer=None)
        reference.fit(covariates.local_hours[earlier_indices, None], responses[earlier_indices])
        expected = reference.predict(covariates.local_hours[[query_index], None])[0]
        assert actual[query_index] == pytest.approx(expected, abs=1e-3)


def test_sequential_posterior_matches_batch_posterior():
    rng = np.random.default_rng(0)
    covariates, responses = make_covariates(np.cumsum(rng.uniform(1, 9, 60))), rng.normal(size=60)
    model = ResponseGaussianProcess().fit([])
    model.variance_multipliers_ = np.ones((1, 6))
    expected = model.predict_posterior(make_history(covariates, responses)).queries[:, 0]
    covariance, cholesky_factor, innovations = model.compute_covariance(covariates), np.zeros((60, 60)), np.zeros(60)
    for index in range(60):
        mean, variance = predict_next_response(covariance, index, np.arange(index), cholesky_factor, innovations)
        innovations[index] = (responses[index] - mean) / np.sqrt(variance)
        assert mean == pytest.approx(expected[index], abs=1e-4)
    np.testing.assert_allclose(cholesky_factor, np.linalg.cholesky(covariance), atol=1e-10)


def test_fit_recovers_generating_variances():
    rng, histories = np.random.default_rng(1), []
    for _ in range(25):
        covariates = make_covariates(np.cumsum(rng.uniform(0.1, 3, 120)))
        covariance = (kernels.Matern(3, nu=0.5) * 2 + kernels.WhiteKernel(1))(covariates.local_hours[:, None])
        histories.append(make_history(covariates, 0.3 * np.linalg.cholesky(covariance) @ rng.normal(size=120)))
    variances = ResponseGaussianProcess().fit(histories).variances_
    assert variances["hours"] / (variances["noise"] + variances["minutes"]) == pytest.approx(2, rel=0.3)
    assert all(variances[name] < variances["hours"] / 10 for name in ("days", "same_hour", "trait"))


@pytest.mark.filterwarnings("error")
def test_posterior_converges_for_constant_responses():
    covariates = make_covariates(np.arange(150) / 60)
    histories = [make_history(covariates, np.full(150, response)) for response in (-2.0, 0.0, 2.0)]
    posterior = ResponseGaussianProcess().fit(histories).predict_posterior(histories[-1]).queries
    assert posterior[-1, 0] == pytest.approx(2, abs=0.05)


def test_fold_variances_depend_only_on_training_participants():
    task, study = configure("experiment=best", "model.trees=0").pipeline, open_study(*SMALL_DEMO)

    def fit_variances(test_participant):
        samples = task.make_samples(study, ExecutionContext(jobs=1))
        train_indices = np.flatnonzero(samples.rows["participant"] != test_participant)
        return clone_with_seed(task, 0).fit(samples, train_indices, Cache()).gaussian_process_.variances_

    without_first, without_second = fit_variances("S01"), fit_variances("S02")
    is_first = study.reports["participant"] == "S01"
    study.reports.loc[is_first, "level"] = np.random.default_rng(0).permutation(study.reports.loc[is_first, "level"])
    assert fit_variances("S01") == without_first
    assert fit_variances("S02") != without_second


def test_saved_model_contains_fitted_variances(small_best):
    model = json.loads((small_best / "model.json").read_bytes())
    saved_variances = model["pipeline"]["state"]["gaussian_process_"]["state"]["variances_"]["dict"]
    default_variances = ResponseGaussianProcess().fit([]).variances_
    assert saved_variances.keys() == default_variances.keys()
    assert json.dumps(saved_variances) != json.dumps(default_variances)
