"""The likelihood of a state-space model, with the offsets and the unknown past integrated out.

Those enter as regressors that pass through the same filter as the data, each with a standard normal coefficient. The
covariance then holds noise alone, so it converges, and it loses no digits to a wide prior when the noise is tiny.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayes_sysid.lti.matrices import System, stationary
from bayes_sysid.solvers.statespace import kalman
from bayes_sysid.solvers.statespace.multiseries import Experiment
from bayes_sysid.support.types import Array


@dataclass(frozen=True, eq=False)
class Unknowns:
    """The standard deviations of what is integrated out. Zero leaves it out."""

    offset: float
    own_offsets: bool
    past_input: float
    """Of each input sample that is still on its way when an experiment starts."""
    shifts: tuple[int, ...]
    settles: bool = True
    """Whether a constant input leads to a steady state."""
    concentrated: bool = False
    """Take the best values in place of the integral."""

    def is_known(self, stretch: Experiment) -> bool:
        return bool(stretch.settled and (self.settles or not stretch.level.any()))


class Column(NamedTuple):
    """What the filter runs on: the data, or one regressor."""

    start: Array
    u: Array
    y: Array


class Gradient(NamedTuple):
    system: System
    transient: float
    level: Array
    weights: Array


def matrices_of(system: System) -> tuple[Array, Array, Array, Array]:
    """As the loops of `kalman` take them."""
    sense = np.concatenate([system.c, np.eye(len(system.c))], axis=1)
    move, sense, b, d = map(np.ascontiguousarray, (np.concatenate([system.f, system.k], axis=1), sense, *system[1:4:2]))
    return move, sense, b, d


def _triangle(rows: Array, ridge: int) -> Array:
    """R with Rᵀ R = rows rowsᵀ, plus one on the first `ridge` entries of the diagonal."""
    stacked = np.concatenate([rows, np.eye(len(rows)) * (np.arange(len(rows)) < ridge)], axis=1)
    return np.triu(lapack.dgeqrf(stacked.T, overwrite_a=True)[0][: len(rows)])


class _Pass:
    """The filter over one experiment. Its columns are the past, then the offsets, then the data."""

    def __init__(self, whole: Filtered, stretch: Experiment, variances: Array) -> None:
        system, unknowns, (samples, outputs) = whole.system, whole.unknowns, stretch.y.shape
        order, inputs = system.b.shape
        self.stretch, self.variances = stretch, variances
        self.is_stationary = unknowns.is_known(stretch) or not unknowns.concentrated
        """Whether noise has acted before it. A state that is estimated holds that noise already."""
        noise = np.ascontiguousarray(system.q), np.ascontiguousarray(system.root), whole.initial * self.is_stationary
        self.gains = kalman.gains(*whole.matrices[:2], *noise, stretch.observed, variances, whole.share)
        steps, gain, spread, _ = self.gains
        self.scale = (spread**-0.5)[steps] * stretch.scored
        self.counts = np.column_stack([np.bincount(steps, own, len(spread)) for own in stretch.scored.T])
        self.log_determinant = float(np.vdot(self.counts, np.log(spread)))

        rest, no_u, no_y, self.columns = np.zeros(order), np.empty((0, inputs)), np.empty((0, outputs)), []
        self.transients = 0 if unknowns.is_known(stretch) else order
        self.columns += [Column(start, no_u, no_y) for start in whole.transient * np.eye(self.transients)]
        for index, shift in enumerate(() if stretch.settled else unknowns.shifts):
            for t in range(min(shift, samples)):
                self.columns.append(Column(rest, np.zeros((t + 1, inputs)), no_y))
                self.columns[-1].u[t, index] = unknowns.past_input
        self.past = len(self.columns)
        for output in range(outputs if unknowns.offset else 0):
            self.columns.append(Column(rest, no_u, np.zeros((samples, outputs))))
            self.columns[-1].y[:, output] = -unknowns.offset
        self.local = len(self.columns) if unknowns.own_offsets else self.past
        self.steady = unknowns.settles and stretch.level.any()
        start = np.linalg.solve(np.eye(order) - system.f, system.b @ stretch.level) if self.steady else rest
        self.columns.append(Column(start, stretch.u, stretch.y - whole.level))

        self.runs = [kalman.innovations(whole.matrices, steps, gain, *column) for column in self.columns]
        self.white = np.zeros((len(self.columns), samples * outputs))
        for row, (errors, _) in zip(self.white, self.runs, strict=True):
            np.multiply(errors.ravel(), self.scale.ravel()[: errors.size], out=row[: errors.size])
        self.triangle = _triangle(self.white, self.local)


class Filtered:
    """One evaluation, in the units of the stretches. `weights` are (samples, outputs); `level` is a known offset.

    The gradient for the weights needs `share` off, which gives up the shortcut for a converged covariance.
    """

    def __init__(
        self,
        system: System,
        stretches: list[Experiment],
        unknowns: Unknowns,
        transient: float,
        level: Array,
        weights: Array,
        share: bool = True,
    ) -> None:
        self.system, self.unknowns, self.transient, self.level, self.share = system, unknowns, transient, level, share
        self.matrices = matrices_of(system)
        source = system.disturbance()
        self._stationary = stationary(system.f, source) if source.any() else None
        self.initial = np.zeros(system.f.shape) if self._stationary is None else self._stationary
        self.passes = [_Pass(self, stretch, 1 / weights[stretch.rows]) for stretch in stretches]
        left = np.concatenate([each.triangle[each.local :, each.local :] for each in self.passes])
        self._shared = _triangle(left.T, left.shape[1] - 1)
        self.deviance = float(self._shared[-1, -1] ** 2)
        """-2 log likelihood."""
        for each in self.passes:
            self.deviance += each.log_determinant + np.log(2 * np.pi) * each.counts.sum()
        if not unknowns.concentrated:
            pivots = [each.triangle.diagonal()[: each.local] for each in self.passes]
            self.deviance += 2 * np.log(np.abs(np.concatenate([*pivots, self._shared.diagonal()[:-1]]))).sum()

    @cached_property
    def _moments(self) -> list[Array]:
        """For each experiment: a root of its columns' coefficients' covariance, and their mean as a last column."""
        found = []
        for each in self.passes:
            triangle = each.triangle.copy()
            triangle[each.local :, each.local :] = self._shared
            triangle[-1, -1] = 1.0
            found.append(lapack.dtrtri(triangle)[0])
        return found

    def offsets(self) -> tuple[Array, Array]:
        """Their mean and a root of their covariance, (groups, outputs, ...): one group, or one for each experiment."""
        count = len(self.passes) if self.unknowns.own_offsets else 1
        blocks = [moment[each.past : -1, each.past :] for each, moment in zip(self.passes, self._moments, strict=True)]
        scaled = self.unknowns.offset * np.array(blocks[:count])
        return scaled[..., -1], scaled[..., :-1]

    def residuals(self) -> tuple[Array, Array]:
        """The standardised innovations at the best coefficients, and one over their size; zero where not scored."""
        white = [moment[:, -1] @ each.white for each, moment in zip(self.passes, self._moments, strict=True)]
        scale = np.concatenate([each.scale for each in self.passes])
        return np.concatenate(white).reshape(scale.shape), scale

    def _bars(self, each: _Pass) -> tuple[Array, Array, Array, Array, Array]:
        move, sense, b, d = (np.zeros(matrix.shape) for matrix in self.matrices)
        return move, sense, b, d, np.zeros(each.gains[1].shape)

    def gradient(self) -> Gradient:
        """Of the log likelihood."""
        system, order = self.system, len(self.system.f)
        f, b, c, _, k, q, root = total = System(*(np.zeros(matrix.shape) for matrix in system))
        transient, level, initial, weights = 0.0, np.zeros(len(c)), np.zeros(f.shape), []
        for each, moment in zip(self.passes, self._moments, strict=True):
            moment = moment[:, -1:] if self.unknowns.concentrated else moment
            mixed, (steps, gain, spread, _), bars = moment.T @ each.white, each.gains, self._bars(each)
            errors_bar = (-moment @ mixed).reshape(len(moment), *each.scale.shape) * each.scale
            starts = [
                kalman.innovations_adjoint(self.matrices, steps, gain, column.u, run, bar, bars)
                for column, run, bar in zip(each.columns, each.runs, errors_bar, strict=True)
            ]
            bars[4][~gain.any(axis=2)] = 0.0  # a missing sample's gain is zero whatever the system
            squares = np.einsum("it,it->t", mixed, mixed).reshape(each.scale.shape)
            sums = np.column_stack([np.bincount(steps, own, len(spread)) for own in squares.T])
            noise = np.ascontiguousarray(system.root), each.variances
            own = kalman.gains_adjoint(*self.matrices[:2], *noise, each.gains, bars, (sums - each.counts) / spread / 2)
            parts = bars[0][:, :order], bars[2], bars[1][:, :order], bars[3], bars[0][:, order:], *own[:2]
            for target, part in zip(total, parts, strict=True):
                target += part
            initial += own[2] * each.is_stationary
            weights.append(-own[3] * each.variances**2)
            transient += sum(starts[index][index] for index in range(each.transients))
            level -= errors_bar[-1].sum(axis=0)
            if each.steady:
                pull = np.linalg.solve(np.eye(order) - system.f.T, starts[-1])
                f += np.outer(pull, each.columns[-1].start)
                b += np.outer(pull, each.stretch.level)
        if self._stationary is not None and (source := stationary(system.f.T, initial)) is not None:
            f += 2 * source @ system.f @ self._stationary
            q += source
            k += 2 * source @ system.k @ system.root @ system.root.T
            root += 2 * system.k.T @ source @ system.k @ system.root
        return Gradient(total, transient, level, np.concatenate(weights))

    def leave_one_out(self) -> Array:
        """(samples, outputs): log p(y | all the other samples), which means something where y is scored."""
        found = []
        for each, moment in zip(self.passes, self._moments, strict=True):
            (steps, gain, _, _), bars = each.gains, self._bars(each)
            pulls = (moment.T @ each.white).reshape(len(moment), *each.scale.shape) * each.scale
            for pull in pulls:
                kalman.innovations_adjoint(self.matrices, steps, gain, each.stretch.u, each.runs[-1], pull, bars)
            precision = kalman.precisions(*self.matrices[:2], steps, gain, each.scale) - (pulls[:-1] ** 2).sum(axis=0)
            precision = np.maximum(precision, 1e-300)
            found.append(0.5 * (np.log(precision / (2 * np.pi)) - pulls[-1] ** 2 / precision))
        return np.concatenate(found)
