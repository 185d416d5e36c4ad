"""The likelihood of a sum of first- and second-order modes, with their amplitudes integrated out.

It is that of `solvers.transfer.likelihood` for one special design, kept so that changing one mode costs a few
microseconds. Each slot has four rows: the real and imaginary parts of its pole's response to its input, and then of
its free response, for the initial state. Only the products of a changed mode's rows are computed again.
"""

from typing import NamedTuple

import numpy as np

from bayes_sysid.lti.filters import recursion
from bayes_sysid.solvers.gaussian import eliminate
from bayes_sysid.solvers.transfer.whitening import gains, stationary_covariance
from bayes_sysid.support import Array
from bayes_sysid.support.compiled import jit

MODE = np.dtype(
    [
        ("order", np.int64),  # 0 for an empty slot, 1 for a real pole, 2 for a pair
        ("input", np.int64),
        ("radius", float),  # its logit
        ("angle", float),  # the logit of its share of π
        ("size", float),  # the log of the mode's energy over its input's
        ("amplitude", complex),  # drawn for kept states only: the weights of Re pᵏ and of Im pᵏ
    ]
)
INPUT = np.dtype([("delay", np.int64), ("pace", float), ("energy", float)])  # the energy is a log
NOISE = np.dtype(
    [
        ("log_std", float),
        ("transient", float),  # the log of its size over the noise's
        ("nd", np.int64),
        ("nc", np.int64),
        ("integrated", np.int64),  # 1 if the noise is summed
        ("constant", float),  # drawn with the amplitudes, as the height of the last trend is
        ("ramp", float),
        ("spread", float),  # of kept states only: the geometric mean of the predictions' standard deviations
    ]
)
FLOOR = 1e-5  # of the noise level. Below it the products of the rows lose the noise to rounding
_ROWS = 4  # of a slot
_PARTS = 2  # rows of one response
_FADED = 1e-13  # a row adds nothing to any product once it stays below this


class State(NamedTuple):
    modes: Array  # of `MODE`, with a spare slot for proposals
    inputs: Array
    noise: Array  # one of `NOISE`
    d: Array
    c: Array  # logits of the reflection coefficients, of which the first `nd` and `nc` count


class Record(NamedTuple):
    """A `Series` and what is fixed of its noise, in the types that compiled code takes."""

    inputs: Array
    levels: Array
    lead_in: Array
    y: Array
    observed: Array
    scored: Array
    variances: Array
    added: Array  # the variance of each reading's own error. Empty if there is none
    trends: Array  # (trends, samples), each with a height of unit variance
    bounds: Array
    settled: Array
    samples: int  # that are scored
    factor: Array  # the known part of the noise's denominator
    offset_variance: float  # zero for no offset
    own_offsets: bool
    known_std: float  # zero if it is to be estimated
    floor: float


@jit
def share(logit: float) -> float:
    return 1 / (1 + np.exp(-logit))


@jit
def noise_std(record: Record, state: State) -> float:
    return record.known_std if record.known_std else np.hypot(np.exp(state.noise[0].log_std), record.floor)


@jit
def noise_polynomial(logits: Array, order: int, integrated: int, factor: Array, length: int) -> Array:
    """The stable polynomial with these reflection coefficients, times `factor` and any difference, at that length."""
    polynomial = np.zeros(length)
    polynomial[0] = 1.0
    for m in range(order):
        earlier = polynomial.copy()
        for i in range(1, m + 2):
            polynomial[i] += (2 * share(logits[m]) - 1) * earlier[m + 1 - i]
    for i in range(length - 1, 0, -1):
        for j in range(1, min(len(factor), i + 1)):
            polynomial[i] += factor[j] * polynomial[i - j]
    for i in range(length - 1, 0, -1):
        polynomial[i] -= integrated * polynomial[i - 1]
    return polynomial


@jit
def _copy(target: Array, source: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@jit
def assign(target: State, source: State) -> None:
    _copy(target.modes, source.modes)
    _copy(target.inputs, source.inputs)
    _copy(target.noise, source.noise)
    _copy(target.d, source.d)
    _copy(target.c, source.c)


class Work(NamedTuple):
    rows: Array  # white rows: those of each slot, then the trends, the constant and the output
    grams: Array  # (experiments, rows, rows)
    lengths: Array  # (experiments, rows): after how many samples each row has faded
    numerator: Array
    feedback: Array
    scale: Array  # with the two before it, the filter that whitens a row
    log_determinant: float


class Solved(NamedTuple):
    log_likelihood: float
    lower: Array  # the Cholesky factor of the active rows' products, with the prior's precisions added
    rows: Array  # the active ones: first those of one experiment, and last the output
    variances: Array
    local: int


@jit
def _head(state: State) -> int:
    """How many samples an unknown past acts on directly."""
    head = 0
    for own in state.inputs:
        head = max(head, own.delay)
    return head


@jit
def prepare(record: Record, state: State) -> Work:
    """All the rows and products of a state."""
    samples = len(record.y)
    noise = state.noise[0]
    length = max(noise.nd + noise.integrated + len(record.factor), noise.nc + 1)
    d = noise_polynomial(state.d, noise.nd, noise.integrated, record.factor, length)[1:]
    c = noise_polynomial(state.c, noise.nc, 0, record.factor[:1], length)[1:]
    unknown = np.zeros(samples)  # what the past adds, as independent noise, until the longest delay has passed
    for e in range(len(record.settled)):
        for t in range(record.bounds[e], min(record.bounds[e] + _head(state), record.bounds[e + 1])):
            unknown[t] = 0.0 if record.settled[e] else np.exp(2 * noise.transient)
    for t in range(len(record.added)):
        unknown[t] += record.added[t] / noise_std(record, state) ** 2
    initial = stationary_covariance(d, c)
    feedback, spreads, _ = gains(d, c, record.observed, record.variances, record.bounds, initial, unknown, False)
    scale = np.zeros(samples)
    log_determinant = 0.0
    for t in range(samples):
        if record.scored[t]:
            scale[t] = 1 / np.sqrt(spreads[t])
            log_determinant += 0.0 if spreads[t] == 1 else np.log(spreads[t])
    first = _ROWS * len(state.modes)
    count = first + len(record.trends) + 2
    rows = np.empty((count, samples))
    grams = np.empty((len(record.settled), count, count))
    lengths = np.empty((len(record.settled), count), np.int64)
    work = Work(rows, grams, lengths, d[None], feedback[None], scale, log_determinant)
    for t in range(samples):
        rows[-2, t] = 1.0
        rows[-1, t] = record.y[t]
        for trend in range(len(record.trends)):
            rows[first + trend, t] = record.trends[trend, t]
    _whiten(record, work, first, count)
    for row in range(first, count):
        _multiply(record, work, row, first, count)
    for slot in range(len(state.modes)):
        if state.modes[slot].order:
            place(record, state, work, slot, slot + 1)
    return work


@jit
def _whiten(record: Record, work: Work, start: int, stop: int) -> None:
    rows = work.rows[start:stop]
    white = recursion(rows, work.numerator, work.feedback, record.bounds) if work.numerator.size else rows
    for i in range(stop - start):
        target = rows[i]
        source = white[i]
        for t in range(len(target)):
            target[t] = source[t] * work.scale[t]
        for e in range(len(record.settled)):
            end = record.bounds[e + 1]
            while end > record.bounds[e] and abs(target[end - 1]) < _FADED:
                end -= 1
            work.lengths[e, start + i] = end - record.bounds[e]


@jit
def _multiply(record: Record, work: Work, row: int, start: int, stop: int) -> None:
    for e in range(len(record.settled)):
        first = work.rows[row, record.bounds[e] : record.bounds[e + 1]]
        for other in range(start, stop):
            second = work.rows[other, record.bounds[e] : record.bounds[e + 1]]
            total = 0.0
            for t in range(min(work.lengths[e, row], work.lengths[e, other])):
                total += first[t] * second[t]
            work.grams[e, row, other] = work.grams[e, other, row] = total


@jit
def place(record: Record, state: State, work: Work, slot: int, slots: int) -> None:
    """Compute a mode's rows, and their products with those of the modes in the first `slots` slots."""
    mode = state.modes[slot]
    delay = state.inputs[mode.input].delay
    angle = np.pi * share(mode.angle) if mode.order == 2 else 0.0
    pole = share(mode.radius) * complex(np.cos(angle), np.sin(angle))
    head = _head(state)
    span = _PARTS if record.settled.all() else _ROWS  # the free response is needed only if some past is unknown
    for e in range(len(record.settled)):
        rows = work.rows[_ROWS * slot : _ROWS * (slot + 1), record.bounds[e] : record.bounds[e + 1]]
        u = record.inputs[mode.input, record.bounds[e] : record.bounds[e + 1]]
        lead_in = record.lead_in[mode.input, e]
        level = record.levels[mode.input, e] / (1 - pole)
        driven = free = 0j
        for t in range(len(lead_in) - delay):
            driven = pole * driven + lead_in[t]
        for t in range(len(u)):
            if t >= delay:
                driven = pole * driven + u[t - delay]
            elif delay - t <= len(lead_in):
                driven = pole * driven + lead_in[t - delay]
            rows[0, t] = driven.real + level.real
            rows[1, t] = driven.imag + level.imag
        for t in range(len(u) if span > _PARTS else 0):
            if t == head and not record.settled[e]:
                free = 1 + 0j
            rows[2, t] = free.real
            rows[3, t] = free.imag
            free = pole * free if abs(free.real) + abs(free.imag) > _FADED / 10 else 0j
    for first in range(_ROWS * slot, _ROWS * slot + span, _PARTS):
        _whiten(record, work, first, first + mode.order)
    for first in range(_ROWS * slot, _ROWS * slot + span, _PARTS):
        for row in range(first, first + mode.order):
            _multiply(record, work, row, _ROWS * len(state.modes), len(work.rows))
            for other in range(slots):
                for start in range(_ROWS * other, _ROWS * other + span, _PARTS):
                    _multiply(record, work, row, start, start + state.modes[other].order)


@jit
def _active(record: Record, state: State) -> tuple[Array, Array, int]:
    """The rows in use, their prior variances, and how many of them belong to one experiment."""
    size = _ROWS * len(state.modes) + len(record.trends) + 2
    rows = np.empty(size, np.int64)
    variances = np.empty(size)
    transient = (np.exp(state.noise[0].transient) * noise_std(record, state)) ** 2
    count = local = 0
    for is_shared in (False, True):
        local = count
        if record.offset_variance and record.own_offsets != is_shared:
            rows[count] = size - 2
            variances[count] = record.offset_variance
            count += 1
        for slot in range(len(state.modes) if is_shared or not record.settled.all() else 0):
            mode = state.modes[slot]
            for part in range(mode.order):
                rows[count] = _ROWS * slot + part + (0 if is_shared else _PARTS)
                variances[count] = transient
                if is_shared:  # Σ |a pᵏ|² = |a|² / (1 − |p|²)
                    energy = np.exp(state.inputs[mode.input].energy + mode.size)
                    variances[count] = energy * (1 - share(mode.radius) ** 2)
                count += 1
    for row in range(_ROWS * len(state.modes), size - 2):
        rows[count] = row
        variances[count] = 1.0
        count += 1
    rows[count] = size - 1
    variances[count] = np.inf
    return rows[: count + 1], variances[: count + 1], local


@jit
def solve(record: Record, state: State, work: Work, power: float) -> Solved:
    """The integral of likelihood ** power over the amplitudes."""
    rows, variances, local = _active(record, state)
    size = len(rows)
    variance = noise_std(record, state) ** 2
    ridges = variance / power / variances
    total = np.zeros((size, size))
    own = np.empty((size, size))
    log_determinant = 0.0
    for e in range(len(record.settled)):
        for i in range(size):
            for j in range(i + 1):
                own[i, j] = work.grams[e, rows[i], rows[j]]
        log_determinant += eliminate(own, ridges, 0, local)
        for i in range(local, size):
            for j in range(local, i + 1):
                total[i, j] += own[i, j]
    log_determinant += eliminate(total, ridges, local, size - 1)
    misfit = abs(total[-1, -1]) / variance + record.samples * np.log(2 * np.pi * variance)
    value = -0.5 * (log_determinant + power * (misfit + work.log_determinant))
    return Solved(value if np.isfinite(value) else -np.inf, total, rows, variances, local)


@jit
def draw_amplitudes(record: Record, state: State, work: Work, rng: np.random.Generator) -> None:
    """Put a draw of the shared coefficients into the state, by back substitution."""
    _, lower, rows, _, local = solve(record, state, work, 1.0)
    drawn = np.zeros(len(work.rows))
    for i in range(len(rows) - 2, local - 1, -1):
        value = lower[-1, i] + noise_std(record, state) * rng.standard_normal()
        for j in range(i + 1, len(rows) - 1):
            value -= lower[j, i] * drawn[rows[j]]
        drawn[rows[i]] = value / lower[i, i]
    for slot in range(len(state.modes)):
        state.modes[slot].amplitude = complex(drawn[_ROWS * slot], drawn[_ROWS * slot + 1])
    state.noise[0].constant = drawn[-2]
    state.noise[0].spread = noise_std(record, state) * np.exp(work.log_determinant / (2 * record.samples))
    state.noise[0].ramp = drawn[-3] if len(record.trends) else 0.0


def innovations(record: Record, state: State) -> Array:
    """Under the state's amplitudes, with the other coefficients at their mean; NaN where not scored."""
    work = prepare(record, state)
    _, _, rows, variances, local = solve(record, state, work, 1.0)
    drawn = np.zeros((len(state.modes), _ROWS))
    drawn[:, :_PARTS] = np.column_stack([state.modes["amplitude"].real, state.modes["amplitude"].imag])
    is_drawn = (np.arange(len(rows)) >= local) & (rows < drawn.size)
    errors = work.rows[-1] - drawn.ravel()[rows[is_drawn]] @ work.rows[rows[is_drawn]]
    rest = work.rows[rows[~is_drawn][:-1]]
    ridges = np.diag(noise_std(record, state) ** 2 / variances[~is_drawn][:-1])
    for start, stop in zip(record.bounds, record.bounds[1:], strict=False):
        own = rest[:, start:stop]
        errors[start:stop] -= np.linalg.lstsq(own @ own.T + ridges, own @ errors[start:stop])[0] @ own
    return np.where(record.scored, errors, np.nan)
