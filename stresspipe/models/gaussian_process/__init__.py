"""Gaussian process (GP) regression over each participant's earlier responses.

- `kernels`: the covariance components, and the covariates that they read.
- `covariances`: the compiled evaluation of those components.
- `cholesky`: the factorisation and the triangular solves that condition on responses.
- `regressor`: `ResponseGaussianProcess`, which fits the variances and computes the posterior.
- `features`: the features that a model derives from that posterior, in each fold.
"""
