"""The loops of the Kalman filter, and their adjoints.

The filter carries z = (x, e), with x(t+1) = `move` z + b u + w and y = `sense` z + d u. So it can take the outputs one
at a time, whatever their correlation and whichever are missing. The gains do not depend on the data and are found
first. Each sample points to a *step* of the covariance; once that has converged, samples share one.
"""

import numpy as np

from bayes_sysid.support.compiled import jit
from bayes_sysid.support.types import Array

_CONVERGED = 1e-12


@jit
def _add_product(out: Array, left: Array, right: Array, keep: float) -> None:
    """out = keep out + left rightᵀ."""
    for i in range(len(left)):
        for j in range(len(right)):
            value = keep * out[i, j] if keep else 0.0
            for k in range(left.shape[1]):
                value += left[i, k] * right[j, k]
            out[i, j] = value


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
    move: Array, sense: Array, q: Array, root: Array, initial: Array, observed: Array, variances: Array, share: bool
) -> tuple[Array, Array, Array, Array]:
    """Each sample's step; and for each step the gains, the innovations' variances and the covariance of x.

    Cov e(t) = root diag(variances[t]) rootᵀ. Without `share` every sample has a step of its own.
    """
    (samples, outputs), (order, size) = observed.shape, move.shape
    steps, states = np.empty(samples, np.int64), np.empty((samples + 1, order, order))
    gain, spread = np.empty((samples, outputs, size)), np.empty((samples, outputs))
    joint, half, sizes = np.empty((size, size)), np.empty((order, size)), np.empty(order)
    for i in range(order):
        for j in range(order):
            states[0, i, j] = initial[i, j]
    s, converged = 0, False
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
            _add_product(half, move, joint, 0.0)
            _add_product(states[s + 1], half, move, 0.0)
            converged = share
            for i in range(order):
                for j in range(i + 1):
                    value = states[s + 1, i, j] = states[s + 1, j, i] = states[s + 1, i, j] + q[i, j]
                    converged = converged and (value - states[s, i, j]) ** 2 <= _CONVERGED**2 * sizes[i] * sizes[j]
            s += 1
        steps[t] = s - 1
    return steps, gain[:s], spread[:s], states[:s]


@jit
def gains_adjoint(
    move: Array,
    sense: Array,
    root: Array,
    variances: Array,
    forward: tuple[Array, Array, Array, Array],
    bars: tuple[Array, Array, Array, Array, Array],
    spread_bar: Array,
) -> tuple[Array, Array, Array, Array]:
    """Gradients for q, root, the initial covariance and the variances. It adds to those of move and sense in `bars`."""
    steps, gain, spread, states = forward
    move_bar, sense_bar, _, _, gain_bar = bars
    outputs, (order, size), back = len(root), move.shape, move.T.copy()
    q_bar, later, root_bar = np.zeros((order, order)), np.zeros((order, order)), np.zeros((outputs, outputs))
    joint, joint_bar, half = np.empty((size, size)), np.empty((size, size)), np.empty((size, order))
    variances_bar, pull, moved = np.zeros(variances.shape), np.empty(size), np.empty(size)
    for t in range(len(steps) - 1, -1, -1):
        s = steps[t]
        if t and steps[t - 1] == s:
            continue
        _before_update(joint, states[s], root, variances[t])
        for i in range(outputs):
            _add_outer(joint, -spread[s, i], gain[s, i], gain[s, i])
        _add_product(half, back, later, 0.0)
        _add_product(joint_bar, half, back, 0.0)
        for i in range(order):
            for j in range(order):
                q_bar[i, j] += later[i, j]
            for j in range(size):
                for k in range(size):
                    move_bar[i, j] += 2 * half[k, i] * joint[k, j]
        for i in range(outputs - 1, -1, -1):
            _add_outer(joint, spread[s, i], gain[s, i], gain[s, i])
            own = spread_bar[s, i] + _apply(pull, joint_bar, gain[s, i])
            for j in range(size):
                own -= gain_bar[s, i, j] * gain[s, i, j] / spread[s, i]
            for j in range(size):
                pull[j] = gain_bar[s, i, j] / spread[s, i] - 2 * pull[j] + own * sense[i, j]
            _apply(moved, joint, pull)
            for j in range(size):
                sense_bar[i, j] += moved[j] + own * spread[s, i] * gain[s, i, j]
            _add_outer(joint_bar, 1.0, pull, sense[i])
        for i in range(order):
            for j in range(order):
                later[i, j] = 0.5 * (joint_bar[i, j] + joint_bar[j, i])
        for i in range(outputs):
            for j in range(outputs):
                for k in range(outputs):
                    root_bar[i, k] += 2 * joint_bar[order + i, order + j] * root[j, k] * variances[t, k]
                    variances_bar[t, k] += root[i, k] * joint_bar[order + i, order + j] * root[j, k]
    return q_bar, root_bar, later, variances_bar


@jit
def innovations(
    matrices: tuple[Array, Array, Array, Array], steps: Array, gain: Array, start: Array, u: Array, y: Array
) -> tuple[Array, Array]:
    """The innovations and the predicted states. `u` and `y` are zero after their ends, and the results stop once
    nothing is left of them."""
    move, sense, b, d = matrices
    outputs, (order, size) = len(sense), move.shape
    errors, states, z = np.empty((len(steps), outputs)), np.empty((len(steps) + 1, order)), np.empty(size)
    for j in range(order):
        states[0, j] = start[j]
    peak = 0.0
    for t in range(len(steps)):
        s, inputs, left = steps[t], u.shape[1] if t < len(u) else 0, 0.0
        for j in range(size):
            z[j] = states[t, j] if j < order else 0.0
            left += abs(z[j])
        peak = max(peak, left)
        if t >= len(u) and t >= len(y) and left <= 1e-18 * peak:
            return errors[:t], states[:t]
        for i in range(outputs):
            error = y[t, i] if t < len(y) else 0.0
            for j in range(inputs):
                error -= d[i, j] * u[t, j]
            for j in range(size):
                error -= sense[i, j] * z[j]
            for j in range(size):
                z[j] += gain[s, i, j] * error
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
    matrices: tuple[Array, Array, Array, Array],
    steps: Array,
    gain: Array,
    u: Array,
    forward: tuple[Array, Array],
    errors_bar: Array,
    bars: tuple[Array, Array, Array, Array, Array],
) -> Array:
    """Adds to the gradients for the matrices and the gains, turns `errors_bar` into y's, and returns the start's."""
    move, sense, _, _ = matrices
    (errors, states), (move_bar, sense_bar, b_bar, d_bar, gain_bar) = forward, bars
    outputs, (order, size) = len(sense), move.shape
    later, z, z_bar = np.zeros(order), np.empty(size), np.empty(size)
    for t in range(len(errors) - 1, -1, -1):
        s, inputs = steps[t], u.shape[1] if t < len(u) else 0
        for j in range(size):
            value, pull = states[t, j] if j < order else 0.0, 0.0
            for i in range(outputs):
                value += gain[s, i, j] * errors[t, i]
            for i in range(order):
                pull += move[i, j] * later[i]
                move_bar[i, j] += later[i] * value
            z[j], z_bar[j] = value, pull
        for i in range(order):
            for j in range(inputs):
                b_bar[i, j] += later[i] * u[t, j]
        for i in range(outputs - 1, -1, -1):
            pull, error = errors_bar[t, i], errors[t, i]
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
def precisions(move: Array, sense: Array, steps: Array, gain: Array, scale: Array) -> Array:
    """The diagonal of Wᵀ W, where W takes y to its innovations times `scale`."""
    (order, size), back = move.shape, move.T.copy()
    out, later, pull = np.empty(scale.shape), np.zeros((order, order)), np.empty(size)
    joint, half = np.empty((size, size)), np.empty((size, order))
    for t in range(len(steps) - 1, -1, -1):
        _add_product(half, back, later, 0.0)
        _add_product(joint, half, back, 0.0)
        for i in range(len(sense) - 1, -1, -1):
            out[t, i] = scale[t, i] ** 2 + _apply(pull, joint, gain[steps[t], i])
            _add_outer(joint, -2.0, pull, sense[i])
            _add_outer(joint, out[t, i], sense[i], sense[i])
        for i in range(order):
            for j in range(order):
                later[i, j] = 0.5 * (joint[i, j] + joint[j, i])
    return out
