"""Nonlinear time series analysis of arrays: embedding delay and dimension, Lyapunov exponent and surrogate test.

The estimators take one series, or a batch of equal-length series as rows, and return NaN where an estimate is
undefined. `analyse` and `analyse_many` run all of them, and give the reason for a missing estimate.
"""

from stresspipe.chaos.analysis import Dynamics, SurrogateTest, analyse, analyse_many, surrogate_test
from stresspipe.chaos.estimators import (
    compute_cao_ratios,
    compute_mutual_information,
    divergence,
    embed,
    estimate_delay,
    estimate_dimension,
    estimate_lyapunov_exponent,
)

__all__ = [
    "Dynamics",
    "SurrogateTest",
    "analyse",
    "analyse_many",
    "compute_cao_ratios",
    "compute_mutual_information",
    "divergence",
    "embed",
    "estimate_delay",
    "estimate_dimension",
    "estimate_lyapunov_exponent",
    "surrogate_test",
]
