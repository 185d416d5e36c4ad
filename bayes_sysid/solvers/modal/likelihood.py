"""The likelihood of a sum of first- and second-order modes, with their amplitudes integrated out.

It is the likelihood of `solvers.likelihood` for one special design, kept so that changing one mode costs a few
microseconds: each mode has four rows (two driven by its input, two free ones for the initial state), and only the
products of those rows are computed again. Signals are scaled to unit size.
"""

from typing import NamedTuple

import numpy as np

from bayes_sysid.lti.filters import recursion
from bayes_sysid.solvers.cholesky import eliminate
from bayes_sysid.solvers.transfer.whitening import gains, stationary_covariance
from bayes_sysid.support.compiled import jit
from bayes_sysid.support.types import Array

# Columns of State.modes, of State.inputs, and entries of State.noise.
ORDER, INPUT, RADIUS, ANGLE, SIZE = range(5)
DELAY, PACE, ENERGY = range(3)
LEVEL, TRANSIENT, ND, NC, D_FIRST = range(5)
MOST_D, MOST_C = 4, 2
C_FIRST = D_FIRST + MOST_D
FLOOR = 1e-5
"""Of the noise level. Below it the products of the rows lose the noise to rounding."""


class Record(NamedTuple):
    inputs: Array
    levels: Array
    past: Array
    y: Array
    observed: Array
    scored: Array
    variances: Array
    bounds: Array
    settled: Array
    offset_variance: float
    """Zero for no offset."""
    own_offsets: bool
    known_std: float
    """Zero if it is to be estimated."""
    floor: float


class State(NamedTuple):
    modes: Array
    """A row for each slot: 0 (empty), 1 or 2; its input; logits of the radius and of angle / π; log relative energy."""
    inputs: Array
    """A row for each input: its delay; how slow its modes are, in logits; their log energy."""
    noise: Array
    """log σ; log (transient / σ); the orders of D and C; logits of their reflection coefficients."""


class Work(NamedTuple):
    rows: Array
    """White rows: four for each slot, then the constant and the output."""
    grams: Array
    feedback: Array
    numerator: Array
    scale: Array
    log_determinant: float
    lengths: Array
    """(experiments, rows): after how many samples each row has died out."""


@jit
def share(logit: float) -> float:
    return 1 / (1 + np.exp(-logit))


@jit
def _polynomial(noise: Array, first: int, order: int, length: int) -> Array:
    tail = np.zeros(length)
    for m in range(order):
        k, earlier = 2 * share(noise[first + m]) - 1, tail.copy()
        for i in range(m):
            tail[i] += k * earlier[m - 1 - i]
        tail[m] = k
    return tail


@jit
def _head(state: State) -> int:
    """How many samples an unknown past acts on directly."""
    head = 0
    for i in range(len(state.inputs)):
        head = max(head, int(state.inputs[i, DELAY]))
    return head


@jit
def prepare(record: Record, state: State) -> Work:
    """All the rows and products of a state."""
    samples, count = len(record.y), 4 * len(state.modes) + 2
    nd, nc, ratio = int(state.noise[ND]), int(state.noise[NC]), np.exp(2 * state.noise[TRANSIENT])
    d, c = _polynomial(state.noise, D_FIRST, nd, max(nd, nc)), _polynomial(state.noise, C_FIRST, nc, max(nd, nc))
    added, head = np.zeros(samples), _head(state)
    for e in range(len(record.settled)):
        for t in range(record.bounds[e], min(record.bounds[e] + head, record.bounds[e + 1])):
            added[t] = 0.0 if record.settled[e] else ratio
    feedback, spreads, _ = gains(
        d, c, record.observed, record.variances, record.bounds, stationary_covariance(d, c), added, False
    )
    scale, log_determinant = np.zeros(samples), 0.0
    for t in range(samples):
        if record.scored[t]:
            scale[t] = 1 / np.sqrt(spreads[t])
            log_determinant += 0.0 if spreads[t] == 1 else np.log(spreads[t])
    rows, grams = np.empty((count, samples)), np.empty((len(record.settled), count, count))
    lengths = np.empty((len(record.settled), count), np.int64)
    filters = feedback.reshape((1, samples, len(d))), d.reshape((1, len(d)))
    work = Work(rows, grams, filters[0], filters[1], scale, log_determinant, lengths)
    for t in range(samples):
        rows[count - 2, t], rows[count - 1, t] = 1.0, record.y[t]
    _whiten(record, work, count - 2, count)
    for row in (count - 2, count - 1):
        _multiply(record, work, row, count - 2, count)
    for slot in range(len(state.modes)):
        if state.modes[slot, ORDER]:
            place(record, state, work, slot, slot + 1)
    return work


@jit
def _whiten(record: Record, work: Work, start: int, stop: int) -> None:
    rows = work.rows[start:stop]
    white = recursion(rows, work.numerator, work.feedback, record.bounds) if work.numerator.size else rows
    for i in range(stop - start):
        target, source = rows[i], white[i]
        for t in range(len(target)):
            target[t] = source[t] * work.scale[t]
        for e in range(len(record.settled)):
            end = record.bounds[e + 1]
            while end > record.bounds[e] and abs(target[end - 1]) < 1e-13:
                end -= 1
            work.lengths[e, start + i] = end - record.bounds[e]


@jit
def _multiply(record: Record, work: Work, row: int, start: int, stop: int) -> None:
    for e in range(len(record.settled)):
        first = work.rows[row, record.bounds[e] : record.bounds[e + 1]]
        for other in range(start, stop):
            second, total = work.rows[other, record.bounds[e] : record.bounds[e + 1]], 0.0
            for t in range(min(work.lengths[e, row], work.lengths[e, other])):
                total += first[t] * second[t]
            work.grams[e, row, other] = work.grams[e, other, row] = total


@jit
def _parts(record: Record) -> int:
    """1 if each mode has only driven rows, 2 if it has free ones too."""
    for settled in record.settled:
        if not settled:
            return 2
    return 1


@jit
def place(record: Record, state: State, work: Work, slot: int, slots: int) -> None:
    """Compute a mode's rows, and their products with those of the modes in the first `slots` slots."""
    mode, parts = state.modes[slot], _parts(record)
    order, source, head = int(mode[ORDER]), int(mode[INPUT]), _head(state)
    angle, delay = np.pi * share(mode[ANGLE]) * (order - 1), int(state.inputs[source, DELAY])
    pole = share(mode[RADIUS]) * complex(np.cos(angle), np.sin(angle))
    for e in range(len(record.settled)):
        start, stop = record.bounds[e], record.bounds[e + 1]
        rows, u = work.rows[4 * slot : 4 * slot + 4, start:stop], record.inputs[source, start:stop]
        level, driven, free = record.levels[source, e] / (1 - pole), 0j, 0j
        past = record.past[source, e]
        for t in range(len(past) - delay):
            driven = pole * driven + past[t]
        for t in range(stop - start):
            if t >= delay:
                driven = pole * driven + u[t - delay]
            elif delay - t <= len(past):
                driven = pole * driven + past[t - delay]
            rows[0, t], rows[1, t] = driven.real + level.real, driven.imag + level.imag
        for t in range((stop - start) * (parts - 1)):
            if t == head and not record.settled[e]:
                free = 1 + 0j
            rows[2, t], rows[3, t] = free.real, free.imag
            free = pole * free if abs(free.real) + abs(free.imag) > 1e-14 else 0j
    for part in range(parts):
        _whiten(record, work, 4 * slot + 2 * part, 4 * slot + 2 * part + order)
    for part in range(parts):
        for row in range(4 * slot + 2 * part, 4 * slot + 2 * part + order):
            _multiply(record, work, row, len(work.rows) - 2, len(work.rows))
            for other in range(slots):
                for start in range(4 * other, 4 * other + 2 * parts, 2):
                    _multiply(record, work, row, start, start + int(state.modes[other, ORDER]))


@jit
def noise_std(record: Record, state: State) -> float:
    return record.known_std if record.known_std else np.sqrt(np.exp(2 * state.noise[LEVEL]) + record.floor**2)


@jit
def _active(record: Record, state: State) -> tuple[Array, Array, int]:
    """The rows in use, those of one experiment first and the output last; their prior variances; how many are local."""
    size = 4 * len(state.modes) + 2
    index, variances, count, local = np.empty(size, np.int64), np.empty(size), 0, 0
    for shared in range(2):
        local = count
        if record.offset_variance and record.own_offsets != shared:
            index[count], variances[count], count = size - 2, record.offset_variance, count + 1
        for slot in range(len(state.modes) if shared or _parts(record) == 2 else 0):
            mode = state.modes[slot]
            for part in range(int(mode[ORDER])):
                index[count] = 4 * slot + 2 * (1 - shared) + part
                if shared:
                    energy = np.exp(state.inputs[int(mode[INPUT]), ENERGY] + mode[SIZE])
                    variances[count] = energy * (1 - share(mode[RADIUS]) ** 2)
                else:
                    variances[count] = np.exp(2 * state.noise[TRANSIENT]) * noise_std(record, state) ** 2
                count += 1
    index[count], variances[count] = size - 1, np.inf
    return index[: count + 1], variances[: count + 1], local


@jit
def solve(record: Record, state: State, work: Work, power: float) -> tuple[float, Array, Array, int]:
    """The log of the integral of likelihood ** power over the amplitudes, with the factor and rows that gave it."""
    index, variances, local = _active(record, state)
    size, variance = len(index), noise_std(record, state) ** 2
    ridges, total, own = variance / power / variances, np.zeros((size, size)), np.empty((size, size))
    log_determinant, samples = 0.0, np.count_nonzero(record.scored)
    for e in range(len(record.settled)):
        for i in range(size):
            for j in range(i + 1):
                own[i, j] = work.grams[e, index[i], index[j]]
        log_determinant += eliminate(own, ridges, 0, local)
        for i in range(local, size):
            for j in range(local, i + 1):
                total[i, j] += own[i, j]
    log_determinant += eliminate(total, ridges, local, size - 1)
    misfit = abs(total[size - 1, size - 1]) / variance + samples * np.log(2 * np.pi * variance) + work.log_determinant
    value = -0.5 * (log_determinant + power * misfit)
    return value if np.isfinite(value) else -np.inf, total, index, local


@jit
def amplitudes(record: Record, state: State, work: Work, normals: Array) -> Array:
    """A draw of the shared coefficients, with an entry for each row of `work`."""
    _, lower, index, local = solve(record, state, work, 1.0)
    last, out = len(index) - 1, np.zeros(len(work.rows))
    for i in range(last - 1, local - 1, -1):
        value = lower[last, i] + noise_std(record, state) * normals[i]
        for j in range(i + 1, last):
            value -= lower[j, i] * out[index[j]]
        out[index[i]] = value / lower[i, i]
    return out


def innovations(record: Record, state: State, work: Work, coefficients: Array) -> Array:
    """Given the shared coefficients, with each experiment's own at their mean; NaN where not scored."""
    index, variances, local = _active(record, state)
    errors = work.rows[-1] - coefficients[index[local:-1]] @ work.rows[index[local:-1]]
    ridges = np.diag(noise_std(record, state) ** 2 / variances[:local])
    for start, stop in zip(record.bounds, record.bounds[1:], strict=False):
        own = work.rows[index[:local], start:stop]
        errors[start:stop] -= np.linalg.lstsq(own @ own.T + ridges, own @ errors[start:stop])[0] @ own
    return np.where(record.scored, errors * np.sqrt(record.variances), np.nan)
