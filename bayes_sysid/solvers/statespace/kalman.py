"""The loops of the Kalman filter, and their adjoints.

The filter carries z = (x, e), with x(t+1) = `move` z + b u + w and y = `sense` z + d u. So it can take the outputs one
at a time, whatever their correlation and whichever are missing. The gains do not depend on the data and are found
first. Each sample points to a *step* of the covariance; once that has converged, samples share one.
"""

from typing import NamedTuple

import numpy as np

from bayes_sysid.lti.matrices import product
from bayes_sysid.support import Array
from bayes_sysid.support.compiled import jit

_CONVERGED = 1e-12  # the relative change of the covariance over one step
_DIED_OUT = 1e-18  # of a state's peak: the rest of its response is lost to rounding

type Run = tuple[Array, Array]  # the innovations and the predicted states


class Matrices(NamedTuple):
    move: Array
    sense: Array
    b: Array
    d: Array


class Gains(NamedTuple):
    """Each sample's step; and for each step the gains, the innovations' variances and the covariance of x."""

    steps: Array
    gain: Array
    spread: Array
    states: Array


@jit
def _symmetric_corner(out: Array, matrix: Array) -> None:
    """Fill `out` with the symmetric part of the matrix's leading block."""
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = 0.5 * (matrix[i, j] + matrix[j, i])


@jit
def _add_outer(out: Array, weight: float, left: Array, right: Array) -> None:
    """Add the symmetric part of weight left rightᵀ."""
    for i in range(len(left)):
        for j in range(len(left)):
            out[i, j] += 0.5 * weight * (left[i] * right[j] + left[j] * right[i])


@jit
def _apply(out: Array, matrix: Array, vector: Array) -> float:
    """out = matrix vector. Returns vector · out."""
    total = 0.0
    for i in range(len(out)):
        value = 0.0
        for j in range(len(out)):
            value += matrix[i, j] * vector[j]
        out[i] = value
        total += value * vector[i]
    return total


@jit
def _before_update(joint: Array, state: Array, root: Array, variances: Array) -> None:
    order = len(state)
    for i in range(len(joint)):
        for j in range(len(joint)):
            joint[i, j] = state[i, j] if i < order and j < order else 0.0
            for k in range(len(root) if i >= order and j >= order else 0):
                joint[i, j] += root[i - order, k] * root[j - order, k] * variances[k]


@jit
def gains(
    matrices: Matrices, q: Array, root: Array, initial: Array, observed: Array, variances: Array, share: bool
) -> Gains:
    """From the covariance P of x, that of z is J = diag(P, root V rootᵀ), with V = diag(variances[t]). Then

        for each observed row h of sense,  spread = hᵀ J h,  g = J h / spread,  J −= spread g gᵀ;
        P′ = move J moveᵀ + q.

    Without `share` every sample has a step of its own.
    """
    move, sense, _, _ = matrices
    samples, outputs = observed.shape
    order, size = move.shape
    steps = np.empty(samples, np.int64)
    states = np.empty((samples + 1, order, order))
    gain = np.empty((samples, outputs, size))
    spread = np.empty((samples, outputs))
    joint = np.empty((size, size))
    half = np.empty((order, size))
    sizes = np.empty(order)
    _symmetric_corner(states[0], initial)
    s = 0
    converged = False
    for t in range(samples):
        for i in range(outputs if converged else 0):
            converged = converged and observed[t, i] == observed[t - 1, i] and variances[t, i] == variances[t - 1, i]
        if not converged:
            _before_update(joint, states[s], root, variances[t])
            for i in range(order):
                sizes[i] = q[i, i] + _apply(half[0], joint, move[i])
            for i in range(outputs):
                spread[s, i] = _apply(gain[s, i], joint, sense[i])
                for j in range(size):
                    gain[s, i, j] = gain[s, i, j] / spread[s, i] if observed[t, i] else 0.0
                _add_outer(joint, -spread[s, i], gain[s, i], gain[s, i])
            product(half, move, joint)
            product(states[s + 1], half, move)
            converged = share
            for i in range(order):
                for j in range(i + 1):
                    value = states[s + 1, i, j] = states[s + 1, j, i] = states[s + 1, i, j] + q[i, j]
                    converged = converged and (value - states[s, i, j]) ** 2 <= _CONVERGED**2 * sizes[i] * sizes[j]
            s += 1
        steps[t] = s - 1
    return Gains(steps, gain[:s], spread[:s], states[:s])


@jit
def gains_adjoint(
    matrices: Matrices, root: Array, variances: Array, forward: Gains, bar: Matrices, gain_bar: Array, spread_bar: Array
) -> tuple[Array, Array, Array, Array]:
    """Gradients for q, root, the initial covariance and the variances. It adds to `bar`. With later = P̄′,

    q̄ += later,  move_bar += 2 later move J,  J̄ = moveᵀ later move;  then for each h, the last first, with its own J,
    own = spread_bar + gᵀ J̄ g − ḡ · g / spread,  pull = ḡ / spread − 2 J̄ g + own h,
    h̄ += J pull + own spread g,  J̄ += sym(pull hᵀ);  and P̄ = J̄ₓₓ,  root_bar += 2 J̄ₑₑ root V,  V̄ = rootᵀ J̄ₑₑ root.
    """
    move, sense, _, _ = matrices
    steps, gain, spread, states = forward
    order, size = move.shape
    back = move.T.copy()
    q_bar = np.zeros((order, order))
    later = np.zeros((order, order))
    root_bar = np.zeros(root.shape)
    variances_bar = np.zeros(variances.shape)
    joint = np.empty((size, size))
    joint_bar = np.empty((size, size))
    half = np.empty((size, order))
    pull = np.empty(size)
    moved = np.empty(size)
    for t in range(len(steps) - 1, -1, -1):
        s = steps[t]
        if t and steps[t - 1] == s:
            continue
        _before_update(joint, states[s], root, variances[t])
        for i in range(len(sense)):
            _add_outer(joint, -spread[s, i], gain[s, i], gain[s, i])
        product(half, back, later)
        product(joint_bar, half, back)
        q_bar += later
        for i, j, k in np.ndindex(order, size, size):
            bar.move[i, j] += 2 * half[k, i] * joint[k, j]
        for i in range(len(sense) - 1, -1, -1):
            _add_outer(joint, spread[s, i], gain[s, i], gain[s, i])
            own = spread_bar[s, i] + _apply(pull, joint_bar, gain[s, i])
            for j in range(size):
                own -= gain_bar[s, i, j] * gain[s, i, j] / spread[s, i]
            for j in range(size):
                pull[j] = gain_bar[s, i, j] / spread[s, i] - 2 * pull[j] + own * sense[i, j]
            _apply(moved, joint, pull)
            for j in range(size):
                bar.sense[i, j] += moved[j] + own * spread[s, i] * gain[s, i, j]
            _add_outer(joint_bar, 1.0, pull, sense[i])
        _symmetric_corner(later, joint_bar)
        for i, j, k in np.ndindex(len(root), len(root), len(root)):
            root_bar[i, k] += 2 * joint_bar[order + i, order + j] * root[j, k] * variances[t, k]
            variances_bar[t, k] += root[i, k] * joint_bar[order + i, order + j] * root[j, k]
    return q_bar, root_bar, later, variances_bar


@jit
def innovations(matrices: Matrices, forward: Gains, start: Array, u: Array, y: Array) -> Run:
    """`u` and `y` are zero after their ends, and the results stop once nothing is left of them.

    z = (x, 0);  for each row h of sense,  error = y − d u − h · z,  z += g error;  x′ = move z + b u.
    """
    move, sense, b, d = matrices
    steps, gain, _, _ = forward
    order, size = move.shape
    errors = np.empty((len(steps), len(sense)))
    states = np.empty((len(steps) + 1, order))
    z = np.empty(size)
    for j in range(order):
        states[0, j] = start[j]
    peak = 0.0
    for t in range(len(steps)):
        inputs = u.shape[1] if t < len(u) else 0
        left = 0.0
        for j in range(size):
            z[j] = states[t, j] if j < order else 0.0
            left += abs(z[j])
        peak = max(peak, left)
        if t >= len(u) and t >= len(y) and left <= _DIED_OUT * peak:
            return errors[:t], states[:t]
        for i in range(len(sense)):
            error = y[t, i] if t < len(y) else 0.0
            for j in range(inputs):
                error -= d[i, j] * u[t, j]
            for j in range(size):
                error -= sense[i, j] * z[j]
            for j in range(size):
                z[j] += gain[steps[t], i, j] * error
            errors[t, i] = error
        for i in range(order):
            value = 0.0
            for j in range(inputs):
                value += b[i, j] * u[t, j]
            for j in range(size):
                value += move[i, j] * z[j]
            states[t + 1, i] = value
    return errors, states[:-1]


@jit
def innovations_adjoint(
    matrices: Matrices, forward: Gains, u: Array, run: Run, errors_bar: Array, bar: Matrices, gain_bar: Array
) -> Array:
    """Adds to `bar` and `gain_bar`, turns `errors_bar` into y's, and returns the start's. With later = x̄′,

    z̄ = moveᵀ later,  move_bar += later zᵀ,  b̄ += later uᵀ;  then for each h, the last first, with its own z,
    ȳ = pull = error_bar + g · z̄,  ḡ += z̄ error,  h̄ −= pull z,  d̄ −= pull u,  z̄ −= pull h;  and x̄ = z̄ₓ.
    """
    move, sense, _, _ = matrices
    move_bar, sense_bar, b_bar, d_bar = bar
    steps, gain, _, _ = forward
    errors, states = run
    order, size = move.shape
    later = np.zeros(order)
    z = np.empty(size)
    z_bar = np.empty(size)
    for t in range(len(errors) - 1, -1, -1):
        s = steps[t]
        inputs = u.shape[1] if t < len(u) else 0
        for j in range(size):
            value = states[t, j] if j < order else 0.0
            pull = 0.0
            for i in range(len(sense)):
                value += gain[s, i, j] * errors[t, i]
            for i in range(order):
                pull += move[i, j] * later[i]
                move_bar[i, j] += later[i] * value
            z[j] = value
            z_bar[j] = pull
        for i in range(order):
            for j in range(inputs):
                b_bar[i, j] += later[i] * u[t, j]
        for i in range(len(sense) - 1, -1, -1):
            pull = errors_bar[t, i]
            error = errors[t, i]
            for j in range(size):
                pull += gain[s, i, j] * z_bar[j]
            for j in range(size):
                z[j] -= gain[s, i, j] * error
                gain_bar[s, i, j] += z_bar[j] * error
                sense_bar[i, j] -= pull * z[j]
                z_bar[j] -= pull * sense[i, j]
            for j in range(inputs):
                d_bar[i, j] -= pull * u[t, j]
            errors_bar[t, i] = pull
        for j in range(order):
            later[j] = z_bar[j]
    return later


@jit
def precisions(matrices: Matrices, forward: Gains, scale: Array) -> Array:
    """The diagonal of Wᵀ W, where W takes y to its innovations times `scale`. Backwards in time,

    N = moveᵀ later move;  for each h,  out = scale² + gᵀ N g,  N += out h hᵀ − 2 sym(N g hᵀ);  later = Nₓₓ.
    """
    move, sense, _, _ = matrices
    order, size = move.shape
    back = move.T.copy()
    out = np.empty(scale.shape)
    later = np.zeros((order, order))
    pull = np.empty(size)
    joint = np.empty((size, size))
    half = np.empty((size, order))
    for t in range(len(scale) - 1, -1, -1):
        product(half, back, later)
        product(joint, half, back)
        for i in range(len(sense) - 1, -1, -1):
            out[t, i] = scale[t, i] ** 2 + _apply(pull, joint, forward.gain[forward.steps[t], i])
            _add_outer(joint, -2.0, pull, sense[i])
            _add_outer(joint, out[t, i], sense[i], sense[i])
        _symmetric_corner(later, joint)
    return out
