"""Small dense linear algebra for the kernels. Numba's own takes several times as long to compile."""

import math

import numpy as np

from ..core.jit import kernel


@kernel
def cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the lower factor of a positive matrix. A pivot lost to rounding is replaced by a tiny one."""
    size = len(matrix)
    factor = np.zeros((size, size))
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for inner in range(column):
                rest -= factor[row, inner] * factor[column, inner]
            if column < row:
                factor[row, column] = rest / factor[column, column]
            else:
                factor[row, row] = math.sqrt(max(rest, 1e-12 * matrix[row, row], 1e-100))
    return factor


@kernel
def solve(factor: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Solve the linear system whose matrix has this Cholesky factor."""
    size = len(vector)
    result = np.empty(size)
    for row in range(size):
        rest = vector[row]
        for column in range(row):
            rest -= factor[row, column] * result[column]
        result[row] = rest / factor[row, row]
    for row in range(size - 1, -1, -1):
        rest = result[row]
        for column in range(row + 1, size):
            rest -= factor[column, row] * result[column]
        result[row] = rest / factor[row, row]
    return result


@kernel
def inner(first: np.ndarray, second: np.ndarray) -> float:
    """Return the dot product of two vectors, summed in double precision."""
    total = 0.0
    for index in range(len(first)):
        total += np.float64(first[index]) * second[index]
    return total
