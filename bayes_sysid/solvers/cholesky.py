"""Steps on small matrices, where calling LAPACK or NumPy from Python costs more than the arithmetic."""

import numpy as np

from bayes_sysid.support.compiled import jit
from bayes_sysid.support.types import Array


@jit
def add_down(rows: Array) -> None:
    """The cumulative sum of the rows, in place."""
    for i in range(1, len(rows)):
        for t in range(rows.shape[1]):
            rows[i, t] += rows[i - 1, t]


@jit
def eliminate(matrix: Array, ridges: Array, start: int, stop: int) -> float:
    """Factor the rows start..stop of matrix + diag(ridges), in its lower triangle; leave the rest's Schur complement.

    Returns log det (I + matrix / ridges) over those rows, or NaN if rounding has made them indefinite.
    """
    log_determinant, size = 0.0, len(matrix)
    for j in range(start, size):
        done, i = range(np.uint64(start), np.uint64(min(j, stop))), j
        while i + 3 < size:  # four rows at a time, with unsigned indices, lets the compiler vectorise
            a = b = c = d = 0.0
            for k in done:
                a += matrix[i, k] * matrix[j, k]
                b += matrix[i + 1, k] * matrix[j, k]
                c += matrix[i + 2, k] * matrix[j, k]
                d += matrix[i + 3, k] * matrix[j, k]
            matrix[i, j] -= a
            matrix[i + 1, j] -= b
            matrix[i + 2, j] -= c
            matrix[i + 3, j] -= d
            i += 4
        for rest in range(i, size):
            a = 0.0
            for k in done:
                a += matrix[rest, k] * matrix[j, k]
            matrix[rest, j] -= a
        if j < stop:
            log_determinant += np.log1p(matrix[j, j] / ridges[j])
            matrix[j, j] = np.sqrt(matrix[j, j] + ridges[j])
            inverse = 1 / matrix[j, j]
            for i in range(j + 1, size):
                matrix[i, j] *= inverse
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
