"""The evidence and posterior of y = Xβ + σe with Gaussian β, and their gradients.

Each experiment is a block of rows [local regressors; shared regressors; y]. Local coefficients, such as its initial
state, are integrated out one experiment at a time, and then the shared ones, so the cost is linear in the number
of experiments. No prior covariance is ever inverted.
"""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from bayes_sysid.solvers.cholesky import eliminate_independent, second_moments
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Array

_NEGLIGIBLE = 1e-11  # what an independent coefficient's prior adds to the data's variance, over the noise's
_SMALL = 128  # rows
_GRAM_LIMIT = 1e11  # past this ratio of signal to noise energy, products of the data lose the noise to rounding


def root_of(prior: Array) -> Array:
    """Of a covariance matrix, or of the vector that stands for a diagonal one."""
    return np.sqrt(np.maximum(prior, 0.0)) if prior.ndim == 1 else factor(prior)


def _with_unit_prior(gram: Array) -> Array:
    """The lower Cholesky factor of gram + I, which overwrites it."""
    gram.reshape(-1)[:: len(gram) + 1] += 1
    lower, failed = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError
    return lower


class _Step:
    """The leading coefficients of one block integrated out, under the prior with this root and unit noise.

    `rest` is what remains of the other rows: a Gram matrix, or on the stable path rows again. If `whole`, it covers
    the leading rows too, where the gradient needs them.
    """

    def __init__(self, block: Array, root: Array, whole: bool, stable: bool) -> None:
        self.root, self.stable, diagonal = root, stable, root.ndim == 1
        size, rank = root.shape[0], root.shape[-1]
        first = 0 if whole and not diagonal else size
        self._skipped = size - first
        self._packed: Array | None = None
        if rank == 0:
            self.lower, self.cross = np.empty((0, 0)), np.empty((0, len(block) - first))
            self.rest = block[first:] if stable else block[first:, first:]
            self.log_determinant = 0.0
            return
        if diagonal and not stable and len(block) <= _SMALL:
            matrix, rank, self.log_determinant = eliminate_independent(np.ascontiguousarray(block), root, _NEGLIGIBLE)
            if math.isnan(self.log_determinant):
                raise np.linalg.LinAlgError
            self._packed = matrix
            self.lower, self.cross, self.rest = matrix[:rank, :rank], matrix[rank:, :rank].T, matrix[rank:, rank:]
            return
        half = root[:, None] * block[:size] if diagonal else root.T @ block[:size]
        if stable:
            stacked = np.zeros((block.shape[1] + rank, rank + len(block) - first), order="F")
            stacked[:-rank, :rank], stacked[:-rank, rank:], stacked[-rank:, :rank] = (
                half.T,
                block[first:].T,
                np.eye(rank),
            )
            upper = np.linalg.qr(stacked, mode="r")
            self.lower, self.cross, self.rest = upper[:rank, :rank].T, upper[:rank, rank:], upper[rank:, rank:].T
        else:
            scaled = np.multiply(half[:, :size], root, order="C") if diagonal else half[:, :size] @ root
            self.lower = _with_unit_prior(scaled)
            self.cross = self._divided(half[:, first:].T).T
            self.rest = block[first:, first:] - self.cross.T @ self.cross
        self.log_determinant = 2 * np.log(np.abs(self.lower.diagonal())).sum()

    def _divided(self, rows: Array) -> Array:
        """rows @ inv(lower.T)."""
        return blas.dtrsm(1.0, self.lower, rows, side=1, lower=True, trans_a=1) if self.lower.size else rows

    @property
    def remainder(self) -> Array:
        """`rest` without the rows that were integrated out."""
        return self.rest[self._skipped :] if self.stable else self.rest[self._skipped :, self._skipped :]

    def _standard_mean(self, later: Array) -> Array:
        target = self.cross[:, self._skipped :] @ -later
        return lapack.dtrtrs(self.lower, target, lower=True, trans=1)[0] if len(target) else target

    def solve(self, later: Array) -> Array:
        """The coefficients' conditional mean, given the weights `later` of the remaining rows."""
        standard = self._standard_mean(later)
        if self.root.ndim == 2:
            return self.root @ standard
        mean = np.zeros((len(self.root), *later.shape[1:]))
        mean[: len(standard)] = (self.root[: len(standard)] * standard.T).T
        return mean

    def covariance_root(self) -> Array:
        if self.root.ndim == 2:
            return self._divided(self.root)
        root, rank = np.diag(self.root), len(self.lower)
        root[:rank, :rank] = self._divided(root[:rank, :rank])
        return root

    def prior_gradient(self, later: Array) -> Array:
        """With respect to the prior covariance, given a root `later` of the remaining weights' second moment."""
        if self.root.ndim == 1:
            rank, gradient = len(self.lower), np.zeros(len(self.root))
            if self._packed is not None and later.shape[1] < 16:
                moments = second_moments(self._packed, rank, later)
            else:
                moments = (self._standard_mean(later) ** 2).sum(axis=1) + (self._divided(np.eye(rank).T) ** 2).sum(
                    axis=1
                )
            gradient[:rank] = (moments - 1) / np.maximum(2 * self.root[:rank] ** 2, 1e-290)
            return gradient
        size = self._skipped
        gram = self.rest[:size] @ self.rest.T if self.stable else self.rest[:size]
        pull = gram[:, size:] @ later
        return 0.5 * (pull @ pull.T - gram[:, :size])


class Solution:
    """The Gaussian regression, solved.

    Parameters
    ----------
    blocks : list of (rows, samples) arrays
        One for each experiment. Any rows with the same Gram matrix serve as well as the samples themselves.
    grams : list of (rows, rows) arrays
        ``block @ block.T``.
    local, shared : arrays
        Prior covariances of each experiment's own coefficients and of the shared ones. A vector stands for a diagonal.
    std : float
        σ.
    samples : int
        How many samples the blocks stand for.
    differentiate : bool
        Keep what `gradient` needs.
    stable : bool, optional
        Use QR on the blocks, not Cholesky on their Gram matrices. By default, where the conditioning needs it.
    """

    def __init__(
        self,
        blocks: list[Array],
        grams: list[Array],
        local: Array,
        shared: Array,
        std: float,
        samples: int,
        differentiate: bool = False,
        stable: bool | None = None,
    ) -> None:
        if not std**2 > 0:
            raise FloatingPointError
        self.std, self.samples = std, samples
        self._priors = local / std**2, shared / std**2
        energies = grams[0].diagonal() if len(grams) == 1 else sum(gram.diagonal() for gram in grams)
        variances = [prior if prior.ndim == 1 else prior.diagonal() for prior in self._priors]
        total = np.concatenate([*variances, [std**-2.0]]) @ energies
        if not math.isfinite(total):
            raise FloatingPointError
        try:
            self._integrate(blocks, grams, total > _GRAM_LIMIT if stable is None else stable, differentiate)
        except np.linalg.LinAlgError:
            self._integrate(blocks, grams, True, differentiate)

    def _integrate(self, blocks: list[Array], grams: list[Array], stable: bool, differentiate: bool) -> None:
        local, shared = self._priors
        parts = blocks if stable else grams
        self._local = []
        if len(local):
            root = root_of(local)
            self._local = [_Step(part, root, differentiate, stable) for part in parts]
        parts = [step.remainder for step in self._local] or parts
        joined = parts[0] if len(parts) == 1 else np.hstack(parts) if stable else sum(parts[1:], parts[0])
        self._shared = _Step(joined, root_of(shared), differentiate, stable)
        left = self._shared.remainder
        self.misfit = max(float((left**2).sum() if stable else left[0, 0]), 0.0)
        """yᵀ (I + X K Xᵀ / σ²)⁻¹ y."""
        log_determinant = self._shared.log_determinant + sum(step.log_determinant for step in self._local)
        self.log_evidence = -0.5 * float(
            log_determinant + self.misfit / self.std**2 + self.samples * math.log(2 * math.pi * self.std**2)
        )

    @cached_property
    def mean(self) -> Array:
        """Of the shared coefficients."""
        return self._shared.solve(-np.ones(1))

    def local_mean(self, experiment: int) -> Array:
        return self._local[experiment].solve(np.append(self.mean, -1.0)) if self._local else np.empty(0)

    @cached_property
    def _moment(self) -> Array:
        root = self._shared.covariance_root()
        moment = np.zeros((len(root) + 1, root.shape[1] + 1))
        moment[:-1, :-1], moment[:, -1] = root, np.append(self.mean, -1.0) / self.std
        return moment

    def moment(self, experiment: int | None = None) -> Array:
        """U with U Uᵀ = E[v vᵀ] / σ² for v = (coefficients, -1), of the shared ones or of all of one experiment's.

        Its last column is the mean of v over σ. The others are a root of the covariance over σ: first those that
        are the experiment's own, then the shared ones.
        """
        if experiment is None or not self._local:
            return self._moment
        step = self._local[experiment]
        size, rank = len(step.root), step.root.shape[-1]
        moment = np.zeros((size + len(self._moment), rank + self._moment.shape[1]))
        moment[:size, :rank], moment[:size, rank:] = step.covariance_root(), step.solve(self._moment)
        moment[size:, rank:] = self._moment
        return moment

    def gradient(self) -> tuple[Array, Array, float]:
        """Of the log evidence, with respect to the local and shared covariances and to σ."""
        local, shared = self._priors
        local_bar = np.zeros(local.shape)
        for step in self._local:
            local_bar += step.prior_gradient(self._moment)
        shared_bar = self._shared.prior_gradient(np.array([[1 / self.std]]))
        scaling = np.vdot(local_bar, local) + np.vdot(shared_bar, shared)
        std_bar = (self.misfit / self.std**2 - self.samples - 2 * scaling) / self.std
        return local_bar / self.std**2, shared_bar / self.std**2, float(std_bar)

    def block_gradient(self, experiment: int, block: Array) -> Array:
        """Of the log evidence, with respect to one block (Fisher's identity)."""
        moment = self.moment(experiment)
        return -moment @ (moment.T @ block)
