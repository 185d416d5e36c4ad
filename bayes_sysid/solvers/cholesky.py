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
    log_determinant = 0.0
    for j in range(start, len(matrix)):
        done = range(np.uint64(start), np.uint64(min(j, stop)))
        i = j
        while i + 3 < len(matrix):  # four rows at a time, with unsigned indices, lets the compiler vectorise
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
        for rest in range(i, len(matrix)):
            a = 0.0
            for k in done:
                a += matrix[rest, k] * matrix[j, k]
            matrix[rest, j] -= a
        if j < stop:
            log_determinant += np.log1p(matrix[j, j] / ridges[j])
            matrix[j, j] = np.sqrt(matrix[j, j] + ridges[j])
            inverse = 1 / matrix[j, j]
            for i in range(j + 1, len(matrix)):
                matrix[i, j] *= inverse
    return log_determinant


@jit
def eliminate_independent(gram: Array, root: Array, negligible: float) -> tuple[Array, int, float]:
    """Integrate out leading coefficients with the standard deviations `root`, under unit noise.

    The last of them are left out while they add less than `negligible` to the data's variance, and to the largest
    addition. Returns the factor above the Schur complement, how many were kept, and the log determinant.
    """
    size = rank = len(root)
    largest = 0.0
    for i in range(size):
        largest = max(largest, root[i] ** 2 * gram[i, i])
    while rank > 1 and root[rank - 1] ** 2 * gram[rank - 1, rank - 1] < negligible * min(largest, 1.0):
        rank -= 1
    total = rank + len(gram) - size
    matrix = np.zeros((total, total))
    for i in range(total):
        row = i if i < rank else i - rank + size
        for j in range(min(i + 1, rank)):
            matrix[i, j] = (root[i] if i < rank else 1.0) * gram[row, j] * root[j]
        for j in range(rank, i + 1):
            matrix[i, j] = gram[row, j - rank + size]
    log_determinant = eliminate(matrix, np.ones(rank), 0, rank)
    for i in range(rank, total):
        for j in range(rank, i):
            matrix[j, i] = matrix[i, j]
    return matrix, rank, log_determinant
