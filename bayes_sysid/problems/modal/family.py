"""Which chains to run for a sum of modes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_sysid import priors
from bayes_sysid.data.series import Series
from bayes_sysid.inference.hypotheses import Hypotheses
from bayes_sysid.inference.problem import Alternative, Weights
from bayes_sysid.inference.reweighting import reweight
from bayes_sysid.kernels import Ridge
from bayes_sysid.problems.family import scan_delays
from bayes_sysid.problems.modal import sections
from bayes_sysid.problems.modal.chains import Choices, ModalChains
from bayes_sysid.problems.modal.integral import ModalIntegral, Run
from bayes_sysid.problems.modal.scout import Scout
from bayes_sysid.problems.transfer import misfit
from bayes_sysid.problems.transfer.colours import Flags
from bayes_sysid.problems.transfer.family import Start, TransferFamily
from bayes_sysid.problems.transfer.kinds import WORTH_INTEGRATING
from bayes_sysid.problems.transfer.polynomial import PolynomialFamily
from bayes_sysid.problems.transfer.survey.survey import Survey, revise
from bayes_sysid.support import Array, DataError, limits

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


def _checked(series: Series) -> Series:
    if len(series) > limits.MODAL_SAMPLES:
        raise DataError(
            f"The record has {len(series)} samples, and the limit for sums of modes is {limits.MODAL_SAMPLES}. "
            "Resample it, or use bs.identify(data)."
        )
    return series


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
        is_open = self.noise is None and not series.findings.misfit
        delays = _table(self.nk, priors.delay(series.longest))
        for index in (index for index in series.findings.controlled if self.nk[index] is None):
            delays[index, :2] = 0.0, delays[index, :2].sum()
        return Choices(
            counts=_table(self.count, priors.modes.COUNT),
            delays=delays,
            d_orders=_table([None if is_open else self.colour.nd], priors.D_ORDER)[0],
            c_orders=_table([None if is_open else self.colour.nc], priors.C_ORDER)[0],
            drifts=np.array([1 - priors.DRIFT, priors.DRIFT] if is_open else [1.0]),
        )

    def integrate(self, group: Series, mix: bool = True) -> ModalIntegral:
        for name in ("std", "nu"):
            priors.refuse_linked(name, priors.resolve(name, getattr(self.innovations, name, None), priors.NU))
        return self._found(_checked(group), lambda series: series)

    def guide(self, group: Series) -> ModalIntegral:
        return self._found(group, lambda series: series.excerpt)

    def _found(self, group: Series, part: Callable[[Series], Series]) -> ModalIntegral:
        found = self.surveyed(group)

        def explored(own: Survey) -> ModalIntegral:
            return self._explored(replace(own, series=part(own.series)))

        if self.noise is not None or not found.pilot:
            return explored(found)
        if not (verdict := found.check.by_curves(found.pilot.trial)):  # any other misfit may be only the pilot's
            integral = explored(found)
            check = misfit.Check(part(found.series), found.conceivable, self._quick)
            if not (verdict := check.by_simulation(integral.scout)):
                return integral
        revise(group, found := found.under(verdict))
        return explored(found)

    def _quick(self, series: Series, flags: Flags) -> Scout:
        return Scout.of(self._chains(series.summed(flags), self.choices(series)))

    def _chains(self, series: Series, choices: Choices) -> ModalChains:
        return ModalChains(series, choices, scan_delays([series.excerpt], self.nk).hints, self.noise, self.offset)

    def _explored(self, found: Survey) -> ModalIntegral:
        choices = self.choices(found.series)
        runs = [
            self._run(found.series.summed(flags), choices, priors.log_integrators(flags)) for flags in found.integrators
        ]
        best = max(run.log_prior + run.log_evidence for run in runs)
        runs = [run for run in runs if not run.log_prior + run.log_evidence < best - WORTH_INTEGRATING]
        return ModalIntegral(runs, choices, self.naming, self.offset)

    def _run(self, series: Series, choices: Choices, log_prior: float) -> Run:
        problem = self._chains(series, choices)
        if not self.innovations.heavy:
            return Run.of(problem, self.noise, log_prior)
        first = problem.reweighted(Weights(series.spike_weights, 0.0))
        tails = reweight(Scout.of(first), _ROUNDS)[1]
        return Run.of(problem.reweighted(tails.gaussian), self.noise, log_prior, tails)

    def hypotheses(self, group: Series) -> Hypotheses:
        return self._as_declared(_checked(group)).hypotheses

    def _as_declared(self, series: Series) -> ModalIntegral:
        return self._explored(Survey(series, [(False,) * len(series.inputs)]))

    def weigh(self, group: Series, mix: bool = True) -> Hypotheses:
        return self._found(_checked(group), lambda series: series).hypotheses

    def alternatives(self, series: Series) -> Sequence[Alternative]:
        return self.hypotheses(series).alternatives

    def start(self, series: Series) -> Start:
        """Without its prior a sum of modes is an output-error model, of the order and the delays that are likeliest."""
        found = self._as_declared(series.excerpt)
        orders = [sections.modes_of(found.likeliest, source)["order"].sum(axis=1) for source in range(len(self.nk))]
        nf = [int(np.bincount(own).argmax()) for own in orders]
        nk = [int(np.bincount(own).argmax()) for own in found.likeliest.inputs["delay"].T]
        kernels = [Ridge()] * len(nk)
        plain = PolynomialFamily(noise=found.likeliest_noise, offset=self.offset, nk=nk, kernels=kernels, nb=nf, nf=nf)
        return plain.start(series)
