"""The likelihood of every transfer-function model, with all that is linear and Gaussian integrated out."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.lti.polynomials import ONE
from bayes_sysid.solvers.gaussian import Solution
from bayes_sysid.solvers.transfer.design import Design
from bayes_sysid.solvers.transfer.reduction import reduce
from bayes_sysid.solvers.transfer.whitening import Whitener
from bayes_sysid.support.types import Array


@dataclass
class Arguments:
    """A point at which to evaluate the likelihood, or the gradient there."""

    local: Array
    shared: Array
    """Prior covariances of the coefficients. A vector stands for a diagonal."""
    std: float
    denominators: list[Array] = field(default_factory=list)
    a: Array = field(default_factory=lambda: ONE)
    """The product of A and D."""
    c: Array = field(default_factory=lambda: ONE)
    d: Array = field(default_factory=lambda: ONE)
    mean: Array | None = None
    """Prior mean of the shared coefficients, if it is not zero."""
    weights: Array | None = None
    """Precisions of the innovations, where they are parameters."""


class Marginal:
    """A design on a series.

    `depth` is the order of purely autoregressive noise (0 for white), or None where the noise is anything else.
    With such noise and no denominators the data are reduced once, and no evaluation depends on their length.
    """

    def __init__(self, series: Series, design: Design, depth: int | None) -> None:
        self.series, self.design = series, design
        self._constant = all(term.denominator is None for term, _ in design.layout)
        if depth and (series.has_gaps or series.samples < 2 * design.size * (depth + 1) * len(series.spans)):
            depth = None
        self._depth = depth if self._constant else None

    @property
    def is_reduced(self) -> bool:
        return self._depth is not None

    @cached_property
    def _reduced(self) -> tuple[list[Array], list[Array], float]:
        roots = [self.design.accumulated(root) for root in reduce(self.design, self.series, self._depth or 0)]
        log_determinant = Whitener(self.series, ONE, ONE, ONE, self.series.weights).log_determinant
        return roots, [root[0] @ root[0].T for root in roots], log_determinant

    @cached_property
    def _constant_rows(self) -> Array:
        return self.design.accumulated(self.design.rows(self.series))

    def rows(self, at: Arguments) -> Array:
        """The regressors and the output. Only a design without denominators has nested terms."""
        return self._constant_rows if self._constant else self.design.rows(self.series, at.denominators)

    def _pass(self, at: Arguments, keep: bool = False) -> tuple[Array, Whitener, Array, Array]:
        """One pass over the samples: the rows, the whitener, the innovations and the white rows."""
        rows = self.rows(at)
        weights = self.series.weights if at.weights is None else at.weights
        whitener = Whitener(self.series, at.a, at.c, at.d, weights, keep)
        innovations = whitener.innovations(rows, whitener.numerators(self.design))
        return rows, whitener, innovations, whitener.standardise(innovations)

    def blocks(self, at: Arguments) -> tuple[list[Array], float]:
        """White rows for each experiment, reduced if they can be, and the log determinant of the noise's covariance."""
        if self._depth is not None:
            roots, _, log_determinant = self._reduced
            return [np.tensordot(at.d, root, 1) if self._depth else root[0] for root in roots], log_determinant
        _, whitener, _, white = self._pass(at)
        return [white[:, span] for span in self.series.spans], whitener.log_determinant

    def _solve(
        self, blocks: list[Array], at: Arguments, differentiate: bool, reduced: bool = True
    ) -> tuple[list[Array], Solution]:
        if at.mean is not None:
            shared = slice(self.design.local_size, -1)
            blocks = [np.vstack([block[:-1], block[-1] - at.mean @ block[shared]]) for block in blocks]
        grams = (
            self._reduced[1]
            if reduced and self._depth == 0 and at.mean is None
            else [block @ block.T for block in blocks]
        )
        return blocks, Solution(blocks, grams, at.local, at.shared, at.std, self.series.samples, differentiate)

    def evaluate(self, at: Arguments) -> tuple[float, Solution]:
        """The log likelihood, and the posterior of the coefficients less their prior mean."""
        blocks, log_determinant = self.blocks(at)
        solution = self._solve(blocks, at, False)[1]
        return solution.log_evidence - log_determinant / 2, solution

    def gradient(self, at: Arguments) -> tuple[float, Arguments]:
        """The log likelihood and its gradient, by one backward pass."""
        if self._depth is not None:
            blocks, log_determinant = self.blocks(at)
        else:
            rows, whitener, innovations, white = self._pass(at, keep=True)
            blocks, log_determinant = [white[:, span] for span in self.series.spans], whitener.log_determinant
        blocks, solution = self._solve(blocks, at, True)
        value, bar = solution.log_evidence - log_determinant / 2, Arguments(*solution.gradient())
        if self._depth == 0 and at.mean is None:
            return value, bar

        bars = [solution.block_gradient(e, block) for e, block in enumerate(blocks)]
        if at.mean is not None:
            shared = slice(self.design.local_size, -1)
            bar.mean = -np.sum([block[shared] @ each[-1] for block, each in zip(blocks, bars, strict=True)], axis=0)
            for each in bars:
                each[shared] -= np.outer(at.mean, each[-1])
        if self._depth is not None:  # a and d are then one polynomial, and d carries its gradient
            bar.d = np.sum([np.tensordot(root, each, 2) for root, each in zip(self._reduced[0], bars, strict=True)], 0)
            bar.a = np.zeros(len(at.a))
            return value, bar
        white_bar = bars[0] if len(bars) == 1 else np.hstack(bars)
        rows_bar, (bar.a, bar.c, bar.d), bar.weights = whitener.pullback(rows, self.design, innovations, white_bar)
        bar.denominators = self.design.pullback(self.series, at.denominators, rows_bar)
        return value, bar

    def errors(self, at: Arguments) -> Array:
        """The white residuals at the posterior mean, in the output's units, and zero where not scored."""
        solution, white = self.evaluate(at)[1], self._pass(at)[3]
        mean = solution.mean if at.mean is None else solution.mean + at.mean
        weights = (np.concatenate([-solution.local_mean(e), -mean, [1.0]]) for e in range(len(self.series.spans)))
        return np.concatenate([own @ white[:, span] for own, span in zip(weights, self.series.spans, strict=True)])

    def _projected(self, at: Arguments) -> tuple[Whitener, Array]:
        """Rows whose last is minus the white residual over σ, and whose others' squares add up to the leverages."""
        _, whitener, _, white = self._pass(at)
        spans = self.series.spans
        blocks, solution = self._solve([white[:, span] for span in spans], at, False, reduced=False)
        return whitener, np.hstack([solution.moment(e).T @ block for e, block in enumerate(blocks)])

    def leverages(self, at: Arguments) -> Array:
        """The variance of each white fitted value, over σ²."""
        rows = self._projected(at)[1][:-1]
        return np.einsum("it,it->t", rows, rows)

    def leave_one_out(self, at: Arguments, shared: Array | None = None) -> Array:
        """log p(y_t | every other sample) at the scored samples, from the diagonal of the precision of y.

        It has one row, or one for each row of `shared` coefficients, which are then taken as known.
        """
        whitener, projected = self._projected(at if shared is None else replace(at, shared=0 * at.shared, mean=None))
        explained, errors = projected[:-1], projected[-1:]
        if shared is not None:
            white = self._pass(at)[3]
            errors = (white[-1] - self.design.to_steps(shared.T).T @ white[self.design.local_size : -1]) / at.std
            for span in self.series.spans:
                errors[:, span] -= errors[:, span] @ explained[:, span].T @ explained[:, span]
        pulled = whitener.transposed(np.vstack([explained, errors]))[:, self.series.scored]
        explained, errors = np.split(pulled, [len(explained)])
        precision = np.maximum(whitener.precisions()[self.series.scored] - (explained**2).sum(axis=0), 1e-14)
        return -0.5 * (np.log(2 * np.pi * at.std**2 / precision) + errors**2 / precision)
