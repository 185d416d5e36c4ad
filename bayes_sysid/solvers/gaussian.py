"""The evidence and posterior of y = Xβ + σe with Gaussian β, and their gradients.

Each experiment is a block of rows [local regressors; shared regressors; y]. Local coefficients, such as its initial
state, are integrated out one experiment at a time, and then the shared ones, so the cost is linear in the number
of experiments. No prior covariance is ever inverted.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Array

_NEGLIGIBLE = 1e-12  # a coefficient whose prior adds less than this, over the noise variance, counts as zero
_GRAM_LIMIT = 1e11  # past this ratio of signal to noise energy, products of the data lose the noise to rounding


class _Step:
    """The leading coefficients of one block integrated out, under the prior `root` @ `root`.T and unit noise.

    `rest` is what remains of the block's rows from `first` on: a Gram matrix, or on the stable path rows again.
    """

    def __init__(self, block: Array, root: Array, first: int, stable: bool) -> None:
        self.root, self.stable = root, stable
        size, rank = root.shape
        self._skipped = size - first
        if rank == 0:
            self.upper, self.cross = np.empty((0, 0)), np.empty((0, len(block) - first))
            self.rest = block[first:] if stable else block[first:, first:]
        elif stable:
            stacked = np.zeros((block.shape[1] + rank, rank + len(block) - first), order="F")
            stacked[:-rank, :rank], stacked[:-rank, rank:] = block[:size].T @ root, block[first:].T
            stacked[-rank:, :rank] = np.eye(rank)
            triangle = np.linalg.qr(stacked, mode="r")
            self.upper, self.cross, self.rest = triangle[:rank, :rank], triangle[:rank, rank:], triangle[rank:, rank:].T
        else:
            half = root.T @ block[:size]
            precision = half[:, :size] @ root
            precision.ravel()[:: rank + 1] += 1
            lower, failed = lapack.dpotrf(precision.T, lower=True, overwrite_a=True)
            if failed:
                raise np.linalg.LinAlgError
            self.upper = lower.T
            self.cross = blas.dtrsm(1.0, lower, half[:, first:].T, side=1, lower=True, trans_a=1).T
            self.rest = block[first:, first:] - self.cross.T @ self.cross
        self.log_determinant = 2 * np.log(np.abs(self.upper.diagonal())).sum()

    @property
    def remainder(self) -> Array:
        """`rest` without the rows that were integrated out."""
        return self.rest[self._skipped :] if self.stable else self.rest[self._skipped :, self._skipped :]

    def solve(self, later: Array) -> Array:
        """The coefficients' conditional mean, given the weights `later` of the remaining rows."""
        target = self.cross[:, self._skipped :] @ later
        return -self.root @ (lapack.dtrtrs(self.upper.T, target, lower=True, trans=1)[0] if len(target) else target)

    def covariance_root(self) -> Array:
        return blas.dtrsm(1.0, self.upper.T, self.root, side=1, lower=True, trans_a=1) if self.upper.size else self.root

    def prior_gradient(self, later: Array) -> Array:
        """With respect to the prior covariance, given a root `later` of the remaining weights' second moment."""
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
        Prior covariances of each experiment's own coefficients and of the shared ones.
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
        self.std, self.samples = std, samples
        self._priors = local / std**2, shared / std**2
        energies = sum(gram.diagonal() for gram in grams)
        influence = np.concatenate([local.diagonal(), shared.diagonal(), [1.0]]) * energies / std**2
        total = influence.sum()
        if not np.isfinite(total):
            raise FloatingPointError
        self._kept = influence[: len(local)] > _NEGLIGIBLE, influence[len(local) : -1] > _NEGLIGIBLE
        try:
            self._integrate(blocks, grams, total > _GRAM_LIMIT if stable is None else stable, differentiate)
        except np.linalg.LinAlgError:
            self._integrate(blocks, grams, True, differentiate)

    def _integrate(self, blocks: list[Array], grams: list[Array], stable: bool, differentiate: bool) -> None:
        local, shared = self._priors
        self._stable, self._parts = stable, blocks if stable else grams
        self._local = []
        if len(local):
            root = factor(local, self._kept[0])
            self._local = [_Step(part, root, 0 if differentiate else len(local), stable) for part in self._parts]
        parts = [step.remainder for step in self._local] or self._parts
        self._joined = parts[0] if len(parts) == 1 else np.hstack(parts) if stable else sum(parts[1:], parts[0])
        self._shared = _Step(self._joined, factor(shared, self._kept[1]), 0 if differentiate else len(shared), stable)
        left = self._shared.remainder
        self.misfit = max(float((left**2).sum() if stable else left[0, 0]), 0.0)
        """yᵀ (I + X K Xᵀ / σ²)⁻¹ y."""
        log_determinant = self._shared.log_determinant + sum(step.log_determinant for step in self._local)
        self.log_evidence = -0.5 * float(
            log_determinant + self.misfit / self.std**2 + self.samples * np.log(2 * np.pi * self.std**2)
        )

    @cached_property
    def mean(self) -> Array:
        """Of the shared coefficients."""
        return self._shared.solve(-np.ones(1))

    def local_mean(self, experiment: int) -> Array:
        return self._local[experiment].solve(np.append(self.mean, -1.0)) if self._local else np.empty(0)

    @cached_property
    def _top(self) -> Array:
        """The weights (mean, -1) / σ as a column."""
        return np.append(self.mean, -1.0)[:, None] / self.std

    @cached_property
    def _moment(self) -> Array:
        step = self._shared
        if step.root.shape[1] < np.count_nonzero(self._priors[1].diagonal()):
            # What is negligible for the evidence still has its prior spread.
            step = _Step(self._joined, factor(self._priors[1]), len(step.root), self._stable)
        root = step.covariance_root()
        moment = np.zeros((len(root) + 1, root.shape[1] + 1))
        moment[:-1, :-1], moment[:, -1:] = root, self._top
        return moment

    def moment(self, experiment: int | None = None) -> Array:
        """U with U Uᵀ = E[v vᵀ] / σ² for v = (coefficients, -1), of the shared ones or of all of one experiment's.

        Its last column is the mean of v over σ. The others are a root of the covariance over σ: first those that
        are the experiment's own, then the shared ones.
        """
        if experiment is None or not self._local:
            return self._moment
        step = self._local[experiment]
        size, rank = step.root.shape
        moment = np.zeros((size + len(self._moment), rank + self._moment.shape[1]))
        moment[:size, :rank], moment[:size, rank:] = step.covariance_root(), step.solve(self._moment)
        moment[size:, rank:] = self._moment
        return moment

    def gradient(self) -> tuple[Array, Array, float]:
        """Of the log evidence, with respect to the local and shared covariances and to σ."""
        local, shared = self._priors
        local_bar = sum((step.prior_gradient(self._moment) for step in self._local), np.zeros_like(local))
        shared_bar = self._shared.prior_gradient(np.array([[1 / self.std]]))
        scaling = np.vdot(local_bar, local) + np.vdot(shared_bar, shared)
        std_bar = (self.misfit / self.std**2 - self.samples - 2 * scaling) / self.std
        return local_bar / self.std**2, shared_bar / self.std**2, float(std_bar)

    def block_gradient(self, experiment: int, block: Array) -> Array:
        """Of the log evidence, with respect to one block (Fisher's identity)."""
        moment = self.moment(experiment)
        return -moment @ (moment.T @ block)
