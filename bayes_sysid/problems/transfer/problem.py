"""A transfer-function model on one series: its parameters, and how they enter the likelihood."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_sysid import noise
from bayes_sysid.data.series import Series
from bayes_sysid.inference.problem import Problem, Space
from bayes_sysid.lti.filters import filtered
from bayes_sysid.lti.polynomials import ONE
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.posterior.systems.transfer import Transfer
from bayes_sysid.problems.formulas import Formula
from bayes_sysid.problems.transfer import systems
from bayes_sysid.solvers.gaussian import Solution
from bayes_sysid.solvers.transfer.design import Design, Source, Term
from bayes_sysid.solvers.transfer.likelihood import Arguments, Marginal
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Array, Values


@dataclass(frozen=True, eq=False)
class Structure:
    """What is settled before a structure is built."""

    series: Series
    delays: tuple[int, ...]
    knots: tuple[Array, ...]
    """For each input, the lags of its free coefficients, counted from its delay."""
    orders: Mapping[str, Any] = field(default_factory=dict)
    """The orders of F (one for each input), A, C and D."""
    a_root: Array | None = None
    """A root of A's prior covariance, where A has a kernel but cannot be integrated out."""
    a_gain: float = 1.0
    """Roughly |A(1)|, by which the equation's constant is smaller than the offset."""
    std: float | None = None
    """Fixes the noise level, for Student-t weights."""
    latent: bool = False
    """Give each Student-t innovation a weight to sample."""
    explicit: bool = False
    """Make the response's coefficients and the level parameters."""
    explicit_a: bool = False

    @property
    def memory(self) -> int:
        """How many earlier outputs a prediction mainly rests on."""
        return min(max(self.orders["A"] + self.orders["D"], self.orders["C"]), 4)

    @property
    def starts_settled(self) -> bool:
        """Whether A must start from its steady state. A free start would mimic the response to an opening step."""
        return bool(self.orders["A"]) and self.series.opens_with_step


@dataclass(frozen=True, eq=False)
class Block:
    """A term with the Gaussian prior of its coefficients. Either part may be absent."""

    term: Term
    covariance: Formula | None
    mean: Formula | None = None


class TransferProblem(Problem):
    """Filled in by `models.terms`, and used as a `Problem` from then on."""

    def __init__(self, setting: Structure, build: Callable[[Structure], TransferProblem]) -> None:
        super().__init__()
        self.setting, self.series, self._build = setting, setting.series, build
        self.local: list[Block] = []
        self.shared: list[Block] = []
        self.denominators: list[Formula] = []
        self.a = self.c = self.d = Formula.constant(ONE)
        self.std: Formula = Formula.constant(1.0)
        self.depth: int | None = 0
        self.integrated = False
        self.response, self.has_offset, self.open_delays = "B", False, [False] * len(setting.delays)

    def changed(self, **changes: Any) -> TransferProblem:
        return self._build(replace(self.setting, **changes))

    def exact(self, marginalize: bool) -> TransferProblem:
        if self.setting.std is None and marginalize:
            return self
        series = replace(self.series, weights=None) if self.setting.std is not None else self.series
        return self.changed(series=series, std=None, latent=True, explicit=not marginalize)

    @cached_property
    def design(self) -> Design:
        return Design([block.term for block in self.local], [block.term for block in self.shared])

    @cached_property
    def marginal(self) -> Marginal:
        return Marginal(self.series, self.design, self.depth)

    @cached_property
    def _placed(self) -> list[tuple[Block, int, slice]]:
        """Each block, whether it is local (0) or shared (1), and its rows among its kind."""
        placed, first = [], self.design.local_size
        for index, (block, (_, rows)) in enumerate(zip([*self.local, *self.shared], self.design.layout, strict=True)):
            shared = index >= len(self.local)
            placed.append((block, int(shared), slice(rows.start - first * shared, rows.stop - first * shared)))
        return placed

    @cached_property
    def ad(self) -> Formula:
        """The product of A and D."""
        if not self.setting.orders["A"]:
            return self.d
        return Formula(lambda xp, values: np.convolve(self.a(values), self.d(values)), (*self.a.names, *self.d.names))

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        """Of the local and the shared covariance: a vector if it is diagonal."""
        sizes = self.design.local_size, self.design.size - self.design.local_size - 1
        full = (any(b.covariance and b.covariance.is_matrix for b in blocks) for blocks in (self.local, self.shared))
        return [(size, size) if matrix else (size,) for size, matrix in zip(sizes, full, strict=True)]

    @cached_property
    def _covariances(self) -> list[tuple[Formula, int, Any]]:
        """Each formula, with its kind and its index in that covariance."""
        found = []
        for block, kind, rows in self._placed:
            if block.covariance:
                along = rows if block.covariance.is_matrix else np.arange(rows.start, rows.stop)
                found.append((block.covariance, kind, rows if len(self._shapes[kind]) == 1 else (along, along)))
        return found

    def arguments(self, values: Values) -> Arguments:
        values = self.fixed | values
        local, shared = covariances = [np.zeros(shape) for shape in self._shapes]
        for formula, kind, index in self._covariances:
            covariances[kind][index] = formula(values)
        mean = None
        for block, _, rows in self._placed:
            if block.mean:
                mean = np.zeros(len(shared)) if mean is None else mean
                mean[rows] = block.mean(values)
        denominators = [formula(values) for formula in self.denominators]
        a, c, d = self.ad(values), self.c(values), self.d(values)
        return Arguments(local, shared, self.std(values), denominators, a, c, d, mean, values.get("weights"))

    def _mean(self, at: Arguments, solution: Solution) -> Array:
        mean = self.design.from_steps(solution.mean)
        if at.mean is not None:
            mean += at.mean
        if self._own_offset is None:
            return mean
        return np.append(mean, [solution.local_mean(e)[self._own_offset] for e in range(len(self.series.spans))])

    @cached_property
    def _own_offset(self) -> int | None:
        return systems.own_offset(self.design)

    def evaluate(self, values: Values) -> tuple[float, Array]:
        value, solution = self.marginal.evaluate(at := self.arguments(values))
        return value, self._mean(at, solution)

    def gradient(self, values: Values) -> tuple[float, Values]:
        value, bar = self.marginal.gradient(at := self.arguments(values))
        pairs = [(self.std, at.std, bar.std), (self.ad, at.a, bar.a), (self.c, at.c, bar.c), (self.d, at.d, bar.d)]
        pairs += zip(self.denominators, at.denominators, bar.denominators, strict=True)
        for formula, kind, index in self._covariances:
            pairs.append((formula, (at.local, at.shared)[kind][index], (bar.local, bar.shared)[kind][index]))
        for block, _, rows in self._placed:
            if block.mean and at.mean is not None and bar.mean is not None:
                pairs.append((block.mean, at.mean[rows], bar.mean[rows]))
        every = self.fixed | values
        bars: Values = {name: np.zeros(p.shape) if p.shape else 0.0 for name, p in self.priors.items()}
        for formula, result, result_bar in pairs:
            if formula.names:
                formula.pull_back(every, result, result_bar, self.priors, bars)
        if "weights" in self.priors:
            bars["weights"] = bar.weights
        return value, bars

    def complete(self, guess: Values) -> Values:
        if "noise_std" in guess or "noise_std" not in self.priors:
            return guess
        space = Space(self)
        values = space.values(space.position(guess))
        for _ in range(2):
            misfit = self.marginal.evaluate(self.arguments(values))[1].misfit
            earlier = values["noise_std"]
            values["noise_std"] = max(np.sqrt(misfit / self.series.samples), noise.FLOOR * self.series.output_scale)
            if 0.5 < values["noise_std"] / earlier < 2:
                break
        return values

    def conditional(self, values: Values) -> tuple[Array, Array]:
        solution = self.marginal.evaluate(at := self.arguments(values))[1]
        root = at.std * self.design.from_steps(solution.moment()[:-1, :-1])
        if (row := self._own_offset) is not None:
            own = at.std * np.array([solution.moment(e)[row, :-1] for e in range(len(self.series.spans))])
            apart, common = np.split(own, [own.shape[1] - root.shape[1]], axis=1)
            root = np.block([[root, np.zeros((len(root), len(own)))], [common, np.diag(np.linalg.norm(apart, axis=1))]])
        return self._mean(at, solution), root

    def systems(self, values: Values, coefficients: Array) -> Transfer:
        values = self.fixed | values
        parts = self.a(values), self.c(values), self.d(values), self.std(values), values.get("nu", np.inf)
        return systems.as_transfer(
            self.series, self.design, coefficients, [f(values) for f in self.denominators], parts
        )

    def variables(self, drawn: Ensemble, coefficients: Array) -> dict[str, Table]:  # type: ignore[override]
        assert isinstance(drawn, Transfer)
        levels = coefficients[:, self.design.size - self.design.local_size - 1 :]
        found = systems.variables(drawn, self.design, levels, self.response, self.has_offset, self.open_delays)
        if "noise_std" in self.priors:
            found["noise_std"] = Table(drawn.noise_std, {})  # with its floor
        return found

    def innovations(self, values: Values) -> Array:
        """At the posterior mean, in the output's units, and NaN where not scored. Student-t weights are taken out."""
        errors = np.where(self.series.scored, self.marginal.errors(self.arguments(values)), np.nan)
        return (
            errors if self.setting.std is None or self.series.weights is None else errors / np.sqrt(self.series.weights)
        )

    def expected_squares(self, values: Values) -> Array:
        """Of the innovations, with no weights in them, over the posterior of the coefficients."""
        at, weights = self.arguments(values), 1.0 if self.series.weights is None else self.series.weights
        squares = self.marginal.errors(at) ** 2 + at.std**2 * self.marginal.leverages(at)
        return np.where(self.series.scored, squares / weights, np.nan)

    @cached_property
    def _lagged_output(self) -> slice | None:
        return next((rows for block, _, rows in self._placed if block.term.source is Source.OUTPUT), None)

    @cached_property
    def _given_a(self) -> TransferProblem:
        return self.changed(explicit_a=True, a_root=None)

    def leave_one_out(self, values: Values, coefficients: Array, integrate: bool) -> Array:
        if self._lagged_output is None:
            at = self.arguments(values)
            return self.marginal.leave_one_out(at, None if integrate else coefficients[:, : len(at.shared)])
        # A sample is a regressor of later ones too, so A cannot stay integrated out.
        return np.concatenate(
            [self._given_a.leave_one_out(values | {"A": a}, a, True) for a in coefficients[:, self._lagged_output]]
        )

    def replicate(self, values: Values, rng: np.random.Generator) -> Array:
        at, series = self.arguments(values), self.series
        local, shared = (factor(np.diag(prior) if prior.ndim == 1 else prior) for prior in (at.local, at.shared))
        drawn = shared @ rng.standard_normal(shared.shape[1]) + (0.0 if at.mean is None else at.mean)
        a = at.a
        if self._lagged_output is not None:
            a = np.convolve(np.append(1.0, self.design.from_steps(drawn)[self._lagged_output]), at.d)
            drawn[self._lagged_output] = 0.0
        coefficients = [np.append(local @ rng.standard_normal(local.shape[1]), drawn) for _ in series.spans]
        rows, bypass = self.marginal.rows(at)[:-1], self.design.bypasses_noise[:-1]

        def combined(chosen: Array) -> Array:
            return np.concatenate(
                [own[chosen] @ rows[chosen, span] for own, span in zip(coefficients, series.spans, strict=True)]
            )

        weights = series.weights if at.weights is None else at.weights
        shocks = at.std * rng.standard_normal(len(series)) / np.sqrt(1.0 if weights is None else weights)
        if series.mixing is not None:
            shocks[series.scored] = np.linalg.solve(
                series.mixing[np.ix_(series.scored, series.scored)], shocks[series.scored]
            )
        level = self.design.at_output[:-1]
        drive = filtered(combined(~(bypass | level)), at.d, None, series.bounds) + combined(bypass)
        drive += filtered(shocks, at.c, None, series.bounds)
        return series.output_origin + (combined(level) + filtered(drive, None, a, series.bounds))[series.scored]
