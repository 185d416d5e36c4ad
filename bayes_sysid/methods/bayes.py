"""The posterior under the prior: with the hyperparameters integrated out, sampled, or at their likeliest."""

from dataclasses import asdict, dataclass, replace

from bayes_sysid.data.record import Data
from bayes_sysid.inference.hypotheses import Hypotheses
from bayes_sysid.inference.integral import Mixture
from bayes_sysid.inference.peaks import find_peaks
from bayes_sysid.inference.problem import Problem, Space
from bayes_sysid.methods.base import Method, from_integrals
from bayes_sysid.posterior.contents import Contents, FitInfo
from bayes_sysid.problems.family import Family
from bayes_sysid.support import Note, Values, limits

_TOLERANCE = 1e-4  # in log evidence; the point itself is the result here, and no integral evens out its error
_MOST_CHAINS = 64
_FEWEST_TUNE = 20  # fewer leave the step size untuned
_FEWEST_DRAWS = 4  # that R-hat needs


class Bayes(Method):
    def run(self, family: Family, experiments: list[Data]) -> Contents:
        integrals = [family.integrate(group) for group in family.groups(experiments)]
        notes = []
        if rough := [integral.diagnostics["effective_points"] for integral in integrals if integral.is_rough]:
            text = (
                f"The check on the approximation failed: importance sampling left {min(rough):.0f} effective points, "
                "so the bands and the evidence are rough."
            )
            notes.append(Note("rough", text, "Use model.sample(data), or lower the orders."))
        return from_integrals(experiments, FitInfo("bayes", notes=notes), integrals)


class Evidence(Method):
    def run(self, family: Family, experiments: list[Data]) -> Contents:
        groups = map(family.hypotheses, family.groups(experiments))
        return from_integrals(experiments, FitInfo("evidence"), [Mixture.at(own, *maximum(own)) for own in groups])


def maximum(hypotheses: Hypotheses) -> tuple[Problem, Values]:
    hypotheses.refuse_linked()
    found = []
    for problem, _, guesses in hypotheses.alternatives:
        space = Space(problem, with_prior=False)
        found += [(peak, problem, space) for peak in find_peaks(space, guesses, _TOLERANCE, refresh=False)]
    peak, problem, space = max(found, key=lambda entry: entry[0].height)
    return problem, space.values(peak.position)


@dataclass(frozen=True, kw_only=True)
class NUTS(Method):
    draws: int
    tune: int
    chains: int
    random_seed: int
    target_accept: float

    def __post_init__(self) -> None:
        limits.whole_number("chains", self.chains, 1, _MOST_CHAINS)
        limits.whole_number("tune", self.tune, _FEWEST_TUNE, limits.DRAWS)
        limits.whole_number("draws", self.draws, _FEWEST_DRAWS, limits.DRAWS // self.chains)
        if not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")

    def run(self, family: Family, experiments: list[Data]) -> Contents:
        family.check_continuous()
        integrals = [family.integrate(group) for group in family.groups(experiments)]
        from bayes_sysid.inference.pymc import nuts  # slow to import, and the data may have been refused

        trace = nuts.run(integrals, **asdict(self))
        info = FitInfo("nuts", diagnostics=trace.diagnostics, settings=asdict(self), notes=trace.notes)
        contents = from_integrals(experiments, replace(info, chains=self.chains), integrals, trace.drawn)
        return replace(contents, sample_stats=trace.stats, draws=self.draws * self.chains)
