"""Systems as matrices: running them, sampling them, and changing their coordinates."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_sysid.lti.filters import NEGLIGIBLE
from bayes_sysid.support import Array
from bayes_sysid.support.compiled import jit

_FORGOTTEN = 1e-18  # the squared size of a power of f whose terms are lost to rounding
_DOUBLINGS = 26  # enough for a state that forgets within a million samples
_UNEVEN = 3.0  # how much more an output must add to get a state ahead of the others


class System(NamedTuple):
    """x(t+1) = f x + b u + k e + w and y = c x + d u + e, with Cov w = q and Cov e = root rootᵀ."""

    f: Array
    b: Array
    c: Array
    d: Array
    k: Array
    q: Array
    root: Array

    def disturbance(self) -> Array:
        """The covariance of k e + w."""
        mixed = self.k @ self.root
        return mixed @ mixed.mT + self.q

    def rescaled(self, states: Array, inputs: Array, outputs: Array) -> "System":
        """The same system for signals that are divided by these sizes."""
        f, b, k, q = (m / states[:, None] for m in (self.f, self.b, self.k, self.q))
        c, d, root = (m / outputs[:, None] for m in (self.c, self.d, self.root))
        return System(f * states, b * inputs, c * states, d * inputs, k * outputs, q / states, root)


@jit
def propagate(f: Array, b: Array, c: Array, start: Array, u: Array, length: int) -> Array:
    """c x, as (draws, outputs, length), from the states `start` under the (samples, inputs) `u`, then under none."""
    order = f.shape[1]
    out = np.zeros((len(f), c.shape[1], length))
    ahead = np.empty(order)
    for s in range(len(f)):
        x = start[s].copy()
        for t in range(length):
            for i in range(c.shape[1]):
                for j in range(order):
                    out[s, i, t] += c[s, i, j] * x[j]
            for i in range(order):
                value = 0.0
                for j in range(order):
                    value += f[s, i, j] * x[j]
                for j in range(u.shape[1] if t < len(u) else 0):
                    value += b[s, i, j] * u[t, j]
                ahead[i] = 0.0 if abs(value) < NEGLIGIBLE else value
            x, ahead = ahead, x
    return out


def spectral_radius(f: Array) -> Array:
    """The largest modulus of an eigenvalue, or infinity where the matrix is not finite."""
    finite = np.isfinite(f).all(axis=(-2, -1))
    return np.where(finite, np.abs(np.linalg.eigvals(np.where(finite[..., None, None], f, 0.0))).max(axis=-1), np.inf)


@jit
def product(out: Array, left: Array, right: Array) -> None:
    """out = left rightᵀ, for matrices so small that calling BLAS costs more than the arithmetic."""
    for i in range(len(left)):
        for j in range(len(right)):
            value = 0.0
            for k in range(left.shape[1]):
                value += left[i, k] * right[j, k]
            out[i, j] = value


@jit
def lyapunov(f: Array, source: Array, doublings: int) -> tuple[Array, bool]:
    """Σ fᵗ source (fᵀ)ᵗ over t < 2^doublings, and whether that has converged to the solution of P = f P fᵀ + source.

    It is analytic, for complex steps. Each round doubles the number of terms.
    """
    total = source.copy()
    power = f.copy()
    half = np.empty_like(f)
    term = np.empty_like(f)
    for _ in range(doublings):
        product(half, power, total)
        product(term, power, half)
        size = 0.0
        for i in range(len(f)):
            for j in range(len(f)):
                total[i, j] += term[i, j]
                half[i, j] = power[j, i]
                size += power[i, j].real ** 2
        if size < _FORGOTTEN:
            return total, True
        product(term, power, half)
        power, term = term, power
    return total, False


def stationary(f: Array, source: Array) -> Array | None:
    """P = f P fᵀ + source, or None if the state never forgets its past."""
    total, converged = lyapunov(np.array(f, float, order="C"), np.array(source, float, order="C"), _DOUBLINGS)
    return total if converged else None


def innovation_form(f: Array, c: Array, q: Array, r: Array, cross: Array) -> tuple[Array, Array] | None:
    """The gain of the stable predictor and the covariance of its errors, if the Riccati equation has a solution."""
    size = np.trace(r)
    try:
        state = size * linalg.solve_discrete_are(f.T, c.T, (q + q.T) / 2 / size, (r + r.T) / 2 / size, s=cross / size)
        covariance = c @ state @ c.T + r
        return np.linalg.solve(covariance, (f @ state @ c.T + cross).T).T, np.linalg.cholesky(covariance)
    except ValueError:
        return None


def with_stable_predictor(system: System) -> System:
    """For a system with q = 0, the one with the same output spectrum whose f − k c is stable."""
    if not 1 <= spectral_radius(system.f - system.k @ system.c) < np.inf:
        return system
    r = system.root @ system.root.T
    found = innovation_form(system.f, system.c, system.disturbance(), r, system.k @ r)
    return system if found is None else system._replace(k=found[0], root=found[1])


def discretised(system: System, dt: float) -> System:
    """dx = (f x + b u) dt + dw, Cov dw = q dt, behind a zero-order hold. It is analytic, for complex steps.

    Van Loan's exponential holds exp(−f dt), which overflows for a fast mode. So it is taken over a short step.
    """
    order = len(system.f)
    speed = np.abs(system.f).sum(axis=0).max() * dt
    if not np.isfinite(speed):
        return system
    doublings = int(np.ceil(np.log2(max(speed, 1.0))))
    step = dt / 2.0**doublings
    size = np.abs(system.q.real).max() or 1.0
    first, second, third = (slice(i * order, (i + 1) * order) for i in range(3))
    block = np.zeros((3 * order, 3 * order), np.result_type(system.f, system.q))
    block[first] = np.hstack([step * system.f, system.q / size, np.eye(order)])
    block[second, second] = -step * system.f.T
    whole = linalg.expm(block)
    f = whole[first, first]
    b = step * whole[first, third] @ system.b
    q = step * size * whole[first, second] @ f.T
    for _ in range(doublings):
        b = b + f @ b
        q = q + f @ q @ f.T
        f = f @ f
    return system._replace(f=f, b=b, q=(q + q.T) / 2)


def canonical_rows(indices: tuple[int, ...]) -> tuple[Array, Array]:
    """In the observability form, [c; f] with its free rows zero, and which row is free for each output.

    The states are the next ``indices[i]`` predictions of each output i. The prediction after those is free.
    """
    stacked = np.zeros((len(indices) + sum(indices), sum(indices)))
    free = np.arange(len(indices))
    for state, output in enumerate(np.repeat(free, indices)):
        stacked[free[output], state] = 1.0
        free[output] = len(indices) + state
    return stacked, free


def to_canonical(system: System, indices: tuple[int, ...] | None = None) -> tuple[System, tuple[int, ...]]:
    """The system in observability form. By default each next state is the prediction that the others explain least."""
    if indices is None:
        counts = np.zeros(len(system.c), int)
        rows = system.c.copy()
        basis = np.empty((0, len(system.f)))
        for _ in system.f:
            left = rows - rows @ basis.T @ basis
            sizes = np.linalg.norm(left, axis=1)
            best = int((sizes / _UNEVEN**counts).argmax())
            basis = np.vstack([basis, left[best] / (sizes[best] or 1.0)])
            rows[best] = rows[best] @ system.f
            counts[best] += 1
        indices = tuple(counts.tolist())
    powers = [np.linalg.matrix_power(system.f, lag) for lag in range(max(indices))]
    change = np.array([row @ power for row, count in zip(system.c, indices, strict=True) for power in powers[:count]])
    back = np.linalg.pinv(change, rcond=1e-13)  # a state that no output sees is dropped
    moved = {"f": change @ system.f @ back, "b": change @ system.b, "c": system.c @ back, "k": change @ system.k}
    return system._replace(**moved, q=change @ system.q @ change.T), indices
