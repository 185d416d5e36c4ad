"""Factorisations that do not depend on the scale of any row or column."""

import numpy as np
from scipy.linalg import lapack

from bayes_sysid.support.types import Array


def factor(matrix: Array, keep: Array | None = None) -> Array:
    """L of shape (n, rank) with L Lᵀ = matrix, for a positive semi-definite matrix, without jitter.

    Rows and columns that `keep` leaves out count as zero.
    """
    keep = matrix.diagonal() > 1e-290 if keep is None else keep
    if not keep.all():
        kept = np.flatnonzero(keep)
        part = factor(matrix[kept][:, kept]) if kept.size else np.empty((0, 0))
        root = np.zeros((len(matrix), part.shape[1]))
        root[kept] = part
        return root
    root, failed = lapack.dpotrf(matrix.T, lower=True)
    if not failed:
        return root
    scale = np.sqrt(matrix.diagonal())
    packed, order, rank, _ = lapack.dpstrf(matrix / scale / scale[:, None], lower=True)
    root = np.empty((len(matrix), rank))
    root[order - 1] = np.tril(packed[:, :rank])
    return scale[:, None] * root


def compress(rows: Array) -> Array:
    """At most as many columns as rows, with the same product ``rows @ rows.T``, by QR."""
    return np.linalg.qr(rows.T, mode="r").T


def regress(regressors: Array, targets: Array) -> Array:
    """Least-squares coefficients of rows on rows; the shortest, after scaling, where they are not unique."""
    scale = np.sqrt(np.einsum("ij,ij->i", regressors, regressors))
    scale[scale == 0] = 1
    return np.linalg.lstsq((regressors / scale[:, None]).T, targets.T, rcond=1e-12)[0].T / scale
