"""The posterior over sums of modes, of any order, delay and noise colour, by a population of tempered chains."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bayes_sysid import noise, priors
from bayes_sysid.data.series import Series
from bayes_sysid.inference.delays import delay_prior
from bayes_sysid.inference.importance import log_sum, normalised, resample
from bayes_sysid.inference.reweighting import Reweighting
from bayes_sysid.lti.polynomials import from_reflection, padded
from bayes_sysid.models.base import Offset
from bayes_sysid.posterior.contents import DRAWS
from bayes_sysid.posterior.systems.transfer import Branch, Transfer
from bayes_sysid.problems.transfer import terms
from bayes_sysid.solvers.modal import jumps
from bayes_sysid.solvers.modal import likelihood as modes
from bayes_sysid.solvers.modal.likelihood import Record, State
from bayes_sysid.solvers.transfer.starts import likely_delays
from bayes_sysid.support.types import Array

_CHAINS = 8
_FROM_PRIOR = 300
_STAGES = 32
_ROUNDS = 10  # in which the draws are collected
_STEPS = 140  # of one chain at one stage, for one input
_AFFORDABLE = 25_000  # rows times samples; past it the chains take fewer steps


def noise_log_prior(nd: int, nc: int) -> float:
    odds = jumps.ANOTHER_NOISE_ORDER
    return float(
        np.log(
            odds ** (nd + nc)
            / np.sum(odds ** np.arange(modes.MOST_D + 1))
            / np.sum(odds ** np.arange(modes.MOST_C + 1))
        )
    )


def _copy(state: State) -> State:
    return State(*(part.copy() for part in state))


@dataclass(frozen=True, eq=False)
class Sample:
    """States, each part with a leading axis over the draws, and their amplitudes."""

    states: State
    amplitudes: Array

    @staticmethod
    def room(like: State, count: int) -> Sample:
        return Sample(
            State(*(np.empty((count, *part.shape)) for part in like)), np.empty((count, 4 * len(like.modes) + 2))
        )

    def take(self, rows: Array) -> Sample:
        return Sample(State(*(part[rows] for part in self.states)), self.amplitudes[rows])

    def structures(self) -> Array:
        """A row for each draw: each input's order, each input's delay, nd and nc."""
        table, inputs = self.states.modes, self.states.inputs.shape[1]
        orders = [(table[..., modes.ORDER] * (table[..., modes.INPUT] == i)).sum(axis=1) for i in range(inputs)]
        columns = [*orders, self.states.inputs[..., modes.DELAY], self.states.noise[:, [modes.ND, modes.NC]]]
        return np.column_stack(columns).astype(int)


class Population:
    """Chains that are led from the prior to the posterior by raising the likelihood's power, with resampling.

    The product of the weights on the way up estimates the evidence from below, and that on the way back down from
    above. Each chain has its own random stream, so the result does not depend on the number of threads.
    """

    def __init__(
        self, series: Series, offset: Offset, tails: Reweighting | None, tick: Callable[[], object], fed_back: Array
    ) -> None:
        self.series, self.offset, self.tails, self._tick = series, offset, tails, tick
        self.record = self._record(tails.gaussian_weights, tails.std) if tails else self._record(series.weights, 0.0)
        delays = delay_prior(series)
        proposals = np.tile(delays, (len(series.inputs), 1))
        for row, hints in zip(proposals, likely_delays(series, len(delays) - 1), strict=True):
            row[hints] += 1 / len(hints)
        level, transient = noise.std_prior(1.0), terms.transient_prior(1.0)
        pairs = (float(level.centre), level.spread), (float(transient.centre), transient.spread)
        allowed = np.tile(delays, (len(series.inputs), 1))
        allowed[fed_back, 0] = 0.0
        allowed /= allowed.sum(axis=1, keepdims=True)
        self.beliefs = jumps.Beliefs(*pairs, priors.reflection(1).spread, allowed, proposals / 2)
        self._rng, *self._streams = np.random.default_rng(0).spawn(_CHAINS + 1)
        self._powers = np.geomspace(min(2 / series.samples, 0.1), 1, _STAGES)
        self._steps = int(_STEPS * np.sqrt(max(len(series.inputs), 1)))
        self.states: list[State] = []
        self.doubt = 0.0
        """The error of the log evidence, once `finish` has run: half the gap between its two estimates."""
        self._upward = self._anneal()

    def _record(self, weights: Array | None, std: float) -> Record:
        series, scale = self.series, self.series.input_scale[:, None]
        signals = series.inputs / scale, series.levels / scale, series.past / scale[..., None]
        variances = np.ones(len(series)) if weights is None else 1 / weights
        y = series.y / series.output_scale
        arrays = (*signals, y, series.observed, series.scored, variances, series.bounds, series.settled)
        offset = terms.OFFSET_WIDTH**2 * bool(self.offset)
        floor = float(max(series.rounding / series.output_scale, modes.FLOOR))
        known = std and max(std / series.output_scale, modes.FLOOR)
        return Record(*map(np.ascontiguousarray, arrays), offset, self.offset == "each", float(known), floor)  # type: ignore[call-arg, arg-type]

    def _advance(
        self, record: Record, power: float, steps: int, keep: int = 0
    ) -> tuple[list[modes.Work], list[Sample]]:
        samples = [Sample.room(state, keep) for state in self.states]
        rows = np.mean([state.modes[:, modes.ORDER].sum() for state in self.states]) * (2 - self.series.settled.all())
        steps = max(int(steps * np.clip(_AFFORDABLE / (len(self.series) * (rows + 2)), 0.15, 1) ** 0.75), keep, 1)

        def run(state: State, rng: np.random.Generator, sample: Sample) -> modes.Work:
            return jumps.advance(record, self.beliefs, state, power, steps, rng, sample.states, sample.amplitudes)

        with ThreadPoolExecutor(min(os.cpu_count() or 1, _CHAINS)) as pool:
            works = list(pool.map(run, self.states, self._streams, samples))
        self._tick()
        return works, samples

    def _climb(self, powers: Array, steps: int) -> float:
        """Move the chains through these powers. Returns the log ratio of the last one's integral to the first's."""
        total = 0.0
        for power, following in pairwise(powers):
            pairs = zip(self.states, self._advance(self.record, power, steps)[0], strict=True)
            values = np.array([[modes.solve(self.record, *pair, p)[0] for p in (power, following)] for pair in pairs])
            total += self._select(self.states, np.nan_to_num(values[:, 1] - values[:, 0], nan=-1e300))
        return total

    def _select(self, states: list[State], log_weights: Array) -> float:
        self.states = [_copy(states[i]) for i in resample(normalised(log_weights), _CHAINS, self._rng.random())]
        return log_sum(log_weights) - np.log(len(states))

    def _anneal(self) -> float:
        states = [jumps.draw_state(self.record, self.beliefs, self._rng) for _ in range(_FROM_PRIOR)]
        values = [
            modes.solve(self.record, state, modes.prepare(self.record, state), self._powers[0])[0] for state in states
        ]
        self._opening = self._select(states, np.array(values))
        return self._climb(self._powers, self._steps)

    def innovations(self, weights: Array | None = None, std: float = 0.0) -> Array:
        """(chains, samples), in the output's units, after the chains have moved on a little under these weights."""
        record = self.record if weights is None else self._record(weights, std)
        works, samples = self._advance(record, 1.0, self._steps, keep=1)
        parts = zip(self.states, works, samples, strict=True)
        return self.series.output_scale * np.array(
            [modes.innovations(record, s, w, own.amplitudes[0]) for s, w, own in parts]
        )

    def finish(self) -> tuple[Sample, Array, float]:
        """The draws, the innovations of one of them, and the log evidence."""
        for _ in range(6):  # a chain that lags far behind the others has not found the posterior's bulk
            works = self._advance(self.record, 1.0, 2 * self._steps)[0]
            values = np.array(
                [modes.solve(self.record, *pair, 1.0)[0] for pair in zip(self.states, works, strict=True)]
            )
            lagging = values < values.max() - 10 - 3 * len(self.series.inputs)
            self.states = [
                _copy(self.states[int(values.argmax())]) if lags else s
                for s, lags in zip(self.states, lagging, strict=True)
            ]
        parts = [
            part
            for _ in range(_ROUNDS)
            for part in self._advance(self.record, 1.0, 6 * self._steps, DRAWS // (_ROUNDS * _CHAINS))[1]
        ]
        states = State(*(np.concatenate(group) for group in zip(*(part.states for part in parts), strict=True)))
        sample = Sample(states, np.concatenate([part.amplitudes for part in parts]))
        errors = self.innovations()[0]
        downward = -self._climb(self._powers[::-1], self._steps // 2)
        self.doubt = abs(downward - self._upward) / 2
        log_evidence = (
            self._opening + (self._upward + downward) / 2 - self.series.samples * np.log(self.series.output_scale)
        )
        return sample, errors, log_evidence + (self.tails.correction if self.tails else 0.0)

    @staticmethod
    def r_hat(systems: Transfer) -> float:
        """The largest, on ranks, of the gains and the noise level of the draws that `finish` gave."""
        values = np.column_stack([systems.frequency(np.zeros(1))[:, 0, :, 0].real, systems.noise_std])
        ranks = values.argsort(axis=0).argsort(axis=0).reshape(_ROUNDS, _CHAINS, -1, values.shape[1])
        return float(
            np.sqrt(ranks.var(axis=(0, 1, 2)) / ranks.var(axis=(0, 2)).mean(axis=0))[np.ptp(values, 0) > 0].max(
                initial=1
            )
        )

    def log_prior(self, structure: Array) -> float:
        """Of one row of `Sample.structures`."""
        orders, delays = np.split(structure[:-2], 2)
        own = (
            np.log(jumps.order_prior()[orders]).sum()
            + np.log(self.beliefs.delays[np.arange(len(delays)), delays]).sum()
        )
        return float(own) + noise_log_prior(*structure[-2:])

    def systems(self, sample: Sample, rng: np.random.Generator) -> Transfer:
        series, count = self.series, len(sample.amplitudes)
        table, branches = sample.states.modes, []
        for source in range(len(series.inputs)):
            present = (table[..., modes.ORDER] > 0) & (table[..., modes.INPUT] == source)
            delay = sample.states.inputs[:, source, modes.DELAY].astype(int)
            for slots in np.argsort(~present, axis=1, kind="stable").T[: present.sum(axis=1).max()]:
                mode, there = table[np.arange(count), slots], present[np.arange(count), slots]
                weights = sample.amplitudes[np.arange(count), 4 * slots + np.arange(2)[:, None]] * there
                pair = there & (mode[:, modes.ORDER] == 2)
                pole = there * _share(mode[:, modes.RADIUS]) * np.exp(1j * np.pi * _share(mode[:, modes.ANGLE]) * pair)
                numerator = np.column_stack([weights[0], pair * (weights[1] * pole.imag - weights[0] * pole.real)])
                denominator = np.column_stack([np.ones(count), -pole.real * (1 + pair), pair * np.abs(pole) ** 2])
                scale = series.output_scale / series.input_scale[source]
                branches.append(Branch(source, np.arange(2), delay, scale * numerator, denominator))
        own = sample.states.noise
        c, d = (
            np.array(
                [
                    padded(
                        from_reflection(2 * _share(row[first : first + int(row[at])]) - 1), 1 + int(own[:, at].max())
                    )
                    for row in own
                ]
            )
            for at, first in ((modes.NC, modes.C_FIRST), (modes.ND, modes.D_FIRST))
        )
        drawn = {
            "noise_std": series.output_scale * np.hypot(np.exp(own[:, modes.LEVEL]), self.record.floor),
            "nu": np.full(count, np.inf),
        }
        drawn = self.tails.draw(count, rng) if self.tails else drawn
        constant = series.output_scale * sample.amplitudes[:, -2]
        if self.offset == "each":  # the experiments' mean level
            means = series.absolute_inputs().mean(axis=1)
            constant = constant - sum(branch.gain() * means[branch.input] for branch in branches)
        scales = (
            series.input_scale,
            self.offset == "each",
            series.input_origin,
            series.output_origin,
            series.output_scale,
        )
        return Transfer(*scales, tuple(branches), np.ones((count, 1)), c, d, constant, drawn["noise_std"], drawn["nu"])


_share = modes.share.py_func  # type: ignore[attr-defined]
