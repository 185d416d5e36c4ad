"""Which filter colours the noise, judged on the disturbances that a fit leaves."""

from typing import NamedTuple

import numpy as np

from bayes_sysid import noise, priors
from bayes_sysid.data.series import Series
from bayes_sysid.inference.peaks import ROUGH, climb
from bayes_sysid.inference.problem import Space
from bayes_sysid.lti.polynomials import to_reflection
from bayes_sysid.problems.transfer import terms
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.problems.transfer.structure import Naming, Structure
from bayes_sysid.problems.transfer.trial import Trial
from bayes_sysid.solvers import residuals
from bayes_sysid.solvers.transfer.starts import EquationErrors, arma
from bayes_sysid.support import Values

type Flags = tuple[bool, ...]  # for each input, whether the plant integrates it

_DOUBT = 0.03  # the p-value of whiteness below which a colour can have the higher evidence
_FOR_EACH_ZERO = 3  # orders of an autoregression that stand in for one of a moving average
_STEPS = 0.03, 0.1, 0.3  # of a drifting level, over the white noise, that are glanced at
_GLANCE = 6.0  # in log density, that a climb may make up
_INSIDE = 0.995  # of a reflection coefficient at the start, where the prior is not yet steep


class Colour(NamedTuple):
    nd: int = 0
    nc: int = 0
    integrated: bool = False

    @staticmethod
    def of(structure: Structure) -> "Colour":
        return Colour(structure.nd, structure.nc, bool(structure.integrated))

    @property
    def log_prior(self) -> float:
        return priors.log_colour(*self)

    @property
    def noise(self) -> noise.ARMA:
        return noise.ARMA(self.nd, self.nc, integrated=self.integrated)

    def autoregressive(self) -> "Colour":
        """Nearly the same, in the only form that lets a long record be reduced once."""
        return self._replace(nd=self.nd + _FOR_EACH_ZERO * self.nc, nc=0)

    def richer(self) -> list["Colour"]:
        steps = (self._replace(nd=self.nd + i, nc=self.nc + j) for i, j in ((1, 0), (0, 1), (1, 1)))
        summed = [Colour(self.nd - 1, self.nc, True)] if self.nd and not self.integrated else []
        return [colour for colour in (*steps, *summed) if np.isfinite(colour.log_prior)]


WHITE = Colour()
DRIFT = Colour(0, 1, True)
_FIRST = WHITE, Colour(1, 0), Colour(1, 1), DRIFT


def is_white(trial: Trial) -> bool:
    """Whether its innovations give no reason to try another colour."""
    errors = trial.innovations
    return residuals.whiteness(errors[~np.isnan(errors)]).p_value > _DOUBT and trial.series.added is None


def drifting(trial: Trial) -> list[Trial]:
    """The trial under drift, if a glance allows for that. A slow response can take up so much of a drift that
    the disturbances do not show it."""
    if trial.problem.structure.integrated:
        return []
    space = Space(trial.problem.changed(**DRIFT._asdict()))
    guesses = [{"C_reflection": np.array([step - 1])} for step in _STEPS]
    heights = [space.height(trial.values | guess) for guess in guesses]
    is_hopeful = max(heights) > trial.peak.height - _GLANCE
    return [trial.changed(guesses[int(np.argmax(heights))], **DRIFT._asdict())] if is_hopeful else []


def fitted(series: Series, colour: Colour) -> Trial:
    """To a time series."""
    equations = EquationErrors(series, ())
    values = equations.series.y
    values = np.diff(values, prepend=values[0]) if colour.integrated else values - values.mean()
    polynomials = dict(zip("CD", arma(equations, values, colour.nd, colour.nc), strict=True)) if any(colour[:2]) else {}
    guess: Values = {f"{k}_reflection": to_reflection(p).clip(-_INSIDE, _INSIDE) for k, p in polynomials.items()}
    structure = Structure(series, (), (), (), **colour._asdict())
    space = Space(problem := terms.assemble(structure, None, Naming(False, True, ()), True))
    return Trial(problem, climb(space, space.position(problem.complete(guess)), tolerance=ROUGH))


def ranked(series: Series, *also: Colour) -> dict[Colour, Trial]:
    """Colours with their fits to a time series, the most probable first. Orders rise while that helps."""
    found: dict[Colour, Trial] = {}
    pending = [*_FIRST, *also]
    while fresh := [colour for colour in dict.fromkeys(pending) if colour not in found]:
        found |= {colour: fitted(series, colour) for colour in fresh}
        found = dict(sorted(found.items(), key=lambda item: -item[1].log_mass - item[0].log_prior))
        best, fit = next(iter(found.items()))
        pending = [] if is_white(fit) and best in _FIRST else best.richer()
    return found


def ranked_on(trial: Trial) -> dict[Colour, Trial]:
    """For its disturbances."""
    return ranked(trial.series.of_noise(trial.disturbances), Colour.of(trial.problem.structure))


def likeliest_on(trial: Trial, but_white: bool) -> tuple[Colour, Trial]:
    return next((colour, fit) for colour, fit in ranked_on(trial).items() if not (but_white and colour == WHITE))


def under(trial: Trial, colour: Colour, fit: Trial) -> Trial:
    """The trial under another colour, from that colour's fit to the disturbances."""
    return trial if colour == Colour.of(trial.problem.structure) else trial.changed(fit.values, **colour._asdict())


def integrating(problem: TransferProblem, raw: Series, flags: Flags) -> TransferProblem:
    """With these integrators of the raw series in place of its own. Each is one of its input's poles."""
    now = problem.series.sums.flags if problem.series.sums else np.zeros(len(flags), int)
    nf = problem.structure.nf if problem.naming.is_fir else tuple((np.add(problem.structure.nf, now) - flags).tolist())
    return problem.changed(series=raw.summed(flags), nf=nf)


def whitened(problem: TransferProblem, raw: Series, flags: Flags) -> TransferProblem:
    return integrating(problem.changed(**WHITE._asdict()), raw, flags)


def log_posterior(trial: Trial) -> float:
    """With the prior of its colour and of its integrators."""
    sums = trial.series.sums
    flags = sums.flags if sums else [False] * len(trial.series.inputs)
    return trial.log_mass + Colour.of(trial.problem.structure).log_prior + priors.log_integrators(flags)
