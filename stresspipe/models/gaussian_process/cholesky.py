"""Cholesky factorisation and triangular solves for every prefix of a sequence of responses, without the GIL.

The leading submatrix of a Cholesky factor is the factor of the first responses alone, so one factorisation serves every
prefix.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
lazy from numba.extending import get_cython_function_address

from stresspipe.utils.jit import compile_kernel


def factorize_in_place(matrices: np.ndarray) -> None:
    """Replace the upper triangle of each of `matrices` by its upper Cholesky factor. The lower one is not read.

    `matrices` is a C-contiguous float64 array of shape (matrix_count, size, size).
    """
    size, info = ctypes.c_int64(matrices.shape[1]), ctypes.c_int64()
    for matrix in matrices:
        # LAPACK is column-major, so its lower triangle is the upper one here.
        _load_dpotrf()(b"L", ctypes.byref(size), matrix.ctypes.data, ctypes.byref(size), ctypes.byref(info))
        if info.value:
            raise np.linalg.LinAlgError(f"The leading minor of order {info.value} is not positive definite.")


@cache
def _load_dpotrf() -> Callable[..., None]:
    """Load LAPACK's Cholesky factorisation. SciPy's wrapper holds the GIL, and NumPy's copies the matrix twice."""
    address = get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf")
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)


@compile_kernel(fastmath={"contract"}, error_model="numpy")
def compute_innovations(factors: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Compute the standardised one-step-ahead residuals of `values` under each of the upper Cholesky `factors`.

    The result has shape (factor_count, len(values)).
    """
    innovations = np.empty((len(factors), len(values)))
    for index in range(len(factors)):
        for row in range(len(values)):
            innovations[index, row] = values[row]
        for row in range(len(values)):
            innovation = innovations[index, row] / factors[index, row, row]
            innovations[index, row] = innovation
            for column in range(np.uint64(row + 1), np.uint64(len(values))):
                innovations[index, column] -= innovation * factors[index, row, column]
    return innovations


@compile_kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def compute_dual_weights(factors: np.ndarray, innovations: np.ndarray, prefix_lengths: np.ndarray) -> np.ndarray:
    """Compute inv(K) y for the first `prefix_lengths` responses, under each of the upper Cholesky `factors`.

    The result has shape (factor_count, len(prefix_lengths), response_count), and is 0 beyond each prefix.
    """
    weights = np.zeros((len(factors), len(prefix_lengths), innovations.shape[1]))
    for index in range(len(factors)):
        for row in range(innovations.shape[1] - 1, -1, -1):
            for prefix in range(len(prefix_lengths)):
                if row < prefix_lengths[prefix]:
                    remainder = innovations[index, row]
                    for column in range(np.uint64(row + 1), np.uint64(prefix_lengths[prefix])):
                        remainder -= factors[index, row, column] * weights[index, prefix, column]
                    weights[index, prefix, row] = remainder / factors[index, row, row]
    return weights
