"""The prior on sums of modes, and a reversible-jump Markov chain over their number, poles, delays and noise model."""

from functools import cache
from typing import NamedTuple

import numpy as np

from bayes_sysid.solvers.modal.likelihood import (
    ANGLE,
    C_FIRST,
    D_FIRST,
    DELAY,
    ENERGY,
    INPUT,
    LEVEL,
    MOST_C,
    MOST_D,
    NC,
    ND,
    ORDER,
    PACE,
    RADIUS,
    SIZE,
    TRANSIENT,
    Record,
    State,
    Work,
    amplitudes,
    noise_std,
    place,
    prepare,
    solve,
)
from bayes_sysid.support.compiled import jit
from bayes_sysid.support.types import Array

MOST_MODES = 12
"""For each input."""
_ANOTHER_MODE = 0.95  # the prior odds of one mode more
ANOTHER_NOISE_ORDER = 0.4
_TYPICAL, _SCATTER = 1.5, 1.2  # logits: a mode's radius lies this far above its input's pace, and its angle below
# Some modes keep no pace with the rest, such as a slow thermal tail or a structural resonance at any frequency.
_STRAY, _STRAY_RADIUS, _STRAY_SCATTER = 0.3, 2.5, 1.5
_PACE_SPREAD, _ENERGY_SPREAD, _SIZE_SPREAD = 2.0, 4.0, 1.5


class Beliefs(NamedTuple):
    """The priors that this model shares with the other families. A pair is a mean and a standard deviation."""

    level: tuple[float, float]
    transient: tuple[float, float]
    reflection: float
    delays: Array
    jumps: Array
    """(inputs, delays), as is `delays`: the probability of proposing each delay."""


@jit
def _normal(value: float, mean: float, spread: float) -> float:
    return -0.5 * ((value - mean) / spread) ** 2 - np.log(spread * np.sqrt(2 * np.pi))


@jit
def _mode_prior(state: State, slot: int) -> float:
    """A real mode has an angle too, unused, so that it can turn into a pair."""
    mode = state.modes[slot]
    centre = _TYPICAL + state.inputs[int(mode[INPUT]), PACE]
    kindred = np.log(1 - _STRAY) + _normal(mode[RADIUS], centre, _SCATTER) + _normal(mode[ANGLE], -centre, _SCATTER)
    stray = _normal(mode[RADIUS], _STRAY_RADIUS, _STRAY_SCATTER) + _normal(mode[ANGLE], 0.0, _STRAY_SCATTER)
    return np.logaddexp(kindred, np.log(_STRAY) + stray) + _normal(mode[SIZE], 0.0, _SIZE_SPREAD)


@jit
def _draw_mode(state: State, slot: int, source: int, rng: np.random.Generator) -> None:
    mode, radius = state.modes[slot], _TYPICAL + state.inputs[source, PACE]
    angle, scatter = -radius, _SCATTER
    if rng.random() < _STRAY:
        radius, angle, scatter = _STRAY_RADIUS, 0.0, _STRAY_SCATTER
    mode[ORDER], mode[INPUT], mode[SIZE] = 1 + (rng.random() < 0.5), source, _SIZE_SPREAD * rng.standard_normal()
    mode[RADIUS], mode[ANGLE] = radius + scatter * rng.standard_normal(), angle + scatter * rng.standard_normal()


@jit
def _shared_prior(record: Record, beliefs: Beliefs, state: State) -> float:
    """Of everything but the number of modes, up to a constant."""
    noise = state.noise
    total = _normal(noise[LEVEL], beliefs.level[0], beliefs.level[1])
    total += _normal(np.log(noise_std(record, state)) + noise[TRANSIENT], beliefs.transient[0], beliefs.transient[1])
    for first, order in ((D_FIRST, int(noise[ND])), (C_FIRST, int(noise[NC]))):
        for i in range(first, first + order):
            total += np.log(ANOTHER_NOISE_ORDER) + _normal(noise[i], 0.0, beliefs.reflection)
    for source, own in enumerate(state.inputs):
        total += np.log(beliefs.delays[source, int(own[DELAY])]) + _normal(own[PACE], 0.0, _PACE_SPREAD)
        total += _normal(own[ENERGY], -1 - np.log(len(state.inputs)), _ENERGY_SPREAD)
    for slot in range(len(state.modes)):
        if state.modes[slot, ORDER]:
            total += _mode_prior(state, slot)
    return total


@cache
def order_prior() -> Array:
    """The probability of each order of one input's response."""
    total, of_count = np.zeros(2 * MOST_MODES + 1), np.ones(1)
    for count in range(1, MOST_MODES + 1):
        of_count = np.convolve(of_count, [0, 0.5, 0.5])
        total[: len(of_count)] += _ANOTHER_MODE**count * of_count
    return total / total.sum()


def draw_state(record: Record, beliefs: Beliefs, rng: np.random.Generator) -> State:
    """From the prior."""

    def count(odds: float, most: int) -> int:
        weights = np.cumsum(odds ** np.arange(most + 1))
        return int(np.searchsorted(weights, rng.random() * weights[-1]))

    inputs = len(record.inputs)
    state = State(np.zeros((MOST_MODES * inputs + 1, 5)), np.empty((inputs, 3)), np.zeros(C_FIRST + MOST_C))
    state.inputs[:, DELAY] = (np.cumsum(beliefs.delays, axis=1)[:, :-1] < rng.random((inputs, 1))).sum(axis=1)
    state.inputs[:, PACE] = rng.normal(0, _PACE_SPREAD, inputs)
    state.inputs[:, ENERGY] = rng.normal(-1 - np.log(max(inputs, 1)), _ENERGY_SPREAD, inputs)
    state.noise[LEVEL], state.noise[D_FIRST:] = (
        rng.normal(*beliefs.level),
        rng.normal(0, beliefs.reflection, MOST_D + MOST_C),
    )
    state.noise[TRANSIENT] = rng.normal(*beliefs.transient) - np.log(noise_std(record, state))
    state.noise[ND], state.noise[NC] = count(ANOTHER_NOISE_ORDER, MOST_D), count(ANOTHER_NOISE_ORDER, MOST_C)
    sources = [source for source in range(inputs) for _ in range(1 + count(_ANOTHER_MODE, MOST_MODES - 1))]
    for slot, source in enumerate(sources):
        _draw_mode(state, slot, source, rng)
    return state


@jit
def _assign(target: Array, source: Array) -> None:
    flat, given = target.ravel(), source.ravel()
    for i in range(len(flat)):
        flat[i] = given[i]


@jit
def _change_mode(record: Record, state: State, work: Work, rng: np.random.Generator) -> float:
    """Propose a birth, a death or a changed mode, in a spare slot. Returns the log ratio of all but the likelihood."""
    modes, source = state.modes, int(rng.random() * len(state.inputs))
    count, chosen, spare = 0, 0, 0
    for slot in range(len(modes)):
        if not modes[slot, ORDER]:
            spare = slot
        elif modes[slot, INPUT] == source:
            count += 1
            chosen = slot if rng.random() * count < 1 else chosen
    move, ratio = rng.random(), 0.0
    if move < 0.17:
        modes[chosen, ORDER] = 0
        return -np.log(_ANOTHER_MODE) if count > 1 else -np.inf
    if move < 0.34:
        if count == MOST_MODES:
            return -np.inf
        _draw_mode(state, spare, source, rng)
        ratio = np.log(_ANOTHER_MODE)
    else:
        _assign(modes[spare], modes[chosen])
        if move < 0.42:
            _draw_mode(state, spare, source, rng)
        elif move < 0.48:
            modes[spare, ORDER] = 3 - modes[spare, ORDER]
            centre = -_TYPICAL - state.inputs[source, PACE]
            modes[spare, ANGLE] = centre + _SCATTER * rng.standard_normal()
            ratio = _mode_prior(state, spare) - _normal(modes[spare, ANGLE], centre, _SCATTER)
            ratio -= _mode_prior(state, chosen) - _normal(modes[chosen, ANGLE], centre, _SCATTER)
        else:  # steps of many sizes, since how sharp the posterior is is not known
            step = 10 ** (-3 * rng.random() ** 1.5)
            modes[spare, RADIUS] += min(3 * step, 1.0) * rng.standard_normal()
            modes[spare, ANGLE] += step * rng.standard_normal()
            modes[spare, SIZE] += (move > 0.8) * _SIZE_SPREAD * rng.standard_normal()
            ratio = _mode_prior(state, spare) - _mode_prior(state, chosen)
        modes[chosen, ORDER] = 0
    place(record, state, work, spare, len(modes))
    return ratio


@jit
def _change_scale(state: State, width: float, rng: np.random.Generator) -> None:
    move = rng.random()
    if move < 0.4 or not len(state.inputs):
        state.noise[LEVEL] += width * rng.standard_normal()
    else:
        state.inputs[int(rng.random() * len(state.inputs)), PACE if move < 0.7 else ENERGY] += rng.standard_normal()


@jit
def _change_filter(beliefs: Beliefs, state: State, width: float, rng: np.random.Generator) -> float:
    """Propose another delay or noise model. Returns the log ratio of the proposal densities."""
    noise, move = state.noise, rng.random()
    if move < 0.35 and len(state.inputs):
        source = int(rng.random() * len(state.inputs))
        old, jumps = int(state.inputs[source, DELAY]), beliefs.jumps[source]
        if move < 0.1:
            new, left = 0, rng.random() - jumps[0]
            while left > 0 and new < len(jumps) - 1:
                new += 1
                left -= jumps[new]
        else:
            new = old + (1 if rng.random() < 0.5 else -1) * int(10 ** rng.random() ** 3)
        if not 0 <= new < len(jumps):
            return -np.inf
        state.inputs[source, DELAY] = new
        return np.log(jumps[old] / jumps[new]) if move < 0.1 else 0.0
    if move < 0.47:
        noise[TRANSIENT] += rng.standard_normal()
        return 0.0
    at, first, most = (ND, D_FIRST, MOST_D) if rng.random() < 0.6 else (NC, C_FIRST, MOST_C)
    order = int(noise[at])
    if move < 0.72:  # a new coefficient is proposed near zero or anywhere, with equal chance
        birth = rng.random() < 0.5
        if order == (most if birth else 0):
            return -np.inf
        last = first + order - (not birth)
        if birth:
            noise[last] = (3 * width if rng.random() < 0.5 else beliefs.reflection) * rng.standard_normal()
        noise[at] += 1 if birth else -1
        density = np.logaddexp(_normal(noise[last], 0.0, 3 * width), _normal(noise[last], 0.0, beliefs.reflection))
        return (density - np.log(2)) * (-1 if birth else 1)
    if not noise[ND] + noise[NC]:
        return -np.inf
    step = width * 10 ** rng.random()
    for i in range(D_FIRST, len(noise)):
        noise[i] += (rng.random() < 0.6) * step * rng.standard_normal()
    return 0.0


@jit
def advance(
    record: Record,
    beliefs: Beliefs,
    state: State,
    power: float,
    steps: int,
    rng: np.random.Generator,
    kept: State,
    drawn: Array,
) -> Work:
    """Move `state` on under likelihood ** power.

    `kept` and `drawn` have a leading axis, which is filled with evenly spaced states and their amplitudes.
    """
    work = prepare(record, state)
    value, width = solve(record, state, work, power)[0], min(1.5 / np.sqrt(power * len(record.y)), 1.0)
    modes, inputs, noise = state.modes.copy(), state.inputs.copy(), state.noise.copy()
    for step in range(steps):
        move, proposed = rng.random(), work
        if move < 0.76 and len(inputs):
            ratio = _change_mode(record, state, work, rng)
        else:
            ratio = -_shared_prior(record, beliefs, state)
            if rng.random() > 0.5 / np.sqrt(max(len(inputs), 1)):  # a new filter means new rows for every mode
                _change_scale(state, width, rng)
            else:
                ratio += _change_filter(beliefs, state, width, rng)
                proposed = prepare(record, state) if ratio > -np.inf else work
            ratio += _shared_prior(record, beliefs, state)
        new = solve(record, state, proposed, power)[0] if ratio > -np.inf else -np.inf
        if np.log(rng.random()) < new - value + ratio:
            value, work = new, proposed
            _assign(modes, state.modes)
            _assign(inputs, state.inputs)
            _assign(noise, state.noise)
        else:
            _assign(state.modes, modes)
            _assign(state.inputs, inputs)
            _assign(state.noise, noise)
        if (step + 1) * len(drawn) // steps > step * len(drawn) // steps:
            row = step * len(drawn) // steps
            _assign(kept.modes[row], modes)
            _assign(kept.inputs[row], inputs)
            _assign(kept.noise[row], noise)
            _assign(drawn[row], amplitudes(record, state, work, rng.standard_normal(len(work.rows))))
    return work
