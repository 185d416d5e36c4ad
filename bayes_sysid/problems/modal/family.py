"""Which chains to run for a sum of modes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_sysid import noise, priors
from bayes_sysid.data.series import Series
from bayes_sysid.inference.hypotheses import Hypotheses
from bayes_sysid.inference.problem import Alternative, Weights
from bayes_sysid.inference.reweighting import Reweighting, heavy_tail_odds, reweight
from bayes_sysid.inference.tempering import anneal
from bayes_sysid.kernels import Ridge
from bayes_sysid.problems.family import scan_delays
from bayes_sysid.problems.modal import sections
from bayes_sysid.problems.modal.chains import Choices, ModalChains, Scout
from bayes_sysid.problems.modal.integral import ModalIntegral, Run
from bayes_sysid.problems.transfer.family import Start, TransferFamily
from bayes_sysid.problems.transfer.polynomial import PolynomialFamily
from bayes_sysid.solvers import residuals
from bayes_sysid.support import Array, DataError, limits

_CERTAIN = 4.0  # the log odds of heavy tails past which Gaussian noise is not worth its own chains
_ROUNDS = 8  # of reweighting; the chains' own scatter keeps the weights from settling further


def _table(given: Sequence[int | None], prior: Array) -> Array:
    """For each entry, the probability of each value: the prior's, or all on the one that is given."""
    table = np.zeros((len(given), max((len(prior) if value is None else value + 1 for value in given), default=1)))
    for row, value in zip(table, given, strict=True):
        if value is None:
            row[: len(prior)] = prior
        else:
            row[value] = 1.0
    return table


@dataclass(frozen=True, eq=False, kw_only=True)
class ModalFamily(TransferFamily):
    count: Sequence[int | None]

    @property
    def unknowns(self) -> int:
        return len(self.count) + self.colour.nc + self.colour.nd

    def check_continuous(self) -> None:
        if None in self.count:
            raise ValueError("NUTS cannot change the number of modes. Give it, as in bs.Modes(count=2), or use fit.")

    def choices(self, series: Series) -> Choices:
        orders = (None, None) if self.noise is None else (self.colour.nd, self.colour.nc)
        return Choices(
            counts=_table(self.count, priors.modes.COUNT),
            delays=_table(self.nk, priors.delay(series.longest)),
            d_orders=_table(orders[:1], priors.modes.D_ORDER)[0],
            c_orders=_table(orders[1:], priors.modes.C_ORDER)[0],
        )

    def integrate(self, group: Series) -> ModalIntegral:
        for name in ("std", "nu"):
            priors.refuse_linked(name, priors.resolve(name, getattr(self.innovations, name, None), priors.NU))
        return self._explored(group)

    def _explored(self, group: Series) -> ModalIntegral:
        if len(group) > limits.MODAL_SAMPLES:
            raise DataError(
                f"The record has {len(group)} samples, and the limit for sums of modes is {limits.MODAL_SAMPLES}. "
                "Resample it, or use bs.identify(data)."
            )
        choices = self.choices(group)
        found = self._integrate(group, choices)
        if (fed_back := self._feedback(found)).any():
            delays = choices.delays.copy()
            delays[fed_back, 0] = 0.0
            found = self._integrate(group, choices._replace(delays=delays / delays.sum(axis=1, keepdims=True)))
            found.fed_back = fed_back
        return found

    def _integrate(self, series: Series, choices: Choices) -> ModalIntegral:
        """Under Gaussian innovations, heavy-tailed ones, or both where they are open and in doubt."""
        problem = ModalChains(series, choices, scan_delays([series.excerpt], self.nk).hints, self.noise, self.offset)
        if self.noise is not None and not self.innovations.heavy:
            runs = [Run.of(problem, anneal(problem), self.noise, 0.0)]
            return ModalIntegral(series, runs, choices, self.naming, self.offset)
        is_open = self.noise is None
        first = problem.reweighted(Weights(series.spike_weights, 0.0))
        scout = Scout(first, (scouted := anneal(first)).chains)
        odds = heavy_tail_odds(scout) if is_open else np.inf
        runs = []
        if odds < _CERTAIN:
            annealed = scouted if first.series.weights is None else anneal(problem)
            runs.append(Run.of(problem, annealed, noise.White(), np.log(1 - priors.modes.HEAVY_TAILS)))
        if odds > 0:
            tails = reweight(scout, _ROUNDS)[1]
            heavy = problem.reweighted(tails.gaussian)
            log_prior = np.log(priors.modes.HEAVY_TAILS) if is_open else 0.0
            runs.append(Run.of(heavy, anneal(heavy), self.noise or problem.shocks.noise, log_prior, tails))
        return ModalIntegral(series, runs, choices, self.naming, self.offset)

    def _feedback(self, found: ModalIntegral) -> Array:
        """For each input, whether the chains may have taken its controller for a response at lag 0."""
        suspects = ((found.states.inputs["delay"] == 0).mean(axis=0) > 0.5) & np.array(self.naming.open_delays, bool)
        if not suspects.any() or found.errors is None:
            return np.zeros_like(suspects)
        errors = residuals.clipped(found.errors)
        return suspects & [residuals.InputTests(errors, u).feedback.exceeds() for u in found.series.absolute_inputs()]

    def hypotheses(self, group: Series, tails: Reweighting | None = None) -> Hypotheses:
        return self._explored(group).hypotheses

    def alternatives(self, series: Series) -> Sequence[Alternative]:
        return self.hypotheses(series).alternatives

    def start(self, series: Series) -> Start:
        """Without its prior a sum of modes is an output-error model, of the order and the delays that are likeliest."""
        found = self.integrate(series.excerpt)
        orders = [sections.modes_of(found.likeliest, source)["order"].sum(axis=1) for source in range(len(self.nk))]
        nf = [int(np.bincount(own).argmax()) for own in orders]
        nk = [int(np.bincount(own).argmax()) for own in found.likeliest.inputs["delay"].T]
        kernels = [Ridge()] * len(nk)
        plain = PolynomialFamily(noise=found.likeliest_noise, offset=self.offset, nk=nk, kernels=kernels, nb=nf, nf=nf)
        return plain.start(series)
