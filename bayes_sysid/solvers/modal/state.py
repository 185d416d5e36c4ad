"""What the compiled chains over sums of modes work on. Signals are scaled to unit size."""

from typing import NamedTuple

import numpy as np

from bayes_sysid.support.compiled import jit
from bayes_sysid.support.types import Array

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
        ("constant", float),  # drawn with the amplitudes
    ]
)


class State(NamedTuple):
    modes: Array
    """Of `MODE`, with a spare slot for proposals."""
    inputs: Array
    noise: Array
    """One of `NOISE`."""
    d: Array
    c: Array
    """Logits of the reflection coefficients, of which the first `nd` and `nc` count."""


class Record(NamedTuple):
    """A `Series` and what is fixed of its noise, in the types that compiled code takes."""

    inputs: Array
    levels: Array
    lead_in: Array
    y: Array
    observed: Array
    scored: Array
    variances: Array
    bounds: Array
    settled: Array
    factor: Array
    """The known part of the noise's denominator."""
    offset_variance: float
    """Zero for no offset."""
    own_offsets: bool
    known_std: float
    """Zero if it is to be estimated."""
    floor: float


@jit
def share(logit: float) -> float:
    return 1 / (1 + np.exp(-logit))


@jit
def noise_std(record: Record, state: State) -> float:
    return record.known_std if record.known_std else np.hypot(np.exp(state.noise[0].log_std), record.floor)


@jit
def noise_polynomial(logits: Array, order: int, factor: Array, length: int) -> Array:
    """The stable polynomial with these reflection coefficients, times `factor`, padded to `length`."""
    polynomial = np.zeros(length)
    polynomial[0] = 1.0
    for m in range(order):
        earlier = polynomial.copy()
        for i in range(1, m + 2):
            polynomial[i] += (2 * share(logits[m]) - 1) * earlier[m + 1 - i]
    for i in range(length - 1, 0, -1):
        for j in range(1, min(len(factor), i + 1)):
            polynomial[i] += factor[j] * polynomial[i - j]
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
