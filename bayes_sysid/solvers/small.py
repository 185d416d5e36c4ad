"""Cholesky steps on small matrices, where calling LAPACK from Python costs more than the arithmetic."""

import numpy as np

from bayes_sysid.support.compiled import jit
from bayes_sysid.support.types import Array


@jit
def eliminate(matrix: Array, ridges: Array, start: int, stop: int) -> float:
    """Factor the rows start..stop of matrix + diag(ridges), in its lower triangle; leave the rest's Schur complement.

    Returns log det (I + matrix / ridges) over those rows, or NaN if rounding has made them indefinite.
    """
    log_determinant = 0.0
    for i in range(start, len(matrix)):
        own = matrix[i, start:]
        for j in range(i - start + 1):
            other, value = matrix[start + j, start:], own[j]
            for k in range(min(j, stop - start)):
                value -= own[k] * other[k]
            if start + j >= stop:
                own[j] = value
            elif start + j < i:
                own[j] = value / other[j]
            else:
                own[j] = np.sqrt(value + ridges[i])
                log_determinant += np.log1p(value / ridges[i])
    return log_determinant


@jit
def eliminate_independent(gram: Array, root: Array, negligible: float) -> tuple[Array, int, float]:
    """Integrate out leading coefficients with the standard deviations `root`, under unit noise.

    The last of them are left out while they add less than `negligible` to the data's variance, and to the largest
    addition. Returns the factor above the Schur complement, how many were kept, and the log determinant.
    """
    size, largest = len(root), 0.0
    for i in range(size):
        largest = max(largest, root[i] ** 2 * gram[i, i])
    rank = size
    while rank > 1 and root[rank - 1] ** 2 * gram[rank - 1, rank - 1] < negligible * min(largest, 1.0):
        rank -= 1
    total = rank + len(gram) - size
    matrix = np.zeros((total, total))
    for i in range(total):
        row, scale = (i, root[i]) if i < rank else (i - rank + size, 1.0)
        for j in range(min(i + 1, rank)):
            matrix[i, j] = scale * gram[row, j] * root[j]
        for j in range(rank, i + 1):
            matrix[i, j] = gram[row, j - rank + size]
    log_determinant = eliminate(matrix, np.ones(rank), 0, rank)
    for i in range(rank, total):
        for j in range(rank, i):
            matrix[j, i] = matrix[i, j]
    return matrix, rank, log_determinant


@jit
def second_moments(matrix: Array, rank: int, later: Array) -> Array:
    """E[z²] of each standardised coefficient, from the result of `eliminate_independent`.

    `later` is a root of the second moment of the remaining rows' weights.
    """
    inverse, moments = np.zeros((rank, rank)), np.zeros(rank)
    for i in range(rank):
        row = inverse[i]
        row[i] = 1.0
        for k in range(i):
            weight, earlier = matrix[i, k], inverse[k]
            for j in range(k + 1):
                row[j] -= weight * earlier[j]
        for j in range(i + 1):
            row[j] /= matrix[i, i]
            moments[j] += row[j] ** 2
    for column in range(later.shape[1]):
        mean = np.zeros(rank)
        for i in range(rank):
            target = 0.0
            for k in range(len(later)):
                target += matrix[rank + k, i] * later[k, column]
            for j in range(i + 1):
                mean[j] += target * inverse[i, j]
        for j in range(rank):
            moments[j] += mean[j] ** 2
    return moments
