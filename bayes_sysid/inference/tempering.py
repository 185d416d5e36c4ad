"""A `JumpProblem`'s posterior and evidence, by chains that are led from the prior through powers of the likelihood.

The product of the weights on the way up estimates the evidence from below, and that on the way back down from above.
Each chain has its own random stream, so the result does not depend on the number of threads.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayes_sysid.inference.importance import log_sum, normalised, resample
from bayes_sysid.inference.problem import JumpProblem, Moved
from bayes_sysid.support import Array

CHAINS = 8  # enough for resampling to drop those that are stuck
_FROM_PRIOR = 300  # states among which the chains start; each costs one step
_STAGES = 32
_OPENING = 2.0  # samples' worth of likelihood at the first stage, which the prior's draws can follow
_SETTLING = 6  # rounds, before any draw is kept
_ROUNDS = 10  # in which the draws are collected
# The steps of one round, in those of one stage on the way up.
_TO_SETTLE = 2.0
_TO_COLLECT = 6.0
_TO_RETURN = 0.5


class Chains(NamedTuple):
    states: list[Any]
    streams: list[np.random.Generator]
    rng: np.random.Generator  # for resampling
    log_weight: float = 0.0  # the log of the ratio of the integral at the present power to that at the first


class Annealed(NamedTuple):
    chains: Chains
    opening: float  # the log integral at the first power


class Sampled(NamedTuple):
    draws: list[Any]  # the states that each chain kept, chain after chain, in batches
    log_evidence: float
    error: float  # half the gap between the two estimates


def advance(problem: JumpProblem, chains: Chains, power: float, effort: float = 1.0, keep: int = 0) -> list[Moved]:
    steps = max(int(effort * problem.steps(chains.states)), keep, 1)

    def run(state: Any, rng: np.random.Generator) -> Moved:
        return problem.advance(state, power, steps, rng, keep)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, CHAINS)) as pool:
        return list(pool.map(run, chains.states, chains.streams))


def _powers(problem: JumpProblem) -> Array:
    return np.geomspace(min(_OPENING / problem.samples, 0.1), 1, _STAGES)


def _resampled(chains: Chains, states: list[Any], log_weights: Array) -> Chains:
    chosen = [states[index] for index in resample(normalised(log_weights), CHAINS, chains.rng.random())]
    return chains._replace(states=chosen, log_weight=chains.log_weight + log_sum(log_weights) - np.log(len(states)))


def _through(problem: JumpProblem, chains: Chains, powers: Array, effort: float) -> Chains:
    for power, following in pairwise(powers):
        moves = advance(problem, chains, power, effort)
        gains = [move.log_likelihood(following) - move.log_likelihood(power) for move in moves]
        chains = _resampled(chains, [move.state for move in moves], np.nan_to_num(gains, nan=-1e300))
    return chains


def anneal(problem: JumpProblem) -> Annealed:
    """Chains that have reached the posterior."""
    rng, *streams = np.random.default_rng(0).spawn(CHAINS + 1)
    powers = _powers(problem)

    def from_prior(_: int) -> tuple[Any, float]:
        move = problem.advance(problem.draw(rng), powers[0], 0, rng)
        return move.state, move.log_likelihood(powers[0])

    # Only the main thread gets Ctrl-C, and Numba crashes on one that arrives while it unpacks a random generator.
    with ThreadPoolExecutor(1) as pool:
        states, values = zip(*pool.map(from_prior, range(_FROM_PRIOR)), strict=True)
    chains = _resampled(Chains([], streams, rng), list(states), np.array(values))
    return Annealed(_through(problem, chains._replace(log_weight=0.0), powers, 1.0), chains.log_weight)


def collect(problem: JumpProblem, annealed: Annealed, draws: int) -> Sampled:
    chains = annealed.chains
    for _ in range(_SETTLING):  # a chain that lags far behind the others has not found the posterior's bulk
        moves = advance(problem, chains, 1.0, _TO_SETTLE)
        values = np.array([move.log_likelihood(1.0) for move in moves])
        chosen = np.where(values < values.max() - problem.slack, values.argmax(), np.arange(CHAINS))
        chains = chains._replace(states=[moves[index].state for index in chosen])
    rounds = []
    for _ in range(_ROUNDS):
        moves = advance(problem, chains, 1.0, _TO_COLLECT, draws // (_ROUNDS * CHAINS))
        chains = chains._replace(states=[move.state for move in moves])
        rounds.append([move.kept for move in moves])
    upward = chains.log_weight
    downward = upward - _through(problem, chains, _powers(problem)[::-1], _TO_RETURN).log_weight
    kept = [batch for chain in zip(*rounds, strict=True) for batch in chain]
    return Sampled(kept, annealed.opening + (upward + downward) / 2, abs(downward - upward) / 2)
