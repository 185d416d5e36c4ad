"""What FIR and the polynomial models share: one problem, built for each output and each delay."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bayes_sysid.data.record import Data
from bayes_sysid.data.series import Series
from bayes_sysid.inference.delays import Delays
from bayes_sysid.inference.estimate import Estimates, Minimiser
from bayes_sysid.inference.hypotheses import Ascent
from bayes_sysid.inference.problem import Alternative
from bayes_sysid.kernels import Kernel
from bayes_sysid.priors import Given, is_symbolic
from bayes_sysid.problems.family import Family
from bayes_sysid.problems.preparation import check_delays, prepare
from bayes_sysid.problems.transfer import terms
from bayes_sysid.problems.transfer.minimisation import as_estimate, by_prediction_errors, jointly
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.problems.transfer.structure import Naming, Structure
from bayes_sysid.solvers.transfer.prediction_errors import Polynomials
from bayes_sysid.support import limits


class Start(NamedTuple):
    """For an estimate without a prior."""

    problem: TransferProblem
    known: Sequence[Polynomials] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class TransferFamily(Family[Series]):
    nk: Sequence[int | None]
    kernels: Sequence[Kernel] = ()
    kernel_a: Kernel | None = None
    priors: Given = field(default_factory=dict)
    is_fir = False

    @property
    @abstractmethod
    def unknowns(self) -> int:
        """How many parameters have only a weak prior."""

    @abstractmethod
    def alternatives(self, series: Series) -> Sequence[Alternative]:
        """The problems that are worth integrating, with starting points."""

    @abstractmethod
    def start(self, series: Series) -> Start: ...

    def smallest(self, series: Series, delays: Delays) -> Structure | None:
        """With the least of every length and order that is left open. None for a family with limits of its own."""
        return None

    def check_size(self, series: Series, is_held: bool = False) -> None:
        """Refuse what no search could make small enough. `is_held`: whether the method keeps every regressor."""
        if structure := self.smallest(series, tuple(delay or 0 for delay in self.nk)):
            terms.check_memory(self.problem(structure), is_held)

    @property
    def naming(self) -> Naming:
        return Naming(self.is_fir, bool(self.offset), tuple(delay is None for delay in self.nk))

    def groups(self, experiments: list[Data]) -> list[Series]:
        groups = prepare(experiments, self.offset, self.innovations, self.unknowns, "offset" not in self.priors)
        check_delays(self.nk, groups[0])
        for series in groups:
            self.check_size(series)
        return groups

    def search(self, group: Series) -> Ascent:
        alternatives = self.alternatives(group)
        return Ascent(alternatives, alternatives[0].problem)

    def problem(self, structure: Structure) -> TransferProblem:
        if (count := sum(structure.nb)) > limits.COEFFICIENTS:
            raise ValueError(f"The inputs need {count} coefficients, and the limit is {limits.COEFFICIENTS}. Lower nb.")
        problem = TransferProblem(structure, self.noise, self.naming, self.problem)
        for index, kernel in enumerate(self.kernels):
            terms.add_input(problem, index, kernel, self.priors)
        if structure.na:
            terms.add_autoregression(problem, self.kernel_a, self.priors, self.is_a_linear(structure))
        terms.add_disturbance(problem, self.offset, self.priors)
        terms.add_past(problem, self.priors)
        return terms.finish(problem)

    def is_a_linear(self, structure: Structure) -> bool:
        """Whether the lagged output can serve as a regressor, which makes A Gaussian."""
        is_arx = not (structure.nc or structure.nd or any(structure.nf) or structure.series.has_gaps)
        is_declared = structure.explicit or structure.explicit_a or {"A", "offset"} & set(self.priors)
        return is_arx and not is_declared and not (structure.starts_settled and self.offset)

    def starts(self, groups: list[Series]) -> list[Start]:
        if fixed := [name for name, given in self.priors.items() if given is not None and not is_symbolic(given)]:
            raise ValueError(f"This method estimates {fixed[0]}, which priors= fixes. Leave out either it or method.")
        return [self.start(each.weighted(each.spike_weights) if self.innovations.heavy else each) for each in groups]

    def minimise(self, groups: list[Series], options: Minimiser) -> Estimates:
        if options.prefilter is not None or self.colour.nd or len(self.colour.factor) > 1:
            self.check_size(groups[0], is_held=True)  # only plain least squares works in blocks
        found, root = jointly([by_prediction_errors(*start, options) for start in self.starts(groups)], options)
        return Estimates([as_estimate(each) for each in found], root)
