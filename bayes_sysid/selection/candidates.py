"""The models that `identify` weighs for one output, tried in an order that spends time on the promising ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayes_sysid import kernels, noise
from bayes_sysid.data.channels import Channels
from bayes_sysid.data.series import SEARCHED, Series
from bayes_sysid.inference.delays import delay_prior
from bayes_sysid.inference.importance import log_sum
from bayes_sysid.inference.mixture import Drawn, Mixture, Plan
from bayes_sysid.inference.problem import Alternative
from bayes_sysid.inference.reweighting import Reweighting, fit_tails, heavy_tail_odds, spike_weights
from bayes_sysid.lti.knots import is_dense
from bayes_sysid.models.base import FEWEST_EFFECTIVE, Offset
from bayes_sysid.models.families import ARMA, ARMAX, ARX, OE
from bayes_sysid.models.fir import FIR
from bayes_sysid.models.polynomial import Polynomial
from bayes_sysid.models.transfer import TransferModel, as_structure
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.selection.modal import Population, Sample, noise_log_prior
from bayes_sysid.solvers import residuals
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Array

# Prior probabilities. Each family's is split evenly among its members.
_MODAL, _KERNEL, _POLYNOMIAL, _HEAVY_TAILS = 0.5, 0.25, 0.25, 0.5
_KERNELS = (kernels.DC(), kernels.SS(), kernels.Oscillating(), kernels.TC() + kernels.Oscillating())
_ORDERS = 10
_LONG = 5000  # samples
_HOPELESS = 12.0  # a family whose first member is this far behind in log evidence gets no more time
_WORTH_INTEGRATING = 4.0
_MOST_DOUBT = 6.0
_EARLIEST = 0.01  # the quantile of the chains' delays that counts as the shortest plausible


@dataclass(eq=False)
class Candidate:
    model: TransferModel
    status: str = ""
    order: int | None = None
    description: str = ""
    log_prior: float = 0.0
    log_evidence: float | None = None
    draw: Callable[[int, np.random.Generator], Ensemble] | None = None
    """Set for those that enter the average."""
    plan: Plan | None = None
    tails: Reweighting | None = None
    diagnostics: dict[str, float] = field(default_factory=dict)
    unstable: float = 0.0
    """The share of its draws that were unstable and left out."""

    @property
    def log_mass(self) -> float:
        return -np.inf if self.log_evidence is None else self.log_prior + self.log_evidence


def _one(values: Array) -> int | tuple[int, ...]:
    return int(values[0]) if len(set(values.tolist())) == 1 else tuple(values.tolist())


def _commonest(rows: Array) -> Array:
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    return distinct[counts.argmax()]


def _leads(drawn: Array) -> list[Array]:
    """Among rows of delays, nd and nc: the commonest, and then the shortest plausible delays if they are shorter.

    A brief ringing at the start of a response costs many modes, so the chains may call it dead time and noise.
    """
    usual, delays = _commonest(drawn), drawn[:, :-2]
    early = np.minimum(np.quantile(delays, _EARLIEST, axis=0, method="lower"), usual[:-2])
    if not (shorter := early < usual[:-2]).any():
        return [usual]
    return [usual, np.append(early, _commonest(drawn[(delays <= early)[:, shorter].any(axis=1), -2:]))]


class Search:
    """Sums of modes come first, since their chains explore orders, delays and noise colour all at once. The kernel and
    polynomial models then take the delay and the noise that the chains found."""

    def __init__(
        self, series: Series, output: int, channels: Channels, offset: Offset, tick: Callable[[], object]
    ) -> None:
        self.series, self.output, self.channels, self.offset, self._tick = series, output, channels, offset, tick
        self.candidates: list[Candidate] = []
        self.errors: Array | None = None
        """The innovations of the sums of modes, on the part of the record that they saw. None without noise."""
        self.fed_back = np.zeros(len(series.inputs), bool)
        """The inputs for which feedback rules out lag 0."""
        self._part, self._inputs = series.excerpt(SEARCHED), len(series.inputs)
        self._tails: Reweighting | None = None
        self._leads: list[Array] = []
        self._modal_mass: float | None = None
        self._doubt = 0.0
        with self._guarded(Candidate((OE if self._inputs else ARMA)(offset=offset), description="sums of modes")):
            self._modal()
        if self._inputs:
            self._kernels()
        self._polynomials()
        self._integrate()

    @contextmanager
    def _guarded(self, candidate: Candidate) -> Iterator[None]:
        """If the block fails, the candidate is listed with the reason."""
        try:
            yield
        except Exception as error:  # one candidate's failure must not cost the others
            kind = "skipped" if isinstance(error, DataError) else "failed"
            candidate.status = f"{kind}: {str(error) or type(error).__name__}"
            if candidate not in self.candidates:
                self.candidates.append(candidate)
        self._tick()

    @property
    def _total(self) -> float:
        return log_sum(np.array([-np.inf, *map(self.log_weight, self.candidates)]))

    def log_weight(self, candidate: Candidate) -> float:
        """The log mass, drawn towards that of the sums of modes by as much as theirs is in doubt.

        This is the probit approximation to the weight's expectation over the Monte Carlo error.
        """
        if self._modal_mass is None or candidate.plan is None:
            return candidate.log_mass
        return self._modal_mass + (candidate.log_mass - self._modal_mass) / np.sqrt(1 + np.pi * self._doubt**2 / 8)

    def _noise(self, nd: int, nc: int, heavy: bool) -> noise.Noise | None:
        innovations = noise.StudentT() if heavy else None
        return noise.ARMA(int(nd), int(nc), innovations) if nd or nc else innovations

    def _populations(self) -> list[tuple[Population, Sample, Array, float]]:
        """Under Gaussian innovations, heavy-tailed ones, or both where that is in doubt. The best is first."""
        part, spikes = self._part, spike_weights(self._part.y, self._part.observed)
        start = partial(Population, offset=self.offset, tick=self._tick, fed_back=self.fed_back)
        scout = start(part if spikes is None else replace(part, weights=spikes), tails=None)

        def squares(weights: Array | None = None, std: float = 0.0) -> Array:
            return np.mean(scout.innovations(weights, std) ** 2, axis=0)

        first, found = squares(), []
        if (odds := heavy_tail_odds(part.output_scale, first, part.resolution)) < 4:
            gaussian = scout if spikes is None else start(part, tails=None)
            found.append((gaussian, *gaussian.finish()))
        if odds > 0:
            tails = fit_tails(noise.StudentT(), part.output_scale, first, squares, 8, part.resolution, memory=2)
            found.append((heavy := start(part, tails=tails), *heavy.finish()))
        return sorted(found, key=lambda entry: -entry[3])

    def _is_noisy(self, errors: Array) -> bool:
        return bool(np.nanstd(errors) > 1e-4 * self._part.output_scale)

    def _feedback(self, sample: Sample, errors: Array) -> Array:
        """For each input, whether the chains may have taken its controller for a response at lag 0."""
        direct = (sample.structures()[:, self._inputs : -2] == 0).mean(axis=0) > 0.5
        clipped = residuals.clipped(errors)
        tested = [residuals.InputTests(clipped, u).feedback.exceeds() for u in self._part.absolute_inputs()]
        return direct & np.array(tested, bool) & self._is_noisy(errors)

    def _modal(self) -> None:
        found = self._populations()
        _, sample, errors, _ = found[0]
        if (fed_back := self._feedback(sample, errors)).any():
            self.fed_back = fed_back
            found = self._populations()
        for population, sample, _, log_evidence in found:
            self._add_modal(population, sample, log_evidence)
        population, sample, errors, _ = found[0]
        self.errors = errors if self._is_noisy(errors) else None
        if self._part is self.series:
            self._modal_mass = log_sum(np.array([candidate.log_mass for candidate in self.candidates]))
            self._doubt = min(population.doubt, _MOST_DOUBT)
        self._leads, self._tails = _leads(sample.structures()[:, self._inputs :]), population.tails

    def _add_modal(self, population: Population, sample: Sample, log_evidence: float) -> None:
        inputs, heavy = self._inputs, population.tails is not None
        structures, group, counts = np.unique(sample.structures(), axis=0, return_inverse=True, return_counts=True)
        systems = population.systems(sample, np.random.default_rng(0))
        checks = {"modal_r_hat": population.r_hat(systems), "evidence_error": float(population.doubt)}
        for index, (structure, count) in enumerate(zip(structures, counts, strict=True)):
            orders, delays, (nd, nc) = np.split(structure, [inputs, 2 * inputs])
            colour = self._noise(nd, nc, heavy)
            model: Polynomial
            if inputs:
                model = OE(nb=_one(orders), nf=_one(orders), nk=_one(delays), noise=colour, offset=self.offset)
            else:
                model = ARMA(na=int(nd), nc=int(nc), noise=self._noise(0, 0, heavy), offset=self.offset)
            candidate = Candidate(
                model,
                "screened on a part of the record",
                int(orders.sum() if inputs else max(nd, nc)),
                f"{model!r} as a sum of modes",
            )
            if self._part is self.series:
                log_prior = population.log_prior(structure)
                candidate.status, candidate.tails, candidate.diagnostics = "averaged", population.tails, checks
                candidate.log_prior = float(np.log(_MODAL * _HEAVY_TAILS)) + log_prior
                candidate.log_evidence = log_evidence + float(np.log(count / counts.sum())) - log_prior
                candidate.draw = partial(_draw_among, systems, np.flatnonzero(group == index))
            self.candidates.append(candidate)

    def _shared(self, share: float, own_colour: bool = False, lead: int = 0) -> tuple[dict, float]:
        """The arguments that follow from the chains, and the log prior of a candidate that takes them."""
        log_prior = float(np.log(share * _HEAVY_TAILS))
        if not self._leads:
            return {"offset": self.offset}, log_prior
        delays, (nd, nc) = self._leads[lead][:-2], self._leads[lead][-2:]
        log_prior += float(np.log(delay_prior(self._part)[delays]).sum()) + (
            0.0 if own_colour else noise_log_prior(nd, nc)
        )
        colour = self._noise(0 if own_colour else nd, 0 if own_colour else nc, self._tails is not None)
        return {"offset": self.offset, "noise": colour} | ({"nk": _one(delays)} if self._inputs else {}), log_prior

    def _try(
        self, model: TransferModel, log_prior: float, order: int | None, like: Plan | None = None
    ) -> Candidate | None:
        """Laplace's estimate of the evidence. `like` is a plan whose lengths and weights to take over."""
        with self._guarded(Candidate(model)):
            if model.unknowns(self._inputs) + 3 > self.series.samples:
                raise DataError("too few samples")
            if like is None:
                plan = model.plan(
                    self.series, self.output, self.channels, self._tails if self._part is self.series else None
                )
            else:
                problem, values = like.best
                start = {name: value for name, value in values.items() if not name.startswith(("variance", "decay"))}
                plan = replace(
                    like, alternatives=[Alternative(model.structure(as_structure(problem).setting), 0.0, [start])]
                )
            found = Candidate(
                model, "screened out", order, "", log_prior, log_sum(plan.log_masses), None, plan, plan.tails
            )
            if not np.isfinite(found.log_mass):
                raise FloatingPointError("its evidence is not finite")
            self.candidates.append(found)
            return found
        return None

    def _is_hopeful(self, candidate: Candidate | None) -> bool:
        return candidate is not None and self.log_weight(candidate) > self._total - _HOPELESS

    def _first_kernel(self, lead: int) -> tuple[Candidate | None, dict, float]:
        shared, log_prior = self._shared(_KERNEL / (1 + len(_KERNELS)), lead=lead)
        if len(self.series) > _LONG and isinstance(colour := shared.get("noise"), noise.ARMA) and colour.nc:
            shared["noise"] = noise.ARMA(colour.nd + 2 * colour.nc, 0, colour.innovations)  # so the data reduce once
        return self._try(FIR(kernel=kernels.TC(), **shared), log_prior, None), shared, log_prior

    def _kernels(self) -> None:
        tried = [self._first_kernel(lead) for lead in range(max(len(self._leads), 1))]
        first, shared, log_prior = max(tried, key=lambda entry: entry[0].log_mass if entry[0] else -np.inf)
        for kernel in _KERNELS:
            model = FIR(kernel=kernel, **shared)
            if first is None or first.plan is None:
                self.candidates.append(Candidate(model, "skipped: it starts from the TC kernel's fit"))
                continue
            if not self._is_hopeful(first):
                self.candidates.append(Candidate(model, "skipped: the TC kernel was far behind"))
                continue
            knots = as_structure(first.plan.best[0]).setting.knots
            if kernel.is_smooth or (self._inputs == 1 and is_dense(knots[0])):
                self._try(model, log_prior, None, first.plan)
            else:
                self.candidates.append(Candidate(model, "skipped: for one input and a short response only"))

    def _polynomials(self) -> None:
        shared, log_prior = self._shared(_POLYNOMIAL / 3 / _ORDERS, own_colour=True)
        if not self._inputs:
            self._by_bic(lambda n: ARMA(na=n, nc=0, **shared), log_prior)
            self._by_bic(lambda n: ARMA(na=n, nc=n, **shared), log_prior)
            return
        plain, own = self._shared(_POLYNOMIAL / 3 / _ORDERS)
        self._by_bic(lambda n: OE(nb=n, nf=n, **plain), own)
        arx = self._by_bic(lambda n: ARX(na=n, nb=n, **shared), log_prior)
        if self._is_hopeful(arx) or (self._leads and self._leads[0][-2:].any()):
            self._by_bic(lambda n: ARMAX(na=n, nb=n, nc=n, **shared), log_prior)

    def _by_bic(self, make: Callable[[int], Polynomial], log_prior: float) -> Candidate | None:
        """Raise the order until BIC has failed to fall twice, and try the best order only."""
        part, criteria = replace(self._part, weights=self._tails.gaussian_weights if self._tails else None), []
        for order in range(1, _ORDERS + 1):
            criteria.append(np.inf)
            with self._guarded(Candidate(model := make(order))):
                if order > 1 and model.unknowns(self._inputs) > part.samples / 4:
                    break
                criteria[-1] = model.bic(part)
            if order > np.argmin(criteria) + 2:
                break
        best = 1 + int(np.argmin(criteria))
        for order in (order for order, value in enumerate(criteria, 1) if np.isfinite(value) and order != best):
            self.candidates.append(Candidate(make(order), "screened out by BIC", order))
        return self._try(make(best), log_prior, best) if np.isfinite(criteria[best - 1]) else None

    def _integrate(self) -> None:
        for candidate in sorted((each for each in self.candidates if each.plan), key=lambda each: -each.log_mass):
            averaged = [self.log_weight(each) for each in self.candidates if each.draw]
            if candidate.plan is None or (
                averaged and self.log_weight(candidate) < log_sum(np.array(averaged)) - _WORTH_INTEGRATING
            ):
                continue
            with self._guarded(candidate):
                mixture = Mixture.integrated(candidate.plan)
                candidate.status = "averaged" if mixture.effective >= FEWEST_EFFECTIVE else "averaged, roughly"
                candidate.log_evidence = mixture.log_evidence
                candidate.diagnostics = {"effective_points": mixture.effective}
                candidate.draw = partial(_draw_mixture, candidate, mixture)


def _draw_among(systems: Ensemble, rows: Array, count: int, rng: np.random.Generator) -> Ensemble:
    return systems.take(np.resize(rng.permutation(rows), count))


def _draw_mixture(candidate: Candidate, mixture: Mixture, count: int, rng: np.random.Generator) -> Ensemble:
    """A plant counts as stable unless most draws say otherwise. The others come from poles that the data hardly see."""
    systems = Drawn.at(mixture.points(count), rng, shuffle=False, tails=mixture.plan.tails).systems
    stable = np.flatnonzero(systems.radius() < 1)
    if not count / 2 < len(stable) < count:
        return systems
    candidate.unstable = 1 - len(stable) / len(systems)
    return _draw_among(systems, stable, count, rng)
